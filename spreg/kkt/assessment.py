"""From a point to the checker's verdict, with the KKT residuals that steer the solvers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.certificate.candidate import ByPosition, Candidate, Primal, Products
from spreg.certificate.check import Verdict, check
from spreg.certificate.cone_duals import ConeDual
from spreg.functions.blocks import Blocks
from spreg.kkt.subgradients import Subgradients, cone_dual, mapped_duals, shared, step_for
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.problem.scales import rescaled_at, zoomed_at
from spreg.tolerances import FEASIBLE, ROUNDING

# The least share of the null gradient that stationarity is measured against: with exact proxes,
# and with a conic solver, which resolves fewer digits.
LEAST_SLOPE = {True: 1e-4, False: 1e-3}
# Beyond this stationarity, the point is at fault and no dual could save it.
REPAIRABLE = 1e-3
REPAIR_ROUNDS = 6
# Shares of the response's size, and of the gradient's, under which a dual of 0 is worth trying.
NEARLY_PERFECT, SLACK = 1e-6, 1e-8


@dataclass(frozen=True, eq=False)
class Assessment:
    """Some points, one in each row, with their subgradients and the verdict.

    Attributes:
        products, found: The subgradients at the points themselves.
        candidate: What the checker was given: the same, or a repair of them.
        residuals: The unbalanced share of each live column's gradient.
    """

    problem: Problem
    products: Products
    found: Subgradients
    residuals: Floats
    stationarity: Floats
    candidate: Candidate
    verdict: Verdict

    @property
    def ok(self) -> Mask:
        return self.verdict.ok

    @property
    def live(self) -> Ints:
        return self.products.live

    @property
    def fitted(self) -> Floats:
        return self.products.primal.fitted

    @property
    def core(self) -> Blocks:
        """On the live columns, with the tangent of each concave penalty."""
        return self.products.pieces[self.problem.core_position].function  # type: ignore[return-value]

    @cached_property
    def core_scores(self) -> Floats:
        """The part of the live scores that falls to the core."""
        return self.found.imbalance + self.found.duals[self.problem.core_position]

    @cached_property
    def gradient_sizes(self) -> Floats:
        """The size that each live score would have if its terms did not cancel."""
        return _gradient_sizes(self.problem, self.products)

    @property
    def intercept_residual(self) -> Floats:
        """The unbalanced share of the intercept's gradient, before any dual was adjusted to it."""
        problem, at = self.problem, self.products
        if problem.loss is None or not problem.intercepts:
            # Where it is no variable, it is defined as the mean residual.
            return np.abs(at.primal.point.intercept) / problem.size
        duals, position = dict(at.duals), problem.position_of(problem.loss)
        if problem.loss.function.smooth or problem.loss.function.spherical:
            duals[position] = problem.loss.function.gradient(at.arguments[position])
        total = sum(at.pieces[i].map.adjoint_intercept(y) for i, y in duals.items())
        return np.abs(total) / np.maximum(
            np.linalg.norm(duals[position], axis=1), _least_slope(problem)
        )

    def multipliers(self) -> ByPosition:
        """The subgradient of each piece for which a gradient or the core cannot supply it."""
        pieces = self.problem.pieces
        kinked = (i for i, q in enumerate(pieces) if q.owner is not None and not q.function.smooth)
        return {position: self.found.duals[position] for position in kinked}


def judge(problem: Problem, point: Point, tol: float) -> Assessment:
    """The verdict on each row of `point`, with its dual point repaired where that is needed."""
    return with_repairs(assess(problem, point, tol))


def scores_at(problem: Problem, point: Point) -> Products:
    primal = Primal.of(problem, point)
    return Products.of(problem, primal, mapped_duals(_scaled(problem, point), primal)[0])


@np.errstate(all="ignore")
def assess(problem: Problem, point: Point, tol: float) -> Assessment:
    """The verdict with the subgradients at the point as the dual point."""
    primal, scaled = Primal.of(problem, point), _scaled(problem, point)
    duals, cone_duals = mapped_duals(scaled, primal)
    return _assessed(problem, scaled, Products.of(problem, primal, duals), cone_duals, tol)


