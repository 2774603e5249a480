"""Halves of the rows, and what a model selects on each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.data.dataset import Dataset, read, take_rows
from spreg.data.design import DENSE_LIMIT_BYTES
from spreg.data.matrices import as_matrix, is_on_disk
from spreg.data.sample import prepare
from spreg.model import Model, fitting
from spreg.solve.options import Options, Resampling
from spreg.terms.linear import NonNegative
from spreg.terms.protocol import Constraint, OnCoefficients
from spreg.tuning.folds import weighted_rows


@dataclass(frozen=True, eq=False)
class Half:
    """The rows of a subsample, and the seed of its random penalties."""

    rows: Ints
    seed: int


@dataclass(frozen=True, eq=False)
class Selector:
    """A model and its data.

    Attributes:
        raw: The user's X, y and weights if each subsample must learn its own encoding, else None.
        members: Columns x candidates, with a 1 where a column belongs to a candidate.
    """

    model: Model
    data: Dataset
    raw: tuple[Any, Any, Any] | None
    options: Options
    members: sparse.csr_array
    weakness: float


def draw_halves(
    model: Model, data: Dataset, count: int, pairs: bool, random_state: Any
) -> list[Half]:
    """Subsamples of ⌊n/2⌋ rows; with `pairs`, both halves of each split in turn."""
    rows = weighted_rows(data)
    if len(rows) < 4:
        raise ValueError(f"Halving needs at least 4 rows of positive weight, not {len(rows)}.")
    # A half with one class alone would have no optimum, so classes are dealt out evenly.
    classes = None if model.loss is None else model.loss.escape(data.y)
    rng, halves = np.random.default_rng(random_state), list[Half]()
    while len(halves) < count:
        order = rng.permutation(rows)[: len(rows) // 2 * 2]
        if classes is not None:
            order = order[np.argsort(classes[order], kind="stable")]
        for start in range(1 + pairs):
            halves.append(Half(np.sort(order[start::2]), int(rng.integers(2**63))))
    return halves


def select(values: Any, selector: Selector, half: Half) -> tuple[Floats | None, sparse.csr_array]:
    """The Param's values if any, the most regularised first, and the candidates chosen at each."""
    data, options = _subsample(selector, half)
    options = Resampling(**vars(options))
    if values is None:
        coefs = sparse.csr_array(fitting.fit(selector.model, data, options).coef[None])
    else:
        path = fitting.path(selector.model, data, options, values)
        values, coefs = path.values[path.order], path.coefs[path.order]
    return values, (abs(coefs) @ selector.members) > 0


def refuse_randomising(model: Model, data: Dataset) -> None:
    """Raise if rescaling columns would change a term's sense, or load too much of X from disk."""
    size = 8 * (len(weighted_rows(data)) // 2) * data.schema.width
    # A Dask array is rescaled lazily.
    if is_on_disk(data.X) and not hasattr(data.X, "compute") and size > DENSE_LIMIT_BYTES:
        raise MemoryError(
            f"weakness needs a rescaled copy of each subsample, which takes {size / 2**30:,.1f} "
            f"GB; the limit is {DENSE_LIMIT_BYTES / 2**30:g} GB. Leave weakness at 1, or pass X as "
            "a Dask array."
        )
    for term in model.terms:
        compares = isinstance(term, OnCoefficients) and (
            type(term).operator is not OnCoefficients.operator
        )
        has_units = isinstance(term, Constraint) and term.user_units
        if compares or (has_units and not isinstance(term, NonNegative)):
            raise ValueError(
                f"weakness rescales columns at random, which would change the meaning of "
                f"{term.name}. Leave weakness at 1 for this model."
            )


def _subsample(selector: Selector, half: Half) -> tuple[Dataset, Options]:
    options, weakened = selector.options, selector.weakness < 1
    if selector.raw is not None:
        data = read(*take_rows(*selector.raw, half.rows))
    elif weakened:
        data = take_rows(selector.data, None, None, half.rows)[0]
    else:
        data = selector.data.subset(half.rows)
    if not weakened:
        return data, options
    # Shrinking a column raises its penalty, whatever the penalty. Standardising would undo that,
    # so it is done here first.
    factors = np.random.default_rng(half.seed).choice([selector.weakness, 1.0], data.schema.width)
    if options.standardize:
        factors /= prepare(data, options.fit_intercept, True).coordinates.scale
    return replace(data, X=as_matrix(data.X * factors)), replace(options, standardize=False)
