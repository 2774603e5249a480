"""The arguments that terms store: private copies, comparisons and range checks."""

import copy
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from spreg.scalars import number
from spreg.store.pickling import storable
from spreg.terms.param import Arithmetic, Open


@storable
class Listed(tuple[Any, ...]):
    """A list that a user gave, made immutable."""


def frozen(value: Any) -> Any:
    """A copy that the caller cannot change afterwards."""
    if isinstance(value, np.ndarray):
        if value.ndim == 0:
            return value.item()
        value = np.array(value)
        value.flags.writeable = False
        return value
    if isinstance(value, list | Iterator):
        return Listed(item if isinstance(item, str | Real) else frozen(item) for item in value)
    if sparse.issparse(value) or hasattr(value, "iloc"):
        return value.copy()
    if isinstance(value, Mapping):
        return {key: frozen(item) for key, item in value.items()}
    return copy.copy(value) if isinstance(value, set) else value


def same(left: Any, right: Any) -> bool:
    """Whether two slots hold equal contents."""
    if left is right:
        return True
    if isinstance(left, Arithmetic) and isinstance(right, Arithmetic):
        return same(vars(left), vars(right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if sparse.issparse(left) and sparse.issparse(right):
        return left.shape == right.shape and not (left != right).nnz
    if hasattr(left, "equals"):
        return type(left) is type(right) and bool(left.equals(right))
    if any(isinstance(side, Open) or sparse.issparse(side) for side in (left, right)):
        return type(left) is type(right) and bool(left == right)
    return bool(np.array_equal(left, right))


def check_number(
    what: str, value: Any, low: float = 0.0, high: float = np.inf, strict: bool = False
) -> None:
    """Refuse all but a Param or one finite number in a range, with its ends unless `strict`."""
    if isinstance(value, Open):
        return
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(
            f"{what} must be one number or a Param, not {type(value).__name__}. To try many "
            "values, use sp.Param('lam') and model.path(X, y, values=...)."
        )
    number(what, value, low, high, "()" if strict else "[)" if high == np.inf else "[]")


def is_zero(value: Any) -> bool:
    """Whether a slot holds the number 0, as opposed to a Param or an array."""
    return isinstance(value, Real) and not value
