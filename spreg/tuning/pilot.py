"""The fit from whose residuals the noise is estimated, as sigma² = ‖r‖² / (n - df).

Where rows are ample it is least squares, which is unbiased whatever the signal. Otherwise it is the
cross-validated Lasso (Reid, Tibshirani and Friedman 2016), on folds that the data determine.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Ints
from spreg.data.dataset import Dataset
from spreg.data.sample import Sample, prepare
from spreg.errors import NotCertifiedError
from spreg.model import Model
from spreg.parallel import Jobs
from spreg.results.fit import Fit
from spreg.terms.losses import SquaredLoss
from spreg.terms.param import Param
from spreg.terms.penalties import L1
from spreg.tuning.crossval import Validation, cross_validate
from spreg.tuning.folds import Split, weighted_rows
from spreg.tuning.lines import Line, plan
from spreg.tuning.measures import MAX_DF, Meter

LASSO = Model(SquaredLoss() + L1(Param("lam")))
# With this many residual degrees of freedom, least squares has sigma to a tenth.
AMPLE_DF = 50
# Least squares is not tried on more columns, since its cost grows as their cube.
MOST_COLUMNS = 3000
# Nor on a sparse matrix of more entries, zeros included, since its columns are written out.
MOST_ENTRIES = 1 << 25
FOLDS = 10
# Scores within this share of a standard error, √(2/n) of the lowest, count as tied.
NEAR_TIE = 0.125
VALUES_PER_DECADE = 10
MOST_DECADES = 5
# With more rows, scores are smooth enough that a rise in the first decade ends the search.
SMOOTH_ROWS = 2000
# Rows' sort keys that agree to this many digits differ by rounding.
KEY_DIGITS = 9


def has_ample_rows(data: Dataset) -> bool:
    """Whether least squares leaves the residuals half the rows, or a quarter and `AMPLE_DF`."""
    n, p = len(weighted_rows(data)), data.schema.width
    if p > MOST_COLUMNS or (sparse.issparse(data.X) and n * p > MOST_ENTRIES):
        return False
    return n >= max(2 * p, 3) or (p <= MAX_DF * n and n - p > AMPLE_DF)


def pilot_fit(data: Dataset, options: Mapping[str, Any]) -> Fit:
    if has_ample_rows(data):
        # Columns too nearly collinear for least squares are still fit for the Lasso.
        with suppress(NotCertifiedError):
            return Model(SquaredLoss()).fit(data, **options)
    return validated_lasso(data, options)


def validated_lasso(data: Dataset, options: Mapping[str, Any]) -> Fit:
    # The dense end of a path is the costly one, so it is approached a decade at a time.
    first = 1 if len(weighted_rows(data)) > SMOOTH_ROWS else 2
    for decades in range(first, MOST_DECADES + 1):
        lines = plan(LASSO, data, None, VALUES_PER_DECADE * decades + 1, 0.1**decades, options)
        fit = validated_fit(lines, data, options)
        if fit.model.bound["lam"] > lines[0].values[-2]:
            break
    return fit


def validated_fit(lines: Sequence[Line], data: Dataset, options: Mapping[str, Any]) -> Fit:
    """The fit of least cross-validated squared error, short of interpolation.

    A small gain is usually noise that has been fitted. So the most regularised fit stands unless
    it is beaten by the standard error of y's variance, and near ties go to the stronger penalty.
    """
    n = len(weighted_rows(data))
    if n < 2:
        raise ValueError("The noise cannot be estimated from one row. Give more, or state sigma.")
    sample = prepare(data, options.get("fit_intercept", True), True)
    with Jobs(Validation(data, None, SquaredLoss(), options), None, False) as jobs:
        curves = cross_validate(_folds(sample, weighted_rows(data)), jobs, lines)
    curve = min(curves, key=lambda curve: curve.score[curve.least])
    path = curve.line.path(data, options)
    score = np.nan_to_num(curve.score[np.isin(curve.line.values, path.values)], nan=np.inf)
    if path.nonzeros[score.argmin()] > MAX_DF * n:
        score[np.isnan(Meter(path[0].model, data, options).of_path(path, MAX_DF).spare)] = np.inf
    score = score[path.order]
    if score[0] <= score.min() + np.sqrt(n) * np.std(sample.target**2):
        return path[int(path.order[0])]
    tied = score <= score.min() * (1 + NEAR_TIE * np.sqrt(2 / n))
    return path[int(path.order[tied.argmax()])]


def _folds(sample: Sample, rows: Ints) -> list[Split]:
    """Rows dealt out in the order of y, and of Z Z'y among ties, for standardised columns Z.

    Neither order depends on units, on names, or on how the rows and columns were arranged.
    """
    design = sample.design
    key = design.times(design.scores(sample.target[None]))[0] / design.root
    key = np.round(key / (np.abs(key).max() or 1.0), KEY_DIGITS)
    folds = np.lexsort((design.root, key, sample.y)).argsort() % FOLDS
    return [(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]
