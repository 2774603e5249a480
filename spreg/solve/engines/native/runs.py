"""The fused Lasso as Lassos: its atoms are runs of neighbouring columns, of either sign.

A run costs the ℓ1 weights within it, and the fusion at each of its two ends.
"""

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Mask
from spreg.data.design import Design
from spreg.functions.blocks import Blocks
from spreg.problem.maps import Operator
from spreg.problem.piece import Piece
from spreg.problem.problem import Problem
from spreg.solve.engines.native.atoms import Atomic, penalty_of

# The engine takes a copy of X, so beyond this size a working set serves better.
MOST_BYTES = 1 << 30


class Chained(Atomic):
    variant = "runs"
    reason = "on runs of columns a fusion is a weighted Lasso, which compiled kernels solve"
    takes_all = True
    _runs: "Runs | None" = None

    def declines(self, problem: Problem) -> str | None:
        if reason := super().declines(problem):
            return reason
        if (
            not problem.design.in_memory
            or problem.design.column_bytes * problem.design.p > MOST_BYTES
        ):
            return "X is too large to copy"
        return "it takes one chain of differences" if _chain(penalty_of(problem)) is None else None

    def atoms(self, problem: Problem, b: Floats) -> "Runs":
        piece = penalty_of(problem)
        linked, fusion = _chain(piece), piece.function
        assert linked is not None and isinstance(fusion, Blocks)
        order = np.append(linked, np.setdiff1d(np.arange(len(b)), linked, assume_unique=True))
        edges = np.zeros(len(b) + 1)
        edges[1 : len(linked)] = fusion.flat(fusion.l1)
        runs = Runs(order, problem.core, edges, len(linked) - 1)
        # The last answer's runs start as well as b's own would, and are known.
        if self._runs is not None and b.any():
            runs.table, runs.amounts = self._runs.table, self._runs.amounts
        self._runs = runs
        return runs


def _chain(piece: Piece) -> Ints | None:
    """The columns in order, if the piece is an ℓ1 norm of each one's difference from the last."""
    f = piece.function
    if (
        not isinstance(piece.map, Operator)
        or not isinstance(f, Blocks)
        or f.bounded
        or not f.separable
    ):
        return None
    D = sparse.csr_array(piece.map.matrix)
    tails, heads = D.indices[D.data == -1], D.indices[D.data == 1]
    plain = (np.diff(D.indptr) == 2).all() and not D.sum(axis=1).any() and len(tails) == f.width
    if not (plain and np.array_equal(heads[:-1], tails[1:])):
        return None
    linked = np.append(tails[:1], heads)
    return linked if np.bincount(linked).max() == 1 else None


