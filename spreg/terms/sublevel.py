"""A bound on any convex penalty: its constrained form."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import bisect, brentq

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.base import Conic, Curvature, Function, ratio
from spreg.functions.blocks import Blocks
from spreg.functions.euclidean import Quadratic, length
from spreg.functions.expression import Expression
from spreg.functions.l1_ball import L1Bound
from spreg.functions.sorted_l1 import SortedL1
from spreg.store.pickling import storable
from spreg.terms.base import spell
from spreg.terms.protocol import ConcavePenalty, Constraint, Penalty
from spreg.terms.scope import Scope
from spreg.terms.slots import check_number


class PenaltyBall(Constraint):
    """penalty(b) <= radius. Its dual is the strength at which the penalty gives the same fit.

    Args:
        penalty: Any convex penalty, with its weights, groups and `on=`. Its own strength is set
            aside: the bound is on the penalty at `lam=1`. One with no `lam`, such as `ElasticNet`,
            is taken as written, and the dual is then a multiple of it.
        radius: The bound; on the standardised coefficients if the data are standardised.
    """

    user_units = False
    tightens: ClassVar[Mapping[str, int]] = {"radius": -1}
    _form: "Sublevel | None" = None

    def __init__(self, penalty: Penalty, radius: Any) -> None:
        if isinstance(penalty, ConcavePenalty):
            raise TypeError(
                f"{penalty.name} is concave, so a bound on it is not a convex constraint. Keep it "
                "in the objective."
            )
        if not isinstance(penalty, Penalty):
            raise TypeError(
                "PenaltyBall takes one convex penalty, as in PenaltyBall(sp.Group(1, groups), "
                f"radius), not {type(penalty).__name__}."
            )
        slots = {k: 1.0 if k == "lam" else v for k, v in vars(penalty).items() if k != "factor"}
        # The penalty is held as its slots, so that a Param among them is found and bound.
        self._kind, self._slots = type(penalty), slots
        self.radius, self.on = radius, penalty.on
        self.check()

    @property
    def penalty(self) -> Penalty:
        """The penalty at unit strength."""
        return object.__new__(self._kind).replace(**self._slots)

    def as_penalty(self, lam: Any) -> Penalty:
        """The penalty at strength `lam`."""
        if "lam" not in self._slots:
            return lam * self.penalty
        return self.penalty.replace(lam=lam)

    def check(self) -> None:
        self.penalty.check()
        # A user's penalty, such as an entropy, may take negative values.
        check_number("PenaltyBall's radius", self.radius, 0.0 if self._is_numeric else -np.inf)

    def arguments(self) -> dict[str, Any]:
        return {"penalty": self.penalty, "radius": self.radius}

    def formula(self, tex: bool = False) -> str:
        bounded = self.penalty.formula(tex).removeprefix("1\\," if tex else "1 ")
        return " ".join([bounded, r"\le" if tex else "<=", spell(self.radius, tex)])

    def definition(self) -> tuple[Any, ...]:
        return (type(self), self.radius, *self.penalty.definition())

    def resolve(self, scope: Scope) -> Self:
        penalty = self.penalty.resolve(scope)
        form = Sublevel.of(penalty.functions(scope), scope.width, self.radius)
        return self.replace(_kind=type(penalty), _slots=vars(penalty), _form=form)

    def measure(self, b: Floats) -> float:
        """The penalty at unit strength, at the coefficients of a resolved term's columns."""
        return Expression(self.penalty.conic, len(b), self.penalty.name).value(b)

    def expression(self, b: Any) -> list[Any]:
        bound, excluded = self.penalty.expression(b) <= self.radius, self._excluded
        return [bound] if excluded is None else [bound, b[np.flatnonzero(excluded)] == 0]

    def operator(self, scope: Scope) -> Any:
        return None if self._form is None else self.penalty.operator(scope)

    def functions(self, scope: Scope) -> list[Function]:
        if self._form is None:
            return super().functions(scope)
        functions = self._form.simplest()
        return functions if self._excluded is None else [*functions, _zeros(self._excluded)]

    def multiplier(self, y: Floats, coef: Floats, scale: Floats) -> float:
        if self._form is not None:
            return self._form.strength(y, coef * scale)
        duals = super().multiplier(y, coef, scale)
        return max(float(np.squeeze(duals[0] if isinstance(duals, list) else duals)), 0.0)

    @property
    def _is_numeric(self) -> bool:
        return self._kind.functions is not Penalty.functions

    @property
    def _excluded(self) -> Any:
        excluded = self.penalty.excluded()
        return excluded if excluded is not None and excluded.any() else None


