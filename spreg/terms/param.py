"""Named numbers that are left open until a model is bound, traced along a path or tuned."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from spreg.store.pickling import storable

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}


def _operation(symbol: str, reflected: bool = False) -> Callable[["Open", Any], "Open"]:
    def apply(self: "Open", other: Any) -> "Open":
        if isinstance(other, list | tuple | np.ndarray):
            other = np.array(other, dtype=np.float64)
        elif not isinstance(other, Open | Real):
            return NotImplemented
        return Arithmetic(symbol, other, self) if reflected else Arithmetic(symbol, self, other)

    return apply


@storable
class Open:
    """A `Param`, or arithmetic on some."""

    # Makes NumPy hand `array * param` over, instead of building an array of objects.
    __array_ufunc__ = None
    __add__, __radd__ = _operation("+"), _operation("+", True)
    __sub__, __rsub__ = _operation("-"), _operation("-", True)
    __mul__, __rmul__ = _operation("*"), _operation("*", True)
    __truediv__, __rtruediv__ = _operation("/"), _operation("/", True)
    __pow__, __rpow__ = _operation("**"), _operation("**", True)

    def __neg__(self) -> "Open":
        return Arithmetic("*", -1, self)


@dataclass(frozen=True, repr=False)
class Param(Open):
    """A number to be given later, in any numeric slot of a term: `L1(0.5 * Param("lam"))`.

    Params of the same name are the same number. `Model.bind`, `Model.path` and `tune` set it.
    """

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"Param takes a name, as in Param('lam'), not {self.name!r}.")

    def __repr__(self) -> str:
        return f"Param({self.name!r})"

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, repr=False)
class Arithmetic(Open):
    symbol: str
    left: Any
    right: Any

    def __repr__(self) -> str:
        return f"({self.left!r} {self.symbol} {self.right!r})"

    def __str__(self) -> str:
        return f"({show(self.left)} {self.symbol} {show(self.right)})"


def names_in(value: Any) -> tuple[str, ...]:
    """The names of the Params in a slot, in order of appearance, with repeats."""
    if isinstance(value, Param):
        return (value.name,)
    if isinstance(value, Arithmetic):
        return names_in(value.left) + names_in(value.right)
    if isinstance(value, tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return tuple(n for item in items if isinstance(item, _NESTED) for n in names_in(item))
    return ()


def substitute(value: Any, values: Mapping[str, Any]) -> Any:
    """A slot with some of its Params set. One without Params comes back as the same object."""
    if isinstance(value, Param):
        return values.get(value.name, value)
    if not names_in(value):
        return value
    if isinstance(value, Arithmetic):
        left, right = substitute(value.left, values), substitute(value.right, values)
        return OPERATIONS[value.symbol](left, right)
    if isinstance(value, dict):
        return {key: substitute(item, values) for key, item in value.items()}
    return type(value)(substitute(item, values) for item in value)


def show(value: Any) -> str:
    """A slot in a few characters."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return f"{float(value):.6g}"
    if isinstance(value, Open | str | bool) or value is None:
        return str(value)
    if isinstance(value, dict):
        shown = [f"{key}: {show(item)}" for key, item in list(value.items())[:4]]
        return "{" + ", ".join(shown + ["..."] * (len(value) > 4)) + "}"
    if isinstance(value, tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return "[" + ", ".join([*map(show, value[:4]), *["..."] * (len(value) > 4)]) + "]"
    if hasattr(value, "shape"):
        return f"<{' x '.join(map(str, value.shape))}>"
    return repr(value)


_NESTED = (Open, tuple, dict)
