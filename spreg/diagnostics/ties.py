"""Whether the Lasso has one solution or many (Tibshirani, 2013).

All solutions share their fitted values, and so their scores. They differ only on the
equicorrelation set, where the score is at its limit, and there each keeps the sign of its score.
"""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from scipy.optimize import linprog

from spreg.arrays import Floats, Ints
from spreg.data.checks import listing
from spreg.diagnostics.design import DEPENDENT, Design, Options, prepare
from spreg.diagnostics.figures import ROUNDING
from spreg.model import Model
from spreg.scalars import positive
from spreg.store.pickling import storable
from spreg.terms.losses import SquaredLoss
from spreg.terms.penalties import L1

# The relative duality gap of the fit whose ties are read.
TOL = 1e-10
# Finding the dependence among e columns takes time n·e·min(n, e).
MAX_WORK = 1e11


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Uniqueness:
    """The exact verdict on a Lasso's solution. It is true if there is only one.

    Attributes:
        coef: A solution.
        equicorrelation: The columns whose score is at its limit; no solution uses any other.
        rank: The rank of those columns. Full rank is enough for uniqueness, but is not needed.
        involved: The columns whose coefficient differs between solutions.
        dimension: The dimension of the set of solutions.
    """

    coef: Floats
    equicorrelation: list[str]
    rank: int
    involved: list[str]
    dimension: int

    @property
    def unique(self) -> bool:
        return not self.dimension

    def __bool__(self) -> bool:
        return self.unique

    def __repr__(self) -> str:
        if self.unique:
            return "The Lasso's solution is unique (exact)."
        return (
            f"The Lasso's solution is not unique (exact): the coefficients of "
            f"{listing(self.involved)} can change without changing the predictions or the penalty."
        )


def uniqueness(
    X: Any, y: Any, lam: float, weights: Any = None, **options: Unpack[Options]
) -> Uniqueness:
    """Solve the Lasso, and decide whether any other coefficients solve it too.

    The solution is unique if the equicorrelation set has full rank. If not, a linear programme
    decides whether the dependence can be followed without giving a zero coefficient the wrong
    sign. Scores tie if they agree to a relative 1e-9, or to the accuracy of the fit.

    Args:
        X: The design.
        y: The response.
        lam: The Lasso's penalty.
        weights: As in `L1`: 0 leaves a column unpenalised, and infinity excludes it.
        **options: See `prepare`.
    """
    design, lam = prepare(X, y, **options), positive("lam", lam)
    y, model = design.y, Model(SquaredLoss() + L1(lam, weights))
    coef = model.fit(design.data, tol=TOL, **design.options).coef
    limits = lam * design.schema.per_column(weights, None, "weights", 1.0)
    b = coef * design.scale
    score = design.score(y - design.times(b))
    used = np.flatnonzero(b * design.norms)
    error = np.abs(score[used] - limits[used] * np.sign(b[used])) / design.norms[used]
    slack = 10 * max(error.max(initial=0), 1e-15 * np.linalg.norm(y)) * design.norms
    tied = np.flatnonzero(np.abs(score) + slack >= limits * (1 - ROUNDING))

    basis = row_basis(design, tied)
    rank, shares = len(basis), np.abs(b[tied]) * design.norms[tied]
    at_zero = (shares <= 1e-12 * shares.max(initial=0)) & (limits[tied] > 0)
    movable = tied
    if rank < tied.size and at_zero.any():
        movable = tied[_can_move(basis * np.where(score[tied] < 0, -1, 1), at_zero)]
        basis = row_basis(design, movable)
    involved = design.names(movable[dependent(basis)])
    return Uniqueness(coef, design.names(tied), rank, involved, movable.size - len(basis))


def row_basis(design: Design, columns: Ints) -> Floats:
    """Orthonormal rows, as many as the rank, with the same dependences as the columns."""
    if rank_work(design, columns.size) > MAX_WORK:
        raise ValueError(
            f"The rank of {columns.size:,} columns of {design.n:,} rows is too much work. Use a "
            "larger lam, so that fewer columns are selected."
        )
    _, singular, rows = np.linalg.svd(design.directions(columns), full_matrices=False)
    return rows[singular > DEPENDENT]


def rank_work(design: Design, count: int) -> float:
    return float(design.n) * count * min(design.n, count)


def dependent(basis: Floats) -> np.ndarray:
    """Flags for the columns that take part in a dependence, from their `row_basis`."""
    return np.sum(basis**2, axis=0) < 1 - DEPENDENT**2


def _can_move(basis: Floats, at_zero: np.ndarray) -> np.ndarray:
    """Which columns are free, or positive in some d with basis·d = 0 and d ≥ 0 where `at_zero`.

    Such d form a cone, so one of them is at least 1 wherever any is positive. Write d = t + rest
    there, with 0 ≤ t ≤ 1 and rest ≥ 0, and maximise the sum of t.
    """
    width, count = at_zero.size, int(at_zero.sum())
    result = linprog(
        np.append(np.zeros(width), -np.ones(count)),
        A_eq=np.hstack([basis, basis[:, at_zero]]),
        b_eq=np.zeros(len(basis)),
        bounds=[(0 if held else None, None) for held in at_zero] + [(0, 1)] * count,
    )
    if not result.success:
        raise ValueError(
            f"The tied columns are too near dependence to decide ({result.message}). Drop "
            "near-duplicate columns; `coherence` names them."
        )
    movable = ~at_zero
    movable[at_zero] = result.x[width:] > 0.5
    return movable
