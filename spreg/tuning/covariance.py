"""A covariance of the rows that the user states, and the estimation error that it reveals."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from spreg.arrays import Floats
from spreg.data.dataset import Dataset
from spreg.data.matrices import is_pandas
from spreg.data.schema import Schema
from spreg.tuning.measures import Measures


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


def stated_covariance(given: Any, schema: Schema) -> tuple[Floats, Floats | None]:
    """The variances, and the lower Cholesky factor; None if the columns are uncorrelated.

    Args:
        given: "identity", one variance for each column (which says that they are uncorrelated),
            or a p × p matrix. pandas objects are matched to a table's columns by name.
        schema: The columns.
    """
    if isinstance(given, str):
        if given != "identity":
            raise ValueError(f"covariance must be 'identity' or numbers, not {given!r}.")
        given = 1.0
    if np.ndim(given) < 2:
        variances = schema.per_column(given, None, "covariance", 0.0)
        if not (np.isfinite(variances) & (variances > 0)).all():
            raise ValueError("covariance needs a finite, positive variance for every column.")
        return variances, None
    matrix = _square(given, schema)
    lengths = np.sqrt(np.abs(matrix.diagonal()))
    factor, failed = linalg.lapack.dpotrf(matrix, lower=True)
    if failed or (np.abs(matrix - matrix.T) > 1e-8 * np.outer(lengths, lengths)).any():
        raise ValueError(
            "covariance must be symmetric and positive definite. It is the population's: a "
            "sample covariance of these rows will not do."
        )
    return matrix.diagonal(), factor


def _square(given: Any, schema: Schema) -> Floats:
    p = schema.width
    if (shape := np.shape(given)) != (p, p):
        raise ValueError(f"covariance must be a {p} x {p} matrix, but its shape is {shape}.")
    if is_pandas(given, "DataFrame"):
        # Columns are matched by name below, and rows must follow them.
        if set(given.index) == set(given.columns):
            given = given.loc[given.columns]
        names = given.columns.map(str)
        if set(names) == set(schema.names):
            given = given.iloc[names.get_indexer(schema.names)]
        elif not schema.named:
            given = given.to_numpy()
    matrix: Any = schema.matrix(given, None, "covariance")
    return matrix.toarray() if sparse.issparse(matrix) else matrix
