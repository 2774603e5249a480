"""Variables in which the unpenalised columns are orthonormal, and taken out of the rest."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from spreg.arrays import Floats, Ints
from spreg.data.design import DenseDesign, Design
from spreg.functions.euclidean import length
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.problem.scales import with_rest_of_response
from spreg.tolerances import OUTLYING, ROUNDING

# The basis is changed if a pivot, or the response that it leaves, is under this share of the first.
ILL_CONDITIONED = 1e-3
# The most multiplications spent on a dense change of variables.
MOST_WORK = 1e11


@dataclass(frozen=True, eq=False)
class Basis:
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
    def of(cls, problem: Problem, free: Ints, weights: Floats, always: bool) -> "Basis | None":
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
        return with_rest_of_response(replace(problem.on(self.design), measured=None), self.response)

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


def _independent(
    design: Design, free: Ints, weights: Floats, intercepts: int
) -> tuple[Ints, float]:
    """The most of the columns `free` that are independent, by pivoted QR, and its least pivot."""
    F, anchor = design.dense(free) * weights, design.root * weights
    before = length(F)
    if intercepts:
        F = F - np.outer(F @ anchor / (anchor @ anchor), anchor)
    usable = length(F) > ROUNDING * before
    lengths = length(F) * design.coarseness[free]
    if not usable.any():
        return free[usable], 1.0
    unit_columns = (F[usable] / lengths[usable, None]).T
    triangle, order = linalg.qr(unit_columns, mode="r", pivoting=True, check_finite=False)
    sizes = np.abs(triangle.diagonal())
    rank = np.count_nonzero(sizes > ROUNDING)
    return free[usable][order[:rank]], float(sizes[-1])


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
