"""Negative log-likelihoods of generalised linear models, with eta = b0 + Xb."""

from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.terms.protocol import Loss

# A prediction from another model is moved this far inside the range of a mean.
EDGE = float(np.finfo(float).eps)


class LogisticLoss(Loss):
    """The mean of log(1 + exp(eta)) - y eta, for y of 0 and 1. `predict` gives probabilities."""

    text = "mean(log(1 + exp(eta)) - y eta)"
    tex = r"\frac{{1}}{{n}}\sum_i\left(\log(1 + e^{{\eta_i}}) - y_i\eta_i\right)"

    def expression(self, y: Floats, eta: Any) -> Any:
        import cvxpy as cp

        return cp.logistic(cp.multiply(1 - 2 * y, eta))

    def value(self, y: Floats, eta: Floats) -> Floats:
        return np.logaddexp(0.0, (1 - 2 * y) * eta)

    def gradient(self, y: Floats, eta: Floats) -> Floats:
        # Written by the sign of the label, it keeps its digits where the fit is nearly perfect.
        sign = 1 - 2 * y
        return sign * self.mean(sign * eta)

    def hessian(self, y: Floats, eta: Floats) -> Floats:
        small = self.mean(-np.abs(eta))
        return small * (1 - small)

    def mean(self, eta: Floats) -> Floats:
        from scipy.special import expit

        return expit(eta)

    def link(self, mean: Floats) -> Floats:
        """The eta that goes with a prediction."""
        inside = np.clip(mean, EDGE, 1 - EDGE)
        return np.log(inside) - np.log1p(-inside)

    def score(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        """The mean deviance, -2 (y log p + (1 - y) log(1 - p))."""
        return 2 * super().score(y, eta, weights)

    def check_response(self, y: Floats) -> None:
        other = y[(y != 0) & (y != 1)]
        if other.size:
            raise ValueError(
                f"LogisticLoss needs y of 0 and 1, but y holds {other[0]:g}. Recode it, or use "
                "sp.Classifier, which takes any two labels."
            )

    def baseline(self, y: Floats, weights: Floats) -> float:
        if y.min() == y.max():
            raise ValueError(
                f"y holds one class only ({y[0]:g}), so the intercept of LogisticLoss would be "
                "infinite. Give rows of both classes."
            )
        return float(np.log(weights @ y) - np.log(weights @ (1 - y)))

    def least(self, y: Floats) -> Floats:
        return np.zeros(len(y))

    def slopes(self, y: Floats) -> tuple[Floats, Floats]:
        return -y, 1 - y

    def fenchel_gap(self, y: Floats, eta: Floats, slope: Floats) -> Floats:
        """The conjugate is p log p + (1 - p) log(1 - p), at p = |slope|."""
        from scipy.special import xlog1py, xlogy

        p = np.abs(slope)
        return self.value(y, eta) + xlogy(p, p) + xlog1py(1 - p, -p) - slope * eta

    def escape(self, y: Floats) -> Floats:
        return 2 * y - 1


class PoissonLoss(Loss):
    """The mean of exp(eta) - y eta, for counts or rates y >= 0. `predict` gives exp(eta)."""

    text = "mean(exp(eta) - y eta)"
    tex = r"\frac{{1}}{{n}}\sum_i\left(e^{{\eta_i}} - y_i\eta_i\right)"

    def expression(self, y: Floats, eta: Any) -> Any:
        import cvxpy as cp

        # Taking the typical count out of the exponential keeps its cone well scaled.
        typical = float(y.mean()) or 1.0
        return typical * cp.exp(eta - np.log(typical)) - cp.multiply(y, eta)

    def value(self, y: Floats, eta: Floats) -> Floats:
        return self.mean(eta) - y * eta

    def gradient(self, y: Floats, eta: Floats) -> Floats:
        return self.mean(eta) - y

    def hessian(self, y: Floats, eta: Floats) -> Floats:
        return self.mean(eta)

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def link(self, mean: Floats) -> Floats:
        """The eta that goes with a prediction."""
        return np.log(np.maximum(mean, EDGE * (np.abs(mean).max() or 1.0)))

    def score(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        """The mean deviance, 2 (y log(y / mu) - y + mu)."""
        return 2 * super().score(y, eta, weights)

    def check_response(self, y: Floats) -> None:
        if y.min() < 0:
            raise ValueError(
                f"PoissonLoss needs counts or rates, but y holds {y.min():g}. Give y >= 0."
            )

    def baseline(self, y: Floats, weights: Floats) -> float:
        if not y.any():
            raise ValueError(
                "y is 0 in every row, so the intercept of PoissonLoss would be infinite. Give "
                "some positive counts."
            )
        return float(np.log(weights @ y))

    def least(self, y: Floats) -> Floats:
        return y - y * np.log(np.where(y > 0, y, 1.0))

    def slopes(self, y: Floats) -> tuple[Floats, float]:
        return -y, np.inf

    def fenchel_gap(self, y: Floats, eta: Floats, slope: Floats) -> Floats:
        """The conjugate is m log m - m at m = y + slope, which leaves m's divergence from mu."""
        from scipy.special import xlog1py

        mu = np.maximum(self.mean(eta), np.finfo(float).tiny)
        with np.errstate(over="ignore", invalid="ignore"):
            rise = y + slope - mu
            return xlog1py(y + slope, rise / mu) - rise

    def escape(self, y: Floats) -> Floats:
        return np.where(y == 0, -1.0, 0.0)
