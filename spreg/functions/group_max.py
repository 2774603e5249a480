"""A sum over disjoint groups of each one's largest entry in size."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.base import Conic, Curvature, Function, ratio
from spreg.functions.blocks import Blocks
from spreg.functions.groups import Groups


@dataclass(frozen=True, eq=False)
class GroupMax(Function):
    """Σ strength_G max |v_G|, with positive strengths. Its dual norm is each group's ℓ1 norm.

    The prox clips a group at the level that cuts off a total of step * strength (Liu, Palatucci
    and Zhang 2009).
    """

    groups: Groups
    strength: Floats
    polyhedral = True
    sparsifies = True
    intricate = True
    uneven_steps = True

    def value(self, v: Floats) -> Floats:
        return self.groups.reduce(np.maximum, np.abs(v)) @ self.strength

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        return self.value(v) - np.vecdot(y, v)

    def dual_gauge(self, y: Floats) -> Floats:
        by_group = self.groups.reduce(np.add, np.abs(y)) / self.strength
        return self.groups.spread(by_group, ratio(np.abs(y), 0.0)).max(axis=1)

    def absorbs(self, y: Floats) -> Mask:
        return self.holds()

    def holds(self) -> Mask:
        return self.groups.index >= 0

    def parts(self) -> Ints:
        return np.where(
            self.holds(), self.groups.index, self.groups.count + np.cumsum(~self.holds()) - 1
        )

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        level = self.groups.spread(self._levels(w, step), np.inf)
        z = np.minimum(np.maximum(w, -level), level)
        # A short step leaves w - z few digits, so an open group's slopes are made to add up.
        y = (w - z) / step
        totals = self.groups.reduce(np.add, np.abs(y[0]))
        exact = self.groups.spread(self.strength / np.where(totals > 0, totals, 1.0), 1.0)
        return z, np.where(level > 0, y * exact, y)

    def curvature(self, w: Floats, step: Any) -> Curvature:
        levels = self._levels(w, step)
        level = self.groups.spread(levels, np.inf)
        diagonal = ((np.abs(w) >= level) / step)[0]
        # The clipped entries of an open group move together at no cost.
        clipped = np.flatnonzero((diagonal > 0) & (level > 0))
        opened, column = np.unique(self.groups.index[clipped], return_inverse=True)
        basis = np.zeros((len(diagonal), len(opened)))
        basis[clipped, column] = (np.sign(w[0]) * diagonal)[clipped]
        return Curvature(diagonal, basis, -1 / np.abs(basis).sum(axis=0))

    def restrict(self, kept: Ints) -> Function:
        groups, present = self.groups.restrict(kept)
        return Blocks(len(kept)) if groups is None else GroupMax(groups, self.strength[present])

    def times(self, factor: Any) -> "GroupMax":
        return GroupMax(self.groups, self.strength * factor)

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        members, largest = self.groups.members, self.groups.reduce(np.maximum, unit)
        owner, top = self.groups.index[members], cp.Variable(self.groups.count)
        scaled = cp.multiply(unit[members] / largest[owner], x[members])
        return (weight * self.strength * largest) @ top, [
            scaled <= top[owner],
            -scaled <= top[owner],
        ]

    @cached_property
    def _table(self) -> Ints:
        """Each group's entries in a row, filled up with -1."""
        groups = self.groups
        table = np.full((groups.count, groups.sizes.max()), -1)
        table[np.arange(table.shape[1]) < groups.sizes[:, None]] = groups.members
        return table

    def _levels(self, w: Floats, step: Any) -> Floats:
        sizes = np.append(np.abs(w[0]), 0.0)[self._table]
        order = np.take_along_axis(self._table, np.argsort(-sizes, axis=1), axis=1)
        rates = np.append(1 / (step + np.zeros(w.shape)), 1e-300)[order]
        cut = np.cumsum(np.append(np.abs(w[0]), 0.0)[order] * rates, axis=1)
        with np.errstate(over="ignore"):
            return ((cut - self.strength[:, None]) / np.cumsum(rates, axis=1)).max(
                axis=1, initial=0.0
            )
