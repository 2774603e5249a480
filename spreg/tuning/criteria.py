"""Scores that need no refitting: SURE, EST and the information criteria."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from spreg.arrays import Floats
from spreg.data.dataset import Dataset
from spreg.parallel import Jobs
from spreg.terms.glm import LogisticLoss
from spreg.tuning.lines import Curve, Line
from spreg.tuning.measures import LIKELIHOODS, Measures, Meter
from spreg.tuning.sigma import default_sigma

INFORMATION = ("aic", "bic", "ebic")
# Columns of noise begin to separate two classes, and so to interpolate, at this share of the rows.
SEPARATING_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Criterion:
    """A method, with all that it needs."""

    method: str
    data: Dataset
    options: Mapping[str, Any]
    sigma: float | None
    max_df: float
    ebic_gamma: float

    def with_noise(self, lines: Sequence[Line]) -> "Criterion":
        """The criterion with an estimate of sigma, if the model has a noise level."""
        line = lines[0]
        # A model with no degrees of freedom is refused before the noise is sought.
        self.meter(line)
        if isinstance(line.model.loss, LIKELIHOODS):
            return self
        # Without a search among columns, as in ridge, tau-hat is steady and needs no floor.
        terms = (*line.model.penalties, *line.model.constraints)
        if self.method == "est" and not any(term.makes_zeros for term in terms):
            return self
        # A perfect fit still leaves the rounding of y, and a likelihood needs a sigma above 0.
        rounding = float(np.spacing(np.abs(self.data.y).max() or 1.0))
        return replace(self, sigma=max(default_sigma(self.data, self.options, lines), rounding))

    def meter(self, line: Line) -> Meter:
        model = line.at(int(line.values.argmax()))
        return Meter(model, self.data, self.options, self.method in INFORMATION)

    def score(self, measures: Measures, gaussian: bool) -> Floats:
        if self.method == "est":
            # Residuals smaller than the noise are luck, which a search would seize on.
            floor = (self.sigma or 0.0) ** 2 * (measures.n - measures.intercept) / measures.spare
            return np.maximum(measures.tau_squared, floor)
        if self.method == "sure":
            assert self.sigma is not None
            return measures.sure(self.sigma)
        n, p, df = measures.n, measures.sample.design.p, measures.df
        # A GLM has no dispersion to absorb the scale of its weights: they are counts or exposures.
        total = n if self.data.weights is None else self.data.weights.sum()
        score = n * self._gaussian(measures) if gaussian else total * measures.error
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
    meter, path = criterion.meter(line), line.path(criterion.data, criterion.options)
    share = SEPARATING_SHARE if isinstance(line.model.loss, LogisticLoss) else 1.0
    measures = meter.of_path(path, share * criterion.max_df)
    score = criterion.score(measures, not isinstance(line.model.loss, LIKELIHOODS))
    extras = {"df": measures.df, "nonzeros": path.nonzeros}
    return Curve(line.cut_to(path), score, np.full(len(score), np.nan), extras, path=path)
