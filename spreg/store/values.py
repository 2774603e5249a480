"""The values of Python, NumPy, SciPy and pandas that a file holds without a pickle."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from spreg.store import tables
from spreg.store.kind import Named

SPARSE = {
    f"{layout}_{family}": getattr(sparse, f"{layout}_{family}")
    for layout in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
    for family in ("array", "matrix")
}


def split(value: Any) -> tuple[str, Named] | None:
    """A value's kind and fields; None if it is not one of these. A subclass is not."""
    cls = type(value)
    if cls in (set, frozenset):
        return cls.__name__, {"items": sorted(value, key=repr)}
    if cls in (slice, range):
        return cls.__name__, {"start": value.start, "stop": value.stop, "step": value.step}
    if cls in (Decimal, Fraction, datetime.date) or (cls is datetime.datetime and not value.tzinfo):
        return cls.__name__.lower(), {"text": str(value)}
    if cls is np.ndarray and value.dtype == object:
        return "objects", {"items": list(value.flat), "shape": value.shape}
    if isinstance(value, np.generic) and not value.dtype.hasobject:
        plain = value.dtype.kind in "biufU" and not isinstance(value, np.longdouble)
        held = value.item() if plain else np.array(value)
        return "scalar", {"value": held, "dtype": value.dtype.str}
    if cls is SPARSE.get(cls.__name__) and value.ndim == 2:
        held = value if value.format == "csc" else value.tocsr()
        parts = {"data": held.data, "indices": held.indices, "indptr": held.indptr}
        return "sparse", {"form": cls.__name__, "shape": value.shape, **parts}
    return tables.split(value) if cls.__module__.partition(".")[0] == "pandas" else None


def _objects(items: list[Any], shape: tuple[int, ...]) -> Any:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _sparse(form: str, shape: tuple[int, int], data: Any, indices: Any, indptr: Any) -> Any:
    compressed = sparse.csc_array if form.startswith("csc") else sparse.csr_array
    matrix = compressed((data, indices, indptr), shape=shape)
    # SciPy's kernels trust the indices.
    matrix.check_format(full_check=True)
    return SPARSE[form](matrix)


BUILDERS: dict[str, Callable[..., Any]] = {
    "set": lambda items: set(items),
    "frozenset": lambda items: frozenset(items),
    "slice": lambda start, stop, step: slice(start, stop, step),
    "range": lambda start, stop, step: range(start, stop, step),
    "decimal": lambda text: Decimal(text),
    "fraction": lambda text: Fraction(text),
    "date": lambda text: datetime.date.fromisoformat(text),
    "datetime": lambda text: datetime.datetime.fromisoformat(text),
    "objects": _objects,
    "scalar": lambda value, dtype: np.array(value, dtype)[()],
    "sparse": _sparse,
    **tables.BUILDERS,
}
