"""The user's data as the diagnostics see it: a fit's own matrix Z, with G = Z'Z."""

import warnings
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data import sample
from spreg.data.checks import listing
from spreg.data.dataset import Dataset, read
from spreg.data.reduction import is_worth_reducing, reduce
from spreg.diagnostics.coefficients import in_order_of, weights_of
from spreg.scalars import vector
from spreg.solve.options import Options as FitOptions
from spreg.store.pickling import storable

# Rows of G are formed this many entries at a time.
BLOCK_ENTRIES = 2**20
# An array on disk is loaded whole, up to this many entries (2 GiB).
MAX_LOADED_ENTRIES = 2**28
# Eigenvalues of the whole design are computed up to this min(n, p).
MAX_SPECTRUM = 2000
# Columns of length 1 are dependent if a combination of length 1 is shorter than this.
DEPENDENT = 1e-6


class Options(TypedDict, total=False):
    fit_intercept: bool
    standardize: bool
    sample_weight: Any


@storable
class Design:
    """Data that has been read once, and is seen just as a fit sees it. Make one with `prepare`.

    Its operations use Z = X/√n and y/√n, so that G = Z'Z and no factor of n appears elsewhere.

    Attributes:
        data: What was read.
        options: `fit_intercept` and `standardize`, to pass to a model along with `data`.
        n: The number of rows with positive weight.
        p: The number of columns.
        schema: The names of the columns.
        scale: The factor that takes a coefficient from the user's units to those of Z.
        norms: The lengths of the columns of Z, √G_jj.
    """

    def __init__(self, data: Dataset, has_y: bool, fit_intercept: bool, standardize: bool) -> None:
        self.data, self._has_y = data, has_y
        self.options: dict[str, Any] = {"fit_intercept": fit_intercept, "standardize": standardize}
        self.sample = sample.prepare(data, fit_intercept, standardize)
        self._Z = Z = self.sample.design
        self.n, self.p, self.norms = Z.n, Z.p, Z.norms
        self.schema, self.scale = data.schema, self.sample.coordinates.scale
        self.max_rank = min(Z.p, Z.n - fit_intercept)
        if not Z.in_memory:
            # A search of the cone takes hundreds of products, and each would be a pass on disk.
            if Z.n * Z.p > MAX_LOADED_ENTRIES:
                raise ValueError(
                    f"The diagnostics load an array on disk whole, up to {MAX_LOADED_ENTRIES:,} "
                    "entries. Pass a subset of its rows or columns, or load it yourself."
                )
            self._Z = Z.restrict(np.arange(Z.p))

    def __repr__(self) -> str:
        return f"Design(n={self.n}, p={self.p})"

    @property
    def y(self) -> Floats:
        if not self._has_y:
            raise TypeError("y is missing. Pass the response, its column's name or a formula.")
        return self.sample.target

    def rows(self, values: Any, what: str) -> Floats:
        """One value for each of the user's rows, centred and weighted as the columns are."""
        where = self.sample.coordinates
        values = vector(what, values, where.n_rows)
        kept = values if where.rows is None else values[where.rows]
        return sample.centre(kept[None], where.root**2, where.fit_intercept)[0][0]

    def coef(self, values: Any, what: str, any_model: bool = False) -> Floats:
        """The user's coefficients, in the units of Z.

        A fit with other options draws a warning, unless the figures suit `any_model`.
        """
        where = None if any_model else getattr(values, "coordinates", None)
        for option, own in self.options.items():
            if getattr(where, option, own) != own:
                warnings.warn(
                    f"{what} comes from a fit with {option}={not own}, but these figures are for "
                    f"{option}={own}. Pass that option, or {what}.coef if that is what you mean.",
                    stacklevel=3,
                )
        if self.data.weights is None and weights_of(values) is not None:
            warnings.warn(
                f"{what} comes from a weighted fit, but these figures are for unweighted rows. "
                f"Pass sample_weight=, or {what}.coef if that is what you mean.",
                stacklevel=3,
            )
        return vector(what, in_order_of(self.schema, values, what)) * self.scale

    def in_units(self, name: str) -> str:
        """The name of a figure about coefficients in the units of Z, saying so if they differ."""
        return f"{name}, standardised" if self.options["standardize"] else name

    def names(self, columns: Any) -> list[str]:
        return [self.schema.names[j] for j in columns]

    def named(self, columns: Any, values: Floats) -> dict[str, float]:
        return dict(zip(self.names(columns), values.tolist(), strict=True))

    def columns(self, columns: Ints) -> Floats:
        """A copy of some columns of Z, in any order."""
        ascending, order = np.unique(columns, return_inverse=True)
        return self._Z.dense(ascending)[order].T

    def directions(self, columns: Ints) -> Floats:
        """Some columns scaled to length 1, so that their units cannot look like dependence."""
        return self.columns(columns) / self._Z.units[columns]

    def times(self, coef: Floats) -> Floats:
        """Z·coef."""
        used = np.flatnonzero(coef)
        if 8 * used.size > self.p:
            return self._Z.times(coef[None])[0]
        return self._Z.times(coef[None, used], used)[0]

    def score(self, residual: Floats) -> Floats:
        """Z'·residual."""
        return self._Z.scores(residual[None])[0]

    def gram_rows(self, columns: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The given rows of G, a few at a time: their positions, and a fresh array."""
        for some in self._batches(columns):
            yield some, self._Z.scores(self.columns(some).T)

    def gram(self, columns: Ints) -> Floats:
        """The principal submatrix of G on some columns."""
        ascending, order = np.unique(columns, return_inverse=True)
        part = self._Z if ascending.size == self.p else self._Z.restrict(ascending)
        rows = [part.scores(part.dense(some)) for some in self._batches(np.arange(part.p))]
        return np.vstack(rows)[np.ix_(order, order)] if rows else np.empty((0, 0))

    def inverse_gram(self, support: Ints) -> Floats:
        """The inverse of G_SS."""
        norms = self.norms[support]
        if support.size <= self.max_rank and norms.all():
            values, vectors = np.linalg.eigh(self.gram(support) / np.outer(norms, norms))
            if (values > DEPENDENT**2).all():
                vectors /= norms[:, None]
                return vectors / values @ vectors.T
        raise ValueError(
            f"The columns of the support ({listing(self.names(support))}) are linearly dependent, "
            "so their coefficients are not identified. Drop redundant or constant columns."
        )

    def condensed(self) -> "Design":
        """A design with the same G and, if the data are tall, far fewer rows."""
        if not is_worth_reducing(self.data, fits=20) or not self.sample.design.in_memory:
            return self
        small = copy(self)
        small._Z = reduce(self.data, **self.options).design
        small.n = small._Z.n
        return small

    @property
    def product_cost(self) -> float:
        """About how many multiplications one `score` takes."""
        return self.p * self._Z.column_bytes / 8

    @cached_property
    def spectrum(self) -> tuple[float, float]:
        """A lower bound on the least eigenvalue of G, and an upper bound on the greatest.

        Both are exact if min(n, p) is at most MAX_SPECTRUM.
        """
        if min(self.n, self.p) > MAX_SPECTRUM:
            return 0.0, float(self.norms @ self.norms)
        if self.p <= self.n:
            values = np.linalg.eigvalsh(self.gram(np.arange(self.p)))
            return max(float(values[0]) - 1e-15 * float(values[-1]), 0.0), float(values[-1])
        batches = self._batches(np.eye(self.n))
        outer = np.vstack([self._Z.times(self._Z.scores(rows)) for rows in batches])
        return 0.0, float(np.linalg.eigvalsh(outer)[-1])

    def _batches(self, items: np.ndarray) -> list[Any]:
        step = max(8, BLOCK_ENTRIES // max(self.n, self.p))
        return [items[start : start + step] for start in range(0, len(items), step)]


def prepare(
    X: Any,
    y: Any = None,
    *,
    fit_intercept: bool | None = None,
    standardize: bool | None = None,
    sample_weight: Any = None,
) -> Design:
    """Read data once, to pass in place of X (with None for y) to several diagnostics.

    Args:
        X: Any form that `Model.fit` takes. It is not copied, so leave it unchanged meanwhile.
        y: The response, its column's name or a formula, if any diagnostic will need it.
        fit_intercept: Centre the columns and y. True if left out, as in a fit.
        standardize: Scale the columns to mean square 1. Coefficients still go in and come out in
            the user's units; lam, errors and bounds refer to the scaled columns. False if left out.
        sample_weight: A weight for each row. Statements about chance then assume that a row's
            noise variance is sigma² times the mean positive weight over its own.
    """
    flags = {"fit_intercept": fit_intercept, "standardize": standardize}
    given = {name: flag for name, flag in flags.items() if flag is not None}
    if isinstance(X, Design):
        if given or y is not None or sample_weight is not None:
            raise TypeError("A Design holds its own y and options. Give them to prepare instead.")
        return X
    options, has_y = FitOptions.of(given), y is not None or isinstance(X, Dataset)
    if not has_y:
        y = np.zeros(X.shape[:1] if hasattr(X, "shape") else len(X))
    return Design(read(X, y, sample_weight), has_y, options.fit_intercept, options.standardize)
