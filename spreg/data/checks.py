"""Errors for missing and infinite entries and for unknown names."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Matrix

BLOCK_ENTRIES = 1 << 22
FILL_OR_DROP = (
    "No row is dropped for you: fill in the value or drop the row (for rows of empty cells in a "
    "table, dropna(how='all'))."
)


class Named(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...


def refuse_nonfinite(X: Matrix, schema: Named) -> None:
    """Raise ValueError naming the first row of X that holds NaN or infinity, and its column."""
    found = _first_sparse(X) if sparse.issparse(X) else _first_dense(X)
    if found is not None:
        row, column, value = found
        raise bad_entry(f"Column {schema.names[column]!r} of X", row, value)


def refuse_nonfinite_vector(values: Floats, what: str) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        row = int(finite.argmin())
        raise bad_entry(what, row, values[row])


def refuse_repeats(names: Sequence[object]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"Column names are repeated: {listing(repeated)}. Rename or drop them.")


def bad_entry(what: str, row: int, value: float = np.nan) -> ValueError:
    kind = "a missing value (NaN)" if np.isnan(value) else f"an infinite value ({value})"
    return ValueError(f"{what} has {kind} in row {row}, counting from 0. {FILL_OR_DROP}")


def _first_sparse(X: Matrix) -> tuple[int, int, float] | None:
    X = X.tocsc()
    bad = np.flatnonzero(~np.isfinite(X.data))
    if not bad.size:
        return None
    entry = bad[X.indices[bad].argmin()]
    column = np.searchsorted(X.indptr, entry, side="right") - 1
    return int(X.indices[entry]), int(column), float(X.data[entry])


def _first_dense(X: Matrix) -> tuple[int, int, float] | None:
    n, p = X.shape
    # Following the chunks of an array on disk reads each of them once.
    chunk = getattr(X, "chunksize", None) or getattr(X, "chunks", None)
    width = min(p, chunk[1]) if chunk else p
    height = chunk[0] if chunk else max(1, BLOCK_ENTRIES // p)
    for top in range(0, n, height):
        found = []
        for left in range(0, p, width):
            block = np.asarray(X[top : top + height, left : left + width])
            finite = np.isfinite(block)
            if not finite.all():
                row, column = divmod(int(finite.argmin()), block.shape[1])
                found.append((top + row, left + column, float(block[row, column])))
        if found:
            return min(found)
    return None


def listing(items: Sequence[object], most: int = 6) -> str:
    """The first few items, quoted, for a message."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that helps to correct an unknown column name."""
    text, names = str(name), [str(label) for label in known]
    for other in names:
        if other != text and other.split() == text.split():
            return (
                f"There is {other!r}, which differs by stray spaces: remove them with "
                "table.columns = table.columns.str.strip()."
            )
    close = [other for other in names if other.casefold() == text.casefold()]
    close = close or difflib.get_close_matches(text, names)
    return f"Did you mean {listing(close)}?" if close else f"The names are {listing(names)}."
