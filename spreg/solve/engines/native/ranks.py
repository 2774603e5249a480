"""Slope as Lassos: for given signs and ranks, its atoms are the k largest entries, for each k."""

import numpy as np

from spreg.arrays import Floats
from spreg.data.design import Design
from spreg.functions.blocks import Blocks
from spreg.functions.sorted_l1 import SortedL1
from spreg.problem.problem import Problem
from spreg.solve.engines.native.atoms import Atomic, penalty_of

# Up to this many columns, the Lassos are small whatever the answer.
FEW_COLUMNS = 300


class Ranked(Atomic):
    variant = "ranks"
    reason = "for given ranks the sorted ℓ1 norm is a weighted Lasso, which compiled kernels solve"

    def declines(self, problem: Problem) -> str | None:
        if reason := super().declines(problem):
            return reason
        piece = penalty_of(problem)
        whole = piece.direct and piece.map.columns is None and isinstance(piece.function, SortedL1)
        return None if whole else "it takes Slope on all columns"

    def defers(self, problem: Problem) -> str | None:
        smooth = problem.loss is not None and problem.loss.function.smooth
        if problem.design.n > problem.design.p > FEW_COLUMNS and smooth:
            return "with more rows than columns, gradient steps converge quickly"
        return None

    def room(self, problem: Problem, used: int) -> int:
        return max(FEW_COLUMNS, 3 * used)

    def atoms(self, problem: Problem, b: Floats) -> "Prefixes":
        function = penalty_of(problem).function
        assert isinstance(function, SortedL1)
        return Prefixes(function.levels, problem.core, problem.core.clip(b))


class Prefixes:
    """The atoms that end at each of `ends`, in a ranking `order` of the columns."""

    def __init__(self, levels: Floats, core: Blocks, b: Floats) -> None:
        self.core, self.l1, self.signs = core, core.flat(core.l1), np.sign(b)
        self.order = np.argsort(-np.abs(b))
        drops = -np.diff(np.abs(b[self.order]), append=0.0)
        self.ends = drops.nonzero()[0]
        self.amounts = drops[self.ends]
        self._allowed = np.cumsum(levels)

    def coefficients(self) -> Floats:
        b = np.empty(len(self.order))
        b[self.order] = self._drops()[::-1].cumsum()[::-1]
        return b * self.signs

    def renew(self, scores: Floats, tol: float) -> bool:
        drops = self._drops()
        sizes = drops[::-1].cumsum()[::-1]
        zeros = self.order[sizes == 0]
        self.signs[zeros] = np.where((scores[zeros] < 0) & (not self.core.bounded), -1.0, 1.0)
        gains = (self.signs * scores - self.l1)[self.order]
        # Tied entries may be ranked in any way, so those that gain most go first.
        ranks = np.lexsort((-gains, -sizes))
        self.order = self.order[ranks]
        excess = np.cumsum(gains[ranks]) - self._allowed
        wanted = (excess > tol * self._allowed) & (drops == 0)
        if not wanted.any():
            return False
        used = len(sizes) - len(zeros)
        last = used + min(int(excess[used:].argmax()), 20 + used // 2) if zeros.size else used
        self.ends = np.flatnonzero((drops > 0) | (wanted & (np.arange(len(drops)) <= last)))
        self.ends = np.union1d(self.ends, [wanted.argmax()])
        self.amounts = drops[self.ends]
        return True

    def lasso(self, design: Design) -> tuple[Floats, Floats]:
        ranked = self.order[: self.ends.max(initial=-1) + 1]
        rows = np.cumsum(design.dense(ranked) * self.signs[ranked, None], axis=0)
        return rows[self.ends], self._allowed[self.ends] + np.cumsum(self.l1[ranked])[self.ends]

    def multiplier(self, scores: Floats) -> Floats | None:
        if self.core.is_empty:
            return None
        # The core takes all that it can, and the sorted norm the rest.
        at_zero = self.core.prox(scores[None], 1.0)[1]
        return scores - np.where(self.coefficients() != 0, self.l1 * self.signs, at_zero)

    def _drops(self) -> Floats:
        """By how much each ranked entry exceeds the next."""
        drops = np.zeros(len(self.order))
        drops[self.ends] = self.amounts
        return drops
