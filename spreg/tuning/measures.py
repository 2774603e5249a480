"""What the estimates that need no refitting are made of: residuals and degrees of freedom."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.data.dataset import Dataset
from spreg.data.sample import Sample
from spreg.model import Model
from spreg.model.fitting import sample_for
from spreg.problem.lowering import lower
from spreg.results.fit import Fit
from spreg.results.path import Path
from spreg.solve.options import Options
from spreg.terms.glm import LogisticLoss, PoissonLoss
from spreg.terms.protocol import ConcavePenalty
from spreg.terms.scope import Memo
from spreg.tuning.faces import face_of, unknown_term
from spreg.tuning.freedom import Divergence

LIKELIHOODS = (LogisticLoss, PoissonLoss)
# Beyond this share of the rows, degrees of freedom leave too few residuals to estimate from.
MAX_DF = 0.75
NONCONVEX_NOTE = (
    "The penalty is concave. The degrees of freedom are those of the local minimum; they leave "
    "out jumps between minima, and are too small where the objective is not convex."
)


@dataclass(frozen=True, eq=False)
class Measures:
    """Some fits to one sample, one in each row.

    Attributes:
        used, b: The columns that are non-zero in any fit, and their coefficients in the model's
            coordinates.
        df: The coefficients' degrees of freedom, without the intercept's; NaN past the cap.
        error: ‖r‖²/n, or the weighted mean deviance for a logistic or Poisson loss.
    """

    sample: Sample
    used: Ints
    b: Floats
    df: Floats
    error: Floats

    @property
    def n(self) -> int:
        """The number of rows of positive weight."""
        return len(self.sample.y)

    @property
    def intercept(self) -> int:
        return int(self.sample.coordinates.fit_intercept)

    @property
    def spare(self) -> Floats:
        """The degrees of freedom left to the residuals; NaN if there are none."""
        spare = self.n - self.intercept - self.df
        return np.where(spare > 1e-9, spare, np.nan)

    @property
    def tau_squared(self) -> Floats:
        """n ‖r‖² / (n - df)², with n one less if there is an intercept."""
        return (self.n - self.intercept) * self.n * self.error / self.spare**2

    def sure(self, sigma: float) -> Floats:
        """‖r‖²/n + 2 sigma² df/n - sigma², with the intercept counted in df."""
        return self.error + sigma**2 * (2 * (self.df + self.intercept) / self.n - 1)

    def scores(self) -> Floats:
        """X'r / n for each fit, in the user's units."""
        design = self.sample.design
        residuals = self.sample.target - design.times(self.b, self.used)
        return design.scores(residuals) * self.sample.coordinates.scale


class Meter:
    """Measures the fits of one model on one data set, and refuses a model with no formula."""

    def __init__(
        self, model: Model, data: Dataset, options: Mapping[str, Any], likelihood: bool = False
    ) -> None:
        loss = model.loss
        if not (loss is None or loss.spherical or (likelihood and isinstance(loss, LIKELIHOODS))):
            others = "'aic', 'bic', 'ebic' or " * isinstance(loss, LIKELIHOODS)
            raise ValueError(
                f"This estimate needs squared errors, but the loss is {loss.name}. Use "
                f"sp.tune with method={others}'cv'."
            )
        self.sample, self._loss = sample_for(model, data, Options.of(options), 100), loss
        self._memo = Memo()
        self._problem(model)

    def of_fit(self, fit: Fit, max_df: float = np.inf) -> Measures:
        coefs, size = sparse.csr_array(fit.coef[None]), np.array([fit.sigma or 0.0])
        return self._measure([(0, fit.model)], coefs, np.array([fit.intercept]), size, max_df)

    def of_path(self, path: Path, max_df: float) -> Measures:
        """The measures, up to the first fit whose df pass `max_df` of the rows."""
        steps = ((i, path.model.bind(**{path.param: path.values[i]})) for i in path.order)
        return self._measure(steps, path.coefs, path.intercepts, path.residual_sizes, max_df)

    def _measure(
        self,
        steps: Iterable[tuple[Any, Model]],
        coefs: Any,
        intercepts: Floats,
        sizes: Floats,
        max_df: float,
    ) -> Measures:
        sample, loss, divergence = self.sample, self._loss, Divergence()
        used, coef = used_columns(coefs)
        b = coef * sample.coordinates.scale[used]
        Z, units = sample.design.dense(used), sample.design.units[used]
        df, error, cap = np.full(len(b), np.nan), sizes**2, max_df * len(sample.y)
        if isinstance(loss, LIKELIHOODS):
            levels = intercepts + coef @ sample.coordinates.mean[used]
            root = sample.design.root
            eta = b @ Z / root + levels[:, None]
            error = loss.score(sample.y, eta, root**2)
        for i, model in steps:
            active = np.flatnonzero(b[i])
            columns, scale = Z[active], 1.0
            if isinstance(loss, LIKELIHOODS):
                stiffness = np.sqrt(loss.hessian(sample.y, eta[i]))
                constant = root * stiffness * sample.coordinates.fit_intercept
                columns = _across(columns * stiffness, constant)
            elif loss is not None and loss.degree == 1 and sizes[i]:
                # ‖r‖ curves as ‖r‖²/2 does, over ‖r‖, except that it is flat along r.
                columns, scale = _across(columns, sample.target - b[i] @ Z), sizes[i]
            found = 0.0
            if active.size:
                face = face_of(self._problem(model), used[active], b[i, active])
                found = divergence(columns, units[active], face, scale)
            if found <= cap:
                df[i] = found
            elif active.size > cap:
                # A concave penalty's df can spike at a small support, and come back down.
                break
        return Measures(sample, used, b, df, error)

    def _problem(self, model: Model) -> Any:
        problem = lower(model.terms, self.sample, self._memo)
        term = unknown_term(problem)
        if term is not None or not (problem.loss or problem.score_bounds):
            what = "without a loss" if term is None else f"with {term.name}"
            raise ValueError(
                f"The degrees of freedom of a model {what} are not known. Use sp.tune with "
                "method='cv', which needs none."
            )
        return problem


def is_concave(model: Model) -> bool:
    return any(isinstance(term, ConcavePenalty) for term in model.penalties)


def used_columns(coefs: Any) -> tuple[Ints, Floats]:
    """The columns of a CSR array that are non-zero anywhere, and their entries, written out."""
    used = np.unique(coefs.indices).astype(np.intp)
    return used, coefs[:, used].toarray()


def _across(columns: Floats, direction: Floats) -> Floats:
    """Vectors, less their parts along a direction, which may be 0."""
    length = direction @ direction
    return columns - np.outer(columns @ direction / length, direction) if length else columns
