"""The one door for users' data: any accepted form in, a checked `Dataset` out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints, Matrix
from spreg.data.checks import refuse_nonfinite_vector
from spreg.data.matrices import as_matrix, as_vector, cut, is_pandas, is_table
from spreg.data.schema import Schema
from spreg.store.pickling import storable


@storable
@dataclass(frozen=True, eq=False)
class Dataset:
    """Data in the form that solvers take. Its arrays may be the caller's: never write to them.

    Attributes:
        X: A contiguous float64 array, a canonical float64 CSC array, or an array on disk. It may
            still hold NaN or infinity: see `refuse_nonfinite`.
        y: The response, flat and finite.
        weights: Finite, non-negative sample weights as given, not all zero; or None.
        schema: The names and groups of the columns.
        response: The name of y.
        whole: The data that this is a `subset` of, whose sums may save work; or None.
    """

    X: Matrix
    y: Floats
    weights: Floats | None
    schema: Schema
    response: str = "y"
    whole: "Dataset | None" = None

    def subset(self, rows: Any) -> "Dataset":
        """The same X, with each weight multiplied by the number of times its row is in `rows`."""
        n = len(self.y)
        counts = np.bincount(_positions(rows, n), minlength=n).astype(np.float64)
        weights = counts if self.weights is None else counts * self.weights
        return replace(self, weights=_weights(weights, n), whole=self)


def read(X: Any, y: Any = None, sample_weight: Any = None) -> Dataset:
    """Check and convert a user's data, copying only what must be converted.

    Args:
        X: An array, nested list, sparse matrix, table (pandas, Polars, Arrow) or array on disk
            (memmap, Dask, Zarr). A `Dataset` is returned as it is.
        y: One value for each row. With a table, also a column's name or a formula.
        sample_weight: One weight for each row. With a table, also a column's name.
    """
    if isinstance(X, Dataset):
        if y is not None or sample_weight is not None:
            raise TypeError("A Dataset holds its own y and weights. Pass neither beside it.")
        return X
    check_inputs(X, y, sample_weight)
    if is_table(X):
        X, schema, y, response, sample_weight = _read_table(X, y, sample_weight)
    else:
        X, response = as_matrix(X), _name(y)
        schema = Schema.plain(X.shape[1])
    n = X.shape[0]
    y = _column(y, "y", n)
    refuse_nonfinite_vector(y, "y" if response == "y" else f"The response {response!r}")
    weights = None if sample_weight is None else _weights(sample_weight, n)
    return Dataset(X, y, weights, schema, response)


def take_rows(X: Any, y: Any, sample_weight: Any, rows: Any) -> tuple[Any, Any, Any]:
    """Some rows of a user's inputs, not yet encoded, so that they learn their own spline knots.

    A table comes back as a pandas frame that carries the levels of the whole table. Every cut
    therefore has the same columns, with zeros for a level that it lacks.
    """
    if isinstance(X, Dataset):
        data = read(X, y, sample_weight)
        X, y, weights = take_rows(data.X, data.y, data.weights, rows)
        return replace(data, X=as_matrix(X), y=y, weights=weights, whole=None), None, None
    check_inputs(X, y, sample_weight)
    if is_table(X):
        part, n = _take_table_rows(X, y, sample_weight, rows)
    else:
        X = as_matrix(X)
        n = X.shape[0]
        part = cut(X, _positions(rows, n))
    rows = _positions(rows, n)
    return part, _take(y, "y", rows, n), _take(sample_weight, "sample_weight", rows, n)


def check_inputs(X: Any, y: Any, sample_weight: Any) -> None:
    """Refuse a missing y, a name without a table, and pandas objects whose indexes differ."""
    if y is None:
        raise TypeError("y is missing. Pass the response, its column's name or a formula.")
    indexed = []
    for what, value in (("X", X), ("y", y), ("sample_weight", sample_weight)):
        if value is None or type(value) is np.ndarray:
            continue
        if isinstance(value, str) and not is_table(X):
            raise TypeError(
                f"{what} is the text {value!r}, but X is not a table. Formulas and column names "
                "need a data frame as X, as in fit(table, 'y ~ a + b')."
            )
        if is_pandas(value, "Series", "DataFrame"):
            indexed.append((what, value.index))
    for what, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise ValueError(
                f"The indexes of {indexed[0][0]} and {what} differ, so their rows may not match. "
                f"Align them ({what}.loc[{indexed[0][0]}.index]), or pass {what}.to_numpy() to "
                "match rows by position."
            )


def _read_table(table: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Schema, Any, str, Any]:
    from spreg.data import frames, misreads

    frame = frames.as_frame(table)
    misreads.refuse_misread(frame)
    if isinstance(sample_weight, str):
        frame, sample_weight = _split(frame, sample_weight, "sample_weight")
    if _is_formula(y):
        from spreg.data.formulas import read_formula

        weights = None if sample_weight is None else _weights(sample_weight, len(frame))
        return *read_formula(frame, y, weights), weights
    if isinstance(y, str):
        frame, y = _split(frame, y, "y")
    X, encoder = frames.read_table(frame)
    schema = Schema(X.shape[1], encoder.labels, encoder=encoder)
    if encoder.levels:
        schema = Schema.grouped(encoder.terms(), encoder)
    return X, schema, y, _name(y), sample_weight


def _take_table_rows(table: Any, y: Any, sample_weight: Any, rows: Any) -> tuple[Any, int]:
    from spreg.data import frames

    frame = frames.as_frame(table)
    if _is_formula(y):
        from spreg.data.formulas import formula_levels

        named = isinstance(sample_weight, str)
        levels = formula_levels(
            _split(frame, sample_weight, "sample_weight")[0] if named else frame, y
        )
    else:
        levels = frames.table_levels(frame)
    part = frame.take(_positions(rows, len(frame)))
    part.attrs = {frames.WHOLE_LEVELS: frames.SharedLevels(levels)}
    return part, len(frame)


def _is_formula(y: Any) -> bool:
    return isinstance(y, str) and "~" in y


def _split(frame: Any, name: str, what: str) -> tuple[Any, Any]:
    """A frame without the named column, and that column."""
    from spreg.data.frames import select

    column = select(frame, [name], what).iloc[:, 0]
    return frame.drop(columns=[column.name]), column


def _name(y: Any) -> str:
    if is_table(y):
        from spreg.data.frames import as_frame

        name = next(iter(as_frame(y).columns), None)
    else:
        name = getattr(y, "name", None) if not hasattr(y, "chunks") else None
    return "y" if name is None or name == "" else str(name)


def _column(values: Any, what: str, n: int) -> Floats:
    if type(values) is not np.ndarray and (is_table(values) or is_pandas(values, "Series")):
        from spreg.data import frames

        if is_table(values):
            values = frames.as_frame(values)
            values = values.iloc[:, 0] if values.shape[1] == 1 else values
        if values.ndim == 1:
            name = what if values.name is None else values.name
            values = frames.numbers(values, name, predictor=False)
    return as_vector(values, what, n)


def _weights(values: Any, n: int) -> Floats:
    weights = _column(values, "sample_weight", n)
    refuse_nonfinite_vector(weights, "sample_weight")
    if weights.min() < 0:
        row = int((weights < 0).argmax())
        raise ValueError(
            f"sample_weight is negative ({weights[row]:g}) in row {row}, counting from 0. "
            "Weights must be 0 or more."
        )
    if not weights.any():
        raise ValueError("All sample weights are zero. Give at least one row a positive weight.")
    return weights


def _take(values: Any, what: str, rows: Ints, n: int) -> Any:
    if values is None or isinstance(values, str):
        return values
    vector = _column(values, what, n)
    return values.take(rows) if is_pandas(values, "Series", "DataFrame") else vector[rows]


def _positions(rows: Any, n: int) -> Ints:
    rows = np.asarray(rows)
    if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu":
        raise ValueError("Rows must be a non-empty flat sequence of integer positions.")
    if rows.min() < -n or rows.max() >= n:
        raise ValueError(f"Row positions must lie between 0 and {n - 1}.")
    return rows.astype(np.intp) % n