@storable
@dataclass(frozen=True, eq=False)
class Sublevel(Function):
    """norm(v) + l2 |v|² / 2 <= radius, for one point at a time.

    The projection on this set is the prox of the left side, at the one step that meets the bound.
    """

    norm: Function
    l2: float
    radius: float
    width: int
    is_constraint = True
    uneven_steps = True

    @classmethod
    def of(cls, parts: list[Function], width: int, radius: float) -> "Sublevel | None":
        """The set of a sum of functions, or None unless they are a norm and a plain ridge."""
        ridges = [part for part in parts if isinstance(part, Quadratic) and not np.ndim(part.l2)]
        norm, *others = [part for part in parts if part not in ridges] or [Blocks(width)]
        if others or not isinstance(norm, Blocks | SortedL1):
            return None
        if isinstance(norm, Blocks) and norm.bounded:
            return None
        l2 = float(sum(ridge.l2 for ridge in ridges))
        return cls(norm, l2, radius, norm.width if isinstance(norm, Blocks) else width)

    @property
    def polyhedral(self) -> bool:  # type: ignore[override]
        return self.norm.polyhedral and not self.l2

    @property
    def sparsifies(self) -> bool:  # type: ignore[override]
        return self.norm.sparsifies

    def steps(self, typical: Floats, short: bool) -> Floats:
        return self.norm.steps(typical, short)

    def simplest(self) -> list[Function]:
        """The same set, as a plainer function where there is one."""
        norm, held = self.norm, np.full(self.width, self.l2 > 0) | self.norm.holds()
        if not held.any():
            return []
        if self.radius == 0:
            return [_zeros(held)]
        if isinstance(norm, Blocks) and norm.separable and not self.l2 and not np.ndim(norm.l1):
            return [L1Bound(self.radius / norm.l1)]
        return [self]

    def strength(self, y: Floats, v: Floats) -> float:
        """The least lam at which the outward normal y at v is a subgradient of lam * the sum."""
        if self.l2 and v.any():
            return max(float(y @ v / (self.norm.value(v[None])[0] + self.l2 * v @ v)), 0.0)
        if not self.norm.sparsifies:
            return np.inf if self.l2 and y.any() else 0.0
        most = self._dual_norm_bound(y[None])
        if not most:
            return 0.0

        def escapes(lam: float) -> float:
            return 1.0 if self.norm.value(self.norm.prox(y[None], lam)[0])[0] else -1.0

        return float(bisect(escapes, 1e-16 * most, 2 * most, xtol=1e-16 * most, rtol=1e-15))

    def violation(self, v: Floats, terms: Floats) -> Floats:
        over = np.maximum(self._spent(v) - self.radius, 0.0)
        return ratio(over, self._spent(terms) + self.radius)[:, None]

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        """Each t > 0 bounds the conjugate by t (radius + g*(y / t)), where g is the left side.

        The t at which y would be t times a subgradient at v makes that tight at an optimum.
        """
        if not y.any():
            return np.zeros(1)
        along = float(np.vecdot(y, v)[0])
        t = (
            along / float(self._spent(v)[0] + self.l2 / 2 * np.vecdot(v, v)[0])
            if along > 0
            else 0.0
        )
        if not self.l2:
            t = t or 1e-6 * float(np.abs(y).max())
            return self.radius * t * np.maximum(self.norm.dual_gauge(y / t), 1.0) - along
        # Leaving out any part of the norm but its ℓ1 weights only loosens the bound.
        l1 = self.norm.l1 if isinstance(self.norm, Blocks) else 0.0
        levels = np.array([t or np.inf, length(y)[0] / np.sqrt(2 * self.radius * self.l2)])
        levels = levels[np.isfinite(levels)]
        beyond = length(np.maximum(np.abs(y) / levels[:, None] - l1, 0.0))
        return np.min(levels * (self.radius + beyond**2 / (2 * self.l2)), keepdims=True) - along

    def absorbs(self, y: Floats) -> Mask | bool:
        return bool(self.l2) or self.norm.absorbs(y)

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        level = self._level(w, step)
        if not level:
            return w, np.zeros_like(w)
        z, slope = self._prox(w, level * step)
        return z, level * slope

    def curvature(self, w: Floats, step: Any) -> Curvature:
        level = self._level(w, step)
        if not level:
            return Curvature(np.zeros(self.width))
        kept = 1 / (1 + level * step * self.l2)
        inner = self.norm.curvature(w * kept, level * step * kept)
        kept, steps = (np.broadcast_to(values, w.shape)[0] for values in (kept, step))
        # H, the curvature of level * the sum while the level stays put.
        diagonal = level * kept * (kept * inner.diagonal + self.l2)
        basis = np.zeros((self.width, 0)) if inner.basis is None else kept[:, None] * inner.basis
        weights = np.zeros(0) if inner.weights is None else level * inner.weights
        # But it moves to keep the point on the boundary, which adds a term along g - H (step g).
        slope = self._prox(w, level * step)[1][0]
        moved = slope - diagonal * steps * slope - basis @ (weights * (steps * slope @ basis))
        if (along := steps * slope @ moved) > 0:
            basis, weights = np.column_stack([basis, moved / np.sqrt(along)]), np.append(weights, 1)
        return Curvature(diagonal, basis, weights)

    def snap(self, v: Floats, z: Floats) -> Floats:
        return self.prox(self.norm.snap(v, z), 1.0)[0]

    def restrict(self, kept: Ints) -> "Sublevel":
        return replace(self, norm=self.norm.restrict(kept), width=len(kept))

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        scale = min(self.radius, float(self._spent(unit[None])[0])) or self.radius
        parts = [self.norm, *([Quadratic(self.width, self.l2)] if self.l2 else [])]
        terms = [term for part in parts if (term := part.conic(x, unit, 1 / scale)[0]) is not None]
        return None, [sum(terms) <= self.radius / scale] if terms else []

    def _spent(self, v: Floats) -> Floats:
        return self.norm.value(v) + self.l2 / 2 * np.vecdot(v, v)

    def _prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        """The prox of the sum, and a subgradient of the sum there."""
        kept = 1 / (1 + step * self.l2)
        z, slope = self.norm.prox(w * kept, step * kept)
        return z, slope + self.l2 * z

    def _level(self, w: Floats, step: Any) -> float:
        """The strength of the sum whose prox brings one point into the set."""
        if not self.radius < self._spent(w)[0] < np.inf:
            return 0.0

        def overspent(level: float) -> float:
            z = self._prox(w, level * step)[0] if level else w
            return float(self._spent(z)[0]) - self.radius

        enough = self._dual_norm_bound(w / step)
        if self.l2:
            # Scaling w by 1 / (1 + level step l2) lowers the sum by that factor at least.
            enough = float(self._spent(w)[0]) / (self.radius * self.l2 * np.min(step))
        return float(brentq(overspent, 0.0, 2 * enough, xtol=1e-300, rtol=1e-15, disp=False))

    def _dual_norm_bound(self, y: Floats) -> float:
        """At least the dual norm of the entries of y that the norm covers."""
        y = y * self.norm.absorbs(y)
        # The gauge bounds the dual norm only above 1, so y is first scaled far beyond that.
        t = 1e-30 * float(np.abs(y).max(initial=0.0))
        return t and t * max(float(self.norm.dual_gauge(y / t)[0]), 1.0)


def _zeros(flags: Any) -> Blocks:
    """The constraint that the flagged entries are zero."""
    bound = np.where(flags, 0.0, np.inf)
    return Blocks(len(bound), lower=-bound, upper=bound)
