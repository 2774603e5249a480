"""The user's data as the diagnostics see it: a matrix A with A'A = G."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.data.checks import listing, refuse_nonfinite
from spreg.data.dataset import Dataset, read
from spreg.data.matrices import is_on_disk
from spreg.scalars import vector

# Rows of G are formed this many entries at a time.
BLOCK_ENTRIES = 2**22
# An array on disk is loaded whole, up to this many entries (2 GiB).
MAX_LOADED_ENTRIES = 2**28
# Eigenvalues of the whole design are computed up to this min(n, p).
MAX_SPECTRUM = 2000


class Options(TypedDict, total=False):
    fit_intercept: bool
    standardize: bool
    sample_weight: Any


class Design:
    """Data that has been read, centred, weighted and scaled once. Make one with `prepare`.

    Its operations use A = X/√n and y/√n, so that G = A'A and no factor of n appears elsewhere.

    Attributes:
        n: The number of rows with positive weight.
        p: The number of columns.
        schema: The names of the columns.
        scale: The factor that takes a coefficient from the user's units to those of A.
        norms: The lengths of the columns of A, √G_jj.
    """

    def __init__(self, data: Dataset, has_y: bool, centre: bool, standardize: bool) -> None:
        weights = np.ones(data.y.size) if data.weights is None else data.weights
        self._rows = weights > 0
        X = data.X if self._rows.all() else data.X[np.flatnonzero(self._rows)]
        share = weights[self._rows] / weights.sum()
        self.n, self.p = X.shape
        self.schema, self.centred = data.schema, centre
        self._root = np.sqrt(share)
        self.means = share @ X if centre else np.zeros(self.p)
        self.y_mean = float(share @ data.y[self._rows]) if centre else 0.0
        self._y = self.rows(data.y, "y") if has_y else None
        build = _sparse_columns if sparse.issparse(X) else _dense_columns
        # A = matrix − root·offset', so that centring never fills in a sparse matrix.
        matrix, offset, norms = build(X, self._root, self.means)
        varies = norms > 0
        if centre:
            # Rounding leaves a centred constant column tiny, not zero.
            spread = X.max(axis=0) - X.min(axis=0)
            varies &= np.ravel(spread.toarray() if sparse.issparse(X) else spread) > 0
        self.scale = np.where(varies & standardize, norms, 1.0)
        factor = varies / self.scale
        if sparse.issparse(matrix):
            self._matrix = sparse.csc_array(matrix * factor)
        else:
            self._matrix = np.multiply(matrix, factor, out=matrix)
        self._offset, self.norms = offset * factor, norms * factor

    def __repr__(self) -> str:
        return f"Design(n={self.n}, p={self.p})"

    @property
    def y(self) -> Floats:
        if self._y is None:
            raise TypeError("y is missing. Pass the response, its column's name or a formula.")
        return self._y

    @property
    def max_rank(self) -> int:
        return min(self.p, self.n - self.centred)

    def rows(self, values: Any, what: str) -> Floats:
        """One value for each of the user's rows, centred and weighted as the columns are."""
        values = self._root * vector(what, values, self._rows.size)[self._rows]
        return values - self._root * (self._root @ values) if self.centred else values

    def coef(self, values: Any, what: str) -> Floats:
        """The user's coefficients, in the units of A."""
        values = getattr(values, "coef", values)
        if values is None or np.isscalar(values):
            raise TypeError(f"{what} must be coefficients, one for each column, not {values!r}.")
        return vector(what, self.schema.per_column(values, None, what, 0.0)) * self.scale

    def names(self, columns: Any) -> list[str]:
        return [self.schema.names[j] for j in columns]

    def named(self, columns: Any, values: Floats) -> dict[str, float]:
        return dict(zip(self.names(columns), values.tolist(), strict=True))

    def columns(self, columns: Any) -> Floats:
        """Some columns of A, dense."""
        block = self._matrix[:, columns]
        if sparse.issparse(block):
            return block.toarray() - np.outer(self._root, self._offset[columns])
        return block

    def times(self, coef: Floats) -> Floats:
        """A·coef."""
        return self._matrix @ coef - self._root * (self._offset @ coef)

    def score(self, residual: Floats) -> Floats:
        """A'·residual."""
        return self._matrix.T @ residual - self._offset * (self._root @ residual)

    def gram_rows(self, columns: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The given rows of G, a few at a time: their positions, and a fresh array."""
        step = max(1, BLOCK_ENTRIES // self.p)
        for start in range(0, columns.size, step):
            some = columns[start : start + step]
            block = self._matrix[:, some].T @ self._matrix
            if sparse.issparse(block):
                block = block.toarray() - np.outer(self._offset[some], self._offset)
            yield some, block

    def gram(self, columns: Ints) -> Floats:
        """The principal submatrix of G on some columns."""
        block, offset = self._matrix[:, columns], self._offset[columns]
        return _dense(block.T @ block) - np.outer(offset, offset)

    def inverse_gram(self, support: Ints) -> Floats:
        """The inverse of G_SS."""
        norms = self.norms[support]
        if support.size <= self.max_rank and norms.all():
            # Correlations, so that the columns' units cannot look like dependence.
            values, vectors = np.linalg.eigh(self.gram(support) / np.outer(norms, norms))
            if (values > 1e-12).all():
                vectors /= norms[:, None]
                return vectors / values @ vectors.T
        raise ValueError(
            f"The columns of the support ({listing(self.names(support))}) are linearly dependent, "
            "so their coefficients are not identified. Drop redundant or constant columns."
        )

    @cached_property
    def spectrum(self) -> tuple[float, float]:
        """A lower bound on the least eigenvalue of G, and an upper bound on the greatest.

        Both are exact if min(n, p) is at most MAX_SPECTRUM.
        """
        if min(self.n, self.p) > MAX_SPECTRUM:
            return 0.0, float(self.norms @ self.norms)
        if self.p <= self.n:
            values = np.linalg.eigvalsh(self.gram(np.arange(self.p)))
            return max(float(values[0]) - 1e-15 * float(values[-1]), 0.0), float(values[-1])
        outer = _dense(self._matrix @ self._matrix.T)
        if self.centred:
            outer -= np.outer(self._root, self._root @ outer)
            outer -= np.outer(outer @ self._root, self._root)
        return 0.0, float(np.linalg.eigvalsh(outer)[-1])


def prepare(
    X: Any,
    y: Any = None,
    *,
    fit_intercept: bool | None = None,
    standardize: bool | None = None,
    sample_weight: Any = None,
) -> Design:
    """Read data once, to pass in place of X (with None for y) to several diagnostics.

    Args:
        X: Any form that `Model.fit` takes. A sparse matrix stays sparse; a dense one is copied.
        y: The response, its column's name or a formula, if any diagnostic will need it.
        fit_intercept: Centre the columns and y. True if left out, as in a fit.
        standardize: Scale the columns to mean square 1. Coefficients still go in and come out in
            the user's units; lam, errors and bounds refer to the scaled columns. False if left out.
        sample_weight: A weight for each row. Statements about chance then assume that a row's
            noise variance is sigma² times the mean positive weight over its own.
    """
    if isinstance(X, Design):
        if any(given is not None for given in (y, fit_intercept, standardize, sample_weight)):
            raise TypeError("A Design holds its own y and options. Give them to prepare instead.")
        return X
    has_y = y is not None or isinstance(X, Dataset)
    if not has_y:
        y = np.zeros(X.shape[:1] if hasattr(X, "shape") else len(X))
    data = read(X, y, sample_weight)
    if is_on_disk(data.X):
        if math.prod(data.X.shape) > MAX_LOADED_ENTRIES:
            raise ValueError(
                f"The diagnostics load an array on disk whole, up to {MAX_LOADED_ENTRIES:,} "
                "entries. Pass a subset of its rows or columns, or load it yourself."
            )
        data = Dataset(np.asarray(data.X, dtype=float), data.y, data.weights, data.schema)
    refuse_nonfinite(data.X, data.schema)
    return Design(data, has_y, fit_intercept is None or bool(fit_intercept), bool(standardize))


def _dense_columns(X: Floats, root: Floats, means: Floats) -> tuple[Any, Floats, Floats]:
    matrix = np.subtract(X, means, order="F")
    matrix *= root[:, None]
    return matrix, np.zeros(means.size), np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def _sparse_columns(X: Any, root: Floats, means: Floats) -> tuple[Any, Floats, Floats]:
    owner = np.repeat(np.arange(means.size), np.diff(X.indptr))
    share = root[X.indices] ** 2
    stored = np.bincount(owner, share * (X.data - means[owner]) ** 2, means.size)
    absent = np.where(np.diff(X.indptr) < root.size, 1 - np.bincount(owner, share, means.size), 0)
    norms = np.sqrt(stored + np.maximum(absent, 0) * means**2)
    return X * root[:, None], means, norms


def _dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
