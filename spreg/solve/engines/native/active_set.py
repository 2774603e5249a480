"""An exact active-set method for the weighted Lasso with ridge terms and bounds.

It minimises Σ h_i (Zb)_i² / 2 - base'Zb + Σ l1_j |b_j| + Σ l2_j b_j² / 2 within the bounds.
The active columns are those strictly between kinks (zero and the bounds). On them the problem is
a linear system, whose upper Cholesky factor R is updated as columns come and go.
"""

import numpy as np
from numba import uintp

from spreg.arrays import Floats, Ints
from spreg.solve.engines.native.columns import add, dot, track
from spreg.solve.engines.native.compiling import helper, kernel

SOLVED, FULL, STALLED = range(3)
# A column whose pivot is under this share of its square length lies in the active ones' span.
DEPENDENT = 1e-10


@helper
def _forward(R: Floats, count: int, x: Floats) -> None:
    for i in range(uintp(count)):
        value = x[i] / R[i, i]
        x[i] = value
        for j in range(i + uintp(1), uintp(count)):
            x[j] -= value * R[i, j]


@helper
def _backward(R: Floats, count: int, x: Floats) -> None:
    for back in range(count):
        i = uintp(count - 1 - back)
        total = x[i]
        for j in range(i + uintp(1), uintp(count)):
            total -= R[i, j] * x[j]
        x[i] = total / R[i, i]


@helper
def _remove(R: Floats, count: int, place: int, active: Ints, side: Floats, rhs: Floats) -> None:
    """Delete one active column, and restore the triangle by Givens rotations."""
    last = uintp(count - 1)
    for i in range(uintp(count)):
        for j in range(uintp(max(place, np.intp(i) - 1)), last):
            R[i, j] = R[i, j + uintp(1)]
    for i in range(uintp(place), last):
        below = i + uintp(1)
        length = np.sqrt(R[i, i] ** 2 + R[below, i] ** 2)
        cosine, sine = R[i, i] / length, R[below, i] / length
        for j in range(i, last):
            top, bottom = R[i, j], R[below, j]
            R[i, j], R[below, j] = cosine * top + sine * bottom, cosine * bottom - sine * top
        active[i], rhs[i] = active[below], rhs[below]
        side[i] = side[below]


@helper
def _kink(b: float, move: float, side: float, l1: float, lower: float, upper: float) -> float:
    """The next kink of a coefficient that lies on `side` of zero and moves in a direction."""
    bound = upper if move > 0 else lower
    if l1 > 0 and side * move < 0:
        return min(bound, 0.0) if move > 0 else max(bound, 0.0)
    return bound


@helper
def _advance(
    count: int,
    active: Ints,
    side: Floats,
    move: Floats,
    most: float,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    b: Floats,
) -> tuple[float, int]:
    """Go along `move` for a length of `most` or to the first kink. Returns how far, and whose."""
    length, hit, stop = most, -1, 0.0
    for a in range(count):
        j = active[a]
        if move[a] != 0:
            kink = _kink(b[j], move[a], side[a], l1[j], lower[j], upper[j])
            reach = max((kink - b[j]) / move[a], 0.0)
            if reach <= length and reach < np.inf:
                length, hit, stop = reach, a, kink
    if length < np.inf:
        for a in range(count):
            b[active[a]] += length * move[a]
        if hit >= 0:
            b[active[hit]] = stop
    return length, hit


