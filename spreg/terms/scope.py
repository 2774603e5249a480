"""What a term may ask about the columns that it acts on."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.sample import Sample
from spreg.functions.groups import Groups

T = TypeVar("T")


class Memo:
    """Answers that hold for every value along a path, kept for as long as one call runs."""

    def __init__(self) -> None:
        self._answers: dict[Any, tuple[Any, Any]] = {}

    def get(self, label: str, inputs: tuple[Any, ...], compute: Callable[[], T]) -> T:
        # Binding a Param leaves a term's other slots the very same objects, so identity serves
        # as the key. The inputs are kept, so that no identity is reused.
        key = (label, *(item if isinstance(item, float | str) else id(item) for item in inputs))
        if key not in self._answers:
            if len(self._answers) > 256:
                self._answers.clear()
            self._answers[key] = (inputs, compute())
        return self._answers[key][1]


class Scope:
    """The columns of one term.

    Attributes:
        sample: The prepared data.
        columns: The positions that `on=` picks, or None for all.
        where: The same, as an index.
        width: Their number.
    """

    def __init__(self, sample: Sample, memo: Memo, name: str, on: Any) -> None:
        self.sample, self._memo, self._name, self._on = sample, memo, name, on
        self._schema = sample.coordinates.schema
        self.columns: Ints | None = None
        if on is not None:
            self.columns = self.remember("on", lambda: self._schema.positions(on, f"{name}(on=)"))
        self.where = slice(None) if self.columns is None else self.columns
        self.width = sample.design.p if self.columns is None else len(self.columns)

    @property
    def scale(self) -> Floats | None:
        """b / coef for each column, or None if the data are not standardised."""
        coordinates = self.sample.coordinates
        return coordinates.scale[self.where] if coordinates.standardize else None

    def remember(self, label: str, compute: Callable[[], T], *inputs: Any) -> T:
        """`compute()`, which is called once for all the fits that share the data and `inputs`."""
        return self._memo.get(label, (self._on, *inputs), compute)

    def per_column(self, slot: str, values: Any, default: float) -> Floats:
        """One number for each column, from a number, a sequence, or a dict by name."""
        what = f"{self._name}({slot}=)"
        return self.remember(
            slot,
            lambda: self._schema.per_column(values, self.columns, what, default),
            values,
            default,
        )

    def weights(self, values: Any) -> Floats:
        """Penalty weights: 1 where none is given, and never negative."""
        weights = self.per_column("weights", values, 1.0)
        if weights.min() < 0:
            raise ValueError(
                f"{self._name}(weights=) is negative for column {self.name_of(weights.argmin())!r}."
                " Use 0 to leave a column unpenalised."
            )
        return weights

    def groups(self, groups: Any) -> Groups:
        """The groups of the columns, from labels, a dict, or None for the design's own."""

        def resolve() -> Groups:
            what = f"{self._name}(groups=)"
            names, index = self._schema.partition(groups, self.columns, what)
            return Groups(index, names)

        return self.remember("groups", resolve, groups)

    def matrix(self, slot: str, A: Any) -> Any:
        """A dense or sparse matrix with one column for each of the term's."""
        what = f"{self._name}({slot}=)"
        return self.remember(slot, lambda: self._schema.matrix(A, self.columns, what), A)

    def name_of(self, place: int | np.intp) -> str:
        return self._schema.names[place if self.columns is None else self.columns[place]]
