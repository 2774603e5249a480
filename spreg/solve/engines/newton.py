"""The proximal method of multipliers with semismooth Newton steps (Li, Sun and Toh 2018).

It needs only each function's prox and that prox's derivative. From another solver's answer it
finds the exact zeros and reaches rounding accuracy in a few steps; from a rough start it is a
solver in its own right.
"""

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Matrix
from spreg.problem.explicit import Explicit
from spreg.problem.hessian import Hessian
from spreg.problem.maps import Operator
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.problem.scales import at_own_slope, rescaled_at
from spreg.solve.engines.base import Engine, EngineError

# Prox steps shrink, and kinks stiffen, down to this share of their typical size.
STIFFEST = 1e-7
# The weight that holds x near its last value, as a share of the step's.
ANCHOR = 1e-2
# The first step, from a start that is already near.
WARM = 0.03
CONVERGED = 2e-14
# A coefficient whose effect on the fit is under this share of the largest is rounding.
NEGLIGIBLE = 1e-13


class ProximalNewton(Engine):
    name = "proximal"
    reason = "every term has a gradient or a prox, so Newton steps need no conic solver"

    def __init__(self, max_iter: int | None = None) -> None:
        self.max_iter = 400 if max_iter is None else max_iter

    def declines(self, problem: Problem) -> str | None:
        for piece in problem.pieces:
            if not piece.function.exact:
                lacks = "gradient" if piece.is_loss else "prox"
                return f"{problem.term_of(piece).name} has no {lacks}"
        return None

    def defers(self, problem: Problem) -> str | None:
        if problem.chained:
            return "a long chain of kinks is quicker through an interior-point solver"
        return None

    def solve(self, problem: Problem, start: Point) -> Point:
        return refine(problem, start, WARM if start.coef.any() else 1.0, self.max_iter)


