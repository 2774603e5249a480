"""The fixed point that predicts the Lasso's risk, sparsity and law."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.optimize.elementwise import bracket_root, find_root
from scipy.special import erf, ndtr, ndtri

from spreg.arrays import Floats
from spreg.scalars import count
from spreg.store.pickling import storable
from spreg.theory.laws import LimitLaw
from spreg.theory.priors import Prior, check_setting, normal_pdf

NEWTON_STEPS = 200


@storable
@dataclass(frozen=True, eq=False)
class StateEvolution:
    """What the Lasso does in the limit: each coordinate is soft(theta + tau·Z, alpha·tau).

    The fields from `level` on are floats for one level, and arrays for an array of levels. In
    that case `result[i]` is the result at one level.

    Attributes:
        delta: n/p.
        sigma: The standard deviation of the noise.
        prior: The law of theta = √n·coef.
        level: L = √n·lam.
        tau: The effective noise; tau² is also the mean squared error on a new row.
        beta: The limit of ‖residual‖/√n.
        alpha: The threshold in units of tau, level/beta.
        risk: The limit of delta·‖coef − truth‖².
        sparsity: The limit of the fraction of non-zero estimates.
    """

    delta: float
    sigma: float
    prior: Prior
    level: Any
    tau: Any
    beta: Any
    alpha: Any
    risk: Any
    sparsity: Any

    @property
    def estimation_error(self) -> Any:
        """The limit of ‖coef − truth‖²."""
        return self.risk / self.delta

    @property
    def prediction_error(self) -> Any:
        """The limit of ‖X(coef − truth)‖²/n, on the rows that were fitted."""
        return self.beta**2 + self.sigma**2 * (2 * self.sparsity / self.delta - 1)

    @property
    def lasso_law(self) -> LimitLaw:
        """The limit of the empirical law of √n·coef."""
        return self._law(self.alpha * self.tau)

    @property
    def debiased_law(self) -> LimitLaw:
        """The limit of the empirical law of √n·(coef + X'residual/(n − df))."""
        return self._law(0.0)

    def __getitem__(self, index: Any) -> "StateEvolution":
        if np.ndim(self.level) == 0:
            raise TypeError("This result is for one level; only a curve can be indexed.")
        curves = self.level, self.tau, self.beta, self.alpha, self.risk, self.sparsity
        return StateEvolution(
            self.delta, self.sigma, self.prior, *(_plain(curve[index]) for curve in curves)
        )

    def _law(self, threshold: float) -> LimitLaw:
        if np.ndim(self.level):
            raise ValueError("A law belongs to one level; choose one with result[i].")
        return LimitLaw(self.prior, self.tau, threshold)


def state_evolution(delta: float, sigma: float, level: ArrayLike, prior: Prior) -> StateEvolution:
    """Predict the Lasso on a large design of independent N(0, 1) entries.

    With Y = theta + tau·Z and alpha = level/beta, it solves

        tau² = sigma² + E(soft(Y, alpha·tau) − theta)²/delta
        beta = tau·(1 − P(|Y| > alpha·tau)/delta)

    Args:
        delta: n/p.
        sigma: The standard deviation of the noise, above 0.
        level: L = √n·lam, above 0 (see `convert_level`). An array is solved all at once, which
            is much faster than a loop.
        prior: The law of √n times a true coefficient.
    """
    delta, sigma = check_setting(delta, sigma, prior)
    level = np.array(level, dtype=float)
    if level.size == 0 or not (np.isfinite(level) & (level > 0)).all():
        raise ValueError("level must be a finite number above 0, or an array of them.")

    def overshoot(alpha: Floats, level: Floats) -> Floats:
        tau, _, sparsity = _settle(alpha, delta, sigma, prior)
        return alpha * tau * (1 - sparsity / delta) - level

    low = _lowest_alpha(delta)
    guess = low + 2 + 2 * level / math.sqrt(sigma**2 + prior.second_moment / delta)
    bracket = bracket_root(overshoot, low, guess, xmin=low, args=(level,)).bracket
    alpha = find_root(overshoot, bracket, args=(level,), tolerances={"xrtol": 1e-13}).x
    tau, risk, sparsity = _finish(alpha, level / alpha, delta, sigma, prior)
    curves = level, tau, level / alpha, alpha, risk, sparsity
    return StateEvolution(delta, sigma, prior, *map(_plain, curves))


def best_level(delta: float, sigma: float, prior: Prior) -> StateEvolution:
    """The state evolution at the level of least risk: read its `level` and `risk`."""
    delta, sigma = check_setting(delta, sigma, prior)
    if prior.sparsity == 0:
        raise ValueError("With no signal the risk falls for ever as the level rises; none is best.")
    # Noise passes a threshold of 40 standard deviations with a probability that underflows.
    grid = _lowest_alpha(delta) + np.append(0, np.geomspace(1e-3, 40, 40))
    best = int(np.argmin(_settle(grid, delta, sigma, prior)[1]))
    alpha = minimize_scalar(
        lambda alpha: _settle(alpha, delta, sigma, prior)[1],
        bounds=(grid[max(best - 1, 0)], grid[min(best + 1, grid.size - 1)]),
        options={"xatol": 1e-10},
    ).x
    tau, _, sparsity = _settle(alpha, delta, sigma, prior)
    return state_evolution(delta, sigma, alpha * tau * (1 - sparsity / delta), prior)


def convert_level(n: int, *, level: ArrayLike | None = None, lam: ArrayLike | None = None) -> Any:
    """Convert between the theory's level and the `lam` of `L1(lam)`: level = √n·lam.

    Give one of them, as a number or an array, and get the other.
    """
    if (level is None) == (lam is None):
        raise TypeError("Give exactly one of level and lam.")
    given = np.asarray(lam if level is None else level, dtype=float)
    if not (np.isfinite(given) & (given >= 0)).all():
        raise ValueError("A level or lam must be finite and not negative.")
    root = math.sqrt(count("n", n))
    return _plain(given * root if level is None else given / root)


def _lowest_alpha(delta: float) -> float:
    """An alpha whose level is not positive: noise alone passes it more than n times in p."""
    # The margin keeps beta negative, not just 0 up to rounding, when there is no signal.
    return float(max(0, -ndtri(min(delta, 1) / 2) * (1 - 1e-9)))


def _finish(alpha: Any, beta: Any, delta: float, sigma: float, prior: Prior) -> Floats:
    """tau, the risk and the sparsity, checked against both equations.

    When point masses dwarf the noise, tau is so steep in alpha that its own equation loses it. The
    equation for beta then fixes it well, so both are tried.
    """
    settled, _, sparsity = _settle(alpha, delta, sigma, prior)
    tau = np.stack([settled, beta / np.maximum(1 - sparsity / delta, 1e-15)])
    kept, missed, sparsity = prior.average(_threshold_errors, alpha, tau)
    risk = kept * tau**2 + missed
    error = np.hypot((sigma**2 + risk / delta) / tau**2 - 1, beta / tau + sparsity / delta - 1)
    if not (error.min(axis=0) < 1e-7).all():
        raise ValueError(
            "The fixed point is beyond floating point. Bring sigma, the level and the size of the "
            "signal closer together."
        )
    both = np.stack([tau, risk, sparsity], axis=1)
    return np.where(error[0] <= np.maximum(error[1], 1e-11), both[0], both[1])


def _settle(alpha: Any, delta: float, sigma: float, prior: Prior) -> tuple[Any, Any, Any]:
    """tau, the risk and the sparsity at the root of tau² = sigma² + risk/delta, for each alpha.

    At fixed alpha the risk is concave in tau², with slope `kept`. So Newton's method falls
    monotonically to the root from above, and its first step is taken from infinity.
    """
    kept, missed = _threshold_errors(np.zeros(1), np.zeros(1), alpha, 1.0)[0], prior.second_moment
    # Only delta = 1 with alpha = 0 has no root; the floor makes tau huge instead of infinite.
    floor = 1e-15 * delta
    kept, variance = np.reshape(kept, np.shape(alpha)), np.full(np.shape(alpha), np.inf)
    for _ in range(NEWTON_STEPS):
        lower = (delta * sigma**2 + missed) / np.maximum(delta - kept, floor)
        if np.all(lower >= variance * (1 - 1e-13)):
            break
        variance = np.minimum(lower, variance)
        kept, missed, sparsity = prior.average(_threshold_errors, alpha, np.sqrt(variance))
    return np.sqrt(variance), kept * variance + missed, sparsity


def _threshold_errors(mean: Floats, sd: Floats, alpha: Any, tau: Any) -> tuple[Any, Any, Any]:
    """Soft thresholding of theta + tau·Z at alpha·tau, where theta is N(mean, sd²).

    Returns:
        The squared error where the estimate is non-zero, in units of tau²; the squared error
        where it is zero; and the probability that it is non-zero.
    """
    spread = np.hypot(sd, tau)
    noise_share, signal = tau / spread, sd * sd / spread
    up, down = (alpha * tau - mean) / spread, (alpha * tau + mean) / spread
    pdf_up, pdf_down = normal_pdf(up), normal_pdf(down)
    edges = up * pdf_up + down * pdf_down
    outside = ndtr(-up) + ndtr(-down)
    # 1 − outside would lose the digits that matter when the noise is small.
    inside = (erf(up / math.sqrt(2)) + erf(down / math.sqrt(2))) / 2
    kept = (1 + alpha**2) * outside + noise_share * (
        noise_share * edges - 2 * alpha * (pdf_up + pdf_down)
    )
    missed = (mean**2 + sd**2) * inside - signal * (signal * edges + 2 * mean * (pdf_up - pdf_down))
    return kept, missed, outside


def _plain(values: Any) -> Any:
    return float(values) if np.ndim(values) == 0 else values
