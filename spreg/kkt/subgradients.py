"""A subgradient of each piece at a point, chosen so that together they nearly cancel."""

from typing import NamedTuple

import numpy as np

from spreg.arrays import Floats
from spreg.certificate.candidate import ByPosition, Primal, Products
from spreg.certificate.cone_duals import ConeDual
from spreg.functions.base import Function
from spreg.functions.euclidean import length
from spreg.problem.maps import Index, Prediction
from spreg.problem.problem import Problem
from spreg.tolerances import ROUNDING

# Where a solver found the point, steps are this many typical ones, which divides its error.
LONG_STEP = 100.0
# Up to this many unpenalised columns, the loss's dual is made orthogonal to them beforehand.
FEW_FREE = 32
# Among columns of length 1, a direction with a shorter image is rounding.
NULL = ROUNDING / 4


class Subgradients(NamedTuple):
    """A dual for each piece, by position; for the direct ones, on the live columns.

    Attributes:
        imbalance: The live scores, less the duals of the direct pieces.
    """

    duals: ByPosition
    cone_duals: dict[int, ConeDual]
    imbalance: Floats


def mapped_duals(problem: Problem, primal: Primal) -> tuple[ByPosition, dict[int, ConeDual]]:
    """The duals of the pieces that are not direct: the gradient, or near the point's multiplier."""
    duals, cone_duals = {}, {}
    for position, v in primal.arguments.items():
        piece = problem.pieces[position]
        function, proposal = piece.function, primal.point.multipliers.get(position)
        y = function.gradient(v) if proposal is None or function.smooth else proposal
        if _needs_solver(function):
            y, cone_duals[position] = cone_dual(problem, position, v, y)
        elif not function.smooth:
            y = _nearest(problem, function, v, y, piece.map.typical(problem.design.units))
            y = y if proposal is None else function.from_multiplier(v, y, proposal)
        if piece.is_loss and len(primal.arguments) == 1 and not function.needs_cone_dual:
            y = _orthogonal_to_free(problem, function, v, y)
        duals[position] = y
    return duals, cone_duals


def shared(problem: Problem, at: Products, cone_duals: dict[int, ConeDual]) -> Subgradients:
    """Share the scores among the direct pieces, each taking what it can."""
    imbalance, duals, cone_duals = at.scores[:, at.live], dict(at.duals), dict(cone_duals)
    kinked: list[int] = []
    for position, (piece, v) in enumerate(zip(at.pieces, at.arguments, strict=True)):
        if piece.direct:
            proposal = None if piece.function.smooth else at.primal.point.multipliers.get(position)
            duals[position] = piece.function.gradient(v) if proposal is None else proposal
            if piece.owner is None:
                kinked[:0] = [] if piece.function.is_empty else [position]  # type: ignore[attr-defined]
                continue
            imbalance[:, piece.map.where] -= duals[position]
            kinked += [] if piece.function.smooth else [position]
    units = problem.design.units[at.live]
    by_solver = [i for i in kinked if _needs_solver(at.pieces[i].function)]
    if by_solver and at.b.size:
        # Proxes do not add, so functions that have none take one step with all the others.
        together = [i for i in kinked if at.pieces[i].function.compact]
        parts = {i: (at.pieces[i].function, at.pieces[i].map.where) for i in together}
        for i, (_, where) in parts.items():
            imbalance[:, where] += duals[i]
        # A constraint may keep a very short column's coefficient as small as the others.
        unit = np.minimum(
            problem.size / units, 1e4 * max(np.abs(at.b).max(), problem.size / units.max())
        )
        found = _solver_step(parts, at.b, imbalance, unit, _weight(problem, at))
        for i, (_, where) in parts.items():
            duals[i] = found[i][0]
            imbalance[:, where] -= duals[i]
        cone_duals |= {i: found[i][1] for i in together if parts[i][0].needs_cone_dual}
    order = [i for i in kinked if i not in by_solver and i not in cone_duals]
    # Each may hand part of its share back, so they get further turns.
    for position in order if len(order) < 2 else 3 * order + order[:1]:
        piece = at.pieces[position]
        wanted = duals[position] + imbalance[:, piece.map.where]
        typical = 1 / units[None, piece.map.where]
        duals[position] = _nearest(problem, piece.function, at.arguments[position], wanted, typical)
        imbalance[:, piece.map.where] = wanted - duals[position]
    return Subgradients(duals, cone_duals, imbalance)


