"""The data sets, by name. Dense columns and y have mean 0 and mean square 1."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from spreg.arrays import Floats, Matrix
from spreg.datasets import make_regression

REAL = ("riboflavin", "leukemia")
SIMULATED: dict[str, dict] = {
    "100×20": dict(n=100, p=20, k=5, design="autoregressive", rho=0.5),
    "200×4000": dict(n=200, p=4000, k=10, design="autoregressive", rho=0.5),
    "500×5000": dict(n=500, p=5000, k=20, design="autoregressive", rho=0.9),
    "500×20000": dict(n=500, p=20_000, k=20, design="autoregressive", rho=0.5),
    "500×50000": dict(n=500, p=50_000, k=20, design="autoregressive", rho=0.5),
    "1600×2000": dict(n=1600, p=2000),
    "10000×500": dict(n=10_000, p=500, k=20, design="autoregressive", rho=0.5),
    "sparse 100×20": dict(n=100, p=20, k=5, design="sparse", density=0.3),
    "sparse 10000×100000": dict(n=10_000, p=100_000, k=50, design="sparse", density=1e-3),
    "sparse 20000×200000": dict(n=20_000, p=200_000, k=50, design="sparse", density=1e-3),
}
SMALL = (*REAL, "100×20")
WIDE = (*REAL, "500×5000", "500×20000")
TALL_AND_SPARSE = ("10000×500", "sparse 10000×100000")


class Unavailable(Exception):
    """A data set or a peer is not set up on this machine."""


@lru_cache(maxsize=3)
def load(name: str) -> tuple[Matrix, Floats]:
    """X, stored by column, and y."""
    if name in REAL:
        X, y = _read(name)
    else:
        drawn = make_regression(**SIMULATED[name], random_state=0)
        X, y = drawn.X, drawn.y
    if isinstance(X, np.ndarray):
        X = np.asfortranarray(_standardised(X))
    # glmnet scales y to unit variance, which would otherwise change its elastic net.
    return X, _standardised(y)


def _read(name: str) -> tuple[Matrix, Floats]:
    if "SPREG_DATA" not in os.environ:
        raise Unavailable("SPREG_DATA is not set")
    table = pd.read_csv(Path(os.environ["SPREG_DATA"], f"{name}.csv.gz"))
    return table.drop(columns="y").to_numpy(float), table["y"].to_numpy(float)


def _standardised(values: Floats) -> Floats:
    return (values - values.mean(axis=0)) / values.std(axis=0)
