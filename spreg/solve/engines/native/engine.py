"""Reducing a problem to weighted Lassos."""

from typing import TYPE_CHECKING

import numpy as np

from spreg.arrays import Floats
from spreg.data.design import DenseDesign, Design
from spreg.data.reduction import triangular_factor
from spreg.functions.blocks import one_row, pick, widen
from spreg.functions.euclidean import Length, Quadratic, Squares
from spreg.functions.l1_ball import L1Bound
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import Engine

if TYPE_CHECKING:
    from spreg.solve.engines.native.workspace import Workspace

# A single fit's working set: its fewest columns, its multiple of the support, and its least size.
FEWEST, GROWTH, FIT_BYTES = 100, 5, 1 << 20
# A path's may always take the first size, and passes the second only to hold its support.
PATH_BYTES = (4 << 20, 14 << 20)


class Native(Engine):
    name = "native"
    reason = "its terms reduce to weighted Lassos, which compiled kernels solve"
    batches = True

    def __init__(self, tol: float, screens: bool, max_iter: int | None = None) -> None:
        self.tol, self.screens, self.max_iter = tol, screens, max_iter
        self.variant = "screened" * screens
        self._design: Design | None = None

    def declines(self, problem: Problem) -> str | None:
        if problem.loss is None:
            return "the model has no loss"
        loss, balls = problem.loss.function, 0
        if not (loss.smooth or isinstance(loss, Length)):
            return f"{problem.term_of(problem.loss).name} has no gradient"
        for piece in problem.others.values():
            balls += isinstance(piece.function, L1Bound)
            if balls > 1 or not (piece.direct and isinstance(piece.function, Quadratic | L1Bound)):
                return (
                    f"{problem.term_of(piece).name} does not combine with the other terms "
                    "into weighted ℓ1, ridge and group norms with bounds"
                )
        return None

    def room(self, problem: Problem, used: int) -> int:
        design = problem.design
        if problem.count == 1:
            # Sparse columns are small, but a support seldom passes the number of rows.
            cheap = min(FIT_BYTES / design.column_bytes, max(FIT_BYTES / 8 / design.n, design.n))
            return int(max(FEWEST, GROWTH * used, cheap))
        least, most = (size / design.column_bytes for size in PATH_BYTES)
        if problem.concave or not (problem.loss and problem.loss.function.spherical):
            # These take many short solves, each with some work on every column.
            least = most = min(most, 1200)
        return int(max(least, min(most, design.p / 2, 8 * design.n), 2 * used))

    def forget(self) -> None:
        self._design = None
        vars(self).pop("_loss", None)

    def solve(self, problem: Problem, start: Point) -> Point:
        from spreg.solve.engines.native import losses

        assert problem.loss is not None
        space = self._workspace(problem, start)
        space.start_at(start.dense(problem.design.p)[0], float(start.intercept[0]))
        loss = problem.loss.function
        if loss.spherical:
            space.aim(self._response)
        self._loss.target = getattr(problem.loss.map, "target", None)
        l2 = sum(
            widen(piece.function.l2, piece.map.columns, space.width, 0.0)
            for piece in problem.pieces
            if isinstance(piece.function, Quadratic)
        )
        ball = next(
            (i for i, p in enumerate(problem.pieces) if isinstance(p.function, L1Bound)), None
        )
        if isinstance(loss, Squares) and ball is None:
            used, coef = space.solve(problem.core, l2, problem.count).table()
            point = Point(used, coef, np.zeros(len(coef)), independent=space.independent)
            return _without_rounding(point, problem)
        if ball in start.multipliers:
            self._loss.ball_level = float(np.abs(start.multipliers[ball]).max(initial=0.0))
        points = []
        for row in range(problem.count):
            core, ridge = problem.core.row(row), one_row(l2, row)
            if ball is None:
                multipliers = self._loss.solve(core, ridge)
            else:
                multipliers = losses.within_ball(self._loss, problem, ball, core, ridge)
            intercept = np.array([space.intercept() if problem.intercepts else 0.0])
            used = (space.b != 0).nonzero()[0]
            points.append(
                Point(used, space.b[None, used], intercept, multipliers, space.independent)
            )
        return _without_rounding(Point.stack(points), problem)

    def _workspace(self, problem: Problem, start: Point) -> "Workspace":
        from spreg.solve.engines.native import losses
        from spreg.solve.engines.native.workspace import Effort, Workspace

        assert problem.loss is not None
        loss = problem.loss.function
        if problem.design is not self._design or loss is not self._loss.function:
            design, self._response = problem.design, problem.response
            self._design = design
            much_work = problem.count > 1 or np.count_nonzero(start.coef) > 30
            if isinstance(loss, Squares) and much_work and design.n > 4 * design.p:
                design, self._response = _compressed(design, problem.response)
            effort = Effort(self.tol, self.screens, self.max_iter)
            space = Workspace(design, bool(problem.intercepts), effort, problem.slope)
            self._loss: losses.LossLoop = losses.loop_for(loss, space, problem)
        return self._loss.space


def _compressed(design: Design, response: Floats) -> tuple[Design, Floats]:
    """Tall dense columns rotated into a triangle, if that loses no accuracy."""
    if not isinstance(design, DenseDesign):
        return design, response
    vectors = np.vstack([design.Z, response])
    factor = triangular_factor(vectors @ vectors.T)
    if factor is None:
        return design, response
    rotated = np.ascontiguousarray(factor.T)
    return DenseDesign(rotated[:-1], np.zeros(len(factor)), design.norms), rotated[-1]


def _without_rounding(point: Point, problem: Problem) -> Point:
    """The point without the intercept's column, and with zeros for what is mere rounding."""
    core, own = problem.core, slice(np.searchsorted(point.columns, problem.design.p))
    used, coef = point.columns[own], point.coef[:, own]
    effects = np.abs(coef) * problem.design.units[used]
    if ((effects <= 1e-11 * problem.size) & (coef != 0)).any():
        # Dropping it must not move any score by a noticeable share of the penalty.
        share = 1e-8 * pick(core.l1, used) / (problem.design.units[used] * problem.slope)
        dust = effects <= np.clip(share, 1e-14, 1e-11) * problem.size
        if core.bounded:
            dust &= core.restrict(used).clip(0 * coef) == 0
            dust &= effects <= 1e-11 * effects.max()
        coef = np.where(dust, 0.0, coef)
    return Point(used, coef, point.intercept, point.multipliers, point.independent)
