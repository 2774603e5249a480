"""Arrays, lists, sparse matrices and arrays on disk, brought to the forms that solvers take."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Matrix


def is_pandas(value: Any, *kinds: str) -> bool:
    """Whether `value` is of one of the named pandas classes; never imports pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(value, getattr(pandas, kind)) for kind in kinds)


def is_table(value: Any) -> bool:
    return hasattr(type(value), "columns")


def is_on_disk(X: Any) -> bool:
    package = type(X).__module__.partition(".")[0]
    return isinstance(X, np.memmap) or (package in ("dask", "zarr") and hasattr(X, "chunks"))


def as_matrix(X: Any) -> Matrix:
    """X as a contiguous float64 array, a canonical CSC array, or the same array on disk."""
    if type(X) is not np.ndarray:
        if sparse.issparse(X):
            _check_shape(X.shape)
            return as_csc(X, "X")
        if is_on_disk(X):
            _check_shape(X.shape)
            _check_real(X.dtype, "X")
            return _with_plain_chunks(X)
    X = as_floats(X, "X")
    _check_shape(X.shape)
    return X if X.flags.forc and X.flags.aligned else X.copy(order="K")


def as_csc(X: Any, what: str) -> sparse.csc_array:
    _check_real(X.dtype, what)
    # Converting first keeps duplicate entries of a small integer type from overflowing.
    if X.dtype != np.float64:
        X = X.astype(np.float64)
    # A new wrapper shares the arrays, but not the caller's cached flags, which may be stale.
    csc = sparse.csc_array(X)
    if not csc.has_canonical_format:
        csc = csc.copy()
        csc.sum_duplicates()
    return csc


def as_vector(values: Any, what: str, n: int) -> Floats:
    """One float for each of n rows, from a flat sequence or a single column."""
    vector = as_floats(values.toarray() if sparse.issparse(values) else values, what)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(
            f"{what} must be one column with one value for each row of X, but has shape "
            f"{vector.shape}. Pass a single column."
        )
    if len(vector) != n:
        raise ValueError(f"X has {n} rows but {what} has {len(vector)}. Pass one value per row.")
    return np.ascontiguousarray(vector)


def as_floats(values: Any, what: str) -> Floats:
    """Real numbers of any shape as float64, with None and pandas' NA as NaN."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if isinstance(_chunk_of(values), np.ma.MaskedArray):
        values = values.compute()
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        first = np.argwhere(np.atleast_1d(values.mask))[0]
        raise ValueError(
            f"{what} has a masked entry in {_place(first)}. Fill it in or drop the row."
        )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {what} differ in length. Make them equal.") from error
    if array.dtype.kind in "OUST":
        return _from_objects(np.asarray(values, dtype=object), what)
    _check_real(array.dtype, what)
    return array.astype(np.float64, copy=False)


def as_list(values: Any) -> list[Any]:
    """The items, as Python's own types where NumPy or pandas holds them."""
    return values.tolist() if hasattr(values, "tolist") else list(values)


def cut(values: Any, rows: Ints) -> Matrix:
    """Some rows of a matrix that `as_matrix` returned."""
    # Zarr spells indexing by an integer array as `oindex`.
    return getattr(values, "oindex", values)[rows, :]


def _chunk_of(values: Any) -> Any:
    """An empty array of the kind that a Dask array's chunks are; None for anything else."""
    if not type(values).__module__.startswith("dask.array"):
        return None
    from dask.array.utils import meta_from_array

    return meta_from_array(values)


def _with_plain_chunks(X: Any) -> Any:
    chunk = _chunk_of(X)
    if isinstance(chunk, np.ma.MaskedArray):
        return X.map_blocks(_unmasked, meta=np.empty((0, 0), X.dtype))
    if chunk is not None and not isinstance(chunk, np.ndarray):
        raise TypeError(
            f"X is a Dask array whose chunks are {type(chunk).__name__}, not NumPy arrays. For "
            "sparse chunks, pass X.compute(), which stays sparse, or make each chunk dense with "
            "X.map_blocks."
        )
    return X


def _unmasked(chunk: Any) -> Any:
    if np.ma.is_masked(chunk):
        raise ValueError("X has a masked entry. Fill it in (dask.array.ma.filled) or drop the row.")
    return np.asarray(chunk)


def _from_objects(array: Any, what: str) -> Floats:
    import pandas as pd

    if any(issubclass(kind, str | bytes) for kind in set(map(type, array.flat))):
        index, text = next(
            entry for entry in np.ndenumerate(array) if isinstance(entry[1], str | bytes)
        )
        where = f" in {_place(index)}" if index else ""
        raise ValueError(
            f"{what} holds text ({text!r}{where}). Convert it to numbers; for categories among "
            "the predictors, pass a table with a `category` column."
        )
    try:
        return np.where(pd.isna(array), np.nan, array).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must be an array or table of real numbers: {error}") from error


def _place(index: Any) -> str:
    return ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), index, strict=False))


def _check_real(dtype: Any, what: str) -> None:
    if dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {what} is complex. Use its real and imaginary parts."
        )
    if dtype.kind not in "fiub":
        raise ValueError(f"{what} has type {dtype}. Convert it to real numbers.")


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-D (rows by columns), but has shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    if 0 in shape:
        raise ValueError(f"X is empty, with shape {shape}. It needs a row and a column at least.")
    if isinstance(shape[0] * shape[1], float):
        raise ValueError("The shape of X is unknown. Call X.compute_chunk_sizes() first.")
