"""The directions in which a fit is free to move, and how its penalties curve along them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.base import Curvature
from spreg.functions.blocks import INSTANT, Blocks
from spreg.functions.euclidean import Quadratic
from spreg.functions.l1_ball import L1Bound
from spreg.functions.sorted_l1 import SortedL1
from spreg.problem.maps import Operator
from spreg.problem.piece import Piece
from spreg.problem.problem import Problem

# Numbers that agree to this share of their size count as tied, or as lying on a bound.
TIED = 1e-7


@dataclass(eq=False)
class Face:
    """What holds the non-zero coefficients of one fit.

    Attributes:
        held: The coefficients that lie on a bound.
        rows: Sparse blocks of linear combinations that cannot change.
        diagonal, factors: The penalties' Hessian is diag(diagonal) + Σ V diag(c) V' over (V, c).
    """

    held: Mask
    diagonal: Floats
    rows: list[Any] = field(default_factory=list)
    factors: list[tuple[Floats, Floats]] = field(default_factory=list)

    def bend(self, curvature: Curvature, where: Ints | slice = slice(None)) -> None:
        self.diagonal[where] += curvature.diagonal
        if curvature.basis is not None and curvature.weights is not None and curvature.basis.size:
            basis = np.zeros((len(self.held), len(curvature.weights)))
            basis[where] = curvature.basis
            self.factors.append((basis, curvature.weights))


def unknown_term(problem: Problem) -> Any:
    """A term for which no formula of the degrees of freedom is known, or None."""
    for piece in problem.others.values():
        function = piece.function
        if piece.direct:
            known = isinstance(function, Blocks | Quadratic | L1Bound | SortedL1)
        elif piece.map.per_column:
            # The Dantzig selector alone: a linear programme, whose fit is an oblique projection.
            known = (
                problem.loss is None
                and len(problem.others) == 1
                and problem.core.polyhedral
                and not problem.concave
            )
        else:
            known = not piece.map.on_data and isinstance(function, Blocks) and function.separable
        if not known and piece.owner is not None:
            return problem.layout.given[piece.owner]
    return None


def face_of(problem: Problem, support: Ints, b: Floats) -> Face:
    """The face of a solution whose non-zero coefficients are b."""
    face = Face(np.zeros(len(b), bool), np.zeros(len(b)))
    for whole in problem.concave:
        penalty = whole.restrict(support)
        face.bend(penalty.majoriser(b[None]).curvature(b[None], INSTANT))
        face.bend(penalty.curvature(b[None]))
    for piece in problem.pieces:
        if piece.direct:
            _add_direct(face, piece.restrict(support, problem.design), b)
        elif not piece.map.on_data:
            _add_operator(face, piece.restrict(support, problem.design), b)
    return face


def _add_direct(face: Face, piece: Piece, b: Floats) -> None:
    function, places = piece.function, np.arange(len(b))[piece.map.where]
    v = b[places]
    if not v.size:
        return
    if isinstance(function, L1Bound):
        if np.abs(v).sum() >= (1 - TIED) * function.radius:
            face.rows.append(_rows(np.sign(v)[None], places[None], len(b)))
    elif isinstance(function, SortedL1):
        order = np.argsort(np.abs(v))
        sizes = np.abs(v[order])
        tied = np.flatnonzero(np.diff(sizes) <= TIED * sizes[1:])
        pairs = np.column_stack([order[tied], order[tied + 1]])
        face.rows.append(_rows(np.sign(v[pairs]) * [1, -1], places[pairs], len(b)))
    elif isinstance(function, Blocks):
        face.held[places] |= _on_bound(function, v, np.abs(v))
        if function.groups is not None:
            norms = Blocks(len(v), groups=function.groups, strength=function.strength)
            face.bend(norms.curvature(v[None], INSTANT), places)
    else:
        face.bend(function.curvature(v[None], INSTANT), places)


def _add_operator(face: Face, piece: Piece, b: Floats) -> None:
    assert isinstance(piece.function, Blocks) and isinstance(piece.map, Operator)
    function, operator = piece.function, sparse.csr_array(piece.map.matrix)
    v, size = operator @ b, abs(operator) @ np.abs(b)
    at_kink = (function.flat(function.l1) > 0) & (np.abs(v) <= TIED * size)
    face.rows.append(operator[np.flatnonzero(at_kink | _on_bound(function, v, size))])


def _on_bound(function: Blocks, v: Floats, size: Floats) -> Mask:
    lower, upper = function.flat(function.lower), function.flat(function.upper)
    return (lower == upper) | (np.minimum(v - lower, upper - v) <= TIED * size)


def _rows(entries: Floats, places: Ints, width: int) -> Any:
    starts = np.arange(len(entries) + 1) * entries.shape[1]
    return sparse.csr_array((entries.ravel(), places.ravel(), starts), (len(entries), width))
