"""The noise level of a regression whose response has outliers.

It is the median absolute residual of a Huber fit, over 0.6745 (Huber 1981, chapter 7). With many
columns, that fit is on those whose scores stand out from noise, taken in a few rounds.
"""

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.sample import Sample
from spreg.terms.protocol import weighted_quantile

# The threshold, in standard deviations, at which Huber's loss is 95% efficient under normal noise.
EFFICIENT = 1.345
NORMAL_MEDIAN = 0.6744897501960817
FEW_COLUMNS, MOST_COLUMNS, MOST_ROUNDS, MOST_STEPS = 30, 200, 10, 500


def robust_noise(sample: Sample) -> float:
    """It scales with y, and depends neither on the columns' units nor on how far out a row lies."""
    design, y, root = sample.design, sample.y, sample.design.root
    n, p, centred = design.n, design.p, sample.coordinates.fit_intercept
    residuals = y - centred * weighted_quantile(y, root**2, 0.5)
    most = min(n // 3, MOST_COLUMNS)
    chosen = np.arange(p if p <= min(most, FEW_COLUMNS) else 0)
    for _ in range(MOST_ROUNDS):
        basis = _basis(sample, chosen)
        residuals, sigma = _huber_fit(residuals, basis, root)
        if len(chosen) in (p, most):
            break
        clipped = root * np.clip(residuals, -EFFICIENT * sigma, EFFICIENT * sigma)
        scores = np.abs(design.scores(clipped[None])[0]) / design.units
        count = int(np.sum(scores > np.sqrt(2 * np.log(p) / n * (clipped @ clipped))))
        if not count:
            break
        count = min(count, len(chosen) + 5, most - len(chosen))
        chosen = np.union1d(chosen, np.argsort(-scores, kind="stable")[:count])
    # An exact fit has no noise, and any threshold near the response's rounding gives that fit.
    return max(sigma, 1e-8 * _spread(y - weighted_quantile(y, root**2, 0.5), root)) or 1.0


def _basis(sample: Sample, columns: Ints) -> Floats:
    """Orthonormal columns that span these and the intercept."""
    design = sample.design
    vectors = design.dense(columns) / design.units[columns, None]
    vectors = np.vstack([vectors, design.root * sample.coordinates.fit_intercept])
    basis, sizes, _ = np.linalg.svd(vectors.T, full_matrices=False)
    return basis[:, sizes > 1e-11]


def _huber_fit(residuals: Floats, basis: Floats, root: Floats) -> tuple[Floats, float]:
    """Least-squares steps on the clipped residuals, with the scale taken anew at each."""
    n, rank = basis.shape
    for _ in range(MOST_STEPS):
        sigma = _spread(residuals, root) * np.sqrt(n / max(n - rank, 1))
        step = (root * np.clip(residuals, -EFFICIENT * sigma, EFFICIENT * sigma)) @ basis
        residuals = residuals - basis @ step / root
        if step @ step <= (1e-9 * sigma) ** 2:
            break
    return residuals, float(sigma)


def _spread(residuals: Floats, root: Floats) -> float:
    """From the median size; where over half are 0, from that of the rest."""
    sizes, weights = np.abs(residuals), root**2
    median = weighted_quantile(sizes, weights, 0.5 + 1e-12)
    if not median and sizes.any():
        median = weighted_quantile(sizes, weights * (sizes > 0), 0.5)
    return median / NORMAL_MEDIAN
