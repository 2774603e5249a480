"""A term placed on a few columns of simulated data, where it can be examined without a model."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.data.dataset import read
from spreg.data.sample import prepare
from spreg.functions.base import Conic, Function
from spreg.functions.expression import Expression
from spreg.scalars import count
from spreg.terms.base import Term
from spreg.terms.protocol import ConcavePenalty, Constraint, Loss
from spreg.terms.scope import Memo, Scope

ROWS = 6
Columns = int | Sequence[str]


class Specimen:
    """A term with its names and defaults resolved.

    Attributes:
        width: The length of its argument: its columns, or the rows for a term of the residuals.
    """

    def __init__(self, term: Any, columns: Columns, y: Any = None) -> None:
        if term.params:
            raise ValueError(
                f"{term.name} has the free Param {term.params[0]!r}. Give it a number, as in "
                f"term.bind({term.params[0]}=1.0)."
            )
        self.sample = prepare(read(*_simulated(term, columns, y)))
        self.scope = Scope(self.sample, Memo(), term.name, term.on)
        default_groups = True if isinstance(term, ConcavePenalty) else None
        if vars(term).get("groups", False) is default_groups:
            term = term.replace(groups=np.arange(self.scope.width) // 2)
        self.term = term.resolve(self.scope)
        by_row = isinstance(term, Loss) or getattr(term, "acts_on", None) == "residuals"
        self.width = len(self.sample.y) if by_row else self.scope.width

    def conic(self, v: Any) -> Conic:
        """The definition in CVXPY: of eta for a loss, and without its strength for a penalty."""
        if isinstance(self.term, Loss):
            return self.term.total(self.sample.y, v, self.sample.design.root**2), []
        return self.term.conic(v)

    @cached_property
    def expression(self) -> Expression:
        return Expression(self.conic, self.width, self.term.name)

    @cached_property
    def functions(self) -> list[Function]:
        """The numeric forms of a convex penalty or a constraint, which take `mapped` points."""
        return self.term.functions(self.scope)

    def mapped(self, points: Floats) -> Floats:
        operator = self.term.operator(self.scope)
        return points if operator is None else (operator @ points.T).T

    def penalty(self, points: Floats) -> Floats:
        """A penalty's value at each row, strength included."""
        if isinstance(self.term, ConcavePenalty):
            whole = np.zeros((len(points), self.sample.design.p))
            whole[:, self.scope.where] = points
            return self.term.function(self.scope).value(whole)
        mapped = self.mapped(points)
        total = sum((f.value(mapped) for f in self.functions), np.zeros(len(points)))
        return self.term.strength * total


def fixed_columns(term: Any) -> Columns | None:
    """The columns that a term's arguments call for, or None if any number will do."""
    slots = {k: v for k, v in term.arguments().items() if k not in ("b", "group_weights")}
    if isinstance(slots.get("penalty"), Term):
        return fixed_columns(slots["penalty"])
    if term.on is not None:
        return _covering(list(_leaves(term.on)))
    groups: Any = slots.get("groups")
    if isinstance(groups, Mapping):
        return _covering(list(_leaves(groups)))
    for value in [groups, *slots.values()]:
        if isinstance(value, Mapping):
            return _covering(list(value))
        if getattr(value, "ndim", 0):
            return int(value.shape[-1])
        if isinstance(value, tuple | list) and value:
            if isinstance(value[0], Mapping):
                return _covering([name for row in value for name in row])
            if isinstance(value[0], tuple | list | np.ndarray):
                matrix = isinstance(term, Constraint) or "D" in slots
                return len(value[0]) if matrix else _covering(list(_leaves(value)))
            return len(value)
    return None


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, str) or not np.iterable(value):
        yield value
    else:
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)


def _covering(columns: list[Any]) -> Columns:
    """The least design in which these names, positions or flags all mean something."""
    if all(isinstance(column, bool | np.bool_) for column in columns):
        return len(columns)
    if all(isinstance(column, Integral) for column in columns):
        return max(2, int(max(columns)) + 1, -int(min(columns)))
    return list(dict.fromkeys(map(str, columns)))


def _simulated(term: Any, columns: Columns, y: Any) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    if y is None:
        labels = isinstance(term, Loss) and not term.residual_based
        y = np.arange(ROWS) % 2.0 if labels else rng.standard_normal(ROWS)
    if not np.iterable(columns):
        return rng.standard_normal((len(y), count("columns", columns))), y
    import pandas as pd

    names: Any = columns
    return pd.DataFrame(rng.standard_normal((len(y), len(names))), columns=list(names)), y
