"""Checks of numbers, and of plain vectors of numbers, given as arguments."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from spreg.arrays import Floats


def count(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    """`value` as an int, if it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not low <= int(value) <= high:
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {allowed}, not {value}.")
    return int(value)


def number(
    name: str, value: object, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """`value` as a float, if it lies in the interval; `ends` holds the interval's brackets."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    x = float(value)
    above = x >= low if ends[0] == "[" else x > low
    below = x <= high if ends[1] == "]" else x < high
    if not (above and below):
        raise ValueError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {x:g}.")
    return x


def positive(name: str, value: object) -> float:
    """`value` as a float, if it is finite and above 0."""
    return number(name, value, ends="()")


def vector(name: str, values: ArrayLike, size: int | None = None) -> Floats:
    """A copy of `values` as finite floats in one dimension, of the given size if there is one."""
    array = np.array(values, dtype=float)
    if array.ndim != 1 or array.size == 0 or size not in (None, array.size):
        wanted = "a non-empty vector" if size is None else f"a vector of length {size}"
        raise ValueError(f"{name} must be {wanted}, but its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has missing or infinite values; remove or replace them.")
    return array
