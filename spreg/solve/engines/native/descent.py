"""Block coordinate descent with Anderson extrapolation, for groups and for very large supports.

The objective is the active-set method's, plus Σ strength_G |b_G|. A column in no group is a
block of its own. Block g has the columns members[starts[g]:starts[g + 1]].
"""

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.solve.engines.native.columns import add, clear, dot, track
from spreg.solve.engines.native.compiling import helper, kernel

# Sweeps between extrapolations.
DEPTH = 6


@helper
def _curvature(
    data: Floats, indices: np.ndarray, indptr: Ints, h: Floats, block: Ints, scratch: Floats
) -> float:
    """The largest eigenvalue of a block's Gram matrix, nearly, by power iteration."""
    vector, value = np.empty(len(block)), 0.0
    for i in range(len(block)):
        vector[i] = 1 + 0.7 * np.sin(2.4 * i)
    for _ in range(1 if len(block) == 1 else 8):
        for i in range(len(block)):
            add(data, indices, indptr, block[i], vector[i], h, scratch)
        before, after = 0.0, 0.0
        for i in range(len(block)):
            before += vector[i] ** 2
            vector[i] = dot(data, indices, indptr, block[i], scratch)
            after += vector[i] ** 2
        for j in block:
            clear(indices, indptr, j, scratch)
        if after == 0:
            return 0.0
        value = np.sqrt(after / before)
        for i in range(len(block)):
            vector[i] /= np.sqrt(after)
    return value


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


@kernel
def solve(
    data: Floats,
    indices: np.ndarray,
    indptr: Ints,
    h: Floats,
    members: Ints,
    starts: Ints,
    norms: Floats,
    curvatures: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    strength: Floats,
    tol: float,
    noise: float,
    budget: int,
    b: Floats,
    u: Floats,
    seen: Floats,
    screen: Floats,
    keys: Floats,
) -> int:
    """Sweep until each block's KKT residual is under tol x its threshold + noise x its length.

    `b`, its residual `u` and the screen are updated in place. `curvatures` is filled in as blocks
    are first used; a negative entry is unknown. Returns the number of sweeps, or -1 if `budget`
    did not suffice.
    """
    blocks, n = len(starts) - 1, len(u)
    work, listed = np.empty(blocks, np.intp), np.zeros(blocks, np.bool_)
    proposal, history = np.empty(len(b)), np.empty((DEPTH + 1, len(b)))
    scratch, mix, threshold = np.zeros(n), np.empty(DEPTH), np.empty(blocks)
    count, sweeps, stored = 0, 0, 0
    for g in range(blocks):
        least = np.inf
        for i in range(starts[g], starts[g + 1]):
            least = min(least, l1[members[i]])
            listed[g] |= b[members[i]] != 0
        threshold[g] = strength[g] + least
        if listed[g]:
            work[count] = g
            count += 1
    # Three kinds of turn: 0 prices the zero blocks, 1 sweeps, 2 checks without moving.
    turn, aim = 0, 1.0
    if count == 0:
        # Unpenalised blocks are fitted first, so that at lam_max no other enters on the way.
        for g in range(blocks):
            if threshold[g] == 0:
                work[count], listed[g], turn = g, True, 1
                count += 1
    while sweeps < budget:
        if turn == 0:
            track(u, seen, screen, keys)
        worst, before = 0.0, count
        for place in range(blocks if turn == 0 else before):
            g = place if turn == 0 else work[place]
            if turn == 0 and (listed[g] or keys[g] + norms[g] * screen[0] < threshold[g]):
                continue
            first, last = starts[g], starts[g + 1]
            if turn and curvatures[g] < 0:
                curvatures[g] = _curvature(data, indices, indptr, h, members[first:last], scratch)
            ridge = 0.0
            for i in range(first, last):
                ridge = max(ridge, l2[members[i]])
            stiffness = curvatures[g] + ridge if turn else 1.0
            stiffness = stiffness if stiffness > 0 else 1.0
            square, within = 0.0, 0.0
            for i in range(first, last):
                j = members[i]
                w = stiffness * b[j] + dot(data, indices, indptr, j, u) - l2[j] * b[j]
                taken = min(max(w, -l1[j]), l1[j])
                proposal[i] = min(max((w - taken) / stiffness, lower[j]), upper[j])
                square += proposal[i] ** 2
                within = max(within, abs(taken))
            length = stiffness * np.sqrt(square)
            kept = 1 - strength[g] / length if length > strength[g] else 0.0
            change = 0.0
            for i in range(first, last):
                j = members[i]
                step = kept * proposal[i] - b[j]
                change += step * step
                if turn == 1 and step != 0:
                    add(data, indices, indptr, j, -step, h, u)
                    b[j] = kept * proposal[i]
            excess = stiffness * np.sqrt(change) / (tol * threshold[g] + noise * norms[g] + 1e-300)
            if turn == 0:
                near = length + min(within, threshold[g] - strength[g] + within * (length == 0))
                keys[g] = near - norms[g] * screen[0] if excess <= 1 else np.inf
                if excess > 1:
                    work[count], listed[g] = g, True
                    count += 1
            worst = max(worst, excess)

        if turn == 0:
            priced = count == before
            # New blocks first get a rough solve, since more may follow them.
            turn, aim, stored = (2, 1.0, 0) if priced else (1, max(1.0, 0.01 * worst), 0)
            continue
        if turn == 2:
            if worst <= 1:
                return sweeps
            turn, aim = 1, min(aim, 1.0) * 0.5
            continue
        sweeps += 1
        if worst <= aim:
            turn = 0
            continue
        size = 0
        for place in range(count):
            for i in range(starts[work[place]], starts[work[place] + 1]):
                history[stored, size] = b[members[i]]
                size += 1
        stored += 1
        if stored <= DEPTH:
            continue
        stored = 0
        if not _weights(history, size, mix):
            continue
        # Try the extrapolation: `scratch` takes its change in Zb, `gain` its fall in objective.
        size, gain = 0, 0.0
        for place in range(count):
            g = work[place]
            old, new = 0.0, 0.0
            for i in range(starts[g], starts[g + 1]):
                j, value = members[i], 0.0
                for r in range(DEPTH):
                    value += mix[r] * history[r + 1, size]
                size += 1
                crossed = b[j] == 0 or (l1[j] > 0 and value * b[j] < 0)
                value = min(max(0.0 if crossed else value, lower[j]), upper[j])
                proposal[i] = value
                if value != b[j]:
                    add(data, indices, indptr, j, value - b[j], h[:0], scratch)
                gain += (
                    l1[j] * (abs(b[j]) - abs(value)) + l2[j] * (b[j] - value) * (b[j] + value) / 2
                )
                old, new = old + b[j] ** 2, new + (b[j] - value) * (b[j] + value)
            if old > 0:
                gain += strength[g] * new / (np.sqrt(old) + np.sqrt(max(old - new, 0.0)))
        for i in range(n):
            gain += scratch[i] * (u[i] - scratch[i] * (h[i] if len(h) else 1.0) / 2)
        for i in range(n):
            u[i] -= scratch[i] * (h[i] if len(h) else 1.0) * (gain > 0)
            scratch[i] = 0.0
        if gain > 0:
            for place in range(count):
                for i in range(starts[work[place]], starts[work[place] + 1]):
                    b[members[i]] = proposal[i]
    return -1
