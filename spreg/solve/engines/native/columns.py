"""The operations on columns that kernels are written in; only these tell dense from sparse.

Columns come as (data, indices, indptr), with `indices` empty if they are dense. Indices are cast
to unsigned, which spares Numba's check for negative ones and lets the loops vectorise.
"""

import numpy as np
from numba import uintp

from spreg.arrays import Floats, Ints
from spreg.solve.engines.native.compiling import helper, kernel


@helper
def dot(data: Floats, indices: np.ndarray, indptr: Ints, j: int, u: Floats) -> float:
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
def add(
    data: Floats, indices: np.ndarray, indptr: Ints, j: int, amount: float, h: Floats, u: Floats
) -> None:
    """u += amount * h * column j, where an empty h stands for ones."""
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
def clear(indices: np.ndarray, indptr: Ints, j: int, u: Floats) -> None:
    """Zero the entries of u that column j touches."""
    if len(indices):
        for i in range(indptr[j], indptr[j + 1]):
            u[indices[i]] = 0.0
    else:
        for i in range(len(u)):
            u[i] = 0.0


@kernel
def residual(
    data: Floats, indices: np.ndarray, indptr: Ints, h: Floats, base: Floats, b: Floats, u: Floats
) -> None:
    """u = base - h * (Z b)."""
    for i in range(len(u)):
        u[i] = base[i]
    for j in range(len(b)):
        if b[j] != 0:
            add(data, indices, indptr, j, -b[j], h, u)


@helper
def track(u: Floats, seen: Floats, screen: Floats, keys: Floats) -> None:
    """Record that the residual has moved from `seen` to u, so that old scores still screen.

    Scores are taken not to grow while the residual only shrinks, and to move by a share,
    screen[1], of the most that its turning allows. screen[0] sums those moves, so that
    keys[j] + |z_j| * screen[0] is an estimate from above of column j's score. It can miss a
    violator, which the certificate then finds. An infinite share turns the screen off.
    A key of -inf marks a column that is not to be priced, and stays.
    """
    along, square = 0.0, 0.0
    for i in range(len(u)):
        along += u[i] * seen[i]
        square += seen[i] * seen[i]
    shrink = min(max(along / square, 0.0), 1.0) if square > 0 else 0.0
    distance = 0.0
    for i in range(len(u)):
        distance += (u[i] - shrink * seen[i]) ** 2
        seen[i] = u[i]
    if square > 0 and screen[1] < np.inf:
        screen[0] += screen[1] * np.sqrt(distance)
    else:
        screen[0] = 0.0
        for j in range(len(keys)):
            keys[j] = np.inf if keys[j] > -np.inf else keys[j]
