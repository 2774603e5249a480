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


class Expression:
    """A term's CVXPY definition, built on first use. It holds a variable, so one fit owns it.

    Args:
        build: From a variable to the objective (or None) and the constraints.
        name: The term, for messages.
    """

    def __init__(self, build: Callable[[Any], Conic], width: int, name: str) -> None:
        self.build, self.width, self.name = build, width, name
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
    def zero_allowed(self) -> bool:
        zero = np.zeros(self.width)
        return np.isfinite(self.value(zero)) and not self.violations(zero).any()

    def value(self, v: Floats) -> float:
        variable, objective, _ = self.parts
        if objective is None:
            return 0.0
        variable.value = v
        with np.errstate(all="ignore"):
            return float(np.reshape(objective.value, ()))

    def violations(self, v: Floats) -> Floats:
        """How far v breaks each entry of each constraint."""
        variable, _, constraints = self.parts
        variable.value = v
        with np.errstate(all="ignore"):
            parts = [np.ravel(constraint.residual) for constraint in constraints]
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

    def nearest_subgradient(
        self, v: Floats, y: Floats, unit: Floats, weight: float
    ) -> tuple[Floats, Floats]:
        """A point near v and a subgradient there near y, from one long proximal-gradient step.

        A long step divides the solver's error in the point by its length.
        """
        step = 100.0
        program = self.program.scaled(unit, weight * self.factor)
        z = program.prox(v[0] / unit, weight * unit * y[0], step) * unit
        return z[None], y + (v - z) / (step * weight * unit**2)

    def restrict(self, kept: Ints) -> "Opaque":
        return replace(self, kept=kept if self.kept is None else self.kept[kept])

    def times(self, factor: Any) -> "Opaque":
        return replace(self, factor=self.factor * factor)

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        return self.program.scaled(unit, weight * self.factor).conic(x)

    def whole(self, v: Floats) -> Floats:
        if self.kept is None:
            return v
        result = np.zeros((len(v), self.expression.width))
        result[:, self.kept] = v
        return result