def assess_together(
    problems: list[Problem], points: list[Point], tol: float
) -> Iterator[Assessment]:
    """`assess` for one point of each of some problems, which share their maps and passes over X."""
    primal = Primal.of(problems[0], Point.stack(points))
    scaled = list(map(_scaled, problems, points))
    found = [mapped_duals(problem, primal.row(i)) for i, problem in enumerate(scaled)]
    duals = {i: np.vstack([each[i] for each, _ in found]) for i in primal.arguments}
    for i, products in enumerate(Products.together(problems, primal, duals)):
        yield _assessed(problems[i], scaled[i], products, found[i][1], tol)


@np.errstate(all="ignore")
def with_repairs(
    assessment: Assessment, most: float = REPAIRABLE, rows: Mask | bool = True
) -> Assessment:
    """Repair the dual point of each of `rows` that fails with a stationarity of at most `most`."""
    problem, verdict = assessment.problem, assessment.verdict
    rows = rows & ~verdict.ok
    if not rows.any():
        return assessment
    rows &= verdict.feasibility <= FEASIBLE
    primal = assessment.products.primal
    fits = problem.loss is None or primal.misfit[0] <= NEARLY_PERFECT * problem.size
    if problem.count == 1 and fits and rows[0]:
        # A perfect fit's subgradients are noise, and the dual point 0 proves it.
        zeros = {i: 0 * y for i, y in assessment.products.duals.items()}
        if (tried := _with(assessment, Candidate(Products.of(problem, primal, zeros)))).ok[0]:
            return tried
    rows &= assessment.stationarity <= most
    if not rows.any():
        return assessment
    best = assessment
    for candidate in _repairs(assessment, rows):
        tried = _with(assessment, candidate)
        best = min(best, tried, key=_shortfall)
        rows &= ~tried.ok
        if not rows.any():
            break
    return best


def _with(assessment: Assessment, candidate: Candidate) -> Assessment:
    verdict = check(assessment.problem, candidate, assessment.verdict.tol)
    return replace(assessment, candidate=candidate, verdict=verdict)


def _shortfall(assessment: Assessment) -> tuple[int, float]:
    """Minus the number of leading points that pass, and how far the next one is from it."""
    first = int(np.append(assessment.ok, False).argmin())
    return -first, float(np.append(assessment.verdict.worst, 0.0)[first])


def _repairs(assessment: Assessment, rows: Mask) -> Iterator[Candidate]:
    """Candidates with ever smaller residuals in `rows`, which the caller may narrow meanwhile."""
    from spreg.kkt.repair import equations, repaired

    problem, at, found = assessment.problem, assessment.products, assessment.found
    primal, every = at.primal, np.arange(problem.design.p)
    scaled = _scaled(problem, primal.point)
    if len(at.live) < len(every):
        at = at.unscreened(problem)
        found = shared(scaled, at, found.cone_duals)
    duals, cone_duals = _with_cone_duals(scaled, at, found)
    if any(i in at.duals for i in cone_duals):
        at = Products.of(problem, primal, {i: duals[i].copy() for i in at.duals}, every)
    move_data = True
    for _ in range(REPAIR_ROUNDS):
        for row in np.flatnonzero(rows).tolist():
            one = slice(row, row + 1)
            convex = scaled.row(row).linearised(at.b[one])
            arguments, own = [v[one] for v in at.arguments], {i: y[one] for i, y in duals.items()}
            state = _balanced(convex, arguments, at.scores[one], own, cone_duals)
            own, cone_duals = repaired(
                convex, arguments, state, at.intercept_score[row], at.terms[one], move_data
            )
            for position, y in _in_domains(convex, arguments, own).items():
                duals[position][one] = y
        if move_data:
            at = Products.of(problem, primal, {i: duals[i].copy() for i in at.duals}, every)
        direct = {i: y.copy() for i, y in duals.items() if i not in at.duals}
        yield Candidate(at, direct, cone_duals)
        columns, near = equations(convex, arguments, state, at.terms[one])
        move_data = len(near) == len(columns) or not move_data


