"""Functions known only by a CVXPY expression."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.base import Conic, Curvature, Function
from spreg.functions.expression import Expression

if TYPE_CHECKING:
    from spreg.functions.cones import ConeProgram
    from spreg.functions.entrywise import Entrywise

# Up to this many entries, looking for structure costs more than it saves.
SMALL = 200
# Under this share of its typical size, an entry may be mostly a solver's noise: where the slopes
# are bounded, and where a steep curve at 0 magnifies that noise.
SOLVER_NOISE = {True: 1e-6, False: 1e-3}


@dataclass(frozen=True, eq=False)
class Opaque(Function):
    """factor * an expression, at a vector that is zero outside `kept`.

    A sum over entries is judged by its values, and anything else through its cone programme.
    """

    expression: Expression
    factor: float = 1.0
    kept: Ints | None = None
    exact = False

    @cached_property
    def entrywise(self) -> "Entrywise | None":
        whole = self.expression.entrywise
        return whole and whole.part(self.kept, self.factor)

    @property
    def needs_cone_dual(self) -> bool:  # type: ignore[override]
        return self.entrywise is None

    @cached_property
    def robust(self) -> bool:  # type: ignore[override]
        return self.entrywise is not None and self.entrywise.robust

    @property
    def minimum(self) -> float:  # type: ignore[override]
        return 0.0 if self.is_constraint or self.expression.parts[1].is_nonneg() else -np.inf

    @property
    def polyhedral(self) -> bool:  # type: ignore[override]
        return self.expression.program.polyhedral

    @property
    def is_constraint(self) -> bool:  # type: ignore[override]
        return self.expression.parts[1] is None

    @property
    def sparsifies(self) -> bool:  # type: ignore[override]
        """Nothing is known, so it is worth trying, unless the function is infinite at zero."""
        return self.is_constraint or self.expression.zero_allowed

    @cached_property
    def program(self) -> "ConeProgram":
        if self.kept is None:
            return self.expression.program
        return self.expression.program.restrict(self.kept, self.expression.zero_allowed)

    def value(self, v: Floats) -> Floats:
        return np.array([self.factor * self.expression.value(row) for row in self.whole(v)])

    @property
    def constrains(self) -> bool:
        return bool(self.expression.conditions)

    def violation(self, v: Floats, terms: Floats) -> Floats:
        return np.array(
            list(map(self.expression.relative_violations, *map(self.whole, (v, terms))))
        )

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        if self.entrywise is None:
            return np.full(len(v), np.inf)
        return np.array(list(map(self.entrywise.fenchel_gap, v, y)))

    def dual_gauge(self, y: Floats) -> Floats:
        return np.zeros(len(y)) if self.entrywise is None else self.entrywise.dual_gauge(y)

    def height(self, v: Floats, y: Floats, value: Floats) -> Floats:
        if self.entrywise is not None:
            return np.array(list(map(self.entrywise.height, v)))
        # A subgradient at v bounds the rise from 0 to v, whatever constant the function holds.
        rise = np.vecdot(np.abs(y), np.abs(v))
        return np.minimum(value - self.minimum, rise)

    def absorbs(self, y: Floats) -> Mask | bool:
        if self.entrywise is None:
            return False
        low, high = self.entrywise.limits
        return np.where(y > 0, high > 0, low < 0)

    def gradient(self, v: Floats) -> Floats:
        return np.zeros_like(v) if self.entrywise is None else self.subgradient(v, 0 * v, None)

    def subgradient(self, v: Floats, y: Floats, step: Any) -> Floats:
        if self.entrywise is None:
            return super().subgradient(v, y, step)
        # Short chords are tight; long ones have the digits, where the function is straight.
        for share in (1e-7, 1e-3, 0.5):
            y = np.clip(y, *self.entrywise.chords(v, share * (np.abs(v) + self._nearly_zero(v))))
        return np.clip(y, *self.factor * self.entrywise.limits)

    def dual_freedom(self, v: Floats, y: Floats, step: Any) -> Curvature:
        assert self.entrywise is not None
        short, freedom = 1e-4 * (np.abs(v) + self._nearly_zero(v)), np.zeros(v.shape)
        for reach in (short, np.where(np.abs(v) < self._noise, self._noise, short)):
            left, right = self.entrywise.chords(v, reach)
            room = np.minimum(y - left, right - y)
            freedom = np.maximum(freedom, np.where(room > 1e-11 * np.abs(y), room, 0.0) / reach)
        return Curvature(freedom[0])

    def from_multiplier(self, v: Floats, y: Floats, multiplier: Floats) -> Floats:
        if self.entrywise is None or self.exact:
            return y
        inside = np.clip(multiplier, *self.factor * self.entrywise.limits)
        return np.where(np.abs(v) < self._noise, inside, y)

    @property
    def _noise(self) -> Floats:
        assert self.entrywise is not None
        return (0.0 if self.exact else SOLVER_NOISE[self.robust]) * self.entrywise.unit

    def _nearly_zero(self, v: Floats) -> Floats:
        assert self.entrywise is not None
        unit = self.entrywise.unit
        return 1e-3 * unit * np.clip(np.abs(v / unit).max(initial=0.0), 1e-6, 1.0)

    def cone_program(self, unit: Floats, weight: float) -> "ConeProgram":
        from spreg.functions.cones import geometric_mean

        typical = geometric_mean(unit / self.expression.divisor)
        if not self.polyhedral and (power := self.expression.power):
            unit, weight, typical = unit / typical, weight * typical**power, 1.0
        return self.program.scaled(unit, weight * self.factor, typical)

    def parts(self) -> Ints | None:
        if (
            self.entrywise
            or (self.expression.width if self.kept is None else len(self.kept)) <= SMALL
        ):
            return None
        labels = self.expression.components[slice(None) if self.kept is None else self.kept]
        return labels if 1 < np.bincount(labels).max() <= len(labels) / 10 else None

    def restrict(self, kept: Ints) -> "Opaque":
        return replace(self, kept=kept if self.kept is None else self.kept[kept])

    def times(self, factor: Any) -> "Opaque":
        return replace(self, factor=self.factor * factor)

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        return self.cone_program(unit, weight).conic(x)

    def whole(self, v: Floats) -> Floats:
        if self.kept is None:
            return v
        result = np.zeros((len(v), self.expression.width))
        result[:, self.kept] = v
        return result
