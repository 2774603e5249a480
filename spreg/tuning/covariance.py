"""Miolane and Montanari's estimate of the estimation error, for a stated covariance of the rows."""

from typing import Any

import numpy as np
from scipy import linalg

from spreg.arrays import Floats
from spreg.data.dataset import Dataset
from spreg.data.matrices import as_floats, is_pandas
from spreg.tuning.measures import Measures


class Covariance:
    """The population covariance of a row of X, in the user's units.

    Args:
        given: "identity", one variance for each column (which says that they are uncorrelated),
            or a p x p matrix. pandas objects are matched to a table's columns by name.
    """

    def __init__(self, given: Any, data: Dataset) -> None:
        if data.weights is not None and np.ptp(data.weights[data.weights > 0]):
            raise ValueError(
                "Estimates from a covariance need identically distributed rows, which unequal "
                "sample weights rule out. Leave out covariance= or the weights."
            )
        schema, self._factor = data.schema, None
        if isinstance(given, str):
            if given != "identity":
                raise ValueError(f"covariance must be 'identity' or numbers, not {given!r}.")
            given = 1.0
        if np.ndim(given) < 2:
            self.variances = schema.per_column(given, None, "covariance", 0.0)
            if not (np.isfinite(self.variances) & (self.variances > 0)).all():
                raise ValueError("covariance needs a finite, positive variance for every column.")
            return
        if is_pandas(given, "DataFrame") and schema.named:
            by_column = schema.matrix(given, None, "covariance")
            given = schema.matrix(type(given)(by_column.T, columns=given.index), None, "covariance")
        matrix, p = as_floats(given, "covariance"), schema.width
        if matrix.shape != (p, p) or not np.isfinite(matrix).all():
            raise ValueError(f"covariance must be a finite {p} x {p} matrix; got {matrix.shape}.")
        self.variances = matrix.diagonal()
        lengths = np.sqrt(np.abs(self.variances))
        self._factor, failed = linalg.lapack.dpotrf(matrix, lower=True)
        if failed or (np.abs(matrix - matrix.T) > 1e-8 * np.outer(lengths, lengths)).any():
            raise ValueError(
                "covariance must be symmetric and positive definite. It is the population's: a "
                "sample covariance of these rows will not do."
            )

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
