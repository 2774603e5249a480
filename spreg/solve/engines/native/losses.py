"""Each kind of loss, and the ℓ1 ball, as a short sequence of warm weighted Lassos."""

from collections.abc import Callable

import numpy as np

from spreg.arrays import Floats
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks, Spread, widen
from spreg.functions.euclidean import Length, Squares
from spreg.functions.l1_ball import L1Bound
from spreg.problem.problem import Problem
from spreg.solve.engines.native.roots import falling_root
from spreg.solve.engines.native.workspace import Workspace

# Under this share of a typical score, a penalty is on the last linear stretch before zero.
VANISHING = 1e-7
# A curvature that has changed by less than this share in every row is kept.
STEADY = 0.02


class LossLoop:
    """Minimises the squared loss plus penalties, leaving the answer in the workspace."""

    def __init__(self, function: Function, space: Workspace, problem: Problem) -> None:
        assert problem.loss is not None
        self.function, self.space = function, space
        self.size, self.slope, self.units = problem.size, problem.slope, problem.design.units
        self.root, self.position = problem.design.root, problem.position_of(problem.loss)
        self.target: Floats | None = None
        self.ball_level, self._longest = 0.0, float(self.units.max())

    def solve(self, blocks: Blocks, l2: Spread) -> dict[int, Floats]:
        """Returns the multipliers that the certificate cannot work out for itself."""
        self.space.solve(blocks, l2)
        return {}

    def downhill(self) -> Floats:
        """Minus the loss's gradient in the fitted values, at the answer."""
        return self.space.u

    def level(self, blocks: Blocks) -> float:
        """A typical penalty on a column of length 1; 0 if there is none."""
        if blocks.groups is None and np.size(blocks.l1) == 1:
            return float(np.max(blocks.l1)) / self._longest
        levels = blocks.price(blocks.width, 0.0)
        held = levels > 0
        return float((levels[held] / self.units[held]).min()) if held.any() else 0.0


class SquareRootLoop(LossLoop):
    """The square-root loss's answer is the squared loss's with the penalties times sigma = |r|."""

    variance = 0.0

    def solve(self, blocks: Blocks, l2: Spread) -> dict[int, Floats]:
        space = self.space

        def at(sigma: float) -> None:
            space.solve(blocks.times(sigma), l2 * sigma)

        def surplus(variance: float) -> float:
            at(np.sqrt(variance))
            return float(space.u @ space.u) - variance

        least = self.size * min(1e-3, VANISHING / (self.level(blocks) or 1.0))
        tol = 1e-11 if blocks.groups is None else space.effort.tol
        self.variance, found = falling_root(
            surplus,
            self.variance or float(space.u @ space.u),
            lambda variance, value: variance + value,
            least**2,
            lambda variance: tol * variance + 1e-15 * self.size * np.sqrt(variance),
        )
        sigma = np.sqrt(self.variance)
        self._dual = space.u / sigma
        if not found:
            # The residual shrinks in step with sigma: the fit interpolates, with this dual point.
            extrapolate_to_zero(space, at, sigma, blocks)
        return {self.position: -self._dual[None]}

    def downhill(self) -> Floats:
        return self._dual


