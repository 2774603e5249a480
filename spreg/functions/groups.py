"""Disjoint groups of entries, with sums and norms over them."""

from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Mask
from spreg.store.pickling import storable


@storable
class Groups:
    """A group number for each entry, or -1 for none. Numbers run from 0 with none left out.

    Attributes:
        members: The grouped entries, group by group.
        starts: Where each group begins in `members`.
    """

    def __init__(self, index: Ints, names: tuple[str, ...] = ()) -> None:
        self.index, self.names = index, names
        order = np.argsort(index, kind="stable")
        self.members = order[np.count_nonzero(index < 0) :]
        self.sizes = np.bincount(index[self.members])
        self.count = len(self.sizes)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.complete = len(self.members) == len(index)
        self._ordered = self.complete and bool((index[1:] >= index[:-1]).all())
        self._even = self._ordered and self.count * self.sizes.max(initial=0) == len(index) > 0

    def reduce(self, operation: np.ufunc, v: Any) -> Any:
        return operation.reduceat(v if self._ordered else v[..., self.members], self.starts, -1)

    def norms(self, v: Floats) -> Floats:
        if self._even:
            blocks = v.reshape(*v.shape[:-1], self.count, -1)
            return np.sqrt(np.einsum("...i,...i->...", blocks, blocks))
        return np.sqrt(self.reduce(np.add, v * v))

    def shrinkage(self, v: Floats, step: Any, strength: Any) -> Floats:
        """The share of each entry that the prox of Σ strength_G |v_G| takes away."""
        steps = np.broadcast_to(step, (1, v.shape[1]))
        longest = self.reduce(np.maximum, steps) if np.ndim(step) else step
        reach = strength * longest
        if not np.ndim(step) or (longest == self.reduce(np.minimum, steps)).all():
            norms = np.maximum(self.norms(v), reach)
            return self.spread(reach / np.where(norms > 0, norms, 1.0), 0.0)
        # With a step for each entry, the new norm r solves |v / (r + reach)| = 1. Newton's method
        # on the reciprocal rises to it from below.
        radius = np.maximum(self.norms(v) - reach, 0.0)
        reach = self.spread(np.broadcast_to(strength, radius.shape), 0.0) * steps
        for _ in range(60):
            total = self.spread(radius, 0.0) + reach
            total[total == 0] = 1.0
            ratios = (v / total) ** 2
            square, fall = self.reduce(np.add, ratios), self.reduce(np.add, ratios / total)
            rise = np.maximum(np.sqrt(square) - 1, 0.0)
            if not (rise > 1e-15).any():
                break
            radius = radius + rise * square / np.where(fall > 0, fall, 1.0)
        return reach / total

    def spread(self, by_group: Any, outside: Any) -> Any:
        """Each entry's value from its group, or from `outside` if it has none."""
        values = by_group[..., self.index]
        return values if self.complete else np.where(self.index >= 0, values, outside)

    def whole(self, chosen: Mask) -> Mask:
        """The chosen entries, and all that share a group with one."""
        return self.spread(self.reduce(np.logical_or, chosen), chosen)

    def restrict(self, kept: Ints) -> tuple["Groups | None", Ints]:
        """The groups of some entries, and their old numbers."""
        index = self.index[kept]
        present = np.unique(index[index >= 0])
        if not present.size:
            return None, present
        return Groups(np.where(index >= 0, np.searchsorted(present, index), -1)), present

    def embed(self, columns: Ints, width: int) -> "Groups":
        index = np.full(width, -1)
        index[columns] = self.index
        return Groups(index, self.names)

    def join(self, other: "Groups") -> "Groups | None":
        """Both sets of groups, or None if they overlap."""
        theirs = other.index >= 0
        if (theirs & (self.index >= 0)).any():
            return None
        index = np.where(theirs, other.index + self.count, self.index)
        return Groups(index, self.names + other.names)

    def conic(self, x: Any, unit: Floats, weights: Floats) -> Any:
        """Σ weights_G |(unit * x)_G| in CVXPY, with one atom for groups of like size."""
        import cvxpy as cp

        largest = self.reduce(np.maximum, unit)
        owner = self.index[self.members]
        place = np.arange(len(owner)) - self.starts[owner]
        relative = unit[self.members] / largest[owner]
        # Padding to a power of four bounds both the waste and the number of atoms.
        bucket = np.ceil(np.log2(self.sizes) / 2)
        # A norm of no weight would leave its bound free to grow, which upsets solvers.
        bucket[weights == 0] = -1
        terms = []
        for size_class in np.unique(bucket[bucket >= 0]):
            inside = bucket == size_class
            height, count, own = self.sizes[inside].max(), inside.sum(), inside[owner]
            rows = (np.cumsum(inside) - 1)[owner[own]] * height + place[own]
            gather = sparse.csr_array(
                (relative[own], (rows, self.members[own])), shape=(height * count, len(unit))
            )
            stacked = cp.reshape(gather @ x, (height, count), order="F")
            terms.append((weights * largest)[inside] @ cp.norm(stacked, 2, axis=0))
        return sum(terms[1:], terms[0]) if terms else cp.Constant(0.0)
