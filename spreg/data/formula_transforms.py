"""The functions that formulas call in place of formulaic's own, such as bs, scale and C."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues
from formulaic.transforms import TRANSFORMS, basis_spline, encode_contrasts, stateful_transform

from spreg.arrays import Floats
from spreg.data import frames
from spreg.data.formula_syntax import AS_NUMBER, alias

# The key under which transforms find how many times each training row counts, or None.
COUNTS = "spreg.counts"


@stateful_transform
def _spline(x: Any, *args: Any, _state: Any = None, _context: Any = None, **options: Any) -> Any:
    """A B-spline basis that stays level beyond the training range, where a cubic would run off."""
    options = {"extrapolation": "clip", **options}
    if "knots" not in _state and (counts := _counts(_context)) is not None:
        basis_spline(x, *args, _state=_state, **options)
        given = inspect.signature(basis_spline).bind(x, *args, **options).arguments
        if given.get("df"):
            ends, values = given.get("degree", 3) + 1, np.asarray(x)
            inside = (values >= _state["lower_bound"]) & (values <= _state["upper_bound"])
            shares = np.linspace(0, 1, len(_state["knots"]) - 2 * ends + 2)[1:-1]
            _state["knots"][ends:-ends] = _quantiles(values[inside], counts[inside], shares)
    return basis_spline(x, *args, _state=_state, **options)


def _counts(context: Any) -> Floats | None:
    # formulaic also calls a nested transform with no context, just to find its variables.
    return None if context is None else context[COUNTS]


def _quantiles(values: Floats, counts: Floats, shares: Floats) -> list[float]:
    """NumPy's default quantiles of the values, each repeated `counts` times (1 or more)."""
    order = np.argsort(values)
    last = np.cumsum(counts[order]) - 1
    ranks = np.column_stack([last - counts[order] + 1, last]).ravel()
    return np.interp(shares * last[-1], ranks, np.repeat(values[order], 2)).tolist()


@stateful_transform
def _scale(
    x: Any,
    center: Any = True,
    scale: Any = True,
    ddof: float = 1,
    _state: Any = None,
    _context: Any = None,
) -> Any:
    """`scale(x)`, with the weighted mean and standard deviation."""
    if not _state and (counts := _counts(_context)) is not None:
        values = np.asarray(x, dtype=np.float64)
        if center is True:
            center = np.average(values, axis=0, weights=counts)
        if scale is True:
            scale = np.sqrt(counts @ (values - center) ** 2 / (counts.sum() - ddof))
    return TRANSFORMS["scale"](x, center, scale, ddof, _state=_state)


@stateful_transform
def _center(x: Any, _state: Any = None, _context: Any = None) -> Any:
    return _scale(x, scale=False, _state=_state, _context=_context)


@stateful_transform
def _standardize(
    x: Any,
    center: Any = True,
    rescale: Any = True,
    ddof: float = 0,
    _state: Any = None,
    _context: Any = None,
) -> Any:
    return _scale(x, center, rescale, ddof, _state=_state, _context=_context)


@stateful_transform
def _poly(
    x: Any, degree: int = 1, raw: bool = False, _state: Any = None, _context: Any = None
) -> Any:
    """`poly(x, degree)`, orthonormal under the weights by the three-term recurrence."""
    if not raw and not _state and (counts := _counts(_context)) is not None:
        # The columns' size must not depend on the weights' unit.
        values, counts = np.asarray(x, dtype=np.float64), counts / counts.mean()
        alpha, norms = _state["alpha"], _state["norms2"] = {}, {}
        before, current = np.zeros(len(values)), np.ones(len(values))
        for k in range(degree + 1):
            norms[k] = counts @ current**2
            alpha[k] = counts @ (values * current**2) / norms[k]
            beta = norms[k] / norms[k - 1] if k else 0.0
            before, current = current, (values - alpha[k]) * current - beta * before
    return TRANSFORMS["poly"](x, degree, raw, _state=_state)


def _as_number(x: Any) -> Any:
    return x.astype(np.float64) if isinstance(x, pd.Series) and x.dtype == bool else x


def _categorical(data: Any, contrasts: Any = None, *, levels: Any = None) -> Any:
    """`C(x)`: an indicator for every level, or the given contrasts. Unknown levels are refused."""
    column = pd.Series(data)

    def encoder(values: Any, encoder_state: dict[str, Any], model_spec: Any, **_: Any) -> Any:
        known = encoder_state.get("categories", levels)
        if known is None:
            known = frames.observed_levels(column)
            if contrasts is not None and isinstance(column.dtype, pd.CategoricalDtype):
                # Contrasts, unlike indicators, give the declared order a meaning.
                known = column.cat.remove_unused_categories().cat.categories
        known = list(known)
        frames.refuse_large_design(len(column), len(known))
        codes = frames.level_codes(column, known, column.name or "C(...)")
        encoder_state["checked"] = True
        return encode_contrasts(
            pd.Series(pd.Categorical.from_codes(codes, known)),
            contrasts,
            levels=known,
            reduced_rank=contrasts is not None,
            _state=encoder_state,
            _spec=model_spec,
        )

    return FactorValues(column, kind="categorical", spans_intercept=False, encoder=encoder)


def context(data: pd.DataFrame, counts: Floats | None) -> dict[str, Any]:
    """The names that a formula sees beside the table's columns."""
    return {
        **{alias(name): data[name] for name in data.columns if alias(name) != name},
        "bs": _spline,
        "center": _center,
        "scale": _scale,
        "standardize": _standardize,
        "poly": _poly,
        "C": _categorical,
        AS_NUMBER: _as_number,
        COUNTS: counts,
    }
