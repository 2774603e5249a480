"""Second stages for a sparse fit: dropping small coefficients, and refitting with no penalty."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from spreg.arrays import Floats, Ints
from spreg.data.checks import listing
from spreg.data.dataset import Dataset, read
from spreg.data.matrices import as_matrix
from spreg.data.sample import prepare, storage_of
from spreg.data.schema import Schema
from spreg.errors import UnboundedError
from spreg.inference.contrasts import independent, reference_levels
from spreg.inference.report import Report, leading
from spreg.inference.selection import Stability
from spreg.inference.weighting import Weighting
from spreg.model import Model
from spreg.results.fit import Fit
from spreg.results.summary import Summary
from spreg.scalars import count, number
from spreg.solve.options import Options
from spreg.terms.losses import SquaredLoss
from spreg.terms.protocol import Loss
from spreg.tuning.result import Tuning


@dataclass(frozen=True, eq=False, repr=False)
class SecondStage(Report):
    """Coefficients that come from an earlier selection.

    Attributes:
        coef: One coefficient for each column, in the user's units.
        initial: The first stage's coefficients, or None if it gave only a list of columns.
        weighting: The sample weights, for later calls to inherit; None if there were none.
    """

    coef: Floats
    intercept: float
    initial: Floats | None
    loss: Loss | None
    schema: Schema
    fit_intercept: bool
    weighting: Weighting | None = field(default=None, kw_only=True)

    @property
    def names(self) -> list[str]:
        return list(self.schema.names)

    @property
    def support(self) -> Ints:
        """The positions of the non-zero coefficients."""
        return np.flatnonzero(self.coef)

    @property
    def table(self) -> pd.DataFrame:
        """`coef` beside `initial`, for the columns where either is not zero."""
        columns = {"coef": self.coef} | ({} if self.initial is None else {"initial": self.initial})
        table = pd.DataFrame(columns, pd.Index(self.names, name="column"))
        return table[table.any(axis=1)]

    def linear_predictor(self, X: Any) -> Floats:
        """intercept + X coef. A table's columns are matched by name."""
        matrix, support = storage_of(self.schema.encode(X)), self.support
        return matrix.times(support, self.coef[None, support])[0] + self.intercept

    def predict(self, X: Any) -> Floats:
        """The fitted mean for new rows."""
        eta = self.linear_predictor(X)
        return eta if self.loss is None else self.loss.mean(eta)

    def _summary(self, title: str, method: str, note: str) -> Summary:
        table, size = self.table, f"{len(self.support)} of {len(self.coef)} non-zero"
        head = method + f"\nintercept {self.intercept:.6g}" * bool(self.fit_intercept)
        coefficients = leading(f"Coefficients: {size}", table, -table["coef"].abs())
        return Summary(((title, head), coefficients, ("Notes", note)))

    def __repr__(self) -> str:
        size = f"{len(self.support)} of {len(self.coef)}"
        return f"<{type(self).__name__}: {size} coefficients non-zero>"


@dataclass(frozen=True, eq=False, repr=False)
class Thresholded(SecondStage):
    """A fit without the coefficients of size `cutoff` or less, in standardised terms or not."""

    cutoff: float
    standardized: bool

    def summary(self) -> Summary:
        method = f"keeps {'standardised ' * self.standardized}coefficients above {self.cutoff:.6g}"
        note = "These no longer solve the model or meet its constraints. sp.refit unshrinks them."
        return self._summary("Thresholded fit", method, note)


@dataclass(frozen=True, eq=False, repr=False)
class Refit(SecondStage):
    """An unpenalised fit on chosen columns.

    Attributes:
        references: The levels of categories held at 0, against which the others are measured.
    """

    references: tuple[str, ...]

    def summary(self) -> Summary:
        method = f"minimises {self.loss} on the chosen columns, with no penalty or constraint"
        if self.references:
            method += f"\nreference levels: {listing(self.references)}"
        note = (
            "There are no standard errors or p-values: the usual ones are too small for columns "
            "that were\nchosen on the same data. Use sp.debias."
        )
        return self._summary("Refit", method, note)


