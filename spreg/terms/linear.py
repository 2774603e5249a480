"""Bounds and linear constraints on the coefficients, always in the user's units."""

from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from spreg.arrays import Floats
from spreg.data.matrices import as_floats, is_pandas
from spreg.errors import InfeasibleError
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.terms.protocol import Constraint
from spreg.terms.scope import Scope
from spreg.terms.slots import is_zero


class Box(Constraint):
    """lower <= coef <= upper.

    Its dual has two rows, the non-negative multipliers of the lower and of the upper bounds.

    Args:
        lower: A number, one for each column, or a dict by name. None or left out is unbounded.
        upper: Likewise.
        on: The columns to bound. The default is all.
    """

    dual_by_column = True

    def __init__(self, lower: Any = None, upper: Any = None, *, on: Any = None) -> None:
        self.lower, self.upper, self.on = lower, upper, on

    @property
    def makes_zeros(self) -> bool:  # type: ignore[override]
        bounds = (bound for bound in (self.lower, self.upper) if bound is not None)
        return any(is_zero(bound) or not isinstance(bound, Real) for bound in bounds)

    def template(self, tex: bool) -> str:
        sides = [f"{{{slot}}}" for slot in ("lower", "upper")]
        shown = [sides[0]] * (self.lower is not None) + ["{b}"]
        return (r" \le " if tex else " <= ").join(shown + [sides[1]] * (self.upper is not None))

    def resolve(self, scope: Scope) -> Self:
        lower = scope.per_column("lower", self.lower, -np.inf)
        upper = scope.per_column("upper", self.upper, np.inf)
        empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
        if empty.any():
            j = empty.argmax()
            raise InfeasibleError(
                f"Box leaves column {scope.name_of(j)!r} no room: its lower bound is {lower[j]:g} "
                f"and its upper bound {upper[j]:g}. Swap or widen them.",
                (self,),
            )
        return self.replace(lower=lower, upper=upper)

    def expression(self, b: Any) -> list[Any]:
        below, above = (np.flatnonzero(np.isfinite(bound)) for bound in (self.lower, self.upper))
        lower = [b[below] >= self.lower[below]] if below.size else []
        return lower + ([b[above] <= self.upper[above]] if above.size else [])

    def functions(self, scope: Scope) -> list[Function]:
        scale = 1.0 if scope.scale is None else scope.scale
        return [Blocks(scope.width, lower=self.lower * scale, upper=self.upper * scale)]

    def multiplier(self, y: Floats, coef: Floats, scale: Floats) -> Floats:
        return np.maximum([-y * scale, y * scale], 0.0) + 0.0

    def settle(self, coef: Floats) -> Floats:
        """Put back on its bound a coefficient that the change of units moved by a rounding."""
        for bound in (self.lower, self.upper):
            coef = np.where(np.abs(coef - bound) <= 1e-15 * np.abs(coef), bound, coef)
        return coef


class NonNegative(Constraint):
    """coef >= 0. Its dual is one non-negative multiplier for each column.

    Args:
        on: The columns to constrain. The default is all.
    """

    text = "{b} >= 0"
    tex = r"{b} \ge 0"
    dual_by_column = True

    def __init__(self, *, on: Any = None) -> None:
        self.on = on

    def expression(self, b: Any) -> list[Any]:
        return [b >= 0]

    def functions(self, scope: Scope) -> list[Function]:
        return [Blocks(scope.width, lower=0.0)]

    def multiplier(self, y: Floats, coef: Floats, scale: Floats) -> Floats:
        return np.maximum(-y * scale, 0.0) + 0.0


class Linear(Constraint):
    """Rows of A coef, held to b. The dual is the multiplier nu of + nu'(A coef - b)."""

    makes_zeros = False

    def __init__(self, A: Any, b: Any, *, on: Any = None) -> None:
        self.A, self.b, self.on = A, b, on

    def resolve(self, scope: Scope) -> Self:
        labelled = all(is_pandas(side, "Series", "DataFrame") for side in (self.A, self.b))
        if labelled and self.A.ndim == 2 and not self.A.index.equals(self.b.index):
            raise ValueError(
                f"{self.name}: the indexes of A and b differ, so their rows may not match. Align "
                "them (b.loc[A.index]), or pass b.to_numpy() to match rows by position."
            )
        A = scope.matrix("A", self.A)
        b = as_floats(self.b, f"{self.name}(b=)").reshape(-1)
        if len(b) not in (1, A.shape[0]):
            raise ValueError(
                f"{self.name}: A has {A.shape[0]} rows, but b has {len(b)} entries. Give one "
                "entry for each row."
            )
        if not np.isfinite(b).all():
            raise ValueError(f"{self.name}(b=) holds NaN or inf. Give finite numbers.")
        return self.replace(A=A, b=np.broadcast_to(b, A.shape[0]))

    def operator(self, scope: Scope) -> Any:
        if scope.scale is None:
            return self.A
        return self.A @ sparse.diags_array(1 / scope.scale)

    def multiplier(self, y: Floats, coef: Floats, scale: Floats) -> Floats:
        return y


class LinearEq(Linear):
    """A coef = b.

    Args:
        A: A vector or matrix (dense or sparse), a dict from column name to number, a list of
            such dicts, or a table with named columns.
        b: A number, or one for each row of A. A Series must have the index of a table A.
        on: The columns that A multiplies. The default is all.
    """

    text = "A {b} = {rhs}"
    tex = r"A\,{b} = {rhs}"

    def expression(self, b: Any) -> list[Any]:
        return [self.A @ b == self.b]

    def functions(self, scope: Scope) -> list[Function]:
        return [Blocks(len(self.b), lower=self.b, upper=self.b)]


class LinearIneq(Linear):
    """A coef <= b, with arguments as for `LinearEq`."""

    text = "A {b} <= {rhs}"
    tex = r"A\,{b} \le {rhs}"

    def expression(self, b: Any) -> list[Any]:
        return [self.A @ b <= self.b]

    def functions(self, scope: Scope) -> list[Function]:
        return [Blocks(len(self.b), upper=self.b)]
