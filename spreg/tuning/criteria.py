"""Scores that need no refitting: SURE, EST and the information criteria."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from spreg.arrays import Floats
from spreg.data.dataset import Dataset
from spreg.parallel import Jobs
from spreg.tuning.lines import Curve, Line
from spreg.tuning.measures import LIKELIHOODS, Measures, Meter

INFORMATION = ("aic", "bic", "ebic")


@dataclass(frozen=True, eq=False)
class Criterion:
    """A method, with all that it needs."""

    method: str
    data: Dataset
    options: Mapping[str, Any]
    sigma: float | None
    max_df: float
    ebic_gamma: float

    def score(self, measures: Measures, gaussian: bool) -> Floats:
        if self.method == "est":
            return measures.tau_squared
        if self.method == "sure":
            assert self.sigma is not None
            return measures.sure(self.sigma)
        n, p, df = measures.n, measures.sample.design.p, measures.df
        score = n * (self._gaussian(measures) if gaussian else measures.error)
        score += (2 if self.method == "aic" else np.log(n)) * (df + measures.intercept)
        if self.method == "ebic":
            size = np.minimum(df, p)
            models = gammaln(p + 1) - gammaln(size + 1) - gammaln(p - size + 1)
            score += 2 * self.ebic_gamma * models
        return score

    def _gaussian(self, measures: Measures) -> Floats:
        """-2/n times the log-likelihood, at the stated sigma or else at each fit's own."""
        if self.sigma is not None:
            return np.log(2 * np.pi * self.sigma**2) + measures.error / self.sigma**2
        error = np.where(np.isnan(measures.spare), np.nan, measures.error)
        with np.errstate(divide="ignore"):
            return np.log(2 * np.pi * error) + 1


def evaluate(jobs: Jobs, lines: Sequence[Line]) -> list[Curve]:
    """Each line's score by the `Criterion` that the jobs share."""
    return jobs.run(score_line, lines, "paths")


def score_line(criterion: Criterion, line: Line) -> Curve:
    data, options = criterion.data, criterion.options
    meter = Meter(
        line.at(int(line.values.argmax())), data, options, criterion.method in INFORMATION
    )
    path = line.path(data, options)
    measures = meter.of_path(path, criterion.max_df)
    score = criterion.score(measures, not isinstance(line.model.loss, LIKELIHOODS))
    extras = {"df": measures.df, "nonzeros": path.nonzeros}
    return Curve(line.cut_to(path), score, np.full(len(score), np.nan), extras, path=path)
