"""A strength found from fits, for penalties that have no lam_max or whose limit fit is not known.

The fits are compared by what they pay: lam (P(x_lam) - P(x_∞)), where P is the growing penalty.
That has the objective's units, and is the same at all optima of almost every strength.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from spreg.problem.point import Point
from spreg.solve.driver import Family, Uncertified, certified
from spreg.solve.lam_max.limit import convex_at
from spreg.solve.options import Options
from spreg.solve.routes import route
from spreg.solve.working_set import Search

STEP, MOST_STEPS = 4.0, 30
# A payment under this share of the objective is the solvers' noise.
NOISE = 1e-8
# A fit is near its limit once it pays this share of the most. Ridge then keeps 1% of the fit.
NEAR = 0.04
# A payment that ends falls by more than this factor in its last two steps.
ABRUPT = 1e3
PRECISION = 1e-6


def by_search(family: Family, options: Options, endless: bool) -> tuple[float, bool]:
    """As `largest_strength`. `endless` says that the penalty tends to 0 and never gets there."""
    one, two = convex_at(family, 1.0), convex_at(family, 2.0)
    search = Search(route(one, options), options.tol)

    def penalty(point: Point) -> float:
        with np.errstate(all="ignore"):
            return float(two.penalties(point)[0] - one.penalties(point)[0])

    @cache
    def fit(value: float) -> tuple[float, float]:
        """The growing penalty there, and the noise in it."""
        solved = certified(search.solve(convex_at(family, value)), search)
        return penalty(solved.point), NOISE * float(solved.assessment.verdict.scale[0]) / value

    every = np.arange(one.design.p)
    probe = one.size / one.design.units.max() * (-1.0) ** every
    cost = penalty(Point(every, probe[None], np.zeros(1)))
    start = one.size * one.slope * len(every) / cost if 0 < cost < np.inf else 1.0
    end = np.inf if endless else _settled(fit, start)
    least = 0.0 if endless else fit(end)[0]

    def paid(value: float) -> float:
        spent, noise = fit(value) if value < end else (least, 0.0)
        return value * (spent - least) * (spent - least > noise)

    near = _near_limit(paid, start)
    if not near or endless:
        return near, not endless
    while not paid(end / STEP) and end > start / STEP**MOST_STEPS:
        end /= STEP
    before = end / STEP**2
    if paid(before) < ABRUPT * before * fit(before)[1]:
        return near, False
    return _bisected(paid, end / STEP, end), True


def _settled(fit: Callable[[float], tuple[float, float]], value: float) -> float:
    """A strength past which the penalty falls no further."""
    for _ in range(MOST_STEPS // 3):
        (spent, noise), further = fit(value), value * STEP**3
        try:
            if spent - fit(further)[0] <= noise:
                break
        except Uncertified:
            # So large a strength is beyond the solvers' digits.
            break
        value = further
    return value


def _near_limit(paid: Callable[[float], float], value: float) -> float:
    """Down to the peak of the payment, then up until little of it is left. 0 if there is none."""
    for _ in range(MOST_STEPS):
        if paid(value) > paid(value / STEP):
            break
        value /= STEP
    peak = paid(value)
    for _ in range(MOST_STEPS):
        if paid(value) <= NEAR * peak:
            break
        value *= STEP
        peak = max(peak, paid(value))
    return value if peak else 0.0


def _bisected(paid: Callable[[float], float], low: float, high: float) -> float:
    while high > (1 + PRECISION) * low:
        middle = (low + high) / 2
        try:
            low, high = (middle, high) if paid(middle) else (low, middle)
        except Uncertified:
            # The kink is the hardest place to solve.
            break
    return high
