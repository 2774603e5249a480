"""Certified regressions of chosen columns on all the others.

A scaled Lasso at η / √n leaves a residual z with max |z'x_k| / ‖z‖ ≤ η over the other columns.
That is Zhang and Zhang's (2014) bias factor: a debiased estimate's bias, in standard errors, is at
most η ‖b - b*‖₁ / sigma. By default η falls towards 0.5 √(log p), for each column, as long as its
regression stays clear of interpolation.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from spreg.arrays import Ints, Mask
from spreg.data.dataset import Dataset
from spreg.data.sample import storage_of
from spreg.model.fitting import sample_for
from spreg.model.model import Model
from spreg.parallel import run_all
from spreg.results.fit import Fit
from spreg.solve.nodewise import SUPPORT_SHARE, Node, Nodewise, describe, solve_block
from spreg.solve.options import Options
from spreg.terms.losses import ScaledLoss, SquaredLoss
from spreg.terms.penalties import L1

# A block's scores and residuals hold about this many numbers.
BLOCK_ENTRIES, WIDEST_BLOCK = 1 << 22, 64
# Up to this size the design is copied, so that its columns are quick to gather.
COPIED_BYTES = 1 << 28
# The bias factor that is aimed at, in units of √(log p).
BIAS_FACTOR = 0.5


def nodewise(
    data: Dataset,
    options: Options,
    columns: Ints,
    usable: Mask,
    lam: float | None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> list[Node]:
    """The Lasso of each standardised column in `columns` on the `usable` rest.

    Without `lam`, these are scaled Lassos at the default levels.
    """
    options = replace(options, standardize=True)
    sample = sample_for(Model(SquaredLoss()), data, options, len(columns), whole=False)
    design = sample.design
    if design.column_bytes * design.p <= COPIED_BYTES:
        design = design.restrict(np.arange(design.p))
    n = len(sample.coordinates.root)
    first, least = _default_levels(n, int(usable.sum())) if lam is None else (lam, lam)
    task = Nodewise(design, usable, first, least, lam is None, n - options.fit_intercept)
    size = int(np.clip(BLOCK_ENTRIES // max(design.n, design.p), 1, WIDEST_BLOCK))
    blocks = [columns[start : start + size] for start in range(0, len(columns), size)]
    solved = run_all(solve_block, task, blocks, "nodewise regressions", n_jobs, progress)
    nodes = [node for block in solved for node in block]
    return [
        node or _by_general_fit(task, data, options, j, sample.coordinates.scale[j])
        for j, node in zip(columns, nodes, strict=True)
    ]


def _default_levels(n: int, p: int) -> tuple[float, float]:
    """The first and the least. A scaled Lasso at η / √n keeps about 2 Φ(-η) p columns of noise."""
    least = BIAS_FACTOR * np.sqrt(np.log(p))
    first = max(least, -ndtri(min(SUPPORT_SHARE * n / p, 1.0) / 2))
    return float(first / np.sqrt(n)), float(least / np.sqrt(n))


def _by_general_fit(task: Nodewise, data: Dataset, options: Options, j: int, scale: float) -> Node:
    own = np.array([j])
    regression = replace(data, y=storage_of(data.X).columns(own)[0] / scale)
    weights = np.where(task.usable, 1.0, np.inf)
    weights[j] = np.inf

    def fitted(loss: SquaredLoss | ScaledLoss, lam: float) -> Fit:
        return Model(loss + L1(lam, weights)).fit(regression, **vars(options))

    sigma = fitted(ScaledLoss(), task.lam).sigma if task.scaled else None
    fit = fitted(SquaredLoss(), task.level(sigma or 0.0))
    coef = (fit.coef * fit.coordinates.scale)[fit.support]
    target = task.design.dense(own)[0]
    residual = target - task.design.times(coef[None], fit.support)[0]
    node = describe(task, target, residual, fit.support, coef)
    lower = task.lowered(node)
    return node if lower is None else _by_general_fit(lower, data, options, j, scale)
