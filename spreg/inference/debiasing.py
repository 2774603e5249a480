"""Intervals and p-values for single coefficients, by least squares or the debiased Lasso."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtr, stdtrit

from spreg.arrays import Floats, Ints, Mask
from spreg.data.checks import listing
from spreg.data.dataset import Dataset, read
from spreg.data.sample import Sample, prepare
from spreg.inference.contrasts import independent, reference_levels
from spreg.inference.correction import one_step
from spreg.inference.inverse import Inverse, from_covariance, from_nodes
from spreg.inference.least_squares import least_squares
from spreg.inference.multiplicity import CORRECTIONS, adjusted
from spreg.inference.report import Report, leading
from spreg.model import Model
from spreg.model.nodewise import nodewise
from spreg.results.fit import Fit
from spreg.results.summary import Summary
from spreg.scalars import number, positive
from spreg.solve.options import Options
from spreg.terms.losses import ScaledLoss, SquaredLoss
from spreg.terms.penalties import L1
from spreg.tuning.sigma import scaled_level

METHODS = ("auto", "least_squares", "nodewise")
LEAST_SQUARES = "Least squares"
# Least squares is chosen for columns up to this share of the rows, which takes in the fixed effects
# of a panel of two periods; and up to this many, as its cost is cubic.
AMPLE_SHARE, MOST_COLUMNS = 2 / 3, 5000
# The summary names the columns whose t distribution has fewer degrees of freedom than this.
FEW_DF = 3
# A residual under this share of the response's length is none.
NO_RESIDUAL = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class Debiased(Report):
    """Debiased estimates with their intervals and tests.

    Attributes:
        table: By column name: `estimate`, `se`, `lower`, `upper`, `p_value` and `p_adjusted`, in
            the user's units. A `note` column names reference levels and explains any NaN.
        fit: The Lasso that was corrected; for least squares, at a penalty of 0.
        df: The rank of its non-zero columns; for least squares, of all the columns.
        sigma: The noise level in the classical standard errors.
        inverse: The rows of M, sparse, one for each row of `table`, for standardised columns.
        error_bound: For each row of M, a bound on the size of the entries of MG - I. A
            standardised estimate's bias is at most this times the Lasso's ℓ1 error.
        method: How the estimates and their errors were made, in words.
        t_df: By column, the degrees of freedom of its t distribution; infinite for the normal.
    """

    table: pd.DataFrame
    fit: Fit
    df: int
    sigma: float
    level: float
    correction: str
    inverse: sparse.csr_array
    error_bound: pd.Series
    method: str
    t_df: pd.Series | None = None

    @property
    def significant(self) -> list[str]:
        """The columns whose adjusted p-value is at most 1 - level."""
        return self.table.index[self.table["p_adjusted"] <= 1 - self.level].tolist()

    def summary(self) -> Summary:
        exact = self.method.startswith(LEAST_SQUARES)
        start = [] if exact else [f"{self.fit.model.objective}, on standardised columns"]
        size = f"{self.fit.n_samples} rows, {self.df} degrees of freedom, sigma {self.sigma:.6g}"
        title = f"Estimates with {100 * self.level:g}% intervals"
        found = (
            f"{len(self.significant)} of {self.table['p_value'].count()} at {1 - self.level:g}, "
            f"after {CORRECTIONS[self.correction]} adjustment"
        )
        notes = [
            "The intervals hold one at a time, and assume a linear model with independent rows"
            + ("." if exact else " and few non-zero coefficients.")
        ]
        if self.t_df is not None and (few := self.t_df.index[self.t_df < FEW_DF].tolist()):
            notes.append(
                f"Very few rows measure the noise in {listing(few)}, so those intervals are wide. "
                "A row that is fitted exactly is taken to have the average noise."
            )
        sections = (
            (LEAST_SQUARES if exact else "Debiased Lasso", "\n".join([*start, size, self.method])),
            leading(title, self.table, self.table["p_value"]),
            ("Significant", found),
            ("Notes", "\n".join(notes)),
        )
        return Summary(sections)

    def __repr__(self) -> str:
        return (
            f"<Debiased: {len(self.table)} intervals at {100 * self.level:g}%, "
            f"{len(self.significant)} significant after adjustment>"
        )


def debias(
    X: Any,
    y: Any = None,
    lam: float | None = None,
    nodewise_lam: float | None = None,
    sigma: float | None = None,
    adjust_df: bool = True,
    level: float = 0.95,
    *,
    method: str = "auto",
    columns: Any = None,
    correction: str = "holm",
    robust: bool | None = None,
    covariance: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Debiased:
    """Confidence intervals and p-values for a linear model, with any number of columns.

    Where rows are ample this is least squares, whatever the signal. Otherwise the signal must be
    sparse. Then, on standardised columns, with a Lasso b of residuals r and an approximate inverse
    M of G = X'X / n (Zhang and Zhang 2014; van de Geer and others 2014):

        estimate = b + M X'r / (n - df),    se_j = sigma √((M G M')_jj / n)

    By default an error is raised to the sandwich estimate where that is larger, and each column
    has its own t distribution, so that the noise may be skewed, heavy-tailed or uneven.

    A category is reported as contrasts against its first level. A constant column, or one that
    is exactly a combination of a few others, gets NaN, a note and a warning.

    Args:
        lam: The Lasso's penalty. The default is a scaled Lasso at 0.75 √(2 log(p) / n). Least
            squares gives the same table from any Lasso.
        nodewise_lam: The penalty of the Lasso of each column on the others, which gives M. The
            default is a scaled Lasso, lowered until it takes 2n / 3 columns or reaches
            0.5 √(log(p) / n).
        sigma: The noise level of every row, for classical errors. The default is √n ‖r‖ / (n - df),
            which takes in the Lasso's own error too; for least squares, or without `adjust_df`,
            ‖r‖ / √(n - df).
        adjust_df: Whether to divide by n - df (Bellec and Zhang 2022), or by n as in textbooks.
            It also keeps a selected column's error from falling under its sensitivity to y.
        level: The coverage of each interval.
        method: "least_squares" or "nodewise". "auto" takes least squares for up to 2n / 3 and
            5,000 columns, unless `nodewise_lam` or `covariance` is given.
        columns: The columns to report, by name or position. Choose them before seeing y.
        correction: How `p_adjusted` allows for the number of columns reported: "holm",
            "bonferroni", or for the false discovery rate "bh" or "by".
        robust: False for classical errors alone, which need even and nearly normal noise; True for
            the plain sandwich alone, which needs many rows behind every estimate.
        covariance: The known covariance of the rows of X, whose inverse then serves as M: a
            matrix, a vector of variances, or "identity".
        sample_weight: Precisions: a row's noise variance is inversely proportional to its weight.
            n counts the rows of positive weight.
        n_jobs: The number of joblib workers. The answer does not depend on it.
        progress: Whether to show a bar. The default does so for long runs, except in logs.
        **options: Those of `Model.fit`. Columns are always standardised.
    """
    level = number("level", level, high=1.0, ends="()")
    _check(lam, nodewise_lam, sigma, adjust_df, robust, correction, covariance)
    _check_method(method, nodewise_lam, covariance)
    data, settings = read(X, y, sample_weight), Options.of({"standardize": True, **options})
    sample = _standardised(data, settings)
    settings = replace(settings, standardize=True)
    chosen = _choose(sample, columns)
    if covariance is not None and chosen.references.any():
        raise ValueError(
            "covariance cannot be used with categories, whose indicators have a singular one. "
            "Leave it out, or code the contrasts yourself."
        )
    n, p, tested = sample.design.n, int(chosen.usable.sum()), chosen.tested
    rank = n - settings.fit_intercept
    if nodewise_lam == 0 and p > rank:
        raise ValueError(f"With {p} columns and only {n} rows, nodewise_lam must be above 0.")
    if method == "least_squares" and p >= rank:
        raise ValueError(
            f"Least squares leaves no residual with {p} columns and {n} rows. Leave out method."
        )
    free = method == "auto" and nodewise_lam is None and covariance is None
    if method == "least_squares" or (free and p <= min(AMPLE_SHARE * rank, MOST_COLUMNS)):
        fit = _lasso(data, settings, chosen.usable, lam or 0.0)
        fix = least_squares(data, sample, chosen.usable, tested, fit)
        _refuse_interpolation(sample, fix.df, float(np.linalg.norm(fix.residual)))
        done = LEAST_SQUARES + ", as the rows are ample" * free
    else:
        fit = _lasso(data, settings, chosen.usable, lam)
        df = int(independent(sample.design.dense(fit.support)).sum()) if fit.support.size else 0
        _refuse_interpolation(sample, df, fit.sigma or 0.0)
        if covariance is None:
            nodes = nodewise(data, settings, tested, chosen.usable, nodewise_lam, n_jobs, progress)
            inverse = from_nodes(nodes, tested, data.schema, nodewise_lam is None)
        else:
            inverse = from_covariance(covariance, tested, sample.design, sample.coordinates)
        fix = one_step(
            sample, fit, df, tested, inverse, adjust_df, adjust_df and covariance is None
        )
        done = f"M from {inverse.source}" + ", as the columns are too many for least squares" * free
        done += "; adjusted for df" * bool(adjust_df)
    se, t_df, errors = fix.errors(sigma, None if robust is None else bool(robust))
    scale, inverse = sample.coordinates.scale[tested], fix.inverse
    estimate, se, t_df, bound = chosen.laid_out(inverse, fix.estimates / scale, se / scale, t_df)
    index = pd.Index([data.schema.names[j] for j in chosen.shown], name="column")
    table = _table(estimate, se, t_df, index, level, correction)
    notes = chosen.notes | inverse.collinear
    _annotate(table, [notes.get(j, "") for j in chosen.shown.tolist()])
    return Debiased(
        table,
        fit,
        fix.df,
        float(sigma or fix.sigma),
        level,
        correction,
        chosen.rows(inverse),
        pd.Series(bound, index, name="error_bound"),
        f"{done}; {errors}",
        pd.Series(t_df, index, name="t_df"),
    )


@dataclass(frozen=True, eq=False)
class _Columns:
    """The part that each column plays.

    Attributes:
        usable: Flags for the columns that are neither constant nor reference levels.
        shown: The columns of the table.
        notes: What the table says of a column, by its position.
    """

    references: Mask
    usable: Mask
    shown: Ints
    notes: dict[int, str]

    @property
    def tested(self) -> Ints:
        return self.shown[self.usable[self.shown]]

    def laid_out(self, inverse: Inverse, estimate: Floats, se: Floats, t_df: Floats) -> Floats:
        """These figures and the bounds, for the columns shown; NaN where there are none."""
        figures = np.full((4, len(self.usable)), np.nan)
        figures[:, self.tested] = estimate, se, t_df, inverse.bound
        figures[:, list(inverse.collinear)] = np.nan
        return figures[:, self.shown]

    def rows(self, inverse: Inverse) -> sparse.csr_array:
        """The rows of M for the columns shown; empty for those that were not tested."""
        places = sparse.eye_array(len(self.shown), format="csr")[:, self.usable[self.shown]]
        return places @ inverse.rows


def _choose(sample: Sample, columns: Any) -> _Columns:
    schema, varies = sample.coordinates.schema, sample.design.norms > 0
    references, notes = reference_levels(sample, varies)
    notes.update(dict.fromkeys(np.flatnonzero(~varies).tolist(), "constant"))
    asked = schema.positions(columns, "columns")
    if references[asked].all():
        raise ValueError(
            f"{schema.names[asked[0]]!r} is a reference level, which has no coefficient. Ask for "
            "its whole category, or reorder the levels."
        )
    shown = asked[~references[asked]]
    if not varies[shown].any():
        names = listing([schema.names[j] for j in shown])
        raise ValueError(f"There is nothing to estimate: {names} cannot vary. Remove constants.")
    return _Columns(references, varies & ~references, shown, notes)


def _check(
    lam: Any, node_lam: Any, sigma: Any, adjust: Any, robust: Any, correction: Any, covariance: Any
) -> None:
    for name, value in (("lam", lam), ("nodewise_lam", node_lam)):
        if value is not None:
            number(name, value)
    for name, value in (("adjust_df", adjust), ("robust", False if robust is None else robust)):
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {value!r}.")
    if not isinstance(correction, str) or correction not in CORRECTIONS:
        raise ValueError(f"correction must be one of {', '.join(CORRECTIONS)}; not {correction!r}.")
    if sigma is not None and positive("sigma", sigma) and robust:
        raise ValueError("Robust errors come from the residuals. Leave out sigma or robust.")
    if covariance is not None and node_lam is not None:
        raise ValueError("covariance replaces the nodewise regressions. Leave out nodewise_lam.")


def _check_method(method: Any, node_lam: Any, covariance: Any) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; not {method!r}.")
    if method == "least_squares" and not (node_lam is None and covariance is None):
        raise ValueError("Least squares inverts exactly. Leave out nodewise_lam and covariance.")


def _standardised(data: Dataset, options: Options) -> Sample:
    sample = prepare(data, options.fit_intercept, standardize=True)
    if not options.standardize and not np.allclose(sample.coordinates.scale, 1):
        raise ValueError(
            "debias always standardises, so that units cannot matter. Leave out standardize=False; "
            "its estimates are in your units either way."
        )
    return sample


def _lasso(data: Dataset, options: Options, usable: Mask, lam: float | None) -> Fit:
    """The fit to be corrected."""
    weights = None if usable.all() else np.where(usable, 1.0, np.inf)
    if lam is None:
        n = len(data.y) if data.weights is None else np.count_nonzero(data.weights)
        objective = ScaledLoss() + L1(scaled_level(int(n), int(usable.sum())), weights)
    else:
        objective = SquaredLoss() + L1(lam, weights)
    return Model(objective).fit(data, **vars(options))


def _refuse_interpolation(sample: Sample, df: int, sigma: float) -> None:
    n, least = sample.design.n, NO_RESIDUAL * np.linalg.norm(sample.target)
    if df >= n - sample.coordinates.fit_intercept or sigma <= least:
        raise ValueError(
            f"The fit interpolates: with {df} columns and {n} rows it leaves no residual (sigma "
            "is 0) to measure noise by. Check that y is neither constant nor computed from X; "
            "a Lasso may need a larger lam."
        )


def _table(
    estimate: Floats, se: Floats, t_df: Floats, index: pd.Index, level: float, correction: str
) -> pd.DataFrame:
    reach, p_value = -stdtrit(t_df, (1 - level) / 2) * se, 2 * stdtr(t_df, -np.abs(estimate) / se)
    figures = {
        "estimate": estimate,
        "se": se,
        "lower": estimate - reach,
        "upper": estimate + reach,
        "p_value": p_value,
        "p_adjusted": adjusted(p_value, correction),
    }
    return pd.DataFrame(figures, index)


def _annotate(table: pd.DataFrame, notes: list[str]) -> None:
    if any(notes):
        table["note"] = notes
    if lost := table.index[table["estimate"].isna()].tolist():
        warnings.warn(
            f"No estimate for {listing(lost)}: constant, or collinear with other columns. See the "
            "table's notes, and remove or merge those columns.",
            stacklevel=3,
        )
