"""Standard errors and t distributions that allow each row its own noise level.

An estimate's error is Σ a_i e_i. With least squares residuals r, leverages h and a pooled variance
s², E r_i² is about (1 - h_i)² σ_i² + h_i (1 - h_i) s². Solving for σ_i² gives

    v_i = s² + (r_i² / (1 - h_i) - s²) / (1 - h_i)
    V = max(C, Σ a_i² v_i),    C = s² Σ a_i²

The sandwich Σ a_i² v_i is small by chance where few rows carry an estimate, as under skewed noise;
hence the floor C. The degrees of freedom are Satterthwaite's, and the least of

    n - df
    (Σ a_i²)² / Σ (a_i⁴ / (1 - h_i)) / (1 - C / 2V)²    from the design
    3 V² / Σ a_i⁴ max(v_i - s², 0)²                     from the residuals that stand out

The first factor of the second is a lower bound on Bell and McCaffrey's (2002), and is m - 1 for
the mean of m rows. Its last factor counts a share of C as known.
"""

from collections.abc import Iterable

import numpy as np

from spreg.arrays import Floats
from spreg.inference.tiles import Tile

# The share of C that counts as known. It and the next were chosen by simulation.
KNOWN_SHARE = 0.5
# 1 - h is kept above this where it magnifies a row's departure from the pooled variance.
LEAST_ROOM = 0.1
# A row whose leverage is this close to 1 says nothing of its noise, and is given s².
FITTED_EXACTLY = 1e-6


def sandwich(
    tiles: Iterable[Tile], count: int, residual: Floats, leverage: Floats, left: int
) -> tuple[Floats, Floats]:
    """√(V / C) and the degrees of freedom, for `count` vectors a.

    `residual` is in units of s, and `left` is n - df.
    """
    squares, room = residual**2, 1 - leverage
    own = np.divide(squares, room, out=np.ones(len(room)), where=room > FITTED_EXACTLY)
    room = np.maximum(room, LEAST_ROOM)
    excess = (own - 1) / room
    second = np.column_stack([np.ones(len(room)), excess])
    fourth = np.column_stack([1 / room, np.maximum(excess, 0) ** 2])
    sums = np.zeros((count, 4))
    for part, rows, a in tiles:
        a = a * a
        sums[part] += np.hstack([a @ second[rows], (a * a) @ fourth[rows]])
    pooled, extra, design, outlying = sums.T
    # A collinear column's vector may be 0. It gets NaN, here as in the table.
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = 1 + np.maximum(extra, 0) / pooled
        by_design = pooled**2 / design / (1 - KNOWN_SHARE / ratio) ** 2
        by_residuals = 3 * (ratio * pooled) ** 2 / outlying
    return np.sqrt(ratio), np.clip(np.minimum(by_design, by_residuals), 1, left)


def plain_sandwich(tiles: Iterable[Tile], count: int, residual: Floats) -> Floats:
    """√(Σ a_i² r_i²), in which each row's squared residual stands for its own variance."""
    sums = np.zeros(count)
    for part, rows, a in tiles:
        sums[part] += a**2 @ residual[rows] ** 2
    return np.sqrt(sums)
