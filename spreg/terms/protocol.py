"""The four kinds of term, as users and the built-in terms subclass them.

Only `expression` is required (for a concave penalty, `value` and `derivative`). Every other
method is optional, and buys speed.
"""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np

from spreg.arrays import Floats
from spreg.data.sample import Sample
from spreg.functions.base import Conic, Function
from spreg.functions.concave import Concave
from spreg.functions.expression import Expression
from spreg.functions.opaque import Opaque
from spreg.functions.rows import SmoothRows, spread
from spreg.functions.supplied import Supplied
from spreg.terms.base import Addend, Term, cannot_add, literal, spell
from spreg.terms.param import Open
from spreg.terms.scope import Scope
from spreg.terms.slots import check_number
from spreg.terms.verify import verify_once

Optional = Callable[..., Any] | None


def weighted_quantile(y: Floats, weights: Floats, q: float) -> float:
    return float(np.quantile(y, q, weights=weights, method="inverted_cdf"))


class Loss(Addend):
    """A loss: the weighted mean over rows of `expression(y, eta)`, where eta = b0 + Xb.

    Optional NumPy methods, each of `(y, eta)` and with one value for each row: `value`,
    `gradient` and `hessian` (derivatives in eta). With `gradient`, the native engine takes it.

    Attributes:
        degree: The power of the residuals' size by which it grows near a perfect fit.
        residual_based: Whether it depends on y - eta alone, so that eta has the units of y.
        spherical: Whether it depends on the length of the residuals alone.
    """

    value: Optional = None
    gradient: Optional = None
    hessian: Optional = None
    degree: ClassVar[int] = 2
    residual_based = False
    spherical: ClassVar[bool] = False

    def expression(self, y: Floats, eta: Any) -> Any:
        """The loss of each row, in CVXPY."""
        raise NotImplementedError(f"{self.name} must define expression(self, y, eta).")

    def total(self, y: Floats, eta: Any, weights: Floats) -> Any:
        """The whole loss in CVXPY, for weights that sum to 1."""
        each = self.expression(y, eta)
        if getattr(each, "shape", None) == y.shape:
            return weights @ each
        if weights.min() != weights.max():
            raise ValueError(
                f"{self.name} returns one total, so sample weights cannot be applied to it. "
                "Return one value for each row: spreg takes their weighted mean."
            )
        return each

    def score(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        """The error on held-out rows, for each row of `eta`: the loss, less that of a perfect fit.

        The latter depends on y alone. Left in, its spread between folds would pass for error.
        """
        least = self.least(y)
        perfect = 0.0 if least is None else least @ weights
        if least is None and not self.residual_based:
            import cvxpy as cp

            saturated = cp.Problem(cp.Minimize(self.total(y, cp.Variable(len(y)), weights)))
            try:
                perfect = np.nan_to_num(saturated.solve(cp.CLARABEL), posinf=0.0, neginf=0.0)
            except cp.SolverError:
                perfect = 0.0
        if self.value is not None:
            return self.value(y, eta) @ weights - perfect
        whole = Expression(lambda x: (self.total(y, x, weights), []), len(y), self.name)
        return np.array([whole.value(row) for row in eta]) - perfect

    def check_response(self, y: Floats) -> None:
        """Raise if y is outside the loss's domain."""

    def baseline(self, y: Floats, weights: Floats) -> float:
        """A constant eta near the best one, from which the intercept is measured."""
        return weighted_quantile(y, weights, 0.5) if self.residual_based else 0.0

    def least(self, y: Floats) -> Floats | None:
        """Each row's smallest possible loss, if known."""
        return None

    def escape(self, y: Floats) -> Floats | None:
        """For each row, the direction of eta (1 or -1) in which its loss falls for ever, else 0."""
        return None

    def mean(self, eta: Floats) -> Floats:
        """The prediction that goes with eta."""
        return eta

    def function(self, sample: Sample, baseline: float) -> Function:
        """The loss as a function of sqrt(w) (eta - y), or of sqrt(w) (eta - baseline)."""
        y, root = sample.y, sample.design.root
        unit = 1.0
        if self.residual_based:
            residuals, y, baseline = root * (y - baseline), np.zeros(len(y)), 0.0
            unit = spread(residuals, root, robust=True) or 1.0

        def build(v: Any) -> Conic:
            import cvxpy as cp

            return self.total(y, cp.multiply(1 / root, v) + baseline, root**2), []

        opaque = Opaque(Expression(build, len(y), self.name, unit * root, root))
        if self.gradient is None:
            return opaque
        smooth = SmoothRows(self, y, root, baseline, unit, opaque)
        verify_once(self, smooth)
        return smooth

    def argument(self, b: str) -> str:
        return "r" if self.residual_based else "y, b0 + Xb"

    def __mul__(self, factor: Any) -> Self:
        raise TypeError(f"{self.name} cannot be scaled. Divide the penalties by {factor} instead.")

    __rmul__ = __mul__


class Scalable(Addend):
    """A term that a non-negative number or a Param can multiply."""

    factor: Any = 1.0
    batched: ClassVar[tuple[str, ...]] = ("factor",)
    tightens: ClassVar[Mapping[str, int]] = {"factor": 1, "lam": 1}
    dual_by_column = True

    @property
    def strength(self) -> Any:
        """What multiplies the term's definition."""
        return self.factor

    def check(self) -> None:
        check_number(f"The multiple of {self.name}", self.factor)
        if "lam" in vars(self):
            check_number(f"{self.name}'s lam", vars(self)["lam"])

    def __mul__(self, factor: Any) -> Self:
        if not isinstance(factor, Real | Open):
            return NotImplemented
        scaled = self.replace(factor=factor * self.factor if "factor" in vars(self) else factor)
        scaled.check()
        return scaled

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Self:
        return self * (1 / divisor)

    def arguments(self) -> dict[str, Any]:
        return {k: v for k, v in super().arguments().items() if k != "factor"}

    def __repr__(self) -> str:
        text = super().__repr__()
        return f"{literal(self.factor)} * {text}" if "factor" in vars(self) else text

    def formula(self, tex: bool = False) -> str:
        text = super().formula(tex)
        return f"{spell(self.factor, tex)} ({text})" if "factor" in vars(self) else text


class OnCoefficients(Term):
    """A convex term that is defined by `expression(b)`."""

    prox: Optional = None
    dual_norm: Optional = None
    conjugate: Optional = None

    def expression(self, b: Any) -> Any:
        raise NotImplementedError(f"{self.name} must define expression(self, b).")

    def conic(self, b: Any) -> Conic:
        """The objective (or None) and the constraints that `expression` amounts to."""
        raise NotImplementedError

    def operator(self, scope: Scope) -> Any:
        """A matrix D if `functions` apply to D b rather than to b."""
        if self.built_in or not isinstance(self, Penalty):
            return None
        reading = self._compiled(scope).reading
        return reading and reading.matrix

    def functions(self, scope: Scope) -> list[Function]:
        """The numeric forms whose sum is `expression`."""
        return [self._from_methods(scope)]

    def definition(self) -> tuple[Any, ...]:
        """What `expression` depends on. Terms that agree in this share one compilation."""
        return (type(self), *self.options().values())

    def _compiled(self, scope: Scope, scale: Floats | None = None) -> Expression:
        def build(b: Any) -> Conic:
            import cvxpy as cp

            return self.conic(b if scale is None else cp.multiply(1 / scale, b))

        def compiled() -> Expression:
            sample = scope.sample
            size = spread(sample.target, np.ones(sample.design.n), robust=True) or 1.0
            unit = size / sample.design.units[scope.where]
            return Expression(build, scope.width, self.name, unit)

        return scope.remember("expression", compiled, *self.definition())

    def _from_methods(self, scope: Scope, scale: Floats | None = None) -> Function:
        expression = self._compiled(scope, scale)
        # This refuses a nonconvex term before any work is done.
        reading, function = expression.reading, Opaque(expression)
        if scale is None and (self.prox or self.dual_norm or self.conjugate):
            function = Supplied(expression, methods=self)
            verify_once(self, function)
        return function if reading is None else reading.function


class Penalty(Scalable, OnCoefficients):
    """A convex penalty, defined by `expression(b)`, which returns a CVXPY scalar.

    Optional NumPy methods:

    - `prox(v, step)`: the minimiser of step * expression(z) + |z - v|² / 2. It frees the fit
      from a conic solver.
    - `dual_norm(s)`, if the penalty is a norm. It gives `lam_max` without a solver.
    - `conjugate(s)`, which `check_term` holds against the expression.

    The proof rests on the expression alone, so a fault in these cannot be certified.
    """

    def conic(self, b: Any) -> Conic:
        return self.expression(b), []

    def excluded(self) -> Any:
        """Flags for the columns that an infinite weight holds at zero, or None."""
        return None


class Constraint(OnCoefficients):
    """A convex constraint, defined by `expression(b)`, which returns CVXPY constraints.

    An optional NumPy `prox(v, step)` is the projection on its set.

    Attributes:
        acts_on: What `expression` takes: the coefficients, the weighted residuals r / sqrt(n),
            or the scores X'r / n.
        user_units: Whether it takes the user's coefficients even when the data are standardised.
    """

    acts_on: ClassVar[Literal["coefficients", "residuals", "scores"]] = "coefficients"
    user_units: ClassVar[bool] = True

    def conic(self, b: Any) -> Conic:
        made = self.expression(b)
        return None, list(made) if isinstance(made, list | tuple) else [made]

    def functions(self, scope: Scope) -> list[Function]:
        return [self._from_methods(scope, scope.scale if self.user_units else None)]

    def multiplier(self, y: Floats, coef: Floats, scale: Floats) -> Any:
        """What `Fit.dual` reports, from a subgradient y of its numeric form at the solution.

        By default, CVXPY's multiplier for each constraint that `expression` returns.
        """
        from spreg.terms.multipliers import cvxpy_multipliers

        if self.user_units:
            return cvxpy_multipliers(self.conic, coef, y * scale)
        return cvxpy_multipliers(self.conic, coef * scale, y)

    def settle(self, coef: Floats) -> Floats:
        """The user's coefficients, rid of any rounding that would break the constraint."""
        return coef

    def __add__(self, other: Any) -> Any:
        raise cannot_add(self)


class ConcavePenalty(Scalable):
    """Σ P(|b_j|) for a concave, non-decreasing P with P(0) = 0, by local linear approximation.

    Define `value(t)` and `derivative(t)` for arrays t >= 0. With a `groups` slot, a group of size
    s costs s P(|b_G| / sqrt(s)), which for SCAD and MCP is P(|b_G|) at lam sqrt(s).
    """

    groups: Any = None

    def value(self, t: Floats) -> Floats:
        raise NotImplementedError(f"{self.name} must define value(self, t).")

    def derivative(self, t: Floats) -> Floats:
        raise NotImplementedError(f"{self.name} must define derivative(self, t).")

    def concavity(self, t: Floats) -> Floats:
        """-P''(t), on the more concave side of any knot. By default, from differences."""
        step = 1e-6 * np.where(t > 0, t, t.max(initial=0.0) or 1.0)
        here = self.derivative(t)
        before, after = self.derivative(np.maximum(t - step, 0.0)), self.derivative(t + step)
        return np.maximum(before - here, here - after) / step

    def function(self, scope: Scope) -> Concave:
        groups = None
        if self.groups is not None:
            groups = scope.groups(None if self.groups is True else self.groups)
        verify_once(self, None)
        return Concave.over(self, scope.columns, scope.sample.design.p, groups)
