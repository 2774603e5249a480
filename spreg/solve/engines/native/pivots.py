"""The active-set method's moves: a Newton step that drops columns, and the entry of a new one."""

import numpy as np

from spreg.arrays import Floats
from spreg.solve.engines.native.compiling import helper
from spreg.solve.engines.native.factor import backward, forward, remove
from spreg.solve.engines.native.state import Face, Terms

# A column whose pivot is under this share of its square length lies in the active ones' span.
DEPENDENT = 1e-10
# The screen's key for a column that must be priced, and for an active one, which never is.
UNKNOWN, ACTIVE = np.inf, -np.inf


@helper
def _advance(face: Face, count: int, most: float, terms: Terms, b: Floats) -> tuple[float, int]:
    """Go along `move` for a length of `most` or to the first kink. Returns how far, and whose."""
    active, _, _, side, _, move = face
    l1, _, lower, upper = terms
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
def descend(face: Face, count: int, terms: Terms, b: Floats, keys: Floats) -> int:
    """Newton steps on the active columns, dropping each that reaches a kink. Returns the count."""
    active, R, _, side, y, move = face
    l1 = terms.l1
    while count:
        for a in range(count):
            move[a] = y[a]
        backward(R, count, move)
        length, hit = _advance(face, count, 1.0, terms, b)
        for a in range(count):
            y[a] *= 1 - length
        if hit < 0:
            break
        for a in range(count - 1, -1, -1):
            j = active[a]
            # Newcomers that would start off the wrong way all leave at once.
            if a == hit or (length == 0 and b[j] == 0 and l1[j] > 0 and side[j] * move[a] < 0):
                remove(face, count, a)
                keys[j], count = UNKNOWN, count - 1
    return count


@helper
def admit(
    j: int,
    products: Floats,
    violation: float,
    alone: bool,
    face: Face,
    count: int,
    terms: Terms,
    b: Floats,
    keys: Floats,
) -> tuple[int, bool]:
    """Make column j active. Returns the new count (-1 if stuck), and whether more may follow.

    A column in the span of the active ones can enter only if it is `alone` in its round.
    """
    active, R, gram, side, y, move = face
    direction, square, traded = (1.0 if violation > 0 else -1.0), products[j] + terms.l2[j], False
    side[j], keys[j] = direction if b[j] == 0 else (1.0 if b[j] > 0 else -1.0), UNKNOWN
    while True:
        active[count] = j
        for a in range(count + 1):
            move[a] = products[active[a]]
        for a in range(count + 1 if len(gram) else 0):
            gram[a, count] = move[a]
        forward(R, count, move)
        pivot, left = square, violation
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
            most = abs(violation) / pivot if pivot > 1e-14 * square else np.inf
            length, hit = _advance(face, count + 1, most, terms, b)
            if length == np.inf or hit == count:
                return (count if hit == count else -1), False
            violation = left = violation * max(1 - length / most, 0.0)
            if hit >= 0:
                keys[active[hit]] = UNKNOWN
                remove(face, count, hit)
                count -= 1
                continue
        R[count, count], keys[j] = np.sqrt(pivot), ACTIVE
        y[count] = left / R[count, count]
        return count + 1, not traded
