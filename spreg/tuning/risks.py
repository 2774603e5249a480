"""Estimates of a fit's errors along a path, with no refitting."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from spreg.arrays import Floats
from spreg.data.dataset import read
from spreg.model import Model
from spreg.results.path import Path
from spreg.scalars import number
from spreg.store.pickling import storable
from spreg.tuning.covariance import Covariance
from spreg.tuning.lines import plan, require_model
from spreg.tuning.measures import MAX_DF, NONCONVEX_NOTE, Measures, Meter, is_concave
from spreg.tuning.sigma import default_sigma, stated_sigma

if TYPE_CHECKING:
    import pandas as pd

    from spreg.results.summary import Summary


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Risk:
    """Estimates of error, one for each fit. All are NaN past the cap on the degrees of freedom.

    Attributes:
        path: The fits; None for a model with no free Param, which gives one entry each.
        df: The coefficients' degrees of freedom, without the intercept's.
        tau: tau-hat. Its square estimates the squared error on a new row, noise included.
        sure: An estimate of the fitted values' mean squared error about their truth.
        sigma: The noise level that `sure` uses throughout.
        estimation_error: An estimate of (b - b*)'Σ(b - b*); None without a covariance.
        noise_variance: tau² - estimation_error, which estimates sigma²; None likewise.
        notes: Reasons to doubt the estimates.
    """

    model: Model
    path: Path | None
    df: Floats
    tau: Floats
    sure: Floats
    sigma: float
    estimation_error: Floats | None
    noise_variance: Floats | None
    notes: tuple[str, ...]

    @property
    def table(self) -> "pd.DataFrame":
        """One row for each fit."""
        import pandas as pd

        columns = {} if self.path is None else {self.path.param: self.path.values}
        for name in ("df", "tau", "sure", "estimation_error", "noise_variance"):
            if getattr(self, name) is not None:
                columns[name] = getattr(self, name)
        return pd.DataFrame(columns)

    def summary(self) -> "Summary":
        """The rows at which each estimate is least."""
        from spreg.results.summary import Summary

        table = self.table.dropna()
        names = [name for name in ("tau", "sure", "estimation_error") if name in table]
        least: Any = "none is defined"
        if len(table):
            least = table.loc[table[names].idxmin()].set_axis([f"least {name}" for name in names])
        sections = [("Model", str(self.model)), (f"Risk (SURE at sigma {self.sigma:.6g})", least)]
        return Summary((*sections, *[("Notes", "\n".join(self.notes))] * bool(self.notes)))

    def __repr__(self) -> str:
        return (
            f"<Risk: {len(self.df)} fits, sigma {self.sigma:.6g}{', see notes' * bool(self.notes)}>"
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def risk(
    model: Model,
    X: Any,
    y: Any = None,
    values: Any = None,
    *,
    sigma: Any = None,
    covariance: Any = None,
    max_df: float = MAX_DF,
    n_values: int = 100,
    min_ratio: float | None = None,
    sample_weight: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> Risk:
    """tau-hat, SURE and the estimation error along a path (Miolane and Montanari 2018).

        tau = √n ‖r‖ / (n - df)
        sure = ‖r‖²/n + 2 sigma² df/n - sigma²
        estimation_error = tau² (2 df - p)/n + r'X Σ⁻¹ X'r / (n - df)²

    An intercept adds 1 to df in `sure`, and takes 1 from n in the other two. `tau` and `sure` hold
    for correlated columns. The estimation error needs independent Gaussian rows of covariance Σ.

    Args:
        model: A model of squared errors, with one free Param or none.
        values: The Param's values, as for `Model.path`.
        n_values: The length of the automatic grid.
        min_ratio: Where the automatic grid ends, as for `Model.path`.
        progress: Whether to show a bar. The default does so for long runs, except in logs.
        sigma: The noise level, as a number or a result of `noise`. The default is
            that of `tune`.
        covariance: Σ, the population's and in the units of X: "identity", one variance for each
            column, or a matrix. Without it the estimation error is left out.
        max_df: The estimates stop at the first fit whose df pass this share of the rows.
        options: As for `Model.fit`.
    """
    require_model(model, "risk")
    if len(model.params) > 1 or (values is not None and not model.params):
        raise ValueError(
            "risk follows one free Param. Write one in, or fix others with model.bind."
        )
    max_df, data = number("max_df", max_df, high=1.0, ends="(]"), read(X, y, sample_weight)
    stated = None if covariance is None else Covariance(covariance, data)
    sigma = None if sigma is None else stated_sigma(sigma)
    if model.params:
        path = model.path(
            data, None, values, n_values=n_values, min_ratio=min_ratio, progress=progress, **options
        )
        measures = Meter(path[0].model, data, options).of_path(path, max_df)
    else:
        path, meter = None, Meter(model, data, options)
        measures = meter.of_fit(model.fit(data, **options), max_df)
    if sigma is None:
        lines = [] if path is None else plan(model, data, path.values, n_values, None, options)
        sigma = default_sigma(data, options, lines)
    notes = [NONCONVEX_NOTE] * is_concave(model)
    if undefined := np.count_nonzero(np.isnan(measures.spare)):
        notes.append(
            f"{undefined} of {len(measures.df)} fits have no estimates: their degrees of freedom "
            f"pass {max_df:g} of the rows (max_df), or are undefined."
        )
    error = variance = None
    if stated is not None:
        error = stated.estimation_error(measures)
        variance = measures.tau_squared - error
        notes += _warn(stated, measures, np.count_nonzero((error < 0) | (variance < 0)))
    tau, sure = np.sqrt(measures.tau_squared), measures.sure(sigma)
    return Risk(model, path, measures.df, tau, sure, sigma, error, variance, tuple(notes))


def _warn(stated: Covariance, measures: Measures, negative: Any) -> list[str]:
    notes = stated.doubts(measures)
    if negative:
        notes.append(
            f"The estimation error or the noise variance is negative at {negative} of "
            f"{len(measures.df)} fits. Either it is small beside its own sampling error, or the "
            "stated covariance is wrong."
        )
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return notes
