"""How near each way of choosing lam comes to the best error on the grid. All data is simulated.

Run `python -m benchmarks.selection`. It fails if EST or SURE misses the target on average.
"""

import argparse
import sys
import warnings

import pandas as pd

import spreg as sp
from spreg.datasets import make_regression

ROWS, COLUMNS, TARGET = 400, 800, 1.25
SETTINGS = {
    "independent, 80 Gaussian": {"k": 80, "sigma": 0.2, "signal": "bernoulli_gaussian"},
    "AR(0.5), 80 Gaussian": {
        "k": 80,
        "sigma": 0.2,
        "signal": "bernoulli_gaussian",
        "design": "autoregressive",
    },
    "independent, 20 of ±1": {"k": 20, "sigma": 1.0},
    "AR(0.8), 20 of ±1": {"k": 20, "sigma": 1.0, "design": "autoregressive", "rho": 0.8},
}
HELD_TO_TARGET = ["EST", "SURE", "SURE, true sigma"]


def ratios(setting: dict, seed: int) -> dict[str, float]:
    """Each choice's ‖b - b*‖², over the least on the grid."""
    data = make_regression(ROWS, COLUMNS, random_state=seed, **setting)
    model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
    path = model.path(data.X, data.y, n_values=50, min_ratio=2e-3)
    least = ((path.coefs.toarray() - data.coef) ** 2).sum(axis=1).min()
    requests = {
        "EST": {"method": "est"},
        "SURE": {"method": "sure"},
        "SURE, true sigma": {"method": "sure", "sigma": data.sigma},
        "5-fold CV": {"cv": 5},
    }
    fits = {
        name: sp.tune(model, data.X, data.y, values=path.values, **request).fit
        for name, request in requests.items()
    }
    fits["theory"] = sp.tune(model, data.X, data.y, method="theory", sigma=data.sigma).fit
    return {name: ((fit.coef - data.coef) ** 2).sum() / least for name, fit in fits.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    draws = parser.parse_args().draws
    rows, missed = {}, False
    for name, setting in SETTINGS.items():
        # A choice at the cap on the degrees of freedom warns, and counts like any other.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            table = pd.DataFrame([ratios(setting, seed) for seed in range(draws)])
        rows[name] = table.apply(lambda column: f"{column.mean():.2f} ({column.max():.2f})")
        missed |= bool((table[HELD_TO_TARGET].mean() > TARGET).any())
    print(f"Error over the best on the grid at {ROWS}×{COLUMNS}: mean (worst) of {draws} draws")
    print(pd.DataFrame(rows).T.to_string())
    print(f"EST and SURE within {TARGET}× on average: {'no' if missed else 'yes'}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
