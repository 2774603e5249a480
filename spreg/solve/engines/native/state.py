"""The arrays that kernels work on, in named tuples: Numba caches no kernel that takes a class."""

from typing import NamedTuple

import numpy as np

from spreg.arrays import Floats, Ints


class Columns(NamedTuple):
    """Z in compressed form, dense if `indices` is empty, with the length of each column."""

    data: Floats
    indices: np.ndarray
    indptr: Ints
    norms: Floats


class Terms(NamedTuple):
    """Σ l1_j |b_j| + Σ l2_j b_j² / 2, within the bounds."""

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats


class Screen(NamedTuple):
    """What spares most columns a product: keys[j] + |z_j| drift[0] estimates a score from above.

    Attributes:
        seen: The residual at the last pricing.
        share: Of the most that a score can move, the part expected. Infinity turns it off.
    """

    keys: Floats
    seen: Floats
    drift: Floats
    share: float

    @classmethod
    def blank(cls, columns: int, rows: int, share: float) -> "Screen":
        return cls(np.zeros(columns), np.zeros(rows), np.zeros(1), share)


class Face(NamedTuple):
    """The active columns, which are those strictly between kinks, and their linear system.

    Attributes:
        R: The upper Cholesky factor of their Gram matrix plus the ridge.
        gram: That Gram matrix; empty unless a changing ridge calls for it.
        side: For every column, on which side of zero it is.
        y: inverse(R') times the right-hand side, so that a Newton step is one triangular solve.
        move: Working space.
    """

    active: Ints
    R: Floats
    gram: Floats
    side: Floats
    y: Floats
    move: Floats


class Partition(NamedTuple):
    """Blocks of columns: block g is members[starts[g]:starts[g + 1]], with a norm of `strength`.

    Attributes:
        norms: The length of each block's columns together.
        curvatures: The norm of each block's Gram matrix; negative until the block is first used.
        grams: Block g's Gram matrix at grams[corners[g]:corners[g + 1]], filled in then too.
    """

    members: Ints
    starts: Ints
    strength: Floats
    norms: Floats
    curvatures: Floats
    corners: Ints
    grams: Floats


class Schedule(NamedTuple):
    """A row of ℓ1 and of ridge weights for each solve, and the compressed rows of the answers.

    A single row or column of weights stands for all. Columns from `width` on are unpenalised.
    """

    levels: Floats
    ridges: Floats
    width: int
    ends: Ints
    places: Ints
    values: Floats
