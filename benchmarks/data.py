"""The data sets, by name. Dense columns and y have mean 0 and mean square 1."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from spreg.arrays import Floats, Matrix
from spreg.datasets import make_regression

REAL = ("riboflavin", "leukemia")
# Rows, columns, true non-zeros, and the correlation of neighbouring columns or the density.
SIMULATED = {
    "100×20": (100, 20, 5, 0.5),
    "200×4000": (200, 4000, 10, 0.5),
    "500×5000": (500, 5000, 20, 0.9),
    "500×20000": (500, 20_000, 20, 0.5),
    "500×50000": (500, 50_000, 20, 0.5),
    "1600×2000": (1600, 2000, 200, 0.0),
    "10000×500": (10_000, 500, 20, 0.5),
    "sparse 100×20": (100, 20, 5, 0.3),
    "sparse 10000×100000": (10_000, 100_000, 50, 1e-3),
    "sparse 20000×200000": (20_000, 200_000, 50, 1e-3),
}
SMALL = (*REAL, "100×20")
WIDE = (*REAL, "500×5000", "500×20000")
TALL_AND_SPARSE = ("10000×500", "sparse 10000×100000")


class Unavailable(Exception):
    """A data set or a peer is not set up on this machine."""


@lru_cache(maxsize=3)
def load(name: str) -> tuple[Matrix, Floats]:
    """X, stored by column, and y."""
    X, y = _read(name) if name in REAL else _simulate(name)
    if isinstance(X, np.ndarray):
        X = np.asfortranarray(_standardised(X))
    # glmnet scales y to unit variance, which would otherwise change its elastic net.
    return X, _standardised(y)


def _simulate(name: str) -> tuple[Matrix, Floats]:
    n, p, k, level = SIMULATED[name]
    if name.startswith("sparse"):
        drawn = make_regression(n, p, k, "sparse", density=level, random_state=0)
    else:
        drawn = make_regression(n, p, k, "autoregressive", rho=level, random_state=0)
    return drawn.X, drawn.y


def _read(name: str) -> tuple[Matrix, Floats]:
    if "SPREG_DATA" not in os.environ:
        raise Unavailable("SPREG_DATA is not set")
    table = pd.read_csv(Path(os.environ["SPREG_DATA"], f"{name}.csv.gz"))
    return table.drop(columns="y").to_numpy(float), table["y"].to_numpy(float)


def _standardised(values: Floats) -> Floats:
    return (values - values.mean(axis=0)) / values.std(axis=0)
