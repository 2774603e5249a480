"""The Lasso against the worst signal of a given sparsity."""

import math
from dataclasses import dataclass

from scipy.optimize import brentq
from scipy.special import ndtr

from spreg.scalars import number, positive
from spreg.store.pickling import storable
from spreg.theory.priors import normal_pdf

# The normal tail underflows at about this many standard deviations.
LARGEST_ALPHA = 39.0


@storable
@dataclass(frozen=True)
class Minimax:
    """The level whose worst risk, over all signals with a fraction s of non-zeros, is least.

    Attributes:
        level: alpha·sigma·√(1 − M/delta), on the scale L = √n·lam.
        risk: Its worst risk, sigma²·M/(1 − M/delta).
        alpha: The minimax threshold of soft thresholding at unit noise.
        denoising_risk: M, the worst risk of that threshold.
    """

    level: float
    risk: float
    alpha: float
    denoising_risk: float


def alpha_min(delta: float) -> float:
    """The threshold ratio below which tau has no fixed point; 0 for delta ≥ 1."""
    if positive("delta", delta) >= 1:
        return 0.0
    return brentq(lambda alpha: _null_risk(alpha) - delta, 0, LARGEST_ALPHA)


def s_max(delta: float) -> float:
    """The fraction of non-zeros, out of p, below which the Lasso's worst risk is finite.

    It is also the phase transition of ℓ1 recovery without noise. delta = n/p lies in (0, 1].
    """
    if positive("delta", delta) > 1:
        raise ValueError(
            f"s_max needs delta ≤ 1, not {delta:g}: with more rows than columns the risk is "
            "finite at every sparsity."
        )
    alpha = brentq(
        lambda alpha: _worst_risk(_sparsity_for(alpha), alpha) - delta, 0, LARGEST_ALPHA, xtol=1e-14
    )
    return _sparsity_for(alpha)


def minimax(delta: float, sigma: float, s: float) -> Minimax:
    """The minimax level and risk for signals with at most a fraction s of non-zeros.

    Args:
        delta: n/p.
        sigma: The standard deviation of the noise.
        s: The fraction of non-zeros, above 0 and below `s_max(delta)` (below 1 if delta ≥ 1).
    """
    delta, sigma = positive("delta", delta), positive("sigma", sigma)
    s = number("s", s, 0, 1, "()")
    alpha = brentq(lambda alpha: _sparsity_for(alpha) - s, 0, LARGEST_ALPHA, xtol=1e-14)
    worst = _worst_risk(s, alpha)
    slack = 1 - worst / delta
    if slack <= 1e-12:
        raise ValueError(
            f"s = {s:g} is not below s_max = {s_max(min(delta, 1)):.5g} at delta = {delta:g}, so "
            "the worst risk is infinite at every level. Lower s or raise delta."
        )
    return Minimax(alpha * sigma * math.sqrt(slack), sigma**2 * worst / slack, alpha, worst)


def _null_risk(alpha: float) -> float:
    """E soft(Z, alpha)²."""
    return float(2 * ((1 + alpha**2) * ndtr(-alpha) - alpha * normal_pdf(alpha)))


def _worst_risk(s: float, alpha: float) -> float:
    return s * (1 + alpha**2) + (1 - s) * _null_risk(alpha)


def _sparsity_for(alpha: float) -> float:
    """The s at which this alpha minimises `_worst_risk`: set the derivative in alpha to 0."""
    size = 2 * (normal_pdf(alpha) - alpha * ndtr(-alpha))
    return float(size / (alpha + size))
