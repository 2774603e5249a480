"""Losses that grow only linearly in large residuals r = y - b0 - Xb."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from spreg.arrays import Floats
from spreg.data.sample import Sample
from spreg.functions.base import Conic, Curvature, Function, interval_gauge
from spreg.terms.protocol import Loss, weighted_quantile
from spreg.terms.robust_scale import EFFICIENT, robust_noise
from spreg.terms.scope import Scope
from spreg.terms.slots import check_number


class HuberLoss(Loss):
    """The mean of r²/2 where |r| <= delta, and of delta (|r| - delta/2) beyond.

    Args:
        delta: Where the loss turns linear, in the units of y. The default is 1.345 times a robust
            estimate of the noise, from the rows being fitted. `fit.loss.delta` has the value.
    """

    text = "mean(huber(r, {delta}))"
    tex = r"\frac{{1}}{{n}}\sum_i\operatorname{{huber}}_{{{delta}}}(r_i)"
    residual_based = True

    def __init__(self, delta: Any = None) -> None:
        self.delta = delta
        self.check()

    def check(self) -> None:
        if self.delta is not None:
            check_number("HuberLoss's delta", self.delta, strict=True)

    def resolve(self, scope: Scope) -> Self:
        if self.delta is not None:
            return self
        sample = scope.sample
        return scope.remember(
            "delta", lambda: self.replace(delta=EFFICIENT * robust_noise(sample)), self
        )

    def template(self, tex: bool) -> str:
        given = super().template(tex)
        return (
            given.replace("{delta}", r"\delta" if tex else "delta") if self.delta is None else given
        )

    def expression(self, y: Floats, eta: Any) -> Any:
        import cvxpy as cp

        return cp.huber(y - eta, self.delta) / 2

    def value(self, y: Floats, eta: Floats) -> Floats:
        size = np.abs(y - eta)
        inner = np.minimum(size, self.delta)
        return inner * (size - inner / 2)

    def gradient(self, y: Floats, eta: Floats) -> Floats:
        return np.minimum(np.maximum(eta - y, -self.delta), self.delta)

    def hessian(self, y: Floats, eta: Floats) -> Floats:
        return (np.abs(y - eta) <= self.delta).astype(np.float64)

    def least(self, y: Floats) -> Floats:
        return np.zeros(len(y))

    def slopes(self, y: Floats) -> tuple[float, float]:
        return -self.delta, self.delta

    def fenchel_gap(self, y: Floats, eta: Floats, slope: Floats) -> Floats:
        """The conjugate is slope² / 2 + slope y. Factored, a far row's gap does not cancel."""
        inner = np.clip(eta - y, -self.delta, self.delta)
        return (inner - slope) * (eta - y - inner + (inner - slope) / 2)


class QuantileLoss(Loss):
    """The mean of q r where r >= 0, and of (q - 1) r where r < 0: the pinball loss.

    Args:
        q: The quantile of y to fit, strictly between 0 and 1.
    """

    text = "mean(pinball(r, {q}))"
    tex = r"\frac{{1}}{{n}}\sum_i\rho_{{{q}}}(r_i)"
    residual_based = True
    degree = 1

    def __init__(self, q: Any = 0.5) -> None:
        self.q = q
        self.check()

    def check(self) -> None:
        check_number("QuantileLoss's q", self.q, high=1.0, strict=True)

    def expression(self, y: Floats, eta: Any) -> Any:
        import cvxpy as cp

        return cp.maximum(self.q * (y - eta), (self.q - 1) * (y - eta))

    def value(self, y: Floats, eta: Floats) -> Floats:
        return np.maximum(self.q * (y - eta), (self.q - 1) * (y - eta))

    def baseline(self, y: Floats, weights: Floats) -> float:
        return weighted_quantile(y, weights, self.q)

    def function(self, sample: Sample, baseline: float) -> Function:
        root = sample.design.root
        return Kinks(-self.q * root, (1 - self.q) * root)


@dataclass(frozen=True, eq=False)
class Kinks(Function):
    """Σ max(left_i v_i, right_i v_i), whose conjugate is 0 between those slopes."""

    left: Floats
    right: Floats
    separable = True
    polyhedral = True
    robust = True

    def value(self, v: Floats) -> Floats:
        return self.fenchel_gap(v, np.zeros_like(v))

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        return np.vecdot(np.where(v > 0, self.right, self.left) - y, v)

    def dual_gauge(self, y: Floats) -> Floats:
        return interval_gauge(y, self.left, self.right)

    def gradient(self, v: Floats) -> Floats:
        return (v > 0) * self.right + (v < 0) * self.left

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        y = np.minimum(np.maximum(w / step, self.left), self.right)
        return w - step * y, y

    def curvature(self, w: Floats, step: Any) -> Curvature:
        y = w / step
        return Curvature((((y > self.left) & (y < self.right)) / step)[0])

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        jump, slope = weight * unit * (self.right - self.left), weight * unit * self.left
        return jump @ cp.pos(x) + slope @ x, []
