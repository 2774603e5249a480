"""The noise estimate, and the criteria that use it, on real designs with simulated responses.

Run `python -m benchmarks.noise`, with SPREG_DATA set. It fails if a target is missed.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import spreg as sp
from spreg.arrays import Floats

REAL = ("diabetes", "prostate", "diabetes64", "eyedata", "riboflavin", "leukemia")
NOISES = ("Gaussian", "t(3)", "exponential", "uneven")
CRITERIA = ("est", "sure", "aic", "bic", "ebic")
LASSO = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
FEW_SIGNALS, FEW_COLUMNS, TOLERANCE = 3, 5, 0.15


def designs(rng: np.random.Generator) -> Iterator[tuple[str, Floats]]:
    """Each design, standardised."""
    found = {}
    for name in REAL if "SPREG_DATA" in os.environ else ():
        table = pd.read_csv(Path(os.environ["SPREG_DATA"], f"{name}.csv.gz"))
        found[name] = table.drop(columns="y").to_numpy(float)
    unit, year = np.divmod(np.arange(51 * 23), 23)
    treated = year >= rng.integers(5, 35, 51)[unit]
    found["panel"] = np.c_[treated, np.eye(51)[unit], np.eye(23)[year]]
    found["indicators"] = 1.0 * (rng.random((200, 300)) < 0.02)
    found["independent, tall"] = rng.standard_normal((200, 100))
    found["independent, wide"] = rng.standard_normal((100, 300))
    for name, X in found.items():
        X = X[:, X.std(axis=0) > 0]
        yield name, (X - X.mean(axis=0)) / X.std(axis=0)


def errors(kind: str, X: Floats, rng: np.random.Generator) -> Floats:
    """Noise of mean variance 1. Uneven noise has the size of a random column."""
    n, p = X.shape
    if kind == "t(3)":
        return rng.standard_t(3, n) / np.sqrt(3)
    if kind == "exponential":
        return rng.exponential(size=n) - 1
    return rng.standard_normal(n) * (X[:, rng.integers(p)] if kind == "uneven" else 1)


def signal(X: Floats, k: int, rng: np.random.Generator) -> Floats:
    """The mean of y, from k coefficients of ±1."""
    return X[:, rng.choice(X.shape[1], k, replace=False)] @ rng.choice([-1.0, 1.0], k)


def mean_and_error(values: list[float]) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.2f}"


def noise_table(draws: int, seed: int) -> tuple[pd.DataFrame, list[str]]:
    """The mean estimate of sigma = 1, and the cells that miss.

    Beside it is the mean ratio to the size of the noise that was drawn, which heavy tails put
    below 1 in most samples.
    """
    rng, rows, missed = np.random.default_rng(seed), {}, []
    for name, X in designs(rng):
        n, p = X.shape
        many = max(5, 2 * p // 5) if n >= 2 * p else 10
        for k, kind in product((0, FEW_SIGNALS, many), NOISES):
            drawn = [errors(kind, X, rng) for _ in range(draws)]
            found = [sp.noise(X, signal(X, k, rng) + noise).sigma for noise in drawn]
            ratio = np.mean(found / np.sqrt(np.mean(np.square(drawn), axis=1)))
            cell = f"{mean_and_error(found)} ({ratio:.2f})"
            rows.setdefault((f"{name} {n}×{p}", k), {})[kind] = cell
            if not abs(np.mean(found) - 1) <= TOLERANCE:
                missed.append(f"sigma: {name}, {k} signals, {kind}")
    return pd.DataFrame(rows).T, missed


def criteria_table(draws: int, seed: int, known: bool) -> tuple[pd.DataFrame, list[str]]:
    """Columns taken from pure noise, of each kind in turn; and empty models at R² 0.9."""
    rng, rows, missed = np.random.default_rng(seed), {}, []
    for name, X in designs(rng):
        taken, strong = [], []
        for draw in range(draws):
            mean = signal(X, min(10, X.shape[1]), rng)
            noise = errors(NOISES[draw % len(NOISES)], X, rng)
            taken.append(sizes(X, noise, known))
            strong.append(sizes(X, 3 * mean / mean.std() + noise, known))
        counts, empty = pd.DataFrame(taken), (pd.DataFrame(strong) == 0).sum()
        rows[name] = {
            method: f"{mean_and_error(counts[method])} ({counts[method].max()}); {empty[method]}"
            for method in CRITERIA
        }
        missed += [f"{m}: {name}, pure noise" for m in CRITERIA if counts[m].mean() > FEW_COLUMNS]
        missed += [f"{m}: {name}, empty at R² 0.9" for m in CRITERIA if empty[m]]
    return pd.DataFrame(rows).T, missed


def sizes(X: Floats, y: Floats, known: bool) -> dict[str, int]:
    """The columns that each criterion takes. Unless sigma is known, it is estimated once."""
    sigma = 1.0 if known else sp.noise(X, y)
    return {m: len(sp.tune(LASSO, X, y, m, sigma=sigma).fit.support) for m in CRITERIA}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=["noise", "criteria"])
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--known-sigma", action="store_true", help="give the criteria sigma = 1")
    request, missed = parser.parse_args(), []
    if "SPREG_DATA" not in os.environ:
        print("SPREG_DATA is not set, so the real designs are left out.")
    tables = {
        "noise": (
            noise_table,
            "Estimate of sigma = 1 (over the drawn noise), by number of signals",
        ),
        "criteria": (
            partial(criteria_table, known=request.known_sigma),
            "Columns from pure noise: mean (most); empty fits at R² 0.9",
        ),
    }
    for name in [request.table] if request.table else tables:
        make, title = tables[name]
        # A choice at the cap on the degrees of freedom warns, and counts like any other.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            table, misses = make(request.draws, request.seed)
        print(f"{title}; {request.draws} draws, ± a standard error\n{table.to_string()}\n")
        missed += misses
    print("Missed:", *missed or ["none"], sep="\n  ")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
