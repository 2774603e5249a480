"""The numeric problem that engines solve and the certificate judges."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.design import Design
from spreg.functions.blocks import Blocks
from spreg.functions.concave import Concave
from spreg.functions.euclidean import length
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.store.pickling import storable


@storable
@dataclass(frozen=True, eq=False)
class Layout:
    """Which term became what. It holds no data and no CVXPY object, so results can keep it.

    Attributes:
        given: The model's terms.
        terms: The same, with names and defaults resolved.
        columns: The columns that each term acts on; None for all.
        shares: The terms, by position, that add up to the core, each with its part of it.
        offset: The constant from which the intercept is measured.
    """

    given: tuple[Any, ...]
    terms: tuple[Any, ...]
    columns: tuple[Ints | None, ...]
    shares: tuple[tuple[int, Blocks], ...]
    concave: tuple[tuple[int, Concave], ...]
    offset: float


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise core(b) + Σ pieces + Σ concave(b), for `count` values of the parameters at once.

    Attributes:
        response: What the residuals are measured from.
        core: The ℓ1 norms, group norms and bounds that share one prox.
        pieces: All else that is convex. The loss, if there is one, comes first.
        free_intercept: The intercept is a variable. Otherwise centring has already removed it.
        size: A typical length of the fitted values.
        slope: The objective's typical change for a change of 1 in that length.
        floor: The objective under which relative errors are no longer measured against it.
        measured: Each coefficient's typical size, if a point gave it in place of the columns.
    """

    design: Design
    response: Floats
    core: Blocks
    pieces: tuple[Piece, ...]
    concave: tuple[Concave, ...]
    free_intercept: bool
    size: float
    slope: float
    floor: float
    layout: Layout
    count: int = 1
    measured: Floats | None = None

    @property
    def loss(self) -> Piece | None:
        return self.pieces[0] if self.pieces and self.pieces[0].space == "fitted" else None

    @cached_property
    def exact(self) -> bool:
        """Whether every piece has a gradient or a prox that needs no solver."""
        return all(piece.function.exact for piece in self.pieces)

    @cached_property
    def core_at_zero(self) -> Blocks:
        """The core with each concave penalty's tangent at zero, which decides what stays zero."""
        return self._core_plus([penalty.at_zero() for penalty in self.concave])

    @property
    def core_only(self) -> bool:
        """Whether the core is all that is not smooth in the coefficients themselves."""
        return all(piece.function.smooth for piece in self.pieces if piece.direct)

    @property
    def sparsifies(self) -> bool:
        direct = (piece.function for piece in self.pieces if piece.direct)
        return self.core_at_zero.sparsifies or any(function.sparsifies for function in direct)

    @property
    def shape(self) -> list[tuple[int, str]]:
        """Problems of one shape can share multipliers."""
        return [(piece.owner, piece.space) for piece in self.pieces]

    @property
    def bounds_scores(self) -> bool:
        return any(piece.space == "scores" for piece in self.pieces)

    @property
    def chained(self) -> bool:
        """Whether a penalty links many columns through an operator, as a long fusion does."""
        operators = (piece for piece in self.pieces if piece.space == "operator")
        return any(not q.function.is_constraint and self.length_of(q) > 100 for q in operators)

    def name_of(self, piece: Piece) -> str:
        return str(self.layout.terms[piece.owner].name)

    def linearised(self, b: Floats) -> "Problem":
        """The convex problem with each concave penalty replaced by its majoriser at b."""
        if not self.concave:
            return self
        core = self._core_plus([penalty.majoriser(b) for penalty in self.concave])
        return replace(self, core=core, concave=())

    def restrict(self, columns: Ints, design: Design | None = None) -> "Problem":
        """The problem with only `columns` free. `design` is their design, if it is at hand."""
        design = self.design.restrict(columns) if design is None else design
        if len(columns) == self.design.p:
            return self if design is self.design else replace(self, design=design)
        return replace(
            self,
            design=design,
            core=self.core.restrict(columns),
            measured=None if self.measured is None else self.measured[columns],
            pieces=tuple(piece.restrict(columns) for piece in self.pieces),
            concave=tuple(penalty.restrict(columns) for penalty in self.concave),
        )

    def narrow(self, point: Point, columns: Ints, local: "Problem") -> Point:
        """A point of this problem, as one of `local`, its restriction to `columns`."""
        multipliers = point.multipliers
        if len(columns) < self.design.p:
            rows = {i: local.pieces[i].rows for i in multipliers}
            multipliers = {
                i: y if rows[i] is None else y[:, rows[i]] for i, y in multipliers.items()
            }
        return Point(np.arange(len(columns)), point.on(columns), point.intercept, multipliers)

    def widen(self, point: Point, columns: Ints, local: "Problem") -> Point:
        """The inverse of `narrow`: whatever the restriction left out is zero."""
        if len(columns) == self.design.p:
            return point
        multipliers = dict(point.multipliers)
        for i, y in point.multipliers.items():
            if (rows := local.pieces[i].rows) is not None:
                multipliers[i] = np.zeros((len(y), self.length_of(self.pieces[i])))
                multipliers[i][:, rows] = y
        return replace(point, columns=columns[point.columns], multipliers=multipliers)

    def length_of(self, piece: Piece) -> int:
        if piece.space == "operator":
            return int(piece.operator.shape[0])
        if piece.space in ("fitted", "residuals"):
            return self.design.n
        return self.design.p if piece.columns is None else len(piece.columns)

    def row(self, i: int) -> "Problem":
        """One of the `count` problems."""
        if self.count == 1:
            return self
        pieces = tuple(
            replace(piece, function=piece.function.row(i)) if piece.direct else piece
            for piece in self.pieces
        )
        concave = tuple(penalty.row(i) for penalty in self.concave)
        return replace(self, core=self.core.row(i), pieces=pieces, concave=concave, count=1)

    def fitted(self, point: Point) -> Floats:
        used = point.coef.any(axis=0)
        fitted = self.design.times(point.coef[:, used], point.columns[used])
        if self.free_intercept:
            fitted += point.intercept[:, None] * self.design.root
        return fitted

    def objective(self, point: Point) -> Floats:
        """The objective, leaving the constraints aside."""
        b = point.dense(self.design.p)
        total = self.core.value(b) + sum(penalty.value(b) for penalty in self.concave)
        for piece in self.pieces:
            if piece.direct:
                total = total + piece.function.value(b[:, piece.where])
            elif piece.space == "operator":
                total = total + piece.function.value(b @ piece.operator.T)
            elif piece.space == "fitted":
                total = total + piece.function.value(self.fitted(point))
        return total

    def rescaled_at(self, point: Point) -> "Problem":
        """Take `slope` from the price that a point pays for its fit, where no loss sets it.

        That is so with no loss, and where constraints force a penalty far above the loss.
        """
        if not point.coef.any():
            return self
        if self.loss is not None:
            if self.count > 1 or not (len(self.pieces) > 1 or self.core.bounded):
                return self
            paid = float(replace(self, pieces=self.pieces[1:]).objective(point)[0]) / self.size
            if self.loss.function.smooth and not self.loss.function.spherical:
                paid = max(paid, float(length(self.loss.function.gradient(self.fitted(point)))[0]))
            return replace(self, slope=paid / 10) if 100 * self.slope < paid < np.inf else self
        spent = float(np.abs(point.coef[0]) @ self.design.units[point.columns])
        slope = abs(float(self.objective(point)[0])) / spent
        if not (1e-6 * self.slope < slope < np.inf and spent > 1e-6 * self.size):
            return self
        return replace(self, slope=slope, floor=self.floor * slope / self.slope)

    def measured_at(self, point: Point) -> "Problem":
        """Take the sizes of the coefficients and of the objective from a point near the optimum."""
        b = np.abs(point.dense(self.design.p)[0])
        if not b.any():
            return self
        sizes = np.maximum(np.minimum(self.size / self.design.units, b.max()), b)
        return replace(self.at_own_slope(point), measured=sizes)

    def at_own_slope(self, point: Point) -> "Problem":
        """A nearly perfect fit has multipliers only as large as its penalty's."""
        reached = 10 * abs(float(self.objective(point)[0])) / self.size
        return replace(self, slope=float(np.clip(reached, 1e-6 * self.slope, self.slope)))

    def _core_plus(self, parts: list[Blocks]) -> Blocks:
        core: Blocks | None = self.core
        for part in parts:
            assert core is not None
            core = core.plus(part)
        assert core is not None, "lowering keeps the core compatible with the concave penalties"
        return core