class NewtonLoop(LossLoop):
    """Proximal Newton: minimise the loss's quadratic model, with a line search."""

    damping = 1e-6
    _earlier: tuple[Floats, ...] = ()

    def solve(self, blocks: Blocks, l2: Spread) -> dict[int, Floats]:
        space, loss = self.space, self.function
        if blocks.bounded:
            space.b[: space.width] = blocks.clip(space.b[None, : space.width])[0]

        def objective(fitted: Floats, b: Floats) -> float:
            ridge = (l2 * b[: space.width] ** 2).sum() / 2 if np.ndim(l2) or l2 else 0.0
            return float(
                loss.value(self._argument(fitted))[0]
                + blocks.value(b[None, : space.width])[0]
                + ridge
            )

        # An error in the gradient is seldom aligned with any one column, which screening counts on.
        leeway = np.sqrt(len(self.root)) if space.effort.screens else 1.0
        enough = max(leeway * space.effort.tol * self.level(blocks), 1e-12 * self.slope)
        fitted = space.times(space.b)
        value, centre = None, self._predicted(fitted)
        gradient = loss.gradient(self._argument(centre))[0]
        # The model's error: at the last step, and as expected at the next. Warm starts have little.
        missed = float(np.linalg.norm(gradient))
        expected = 0.0 if self._earlier else 0.03 * missed
        for _ in range(space.effort.max_iter or 200):
            # Rows where the loss is flat get a little curvature, so that steps stay finite.
            least = self.damping * self.slope / self.size
            h = np.maximum(loss.curvature(self._argument(centre), None).diagonal, least)
            # Near the answer the last curvature serves as well, and its factor is at hand.
            if len(space.h) and np.abs(h / space.h - 1).max() < STEADY:
                h = space.h
            start = space.b.copy()
            space.aim(h * centre - gradient, h)
            # The model need not be solved more closely than it is right.
            space.slack = 0.2 * expected / np.sqrt(len(h)) if expected > enough else 0.0
            space.solve(blocks, l2)
            reached = space.times(space.b)
            gradient = loss.gradient(self._argument(reached))[0]
            # The model's error in the gradient bounds every column's KKT residual.
            error = gradient + space.u
            with np.errstate(over="ignore"):
                before, missed = missed, float(np.sqrt(error @ error))
            expected = missed * min(1.0, missed / before) if before else 0.0
            if missed <= enough and not space.slack:
                if space.extra and space.effort.screens:
                    # One step on the intercept alone often saves a whole solve.
                    shift = -(gradient @ self.root) / (h @ self.root**2)
                    space.b[-1] += shift
                    reached = reached + shift * self.root
                    gradient = loss.gradient(self._argument(reached))[0]
                    error = gradient + space.u
                if self._free_settled(error, blocks):
                    fitted = reached
                    break
            value = objective(fitted, start) if value is None else value
            length, b = 1.0, space.b
            while not (lower := objective(reached, b)) <= value + 1e-13 * abs(value):
                if length < 1e-8 or centre is not fitted:
                    lower, reached, b = value, fitted, start
                    break
                length /= 3
                reached, b = fitted + (reached - fitted) / 3, start + length * (space.b - start)
            self.damping = min(max(self.damping * (0.1 if length == 1 else 30), 1e-12), 1.0)
            if b is not space.b:
                space.b[:], gradient = b, loss.gradient(self._argument(reached))[0]
            centre = fitted = reached
            value = lower
        self._gradient, self._earlier = gradient, (*self._earlier[-2:], fitted)
        return {}

    def _argument(self, fitted: Floats) -> Floats:
        return (fitted if self.target is None else fitted - self.target)[None]

    def _predicted(self, fitted: Floats) -> Floats:
        """Along an even path, the first model is built where the last answers lead."""
        if len(self._earlier) < 3:
            return fitted
        before, last = self._earlier[1] - self._earlier[0], self._earlier[2] - self._earlier[1]
        turn = last - before
        share = (turn @ turn) / (last @ last or 1.0)
        return fitted if share > 0.1 else fitted + last + turn * (share < 0.01)

    def _free_settled(self, error: Floats, blocks: Blocks) -> bool:
        """Unpenalised columns have no penalty to measure against, and must be right to rounding."""
        space = self.space
        held = blocks.groups is None and np.all(blocks.l1)
        free = np.arange(space.width, len(space.b))
        free = free if held else np.append(np.flatnonzero(~blocks.holds()), free)
        scores = (space.matrix if len(free) == len(space.b) else space.matrix[free]) @ error
        return bool((np.abs(scores) <= 2e-11 * self.slope * space.norms[free]).all())

    def downhill(self) -> Floats:
        return -self._gradient


def loop_for(function: Function, space: Workspace, problem: Problem) -> LossLoop:
    if isinstance(function, Squares):
        return LossLoop(function, space, problem)
    return (SquareRootLoop if isinstance(function, Length) else NewtonLoop)(
        function, space, problem
    )


def within_ball(
    loop: LossLoop, problem: Problem, position: int, blocks: Blocks, l2: Spread
) -> dict[int, Floats]:
    """Solve under an ℓ1 ball, by finding the ℓ1 penalty that spends exactly its radius."""
    space, piece = loop.space, problem.pieces[position]
    assert isinstance(piece.function, L1Bound)
    radius, covered = piece.function.radius, widen(1.0, piece.map.columns, space.width, 0.0)
    multipliers: dict[int, Floats] = {}

    def at(level: float) -> None:
        penalty = blocks.plus(Blocks(space.width, l1=level * covered))
        assert penalty is not None
        multipliers.update(loop.solve(penalty, l2))

    def overspent(level: float) -> float:
        at(level)
        return float((covered * np.abs(space.b[: space.width])).sum()) - radius

    units = loop.units[piece.map.where]
    if not units.size:
        return loop.solve(blocks, l2)
    tol = 1e-13 if blocks.groups is None else space.effort.tol / 10
    level, found = falling_root(
        overspent,
        loop.ball_level or loop.slope * float(units.max()) / 2,
        lambda level, value: level * (1.3 if value > 0 else 0.6),
        VANISHING * loop.slope * float(units.min()),
        lambda _: tol * radius,
    )
    loop.ball_level = level
    if not found:
        extrapolate_to_zero(space, at, level, blocks)
        level = 0.0
    b = space.b[: space.width][piece.map.where]
    scores = (
        problem.design.scores(loop.downhill()[None])[0] if blocks.shrinks else np.zeros(space.width)
    )
    share = np.where(b != 0, level * np.sign(b), scores[piece.map.where].clip(-level, level))
    return {**multipliers, position: share[None]}


def extrapolate_to_zero(
    space: Workspace, at: Callable[[float], None], level: float, blocks: Blocks
) -> None:
    """From the answer at a tiny level of a penalty, reach the limit as that level vanishes."""
    near = space.b.copy()
    at(2 * level)
    limit = 2 * near - space.b
    # What fell in step with the level ends at zero, and what is left of it is rounding.
    limit[np.abs(limit) <= 1e-5 * np.abs(near)] = 0.0
    limit[near == 0] = 0.0
    limit[: space.width] = blocks.clip(limit[None, : space.width])[0]
    if not np.array_equal(limit != 0, space.b != 0):
        space.count = None
    space.b[:] = limit
    space.refresh()
