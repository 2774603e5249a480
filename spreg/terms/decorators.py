"""New terms from plain functions."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from spreg.arrays import Floats
from spreg.store.pickling import storable
from spreg.terms.base import Term, spell
from spreg.terms.protocol import ConcavePenalty, Constraint, Loss, Penalty
from spreg.terms.slots import Listed

Plain = Callable[..., Any]


@storable
class Recipe:
    """A user's functions. They pickle by value, so terms from a notebook reach other processes."""

    def __init__(self, functions: Mapping[str, Plain | None], leading: int) -> None:
        self.functions = {role: f for role, f in functions.items() if f is not None}
        self.main, self.leading = self.functions["main"], leading
        self.name = getattr(self.main, "__name__", type(self.main).__name__)

    def options(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """The arguments after the leading ones, by name and with their defaults."""
        signature = inspect.signature(self.main)
        try:
            bound = signature.bind(*[None] * self.leading, *arguments, **named)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}.") from None
        bound.apply_defaults()
        options: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[self.leading :]:
            keywords = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            options.update(value if keywords else {name: value})
        return options

    def __deepcopy__(self, memo: Any) -> "Recipe":
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and (self is other or self._marks == other._marks)

    def __hash__(self) -> int:
        return id(self)

    @property
    def _marks(self) -> Any:
        """What tells functions apart and survives pickling."""
        code = getattr(self.main, "__code__", None)
        cells = [repr(cell.cell_contents) for cell in getattr(self.main, "__closure__", None) or ()]
        return self.name, sorted(self.functions), _body(code), cells


def _body(code: Any) -> Any:
    """What some code does, wherever it was written. A constant in it comes back as it is."""
    if not inspect.iscode(code):
        return code
    return code.co_code, code.co_names, [_body(constant) for constant in code.co_consts]


def _method(role: str) -> Any:
    """An optional method that exists if the recipe has a function for it."""
    return property(lambda self: self._call(role) if role in self._recipe.functions else None)


class FromRecipe(Term):
    _recipe: Recipe
    _options: dict[str, Any]
    built_in = False

    def __init__(self, recipe: Recipe, options: dict[str, Any], **slots: Any) -> None:
        self._recipe, self._options = recipe, options
        for slot, value in slots.items():
            setattr(self, slot, value)
        self.check()

    @property
    def name(self) -> str:
        return self._recipe.name

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), **self._options}

    def options(self) -> dict[str, Any]:
        return self._options

    def definition(self) -> tuple[Any, ...]:
        return (self._recipe, *self._options.values())

    def _call(self, role: str) -> Plain:
        # Lists were stored as tuples, to be immutable; CVXPY and NumPy index with lists.
        options = {name: _thawed(value) for name, value in self._options.items()}
        return functools.partial(self._recipe.functions[role], **options)


class WithStrength(FromRecipe):
    lam: Any
    factor: Any

    @property
    def strength(self) -> Any:
        return self.factor * self.lam

    def template(self, tex: bool) -> str:
        shown = [f"{spell(k, tex)}={spell(v, tex)}" for k, v in self._options.items()]
        parts = (spell(self.name, tex), "".join(f", {option}" for option in shown))
        name, options = (part.replace("{", "{{").replace("}", "}}") for part in parts)
        return ("{lam}\\," if tex else "{lam} ") + name + "({b}" + options + ")"


class UserPenalty(WithStrength, Penalty):
    prox, dual_norm, conjugate = _method("prox"), _method("dual_norm"), _method("conjugate")

    def expression(self, b: Any) -> Any:
        return self._call("main")(b)


class UserConstraint(FromRecipe, Constraint):
    prox = _method("prox")

    def expression(self, b: Any) -> Any:
        return self._call("main")(b)


class UserLoss(FromRecipe, Loss):
    gradient, hessian = _method("gradient"), _method("hessian")

    @property
    def residual_based(self) -> bool:  # type: ignore[override]
        return self._recipe.leading == 1

    def expression(self, y: Floats, eta: Any) -> Any:
        return self._call("main")(y, eta)

    def _call(self, role: str) -> Plain:
        """The user's function, as one of (y, eta) even if it was written for r = y - eta."""
        function = super()._call(role)
        if not self.residual_based:
            return function
        if role == "gradient":
            return lambda y, eta: -1.0 * function(y - eta)
        return lambda y, eta: function(y - eta)


