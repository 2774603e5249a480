"""ℓ1 penalties on linear combinations of the coefficients."""

from typing import Any, Self

from scipy import sparse

from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.terms.protocol import Penalty
from spreg.terms.scope import Scope


class GeneralizedL1(Penalty):
    """lam ‖D b‖₁, for trend filtering and graphs (Tibshirani and Taylor 2011).

    Where a row of D is a plain difference that the fit sets to zero, the two coefficients are
    exactly equal.

    Args:
        lam: The strength.
        D: A matrix, in any form that `LinearEq` takes.
        on: The columns that D multiplies. The default is all.
    """

    text = "{lam} ||D {b}||_1"
    tex = r"{lam}\,\lVert D\,{b}\rVert_1"
    makes_zeros = False

    def __init__(self, lam: Any, D: Any, *, on: Any = None) -> None:
        self.lam, self.D, self.on = lam, D, on
        self.check()

    def resolve(self, scope: Scope) -> Self:
        D = scope.matrix("D", self.D)
        return self.replace(D=scope.remember("sparse D", lambda: sparse.csr_array(D), D))

    def expression(self, b: Any) -> Any:
        import cvxpy as cp

        return self.lam * cp.norm1(self.D @ b) if self.D.shape[0] else cp.Constant(0.0)

    def operator(self, scope: Scope) -> Any:
        return self.D

    def functions(self, scope: Scope) -> list[Function]:
        return [Blocks(self.D.shape[0], l1=self.lam)]


class Fused(GeneralizedL1):
    """lam Σ |b_(j+1) - b_j|. Add `L1` for the sparse fused Lasso (Tibshirani and others 2005).

    Args:
        lam: The strength.
        on: The columns to fuse, in order. The default is all.
    """

    text = "{lam} ||diff({b})||_1"
    tex = r"{lam}\,\lVert\Delta {b}\rVert_1"

    def __init__(self, lam: Any, *, on: Any = None) -> None:
        self.lam, self.on = lam, on
        self.check()

    def resolve(self, scope: Scope) -> Self:
        def differences() -> sparse.csr_array:
            identity = sparse.eye_array(scope.width, format="csr")
            return identity[1:] - identity[:-1]

        return self.replace(D=scope.remember("differences", differences))
