"""The limit laws of one coordinate of the Lasso and of its debiased form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri

from spreg.arrays import Floats
from spreg.datasets import Seed
from spreg.store.pickling import storable
from spreg.theory.priors import Prior, normal_pdf


def soft(x: Floats, threshold: float) -> Floats:
    return x - np.clip(x, -threshold, threshold)


@storable
@dataclass(frozen=True)
class LimitLaw:
    """The law of soft(theta + tau·Z, threshold), with theta from `prior` and Z standard normal.

    It describes √n times an estimated coefficient. The debiased Lasso has threshold 0.
    """

    prior: Prior
    tau: float
    threshold: float

    def cdf(self, x: ArrayLike) -> Floats:
        """P(estimate ≤ x)."""
        return self._noisy_cdf(self._before_threshold(x))[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """The density away from 0. It integrates to 1 − `zero_mass`."""

        def density(mean: Floats, sd: Floats, y: Floats) -> Floats:
            spread = np.hypot(sd, self.tau)
            return normal_pdf((y - mean) / spread) / spread

        return self.prior.average(density, self._before_threshold(x))[()]

    def ppf(self, q: ArrayLike) -> Floats:
        """The quantiles at probabilities q, which lie strictly between 0 and 1."""
        q = np.asarray(q, dtype=float)
        if not ((q > 0) & (q < 1)).all():
            raise ValueError("q must lie strictly between 0 and 1.")
        # A mixture's quantile lies between those of its components.
        widest = np.hypot(self.prior.sds.max(), self.tau)
        reach = np.abs(self.prior.means).max() + widest * (np.abs(ndtri(q)) + 1)
        found = find_root(
            lambda y, q: self._noisy_cdf(y) - q,
            (-reach, reach),
            args=(q,),
            tolerances={"xatol": 1e-13 * self.tau},
        )
        return soft(found.x, self.threshold)

    def sample(self, size: int, random_state: Seed = 0) -> Floats:
        """Independent draws of the estimate."""
        return self.sample_pairs(size, random_state)[:, 0]

    def sample_pairs(self, size: int, random_state: Seed = 0) -> Floats:
        """Independent draws from the joint law, as rows (estimate, truth)."""
        rng = np.random.default_rng(random_state)
        truth = self.prior.sample(size, rng)
        return np.column_stack([soft(rng.normal(truth, self.tau), self.threshold), truth])

    @property
    def zero_mass(self) -> float:
        """P(estimate = 0)."""
        below, above = self._noisy_cdf([-self.threshold, self.threshold])
        return float(above - below)

    @property
    def mean(self) -> float:
        """E estimate."""
        return float(self._tail(1, self.threshold, 1) - self._tail(-1, self.threshold, 1))

    @property
    def second_moment(self) -> float:
        """E estimate²."""
        return float(self._tail(1, self.threshold, 2) + self._tail(-1, self.threshold, 2))

    def excess(self, x: ArrayLike) -> Floats:
        """E max(estimate − x, 0)."""
        x = np.asarray(x, dtype=float)
        beyond = self._tail(np.where(x < 0, -1, 1), np.abs(x) + self.threshold, 1)
        return beyond + np.where(x < 0, self.mean - x, 0)

    def _before_threshold(self, x: ArrayLike) -> Floats:
        x = np.asarray(x, dtype=float)
        return x + np.where(x < 0, -self.threshold, self.threshold)

    def _noisy_cdf(self, y: ArrayLike) -> Floats:
        return self.prior.average(lambda mean, sd, y: ndtr((y - mean) / np.hypot(sd, self.tau)), y)

    def _tail(self, side: ArrayLike, start: ArrayLike, power: int) -> Floats:
        """E max(side·(theta + tau·Z) − start, 0)^power, for power 1 or 2."""

        def moment(mean: Floats, sd: Floats, side: Floats, start: Floats) -> Any:
            spread = np.hypot(sd, self.tau)
            u = (side * mean - start) / spread
            first = normal_pdf(u) + u * ndtr(u)
            return spread * first if power == 1 else spread**2 * (u * first + ndtr(u))

        return self.prior.average(moment, side, start)
