"""A fit's sample weights, which carry over to later calls on the same rows."""

from dataclasses import dataclass

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.dataset import Dataset
from spreg.data.sample import storage_of
from spreg.data.schema import Schema
from spreg.diagnostics.coefficients import weights_of
from spreg.results.fit import Fit
from spreg.store.pickling import storable

# Beside the support, so many columns are kept to know the rows by.
WITNESSES = 8


@storable
@dataclass(frozen=True, eq=False)
class Weighting:
    """Weights that sum to 1, and what a fit knows of the rows that they belong to.

    The number of rows is not enough: a sample may be sorted, or split into equal halves.

    Attributes:
        columns: Some columns of `schema`, which include the support.
        means: Their weighted means, which a fit with no intercept does not know.
        coef, sigma: What serves then: their coefficients, and the size of the residuals.
    """

    weights: Floats
    schema: Schema
    columns: Ints
    means: Floats | None
    coef: Floats | None = None
    sigma: float | None = None

    @classmethod
    def of_fit(cls, fit: Fit) -> "Weighting | None":
        """None for an unweighted fit."""
        if (weights := weights_of(fit)) is None:
            return None
        where = fit.coordinates
        columns = np.union1d(fit.support, _witnesses(where.schema))
        means = where.mean[columns] if where.fit_intercept else None
        return cls(weights, where.schema, columns, means, fit.coef[columns], fit.sigma)

    @classmethod
    def of_data(cls, data: Dataset, support: Ints) -> "Weighting | None":
        """None if the rows count alike."""
        if data.weights is None or not np.ptp(data.weights):
            return None
        weights = data.weights / data.weights.sum()
        columns = np.union1d(support, _witnesses(data.schema))
        return cls(weights, data.schema, columns, storage_of(data.X).columns(columns) @ weights)

    def belongs_to(self, data: Dataset) -> bool:
        """Whether these are known to be the rows that were fitted, in the same order."""
        places = self.columns
        if self.schema.named and data.schema.named:
            found = {name: j for j, name in enumerate(data.schema.names)}
            places = np.array([found.get(self.schema.names[j], -1) for j in places], np.intp)
        here = np.flatnonzero((places >= 0) & (places < data.schema.width))
        if len(data.y) != len(self.weights) or not here.size:
            return False
        here = here[np.argsort(places[here])]
        columns = storage_of(data.X).columns(places[here]).astype(np.float64, copy=False)
        if self.means is not None:
            errors = columns - self.means[here, None]
            slack = 1e-6 * (np.abs(errors) @ self.weights) + 1e-12 * np.abs(self.means[here])
            return bool((np.abs(errors @ self.weights) <= slack).all())
        if self.coef is None or self.sigma is None:
            return False
        size = np.sqrt((data.y - self.coef[here] @ columns) ** 2 @ self.weights)
        return bool(abs(size - self.sigma) <= 1e-7 * np.sqrt(data.y**2 @ self.weights))


def _witnesses(schema: Schema) -> Ints:
    return np.arange(min(WITNESSES, schema.width))
