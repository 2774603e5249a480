"""A matrix on disk (memmap, Dask or Zarr), read a tile at a time and accumulated in float64."""

from collections.abc import Iterator

import numpy as np

from spreg.arrays import Floats, Ints, Matrix
from spreg.data.storage import BLOCK_ENTRIES, Storage


class DiskStorage(Storage):
    in_memory = False

    def moments(self, weights: Floats, equal: bool) -> tuple[Floats, Floats]:
        mean, square = np.zeros(self.p), np.zeros(self.p)
        for rows, columns, tile in self._tiles():
            mean[columns] += weights[rows] @ tile
            square[columns] += weights[rows] @ (tile * tile)
        return mean, square

    def columns(self, columns: Ints | slice) -> Matrix:
        wanted = np.arange(self.p)[columns]
        result = np.empty((len(wanted), self.n))
        for rows, span, tile in self._tiles():
            inside = np.flatnonzero((wanted >= span.start) & (wanted < span.stop))
            result[inside, rows] = tile[:, wanted[inside] - span.start].T
        return result

    def products(self, U: Floats) -> Floats:
        result = np.zeros((len(U), self.p))
        for rows, columns, tile in self._tiles():
            result[:, columns] += U[:, rows] @ tile
        return result

    def _tiles(self) -> Iterator[tuple[slice, slice, Floats]]:
        height = min(self.n, 4096)
        width = max(1, BLOCK_ENTRIES // height)
        for top in range(0, self.n, height):
            for left in range(0, self.p, width):
                rows, columns = slice(top, top + height), slice(left, left + width)
                yield rows, columns, np.asarray(self.X[rows, columns], dtype=np.float64)
