"""A problem of working-set size with its maps written out as matrices, dense or sparse."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Matrix, diagonal
from spreg.functions.base import Function
from spreg.problem.hessian import Hessian
from spreg.problem.maps import Index, Operator
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import Problem

# A design with under this share of a dense one's bytes stays sparse.
SPARSE_SHARE = 0.15
# Smaller sparse operators are faster as dense ones.
DENSE_ENTRIES = 20_000
# Column lengths within this ratio of each other need no more thought.
UNLIKE = 30


@dataclass(frozen=True, eq=False)
class Link:
    """function(v), with v = x[where] or, if there is a matrix, v = x @ matrix + shift.

    Attributes:
        typical: The typical size of each entry of v.
    """

    position: int
    piece: Piece
    typical: Floats
    where: Index
    matrix: Any = None
    shift: Floats | float = 0.0

    @property
    def function(self) -> Function:
        return self.piece.function

    def move(self, x: Floats) -> Floats:
        """The change in v for a change x."""
        return x[None, self.where] if self.matrix is None else (x @ self.matrix)[None]

    def at(self, x: Floats) -> Floats:
        return self.move(x) + self.shift

    def add_adjoint(self, y: Floats, total: Floats) -> None:
        """Add to `total` the gradient in x that a gradient y in v amounts to."""
        if self.matrix is None:
            total[self.where] += y[0]
        else:
            total += self.matrix @ y[0]

    def add_curvature(self, hessian: Hessian, w: Floats, step: Any) -> Any:
        curvature = self.function.curvature(w, step)
        if self.matrix is None:
            hessian.add_direct(curvature, self.where)
        else:
            hessian.add_mapped(curvature, self.matrix, lambda: self._gram)
        return curvature

    @cached_property
    def _gram(self) -> Floats:
        return self.matrix @ self.matrix.T


class Explicit:
    """The links of a convex problem, over the flat vector x of its blocks.

    Centring would fill a sparse design. So there x ends with the intercept of the uncentred
    columns, even if the problem has none: its best value then does the centring.

    Attributes:
        width: The number of coefficients.
        typical: The typical size of each entry of x.
        objective_scale: The typical size of the objective.
    """

    def __init__(self, problem: Problem) -> None:
        design = problem.design
        self.problem, self.width = problem, design.p
        self._sparse, self._means, self.intercepts = None, np.zeros(design.p), problem.intercepts
        if design.column_bytes < SPARSE_SHARE * 8 * design.n and not problem.score_bounds:
            self._sparse, self._means = design.uncentred()
            self.intercepts = int(problem.intercepts or self._means.any())
        self.units = _units(problem)
        self.typical = problem.size / np.append(self.units, [1.0] * self.intercepts)
        self.objective_scale = problem.size * problem.slope
        self.links = [
            self._link(position, piece)
            for position, piece in enumerate(problem.pieces)
            if piece.map.outputs and not (piece.owner is None and problem.core.is_empty)
        ]

    def vector(self, point: Point) -> Floats:
        b = point.dense(self.width)[0]
        return np.append(b, (point.intercept[:1] - self._means @ b)[: self.intercepts])

    def gradient(self, coef: Floats, intercept: float) -> Floats:
        """The problem's gradient in its two blocks, as one in x."""
        return np.append(coef + self._means * intercept, [intercept] * self.intercepts)

    def point(self, x: Floats, multipliers: list[Floats | None], settled: bool = True) -> Point:
        kept = {
            link.position: y
            for link, y in zip(self.links, multipliers, strict=True)
            if y is not None and link.piece.owner is not None and not link.function.smooth
        }
        b = x[: self.width] + 0.0
        intercept = x[self.width :] + self._means @ b if self.problem.intercepts else np.zeros(1)
        return Point(np.arange(self.width), b[None], intercept, kept, settled=settled)

    def step(self, link: Link) -> Floats:
        """The step at which a link's prox moves v by its typical size."""
        return link.function.steps(link.typical**2 / self.objective_scale, short=True)

    def multipliers(self, x: Floats, point: Point) -> list[Floats]:
        """A subgradient to start from for each link: the point's own, or else the best guess.

        The last function of x itself that has no proposal takes what the others leave.
        """
        result, total, taker = [], np.zeros(len(x)), None
        for i, link in enumerate(self.links):
            y = None if link.function.smooth else point.multipliers.get(link.position)
            if y is None:
                y = link.function.gradient(link.at(x))
                if link.matrix is None and not link.function.smooth:
                    taker = i
            link.add_adjoint(y, total)
            result.append(y)
        if taker is not None:
            result[taker] = result[taker] - total[None, self.links[taker].where]
        return result

    def _link(self, position: int, piece: Piece) -> Link:
        core = self.problem.core
        if isinstance(piece.map, Operator) and core.bounded:
            # A column that is pinned at zero must not set the size of a row.
            movable = core.flat((core.lower != 0) | (core.upper != 0))
            if not movable.all():
                matrix = piece.map.matrix @ diagonal(1.0 * movable)
                piece = replace(piece, map=Operator(matrix, piece.map.shift))
        typical = self.problem.size * piece.map.typical(self.units)
        if piece.direct:
            where = slice(self.width) if piece.map.columns is None else piece.map.columns
            return Link(position, piece, typical, where)
        matrix, shift = piece.map.written(lambda: self._design)
        if sparse.issparse(matrix) and matrix.shape[0] * matrix.shape[1] <= DENSE_ENTRIES:
            matrix = matrix.toarray()
        if missing := len(self.typical) - matrix.shape[0]:
            matrix = stacked([matrix, np.zeros((missing, matrix.shape[1]))])
        return Link(position, piece, typical, slice(None), matrix, shift)

    @cached_property
    def _design(self) -> Matrix:
        design = self.problem.design
        columns = design.dense() if self._sparse is None else self._sparse.T
        return stacked([columns, design.root[None]]) if self.intercepts else columns


def stacked(blocks: list[Matrix]) -> Matrix:
    """Blocks on top of each other: sparse if any of them is."""
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.vstack(blocks)


def _units(problem: Problem) -> Floats:
    """The column lengths, raised where a penalty keeps a short column's coefficient small."""
    if problem.measured is not None:
        return problem.size / problem.measured
    units = problem.design.units
    if not units.size or units.max() < UNLIKE * units.min():
        return units
    prices = np.zeros(len(units))
    for piece in problem.pieces:
        if piece.map.outputs and not piece.map.on_data:
            price = piece.function.price(piece.map.outputs, problem.size / units.max())
            prices += piece.map.adjoint_terms(price[None], np.arange(len(units)))[0]
    return np.maximum(units, np.minimum(prices / problem.slope, units.max()))
