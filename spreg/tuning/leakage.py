"""Terms that carry their own copy of the response, which no resampling of rows can hold out."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.data.dataset import Dataset
from spreg.data.matrices import is_table
from spreg.data.sample import prepare
from spreg.model import Model
from spreg.terms.adaptive import AdaptiveL1
from spreg.terms.decorators import Recipe

# Vectors whose squared correlation is this near 1 are copies, up to units and origin.
COPY = 1e-10
# Shorter vectors can agree by chance.
LEAST_LENGTH = 8


def refuse_held_rows(model: Model, data: Dataset) -> None:
    """Raise if a term holds y or X'y, in any units: in its arguments, or where its code reads."""
    for term in model.terms:
        # A pilot from the same rows is a documented choice.
        if isinstance(term, AdaptiveL1):
            continue
        sources = [vars(term), None if term.built_in else getattr(type(term), "expression", None)]
        arrays = list(_arrays(sources, {}))
        telltales = _telltales(data, with_scores=not term.built_in) if arrays else []
        if any(_holds(array, vector) for array in arrays for vector in telltales):
            raise ValueError(
                f"{term.name} holds its own copy of the response, so it would see the rows that "
                "are held out. Write it with a term that is given each fold's rows: sp.ScoreTube, "
                "sp.ResidualBall or a loss from @sp.loss. Or build the model from each fold's "
                "training rows, in a loop of your own."
            )


def _telltales(data: Dataset, with_scores: bool) -> list[Floats]:
    """y, and X'y as it is raw, centred and standardised."""
    if not with_scores:
        return [data.y]
    samples = (prepare(data, *how) for how in ((False, False), (True, False), (True, True)))
    return [data.y, *(sample.design.scores(sample.target[None])[0] for sample in samples)]


def _arrays(value: Any, seen: dict[int, Any]) -> Iterator[Floats]:
    """The numeric arrays in a value, and in the variables that a function reads."""
    if id(value) in seen:
        return
    seen[id(value)] = value
    parts: Any = ()
    if isinstance(value, Recipe):
        parts = value.functions.values()
    elif isinstance(value, partial):
        parts = (value.func, value.args, value.keywords)
    elif inspect.isfunction(value):
        with suppress(ValueError):
            read = inspect.getclosurevars(value)
            names = {**read.globals, **read.nonlocals}.values()
            # Other modules' functions are libraries, which hold no data.
            parts = [v for v in names if not callable(v) or _is_beside(v, value)]
    elif isinstance(value, Mapping):
        parts = value.values()
    elif is_table(value):
        from spreg.data.frames import as_frame

        parts = [column for _, column in as_frame(value).items()]
    elif isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
        parts = value
    elif isinstance(value, list | tuple | np.ndarray) or hasattr(type(value), "to_numpy"):
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and array.size >= LEAST_LENGTH:
            yield array
    for part in parts:
        yield from _arrays(part, seen)


def _is_beside(other: Any, function: Any) -> bool:
    return getattr(other, "__module__", None) == function.__module__


def _holds(array: Floats, vector: Floats) -> bool:
    """Whether a row, a column or a stacked block of the array is a copy of the vector."""
    n, centred = len(vector), vector - vector.mean()
    if n < LEAST_LENGTH or not centred.any():
        return False
    for laid in (array, array.T):
        if laid.shape[-1] % n == 0:
            with np.errstate(invalid="ignore", over="ignore"):
                rows = laid.reshape(-1, n).astype(np.float64)
                rows -= rows.mean(axis=1, keepdims=True)
                most = np.vecdot(rows, rows) * (centred @ centred)
                if ((rows @ centred) ** 2 > (1 - COPY) * most).any():
                    return True
    return False
