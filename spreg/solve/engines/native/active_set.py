"""An exact active-set method for the weighted Lasso with ridge terms and bounds.

It minimises Σ h_i (Zb)_i² / 2 - base'Zb + Σ l1_j |b_j| + Σ l2_j b_j² / 2 within the bounds.
The active columns are those strictly between kinks (zero and the bounds), and `side` says on
which side of zero each is. On them the problem is a linear system with the factor R. `y` is
inverse(R') times its right-hand side, so that a Newton step costs one triangular solve.
"""

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.solve.engines.native.columns import add, clear, dot, track
from spreg.solve.engines.native.compiling import helper, kernel
from spreg.solve.engines.native.factor import backward, forward, refactor, remove

SOLVED, FULL, STALLED = range(3)
# A column whose pivot is under this share of its square length lies in the active ones' span.
DEPENDENT = 1e-10
# The Gram entries of this many entering columns come from one pass over the active ones.
BATCH = 6
# The screen's key for a column that must be priced, and for an active one, which never is.
UNKNOWN, ACTIVE = np.inf, -np.inf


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
            kink = upper[j] if move[a] > 0 else lower[j]
            if l1[j] > 0 and side[j] * move[a] < 0:
                kink = min(kink, 0.0) if move[a] > 0 else max(kink, 0.0)
            reach = max((kink - b[j]) / move[a], 0.0)
            if reach <= length and reach < np.inf:
                length, hit, stop = reach, a, kink
    if length < np.inf:
        for a in range(count):
            b[active[a]] += length * move[a]
        if hit >= 0:
            b[active[hit]] = stop
    return length, hit


@helper
def _descend(
    R: Floats,
    gram: Floats,
    count: int,
    active: Ints,
    side: Floats,
    y: Floats,
    move: Floats,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    b: Floats,
    keys: Floats,
) -> int:
    """Newton steps on the active columns, dropping each that reaches a kink. Returns the count."""
    while count:
        for a in range(count):
            move[a] = y[a]
        backward(R, count, move)
        length, hit = _advance(count, active, side, move, 1.0, l1, lower, upper, b)
        for a in range(count):
            y[a] *= 1 - length
        if hit < 0:
            break
        for a in range(count - 1, -1, -1):
            j = active[a]
            # Newcomers that would start off the wrong way all leave at once.
            if a == hit or (length == 0 and b[j] == 0 and l1[j] > 0 and side[j] * move[a] < 0):
                remove(R, gram, count, a, active, y)
                keys[j], count = UNKNOWN, count - 1
    return count


@helper
def _violators(
    data: Floats,
    indices: np.ndarray,
    indptr: Ints,
    norms: Floats,
    u: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    b: Floats,
    noise: float,
    drift: float,
    keys: Floats,
    waiting: Ints,
    pulls: Floats,
) -> int:
    """List in `waiting` the columns that are pulled off their kinks. Returns their number."""
    suspects, found = 0, 0
    for j in range(len(b)):
        waiting[suspects] = j
        suspects += keys[j] + norms[j] * drift >= l1[j]
    for i in range(suspects):
        j = waiting[i]
        score = dot(data, indices, indptr, j, u)
        keys[j] = abs(score) - norms[j] * drift if b[j] == 0 else UNKNOWN
        pull = score - l2[j] * b[j]
        up = pull - (l1[j] if b[j] >= 0 else -l1[j]) if b[j] < upper[j] else 0.0
        down = (-l1[j] if b[j] <= 0 else l1[j]) - pull if b[j] > lower[j] else 0.0
        if max(up, down) > 1e-11 * l1[j] + noise * norms[j]:
            waiting[found], pulls[j] = j, up if up >= down else -down
            found += 1
    return found


@helper
def _worst_first(waiting: Ints, found: int, wanted: int, pulls: Floats, norms: Floats) -> None:
    for i in range(wanted):
        best = i
        for other in range(i + 1, found):
            j, leader = waiting[other], waiting[best]
            if abs(pulls[j]) * norms[leader] > abs(pulls[leader]) * norms[j]:
                best = other
        waiting[i], waiting[best] = waiting[best], waiting[i]


@helper
def _products(
    data: Floats,
    indices: np.ndarray,
    indptr: Ints,
    h: Floats,
    active: Ints,
    count: int,
    batch: Ints,
    scratch: Floats,
    cross: Floats,
) -> None:
    """cross[j, c] <- the Gram entry of batch[c] with each active column j, and of the batch."""
    for c in range(len(batch)):
        add(data, indices, indptr, batch[c], 1.0, h, scratch[c])
    for a in range(count + len(batch)):
        j = active[a] if a < count else batch[a - count]
        for c in range(len(batch)):
            cross[j, c] = dot(data, indices, indptr, j, scratch[c])
    for c in range(len(batch)):
        clear(indices, indptr, batch[c], scratch[c])


