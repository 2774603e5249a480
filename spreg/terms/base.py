"""What all terms share: immutable slots, Params, equality, printing and sums."""

import copy
import re
from abc import ABCMeta
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from spreg.store.pickling import storable
from spreg.terms.param import Open, names_in, show, substitute
from spreg.terms.scope import Scope
from spreg.terms.slots import frozen, same

TEX_ESCAPES = {"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}", "<": r"\lt{}", ">": r"\gt{}"}


class Sealing(ABCMeta):
    """Seals each term when its `__init__` returns, so that subclasses need do nothing."""

    def __call__(cls, *arguments: Any, **named: Any) -> Any:
        term = super().__call__(*arguments, **named)
        vars(term)["_sealed"] = True
        return term


@storable
class Term(metaclass=Sealing):
    """A loss, penalty or constraint. Its attributes are its slots, which only `__init__` can set.

    Attributes:
        on: The columns that it acts on, by name or position; None for all.
        text: A template of its formula, in which `{b}` and `{slot}` are filled in.
        tex: The same in LaTeX.
        batched: Slots that its numeric form accepts as a column of values, one for each fit.
        makes_zeros: False if it is known to hold no coefficient at zero.
        tightens: For each slot that sets how much it regularises, 1 if a larger value
            regularises more and -1 if less. A path over such a slot has an automatic grid.
        dual_by_column: Whether its dual has one value for each column.
    """

    on: Any = None
    text: ClassVar[str] = ""
    tex: ClassVar[str] = ""
    batched: ClassVar[tuple[str, ...]] = ()
    tightens: ClassVar[Mapping[str, int]] = {}
    makes_zeros: ClassVar[bool] = True
    dual_by_column: ClassVar[bool] = False
    # Makes NumPy hand `np.float64(2) * term` over.
    __array_ufunc__ = None

    def __setattr__(self, slot: str, value: Any) -> None:
        if "_sealed" in vars(self):
            raise AttributeError(f"{self.name} is immutable. Make a new term, or use a Param.")
        vars(self)[slot] = frozen(value)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def built_in(self) -> bool:
        """Whether all its code is spreg's, whose methods the test suite has already checked."""
        return type(self).__module__.startswith("spreg.")

    @property
    def params(self) -> tuple[str, ...]:
        """The names of its unbound Params."""
        return tuple(dict.fromkeys(names_in(vars(self))))

    def check(self) -> None:
        """Raise if a slot is out of range. Called again whenever a Param is bound."""

    def bind(self, **values: float) -> Self:
        """The term with some of its Params set."""
        bound = self.substituted(values)
        bound.check()
        return bound

    def substituted(self, values: Mapping[str, Any]) -> Self:
        """`bind` without its checks, so that a slot in `batched` can take a column of values."""
        slots = substitute(vars(self), values)
        return self if slots is vars(self) else self.replace(**slots)

    def replace(self, **slots: Any) -> Self:
        """A copy with other values in some slots."""
        changed = copy.copy(self)
        vars(changed).update(slots)
        return changed

    def row(self, i: int) -> Self:
        """One of the terms that a column of values stands for."""
        slots = {slot: getattr(self, slot) for slot in self.batched}
        return self.replace(**{k: float(v[i, 0]) for k, v in slots.items() if np.ndim(v) == 2})

    def resolve(self, scope: Scope) -> Self:
        """The term with names, labels and defaults turned into arrays for the given columns."""
        return self

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and same(vars(self), vars(other))

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        slots = [f"{slot}={literal(value)}" for slot, value in self.arguments().items()]
        return f"{self.name}({', '.join(slots)})"

    def arguments(self) -> dict[str, Any]:
        """The slots worth showing."""
        return {k: v for k, v in vars(self).items() if v is not None and not k.startswith("_")}

    def __str__(self) -> str:
        return self.formula()

    def formula(self, tex: bool = False) -> str:
        """The term as plain text, or as LaTeX."""
        slots = {slot: spell(value, tex) for slot, value in vars(self).items()}
        b = "b"
        if self.on is not None:
            b = f"b_{{{slots['on']}}}" if tex else f"b[{slots['on'].removeprefix('[')}"
            b += "" if tex or b.endswith("]") else "]"
        template = self.template(tex)
        if template:
            return template.format(**{**slots, "b": b, "rhs": slots.get("b")})
        shown = [f"{spell(k, tex)}={spell(v, tex)}" for k, v in self.options().items()]
        return f"{spell(self.name, tex)}({', '.join([self.argument(b), *shown])})"

    def template(self, tex: bool) -> str:
        return self.tex if tex else self.text

    def argument(self, b: str) -> str:
        return b

    def options(self) -> dict[str, Any]:
        """The slots that a term without a template shows after its argument."""
        return {k: v for k, v in self.arguments().items() if k not in ("on", "factor")}

    def _repr_latex_(self) -> str:
        return f"${self.formula(tex=True)}$"


class Addend(Term):
    """A term of the objective."""

    def __add__(self, other: Any) -> "Sum":
        return Sum((self,)) + other

    def __radd__(self, other: Any) -> "Sum":
        return Sum((self,)).__radd__(other)


@storable
@dataclass(frozen=True, repr=False)
class Sum:
    """A sum of a loss and penalties."""

    terms: tuple[Any, ...]
    __array_ufunc__ = None

    def __add__(self, other: Any) -> "Sum":
        if isinstance(other, Addend | Sum):
            return Sum((*self.terms, *(other if isinstance(other, Sum) else (other,))))
        if isinstance(other, Term):
            raise cannot_add(other)
        return NotImplemented

    def __radd__(self, other: Any) -> "Sum":
        # Python's sum() starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, factor: Any) -> "Sum":
        return Sum(tuple(factor * term for term in self.terms))

    __rmul__ = __mul__

    def __iter__(self) -> Iterator[Any]:
        return iter(self.terms)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))

    def __str__(self) -> str:
        return " + ".join(map(str, self.terms))

    def _repr_latex_(self) -> str:
        return f"${' + '.join(term.formula(tex=True) for term in self.terms)}$"


def cannot_add(constraint: Term) -> TypeError:
    return TypeError(
        f"{constraint.name} is a constraint, so it cannot be added. Pass it second, as in "
        f"Model(loss + penalty, [{constraint.name}(...)])."
    )


def spell(value: Any, tex: bool) -> str:
    """A slot for a formula. In LaTeX, users' text stays text."""
    text = show(value)
    if not tex:
        return text
    if re.fullmatch(r"-?[\d.]+(e[-+]\d+)?", text):
        return re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", text)
    escaped = re.sub(r"[\\^~<>{}$&#%_ ]", lambda m: TEX_ESCAPES.get(m[0], "\\" + m[0]), text)
    return rf"\mathrm{{{escaped}}}"


def literal(value: Any) -> str:
    return repr(value) if isinstance(value, Open | str) else show(value)
