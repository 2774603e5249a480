"""Degrees of freedom: the divergence of the fitted values with respect to y.

With T a basis of a fit's face and H the penalties' Hessian, it is tr[W (W'W + T'HT)⁺ W'] for
W = Z T (Vaiter and others 2017). That is the rank of the active columns for the Lasso, the usual
trace for ridge and the elastic net, and the number of free blocks for fusion.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from spreg.arrays import Floats
from spreg.data.design import refuse_beyond_memory
from spreg.tuning.faces import Face

# In a Gram matrix of unit columns, smaller pivots and eigenvalues are rounding.
NEGLIGIBLE = 1e-11


class Divergence:
    """Evaluates the trace along a path, where neighbouring fits often share one spectrum."""

    def __init__(self) -> None:
        self._columns, self._shape = np.empty((0, 0)), np.empty(0)
        self._rank, self._spectrum = 0, np.empty(0)

    def __call__(self, Z: Floats, units: Floats, face: Face, scale: float) -> float:
        """The trace, or NaN if the fit is no strict local minimum.

        Args:
            Z: The columns of the non-zero coefficients, one in each row.
            units: Their typical lengths.
            scale: What multiplies the penalties' Hessian.
        """
        free = ~face.held
        if not free.any():
            return 0.0
        if face.factors or face.diagonal.min() < 0 or any(rows.nnz for rows in face.rows):
            return _general(Z, units, face, scale)
        diagonal = face.diagonal[free] / units[free] ** 2
        top = diagonal.max() or 1.0
        self._decompose(Z[free] / units[free, None], diagonal / top)
        return self._rank + float((self._spectrum / (self._spectrum + scale * top)).sum())

    def _decompose(self, Z: Floats, shape: Floats) -> None:
        """The rank of the flat columns, and the spectrum of the curved ones net of them."""
        if np.array_equal(Z, self._columns) and np.allclose(shape, self._shape, 1e-12, 0):
            return
        self._columns, self._shape = Z, shape
        curved = shape > 0
        if not curved.any():
            self._rank, self._spectrum = _rank(_gram(Z)), np.empty(0)
            return
        span = linalg.orth(Z[~curved].T, NEGLIGIBLE**0.5)
        rest = Z[curved] - Z[curved] @ span @ span.T
        spectrum = linalg.eigvalsh(_gram(rest / np.sqrt(shape[curved, None])))
        self._rank, self._spectrum = span.shape[1], np.maximum(spectrum, 0.0)


def _general(Z: Floats, units: Floats, face: Face, scale: float) -> float:
    T = _tangent(face, units)
    size = T.shape[1]
    if not size:
        return 0.0
    W = T.T @ Z
    if not face.factors and not face.diagonal.any():
        return _rank(_gram(W))
    refuse_beyond_memory(
        32 * size**2, f"matrices of {size:,} x {size:,} for its degrees of freedom"
    )
    gram = W @ W.T
    total = gram + scale * (T.T @ (sparse.diags_array(face.diagonal) @ T))
    for basis, weights in face.factors:
        V = T.T @ basis
        total += scale * (V * weights) @ V.T
    lengths = np.sqrt(np.maximum(np.abs(total.diagonal()), NEGLIGIBLE))
    values, vectors = linalg.eigh(total / np.outer(lengths, lengths), driver="evd")
    if values[0] < -NEGLIGIBLE:
        return np.nan
    kept = values > NEGLIGIBLE
    vectors = vectors[:, kept] / lengths[:, None]
    return float((vectors * (gram @ vectors)).sum(axis=0) @ (1 / values[kept]))


def _tangent(face: Face, units: Floats) -> Any:
    """A basis of the face, scaled so that each direction moves the fit by about 1."""
    from scipy.sparse.csgraph import connected_components

    k = len(units)
    rows = sparse.vstack([sparse.csr_array((0, k)), *face.rows], format="csr")
    rows.eliminate_zeros()
    # Plain differences only merge coefficients, which spares fusion a dense decomposition.
    plain = (np.diff(rows.indptr) == 2) & (rows.sum(axis=1) == 0)
    ends = rows[np.flatnonzero(plain)].indices.reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(k, k))
    _, cluster = connected_components(links, directed=False)
    entries = 1 / np.bincount(cluster, units)[cluster]
    T = sparse.csc_array((entries, (np.arange(k), cluster)))
    T = T[:, np.flatnonzero(np.bincount(cluster, face.held) == 0)]
    rest = rows[np.flatnonzero(~plain)] @ T
    rest = rest[np.flatnonzero(abs(rest).sum(axis=1))]
    if not rest.shape[0]:
        return T
    refuse_beyond_memory(24 * k * k, f"matrices of {k:,} x {k:,} for its degrees of freedom")
    A = rest.toarray()
    return T @ linalg.null_space(A / np.linalg.norm(A, axis=1, keepdims=True), NEGLIGIBLE)


def _gram(Z: Floats) -> Floats:
    """The smaller of the two Gram matrices, which share their non-zero eigenvalues."""
    return Z @ Z.T if len(Z) <= Z.shape[1] else Z.T @ Z


def _rank(gram: Floats) -> int:
    if gram.diagonal().max() <= NEGLIGIBLE:
        return 0
    return int(linalg.lapack.dpstrf(gram, tol=NEGLIGIBLE)[2])