@helper
def _admit(
    j: int,
    products: Floats,
    pull: float,
    alone: bool,
    R: Floats,
    gram: Floats,
    count: int,
    active: Ints,
    side: Floats,
    y: Floats,
    move: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    b: Floats,
    keys: Floats,
) -> tuple[int, bool]:
    """Make column j active. Returns the new count (-1 if stuck), and whether more may follow.

    A column in the span of the active ones can enter only if it is `alone` in its round.
    """
    direction, square, traded = (1.0 if pull > 0 else -1.0), products[j] + l2[j], False
    side[j], keys[j] = direction if b[j] == 0 else (1.0 if b[j] > 0 else -1.0), UNKNOWN
    while True:
        active[count] = j
        for a in range(count + 1):
            move[a] = products[active[a]]
        for a in range(count + 1 if len(gram) else 0):
            gram[a, count] = move[a]
        forward(R, count, move)
        pivot, left = square, pull
        for a in range(count):
            pivot, left = pivot - move[a] * move[a], left - move[a] * y[a]
            R[a, count] = move[a]
        if pivot <= DEPENDENT * square:
            if not alone:
                return count, False
            # Trading it for active columns leaves the fit alone and lowers the penalty.
            backward(R, count, move)
            for a in range(count):
                move[a] *= -direction
            move[count], traded = direction, True
            most = abs(pull) / pivot if pivot > 1e-14 * square else np.inf
            length, hit = _advance(count + 1, active, side, move, most, l1, lower, upper, b)
            if length == np.inf or hit == count:
                return (count if hit == count else -1), False
            pull = left = pull * max(1 - length / most, 0.0)
            if hit >= 0:
                keys[active[hit]] = UNKNOWN
                remove(R, gram, count, hit, active, y)
                count -= 1
                continue
        R[count, count], keys[j] = np.sqrt(pivot), ACTIVE
        y[count] = left / R[count, count]
        return count + 1, not traded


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
    data: Floats,
    indices: np.ndarray,
    indptr: Ints,
    norms: Floats,
    h: Floats,
    base: Floats,
    levels: Floats,
    ridges: Floats,
    width: int,
    lower: Floats,
    upper: Floats,
    noise: float,
    budget: int,
    b: Floats,
    u: Floats,
    R: Floats,
    gram: Floats,
    l2: Floats,
    active: Ints,
    count: int,
    seen: Floats,
    screen: Floats,
    keys: Floats,
    first: int,
    ends: Ints,
    places: Ints,
    values: Floats,
) -> tuple[int, int, int]:
    """Solve for each row of ℓ1 weights `levels` and ridge weights `ridges`, from row `first` on.

    Columns from `width` on are unpenalised. `noise` is the rounding of a score of a column of
    length 1. `b`, its residual `u`, the factor (which is for the ridge `l2`) and the screen are
    updated in place. The answers are written as compressed rows: `ends`, `places`, `values`.
    Returns the number of rows now solved, the number of active columns and the status.
    """
    k, n, capacity = len(b), len(u), len(active)
    l1, side, pulls, waiting = np.empty(k), np.empty(k), np.empty(k), np.empty(k, np.intp)
    y, move, scores = np.empty(capacity), np.empty(capacity), np.empty(capacity)
    scratch, cross = np.zeros((BATCH, n)), np.empty((k, BATCH))
    # Only a bound other than zero can hold a non-zero coefficient outside the active set.
    boxed = False
    for j in range(k):
        boxed |= (0 < abs(lower[j]) < np.inf) | (0 < abs(upper[j]) < np.inf)
        keys[j] = UNKNOWN if keys[j] == ACTIVE else keys[j]
    for a in range(count):
        keys[active[a]], scores[a] = ACTIVE, dot(data, indices, indptr, active[a], u)
    for row in range(first, len(ends) - 1):
        _spread(levels, row, width, l1)
        if len(gram) and (row == first or len(ridges) > 1):
            _spread(ridges, row, width, pulls)
            stale = False
            for a in range(count):
                stale |= pulls[active[a]] != l2[active[a]]
            _spread(ridges, row, width, l2)
            if stale and not refactor(R, gram, count, active, l2):
                return row, count, STALLED
        for a in range(count):
            side[active[a]] = 1.0 if b[active[a]] >= 0 else -1.0
        corrections, found, solved = 0, 0, False
        for _ in range(budget):
            if found == 0:
                for a in range(count):
                    j = active[a]
                    y[a] = scores[a] - l2[j] * b[j] - l1[j] * side[j]
                forward(R, count, y)
            count = _descend(R, gram, count, active, side, y, move, l1, lower, upper, b, keys)
            for i in range(n):
                u[i] = base[i]
            for a in range(k if boxed else count):
                j = a if boxed else active[a]
                if b[j] != 0:
                    add(data, indices, indptr, j, -b[j], h, u)
            error, rough = 0.0, False
            for a in range(count):
                j = active[a]
                scores[a] = dot(data, indices, indptr, j, u)
                off = abs(scores[a] - l2[j] * b[j] - l1[j] * side[j])
                rough |= off > 1e-11 * l1[j] + noise * norms[j]
                error = max(error, off / max(norms[j], 1e-300))
            track(u, seen, screen, keys)
            # A duplicate of an active column shows that column's error, and must stay out.
            found = _violators(
                data,
                indices,
                indptr,
                norms,
                u,
                l1,
                l2,
                lower,
                upper,
                b,
                noise + 2 * error,
                screen[0],
                keys,
                waiting,
                pulls,
            )
            corrections += found == 0
            if found == 0 and (not rough or corrections > 2):
                solved = True
                break
            wanted, plain = min(found, 4 + count // 4), True
            _worst_first(waiting, found, wanted, pulls, norms)
            for i in range(wanted):
                if count + 1 >= capacity:
                    return row, count, FULL
                if i % BATCH == 0:
                    batch = waiting[i : min(i + BATCH, wanted)]
                    _products(data, indices, indptr, h, active, count, batch, scratch, cross)
                j = waiting[i]
                count, plain = _admit(
                    j,
                    cross[:, i % BATCH],
                    pulls[j],
                    i == 0,
                    R,
                    gram,
                    count,
                    active,
                    side,
                    y,
                    move,
                    l1,
                    l2,
                    lower,
                    upper,
                    b,
                    keys,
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
