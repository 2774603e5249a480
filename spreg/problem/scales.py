"""The typical sizes of a problem, which make steps and tolerances free of units."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from spreg.arrays import Floats
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.euclidean import length
from spreg.functions.rows import spread
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import NO_FITTED_VALUES, Problem
from spreg.tolerances import ROUNDING

# A point that is measured on under this share of the size gets its own.
ZOOM = 1e-2


def with_scales(problem: Problem) -> Problem:
    """The problem with `size` and `slope` taken from the fit of the baseline alone."""
    loss, design, null_size = problem.loss, problem.design, 1.0
    if problem.residual_based:
        null_size = float(np.sqrt(problem.response @ problem.response))
        if loss is not None and loss.function.robust:
            null_size = spread(problem.response, design.root, robust=True)
    size = max(null_size, _forced_size(problem)) or 1.0
    if loss is None:
        return replace(problem, size=size, slope=_penalty_slope(problem, size))
    start = -problem.response if problem.residual_based else np.zeros(design.n)
    slope = _loss_slope(loss.function, start[None], size)
    if problem.degree == 2 and size > null_size:
        slope = slope * size / null_size if slope and null_size else size
    return replace(problem, size=size, slope=slope or size ** (problem.degree - 1))


def with_rest_of_response(problem: Problem, rest: Floats) -> Problem:
    """The problem of what is left of the response, at that scale unless it is mere rounding."""
    changed = with_scales(problem.about(rest))
    return changed if changed.size > ROUNDING * problem.size else problem.about(rest)


def zoomed_at(problem: Problem, point: Point) -> Problem:
    """Take `size` from a point, if most of the response is fitted at no cost."""
    if not problem.residual_based or problem.count > 1 or not point.coef.any():
        return problem
    left = float(length(problem.response - problem.fitted(point))[0])
    share = (left + _penalised_effect(problem, point)) / problem.size
    if problem.loss is not None:
        reached = abs(float(problem.objective(point)[0])) / (problem.size * problem.slope)
        share = min(share, reached ** (1 / problem.degree))
    if not share < ZOOM:
        return problem
    share = max(share, 1e-8)
    slope = problem.slope * (1.0 if problem.loss is None else share ** (problem.degree - 1))
    return replace(problem, size=share * problem.size, slope=slope)


def _penalised_effect(problem: Problem, point: Point) -> float:
    return float(np.abs(point.coef[0]) @ (problem.design.units * ~problem.free)[point.columns])


@np.errstate(over="ignore")
def rescaled_at(problem: Problem, point: Point) -> Problem:
    """Take `slope` from the price that a point pays for its fit, where no loss sets it.

    That is so with no loss, and where constraints force a penalty far above the loss.
    """
    loss = problem.loss
    if loss is not None and (problem.count > 1 or not (problem.others or problem.core.bounded)):
        return problem
    if not point.coef.any():
        return problem
    if loss is not None:
        paid = float(problem.penalties(point)[0]) / problem.size
        if loss.function.smooth and not loss.function.spherical:
            gradient = loss.function.gradient(loss.map.apply(point, problem.fitted(point)))
            paid = max(paid, float(length(gradient)[0]))
        return replace(problem, slope=paid / 10) if 100 * problem.slope < paid < np.inf else problem
    effect = _penalised_effect(problem, point)
    if not effect > 1e-6 * problem.size:
        return problem
    slope = abs(float(problem.objective(point)[0])) / effect
    return replace(problem, slope=slope) if 1e-9 * problem.slope < slope < np.inf else problem


def measured_at(problem: Problem, point: Point) -> Problem:
    """Take the sizes of the coefficients and of the objective from a point near the optimum."""
    b = np.abs(point.dense(problem.design.p)[0])
    if not b.any():
        return problem
    reach = float(length(problem.fitted(point))[0]) / problem.size
    if problem.loss is not None and problem.residual_based and reach > 1 / ZOOM:
        # Constraints or an outlier take the fit far beyond the bulk of the response.
        steeper = 1.0 if problem.loss.function.robust else reach ** (problem.degree - 1)
        problem = replace(problem, size=problem.size * reach, slope=problem.slope * steeper)
    sizes = np.maximum(np.minimum(problem.size / problem.design.units, b.max()), b)
    for position, operator in problem.matrices.items():
        piece = problem.pieces[position]
        # A column at zero must not dwarf the terms that a row has at the point.
        entries = sparse.coo_array(operator.magnitudes)
        terms = (piece.map.terms(point, problem.size) + _nearest_bound(piece, point))[
            0, entries.row
        ]
        used = (terms > 0) & (entries.data > 0) & piece.function.constrains
        np.minimum.at(sizes, entries.col[used], 1e2 * terms[used] / entries.data[used])
    return replace(at_own_slope(problem, point), measured=sizes)


def _nearest_bound(piece: Piece, point: Point) -> Floats | float:
    if not isinstance(piece.function, Blocks):
        return 0.0
    return np.abs(piece.function.clip(piece.map.apply(point, NO_FITTED_VALUES)))


def at_own_slope(problem: Problem, point: Point) -> Problem:
    """A nearly perfect fit has multipliers only as large as its penalty's."""
    reached = 10 * abs(float(problem.objective(point)[0])) / problem.size
    return replace(problem, slope=float(np.clip(reached, 1e-6 * problem.slope, problem.slope)))


def _forced_size(problem: Problem) -> float:
    """How far the bounds and linear constraints push the fit away from zero."""
    forced = 0.0
    for piece in problem.pieces:
        if isinstance(piece.function, Blocks) and piece.function.bounded and not piece.map.on_data:
            nearest = piece.function.clip(np.zeros((1, piece.function.width)))
            if nearest.any():
                forced = max(
                    forced, np.abs(nearest / piece.map.typical(problem.design.units)).max()
                )
    return float(forced)


def _loss_slope(function: Function, start: Floats, size: float) -> float:
    """The length of the loss's gradient at `start`; 0 if that is a perfect fit."""
    if function.spherical:
        return float(length(function.gradient(start))[0])
    n = start.shape[1]
    if function.exact or not function.needs_cone_dual:
        here, away = length(function.gradient(np.vstack([start, start + size / np.sqrt(n)])))
        return float(here if here > 1e-12 * away else 0.0)
    moves = 0.1 * size / np.sqrt(n) * np.random.default_rng(0).choice([-1.0, 1.0], (8, n))
    with np.errstate(invalid="ignore"):
        rises = function.value(start + moves) - function.value(start - moves)
    return float(np.sqrt(n * np.mean(np.nan_to_num(rises, posinf=0, neginf=0) ** 2)) / (0.2 * size))


def _penalty_slope(problem: Problem, size: float) -> float:
    p = problem.design.p
    probe = np.where(np.arange(p) % 2, -size, size) / np.median(problem.design.units)
    with np.errstate(all="ignore"):
        values = problem.penalties(Point(np.arange(p), np.vstack([probe, 0 * probe]), np.zeros(2)))
    slope = abs(float(values[0] - values[1])) / (p * size)
    return slope if 0 < slope < np.inf else 1 / size
