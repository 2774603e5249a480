"""Functions of a Euclidean length: squared and square-root losses, ridge, and a ball."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.base import Conic, Curvature, Function, ratio
from spreg.functions.blocks import Spread, one_row, pick


def length(v: Floats) -> Floats:
    return np.sqrt(np.vecdot(v, v))


def _radial(w: Floats, along: float, across: float) -> Curvature:
    basis = (w[0] / length(w[0]))[:, None]
    return Curvature(np.full(w.shape[1], across), basis, np.array([along - across]))


class Squares(Function):
    """|v|² / 2, which is its own conjugate."""

    smooth = True
    separable = True
    spherical = True
    polyhedral = True

    def value(self, v: Floats) -> Floats:
        return np.vecdot(v, v) / 2

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        return self.value(v - y)

    def gradient(self, v: Floats) -> Floats:
        return v

    def curvature(self, w: Floats, step: Any) -> Curvature:
        return Curvature(np.ones(w.shape[1]))

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        return weight * unit[0] ** 2 / 2 * cp.sum_squares(x), []


class Length(Function):
    """|v|, whose conjugate is 0 on the unit ball."""

    spherical = True

    def value(self, v: Floats) -> Floats:
        return length(v)

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        return length(v) - np.vecdot(y, v)

    def dual_gauge(self, y: Floats) -> Floats:
        return length(y)

    def gradient(self, v: Floats) -> Floats:
        distance = length(v)[:, None]
        return v / np.where(distance > 0, distance, 1.0)

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        share = step / np.maximum(length(w)[:, None], step)
        return (1 - share) * w, share * w / step

    def curvature(self, w: Floats, step: Any) -> Curvature:
        distance, step = float(length(w[0])), np.max(step)
        if distance <= step:
            return Curvature(np.full(w.shape[1], 1 / step))
        return _radial(w, 0.0, 1 / distance)

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        return weight * unit[0] * cp.norm2(x), []


@dataclass(frozen=True, eq=False)
class Ball(Function):
    """|v| <= radius, whose conjugate is radius * |y|."""

    radius: float
    spherical = True
    is_constraint = True

    def violation(self, v: Floats, terms: Floats) -> Floats:
        return ratio(np.maximum(length(v) - self.radius, 0.0), length(terms) + self.radius)[:, None]

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        return self.radius * length(y) - np.vecdot(y, v)

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        distance = length(w)[:, None]
        beyond = np.maximum(distance - self.radius, 0.0) / np.where(distance > 0, distance, 1.0)
        return w - beyond * w, beyond * w / step

    def curvature(self, w: Floats, step: Any) -> Curvature:
        distance, step = float(length(w[0])), np.max(step)
        if self.radius == 0:
            return Curvature(np.full(w.shape[1], 1 / step))
        if distance <= self.radius:
            return Curvature(np.zeros(w.shape[1]))
        return _radial(w, 1 / step, (1 - self.radius / distance) / step)

    @property
    def polyhedral(self) -> bool:  # type: ignore[override]
        return self.radius == 0

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        return None, [cp.norm2(x) <= self.radius / unit[0] if self.radius else x == 0]


@dataclass(frozen=True, eq=False)
class Quadratic(Function):
    """Σ l2_j v_j² / 2."""

    width: int
    l2: Spread
    smooth = True
    separable = True
    polyhedral = True

    def value(self, v: Floats) -> Floats:
        return np.vecdot(self.l2 * v, v) / 2

    def gradient(self, v: Floats) -> Floats:
        return self.l2 * v

    def curvature(self, w: Floats, step: Any) -> Curvature:
        return Curvature(np.broadcast_to(self.l2, w.shape)[0])

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        """The conjugate is Σ y_j² / (2 l2_j), so y_j must be 0 where l2_j is."""
        return ratio((y - self.l2 * v) ** 2, 2 * self.l2).sum(axis=1)

    def absorbs(self, y: Floats) -> Mask | bool:
        return self.l2 > 0

    def holds(self) -> Mask:
        return (np.zeros((1, self.width), bool) | (self.l2 > 0)).all(axis=0)

    def times(self, factor: Spread) -> "Quadratic":
        return Quadratic(self.width, self.l2 * factor)

    def row(self, i: int) -> "Quadratic":
        return Quadratic(self.width, one_row(self.l2, i))

    def restrict(self, kept: Ints) -> "Quadratic":
        return Quadratic(len(kept), pick(self.l2, kept))

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        return (weight / 2 * np.reshape(self.l2, -1) * unit**2) @ cp.square(x), []
