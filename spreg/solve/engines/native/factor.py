"""An upper Cholesky factor R of the active columns' Gram matrix, in its first `count` rows.

Rows are contiguous, and every inner loop runs along one.
"""

import numpy as np
from numba import uintp

from spreg.arrays import Floats
from spreg.solve.engines.native.compiling import helper
from spreg.solve.engines.native.state import Face


@helper
def forward(R: Floats, count: int, x: Floats) -> None:
    """x <- inverse(R') x."""
    end, i = uintp(count), uintp(0)
    # Two rows at a time halve the writes.
    while i + uintp(1) < end:
        below = i + uintp(1)
        first = x[i] / R[i, i]
        second = (x[below] - first * R[i, below]) / R[below, below]
        x[i], x[below] = first, second
        i += uintp(2)
        for j in range(i, end):
            x[j] -= first * R[below - uintp(1), j] + second * R[below, j]
    if i < end:
        x[i] /= R[i, i]


@helper
def backward(R: Floats, count: int, x: Floats) -> None:
    """x <- inverse(R) x."""
    for back in range(count):
        i = uintp(count - 1 - back)
        total = x[i]
        for j in range(i + uintp(1), uintp(count)):
            total -= R[i, j] * x[j]
        x[i] = total / R[i, i]


@helper
def remove(face: Face, count: int, place: int) -> None:
    """Delete one column, restoring the triangle by Givens rotations, which turn y too.

    `gram`, the upper triangle that R factorises less any ridge, follows unless it is empty.
    """
    active, R, gram, _, y, _ = face
    last, gap, one = uintp(count - 1), uintp(place), uintp(1)
    for i in range(uintp(count) if gap < last else uintp(0)):
        for j in range(gap if i <= gap else i - one, last):
            R[i, j] = R[i, j + one]
    for i in range(last if len(gram) and gap < last else uintp(0)):
        source = i if i < gap else i + one
        for j in range(max(gap, i), last):
            gram[i, j] = gram[source, j + one]
    for i in range(gap, last):
        below = i + one
        length = np.sqrt(R[i, i] ** 2 + R[below, i] ** 2)
        cosine, sine = R[i, i] / length, R[below, i] / length
        for j in range(i, last):
            top, bottom = R[i, j], R[below, j]
            R[i, j], R[below, j] = cosine * top + sine * bottom, cosine * bottom - sine * top
        y[i], y[below] = cosine * y[i] + sine * y[below], cosine * y[below] - sine * y[i]
        active[i] = active[below]


@helper
def refactor(face: Face, count: int, ridge: Floats) -> bool:
    """Factorise `gram` plus a new ridge. Returns False if that is singular."""
    active, R, gram = face.active, face.R, face.gram
    end, one = uintp(count), uintp(1)
    for i in range(end):
        for j in range(i, end):
            R[i, j] = gram[i, j]
        R[i, i] += ridge[active[i]]
    # Four finished rows at a time are taken off all the later ones.
    for top in range(0, count, 4):
        p = uintp(top)
        stop = min(p + uintp(4), end)
        for i in range(p, stop):
            for above in range(p, i):
                share = R[above, i]
                for j in range(i, end):
                    R[i, j] -= share * R[above, j]
            if not R[i, i] > 1e-13 * gram[i, i]:
                return False
            scale = 1 / np.sqrt(R[i, i])
            for j in range(i, end):
                R[i, j] *= scale
        q, r, s = p + one, p + uintp(2), p + uintp(3)
        for i in range(stop, end):
            a, b, c, d = R[p, i], R[q, i], R[r, i], R[s, i]
            for j in range(i, end):
                R[i, j] -= a * R[p, j] + b * R[q, j] + c * R[r, j] + d * R[s, j]
    return True
