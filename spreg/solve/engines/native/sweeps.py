"""Coordinate descent to find the support, and Newton steps on it where sweeps would crawl."""

from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.functions.base import Curvature
from spreg.functions.blocks import INSTANT, Blocks
from spreg.problem.hessian import Hessian
from spreg.solve.engines.native import descent
from spreg.solve.engines.native.gradients import ConjugateGradients, factor_cost
from spreg.solve.engines.native.interrupts import LONG_CALL, interruptibly
from spreg.solve.engines.native.state import Partition, Screen, Terms

# So many sweeps are worth a call of their own, ahead of a long one.
ENOUGH_TO_END = 200
MOST_SWEEPS = 20_000
# Sweeps before the first step by conjugate gradients, and between later ones.
FIRST_SWEEPS, LATER_SWEEPS = 10, 3
# The products that one such step may always take, if the budget allows.
LONG_SOLVE = 100
# Blocks up to this size keep their Gram matrix.
LARGEST_GRAM = 32


class Descent:
    """Solves for a workspace, whose columns it arranges in blocks."""

    def __init__(self, space: Any, blocks: Blocks) -> None:
        self.space, self.groups = space, blocks.groups
        k = len(space.b)
        members, starts = np.arange(k), np.arange(k + 1)
        if self.groups is not None:
            alone = np.r_[np.flatnonzero(self.groups.index < 0), space.width : k]
            members = np.r_[self.groups.members, alone]
            starts = np.r_[self.groups.starts, len(self.groups.members) : k + 1]
        norms, sizes = (
            np.sqrt(np.add.reduceat(space.norms[members] ** 2, starts[:-1])),
            np.diff(starts),
        )
        corners = np.r_[0, np.cumsum(np.where(sizes <= LARGEST_GRAM, sizes**2, 0))]
        strength, unknown = np.zeros(len(norms)), np.full(len(norms), -1.0)
        self.partition = Partition(
            members, starts, strength, norms, unknown, corners, np.empty(corners[-1])
        )
        self.screen = Screen.blank(len(norms), len(space.u), space.screen.share)
        self.crawls = False

    def predict(self, earlier: Floats, blocks: Blocks) -> None:
        """Move on from the last solution as far as it moved from the one before."""
        space = self.space
        ahead = 2 * space.b - earlier
        if self.groups is None or np.any(blocks.l1) or blocks.bounded:
            ahead[ahead * space.b <= 0] = 0.0
        else:
            ahead[space.b == 0] = 0.0
        ahead[: space.width] = blocks.clip(ahead[None, : space.width])[0]
        space.b[:] = ahead

    def solve(self, blocks: Blocks, l2: Floats, lower: Floats, upper: Floats) -> None:
        space = self.space
        terms = Terms(space.vector(blocks.l1, 0.0), l2, lower, upper)
        if self.groups is not None:
            self.partition.strength[: self.groups.count] = blocks.strength
        elif self.without_factor(blocks, terms):
            return
        left = space.effort.max_iter or MOST_SWEEPS
        budget = self._sweeps_for_one_newton_solve()
        if self.crawls and budget < 100:
            budget = max(4, budget // 4)
        self.crawls = False
        while left > 0:
            if self.sweep(terms, min(budget, left)):
                return
            left -= budget
            worth = self._sweeps_for_one_newton_solve()
            if left > 0 and worth < 2000:
                self.crawls = True
                # Each coefficient that reaches a kink leaves a smaller face to solve on.
                for _ in range(8):
                    if not self._newton(blocks, terms):
                        break
            budget = min(2 * budget, max(worth, 50), 2000)

    def sweep(self, terms: Terms, count: int) -> bool:
        """Up to `count` sweeps. Returns whether they reached the answer."""
        space = self.space
        # Most solves end long before their limit, and so need no second thread.
        short = int(LONG_CALL / (2 * len(space.columns.data) + 1))
        if ENOUGH_TO_END <= short < count:
            if self.sweep(terms, short):
                return True
            count -= short
        space.refresh()
        used = interruptibly(
            descent.solve,
            space.columns,
            space.h,
            self.partition,
            terms,
            space.b,
            space.u,
            self.screen,
            space.effort.tol,
            max(1e4 * space.noise, space.slack),
            budget=count,
            work=2 * count * len(space.columns.data),
        )
        return bool(used >= 0)

    def without_factor(self, blocks: Blocks, terms: Terms) -> bool:
        """Sweeps and conjugate gradients in turn, until they have cost as much as a factor would.

        Returns whether they reached the answer.
        """
        space, spent = self.space, 0
        if not space.factor_is_dear(blocks):
            return False
        # A Newton step mostly keeps its support, and with no kinks there is none to find.
        count = (LATER_SWEEPS if len(space.h) else FIRST_SWEEPS) if blocks.sparsifies else 1
        while True:
            before = np.sign(space.b) * (terms.l1 > 0)
            if self.sweep(terms, count):
                return True
            spent += count
            left = min(factor_cost(space), space.effort.max_iter or MOST_SWEEPS) - spent
            if left <= 0:
                space.spent_in_vain = spent
                return False
            # While columns still enter and leave, an exact step would be wasted.
            settled = np.array_equal(before, np.sign(space.b) * (terms.l1 > 0))
            # On dependent columns a system may have no solution, so each gets a limited share.
            most = min(left, max(LONG_SOLVE, spent)) if blocks.sparsifies else left
            steps = ConjugateGradients(self.partition.curvatures, most, settled)
            self._newton(blocks, terms, steps)
            spent, count = spent + steps.spent + 2, LATER_SWEEPS

    def _sweeps_for_one_newton_solve(self) -> int:
        space = self.space
        k, n = max(int(np.count_nonzero(space.b)), 1), len(space.u)
        sweep = 2 * k * len(space.columns.data) / len(space.b) + 300 * k
        # Factorising in the columns or, for many of them, in the rows and the groups.
        groups = 0 if self.groups is None else k * self.groups.count / len(space.b)
        work = min(k**3 / 3 + 20 * k**2, (n + groups) ** 2 * (2 * k + 30))
        # In the units of a sweep; the constant is Python's share.
        return int(np.clip((work + 3e6) / sweep, 10, 2000))

    def _newton(
        self, blocks: Blocks, terms: Terms, iterative: ConjugateGradients | None = None
    ) -> bool:
        """Newton steps on the coefficients between kinks. Returns whether one reached a kink.

        With `iterative` in place of a factor, it takes a single step.
        """
        space, (l1, l2, lower, upper) = self.space, terms
        free = ((space.b != 0) & (space.b > lower) & (space.b < upper)).nonzero()[0]
        if not free.size:
            return False
        penalised = slice(np.searchsorted(free, space.width))
        face = Blocks(space.width, blocks.l1, groups=blocks.groups, strength=blocks.strength)
        face, ridge = face.restrict(free[penalised]), l2[free]
        Z = space.matrix if len(free) == len(space.b) else space.matrix[free]
        h = space.h if len(space.h) else np.ones(len(space.u))
        x, solve, previous = space.b[free], None, np.inf
        limit = max(1e2 * space.noise, space.slack / 2) * space.norms[free]
        for _ in range(1 if iterative else 12):
            slopes = face.slopes(x[None, penalised])[0]
            imbalance = Z @ space.u - ridge * x
            imbalance[penalised] -= slopes
            error = np.abs(
                imbalance / (limit + 1e-2 * space.effort.tol * np.abs(slopes).max(initial=0))
            ).max()
            if error <= 1:
                return False
            if iterative:
                solve = iterative.solver(free, Z, h, ridge, error)
            elif solve is None or error > 0.1 * previous:
                solve = self._factorise(face, x, free, Z, h, ridge)
                if solve is None:
                    return False
            previous, move = error, solve(imbalance)
            old = face.value(x[None, penalised])[0]
            with np.errstate(divide="ignore", invalid="ignore"):
                reach = np.where((l1[free] > 0) & (move * x < 0), -x / move, 1.0).min()
            for length in (1.0, 0.4, min(0.15, reach * (1 + 1e-9)), min(0.03, reach)):
                new = self._stopped_at_kinks(face, x, length * move, l1[free]).clip(
                    lower[free], upper[free]
                )
                change = (new - x) @ Z
                gain = change @ (space.u - h * change / 2) + ridge @ ((x - new) * (x + new)) / 2
                if gain + old - face.value(new[None, penalised])[0] >= -1e-14 * old:
                    break
            else:
                return False
            space.b[free] = x = new
            space.u -= h * change
            if not ((x != 0) & (x > lower[free]) & (x < upper[free])).all():
                return True
        return False

    def _factorise(
        self, face: Blocks, x: Floats, free: Ints, Z: Any, h: Floats, ridge: Floats
    ) -> Any:
        space = self.space
        hessian = Hessian(ridge + 1e-12 * h.max() * space.norms[free] ** 2)
        hessian.add_direct(face.curvature(x[None, : face.width], INSTANT), slice(face.width))
        if sparse.issparse(Z) or len(space.h):
            hessian.add_mapped(Curvature(h), Z)
        else:
            hessian.add_mapped(Curvature(h), Z, lambda: space.gram(free))
        return hessian.solver()

    @staticmethod
    def _stopped_at_kinks(face: Blocks, x: Floats, move: Floats, l1: Floats) -> Floats:
        new = x + move
        new[(l1 > 0) & (new * x < 0)] = 0.0
        if face.groups is not None:
            own = slice(face.width)
            turned = (face.groups.reduce(np.add, new[own] * x[own]) < 0) & (face.strength > 0)
            new[own][face.groups.spread(turned.reshape(-1), False)] = 0.0
        return new
