"""The duality gap: how far above the optimal value a point's objective can be."""

import numpy as np

from spreg.arrays import Floats
from spreg.certificate.balance import Balance
from spreg.functions.euclidean import Squares

# Where no term can absorb it (an unpenalised column), dual feasibility is an equation, which
# holds only to rounding. A leftover up to this share of the gradient counts as such.
ROUNDING = 1e-10


def excess_bound(balance: Balance, slack: Floats, height: Floats, enough: Floats) -> Floats:
    """An upper bound on objective - optimum, for each point.

    The leftover is absorbed by the terms' growth. Where that leaves a share `ratio` of the
    penalty to pay, the dual point is shrunk by 1 / (1 + ratio), which makes it feasible.

    Args:
        slack: The summed distances of the functions above their planes.
        height: The objective less its least conceivable value.
        enough: A bound under which no better one is sought.
    """
    bound = _bound(balance, slack, height, forgive=False)
    if (bound <= enough).all():
        return bound
    return np.minimum(bound, _bound(balance, slack, height, forgive=True))


def _bound(balance: Balance, slack: Floats, height: Floats, forgive: bool) -> Floats:
    """The intercept's rounding is always let pass; with `forgive`, so is that of the columns."""
    problem, b, rest = balance.problem, balance.b, balance.leftover
    cost, stray = slack, None
    rounding = ROUNDING * np.maximum(problem.slope, balance.slope)
    if balance.intercept_pull is not None:
        cost = cost + np.abs(balance.intercept_pull) * problem.size
        stray = np.abs(balance.intercept_pull) > rounding[:, 0]
    if forgive:
        relative = np.abs(rest) / balance.units
        small = relative <= rounding
        # Charged as if the optimum were as far from b as b is from zero.
        cost = cost + (relative * small).max(axis=1, initial=0.0) * (np.abs(b) @ balance.units)
        rest = np.where(small, 0.0, rest)
    cost = cost - np.vecdot(rest, b)
    ratio: Floats | float = 0.0
    direct = [plane for plane in balance.planes if plane.piece.direct and plane.v.size]
    for by_domain in (False, True):
        for plane in direct:
            if not rest.any():
                break
            part, function = rest[:, plane.piece.where], plane.function
            taken = function.support(part) if by_domain else function.absorb(part, plane.z, plane.y)
            ratio, cost = np.maximum(ratio, taken.ratio), cost + taken.cost
            if plane.piece.columns is None:
                rest = taken.rest
            else:
                rest = rest.copy()
                rest[:, plane.piece.columns] = taken.rest
    shrink = np.where(rest.any(axis=1), 0.0, 1 / (1 + ratio))
    if stray is not None:
        shrink = np.where(stray, 0.0, shrink)
    bound = shrink * cost + (1 - shrink) * height
    if problem.loss is not None and isinstance(problem.loss.function, Squares):
        # The squared loss's conjugate is strictly convex along the shrinking.
        bound -= shrink * (1 - shrink) * problem.loss.function.value(balance.fitted)
    return np.minimum(bound, height)
