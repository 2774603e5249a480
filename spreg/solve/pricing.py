"""Which columns are worth solving for, read off the certificate."""

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.certificate.balance import Balance
from spreg.certificate.judge import Verdict
from spreg.functions.blocks import Blocks
from spreg.problem.point import Point
from spreg.problem.problem import Problem

# Residuals above these mark a violator: with exact proxes, and with a solver's.
EXACT_NOISE, SOLVER_NOISE = 1e-10, 1e-8


def outsiders(verdict: Verdict, columns: Ints) -> Floats:
    """For each point, how badly each live column outside the working set is wanted in it.

    A column is wanted if the certificate would move it, or if its score breaks a `ScoreTube`.
    Sizes are shares of the largest of each kind; 0 means not wanted.
    """
    problem, live = verdict.balance.problem, verdict.live
    outside = np.ones(problem.design.p, bool)
    outside[columns] = False
    noise = EXACT_NOISE if problem.exact else SOLVER_NOISE
    wanted = _shares(verdict.residuals * outside[live], noise)
    for position, breach in verdict.breaches.items():
        if position is not None and (piece := problem.pieces[position]).space == "scores":
            broken = np.zeros((len(breach), problem.design.p))
            broken[:, piece.where] = breach
            wanted = np.maximum(wanted, _shares((broken * outside)[:, live], EXACT_NOISE))
    return wanted


def nearness(balance: Balance, row: int) -> Floats:
    """How near each column is to being needed at one point, from 0 to 1."""
    problem = balance.problem.row(row)
    pull, core = balance.pull[row : row + 1], problem.core_at_zero
    if core.shrinks:
        pressure = core.pressure(pull)[0]
        if not problem.core_only:
            # Another term may hold the columns that the core leaves free.
            pressure = np.where(np.isinf(pressure), 2 * _relative(pull[0], problem), pressure)
        elif np.isinf(pressure).any():
            pressure = np.where(
                np.isinf(pressure), 1e3 + 1e3 * _relative(pull[0], problem), pressure
            )
    else:
        pressure = _relative(pull[0], problem) * (core.pressure(pull)[0] > 0 if core.bounded else 1)
    for plane in balance.planes:
        if plane.piece.space == "scores":
            sizes, where = np.abs(plane.v[row]), plane.piece.where
            pressure[where] = np.maximum(pressure[where], sizes / (sizes.max() or 1.0))
    return pressure / (1 + pressure)


def urgency(verdict: Verdict, wanted: Floats, row: int) -> Floats:
    """`nearness` at the points from `row` on, and over 1 for the `outsiders` wanted at that one."""
    count = len(verdict.objective)
    rows = {row, (row + count - 1) // 2, count - 1}
    near = np.max([nearness(verdict.balance, i) for i in rows], axis=0)
    if wanted.size:
        near[verdict.live] += (wanted[row] > 0) * (1 + wanted[row])
    return near


def needed(problem: Problem, point: Point) -> Mask:
    """The columns that a point uses, that cannot be zero, or whose score is at its bound."""
    mask = np.zeros(problem.design.p, bool)
    mask[point.support] = True
    if problem.core.bounded:
        mask |= problem.core.clip(np.zeros((1, len(mask))))[0] != 0
    for piece in problem.pieces:
        if piece.direct and isinstance(bounds := piece.function, Blocks) and bounds.bounded:
            mask[piece.where] |= bounds.clip(np.zeros((1, bounds.width)))[0] != 0
    for i, y in point.multipliers.items():
        if (piece := problem.pieces[i]).space == "scores":
            sizes = np.abs(y).max(axis=0)
            mask[piece.where] |= sizes > 1e-7 * sizes.max()
    return mask


def choose(problem: Problem, kept: Mask, urgency: Floats, size: int) -> Ints:
    """The kept columns and the most urgent others, up to about `size`, in whole groups."""
    p = len(kept)
    if size >= 0.8 * p:
        return np.arange(p)
    at_hand = problem.design.at_hand()
    if at_hand is not None and _suffices(at_hand, kept, urgency):
        urgency = np.where(at_hand, urgency, -1.0)
        size = min(size, int(at_hand.sum()))
    for piece in problem.pieces:
        if piece.direct and (labels := piece.function.parts()) is not None:
            kept, urgency, where = kept.copy(), urgency.copy(), piece.where
            kept[where] = np.bincount(labels, kept[where])[labels] > 0
            urgency[where] = (
                np.bincount(labels, urgency[where])[labels] / np.bincount(labels)[labels]
            )
            size = min(p, max(size, int(np.count_nonzero(kept)) + 2 * np.bincount(labels).max()))
    chosen = kept.copy()
    chosen[np.argpartition(np.where(kept, np.inf, urgency), p - size)[p - size :]] = True
    groups = problem.core_at_zero.groups
    if groups is not None and np.count_nonzero(whole := groups.whole(chosen)) <= 3 * size:
        chosen = whole
    return chosen.nonzero()[0]


def _suffices(at_hand: Mask, kept: Mask, urgency: Floats) -> bool:
    """Whether some columns include all that are kept or wanted now, and the most urgent of all."""
    return bool(at_hand[kept | (urgency > 1)].all() and at_hand[urgency.argmax()])


def _shares(sizes: Floats, noise: float) -> Floats:
    largest = sizes.max(axis=1, keepdims=True, initial=noise)
    return np.where(sizes > noise, sizes / largest, 0.0)


def _relative(pull: Floats, problem: Problem) -> Floats:
    sizes = np.abs(pull) / problem.design.units
    return sizes / (sizes.max() or 1.0)
