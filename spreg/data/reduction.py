"""Tall data as its triangular factor, for models that see the rows only through lengths."""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import lapack

from spreg.arrays import Floats
from spreg.data.dataset import Dataset
from spreg.data.design import DenseDesign
from spreg.data.matrices import cut
from spreg.data.sample import (
    Coordinates,
    Sample,
    kept_rows,
    on_all_rows,
    refuse_unusable,
    scale_of,
    storage_of,
)
from spreg.tolerances import DEFAULT_TOL

# Below this share of a column's square length, a Cholesky pivot has lost too many digits.
SMALLEST_PIVOT = 1e-6
# A dataset's Gram matrix is formed once, for all its fits and folds, and goes when it does.
_GRAMS: WeakKeyDictionary[Dataset, dict[bool, tuple[Floats, Floats]]] = WeakKeyDictionary()


def is_worth_reducing(data: Dataset, fits: int) -> bool:
    """Whether one pass of cost n p² beats the passes of cost n p that `fits` fits would make."""
    storage = storage_of(data.X)
    n, p = storage.n, storage.p
    if n < 4 * p or n * p < 200_000 or not storage.gives_rows:
        return False
    return p <= (100 * fits if storage.in_memory else 4000)


def reduce(
    data: Dataset, fit_intercept: bool, standardize: bool, tol: float = DEFAULT_TOL
) -> Sample:
    """The sample rotated into p + 1 rows, in one pass over X (two if in memory and collinear)."""
    rows, weights = kept_rows(data)
    origin = np.zeros(data.X.shape[1] + 1)
    first, factor, distortion = 0 if fit_intercept else 1, None, 0.0
    with np.errstate(invalid="ignore", over="ignore"):
        # The Gram matrix is the quicker way, but may fail, and on disk a second pass is dear.
        if storage_of(data.X).in_memory:
            origin[:], gram = _gram(data, fit_intercept)
            refuse_unusable(data, gram.diagonal()[1:-1])
            factor = triangular_factor(gram[first:, first:])
            distortion = np.inf if factor is None else _distortion(factor, len(weights))
        if factor is None or distortion > tol / 10:
            # Reflections change each column by a rounding, which the certificate allows for.
            distortion = 0.0
            factor = _by_reflections(_blocks(data, origin, fit_intercept), len(origin) + 1, first)
            refuse_unusable(data, np.square(factor[:, 1 - first : -1]).sum(axis=0))
    mean = origin + factor[0, 1:] / factor[0, 0] if fit_intercept else origin
    # The factor's first row and column are the intercept's: leaving them out centres the rest.
    vectors = np.ascontiguousarray(factor[1 - first :, 1 - first :].T)
    Z, target = vectors[:-1], vectors[-1]
    norms = np.sqrt(np.vecdot(Z, Z))
    scale = scale_of(norms, standardize)
    Z /= scale[:, None]
    coordinates = Coordinates(
        data.schema,
        mean[:-1],
        scale,
        rows,
        np.sqrt(weights),
        len(data.y),
        fit_intercept,
        standardize,
        norms / scale,
    )
    design = DenseDesign(Z, np.zeros(len(target)), norms / scale)
    design.distortion, design.centres = distortion, np.abs(mean[:-1]) / scale * (norms > 0)
    y = data.y if rows is None else data.y[rows]
    return Sample(design, coordinates, y, float(mean[-1]), target, reduced=True)


def _gram(data: Dataset, centred: bool) -> tuple[Floats, Floats]:
    """An origin, and the weighted mean of the products of [1, X, y] measured from it."""
    known = _GRAMS.setdefault(data, {})
    if centred not in known:
        origin = np.zeros(data.X.shape[1] + 1)
        gram = _downdated(data, origin, centred)
        if gram is None:
            gram = _plain_gram(data, origin, centred)
        if gram is None:
            gram = np.asarray(sum(b.T @ b for b in _blocks(data, origin, centred)))
        known[centred] = origin, gram
    return known[centred]


