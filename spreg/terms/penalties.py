"""The ℓ1 and ridge penalties, and their sum."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from spreg.arrays import Floats
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.euclidean import Quadratic
from spreg.terms.protocol import Penalty
from spreg.terms.scope import Scope
from spreg.terms.slots import check_number, is_zero


class ColumnWeighted(Penalty):
    """A penalty with a weight for each column: 0 leaves it unpenalised, infinity excludes it."""

    weights: Any = None
    batched: ClassVar[tuple[str, ...]] = ("factor", "lam")

    @property
    def makes_zeros(self) -> bool:  # type: ignore[override]
        return self.weights is not None or not is_zero(vars(self).get("lam"))

    def resolve(self, scope: Scope) -> Self:
        return self if self.weights is None else self.replace(weights=scope.weights(self.weights))

    def excluded(self) -> Any:
        return None if self.weights is None else np.isinf(self.weights)

    @property
    def finite_weights(self) -> Floats | float:
        return 1.0 if self.weights is None else np.where(self.excluded(), 0.0, self.weights)

    def template(self, tex: bool) -> str:
        weighted = r"w \circ {b}" if tex else "w * {b}"
        return super().template(tex).replace("<wb>", "{b}" if self.weights is None else weighted)

    def weighted_l1(self, b: Any) -> Any:
        import cvxpy as cp

        return cp.norm1(b) if self.weights is None else self.finite_weights @ cp.abs(b)


class L1(ColumnWeighted):
    """lam Σ w_j |b_j|: the Lasso's penalty (Tibshirani 1996).

    Args:
        lam: The strength.
        weights: One for each column, or a dict by name (1 where left out). They are not
            normalised. 0 leaves a column unpenalised, and infinity excludes it.
        on: The columns to penalise, by name or position. The default is all.
    """

    text = "{lam} ||<wb>||_1"
    tex = r"{lam}\,\lVert <wb>\rVert_1"

    def __init__(self, lam: Any, weights: Any = None, *, on: Any = None) -> None:
        self.lam, self.weights, self.on = lam, weights, on
        self.check()

    def expression(self, b: Any) -> Any:
        return self.lam * self.weighted_l1(b)

    def functions(self, scope: Scope) -> list[Function]:
        return [Blocks(scope.width, l1=self.lam * self.finite_weights)]


class Ridge(Penalty):
    """lam/2 ‖b‖².

    Args:
        lam: The strength.
        on: The columns to penalise. The default is all.
    """

    text = "{lam}/2 ||{b}||^2"
    tex = r"\frac{{{lam}}}{{2}}\lVert {b}\rVert_2^2"
    batched = ("factor", "lam")
    makes_zeros = False

    def __init__(self, lam: Any, *, on: Any = None) -> None:
        self.lam, self.on = lam, on
        self.check()

    def expression(self, b: Any) -> Any:
        import cvxpy as cp

        return self.lam / 2 * cp.sum_squares(b)

    def functions(self, scope: Scope) -> list[Function]:
        return [Quadratic(scope.width, self.lam)]


class ElasticNet(Penalty):
    """l1 ‖b‖₁ + l2/2 ‖b‖² (Zou and Hastie 2005, without their rescaling).

    Args:
        l1: The strength of the ℓ1 part.
        l2: The strength of the ridge part.
        on: The columns to penalise. The default is all.
    """

    text = "{l1} ||{b}||_1 + {l2}/2 ||{b}||^2"
    tex = r"{l1}\,\lVert {b}\rVert_1 + \frac{{{l2}}}{{2}}\lVert {b}\rVert_2^2"
    batched = ("factor", "l1", "l2")
    tightens: ClassVar[Mapping[str, int]] = {"factor": 1, "l1": 1, "l2": 1}

    def __init__(self, l1: Any, l2: Any, *, on: Any = None) -> None:
        self.l1, self.l2, self.on = l1, l2, on
        self.check()

    @property
    def makes_zeros(self) -> bool:  # type: ignore[override]
        return not is_zero(self.l1)

    def check(self) -> None:
        super().check()
        check_number("ElasticNet's l1", self.l1)
        check_number("ElasticNet's l2", self.l2)

    def expression(self, b: Any) -> Any:
        import cvxpy as cp

        return self.l1 * cp.norm1(b) + self.l2 / 2 * cp.sum_squares(b)

    def functions(self, scope: Scope) -> list[Function]:
        return [Blocks(scope.width, l1=self.l1), Quadratic(scope.width, self.l2)]
