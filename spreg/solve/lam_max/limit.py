"""The fit at infinite strength: the growing penalties are held at zero by constraints."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Mask, diagonal
from spreg.certificate.candidate import ByPosition
from spreg.errors import InfeasibleError
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.opaque import Opaque
from spreg.kkt.assessment import scores_at
from spreg.problem.maps import Operator, placed
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import Problem, summed
from spreg.solve.driver import Family, Uncertified, slots_of, solve_one
from spreg.solve.options import Options


@dataclass(frozen=True, eq=False)
class Limit:
    """The limit fit, with one of its dual points.

    Attributes:
        problem: The convex problem at strength 1.
        growth: For each piece but the core that grows, its factor from strength 1 to 2.
        pinned: The columns that are held at zero.
        duals: For each other piece that does not grow, and each operator held at zero.
        scores: What those leave of each column's score, for the core and the pinned columns.
        demand: What the duals of all that grows must add up to, in the coefficients.
    """

    problem: Problem
    growth: dict[int, float]
    pinned: Mask
    point: Point
    duals: ByPosition
    scores: Floats
    demand: Floats


def convex_at(family: Family, value: float) -> Problem:
    """The problem with each concave penalty's tangent at zero, which decides what stays zero."""
    problem = family.at(value)
    return problem.with_core(problem.core_at_zero) if problem.concave else problem


def limit_fit(family: Family, options: Options) -> Limit | None:
    """None if the growing penalties cannot all be zero, or it is not known where they are."""
    one, two = convex_at(family, 1.0), convex_at(family, 2.0)
    p, owners = one.design.p, _owners(family)
    if one.shape != two.shape:
        return None
    growth = {
        i: _growth(piece.function, two.pieces[i].function, piece.map.outputs)
        for i, piece in one.others.items()
        if piece.owner in owners
    }
    growth = {i: factor for i, factor in growth.items() if factor != 1}
    pinned, rows = _grown_entries(one.core, two.core), {}
    for i in growth:
        piece = one.pieces[i]
        if not growth[i] > 1 or piece.map.on_data:
            return None
        entries, matrix = _zero_set(piece.function, piece.map.outputs)
        if piece.direct:
            pinned[piece.map.where] |= entries
            rows[i] = Operator(placed(matrix, piece.map.columns, p))
        elif isinstance(piece.map, Operator) and entries.all():
            rows[i] = piece.map
        else:
            return None
    rows = {i: M for i, M in rows.items() if np.any(M.shift) or (M.magnitudes @ ~pinned).any()}
    if one.core.bounded and (one.core.clip(np.zeros((1, p))) * pinned).any():
        return None
    try:
        point, duals, scores = _solve(family, one, options, growth, pinned, rows)
    except (InfeasibleError, Uncertified):
        return None
    demand = sum((M.adjoint(duals[i]) for i, M in rows.items()), scores * pinned)
    return Limit(one, growth, pinned, point, duals, scores, demand)


def core_parts(family: Family, value: float) -> tuple[Blocks, Blocks]:
    """The part of the core that is fixed, and the norms that the Param is in."""
    problem, owners = family.at(value), _owners(family)
    layout, p = problem.layout, problem.design.p
    fixed, growing = [], []
    for owner, share in [*layout.shares, *((i, f.at_zero()) for i, f in layout.concave)]:
        if owner in owners and share.shrinks:
            growing.append(share)
        else:
            fixed.append(share)
    return summed(Blocks(p), fixed), summed(Blocks(p), growing)


def _owners(family: Family) -> set[int]:
    return {i for i, term in enumerate(family.terms) if slots_of([term], family.name)}


def _growth(weak: Function, strong: Function, width: int) -> float:
    probe = np.cos(np.arange(width) ** 2.0)[None]
    before, after = weak.value(probe)[0], strong.value(probe)[0]
    with np.errstate(all="ignore"):
        return 1.0 if before == after and np.isfinite(before) else float(after / before)


def _grown_entries(weak: Blocks, strong: Blocks) -> Mask:
    grown = np.zeros(weak.width, bool) | weak.flat(strong.l1 > weak.l1)
    if weak.groups is not None:
        grown |= weak.groups.spread(np.reshape(strong.strength > weak.strength, -1), False)
    return grown


def _zero_set(function: Function, width: int) -> tuple[Mask, sparse.csr_array]:
    """Some entries and a matrix M: the function sees v only through those entries and M v."""
    none = sparse.csr_array((0, width))
    if not isinstance(function, Opaque):
        return np.zeros(width, bool) | function.holds(), none
    if function.entrywise is not None:
        return np.abs(function.entrywise.limits).max(axis=0) > 0, none
    program = function.program
    parts = [program.A, program.P, sparse.csr_array(program.q[None])]
    M = sparse.vstack(parts, format="csr")[:, :width]
    M.eliminate_zeros()
    entries = np.zeros(width, bool)
    entries[M[np.diff(M.indptr) == 1].indices] = True
    M = M[abs(M) @ ~entries > 0]
    M.sort_indices()
    # An absolute value gives each row twice, with opposite signs.
    M = diagonal(1 / M.data[M.indptr[:-1]]) @ M
    keys = M @ np.random.default_rng(0).standard_normal(width)
    return entries, M[np.sort(np.unique(keys, return_index=True)[1])]


def _solve(
    family: Family,
    one: Problem,
    options: Options,
    growth: dict[int, float],
    pinned: Mask,
    rows: dict[int, Operator],
) -> tuple[Point, ByPosition, Floats]:
    """`Limit`'s point, duals and scores."""
    pieces = {i: q for i, q in enumerate(one.pieces) if i not in growth}
    for i, operator in rows.items():
        pieces[i] = Piece(Blocks(operator.outputs, 0.0, 0.0, 0.0), operator, one.pieces[i].owner)
    positions = sorted(pieces)
    core = summed(one.core, [Blocks.pinning(pinned)])
    held = replace(one, pieces=tuple(pieces[i] for i in positions)).with_core(core)
    smooth = all(q.function.smooth for q in held.pieces if q.owner is not None)
    direct: ByPosition = {}
    if smooth and pinned.all() and not one.intercepts:
        at = scores_at(held, Point.zero())
    else:
        candidate = solve_one(held, family.sample, options)[0].assessment.candidate
        at, direct = candidate.products, candidate.direct
    point, duals, scores = at.primal.point, dict(at.duals), at.scores.copy()
    for i, piece in held.others.items():
        if piece.direct:
            f, v = piece.function, piece.map.apply(point, at.primal.fitted)
            duals[i] = f.gradient(v) if f.smooth else direct[i]
            scores[:, piece.map.where] -= duals[i]
    return replace(point, multipliers={}), {positions[i]: y for i, y in duals.items()}, scores