def refine(
    problem: Problem, start: Point, softness: float, budget: int, stiffest: float = STIFFEST
) -> Point:
    """Iterate from `start` for at most `budget` Newton steps.

    `softness` is the first prox step, as a share of the typical one: small for a good start.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        problem = rescaled_at(problem, start)
        if problem.loss is not None and not problem.loss.function.smooth and start.coef.any():
            problem = at_own_slope(problem, start)
        method = _Method(Explicit(problem), start, stiffest)
        settled = method.run(softness, budget)
        point = method.finish(settled)
    if not np.isfinite(point.coef).all():
        raise EngineError("the proximal iteration diverged")
    return point


def _tied(b: Floats, matrix: Matrix, z: Floats) -> Floats:
    """b with equal entries across each plain difference in `matrix` that z holds at zero."""
    if not (z == 0).any():
        return b
    D = sparse.csr_array(matrix[np.flatnonzero(z == 0)])
    plain = np.flatnonzero((np.diff(D.indptr) == 2) & (D.sum(axis=1) == 0))
    if not plain.size:
        return b
    from scipy.sparse.csgraph import connected_components

    ends = D[plain].indices.reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(b), len(b)))
    _, cluster = connected_components(links, directed=False)
    # The member nearest zero stands for all, which keeps exact zeros.
    order = np.lexsort((np.abs(b), cluster))
    return b[order[np.searchsorted(cluster[order], cluster)]]


class _Method:
    def __init__(self, explicit: Explicit, start: Point, stiffest: float) -> None:
        self.explicit, self.links = explicit, explicit.links
        self.x = explicit.vector(start)
        self.y = explicit.multipliers(self.x, start)
        self.unit_steps = [explicit.step(link) for link in self.links]
        self.stiffness = explicit.objective_scale / explicit.typical**2
        # Differences give the derivative of a user's prox too roughly for the stiffest steps.
        self.stiffest = max(stiffest, *(link.function.least_step for link in self.links))

    def run(self, softness: float, budget: int) -> bool:
        previous, stalls = np.inf, 0
        while budget > 0:
            self._restart(softness)
            steps, residual = self._minimise(min(budget, 40))
            budget -= steps
            self.y = self.slopes
            if residual <= CONVERGED * self.reach:
                return True
            stalls = stalls + 1 if residual > previous / 2 and softness == self.stiffest else 0
            if stalls >= 4 or not np.isfinite(residual):
                return bool(residual <= 1e-9)
            previous = residual
            cut = 0.01 if steps <= 2 else 0.1 if steps <= 10 else 0.3 if steps < 40 else 1.0
            softness = max(softness * cut, self.stiffest)
        return False

    def finish(self, settled: bool) -> Point:
        """One last step in x and y together, then the exact zeros and ties."""
        if settled:
            self._restart(self.softness)
            self._last_step()
        x, width = self.x.copy(), self.explicit.width
        effects = np.abs(x / self.explicit.typical)
        # Against the largest effect, unless nothing has any: a constraint may keep all tiny.
        largest = effects.max(initial=0.0)
        x[effects <= NEGLIGIBLE * (largest if largest > 1e-14 else 1.0)] = 0.0
        # Constraints have the last word, and among them bounds, which allow no rounding.
        last = [link.function.is_constraint * (1 + link.function.separable) for link in self.links]
        for i in np.argsort(last, kind="stable").tolist():
            link, z = self.links[i], self.points[i]
            if link.matrix is None and not link.function.smooth:
                x[link.where] = link.function.snap(x[None, link.where], z)[0]
        x[:width] = self.explicit.problem.core.clip(x[None, :width])[0]
        for link, z in zip(self.links, self.points, strict=True):
            if isinstance(link.piece.map, Operator):
                x[:width] = _tied(x[:width], link.piece.map.matrix, z[0])
        return self.explicit.point(x, list(self.y), settled)

    def _restart(self, softness: float) -> None:
        self.softness, self.anchor = softness, self.x
        self.steps = [softness * step for step in self.unit_steps]
        self.spring = ANCHOR * softness * self.stiffness
        self.v = [link.at(self.x) for link in self.links]
        self.reach = max(1.0, float(np.abs(self.x / self.explicit.typical).max(initial=0.0)))
        self._evaluate(self.v)

    def _evaluate(self, arguments: list[Floats]) -> None:
        """Set each link's prox point and slope at the given arguments."""
        self.points, self.slopes = [], []
        for link, v, y, step in zip(self.links, arguments, self.y, self.steps, strict=True):
            function = link.function
            z, slope = (
                (v, function.gradient(v)) if function.smooth else function.prox(v + step * y, step)
            )
            self.points.append(z)
            self.slopes.append(slope)

    def _gradient(self) -> Floats:
        total = self.spring * (self.x - self.anchor)
        for link, slope in zip(self.links, self.slopes, strict=True):
            link.add_adjoint(slope, total)
        return total

    def _direction(self, gradient: Floats) -> Floats:
        hessian = Hessian(self.spring)
        self.curvatures = [
            link.add_curvature(hessian, v if link.function.smooth else v + step * y, step)
            for link, v, y, step in zip(self.links, self.v, self.y, self.steps, strict=True)
        ]
        for damping in (1e2, 1e4, 1e6, 1e8):
            if (solve := hessian.solver()) is not None:
                direction = -solve(gradient)
                if direction @ gradient <= 0:
                    return direction
            hessian.diagonal += damping * self.spring
        raise EngineError("the Newton system is singular")

    def _minimise(self, budget: int) -> tuple[int, float]:
        """Newton steps on the augmented Lagrangian. Returns their number and the KKT residual."""
        typical, scale = self.explicit.typical, self.explicit.objective_scale
        gradient, residual, steps = self._gradient(), np.inf, 0
        while steps < budget:
            steps += 1
            direction = self._direction(gradient)
            length = self._search(direction, float(direction @ gradient))
            gradient = self._gradient()
            drift = np.abs(self.spring * (self.x - self.anchor) * typical).max(initial=0.0) / scale
            apart = max(
                np.abs((v - z) / link.typical).max()
                for link, v, z in zip(self.links, self.v, self.points, strict=True)
            )
            residual = float(max(apart, 10 * drift))
            error = np.abs(gradient * typical).max(initial=0.0) / scale
            noise = 1e-15 * self.reach / self.softness
            moved = length * np.abs(direction / typical).max(initial=0.0)
            if error <= max(noise, 0.1 * residual) or moved <= 1e-15 * self.reach:
                return steps, residual
        return steps, max(residual, float(error))

    def _search(self, direction: Floats, initial: float) -> float:
        """Move along a descent direction to where the slope, which only rises, is about zero."""
        moves = [link.move(direction) for link in self.links]
        anchored = float(self.spring * (self.x - self.anchor) @ direction)
        bend = float(self.spring * direction @ direction)
        low, high, length = (0.0, initial), (1.0, np.inf), 1.0
        for attempt in range(60):
            arguments = [v + length * move for v, move in zip(self.v, moves, strict=True)]
            self._evaluate(arguments)
            along = (np.vdot(slope, move) for slope, move in zip(self.slopes, moves, strict=True))
            rate = anchored + length * bend + float(sum(along))
            flat = 0.2 * initial <= rate <= -0.01 * initial
            if flat or (rate <= 0 and attempt == 0) or high[0] - low[0] <= 1e-9 * length:
                break
            low, high = ((length, rate), high) if rate < 0 else (low, (length, rate))
            # Secants crawl along a steep wall, so every other guess just cuts the bracket.
            share = low[1] / (low[1] - high[1]) if attempt % 2 == 0 and high[1] < np.inf else 0.0
            cut = np.sqrt(low[0] * high[0]) if low[0] else high[0] / 8
            length = low[0] + share * (high[0] - low[0]) if share else cut
        self.x, self.v = self.x + length * direction, arguments
        return length

    def _last_step(self) -> None:
        """Update y by its derivative: evaluating it afresh divides rounding by the short step."""
        direction = self._direction(self._gradient())
        if np.abs(direction / self.explicit.typical).max(initial=0.0) > 1e-7 * self.reach:
            return
        self.x = self.x + direction
        self.y = []
        for link, slope, curvature in zip(self.links, self.slopes, self.curvatures, strict=True):
            move = link.move(direction)
            change = curvature.diagonal * move
            if curvature.basis is not None:
                change = change + (move @ curvature.basis * curvature.weights) @ curvature.basis.T
            self.y.append(slope + change)
        self.points = [
            z if link.matrix is not None else link.function.snap(link.at(self.x), z)
            for link, z in zip(self.links, self.points, strict=True)
        ]
