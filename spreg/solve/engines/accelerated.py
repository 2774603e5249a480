"""Accelerated proximal gradient with restarts, for a smooth loss and one prox of unknown form."""

import numpy as np

from spreg.arrays import Floats
from spreg.problem.explicit import Explicit
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import Engine, EngineError


class Accelerated(Engine):
    name = "proximal"
    variant = "accelerated gradient"
    reason = "one term has a prox and the rest is smooth, so accelerated gradient steps suffice"

    def __init__(self, tol: float, max_iter: int | None = None) -> None:
        self.tol, self.max_iter = tol, 5000 if max_iter is None else max_iter

    def declines(self, problem: Problem) -> str | None:
        rough = [q.function for q in problem.pieces if not (q.function.smooth or q.owner is None)]
        alone = len(rough) == 1 and problem.loss is not None and problem.core_at_zero.is_empty
        if not (alone and rough[0].exact and rough[0].intricate):
            return "it takes a smooth loss with one prox that has many kinks"
        return (
            None if all(p.direct or p.is_loss for p in problem.pieces) else "it takes no operator"
        )

    def solve(self, problem: Problem, start: Point) -> Point:
        explicit = Explicit(problem)
        smooth = [link for link in explicit.links if link.function.smooth]
        rough = [link for link in explicit.links if not link.function.smooth]

        def gradient(x: Floats) -> Floats:
            total = np.zeros(len(x))
            for link in smooth:
                link.add_adjoint(link.function.gradient(link.at(x)), total)
            return total

        def prox(x: Floats, step: float) -> Floats:
            for link in rough:
                x[link.where] = link.function.prox(x[None, link.where], step)[0][0]
            return x

        x = ahead = explicit.vector(start)
        step, momentum = float(explicit.typical.min() ** 2 / explicit.objective_scale), 1.0
        # The tolerance is a share of the scores, which shrink with the penalty.
        scale = np.abs(gradient(x) * explicit.typical).max() / explicit.objective_scale
        slope, limit = (
            gradient(ahead),
            self.tol * min(max(scale, 1e-4), 1.0) * explicit.objective_scale / explicit.typical,
        )
        for _ in range(self.max_iter):
            while True:
                new = prox(ahead - step * slope, step)
                move, new_slope = new - ahead, gradient(new)
                if not step * (new_slope - slope) @ move > move @ move:
                    break
                step /= 2
            if not np.isfinite(new).all():
                raise EngineError("the gradient iteration diverged")
            if (np.abs(new_slope - slope - move / step) <= limit / 10).all():
                x = new
                break
            momentum = 1.0 if move @ (new - x) < 0 else momentum
            following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            ahead, x, momentum = new + (momentum - 1) / following * (new - x), new, following
            # The curvature along the support is often far below the largest one.
            slope, step = gradient(ahead), step * 1.02
        return explicit.point(x, [None] * len(explicit.links))
