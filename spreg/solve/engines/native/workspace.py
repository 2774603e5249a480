"""A weighted Lasso on fixed columns, kept warm between solves with its factor and its screen."""

import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from spreg.arrays import Floats, Ints, Matrix
from spreg.data.design import Design, Packed
from spreg.functions.blocks import Blocks, Spread, one_row
from spreg.solve.engines.native import active_set, columns
from spreg.solve.engines.native.dual import Dual, suits_rows
from spreg.solve.engines.native.gradients import factor_cost
from spreg.solve.engines.native.gram import Gram
from spreg.solve.engines.native.interrupts import interruptibly
from spreg.solve.engines.native.pivots import DEPENDENT
from spreg.solve.engines.native.rows import Rows
from spreg.solve.engines.native.state import Columns, Face, Schedule, Screen, Terms
from spreg.solve.engines.native.sweeps import Descent

# The active-set method gives way to coordinate descent beyond this many columns.
MOST_ACTIVE_DENSE, MOST_ACTIVE_SPARSE = 2500, 200
# A single solve that needs more columns than this gets them from sweeps.
MANY_PIVOTS = 250
# Iterative methods are tried where a factor costs this many sweeps, unless all is quick anyway.
DEAR_FACTOR, FEW_ENTRIES = 15, 20_000
# The screen allows for this many times the usual move of a score.
MARGIN = 2.5
# A solve by the active-set method passes over the columns about this many times.
PRICINGS = 5
UNWEIGHTED = np.empty(0)
NO_FACE = Face(np.empty(0, np.intp), *np.empty((2, 0, 0)), *np.empty((3, 0)))


@dataclass(frozen=True)
class Effort:
    """How hard to try.

    Attributes:
        tol: The KKT residual at which iterative methods stop, as a share of the penalty.
        screens: Skip the columns whose scores are unlikely to have reached their bounds.
        max_iter: A limit on rounds and sweeps, or None.
    """

    tol: float
    screens: bool
    max_iter: int | None


