"""A differentiable loss that is a weighted mean over rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.functions.base import Conic, Curvature, Function
from spreg.functions.opaque import Opaque


@dataclass(frozen=True, eq=False)
class SmoothRows(Function):
    """Σ w_i loss(y_i, eta_i) as a function of v = sqrt(w) (eta - offset)."""

    loss: Any
    y: Floats
    root: Floats
    offset: float
    definition: Opaque
    smooth = True
    separable = True

    @cached_property
    def minimum(self) -> float:  # type: ignore[override]
        least = self.loss.least(self.y)
        return -np.inf if least is None else float(least @ self.root**2)

    @property
    def proven(self) -> bool:  # type: ignore[override]
        return self.minimum > -np.inf

    @property
    def polyhedral(self) -> bool:  # type: ignore[override]
        return self.definition.polyhedral

    def eta(self, v: Floats) -> Floats:
        return v / self.root + self.offset

    def value(self, v: Floats) -> Floats:
        if self.loss.value is None:
            return self.definition.value(v)
        return self.loss.value(self.y, self.eta(v)) @ self.root**2

    def gradient(self, v: Floats) -> Floats:
        return self.root * self.loss.gradient(self.y, self.eta(v))

    def curvature(self, w: Floats, step: Any) -> Curvature:
        eta = self.eta(w[0])
        if self.loss.hessian is not None:
            return Curvature(np.zeros(len(eta)) + self.loss.hessian(self.y, eta))
        nudge = 1e-6 * (np.abs(self.y).mean() if self.loss.residual_based else 1.0) or 1e-6
        rise = self.loss.gradient(self.y, eta + nudge) - self.loss.gradient(self.y, eta - nudge)
        return Curvature(np.maximum(rise, 0.0) / (2 * nudge))

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        return self.definition.conic(x, unit, weight)

    def cone_program(self, unit: Floats, weight: float) -> Any:
        return self.definition.cone_program(unit, weight)

    def audit(self, z: Floats, y: Floats) -> None:
        if not self.loss.built_in:
            for row in z:
                if fault := self.fault_at(row[None]):
                    raise ValueError(f"{self.loss.name}: {fault} Correct it or leave it out.")

    def fault_at(self, v: Floats) -> str | None:
        """How the NumPy methods disagree with the expression at one point, if they do."""
        here, slope = self.definition.value(v)[0], self.gradient(v)
        if not np.isfinite(here):
            return None
        if not abs(self.value(v)[0] - here) <= 1e-8 * abs(here) + 1e-14:
            return f"its value gives {self.value(v)[0]:.8g} where its expression gives {here:.8g}."
        reach = np.linalg.norm(self.root * self.y) if self.loss.residual_based else 1.0
        noise = np.random.default_rng(0).standard_normal(v.shape)
        for direction in (np.sign(slope), noise):
            move = 1e-6 * (reach or 1.0) * self.root * direction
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
