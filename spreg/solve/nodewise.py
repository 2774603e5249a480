"""Many Lassos on one design: each of a block of columns on all the others.

Each regression is solved on its own small working set, and one matrix product checks the KKT
conditions of the whole block against every column. The columns must have length 1.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lstsq
from scipy.sparse.linalg import LinearOperator, lsqr

from spreg.arrays import Floats, Ints, Mask
from spreg.data.design import DenseDesign, Design
from spreg.functions.blocks import Blocks
from spreg.solve.engines.base import EngineError
from spreg.solve.engines.native.roots import falling_root
from spreg.solve.engines.native.workspace import Effort, Workspace

# A scaled Lasso that would interpolate stops at this noise level. By then the direction of its
# residual, which is all that debiasing uses, has reached its limit.
LEAST_SIGMA = 1e-6
# The KKT conditions must hold to this share of the penalty, beyond the rounding of a score.
TOL, ROUNDING = 1e-7, 1e-13
EFFORT = Effort(TOL / 100, screens=False, max_iter=None)
MOST_ROUNDS, FEWEST_CANDIDATES = 60, 200
# A penalty is lowered by steps of this ratio, until the support takes this share of the rows.
STEP, SUPPORT_SHARE = 0.85, 2 / 3
# Up to this many entries, sparse columns are written out, as the exact solver then goes further.
WRITTEN_ENTRIES = 1 << 20


@dataclass(frozen=True, eq=False)
class Nodewise:
    """The regressions to run.

    Attributes:
        usable: Flags for the columns that may explain others.
        lam: The penalty; if `scaled`, its ratio to the length of the residual.
        least_lam: How far the penalty may be lowered for a column that has a small support.
        rank: The number of rows, less one for an intercept.
    """

    design: Design
    usable: Mask
    lam: float
    least_lam: float
    scaled: bool
    rank: int

    def level(self, sigma: float) -> float:
        """The Lasso's penalty that goes with a residual of this length."""
        return self.lam * max(sigma, LEAST_SIGMA) if self.scaled else self.lam

    def lowered(self, node: "Node") -> "Nodewise | None":
        """The regression to run after the one that gave `node`; None if that one is final."""
        full = node.collinear or len(node.support) >= SUPPORT_SHARE * self.rank
        if full or self.lam <= self.least_lam:
            return None
        return replace(self, lam=max(STEP * self.lam, self.least_lam))


@dataclass(frozen=True, eq=False)
class Node:
    """One column's regression, with coefficients `coef` on the columns `support`.

    Attributes:
        lam: Its penalty, as in `Nodewise`.
        sigma: The length of the residual.
        overlap: The residual's product with the column itself.
        collinear: Whether `support` spans the column exactly, without spanning everything.
    """

    support: Ints
    coef: Floats
    lam: float
    sigma: float
    overlap: float
    collinear: bool


def solve_block(task: Nodewise, block: Ints) -> list[Node | None]:
    """The regression of each column of `block`; None where the KKT conditions were not met."""
    targets = task.design.dense(block)
    residuals = targets.copy()
    fits = [(np.empty(0, np.intp), np.empty(0))] * len(block)
    nodes: list[Node | None] = [None] * len(block)
    tasks, pending = [task] * len(block), list(range(len(block)))
    for _ in range(MOST_ROUNDS):
        scores = task.design.scores(residuals[pending])
        scores[:, ~task.usable] = 0.0
        scores[np.arange(len(pending)), block[pending]] = 0.0
        unsolved = []
        for i, score in zip(pending, scores, strict=True):
            support, coef = fits[i]
            sigma = float(np.sqrt(residuals[i] @ residuals[i]))
            size = np.abs(score)
            if _is_optimal(score[support], size, coef, tasks[i].level(sigma)):
                node = describe(tasks[i], targets[i], residuals[i], support, coef)
                if (lower := tasks[i].lowered(node)) is None:
                    nodes[i] = node
                    continue
                tasks[i] = lower
            try:
                chosen = _candidates(size, support)
                fits[i], residuals[i] = _solve_on(tasks[i], targets[i], chosen, support, coef)
            except EngineError:
                continue
            unsolved.append(i)
        if not (pending := unsolved):
            break
    return nodes


def describe(task: Nodewise, target: Floats, residual: Floats, support: Ints, coef: Floats) -> Node:
    """The node of a solved regression."""
    sigma = float(np.sqrt(residual @ residual))
    # A scaled Lasso whose support spans the column always runs down to the least sigma.
    collinear = 0 < len(support) < task.rank and (sigma < 2 * LEAST_SIGMA or not task.scaled)
    if collinear:
        collinear = _distance(target, _part(task.design, support)) < LEAST_SIGMA
    return Node(support, coef, task.lam, sigma, float(residual @ target), collinear)


def _part(design: Design, columns: Ints) -> Design:
    if len(columns) * design.n > WRITTEN_ENTRIES:
        return design.restrict(columns)
    return DenseDesign(design.dense(columns), design.root, design.norms[columns])


def _distance(target: Floats, part: Design) -> float:
    """How far `target` lies from the span of some columns. Sparse ones are not written out."""
    if isinstance(part, DenseDesign):
        exact = lstsq(part.Z.T, target, lapack_driver="gelsy", check_finite=False)[0]
    else:
        operator = LinearOperator(
            (part.n, part.p),
            lambda b: part.times(b[None])[0],
            lambda u: part.scores(u[None])[0],
            dtype=np.float64,
        )
        exact = lsqr(operator, target, atol=ROUNDING, btol=ROUNDING, iter_lim=10 * part.p + 100)[0]
    return float(np.linalg.norm(target - part.times(exact[None])[0]))


def _is_optimal(active: Floats, size: Floats, coef: Floats, level: float) -> bool:
    slack = TOL * level + ROUNDING
    return bool(
        size.max() <= level + slack and (np.abs(active - level * np.sign(coef)) <= slack).all()
    )


def _candidates(size: Floats, support: Ints) -> Ints:
    """The support and the columns of largest score. Overwrites `size`."""
    size[support] = np.inf
    room = max(FEWEST_CANDIDATES, 3 * len(support))
    cut = np.partition(size, -room)[-room] if room < len(size) else 0.0
    return np.flatnonzero(size >= cut if cut > 0 else size)


def _solve_on(
    task: Nodewise, target: Floats, chosen: Ints, support: Ints, coef: Floats
) -> tuple[tuple[Ints, Floats], Floats]:
    """The support and coefficients of the regression on `chosen` alone, and its residual."""
    part, width = _part(task.design, chosen), len(chosen)
    space, start, l2 = Workspace(part, False, EFFORT, 1.0), np.zeros(width), np.zeros(width)
    start[np.searchsorted(chosen, support)] = coef
    space.start_at(start, 0.0)
    space.aim(target)

    def surplus(variance: float) -> float:
        space.solve(Blocks(width, l1=task.level(variance**0.5)), l2)
        return float(space.u @ space.u) - variance

    if task.scaled:
        falling_root(
            surplus,
            float(space.u @ space.u),
            lambda variance, value: variance + value,
            LEAST_SIGMA**2,
            lambda variance: TOL / 100 * variance,
        )
    else:
        surplus(0.0)
    kept = space.b[:width].nonzero()[0]
    return (chosen[kept], space.b[kept]), space.u
