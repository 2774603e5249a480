"""Symmetric matrices of the form diagonal + sparse + low rank, as Newton steps meet them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from spreg.arrays import Floats, Ints
from spreg.data.design import refuse_beyond_memory
from spreg.functions.base import Curvature

Solve = Callable[[Floats], Floats]
# The share of non-zero entries from which a sparse matrix is factorised as a dense one.
FILLED = 0.2


class Hessian:
    """A sum that is built term by term, and then solved in the cheaper of two ways."""

    def __init__(self, diagonal: Floats) -> None:
        self.diagonal = diagonal.copy()
        self._sparse: Any = None
        # (V, c, gram) stands for V diag(c) V'; `gram`, where given, returns V V' for a constant c.
        self._factors: list[tuple[Floats, Floats, Callable[[], Floats] | None]] = []

    def add_direct(self, curvature: Curvature, where: Ints | slice) -> None:
        """Add the curvature of a function of some of the variables."""
        self.diagonal[where] += curvature.diagonal
        if curvature.basis is not None and curvature.weights is not None:
            basis = np.zeros((len(self.diagonal), len(curvature.weights)))
            basis[where] = curvature.basis
            self._add_factor(basis, curvature.weights)

    def add_mapped(
        self, curvature: Curvature, matrix: Any, gram: Callable[[], Floats] | None = None
    ) -> None:
        """Add the curvature of a function of x @ matrix."""
        weights = curvature.diagonal
        if sparse.issparse(matrix):
            part = (matrix * weights) @ matrix.T
            self._sparse = part if self._sparse is None else self._sparse + part
        elif gram is not None and weights[0] and weights.min() == weights.max():
            self._factors.append((matrix, weights, gram))
        else:
            self._add_factor(matrix, weights)
        if curvature.basis is not None and curvature.weights is not None:
            self._add_factor(matrix @ curvature.basis, curvature.weights)

    def dense(self) -> Floats:
        k = len(self.diagonal)
        refuse_beyond_memory(8 * k * k, f"a dense matrix of {k:,} x {k:,}")
        H = np.zeros((k, k)) if self._sparse is None else self._sparse.toarray()
        for V, weights, gram in self._factors:
            if gram is not None:
                H += weights[0] * gram()
            elif weights.min() > 0 or weights.max() < 0:
                half = V * np.sqrt(np.abs(weights))
                H += np.sign(weights[0]) * (half @ half.T)
            else:
                H += (V * weights) @ V.T
        H.flat[:: k + 1] += self.diagonal
        return H

    def solver(self) -> Solve | None:
        """A function that solves with the matrix, or None if that is not positive definite."""
        rank = sum(len(weights) for _, weights, _ in self._factors)
        k = len(self.diagonal)
        # A sparse factor of a well filled matrix takes many times as long as a dense one.
        filled = self._sparse is not None and self._sparse.nnz > FILLED * k * k
        if k > 1.5 * rank + 150 and self.diagonal.min() > 0 and not filled:
            return self._woodbury()
        H = self.dense()
        # Stiff constraints leave rounding errors that a relative nudge covers.
        H.flat[:: len(H) + 1] *= 1 + 1e-14
        factor, failed = lapack.dpotrf(H.T, lower=True, overwrite_a=True, clean=False)
        return None if failed else lambda rhs: lapack.dpotrs(factor, rhs, lower=True)[0]

    def _add_factor(self, V: Floats, weights: Floats) -> None:
        if not weights.all():
            V, weights = V[:, weights != 0], weights[weights != 0]
        if weights.size:
            self._factors.append((V, weights, None))

    def _woodbury(self) -> Solve | None:
        base: Solve
        if self._sparse is None:
            base = lambda rhs: (rhs.T / self.diagonal).T  # noqa: E731
        else:
            from scipy.sparse.linalg import splu

            whole = self._sparse + sparse.diags_array(
                self.diagonal + 1e-14 * self._sparse.diagonal()
            )
            base = splu(sparse.csc_array(whole)).solve
        if not self._factors:
            return base
        V = np.hstack([V for V, _, _ in self._factors])
        inner = V.T @ base(V)
        inner.flat[:: len(inner) + 1] += 1 / np.concatenate([c for _, c, _ in self._factors])
        factor, pivots, failed = lapack.dgetrf(inner.T, overwrite_a=True)
        if failed:
            return None
        return lambda rhs: base(rhs - V @ lapack.dgetrs(factor, pivots, V.T @ base(rhs))[0])


def is_positive_definite(H: Floats, margin: float) -> bool:
    """Whether every eigenvalue is above `margin`."""
    shifted = H - margin * np.eye(len(H))
    return not len(H) or lapack.dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)[1] == 0
