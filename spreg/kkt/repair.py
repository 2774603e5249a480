"""The least change in a dual point that makes its equations hold to rounding.

Each dual y_i may move by B_i't_i, where B_i spans the directions that keep it in its domain and
cost little gap. The equations Σ A_i'y_i = 0 are then linear in t, and the shortest t solves them.
For a smooth loss that is the dual half of a Newton step. It is solved by orthogonal or augmented
factors, never by normal equations, so flat directions are resolved.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg, sparse

from spreg.arrays import Floats, Ints, Mask, Matrix, diagonal
from spreg.certificate.candidate import ByPosition
from spreg.certificate.cone_duals import ConeDual, into_dual_cone
from spreg.kkt.subgradients import NULL, Subgradients, step_for
from spreg.problem.explicit import Explicit
from spreg.problem.maps import placed
from spreg.problem.piece import Piece
from spreg.problem.problem import Problem
from spreg.tolerances import ROUNDING

if TYPE_CHECKING:
    from spreg.functions.cones import ConeProgram

# A zero coefficient this close to entering has no room to absorb a change in its score.
LOOSE = 1e-6
# A cone's dual that is not zero can move by at least this share of the largest.
LEAST_ROOM = 1e-8
# Up to this many entries of X, a cone programme's equations on zero columns see the design too.
SMALL_DESIGN = 20_000
# Up to this many multiplications, a sparse system is solved as a dense one.
DENSE_WORK = 2e7


class _Freedom(NamedTuple):
    """How one dual may move.

    Attributes:
        effect: For each entry of t, its effect on the equations of x.
        own_effect, own_target: The same for the equations of a cone programme's other variables,
            and what those lack.
        apply: Makes the move.
    """

    effect: Matrix
    apply: Callable[[Floats], None]
    own_effect: Matrix | None = None
    own_target: Floats | None = None


def repaired(
    problem: Problem,
    arguments: list[Floats],
    found: Subgradients,
    intercept_score: float,
    terms: Floats,
    move_data: bool,
) -> tuple[ByPosition, dict[int, ConeDual]]:
    """New duals for one point of a convex problem, all of whose columns are live.

    Args:
        terms: The size of the terms of each column's equation.
        move_data: False keeps the scores as they are, for the columns that are too many to tie to
            the design.
    """
    duals, cone_duals = {i: y.copy() for i, y in found.duals.items()}, dict(found.cone_duals)
    columns, near = equations(problem, arguments, found, terms)
    tied = Explicit(problem.restrict(near))
    spots = np.append(np.searchsorted(columns, near), len(columns) + np.arange(tied.intercepts))
    target = np.append(found.imbalance[0, columns], np.zeros(tied.intercepts))
    target[spots] = tied.gradient(found.imbalance[0, near], intercept_score)

    effects = _off_data(problem, columns, len(target))
    for link in tied.links if move_data else ():
        if link.piece.map.on_data:
            matrix = link.matrix.T
            if len(spots) < len(target):
                matrix = placed(sparse.csr_array(matrix), spots, len(target))
            effects[link.position] = link.piece, matrix, len(near) < problem.design.p

    freedoms = []
    for position, (part, matrix, restricted) in effects.items():
        if position in cone_duals:
            if cone_duals[position].z.any() or not part.function.is_constraint:
                freedoms.append(_cone_freedom(problem, position, matrix, duals, cone_duals))
        elif matrix.shape[0]:
            at = part.rows if restricted and part.rows is not None else slice(None)
            v, y = arguments[position][:, at], duals[position][:, at]
            typical = problem.pieces[position].map.typical(problem.design.units)[:, at]
            step = step_for(problem, part.function, v, y, typical)
            root = part.function.dual_freedom(v, y, step).root()
            freedoms.append(_Freedom(root @ matrix, _mover(duals[position][0], at, root)))

    coarseness = problem.design.coarseness[columns]
    for freedom, move in zip(freedoms, _shortest(freedoms, target, coarseness), strict=True):
        freedom.apply(move)
    return duals, cone_duals


def _off_data(problem: Problem, columns: Ints, width: int) -> dict[int, tuple[Piece, Matrix, bool]]:
    """Each piece that is not behind the design, on some columns, with its matrix."""
    effects, restricted = {}, len(columns) < problem.design.p
    for position, piece in enumerate(problem.pieces):
        if not piece.map.on_data:
            part = piece.restrict(columns, problem.design) if restricted else piece
            own = np.arange(len(columns))[part.map.where]
            matrix = diagonal(np.ones(len(own))) if piece.direct else part.map.written(list)[0].T
            effects[position] = part, placed(sparse.csr_array(matrix), own, width), restricted
    return effects


def equations(
    problem: Problem, arguments: list[Floats], found: Subgradients, terms: Floats
) -> tuple[Ints, Ints]:
    """The columns whose equations must be solved for, and those of them tied to the design.

    On the others, a direct piece has room to take up whatever changes.
    """
    core = problem.core
    b, y = arguments[problem.core_position][0], found.duals[problem.core_position]
    held: Mask = (core.pressure(y)[0] < 1 - LOOSE) & (core.holds() | (np.abs(y) > LOOSE * terms)[0])
    curved, pressed, in_cones = np.zeros((3, len(b)), bool)
    for position, piece in problem.others.items():
        where, has_cones = piece.map.where, position in found.cone_duals
        if piece.direct:
            (curved if piece.function.smooth else held)[where] |= piece.function.holds()
            in_cones[where] |= has_cones
        elif piece.map.per_column:
            pressed[where] |= (found.duals[position][0] != 0) | has_cones
    unbalanced = (np.abs(found.imbalance) > ROUNDING * terms)[0] & ~in_cones
    only_ridge = curved & ~in_cones & ~core.touched
    near = ((b != 0) | ~held | unbalanced) & ~only_ridge | pressed
    if problem.design.n * len(b) <= SMALL_DESIGN:
        near |= in_cones
    if core.groups is not None:
        near = core.groups.whole(near)
    return np.flatnonzero(near | in_cones), np.flatnonzero(near)


def _mover(y: Floats, rows: Ints | slice, root: Matrix) -> Callable[[Floats], None]:
    def apply(move: Floats) -> None:
        y[rows] += move @ root

    return apply


def _cone_freedom(
    problem: Problem,
    position: int,
    matrix: Matrix,
    duals: ByPosition,
    cone_duals: dict[int, ConeDual],
) -> _Freedom:
    unit, weight, x, z = cone_duals[position]
    program = problem.pieces[position].function.cone_program(unit, weight)
    curved = np.flatnonzero(program.P.diagonal())
    in_z = _room_in_cones(program, z) * np.sqrt(weight)
    in_x = diagonal(np.sqrt(weight / program.P.diagonal()[curved]))
    effect = sparse.vstack([in_z @ program.A, in_x @ program.P[curved]], format="csc")

    def apply(move: Floats) -> None:
        moved = x.copy()
        moved[curved] += move[len(z) :] @ in_x
        inside = into_dual_cone(program, z + move[: len(z)] @ in_z)
        cone_duals[position] = ConeDual(unit, weight, moved, inside)
        duals[position] = program.dual_residual(moved, inside)[None, : program.width] / (
            weight * unit
        )

    on_x = (effect[:, : program.width] * (1 / (weight * unit))) @ matrix
    lacking = -program.dual_residual(x, z)[program.width :]
    return _Freedom(on_x, apply, effect[:, program.width :], lacking)


def _room_in_cones(program: "ConeProgram", z: Floats) -> sparse.csr_array:
    """A block for each cone: as large as z along its boundary, and as z's distance across it.

    For the symmetric cones that is the Jordan product with z.
    """
    from spreg.functions import cones

    pieces = []
    for kind, rows, powers in program.by_kind():
        block, (count, size) = z[rows], rows.shape
        if kind in (cones.NONNEGATIVE, cones.SECOND_ORDER):
            block[:, 0] += LEAST_ROOM * np.abs(z).max() * (block[:, 0] > 0)
        if kind == cones.SECOND_ORDER:
            heads = np.broadcast_to(rows[:, :1], (count, size - 1))
            pieces += [(rows, rows, block[:, :1] + 0 * block), (heads, rows[:, 1:], block[:, 1:])]
            pieces.append((rows[:, 1:], heads, block[:, 1:]))
            continue
        if kind <= cones.NONNEGATIVE:
            values = block[:, :, None] if kind == cones.NONNEGATIVE else np.ones((count, 1, 1))
        elif kind == cones.SEMIDEFINITE:
            row, column, factor = cones.triangle(size)
            products = cones.unpacked(block)[:, None] @ cones.unpacked(np.eye(size))
            values = (products[..., row, column] + products[..., column, row]) * factor / 2
        else:
            values = _room_in_curved(block, powers if kind == cones.POWER else None)
        pieces.append(
            (rows[:, :, None] + 0 * rows[:, None], rows[:, None] + 0 * rows[:, :, None], values)
        )
    row, column, value = (
        np.concatenate([np.zeros(0, int), *(np.ravel(p[k]) for p in pieces)]) for k in range(3)
    )
    return sparse.csr_array((value, (row, column)), shape=(len(z), len(z)), dtype=np.float64)


def _room_in_curved(z: Floats, powers: Floats | None) -> Floats:
    """The blocks of exponential cones, or of power cones, in shares of each entry's size."""
    u, v, w = z.T
    with np.errstate(all="ignore"):
        if powers is None:
            logs = np.log(-u / w)
            sizes = np.abs([u, np.abs(u) + np.abs(v), w])
            room, normal = v - u + u * logs, np.array([u * logs * np.sign(u), sizes[1], -u])
        else:
            reach = (u / powers) ** powers * (v / (1 - powers)) ** (1 - powers)
            sizes = np.array([u, v, reach])
            room, normal = reach - np.abs(w), reach * np.array([powers, 1 - powers, -np.sign(w)])
        length = np.linalg.norm(normal, axis=0)
        across = (normal / length * np.sqrt(1 - np.clip(room / length, 0.0, 1.0))).T
        return np.nan_to_num((np.eye(3) - across[:, :, None] * across[:, None]) * sizes.T[:, None])


