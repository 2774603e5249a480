"""Least squares on the true support: the benchmark that SCAD and MCP aim to reach."""

import math
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.certificate.report import Certificate
from spreg.diagnostics.design import Design, Options, prepare
from spreg.diagnostics.figures import Figure
from spreg.model import Model
from spreg.scalars import number
from spreg.store.pickling import storable
from spreg.terms.concave import LevellingPenalty
from spreg.terms.losses import SquaredLoss
from spreg.terms.protocol import ConcavePenalty


@storable
@dataclass(frozen=True, eq=False)
class Oracle:
    """The least-squares fit on a given support.

    Attributes:
        coef: G_SS⁻¹·X_S'y/n on the support, and 0 elsewhere.
        intercept: 0 if none was fitted.
        support: The positions of the columns.
        score: X'residual/n.
    """

    coef: Floats
    intercept: float
    support: Ints
    score: Floats = field(repr=False)
    _design: Design = field(repr=False)

    def expected_error(self, sigma: float) -> Figure:
        """sigma²·k/n, the mean of d'Gd when the support holds the truth."""
        error = number("sigma", sigma) ** 2 * self.support.size / self._design.n
        return Figure.exact("expected prediction error", error)

    def stationarity(self, penalty: ConcavePenalty, tol: float = 1e-9) -> Certificate:
        """The certificate of this fit for least squares plus a concave penalty, as `SCAD(0.1)`.

        It is true if the penalty is flat at every non-zero coefficient, and strong enough at 0 to
        hold the other columns there. `violations()` names the columns at fault, and
        `local_minimum` is the second-order verdict. Nothing is claimed about a global minimum.
        """
        if not isinstance(penalty, ConcavePenalty):
            raise TypeError(f"penalty must be concave, such as sp.SCAD(0.1), not {penalty!r}.")
        model, design = Model(SquaredLoss() + penalty), self._design
        return model.certify(design.data, None, self.coef, tol=tol, **design.options)

    def lam_range(self, penalty: LevellingPenalty) -> tuple[float, float] | None:
        """The exact range of lam in which this fit is stationary, or None if there is none.

        Args:
            penalty: `SCAD` or `MCP`, on single columns and all of them. Its own lam is ignored.
        """
        if not isinstance(penalty, LevellingPenalty):
            raise TypeError(f"penalty must be sp.SCAD(...) or sp.MCP(...), not {penalty!r}.")
        if penalty.groups is not None or penalty.on is not None or not penalty.factor:
            raise ValueError("lam_range needs a penalty on every column, with no groups.")
        zero, sizes = self.coef == 0, np.abs(self.coef * self._design.scale)
        low = float(np.abs(self.score[zero]).max(initial=0) / penalty.factor)
        high = float(sizes[~zero].min(initial=math.inf) / penalty.knots()[1])
        return (low, high) if low <= high else None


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
    intercept = design.sample.level - float(design.sample.coordinates.mean @ coef)
    return Oracle(coef, intercept, support, score, design)
