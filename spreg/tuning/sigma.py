"""Estimates of the noise level."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from spreg.data.dataset import Dataset, read
from spreg.model import Model
from spreg.results.fit import Fit
from spreg.scalars import number
from spreg.store.pickling import storable
from spreg.terms.fused import GeneralizedL1
from spreg.terms.losses import ScaledLoss
from spreg.terms.penalties import L1
from spreg.tuning.covariance import Covariance
from spreg.tuning.folds import weighted_rows
from spreg.tuning.lines import Line, require_model
from spreg.tuning.measures import MAX_DF, Measures, Meter
from spreg.tuning.pilot import LASSO, has_ample_rows, pilot_fit, validated_fit, validated_lasso

if TYPE_CHECKING:
    import pandas as pd

    from spreg.results.summary import Summary

METHODS = ("scaled", "residual", "residual_df", "miolane_montanari")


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
        method: The estimate of sigma². The default is "residual_df".

            - "residual_df": ‖r‖²/(n - df), with the intercept counted in df.
            - "residual": ‖r‖²/n.
            - "scaled": ‖r‖²/n of the scaled Lasso (Sun and Zhang 2012). It errs upwards, and far
              so when many coefficients matter. It is the default if `lam` is given.
            - "miolane_montanari": tau-hat² less the estimation error (see `risk`). It needs
              independent Gaussian rows, and their `covariance`.
        model: A model with every Param bound, such as `tuning.fit.model`. The default, on
            standardised columns, is the scaled Lasso for "scaled"; least squares for
            "residual_df" where rows are ample; and otherwise the Lasso.
        lam: The default model's strength. Left out, it is 0.75 √(2 log(p)/n) for the scaled Lasso.
            The Lasso's is cross-validated, on folds that do not depend on the order of the rows.
        covariance: As for `risk`.
        options: As for `Model.fit`.
    """
    if isinstance(X, Model | Fit):
        raise TypeError("noise takes the data first. Write sp.noise(X, y, model=...).")
    method = method or ("residual_df" if lam is None else "scaled")
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; not {method!r}.")
    if method == "miolane_montanari" and covariance is None:
        raise ValueError(
            "Miolane and Montanari's estimate goes wrong on correlated columns unless it is given "
            "their covariance. Pass covariance= ('identity' included), or leave out method=."
        )
    data = read(X, y, sample_weight)
    stated = None if covariance is None else Covariance(covariance, data)
    if model is None:
        options = {"standardize": True, **options}
        fit = _default_fit(data, method, lam, options)
        model, meter = fit.model, Meter(fit.model, data, options)
    else:
        _check_model(model, method, lam)
        meter, fit = Meter(model, data, options), model.fit(data, **options)
    measures = meter.of_fit(fit)
    variances = _variances(measures, _is_scaled(model), stated)
    notes = _notes(measures, variances[method]) + (stated.doubts(measures) if stated else [])
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return Noise(method, variances, fit, float(measures.df[0]), tuple(notes))


def stated_sigma(sigma: Any) -> float:
    """A user's `sigma=`: a number, or a result of `noise`."""
    return number("sigma", sigma.sigma if isinstance(sigma, Noise) else sigma)


def default_sigma(data: Dataset, options: Mapping[str, Any], lines: Sequence[Line] = ()) -> float:
    """The estimate for calls that were given no `sigma`: that of `noise`.

    Where it is differences that are sparse, and rows are few, no Lasso finds the signal. The
    `lines` of such a model are cross-validated in its place.
    """
    penalties = lines[0].model.penalties if lines else ()
    if any(isinstance(t, GeneralizedL1) for t in penalties) and not has_ample_rows(data):
        sigma = noise(data, model=validated_fit(lines, data, options).model, **options).sigma
    else:
        sigma = noise(data, fit_intercept=options.get("fit_intercept", True)).sigma
    if np.isnan(sigma):
        raise ValueError("Every fit interpolates, so the noise is unknown. Pass sigma=.")
    return sigma


def scaled_level(n: int, p: int) -> float:
    """The scaled Lasso's default strength, on standardised columns."""
    return float(0.75 * np.sqrt(2 * np.log(p) / n))


def _default_fit(data: Dataset, method: str, lam: float | None, options: Mapping[str, Any]) -> Fit:
    if method == "scaled":
        default = scaled_level(len(weighted_rows(data)), data.schema.width)
        return Model(ScaledLoss() + L1(default if lam is None else lam)).fit(data, **options)
    if lam is not None:
        return LASSO.bind(lam=lam).fit(data, **options)
    return (pilot_fit if method == "residual_df" else validated_lasso)(data, options)


def _check_model(model: Model, method: str, lam: float | None) -> None:
    if lam is not None:
        raise ValueError("lam sets the default model's strength. Use model.bind for your own.")
    require_model(model, "noise")
    if model.params:
        raise ValueError("noise needs a value for every Param. Use model.bind(...) or sp.tune.")
    if method == "scaled" and not _is_scaled(model):
        raise ValueError("method='scaled' needs ScaledLoss or SqrtLoss. Use 'residual_df'.")


def _is_scaled(model: Model) -> bool:
    return model.loss is not None and model.loss.spherical and model.loss.degree == 1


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
            "use method='residual_df'."
        )
    return notes


def _root(variance: float) -> float:
    return float(np.sqrt(variance)) if variance >= 0 else np.nan
