"""Error bounds that hold whenever the noise is small beside lam.

They follow Bickel, Ritov and Tsybakov (2009), with d = estimate − truth and e the noise.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from spreg.arrays import Floats
from spreg.diagnostics.cone import (
    EXACT_UP_TO,
    RestrictedEigenvalues,
    compatibility_at,
    eigenvalues_at,
)
from spreg.diagnostics.design import Design, Options, prepare
from spreg.diagnostics.figures import Figure, Inequality
from spreg.scalars import count, number, positive
from spreg.store.pickling import storable


class Constants(NamedTuple):
    """On the event ‖X'e/n‖∞ ≤ event·lam: d is in the cone, and d'Gd ≤ rate·lam·‖d_S‖₁."""

    event: float
    cone: float
    rate: float
    l1: float


METHODS = {"lasso": Constants(0.5, 3.0, 1.5, 2.0), "dantzig": Constants(1.0, 1.0, 4.0, 8.0)}


@storable
@dataclass(frozen=True, repr=False)
class OracleBounds:
    """Upper bounds that hold on the score event. An infinite one means that nothing is proved.

    Attributes:
        slow: On d'Gd, for any design: 1.5·lam·‖truth‖₁ (Dantzig: 4).
        fast: On d'Gd: 2.25·lam²·k/phi² (Dantzig: 16).
        l1: On ‖d‖₁: 2·lam·k/phi² (Dantzig: 8).
        l2: On ‖d‖: 1.5·lam·√k/kF² (Dantzig: 4), or the ℓ1 bound if that is less.
    """

    slow: Figure
    fast: Figure
    l1: Figure
    l2: Figure

    def __repr__(self) -> str:
        lines = (f"{name}: {figure}" for name, figure in vars(self).items())
        return "\n".join(["If the score event holds (see score_event and score_bound):", *lines])


def score_bound(n: int, p: int, sigma: float = 1.0, alpha: float = 0.05) -> float:
    """sigma·√(2·log(2p/alpha)/n), an upper bound on ‖X'e/n‖∞ with probability 1 − alpha.

    It assumes Gaussian noise and columns of mean square at most 1. Use twice this as the Lasso's
    lam, and this itself as the Dantzig selector's, to make the score event that likely.
    """
    alpha = number("alpha", alpha, 0, 1, "()")
    rate = math.sqrt(2 * math.log(2 * count("p", p) / alpha) / count("n", n))
    return number("sigma", sigma) * rate


def score_event(
    X: Any, noise: ArrayLike, lam: float, method: str = "lasso", **options: Unpack[Options]
) -> Inequality:
    """Whether ‖X'e/n‖∞ ≤ lam/2 (for "lasso") or ≤ lam (for "dantzig"), where e is `noise`."""
    design, limit = prepare(X, **options), _constants(method).event * number("lam", lam)
    return event_for(design, design.rows(noise, "noise"), limit)


def event_for(design: Design, noise: Floats, limit: float) -> Inequality:
    return Inequality("score event", float(np.abs(design.score(noise)).max()), limit)


def basic_inequality(
    X: Any, coef: Any, truth: Any, noise: ArrayLike, lam: float, **options: Unpack[Options]
) -> Inequality:
    """Whether d'Gd/2 + lam·‖coef‖₁ ≤ e'Xd/n + lam·‖truth‖₁, where e is `noise`.

    It says that `coef` has no worse a Lasso objective than the truth, so every Lasso solution
    meets it, on the score event or off it.
    """
    design, lam = prepare(X, **options), number("lam", lam)
    coef, truth = design.coef(coef, "coef"), design.coef(truth, "truth")
    error = design.times(coef - truth)
    left = error @ error / 2 + lam * np.abs(coef).sum()
    right = design.rows(noise, "noise") @ error + lam * np.abs(truth).sum()
    return Inequality("basic inequality", float(left), float(right))


def oracle_bounds(
    X: Any,
    truth: Any,
    lam: float,
    method: str = "lasso",
    exact_up_to: int = EXACT_UP_TO,
    **options: Unpack[Options],
) -> OracleBounds:
    """The slow, fast, ℓ1 and ℓ2 bounds, from proved lower bounds on the design's constants.

    Args:
        X: The design.
        truth: The true coefficients.
        lam: The Lasso's penalty, or the width of the Dantzig selector's tube.
        method: "lasso" or "dantzig".
        exact_up_to: See `compatibility`.
        **options: See `prepare`.
    """
    design, lam, known = prepare(X, **options), positive("lam", lam), _constants(method)
    truth = design.coef(truth, "truth")
    support = np.flatnonzero(truth)
    if not support.size:
        return bounds_from(design, truth, None, lam, method)
    found = eigenvalues_at(design, support, known.cone, exact_up_to, search=False)
    return bounds_from(design, truth, found, lam, method)