class UserConcavePenalty(WithStrength, ConcavePenalty):
    batched: ClassVar[tuple[str, ...]] = ("factor", "lam")

    def value(self, t: Floats) -> Floats:
        return self._pair(t)[0] - self._pair(np.zeros(1))[0][0]

    def derivative(self, t: Floats) -> Floats:
        return self._pair(t)[1]

    def _pair(self, t: Floats) -> tuple[Floats, Floats]:
        made = self._call("main")(t)
        if "derivative" in self._recipe.functions:
            made = (made, self._call("derivative")(t))
        if not isinstance(made, tuple) or len(made) != 2:
            raise TypeError(
                f"{self.name} must return (value, derivative), or be given derivative= in "
                "@sp.concave_penalty."
            )
        return np.zeros_like(t) + made[0], np.zeros_like(t) + made[1]


def penalty(
    function: Plain | None = None,
    *,
    prox: Plain | None = None,
    dual_norm: Plain | None = None,
    conjugate: Plain | None = None,
) -> Plain:
    """Make a penalty from `function(b, **options)`, which returns a convex CVXPY scalar.

    The result is called as `name(lam, **options, on=None)`, and stands for lam times the function.

    Args:
        prox: `prox(v, step, **options)`, the minimiser of step * function(z) + |z - v|² / 2, in
            NumPy. With it, the fit needs no conic solver.
        dual_norm: `dual_norm(s, **options)`, if the function is a norm: it gives `lam_max`
            without a solver.
        conjugate: `conjugate(s, **options)`, the convex conjugate, which is held against the
            function. The proof never rests on any of the three.
    """
    methods = {"prox": prox, "dual_norm": dual_norm, "conjugate": conjugate}
    if function is None:
        return functools.partial(penalty, **methods)
    recipe = Recipe({"main": function, **methods}, 1)

    def make(lam: Any, *arguments: Any, on: Any = None, **named: Any) -> Penalty:
        return UserPenalty(recipe, recipe.options(arguments, named), lam=lam, on=on)

    return _named_like(function, make)


def constraint(function: Plain | None = None, *, prox: Plain | None = None) -> Plain:
    """Make a constraint from `function(b, **options)`, which returns CVXPY constraints.

    The result is called as `name(**options, on=None)`. `b` is always in the user's units.

    Args:
        prox: `prox(v, step, **options)`, the projection of v on the set, in NumPy.
    """
    if function is None:
        return functools.partial(constraint, prox=prox)
    recipe = Recipe({"main": function, "prox": prox}, 1)

    def make(*arguments: Any, on: Any = None, **named: Any) -> Constraint:
        return UserConstraint(recipe, recipe.options(arguments, named), on=on)

    return _named_like(function, make)


def loss(
    function: Plain | None = None, *, gradient: Plain | None = None, hessian: Plain | None = None
) -> Plain:
    """Make a loss from a function that returns, in CVXPY, one convex value for each row.

    If its first parameter is called `y`, it is `function(y, eta, **options)` with eta = b0 + Xb;
    otherwise it is `function(r, **options)` of the residuals. The loss is the weighted mean of
    the values; a scalar is taken as the whole loss. The result is called as `name(**options)`.

    Args:
        gradient: The derivative in eta (or r) for each row, in NumPy, with the same arguments.
            With it, the native engine takes the loss.
        hessian: The second derivative likewise. The default is from differences.
    """
    if function is None:
        return functools.partial(loss, gradient=gradient, hessian=hessian)
    leading = 2 if next(iter(inspect.signature(function).parameters), None) == "y" else 1
    recipe = Recipe({"main": function, "gradient": gradient, "hessian": hessian}, leading)

    def make(*arguments: Any, **named: Any) -> Loss:
        return UserLoss(recipe, recipe.options(arguments, named))

    return _named_like(function, make)


def concave_penalty(function: Plain | None = None, *, derivative: Plain | None = None) -> Plain:
    """Make a penalty lam Σ P(|b_j|) from `function(t, **options)`, in NumPy, for arrays t >= 0.

    It returns the pair (P(t), P'(t)); P must be concave and non-decreasing, with a finite slope
    at 0. The result is called as `name(lam, **options, groups=None, on=None)`.

    Args:
        derivative: `derivative(t, **options)`. If given, the function returns P(t) alone.
    """
    if function is None:
        return functools.partial(concave_penalty, derivative=derivative)
    recipe = Recipe({"main": function, "derivative": derivative}, 1)

    def make(
        lam: Any, *arguments: Any, groups: Any = None, on: Any = None, **named: Any
    ) -> ConcavePenalty:
        options = recipe.options(arguments, named)
        return UserConcavePenalty(recipe, options, lam=lam, groups=groups, on=on)

    return _named_like(function, make)


def _named_like(function: Plain, make: Plain) -> Plain:
    functools.update_wrapper(make, function)
    # Without this, help() would show the signature of the function, not that of the call.
    del make.__wrapped__  # type: ignore[attr-defined]
    return make


def _thawed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _thawed(item) for key, item in value.items()}
    return [_thawed(item) for item in value] if isinstance(value, Listed) else value
