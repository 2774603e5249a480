"""Data shared by the tests."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

# Public data sets and R's answers are not ours to commit; tests that need them skip without them.
OUTSIDE = Path(__file__).resolve().parents[2] / "shared"


def outside(*parts):
    path = OUTSIDE.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"{'/'.join(parts)} is not available")
    return path


def real_data(name):
    """A public data set, such as "riboflavin", as a frame X and a series y."""
    file = name if name.endswith(".gz") else f"{name}.csv.gz"
    table = pd.read_csv(outside("data", file))
    return table.drop(columns="y"), table["y"]


def reference(name):
    return json.loads(outside("reference", f"{name}.json").read_text())


def simulated(n, p, seed=0):
    """Standard normal X, and y = 2 x0 - 1.5 x1 + x2 + 0.5 noise.

    It does not use `spreg.datasets`, so that a change there cannot alter other tests' inputs.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    signal = np.array([2, -1.5, 1])[:p]
    return X, X[:, :3] @ signal + 0.5 * rng.standard_normal(n)


def tall(seed=0):
    return simulated(40, 6, seed)


def wide(seed=0):
    return simulated(40, 100, seed)