def threshold(
    fit: Any,
    cutoff: float | None = None,
    *,
    keep: int | None = None,
    standardized: bool | None = None,
) -> Thresholded:
    """Keep the coefficients with |b_j| > cutoff, and set the rest to 0: the thresholded Lasso.

    The intercept moves so that the linear predictor keeps its mean.

    Args:
        fit: A `Fit`, or a tuning's result.
        cutoff: The size to exceed.
        keep: Instead of a cutoff, the most coefficients to keep. Ties at the edge all go.
        standardized: Whether sizes are those of the standardised coefficients, or of `coef`. The
            default is whichever the penalty saw.
    """
    fit = first_stage(fit)
    if not isinstance(fit, Fit):
        raise TypeError(f"threshold takes a Fit, not {type(fit).__name__}. Use model.fit first.")
    if (cutoff is None) == (keep is None):
        raise ValueError("Give either a cutoff or keep=, the number of coefficients to keep.")
    coordinates = fit.coordinates
    if standardized and not coordinates.standardize:
        raise ValueError("The fit has no standardised coefficients. Fit with standardize=True.")
    standardized = bool(coordinates.standardize if standardized is None else standardized)
    sizes = np.abs(fit.coef) * (coordinates.scale if standardized else 1.0)
    if cutoff is None:
        cutoff = float(np.sort(sizes)[::-1][count("keep", keep, low=0) :].max(initial=0.0))
    coef = np.where(sizes > number("cutoff", cutoff), fit.coef, 0.0)
    intercept = fit.intercept + float((fit.coef - coef) @ coordinates.mean)
    origin = (fit.coef, fit.loss, coordinates.schema, coordinates.fit_intercept)
    weighting = weighting_of(fit)
    return Thresholded(coef, intercept, *origin, float(cutoff), standardized, weighting=weighting)


def refit(
    selection: Any, X: Any, y: Any = None, *, sample_weight: Any = None, **options: Any
) -> Refit:
    """Least squares on the selected columns alone, which undoes the penalty's shrinkage.

    A fit with another loss, such as `LogisticLoss`, is refitted with that loss. If all the levels
    of a category were selected, the first is held at 0.

    Args:
        selection: A fit, the result of `threshold`, `tune` or `stability`, or the columns
            themselves, as names, positions or a mask.
        sample_weight: A weight for each row. Those of a weighted fit carry over to the rows that
            it was fitted to; other rows need their own.
        **options: Those of `Model.fit`. `fit_intercept` follows the first stage by default.
    """
    selection, data = first_stage(selection), read(X, y, sample_weight)
    support, initial = _chosen(selection, data.schema)
    if data.weights is None and (earlier := weighting_of(selection)):
        data = _weighted(data, X, y, earlier)
    loss = getattr(selection, "loss", None)
    loss = SquaredLoss() if loss is None or loss.spherical else loss
    inherited = getattr(getattr(selection, "coordinates", selection), "fit_intercept", True)
    settings = replace(Options.of({"fit_intercept": inherited, **options}), standardize=True)
    free, references = _identified(data, support, settings.fit_intercept)
    fit = _unpenalised(loss, data, free, settings)
    coef = np.zeros(data.schema.width)
    coef[free] = fit.coef[: len(free)]
    names = tuple(data.schema.names[j] for j in references)
    origin = (initial, loss, data.schema, settings.fit_intercept)
    weighting = Weighting.of_data(data, free)
    return Refit(coef, fit.intercept, *origin, names, weighting=weighting)


def first_stage(result: Any) -> Any:
    """The fit inside a tuning's result; anything else as it is."""
    return result.fit if isinstance(result, Tuning) else result


