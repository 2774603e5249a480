"""The verdict on a candidate, by weak duality. The manual's page on the proof derives it.

If Σ A_i'y_i = 0, then no feasible point has an objective lower than x has by more than

    gap = Σ f_i(v_i) + f_i*(y_i) - y_i'v_i,   v_i = A_i x + c_i,

and each summand is non-negative (the Fenchel-Young inequality; Rockafellar 1970, theorem 23.5).
"""

from dataclasses import dataclass, replace

import numpy as np

from spreg.arrays import Floats, Mask
from spreg.certificate.candidate import ByPosition, Candidate, Products
from spreg.certificate.cone_duals import ConeDual, conjugate_bound
from spreg.functions.base import Function, ratio
from spreg.functions.euclidean import length
from spreg.functions.rows import spread
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.tolerances import (
    DEFAULT_TOL,
    ENTRY_ROUNDING,
    FEASIBLE,
    LEAST_EFFECT,
    LEAST_LOSS_SHARE,
    LEAST_NULL_SHARE,
    LIKELIHOOD_FLOOR,
    MOST_CANCELLATION,
    PENALTY_FLOOR,
    PERFECT_FIT,
    PERFECT_FIT_FLOOR,
    ROUNDING,
)

NO_DUAL = np.zeros((1, 1))


@dataclass(frozen=True, eq=False)
class Verdict:
    """The figures of some points, one entry or row for each.

    Attributes:
        gap: The duality gap, over `scale`. With a concave penalty it is that of the convex problem
            with the penalty's tangent at the point.
        complementarity: The loss's own part of the gap, against the loss alone.
        violations: For each piece with constraints, how far each is broken, over its own terms.
        feasibility: The largest of those, or the cost of the move from a `given` point.
        worst: The figure that `tol` is held against.
    """

    tol: float
    objective: Floats
    scale: Floats
    gap: Floats
    complementarity: Floats
    violations: ByPosition
    feasibility: Floats
    worst: Floats

    @property
    def ok(self) -> Mask:
        return self.worst <= self.tol


@np.errstate(all="ignore")
def check(problem: Problem, candidate: Candidate, tol: float) -> Verdict:
    """Judge each row of a candidate."""
    at = candidate.products
    duals, shrink = _feasible_duals(problem, candidate, tol)
    objective = gap = height = loss_gap = loss_height = broken = np.zeros(len(at.b))
    (perfect, floor), violations = _floor(problem, at), {}
    for position, (piece, v) in enumerate(zip(at.pieces, at.arguments, strict=True)):
        function, y = piece.function, shrink[:, None] * duals[position]
        value = function.value(v)
        objective = objective + value
        if piece.is_loss and perfect.any():
            v = v * ~perfect[:, None]
            value = function.value(v)
        if function.needs_cone_dual:
            dual = candidate.cone_duals.get(position)
            conjugate = _shrunk_conjugate(function, dual, duals[position][0], float(shrink[0]))
            own_gap = value + conjugate - np.vecdot(y, v)
        else:
            own_gap = function.fenchel_gap(v, y)
        # Rounding, or a constraint broken within rounding, can make a summand negative.
        own_gap, own_height = np.abs(own_gap), np.maximum(function.height(v, y, value), 0.0)
        if piece.is_loss:
            if function.robust:
                own_height = np.minimum(own_height, problem.slope * _without_outliers(problem, v))
            loss_gap, loss_height = own_gap, own_height
            if problem.design.distortion:
                # Reduced rows give the loss, here and at the optimum, only to this share.
                own_gap = own_gap + 2 * problem.design.distortion * value
        gap, height = gap + own_gap, height + own_height
        if function.constrains:
            violations[position] = function.violation(v, _terms(problem, piece, at.primal.point, v))
            broken = np.maximum(broken, violations[position].max(axis=1, initial=0.0))
    for penalty in at.concave:
        penalty.check_tangent(at.b)
        beyond_tangent = penalty.value(at.b) - penalty.majoriser(at.b).value(at.b)
        objective, height = objective + beyond_tangent, height + beyond_tangent

    scale = np.maximum(height, floor)
    # Constraints can force a penalty so large that it would hide a wrong fit of the loss.
    least_loss = LEAST_NULL_SHARE * problem.size * problem.slope + LEAST_LOSS_SHARE * scale
    complementarity = loss_gap / (loss_height + least_loss)
    gap, feasibility = ratio(gap, scale), broken
    worst = np.maximum(gap, complementarity)
    if violations:
        worst = np.where(broken <= FEASIBLE, worst, np.maximum(worst, tol + broken))
    if candidate.given is not None:
        rise, moved = _cost_of_move(problem, at, candidate.given, objective, scale)
        gap, feasibility = gap + rise, np.maximum(broken, moved)
        worst = np.maximum(np.maximum(worst, gap), moved)
    worst[~np.isfinite(objective + worst)] = np.inf
    return Verdict(tol, objective, scale, gap, complementarity, violations, feasibility, worst)


def _shrunk_conjugate(function: Function, dual: ConeDual | None, y: Floats, shrink: float) -> float:
    """At least f*(shrink y): f* is convex, and f*(0) is minus the least value of f."""
    if function.minimum > -np.inf and not (shrink and y.any()):
        return -function.minimum
    bound = conjugate_bound(function, dual, y)
    return bound if shrink == 1 else shrink * bound - (1 - shrink) * function.minimum


