"""pandas objects as plain values, which any version of pandas can take back."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from spreg.store.kind import Named


def _pandas() -> Any:
    """pandas, which a file without tables does not load."""
    return import_module("pandas")


def split(value: Any) -> tuple[str, Named] | None:
    pd, cls = _pandas(), type(value)
    if cls is pd.DataFrame:
        labels = {"index": value.index, "columns": value.columns, "attrs": value.attrs}
        dtype, *others = set(value.dtypes) or [None]
        if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return "number_table", {"values": value.to_numpy(), **labels}
        return "table", {"values": [_column(column) for _, column in value.items()], **labels}
    if cls is pd.Series:
        return "series", {**_column(value), "index": value.index, "name": value.name}
    if cls is pd.RangeIndex:
        steps = range(value.start, value.stop, value.step)
        return "range_index", {"values": steps, "name": value.name}
    if cls is pd.MultiIndex:
        parts = {"levels": list(value.levels), "codes": [np.array(c) for c in value.codes]}
        return "multi_index", {**parts, "names": list(value.names)}
    if isinstance(value, pd.Index):
        return "index", {**_column(value), "name": value.name}
    if cls is pd.Categorical:
        coded = {"codes": np.array(value.codes), "categories": value.categories}
        return "categorical", {**coded, "ordered": value.ordered}
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return "column", _column(value)
    return _split_scalar(value)


def _split_scalar(value: Any) -> tuple[str, Named] | None:
    pd = _pandas()
    if isinstance(value, pd.Interval):
        return "interval", {"left": value.left, "right": value.right, "closed": value.closed}
    if isinstance(value, pd.Timestamp):
        return "timestamp", {"utc": value.to_datetime64(), "zone": value.tz and str(value.tz)}
    if isinstance(value, pd.Timedelta):
        return "timedelta", {"value": value.to_timedelta64()}
    if isinstance(value, pd.Period):
        return "period", {"ordinal": value.ordinal, "freq": value.freqstr}
    if value is pd.NA or value is pd.NaT:
        return "missing", {"time": value is pd.NaT}
    return None


def _column(column: Any) -> Named:
    if isinstance(column.dtype, np.dtype):
        return {"values": column.to_numpy(), "dtype": str(column.dtype)}
    if column.dtype.name == "category":
        return {"values": column.array, "dtype": None}
    return {"values": list(column), "dtype": column.dtype.name}


def _table(values: Any, index: Any, columns: Any, attrs: Named) -> Any:
    pd = _pandas()
    if isinstance(values, list):
        values = {place: pd.Series(c["values"], dtype=c["dtype"]) for place, c in enumerate(values)}
    table = pd.DataFrame(values, index=range(len(index)))
    table.index, table.columns, table.attrs = index, columns, attrs
    return table


def _index(values: Any, dtype: str | None, name: Any) -> Any:
    return _pandas().Index(values, dtype=dtype, name=name, tupleize_cols=False)


def _categorical(codes: Any, categories: Any, ordered: bool) -> Any:
    return _pandas().Categorical.from_codes(codes, categories, ordered)


def _timestamp(utc: np.datetime64, zone: str | None) -> Any:
    moment = _pandas().Timestamp(utc)
    return moment if zone is None else moment.tz_localize("UTC").tz_convert(zone)


BUILDERS: dict[str, Callable[..., Any]] = {
    "table": _table,
    "number_table": _table,
    "series": lambda values, dtype, index, name: _pandas().Series(values, index, dtype, name),
    "column": lambda values, dtype: _pandas().array(values, dtype),
    "index": _index,
    "range_index": lambda values, name: _pandas().RangeIndex(values, name=name),
    "multi_index": lambda levels, codes, names: _pandas().MultiIndex(levels, codes, names=names),
    "categorical": _categorical,
    "interval": lambda left, right, closed: _pandas().Interval(left, right, closed),
    "timestamp": _timestamp,
    "timedelta": lambda value: _pandas().Timedelta(value),
    "period": lambda ordinal, freq: _pandas().Period(ordinal=ordinal, freq=freq),
    "missing": lambda time: _pandas().NaT if time else _pandas().NA,
}
