"""The numeric problem that engines solve and the checker judges: minimise Σ f_i(A_i x + c_i)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.data.design import Design
from spreg.functions.blocks import Blocks
from spreg.functions.concave import Concave
from spreg.problem.levels import Levels
from spreg.problem.maps import Operator, Scores
from spreg.problem.piece import Piece
from spreg.problem.point import Point, overlap
from spreg.store.pickling import storable
from spreg.terms.protocol import Loss

# For the maps that do not pass through the design.
NO_FITTED_VALUES = np.empty((0, 0))


@storable
@dataclass(frozen=True, eq=False)
class Layout:
    """Which term became what. It holds no data and no CVXPY object, so results can keep it.

    Attributes:
        given: The model's terms.
        terms: The same, with names and defaults resolved.
        columns: The columns that each term acts on; None for all.
        shares: The terms, by position, that add up to the core, each with its part of it.
        baseline: The constant from which the intercept is measured.
    """

    given: tuple[Any, ...]
    terms: tuple[Any, ...]
    columns: tuple[Ints | None, ...]
    shares: tuple[tuple[int, Blocks], ...]
    concave: tuple[tuple[int, Concave], ...]
    baseline: float


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise Σ pieces + Σ concave(b), for `count` values of the parameters at once.

    The variables are two blocks: a coefficient for each column of the design, and the intercepts.

    Attributes:
        response: What the residuals are measured from.
        pieces: All that is convex. One of them, the core, is the sum of those ℓ1 norms, group
            norms and bounds that together have a closed conjugate and prox.
        intercepts: The length of that block: 0 if there is none, or if centring has removed it.
        size: A typical length of the fitted values.
        slope: The objective's typical change for a change of 1 in that length.
        measured: Each coefficient's typical size, if a point gave it in place of the columns.
    """

    design: Design
    response: Floats
    pieces: tuple[Piece, ...]
    concave: tuple[Concave, ...]
    intercepts: int
    layout: Layout
    count: int = 1
    size: float = 1.0
    slope: float = 1.0
    measured: Floats | None = None
    levels: Levels | None = None

    # Read off `pieces`, for the solvers: the loss, the core's function, and the rest by position.
    loss: Piece | None = field(init=False)
    core: Blocks = field(init=False)
    core_position: int = field(init=False)
    others: dict[int, Piece] = field(init=False)

    def __post_init__(self) -> None:
        loss, others = None, {}
        for position, piece in enumerate(self.pieces):
            if piece.is_loss:
                loss = piece
            elif piece.owner is None:
                core, core_position = piece.function, position
            else:
                others[position] = piece
        vars(self).update(loss=loss, core=core, core_position=core_position, others=others)

    @property
    def loss_term(self) -> Loss | None:
        return None if self.loss is None else self.term_of(self.loss)

    @cached_property
    def residual_based(self) -> bool:
        """Whether the fitted values have the units of the response."""
        return self.loss_term is None or self.loss_term.residual_based

    @property
    def degree(self) -> int:
        """The power of the residuals' size by which the loss grows near a perfect fit."""
        return 2 if self.loss_term is None else self.loss_term.degree

    @cached_property
    def exact(self) -> bool:
        """Whether every piece has a gradient or a prox that needs no solver."""
        return all(piece.function.exact for piece in self.pieces)

    @cached_property
    def core_at_zero(self) -> Blocks:
        """The core with each concave penalty's tangent at zero, which decides what stays zero."""
        return summed(self.core, [penalty.at_zero() for penalty in self.concave])

    @property
    def core_only(self) -> bool:
        """Whether the core is all that is not smooth in the coefficients themselves."""
        return all(piece.function.smooth for piece in self.others.values() if piece.direct)

    @property
    def sparsifies(self) -> bool:
        direct = (piece.function for piece in self.others.values() if piece.direct)
        return self.core_at_zero.sparsifies or any(function.sparsifies for function in direct)

    @cached_property
    def free(self) -> Mask:
        """The columns on which no penalty or constraint acts, except through the data."""
        free = ~self.core_at_zero.touched
        return free & self._core_alone if self.others else free

    @property
    def _core_alone(self) -> Mask:
        free = np.ones(self.design.p, bool)
        for piece in self.others.values():
            if piece.direct:
                free[piece.map.where] = False
            elif not piece.map.on_data:
                every = np.ones((1, piece.map.outputs))
                free &= piece.map.adjoint_terms(every, np.arange(len(free)))[0] == 0
        return free

    @property
    def shape(self) -> list[tuple[int | None, type]]:
        """Problems of one shape can share multipliers."""
        return [(piece.owner, type(piece.map)) for piece in self.pieces]

    @property
    def score_bounds(self) -> dict[int, Piece]:
        """The pieces that bound the columns' scores, by position."""
        return {i: piece for i, piece in self.others.items() if isinstance(piece.map, Scores)}

    @property
    def operators(self) -> dict[int, Piece]:
        """The pieces behind a matrix that is not the design, by position."""
        return {i: q for i, q in self.others.items() if not (q.direct or q.map.on_data)}

    @property
    def matrices(self) -> dict[int, Operator]:
        """Their maps."""
        return {i: q.map for i, q in self.others.items() if isinstance(q.map, Operator)}

    @property
    def chained(self) -> bool:
        """Whether a penalty links many columns through an operator, as a long fusion does."""
        operators = self.operators.values()
        return any(not q.function.is_constraint and q.map.outputs > 100 for q in operators)

    def term_of(self, piece: Piece) -> Any:
        assert piece.owner is not None
        return self.layout.terms[piece.owner]

    def position_of(self, piece: Piece) -> int:
        return self.pieces.index(piece)

    def with_core(self, core: Blocks) -> "Problem":
        """The convex problem with this core in place of its own and of the concave penalties."""
        pieces = tuple(piece.of(core) if piece.owner is None else piece for piece in self.pieces)
        return replace(self, pieces=pieces, concave=())

    def keeping(self, wanted: Callable[[Piece], bool]) -> "Problem":
        """The problem with its core and only some of its other pieces."""
        return replace(self, pieces=tuple(q for q in self.pieces if q.owner is None or wanted(q)))

    def linearised(self, b: Floats) -> "Problem":
        """The convex problem with each concave penalty replaced by its majoriser at b."""
        if not self.concave:
            return self
        return self.with_core(summed(self.core, [f.majoriser(b) for f in self.concave]))

    def restrict(self, columns: Ints, design: Design | None = None) -> "Problem":
        """The problem with only `columns` free. `design` is their design, if it is at hand."""
        design = self.design.restrict(columns) if design is None else design
        if len(columns) == self.design.p:
            return self.on(design)
        return replace(
            self,
            design=design,
            levels=None,
            measured=None if self.measured is None else self.measured[columns],
            pieces=tuple(piece.restrict(columns, design) for piece in self.pieces),
            concave=tuple(penalty.restrict(columns) for penalty in self.concave),
        )

    def on(self, design: Design) -> "Problem":
        """The problem with another design of as many columns."""
        if design is self.design:
            return self
        pieces = tuple(replace(piece, map=piece.map.on(design)) for piece in self.pieces)
        return replace(self, design=design, pieces=pieces)

    def about(self, response: Floats) -> "Problem":
        """The problem with another response."""
        pieces = tuple(replace(piece, map=piece.map.about(response)) for piece in self.pieces)
        return replace(self, response=response, pieces=pieces)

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
                multipliers[i] = np.zeros((len(y), self.pieces[i].map.outputs))
                multipliers[i][:, rows] = y
        return replace(point, columns=columns[point.columns], multipliers=multipliers)

    def row(self, i: int) -> "Problem":
        """One of the `count` problems."""
        if self.count == 1:
            return self
        pieces = tuple(q.of(q.function.row(i)) if q.direct else q for q in self.pieces)
        concave = tuple(penalty.row(i) for penalty in self.concave)
        return replace(self, pieces=pieces, concave=concave, count=1)

    def with_ties_broken(self, point: Point) -> tuple[Point, Mask]:
        """The point with each category's levels settled, and for each row whether they tie."""
        if (levels := self.levels) is None:
            return point, np.zeros(len(point.coef), bool)
        core = self.core_at_zero.restrict(levels.columns)
        movable = self._core_alone[levels.columns] & ~replace(core, l1=0.0).touched
        if self.concave:
            # Only between two levels does a shift leave the sizes, and so any penalty, the same.
            movable &= levels.categories.spread(levels.categories.sizes == 2, 0) | ~core.touched
        before = point.on(levels.columns)
        b, tied = levels.settled(before, core.l1, movable)
        if (b == before).all():
            return point, tied
        columns = np.union1d(point.columns, levels.columns[b.any(axis=0)])
        coef, (here, there) = point.on(columns).copy(), overlap(levels.columns, columns)
        coef[:, there] = b[:, here]
        return replace(point, columns=columns, coef=coef), tied

    def fitted(self, point: Point) -> Floats:
        used = point.coef.any(axis=0)
        fitted = self.design.times(point.coef[:, used], point.columns[used])
        if self.intercepts:
            fitted += point.intercept[:, None] * self.design.root
        return fitted

    def penalties(self, point: Point) -> Floats:
        """The objective without the loss, leaving the constraints aside."""
        total = np.zeros(len(point.coef))
        for penalty in self.concave:
            total = total + penalty.value(point.dense(self.design.p))
        for piece in self.pieces:
            if not piece.map.on_data:
                total = total + piece.function.value(piece.map.apply(point, NO_FITTED_VALUES))
        return total

    def objective(self, point: Point) -> Floats:
        """The objective, leaving the constraints aside."""
        if self.loss is None:
            return self.penalties(point)
        argument = self.loss.map.apply(point, self.fitted(point))
        return self.loss.function.value(argument) + self.penalties(point)


def summed(core: Blocks, tangents: list[Blocks]) -> Blocks:
    for tangent in tangents:
        total = core.plus(tangent)
        assert total is not None, "lowering keeps the core compatible with the concave penalties"
        core = total
    return core