def _shortest(freedoms: list[_Freedom], target: Floats, coarseness: Floats) -> list[Floats]:
    """Each dual's part of the shortest t with C't = target, or that comes nearest to it.

    What cannot be met is left to the first equations in proportion to their `coarseness`.
    """
    if not freedoms:
        return []
    blocks = [freedom.effect for freedom in freedoms]
    cones = [freedom for freedom in freedoms if freedom.own_effect is not None]
    target = np.concatenate([target, *(freedom.own_target for freedom in cones)])
    ends = np.cumsum([block.shape[0] for block in blocks])
    height, width = int(ends[-1]), len(target)
    filled = sum(block.nnz if sparse.issparse(block) else block.size for block in blocks)
    if not cones and (
        height * width * min(height, width) <= DENSE_WORK or filled > height * width / 10
    ):
        C = np.vstack([block.toarray() if sparse.issparse(block) else block for block in blocks])
    else:
        grid = [
            [sparse.coo_array(f.effect), *(f.own_effect if f is c else None for c in cones)]
            for f in freedoms
        ]
        C = sparse.block_array(grid, format="csr")
    lengths = np.sqrt((C * C).sum(axis=0))
    move = np.zeros(height)
    if np.isfinite(lengths).all() and np.isfinite(target).all() and lengths.any():
        lengths[: len(coarseness)] *= coarseness
        scale = 1 / np.where(lengths > 0, lengths, np.inf)
        move = _least_norm(C * scale, target * scale)
    return np.split(move, ends[:-1])


def _least_norm(C: Matrix, target: Floats) -> Floats:
    """For columns of length 1. Directions under `NULL` (dense) or 1e-11 (sparse) count as null."""
    if not sparse.issparse(C):
        return linalg.lstsq(C.T, target, NULL, check_finite=False, lapack_driver="gelsy")[0]
    from scipy.sparse.linalg import splu

    height, width = C.shape
    corners = 1e-6 * sparse.eye_array(height), -1e-16 * sparse.eye_array(width)
    system = sparse.block_array([[corners[0], C], [C.T, corners[1]]], format="csc")
    move = np.zeros(height)
    try:
        solve = splu(system).solve
    except RuntimeError:
        return move
    for _ in range(3):
        move += solve(np.append(np.zeros(height), target - move @ C))[:height]
    return move
