"""Changes of variables under which an ill-conditioned problem is an easy one.

Each solves an equivalent problem with another engine. The answer is judged in the user's variables.
"""

from dataclasses import replace

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.design import Design
from spreg.functions.base import Function
from spreg.problem.basis import ILL_CONDITIONED, Basis
from spreg.problem.hessian import is_positive_definite
from spreg.problem.maps import Prediction
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import Engine, Wrapper

# Up to this many unpenalised columns are examined before every solve; more only on a second try.
FEW_FREE = 100
# Under a robust loss, residuals beyond this many typical ones are drawn in.
FAR_OUT = 1e3
# A row with under this share of the median curvature is fitted so well that it has no weight.
SATURATED = 1e-4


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
        self._basis: tuple[Design, Ints, Basis | None] | None = None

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

    def _basis_for(self, problem: Problem, start: Point) -> "Basis | None":
        free = problem.free.nonzero()[0]
        if self.thorough:
            return Basis.of(problem, free, _row_weights(problem, start), always=True)
        if not 0 < len(free) <= FEW_FREE:
            return None
        known = self._basis
        if not (known and known[0] is problem.design and np.array_equal(known[1], free)):
            basis = None
            if not _is_well_conditioned(problem, free):
                basis = Basis.of(problem, free, np.ones(problem.design.n), always=False)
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
        target = problem.response.clip(fitted - reach, fitted + reach)
        nearer = Prediction(problem.design, target)
        pieces = tuple(replace(q, map=nearer) if q is loss else q for q in problem.pieces)
        point = self.engine.solve(replace(problem, pieces=pieces), start)
        drawn_in = target != problem.response
        left = np.abs(problem.fitted(point) - target)[:, drawn_in]
        # If the fit went out to meet such a row, it is no outlier for this model.
        return point if (left > reach[drawn_in] / 2).all() else self.engine.solve(problem, point)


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


def _is_well_conditioned(problem: Problem, free: Ints) -> bool:
    """A quick test that the free columns, the intercept and the response are far from dependent."""
    design, loss = problem.design, problem.loss
    if loss is not None and loss.function.robust:
        return False
    F = np.vstack([design.dense(free), problem.response, *[design.root] * problem.intercepts])
    gram = F @ F.T
    return is_positive_definite(gram - np.diag(ILL_CONDITIONED**2 * gram.diagonal()), 0.0)