def schema_of(fit: Fit | SecondStage) -> Schema:
    return fit.coordinates.schema if isinstance(fit, Fit) else fit.schema


def weighting_of(result: Any) -> Weighting | None:
    if isinstance(result, Fit):
        return Weighting.of_fit(result)
    return result.weighting if isinstance(result, SecondStage | Stability) else None


def _weighted(data: Dataset, X: Any, y: Any, earlier: Weighting) -> Dataset:
    """The data with the first stage's weights, if they belong to its rows."""
    if len(data.y) == len(earlier.weights):
        # Spline knots and the like are learnt from weighted rows.
        relearn = data.schema.learns and X is not data
        data = read(X, y, earlier.weights) if relearn else replace(data, weights=earlier.weights)
        if earlier.belongs_to(data):
            return data
    raise ValueError(
        "The first stage was weighted, and these rows are not known to be the ones that it was "
        "fitted to. Pass sample_weight=, all ones for an unweighted refit."
    )


def _unpenalised(loss: Loss, data: Dataset, free: Ints, settings: Options) -> Fit:
    """The fit on the columns `free` alone."""
    names = [data.schema.names[j] for j in free]
    # With no column left, one of zeros lets the same call find the intercept.
    columns = storage_of(data.X).columns(free).T if free.size else np.zeros((len(data.y), 1))
    part = replace(data, X=as_matrix(columns), schema=Schema(columns.shape[1], names or None))
    try:
        return Model(loss).fit(part, **vars(settings))
    except UnboundedError:
        if not names or loss.escape(data.y) is None:
            raise
        raise UnboundedError(
            f"The data are separable: among the selected columns ({listing(names)}), some "
            f"combination predicts some rows perfectly, so {loss.name} has no finite optimum "
            "without a penalty. Select fewer columns, merge rare levels, or keep the penalised fit."
        ) from None


def _chosen(selection: Any, schema: Schema) -> tuple[Ints, Floats | None]:
    """The selected columns' positions in this design, and their earlier coefficients if any."""
    if isinstance(selection, Fit | SecondStage):
        earlier, places = schema_of(selection), selection.support
        if earlier.named and schema.named:
            places = _positions([earlier.names[j] for j in places], schema)
        elif earlier.width != schema.width:
            raise ValueError(
                f"X has {schema.width} columns, but the fit has {earlier.width}. Pass the same."
            )
        initial = np.zeros(schema.width)
        initial[places] = selection.coef[selection.support]
        return np.sort(places), initial
    if isinstance(selection, Stability):
        selection = selection.columns
    if selection is None or isinstance(selection, Model | Report):
        raise TypeError(f"refit takes a fit or columns first, not {type(selection).__name__}.")
    return np.sort(_positions(selection, schema)), None


def _positions(columns: Any, schema: Schema) -> Ints:
    given = np.asarray(columns) if isinstance(columns, list | np.ndarray | pd.Series) else None
    if given is not None and (not given.size or (given.dtype == bool and not given.any())):
        return np.empty(0, np.intp)
    return schema.positions(columns, "The selection")


def _identified(data: Dataset, support: Ints, fit_intercept: bool) -> tuple[Ints, Ints]:
    """The support, split into columns to fit and reference levels."""
    sample = prepare(data, fit_intercept, standardize=True)
    references = reference_levels(sample, np.isin(np.arange(data.schema.width), support))[0]
    free, n = support[~references[support]], sample.design.n
    if len(free) > n - fit_intercept:
        raise ValueError(
            f"{len(free)} columns cannot be fitted to {n} rows without a penalty. Select fewer."
        )
    if free.size and (spare := free[~independent(sample.design.dense(free))]).size:
        raise ValueError(
            f"The refit is not unique: {listing([data.schema.names[j] for j in spare])} is "
            "constant, or a combination of other selected columns. Leave it out."
        )
    return free, np.flatnonzero(references)
