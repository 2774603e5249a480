"""The independent parts of a cone programme, and which of them are the same function.

If f = Σ g(v_j), the slopes that hold v_j at zero form one interval for all j. So only the
largest and smallest need a solver's check, however many columns there are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.functions.cones import ConeProgram

# How many of the most pulled entries of each kind, on each side, a step looks at.
EXTREMES = 25
MOST_KINDS = 20


@dataclass(frozen=True)
class Likeness:
    """For each entry of v: its independent part, and its kind if that part is a copy (else -1)."""

    parts: Ints
    kinds: Ints

    @classmethod
    def of(cls, program: ConeProgram) -> "Likeness":
        labels = program.components(np.arange(len(program.q)))
        variables, cones = labels[: len(program.q)], labels[len(program.q) :]
        parts = variables[: program.width]
        alone = np.flatnonzero(np.bincount(parts)[parts] == 1)
        kinds = np.full(program.width, -1)
        if len(alone) > 4 * EXTREMES:
            kinds[alone] = _kinds(program, variables, cones, parts[alone])
        return cls(parts, kinds)

    def restrict(self, kept: Ints) -> "Likeness":
        return Likeness(self.parts[kept], self.kinds[kept])

    def suspects(self, v: Floats, pull: Floats, natural: Floats) -> Ints:
        """The entries whose optimality implies that of all the others."""
        chosen = (self.kinds < 0) | (v != 0)
        for kind in range(self.kinds.max() + 1):
            zeros = np.flatnonzero((self.kinds == kind) & (v == 0))
            for pulls in (pull[zeros], pull[zeros] * natural[zeros]):
                order = zeros[np.argsort(pulls)]
                chosen[order[:EXTREMES]] = chosen[order[-EXTREMES:]] = True
        return np.flatnonzero(chosen)

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """About `count` entries or more, in whole parts."""
        size = np.bincount(self.parts).max()
        return np.flatnonzero(np.isin(self.parts, rng.permutation(self.parts)[: 1 + count // size]))


def _kinds(program: ConeProgram, variables: Ints, cones: Ints, wanted: Ints) -> Ints:
    """A number for each wanted part, shared only by parts whose every datum agrees."""
    rows = np.repeat(cones, program.sizes)
    column_rank, row_rank = _ranks(variables), _ranks(rows)
    A, P = sparse.coo_array(program.A), sparse.coo_array(program.P)
    tables = [
        (variables, [column_rank, program.q]),
        (rows, [row_rank, program.h]),
        (cones, [_ranks(cones), program.kinds, program.sizes, program.powers]),
        (variables[A.col], [column_rank[A.col], row_rank[A.row], A.data]),
        (variables[P.col], [column_rank[P.col], column_rank[P.row], P.data]),
    ]
    marks = [b""] * len(wanted)
    for owner, columns in tables:
        order = np.lexsort([*columns[::-1], owner])
        records, owner = np.column_stack(columns).astype(np.float64)[order], owner[order]
        spans = (np.searchsorted(owner, wanted, side).tolist() for side in ("left", "right"))
        marks = [
            b"%b%d:%b" % (m, j - i, records[i:j].tobytes())
            for m, i, j in zip(marks, *spans, strict=True)
        ]
    numbers = {mark: number for number, mark in enumerate(dict.fromkeys(marks))}
    kinds = np.array([numbers[mark] for mark in marks])
    common = np.argsort(-np.bincount(kinds))[:MOST_KINDS]
    renumbered = np.full(len(numbers), -1)
    renumbered[common] = np.arange(len(common))
    return renumbered[kinds]


def _ranks(owner: Ints) -> Ints:
    """Each item's place among those of the same owner."""
    order = np.argsort(owner, kind="stable")
    ranks = np.empty(len(owner), np.intp)
    ranks[order] = np.arange(len(owner)) - np.searchsorted(owner[order], owner[order])
    return ranks