def bounds_from(
    design: Design, truth: Floats, found: RestrictedEigenvalues | None, lam: float, method: str
) -> OracleBounds:
    """The bounds from the constants of the truth's support; an empty one has no constants."""
    known, k = METHODS[method], np.count_nonzero(truth)
    fast = l1 = l2 = 0.0
    if found is not None:
        fast = _over((known.rate * lam) ** 2 * k, found.compatibility)
        l1 = _over(known.l1 * lam * k, found.compatibility)
        l2 = min(l1, _over(known.rate * lam * math.sqrt(k), found.full))
    return OracleBounds(
        Figure.at_most("prediction error", known.rate * lam * np.abs(truth).sum()),
        Figure.at_most("prediction error", fast),
        Figure.at_most(design.in_units("ℓ1 error"), l1),
        Figure.at_most(design.in_units("ℓ2 error"), l2),
    )


def sparse_oracle_bound(
    X: Any,
    truth: Any,
    comparator: Any,
    lam: float,
    method: str = "lasso",
    exact_up_to: int = EXACT_UP_TO,
    **options: Unpack[Options],
) -> Figure:
    """A bound on d'Gd, on the score event, for a truth that need not be sparse.

    For a comparator w with m non-zeros it is (w − truth)'G(w − truth) plus

    - for the Lasso, 2.25·lam²·m/phi², with phi² on the support of w and c = 3;
    - for the Dantzig selector, 16·lam²·m/phi² with c = 1 if ‖w‖₁ ≥ ‖truth‖₁, and otherwise the
      larger of 64·lam²·m/phi² with c = 3 and 8·lam·(‖truth‖₁ − ‖w‖₁).

    `best_approximation(truth, m).coef` is the usual comparator. The other arguments are those of
    `oracle_bounds`.
    """
    design, lam, known = prepare(X, **options), positive("lam", lam), _constants(method)
    truth, comparator = design.coef(truth, "truth"), design.coef(comparator, "comparator")
    cone, rate, cost = known.cone, known.rate, 0.0
    shortfall = np.abs(truth).sum() - np.abs(comparator).sum()
    if method == "dantzig" and shortfall > 0:
        # h = estimate − w has ‖h_N‖₁ ≤ ‖h_W‖₁ + shortfall, and costs 4·lam·‖h‖₁ − h'Gh.
        # So either h is in the cone with c = 3, or ‖h‖₁ ≤ 2·shortfall.
        cone, rate, cost = 3.0, 8.0, 8 * lam * shortfall
    if (support := np.flatnonzero(comparator)).size:
        phi = compatibility_at(design, support, cone, exact_up_to)
        cost = max(cost, _over((rate * lam) ** 2 * support.size, phi))
    return Figure.at_most("prediction error", np.sum(design.times(comparator - truth) ** 2) + cost)


def sample_size(
    k: int,
    p: int,
    sigma: float,
    error: float,
    compatibility: float | Figure = 1.0,
    alpha: float = 0.05,
    method: str = "lasso",
) -> Figure:
    """A number of rows that is enough for d'Gd ≤ `error` with probability 1 − alpha.

    It is 18·sigma²·k·log(2p/alpha)/(phi²·error), rounded up, or 32 in place of 18 for "dantzig":
    the fast bound, with lam from `score_bound`. Textbooks have 72, from a looser fast bound.

    Args:
        k: The number of true non-zeros.
        p: The number of columns, each of mean square at most 1.
        sigma: The standard deviation of the Gaussian noise.
        error: The target for the prediction error.
        compatibility: The phi² that the design will have. A `Figure` stands for its lower end.
        alpha: The chance of failure allowed.
        method: "lasso" or "dantzig".
    """
    known = _constants(method)
    if not isinstance(compatibility, Figure):
        compatibility = Figure.exact("phi²", number("compatibility", compatibility))
    lam = score_bound(1, p, sigma, alpha) / known.event
    bound = _over((known.rate * lam) ** 2 * count("k", k, 1, p), compatibility)
    return Figure.at_most("rows needed", max(np.ceil(bound / positive("error", error)), 1))


def grouping_bound(
    X: Any, y: Any, pair: Any, l2: float, coef: Any = None, **options: Unpack[Options]
) -> Figure:
    """How far apart the elastic net can put two coefficients: ‖X_i − X_j‖·‖residual‖/(n·l2).

    For columns of mean square 1, ‖X_i − X_j‖² = 2n·(1 − G_ij).

    Args:
        X: The design.
        y: The response.
        pair: The two columns, by name or position.
        l2: The strength of the ridge part, (l2/2)·‖coef‖².
        coef: The elastic net's solution. Without it, y stands in for the residual, which gives a
            looser bound that holds at every l1.
        **options: See `prepare`.
    """
    design, l2 = prepare(X, y, **options), positive("l2", l2)
    columns = design.schema.positions(pair, "pair")
    if columns.size != 2:
        raise ValueError(f"pair must pick two columns, not {columns.size}.")
    residual = design.y if coef is None else design.y - design.times(design.coef(coef, "coef"))
    distance = np.linalg.norm(design.columns(columns) @ [1, -1])
    name = design.in_units(
        "gap between the coefficients of {} and {}".format(*design.names(columns))
    )
    return Figure.at_most(name, float(distance * np.linalg.norm(residual)) / l2)


def _over(value: float, constant: Figure) -> float:
    return value / constant.lower if constant.lower > 0 else math.inf


def _constants(method: str) -> Constants:
    if method not in METHODS:
        raise ValueError(f'method must be "lasso" or "dantzig", not {method!r}.')
    return METHODS[method]
