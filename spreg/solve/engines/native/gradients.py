"""Conjugate gradients, for supports so large that a factor costs as much as many sweeps."""

from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints, Matrix
from spreg.problem.hessian import Solve

# The share of its residual that a rough step leaves.
ROUGH = 1e-2


def factor_cost(space: Any, used: Ints | None = None) -> int:
    """Factorising on some columns of a workspace, by default its support, counted in sweeps."""
    used = space.b.nonzero()[0] if used is None else used
    n, k = len(space.u), len(used)
    # Rough nanoseconds. A dense system is factorised in the rows if they are fewer.
    if space.dense:
        return int((n * k * min(n, k) / 40 + min(n, k) ** 3 / 75) / (0.8 * n * k + 1e5))
    entries = float(np.diff(space.columns.indptr)[used].sum())
    return int((8 * entries**2 / n + k**3 / 75) / (2 * entries + 1e5))


class ConjugateGradients:
    """One Newton system of a workspace, solved in at most `most` products with Z and Z'.

    Args:
        curvatures: The diagonal of the Gram matrix of all the workspace's columns.
        exact: Whether to solve in full, or roughly.
    """

    def __init__(self, curvatures: Floats, most: int, exact: bool) -> None:
        self.curvatures, self.most, self.exact = curvatures, most, exact
        self.spent = 0

    def solver(self, free: Ints, Z: Matrix, h: Floats, ridge: Floats, error: float) -> Solve:
        """For the columns `free`, which are the rows of Z, whose residual is `error` tolerances."""
        from scipy.sparse.linalg import LinearOperator, cg

        diagonal, ridged = np.maximum(self.curvatures[free], 0.0) + ridge, ridge > 0
        scale = diagonal
        if np.count_nonzero(ridged) > len(h):
            # Beyond the rank of Z the matrix is the ridge, which this makes a single eigenvalue.
            scale = np.where(ridged, ridge, np.median(ridge[ridged] / diagonal[ridged]) * diagonal)
        scale, across = np.where(scale > 0, scale, 1.0) ** -0.5, Z.T
        # The nudge keeps dependent columns from making the matrix singular.
        own = (ridge + 1e-12 * diagonal) * scale**2

        def product(x: Floats) -> Floats:
            self.spent += 1
            return scale * (Z @ (h * (across @ (scale * x)))) + own * x

        system = LinearOperator((len(free),) * 2, product, dtype=np.float64)
        rtol = 1 / error if self.exact else max(1 / error, ROUGH)
        return lambda rhs: scale * cg(system, scale * rhs, rtol=rtol, maxiter=self.most)[0]
