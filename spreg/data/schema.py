"""What the columns of a design are called, and how arguments that name them are resolved."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Matrix
from spreg.data.checks import listing, refuse_nonfinite, refuse_repeats, suggestion
from spreg.data.matrices import as_csc, as_floats, as_matrix, is_pandas, is_table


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

    @property
    def has_groups(self) -> bool:
        """Whether the design has groups of its own, as any table has."""
        return self.named

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.labels is None:
            return tuple(f"x{j}" for j in range(self.width))
        return tuple(map(str, _as_list(self.labels)))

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
        if on is None:
            return np.arange(self.width)
        if isinstance(on, slice):
            if isinstance(on.start, str) or isinstance(on.stop, str):
                raise TypeError(f"{what}: a slice takes positions. List the names instead.")
            found = np.arange(*on.indices(self.width))
        elif isinstance(on, range):
            found = self._counted(np.array(on, dtype=np.intp), what)
        elif is_pandas(on, "Series") and on.dtype.kind == "b" and _is_keyed(on):
            found = np.flatnonzero(self.per_column(on, None, what, 0.0))
        else:
            found = self._listed(on, what)
        if not found.size:
            raise ValueError(f"{what} picks no column. Give at least one.")
        self._refuse_repeats(found, what)
        return found

    def per_column(self, values: Any, columns: Ints | None, what: str, default: float) -> Floats:
        """One number for each of `columns`, from a scalar, a sequence, or a dict or Series."""
        count = self._count(columns)
        if values is None:
            return np.full(count, default, dtype=np.float64)
        if _is_keyed(values):
            keys, given = _keys_and_values(values)
            numbers = as_floats(given, what)
            if numbers.ndim != 1:
                raise ValueError(f"{what} takes one number for each name.")
            slots, owners = self._slots(keys, columns, what)
            result = np.full(count, default, dtype=np.float64)
            result[slots] = numbers[owners]
        else:
            numbers = as_floats(values, what)
            if numbers.ndim and numbers.shape != (count,):
                raise self._wrong_count(what, f"has shape {numbers.shape}", columns)
            result = np.full(count, numbers)
        if np.isnan(result).any():
            name = self._name(int(np.isnan(result).argmax()), columns)
            raise ValueError(f"{what} is NaN for column {name!r}. Give a number.")
        return result

    def partition(
        self, groups: Any, columns: Ints | None, what: str
    ) -> tuple[tuple[str, ...], Ints]:
        """Group names, and the group number of each of `columns`.

        `groups` is one label for each column, a Series of labels indexed by column name, a dict
        from group name to columns, or None for the design's own groups.
        """
        if groups is None:
            if not self.has_groups:
                raise ValueError(
                    f"{what}: an array has no groups of its own. Pass groups= (one label for each "
                    "column), or fit on a table with `category` columns or with a formula."
                )
            names, numbers = self.groups()
            if columns is None:
                return names, numbers
            labels = [names[number] for number in numbers[columns].tolist()]
        elif isinstance(groups, Mapping):
            members = [self.positions(on, f"{what}, group {name!r}") for name, on in groups.items()]
            slots, owners = self._place(members, columns, what)
            return tuple(map(str, groups)), self._cover(slots, owners, columns, what)
        elif _is_keyed(groups):
            keys, given = _keys_and_values(groups)
            owners = self._cover(*self._slots(keys, columns, what), columns, what)
            labels = [given[owner] for owner in owners.tolist()]
        elif isinstance(groups, str | set) or not isinstance(groups, Iterable):
            raise TypeError(f"{what} takes one label for each column, or a dict of columns.")
        else:
            labels = _as_list(groups)
        return self._number(labels, columns, what)

    def matrix(self, A: Any, columns: Ints | None, what: str) -> Floats | sparse.csr_array:
        """A finite matrix with one column for each of `columns`; names left out count as 0."""
        if _is_keyed(A):
            A = [A]
        if sparse.issparse(A):
            result = sparse.csr_array(as_csc(A.reshape(1, -1) if A.ndim == 1 else A, what))
        elif is_table(A):
            result = self._matrix_from_table(A, columns, what)
        elif isinstance(A, list | tuple) and any(map(_is_keyed, A)):
            result = np.array([self.per_column(row, columns, what, 0.0) for row in A])
        else:
            result = np.atleast_2d(as_floats(A, what))
        if result.ndim != 2 or result.shape[1] != self._count(columns):
            raise self._wrong_count(what, f"has shape {result.shape}", columns)
        if not np.isfinite(result.data if sparse.issparse(result) else result).all():
            entries = sparse.coo_array(result)
            first = np.isfinite(entries.data).argmin()
            raise ValueError(
                f"{what} is NaN or inf in row {entries.row[first]}, column "
                f"{self._name(entries.col[first], columns)!r}. Give finite numbers."
            )
        return result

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

    def _matrix_from_table(self, table: Any, columns: Ints | None, what: str) -> Floats:
        from spreg.data import frames

        frame = frames.as_frame(table)
        values = as_floats(frame, what)
        if _is_numbering(frame.columns):
            return values
        slots, owners = self._slots(frame.columns.tolist(), columns, what)
        result = np.zeros((len(frame), self._count(columns)))
        result[:, slots] = values[:, owners]
        return result

    @cached_property
    def _spans(self) -> dict[Any, range]:
        """The columns that each name, group name and original label stands for."""
        spans: dict[Any, range] = {name: range(j, j + 1) for j, name in enumerate(self.names)}
        if self.terms is not None:
            start = 0
            for term, size in self.terms.items():
                spans[term] = spans[str(term)] = range(start, start + size)
                start += size
        elif self.labels is not None:
            spans.update(zip(_as_list(self.labels), list(spans.values()), strict=True))
        return spans

    def _listed(self, on: Any, what: str) -> Ints:
        single = isinstance(on, str) or not isinstance(on, Iterable) or getattr(on, "ndim", 1) == 0
        if single or (isinstance(on, tuple) and self.named and self._is_label(on)):
            keys = [on.item() if isinstance(on, np.ndarray) else on]
        else:
            keys = sorted(on, key=str) if isinstance(on, set | frozenset) else _as_list(on)
        kinds = set(map(type, keys))
        if kinds and kinds <= {bool, np.bool_}:
            if len(keys) != self.width:
                raise self._wrong_count(what, f"is a mask of length {len(keys)}", None)
            return np.flatnonzero(keys)
        if kinds == {int} and not self.named:
            return self._counted(np.array(keys, dtype=np.intp), what)
        return np.array([j for span in self._resolve(keys, what) for j in span], dtype=np.intp)

    def _is_label(self, key: Any) -> bool:
        try:
            return key in self._spans
        except TypeError:
            return False

    def _resolve(self, keys: list[Any], what: str) -> list[range]:
        """The columns of each name or position."""
        spans, readings = [], {}
        for key in keys:
            integer = isinstance(key, int | np.integer) and not isinstance(key, bool)
            if self._is_label(key):
                spans.append(self._spans[key])
            elif integer:
                j = int(self._counted(np.array([key]), what)[0])
                spans.append(range(j, j + 1))
            else:
                raise ValueError(
                    f"{what}: there is no column {key!r}. {suggestion(key, self._spans)}"
                )
            if integer and not (self._is_label(key) and spans[-1] == range(key, key + 1)):
                readings[self._is_label(key)] = key
        if len(readings) == 2:
            raise ValueError(
                f"{what} mixes the column label {readings[True]} with {readings[False]}, which is "
                "no label. Write labels as strings, or positions as a range or a mask."
            )
        return spans

    def _counted(self, found: Ints, what: str) -> Ints:
        outside = (found < -self.width) | (found >= self.width)
        if outside.any():
            raise ValueError(
                f"{what}: there is no column {found[outside][0]}. Positions run from 0 to "
                f"{self.width - 1}."
            )
        return found % self.width

    def _slots(self, keys: list[Any], columns: Ints | None, what: str) -> tuple[Ints, Ints]:
        return self._place(self._resolve(keys, what), columns, what)

    def _place(self, members: list[Any], columns: Ints | None, what: str) -> tuple[Ints, Ints]:
        """For each column in some lists: its place among `columns`, and its list's number."""
        found = np.array([j for member in members for j in member], dtype=np.intp)
        owners = np.repeat(np.arange(len(members)), [len(member) for member in members])
        self._refuse_repeats(found, what)
        if columns is None:
            return found, owners
        places = np.full(self.width, -1, dtype=np.intp)
        places[columns] = np.arange(len(columns))
        slots = places[found]
        if (slots < 0).any():
            raise ValueError(
                f"{what} names column {self.names[found[slots.argmin()]]!r}, which on= leaves "
                "out. Remove it, or add it to on=."
            )
        return slots, owners

    def _cover(self, slots: Ints, owners: Ints, columns: Ints | None, what: str) -> Ints:
        numbers = np.full(self._count(columns), -1, dtype=np.intp)
        numbers[slots] = owners
        left = [self._name(slot, columns) for slot in np.flatnonzero(numbers < 0).tolist()]
        if left:
            raise ValueError(
                f"{what} puts column {listing(left)} in no group. Give every column a group, or "
                "limit the term with on=."
            )
        return numbers

    def _number(
        self, labels: list[Any], columns: Ints | None, what: str
    ) -> tuple[tuple[str, ...], Ints]:
        """Number the labels by first appearance."""
        try:
            distinct = dict.fromkeys(labels)
        except TypeError as error:
            raise TypeError(
                f"{what} takes one label for each column. Give lists of columns as a dict, such "
                "as {'a': [0, 1], 'b': [2]}."
            ) from error
        if len(labels) != self._count(columns):
            raise self._wrong_count(what, f"has {len(labels)} labels", columns)
        names = tuple(map(str, distinct))
        for label, name in zip(distinct, names, strict=True):
            if name in ("nan", "None", "<NA>", "NaT") and not isinstance(label, str):
                slot = next(slot for slot, other in enumerate(labels) if other is label)
                raise ValueError(
                    f"{what} has a missing label for column {self._name(slot, columns)!r}. Give "
                    "it a group, or limit the term with on=."
                )
        numbers = dict(zip(distinct, range(len(distinct)), strict=True))
        return names, np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))

    def _refuse_repeats(self, found: Ints, what: str) -> None:
        ordered = np.sort(found)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if repeated.size:
            raise ValueError(f"{what} repeats column {self.names[repeated[0]]!r}. Give it once.")

    def _count(self, columns: Ints | None) -> int:
        return self.width if columns is None else len(columns)

    def _name(self, slot: int, columns: Ints | None) -> str:
        return self.names[slot if columns is None else columns[slot]]

    def _wrong_count(self, what: str, fault: str, columns: Ints | None) -> ValueError:
        names = [self._name(slot, columns) for slot in range(self._count(columns))]
        return ValueError(
            f"{what} {fault}, but applies to {len(names)} columns: {listing(names)}. Give one "
            "entry for each, or use their names."
        )


def _as_list(values: Any) -> list[Any]:
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _is_numbering(index: Any) -> bool:
    return is_pandas(index, "RangeIndex") and index.start == 0 and index.step == 1


def _is_keyed(values: Any) -> bool:
    """Whether `values` pairs column names with values."""
    if is_pandas(values, "Series"):
        return not _is_numbering(values.index)
    return isinstance(values, Mapping) and not sparse.issparse(values)


def _keys_and_values(values: Any) -> tuple[list[Any], list[Any]]:
    given = values.values() if isinstance(values, Mapping) else values
    return _as_list(values.keys()), _as_list(given)
