"""How far a fit is from its predicted law."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from spreg.arrays import Floats
from spreg.datasets import Seed
from spreg.scalars import count, vector
from spreg.theory.evolution import StateEvolution
from spreg.theory.laws import LimitLaw

# The matching behind the joint distance takes time p³ and memory p².
MAX_JOINT_COLUMNS = 4000


def wasserstein(fit: Any, law: StateEvolution | LimitLaw, n: int | None = None) -> float:
    """The exact 2-Wasserstein distance between the empirical law of √n·coef and a limit law.

    Args:
        fit: A fit (anything with `coef` and `n_samples`), or plain coefficients.
        law: A state evolution at one level, which stands for its `lasso_law`; or a law, such as
            `debiased_law` for debiased coefficients.
        n: The number of rows. Plain coefficients need it.
    """
    coef, root_n = _coefficients(fit, n)
    law = _law(law)
    values, counts = np.unique(root_n * coef, return_counts=True)
    # The best coupling matches quantiles; `above` integrates the law's quantiles from each cut up.
    cuts = np.cumsum(counts[:-1]) / coef.size
    quantiles = law.ppf(cuts)
    above = law.excess(quantiles) + quantiles * (1 - cuts)
    product = values[0] * law.mean + np.diff(values) @ above
    return math.sqrt(max(counts @ values**2 / coef.size - 2 * product + law.second_moment, 0))


def joint_wasserstein(
    fit: Any,
    truth: ArrayLike,
    law: StateEvolution | LimitLaw,
    n: int | None = None,
    random_state: Seed = 0,
) -> float:
    """A sampled estimate of the 2-Wasserstein distance for the pairs √n·(coef_j, truth_j).

    Unlike `wasserstein`, it notices estimates that sit on the wrong columns. It matches the p
    pairs with p draws from the law, so it errs upwards on average. p is at most 4000.

    Args:
        fit: As in `wasserstein`.
        truth: The true coefficients.
        law: As in `wasserstein`.
        n: The number of rows. Plain coefficients need it.
        random_state: The seed of the draws.
    """
    coef, root_n = _coefficients(fit, n)
    if coef.size > MAX_JOINT_COLUMNS:
        raise ValueError(
            f"The joint distance takes at most {MAX_JOINT_COLUMNS} coefficients, not {coef.size}. "
            "Pass a random subset, or use wasserstein."
        )
    pairs = root_n * np.column_stack([coef, vector("truth", truth, coef.size)])
    cost = cdist(pairs, _law(law).sample_pairs(coef.size, random_state), "sqeuclidean")
    return math.sqrt(cost[linear_sum_assignment(cost)].mean())


def _coefficients(fit: Any, n: int | None) -> tuple[Floats, float]:
    n = getattr(fit, "n_samples", None) if n is None else n
    if n is None:
        raise TypeError("Plain coefficients need n, the number of rows that they were fitted on.")
    return vector("coef", getattr(fit, "coef", fit)), math.sqrt(count("n", n))


def _law(law: StateEvolution | LimitLaw) -> LimitLaw:
    if not isinstance(law, StateEvolution | LimitLaw):
        raise TypeError("law must be the result of state_evolution, or one of its laws.")
    return law.lasso_law if isinstance(law, StateEvolution) else law
