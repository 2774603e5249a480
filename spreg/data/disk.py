"""A matrix on disk (memmap, Dask or Zarr), read a tile at a time and accumulated in float64.

Passes are what costs, so each does several jobs: the first also prices the response, and every
one keeps the columns with the largest products, which a working set is likely to ask for next.
"""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints, Mask, Matrix
from spreg.data.column_cache import ColumnCache
from spreg.data.storage import BLOCK_ENTRIES, DenseStorage, Storage
from spreg.data.tiles import Tiling, tallest

# The cache of raw columns takes no more than this, and no more than a quarter of X.
CACHE_BYTES = 96 << 20
# Tiles turn into float64 in pieces that stay in the processor's cache.
PIECE_ENTRIES = 1 << 17
# The most that a band of whole rows may take.
BAND_BYTES = 512 << 20


class DiskStorage(Storage):
    in_memory = False

    def __init__(self, X: Matrix) -> None:
        super().__init__(X)
        self._capacity, self._local = 0, threading.local()
        self._response = np.zeros(self.n)
        self._response_products: Floats | None = None
        self._units: Floats | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_local"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    @property
    def _cache(self) -> ColumnCache | None:
        """This thread's own: fits that share a design want different columns."""
        if self._capacity and not hasattr(self._local, "cache"):
            self._local.cache = ColumnCache(self.X.shape, self.X.dtype, self._capacity)
        return getattr(self._local, "cache", None)

    @cached_property
    def _tiling(self) -> Tiling:
        return Tiling(self.X)

    @property
    def gives_rows(self) -> bool:
        return bool(tallest(self._tiling.bands) * self.p * self.X.dtype.itemsize <= BAND_BYTES)

    def expect(self, response: Floats, centred: bool, standardize: bool) -> None:
        self._response = response
        self.origin = np.zeros(self.p) if centred else None
        self._units = np.ones(self.p) if standardize else None
        self._capacity = min(CACHE_BYTES // (self.n * self.X.dtype.itemsize), self.p // 4)

    def at_hand(self) -> Mask | None:
        return self._cache.held if self._cache is not None and self._gathers else None

    def moments(self, weights: Floats, equal: bool) -> tuple[Floats, Floats]:
        U = np.array([weights, self._response])
        sums, square = np.zeros((2, self.p)), np.zeros(self.p)
        first = next(rows for rows in self._tiling.rows if weights[rows].any())
        for rows, strip, tile in self._tiles():
            if self.origin is not None and rows == first:
                # An observed row: a constant column becomes exactly zero, one far from 0 small.
                self.origin[strip] = tile[weights[rows].argmax()]
            for down, across, piece in self._pieces(tile, strip):
                sums[:, strip][:, across] += U[:, rows][:, down] @ piece
                square[strip][across] += weights[rows][down] @ np.square(piece, out=piece)
            if self._units is not None:
                variance = square[strip] - (self.origin is not None) * sums[0, strip] ** 2
                self._units[strip] = np.sqrt(np.where(variance > 0, variance, np.inf))
            self._gather(strip, tile, sums[1:, strip], U[1:])
        self._response_products = sums[1]
        return sums[0], square

    def products(self, U: Floats) -> Floats:
        if self._response_products is not None:
            multiples = _multiples(U, self._response)
            if multiples is not None:
                return np.outer(multiples, self._response_products)
        result = np.zeros((len(U), self.p))
        for rows, strip, tile in self._tiles():
            for down, across, piece in self._pieces(tile, strip):
                result[:, strip][:, across] += U[:, rows][:, down] @ piece
            self._gather(strip, tile, result[:, strip], U)
        return result

    def columns(self, columns: Ints | slice) -> Matrix:
        wanted = np.arange(*columns.indices(self.p)) if isinstance(columns, slice) else columns
        result = np.empty((len(wanted), self.n), self.X.dtype)
        for rows, places, part in self._parts(wanted):
            result[places, rows] = part.T
        if self._cache is not None:
            self._cache.offer(wanted, result, np.full(len(wanted), np.inf))
        return result

    def times(self, columns: Ints, B: Floats) -> Floats:
        result = np.zeros((len(B), self.n))
        for rows, places, part in self._parts(columns):
            for down, across, piece in self._pieces(part, columns[places]):
                result[:, rows][:, down] += B[:, places[across]] @ piece.T
        return result

    def row_blocks(self) -> Iterator[tuple[slice, Matrix]]:
        for band in self._tiling.bands:
            for rows, block in DenseStorage(np.asarray(self.X[band])).row_blocks():
                top = band.start + rows.start
                yield slice(top, top + len(block)), block

    @property
    def _gathers(self) -> bool:
        """Whether columns are dear to fetch later, and a pass has them whole as it prices them."""
        return not self._tiling.by_column and len(self._tiling.rows) == 1

    def _gather(self, strip: slice, tile: Matrix, products: Floats, U: Floats) -> None:
        if self._cache is None or not self._gathers:
            return
        lengths = np.linalg.norm(U, axis=1, keepdims=True)
        worth = (np.abs(products) / np.where(lengths > 0, lengths, 1.0)).max(axis=0)
        if self._units is not None:
            worth /= self._units[strip]
        self._cache.offer(np.arange(strip.start, strip.stop), tile.T, worth)

    def _tiles(self) -> Iterator[tuple[slice, slice, Matrix]]:
        """One pass over X."""
        for strip in self._tiling.strips:
            for rows in self._tiling.rows:
                yield rows, strip, np.asarray(self.X[rows, strip])

    def _parts(self, columns: Ints) -> Iterator[tuple[slice, Ints, Matrix]]:
        """Blocks that cover some columns, with their rows and their places among `columns`."""
        missing = np.argsort(columns)
        if (cache := self._cache) is not None:
            cache.favour(columns)
            slots = cache.slots[columns]
            held, missing = np.flatnonzero(slots >= 0), missing[slots[missing] < 0]
            for span in _spans(len(held), BLOCK_ENTRIES // self.n):
                yield slice(None), held[span], cache.values[slots[held[span]]].T
        # Zarr spells indexing by an integer array as `oindex`.
        source: Matrix = getattr(self.X, "oindex", self.X)
        ascending = columns[missing]
        for strip in self._tiling.strips:
            inside = slice(*np.searchsorted(ascending, [strip.start, strip.stop]))
            if inside.stop > inside.start:
                for rows in self._tiling.rows:
                    yield rows, missing[inside], np.asarray(source[rows, ascending[inside]])

    def _pieces(self, raw: Matrix, columns: Ints | slice) -> Iterator[tuple[slice, slice, Floats]]:
        """A block of `columns`, less their origin, in float64 pieces that the caller may change."""
        n, p = raw.shape
        by_column = abs(raw.strides[0]) < abs(raw.strides[1])
        height = min(n, 4096) if by_column else PIECE_ENTRIES // min(p, 1024)
        origin = None if self.origin is None else self.origin[columns]
        for across in _spans(p, PIECE_ENTRIES // height):
            for down in _spans(n, height):
                piece = raw[down, across].astype(np.float64)
                if origin is not None:
                    piece -= origin[across]
                yield down, across, piece


def _spans(length: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, start + step) for start in range(0, length, step))


def _multiples(U: Floats, vector: Floats) -> Floats | None:
    """The multiple of `vector` that each row of U is, to rounding; None if some row is not one."""
    multiples = U @ vector / (vector @ vector or 1.0)
    misses = np.linalg.norm(U - np.outer(multiples, vector), axis=1)
    return multiples if (misses <= 4e-15 * np.linalg.norm(U, axis=1)).all() else None
