"""The ℓ1 ball."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.functions.base import Conic, Curvature, Function, ratio


@dataclass(frozen=True, eq=False)
class L1Bound(Function):
    """Σ |v_j| <= radius."""

    radius: float
    polyhedral = True
    sparsifies = True
    is_constraint = True
    uneven_steps = True

    def violation(self, v: Floats, terms: Floats) -> Floats:
        over = np.maximum(np.abs(v).sum(axis=1, keepdims=True) - self.radius, 0.0)
        return ratio(over, terms.sum(axis=1, keepdims=True) + self.radius)

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        """The conjugate is radius * max |y_j|."""
        return self.radius * np.abs(y).max(axis=1, initial=0.0) - np.vecdot(y, v)

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        reach = step * self._level(w, step)
        taken = np.minimum(np.maximum(w, -reach), reach)
        return w - taken, taken / step

    def curvature(self, w: Floats, step: Any) -> Curvature:
        level, steps = self._level(w, step), np.broadcast_to(step, w.shape)[0]
        if self.radius == 0:
            return Curvature(1 / steps)
        if level == 0:
            return Curvature(np.zeros(w.shape[1]))
        spent = np.abs(w[0]) > level * steps
        signs = (np.sign(w[0]) * spent)[:, None]
        return Curvature(~spent / steps, signs, np.array([1 / (steps @ spent or steps.min())]))

    def snap(self, v: Floats, z: Floats) -> Floats:
        v = np.where(z == 0, 0.0, v)
        spent = np.abs(v).sum()
        return v * (self.radius / spent) if spent > self.radius else v

    def restrict(self, kept: Ints) -> "L1Bound":
        return self

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        if self.radius == 0:
            return None, [x == 0]
        scale = min(self.radius, unit.max())
        return None, [(unit / scale) @ cp.abs(x) <= self.radius / scale]

    def _level(self, w: Floats, step: Any) -> float:
        """The strength of the ℓ1 penalty whose prox brings one point into the ball."""
        sizes, steps = np.abs(w[0]), np.broadcast_to(step, w.shape)[0]
        order = np.argsort(-sizes / steps)
        levels = (np.cumsum(sizes[order]) - self.radius) / np.cumsum(steps[order])
        return float(levels.max(initial=0.0))
