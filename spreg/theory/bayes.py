"""The least risk that any estimator can reach (Reeves and Pfister, 2016; Barbier et al., 2016)."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr

from spreg.arrays import Floats
from spreg.theory.priors import Prior, check_setting, normal_pdf

NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(8)


def mmse(delta: float, sigma: float, prior: Prior) -> float:
    """The Bayes risk, on the scale of `StateEvolution.risk`: no estimator does better on average.

    With m(tau) the least mean squared error for theta given theta + tau·Z, it is m at a root of
    tau² = sigma² + m(tau)/delta. Among several roots it takes the one with the least potential,
    I(tau) + (delta/2)·(log(tau²/sigma²) + sigma²/tau²), where I is the mutual information.

    Args:
        delta: n/p.
        sigma: The standard deviation of the noise, above 0.
        prior: The law of √n times a true coefficient.
    """
    delta, sigma = check_setting(delta, sigma, prior)

    # All three are functions of log(tau²/sigma²).
    def channel(log_ratio: float) -> tuple[float, float]:
        return _scalar_channel(prior, sigma * math.exp(log_ratio / 2))

    def surplus(log_ratio: float) -> float:
        return math.log1p(channel(log_ratio)[0] / (delta * sigma**2)) - log_ratio

    def potential(log_ratio: float) -> float:
        return channel(log_ratio)[1] + delta / 2 * (log_ratio + math.exp(-log_ratio))

    top = math.log1p(prior.second_moment / (delta * sigma**2)) + 0.01
    grid = np.linspace(0, top, 8 + math.ceil(8 * top))
    below = np.array([surplus(point) >= 0 for point in grid])
    # The potential's local minima are the roots at which the surplus turns negative.
    turns = np.flatnonzero(below[:-1] & ~below[1:])
    roots = [brentq(surplus, grid[i], grid[i + 1]) for i in turns]
    return channel(min(roots, key=potential))[0]


def _scalar_channel(prior: Prior, tau: float) -> tuple[float, float]:
    """The least mean squared error and the mutual information of Y = theta + tau·Z."""

    def moments(mean: Floats, sd: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        variance = sd**2 + tau**2
        density = normal_pdf((y - mean) / np.sqrt(variance)) / np.sqrt(variance)
        # Moments of theta − y, not of theta, so that the variance survives a small tau.
        shift = (mean - y) * tau**2 / variance
        return density, density * shift, density * (shift**2 + (sd * tau) ** 2 / variance)

    y, weights = _quadrature(prior, tau)
    density, first, second = prior.average(moments, y)
    error = weights @ (second - first**2 / np.maximum(density, np.finfo(float).tiny))
    information = weights @ entr(density) - math.log(2 * math.pi * math.e * tau**2) / 2
    return max(float(error), 0.0), float(information)


def _quadrature(prior: Prior, tau: float) -> tuple[Floats, Floats]:
    """Gauss-Legendre panels that resolve every component, however their widths differ."""
    # Panel edges lie on nested binary lattices, so that neighbouring components share them.
    width = 2 ** np.floor(np.log2(np.hypot(prior.sds, tau) / 2))[:, None]
    edges = np.unique((np.round(prior.means[:, None] / width) + np.arange(-40, 41)) * width)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + NODES)).ravel(), (half * NODE_WEIGHTS).ravel()
