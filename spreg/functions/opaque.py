"""Functions known only by a CVXPY expression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.functions.base import Conic, Function

if TYPE_CHECKING:
    from spreg.functions.cones import ConeProgram
    from spreg.functions.likeness import Likeness

# Up to this many entries, looking for structure costs more than it saves.
SMALL = 200


class Expression:
    """A term's CVXPY definition, built on first use. It holds a variable, so one fit owns it.

    Args:
        build: From a variable to the objective (or None) and the constraints.
        name: The term, for messages.
        inner_unit: The typical size of what it computes on the way, if not that of its argument.
    """

    def __init__(
        self, build: Callable[[Any], Conic], width: int, name: str, inner_unit: float | None = None
    ) -> None:
        self.build, self.width, self.name, self.inner_unit = build, width, name, inner_unit
        self.notes: dict[str, Any] = {}

    @cached_property
    def parts(self) -> tuple[Any, Any, list[Any]]:
        """The variable, the objective and the constraints, refused unless convex."""
        import cvxpy as cp

        variable = cp.Variable(self.width)
        objective, constraints = self.build(variable)
        refuse_nonconvex(self.name, objective, constraints)
        return variable, objective, constraints

    @cached_property
    def program(self) -> "ConeProgram":
        from spreg.functions.cones import ConeProgram

        return ConeProgram.compile(*self.parts)

    @cached_property
    def likeness(self) -> "Likeness":
        from spreg.functions.likeness import Likeness

        return Likeness.of(self.program)

    @cached_property
    def zero_allowed(self) -> bool:
        zero = np.zeros(self.width)
        return np.isfinite(self.value(zero)) and not self.violations(zero).any()

    @cached_property
    def power(self) -> float | None:
        """d if f(t v) = t^d f(v) over 24 orders of magnitude, for some d other than 1 and 2.

        CVXPY writes such powers with cones that hold the constant 1, which suit only arguments
        near 1. Knowing d, the function can be solved there whatever the units.
        """
        v = np.random.default_rng(0).standard_normal(self.width)
        if self.parts[1] is None or not 0 < (one := self.value(v)) < np.inf:
            return None
        power = float(np.log2(max(self.value(2 * v), 1e-300) / one))
        if not 1 < power < 10 or min(abs(power - 1), abs(power - 2)) < 1e-6:
            return None
        scales = (1e-12, 1e-4, 1e4, 1e12)
        agree = all(abs(self.value(t * v) / (one * t**power) - 1) < 1e-11 for t in scales)
        return power if agree else None

    def value(self, v: Floats) -> float:
        variable, objective, _ = self.parts
        if objective is None:
            return 0.0
        if not np.isfinite(v).all():
            return np.nan
        variable.value = v
        with np.errstate(all="ignore"):
            return float(np.reshape(objective.value, ()))

    def violations(self, v: Floats) -> Floats:
        """How far v breaks each entry of each constraint."""
        variable, _, constraints = self.parts
        variable.value = np.nan_to_num(v)
        with np.errstate(all="ignore"):
            parts = [np.abs(np.ravel(constraint.residual)) for constraint in constraints]
        return np.nan_to_num(np.concatenate([np.zeros(0), *parts]), nan=np.inf)

    def sides(self, v: Floats) -> Floats:
        """The largest magnitude on either side of each constraint, once for each of its entries."""
        variable, _, constraints = self.parts
        variable.value = v
        with np.errstate(all="ignore"):
            sizes = [max(np.abs(side.value).max() for side in c.args) for c in constraints]
            counts = [np.size(constraint.residual) for constraint in constraints]
        return np.nan_to_num(np.repeat(sizes, counts), nan=0.0, posinf=0.0)


def refuse_nonconvex(name: str, objective: Any, constraints: list[Any]) -> None:
    import cvxpy as cp

    if objective is not None:
        if not isinstance(objective, cp.Expression):
            raise TypeError(
                f"{name} returned {type(objective).__name__}, not a CVXPY expression. Build it "
                "from CVXPY's functions (cp.abs, cp.sum ...), not NumPy's."
            )
        if objective.size != 1:
            raise ValueError(
                f"{name} returned shape {objective.shape}, not one number. Wrap it in cp.sum."
            )
        if not objective.is_convex():
            raise ValueError(
                f"{name} is not convex by CVXPY's rules (DCP): its curvature is "
                f"{objective.curvature.lower()}. Rewrite it from convex atoms, or use "
                "@sp.concave_penalty for a concave function of |b|."
            )
    for constraint in constraints:
        if not isinstance(constraint, cp.constraints.Constraint):
            raise TypeError(
                f"{name} returned {type(constraint).__name__}, not a CVXPY constraint. Return "
                "comparisons such as cp.sum(b) == 1, or a list of them."
            )
        if not constraint.is_dcp():
            raise ValueError(
                f"{name} is not convex by CVXPY's rules (DCP): {constraint}. Write "
                "convex <= concave, or affine == affine."
            )
    parts = constraints if objective is None else [objective, *constraints]
    if len({variable.id for part in parts for variable in part.variables()}) > 1 and not any(
        type(part).__name__ == "PartialProblem" for part in parts
    ):
        raise ValueError(
            f"{name} creates CVXPY variables of its own, so it has no value at given "
            "coefficients. Write it as a function of its argument alone."
        )


@dataclass(frozen=True, eq=False)
class Opaque(Function):
    """factor * an expression, at a vector that is zero outside `kept`. Its prox calls a solver."""

    expression: Expression
    factor: float = 1.0
    kept: Ints | None = None
    exact = False
    proven = False
    minimum = -np.inf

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

    @property
    def likeness(self) -> "Likeness":
        whole = self.expression.likeness
        return whole if self.kept is None else whole.restrict(self.kept)

    def value(self, v: Floats) -> Floats:
        return np.array([self.factor * self.expression.value(row) for row in self.whole(v)])

    def breaches(self, v: Floats, natural: Floats) -> Floats:
        """Each constraint's violation at one point, against the sizes that it compares."""
        point = self.whole(v)[0]
        amounts = self.expression.violations(point)
        if not amounts.any():
            return amounts
        # A side that is zero at v, as in b >= 0, is sized by moving v a little.
        spread = 1e-3 * self.whole(natural)[0] + np.abs(point)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(point))
        sides = [self.expression.sides(probe) for probe in (point, spread, spread * signs)]
        return amounts / np.maximum(np.max(sides, axis=0), np.finfo(float).tiny)

    def cone_program(self, unit: Floats, weight: float) -> "ConeProgram":
        from spreg.functions.cones import geometric_mean

        expression = self.expression
        if not self.polyhedral and expression.inner_unit is None and expression.power:
            typical = geometric_mean(unit)
            unit, weight = unit / typical, weight * typical**expression.power
        return self.program.scaled(unit, weight * self.factor, expression.inner_unit)

    def parts(self) -> Ints | None:
        if (self.expression.width if self.kept is None else len(self.kept)) <= SMALL:
            return None
        labels = self.likeness.parts
        return labels if 1 < np.bincount(labels).max() <= len(labels) / 10 else None

    def suspects(self, v: Floats, pull: Floats, natural: Floats) -> Ints:
        """The entries that a proximal step must cover: if they hold, so do the others."""
        if len(v) <= SMALL or not self.expression.zero_allowed:
            return np.arange(len(v))
        return self.likeness.suspects(v, pull, natural)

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
