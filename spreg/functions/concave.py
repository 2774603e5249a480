"""A concave penalty in numeric form, and the weighted norm that lies above it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.functions.base import Curvature
from spreg.functions.blocks import Blocks, Spread, pick, widen
from spreg.functions.groups import Groups
from spreg.store.pickling import storable
from spreg.tolerances import EVALUATION_ERROR, SLOPE_MISMATCH


@storable
@dataclass(frozen=True, eq=False)
class Concave:
    """Σ s P(|b_G| / sqrt(s)) over groups of size s, or Σ P(|b_j|) over the entries `covered`.

    Attributes:
        profile: The term, which has P's `value`, `derivative` and `concavity`, and a `strength`.
        roots: The square root of each group's size before any restriction.
    """

    profile: Any
    width: int
    covered: Spread
    groups: Groups | None = None
    roots: Spread = 1.0

    @classmethod
    def over(
        cls, profile: Any, columns: Ints | None, width: int, groups: Groups | None
    ) -> "Concave":
        if groups is None:
            return cls(profile, width, widen(1.0, columns, width, 0.0))
        placed = groups if columns is None else groups.embed(columns, width)
        return cls(profile, width, 1.0, placed, np.sqrt(groups.sizes))

    def value(self, b: Floats) -> Floats:
        each = self.profile.value(self._sizes(b)) * (self.covered * self.roots**2)
        return (self.profile.strength * each).sum(axis=1)

    def majoriser(self, b: Floats) -> Blocks:
        """The weighted norm that, up to a constant, touches the penalty at b from above."""
        return self._weighted(self._sizes(b))

    def at_zero(self) -> Blocks:
        return self._weighted(np.zeros((1, 1)))

    def curvature(self, b: Floats) -> Curvature:
        """What the penalty's Hessian at one point has beyond its majoriser's: never positive."""
        bend = -(self.profile.strength * self.covered * self.profile.concavity(self._sizes(b)))[0]
        if self.groups is None:
            return Curvature(bend)
        norms = self.groups.norms(b)[0]
        open_groups = np.flatnonzero(norms)
        basis = (self.groups.index[:, None] == open_groups) * b[0, :, None] / norms[open_groups]
        return Curvature(self.groups.spread(bend * (norms == 0), 0.0), basis, bend[open_groups])

    def check_tangent(self, b: Floats) -> None:
        """Raise unless the derivative, which defines the majoriser, is the value's slope at b."""
        t = self._sizes(b)
        step = np.where(t > 0, 1e-5 * t, 1.0)
        value, slope = self.profile.value, self.profile.derivative(t)
        here = value(t)
        room = SLOPE_MISMATCH * self.profile.derivative(0 * t)
        room = room + 10 * EVALUATION_ERROR * np.abs(here) / step
        after, before = (value(t + step) - here) / step, (here - value(np.abs(t - step))) / step
        wrong = ((slope < after - room) | (slope > before + room)) & (t > 0)
        if wrong.any():
            raise ValueError(
                f"{self.profile.name}: its derivative disagrees with its value at "
                f"t = {np.broadcast_to(t, wrong.shape)[wrong][0]:.6g}. Correct it."
            )

    def restrict(self, kept: Ints) -> "Concave":
        if self.groups is None:
            return Concave(self.profile, len(kept), pick(self.covered, kept))
        groups, present = self.groups.restrict(kept)
        if groups is None:
            return Concave(self.profile, len(kept), 0.0)
        return Concave(self.profile, len(kept), 1.0, groups, self.roots[present])

    def row(self, i: int) -> "Concave":
        return replace(self, profile=self.profile.row(i))

    def _sizes(self, b: Floats) -> Floats:
        return np.abs(b) if self.groups is None else self.groups.norms(b) / self.roots

    def _weighted(self, sizes: Floats) -> Blocks:
        slopes = self.profile.derivative(sizes) * (self.profile.strength * self.covered)
        if self.groups is None:
            return Blocks(self.width, l1=slopes)
        return Blocks(self.width, groups=self.groups, strength=slopes * self.roots)
