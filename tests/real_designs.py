"""Random pieces of the public data sets, in the units in which they were recorded."""

from functools import cache

import numpy as np
import pandas as pd
from helpers import OUTSIDE

# Those whose columns are in unlike units come twice as often.
NAMES = 2 * ["prostate", "birthwt", "pbc", "veteran", "glass"]
NAMES += ["insurance", "heart", "diabetes", "diabetes64", "eyedata", "riboflavin", "leukemia"]


def _file(name):
    return OUTSIDE / "data" / f"{name}.csv.gz"


@cache
def available():
    return all(_file(name).exists() for name in NAMES)


@cache
def _read(name):
    """The response, and a block of columns for each variable: all its indicators, for text."""
    table = pd.read_csv(_file(name))
    y = table.pop("y" if "y" in table else "time")
    if not pd.api.types.is_numeric_dtype(y):
        y = y == y.iloc[0]
    blocks = [
        column.to_numpy(float)[:, None]
        if pd.api.types.is_numeric_dtype(column)
        else pd.get_dummies(column).to_numpy(float)
        for _, column in table.items()
    ]
    return y.to_numpy(float), blocks


def real_design(rng, loss):
    """A data set's name, some of its rows and variables, and its response or else None."""
    name = str(rng.choice(NAMES))
    y, blocks = _read(name)
    rows = rng.permutation(len(y))[: rng.choice([15, 30, 60, 120], p=[0.15, 0.35, 0.35, 0.15])]
    chosen = rng.permutation(len(blocks))[: rng.choice([3, 8, 25, 90], p=[0.1, 0.3, 0.4, 0.2])]
    X, y = np.hstack([blocks[j][rows] for j in chosen]), y[rows]
    if loss == "logistic":
        y = 1.0 * (y > y.mean())
        # The first two rows always have weight, so each class should have one of them.
        first = [y.argmin(), y.argmax()]
        order = np.r_[first, np.delete(np.arange(len(y)), first)]
        X, y = X[order], y[order]
    counts = (y == np.round(y)).all() and y.min() >= 0 and y[:2].any()
    suits = np.ptp(y) > 0 and (loss != "poisson" or counts)
    return name, X, y if suits and rng.random() < 0.6 else None