class Runs:
    """Runs of the columns `order`, between which lie `edges`, the first and last of weight 0.

    Attributes:
        table: For each run, its first position, the one after its last, and its sign.
        links: The number of edges that are the operator's rows.
    """

    def __init__(self, order: Ints, core: Blocks, edges: Floats, links: int) -> None:
        self.order, self.edges, self.links = order, edges, links
        self.l1, self.signs = core.flat(core.l1)[order], (1,) if core.bounded else (1, -1)
        self.table, self.amounts = np.empty((3, 0), np.intp), np.empty(0)
        self._spent = _running(self.l1)

    def coefficients(self) -> Floats:
        b = np.empty(len(self.order))
        cuts, covers = self._stretches()
        b[self.order] = np.repeat((self.amounts[:, None] * covers).sum(axis=0), np.diff(cuts))
        return b

    def renew(self, scores: Floats, tol: float) -> bool:
        used = self.amounts > 0
        found = np.hstack([self._best(sign * scores[self.order], sign, tol) for sign in self.signs])
        new = found[:3].astype(np.intp)
        keys, places = np.unique(self._keys(new), return_index=True)
        fresh = places[~np.isin(keys, self._keys(self.table))]
        ranked = fresh[np.argsort(-found[3, fresh])][: 40 + used.sum()]
        self.table = np.hstack([self.table[:, used], new[:, ranked]])
        self.amounts = np.append(self.amounts[used], np.zeros(len(ranked)))
        return bool(ranked.size)

    def lasso(self, design: Design) -> tuple[Floats, Floats]:
        cuts, covers = self._stretches()
        inside = np.repeat(covers.any(axis=0), np.diff(cuts))
        ends = _running(inside)[cuts].astype(np.intp)
        columns = self.order[inside]
        entries = (np.ones(len(columns)), np.arange(len(columns)), ends)
        gather = sparse.csr_array(entries, (len(cuts) - 1, len(columns)))
        first, after, _ = self.table
        weights = np.abs(covers) @ np.add.reduceat(self.l1, cuts[:-1])
        return covers @ (gather @ design.dense(columns)), weights + self.edges[first] + self.edges[
            after
        ]

    def multiplier(self, scores: Floats) -> Floats:
        """Forces on the edges that leave each column a score that its ℓ1 weight can hold."""
        b, scores = self.coefficients()[self.order], scores[self.order]
        low, high = _subgradients(np.diff(b, prepend=0.0, append=0.0), self.edges)
        least, most = _subgradients(b, self.l1)
        if -1 not in self.signs:
            # The bound takes any negative score, but no more than this is ever left for it.
            least = np.where(b > 0, least, np.minimum(least, scores - 2 * self.edges.max()))
        # From each edge to the next, the force rises by what the core takes, less the score.
        falls, rises = _running(least - scores), _running(most - scores)
        forces = (_least(low, falls, rises) - _least(-high, -rises, -falls)) / 2
        return forces.clip(low, high)[None, 1 : self.links + 1]

    def _best(self, scores: Floats, sign: int, tol: float) -> Floats:
        """Runs that gain more than they cost, each with its merit."""
        total = _running(scores) - self._spent
        opening, closing = (total + self.edges)[:-1], (total - self.edges)[1:]
        starts, lasts = _peaks(opening, closing)
        mirrored = [len(scores) - 1 - ends for ends in _peaks(-closing[::-1], -opening[::-1])]
        first, after = np.append(starts, mirrored[1]), np.append(lasts, mirrored[0]) + 1
        gains = closing[after - 1] - opening[first]
        costs = self._spent[after] - self._spent[first] + self.edges[first] + self.edges[after]
        kept = gains > tol * costs
        merit = gains / np.sqrt(after - first)
        return np.array([first, after, np.full(len(first), sign), merit])[:, kept]

    def _keys(self, table: Ints) -> Ints:
        return (table[0] * len(self.edges) + table[1]) * table[2]

    def _stretches(self) -> tuple[Ints, Floats]:
        """Where any run starts or ends, and each run's sign on each stretch between those."""
        cuts = np.union1d(self.table[:2], [0, len(self.order)])
        first, after, signs = self.table[:, :, None]
        return cuts, ((first <= cuts[:-1]) & (cuts[:-1] < after)) * signs * 1.0


def _peaks(opening: Floats, closing: Floats) -> tuple[Ints, Ints]:
    """The pairs i <= j at which closing[j] - opening[i], for the best i, peaks above zero."""
    cheapest = np.minimum.accumulate(opening)
    gains = np.pad(closing - cheapest, 1)
    peaks = np.flatnonzero((gains[1:-1] > gains[2:].clip(0)) & (gains[1:-1] >= gains[:-2]))
    records = np.flatnonzero(opening == cheapest)
    return records[np.searchsorted(records, peaks, "right") - 1], peaks


def _running(values: Floats | Mask) -> Floats:
    return np.append(0.0, np.cumsum(values))


def _subgradients(v: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest subgradient of Σ weights |v|."""
    return np.where(v > 0, weights, -weights), np.where(v < 0, -weights, weights)


def _least(bounds: Floats, falls: Floats, rises: Floats) -> Floats:
    """The least sequence above `bounds` whose steps lie between those of `falls` and `rises`."""
    forward = falls + np.maximum.accumulate(bounds - falls)
    return np.maximum(forward, rises + np.maximum.accumulate((bounds - rises)[::-1])[::-1])
