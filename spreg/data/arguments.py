"""Arguments that name columns: `on=`, weights, bounds, groups and matrices, as plain arrays."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.data.checks import Named, listing, suggestion
from spreg.data.matrices import as_csc, as_floats, as_list, is_pandas, is_table

# Rows given by name are written out up to this many entries, and stay sparse beyond.
DENSE_ENTRIES = 1 << 20


class Columns(Named, Protocol):
    """What an argument is read against: see `Schema`."""

    @property
    def width(self) -> int: ...
    @property
    def named(self) -> bool: ...
    @property
    def spans(self) -> Mapping[Any, range]: ...
    def groups(self) -> tuple[tuple[str, ...], Ints]: ...


class Argument:
    """The reader of one argument, whose public methods `Schema` describes.

    Attributes:
        what: What errors call the argument.
        columns: The columns that it applies to, or None for all. A *slot* is a place among them.
    """

    def __init__(self, schema: Columns, what: str, columns: Ints | None = None) -> None:
        self.schema, self.what, self.columns = schema, what, columns
        self.count = schema.width if columns is None else len(columns)

    def positions(self, on: Any) -> Ints:
        if on is None:
            return np.arange(self.count)
        if isinstance(on, slice):
            if isinstance(on.start, str) or isinstance(on.stop, str):
                raise TypeError(f"{self.what}: a slice takes positions. List the names instead.")
            found = np.arange(*on.indices(self.count))
        elif isinstance(on, range):
            found = self._counted(np.array(on, dtype=np.intp))
        elif is_pandas(on, "Series") and on.dtype.kind == "b" and is_keyed(on):
            found = np.flatnonzero(self.per_column(on, 0.0))
        else:
            found = self._listed(on)
        if not found.size:
            raise ValueError(f"{self.what} picks no column. Give at least one.")
        self._refuse_repeats(found)
        return found

    def per_column(self, values: Any, default: float) -> Floats:
        result = np.full(self.count, default, dtype=np.float64)
        if values is not None:
            slots, numbers = self._entries(values)
            result[slots] = numbers
        return result

    def partition(self, groups: Any) -> tuple[tuple[str, ...], Ints]:
        what = self.what
        if groups is None:
            if not self.schema.named:
                raise ValueError(
                    f"{what}: an array has no groups of its own. Pass groups= (one label for each "
                    "column), or fit on a table with `category` columns or with a formula."
                )
            names, numbers = self.schema.groups()
            if self.columns is None:
                return names, numbers
            labels = [names[number] for number in numbers[self.columns].tolist()]
        elif isinstance(groups, Mapping):
            members = [
                Argument(self.schema, f"{what}, group {name!r}").positions(on)
                for name, on in groups.items()
            ]
            return tuple(map(str, groups)), self._cover(members)
        elif is_keyed(groups):
            keys, given = _keys_and_values(groups)
            labels = [given[owner] for owner in self._cover(self._resolve(keys)).tolist()]
        elif isinstance(groups, str | set) or not isinstance(groups, Iterable):
            raise TypeError(f"{what} takes one label for each column, or a dict of columns.")
        else:
            labels = as_list(groups)
        return self._number(labels)

    def matrix(self, A: Any) -> Floats | sparse.csr_array:
        if is_keyed(A):
            A = [A]
        result: Any
        if sparse.issparse(A):
            result = sparse.csr_array(as_csc(A.reshape(1, -1) if A.ndim == 1 else A, self.what))
        elif is_table(A):
            result = self._matrix_from_table(A)
        elif isinstance(A, list | tuple) and any(map(is_keyed, A)):
            result = self._matrix_from_rows(A)
        else:
            result = np.atleast_2d(as_floats(A, self.what))
        if result.ndim != 2 or result.shape[1] != self.count:
            raise self._wrong_count(f"has shape {result.shape}")
        if not np.isfinite(result.data if sparse.issparse(result) else result).all():
            entries = sparse.coo_array(result)
            first = np.isfinite(entries.data).argmin()
            raise ValueError(
                f"{self.what} is NaN or inf in row {entries.row[first]}, column "
                f"{self._name(entries.col[first])!r}. Give finite numbers."
            )
        return result

    def _entries(self, values: Any) -> tuple[Ints, Floats]:
        """The slots that a scalar, a sequence, a dict or a Series fills, and their numbers."""
        if is_keyed(values):
            keys, given = _keys_and_values(values)
            numbers = as_floats(given, self.what)
            if numbers.ndim != 1:
                raise ValueError(f"{self.what} takes one number for each name.")
            slots, owners = self._place(self._resolve(keys))
            numbers = numbers[owners]
        else:
            numbers = as_floats(values, self.what)
            if numbers.ndim and numbers.shape != (self.count,):
                raise self._wrong_count(f"has shape {numbers.shape}")
            slots, numbers = np.arange(self.count), np.full(self.count, numbers)
        if np.isnan(numbers).any():
            name = self._name(slots[np.isnan(numbers)].min())
            raise ValueError(f"{self.what} is NaN for column {name!r}. Give a number.")
        return slots, numbers

    def _matrix_from_rows(self, rows: Any) -> Floats | sparse.csr_array:
        slots, numbers = zip(*map(self._entries, rows), strict=True)
        where = np.repeat(np.arange(len(rows)), list(map(len, slots))), np.concatenate(slots)
        result = sparse.csr_array((np.concatenate(numbers), where), shape=(len(rows), self.count))
        return result.toarray() if len(rows) * self.count <= DENSE_ENTRIES else result

    def _matrix_from_table(self, table: Any) -> Floats:
        from spreg.data import frames

        frame = frames.as_frame(table)
        values = as_floats(frame, self.what)
        if _is_numbering(frame.columns):
            return values
        slots, owners = self._place(self._resolve(frame.columns.tolist()))
        result = np.zeros((len(frame), self.count))
        result[:, slots] = values[:, owners]
        return result

    def _listed(self, on: Any) -> Ints:
        single = isinstance(on, str) or not isinstance(on, Iterable) or getattr(on, "ndim", 1) == 0
        if single or (isinstance(on, tuple) and self.schema.named and self._is_label(on)):
            keys = [on.item() if isinstance(on, np.ndarray) else on]
        else:
            keys = sorted(on, key=str) if isinstance(on, set | frozenset) else as_list(on)
        kinds = set(map(type, keys))
        if kinds and kinds <= {bool, np.bool_}:
            if len(keys) != self.count:
                raise self._wrong_count(f"is a mask of length {len(keys)}")
            return np.flatnonzero(keys)
        if kinds == {int} and not self.schema.named:
            return self._counted(np.array(keys, dtype=np.intp))
        return np.array([j for span in self._resolve(keys) for j in span], dtype=np.intp)

    def _is_label(self, key: Any) -> bool:
        try:
            return key in self.schema.spans
        except TypeError:
            return False

    def _resolve(self, keys: list[Any]) -> list[range]:
        """The columns of each name or position."""
        spans, readings = [], {}
        for key in keys:
            integer = isinstance(key, int | np.integer) and not isinstance(key, bool)
            if label := self._is_label(key):
                spans.append(self.schema.spans[key])
            elif integer:
                j = int(self._counted(np.array([key]))[0])
                spans.append(range(j, j + 1))
            else:
                hint = suggestion(key, self.schema.spans)
                raise ValueError(f"{self.what}: there is no column {key!r}. {hint}")
            if integer and not (label and spans[-1] == range(key, key + 1)):
                readings[label] = key
        if len(readings) == 2:
            raise ValueError(
                f"{self.what} mixes the column label {readings[True]} with {readings[False]}, "
                "which is no label. Write labels as strings, or positions as a range or a mask."
            )
        return spans

    def _counted(self, found: Ints) -> Ints:
        width = self.schema.width
        outside = (found < -width) | (found >= width)
        if outside.any():
            raise ValueError(
                f"{self.what}: there is no column {found[outside][0]}. Positions run from 0 to "
                f"{width - 1}."
            )
        return found % width

    @cached_property
    def _slots(self) -> Ints:
        """The slot of each column of the design, or -1."""
        slots = np.full(self.schema.width, -1, dtype=np.intp)
        slots[self.columns] = np.arange(self.count)
        return slots

    def _place(self, members: list[Any]) -> tuple[Ints, Ints]:
        """For each column in some lists: its slot, and its list's number."""
        found = np.array([j for member in members for j in member], dtype=np.intp)
        owners = np.repeat(np.arange(len(members)), [len(member) for member in members])
        self._refuse_repeats(found)
        slots = found if self.columns is None else self._slots[found]
        if (slots < 0).any():
            raise ValueError(
                f"{self.what} names column {self.schema.names[found[slots.argmin()]]!r}, which "
                "on= leaves out. Remove it, or add it to on=."
            )
        return slots, owners

    def _cover(self, members: list[Any]) -> Ints:
        """For each slot, the number of the list that holds its column."""
        slots, owners = self._place(members)
        numbers = np.full(self.count, -1, dtype=np.intp)
        numbers[slots] = owners
        left = [self._name(slot) for slot in np.flatnonzero(numbers < 0).tolist()]
        if left:
            raise ValueError(
                f"{self.what} puts column {listing(left)} in no group. Give every column a group, "
                "or limit the term with on=."
            )
        return numbers

    def _number(self, labels: list[Any]) -> tuple[tuple[str, ...], Ints]:
        """Number the labels by first appearance."""
        try:
            distinct = dict.fromkeys(labels)
        except TypeError as error:
            raise TypeError(
                f"{self.what} takes one label for each column. Give lists of columns as a dict, "
                "such as {'a': [0, 1], 'b': [2]}."
            ) from error
        if len(labels) != self.count:
            raise self._wrong_count(f"has {len(labels)} labels")
        names = tuple(map(str, distinct))
        for label, name in zip(distinct, names, strict=True):
            if name in ("nan", "None", "<NA>", "NaT") and not isinstance(label, str):
                slot = next(slot for slot, other in enumerate(labels) if other is label)
                raise ValueError(
                    f"{self.what} has a missing label for column {self._name(slot)!r}. Give it a "
                    "group, or limit the term with on=."
                )
        numbers = dict(zip(distinct, range(len(distinct)), strict=True))
        return names, np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))

    def _refuse_repeats(self, found: Ints) -> None:
        ordered = np.sort(found)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if repeated.size:
            name = self.schema.names[repeated[0]]
            raise ValueError(f"{self.what} repeats column {name!r}. Give it once.")

    def _name(self, slot: int) -> str:
        return self.schema.names[slot if self.columns is None else self.columns[slot]]

    def _wrong_count(self, fault: str) -> ValueError:
        names = [self._name(slot) for slot in range(self.count)]
        return ValueError(
            f"{self.what} {fault}, but applies to {len(names)} columns: {listing(names)}. Give "
            "one entry for each, or use their names."
        )


def _is_numbering(index: Any) -> bool:
    return is_pandas(index, "RangeIndex") and index.start == 0 and index.step == 1


def is_keyed(values: Any) -> bool:
    """Whether `values` pairs names with values."""
    if is_pandas(values, "Series"):
        return not _is_numbering(values.index)
    return isinstance(values, Mapping) and not sparse.issparse(values)


def _keys_and_values(values: Any) -> tuple[list[Any], list[Any]]:
    given = values.values() if isinstance(values, Mapping) else values
    return as_list(values.keys()), as_list(given)
