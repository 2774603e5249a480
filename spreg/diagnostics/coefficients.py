"""What a result brings along when it is passed as coefficients: its names and its weights."""

from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.data.checks import listing
from spreg.data.sample import Coordinates
from spreg.data.schema import Schema


def named_schema(result: Any) -> Schema | None:
    """The columns of a fit or a second stage, if it came from a table."""
    schema = getattr(getattr(result, "coordinates", result), "schema", None)
    return schema if isinstance(schema, Schema) and schema.named else None


def in_order_of(schema: Schema, values: Any, what: str) -> Floats:
    """One coefficient for each column: by name where both sides have names, else by position."""
    own, coef = named_schema(values), getattr(values, "coef", values)
    if coef is None or np.isscalar(coef):
        raise TypeError(f"{what} must be coefficients, one for each column, not {coef!r}.")
    if own is not None and schema.named and own.names != schema.names:
        if unshared := sorted(set(own.names) ^ set(schema.names)):
            raise ValueError(
                f"{what} was fitted to other columns: only one side has {listing(unshared)}. Use "
                f"the same columns, or pass {what}.coef to match them by position."
            )
        coef = dict(zip(own.names, coef.tolist(), strict=True))
    return schema.per_column(coef, None, what, 0.0)


def weights_of(result: Any) -> Floats | None:
    """The sample weights of a fit or a second stage, summing to 1; None if it has none."""
    if isinstance(where := getattr(result, "coordinates", None), Coordinates):
        weighted = where.rows is not None or np.ptp(where.root) > 0
        return where.per_row(where.root**3) if weighted else None
    return getattr(getattr(result, "weighting", None), "weights", None)