class Workspace:
    """Minimises Σ h (Zb)² / 2 - base'Zb + blocks(b) + Σ l2 b² / 2.

    An intercept, where one is needed, is an extra unpenalised column at the end of `b`.

    Attributes:
        u: The residual, base - h * (Zb).
        independent: Whether the last answer's active columns, ridge included, are known to have
            full rank.
        slack: A KKT residual that iterative methods may leave, in a column of length 1. An exact
            solve sets it to 0.
        spent_in_vain: The sweeps after which iterative methods last gave way to a factor.
    """

    def __init__(self, design: Design, intercept: bool, effort: Effort, slope: float) -> None:
        self.width, self.effort, self.noise = design.p, effort, 1e-15 * slope
        packed, self.norms = design.packed(), design.norms
        self.shift = packed.shift if packed.shift is not None and packed.shift.any() else None
        if self.shift is not None:
            self.norms = np.hypot(self.norms, self.shift)
        self.extra = int(intercept or self.shift is not None)
        if self.extra:
            packed, self.norms = _with_column(packed, design.root), np.append(self.norms, 1.0)
        self.columns = Columns(packed.data, packed.indices, packed.indptr, self.norms)
        self.dense = not len(packed.indices)
        k, n = len(self.norms), design.n
        self.b, self.u = np.zeros(k), np.zeros(n)
        self.h, self.base = UNWEIGHTED, np.zeros(n)
        # The score of a column with m entries moves by about 1 / sqrt(m) of the residual's move.
        share = min(1.0, MARGIN / np.sqrt(len(packed.data) / k))
        self.screen = Screen.blank(k, n, share if effort.screens else np.inf)
        # With a ridge the support can pass n, and far past it the factor costs more than sweeps do.
        self.capacity = min(
            k + 3, 2 * n + 300, MOST_ACTIVE_DENSE if self.dense else MOST_ACTIVE_SPARSE
        )
        self.face, self._ridged = NO_FACE, False
        self.count: int | None = None
        self._last_bounds: tuple[Any, Any, Any] = (None, None, None)
        self.independent, self.slack, self.spent_in_vain = False, 0.0, 0
        self._factored_l2 = np.zeros(k)
        self._gram: Gram | None = None
        self._descent: Descent | None = None
        self._dual: Dual | None = None

    def start_at(self, coef: Floats, intercept: float) -> None:
        if self.extra:
            coef = np.append(coef, intercept - (0.0 if self.shift is None else self.shift @ coef))
        if not np.array_equal(coef[: self.width], self.b[: self.width]):
            self.count = None
        self.b[:] = coef

    def intercept(self) -> float:
        if not self.extra:
            return 0.0
        return float(self.b[-1] + (0.0 if self.shift is None else self.shift @ self.b[:-1]))

    def aim(self, base: Floats, h: Floats = UNWEIGHTED) -> None:
        """Set the quadratic to minimise."""
        if h is not self.h:
            self.h, self.count, self._gram, self._descent = h, None, None, None
        self.base = np.array(base)
        self.refresh()

    def refresh(self) -> None:
        columns.residual(self.columns, self.h, self.base, self.b, self.u)

    def times(self, b: Floats) -> Floats:
        result = np.zeros(len(self.u))
        columns.residual(self.columns, UNWEIGHTED, result, b, result)
        return -result

    @cached_property
    def matrix(self) -> Matrix:
        """All the columns, as the rows of a matrix."""
        shape = (len(self.b), len(self.u))
        return (
            self.columns.data.reshape(shape)
            if self.dense
            else sparse.csr_array(self.columns[:3], shape)
        )

    def gram(self, chosen: Ints) -> Floats:
        self._gram = self._gram or Gram(self.matrix, self.h)
        return self._gram.of(chosen)

    def vector(self, values: Floats | float, fill: float) -> Floats:
        """One number for each column, and `fill` for the intercept."""
        result = np.empty(len(self.b))
        result[: self.width], result[self.width :] = values, fill
        return result

    def solve(self, blocks: Blocks, l2: Spread, count: int = 1) -> Rows:
        """Solve for each of `count` rows of `blocks` and of the ridge weights `l2`."""
        lower, upper = self._bounds(blocks)
        if blocks.bounded and not np.array_equal(inside := self.b.clip(lower, upper), self.b):
            self.b[:], self.count = inside, None
            self.refresh()
        out, done = Rows(count), 0
        in_rows = suits_rows(self, blocks, l2)
        if count == 1 and not in_rows and self._without_new_factor(blocks, l2, lower, upper):
            out.write(0, self.b)
            done = 1
        # Where the rows offer a smaller system, the factor need not outgrow them.
        most = min(self.capacity, len(self.u) + 50) if in_rows else self.capacity
        expected = np.count_nonzero(self.b) if blocks.sparsifies else self.width
        fits = not done and (self.count is not None or expected + 2 < most)
        if blocks.groups is None and fits and (blocks.sparsifies or not in_rows):
            done = self._by_active_set(blocks, l2, lower, upper, most, out)
        factored = done == count and self.count is not None
        if in_rows and done < count:
            done = self._in_rows(blocks, l2, done, out)
        self.independent = factored or (done == count and bool(np.all(l2)))
        if done < count:
            self._by_descent(blocks, l2, lower, upper, done, out)
        elif factored:
            self.slack = 0.0
        return out

    def factor_is_dear(self, blocks: Blocks) -> bool:
        """Whether iterative methods may well finish in the time that a factor takes."""
        if len(self.columns.data) < FEW_ENTRIES:
            return False
        used = self.b.nonzero()[0] if blocks.sparsifies else np.arange(len(self.b))
        return factor_cost(self, used) > max(DEAR_FACTOR, 2 * self.spent_in_vain)

    def _without_new_factor(self, blocks: Blocks, l2: Spread, lower: Floats, upper: Floats) -> bool:
        """Try to solve a Newton step, whose curvature is new, with no factor of its own."""
        new = len(self.h) and self.count is None
        if not (new and blocks.groups is None and self.factor_is_dear(blocks)):
            return False
        terms = Terms(self.vector(blocks.l1, 0.0), self.vector(l2, 0.0), lower, upper)
        return self._sweeper(blocks).without_factor(blocks, terms)

    def _sweeper(self, blocks: Blocks) -> Descent:
        self._descent = self._descent or Descent(weakref.proxy(self), blocks)
        return self._descent

    def _bounds(self, blocks: Blocks) -> tuple[Floats, Floats]:
        if self._last_bounds[0] is not blocks.lower or self._last_bounds[1] is not blocks.upper:
            made = (self.vector(blocks.lower, -np.inf), self.vector(blocks.upper, np.inf))
            self._last_bounds = (blocks.lower, blocks.upper, made)
        return self._last_bounds[2]

    def _in_rows(self, blocks: Blocks, l2: Spread, first: int, out: Rows) -> int:
        # Helpers hold the workspace weakly, so that its columns are freed as soon as it is.
        self._dual = self._dual or Dual(weakref.proxy(self))
        for row in range(first, out.count):
            if not self._dual.solve(blocks.row(row), one_row(l2, row)):
                return row
            self.count, self.slack = None, 0.0
            out.write(row, self.b)
        return out.count

    def _by_descent(
        self, blocks: Blocks, l2: Spread, lower: Floats, upper: Floats, first: int, out: Rows
    ) -> None:
        descent = self._sweeper(blocks)
        for row in range(first, out.count):
            if row >= 2:
                descent.predict(out.read(row - 2, len(self.b)), blocks)
            descent.solve(blocks.row(row), self.vector(one_row(l2, row), 0.0), lower, upper)
            out.write(row, self.b)
        self.count = None

    def _by_active_set(
        self, blocks: Blocks, l2: Spread, lower: Floats, upper: Floats, most: int, out: Rows
    ) -> int:
        levels, ridges = (np.array(w, np.float64, order="C", ndmin=2) for w in (blocks.l1, l2))
        if not self._ridged and ridges.any():
            self._ridged, self.count, self.face = True, None, NO_FACE
        if self.count is None:
            self._factorise(self.vector(levels[0], 0.0), self.vector(ridges[0], 0.0), lower, upper)
        terms = Terms(np.empty(len(self.b)), self._factored_l2, lower, upper)
        budget, done = self.effort.max_iter or 50 + 10 * self.capacity, 0
        while True:
            out.reserve(done, len(self.b) if blocks.bounded else len(self.face.active))
            schedule = Schedule(levels, ridges, self.width, out.ends, out.places, out.values)
            done, self.count, status = interruptibly(
                active_set.solve,
                self.columns,
                self.h,
                self.base,
                schedule,
                done,
                terms,
                self.b,
                self.u,
                self.face,
                self.count,
                self.screen,
                self.noise,
                budget=budget,
                work=self._pivoting_work(out.count - done),
            )
            if status == active_set.SOLVED:
                return done
            self.refresh()
            if status == active_set.STALLED or len(self.face.active) >= most:
                return done
            self._reserve(min(2 * len(self.face.active), most), keep=self.count)
            if out.count == 1 and self.count > MANY_PIVOTS and self._leap(blocks, terms):
                if self._sweeper(blocks).without_factor(blocks, terms):
                    out.write(0, self.b)
                    return 1
                if np.count_nonzero(self.b) + 2 >= most:
                    return 0
                self._factorise(terms.l1, terms.l2, lower, upper)

    def _pivoting_work(self, solves: int) -> float:
        """The multiplications to fill the factor's storage, then to price and refactorise."""
        entries, room = len(self.columns.data), min(len(self.face.active), len(self.b))
        filling = room**2 * (entries / len(self.b) + room) / 2
        return filling + solves * (PRICINGS * entries + self._ridged * room**3 / 6)

    def _leap(self, blocks: Blocks, terms: Terms) -> bool:
        """Let sweeps bring in many columns, which a matrix product then factorises at once.

        Returns False, having moved nothing, if they bring in more than can be independent.
        """
        before = self.b.copy()
        self._sweeper(blocks).sweep(terms, int(np.count_nonzero(before)) // 12)
        if terms.l2[: self.width].all() or np.count_nonzero(self.b) < 0.9 * len(self.u):
            self.count = None
            return True
        self.b[:] = before
        self.refresh()
        return False

    def _reserve(self, room: int, keep: int = 0) -> None:
        """Grow the factor's storage. It starts small, so that its rows stay close in memory."""
        room = min(room, self.capacity)
        if room > len(self.face.active):
            old, gram = self.face, np.empty((room * self._ridged,) * 2)
            self.face = Face(
                np.empty(room, np.intp),
                np.empty((room, room)),
                gram,
                np.empty(len(self.b)),
                *np.empty((2, room)),
            )
            self.face.active[:keep] = old.active[:keep]
            self.face.R[:keep, :keep], gram[:keep, :keep] = (
                old.R[:keep, :keep],
                old.gram[:keep, :keep],
            )

    def _factorise(self, l1: Floats, l2: Floats, lower: Floats, upper: Floats) -> None:
        """Make the columns strictly between kinks the active ones."""
        self._factored_l2 = l2
        # Columns with no kink at zero will all enter, and a matrix product admits them fastest.
        smooth = (l1 == 0) & (l2 > 0)
        few = np.count_nonzero(smooth | (self.b != 0)) + 2 < self.capacity
        used = ((self.b != 0) | (smooth & few)).nonzero()[0]
        chosen = used[(self.b[used] > lower[used]) & (self.b[used] < upper[used])]
        count, self.count = len(chosen), 0
        self._reserve(max(100, count * 3 // 2))
        if not count:
            return
        gram = self.gram(chosen).copy()
        if self._ridged:
            self.face.gram[:count, :count] = gram
            gram.flat[:: count + 1] += l2[chosen]
        least = np.sqrt(1e-3 * DEPENDENT * gram.diagonal())
        factor, failed = lapack.dpotrf(gram.T, lower=True, overwrite_a=True, clean=False)
        if failed or not (factor.diagonal() > least).all():
            # A start on dependent columns has no factor, so the solve begins afresh.
            self.b[chosen] = np.clip(0.0, lower[chosen], upper[chosen])
            self.refresh()
            return
        self.count = count
        self.face.R[:count, :count], self.face.active[:count] = factor.T, chosen


def _with_column(packed: Packed, column: Floats) -> Packed:
    rows = np.arange(len(column) if len(packed.indices) else 0, dtype=np.int32)
    return Packed(
        np.concatenate([packed.data, column]),
        np.concatenate([packed.indices, rows]),
        np.append(packed.indptr, packed.indptr[-1] + len(column)),
    )