@kernel
def solve(
    data: Floats,
    indices: np.ndarray,
    indptr: Ints,
    norms: Floats,
    h: Floats,
    base: Floats,
    levels: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    noise: float,
    budget: int,
    b: Floats,
    u: Floats,
    R: Floats,
    active: Ints,
    count: int,
    seen: Floats,
    screen: Floats,
    keys: Floats,
    out: Floats,
) -> tuple[int, int, int]:
    """Solve for each row of ℓ1 weights in `levels` in turn, and write the answers in `out`.

    `levels` may have one column for all. `b`, its residual `u`, `R`, `active` and the screen are
    updated in place. `noise` is the rounding of a score of a column of length 1.
    Returns the number of rows solved, the number of active columns and the status.
    """
    k, n, capacity = len(b), len(u), len(active)
    l1, pulls, excesses = np.empty(k), np.empty(k), np.empty(k)
    side, rhs, move = np.empty(capacity), np.empty(capacity), np.empty(capacity)
    scratch, waiting, inside = np.zeros(n), np.empty(k, np.intp), np.zeros(k, np.bool_)
    for a in range(count):
        inside[active[a]] = True
    for row in range(len(out)):
        for j in range(k):
            l1[j] = levels[row, j if levels.shape[1] > 1 else 0]
        for a in range(count):
            j = active[a]
            side[a] = 1.0 if b[j] >= 0 else -1.0
            rhs[a] = dot(data, indices, indptr, j, u) - l2[j] * b[j] - l1[j] * side[a]
        refinements, status = 0, STALLED
        for _ in range(budget):
            # Newton steps on the active columns, dropping each that reaches a kink.
            while count:
                for a in range(count):
                    move[a] = rhs[a]
                _forward(R, count, move)
                _backward(R, count, move)
                length, hit = _advance(count, active, side, move, 1.0, l1, lower, upper, b)
                if hit < 0:
                    break
                for a in range(count):
                    rhs[a] *= 1 - length
                inside[active[hit]], keys[active[hit]] = False, np.inf
                _remove(R, count, hit, active, side, rhs)
                count -= 1
            for i in range(n):
                u[i] = base[i]
            for j in range(k):
                if b[j] != 0:
                    add(data, indices, indptr, j, -b[j], h, u)

            error, rough = 0.0, False
            for a in range(count):
                j = active[a]
                rhs[a] = dot(data, indices, indptr, j, u) - l2[j] * b[j] - l1[j] * side[a]
                rough |= abs(rhs[a]) > 1e-11 * l1[j] + noise * norms[j]
                error = max(error, abs(rhs[a]) / max(norms[j], 1e-300))
            track(u, seen, screen, keys)
            drift, found = screen[0], 0
            for j in range(k):
                if keys[j] + norms[j] * drift < l1[j] or inside[j]:
                    continue
                score = dot(data, indices, indptr, j, u)
                keys[j] = abs(score) - norms[j] * drift if b[j] == 0 else np.inf
                pull = score - l2[j] * b[j]
                outward = b[j] == 0 or (b[j] > 0) == (pull > 0)
                up = pull - (l1[j] if b[j] >= 0 else -l1[j]) if b[j] < upper[j] else 0.0
                down = (-l1[j] if b[j] <= 0 else l1[j]) - pull if b[j] > lower[j] else 0.0
                excess = max(up, down)
                # A duplicate of an active column shows that column's error, and no more.
                if excess > 1e-11 * l1[j] * outward + (noise + 2 * error) * norms[j]:
                    pulls[j] = up if up >= down else -down
                    waiting[found], excesses[found] = j, excess / max(norms[j], 1e-300)
                    found += 1
            if found == 0:
                refinements += 1
                if not rough or refinements > 2:
                    status = SOLVED
                    break

            for admitted in range(min(found, 4 + count // 4)):
                best = 0
                for i in range(found):
                    best = i if excesses[i] > excesses[best] else best
                j, excesses[best] = waiting[best], -1.0
                if count == capacity:
                    return row, count, FULL
                direction = 1.0 if pulls[j] > 0 else -1.0
                own_side = direction if b[j] == 0 else (1.0 if b[j] > 0 else -1.0)
                add(data, indices, indptr, j, 1.0, h, scratch)
                square = dot(data, indices, indptr, j, scratch) + l2[j]
                while True:
                    for a in range(count):
                        move[a] = dot(data, indices, indptr, active[a], scratch)
                    _forward(R, count, move)
                    pivot = square
                    for a in range(count):
                        pivot -= move[a] * move[a]
                        R[a, count] = move[a]
                    active[count], side[count], rhs[count] = j, own_side, pulls[j]
                    enters = pivot > DEPENDENT * square
                    if enters or admitted:
                        break
                    # Trading it for active columns leaves the fit alone and lowers the penalty.
                    _backward(R, count, move)
                    for a in range(count):
                        move[a] *= -direction
                    move[count] = direction
                    most = abs(pulls[j]) / pivot if pivot > 1e-14 * square else np.inf
                    length, hit = _advance(count + 1, active, side, move, most, l1, lower, upper, b)
                    if length == np.inf:
                        return row, count, STALLED
                    pulls[j] *= max(1 - length / most, 0.0)
                    rhs[count], enters = pulls[j], hit < 0
                    if hit < 0 or hit == count:
                        break
                    inside[active[hit]], keys[active[hit]] = False, np.inf
                    _remove(R, count, hit, active, side, rhs)
                    count -= 1
                if len(indices):
                    for i in range(indptr[j], indptr[j + 1]):
                        scratch[indices[i]] = 0.0
                else:
                    for i in range(n):
                        scratch[i] = 0.0
                keys[j] = np.inf
                if enters:
                    R[count, count], inside[j] = np.sqrt(pivot), True
                    count += 1
                if not enters or pivot <= DEPENDENT * square:
                    break
        for j in range(k):
            out[row, j] = b[j]
        if status != SOLVED:
            return row, count, status
    return len(out), count, SOLVED
