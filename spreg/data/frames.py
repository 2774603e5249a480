"""Tables as matrices: numbers as float64, and one indicator for each level of a category."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from spreg.arrays import Floats, Ints, Matrix
from spreg.data import misreads
from spreg.data.checks import bad_entry, listing, refuse_repeats, suggestion
from spreg.data.design import DENSE_LIMIT_BYTES
from spreg.data.matrices import as_matrix
from spreg.store.pickling import storable

Levels: TypeAlias = dict[Hashable, tuple[Any, ...]]

# The key in `DataFrame.attrs` under which some rows of a table carry the levels of the whole.
WHOLE_LEVELS = "spreg.levels"
NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")


class SharedLevels(dict[Hashable, tuple[Any, ...]]):
    """Levels for `attrs`, which pandas would otherwise copy each time that a column is read."""

    def __deepcopy__(self, memo: Any) -> "SharedLevels":
        return self


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas, Polars or Arrow table as a pandas frame with distinct column names."""
    frame = table if isinstance(table, pd.DataFrame) else _from_narwhals(table)
    labels = frame.columns
    if labels.inferred_type.startswith("mixed"):
        labels = pd.Index([str(label) for label in labels])
    if not labels.is_unique:
        refuse_repeats(labels.tolist())
    return frame


def _from_narwhals(table: Any) -> pd.DataFrame:
    import narwhals as nw

    refuse_repeats(getattr(table, "column_names", ()))  # Only Arrow allows them.
    wrapped = nw.from_native(table)
    if not isinstance(wrapped, nw.DataFrame):
        raise TypeError("The table is lazy. Call collect() or compute() on it first.")
    # Through NumPy, since `to_pandas` would make users of Polars install PyArrow.
    names, dtypes = wrapped.columns, wrapped.schema.dtypes()
    alike: dict[Any, list[int]] = {}
    others = {}
    for place, (name, dtype) in enumerate(zip(names, dtypes, strict=True)):
        if dtype.is_float() or dtype.is_integer():
            alike.setdefault(type(dtype), []).append(place)
            continue
        column = wrapped.get_column(name)
        if isinstance(dtype, nw.Enum):
            others[name] = pd.Categorical(column.to_list(), dtype.categories, ordered=True)
        elif dtype == nw.Categorical and wrapped.implementation.is_pyarrow():
            others[name] = _from_dictionary(column.to_native(), table.schema.pandas_metadata)
        elif dtype == nw.Categorical:
            others[name] = pd.Categorical(column.to_list())
        else:
            others[name] = column.to_list()
    parts = [pd.DataFrame(others)] if others or not alike else []
    for places in alike.values():
        block = wrapped if len(places) == len(names) else wrapped[:, places]
        values = block.to_numpy()
        if values.dtype.kind == "f" and dtypes[places[0]].is_integer():
            # A null in one column must not round the whole numbers of another.
            parts.append(pd.DataFrame({c.name: c.to_numpy() for c in block.iter_columns()}))
        else:
            parts.append(pd.DataFrame(values, columns=block.columns, copy=False))
    return parts[0] if len(parts) == 1 else pd.concat(parts, axis=1)[names]


def _from_dictionary(array: Any, from_pandas: Any = None) -> pd.Categorical:
    """An Arrow dictionary as a category. Unless its order was declared, it is that of the rows."""
    if array.type.ordered or from_pandas:
        return pd.Categorical(array.to_pandas())
    return pd.Categorical(array.to_pylist())


def select(frame: pd.DataFrame, labels: Any, what: str) -> pd.DataFrame:
    """The columns with these labels, in their order. The labels 7 and "7" match."""
    if isinstance(labels, pd.Index) and frame.columns.equals(labels):
        return frame
    places = {str(label): place for place, label in enumerate(frame.columns.tolist())}
    wanted = [str(label) for label in labels]
    missing = [name for name in wanted if name not in places]
    if missing:
        misreads.refuse_misread(frame)
        raise ValueError(
            f"{what}: the table has no column {listing(missing)}. {suggestion(missing[0], places)}"
        )
    return frame.iloc[:, [places[name] for name in wanted]]


