"""Laws of the true coefficients, on the scale theta = √n·coef."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spreg.arrays import Floats
from spreg.datasets import Seed
from spreg.scalars import count, number, positive, vector
from spreg.store.pickling import storable

# Arrays of points × components are built this many entries at a time.
BLOCK = 2**16


def normal_pdf(x: Any) -> Any:
    # scipy.stats.norm.pdf spends longer on its arguments than the root finders spend on a step.
    return np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


@storable
class Prior:
    """A mixture of normal laws for theta = √n·coef. A standard deviation of 0 is a point mass.

    Args:
        means: The components' means.
        sds: Their standard deviations.
        weights: Their probabilities, which sum to 1.
    """

    def __init__(self, means: ArrayLike, sds: ArrayLike, weights: ArrayLike) -> None:
        means, sds = vector("means", means), vector("sds", sds)
        weights = vector("weights", weights)
        if not means.size == sds.size == weights.size:
            raise ValueError("A prior needs one weight, and one spread, for each of its values.")
        if (sds < 0).any() or (weights < 0).any():
            raise ValueError("A prior's weights and standard deviations cannot be negative.")
        if not math.isclose(weights.sum(), 1):
            raise ValueError(f"A prior's weights must sum to 1, not {weights.sum():g}.")
        used = weights > 0
        self.means, self.sds, self.weights = means[used], sds[used], weights[used] / weights.sum()

    @property
    def second_moment(self) -> float:
        """E theta², which is the risk of estimating every coefficient by 0."""
        return float(self.weights @ (self.means**2 + self.sds**2))

    @property
    def sparsity(self) -> float:
        """P(theta ≠ 0)."""
        return float(self.weights @ ((self.means != 0) | (self.sds != 0)))

    def sample(self, size: int, random_state: Seed = 0) -> Floats:
        """Independent draws of theta."""
        rng = np.random.default_rng(random_state)
        chosen = rng.choice(self.weights.size, count("size", size), p=self.weights)
        return rng.normal(self.means[chosen], self.sds[chosen])

    def average(self, function: Callable[..., Any], *points: ArrayLike) -> Floats:
        """Average `function(means, sds, *points)` over the components, at every point.

        If the function returns several arrays, they come back along the first axis.
        """
        arrays = np.broadcast_arrays(*points)
        columns = [np.reshape(array, (-1, 1)) for array in arrays]
        step = max(1, BLOCK // self.weights.size)
        blocks = [
            np.asarray(function(self.means, self.sds, *(c[i : i + step] for c in columns)))
            @ self.weights
            for i in range(0, max(1, arrays[0].size), step)
        ]
        return np.concatenate(blocks, axis=-1).reshape(blocks[0].shape[:-1] + arrays[0].shape)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.weights.size} components, s={self.sparsity:.4g}>"


class BernoulliGaussian(Prior):
    """theta is N(0, scale²) with probability s, and otherwise 0."""

    def __init__(self, s: float, scale: float = 1.0) -> None:
        self.s, self.scale = number("s", s, 0, 1, "[]"), positive("scale", scale)
        super().__init__([0, 0], [0, scale], [1 - s, s])

    def __repr__(self) -> str:
        return f"BernoulliGaussian(s={self.s:g}, scale={self.scale:g})"


class PointMasses(Prior):
    """theta takes each of `values` with the matching probability (all equal, if left out)."""

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        values = vector("values", values)
        if weights is None:
            values, counts = np.unique(values, return_counts=True)
            weights = counts / counts.sum()
        super().__init__(values, np.zeros(values.size), weights)


class Empirical(PointMasses):
    """The empirical law of √n·coef.

    Args:
        coef: The true coefficients.
        n: The number of rows. Pass 1 if the vector is on the scale of theta already.
    """

    def __init__(self, coef: ArrayLike, n: int) -> None:
        super().__init__(math.sqrt(count("n", n)) * vector("coef", coef))


def check_setting(delta: float, sigma: float, prior: Prior) -> tuple[float, float]:
    if not isinstance(prior, Prior):
        raise TypeError(
            "prior must be BernoulliGaussian(s), PointMasses(values, weights), Empirical(coef, n) "
            f"or another Prior, not {type(prior).__name__}."
        )
    return positive("delta", delta), positive("sigma", sigma)
