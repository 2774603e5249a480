"""The verdict on a candidate, by weak duality. The manual's page on the proof derives it.

If Σ A_i'y_i = 0, then no feasible point has an objective lower than x has by more than

    gap = Σ f_i(v_i) + f_i*(y_i) - y_i'v_i,   v_i = A_i x + c_i,

and each summand is non-negative (the Fenchel-Young inequality; Rockafellar 1970, theorem 23.5).
"""

from dataclasses import dataclass

import numpy as np

from spreg.arrays import Floats, Mask
from spreg.certificate.candidate import ByPosition, Candidate, Products
from spreg.certificate.cone_duals import conjugate_bound
from spreg.functions.base import ratio
from spreg.functions.euclidean import length
from spreg.problem.problem import Problem
from spreg.tolerances import (
    FEASIBLE,
    LEAST_LOSS_SHARE,
    LEAST_EFFECT,
    LIKELIHOOD_FLOOR,
    PERFECT_FIT_FLOOR,
    MOST_CANCELLATION,
    PENALTY_FLOOR,
    PERFECT_FIT,
    ROUNDING,
)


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
    misfit, violations = at.primal.misfit, {}
    perfect = misfit <= PERFECT_FIT * problem.size
    for position, (piece, v) in enumerate(zip(at.pieces, at.arguments, strict=True)):
        function, y = piece.function, shrink[:, None] * duals[position]
        value = function.value(v)
        objective = objective + value
        if piece.is_loss and problem.residual_based and perfect.any():
            v = v * ~perfect[:, None]
            value = function.value(v)
        if function.needs_cone_dual:
            # f* is convex, and f*(0) is minus the least value of f.
            dual, s = candidate.cone_duals.get(position), float(shrink[0] * y.any())
            s = s if s or function.minimum > -np.inf else float(shrink[0])
            conjugate = s and s * conjugate_bound(function, dual, duals[position][0])
            own_gap = value + conjugate - ((1 - s) and (1 - s) * function.minimum) - np.vecdot(y, v)
        else:
            own_gap = function.fenchel_gap(v, y)
        # Rounding, or a constraint broken within rounding, can make a summand negative.
        own_gap, own_height = np.abs(own_gap), np.maximum(function.height(v, y, value), 0.0)
        if piece.is_loss:
            if function.robust:
                own_height = np.minimum(own_height, problem.size * problem.slope)
            loss_gap, loss_height = own_gap, own_height
            # Reduced rows give the loss, here and at the optimum, only to this share.
            own_gap = own_gap + 2 * problem.design.distortion * value
        gap, height = gap + own_gap, height + own_height
        if function.constrains:
            terms = np.abs(v) if piece.direct else piece.map.terms(at.primal.point, problem.size)
            violations[position] = function.violation(v, terms)
            broken = np.maximum(broken, violations[position].max(axis=1, initial=0.0))
    for penalty in at.concave:
        penalty.check_tangent(at.b)
        beyond_tangent = penalty.value(at.b) - penalty.majoriser(at.b).value(at.b)
        objective, height = objective + beyond_tangent, height + beyond_tangent

    floor = _floor(problem, at, misfit)
    scale = np.maximum(height, floor)
    complementarity = ratio(loss_gap, np.maximum(loss_height, floor) + LEAST_LOSS_SHARE * scale)
    moved = _cost_of_move(problem, candidate, objective, scale)
    gap = ratio(gap, scale)
    worst = np.maximum(np.maximum(gap, complementarity), moved)
    worst = np.where(broken <= FEASIBLE, worst, np.maximum(worst, tol + broken))
    worst = np.where(np.isfinite(objective) & ~np.isnan(worst), worst, np.inf)
    feasibility = np.maximum(broken, moved)
    return Verdict(tol, objective, scale, gap, complementarity, violations, feasibility, worst)


def _feasible_duals(
    problem: Problem, candidate: Candidate, tol: float
) -> tuple[list[Floats], Floats]:
    """Duals with Σ A_i'y_i = 0 to rounding, and a factor that puts each in its domain.

    The direct pieces take what the equation lacks. If some is left over, the factor is 0, which
    leaves the dual point 0. Scaling the dual so is from Fercoq, Gramfort and Salmon (2015).
    """
    at = candidate.products
    lacking, terms = at.scores[:, at.live], at.terms.copy()
    for position, y in candidate.direct.items():
        lacking[:, at.pieces[position].map.where] -= y
        terms[:, at.pieces[position].map.where] += np.abs(y)
    most = MOST_CANCELLATION * problem.slope * problem.design.units[at.live]
    rounding = ROUNDING * np.minimum(terms, most)
    lacking -= np.minimum(np.maximum(lacking, -rounding), rounding)

    duals: ByPosition = dict(at.duals)
    # The core goes first: it alone has duals on the columns that are not live.
    for position, piece in sorted(enumerate(at.pieces), key=lambda item: item[1].owner is not None):
        if piece.direct:
            y, taken = candidate.direct.get(position, 0.0), lacking[:, piece.map.where]
            taken = taken * piece.function.absorbs(y + taken)
            duals[position] = y + taken
            lacking[:, piece.map.where] -= taken
    if problem.concave:
        # Where a concave penalty has levelled off, a stationary point needs its equation to tol.
        lacking *= (np.abs(lacking) > tol * terms) | problem.free[at.live]
    balanced = ~lacking.any(axis=1)
    if problem.intercepts:
        sizes = sum(length(y) for i, y in at.duals.items() if at.pieces[i].map.on_data)
        balanced &= np.abs(at.intercept_score) <= ROUNDING * (sizes + problem.slope)
    gauge = np.where(balanced, 1.0, np.inf)
    for position, piece in enumerate(at.pieces):
        gauge = np.maximum(gauge, piece.function.dual_gauge(duals[position]))
    return [duals[position] for position in range(len(at.pieces))], 1 / gauge


def _floor(problem: Problem, at: Products, misfit: Floats) -> Floats | float:
    """The least objective that a gap is measured against, where the optimum may have none."""
    if not problem.residual_based:
        return LIKELIHOOD_FLOOR * problem.slope
    perfect = misfit <= PERFECT_FIT * problem.size
    if problem.loss is not None and not perfect.any():
        return 0.0
    # Only the penalised columns and the residuals count, so no unpenalised signal raises it.
    effect = np.abs(at.b) @ (problem.design.units * ~problem.free)[at.live] + misfit
    typical = np.clip(effect / problem.size, LEAST_EFFECT, 1.0) ** problem.degree
    share = PENALTY_FLOOR if problem.loss is None else PERFECT_FIT_FLOOR * perfect
    return share * typical * problem.size * problem.slope


def _cost_of_move(
    problem: Problem, candidate: Candidate, objective: Floats, scale: Floats
) -> Floats:
    """What separates a given point from the one judged: in the objective, and in each effect."""
    if candidate.given is None:
        return np.zeros(len(scale))
    design, point = problem.design, candidate.products.primal.point
    apart = length((candidate.given.dense(design.p) - point.dense(design.p)) * design.units)
    apart += np.abs(candidate.given.intercept - point.intercept)
    reach = np.clip(candidate.products.primal.misfit / problem.size, LEAST_EFFECT, 1.0)
    change = np.abs(problem.objective(candidate.given) - objective)
    return np.maximum(ratio(change, scale), apart / (problem.size * reach))
