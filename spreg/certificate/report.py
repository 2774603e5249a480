"""The certificate as users see it."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.certificate.judge import Kind, Verdict
from spreg.data.schema import Schema
from spreg.problem.problem import Layout
from spreg.store.pickling import storable

if TYPE_CHECKING:
    import pandas as pd

MOST_NAMED = 10


@storable
class Violation(NamedTuple):
    name: str
    kind: str
    size: float


@storable
@dataclass(frozen=True, repr=False)
class Certificate:
    """The optimality conditions of a model at some coefficients, on the full data.

    Attributes:
        kind: "gap": a feasible dual point bounds the distance to the optimal value. "kkt":
            residuals only, since some term has no known conjugate. "stationary": the model is
            not convex, and nothing global is claimed.
        gap: (primal - dual) / primal, with a floor under a primal near 0; None for other kinds.
        stationarity: The largest unbalanced gradient of a column, against the gradient's size.
        feasibility: The largest violation of a constraint, against the size of its sides.
        complementarity: How far the multipliers are from fitting the point, against the objective.
        tol: The tolerance of the verdict.
        ok: The verdict: `gap` and `feasibility` (for the other kinds, all three residuals) are
            at most `tol`.
        local_minimum: For a concave penalty, whether the second-order test shows a strict local
            minimum. None if the test does not apply or cannot tell.
        implied_lam: From `Model.certify` with one penalty: the strength that the coefficients
            fit best. Other packages' conventions show up here as factors of 2 or n.
    """

    kind: Kind
    gap: float | None
    stationarity: float
    feasibility: float
    complementarity: float
    tol: float
    ok: bool
    local_minimum: bool | None = None
    implied_lam: float | None = None
    worst: tuple[Violation, ...] = ()

    def __bool__(self) -> bool:
        return self.ok

    def violations(self) -> "pd.DataFrame":
        """The worst columns, groups and constraints by name, worst first; empty if `ok`."""
        import pandas as pd

        return pd.DataFrame(list(self.worst), columns=list(Violation._fields))

    def to_dict(self) -> dict[str, Any]:
        """All fields as plain JSON values; a figure that is not finite is None."""
        fields = {key: _plain(value) for key, value in asdict(self).items() if key != "worst"}
        named = [{**v._asdict(), "size": _plain(v.size)} for v in self.worst]
        return {**fields, "violations": named}

    @property
    def verdict(self) -> str:
        """What is proved, in a sentence."""
        if not self.ok:
            return f"NOT certified at tol {self.tol:g}"
        if self.kind == "gap":
            return f"certified optimal: relative duality gap {self.gap:.1e}"
        if self.kind == "kkt":
            return "certified optimal: the KKT conditions hold"
        claim = "a strict local minimum" if self.local_minimum else "a stationary point"
        return f"certified as {claim}; the model is not convex, so better points may exist"

    def __repr__(self) -> str:
        figures = ["gap"] * (self.gap is not None and not self.ok)
        figures += ["stationarity", "feasibility", "complementarity"]
        lines = [self.verdict, ", ".join(f"{name} {getattr(self, name):.1e}" for name in figures)]
        if self.worst:
            lines.append(
                "worst: " + ", ".join(f"{v.kind} {v.name} ({v.size:.1e})" for v in self.worst[:5])
            )
        if self.implied_lam is not None and not self.ok:
            lines.append(f"these coefficients best fit a strength of {self.implied_lam:.6g}")
        return "Certificate: " + "\n  ".join(lines)


def worst_violations(verdict: Verdict, layout: Layout, schema: Schema) -> tuple[Violation, ...]:
    """The columns, groups and constraints that fail at the verdict's first point."""
    balance, found = verdict.balance, []
    for position, breach in verdict.breaches.items():
        if position is not None:
            piece = balance.problem.pieces[position]
            name = layout.terms[piece.owner].name
            per_column = piece.space == "scores" or (piece.direct and piece.function.separable)
            columns = np.arange(schema.width)[piece.where]
            for i in _largest(breach[0], verdict.tol):
                where = schema.names[columns[i]] if per_column else f"row {i}"
                label = name if breach.shape[1] == 1 and not per_column else f"{name}: {where}"
                found.append(Violation(label, "constraint", float(breach[0, i])))
            continue
        for i in _largest(breach[0], verdict.tol):
            j, b = int(balance.live[i]), balance.b[0, i]
            broken = (
                o for o, s in layout.shares if not s.flat(s.lower)[j] <= b <= s.flat(s.upper)[j]
            )
            label = f"{layout.terms[next(broken)].name}: {schema.names[j]}"
            found.append(Violation(label, "constraint", float(breach[0, i])))
    # A failing gap can come from residuals that are each under the tolerance.
    residuals = verdict.residuals[0]
    least = verdict.tol if found else np.clip(residuals.max(initial=0.0) / 2, 1e-13, verdict.tol)
    for i in _largest(residuals, least):
        found.append(Violation(schema.names[balance.live[i]], "column", float(residuals[i])))
    groups = balance.problem.core_at_zero.groups
    if groups is not None and groups.names:
        every = np.zeros(schema.width)
        every[balance.live] = residuals
        sizes = groups.norms(every)
        found += [
            Violation(groups.names[g], "group", float(sizes[g])) for g in _largest(sizes, least)
        ]
    if balance.intercept_pull is not None:
        size = float(abs(balance.intercept_pull[0]) / balance.slope[0, 0])
        found += [Violation("(intercept)", "column", size)] * (size > verdict.tol)
    return tuple(sorted(found, key=lambda violation: -violation.size))


def _largest(sizes: Floats, least: float) -> Ints:
    over = np.flatnonzero(sizes > least)
    return over[np.argsort(-sizes[over])[:MOST_NAMED]]


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and not np.isfinite(value) else value
