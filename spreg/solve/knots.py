"""The Lasso path from bend to bend, each stretch in closed form and each one certified.

While the non-zero columns A keep their signs s, b = (A'A)⁻¹(A'y - lam w s), so coefficients and
scores are linear in lam. The next knot is where a coefficient reaches 0 or a score its bound
(Osborne, Presnell and Turlach 2000). A column that A spans has a score proportional to lam, and so
never needs to enter: A stays independent, however collinear the design.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from spreg.arrays import Floats, Ints
from spreg.errors import NotCertifiedError
from spreg.functions.euclidean import Squares
from spreg.kkt.assessment import judge
from spreg.problem.point import Point
from spreg.solve.driver import Family
from spreg.solve.working_set import MOST_SCORES, MOST_VALUES, Solved

# With columns and a response of length 1, scores and coefficients under this are rounding.
NOISE = 1e-12
# A column this close to the span of others lies in it, and knots this close in ratio are one.
TIE = 1e-10


def lasso_knots(family: Family) -> tuple[Floats, list[Point]]:
    """Every value of the Param at which the path bends, from lam_max down to 0, and its point."""
    usable, weights = _lasso_columns(family)
    problem = family.at(1.0)
    norms, length = problem.design.norms[usable], float(np.linalg.norm(problem.response)) or 1.0
    Z = problem.design.dense(usable) / norms[:, None] if usable.size else np.empty((0, 0))
    values, points = [], []
    for lam, columns, b in _walk(Z, problem.response / length, weights / norms):
        order = np.argsort(columns)
        coef = (b * length / norms[columns])[None, order]
        values.append(lam * length)
        points.append(Point(usable[columns[order]], coef, np.zeros(1), independent=True))
    return np.array(values), points


def certified_knots(
    family: Family, values: Floats, points: list[Point], tol: float
) -> Iterator[Solved]:
    """The points with their verdicts, a stretch at a time. Each segment's middle must pass too."""
    most = max(1, min(MOST_VALUES, MOST_SCORES // family.sample.design.p)) if family.batches else 1
    for start in range(0, len(values), most):
        lams, ends = values[start : start + most + 1], Point.stack(points[start : start + most + 1])
        if len(lams) > 1:
            halfway = (ends.coef[1:] + ends.coef[:-1]) / 2
            middles = Point(ends.columns, halfway, np.zeros(len(halfway)))
            _certified(family, (lams[1:] + lams[:-1]) / 2, middles, tol)
        yield _certified(family, lams[:most], ends.rows(slice(most)), tol)


def _certified(family: Family, values: Floats, point: Point, tol: float) -> Solved:
    assessment = judge(family.over(values), point, tol)
    verdict = assessment.verdict
    if not verdict.ok.all():
        row = int(verdict.ok.argmin())
        raise _lost(f"at {family.name} = {values[row]:.6g} the gap is {verdict.worst[row]:.1e}")
    return Solved(point, assessment, len(values), "homotopy", (("homotopy", "certified"),))


def _lost(detail: str) -> NotCertifiedError:
    return NotCertifiedError(
        f"Rounding hides the exact knots ({detail}): columns are nearly collinear, or of very "
        "different sizes. Try standardize=True or a larger tol, or pass numbers as values.",
        None,
    )


def _lasso_columns(family: Family) -> tuple[Ints, Floats]:
    """The columns that can be non-zero and their weights, if the family is a Lasso."""
    problem, doubled = family.at(1.0), family.at(2.0)
    core = problem.core
    weights, lower, upper = (core.flat(values) for values in (core.l1, core.lower, core.upper))
    unbounded = np.isinf(lower) & np.isinf(upper)
    plain = (
        not problem.others
        and problem.loss is not None
        and isinstance(problem.loss.function, Squares)
    )
    plain &= core.groups is None and not problem.concave and bool(weights.any())
    plain &= np.allclose(doubled.core.flat(doubled.core.l1), 2 * weights, atol=0)
    if not (plain and (unbounded | ((lower == 0) & (upper == 0))).all()):
        raise ValueError(
            "values='knots' needs a Lasso: SquaredLoss() + L1(Param(...)), with any weights and "
            "no constraints. For other models, pass numbers or leave values out."
        )
    usable = np.flatnonzero(unbounded & (problem.design.norms > 0))
    return usable, weights[usable]


class _Active:
    """Independent columns, with their signs (0 if unpenalised) and their QR factors."""

    def __init__(self, rows: int) -> None:
        self.columns: Ints = np.empty(0, np.intp)
        self.signs, self.Q, self.R = np.empty(0), np.empty((rows, 0)), np.empty((0, 0))

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        """A vector's coordinates in Q and what is left, projected twice to stay orthogonal."""
        inside = vector @ self.Q
        rest = vector - self.Q @ inside
        again = rest @ self.Q
        return inside + again, rest - self.Q @ again

    def add(self, column: int, vector: Floats, sign: float) -> None:
        inside, rest = self.split(vector)
        length = np.linalg.norm(rest)
        self.Q = np.vstack([self.Q.T, rest / length]).T
        self.R = np.block([[self.R, inside[:, None]], [np.zeros(len(inside)), length]])
        self.columns, self.signs = np.append(self.columns, column), np.append(self.signs, sign)

    def remove(self, column: int) -> None:
        kept = self.columns != column
        Q, R = qr_delete(self.Q, self.R, int(kept.argmin()), which="col", check_finite=False)
        self.columns, self.signs = self.columns[kept], self.signs[kept]
        self.Q, self.R = Q[:, : len(self.columns)], R[: len(self.columns)]

    def spans(self, vector: Floats) -> bool:
        return bool(np.linalg.norm(self.split(vector)[1]) <= TIE)


def _walk(Z: Floats, y: Floats, weights: Floats) -> list[tuple[float, Ints, Floats]]:
    """Each knot, with its non-zero columns and their coefficients. Z has a column in each row."""
    active = _Active(len(y))
    if not len(Z):
        return [(0.0, active.columns, np.empty(0))]
    for j in np.flatnonzero(weights == 0).tolist():
        if not active.spans(Z[j]):
            active.add(j, Z[j], 0.0)
    knots: list[tuple[float, Ints, Floats]] = []
    lam = np.inf
    for _ in range(100 * min(Z.shape) + 10 * len(Z) + 500):
        at_zero, slope, times, sides = _segment(Z, y, weights, active, lam)
        # Of the changes due at once, the first column's is made. That rule cannot cycle (Murty
        # 1974), so a tie is sorted out by steps of length 0.
        while (due := float(times.max())) > 0:
            j = int((times >= due * (1 - TIE)).argmax())
            if j in active.columns or not active.spans(Z[j]):
                break
            times[j] = 0.0
        if due < lam * (1 - TIE):
            lam, b = due, at_zero - due * slope
            kept = np.abs(b) > NOISE
            if lam:
                kept &= times[active.columns] < lam * (1 - TIE)
            knots.append((lam, active.columns[kept], b[kept]))
        if not lam:
            return knots
        if j in active.columns:
            active.remove(j)
        else:
            active.add(j, Z[j], sides[j])
    raise _lost(f"the path does not end after {len(knots):,} of them")


def _segment(
    Z: Floats, y: Floats, weights: Floats, active: _Active, lam: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """The line `at_zero - lam * slope` that the active coefficients follow below `lam`.

    With it come the value at which each column would enter or leave (0 for never), and the sign
    with which it would enter.
    """
    inside, residual = active.split(y)
    slopes = weights[active.columns] * active.signs
    turn = solve_triangular(active.R, slopes, trans="T", check_finite=False)
    at_zero, slope = (solve_triangular(active.R, v, check_finite=False) for v in (inside, turn))
    scores, drift = Z @ residual, Z @ (active.Q @ turn)
    sides = np.sign(scores)
    # At the value t, a column has the room `t * rate - excess` before it must change.
    excess, rate = np.abs(scores) * (weights > 0), weights - sides * drift
    excess[active.columns], rate[active.columns] = -active.signs * at_zero, -active.signs * slope
    times, moving = np.zeros(len(Z)), excess > NOISE
    times[moving] = excess[moving] / np.maximum(rate[moving], excess[moving] / lam)
    return at_zero, slope, times, sides
