"""What a model becomes on some data, and the route that a fit would take."""

from dataclasses import dataclass
from typing import Any

from spreg.data.dataset import Dataset
from spreg.data.sample import storage_of
from spreg.model.fitting import sample_for
from spreg.problem.lowering import lower
from spreg.problem.maps import Selection
from spreg.problem.problem import Problem
from spreg.results.record import kind_of
from spreg.results.summary import Summary
from spreg.solve.options import Options
from spreg.solve.routes import passed_over, route
from spreg.solve.working_set import solves_whole
from spreg.terms.scope import Memo

PROOFS = {
    "gap": "a duality gap",
    "stationary": "stationarity and a second-order test, since the model is not convex",
}


@dataclass(frozen=True, repr=False)
class Explanation(Summary):
    """Print it, or read its fields.

    Attributes:
        engine: The engine that would run first.
        reason: Why.
        declined: The faster engines that cannot take the model, each with its reason.
        graph: For each term: what it acts on, and how engines and the certificate handle it.
        working_set: Whether solves are on some columns at a time.
        certificate: The kind of certificate.
    """

    engine: str
    reason: str
    declined: dict[str, str]
    graph: tuple[tuple[str, str, str], ...]
    working_set: bool
    certificate: str


def explain(model: Any, data: Dataset, options: Options) -> Explanation:
    sample = sample_for(model, data, options)
    # The route does not depend on the value of a Param, so any that its slots allow will do.
    problem = lower(_with_any_values(model).terms, sample, Memo())
    engine = next(route(problem, options))
    reason = engine.reason if options.solver == "auto" else "it was asked for"
    declined, kind, graph = passed_over(problem, options), kind_of(problem), _graph(problem, model)
    working_set = not solves_whole(problem, engine)
    storage = storage_of(data.X)
    form = "sparse" if storage.is_sparse else "dense" if storage.in_memory else "on disk"
    facts = [f"{storage.n} rows, {storage.p} columns, {form}"]
    facts += ["standardised"] * options.standardize + ["reduced to a triangle"] * sample.reduced
    steps = [f"engine: {engine.name}, because {reason}"]
    steps += [f"passed over: {name}, because {why}" for name, why in declined.items()]
    steps.append(
        "columns: a working set, priced by the certificate"
        if working_set
        else "columns: all at once"
    )
    steps += ["concave terms: reweighted from the convex start"] * bool(problem.concave)
    steps.append(f"proof: {PROOFS[kind]}")
    sections = (
        ("Model", str(model)),
        ("Data", ", ".join(facts)),
        (
            "Graph",
            "\n".join(f"{term} <- {argument}: {handling}" for term, argument, handling in graph),
        ),
        ("Route", "\n".join(steps)),
    )
    return Explanation(sections, engine.name, reason, declined, graph, working_set, kind)


def _with_any_values(model: Any) -> Any:
    for name in model.params:
        try:
            model = model.bind(**{name: 0.5})
        except ValueError:
            model = model.bind(**{name: 4.0})
    return model


def _graph(problem: Problem, model: Any) -> tuple[tuple[str, str, str], ...]:
    layout, rows = problem.layout, []
    for owner, term in enumerate(model.terms):
        pieces = [piece for piece in problem.pieces if piece.owner == owner]
        ways = ["reweighted norm" for position, _ in layout.concave if position == owner]
        ways += ["shared prox" for position, _ in layout.shares if position == owner]
        for function in (piece.function for piece in pieces):
            ways.append(
                "gradient" if function.smooth else "prox" if function.exact else "CVXPY expression"
            )
        argument = (pieces[0].map if pieces else Selection).description
        if (columns := layout.columns[owner]) is not None:
            argument += f" of {len(columns)} columns"
        rows.append((term.name, argument, " and ".join(dict.fromkeys(ways)) or "no effect"))
    return tuple(rows)
