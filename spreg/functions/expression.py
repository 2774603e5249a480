"""A term's CVXPY definition: its values, its constraints, and the forms that it is read into."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.functions.base import Conic, ratio
from spreg.tolerances import SEMIDEFINITE

if TYPE_CHECKING:
    from spreg.functions.cones import ConeProgram
    from spreg.functions.entrywise import Entrywise
    from spreg.functions.reading import Reading


class Expression:
    """A term's CVXPY definition, built on first use. It holds a variable, so one fit owns it.

    Args:
        build: From a variable to the objective (or None) and the constraints.
        name: The term, for messages.
        unit: The typical size of its argument's entries.
        divisor: What it divides its argument by, before anything else.
    """

    def __init__(
        self,
        build: Callable[[Any], Conic],
        width: int,
        name: str,
        unit: Floats | float = 1.0,
        divisor: Floats | float = 1.0,
    ) -> None:
        self.build, self.width, self.name, self.divisor = build, width, name, divisor
        self.unit = unit + np.zeros(width)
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
    def conditions(self) -> list[Any]:
        """The constraints, and the limits of its atoms' domains that do not hold by sign alone."""
        import cvxpy as cp

        _, objective, constraints = self.parts
        sides = [side for c in constraints for side in c.args] + [objective] * (
            objective is not None
        )
        limits = [limit for side in sides for limit in side.domain]
        inequality = cp.constraints.Inequality
        return constraints + [
            c for c in limits if not (type(c) is inequality and c.expr.is_nonpos())
        ]

    @cached_property
    def entrywise(self) -> "Entrywise | None":
        from spreg.functions.entrywise import Entrywise

        return None if self.conditions else Entrywise.read(self.parts[1], self.unit)

    @cached_property
    def reading(self) -> "Reading | None":
        from spreg.functions.reading import read

        variable, objective, _ = self.parts
        return None if objective is None else read(variable, objective)

    @cached_property
    def components(self) -> Ints:
        """A label for each entry, shared by those that the cone programme links."""
        return self.program.components(np.arange(len(self.program.q)))[: self.width]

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
        """How far v breaks each entry of each of the `conditions`."""
        if not self.conditions:
            return np.zeros(0)
        self.parts[0].value = np.nan_to_num(v)
        with np.errstate(all="ignore"):
            parts = [np.abs(np.ravel(constraint.residual)) for constraint in self.conditions]
        return np.nan_to_num(np.concatenate(parts), nan=np.inf)

    def relative_violations(self, v: Floats, terms: Floats) -> Floats:
        """`violations`, each over how much it rises when v moves by the size of its `terms`."""
        amounts = self.violations(v)
        if not amounts.any():
            return amounts
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (3, len(v)))
        moves = 1e-6 * np.vstack([np.sign(v), signs]) * terms
        with np.errstate(invalid="ignore"):
            rises = np.max([self.violations(v + move) for move in (*moves, *-moves)], 0) - amounts
        return ratio(amounts, np.maximum(1e6 * np.nan_to_num(rises, posinf=0.0), amounts))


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
    nodes = list(_nodes(parts))
    if any(map(_is_discrete, nodes)):
        raise ValueError(
            f"{name} is not convex: it allows only separate values (cp.FiniteSet, or an integer or "
            "boolean variable). Allow the whole interval between them."
        )
    if not all(map(_is_semidefinite, _declared_semidefinite(nodes))):
        raise ValueError(
            f"{name} is not convex: a matrix that it declares semidefinite (psd_wrap, nsd_wrap or "
            "assume_PSD) has an eigenvalue of the wrong sign. Clip such eigenvalues to 0."
        )
    if len({variable.id for part in parts for variable in part.variables()}) > 1 and not any(
        type(part).__name__ == "PartialProblem" for part in parts
    ):
        raise ValueError(
            f"{name} creates CVXPY variables of its own, so it has no value at given "
            "coefficients. Write it as a function of its argument alone."
        )


def _nodes(parts: list[Any]) -> Iterator[Any]:
    """Every node of some expressions and constraints, and of any problems within them."""
    for part in parts:
        if isinstance(part, list):
            yield from _nodes(part)
        else:
            yield part
            yield from _nodes(part.args)


def _is_discrete(node: Any) -> bool:
    """CVXPY's rules pass these, and leave them to a mixed-integer solver."""
    import cvxpy as cp

    if isinstance(node, cp.Variable):
        return bool(node.attributes["integer"] or node.attributes["boolean"])
    return isinstance(node, cp.FiniteSet)


def _declared_semidefinite(nodes: list[Any]) -> Iterator[Any]:
    """The constant matrices that CVXPY takes on trust to be positive semidefinite."""
    from cvxpy.atoms.affine.wraps import nsd_wrap, psd_wrap

    for node in nodes:
        if isinstance(node, psd_wrap | nsd_wrap) and node.is_constant():
            yield node.value if isinstance(node, psd_wrap) else -node.value


def _is_semidefinite(matrix: Any) -> bool:
    """Whether elimination on the diagonal meets only positive pivots, in any units."""
    from scipy.sparse.linalg import splu

    matrix = sparse.csc_array(matrix + matrix.T, dtype=np.float64)
    used = np.flatnonzero(abs(matrix).sum(axis=0))
    matrix = matrix[:, used][used]
    if not used.size or matrix.diagonal().min() <= 0:
        return not used.size
    shifted = sparse.csc_array(
        matrix + sparse.diags_array(SEMIDEFINITE * len(used) * matrix.diagonal())
    )
    try:
        factor = splu(shifted, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    return bool(np.array_equal(factor.perm_r, factor.perm_c) and factor.U.diagonal().min() > 0)
