"""The Lasso's risk against the share of non-zeros (Miolane and Montanari, 2018).

The data are simulated, with independent columns. EST, SURE and CV adapt to the sparsity. The
minimax level guards against the worst signal with 30% of non-zeros, and so is too low for sparser
ones; the universal level is too high. The risk is (n/p)·‖coef − truth‖², and a level is √n·lam.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import spreg as sp

QUICK = "--quick" in sys.argv
P, DRAWS = (100, 1) if QUICK else (1000, 8)
SPARSITIES = [0.05, 0.3] if QUICK else [0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
DELTA, SIGMA, FOLDS = 0.8, 0.2, 4
N = round(DELTA * P)
LAMS = sp.theory.convert_level(N, level=np.geomspace(1.0, 0.06, 25))
FIXED = {
    "universal": SIGMA * np.sqrt(2 * np.log(P)),
    "minimax": sp.theory.minimax(DELTA, SIGMA, s=0.3).level,
}

model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))


def simulated_risks(s, draw):
    k = round(s * P)
    data = sp.datasets.make_regression(
        N, P, k, sigma=SIGMA, signal="bernoulli_gaussian", quantiles=True, random_state=[k, draw]
    )
    shared = {"values": LAMS, "fit_intercept": False}
    fits = {
        "EST": sp.tune(model, data.X, data.y, method="est", **shared).fit,
        "SURE": sp.tune(model, data.X, data.y, method="sure", sigma=SIGMA, **shared).fit,
        "CV": sp.tune(model, data.X, data.y, method="cv", cv=FOLDS, **shared).fit,
    }
    for name, level in FIXED.items():
        lam = sp.theory.convert_level(N, level=level)
        fits[name] = model.bind(lam=lam).fit(data.X, data.y, fit_intercept=False)
    return {name: DELTA * np.sum((fit.coef - data.coef) ** 2) for name, fit in fits.items()}


def predicted_risks(s):
    prior = sp.theory.BernoulliGaussian(s)
    states = {name: sp.theory.state_evolution(DELTA, SIGMA, L, prior) for name, L in FIXED.items()}
    states["best"] = sp.theory.best_level(DELTA, SIGMA, prior)
    risks = {f"predicted, {name} level": state.risk for name, state in states.items()}
    return {**risks, "Bayes limit": sp.theory.mmse(DELTA, SIGMA, prior)}


rows = [{"s": s, **simulated_risks(s, draw)} for s in SPARSITIES for draw in range(DRAWS)]
means = pd.DataFrame(rows).groupby("s").mean()
print(means.round(4))
grid = np.linspace(SPARSITIES[0], SPARSITIES[-1], 4 if QUICK else 29)
curves = pd.DataFrame([predicted_risks(s) for s in grid], grid)

figure, ax = plt.subplots(figsize=(7.5, 4.8), layout="constrained")
means.plot(ax=ax, style=list("osx^v"), fillstyle="none")
curves.plot(ax=ax, style=["C3-", "C4-", "k-", "k--"], lw=1)
ax.set(xlabel="share of non-zero coefficients", ylabel="risk", ylim=(0, None))
ax.set_title(f"n = {N}, p = {P}, sigma = {SIGMA}, {DRAWS} draws a point")
ax.legend(fontsize="small")
figure.savefig("risk_against_sparsity.png", dpi=100)