def cone_dual(problem: Problem, position: int, v: Floats, y: Floats) -> tuple[Floats, ConeDual]:
    """A subgradient near y of one piece, with the dual point of its cone programme."""
    piece = problem.pieces[position]
    unit, length = problem.size * piece.map.typical(problem.design.units)[0], 1.0
    if isinstance(piece.map, Prediction):
        # The step's length is measured against the gradient, whatever the number of rows.
        unit, length = unit * problem.design.root, len(unit)
    reached = float(np.abs(y * unit).max(initial=0.0)) * length
    weight = 1 / np.clip(reached or np.inf, 1e-6 * problem.size * problem.slope, np.inf)
    weight = weight or 1 / (problem.size * problem.slope)
    return _solver_step({0: (piece.function, slice(None))}, v, y, unit, weight, length)[0]


def step_for(problem: Problem, function: Function, v: Floats, y: Floats, typical: Floats) -> Floats:
    """A prox step that weighs a typical change in v against one in y."""
    own = typical**2 * (problem.size / problem.slope * (1.0 if problem.exact else LONG_STEP))
    step = function.steps(own, short=False)
    if step.shape[1] < v.shape[1] and y.any():
        # One step for entries in unlike units: the one that keeps the digits of both v and y.
        balanced = np.abs(v).max() / np.abs(y).max() * (1.0 if problem.exact else LONG_STEP)
        step = np.minimum(np.maximum(balanced, own.min()), step)
    return step


def _nearest(problem: Problem, function: Function, v: Floats, y: Floats, typical: Floats) -> Floats:
    return function.subgradient(v, y, step_for(problem, function, v, y, typical)) if v.size else y


def _needs_solver(function: Function) -> bool:
    return function.needs_cone_dual and not function.exact


def _weight(problem: Problem, at: Products) -> float:
    """One over the objective's typical change at this point."""
    slope = float((at.terms / problem.design.units[at.live]).max(initial=0.0))
    least = problem.slope * (1.0 if problem.loss is None else 1e-6)
    return 1 / (problem.size * min(max(slope, least), 1e3 * problem.slope))


def _solver_step(
    parts: dict[int, tuple[Function, Index]],
    v: Floats,
    y: Floats,
    unit: Floats,
    weight: float,
    length: float = 1.0,
) -> dict[int, tuple[Floats, ConeDual]]:
    """Duals of some functions that add up to nearly y, from one long proximal-gradient step."""
    from spreg.functions.conic_step import proximal_step

    programs = [(f.cone_program(unit[where], weight), where) for f, where in parts.values()]
    scaled = (programs, v[0] / unit, y[0] * unit * weight)
    step = proximal_step(*scaled, LONG_STEP * length)
    if step.error > 1e-8:
        # A shorter step is better conditioned.
        step = min(step, proximal_step(*scaled, LONG_STEP * length / 10), key=lambda s: s.error)
    found = {}
    for position, (program, where), (x, z) in zip(parts, programs, step.duals, strict=True):
        slope = program.dual_residual(x, z)[None, : program.width] / (weight * unit[where])
        found[position] = slope, ConeDual(unit[where], weight, x, z)
    return found


def _orthogonal_to_free(problem: Problem, loss: Function, v: Floats, y: Floats) -> Floats:
    """y less its parts along the intercept and the unpenalised columns, as their equations ask.

    Each row of y moves in proportion to the loss's curvature there, which is a Newton step.
    """
    design, free = problem.design, np.flatnonzero(problem.free)
    if not 0 < len(free) + problem.intercepts <= FEW_FREE or not (loss.smooth or loss.spherical):
        return y
    basis = design.root[:, None]
    if free.size:
        columns = [
            design.dense(free) / (design.units[free] * design.coarseness[free])[:, None],
            *[design.root] * problem.intercepts,
        ]
        basis = np.vstack(columns).T
    if (np.abs(y @ basis) <= ROUNDING / 10 * length(y)[:, None]).all():
        return y
    if free.size:
        U, sizes, _ = np.linalg.svd(basis, full_matrices=False)
        basis = U[:, sizes > NULL * max(sizes[0], 1.0)]
    if loss.spherical:
        for _ in range(2):
            y = y - y @ basis @ basis.T
        return y
    h = loss.curvature(v, None).diagonal.reshape(y.shape)
    if basis.shape[1] == 1:
        bend = h @ basis**2
        return y - h * (y @ basis / np.where(bend > 0, bend, np.inf) @ basis.T)
    if not np.isfinite(h).all():
        return y
    grams = np.array([basis.T * row @ basis for row in h])
    return y - h * (
        (np.linalg.pinv(grams, hermitian=True) @ (y @ basis)[..., None])[..., 0] @ basis.T
    )
