"""From terms and a sample to certified points: one fit, or a whole path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from spreg.arrays import Floats
from spreg.data.sample import Sample
from spreg.errors import UnboundedError
from spreg.kkt.assessment import judge
from spreg.kkt.second_order import MOST_COLUMNS
from spreg.problem.lowering import lower
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import Engine
from spreg.solve.engines.newton import ProximalNewton
from spreg.solve.engines.preconditioning import Orthonormal
from spreg.solve.lookahead import Lookahead
from spreg.solve.options import Options
from spreg.solve.reweighting import reweight
from spreg.solve.routes import route
from spreg.solve.separation import escapes, refuse_separation
from spreg.solve.working_set import Attempt, Search, Solved
from spreg.terms.base import Term
from spreg.terms.param import names_in
from spreg.terms.scope import Memo

# Where a solver's noise ends the reweighting early, so many more steps may reach the certificate.
LAST_STEPS = 8


class Uncertified(Exception):
    """No engine could certify a problem. `best` is the best attempt, if there was any."""

    def __init__(self, best: Solved | None, attempts: Sequence[Attempt]) -> None:
        self.best, self.attempts = best, attempts


@dataclass(frozen=True)
class Family:
    """The problems of some terms on one sample, as the Param `name` varies."""

    terms: Sequence[Term]
    name: str
    sample: Sample
    memo: Memo = field(default_factory=Memo)

    def at(self, value: float) -> Problem:
        return self.over(np.array([value]))

    def over(self, values: Floats) -> Problem:
        """One problem for several values, which `batches` must allow."""
        bound = {self.name: float(values[0]) if len(values) == 1 else values[:, None]}
        terms = [term.substituted(bound) for term in self.terms]
        return lower(terms, self.sample, self.memo, len(values))

    @property
    def batches(self) -> bool:
        return all(slot in term.batched for term, slot in slots_of(self.terms, self.name))


def slots_of(terms: Sequence[Term], name: str) -> list[tuple[Term, str]]:
    """Where a Param stands."""
    return [
        (term, slot)
        for term in terms
        for slot, value in vars(term).items()
        if name in names_in(value)
    ]


def solve_one(problem: Problem, sample: Sample, options: Options) -> tuple[Solved, list[float]]:
    """A certified point, and for concave penalties the objective after each reweighting."""
    search = _search(route(problem, options), sample, options)
    last: list[Solved] = []

    def solve(convex: Problem, start: Point) -> Point:
        search.start = start
        (solved,) = _finite(certified(search.solve(convex), search), sample, options)
        last[:] = [_polished(solved, options)]
        return last[0].point

    if not problem.concave:
        solve(problem, search.start)
        return last[0], []
    zero = np.zeros((1, problem.design.p))
    point, history = reweight(problem, solve, Point.zero(), zero, options.lla_steps)
    if options.lla_steps is not None:
        # The estimator is the last weighted problem's optimum, and is certified as that.
        return replace(last[0], objective=problem.objective(point)), history
    for left in range(LAST_STEPS, -1, -1):
        proposed = replace(point, multipliers=last[0].assessment.multipliers(), independent=False)
        assessment = judge(problem, proposed, options.tol)
        if assessment.ok[0] or not left:
            break
        point = solve(problem.linearised(point.dense(problem.design.p)), point)
    solved = replace(last[0], point=proposed, assessment=assessment, count=int(assessment.ok[0]))
    return certified(solved, search), history


def solve_along(family: Family, values: Floats, options: Options) -> Iterator[Solved]:
    """Certified points for all `values` in order, a stretch at a time."""
    first = family.at(values[0])
    if first.concave and options.lla_steps is not None:
        yield from (solve_one(family.at(value), family.sample, options)[0] for value in values)
        return
    # A term drops out where its strength is 0, which changes the engines that can be used.
    typical = family.at(np.abs(values).max()) if values[0] == 0 else first
    engines = partial(route, typical, options, many=True)
    search = _search(engines(), family.sample, options)
    done, shape = 0, first.shape
    # Only the squared lengths and the core's norms are written for several values at once.
    batches = family.batches and all(
        (piece.is_loss or piece.owner is None or (piece.direct and piece.function.smooth))
        and not piece.function.needs_cone_dual
        for piece in first.pieces
    )
    ahead = Lookahead.if_useful(typical, engines, batches, options.tol)
    while done < len(values):
        rest = values[done:]
        made: dict[int, Problem] = {}

        def upcoming(count: int, rest: Floats = rest, made: dict[int, Problem] = made) -> Problem:
            if count not in made:
                made[count] = family.over(rest[:count])
            return made[count]

        most = len(rest) if batches else 1
        if most == 1 and upcoming(1).shape != shape:
            shape, search.start = upcoming(1).shape, replace(search.start, multipliers={})
        if ahead is not None and len(rest) > 1:
            before = done
            for solved in ahead.stretch(family.at, rest, search.start):
                yield from _finite(solved, family.sample, options)
                search.start, done = solved.point, done + 1
            if done > before:
                continue
        solved = certified(search.advance(upcoming, most), search)
        yield from _finite(solved, family.sample, options)
        done += solved.count


def _polished(solved: Solved, options: Options) -> Solved:
    """A small gap pins the objective; the coefficients need the equations to hold closely too."""
    problem, verdict = solved.assessment.problem, solved.assessment.verdict
    if len(solved.point.support) > MOST_COLUMNS:
        return solved
    if problem.loss is not None and abs(verdict.objective[0]) < options.tol * verdict.scale[0]:
        return _refined(solved, options)
    if solved.assessment.stationarity[0] <= 1e-2 * options.tol or not problem.exact:
        return solved
    search = Search(iter([Orthonormal(ProximalNewton(options.max_iter))]), options.tol)
    search.start = replace(solved.point, multipliers=solved.assessment.multipliers())
    better = search.solve(problem)
    if better is None or not better.count:
        return solved
    closer = better.assessment.stationarity[0] < solved.assessment.stationarity[0]
    return replace(better, engine=solved.engine, attempts=solved.attempts) if closer else solved


def _refined(solved: Solved, options: Options) -> Solved:
    """A perfect fit after one step of iterative refinement in its unpenalised columns.

    Its gap is against a floor, so that alone would leave its residuals above their rounding.
    """
    problem, point, before = solved.assessment.problem, solved.point, solved.assessment.products
    moving = problem.free[point.columns] & point.coef.any(axis=0)
    if not (problem.residual_based and moving.any()):
        return solved
    design, columns = problem.design, point.columns[moving]
    vectors = design.dense(columns) / design.units[columns, None]
    vectors = np.vstack([vectors, design.root * problem.intercepts])
    step = np.linalg.lstsq(vectors.T, problem.response - before.primal.fitted[0])[0]
    coef = point.coef.copy()
    coef[0, moving] += step[:-1] / design.units[columns]
    point = replace(point, coef=coef, intercept=point.intercept + step[-1] * problem.intercepts)
    found = judge(problem, point, options.tol)
    closer = found.ok[0] and found.products.primal.misfit[0] < before.primal.misfit[0]
    return replace(solved, point=point, assessment=found) if closer else solved


def _search(engines: Iterator[Engine], sample: Sample, options: Options) -> Search:
    def diagnose(problem: Problem, point: Point, exhausted: bool) -> None:
        if exhausted or not (options.allows_escape and problem.layout.concave):
            refuse_separation(problem, sample, point)

    return Search(engines, options.tol, diagnose)


def certified(solved: Solved | None, search: Search) -> Solved:
    if solved is None or not solved.count:
        raise Uncertified(solved, search.attempts)
    return solved


def _finite(solved: Solved, sample: Sample, options: Options) -> Iterator[Solved]:
    """The points before the first that is on its way to infinity, and then the error for that."""
    problem = solved.assessment.problem
    allowed = options.allows_escape and problem.layout.concave
    if not allowed and escapes(problem, sample) is not None:
        for row, fitted in enumerate(solved.assessment.fitted[: solved.count]):
            try:
                refuse_separation(problem, sample, solved.point, row, fitted)
            except UnboundedError:
                if row:
                    yield replace(solved, count=row)
                raise
    yield solved
