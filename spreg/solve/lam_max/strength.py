"""lam_max from the dual: the least strength at which a dual point of the limit fit is feasible.

Where that point is unique, this is a gauge of it: max |X'r| / n for the Lasso, and the largest
multiplier of D b = 0 for a generalised one (Tibshirani and Taylor 2011).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Matrix
from spreg.certificate.candidate import ByPosition
from spreg.functions.base import Function, interval_gauge
from spreg.functions.euclidean import length
from spreg.functions.opaque import Opaque
from spreg.functions.supplied import Supplied
from spreg.kkt.assessment import judge
from spreg.problem.maps import AffineMap, Selection
from spreg.problem.problem import Problem
from spreg.problem.scales import with_scales
from spreg.solve.driver import Family
from spreg.solve.lam_max.limit import Limit, convex_at, core_parts, limit_fit
from spreg.solve.lam_max.programme import Summand, least_strengths
from spreg.solve.lam_max.search import by_search
from spreg.solve.lam_max.tangents import Box, box, cone
from spreg.solve.options import Options
from spreg.tolerances import FEASIBLE, ROUNDING

# At lam_max itself other fits may tie with the limit, or a solver may leave specks. So a value
# that a solver had a part in is raised by this share.
MARGIN = 5e-7
# A residual under this share of the typical one, or of the response's spread, is at its kink.
TIE, TIE_IN_RESPONSE = 1e-7, 1e-11
# The most multiplications spent on the rank of a matrix.
RANK_WORK = 1e10


def largest_strength(family: Family, options: Options) -> tuple[float, bool]:
    """lam_max, and whether it exists.

    Where it does not, as for ridge, the strength returned leaves the fit near its limit.
    """
    limit = limit_fit(family, options)
    found = None if limit is None else _from_dual(family, limit, options.tol)
    if found is None or found == np.inf:
        return by_search(family, options, endless=found is not None)
    return found, True


def _from_dual(family: Family, limit: Limit, tol: float) -> float | None:
    """Infinite if the fit never reaches its limit, and None if the dual does not tell."""
    problem = limit.problem
    growing = {i: problem.pieces[i].function for i in limit.growth}
    kinked = [i for i, function in growing.items() if not function.smooth]
    unknown = any(isinstance(f, Opaque) and not _is_least_at_zero(f) for f in growing.values())
    rounding = ROUNDING * problem.slope * problem.design.units
    if not unknown and (np.abs(limit.demand) <= rounding).all():
        return 0.0
    fixed = {i: _box_of(limit, i) for i in limit.duals if i not in growing}
    kinks = [np.inf if tangent is None else len(tangent.entries) for tangent in fixed.values()]
    unique = not any(kinks)
    if unique and not kinked:
        return _core_strength(family, limit)
    if not kinked and not problem.core.shrinks:
        return np.inf

    def holds(value: float, duals: ByPosition) -> bool:
        point = replace(limit.point, multipliers=duals)
        found = judge(convex_at(family, value or 1.0), point, tol)
        return bool(found.ok[0] or found.stationarity[0] <= tol / 10)

    if any(abs(limit.growth[i] - 2) > ROUNDING for i in kinked):
        return None
    if unique and len(kinked) == 1 and problem.core.is_empty and not unknown:
        function, y = growing[kinked[0]], _own_dual(limit, kinked[0])
        if y is not None and (value := _gauge(function, y)) is not None:
            return value * (1 + MARGIN) if value < np.inf else None
        if y is not None and isinstance(function, Supplied) and function.methods.dual_norm:
            value = float(function.methods.dual_norm(y[0])) / function.factor * (1 + MARGIN)
            duals = {**limit.duals, kinked[0]: y}
            if holds(value, duals) and not holds(0.9 * value, duals):
                return value
    for value, duals in _by_programme(family, limit, fixed, kinked):
        value *= 1 + MARGIN
        if holds(value, duals) and (not unknown or holds(1e3 * value, duals)):
            return value
    return None


def _is_least_at_zero(function: Opaque) -> bool:
    return function.value(np.zeros((1, function.expression.width)))[0] == function.minimum


def _core_strength(family: Family, limit: Limit) -> float:
    """The strength at which the core just holds the scores. It need not be linear in the Param."""

    def overflow(value: float) -> float:
        return float(family.at(value).core_at_zero.pressure(limit.demand).max()) - 1

    guess = float(limit.problem.core.pressure(limit.demand).max())
    if guess in (0, np.inf) or abs(overflow(guess)) <= 1e-14:
        return guess
    from scipy.optimize import brentq

    low = high = guess
    while overflow(high) > 0:
        high *= 4
        if high > 1e100:
            return np.inf
    while overflow(low) < 0:
        low /= 4
        if low < ROUNDING * guess:
            return 0.0
    return float(brentq(overflow, low, high, xtol=1e-300, rtol=1e-15))


def _own_dual(limit: Limit, position: int) -> Floats | None:
    """The dual of the one kinked piece that grows, if the dual equations leave it no choice."""
    map = limit.problem.pieces[position].map
    if map.direct:
        y = limit.demand[:, map.where]
        return y if np.count_nonzero(y) == np.count_nonzero(limit.demand) else None
    alone = list(limit.growth) == [position] and position in limit.duals
    return limit.duals[position] if alone and _has_independent_rows(map.matrix) else None  # type: ignore[attr-defined]


def _gauge(function: Function, y: Floats) -> float | None:
    """The least t for which y / t is a subgradient at zero, where that has a closed form."""
    if not isinstance(function, Opaque):
        return float(function.dual_gauge(y)[0])
    if (slopes := box(function, 0 * y, 0 * y, 0 * y)) is None:
        return None
    low, high = np.zeros((2, y.shape[1]))
    low[slopes.entries], high[slopes.entries] = slopes.low, slopes.high
    return float(interval_gauge(y, low, high)[0])


def _has_independent_rows(matrix: Matrix) -> bool:
    """At once for an echelon form, such as differences; else by the singular values."""
    D = sparse.csr_array(matrix, copy=True)
    D.eliminate_zeros()
    D.sort_indices()
    m, p = D.shape
    if m > p or not np.diff(D.indptr).all():
        return False
    if any(len(np.unique(D.indices[at])) == m for at in (D.indptr[:-1], D.indptr[1:] - 1)):
        return True
    if m * m * p > RANK_WORK:
        return False
    dense = D.toarray()
    return bool(np.linalg.matrix_rank(dense / length(dense)[:, None]) == m)


def _argument(limit: Limit, map: AffineMap) -> tuple[Floats, Floats]:
    """A map's value at the limit fit, and how near to a kink each entry counts as on it."""
    problem, point = limit.problem, limit.point
    v = map.apply(point, problem.fitted(point) if map.on_data else np.empty((0, 0)))
    reach = FEASIBLE * map.terms(point, problem.size)
    if problem.loss is not None and map is problem.loss.map:
        root = problem.design.root
        typical = np.quantile(np.abs(v / root), 0.75)
        reach = TIE * (typical * root + np.abs(v)) + TIE_IN_RESPONSE * problem.size * root
    return v, reach


