"""Local linear approximation (Zou and Li 2008): a concave penalty as a sequence of weighted norms.

Plain reweighting converges only linearly. So once the signs have settled, the next weights are
taken at the Newton point of the true objective, and kept only if the objective then falls.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spreg.arrays import Floats
from spreg.kkt.second_order import MOST_COLUMNS, face_hessian
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import Wrapper

MOST_STEPS = 2000
# Steps without progress before giving up, and past steps that an extrapolation draws on.
MOST_IDLE, MEMORY = 10, 6
Solve = Callable[[Problem, Point], Point]


def reweight(
    problem: Problem,
    solve: Solve,
    start: Point,
    anchor: Floats,
    steps: int | None = None,
    eager: bool = False,
) -> tuple[Point, list[float]]:
    """Solve with the weights at `anchor`, then reweight. Returns the point and each objective.

    Args:
        steps: The number of plain reweightings; None to go on to a stationary point.
        eager: Take Newton points from the first step on, without waiting for settled signs.
    """
    point = solve(problem.linearised(anchor), start)
    history = [float(problem.objective(point)[0])]
    noise = (1e-11 if problem.exact else 1e-9) * problem.slope
    trail: list[tuple[Floats, Floats]] = []
    stride, least_change, idle = 1.0, np.inf, 0
    for _ in range(MOST_STEPS if steps is None else steps):
        b = point.dense(problem.design.p)
        change, shift = _change_in_weights(problem, b, anchor)
        idle = 0 if change < 0.9 * least_change else idle + 1
        least_change = min(change, least_change)
        if change <= noise or (idle > MOST_IDLE and change <= 100 * least_change):
            break
        settled = bool(trail) and np.array_equal(np.sign(b), np.sign(trail[-1][1]))
        trail = [*trail[-MEMORY:], (anchor, b)] if settled else [(anchor, b)]
        ahead = None
        if steps is None and (eager or settled):
            ahead = _newton_point(problem, point, b, shift)
        if steps is None and settled and ahead is None:
            ahead, stride = _extrapolated(trail, problem.design.units, stride)
        before = point
        for anchor in [b] if ahead is None else [ahead, b]:
            point = solve(problem.linearised(anchor), before)
            value = float(problem.objective(point)[0])
            if value <= history[-1] + noise * problem.size * (1e-3 if problem.exact else 0.1):
                break
            stride = 1.0
        if value < history[-1] - 1e-9 * abs(value):
            idle, least_change = 0, np.inf
        # Near the end, steps change the objective by no more than its rounding.
        if value <= history[-1]:
            history.append(value)
    return point, history


def _extrapolated(
    trail: list[tuple[Floats, Floats]], units: Floats, stride: float
) -> tuple[Floats, float]:
    """Where the steps from anchors to solutions lead (Anderson's method), and the next stride."""
    b = trail[-1][1]
    used = b[0].nonzero()[0]
    anchors, solutions = (np.vstack([pair[i][:, used] for pair in trail]) for i in (0, 1))
    steps = (solutions - anchors) * units[used]
    mix = np.linalg.lstsq(np.diff(steps, axis=0).T, steps[-1], rcond=1e-8)[0]
    move = -mix @ np.diff(solutions, axis=0)
    if move * units[used] @ steps[-1] <= 0:
        # The objective curves down here: the fixed point lies behind, and plain steps creep away.
        stride *= 2
        move = stride * (solutions[-1] - anchors[-1])
    ahead = b.copy()
    ahead[0, used] += move
    return _short_of_zero(b, ahead), stride


def _change_in_weights(problem: Problem, b: Floats, anchor: Floats) -> tuple[float, Floats]:
    """The largest change from the weights at `anchor` to those at b, and that of the gradient."""
    moved = ((b != 0) | (anchor != 0))[0].nonzero()[0]
    b, anchor, units = b[:, moved], anchor[:, moved], problem.design.units[moved]
    change, shift = 0.0, np.zeros(problem.design.p)
    for whole in problem.concave:
        penalty = whole.restrict(moved)
        new, old = penalty.majoriser(b), penalty.majoriser(anchor)
        if new.groups is None:
            difference = (new.l1 - old.l1)[0]
            shift[moved] += difference * np.sign(b[0])
        else:
            difference = new.groups.spread(new.strength - old.strength, 0.0)[0]
            shift[moved] += (new.slopes(b) - old.slopes(b))[0]
        change = max(change, float((np.abs(difference) / units).max(initial=0.0)))
    return change, shift


def _newton_point(problem: Problem, point: Point, b: Floats, shift: Floats) -> Floats | None:
    """The minimum of the objective's quadratic model on the support, if it has one."""
    support = b[0].nonzero()[0]
    if not 0 < len(support) <= MOST_COLUMNS or not problem.exact:
        return None
    if problem.score_bounds:
        return None
    local = problem.restrict(support)
    hessian, explicit = face_hessian(local, problem.narrow(point, support, local), 1e8)
    solve = hessian.solver()
    if solve is None:
        return None
    gradient = explicit.gradient(shift[support], 0.0)
    ahead = b.copy()
    ahead[0, support] -= solve(gradient)[: len(support)]
    return _short_of_zero(b, ahead)


def _short_of_zero(b: Floats, ahead: Floats) -> Floats:
    return np.where(ahead * b > 0, ahead, 0.0)


class Reweighted(Wrapper):
    """An engine for a path with concave penalties: each value starts from the one before."""

    def solve(self, problem: Problem, start: Point) -> Point:
        points = []
        for row in range(problem.count):
            start, _ = reweight(
                problem.row(row),
                self.engine.solve,
                start,
                start.dense(problem.design.p),
                eager=True,
            )
            points.append(replace(start, independent=False))
        return Point.stack(points)