def _feasible_duals(
    problem: Problem, candidate: Candidate, tol: float
) -> tuple[list[Floats], Floats]:
    """Duals with Σ A_i'y_i = 0 to rounding, and a factor that puts each in its domain.

    The direct pieces take what the equation lacks. If some is left over, the factor is 0, which
    leaves the dual point 0. Scaling the dual so is from Fercoq, Gramfort and Salmon (2015).
    """
    at = candidate.products
    lacking, terms = at.scores[:, at.live], at.terms * problem.design.coarseness[at.live]
    for position, y in candidate.direct.items():
        lacking[:, at.pieces[position].map.where] -= y
        terms[:, at.pieces[position].map.where] += np.abs(y)
    most = MOST_CANCELLATION * problem.slope * problem.design.units[at.live]
    rounding = ROUNDING * np.minimum(terms, most)
    lacking -= np.minimum(np.maximum(lacking, -rounding), rounding)

    duals: ByPosition = dict(at.duals)
    # The core goes first: it alone has duals on the columns that are not live.
    for position in (problem.core_position, *problem.others):
        if (piece := at.pieces[position]).direct:
            taken = lacking[:, piece.map.where]
            y = candidate.direct.get(position, NO_DUAL)
            taken = taken * piece.function.absorbs(y + taken)
            duals[position] = y + taken
            lacking[:, piece.map.where] -= taken
    if problem.concave:
        # Where a concave penalty has levelled off, a stationary point needs its equation to tol.
        least = LEAST_LOSS_SHARE * problem.slope * problem.design.units[at.live]
        lacking *= (np.abs(lacking) > tol * np.maximum(at.terms, least)) | problem.free[at.live]
    balanced = ~lacking.any(axis=1)
    if problem.intercepts:
        sizes = sum(length(y) for i, y in at.duals.items() if at.pieces[i].map.on_data)
        balanced &= np.abs(at.intercept_score) <= ROUNDING * (sizes + problem.slope)
    gauge = np.where(balanced, 1.0, np.inf)
    for position, piece in enumerate(at.pieces):
        gauge = np.maximum(gauge, piece.function.dual_gauge(duals[position]))
    return [duals[position] for position in range(len(at.pieces))], 1 / gauge


def _floor(problem: Problem, at: Products) -> tuple[Mask, Floats]:
    """Which points have an objective of 0 to rounding, and what their gap is measured against.

    The penalties are held against those of the same coefficients with scrambled signs, which no
    null space hides. If that is 0 too, the floor is a share of the objective at the baseline.
    """
    misfit = at.primal.misfit
    if not problem.residual_based:
        return misfit < 0, np.full(len(misfit), LIKELIHOOD_FLOOR * problem.slope)
    point = at.primal.point
    perfect = (misfit <= ENTRY_ROUNDING * MOST_CANCELLATION * problem.size) | (problem.loss is None)
    if not perfect.any():
        return perfect, 0 * misfit
    if problem.loss is not None:
        rounding = ENTRY_ROUNDING * length(problem.loss.map.terms(point, problem.size))
        perfect &= misfit <= np.maximum(PERFECT_FIT * problem.size, rounding)
    scrambled = np.abs(point.coef) * np.sign(np.cos(point.columns**2.0))
    here, there, zero = (
        problem.penalties(replace(point, coef=b)) for b in (point.coef, scrambled, 0 * scrambled)
    )
    rise, baseline = np.abs(np.nan_to_num(there - zero, posinf=0.0)), problem.size * problem.slope
    penalised = rise > max(ROUNDING**problem.degree, PERFECT_FIT**2) * baseline
    floor = np.where(penalised, PENALTY_FLOOR[problem.exact] * rise, PERFECT_FIT_FLOOR * baseline)
    perfect &= np.abs(here - zero) <= DEFAULT_TOL * floor
    return perfect, floor * perfect


def _terms(problem: Problem, piece: Piece, point: Point, v: Floats) -> Floats:
    """What a constraint's violation is measured against: the terms that add up to its argument."""
    if piece.direct:
        return np.abs(v)
    terms = piece.map.terms(point, problem.size)
    if piece.map.on_data:
        # A strong signal that cancels in the residuals excuses no more than its rounding.
        left, least = ratio(length(v), length(terms))[:, None], ROUNDING / FEASIBLE
        terms = terms * np.where(left > 10 * FEASIBLE, np.clip(left / least, least, 1.0), 1.0)
    return terms


def _without_outliers(problem: Problem, v: Floats) -> Floats | float:
    """The length of the residuals v with the outlying ones drawn in, within limits."""
    if not problem.residual_based:
        return problem.size
    lengths = np.array([spread(row, problem.design.root, robust=True) for row in v])
    return np.minimum(np.maximum(lengths, LEAST_EFFECT * problem.size), problem.size)


def _cost_of_move(
    problem: Problem, at: Products, given: Point, objective: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """How much higher a given point's objective is, and how far it is from the point judged."""
    design, point = problem.design, at.primal.point
    apart = length((given.dense(design.p) - point.dense(design.p)) * design.units)
    apart += np.abs(given.intercept - point.intercept)
    reach = np.clip(at.primal.misfit / problem.size, LEAST_EFFECT, 1.0)
    change = problem.objective(given) - objective
    # Near an objective of 0, points that differ by no more than a perfect fit may are the same.
    same = (
        np.maximum(apart, at.primal.misfit * (problem.loss is not None))
        <= PERFECT_FIT * problem.size
    )
    change *= ~same | (np.abs(change) > PERFECT_FIT * problem.size * problem.slope)
    moved = np.maximum(ratio(np.abs(change), scale), apart / (problem.size * reach))
    return ratio(np.maximum(change, 0.0), scale), moved
