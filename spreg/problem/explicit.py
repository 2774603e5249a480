"""A problem of working-set size with its maps written out, over x = (coefficients, intercept)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.functions.base import Function
from spreg.problem.hessian import Hessian
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import Problem

# The position that stands for the core among the pieces.
CORE = -1
# Smaller sparse operators are faster as dense ones.
DENSE_ENTRIES = 20_000
# Column lengths within this ratio of each other need no more thought.
UNLIKE = 30


@dataclass(frozen=True, eq=False)
class Link:
    """function(v), with v = x[where] or, if there is a matrix, v = x @ matrix + shift.

    Attributes:
        natural: The typical size of each entry of v.
    """

    position: int
    piece: Piece
    natural: Floats
    where: Ints | slice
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

    def add_pull(self, y: Floats, total: Floats) -> None:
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
    """The links of a convex problem, the core last.

    Attributes:
        natural: The typical size of each entry of x.
        energy: The typical size of the objective.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.width = problem, problem.design.p
        pieces = list(enumerate(problem.pieces))
        if not problem.core.is_empty:
            pieces.append((CORE, Piece(problem.core, CORE)))
        self.units = _units(problem, [piece for _, piece in pieces])
        self.natural = problem.size / np.append(self.units, [1.0] * problem.free_intercept)
        self.energy = problem.size * problem.slope
        self.links = [self._link(i, piece) for i, piece in pieces if problem.length_of(piece)]

    def vector(self, point: Point) -> Floats:
        return np.append(
            point.dense(self.width)[0], point.intercept[: int(self.problem.free_intercept)]
        )

    def point(self, x: Floats, multipliers: list[Floats | None], settled: bool = True) -> Point:
        kept = {
            link.position: y
            for link, y in zip(self.links, multipliers, strict=True)
            if y is not None and link.position != CORE
            if not link.function.smooth or (link.matrix is not None and not self.problem.exact)
        }
        intercept = x[self.width :] if self.problem.free_intercept else np.zeros(1)
        coef = x[None, : self.width] + 0.0
        return Point(np.arange(self.width), coef, intercept, kept, settled=settled)

    def step(self, link: Link) -> Floats:
        """The step at which a link's prox moves v by its natural size."""
        return link.function.steps(link.natural**2 / self.energy, short=True)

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
            link.add_pull(y, total)
            result.append(y)
        if taker is not None:
            result[taker] = result[taker] - total[None, self.links[taker].where]
        return result

    def _link(self, position: int, piece: Piece) -> Link:
        problem, design = self.problem, self.problem.design
        natural = problem.size * piece.natural(
            design.units if piece.space == "scores" else self.units, design.n
        )
        if piece.direct:
            where = slice(self.width) if piece.columns is None else piece.columns
            return Link(position, piece, natural, where)
        shift: Floats | float = 0.0
        intercept = np.zeros(problem.length_of(piece))
        if piece.space == "operator":
            matrix = piece.operator.T
            if sparse.issparse(matrix) and matrix.shape[0] * matrix.shape[1] <= DENSE_ENTRIES:
                matrix = matrix.toarray()
        elif piece.space == "fitted":
            matrix, intercept = self._columns, design.root
        elif piece.space == "residuals":
            matrix, intercept, shift = -self._columns, -design.root, problem.response
        else:
            bounded = self._columns[piece.where]
            matrix, shift = -self._columns @ bounded.T, bounded @ problem.response
        if problem.free_intercept and sparse.issparse(matrix):
            matrix = sparse.vstack([matrix, sparse.csr_array(intercept[None])], format="csr")
        elif problem.free_intercept:
            matrix = np.vstack([matrix, intercept])
        return Link(position, piece, natural, slice(None), matrix, shift)

    @cached_property
    def _columns(self) -> Floats:
        return self.problem.design.dense()


def _units(problem: Problem, pieces: list[Piece]) -> Floats:
    """The column lengths, raised where a penalty keeps a short column's coefficient small."""
    if problem.measured is not None:
        return problem.size / problem.measured
    units = problem.design.units
    if not units.size or units.max() < UNLIKE * units.min():
        return units
    prices = np.zeros(len(units))
    for piece in pieces:
        if piece.direct and (width := problem.length_of(piece)):
            prices[piece.where] += piece.function.price(width, problem.size / units.max())
        elif piece.space == "operator" and (width := problem.length_of(piece)):
            prices += piece.function.price(width, problem.size / units.max()) @ abs(piece.operator)
    return np.maximum(units, np.minimum(prices / problem.slope, units.max()))
