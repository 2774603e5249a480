"""Changes of variables under which an ill-conditioned problem is an easy one.

Each solves an equivalent problem with another engine. The answer is judged in the user's variables.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from spreg.arrays import Floats, Ints
from spreg.data.design import DenseDesign, Design
from spreg.functions.base import Function
from spreg.functions.euclidean import length
from spreg.problem.hessian import is_positive_definite
from spreg.problem.maps import Prediction
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.problem.scales import with_scales
from spreg.solve.engines.base import Engine, Wrapper
from spreg.tolerances import OUTLYING, ROUNDING

# Up to this many unpenalised columns are examined before every solve; more only on a second try.
FEW_FREE = 100
# The basis is changed if a pivot, or the response that it leaves, is under this share of the first.
ILL_CONDITIONED = 1e-3
# Under a robust loss, residuals beyond this many typical ones are drawn in.
FAR_OUT = 1e3
# A row with under this share of the median curvature is fitted so well that it has no weight.
SATURATED = 1e-4
# The most multiplications spent on a dense change of variables.
MOST_WORK = 1e11


class Orthonormal(Wrapper):
    """Solves with the unpenalised columns orthonormal, and taken out of the others and of y.

    With F those columns and F = QR, F b_F + Z b = Q t + (Z - QQ'Z) b for t = R b_F + Q'Z b. That is
    the Frisch-Waugh-Lovell theorem, which as a change of variables holds under any loss. The
    `thorough` form weights the rows by the loss's curvature at the start, which is what makes a
    column with one far row look like any other.
    """

    def __init__(self, engine: Engine, thorough: bool = False) -> None:
        super().__init__(engine, "reweighted basis" * thorough)
        self.thorough, self.restarts = thorough, thorough or engine.restarts
        self._basis: tuple[Design, Ints, _Basis | None] | None = None

    def declines(self, problem: Problem) -> str | None:
        changes = problem.free.any() or not problem.residual_based
        if self.thorough and (not changes or problem.score_bounds):
            return "no column is unpenalised"
        return super().declines(problem)

    def forget(self) -> None:
        self._basis = None
        super().forget()

    def solve(self, problem: Problem, start: Point) -> Point:
        if (basis := self._basis_for(problem, start)) is None:
            return self._with_outliers_drawn_in(problem, start)
        return basis.back(self._with_outliers_drawn_in(basis.problem(problem), basis.forth(start)))

    def _basis_for(self, problem: Problem, start: Point) -> "_Basis | None":
        free = problem.free.nonzero()[0]
        if self.thorough:
            return _Basis.of(problem, free, _row_weights(problem, start), always=True)
        if not 0 < len(free) <= FEW_FREE:
            return None
        known = self._basis
        if not (known and known[0] is problem.design and np.array_equal(known[1], free)):
            basis = None
            if not _is_well_conditioned(problem, free):
                basis = _Basis.of(problem, free, np.ones(problem.design.n), always=False)
            known = self._basis = problem.design, free, basis
        return known[2]

    def _with_outliers_drawn_in(self, problem: Problem, start: Point) -> Point:
        """Where a loss has turned straight, how far out a row lies changes only its digits."""
        loss = problem.loss
        if loss is None or not (problem.residual_based and loss.function.robust) or self.thorough:
            return self.engine.solve(problem, start)
        fitted, reach = problem.fitted(start)[0], FAR_OUT * problem.size * problem.design.root
        apart = np.abs(fitted - problem.response)
        while (apart > reach).any() and not _is_straight(loss.function, reach):
            reach = 10 * reach
        if (apart <= reach).all():
            return self.engine.solve(problem, start)
        nearer = Prediction(problem.design, problem.response.clip(fitted - reach, fitted + reach))
        pieces = tuple(replace(q, map=nearer) if q is loss else q for q in problem.pieces)
        point = self.engine.solve(replace(problem, pieces=pieces), start)
        drawn_in = nearer.target != problem.response
        left = np.abs(problem.fitted(point) - nearer.target)[:, drawn_in]
        # If the fit went out to meet such a row, it is no outlier for this model.
        return point if (left > reach[drawn_in] / 2).all() else self.engine.solve(problem, point)


@dataclass(frozen=True, eq=False)
class _Basis:
    """R x[pivots] + C x[others] = t + centre, over x = (coefficients, intercept).

    The intercept, if there is one, is the first pivot and keeps its column.
    """

    design: Design
    response: Floats
    pivots: Ints
    R: Floats
    C: Floats
    centre: Floats
    intercepts: int

    @classmethod
    def of(cls, problem: Problem, free: Ints, weights: Floats, always: bool) -> "_Basis | None":
        """Orthonormal under the rows' `weights`. Unless `always`, None where it would not help."""
        design, extra = problem.design, problem.intercepts
        if design.n * design.p * max(len(free), 500) > MOST_WORK:
            return None
        kept, least_pivot = _independent(design, free, weights, extra)
        if not kept.size and not always:
            return None
        pivots = np.append(np.full(extra, design.p), kept)
        F = np.vstack([*[design.root] * extra, design.dense(kept)])
        Q, R = np.linalg.qr((F * weights).T)
        if extra:
            anchor = design.root * weights
            R[0] /= R[0, 0]
            Q[:, 0] = anchor / (anchor @ anchor)
        new = linalg.solve_triangular(R, F, trans="T", check_finite=False)
        centre, response = _fitted_part(problem, Q.T * weights, new)
        robust = problem.loss is not None and problem.loss.function.robust
        left, whole = (
            np.median(abs(v)) if robust else length(v) for v in (response, problem.response)
        )
        if not (always or left < ILL_CONDITIONED * whole or least_pivot < ILL_CONDITIONED):
            return None

        if problem.score_bounds:
            # Those bounds are on the columns as they are, so only the response can change.
            centre = linalg.solve_triangular(R, centre, check_finite=False)
            unchanged = np.eye(len(R)), np.zeros((len(R), design.p + 1))
            return cls(design, response, pivots, *unchanged, centre, extra)
        Z = np.vstack([design.dense(), design.root])
        C = Q.T * weights @ Z.T
        # Columns that the pivots span are left at zero.
        C[:, pivots] = C[:, free] = 0.0
        Z = Z[:-1] - C[:, :-1].T @ new
        Z[free] = 0.0
        Z[kept] = new[extra:]
        changed = DenseDesign(Z, design.root, length(Z))
        # What is left of a column that the pivots span is rounding, and no guide to its units.
        weighted = length(Z * weights)
        spanned = (changed.norms <= 1e-8 * design.units) | (weighted <= ROUNDING * design.units)
        changed.units = np.where(spanned, design.units, weighted)
        changed.units[kept] = 1.0
        return cls(changed, response, pivots, R, C, centre, extra)

    def problem(self, problem: Problem) -> Problem:
        changed = replace(problem.on(self.design).about(self.response), measured=None)
        return with_scales(changed)

    def forth(self, point: Point) -> Point:
        x = self._vector(point)
        if not x.any():
            return point
        t = x[:, self.pivots] @ self.R.T + x @ self.C.T - self.centre
        x[:, :-1] *= self.design.norms > 0
        x[:, self.pivots] = t
        return self._point(point, x)

    def back(self, point: Point) -> Point:
        x = self._vector(point)
        known = x[:, self.pivots] + self.centre - x @ self.C.T
        x[:, self.pivots] = linalg.solve_triangular(self.R, known.T, check_finite=False).T
        return self._point(point, x)

    def _vector(self, point: Point) -> Floats:
        return np.column_stack([point.dense(self.design.p), point.intercept])

    def _point(self, like: Point, x: Floats) -> Point:
        columns = np.arange(self.design.p)
        return replace(like, columns=columns, coef=x[:, :-1], intercept=x[:, -1], independent=False)


def _is_straight(loss: Function, reach: Floats) -> bool:
    """Whether the loss has its final slopes from half of `reach` on."""
    steps = np.array([[0.5], [1.0], [1.5], [-0.5], [-1.0], [-1.5]])
    near, middle, far = loss.value(steps * reach).reshape(2, 3).T
    return bool((np.abs(far - 2 * middle + near) <= 1e-10 * np.abs(far)).all())


def _row_weights(problem: Problem, start: Point) -> Floats:
    """The square root of a likelihood's curvature in each row, against the largest."""
    loss = problem.loss
    if loss is None or not loss.function.smooth or problem.residual_based:
        return np.ones(problem.design.n)
    h = loss.function.curvature(loss.map.apply(start, problem.fitted(start)), None).diagonal
    if not 0 < h.max() < np.inf:
        return np.ones(problem.design.n)
    return np.sqrt(h / h.max()) * (h > SATURATED * np.median(h))


def _independent(
    design: Design, free: Ints, weights: Floats, intercepts: int
) -> tuple[Ints, float]:
    """The most of the columns `free` that are independent, by pivoted QR, and its least pivot."""
    F, anchor = design.dense(free) * weights, design.root * weights
    before = length(F)
    if intercepts:
        F = F - np.outer(F @ anchor / (anchor @ anchor), anchor)
    usable = length(F) > ROUNDING * before
    lengths = length(F) * design.coarseness(free)
    if not usable.any():
        return free[usable], 1.0
    unit_columns = (F[usable] / lengths[usable, None]).T
    triangle, order = linalg.qr(unit_columns, mode="r", pivoting=True, check_finite=False)
    sizes = np.abs(triangle.diagonal())
    rank = np.count_nonzero(sizes > ROUNDING)
    return free[usable][order[:rank]], float(sizes[-1])


def _is_well_conditioned(problem: Problem, free: Ints) -> bool:
    """A quick test that the free columns, the intercept and the response are far from dependent."""
    design, loss = problem.design, problem.loss
    if loss is not None and loss.function.robust:
        return False
    F = np.vstack([design.dense(free), problem.response, *[design.root] * problem.intercepts])
    gram = F @ F.T
    return is_positive_definite(gram - np.diag(ILL_CONDITIONED**2 * gram.diagonal()), 0.0)


def _fitted_part(problem: Problem, coordinates: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """The response's coordinates in a basis, with little weight on outliers, and what is left."""
    centre, left = np.zeros(len(basis)), problem.response
    if not problem.residual_based:
        return centre, left
    robust = problem.loss is not None and problem.loss.function.robust
    for _ in range(30 if robust else 2):
        reach = (
            OUTLYING * np.median(np.abs(left / problem.design.root)) * problem.design.root
            if robust
            else np.inf
        )
        step = coordinates @ left.clip(-reach, reach)
        centre, left = centre + step, left - step @ basis
    return centre, left
