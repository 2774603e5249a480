"""Functions of a Euclidean length: squared and square-root losses, ridge, and a ball."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.base import Absorbed, Conic, Curvature, Function
from spreg.functions.blocks import Spread, one_row, pick


def length(v: Floats) -> Floats:
    return np.sqrt(np.vecdot(v, v))


@dataclass(frozen=True, eq=False)
class Spherical(Function):
    """A function of the distance from v to `centre`."""

    centre: Floats
    spherical = True

    def _offset(self, x: Any, unit: Floats) -> Any:
        """(v - centre) / unit in CVXPY. All entries share one unit."""
        return x - self.centre / unit[0]

    def _radial(self, w: Floats, along: float, across: float) -> Curvature:
        offset = w[0] - self.centre
        basis = (offset / length(offset))[:, None]
        return Curvature(np.full(len(offset), across), basis, np.array([along - across]))


@dataclass(frozen=True, eq=False)
class Squares(Spherical):
    """|v - centre|² / 2."""

    smooth = True
    separable = True
    polyhedral = True

    def value(self, v: Floats) -> Floats:
        offset = v - self.centre
        return np.vecdot(offset, offset) / 2

    def gradient(self, v: Floats) -> Floats:
        return v - self.centre

    def curvature(self, w: Floats, step: Any) -> Curvature:
        return Curvature(np.ones(w.shape[1]))

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        return weight * unit[0] ** 2 / 2 * cp.sum_squares(self._offset(x, unit)), []


@dataclass(frozen=True, eq=False)
class Distance(Spherical):
    """|v - centre|."""

    def value(self, v: Floats) -> Floats:
        return length(v - self.centre)

    def gradient(self, v: Floats) -> Floats:
        offset = v - self.centre
        distance = length(offset)[:, None]
        return offset / np.where(distance > 0, distance, 1.0)

    def split(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        offset = w - self.centre
        share = step / np.maximum(length(offset)[:, None], step)
        return self.centre + (1 - share) * offset, share * offset / step

    def curvature(self, w: Floats, step: Any) -> Curvature:
        distance, step = float(length(w[0] - self.centre)), np.max(step)
        if distance <= step:
            return Curvature(np.full(w.shape[1], 1 / step))
        return self._radial(w, 0.0, 1 / distance)

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        return weight * unit[0] * cp.norm2(self._offset(x, unit)), []


@dataclass(frozen=True, eq=False)
class Ball(Spherical):
    """|v - centre| <= radius."""

    radius: float = 1.0
    is_constraint = True

    def excess(self, v: Floats) -> tuple[Floats, float]:
        return np.maximum(length(v - self.centre) - self.radius, 0.0)[:, None], self.radius

    def split(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        offset = w - self.centre
        distance = length(offset)[:, None]
        beyond = np.maximum(distance - self.radius, 0.0) / np.where(distance > 0, distance, 1.0)
        return w - beyond * offset, beyond * offset / step

    def curvature(self, w: Floats, step: Any) -> Curvature:
        distance, step = float(length(w[0] - self.centre)), np.max(step)
        if self.radius == 0:
            return Curvature(np.full(w.shape[1], 1 / step))
        if distance <= self.radius:
            return Curvature(np.zeros(w.shape[1]))
        return self._radial(w, 1 / step, (1 - self.radius / distance) / step)

    @property
    def polyhedral(self) -> bool:  # type: ignore[override]
        return self.radius == 0

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        offset = self._offset(x, unit)
        return None, [cp.norm2(offset) <= self.radius / unit[0] if self.radius else offset == 0]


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

    def absorb(self, e: Floats, z: Floats, y: Floats) -> Absorbed:
        curved = np.broadcast_to(self.l2 > 0, e.shape)
        taken = np.where(curved, e, 0.0)
        cost = np.vecdot(taken, z + taken / np.where(curved, 2 * self.l2, 1.0))
        return Absorbed(0.0, cost, e - taken)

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
