"""A dataset made ready for fitting: weighted, centred and standardised, with the way back."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Matrix
from spreg.data.checks import refuse_nonfinite
from spreg.data.dataset import Dataset
from spreg.data.design import DenseDesign, Design, ImplicitDesign, refuse_columns
from spreg.data.disk import DiskStorage
from spreg.data.schema import Schema
from spreg.data.storage import BLOCK_ENTRIES, DenseStorage, SparseStorage, Storage
from spreg.store.pickling import storable

# Up to this many entries, writing Z out is cheaper than centring implicitly.
SMALL_ENTRIES = 1 << 15
# A column whose variance is under this share of its mean square is centred explicitly.
OFFSET_SHARE = 1e-5
# A column's length may be this many times the spread of most of its values. Only a column longer
# than the second number is examined.
FAR_VALUE, LONG_COLUMN = 1e11, 1e6


@storable
@dataclass(frozen=True, eq=False)
class Coordinates:
    """The change between the user's coefficients and the model's, b = scale * coef.

    Attributes:
        rows: The rows of positive weight, or None for all.
        root: The square roots of their weights, which sum to 1.
        n_rows: The number of the user's rows.
        norms: The root mean square of each column, as the penalties see it. None if not kept.
    """

    schema: Schema
    mean: Floats
    scale: Floats
    rows: Ints | None
    root: Floats
    n_rows: int
    fit_intercept: bool
    standardize: bool
    norms: Floats | None = None

    def per_row(self, values: Floats) -> Floats:
        """A vector of the design's row space, as one unweighted value for each user's row."""
        if self.rows is None:
            return values / self.root
        result = np.zeros(self.n_rows)
        result[self.rows] = values / self.root
        return result


@dataclass(frozen=True, eq=False)
class Sample:
    """What a model is fitted to.

    Attributes:
        y: The response on the rows of positive weight.
        level: Its weighted mean if there is an intercept, else 0.
        target: sqrt(w) (y - level), in the design's row space.
        reduced: Whether `design` and `target` are rotated into p + 1 rows. Lengths and scores
            are as before, but single rows are gone.
    """

    design: Design
    coordinates: Coordinates
    y: Floats
    level: float
    target: Floats
    reduced: bool = False


def storage_of(X: Matrix) -> Storage:
    if type(X) is np.ndarray:
        return DenseStorage(X)
    return SparseStorage(X) if sparse.issparse(X) else DiskStorage(X)


def prepare(data: Dataset, fit_intercept: bool = True, standardize: bool = False) -> Sample:
    """Centre (with an intercept) and scale (if asked) the columns, copying X only if it is tiny."""
    storage = storage_of(data.X)
    rows, weights = kept_rows(data)
    root = np.sqrt(weights)
    y = data.y if rows is None else data.y[rows]
    target, level, _ = centre(y[None], weights, fit_intercept)
    design: Design
    if storage.n * storage.p <= SMALL_ENTRIES:
        raw = storage.columns(slice(None))
        Z, mean, norms = centre(raw if rows is None else raw[:, rows], weights, fit_intercept)
        refuse_unusable(data, norms, rows is not None)
        scale = scale_of(norms, standardize)
        if standardize:
            Z /= scale[:, None]
        design = DenseDesign(Z, root, norms / scale)
    else:
        if not storage.in_memory:
            storage.expect(on_all_rows(root * target[0], rows, data), fit_intercept, standardize)
        design = _implicit(data, storage, rows, weights, fit_intercept, standardize)
        mean = design.mean if storage.origin is None else design.mean + storage.origin
        scale = design.scale
    design.centres = np.abs(mean) / scale * (design.norms > 0)
    coordinates = Coordinates(
        data.schema, mean, scale, rows, root, storage.n, fit_intercept, standardize, design.norms
    )
    return Sample(design, coordinates, y, float(level[0]), target[0])


def refuse_dense(data: Dataset, columns: int) -> None:
    """Raise MemoryError, without reading X, if so many columns cannot be written out at once."""
    rows = len(data.y) if data.weights is None else np.count_nonzero(data.weights)
    refuse_columns(storage_of(data.X), columns, int(rows))


def refuse_far_values(data: Dataset, sample: Sample) -> None:
    """Raise if a few values dwarf the rest of a column, whose digits centring would take.

    A likelihood can fit those rows at no cost, and its answer then rests on the rest alone.
    """
    coordinates = sample.coordinates
    lengths = sample.design.norms * coordinates.scale
    for j in np.flatnonzero(lengths > LONG_COLUMN).tolist():
        values = storage_of(data.X).columns(np.array([j]))[0]
        values = values if coordinates.rows is None else values[coordinates.rows]
        gaps = np.diff(np.unique(values))
        if gaps.size and lengths[j] > FAR_VALUE * len(gaps) * np.quantile(
            gaps, 0.5, method="lower"
        ):
            raise ValueError(
                f"Column {data.schema.names[j]!r} holds {values[np.abs(values).argmax()]:g}, so "
                "far from its other values that their digits would be lost. If that is a code for "
                "a missing value, impute it or drop its rows."
            )


def kept_rows(data: Dataset) -> tuple[Ints | None, Floats]:
    """The rows of positive weight (None for all), and their weights scaled to sum to 1."""
    if data.weights is None:
        return None, np.full(len(data.y), 1 / len(data.y))
    rows = None if data.weights.all() else np.flatnonzero(data.weights)
    weights = data.weights if rows is None else data.weights[rows]
    weights = weights / weights.max()
    return rows, weights / weights.sum()


def centre(raw: Matrix, weights: Floats, centred: bool) -> tuple[Floats, Floats, Floats]:
    """Rows of `raw` as weighted, centred vectors, with their means and lengths."""
    with np.errstate(invalid="ignore", over="ignore"):
        if centred:
            # Taking off the first entry is exact for a constant, and nearly so far from 0.
            first = raw[:, :1]
            Z = np.subtract(raw, first, order="C", dtype=np.float64)
            mean = Z @ weights
            Z -= mean[:, None]
            mean += first[:, 0]
        else:
            Z, mean = np.array(raw, dtype=np.float64, order="C"), np.zeros(len(raw))
        Z *= np.sqrt(weights)
        return Z, mean, np.sqrt(np.vecdot(Z, Z))


def scale_of(norms: Floats, standardize: bool) -> Floats:
    return np.where(norms > 0, norms, 1.0) if standardize else np.ones(len(norms))


def refuse_unusable(data: Dataset, norms: Floats, rows_hidden: bool = False) -> None:
    """Raise if the column lengths betray NaN, infinity or overflow in X."""
    finite = np.isfinite(norms)
    if rows_hidden or not finite.all():
        refuse_nonfinite(data.X, data.schema)
    if not finite.all():
        name = data.schema.names[int(finite.argmin())]
        raise ValueError(f"Column {name!r} is too large to square. Divide it by a power of ten.")


def on_all_rows(values: Floats, rows: Ints | None, data: Dataset) -> Floats:
    if rows is None:
        return values
    result = np.zeros(len(data.y))
    result[rows] = values
    return result


def _implicit(
    data: Dataset,
    storage: Storage,
    rows: Ints | None,
    weights: Floats,
    centred: bool,
    standardize: bool,
) -> ImplicitDesign:
    with np.errstate(invalid="ignore", over="ignore"):
        mean, square = storage.moments(on_all_rows(weights, rows, data), data.weights is None)
    refuse_unusable(data, square)
    if not centred:
        mean = np.zeros(storage.p)
    variance = square - mean**2
    norms = np.sqrt(np.maximum(variance, 0.0))
    suspects = np.flatnonzero(variance < OFFSET_SHARE * square)
    exact = [np.empty((0, len(weights)))]
    batch = max(1, 8 * BLOCK_ENTRIES // storage.n)
    for start in range(0, len(suspects), batch):
        columns = suspects[start : start + batch]
        raw = storage.columns(columns)
        Z, mean[columns], norms[columns] = centre(
            raw if rows is None else raw[:, rows], weights, centred
        )
        if storage.origin is not None:
            mean[columns] -= storage.origin[columns]
        exact.append(Z[norms[columns] > 0])
    off_centre = suspects[norms[suspects] > 0]
    scale = scale_of(norms, standardize)
    written = np.concatenate(exact)
    written /= scale[off_centre, None]
    root = np.sqrt(weights)
    return ImplicitDesign(storage, rows, root, mean, scale, norms / scale, off_centre, written)
