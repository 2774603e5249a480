"""The operations on columns that kernels are written in; only these tell dense from sparse.

Indices are cast to unsigned, which spares Numba's check for negative ones and lets loops vectorise.
"""

import numpy as np
from numba import uintp

from spreg.arrays import Floats
from spreg.solve.engines.native.compiling import helper, kernel
from spreg.solve.engines.native.state import Columns, Screen


@helper
def dot(Z: Columns, j: int, u: Floats) -> float:
    data, indices, indptr, _ = Z
    start, count = uintp(indptr[j]), uintp(indptr[j + 1] - indptr[j])
    total = 0.0
    if len(indices):
        for i in range(count):
            total += data[start + i] * u[uintp(indices[start + i])]
    else:
        for i in range(count):
            total += data[start + i] * u[i]
    return total


@helper
def add(Z: Columns, j: int, amount: float, h: Floats, u: Floats) -> None:
    """u += amount * h * column j, where an empty h stands for ones."""
    data, indices, indptr, _ = Z
    start, count = uintp(indptr[j]), uintp(indptr[j + 1] - indptr[j])
    if len(indices):
        for i in range(count):
            row = uintp(indices[start + i])
            u[row] += amount * data[start + i] * (h[row] if len(h) else 1.0)
    elif len(h):
        for i in range(count):
            u[i] += amount * data[start + i] * h[i]
    else:
        for i in range(count):
            u[i] += amount * data[start + i]


@helper
def clear(Z: Columns, j: int, u: Floats) -> None:
    """Zero the entries of u that column j touches."""
    if len(Z.indices):
        for i in range(Z.indptr[j], Z.indptr[j + 1]):
            u[Z.indices[i]] = 0.0
    else:
        for i in range(len(u)):
            u[i] = 0.0


@kernel
def residual(Z: Columns, h: Floats, base: Floats, b: Floats, u: Floats) -> None:
    """u = base - h * (Z b)."""
    for i in range(len(u)):
        u[i] = base[i]
    for j in range(len(b)):
        if b[j] != 0:
            add(Z, j, -b[j], h, u)


@helper
def track(u: Floats, screen: Screen) -> None:
    """Record that the residual has moved to u, so that old scores still screen.

    Scores are taken not to grow while the residual only shrinks, and to move by a share of the
    most that its turning allows. So a violator can be missed, which the certificate then finds.
    A key of -inf marks a column that is not to be priced, and stays.
    """
    keys, seen, drift, share = screen
    along, square = 0.0, 0.0
    for i in range(len(u)):
        along += u[i] * seen[i]
        square += seen[i] * seen[i]
    shrink = min(max(along / square, 0.0), 1.0) if square > 0 else 0.0
    distance = 0.0
    for i in range(len(u)):
        distance += (u[i] - shrink * seen[i]) ** 2
        seen[i] = u[i]
    if square > 0 and share < np.inf:
        drift[0] += share * np.sqrt(distance)
    else:
        drift[0] = 0.0
        for j in range(len(keys)):
            keys[j] = np.inf if keys[j] > -np.inf else keys[j]
