"""Whether the Lasso can find the true signs (Wainwright, 2009)."""

import math
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.diagnostics.bounds import score_bound
from spreg.diagnostics.design import Design, Options, prepare
from spreg.diagnostics.figures import ROUNDING, Figure
from spreg.scalars import positive
from spreg.store.pickling import storable

CLOSEST = 20


@storable
@dataclass(frozen=True)
class Irrepresentable:
    """How well the support can imitate the other columns.

    Attributes:
        margin: eta = 1 − ‖G_NS·G_SS⁻¹·signs‖∞.
        offenders: The columns whose entry is 1 or more in size, worst first, with that size.
        closest: The same for the 20 largest entries, whether or not they offend.
    """

    margin: Figure
    offenders: dict[str, float]
    closest: dict[str, float] = field(repr=False)

    @property
    def worst(self) -> str | None:
        """The column that sets the margin, or None if the support is everything."""
        return next(iter(self.closest), None)

    @property
    def holds(self) -> bool:
        return not self.offenders

    def __bool__(self) -> bool:
        return self.holds


@storable
@dataclass(frozen=True)
class BetaMin:
    """Sufficient conditions for the Lasso to find the true signs with probability 1 − alpha.

    Attributes:
        level: The largest of `levels`. It is an upper bound on the size that is really needed.
        levels: For each column of the support, a size of coefficient that is enough at this lam,
            in the user's units. They are infinite unless lam exceeds `min_lam`.
        min_lam: Any lam above this is enough to keep the other columns out; it is infinite if the
            irrepresentable condition fails.
        too_small: The columns whose coefficients do not exceed their level.
        guaranteed: Whether lam exceeds `min_lam` and no coefficient is too small.
        probability: The chance of recovery: at least 1 − alpha if guaranteed, else at least 0.
    """

    level: Figure
    levels: dict[str, float]
    min_lam: Figure
    too_small: list[str]
    guaranteed: bool
    probability: Figure


@storable
@dataclass(frozen=True, eq=False)
class Witness:
    """The only candidate for a Lasso solution with the given signs, and its exact verdict.

    Attributes:
        coef: G_SS⁻¹(z_S − lam·signs) on the support and 0 elsewhere, with z = X'y/n.
        dual: Its score over lam, which equals the signs on the support.
        largest_dual: The largest size of `dual` outside the support.
        wrong_signs: The columns of the support on which `coef` lacks the given sign.
        intruders: The other columns whose dual exceeds 1 in size, worst first, with that size.
    """

    coef: Floats
    dual: Floats
    largest_dual: Figure
    wrong_signs: list[str]
    intruders: dict[str, float]

    @property
    def holds(self) -> bool:
        """Whether some Lasso solution has exactly these signs. If so, it is `coef`."""
        return not self.wrong_signs and not self.intruders

    @property
    def strict(self) -> bool:
        """Whether it holds with room to spare, which makes `coef` the only solution."""
        return self.holds and self.largest_dual.value < 1 - ROUNDING

    def __bool__(self) -> bool:
        return self.holds


def irrepresentable(X: Any, truth: Any, **options: Unpack[Options]) -> Irrepresentable:
    """The irrepresentable condition. With a negative margin, even noiseless data mislead the Lasso.

    Args:
        X: The design.
        truth: The true coefficients; only their signs matter.
        **options: See `prepare`.
    """
    design = prepare(X, **options)
    return _irrepresentable(design, *_pattern(design, design.coef(truth, "truth")))


def beta_min(
    X: Any, truth: Any, lam: float, sigma: float, alpha: float = 0.05, **options: Unpack[Options]
) -> BetaMin:
    """How large the true coefficients, and lam, must be for sign recovery to be guaranteed.

    With T = √(2·log(2p/alpha)/n) and columns of mean square 1, it is enough that lam > sigma·T/eta
    and that |truth_j| > lam·|(G_SS⁻¹·signs)_j| + sigma·T·√((G_SS⁻¹)_jj) throughout the support.

    Args:
        X: The design.
        truth: The true coefficients.
        lam: The Lasso's penalty.
        sigma: The standard deviation of the Gaussian noise.
        alpha: The chance of failure allowed.
        **options: See `prepare`.
    """
    design, lam = prepare(X, **options), positive("lam", lam)
    truth = design.coef(truth, "truth")
    support, signs, inverse = _pattern(design, truth)
    noise = score_bound(design.n, design.p, sigma, alpha)
    condition = _irrepresentable(design, support, signs, inverse)
    longest = np.delete(design.norms, support).max(initial=0)
    min_lam = noise * longest / condition.margin.value if condition else math.inf
    levels = lam * np.abs(inverse @ signs) + noise * np.sqrt(np.diag(inverse))
    if lam <= min_lam:
        levels[:] = math.inf
    too_small = design.names(support[np.abs(truth[support]) <= levels])
    guaranteed = bool(lam > min_lam) and not too_small
    levels /= design.scale[support]
    return BetaMin(
        Figure.at_most("coefficient size needed", levels.max(initial=0)),
        design.named(support, levels),
        Figure.at_most("lam needed", min_lam),
        too_small,
        guaranteed,
        Figure.at_least("chance of sign recovery", 1 - alpha if guaranteed else 0),
    )


def witness(X: Any, y: Any, truth: Any, lam: float, **options: Unpack[Options]) -> Witness:
    """The primal-dual witness: decide, with no solver, whether the Lasso finds given signs.

    Args:
        X: The design.
        y: The response.
        truth: Coefficients; only their signs matter.
        lam: The Lasso's penalty.
        **options: See `prepare`.
    """
    design, lam = prepare(X, y, **options), positive("lam", lam)
    support, signs, inverse = _pattern(design, design.coef(truth, "truth"))
    coef = np.zeros(design.p)
    coef[support] = inverse @ (design.score(design.y)[support] - lam * signs)
    dual = design.score(design.y - design.times(coef)) / lam
    largest, _, intruders = outsiders(design, support, dual, 1 + ROUNDING)
    return Witness(
        coef / design.scale,
        dual,
        Figure.exact("largest dual outside the support", largest),
        design.names(support[np.sign(coef[support]) != signs]),
        intruders,
    )


def outsiders(
    design: Design, support: Ints, values: Floats, limit: float
) -> tuple[float, dict[str, float], dict[str, float]]:
    """Outside the support: the largest size, the largest few, and all those past `limit`."""
    rest, sizes = np.setdiff1d(np.arange(design.p), support), np.abs(values)
    rest = rest[np.argsort(-sizes[rest], kind="stable")]
    top, past = rest[:CLOSEST], rest[sizes[rest] > limit]
    largest = float(sizes[top].max(initial=0))
    return largest, design.named(top, sizes[top]), design.named(past, sizes[past])


def _pattern(design: Design, coef: Floats) -> tuple[Ints, Floats, Floats]:
    support = np.flatnonzero(coef)
    return support, np.sign(coef[support]), design.inverse_gram(support)


def _irrepresentable(
    design: Design, support: Ints, signs: Floats, inverse: Floats
) -> Irrepresentable:
    direction = np.zeros(design.p)
    direction[support] = inverse @ signs
    imitation = design.score(design.times(direction))
    largest, closest, offenders = outsiders(design, support, imitation, 1 - ROUNDING)
    margin = 0.0 if abs(1 - largest) <= ROUNDING else 1 - largest
    return Irrepresentable(Figure.exact("irrepresentable margin", margin), offenders, closest)
