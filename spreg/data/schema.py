"""What the columns of a design are called, and how new rows come to have them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Matrix
from spreg.data.arguments import Argument
from spreg.data.checks import listing, refuse_nonfinite, refuse_repeats
from spreg.data.matrices import as_list, as_matrix, is_table
from spreg.store.pickling import storable


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """The names and groups of a design's columns, and the way to encode new rows.

    Attributes:
        width: The number of columns.
        labels: One label for each column, or None for a plain array.
        terms: The number of consecutive columns of each categorical column or formula term, or
            None if every column stands alone.
        encoder: Turns a table into a matrix with these columns.
        learns: Whether the encoding depends on the training rows, as spline knots do.
    """

    width: int
    labels: Any = None
    terms: dict[Any, int] | None = None
    encoder: Any = None
    learns: bool = False

    @classmethod
    def plain(cls, width: int) -> "Schema":
        """The schema of an array, whose columns are called x0, x1 and so on."""
        return cls(width)

    @classmethod
    def grouped(cls, terms: dict[Any, list[str]], encoder: Any, learns: bool = False) -> "Schema":
        """The schema of a design whose columns come term by term."""
        names = [name for columns in terms.values() for name in columns]
        refuse_repeats(names)
        sizes = {term: len(columns) for term, columns in terms.items() if columns}
        return cls(len(names), names, sizes, encoder, learns)

    def __repr__(self) -> str:
        return f"Schema({listing(self.names)})"

    @property
    def named(self) -> bool:
        """Whether the design came from a table."""
        return self.labels is not None

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.labels is None:
            return tuple(f"x{j}" for j in range(self.width))
        return tuple(map(str, as_list(self.labels)))

    @cached_property
    def spans(self) -> dict[Any, range]:
        """The columns that each name, group name and original label stands for."""
        spans: dict[Any, range] = {name: range(j, j + 1) for j, name in enumerate(self.names)}
        if self.terms is not None:
            start = 0
            for term, size in self.terms.items():
                spans[term] = spans[str(term)] = range(start, start + size)
                start += size
        elif self.labels is not None:
            spans.update(zip(as_list(self.labels), list(spans.values()), strict=True))
        return spans

    def groups(self) -> tuple[tuple[str, ...], Ints]:
        """The names of the design's own groups, and the group number of each column."""
        if self.terms is None:
            return self.names, np.arange(self.width)
        numbers = np.repeat(np.arange(len(self.terms)), list(self.terms.values()))
        return tuple(map(str, self.terms)), numbers

    def positions(self, on: Any, what: str) -> Ints:
        """The columns that `on` picks, in its order; None picks all.

        `on` is one or several names or positions, a slice, a range or a boolean mask. The name of
        a group gives all its columns. Integers that label a table's columns are read as labels;
        slices and ranges always count positions.
        """
        return Argument(self, what).positions(on)

    def per_column(self, values: Any, columns: Ints | None, what: str, default: float) -> Floats:
        """One number for each of `columns`, from a scalar, a sequence, or a dict or Series."""
        return Argument(self, what, columns).per_column(values, default)

    def partition(
        self, groups: Any, columns: Ints | None, what: str
    ) -> tuple[tuple[str, ...], Ints]:
        """Group names, and the group number of each of `columns`.

        `groups` is one label for each column, a Series of labels indexed by column name, a dict
        from group name to columns, or None for the design's own groups.
        """
        return Argument(self, what, columns).partition(groups)

    def matrix(self, A: Any, columns: Ints | None, what: str) -> Floats | sparse.csr_array:
        """A finite matrix with one column for each of `columns`; names left out count as 0."""
        return Argument(self, what, columns).matrix(A)

    def encode(self, X: Any) -> Matrix:
        """New rows as a finite matrix: a table is matched by name, an array by its width."""
        if not is_table(X) and isinstance(getattr(X, "schema", None), Schema):
            X = X.X  # A Dataset, which is encoded already.
        elif is_table(X):
            X = self.encoder(X) if self.encoder else self._encode_unnamed(X)
        elif self.encoder and not self.encoder.takes_arrays:
            raise ValueError("The model was fitted with a formula. Pass a table with its columns.")
        X = as_matrix(X)
        if X.shape[1] != self.width:
            raise ValueError(
                f"X has {X.shape[1]} columns, but the model was fitted on {self.width}: "
                f"{listing(self.names)}. Pass the same columns as in training."
            )
        refuse_nonfinite(X, self)
        return X

    def _encode_unnamed(self, table: Any) -> Matrix:
        from spreg.data import frames

        frame = frames.as_frame(table)
        if set(self.names) <= set(frame.columns):
            frame = frames.select(frame, self.names, "X")
        return frames.numeric_matrix(frame)
