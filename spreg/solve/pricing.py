"""Which columns are worth solving for, read off the certificate."""

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.certificate.candidate import Products
from spreg.functions.blocks import Blocks
from spreg.kkt.assessment import Assessment
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.tolerances import FEASIBLE

# Residuals above these mark a violator: with exact proxes, and with a solver's.
EXACT_NOISE, SOLVER_NOISE = 1e-10, 1e-8


def outsiders(assessment: Assessment, columns: Ints) -> Floats:
    """For each point, how badly each live column outside the working set is wanted in it.

    A column is wanted if the certificate would move it, or if its score breaks a `ScoreTube`.
    Sizes are shares of the largest of each kind; 0 means not wanted.
    """
    problem, live = assessment.problem, assessment.live
    outside = np.ones(problem.design.p, bool)
    outside[columns] = False
    noise = EXACT_NOISE if problem.exact else SOLVER_NOISE
    wanted = _shares(assessment.residuals * outside[live], noise)
    for position, piece in problem.score_bounds.items():
        broken = np.zeros((len(wanted), problem.design.p))
        broken[:, piece.map.where] = assessment.verdict.violations[position]
        wanted = np.maximum(wanted, _shares((broken * outside)[:, live], FEASIBLE / 10))
    return wanted


def nearness(problem: Problem, at: Products, row: int) -> Floats:
    """How near each column is to being needed at one point, from 0 to 1."""
    problem = problem.row(row)
    scores, core = at.scores[row : row + 1], problem.core_at_zero
    if core.shrinks:
        pressure = core.pressure(scores)[0]
        if not problem.core_only:
            # Another term may hold the columns that the core leaves free.
            pressure = np.where(np.isinf(pressure), 2 * _relative(scores[0], problem), pressure)
        elif np.isinf(pressure).any():
            pressure = np.where(
                np.isinf(pressure), 1e3 + 1e3 * _relative(scores[0], problem), pressure
            )
    else:
        pressure = _relative(scores[0], problem) * (
            core.pressure(scores)[0] > 0 if core.bounded else 1
        )
    for position, piece in problem.score_bounds.items():
        sizes, where = np.abs(at.arguments[position][row]), piece.map.where
        pressure[where] = np.maximum(pressure[where], sizes / (sizes.max() or 1.0))
    return pressure / (1 + pressure)


def urgency(assessment: Assessment, wanted: Floats, row: int) -> Floats:
    """`nearness` at the points from `row` on, and over 1 for the `outsiders` wanted at that one."""
    count = len(assessment.ok)
    rows = {row, (row + count - 1) // 2, count - 1}
    near = np.max([nearness(assessment.problem, assessment.products, i) for i in rows], axis=0)
    if wanted.size:
        near[assessment.live] += (wanted[row] > 0) * (1 + wanted[row])
    return near


def needed(problem: Problem, point: Point) -> Mask:
    """The columns that are free, in use or unable to be zero, or whose score is at its bound."""
    mask = problem.free.copy()
    mask[point.support] = True
    for piece in problem.pieces:
        if piece.direct and isinstance(bounds := piece.function, Blocks) and bounds.bounded:
            mask[piece.map.where] |= bounds.clip(np.zeros((1, bounds.width)))[0] != 0
    for position, piece in problem.score_bounds.items():
        if position in point.multipliers:
            sizes = np.abs(point.multipliers[position]).max(axis=0)
            mask[piece.map.where] |= sizes > 1e-7 * sizes.max()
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
            kept, urgency, where = kept.copy(), urgency.copy(), piece.map.where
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


def _relative(scores: Floats, problem: Problem) -> Floats:
    sizes = np.abs(scores) / problem.design.units
    return sizes / (sizes.max() or 1.0)
