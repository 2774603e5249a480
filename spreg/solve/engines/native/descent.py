"""Block coordinate descent with Anderson extrapolation, for groups and for very large supports.

The objective is the active-set method's, plus Σ strength_G |b_G|. A column in no group is a
block of its own.
"""

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.solve.engines.native.anderson import DEPTH, extrapolate
from spreg.solve.engines.native.columns import add, clear, dot, track
from spreg.solve.engines.native.compiling import helper, kernel
from spreg.solve.engines.native.state import Columns, Partition, Screen, Terms

# A visit to a block takes up to this many steps on its Gram matrix, which cost no pass over rows.
INNER_STEPS = 2
PRICE, SWEEP, CHECK = range(3)


@helper
def _learn_block(Z: Columns, h: Floats, block: Ints, gram: Floats, scratch: Floats) -> float:
    """Fill in a block's Gram matrix, unless `gram` is empty. Returns about its norm."""
    size = len(block)
    for i in range(size if len(gram) else 0):
        add(Z, block[i], 1.0, h, scratch)
        for other in range(i + 1):
            gram[i * size + other] = gram[other * size + i] = dot(Z, block[other], scratch)
        clear(Z, block[i], scratch)
    vector, image, value = np.empty(size), np.empty(size), 0.0
    for i in range(size):
        vector[i] = 1 + 0.7 * np.sin(2.4 * i)
    for _ in range(1 if size == 1 else 10):
        for i in range(0 if len(gram) else size):
            add(Z, block[i], vector[i], h, scratch)
        before, after = 0.0, 0.0
        for i in range(size):
            image[i] = 0.0 if len(gram) else dot(Z, block[i], scratch)
            for other in range(size if len(gram) else 0):
                image[i] += gram[i * size + other] * vector[other]
            before, after = before + vector[i] ** 2, after + image[i] ** 2
        for i in range(0 if len(gram) else size):
            clear(Z, block[i], scratch)
        if after == 0:
            return 0.0
        value = np.sqrt(after / before)
        for i in range(size):
            vector[i] = image[i] / np.sqrt(after)
    return value


@helper
def _prox(blocks: Partition, g: int, stiffness: float, terms: Terms, w: Floats) -> float:
    """Replace a block's entries of w by their prox. Returns their norm after thresholding."""
    members, first, last, strength = (
        blocks.members,
        blocks.starts[g],
        blocks.starts[g + 1],
        blocks.strength[g],
    )
    l1, _, lower, upper = terms
    square, step = 0.0, 1 / stiffness
    for i in range(first, last):
        j = members[i]
        w[i] = min(max(w[i] - min(max(w[i], -step * l1[j]), step * l1[j]), lower[j]), upper[j])
        square += w[i] ** 2
    if strength == 0:
        return stiffness * abs(w[first])
    length = stiffness * np.sqrt(square)
    kept = 1 - strength / length if length > strength else 0.0
    for i in range(first, last):
        w[i] *= kept
    return length


@helper
def _improve(
    blocks: Partition,
    g: int,
    stiffness: float,
    terms: Terms,
    b: Floats,
    scores: Floats,
    w: Floats,
    spare: Floats,
) -> None:
    """Go on from the step w towards the block's own minimum, by accelerated gradient steps."""
    members, grams, l2 = blocks.members, blocks.grams, terms.l2
    first, corner = blocks.starts[g], blocks.corners[g]
    size, step = blocks.starts[g + 1] - first, 1 / stiffness
    for i in range(size):
        spare[0, i] = w[first + i]
    for count in range(INNER_STEPS):
        momentum = count / (count + 3)
        for i in range(size):
            ahead = w[first + i] + momentum * (w[first + i] - spare[0, i])
            spare[0, i], spare[1, i] = w[first + i], ahead - b[members[first + i]]
        for i in range(size):
            j, bend = members[first + i], 0.0
            for other in range(size):
                bend += grams[corner + i * size + other] * spare[1, other]
            w[first + i] = (
                b[j] + spare[1, i] + step * (scores[first + i] - bend - l2[j] * spare[1, i])
            )
        _prox(blocks, g, stiffness, terms, w)


