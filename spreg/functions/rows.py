"""A differentiable loss that is a weighted mean over rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.functions.base import Conic, Curvature, Function, interval_gauge
from spreg.functions.opaque import Opaque
from spreg.tolerances import OUTLYING


def spread(residuals: Floats, root: Floats, robust: bool) -> float:
    """The length of weighted residuals; if `robust`, with the outlying ones drawn in."""
    sizes = np.abs(residuals / root)
    # Mostly, over half the residuals are near enough to the largest to show that none is outlying.
    if robust and 2 * np.count_nonzero(sizes >= sizes.max() / OUTLYING) <= len(sizes):
        sizes = np.minimum(sizes, OUTLYING * np.median(sizes[sizes > 0]))
    return float(np.sqrt(np.square(root) @ np.square(sizes)))


@dataclass(frozen=True, eq=False)
class SmoothRows(Function):
    """Σ w_i loss(y_i, eta_i) as a function of v = sqrt(w) (eta - baseline).

    A built-in loss has its conjugate in closed form. A user's is judged by its `definition`.

    Attributes:
        unit: The typical size of eta - baseline.
    """

    loss: Any
    y: Floats
    root: Floats
    baseline: float
    unit: float
    definition: Opaque
    smooth = True
    separable = True

    @cached_property
    def minimum(self) -> float:  # type: ignore[override]
        least = self.loss.least(self.y)
        return -np.inf if least is None else float(least @ self.root**2)

    @property
    def robust(self) -> bool:  # type: ignore[override]
        return (
            bool(np.isfinite(self._slopes).all()) if self.loss.built_in else self.definition.robust
        )

    @property
    def needs_cone_dual(self) -> bool:  # type: ignore[override]
        return not self.loss.built_in and self.definition.needs_cone_dual

    @property
    def polyhedral(self) -> bool:  # type: ignore[override]
        return self.definition.polyhedral

    def eta(self, v: Floats) -> Floats:
        return v / self.root + self.baseline

    def value(self, v: Floats) -> Floats:
        if not self.loss.built_in:
            return self.definition.value(v)
        return self.loss.value(self.y, self.eta(v)) @ self.root**2

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        if not self.loss.built_in:
            return self.definition.fenchel_gap(v, y)
        # The ends of the domain are met exactly, or a far row would magnify a rounding.
        low, high = self._slopes
        slope = np.where(y >= self.root * high, high, y / self.root)
        slope = np.where(y <= self.root * low, low, slope)
        return self.loss.fenchel_gap(self.y, self.eta(v), slope) @ self.root**2

    def dual_gauge(self, y: Floats) -> Floats:
        if not self.loss.built_in:
            return self.definition.dual_gauge(y)
        return interval_gauge(y, *(self.root * self._slopes))

    def height(self, v: Floats, y: Floats, value: Floats) -> Floats:
        return value - self.minimum if self.loss.built_in else self.definition.height(v, y, value)

    def dual_freedom(self, v: Floats, y: Floats, step: Any) -> Curvature:
        if self.loss.built_in or self.needs_cone_dual:
            return self.curvature(v, step)
        return self.definition.dual_freedom(v, y, step)

    @cached_property
    def _slopes(self) -> Floats:
        return np.array([end + np.zeros(len(self.y)) for end in self.loss.slopes(self.y)])

    def gradient(self, v: Floats) -> Floats:
        return self.root * self.loss.gradient(self.y, self.eta(v))

    def curvature(self, w: Floats, step: Any) -> Curvature:
        eta = self.eta(w[0] if len(w) == 1 else w)
        if self.loss.hessian is not None:
            return Curvature(np.zeros(eta.shape) + self.loss.hessian(self.y, eta))
        nudge = 1e-6 * self.unit
        rise = self.loss.gradient(self.y, eta + nudge) - self.loss.gradient(self.y, eta - nudge)
        return Curvature(np.maximum(rise, 0.0) / (2 * nudge))

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        return self.definition.conic(x, unit, weight)

    def cone_program(self, unit: Floats, weight: float) -> Any:
        return self.definition.cone_program(unit, weight)

    def fault_at(self, v: Floats) -> str | None:
        """How the NumPy methods disagree with the expression at one point, if they do."""
        here, slope = self.definition.value(v)[0], self.gradient(v)
        if not np.isfinite(here):
            return None
        if self.loss.value is not None:
            given = self.loss.value(self.y, self.eta(v[0])) @ self.root**2
            if not abs(given - here) <= 1e-8 * abs(here) + 1e-14:
                return f"its value gives {given:.8g} where its expression gives {here:.8g}."
        noise = np.random.default_rng(0).standard_normal(v.shape)
        for direction in (np.sign(slope), noise):
            move = 1e-6 * self.unit * self.root * direction
            expected = float(np.vecdot(slope, move)[0])
            allowance = 1e-6 * np.abs(slope * move).sum() + 1e-14 * (abs(here) + abs(expected))
            # A convex function lies above its tangent on both sides.
            for sign in (1, -1):
                rise = self.definition.value(v + sign * move)[0] - here
                if not rise >= sign * expected - allowance and not np.isnan(rise):
                    return (
                        "its gradient disagrees with its expression: along a small step it "
                        f"predicts a change of {sign * expected:.6g}, but the change is {rise:.6g}."
                    )
        return None
