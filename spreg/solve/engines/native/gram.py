"""The weighted Gram matrix of some columns, built on the last one."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Matrix
from spreg.solve.engines.base import EngineError

# Gram matrices are summed over blocks of rows that fit in the cache.
CACHED_ENTRIES = 1 << 17


class Gram:
    """Z diag(h) Z' for some rows of Z, where an empty h stands for ones."""

    def __init__(self, Z: Matrix, h: Floats) -> None:
        self.Z, self.h = Z, h
        self._last: tuple[Ints, Floats] | None = None

    def of(self, chosen: Ints) -> Floats:
        """For the rows `chosen`, in ascending order."""
        if self._last is not None and np.array_equal(self._last[0], chosen):
            return self._last[1]
        if sparse.issparse(self.Z):
            Z = self.Z[chosen] * np.sqrt(self.h) if len(self.h) else self.Z[chosen]
            gram = (Z @ Z.T).toarray()
        elif self._last is None or len(chosen) < 100:
            blocks = self._weighted_blocks(chosen)
            gram = (Z := next(blocks)) @ Z.T
            for Z in blocks:
                gram += Z @ Z.T
        else:
            known, old = self._last
            places = np.minimum(np.searchsorted(known, chosen), len(known) - 1)
            new = (known[places] != chosen).nonzero()[0]
            gram = old.take(places, axis=0).take(places, axis=1)
            gram[new] = sum(Z[new] @ Z.T for Z in self._weighted_blocks(chosen))
            gram[:, new] = gram[new].T
        if not np.isfinite(gram.diagonal()).all():
            raise EngineError("the curvature overflowed")
        self._last = (chosen, gram)
        return gram

    def _weighted_blocks(self, chosen: Ints) -> Iterator[Floats]:
        """Dense rows times sqrt(h), some entries at a time, so that no large copy is made."""
        # Each block adds a whole matrix, so blocks grow with it.
        height = max(len(chosen), CACHED_ENTRIES // len(chosen))
        for top in range(0, self.Z.shape[1], height):
            Z = self.Z[chosen, top : top + height]
            if len(self.h):
                Z *= np.sqrt(self.h[top : top + height])
            yield Z