@kernel
def solve(
    Z: Columns,
    h: Floats,
    blocks: Partition,
    terms: Terms,
    b: Floats,
    u: Floats,
    screen: Screen,
    tol: float,
    noise: float,
    budget: Ints,
) -> int:
    """Sweep until each block's KKT residual is under tol x its threshold + noise x its length.

    `b`, its residual `u` and the screen are updated in place. Returns the number of sweeps, or -1
    if budget[0], which another thread may set to 0, did not suffice.
    """
    members, starts, strength, norms, curvatures, corners, grams = blocks
    l1, l2, keys, drift = terms.l1, terms.l2, screen.keys, screen.drift
    total, k = len(norms), len(b)
    work, listed, threshold = np.empty(total, np.intp), np.zeros(total, np.bool_), np.empty(total)
    w, scores, spare, history = np.empty(k), np.empty(k), np.empty((2, k)), np.empty((DEPTH + 1, k))
    scratch, count, sweeps, stored, turn, aim = np.zeros(len(u)), 0, 0, 0, PRICE, 1.0
    for g in range(total):
        least = np.inf
        for i in range(starts[g], starts[g + 1]):
            least = min(least, l1[members[i]])
            listed[g] |= b[members[i]] != 0
        threshold[g], work[count] = strength[g] + least, g
        count += listed[g]
    for g in range(0 if count else total):
        # Unpenalised blocks are fitted first, so that at lam_max no other enters on the way.
        if threshold[g] == 0:
            work[count], listed[g], turn = g, True, SWEEP
            count += 1
    while sweeps < budget[0]:
        if turn == PRICE:
            track(u, screen)
        worst, before = 0.0, count
        for place in range(total if turn == PRICE else before):
            g = place if turn == PRICE else work[place]
            if turn == PRICE and (listed[g] or keys[g] + norms[g] * drift[0] < threshold[g]):
                continue
            first, last = starts[g], starts[g + 1]
            if turn != PRICE and curvatures[g] < 0:
                gram = grams[corners[g] : corners[g + 1]]
                curvatures[g] = _learn_block(Z, h, members[first:last], gram, scratch)
            ridge, within = 0.0, 0.0
            for i in range(first, last):
                j = members[i]
                scores[i] = dot(Z, j, u) - l2[j] * b[j]
                ridge, within = max(ridge, l2[j]), max(within, min(abs(scores[i]), l1[j]))
            stiffness = (
                curvatures[g] + ridge if turn != PRICE and curvatures[g] + ridge > 0 else 1.0
            )
            for i in range(first, last):
                w[i] = b[members[i]] + scores[i] / stiffness
            length = _prox(blocks, g, stiffness, terms, w)
            change = 0.0
            for i in range(first, last):
                change += (w[i] - b[members[i]]) ** 2
            excess = stiffness * np.sqrt(change) / (tol * threshold[g] + noise * norms[g] + 1e-300)
            worst = max(worst, excess)
            if turn == PRICE:
                keys[g] = length + within - norms[g] * drift[0] if excess <= 1 else np.inf
                if excess > 1:
                    work[count], listed[g] = g, True
                    count += 1
            elif turn == SWEEP and change > 0:
                if corners[g + 1] - corners[g] > 1:
                    _improve(blocks, g, stiffness, terms, b, scores, w, spare)
                for i in range(first, last):
                    j = members[i]
                    if w[i] != b[j]:
                        add(Z, j, b[j] - w[i], h, u)
                        b[j] = w[i]

        if turn == PRICE:
            # New blocks first get a rough solve, since more may follow them.
            turn, aim, stored = (
                (SWEEP, max(1.0, 0.01 * worst), 0) if count > before else (CHECK, aim, stored)
            )
        elif turn == CHECK:
            if worst <= 1:
                return sweeps
            turn, aim = SWEEP, max(1.0, 0.003 * worst) if worst > 10 else min(aim, 1.0) / 2
        else:
            sweeps, size = sweeps + 1, 0
            for place in range(count):
                for i in range(starts[work[place]], starts[work[place] + 1]):
                    history[stored, size] = b[members[i]]
                    size += 1
            stored, turn = (stored + 1) % (DEPTH + 1), PRICE if worst <= aim else SWEEP
            if stored == 0:
                extrapolate(Z, h, blocks, work[:count], history, size, terms, b, u, w, scratch)
    return -1
