"""How a matrix on disk is cut into tiles that follow its layout or its chunks."""

from collections.abc import Iterator

import numpy as np

from spreg.arrays import Ints, Matrix

# Neighbouring chunks are read together up to this size. A larger chunk is read alone.
TILE_BYTES = 16 << 20
# The least that is worth reading from one place in a file.
RUN_BYTES = 4 << 10


class Tiling:
    """A grid of tiles, each made of whole chunks, and as tall as its size allows.

    Attributes:
        rows, strips: The tiles' spans of rows and of columns.
        bands: Spans of rows, for reading all columns at once.
        by_column: Whether a column can be read without its neighbours.
    """

    def __init__(self, X: Matrix) -> None:
        self.by_column = isinstance(X, np.memmap) and abs(X.strides[0]) < abs(X.strides[1])
        down, across = self._chunk_edges(X)
        entries = TILE_BYTES // X.dtype.itemsize
        self.rows = list(_merged(down, entries // int(np.diff(across).max())))
        self.strips = list(_merged(across, entries // tallest(self.rows)))
        self.bands = list(_merged(down, entries // X.shape[1]))

    def _chunk_edges(self, X: Matrix) -> list[Ints]:
        if isinstance(X, np.memmap):
            run = RUN_BYTES // X.dtype.itemsize
            chunks = (run, 1) if self.by_column else (1, run)
        else:
            chunks = X.chunks
        # Dask lists the size of every chunk; Zarr gives one size for all.
        return [
            np.unique(np.cumsum((0, *sizes)))
            if isinstance(sizes, tuple)
            else np.append(np.arange(0, length, sizes), length)
            for sizes, length in zip(chunks, X.shape, strict=True)
        ]


def tallest(spans: list[slice]) -> int:
    return int(max(span.stop - span.start for span in spans))


def _merged(edges: Ints, length: int) -> Iterator[slice]:
    """Spans from edge to edge, each of at most `length` or else of a single chunk."""
    i = 0
    while i < len(edges) - 1:
        j = max(i + 1, int(np.searchsorted(edges, edges[i] + length, side="right")) - 1)
        yield slice(int(edges[i]), int(edges[j]))
        i = j
