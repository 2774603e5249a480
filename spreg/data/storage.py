"""The few things that solvers need of a raw matrix, for each way of storing one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Mask, Matrix

BLOCK_ENTRIES = 1 << 20


class Storage(ABC):
    """A raw n x p matrix, which is only ever read.

    Attributes:
        origin: A row that `moments`, `products` and `times` take off every row of X, or None.
    """

    in_memory = True
    is_sparse = False
    origin: Floats | None = None

    def __init__(self, X: Matrix) -> None:
        self.X = X
        self.n, self.p = X.shape

    @property
    def gives_rows(self) -> bool:
        """Whether `row_blocks` suits the way in which X is stored."""
        return not self.is_sparse

    def expect(self, response: Floats, centred: bool, standardize: bool) -> None:  # noqa: B027
        """Hear of the fit to come, before `moments`. Its first product is with `response`."""

    def at_hand(self) -> Mask | None:
        """The columns that can be had without a pass over X, where that makes a difference."""
        return None

    @abstractmethod
    def moments(self, weights: Floats, equal: bool) -> tuple[Floats, Floats]:
        """Each column's weighted mean and mean square. `equal` says that the weights all agree."""

    @abstractmethod
    def columns(self, columns: Ints | slice) -> Matrix:
        """Some columns, as the rows of a dense array that may be a view of X."""

    def products(self, U: Floats) -> Floats:
        """U X, for U with one vector of length n in each row."""
        return np.asarray(U @ self.X)

    def times(self, columns: Ints, B: Floats) -> Floats:
        """(X[:, columns] B')', without forming more of X than it has to."""
        return B @ self.columns(columns)

    def row_blocks(self) -> Iterator[tuple[slice, Matrix]]:
        """X from top to bottom, in dense blocks of rows."""
        height = max(BLOCK_ENTRIES // self.p, 1024)
        for top in range(0, self.n, height):
            rows = slice(top, top + height)
            yield rows, np.asarray(self.X[rows])


class DenseStorage(Storage):
    def moments(self, weights: Floats, equal: bool) -> tuple[Floats, Floats]:
        X = self.X
        if equal:
            return weights @ X, np.einsum("ij,ij->j", X, X) * weights[0]
        return weights @ X, np.einsum("i,ij,ij->j", weights, X, X)

    def columns(self, columns: Ints | slice) -> Matrix:
        if isinstance(columns, slice) or self.X.flags.f_contiguous:
            return self.X.T[columns]
        return self.X.take(columns, axis=1).T

    def times(self, columns: Ints, B: Floats) -> Floats:
        if 8 * len(columns) < self.p:
            return super().times(columns, B)
        full = np.zeros((len(B), self.p))
        full[:, columns] = B
        return full @ self.X.T


class SparseStorage(Storage):
    is_sparse = True

    def moments(self, weights: Floats, equal: bool) -> tuple[Floats, Floats]:
        X = self.X
        squares = sparse.csc_array((X.data**2, X.indices, X.indptr), shape=X.shape)
        return weights @ X, weights @ squares

    def columns(self, columns: Ints | slice) -> Matrix:
        return self.X[:, columns].T.toarray()

    def products(self, U: Floats) -> Floats:
        # Left in the order in which SciPy makes it: transposing would cost more than the product.
        return np.asarray((self.X.T @ U.T).T)

    def times(self, columns: Ints, B: Floats) -> Floats:
        return np.ascontiguousarray((self.X[:, columns] @ B.T).T)
