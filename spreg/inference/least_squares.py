"""Least squares, as the correction whose M is the exact inverse of G = Z'Z.

With G = V diag(d) V', M = V diag(1 / d) V' over the eigenvalues that are not 0. A coefficient can
be estimated if and only if its column has no part in the other eigenvectors.
"""

import numpy as np
from scipy import linalg, sparse

from spreg.arrays import Floats, Ints, Mask
from spreg.data.dataset import Dataset
from spreg.data.design import refuse_beyond_memory
from spreg.data.reduction import is_worth_reducing, reduce
from spreg.data.sample import Sample
from spreg.inference.correction import Correction
from spreg.inference.inverse import Inverse, collinear_note
from spreg.inference.tiles import BLOCK_ENTRIES, tiles
from spreg.results.fit import Fit
from spreg.solve.nodewise import LEAST_SIGMA


def least_squares(
    data: Dataset, sample: Sample, usable: Mask, tested: Ints, fit: Fit
) -> Correction:
    """The step from `fit` to least squares on the `usable` columns."""
    design, columns = sample.design, np.flatnonzero(usable)
    values, vectors = linalg.eigh(_gram(data, sample, columns), driver="evd")
    null = values < LEAST_SIGMA**2
    # Z times these rows is an orthonormal basis of the columns' span.
    whitener = np.zeros((np.count_nonzero(~null), design.p))
    whitener[:, columns] = (vectors[:, ~null] / np.sqrt(values[~null])).T
    own = whitener[:, tested]
    notes = _collinear(vectors[:, null], columns, tested, data)
    spread, bound = np.linalg.norm(own, axis=0), np.zeros(len(tested))
    inverse = Inverse(sparse.csr_array(own.T @ whitener), spread, bound, "the exact inverse", notes)

    b = fit.coef * sample.coordinates.scale
    residual = sample.target - design.times(b[None])[0]
    b = b + (whitener @ design.scores(residual[None])[0]) @ whitener
    residual = sample.target - design.times(b[None])[0]

    def leverage() -> Floats:
        lengths = np.zeros(design.n)
        for _, rows, basis in tiles(sparse.csr_array(whitener), sample):
            lengths[rows] += np.einsum("ki,ki->i", basis, basis)
        return lengths

    rank = len(whitener)
    return Correction(sample, inverse, b[tested], residual, rank, residual, leverage, exact=True)


def _gram(data: Dataset, sample: Sample, columns: Ints) -> Floats:
    design, count = sample.design, len(columns)
    refuse_beyond_memory(8 * count * design.p, f"the Gram matrix of {count:,} columns")
    if is_worth_reducing(data, count):
        design = reduce(data, sample.coordinates.fit_intercept, standardize=True).design
    size = max(1, BLOCK_ENTRIES // max(design.n, design.p))
    blocks = (design.dense(columns[start : start + size]) for start in range(0, count, size))
    return np.vstack([design.scores(block)[:, columns] for block in blocks])


def _collinear(null: Floats, columns: Ints, tested: Ints, data: Dataset) -> dict[int, str]:
    """A note for each tested column that has a part in the null space, whose basis is `null`."""
    parts, notes = np.linalg.norm(null, axis=1), {}
    for k in np.flatnonzero((parts > LEAST_SIGMA) & np.isin(columns, tested)):
        shared = np.abs(null @ null[k]) > LEAST_SIGMA * parts[k]
        shared[k] = False
        notes[int(columns[k])] = collinear_note(columns[shared], data.schema)
    return notes
