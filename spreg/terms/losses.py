"""Losses on the length of the residuals r = y - b0 - Xb."""

from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.data.sample import Sample
from spreg.functions.base import Function
from spreg.functions.euclidean import Length, Squares
from spreg.terms.protocol import Loss


class SphericalLoss(Loss):
    residual_based = True
    spherical = True

    def score(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        """The mean squared error, which orders fits as the loss does."""
        return (y - eta) ** 2 @ weights


class SquaredLoss(SphericalLoss):
    """‖r‖² / (2n): least squares."""

    text = "||r||^2/(2n)"
    tex = r"\frac{{1}}{{2n}}\lVert r\rVert_2^2"

    def expression(self, y: Floats, eta: Any) -> Any:
        import cvxpy as cp

        return cp.square(y - eta) / 2

    def function(self, sample: Sample, baseline: float) -> Function:
        return Squares()


class SqrtLoss(SphericalLoss):
    """‖r‖ / √n, for which a good `lam` does not depend on the noise level.

    Belloni, Chernozhukov and Wang (2011).
    """

    text = "||r||/sqrt(n)"
    tex = r"\frac{{1}}{{\sqrt{{n}}}}\lVert r\rVert_2"
    degree = 1

    def total(self, y: Floats, eta: Any, weights: Floats) -> Any:
        import cvxpy as cp

        return cp.norm2(cp.multiply(np.sqrt(weights), y - eta))

    def function(self, sample: Sample, baseline: float) -> Function:
        return Length()


class ScaledLoss(SqrtLoss):
    """‖r‖² / (2nσ) + σ/2, minimised over the noise level σ too; `Fit.sigma` reports it.

    The best σ is ‖r‖ / √n, which leaves exactly `SqrtLoss`. Sun and Zhang (2012).
    """

    text = "||r||^2/(2n sigma) + sigma/2"
    tex = r"\frac{{1}}{{2n\sigma}}\lVert r\rVert_2^2 + \frac{{\sigma}}{{2}}"

    def joint(self, y: Floats, eta: Any, weights: Floats, sigma: Any) -> Any:
        """The loss in CVXPY, with σ as a variable."""
        import cvxpy as cp

        return (cp.quad_over_lin(cp.multiply(np.sqrt(weights), y - eta), sigma) + sigma) / 2
