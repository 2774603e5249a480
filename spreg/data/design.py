"""The design as every solver sees it: Z = sqrt(w) (X - mean) / scale, with weights that sum to 1.

So |Z b|² is a weighted mean square, and nothing above this layer meets a weight, a mean or a
storage format. Rows of weight zero are left out. Vectors travel as the rows of 2-D arrays, so
that many fits share one pass over X.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Mask
from spreg.data.storage import Storage
from spreg.tolerances import ENTRY_ROUNDING, ROUNDING

# The most memory that columns may take when written out from disk or from a sparse matrix.
DENSE_LIMIT_BYTES = 4 << 30


@dataclass(frozen=True)
class Packed:
    """Columns of Z in compressed form, for compiled kernels; dense if `indices` is empty.

    Sparse columns are not centred: column j stands for `data_j - shift[j] * root`.
    """

    data: Floats
    indices: np.ndarray
    indptr: Ints
    shift: Floats | None = None


class Design(ABC):
    """Z, with `root` = sqrt(w) (the intercept's column) and `norms`, the length of each column.

    Attributes:
        distortion: For reduced rows, a bound on the relative error of any |Z b - y|².
        centres: The size of what centring took from each column.
    """

    root: Floats
    norms: Floats
    distortion = 0.0
    centres: Floats | None = None
    in_memory = True

    @property
    def n(self) -> int:
        return len(self.root)

    @property
    def p(self) -> int:
        return len(self.norms)

    @cached_property
    def units(self) -> Floats:
        """`norms`, with a typical length standing in for that of an empty column."""
        if self.norms.all():
            return self.norms
        filled = self.norms[self.norms > 0]
        return np.where(self.norms > 0, self.norms, np.median(filled) if filled.size else 1.0)

    @cached_property
    def coarseness(self) -> Floats:
        """How much more than most columns each is rounded, because it lay far from 0."""
        if self.centres is None:
            return np.ones(self.p)
        return 1 + ENTRY_ROUNDING / ROUNDING * self.centres / self.units

    @property
    def column_bytes(self) -> float:
        """The memory that a typical column takes in a working set."""
        return 8.0 * self.n

    def at_hand(self) -> Mask | None:
        """The columns that can be had without a pass over X, where that makes a difference."""
        return None

    @abstractmethod
    def scores(self, U: Floats) -> Floats:
        """Z'u for each row u of U."""

    @abstractmethod
    def times(self, B: Floats, columns: Ints | None = None) -> Floats:
        """Z b for each row b of B, which holds the coefficients of `columns` (default: all)."""

    @abstractmethod
    def dense(self, columns: Ints | None = None) -> Floats:
        """Columns of Z (default: all), as the rows of a contiguous array."""

    def restrict(self, columns: Ints) -> "Design":
        """The design of some columns, given in ascending order, held in memory."""
        return self._part(DenseDesign(self.dense(columns), self.root, self.norms[columns]), columns)

    def packed(self) -> Packed:
        starts = np.arange(0, (self.p + 1) * self.n, self.n)
        return Packed(self.dense().reshape(-1), np.empty(0, np.int32), starts)

    def uncentred(self) -> tuple[sparse.csc_array, Floats]:
        """A sparse S and a vector m with Z = S - outer(root, m)."""
        return sparse.csc_array(self.dense().T), np.zeros(self.p)

    def _part(self, part: "Design", columns: Ints) -> "Design":
        part.units, part.distortion = self.units[columns], self.distortion
        part.centres = None if self.centres is None else self.centres[columns]
        return part


class DenseDesign(Design):
    """Z written out, one column in each row of `Z`."""

    def __init__(self, Z: Floats, root: Floats, norms: Floats) -> None:
        self.Z, self.root, self.norms = Z, root, norms

    def scores(self, U: Floats) -> Floats:
        return U @ self.Z.T

    def times(self, B: Floats, columns: Ints | None = None) -> Floats:
        return B @ self.dense(columns)

    def dense(self, columns: Ints | None = None) -> Floats:
        return self.Z if columns is None or _is_all(columns, self.p) else self.Z[columns]

    def restrict(self, columns: Ints) -> Design:
        return self if len(columns) == self.p else super().restrict(columns)


@dataclass(eq=False)
class ImplicitDesign(Design):
    """Z as a view of the user's X, which is neither copied nor changed.

    Attributes:
        rows: The rows of positive weight, or None for all.
        mean: The columns' means, measured from the storage's origin if it has one.
        off_centre: Columns whose mean dwarfs their spread, so that implicit centring loses digits.
        exact: Those columns of Z, written out.
    """

    storage: Storage
    rows: Ints | None
    root: Floats
    mean: Floats
    scale: Floats
    norms: Floats
    off_centre: Ints
    exact: Floats

    def __post_init__(self) -> None:
        self.in_memory = self.storage.in_memory
        self._scaled = bool((self.scale != 1).any())
        self._centred = bool(self.mean.any())

    @property
    def column_bytes(self) -> float:
        return 12.0 * self.storage.X.nnz / self.p + 8 if self._stays_sparse else 8.0 * self.n

    def at_hand(self) -> Mask | None:
        return self.storage.at_hand()

    def scores(self, U: Floats) -> Floats:
        weighted = U * self.root
        totals = weighted.sum(axis=1)
        if self._centred:
            # Centring the vectors does what centring the columns would, and costs less.
            weighted -= np.outer(totals, self.root**2)
        if self.rows is not None:
            kept, weighted = weighted, np.zeros((len(U), self.storage.n))
            weighted[:, self.rows] = kept
        result = self.storage.products(weighted)
        if self._scaled:
            result /= self.scale
        if self.off_centre.size:
            result[:, self.off_centre] = U @ self.exact.T
        if self.units is not self.norms:
            result[:, self.norms == 0] = 0.0
        return result

    def times(self, B: Floats, columns: Ints | None = None) -> Floats:
        columns = np.arange(self.p) if columns is None else columns
        raw = np.where(self.norms[columns] > 0, B / self.scale[columns], 0.0)
        result = np.zeros((len(B), self.n))
        if self.off_centre.size:
            _, here, there = np.intersect1d(columns, self.off_centre, return_indices=True)
            result += B[:, here] @ self.exact[there]
            raw[:, here] = 0.0
        fitted = self.storage.times(columns, raw)
        if self.rows is not None:
            fitted = fitted[:, self.rows]
        fitted -= (raw @ self.mean[columns])[:, None]
        fitted *= self.root
        result += fitted
        return result

    def dense(self, columns: Ints | None = None) -> Floats:
        every = columns is None or _is_all(columns, self.p)
        picked = slice(None) if every or columns is None else columns
        norms = self.norms[picked]
        refuse_columns(self.storage, len(norms), self.n)
        raw = self.storage.columns(picked)
        if self.rows is not None:
            raw = raw[:, self.rows]
        if self.storage.origin is None:
            # Fresh pages cost more than the arithmetic, so a copy just made is used in place.
            mine = raw.flags.owndata and raw.flags.c_contiguous and raw.dtype == np.float64
            out = raw if mine else None
            Z = np.subtract(raw, self.mean[picked, None], out=out, order="C", dtype=np.float64)
        else:
            Z = np.subtract(raw, self.storage.origin[picked, None], order="C", dtype=np.float64)
            Z -= self.mean[picked, None]
        factor = (norms > 0) / self.scale[picked]
        if self.root.min() == self.root.max():
            Z *= (factor * self.root[0])[:, None]
        else:
            Z *= factor[:, None]
            Z *= self.root
        if self.off_centre.size:
            wanted = np.arange(self.p)[picked]
            _, here, there = np.intersect1d(wanted, self.off_centre, return_indices=True)
            Z[here] = self.exact[there]
        return Z

    def restrict(self, columns: Ints) -> Design:
        if not self._stays_sparse or len(columns) * self.n <= 1 << 16:
            return super().restrict(columns)
        _, here, there = np.intersect1d(columns, self.off_centre, return_indices=True)
        part = ImplicitDesign(
            type(self.storage)(self.storage.X[:, columns]),
            self.rows,
            self.root,
            self.mean[columns],
            self.scale[columns],
            self.norms[columns],
            here,
            self.exact[there],
        )
        return self._part(part, columns)

    def packed(self) -> Packed:
        if not self._stays_sparse:
            return super().packed()
        Z, shift = self.uncentred()
        return Packed(Z.data, Z.indices.astype(np.int32), Z.indptr.astype(np.intp), shift)

    def uncentred(self) -> tuple[sparse.csc_array, Floats]:
        X = self.storage.X if self.rows is None else self.storage.X[self.rows]
        factor = (self.norms > 0) / self.scale
        factor[self.off_centre] = 0.0
        data = X.data * self.root[X.indices] * np.repeat(factor, np.diff(X.indptr))
        Z = sparse.csc_array((data, X.indices, X.indptr), shape=X.shape)
        if self.off_centre.size:
            count = len(self.off_centre)
            place = (np.ones(count), (np.arange(count), self.off_centre))
            Z = Z + sparse.csc_array(self.exact.T) @ sparse.csc_array(place, shape=(count, self.p))
        return Z, self.mean * factor

    @property
    def _stays_sparse(self) -> bool:
        return self.storage.is_sparse and self.storage.X.nnz > 0


def _is_all(columns: Ints, width: int) -> bool:
    return len(columns) == width and bool((columns[1:] > columns[:-1]).all())


def refuse_columns(storage: Storage, count: int, rows: int) -> None:
    """Raise MemoryError if so many columns are too large to write out. X itself is not read.

    A dense array in memory is never refused: the copy is no larger than what the user holds.
    """
    if storage.is_sparse or not storage.in_memory:
        refuse_beyond_memory(8 * count * rows, f"{count:,} columns of X at once")


def refuse_beyond_memory(needed: float, what: str) -> None:
    """Raise MemoryError before an allocation that would pass the stated limit."""
    if needed > DENSE_LIMIT_BYTES:
        raise MemoryError(
            f"This model needs {what}, which takes {needed / 2**30:,.1f} GB; the limit is "
            f"{DENSE_LIMIT_BYTES / 2**30:g} GB. Use a penalty that makes the answer sparse (or a "
            "stronger one), or fit fewer columns."
        )
