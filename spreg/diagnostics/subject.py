"""What a report is about: a fit, its own data, and the theory that covers its model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.checks import listing
from spreg.data.dataset import Dataset
from spreg.diagnostics import ties
from spreg.diagnostics.coefficients import weights_of
from spreg.diagnostics.design import Design, prepare
from spreg.results.fit import Fit
from spreg.terms.balls import L1Ball, ScoreTube
from spreg.terms.losses import SqrtLoss, SquaredLoss
from spreg.terms.penalties import L1

# A part of the report that would take more multiplications than this is cut down or left out.
MAX_WORK = 1e10


class Method(NamedTuple):
    """A fit as the theory knows it: "lasso" or "dantzig", at some lam."""

    name: str
    lam: float


@dataclass(frozen=True, eq=False)
class Subject:
    """`coef` is the truth if the user gave it, and otherwise the fit's, in the user's units."""

    fit: Fit
    design: Design
    coef: Floats
    known: bool
    sigma: float | None
    exact_up_to: int

    @cached_property
    def support(self) -> Ints:
        return np.flatnonzero(self.coef)

    @property
    def columns(self) -> str:
        return "the true columns" if self.known else "the selected columns"

    @cached_property
    def method(self) -> Method | None:
        """The Lasso or Dantzig selector that the fit solves, with every column treated alike."""
        model, fit = self.fit.model, self.fit
        terms = (*model.penalties, *model.constraints)
        if any(term.on is not None or getattr(term, "weights", None) is not None for term in terms):
            return None
        kinds, found = tuple(map(type, terms)), None
        if kinds == (L1,) and isinstance(model.loss, SquaredLoss | SqrtLoss):
            size = fit.sigma if isinstance(model.loss, SqrtLoss) else 1.0
            found = Method("lasso", terms[0].factor * terms[0].lam * size)
        elif kinds == (L1Ball,) and isinstance(model.loss, SquaredLoss):
            found = Method("lasso", fit.dual(terms[0]))
        elif kinds == (L1, ScoreTube) and model.loss is None and terms[0].factor * terms[0].lam:
            found = Method("dantzig", terms[1].lam)
        return found if found and found.lam > 0 else None

    def too_wide(self, count: int) -> bool:
        """Whether factorising so many columns is too much work."""
        return ties.rank_work(self.design, count) > MAX_WORK

    def rank(self, columns: Ints) -> tuple[int, list[str]] | None:
        """The rank of some columns and those in a dependence, or None if that is too much work."""
        if self.too_wide(columns.size):
            return None
        basis = ties.row_basis(self.design, columns)
        return len(basis), self.design.names(columns[ties.dependent(basis)])


def design_of(fit: Fit, X: Any, y: Any, sample_weight: Any) -> Design:
    """The data read with the fit's own options, if it is the data that was fitted."""
    where = fit.coordinates
    if not isinstance(X, Design):
        if sample_weight is None and not isinstance(X, Dataset):
            same_rows = (X.shape[0] if hasattr(X, "shape") else len(X)) == where.n_rows
            sample_weight = weights_of(fit) if same_rows else None
        options = {"fit_intercept": where.fit_intercept, "standardize": where.standardize}
        X, y, sample_weight = prepare(X, y, sample_weight=sample_weight, **options), None, None
    design = prepare(X, y, sample_weight=sample_weight)
    if difference := _difference(fit, design):
        raise ValueError(
            f"This is not the data that was fitted: {difference}. Pass the same X, y and "
            "sample_weight as to the fit."
        )
    return design


def _difference(fit: Fit, design: Design) -> str | None:
    old, new, y = fit.coordinates, design.sample.coordinates, design.y
    if list(design.schema.names) != fit.names:
        return f"its columns are {listing(design.schema.names)}, not {listing(fit.names)}"
    if (new.n_rows, design.n) != (old.n_rows, fit.n_samples):
        return f"it has {design.n} rows of positive weight in {new.n_rows}"
    if (new.fit_intercept, new.standardize) != (old.fit_intercept, old.standardize):
        return "it was prepared with other options"
    if not np.allclose(new.root, old.root, rtol=1e-9, atol=0):
        return "the weights differ"
    if not np.allclose(new.mean, old.mean, rtol=1e-9, atol=1e-6 * design.norms * design.scale):
        return "the means of the columns differ"
    if fit.sigma is not None:
        shift = design.sample.level - fit.intercept - new.mean @ fit.coef
        size = np.hypot(np.linalg.norm(y - design.times(fit.coef * design.scale)), shift)
        if abs(size - fit.sigma) > 1e-5 * np.linalg.norm(y) + 1e-9 * abs(design.sample.level):
            return f"the residuals have size {size:.4g}, not {fit.sigma:.4g}"
    return None
