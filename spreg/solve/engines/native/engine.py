"""Reducing a problem to weighted Lassos."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from spreg.arrays import Floats
from spreg.data.design import DenseDesign, Design
from spreg.data.reduction import triangular_factor
from spreg.functions.blocks import Blocks, pick, widen
from spreg.functions.budget import Budget
from spreg.functions.euclidean import Distance, Quadratic, Squares
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import Engine

if TYPE_CHECKING:
    from spreg.solve.engines.native.workspace import Workspace

# A path's working set may always take the first size, and never more than the second.
PATH_BYTES = (4 << 20, 24 << 20)


class Native(Engine):
    name = "native"
    reason = "its terms reduce to weighted Lassos, which compiled kernels solve"
    batches = True

    def __init__(self, tol: float, hasty: bool, max_iter: int | None = None) -> None:
        self.tol, self.hasty, self.max_iter = tol, hasty, max_iter
        self._design: Design | None = None

    def declines(self, problem: Problem) -> str | None:
        if problem.loss is None:
            return "the model has no loss"
        loss, balls = problem.loss.function, 0
        if not (loss.smooth or isinstance(loss, Distance)):
            return f"{problem.name_of(problem.loss)} has no gradient"
        for piece in problem.pieces[1:]:
            balls += isinstance(piece.function, Budget)
            if balls > 1 or not (piece.direct and isinstance(piece.function, Quadratic | Budget)):
                return (
                    f"{problem.name_of(piece)} does not combine with the other terms into weighted "
                    "ℓ1, ridge and group norms with bounds"
                )
        return None

    def room(self, problem: Problem, used: int) -> int:
        design = problem.design
        if problem.count == 1:
            return int(max(100, 3 * used, 2**18 / design.column_bytes))
        least, most = (size / design.column_bytes for size in PATH_BYTES)
        return int(max(least, min(most, design.p / 2), 2 * used))

    def forget(self) -> None:
        self._design = None
        vars(self).pop("_loss", None)

    def solve(self, problem: Problem, start: Point) -> Point:
        from spreg.solve.engines.native import losses

        assert problem.loss is not None
        space = self._workspace(problem, start)
        space.start_at(start.coef[0], float(start.intercept[0]))
        loss = problem.loss.function
        if loss.spherical:
            space.aim(self._response)
        ridges = [piece for piece in problem.pieces if isinstance(piece.function, Quadratic)]
        l2 = sum(widen(p.function.l2, p.columns, space.width, 0.0) for p in ridges)  # type: ignore[attr-defined]
        ball = next(
            (i for i, p in enumerate(problem.pieces) if isinstance(p.function, Budget)), None
        )
        if isinstance(loss, Squares) and ball is None and np.ndim(l2) < 2:
            coef = space.solve(problem.core, space.vector(l2, 0.0), problem.count)
            coef = _without_rounding(coef[:, : space.width], problem)
            return Point(start.columns, coef, np.zeros(len(coef)), independent=space.independent)
        points = []
        for row in range(problem.count):
            ridge = space.vector(l2[row] if np.ndim(l2) == 2 else l2, 0.0)  # type: ignore[index]
            core = problem.core.row(row)
            if ball is None:
                multipliers = self._loss.solve(core, ridge)
            else:
                multipliers = losses.within_ball(self._loss, problem, ball, core, ridge)
            intercept = np.array([space.intercept() if problem.free_intercept else 0.0])
            coef = space.b[None, : space.width].copy()
            points.append(Point(start.columns, coef, intercept, multipliers, space.independent))
        stacked = Point.stack(points)
        return replace(stacked, coef=_without_rounding(stacked.coef, problem))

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
            effort = Effort(self.tol, self.hasty, self.max_iter)
            space = Workspace(design, problem.free_intercept, effort, problem.slope)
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


def _without_rounding(coef: Floats, problem: Problem) -> Floats:
    """Zero where a coefficient is mere rounding, as one that is about to enter or leave can be."""
    core: Blocks = problem.core
    used = np.flatnonzero(coef.any(axis=0))
    part = coef[:, used]
    units = problem.design.units[used]
    # Dropping it must not move any score by a noticeable share of the penalty.
    share = np.clip(1e-8 * pick(core.l1, used) / (units * problem.slope), 1e-14, 1e-11)
    dust = np.abs(part) * units <= share * problem.size
    if core.bounded:
        dust &= core.restrict(used).clip(0 * part) == 0
        dust &= np.abs(part) <= 1e-11 * np.abs(part).max(initial=0.0)
    part[dust] = 0.0
    coef[:, used] = part
    return coef
