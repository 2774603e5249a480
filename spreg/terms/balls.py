"""Constraints that bound a norm: of the coefficients, of the residuals, or of the scores."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from spreg.arrays import Floats
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.euclidean import Ball
from spreg.functions.l1_ball import L1Bound
from spreg.terms.penalties import L1
from spreg.terms.protocol import Constraint
from spreg.terms.scope import Scope
from spreg.terms.slots import check_number


class L1Ball(Constraint):
    """‖b‖₁ <= radius. Its dual is the `lam` at which an `L1` penalty gives the same fit.

    Args:
        radius: The bound; on the standardised coefficients if the data are standardised.
        on: The columns to constrain. The default is all.
    """

    text = "||{b}||_1 <= {radius}"
    tex = r"\lVert {b}\rVert_1 \le {radius}"
    user_units = False
    tightens: ClassVar[Mapping[str, int]] = {"radius": -1}

    def __init__(self, radius: Any, *, on: Any = None) -> None:
        self.radius, self.on = radius, on
        self.check()

    def check(self) -> None:
        check_number("L1Ball's radius", self.radius)

    def expression(self, b: Any) -> list[Any]:
        import cvxpy as cp

        return [cp.norm1(b) <= self.radius]

    def as_penalty(self, lam: Any) -> L1:
        """The penalty whose level the ball bounds."""
        return L1(lam, on=self.on)

    def measure(self, b: Floats) -> float:
        return float(np.abs(b).sum())

    def functions(self, scope: Scope) -> list[Function]:
        return [L1Bound(self.radius)]

    def multiplier(self, y: Floats, coef: Floats, scale: Floats) -> float:
        return float(np.abs(y).max())


class ResidualBall(Constraint):
    """‖r‖ / √n <= radius. With `L1` and no loss, radius 0 is basis pursuit.

    Its dual is the non-negative multiplier of ‖r‖ / √n - radius.

    Args:
        radius: The bound on the root mean square residual.
    """

    text = "||r||/sqrt(n) <= {radius}"
    tex = r"\lVert r\rVert_2/\sqrt{{n}} \le {radius}"
    acts_on = "residuals"
    makes_zeros = False
    tightens: ClassVar[Mapping[str, int]] = {"radius": 1}

    def __init__(self, radius: Any) -> None:
        self.radius = radius
        self.check()

    def check(self) -> None:
        check_number("ResidualBall's radius", self.radius)

    def expression(self, b: Any) -> list[Any]:
        import cvxpy as cp

        return [cp.norm2(b) <= self.radius if self.radius else b == 0]

    def functions(self, scope: Scope) -> list[Function]:
        return [Ball(self.radius)]

    def multiplier(self, y: Floats, coef: Floats, scale: Floats) -> float:
        return float(np.linalg.norm(y))


class ScoreTube(Constraint):
    """‖X'r / n‖∞ <= lam. With `L1(1)` and no loss, the Dantzig selector (Candès and Tao 2007).

    With an intercept the columns are centred. Its dual has one value for each column, with the
    sign of that column's score.

    Args:
        lam: The half-width of the tube.
        on: The columns whose scores are bounded. The default is all.
    """

    text = "||X'r/n||_inf <= {lam}"
    tex = r"\lVert X^\top r/n\rVert_\infty \le {lam}"
    acts_on = "scores"
    makes_zeros = False
    dual_by_column = True
    tightens: ClassVar[Mapping[str, int]] = {"lam": 1}

    def __init__(self, lam: Any, *, on: Any = None) -> None:
        self.lam, self.on = lam, on
        self.check()

    def check(self) -> None:
        check_number("ScoreTube's lam", self.lam)

    def template(self, tex: bool) -> str:
        text = super().template(tex)
        return text if self.on is None else text.replace("X", "X_{{{on}}}" if tex else "X{on}")

    def expression(self, b: Any) -> list[Any]:
        # Not norm_inf: for HiGHS, CVXPY 1.10 derives wrong bounds for it and solves lam = 0.
        return [b <= self.lam, -b <= self.lam]

    def functions(self, scope: Scope) -> list[Function]:
        return [Blocks(scope.width, lower=-float(self.lam), upper=float(self.lam))]

    def multiplier(self, y: Floats, coef: Floats, scale: Floats) -> Floats:
        return y
