"""How sparse a vector is, and how near an estimate is to the truth."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.arguments import is_keyed
from spreg.data.schema import Schema
from spreg.diagnostics.coefficients import in_order_of, named_schema
from spreg.diagnostics.design import Options, prepare
from spreg.diagnostics.figures import Figure
from spreg.scalars import count, number, vector
from spreg.store.pickling import storable


@storable
@dataclass(frozen=True, eq=False)
class Approximation:
    """The largest entries of a vector (`coef`), and the norms of what they leave out."""

    coef: Floats
    l1_error: Figure
    l2_error: Figure


@storable
@dataclass(frozen=True)
class Losses:
    """For d = estimate − truth: d'Gd = ‖Xd‖²/n, and the norms ‖d‖₁, ‖d‖ and ‖d‖∞."""

    prediction: Figure
    l1: Figure
    l2: Figure
    sup: Figure


@storable
@dataclass(frozen=True, eq=False)
class SelectionErrors:
    """An exact comparison of two supports. Columns are given by position.

    Attributes:
        false_positives: Selected, but truly 0.
        false_negatives: Truly non-zero, but not selected.
        wrong_signs: Rightly selected, with the wrong sign.
        false_discovery_proportion: The share of the selected columns that are false; 0 if none is
            selected.
        power: The share of the true columns that are selected; 1 if there are none.
        threshold_range: (low, high) such that keeping |coef_j| > t gives the true support exactly
            when low ≤ t < high; None if no threshold does.
    """

    false_positives: Ints
    false_negatives: Ints
    wrong_signs: Ints
    false_discovery_proportion: float
    power: float
    threshold_range: tuple[float, float] | None

    @property
    def support_recovered(self) -> bool:
        return not self.false_positives.size and not self.false_negatives.size

    @property
    def signs_recovered(self) -> bool:
        return self.support_recovered and not self.wrong_signs.size


def best_approximation(coef: Any, s: int) -> Approximation:
    """The best s-term approximation, in every ℓq norm. Ties go to the earlier column."""
    coef = _plain(coef, "coef")
    dropped = np.argsort(-np.abs(coef), kind="stable")[count("s", s, 0) :]
    tail = coef[dropped]
    coef[dropped] = 0
    return Approximation(
        coef,
        Figure.exact("ℓ1 approximation error", np.abs(tail).sum()),
        Figure.exact("ℓ2 approximation error", float(np.linalg.norm(tail))),
    )


def effective_support(coef: Any, threshold: float) -> Ints:
    """The positions with |coef_j| > threshold: at most `lq_radius(coef, q)`/threshold^q of them."""
    return np.flatnonzero(np.abs(_plain(coef, "coef")) > number("threshold", threshold))


def lq_radius(coef: Any, q: float) -> Figure:
    """Σ|coef_j|^q, with no q-th root taken. For q = 0 it counts the non-zeros."""
    sizes = np.abs(_plain(coef, "coef"))
    return Figure.exact("ℓq radius", np.sum(sizes[sizes > 0] ** number("q", q)))


def losses(X: Any, coef: Any, truth: Any, **options: Unpack[Options]) -> Losses:
    """The prediction and estimation errors of `coef`, on the scale of `oracle_bounds`."""
    design = prepare(X, **options)
    error = design.coef(coef, "coef", any_model=True) - design.coef(truth, "truth", any_model=True)
    return Losses(
        Figure.exact("prediction error", np.sum(design.times(error) ** 2)),
        Figure.exact(design.in_units("ℓ1 error"), np.abs(error).sum()),
        Figure.exact(design.in_units("ℓ2 error"), float(np.linalg.norm(error))),
        Figure.exact(design.in_units("largest error"), np.abs(error).max()),
    )


def selection_errors(coef: Any, truth: Any, threshold: float = 0.0) -> SelectionErrors:
    """Compare the columns with |coef_j| > threshold with the non-zeros of `truth`.

    The two are matched by name if both have names, and otherwise by position. The positions in
    the result are those of `coef`.
    """
    schema = Schema(len(coef), coef.keys()) if is_keyed(coef) else named_schema(coef)
    coef = _plain(coef, "coef")
    if schema is not None:
        truth = in_order_of(schema, truth, "truth")
    truth, sizes = _plain(truth, "truth", coef.size), np.abs(coef)
    selected, true = sizes > number("threshold", threshold), truth != 0
    low, high = float(sizes[~true].max(initial=0)), float(sizes[true].min(initial=np.inf))
    return SelectionErrors(
        np.flatnonzero(selected & ~true),
        np.flatnonzero(true & ~selected),
        np.flatnonzero(selected & true & (np.sign(coef) != np.sign(truth))),
        float(np.mean(~true[selected])) if selected.any() else 0.0,
        float(np.mean(selected[true])) if true.any() else 1.0,
        (low, high) if low < high else None,
    )


def _plain(coef: Any, what: str, size: int | None = None) -> Floats:
    return vector(what, getattr(coef, "coef", coef), size)
