"""Seeded designs and signals, for experiments where the truth is known.

Every design has E‖X_j‖²/n = 1. `random_state` is a seed, a NumPy generator, or None for a fresh
draw; it defaults to 0, so a call repeats unless you ask otherwise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import toeplitz
from scipy.sparse import csc_array
from scipy.special import ndtri

from spreg.arrays import Floats, Ints, Matrix
from spreg.scalars import count, number, positive
from spreg.store.pickling import storable

__all__ = [
    "Regression",
    "autoregressive",
    "bernoulli_gaussian",
    "block_correlated",
    "covariance",
    "decaying_signal",
    "independent",
    "make_regression",
    "orthonormal",
    "sparse",
    "sparse_signal",
]

Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None

DESIGNS = ("independent", "autoregressive", "block_correlated", "orthonormal", "sparse")
SIGNALS = ("sparse", "decaying", "bernoulli_gaussian")


def independent(n: int, p: int, random_state: Seed = 0) -> Floats:
    """An n × p design of independent N(0, 1) entries, stored by column."""
    return np.random.default_rng(random_state).standard_normal((count("p", p), count("n", n))).T


def autoregressive(n: int, p: int, rho: float, random_state: Seed = 0) -> Floats:
    """Gaussian rows in which columns i and j have correlation rho^|i − j|, for −1 < rho < 1."""
    rho = number("rho", rho, -1, 1, "()")
    X = independent(n, p, random_state)
    X[:, 1:] *= math.sqrt(1 - rho**2)
    for j in range(1, p):
        X[:, j] += rho * X[:, j - 1]
    return X


def block_correlated(n: int, p: int, rho: float, size: int, random_state: Seed = 0) -> Floats:
    """Gaussian rows with correlation rho inside each run of `size` columns, and 0 between runs.

    The last run is shorter if `size` does not divide p. rho lies in [0, 1]; 1 gives duplicates.
    """
    rho, size = number("rho", rho, 0, 1, "[]"), count("size", size)
    rng = np.random.default_rng(random_state)
    X = independent(n, p, rng)
    X *= math.sqrt(1 - rho)
    for start in range(0, p, size):
        X[:, start : start + size] += math.sqrt(rho) * rng.standard_normal((n, 1))
    return X


def orthonormal(n: int, p: int, random_state: Seed = 0) -> Floats:
    """A random design with X'X/n = I. It needs n ≥ p.

    If n > p the columns also have mean 0, so an intercept leaves them orthonormal.
    """
    if count("p", p) > count("n", n):
        raise ValueError(f"{p} orthonormal columns need at least {p} rows, not {n}; raise n.")
    X = independent(n, p, random_state)
    Q, R = np.linalg.qr(X - X.mean(axis=0) if n > p else X)
    return np.asfortranarray(Q * np.sign(np.diag(R)) * math.sqrt(n))


def sparse(n: int, p: int, density: float, random_state: Seed = 0) -> csc_array:
    """A CSC design whose entries are N(0, 1/density) with probability `density`, and otherwise 0.

    Time and memory are proportional to the number of non-zeros.
    """
    n, p, density = count("n", n), count("p", p), number("density", density, 0, 1, "(]")
    rng = np.random.default_rng(random_state)
    # The gaps between non-zeros are geometric, so the zeros are never visited.
    batch = int(n * p * density / 4) + 16
    runs = [np.array([-1])]
    while runs[-1][-1] < n * p:
        gaps = np.minimum(rng.geometric(density, batch), n * p + 1)
        runs.append(runs[-1][-1] + np.cumsum(gaps))
    cells = np.concatenate(runs[1:])
    starts = np.searchsorted(cells, n * np.arange(p + 1))
    index = np.int32 if max(n, p, starts[-1]) < 2**31 else np.int64
    rows = (cells[: starts[-1]] % n).astype(index)
    values = rng.normal(scale=density**-0.5, size=rows.size)
    return csc_array((values, rows, starts.astype(index)), shape=(n, p))


def covariance(p: int, design: str = "independent", rho: float = 0.5, size: int = 10) -> Floats:
    """The p × p covariance of the rows of a design, named as in `make_regression`."""
    columns = np.arange(count("p", p))
    if _choice("design", design, DESIGNS) == "autoregressive":
        return toeplitz(number("rho", rho, -1, 1, "()") ** columns)
    if design == "block_correlated":
        block = columns // count("size", size)
        matrix = number("rho", rho, 0, 1, "[]") * (block[:, None] == block)
        np.fill_diagonal(matrix, 1.0)
        return matrix
    return np.eye(p)


def sparse_signal(p: int, k: int, amplitude: float = 1.0, random_state: Seed = 0) -> Floats:
    """p coefficients, of which k, at random places, are ±amplitude and the rest are 0."""
    rng = np.random.default_rng(random_state)
    signs = rng.choice([-1.0, 1.0], count("k", k, 0, count("p", p)))
    return _scatter(positive("amplitude", amplitude) * signs, p, rng)


def decaying_signal(
    p: int, decay: float = 1.0, amplitude: float = 1.0, random_state: Seed = 0
) -> Floats:
    """An approximately sparse signal: the j-th largest magnitude is amplitude·j^(−decay).

    Signs and places are random.
    """
    rng = np.random.default_rng(random_state)
    sizes = np.arange(1, count("p", p) + 1) ** -positive("decay", decay)
    return _scatter(positive("amplitude", amplitude) * sizes * rng.choice([-1, 1], p), p, rng)


def bernoulli_gaussian(
    p: int, s: float, amplitude: float = 1.0, quantiles: bool = False, random_state: Seed = 0
) -> Floats:
    """p coefficients, each N(0, amplitude²) with probability s, and otherwise 0.

    Args:
        p: The number of coefficients.
        s: The expected fraction of non-zeros.
        amplitude: Their standard deviation. 1/√n matches `theory.BernoulliGaussian(s)`.
        quantiles: Put round(s·p) values at evenly spaced normal quantiles instead of drawing
            them. Averages over draws then settle much sooner.
        random_state: The seed.
    """
    p, s = count("p", p), number("s", s, 0, 1, "[]")
    rng = np.random.default_rng(random_state)
    if quantiles:
        k = round(s * p)
        values = ndtri((np.arange(k) + 0.5) / k)
    else:
        values = rng.standard_normal(rng.binomial(p, s))
    return _scatter(positive("amplitude", amplitude) * values, p, rng)


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """Simulated data with its truth: y = X·coef + noise, where noise is N(0, sigma²)."""

    X: Matrix
    y: Floats
    coef: Floats
    sigma: float
    noise: Floats

    @property
    def support(self) -> Ints:
        """The positions of the non-zero coefficients."""
        return np.flatnonzero(self.coef)

    def __repr__(self) -> str:
        n, p = self.X.shape
        return f"Regression(n={n}, p={p}, k={self.support.size}, sigma={self.sigma:g})"


def make_regression(
    n: int,
    p: int,
    k: int = 10,
    design: str = "independent",
    rho: float | None = None,
    sigma: float = 1.0,
    signal: str | ArrayLike = "sparse",
    random_state: Seed = 0,
    *,
    size: int = 10,
    density: float = 0.01,
    amplitude: float | None = None,
    decay: float = 1.0,
    quantiles: bool = False,
) -> Regression:
    """Simulate y = X·coef + noise, with no intercept.

    The design, the signal and the noise have separate random streams: with one seed, changing
    one of them leaves the others as they were.

    Args:
        n: The number of rows.
        p: The number of columns.
        k: The number of non-zeros; for "bernoulli_gaussian", its expectation.
        design: "independent", "autoregressive", "block_correlated", "orthonormal" or "sparse".
        rho: The correlation of the two correlated designs; 0.5 if left out.
        sigma: The standard deviation of the noise.
        signal: "sparse" (k values of ±amplitude), "decaying", "bernoulli_gaussian", or the p
            coefficients themselves.
        random_state: The seed.
        size: The block size of "block_correlated".
        density: The fraction of non-zeros in the "sparse" design.
        amplitude: The size of the signal. The default is 1, except for "bernoulli_gaussian",
            where it is 1/√n, the scale on which `theory.BernoulliGaussian(k / p)` predicts.
        decay: The exponent of "decaying".
        quantiles: See `bernoulli_gaussian`.
    """
    n, p, sigma = count("n", n), count("p", p), number("sigma", sigma)
    for_design, for_signal, for_noise = np.random.default_rng(random_state).spawn(3)
    if isinstance(signal, str):
        coef = _signal(signal, n, p, k, amplitude, decay, quantiles, for_signal)
    else:
        coef = np.array(signal, dtype=float)
        if coef.shape != (p,) or not np.isfinite(coef).all():
            raise ValueError(f"signal must be one of {SIGNALS} or {p} finite coefficients.")
    X = _design(design, n, p, rho, size, density, for_design)
    noise = sigma * for_noise.standard_normal(n)
    return Regression(X, X @ coef + noise, coef, sigma, noise)


def _design(
    name: str, n: int, p: int, rho: float | None, size: int, density: float, rng: Seed
) -> Matrix:
    if _choice("design", name, DESIGNS) == "autoregressive":
        return autoregressive(n, p, 0.5 if rho is None else rho, rng)
    if name == "block_correlated":
        return block_correlated(n, p, 0.5 if rho is None else rho, size, rng)
    if rho:
        raise ValueError(
            f"The {name} design has no correlation, but rho is {rho}. "
            'Use design="autoregressive" or "block_correlated", or leave rho out.'
        )
    if name == "sparse":
        return sparse(n, p, density, rng)
    return orthonormal(n, p, rng) if name == "orthonormal" else independent(n, p, rng)


def _signal(
    name: str,
    n: int,
    p: int,
    k: int,
    amplitude: float | None,
    decay: float,
    quantiles: bool,
    rng: Seed,
) -> Floats:
    if amplitude is None:
        amplitude = n**-0.5 if name == "bernoulli_gaussian" else 1.0
    if _choice("signal", name, SIGNALS) == "sparse":
        return sparse_signal(p, k, amplitude, rng)
    if name == "decaying":
        return decaying_signal(p, decay, amplitude, rng)
    return bernoulli_gaussian(p, count("k", k, 0, p) / p, amplitude, quantiles, rng)


def _scatter(values: Floats, p: int, rng: np.random.Generator) -> Floats:
    coef = np.zeros(p)
    coef[rng.choice(p, values.size, replace=False)] = values
    return coef


def _choice(what: str, name: str, known: tuple[str, ...]) -> str:
    if name not in known:
        raise ValueError(f"Unknown {what} {name!r}; choose from {', '.join(known)}.")
    return name
