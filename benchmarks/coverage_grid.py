"""The designs, signals and kinds of noise on which `benchmarks.coverage` tries `sp.debias`."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import Unavailable
from spreg.arrays import Floats
from spreg.datasets import make_regression

Generator = np.random.Generator
SIGNALS, NOISES = ("no", "few", "many"), ("Gaussian", "t(3)", "exponential", "uneven")
FEW = (0.5, 1.0, 2.0)
# No method can measure noise that is confined to a row or two which their own column fits.
FEWEST_NOISY_ROWS = 3


def real(name: str, width: int | None = None) -> Callable[[Generator], Floats]:
    def read(rng: Generator) -> Floats:
        if "SPREG_DATA" not in os.environ:
            raise Unavailable("SPREG_DATA is not set")
        path = Path(os.environ["SPREG_DATA"], f"{name}.csv.gz")
        if not path.exists():
            raise Unavailable(f"{path.name} is missing")
        X = pd.read_csv(path).drop(columns=["y", "time", "event"], errors="ignore")
        X = pd.get_dummies(X, drop_first=True).to_numpy(float)
        return X if width is None else X[:, rng.choice(X.shape[1], width, replace=False)]

    return read


def gaussian(n: int, p: int, rho: float = 0.0) -> Callable[[Generator], Floats]:
    def draw(rng: Generator) -> Floats:
        seed = int(rng.integers(1 << 30))
        return make_regression(n, p, 1, "autoregressive", rho, random_state=seed).X

    return draw


def indicators(n: int, p: int, share: float = 0.02) -> Callable[[Generator], Floats]:
    def draw(rng: Generator) -> Floats:
        X = np.unique(rng.random((n, 2 * p)) < share, axis=1)
        return 1.0 * rng.permutation(X[:, X.any(axis=0)].T)[:p].T

    return draw


def panel(rng: Generator, units: int = 51, years: int = 23) -> Floats:
    """A treatment that units adopt in different years or never, then unit and year effects."""
    unit, year = np.divmod(np.arange(units * years), years)
    treated = year >= rng.integers(3, years + 10, units)[unit]
    return np.column_stack([treated, np.eye(units)[unit, 1:], np.eye(years)[year, 1:]])


DESIGNS = {
    "diabetes": real("diabetes"),
    "glass": real("glass"),
    "tall indicators": indicators(1000, 50),
    "pbc": real("pbc"),
    "panel": panel,
    "prostate": real("prostate"),
    "birthwt_basis": real("birthwt_basis"),
    "diabetes64": real("diabetes64"),
    "independent": gaussian(200, 100),
    "indicators": indicators(200, 100),
    "AR 0.5": gaussian(160, 100, 0.5),
    "square AR 0.5": gaussian(120, 100, 0.5),
    "wide indicators": indicators(200, 300),
    "eyedata": real("eyedata"),
    "wide independent": gaussian(100, 300),
    "AR 0.9": gaussian(100, 1000, 0.9),
    "leukemia": real("leukemia", 3600),
    "riboflavin": real("riboflavin"),
}


def coefficients(kind: str, n: int, p: int, rng: Generator) -> Floats:
    """Random places and signs. Many is 40% of the columns if n ≥ 2p, and otherwise n / 10."""
    many = np.ones(round(0.4 * p) if n >= 2 * p else n // 10)
    sizes = {"no": (), "few": FEW, "many": many}[kind]
    coef = np.zeros(p)
    coef[rng.choice(p, len(sizes), replace=False)] = rng.choice([-1, 1], len(sizes)) * sizes
    return coef


def noise_sizes(X: Floats, rng: Generator) -> Floats:
    """The sizes of uneven noise: those of one standardised column."""
    varied = (np.median(X, axis=0) != X).sum(axis=0) >= FEWEST_NOISY_ROWS
    return np.abs(X[:, rng.choice(np.flatnonzero(varied))])


def noise(kind: str, sizes: Floats, rng: Generator) -> Floats:
    """Noise of mean 0 and mean variance 1."""
    n = len(sizes)
    if kind == "t(3)":
        return rng.standard_t(3, n) / np.sqrt(3)
    if kind == "exponential":
        return rng.exponential(size=n) - 1
    return rng.standard_normal(n) * (sizes if kind == "uneven" else 1.0)
