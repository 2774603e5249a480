"""The sorted ℓ1 norm."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.functions.base import Conic, Curvature, Function
from spreg.store.pickling import storable


@storable
@dataclass(frozen=True, eq=False)
class SortedL1(Function):
    """Σ levels_j |v|_(j), for one point at a time."""

    levels: Floats
    polyhedral = True
    sparsifies = True
    intricate = True
    uneven_steps = True

    @property
    def compact(self) -> bool:  # type: ignore[override]
        return len(self.levels) * len(np.unique(self.levels)) <= 10_000

    def value(self, v: Floats) -> Floats:
        return np.sort(np.abs(v))[:, ::-1] @ self.levels

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        return self.value(v) - np.vecdot(y, v)

    def dual_gauge(self, y: Floats) -> Floats:
        """The k largest |y_j| may add up to the first k levels (Bogdan and others 2015)."""
        largest = np.cumsum(np.sort(np.abs(y))[:, ::-1], axis=1)
        return (largest / np.cumsum(self.levels)).max(axis=1, initial=0.0)

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        order, starts, stiffness = self._clusters(w, step)
        z, y = np.empty_like(w), np.empty_like(w)
        z[0, order], y[0, order] = _pooled(np.abs(w[0, order]), stiffness, self.levels, starts)
        return z * np.sign(w) + 0.0, y * np.sign(w)

    def curvature(self, w: Floats, step: Any) -> Curvature:
        order, starts, stiffness = self._clusters(w, step)
        sizes, _ = _pooled(np.abs(w[0, order]), stiffness, self.levels, starts)
        counts = np.diff(starts, append=len(order))
        shared = np.flatnonzero((counts > 1) & (sizes[starts] > 0))
        diagonal = np.empty(w.shape[1])
        diagonal[order] = ((sizes == 0) | np.repeat(counts > 1, counts)) * stiffness
        totals = np.add.reduceat(stiffness, starts)[shared]
        basis = np.zeros((w.shape[1], len(shared)))
        basis[order] = np.repeat(np.arange(len(counts)), counts)[:, None] == shared
        return Curvature(diagonal, basis * (diagonal * np.sign(w[0]))[:, None] / totals, -totals)

    def snap(self, v: Floats, z: Floats) -> Floats:
        return z

    def restrict(self, kept: Ints) -> "SortedL1":
        return SortedL1(self.levels[: len(kept)])

    def times(self, factor: Any) -> "SortedL1":
        return SortedL1(self.levels * factor)

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        top = unit.max()
        return cp.dotsort(cp.abs(cp.multiply(unit / top, x)), weight * top * self.levels), []

    def _clusters(self, w: Floats, step: Any) -> tuple[Ints, Ints, Floats]:
        """The entries by falling size of the prox, where each cluster starts, and 1 / step."""
        from scipy.optimize import isotonic_regression

        sizes, stiffness = np.abs(w[0]), 1 / np.broadcast_to(step, w.shape)[0]
        if np.size(step) > 1:
            order, starts = _divided(sizes, stiffness, self.levels)
            return order, starts, stiffness[order]
        order = np.argsort(-sizes)
        pooled = isotonic_regression(sizes[order] - self.levels / stiffness, increasing=False)
        starts = pooled.blocks[:-1]
        # All that end at zero count as one cluster.
        return order, starts[: np.count_nonzero(pooled.x[starts] > 0) + 1], stiffness


def _pooled(
    sizes: Floats, stiffness: Floats, levels: Floats, starts: Ints
) -> tuple[Floats, Floats]:
    """The prox and its subgradient, if each cluster of ranked entries takes one size."""
    counts = np.diff(starts, append=len(sizes))
    totals = np.add.reduceat(stiffness, starts)

    def per_stiffness(values: Floats) -> Floats:
        return np.repeat(np.add.reduceat(values, starts) / totals, counts)

    # A member's share is its lead over its cluster's mean plus its part of the cluster's levels.
    # Written so, with the mean taken twice, short steps do not magnify rounding.
    mean = np.repeat(sizes[starts], counts)
    mean += per_stiffness((sizes - mean) * stiffness)
    lead = sizes - mean
    shift, fall = per_stiffness(lead * stiffness), per_stiffness(levels)
    z = np.maximum(mean + shift - fall, 0.0)
    return z, np.where(z > 0, lead - shift + fall, sizes) * stiffness


def _divided(sizes: Floats, stiffness: Floats, levels: Floats) -> tuple[Ints, Ints]:
    """The ranks and clusters under uneven steps, where the prox may reorder the entries.

    All start as one cluster. Each is cut where its leading shares most exceed their levels, until
    none do: the decomposition algorithm for a submodular function.
    """
    order, first = np.arange(len(sizes)), np.arange(len(sizes)) == 0
    while True:
        starts, cluster = np.flatnonzero(first), np.cumsum(first) - 1
        _, shares = _pooled(sizes[order], stiffness[order], levels, starts)
        ranked = np.lexsort((-shares, cluster))
        order, over = order[ranked], shares[ranked] - levels
        # The excess of the members ahead of each entry.
        excess = np.cumsum(over) - over
        excess -= excess[starts][cluster]
        cuts = (excess > 0) & (excess == np.maximum.reduceat(excess, starts)[cluster])
        if not cuts.any():
            return order, starts
        first |= cuts
