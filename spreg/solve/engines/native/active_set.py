"""An exact active-set method for the weighted Lasso with ridge terms and bounds.

It minimises Σ h_i (Zb)_i² / 2 - base'Zb + Σ l1_j |b_j| + Σ l2_j b_j² / 2 within the bounds.
"""

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.solve.engines.native.columns import add, clear, dot, track
from spreg.solve.engines.native.compiling import helper, kernel
from spreg.solve.engines.native.factor import forward, refactor
from spreg.solve.engines.native.pivots import ACTIVE, UNKNOWN, admit, descend
from spreg.solve.engines.native.state import Columns, Face, Schedule, Screen, Terms

SOLVED, FULL, STALLED = range(3)
# The Gram entries of this many entering columns come from one pass over the active ones.
BATCH = 6


@helper
def _violators(
    Z: Columns,
    u: Floats,
    terms: Terms,
    b: Floats,
    noise: float,
    screen: Screen,
    waiting: Ints,
    violations: Floats,
) -> int:
    """List in `waiting` the columns that are pulled off their kinks. Returns their number."""
    l1, l2, lower, upper = terms
    norms, keys, drift = Z.norms, screen.keys, screen.drift[0]
    suspects, found = 0, 0
    for j in range(len(b)):
        waiting[suspects] = j
        suspects += keys[j] + norms[j] * drift >= l1[j]
    for i in range(suspects):
        j = waiting[i]
        score = dot(Z, j, u)
        keys[j] = abs(score) - norms[j] * drift if b[j] == 0 else UNKNOWN
        descent = score - l2[j] * b[j]
        up = descent - (l1[j] if b[j] >= 0 else -l1[j]) if b[j] < upper[j] else 0.0
        down = (-l1[j] if b[j] <= 0 else l1[j]) - descent if b[j] > lower[j] else 0.0
        if max(up, down) > 1e-11 * l1[j] + noise * norms[j]:
            waiting[found], violations[j] = j, up if up >= down else -down
            found += 1
    return found


@helper
def _worst_first(waiting: Ints, found: int, wanted: int, violations: Floats, norms: Floats) -> None:
    for i in range(wanted):
        best = i
        for other in range(i + 1, found):
            j, leader = waiting[other], waiting[best]
            if abs(violations[j]) * norms[leader] > abs(violations[leader]) * norms[j]:
                best = other
        waiting[i], waiting[best] = waiting[best], waiting[i]


@helper
def _products(
    Z: Columns, h: Floats, active: Ints, count: int, batch: Ints, scratch: Floats, cross: Floats
) -> None:
    """cross[j, c] <- the Gram entry of batch[c] with each active column j, and of the batch."""
    for c in range(len(batch)):
        add(Z, batch[c], 1.0, h, scratch[c])
    for a in range(count + len(batch)):
        j = active[a] if a < count else batch[a - count]
        for c in range(len(batch)):
            cross[j, c] = dot(Z, j, scratch[c])
    for c in range(len(batch)):
        clear(Z, batch[c], scratch[c])


@helper
def _spread(rows: Floats, row: int, width: int, values: Floats) -> None:
    """One number for each of `width` columns, from rows that may stand for all rows or columns."""
    row = row if len(rows) > 1 else 0
    if rows.shape[1] > 1:
        for j in range(width):
            values[j] = rows[row, j]
    else:
        for j in range(width):
            values[j] = rows[row, 0]
    for j in range(width, len(values)):
        values[j] = 0.0


@kernel
def solve(
    Z: Columns,
    h: Floats,
    base: Floats,
    schedule: Schedule,
    first: int,
    terms: Terms,
    b: Floats,
    u: Floats,
    face: Face,
    count: int,
    screen: Screen,
    noise: float,
    budget: Ints,
) -> tuple[int, int, int]:
    """Solve for each row of the schedule from `first` on, writing its weights into `terms`.

    `b`, its residual `u`, the face (whose factor is for the ridge in `terms`) and the screen are
    updated in place. `noise` is the rounding of the score of a column of length 1. Each row may
    take budget[0] rounds, which another thread may set to 0.
    Returns the number of rows now solved, the number of active columns and the status.
    """
    levels, ridges, width, ends, places, values = schedule
    active, R, gram, side, y, _ = face
    l1, l2, lower, upper = terms
    k, n, capacity, norms, keys = len(b), len(u), len(active), Z.norms, screen.keys
    violations, waiting, scores = np.empty(k), np.empty(k, np.intp), np.empty(capacity)
    scratch, cross = np.zeros((BATCH, n)), np.empty((k, BATCH))
    # Only a bound other than zero can hold a non-zero coefficient outside the active set.
    boxed = False
    for j in range(k):
        boxed |= (0 < abs(lower[j]) < np.inf) | (0 < abs(upper[j]) < np.inf)
        keys[j] = UNKNOWN if keys[j] == ACTIVE else keys[j]
    for a in range(count):
        keys[active[a]], scores[a] = ACTIVE, dot(Z, active[a], u)
    for row in range(first, len(ends) - 1):
        _spread(levels, row, width, l1)
        if len(gram) and (row == first or len(ridges) > 1):
            _spread(ridges, row, width, violations)
            stale = False
            for a in range(count):
                stale |= violations[active[a]] != l2[active[a]]
            _spread(ridges, row, width, l2)
            if stale and not refactor(face, count, l2):
                return row, count, STALLED
        for a in range(count):
            side[active[a]] = 1.0 if b[active[a]] >= 0 else -1.0
        corrections, found, solved = 0, 0, False
        for _ in range(budget[0]):
            if found == 0:
                for a in range(count):
                    j = active[a]
                    y[a] = scores[a] - l2[j] * b[j] - l1[j] * side[j]
                forward(R, count, y)
            count = descend(face, count, terms, b, keys)
            for i in range(n):
                u[i] = base[i]
            for a in range(k if boxed else count):
                j = a if boxed else active[a]
                if b[j] != 0:
                    add(Z, j, -b[j], h, u)
            error, rough = 0.0, False
            for a in range(count):
                j = active[a]
                scores[a] = dot(Z, j, u)
                off = abs(scores[a] - l2[j] * b[j] - l1[j] * side[j])
                rough |= off > 1e-11 * l1[j] + noise * norms[j]
                error = max(error, off / max(norms[j], 1e-300))
            track(u, screen)
            # A duplicate of an active column shows that column's error, and must stay out.
            found = _violators(Z, u, terms, b, noise + 2 * error, screen, waiting, violations)
            corrections += found == 0
            if found == 0 and (not rough or corrections > 2):
                solved = True
                break
            wanted, plain = min(found, 4 + count // 4), True
            _worst_first(waiting, found, wanted, violations, norms)
            for i in range(wanted):
                if budget[0] == 0:
                    return row, count, STALLED
                if count + 1 >= capacity:
                    return row, count, FULL
                if i % BATCH == 0:
                    batch = waiting[i : min(i + BATCH, wanted)]
                    _products(Z, h, active, count, batch, scratch, cross)
                j = waiting[i]
                count, plain = admit(
                    j, cross[:, i % BATCH], violations[j], i == 0, face, count, terms, b, keys
                )
                if count < 0:
                    return row, 0, STALLED
                if not plain:
                    break
        if not solved:
            return row, count, STALLED
        end = ends[row]
        for a in range(k if boxed else count):
            j = a if boxed else active[a]
            places[end], values[end] = j, b[j]
            end += b[j] != 0
        ends[row + 1] = end
    return len(ends) - 1, count, SOLVED
