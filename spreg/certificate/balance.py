"""A true subgradient for every function of a problem, and how far they are from cancelling.

Whatever multipliers are proposed, each goes through its function's prox, which returns a pair
(z, y) with y a subgradient at z. So each function lies above a known plane. Summing the planes,

    objective(b') >= objective(b) - slack - leftover'(b' - b)   for every feasible b',

and a point is optimal exactly when both the slack and the leftover are zero.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.euclidean import length
from spreg.functions.opaque import Opaque
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import Problem

# Columns this close to leaving zero are examined in full, so that ties are seen.
TIE_MARGIN = 1e-9
# The least share of the null gradient against which stationarity is measured.
LEAST_SLOPE = 1e-4


@dataclass(eq=False)
class Plane:
    """function(v') >= y'v' - conjugate(z, y), for a piece whose argument is now v."""

    position: int | None
    piece: Piece
    v: Floats
    z: Floats
    y: Floats
    magnitude: Floats | None = None

    @property
    def function(self) -> Function:
        return self.piece.function


class Balance:
    """The planes of a problem at a point.

    Attributes:
        pull: The downhill gradient in b of all but the functions of b itself.
        core_pull: On the live columns, the part of it that falls to the core.
        live: The columns examined in full. On the others, b is zero and the core holds the pull.
        b, units, leftover: The coefficients, column lengths and leftover of the live columns.
        slope: The size of the gradient in the row space, for each point.
    """

    def __init__(self, problem: Problem, point: Point) -> None:
        self.problem, self.point = problem, point
        self.planes: list[Plane] = []
        self.fitted = problem.fitted(point)
        rows = np.zeros_like(self.fitted)
        pulls = []
        for position, piece in enumerate(problem.pieces):
            if piece.direct:
                continue
            y = self._mapped_plane(position, piece).y
            if piece.space == "operator":
                pulls.append(-(y @ piece.operator))
            elif piece.space == "scores":
                used = y.any(axis=0).nonzero()[0]
                columns = used if piece.columns is None else piece.columns[used]
                rows += problem.design.times(y[:, used], columns)
            else:
                rows += y if piece.space == "residuals" else -y
        self.pull = problem.design.scores(rows)
        self.intercept_pull = rows @ problem.design.root if problem.free_intercept else None
        self.slope = np.maximum(length(rows), LEAST_SLOPE * problem.slope)[:, None]
        for pull in pulls:
            self.pull += pull
        if problem.loss is None:
            self.slope = np.maximum(self.slope, problem.slope)

    def settle(self) -> None:
        """Share the pull among the functions of b itself, each taking what it can."""
        problem = self.problem
        self.live = self._live_columns()
        whole = len(self.live) == problem.design.p
        self.b = self.point.on(self.live)
        self.units = problem.design.units if whole else problem.design.units[self.live]
        self.leftover = self.pull.copy() if whole else self.pull[:, self.live]
        self.concave = [c if whole else c.restrict(self.live) for c in problem.concave]
        self.convex_core = core = problem.core if whole else problem.core.restrict(self.live)
        for penalty in self.concave:
            core = core.plus(penalty.majoriser(self.b)) or core
        self.core: Blocks = core

        others = []
        for position, piece in enumerate(problem.pieces):
            if piece.direct:
                plane = self._direct_plane(position, piece if whole else piece.restrict(self.live))
                others += [] if piece.function.smooth else [plane]
        main = [] if core.is_empty else [self._direct_plane(None, Piece(core, -1))]
        order = main + others
        if len(order) > 1:
            # The others may hand part of the pull back, so the quick ones get further turns.
            order += 2 * [plane for plane in order if plane.function.exact] + main
        for plane in order:
            self._take(plane)
        self.core_pull = self.leftover + main[0].y if main else self.leftover

    def _mapped_plane(self, position: int, piece: Piece) -> Plane:
        problem, point, function = self.problem, self.point, piece.function
        magnitude = None
        if piece.space == "operator":
            operator = piece.operator[:, point.columns]
            v, magnitude = point.coef @ operator.T, np.abs(point.coef) @ abs(operator).T
        elif piece.space == "fitted":
            v = self.fitted
        else:
            v = problem.response - self.fitted
            if piece.space == "scores":
                v = problem.design.scores(v)[:, piece.where]
        proposal = None if function.smooth else point.multipliers.get(position)
        plane = Plane(position, piece, v, v, function.gradient(v) if proposal is None else proposal)
        plane.magnitude = magnitude
        if not function.smooth:
            natural = problem.size * piece.natural(problem.design.units, problem.design.n)
            plane.z, plane.y = self._nearest(function, v, plane.y, natural, problem.slope)
        self.planes.append(plane)
        return plane

    def _live_columns(self) -> Ints:
        problem = self.problem
        if not problem.core_only or self.pull.size <= 512:
            return np.arange(problem.design.p)
        core = problem.core_at_zero
        live = core.stirred(self.pull, TIE_MARGIN)
        live[self.point.support] = True
        return (live if core.groups is None else core.groups.whole(live)).nonzero()[0]

    def _direct_plane(self, position: int | None, piece: Piece) -> Plane:
        v = self.b[:, piece.where]
        y: Any = 0.0
        if position is not None:
            proposal = None if piece.function.smooth else self.point.multipliers.get(position)
            y = piece.function.gradient(v) if proposal is None else proposal
            self.leftover[:, piece.where] -= y
        self.planes.append(plane := Plane(position, piece, v, v, y))
        return plane

    def _take(self, plane: Plane) -> None:
        where = plane.piece.where
        wanted = plane.y + self.leftover[:, where]
        natural = self.problem.size / self.units[None, where]
        slope = self.problem.slope if plane.function.exact else float(self.slope[0, 0])
        plane.z, plane.y = self._nearest(plane.function, plane.v, wanted, natural, slope)
        self.leftover[:, where] = wanted - plane.y

    def _nearest(
        self, function: Function, v: Floats, y: Floats, natural: Floats, slope: float
    ) -> tuple[Floats, Floats]:
        """A point near v with a subgradient near y, from one proximal-gradient step."""
        energy = self.problem.size * slope
        if not v.size:
            return v, y
        if not function.exact:
            assert isinstance(function, Opaque)
            return function.nearest_subgradient(v, y, natural[0], 1 / energy)
        own = natural**2 / energy
        step = function.steps(own, short=False)
        if step.shape[1] < v.shape[1] and y.any():
            # One step for entries in unlike units: the one that keeps the digits of both v and y.
            balanced = np.abs(v).max() / np.abs(y).max()
            step = np.minimum(np.maximum(balanced, own.min()), step)
        return function.split(v + step * y, step)