def is_numeric(column: pd.Series) -> bool:
    kind = column.dtype.kind
    return kind in "fiub" or (kind == "O" and pd.api.types.infer_dtype(column) in NUMBERS)


def is_boolean(column: pd.Series) -> bool:
    """Whether every value is True or False, in any of the types that can hold them."""
    return pd.api.types.infer_dtype(column) == "boolean" and not column.hasnans


def numbers(column: pd.Series, name: Any, *, predictor: bool = True) -> Floats:
    """A column as float64, with NaN where it is missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if is_numeric(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if misreads.is_text(column):
        misreads.refuse_bad_text(column, name)
        remedy = (
            f"For categories, convert it with table[{name!r}].astype('category') (in Polars, "
            "cast it to Categorical) or use a formula; otherwise drop it."
            if predictor
            else f"Convert it to numbers; for two classes, compare: table[{name!r}] == label."
        )
        raise ValueError(
            f"Column {name!r} holds text, such as {column.dropna().iloc[0]!r}. {remedy}"
        )
    if pd.api.types.infer_dtype(column).startswith(("date", "time", "period")):
        raise ValueError(f"Column {name!r} holds dates or times. {misreads.FROM_DATES}")
    raise ValueError(f"Column {name!r} has type {column.dtype}. Convert it to real numbers.")


def observed_levels(column: pd.Series) -> tuple[Any, ...]:
    """The values that occur, sorted, so that no declared order has any effect."""
    values = column.dropna().unique().tolist()
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    try:
        return tuple(sorted(values))
    except TypeError:
        return tuple(sorted(values, key=repr))


def declared_levels(column: pd.Series) -> tuple[Any, ...]:
    """All the levels of a categorical column, in their declared order."""
    if isinstance(column.dtype, pd.ArrowDtype):
        import pyarrow as pa

        column = pd.Series(_from_dictionary(pa.array(column)))
    return tuple(column.cat.categories.tolist())


def category_levels(column: pd.Series, name: Any) -> tuple[Any, ...]:
    """The observed levels of a column, of which no two may be spellings of one label."""
    levels = observed_levels(column)
    misreads.refuse_lookalikes(levels, name)
    return levels


def level_codes(column: pd.Series, levels: Sequence[Any], name: Any) -> Ints:
    """The position in `levels` of each value. Missing and unknown values are refused."""
    codes, values = pd.factorize(column)
    if (codes < 0).any():
        raise bad_entry(f"Column {name!r}", int(codes.argmin()))
    places = {level: place for place, level in enumerate(levels)}
    found = np.array([places.get(value, -1) for value in values.tolist()], dtype=np.intp)[codes]
    if (found < 0).any():
        row = int(found.argmin())
        raise ValueError(
            f"Column {name!r} has the level {values.tolist()[codes[row]]!r} in row {row}, which "
            f"was not seen in training. The known levels are {listing(levels)}. Map it to one of "
            "them, or fit on data that has it."
        )
    return found


def is_category(dtype: Any) -> bool:
    arrow = isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary")
    return arrow or isinstance(dtype, pd.CategoricalDtype)


def refuse_large_design(rows: int, columns: int) -> None:
    """Raise MemoryError before writing out more columns than the stated limit holds."""
    if (needed := 8 * rows * columns) > DENSE_LIMIT_BYTES:
        raise MemoryError(
            f"The table's categories and terms make {columns:,} columns of {rows:,} rows, which "
            f"take {needed / 2**30:,.1f} GB; the limit is {DENSE_LIMIT_BYTES / 2**30:g} GB. Merge "
            "rare levels or drop interactions, pass a sparse X (scikit-learn's OneHotEncoder "
            "makes one), or predict fewer rows at a time."
        )


def _category_places(frame: pd.DataFrame) -> list[int]:
    dtypes = frame.dtypes.tolist()
    if not any(map(is_category, set(dtypes))):
        return []
    return [place for place, dtype in enumerate(dtypes) if is_category(dtype)]


def table_levels(frame: pd.DataFrame) -> Levels:
    """The levels of each categorical column."""
    whole, places = frame.attrs.get(WHOLE_LEVELS, {}), _category_places(frame)
    return {
        label: whole.get(label) or category_levels(frame.iloc[:, place], label)
        for place, label in zip(places, frame.columns[places], strict=True)
    }


@storable
@dataclass(frozen=True, eq=False)
class TableEncoder:
    """Makes the design from any table that has the training columns."""

    labels: pd.Index
    levels: Levels
    takes_arrays = True

    def terms(self) -> dict[Any, list[str]]:
        """The names of the design's columns, for each column of the table."""
        return {
            label: [f"{label}[{level}]" for level in self.levels.get(label, ())] or [str(label)]
            for label in self.labels
        }

    def __call__(self, table: Any) -> Matrix:
        frame = select(as_frame(table), self.labels, "X")
        if not self.levels:
            return numeric_matrix(frame)
        sizes = np.array([len(self.levels.get(label, [0])) for label in self.labels])
        starts = np.cumsum(sizes) - sizes
        numeric = np.array([label not in self.levels for label in self.labels])
        refuse_large_design(len(frame), int(sizes[~numeric].sum()))
        X = np.zeros((len(frame), sizes.sum()), order="F")
        for place in np.flatnonzero(~numeric):
            label = self.labels[place]
            codes = level_codes(frame.iloc[:, place], self.levels[label], label)
            X[np.arange(len(frame)), starts[place] + codes] = 1.0
        if numeric.any():
            X[:, starts[numeric]] = _dense(frame.iloc[:, numeric])
        return as_matrix(X)


