"""Newton's method in the rows, for ridge and elastic-net fits with more non-zeros than rows.

With a ridge, each coefficient is a function of its score: b = shrink(Z'u) / l2. What remains is
the equation u = base - h * (Zb) in the n residuals, which is piecewise linear, and is the gradient
of the dual problem. Columns with no penalty add the equations F'u = 0.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from spreg.arrays import Floats, Mask
from spreg.functions.blocks import Blocks, Spread

MOST_ROWS, MOST_FREE, MOST_STEPS = 5000, 50, 60
# Under this share of a column's square length, dividing by the ridge loses too many digits.
LEAST_RIDGE = 1e-9


def suits_rows(space: Any, blocks: Blocks, l2: Spread) -> bool:
    """Whether a workspace is wide, and every column but a few free ones has a ridge."""
    n = len(space.u)
    if space.width <= n or n > MOST_ROWS or blocks.groups is not None or not np.any(l2):
        return False
    # A sweep over very sparse columns costs far less than factorising in the rows.
    if n**3 > 20_000 * len(space.columns.data):
        return False
    curved = np.atleast_2d(l2).min(axis=0) > LEAST_RIDGE * space.norms[: space.width] ** 2
    free = ~(blocks.holds() | np.atleast_2d(l2).any(axis=0))
    free &= np.isinf(blocks.lower) & np.isinf(blocks.upper)
    return bool((curved | free).all() and np.count_nonzero(free) <= min(MOST_FREE, n // 2))


class Dual:
    """Solves for a workspace, and keeps the Gram matrix of its rows from solve to solve."""

    def __init__(self, space: Any) -> None:
        self.space = space
        # The sum of weight_j z_j z_j' over the columns, with those weights.
        self._kernel: tuple[Floats, Floats] | None = None

    def solve(self, blocks: Blocks, ridge: Spread) -> bool:
        """Move the workspace to the answer. Returns False, having moved nothing, if it cannot."""
        space, Z = self.space, self.space.matrix
        l1, l2 = space.vector(blocks.l1, 0.0), space.vector(ridge, 0.0)
        lower, upper = space.vector(blocks.lower, -np.inf), space.vector(blocks.upper, np.inf)
        free = np.flatnonzero(l2 == 0)
        give = np.divide(1.0, l2, out=np.zeros_like(l2), where=l2 > 0)
        h = space.h if len(space.h) else np.ones(len(space.u))
        root = np.sqrt(h)
        border = _dense(space.matrix[free]) * root

        def coefficients(scores: Floats) -> Floats:
            b = (scores - np.minimum(np.maximum(scores, -l1), l1)) * give
            return b.clip(lower, upper) if blocks.bounded else b

        def conjugate(scores: Floats, b: Floats) -> float:
            return float(b @ (scores - l2 * b / 2) - l1 @ np.abs(b))

        # In v = u / sqrt(h), the dual is |v - target|² / 2 + the penalty's conjugate.
        target, v = space.base / root, space.u / root
        v = v - np.linalg.lstsq(border.T, v)[0] @ border
        scores = Z @ (root * v)
        b, factored, least = coefficients(scores), None, np.inf
        for _ in range(space.effort.max_iter or MOST_STEPS):
            gradient = v - target + root * (b @ Z)
            moving = (np.abs(scores) >= l1) & (b > lower) & (b < upper)
            same = factored is not None and np.array_equal(moving, factored)
            if not same and (solve := self._solver(moving, give, root, border)) is None:
                return False
            move, loose = solve(-gradient)
            size, factored = float(np.linalg.norm(gradient + loose @ border)), moving
            if size <= 1e3 * space.noise or (same and size > least / 2):
                space.b[:], space.b[free] = b, loose
                space.refresh()
                return True
            turn, length, before = Z @ (root * move), 1.0, conjugate(scores, b)
            descent, along, square = gradient @ move, (v - target) @ move, move @ move
            while True:
                b = coefficients(ahead := scores + length * turn)
                change = length * (along + length * square / 2) + conjugate(ahead, b) - before
                if change <= 1e-4 * length * descent + 1e-14 * abs(before) or length < 1e-9:
                    break
                length /= 3
            v, scores = v + length * move, ahead
            least = size if same and length == 1 else np.inf
        return False

    def _solver(self, moving: Mask, give: Floats, root: Floats, border: Floats) -> Any:
        """Solves the Newton system, giving the move in v and the free columns' coefficients."""
        system = self._weighted_kernel(give * moving) * root * root[:, None]
        system.flat[:: len(system) + 1] += 1.0
        factor, failed = lapack.dpotrf(system.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            return None
        solved = np.array([lapack.dpotrs(factor, row, lower=True)[0] for row in border])
        solved = solved.reshape(border.shape)

        def solve(rhs: Floats) -> tuple[Floats, Floats]:
            move = lapack.dpotrs(factor, rhs, lower=True)[0]
            loose = np.linalg.lstsq(solved @ border.T, border @ move)[0]
            return move - loose @ solved, loose

        return solve

    def _weighted_kernel(self, weights: Floats) -> Floats:
        """Σ weights_j z_j z_j', from the last such sum where few columns differ."""
        top = float(weights.max()) or 1.0
        # Single precision hides the rounding by which a path's ridges differ from being in ratio.
        weights = (weights / top).astype(np.float32).astype(np.float64)
        kernel, change = np.zeros((len(self.space.u),) * 2), weights
        if self._kernel is not None:
            difference = weights - self._kernel[1]
            if np.count_nonzero(difference) < np.count_nonzero(weights):
                kernel, change = self._kernel[0], difference
        for sign in (1.0, -1.0):
            if (chosen := np.flatnonzero(sign * change > 0)).size:
                part = (
                    self.space.matrix if len(chosen) == len(change) else self.space.matrix[chosen]
                )
                if (sizes := sign * change[chosen]).min() < 1:
                    part = part * np.sqrt(sizes)[:, None]
                kernel += sign * _dense(part.T @ part)
        self._kernel = (kernel, weights)
        return top * kernel


def _dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
