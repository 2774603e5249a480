"""False selections of `sp.stability` at its defaults, on designs in their raw units.

    python -m benchmarks.stability [DRAWS]

It exits with 1 if the mean count passes the stated bound by two Monte Carlo errors.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import spreg as sp
from spreg.arrays import Floats

LASSO = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
REAL = ("diabetes64", "eyedata", "riboflavin", "leukemia")
SEED, SUBSAMPLES = 2024, 100


def designs() -> dict[str, Floats]:
    rng = np.random.default_rng(SEED)
    found = {
        "independent, in unlike units": rng.normal(size=(100, 300)) * np.geomspace(1, 1e4, 300)
    }
    for name in REAL if "SPREG_DATA" in os.environ else ():
        table = pd.read_csv(Path(os.environ["SPREG_DATA"]) / f"{name}.csv.gz")
        found[name] = table.drop(columns="y").to_numpy(float)
    return found


def one_draw(X: Floats, signals: int, rng: np.random.Generator) -> tuple[float, int, int]:
    """The stated bound, and the numbers of false and of true selections."""
    true = rng.choice(X.shape[1], signals, replace=False)
    y = (X[:, true] / X[:, true].std(axis=0)).sum(axis=1) + rng.standard_normal(len(X))
    stable = sp.stability(LASSO, X, y, n_subsamples=SUBSAMPLES, progress=False)
    chosen = stable.table["selected"].to_numpy()
    return stable.expected_false, chosen.sum() - chosen[true].sum(), chosen[true].sum()


def main(draws: int = 50) -> int:
    print("| Design | Signals | Bound | False selections | Signals found |\n|---|--:|--:|--:|--:|")
    broken = False
    for name, X in designs().items():
        for signals in (0, 3):
            rng = np.random.default_rng([SEED, signals])
            bound, false, true = np.transpose([one_draw(X, signals, rng) for _ in range(draws)])
            error = false.std(ddof=1) / np.sqrt(draws)
            power = f"{true.mean() / signals:.0%}" if signals else ""
            print(
                f"| {name}, {len(X)}×{X.shape[1]} | {signals} | {bound.mean():.2f} | "
                f"{false.mean():.2f} ± {error:.2f} | {power} |",
                flush=True,
            )
            broken |= false.mean() - 2 * error > bound.mean()
    return int(broken)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
