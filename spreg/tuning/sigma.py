"""Estimates of the noise level."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from spreg.data.dataset import Dataset, read
from spreg.model import Model
from spreg.results.fit import Fit
from spreg.scalars import number
from spreg.store.pickling import storable
from spreg.terms.losses import ScaledLoss, SquaredLoss
from spreg.terms.param import Param
from spreg.terms.penalties import L1
from spreg.tuning.covariance import Covariance
from spreg.tuning.folds import weighted_rows
from spreg.tuning.lines import require_model
from spreg.tuning.measures import MAX_DF, Measures, Meter

if TYPE_CHECKING:
    import pandas as pd

    from spreg.results.summary import Summary

METHODS = ("scaled", "residual", "residual_df", "miolane_montanari")
VALUES_PER_DECADE = 15


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Noise:
    """Estimates of the noise level from one fit. `float(noise)` is `sigma`.

    Attributes:
        method: The estimate that `sigma` and `variance` report.
        variances: Every estimate of sigma² that the fit allows, by method.
        fit: The fit whose residuals they use.
        df: Its degrees of freedom, without the intercept's.
        notes: Reasons to doubt the estimate.
    """

    method: str
    variances: dict[str, float]
    fit: Fit
    df: float
    notes: tuple[str, ...]

    @property
    def variance(self) -> float:
        """The estimate of sigma². Miolane and Montanari's can be negative, and is not clipped."""
        return self.variances[self.method]

    @property
    def sigma(self) -> float:
        """The root of `variance`; NaN if that is negative or undefined."""
        return _root(self.variance)

    @property
    def table(self) -> "pd.DataFrame":
        """`sigma` and `variance` by every method that the fit allows."""
        import pandas as pd

        variances = pd.Series(self.variances).rename_axis("method")
        return pd.DataFrame({"sigma": variances.map(_root), "variance": variances})

    def summary(self) -> "Summary":
        from spreg.results.summary import Summary

        facts = (
            f"sigma {self.sigma:.6g} by {self.method}; {self.fit.n_samples} rows, df {self.df:.4g}"
        )
        sections = [("Model", str(self.fit.model)), ("Noise", facts), ("Estimates", self.table)]
        return Summary((*sections, *[("Notes", "\n".join(self.notes))] * bool(self.notes)))

    def __float__(self) -> float:
        return self.sigma

    def __repr__(self) -> str:
        return f"<Noise: sigma {self.sigma:.6g} by {self.method}{', see notes' * bool(self.notes)}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def noise(
    X: Any,
    y: Any = None,
    method: str | None = None,
    *,
    model: Model | None = None,
    lam: float | None = None,
    covariance: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> Noise:
    """Estimate sigma, the standard deviation of the noise, from the residuals r of one fit.

    n counts the rows of positive weight, and sigma is that of a row of average weight.

    Args:
        method: The estimate of sigma². The default is "scaled", or "residual_df" with a `model`.

            - "scaled": ‖r‖²/n of the scaled Lasso (Sun and Zhang 2012). It errs upwards, and far
              so when many coefficients matter.
            - "residual": ‖r‖²/n.
            - "residual_df": ‖r‖²/(n - df), with the intercept counted in df.
            - "miolane_montanari": tau-hat² less the estimation error (see `risk`). It needs
              independent Gaussian rows, and their `covariance`.
        model: A model with every Param bound, such as `tuning.fit.model`. The default is the
            scaled Lasso for "scaled" and the Lasso for the rest, on standardised columns.
        lam: The default model's strength. Left out, it is 0.75 √(2 log(p)/n) for the scaled Lasso,
            and for the Lasso the value at which tau-hat is least.
        covariance: As for `risk`.
        options: As for `Model.fit`.
    """
    if isinstance(X, Model | Fit):
        raise TypeError("noise takes the data first. Write sp.noise(X, y, model=...).")
    method = method or ("scaled" if model is None else "residual_df")
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; not {method!r}.")
    if method == "miolane_montanari" and covariance is None:
        raise ValueError(
            "Miolane and Montanari's estimate goes wrong on correlated columns unless it is given "
            "their covariance. Pass covariance= ('identity' included), or use method='scaled'."
        )
    data = read(X, y, sample_weight)
    stated = None if covariance is None else Covariance(covariance, data)
    if model is None:
        options = {"standardize": True, **options}
        model = _scaled_lasso(data, lam) if method == "scaled" else _lasso(data, lam, options)
    elif lam is not None:
        raise ValueError("lam sets the default model's strength. Use model.bind for your own.")
    require_model(model, "noise")
    if model.params:
        raise ValueError("noise needs a value for every Param. Use model.bind(...) or sp.tune.")
    scaled = model.loss is not None and model.loss.spherical and model.loss.degree == 1
    if method == "scaled" and not scaled:
        raise ValueError("method='scaled' needs ScaledLoss or SqrtLoss. Use 'residual_df'.")
    meter, fit = Meter(model, data, options), model.fit(data, **options)
    measures = meter.of_fit(fit)
    variances = _variances(measures, scaled, stated)
    notes = _notes(measures, variances[method]) + (stated.doubts(measures) if stated else [])
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return Noise(method, variances, fit, float(measures.df[0]), tuple(notes))