def _downdated(data: Dataset, origin: Floats, centred: bool) -> Floats | None:
    """A fold's Gram matrix, as that of all the rows less that of the few held out."""
    whole = data.whole
    if whole is None or whole.X is not data.X or whole.y is not data.y or data.weights is None:
        return None
    before = np.ones(len(data.y)) if whole.weights is None else whole.weights
    dropped = before - data.weights
    rows = np.flatnonzero(dropped)
    if not 0 < len(rows) < 0.4 * len(dropped) or dropped.min() < 0:
        return None
    start, total = _gram(whole, centred)
    out = replace(data, X=cut(data.X, rows), y=data.y[rows], weights=dropped[rows])
    part = sum(b.T @ b for b in _blocks(out, start, False))
    gram = total - dropped.sum() / before.sum() * part
    # A column that lives mostly in the rows held out would lose its digits.
    if not (gram.diagonal() >= 0.1 * total.diagonal()).all():
        return None
    origin[:] = start
    return gram * (before.sum() / data.weights.sum())


def _plain_gram(data: Dataset, origin: Floats, centred: bool) -> Floats | None:
    """The Gram matrix of [1, X, y] / sqrt(n) straight from X, unless it needs weights or shifts."""
    X, n = data.X, len(data.y)
    if data.weights is not None or type(X) is not np.ndarray:
        return None
    head = X[:256]
    if centred and not (np.abs(head.mean(axis=0)) <= 10 * head.std(axis=0)).all():
        return None
    origin[-1] = data.y[0] if centred else 0.0
    ends = np.array([np.ones(n), data.y - origin[-1]])
    gram = np.empty((X.shape[1] + 2,) * 2)
    gram[1:-1, 1:-1] = X.T @ X
    gram[[0, -1], 1:-1] = [end @ X for end in ends]
    gram[1:-1, [0, -1]] = gram[[0, -1], 1:-1].T
    gram[np.ix_([0, -1], [0, -1])] = ends @ ends.T
    return gram / n


def triangular_factor(gram: Floats) -> Floats | None:
    """Upper triangular R with R'R = gram, or None if rounding would spoil it."""
    lengths = gram.diagonal()
    if not lengths.all():
        return None
    try:
        lower = np.asarray(np.linalg.cholesky(gram), np.float64)
    except np.linalg.LinAlgError:
        return None
    return lower.T if (lower.diagonal() ** 2 > SMALLEST_PIVOT * lengths).all() else None


def _distortion(factor: Floats, rows: int) -> float:
    """A bound on the relative error of |factor b|², for every b, from rounding in the Gram matrix.

    With columns of length 1, each entry of that matrix is off by at most about sqrt(rows) eps
    (Higham and Mary 2019). The error is under its width times that, times the norm of its inverse.
    """
    scaled = factor / np.sqrt(np.einsum("ij,ij->j", factor, factor))
    least_eigenvalue = lapack.dpocon(scaled.T, 1.0, uplo="L")[0]
    return float(len(factor) * np.sqrt(rows) * np.finfo(float).eps / max(least_eigenvalue, 1e-300))


def _by_reflections(blocks: Iterator[Floats], width: int, first: int) -> Floats:
    """The QR factor of the stacked blocks from column `first` on, accurate at any rank."""
    factor = np.zeros((width - first, width - first), order="F")
    for block in blocks:
        panel = min(32, len(factor))
        factor = lapack.dtpqrt(0, panel, factor, block[:, first:], overwrite_a=True)[0]
    return factor


def _blocks(data: Dataset, origin: Floats, centred: bool) -> Iterator[Floats]:
    """Blocks of sqrt(w) [1, X, y], less an `origin` near the means, which the first one sets."""
    rows, weights = kept_rows(data)
    root = on_all_rows(np.sqrt(weights), rows, data)
    placed = not centred
    for span, raw in storage_of(data.X).row_blocks():
        y, roots = data.y[span], root[span]
        if not placed and roots.any():
            # An observed row, so that a constant column becomes exactly zero.
            row = int(roots.argmax())
            origin[:-1], origin[-1] = raw[row], y[row]
            placed = True
        block = np.empty((len(y), len(origin) + 1))
        block[:, 0] = 1.0
        np.subtract(raw, origin[:-1], out=block[:, 1:-1])
        block[:, -1] = y - origin[-1]
        block *= roots[:, None]
        yield block
