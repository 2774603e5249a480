"""Anderson extrapolation of coordinate descent (Bertrand and Massias 2021)."""

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.solve.engines.native.columns import add
from spreg.solve.engines.native.compiling import helper
from spreg.solve.engines.native.state import Columns, Partition, Terms

# Sweeps between extrapolations.
DEPTH = 6


@helper
def _weights(history: Floats, size: int, mix: Floats) -> bool:
    """The combination of the last iterates, summing to 1, whose step is shortest."""
    gram = np.empty((DEPTH, DEPTH))
    for r in range(DEPTH):
        mix[r] = 1.0
        for c in range(r + 1):
            total = 0.0
            for i in range(size):
                total += (history[r + 1, i] - history[r, i]) * (history[c + 1, i] - history[c, i])
            gram[r, c] = gram[c, r] = total
        gram[r, r] *= 1 + 1e-12
    for r in range(DEPTH):
        if not gram[r, r] > 0:
            return False
        for other in range(DEPTH):
            if other != r:
                share = gram[other, r] / gram[r, r]
                mix[other] -= share * mix[r]
                for c in range(DEPTH):
                    gram[other, c] -= share * gram[r, c]
    total = 0.0
    for r in range(DEPTH):
        mix[r] /= gram[r, r]
        total += mix[r]
    for r in range(DEPTH):
        mix[r] /= total
    return np.isfinite(total) and total != 0


@helper
def extrapolate(
    Z: Columns,
    h: Floats,
    blocks: Partition,
    work: Ints,
    history: Floats,
    size: int,
    terms: Terms,
    b: Floats,
    u: Floats,
    ahead: Floats,
    change: Floats,
) -> None:
    """Move b and u to where the iterates of the blocks `work` lead, if the objective is lower.

    `ahead` and `change` are working space; `change` is zero before and after.
    """
    members, starts, strength = blocks.members, blocks.starts, blocks.strength
    l1, l2, lower, upper = terms
    mix = np.empty(DEPTH)
    if not _weights(history, size, mix):
        return
    place, gain = 0, 0.0
    for g in work:
        square, fall = 0.0, 0.0
        for i in range(starts[g], starts[g + 1]):
            j, value = members[i], 0.0
            for r in range(DEPTH):
                value += mix[r] * history[r + 1, place]
            place += 1
            crossed = b[j] == 0 or (l1[j] > 0 and value * b[j] < 0)
            ahead[i] = value = min(max(0.0 if crossed else value, lower[j]), upper[j])
            if value != b[j]:
                add(Z, j, value - b[j], h[:0], change)
            # Differences are formed first: near the optimum the objectives agree to all digits.
            drop = (b[j] - value) * (b[j] + value)
            gain += l1[j] * (abs(b[j]) - abs(value)) + l2[j] * drop / 2
            square, fall = square + b[j] ** 2, fall + drop
        if square > 0:
            gain += strength[g] * fall / (np.sqrt(square) + np.sqrt(max(square - fall, 0.0)))
    for i in range(len(u)):
        gain += change[i] * (u[i] - change[i] * (h[i] if len(h) else 1.0) / 2)
    for i in range(len(u)):
        if gain > 0:
            u[i] -= change[i] * (h[i] if len(h) else 1.0)
        change[i] = 0.0
    for g in work[: len(work) if gain > 0 else 0]:
        for i in range(starts[g], starts[g + 1]):
            b[members[i]] = ahead[i]