def stated_sigma(sigma: Any) -> float:
    """A user's `sigma=`: a number, or a result of `noise`."""
    return number("sigma", sigma.sigma if isinstance(sigma, Noise) else sigma)


def default_sigma(method: str, data: Dataset, options: Mapping[str, Any]) -> float:
    """An estimate for calls that were given no `sigma`."""
    sigma = noise(data, method=method, fit_intercept=options.get("fit_intercept", True)).sigma
    if np.isnan(sigma):
        raise ValueError("The Lasso interpolates, so the noise is unknown. Pass sigma=.")
    return sigma


def scaled_level(n: int, p: int) -> float:
    """The scaled Lasso's default strength, on standardised columns."""
    return float(0.75 * np.sqrt(2 * np.log(p) / n))


def _scaled_lasso(data: Dataset, lam: float | None) -> Model:
    default = scaled_level(len(weighted_rows(data)), data.schema.width)
    return Model(ScaledLoss() + L1(default if lam is None else lam))


def _lasso(data: Dataset, lam: float | None, options: Mapping[str, Any]) -> Model:
    model = Model(SquaredLoss() + L1(Param("lam")))
    if lam is not None:
        return model.bind(lam=lam)
    meter = Meter(model.bind(lam=1.0), data, options)
    # The dense end of a path is the costly one, so it is approached a decade at a time.
    for decades in range(1, 6):
        count = VALUES_PER_DECADE * decades + 1
        path = model.path(data, n_values=count, min_ratio=0.1**decades, **options)
        tau_squared = meter.of_path(path, MAX_DF).tau_squared
        least = int(np.nan_to_num(tau_squared, nan=np.inf).argmin())
        if np.isnan(tau_squared[-1]) or least < len(path) - VALUES_PER_DECADE // 3:
            break
    return path[least].model


def _variances(measures: Measures, scaled: bool, stated: Covariance | None) -> dict[str, float]:
    plain = np.where(np.isnan(measures.spare), np.nan, measures.error)
    found = {"scaled": plain} if scaled else {}
    found |= {"residual": plain, "residual_df": measures.n * plain / measures.spare}
    if stated is not None:
        found["miolane_montanari"] = measures.tau_squared - stated.estimation_error(measures)
    return {method: float(variance[0]) for method, variance in found.items()}


def _notes(measures: Measures, variance: float) -> list[str]:
    if np.isnan(variance):
        return [
            "The fit leaves the residuals no degrees of freedom, so sigma is undefined. Use a "
            "stronger penalty."
        ]
    notes = []
    if measures.df[0] > MAX_DF * measures.n:
        notes.append(
            f"The fit nearly interpolates ({measures.df[0]:.4g} degrees of freedom for "
            f"{measures.n} rows), so sigma is unreliable. Use a stronger penalty."
        )
    if variance < 0:
        notes.append(
            "The estimate of sigma² is negative. Check that the stated covariance is right, or "
            "use method='scaled'."
        )
    return notes


def _root(variance: float) -> float:
    return float(np.sqrt(variance)) if variance >= 0 else np.nan
