"""The bias of the Lasso against that of SCAD and MCP, on simulated data.

The Lasso shrinks every coefficient that it keeps by about lam, however large. SCAD and MCP level
off, so they leave large coefficients as least squares on the true support (the oracle) has them.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import spreg as sp

DRAWS = 5 if "--quick" in sys.argv else 200
N, P, SIGMA, LAM = 400, 800, 1.0, 0.2
SIZES = np.linspace(0.1, 1.2, 12)
PENALTIES = {"Lasso": sp.L1(LAM), "SCAD": sp.SCAD(LAM), "MCP": sp.MCP(LAM)}

truth = np.append(SIZES, np.zeros(P - len(SIZES)))
errors = {name: [] for name in [*PENALTIES, "oracle"]}
for draw in range(DRAWS):
    data = sp.datasets.make_regression(N, P, sigma=SIGMA, signal=truth, random_state=draw)
    for name, penalty in PENALTIES.items():
        errors[name].append(sp.Model(sp.SquaredLoss() + penalty).fit(data.X, data.y).coef - truth)
    oracle = sp.diagnostics.oracle_estimator(data.X, data.y, data.support)
    errors["oracle"].append(oracle.coef - truth)

true_errors = {name: np.array(error)[:, : len(SIZES)] for name, error in errors.items()}
index = pd.Index(SIZES, name="true coefficient")
bias = pd.DataFrame({name: e.mean(axis=0) for name, e in true_errors.items()}, index)
spread = pd.DataFrame({name: (e**2).mean(axis=0) ** 0.5 for name, e in true_errors.items()}, index)
print(bias.round(3))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
styles = ["o-", "s-", "^-", "k--"]
bias.plot(ax=left, style=styles, ylabel="bias", legend=False)
spread.plot(ax=right, style=styles, ylabel="root mean squared error", ylim=(0, None))
figure.suptitle(f"n = {N}, p = {P}, sigma = {SIGMA:g}, lam = {LAM:g}, {DRAWS} draws")
figure.savefig("concave_bias.png", dpi=110)
