"""Scores on held-out rows."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.dataset import Dataset, read, take_rows
from spreg.data.matrices import as_matrix, cut
from spreg.data.sample import prepare, storage_of
from spreg.data.storage import BLOCK_ENTRIES
from spreg.errors import InfeasibleError, NotCertifiedError
from spreg.model import Model
from spreg.parallel import Jobs
from spreg.results.path import Path
from spreg.terms.losses import SquaredLoss
from spreg.terms.protocol import Loss
from spreg.terms.scope import Memo, Scope
from spreg.tuning.folds import Split, weighted_rows
from spreg.tuning.lines import Curve, Line
from spreg.tuning.measures import LIKELIHOODS, used_columns


@dataclass(frozen=True, eq=False)
class Validation:
    """What all folds share.

    Attributes:
        inputs: The user's X, y and weights, if the encoding has to be learnt in each fold.
    """

    data: Dataset
    inputs: tuple[Any, Any, Any] | None
    loss: Loss
    options: Mapping[str, Any]

    def weights(self, rows: Ints) -> Floats:
        return np.ones(len(rows)) if self.data.weights is None else self.data.weights[rows]


def scoring_loss(model: Model, scoring: Any, data: Dataset) -> Loss:
    """The loss that scores held-out rows."""
    loss = (model.loss or SquaredLoss()) if scoring is None else scoring
    if not isinstance(loss, Loss):
        raise TypeError(f"scoring must be a loss, such as sp.SquaredLoss(), not {scoring!r}.")
    if loss.params:
        raise ValueError(
            f"{loss.name} changes with Param {loss.params[0]!r}, so its scores cannot be compared. "
            "Pass a fixed loss as scoring=, such as sp.SquaredLoss()."
        )
    if scoring is not None:
        loss.check_response(data.y[weighted_rows(data)])
    return loss


def as_scored(eta: Floats, fitted: Loss | None, scoring: Loss) -> Floats:
    """A model's linear predictor, on the scale that the scoring loss compares with y."""
    fitted = fitted or SquaredLoss()
    if scoring.residual_based:
        return fitted.mean(eta)
    known_mean = fitted.residual_based or isinstance(fitted, LIKELIHOODS)
    if isinstance(scoring, LIKELIHOODS) and known_mean and not isinstance(fitted, type(scoring)):
        return scoring.link(fitted.mean(eta))
    return eta


def cross_validate(splits: Sequence[Split], jobs: Jobs, lines: Sequence[Line]) -> list[Curve]:
    """Each line's mean score over the folds, which count by the weight of their test rows."""
    validation: Validation = jobs.shared
    shares = np.array([validation.weights(test).sum() for _, test in splits])
    tasks = [(fold, *splits[fold]) for fold in np.flatnonzero(shares).tolist()]
    if not tasks:
        raise ValueError("No test fold has a row of positive weight. Choose other folds.")
    shares = shares[shares > 0] / shares.sum()
    results = jobs.run(partial(score_fold, lines), tasks, "folds")
    curves = []
    for line, by_fold in zip(lines, zip(*results, strict=True), strict=True):
        scores = np.array(by_fold)
        mean = shares @ scores
        with np.errstate(invalid="ignore"):
            se = np.sqrt(shares @ (scores - mean) ** 2 / (len(tasks) - 1 or np.nan))
        curves.append(Curve(line, mean, se, fold_scores=scores))
    return curves


def score_fold(
    lines: Sequence[Line], validation: Validation, task: tuple[int, Ints, Ints]
) -> list[Floats]:
    """One fold's scores along each line."""
    fold, train, test = task
    data, inputs = validation.data, validation.inputs
    test = test[validation.weights(test) > 0]
    weights = validation.weights(test) / validation.weights(test).sum()
    scores, where = [], f"Fold {fold} (counting from 0)"
    place = where
    try:
        training = data.subset(train) if inputs is None else read(*take_rows(*inputs, train))
        loss = _settled(validation, training)
        for line in lines:
            place = where + "".join(f", {name} = {value:.6g}" for name, value in line.fixed.items())
            path = _feasible_path(line, training, validation.options)
            if inputs is None:
                eta = _held_out(path, data, test)
            else:
                eta = path.linear_predictor(take_rows(*inputs, test)[0])
            eta = as_scored(eta, line.model.loss, loss)
            scores.append(np.full(len(line.values), np.nan))
            kept = np.isin(line.values, path.values)
            scores[-1][kept] = loss.score(data.y[test], eta, weights)
    except (NotCertifiedError, ValueError) as error:
        error.args = (f"{place}: {error}",)
        raise
    return scores


def _settled(validation: Validation, training: Dataset) -> Loss:
    """The scoring loss, with any default that comes from the data taken from the training rows."""
    loss = validation.loss
    if type(loss).resolve is Loss.resolve:
        return loss
    sample = prepare(training, validation.options.get("fit_intercept", True))
    return loss.resolve(Scope(sample, Memo(), loss.name, None))


def _feasible_path(line: Line, data: Dataset, options: Mapping[str, Any]) -> Path:
    """A fold's path, over those of the line's values that have an answer there.

    An automatic grid may run up to the tightest bound that all the data allow, and a fold can
    allow less.
    """
    try:
        return line.fold_path(data, options)
    except InfeasibleError:
        if not line.automatic:
            raise

    def feasible(i: int) -> bool:
        try:
            line.at(i).fit(data, **options)
        except InfeasibleError:
            return False
        return True

    first, count = feasible(0), len(line.values)
    edge = bisect_left(range(count), True, key=lambda i: feasible(i) != first)
    # If no value is feasible, the last is tried again, for its error.
    kept = slice(edge) if first else slice(min(edge, count - 1), None)
    return replace(line, values=line.values[kept]).fold_path(data, options)


def _held_out(path: Path, data: Dataset, rows: Ints) -> Floats:
    """The linear predictor of some rows, without encoding or checking X again."""
    used, coefs = used_columns(path.coefs)
    n, p = data.X.shape
    if n <= p:
        eta = storage_of(data.X).times(used, coefs)[:, rows]
    else:
        # Predicting every row of tall data would cost more than copying the few that are wanted.
        batch = max(1024, 4 * BLOCK_ENTRIES // p)
        parts = (cut(data.X, rows[top : top + batch]) for top in range(0, len(rows), batch))
        eta = np.hstack([storage_of(as_matrix(part)).times(used, coefs) for part in parts])
    return eta + path.intercepts[:, None]