def _box_of(limit: Limit, position: int) -> Box | None:
    piece, y = limit.problem.pieces[position], limit.duals[position]
    v, reach = (y, y) if piece.function.smooth else _argument(limit, piece.map)
    return box(piece.function, v, y, reach)


def _by_programme(
    family: Family, limit: Limit, boxes: dict[int, Box | None], kinked: list[int]
) -> Iterator[tuple[float, ByPosition]]:
    problem, p = limit.problem, limit.problem.design.p
    (rest, norms), doubled = core_parts(family, 1.0), core_parts(family, 2.0)[1]
    ones = np.ones((1, p))
    linear = np.isclose(doubled.value(ones), 2 * norms.value(ones), rtol=ROUNDING, atol=0).all()
    if not linear or not all(piece.function.compact for piece in problem.pieces):
        return
    if problem.residual_based:
        # Sizes come from what the limit fit leaves, so no unpenalised signal inflates them.
        residuals = problem.response - problem.fitted(limit.point)[0]
        problem = with_scales(replace(problem, response=residuals))

    def summand(i: int | None, function: Function, map: AffineMap, y: Floats | None) -> Summand:
        v, reach = _argument(limit, map)
        grows = y is None
        if y is None:
            v = reach = y = np.zeros_like(v)
        tangent = boxes[i] if i in boxes else box(function, v, y, reach)
        if tangent is not None:
            return Summand(i, map, tangent, grows)
        unit = float(np.abs(v).max()) or _typical_entry(problem, map)
        size = function.value(unit * np.cos(np.arange(v.size) ** 2.0)[None])[0] / v.size
        size = abs(size) if grows and 0 < abs(size) < np.inf else problem.size * problem.slope
        return Summand(i, map, cone(function, v, y, unit, 1 / size), grows)

    summands = [
        summand(None, rest, Selection(p), limit.scores * ~limit.pinned),
        summand(None, norms, Selection(p), None),
    ]
    for i in [*boxes, *kinked]:
        piece = problem.pieces[i]
        summands.append(
            summand(i, piece.function, piece.map, limit.duals[i] if i in boxes else None)
        )
    yield from least_strengths(limit, summands)


def _typical_entry(problem: Problem, map: AffineMap) -> float:
    return problem.size * float(np.median(map.typical(problem.design.units)))
