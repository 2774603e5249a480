"""Miolane and Montanari's estimate of the estimation error, for a stated covariance of the rows."""

from typing import Any

import numpy as np
from scipy import linalg

from spreg.arrays import Floats
from spreg.data.dataset import Dataset
from spreg.tuning.measures import Measures
from spreg.tuning.stated import stated_covariance


class Covariance:
    """The population covariance of a row of X, in the user's units; see `stated_covariance`."""

    def __init__(self, given: Any, data: Dataset) -> None:
        if data.weights is not None and np.ptp(data.weights[data.weights > 0]):
            raise ValueError(
                "Estimates from a covariance need identically distributed rows, which unequal "
                "sample weights rule out. Leave out covariance= or the weights."
            )
        self.variances, self._factor = stated_covariance(given, data.schema)

    def estimation_error(self, measures: Measures) -> Floats:
        """tau² (2 df - p)/n + r'X Σ⁻¹ X'r / (n - df)², which estimates (b - b*)'Σ(b - b*)."""
        products = measures.n * measures.scores()
        if self._factor is None:
            whitened = products / np.sqrt(self.variances)
        else:
            whitened = linalg.solve_triangular(self._factor, products.T, lower=True).T
        rows, p = measures.n - measures.intercept, len(self.variances)
        spread = np.vecdot(whitened, whitened) / measures.spare**2
        return measures.tau_squared * (2 * measures.df - p) / rows + spread

    def doubts(self, measures: Measures) -> list[str]:
        """A note if the columns' variances plainly contradict the stated ones."""
        sample = measures.sample
        ratios = (sample.design.norms * sample.coordinates.scale) ** 2 / self.variances
        # Six standard deviations of the logarithm of a Gaussian sample variance.
        factor = np.exp(6 * np.sqrt(2 / measures.n))
        wrong = np.count_nonzero((ratios > factor) | (ratios < 1 / factor))
        if not wrong:
            return []
        return [
            f"The variances of {wrong} of {len(ratios)} columns are far from the stated "
            "covariance's. State it in the units of X; the estimates are wrong otherwise."
        ]
