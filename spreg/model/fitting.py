"""Fits and paths, from a dataset to results."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.data.dataset import Dataset
from spreg.data.matrices import is_on_disk
from spreg.data.reduction import is_worth_reducing, reduce
from spreg.data.sample import Sample, prepare, refuse_dense, refuse_far_values, storage_of
from spreg.data.schema import Schema
from spreg.errors import NotCertifiedError, UnboundedError
from spreg.problem.lowering import lower
from spreg.progress import Progress
from spreg.results.fit import Fit
from spreg.results.path import Path
from spreg.results.record import OBJECTIVE, Record, record
from spreg.scalars import count, number, vector
from spreg.solve import grid as grids
from spreg.solve.driver import Family, Uncertified, solve_along, solve_one
from spreg.solve.options import Options
from spreg.solve.working_set import Solved
from spreg.terms.scope import Memo

# A path keeps every column's score at every value, for its duals, up to this many numbers.
MOST_SCORES_KEPT = 1 << 24
UNLIKE_UNITS = 1e3


def sample_for(
    model: Any, data: Dataset, options: Options, fits: int = 1, whole: bool = True
) -> Sample:
    """The data, centred and scaled; reduced to p + 1 rows if it is tall and the loss allows.

    With `whole`, a model that keeps more columns than fit in memory is refused before any pass.
    """
    if (model.loss is None or model.loss.spherical) and is_worth_reducing(data, fits):
        return reduce(data, options.fit_intercept, options.standardize, options.tol)
    if whole and is_on_disk(data.X):
        refuse_dense(data, _always_kept(model, data.schema))
    return full_sample(model, data, options)


def full_sample(model: Any, data: Dataset, options: Options) -> Sample:
    """The data, centred and scaled, with all its rows."""
    sample = prepare(data, options.fit_intercept, options.standardize)
    if model.loss is not None and not model.loss.residual_based:
        refuse_far_values(data, sample)
    return sample


def _always_kept(model: Any, schema: Schema) -> int:
    """The number of columns that no term can hold at zero."""
    kept = np.ones(schema.width, bool)
    for term in (*model.penalties, *model.constraints):
        if term.makes_zeros:
            kept[schema.positions(term.on, f"{term.name}(on=)")] = False
    return int(np.count_nonzero(kept))


def fit(model: Any, data: Dataset, options: Options) -> Fit:
    sample = sample_for(model, data, options)
    try:
        solved, history = solve_one(lower(model.terms, sample, Memo()), sample, options)
    except Uncertified as failure:
        raise not_certified(failure, model, sample, options) from None
    kept = _record(solved, sample)
    if sample.reduced and model.loss is not None and storage_of(data.X).in_memory:
        kept = _with_row_dual(kept, Fit(model, kept, sample.coordinates), data, sample)
    return Fit(model, kept, sample.coordinates, history)


def grid(model: Any, data: Dataset, options: Options, n_values: int, ratio: float | None) -> Floats:
    family = Family(model.terms, model.params[0], sample_for(model, data, options))
    return _automatic(model, family, options, n_values, ratio)


def path(
    model: Any,
    data: Dataset,
    options: Options,
    values: Any,
    n_values: int = 100,
    ratio: float | None = None,
    show_progress: bool | None = False,
) -> Path:
    automatic = values is None
    name, at_knots = model.params[0], isinstance(values, str) and values == "knots"
    if values is not None and not at_knots:
        if isinstance(values, str):
            raise ValueError(f"values must be numbers or 'knots', not {values!r}.")
        values = vector("values", np.atleast_1d(values))
        for end in (values.min(), values.max()):
            model.bind(**{name: end})
    fits = len(values) if isinstance(values, np.ndarray) else count("n_values", n_values)
    sample = sample_for(model, data, options, fits)
    family = Family(model.terms, name, sample)
    if at_knots:
        from spreg.solve.knots import certified_knots, lasso_knots

        values, points = lasso_knots(family)
    elif values is None:
        values = _automatic(model, family, options, n_values, ratio)
    order = grids.strongest_first(values, grids.direction(model.terms, name))
    if at_knots:
        stretches = certified_knots(family, values, points, options.tol)
    else:
        stretches = solve_along(family, values[order], options)
    keep_scores = len(values) * sample.design.p <= MOST_SCORES_KEPT
    records: list[Record] = []
    with Progress(len(values), "path", show_progress) as progress:
        try:
            for solved in stretches:
                records.append(_record(solved, sample, thorough=False, keep_scores=keep_scores))
                progress.update(solved.count)
        except Uncertified as failure:
            value = float(values[order[sum(len(kept.b) for kept in records)]])
            where = f" at {name} = {value:.6g}"
            raise not_certified(
                failure, model.bind(**{name: value}), sample, options, where
            ) from None
        except UnboundedError as error:
            done = sum(len(kept.b) for kept in records)
            error.args = (f"At {name} = {values[order[done]]:.6g}: {error}",)
            if done:
                reached = np.sort(order[:done])
                places = np.searchsorted(reached, order[:done])
                error.path = Path(model, values[reached], places, records, sample.coordinates)
            if not (done and automatic):
                raise
            warnings.warn(f"The path ends after {done} values. {error}", stacklevel=3)
            return error.path
    return Path(model, values, order, records, sample.coordinates, at_knots)


def not_certified(
    failure: Uncertified, model: Any, sample: Sample, options: Options, where: str = ""
) -> NotCertifiedError:
    best, attempt = failure.best, None
    detail = "; ".join(dict.fromkeys(why for _, why in failure.attempts)) or "none converged"
    if best is not None:
        attempt = Fit(model, _record(best, sample), sample.coordinates)
        detail = f"the best, from {best.engine}, reached {best.assessment.verdict.worst[0]:.1e}"
    remedy = "Try a larger tol"
    if options.max_iter is not None or options.solver_options:
        remedy = "Raise or remove the solver's limits"
    elif sample.design.units.max() > UNLIKE_UNITS * sample.design.units.min():
        remedy = "The columns' units differ widely: try standardize=True, or a larger tol"
    return NotCertifiedError(
        f"No engine could certify an answer{where} at tol {options.tol:g} ({detail}). {remedy}. "
        "The error's `fit` holds the best attempt, and its `attempts` how each engine fared.",
        attempt,
    )


def _record(solved: Solved, sample: Sample, **how: bool) -> Record:
    point, found = solved.point, solved.assessment
    kept = record(point, found, solved.count, sample, solved.engine, solved.attempts, **how)
    if solved.objective is not None:
        kept.figures[OBJECTIVE] = solved.objective
    return kept


def _automatic(model: Any, family: Family, options: Options, n_values: int, ratio: Any) -> Floats:
    if ratio is not None:
        ratio = number("min_ratio", ratio, high=1.0, ends="()")
    try:
        return grids.automatic(family, options, count("n_values", n_values), ratio)
    except Uncertified as failure:
        where = " while seeking the grid (pass values= to skip that)"
        raise not_certified(
            Uncertified(None, failure.attempts), model, family.sample, options, where
        ) from None


def _with_row_dual(kept: Record, fitted: Fit, data: Dataset, sample: Sample) -> Record:
    """Reduced data have lost their rows, so the loss's dual comes from the real residuals."""
    support, coordinates = fitted.support, sample.coordinates
    eta = storage_of(data.X).times(support, fitted.coef[None, support]) + fitted.intercept
    errors = eta - data.y
    errors = coordinates.root * (
        errors if coordinates.rows is None else errors[:, coordinates.rows]
    )
    if fitted.model.loss.degree == 1:
        if not fitted.sigma:
            return kept
        errors /= fitted.sigma
    return replace(kept, duals=(*kept.duals, (0, slice(None), errors)))