def _with_cone_duals(
    problem: Problem, at: Products, found: Subgradients
) -> tuple[ByPosition, dict[int, ConeDual]]:
    """Copies of the duals, with a cone programme's for each piece that needs one."""
    duals, cone_duals = {i: y + 0.0 for i, y in found.duals.items()}, dict(found.cone_duals)
    for i, piece in enumerate(problem.pieces):
        if piece.function.needs_cone_dual and i not in cone_duals:
            duals[i], cone_duals[i] = cone_dual(problem, i, at.arguments[i], duals[i])
        if i not in cone_duals or not piece.function.is_constraint:
            continue
        # An interior-point solver never quite lets go of a constraint that is slack.
        if (np.abs(piece.map.adjoint(duals[i])) <= SLACK * at.terms).all():
            duals[i] *= 0
            cone_duals[i] = cone_duals[i]._replace(z=0 * cone_duals[i].z)
    return duals, cone_duals


def _balanced(
    problem: Problem,
    arguments: list[Floats],
    scores: Floats,
    duals: ByPosition,
    cone_duals: dict[int, ConeDual],
) -> Subgradients:
    """The duals, with the core taking its share of what the other direct pieces leave."""
    imbalance = scores.copy()
    for position, piece in problem.others.items():
        if piece.direct:
            imbalance[:, piece.map.where] -= duals[position]
    at = problem.core_position
    step = step_for(problem, problem.core, arguments[at], imbalance, 1 / problem.design.units[None])
    share = problem.core.subgradient(arguments[at], imbalance, step)
    return Subgradients({**duals, at: share}, cone_duals, imbalance - share)


def _in_domains(problem: Problem, arguments: list[Floats], duals: ByPosition) -> ByPosition:
    """Put back any dual that a repair moved out of its domain. The next round makes up for it."""
    for position, (piece, v) in enumerate(zip(problem.pieces, arguments, strict=True)):
        y, function = duals[position], piece.function
        if (
            not function.smooth
            and not function.needs_cone_dual
            and function.dual_gauge(y)[0] > 1 + ROUNDING
        ):
            typical = piece.map.typical(problem.design.units)
            duals[position] = function.subgradient(v, y, step_for(problem, function, v, y, typical))
    return duals


def _assessed(
    problem: Problem, scaled: Problem, at: Products, cone_duals: dict[int, ConeDual], tol: float
) -> Assessment:
    found = shared(scaled, at, cone_duals)
    sizes = _gradient_sizes(scaled, at)
    # A short column's gradient can be dwarfed by its penalties' duals, which then set the scale.
    for position, piece in enumerate(at.pieces):
        if piece.direct:
            where = piece.map.where
            sizes[:, where] = np.maximum(sizes[:, where], np.abs(found.duals[position]))
    residuals = np.abs(found.imbalance) / sizes
    stationarity = residuals.max(axis=1, initial=0.0)
    if problem.intercepts:
        lengths = sum(
            np.linalg.norm(y, axis=1) for i, y in at.duals.items() if at.pieces[i].map.on_data
        )
        stationarity = np.maximum(
            stationarity, np.abs(at.intercept_score) / np.maximum(lengths, _least_slope(scaled))
        )
    direct = {i: found.duals[i] for i, piece in problem.others.items() if piece.direct}
    candidate = Candidate(at, direct, found.cone_duals)
    return Assessment(
        problem, at, found, residuals, stationarity, candidate, check(problem, candidate, tol)
    )


def _gradient_sizes(problem: Problem, at: Products) -> Floats:
    return np.maximum(at.terms, _least_slope(problem) * problem.design.units[at.live])


def _least_slope(problem: Problem) -> float:
    return problem.slope * (1.0 if problem.loss is None else LEAST_SLOPE[problem.exact])


def _scaled(problem: Problem, point: Point) -> Problem:
    """The problem with the typical sizes that suit the search for a dual at this point."""
    by_solver = not problem.exact or any(q.function.needs_cone_dual for q in problem.pieces)
    return rescaled_at(zoomed_at(problem, point) if by_solver else problem, point)
