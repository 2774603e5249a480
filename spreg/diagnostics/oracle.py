"""Least squares on the true support: the benchmark that SCAD and MCP aim to reach."""

import math
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.diagnostics.design import Options, prepare
from spreg.diagnostics.figures import ROUNDING, Figure
from spreg.scalars import number, positive

# For each penalty: its default shape, and the shape that must be exceeded.
SHAPES = {"scad": (3.7, 2.0), "mcp": (3.0, 1.0)}


@dataclass(frozen=True)
class Stationarity:
    """Whether the oracle fit is a stationary point of SCAD or MCP. The verdict is exact.

    Attributes:
        too_small: The non-zero coefficients that the penalty would still shrink.
        too_correlated: The columns at 0 whose score exceeds lam.
        lam_range: The least and greatest lam at which it is stationary, or None if there is none.
        local_minimum: Whether it is proved a strict local minimum, which takes strict inequalities
            throughout. Nothing is claimed about a global one.
    """

    too_small: list[str]
    too_correlated: list[str]
    lam_range: tuple[float, float] | None
    local_minimum: bool

    @property
    def holds(self) -> bool:
        return not self.too_small and not self.too_correlated

    def __bool__(self) -> bool:
        return self.holds


@dataclass(frozen=True, eq=False)
class Oracle:
    """The least-squares fit on a given support.

    Attributes:
        coef: G_SS⁻¹·X_S'y/n on the support, and 0 elsewhere.
        intercept: 0 if none was fitted.
        support: The positions of the columns.
        names: The names of all columns.
        score: X'residual/n.
        n_samples: The number of rows.
    """

    coef: Floats
    intercept: float
    support: Ints
    names: tuple[str, ...] = field(repr=False)
    score: Floats = field(repr=False)
    n_samples: int
    _scale: Floats = field(repr=False)

    def expected_error(self, sigma: float) -> Figure:
        """sigma²·k/n, the mean of d'Gd when the support holds the truth."""
        error = number("sigma", sigma) ** 2 * self.support.size / self.n_samples
        return Figure.exact("expected prediction error", error)

    def stationarity(self, penalty: str, lam: float, shape: float | None = None) -> Stationarity:
        """Whether every non-zero is at least shape·lam in size, and every score at most lam.

        Args:
            penalty: "scad" or "mcp".
            lam: Its strength.
            shape: SCAD's a (3.7 if left out) or MCP's gamma (3).
        """
        if penalty not in SHAPES:
            raise ValueError(f'penalty must be "scad" or "mcp", not {penalty!r}.')
        default, least = SHAPES[penalty]
        shape = number("shape", default if shape is None else shape, least, ends="()")
        lam = positive("lam", lam)
        flat_up_to = np.where(self.coef == 0, math.inf, np.abs(self.coef * self._scale) / shape)
        scores = np.where(self.coef == 0, np.abs(self.score), 0)
        low, high = float(scores.max()), float(flat_up_to.min())
        return Stationarity(
            [self.names[j] for j in np.flatnonzero(flat_up_to < lam * (1 - ROUNDING))],
            [self.names[j] for j in np.flatnonzero(scores > lam * (1 + ROUNDING))],
            (low, high) if low <= high else None,
            low * (1 + ROUNDING) < lam < high * (1 - ROUNDING),
        )


def oracle_estimator(X: Any, y: Any, support: Any, **options: Unpack[Options]) -> Oracle:
    """Least squares on the columns of `support`, given by name, position or mask."""
    design = prepare(X, y, **options)
    support = design.schema.positions(support, "support")
    inverse, coef = design.inverse_gram(support), np.zeros(design.p)
    score = design.score(design.y)
    # The second pass regains the digits that the normal equations lose.
    for _ in range(2):
        coef[support] += inverse @ score[support]
        score = design.score(design.y - design.times(coef))
    coef /= design.scale
    intercept = design.y_mean - float(design.means @ coef)
    return Oracle(coef, intercept, support, design.schema.names, score, design.n, design.scale)
