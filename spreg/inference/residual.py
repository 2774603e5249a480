"""A fit's residuals, laid out for checking its assumptions."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from spreg.arrays import Floats
from spreg.data import frames
from spreg.data.dataset import Dataset, read
from spreg.data.matrices import is_table
from spreg.data.sample import storage_of
from spreg.data.schema import Schema
from spreg.inference.report import Report
from spreg.inference.two_stage import SecondStage, first_stage, schema_of, weighting_of
from spreg.results.fit import Fit
from spreg.results.summary import Summary
from spreg.terms.protocol import Loss


@dataclass(frozen=True, eq=False, repr=False)
class Residuals(Report):
    """Residuals, for each row of positive weight.

    Attributes:
        table: `fitted`, `residual`, `standardized`, and the normal `quantile` of its rank.
        against: The values of the chosen columns on the same rows.
        scale: The root mean square of the weighted residuals, which standardises them.
        pearson: Whether each was first divided by the standard deviation that its mean implies.
    """

    table: pd.DataFrame
    against: pd.DataFrame
    scale: float
    pearson: bool

    def summary(self) -> Summary:
        table, z = self.table, self.table["standardized"]
        kind = "Pearson residuals" if self.pearson else "residuals"
        shape = [
            f"skewness {z.skew():.3g} and excess kurtosis {z.kurt():.3g} (0 for normal noise)",
            f"{(z.abs() > 3).sum()} beyond ±3 ({0.0027 * len(z):.2g} for normal noise)",
        ]
        if table["fitted"].nunique() > 1 and z.abs().nunique() > 1:
            trend = z.abs().rank().corr(table["fitted"].rank())
            shape.append(f"rank correlation of size with fitted value {trend:.3g} (0 if even)")
        sections = (
            ("Residuals", f"{len(table)} rows, {kind} of root mean square {self.scale:.6g}"),
            ("Shape", "\n".join(shape)),
            ("Largest", table.iloc[np.argsort(-z.abs().to_numpy())[:5]]),
        )
        return Summary(sections)

    def __repr__(self) -> str:
        return f"<Residuals: {len(self.table)} rows, root mean square {self.scale:.6g}>"


def residuals(
    fit: Any, X: Any, y: Any = None, *, columns: Any = None, sample_weight: Any = None
) -> Residuals:
    """y - fit.predict(X), on the training rows or on new ones, ready for `sp.plot`.

    Standardised residuals are multiplied by the square roots of the weights, and scaled to mean
    square 1. For `LogisticLoss` and `PoissonLoss` they start from Pearson's.

    Args:
        fit: A fit, or the result of `threshold`, `refit` or `tune`.
        columns: Columns to plot the residuals against: the design's, by name or position, or any
            of a table's own, whether the model uses them or not.
        sample_weight: A weight for each row. Those of a weighted fit carry over to the rows that
            it was fitted to; other rows count alike, with a warning.
    """
    fit = first_stage(fit)
    if not isinstance(fit, Fit | SecondStage):
        raise TypeError(f"residuals takes a fit first, not {type(fit).__name__}. Use model.fit.")
    data, eta = read(X, y, sample_weight), fit.linear_predictor(X)
    fitted, residual, variance = _compared(fit.loss, data.y, eta)
    weights = _inherited_weights(fit, X, data) if data.weights is None else data.weights
    kept = weights > 0
    weighted = residual * np.sqrt(weights / weights[kept].mean())
    weighted = (weighted if variance is None else weighted / np.sqrt(variance))[kept]
    scale = float(np.sqrt(np.mean(weighted**2)))
    rounding = 1e-9 * data.y[kept].std() + 1e-14 * np.abs(data.y[kept]).max()
    if np.abs(residual[kept]).max() <= rounding:
        raise ValueError(
            "The fit interpolates: its residuals are 0, so they show nothing. Use a stronger "
            "penalty, or pass rows that it was not fitted to."
        )
    ranks = weighted.argsort(kind="stable").argsort()
    figures = {
        "fitted": fitted[kept],
        "residual": residual[kept],
        "standardized": weighted / scale,
        "quantile": ndtri((ranks + 0.5) / len(ranks)),
    }
    frame = frames.as_frame(X) if is_table(X) else None
    index = (pd.RangeIndex(len(eta)) if frame is None else frame.index)[kept]
    against = _against(schema_of(fit), X, frame, columns)
    chosen = pd.DataFrame({name: values[kept] for name, values in against.items()}, index)
    return Residuals(pd.DataFrame(figures, index), chosen, scale, variance is not None)


def _inherited_weights(fit: Fit | SecondStage, X: Any, data: Dataset) -> Floats:
    """The fit's weights if they belong to these rows, and otherwise ones."""
    if earlier := weighting_of(fit):
        schema = schema_of(fit)
        if earlier.belongs_to(replace(data, X=schema.encode(X), schema=schema)):
            return earlier.weights
        warnings.warn(
            "The fit was weighted, and these rows are not known to be the ones that it was fitted "
            "to, so they count alike. Pass sample_weight=, all ones if that is what you mean.",
            stacklevel=3,
        )
    return np.ones(len(data.y))


def _compared(loss: Loss | None, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats | None]:
    """The fitted means, the residuals, and their variances if the loss implies any."""
    if loss is None or type(loss).mean is Loss.mean:
        return eta, y - eta, None
    loss.check_response(y)
    mean = loss.mean(eta)
    if loss.gradient is None or loss.hessian is None:
        return mean, y - mean, None
    return mean, -loss.gradient(y, eta), np.maximum(loss.hessian(y, eta), 1e-150)


def _against(schema: Schema, X: Any, frame: pd.DataFrame | None, columns: Any) -> dict[str, Any]:
    if columns is None:
        return {}
    wanted = [columns] if isinstance(columns, str) else columns
    found = {}
    if frame is not None and isinstance(wanted, list | tuple):
        own = [name for name in wanted if isinstance(name, str) and name in frame.columns]
        found = {name: frame[name].array for name in own}
        wanted = [name for name in wanted if name not in own]
        if not wanted:
            return found
    places = schema.positions(wanted, "columns")
    ascending = np.sort(places)
    values = dict(zip(ascending, storage_of(schema.encode(X)).columns(ascending), strict=True))
    return found | {schema.names[j]: values[j] for j in places}