def numeric_matrix(frame: pd.DataFrame) -> Matrix:
    """A table of numbers as a matrix: sparse if every column is, and a view where possible."""
    if frame.shape[1] and _is_sparse(frame.iloc[:, 0].dtype) and all(map(_is_sparse, frame.dtypes)):
        return as_matrix(frame.sparse.to_coo())
    return as_matrix(_dense(frame))


def _is_sparse(dtype: Any) -> bool:
    return (
        isinstance(dtype, pd.SparseDtype)
        and dtype.fill_value is not pd.NA
        and dtype.fill_value == 0
    )


def _dense(frame: pd.DataFrame) -> Floats:
    for place in _category_places(frame):
        label = frame.columns[place]
        raise ValueError(
            f"Column {label!r} is categorical, but numbers are expected here. Convert it."
        )
    return number_block(frame)


def number_block(frame: pd.DataFrame) -> Floats:
    """`numbers` of every column. Those of NumPy's own types are converted together."""
    dtypes = frame.dtypes.tolist()
    direct = {
        dtype for dtype in set(dtypes) if isinstance(dtype, np.dtype) and dtype.kind in "fiub"
    }
    together = np.array([dtype in direct for dtype in dtypes], dtype=bool)
    if together.all():
        return frame.to_numpy(dtype=np.float64)
    X = np.empty(frame.shape, order="F")
    X[:, together] = frame.iloc[:, together].to_numpy(dtype=np.float64)
    singly = frame.iloc[:, ~together].items()
    for place, (label, column) in zip(np.flatnonzero(~together), singly, strict=True):
        X[:, place] = numbers(column, label)
    return X


def read_table(frame: pd.DataFrame) -> tuple[Matrix, TableEncoder]:
    """The design of a table in which every column is a predictor, and the way to encode more."""
    labels = frame.columns
    if 0 in frame.shape:
        raise ValueError(f"X is empty, with shape {frame.shape}. It needs a row and a predictor.")
    # An unnamed column is a saved index, or trails behind a last separator.
    for label in (labels[0], labels[-1], *(name for name in misreads.INDEXES if name in labels)):
        misreads.refuse_unnamed(label)
    levels = table_levels(frame)
    encoder = TableEncoder(labels, levels)
    return encoder(frame) if levels else numeric_matrix(frame), encoder
