"""A true subgradient for every function of a problem, and how far they are from cancelling.

Whatever multipliers are proposed, each goes through its function's prox, which returns a pair
(z, y) with y a subgradient at z. So each function lies above a known plane. Summing the planes,

    objective(b') >= objective(b) - slack - leftover'(b' - b)   for every feasible b',

and a point is optimal exactly when both the slack and the leftover are zero.
"""

from collections import deque
from collections.abc import Iterator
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
# The least share of the null gradient that stationarity is measured against: with exact proxes,
# and with a conic solver, which resolves fewer digits.
LEAST_SLOPE = {True: 1e-4, False: 1e-3}
# A solver's step is this many natural ones, which divides the solver's error in the point.
LONG_STEP = 100.0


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
        doubt: How far below their functions the planes that a solver found may fail to lie.
    """

    def __init__(self, problem: Problem, point: Point) -> None:
        """The fitted values alone. `at` and `together` go on to the pull."""
        self.problem, self.point = problem, point
        self.planes: list[Plane] = []
        self.doubt = 0.0
        self.fitted = problem.fitted(point)
        self._scores: Floats | None = None

    @classmethod
    def at(cls, problem: Problem, point: Point) -> "Balance":
        balance = cls(problem, point)
        balance._price(problem.design.scores(balance._downhill()))
        return balance

    @classmethod
    def together(cls, problems: list[Problem], points: list[Point]) -> Iterator["Balance"]:
        """`at` for one point of each of some problems, which share their passes over X."""
        design = problems[0].design
        waiting = deque(map(cls, problems, points))
        if problems[0].bounds_scores:
            residuals = np.vstack([each.problem.response - each.fitted for each in waiting])
            for balance, scores in zip(waiting, design.scores(residuals), strict=True):
                balance._scores = scores[None]
        for scores in design.scores(np.vstack([balance._downhill() for balance in waiting])):
            # A balance grows as it is used, so each is let go in its turn.
            balance = waiting.popleft()
            balance._price(scores[None].copy())
            yield balance

    def _downhill(self) -> Floats:
        """Take the planes of the functions of the data. Returns their pull on the fitted values."""
        problem, rows = self.problem, np.zeros_like(self.fitted)
        for position, piece in enumerate(problem.pieces):
            if piece.direct or piece.space == "operator":
                continue
            y = self._mapped_plane(position, piece).y
            if piece.space == "scores":
                used = np.flatnonzero(y.any(axis=0))
                columns = used if piece.columns is None else piece.columns[used]
                rows += problem.design.times(y[:, used], columns)
            else:
                rows += y if piece.space == "residuals" else -y
        self.intercept_pull = rows @ problem.design.root if problem.free_intercept else None
        self.slope = np.maximum(length(rows), LEAST_SLOPE[problem.exact] * problem.slope)[:, None]
        if problem.loss is None:
            self.slope = np.maximum(self.slope, problem.slope)
        return rows

    def _price(self, scores: Floats) -> None:
        """Set the pull, from the scores of `_downhill` and the planes of the operators."""
        self.pull = scores
        for position, piece in enumerate(self.problem.pieces):
            if piece.space == "operator":
                self.pull -= self._mapped_plane(position, piece).y @ piece.operator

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
        if any(not plane.function.exact for plane in others):
            self._share_reliably([plane for plane in main + others if plane.function.compact])
        order = [plane for plane in main + others if plane.function.exact]
        # Each may hand part of the pull back, so they get further turns.
        for plane in order if len(order) < 2 else 3 * order + main:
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
                self._scores = problem.design.scores(v) if self._scores is None else self._scores
                v = self._scores[:, piece.where]
        proposal = point.multipliers.get(position)
        guess = function.gradient(v) if proposal is None or function.smooth else proposal
        plane = Plane(position, piece, v, v, guess, magnitude)
        if not function.exact:
            reached = abs(float(function.value(v)[0])) / problem.size
            slope = float(
                np.clip(np.nan_to_num(reached), LEAST_SLOPE[True] * problem.slope, problem.slope)
            )
            self._step_by_solver([plane], v, guess, problem.size * problem.design.root, slope)
        elif not function.smooth:
            natural = problem.size * piece.natural(problem.design.units, problem.design.n)
            plane.z, plane.y = self._nearest(function, v, guess, natural)
        elif proposal is not None and not problem.exact:
            # A solver's multiplier is more accurate than the gradient at its point, so the plane
            # is taken at the nearby point whose gradient that is.
            bend = function.curvature(v, None).diagonal
            # Where the loss is straight, no nearby point has another gradient.
            bend = np.where(bend > 1e-9 * problem.slope / problem.size, bend, np.inf)
            reach = 1e-3 * problem.size * problem.design.root
            plane.z = v + np.clip((proposal - guess) / bend, -reach, reach)
            plane.y = function.gradient(plane.z)
        self.planes.append(plane)
        return plane

    def _live_columns(self) -> Ints:
        problem = self.problem
        if not problem.core_only or self.pull.size <= 512:
            return np.arange(problem.design.p)
        core = problem.core_at_zero
        live = core.stirred(self.pull, TIE_MARGIN)
        live[self.point.support] = True
        for plane in self.planes:
            if plane.piece.space == "scores" and (excess := plane.function.excess(plane.v)):
                live[plane.piece.where] |= excess[0].any(axis=0) | plane.y.any(axis=0)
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
        plane.z, plane.y = self._nearest(plane.function, plane.v, wanted, natural)
        self.leftover[:, where] = wanted - plane.y

    def _share_reliably(self, planes: list[Plane]) -> None:
        """A joint step that is solved poorly is repeated without those that have a prox."""
        earlier = self.doubt
        self._share_by_solver(planes)
        inexact = [plane for plane in planes if not plane.function.exact]
        energy = self.problem.size * float(self.slope[0, 0])
        if len(inexact) == len(planes) or self.doubt <= 3e-8 * energy:
            return
        # The point is wrong whatever the doubt.
        if np.abs(self.leftover / self.units).max() > 1e-6 * self.slope[0, 0]:
            return
        self.doubt = earlier
        for plane in planes:
            if plane.function.exact:
                self._take(plane)
        self._share_by_solver(inexact)

    def _share_by_solver(self, planes: list[Plane]) -> None:
        """Proxes do not add, so functions that have none take one step with all the others."""
        for plane in planes:
            self.leftover[:, plane.piece.where] += plane.y
        natural = self.problem.size / self.units
        slope, function, where = float(self.slope[0, 0]), planes[0].function, planes[0].piece.where
        if len(planes) == 1 and isinstance(function, Opaque) and planes[0].v.size:
            plane, pull = planes[0], self.leftover[:, where].copy()
            kept = function.suspects(plane.v[0], pull[0], natural[where])
            part = function if len(kept) == pull.size else function.restrict(kept)
            few = Plane(None, Piece(part, -1), plane.v[:, kept], plane.z, plane.y)
            self._step_by_solver([few], few.v, pull[:, kept], natural[where][kept], slope)
            plane.z, plane.y = np.zeros_like(pull), pull
            plane.z[:, kept], plane.y[:, kept] = few.z, few.y
        elif self.b.size:
            self._step_by_solver(planes, self.b, self.leftover, natural, slope)
        for plane in planes:
            plane.y = plane.function.admit(plane.y)
            self.leftover[:, plane.piece.where] -= plane.y

    def _step_by_solver(
        self, planes: list[Plane], v: Floats, pull: Floats, natural: Floats, slope: float
    ) -> None:
        """Set the planes from one long proximal-gradient step, which holds no X."""
        from spreg.functions.conic_step import proximal_step

        energy = self.problem.size * slope
        planes = [plane for plane in planes if plane.v.size]
        parts = [
            (plane.function.cone_program(natural[plane.piece.where], 1 / energy), plane.piece.where)
            for plane in planes
        ]
        # The step's length is measured against the gradient, whatever the number of entries.
        length = LONG_STEP * (1.0 if planes[0].piece.direct else len(natural))
        scaled = (parts, v[0] / natural, pull[0] * natural / energy)
        step = proximal_step(*scaled, length)
        if step.error > 1e-8:
            # A shorter step is better conditioned.
            step = min(step, proximal_step(*scaled, length / 10), key=lambda made: made.error)
        self.doubt += step.error * energy
        for plane, subgradient in zip(planes, step.subgradients, strict=True):
            unit = natural[plane.piece.where]
            plane.z = (step.point[plane.piece.where] * unit)[None]
            plane.y = (subgradient * energy / unit)[None]

    def _nearest(
        self, function: Function, v: Floats, y: Floats, natural: Floats
    ) -> tuple[Floats, Floats]:
        """A point near v with a subgradient near y, from one proximal-gradient step."""
        energy = self.problem.size * self.problem.slope
        if not v.size:
            return v, y
        own = natural**2 / energy * (1.0 if self.problem.exact else LONG_STEP)
        step = function.steps(own, short=False)
        if step.shape[1] < v.shape[1] and y.any():
            # One step for entries in unlike units: the one that keeps the digits of both v and y.
            balanced = (
                np.abs(v).max() / np.abs(y).max() * (1.0 if self.problem.exact else LONG_STEP)
            )
            step = np.minimum(np.maximum(balanced, own.min()), step)
        return function.split(v + step * y, step)
