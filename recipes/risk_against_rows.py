"""The Lasso's risk against n/p, for four ways to choose its level (Miolane and Montanari, 2018).

The data are simulated: a tenth of the coefficients are non-zero, and the design is independent or
autoregressive. The risk is (n/p)·‖coef − truth‖², and a level is √n·lam. The last panel checks the
prediction itself, at fixed levels.
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import spreg as sp

QUICK = "--quick" in sys.argv
P, DRAWS = (100, 1) if QUICK else (1000, 8)
CHECK_P, CHECK_DRAWS = (200, 2) if QUICK else (2000, 40)
DELTAS = [0.4, 0.8] if QUICK else [0.2, 0.3, 0.4, 0.6, 0.8, 1.0, 1.2]
SPARSITY, SIGMA, FOLDS = 0.1, 0.2, 4
DESIGNS = {"independent": None, "autoregressive": 2 / np.sqrt(5)}
LEVELS, FIXED_LEVELS = np.geomspace(1.0, 0.04, 25), np.array([0.8, 0.5, 0.25, 0.15, 0.1])
UNIVERSAL = SIGMA * np.sqrt(2 * np.log(P))

# With few rows, EST and SURE often stop at their cap on the degrees of freedom, and say so.
warnings.filterwarnings("ignore", ".*cap on the degrees of freedom")

model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
prior = sp.theory.BernoulliGaussian(SPARSITY)


def simulate(delta, p, draw, design="independent"):
    n, k = round(delta * p), round(SPARSITY * p)
    signal = {"signal": "bernoulli_gaussian", "quantiles": True, "random_state": [n, draw]}
    return sp.datasets.make_regression(n, p, k, design, DESIGNS[design], SIGMA, **signal)


def risk(coef, data):
    return len(data.y) * np.mean((coef - data.coef) ** 2, axis=-1)


def risks_of_the_choices(data):
    n = len(data.y)
    shared = {"values": sp.theory.convert_level(n, level=LEVELS), "fit_intercept": False}
    universal = model.bind(lam=sp.theory.convert_level(n, level=UNIVERSAL))
    fits = {
        "EST": sp.tune(model, data.X, data.y, method="est", **shared).fit,
        "SURE": sp.tune(model, data.X, data.y, method="sure", sigma=SIGMA, **shared).fit,
        "CV": sp.tune(model, data.X, data.y, method="cv", cv=FOLDS, **shared).fit,
        "universal": universal.fit(data.X, data.y, fit_intercept=False),
    }
    return {name: risk(fit.coef, data) for name, fit in fits.items()}


def draw_choices(ax, design):
    rows = [
        {"n/p": delta, **risks_of_the_choices(simulate(delta, P, draw, design))}
        for delta in DELTAS
        for draw in range(DRAWS)
    ]
    means = pd.DataFrame(rows).groupby("n/p").mean()
    print(f"{design} design\n{means.round(4)}\n")
    # The predictions are for independent columns, so elsewhere the points are joined instead.
    line = "" if design == "independent" else "-"
    means.plot(ax=ax, style=[mark + line for mark in "osx^"], fillstyle="none")
    ax.set(title=f"{design} design, p = {P}", ylabel="risk", ylim=(0, 0.09))


def draw_predictions(ax):
    deltas = np.linspace(DELTAS[0], DELTAS[-1], 4 if QUICK else 41)
    best = [sp.theory.best_level(delta, SIGMA, prior).risk for delta in deltas]
    universal = [sp.theory.state_evolution(d, SIGMA, UNIVERSAL, prior).risk for d in deltas]
    ax.plot(deltas, universal, "C3-", lw=1, label="predicted, universal level")
    ax.plot(deltas, best, "k-", lw=1, label="predicted, best level")
    ax.plot(deltas, [sp.theory.mmse(d, SIGMA, prior) for d in deltas], "k--", label="Bayes limit")
    ax.legend(fontsize="small", loc="upper right")


def draw_fixed_levels(ax, delta):
    seen = []
    for draw in range(CHECK_DRAWS):
        data = simulate(delta, CHECK_P, draw)
        lams = sp.theory.convert_level(len(data.y), level=FIXED_LEVELS)
        path = model.path(data.X, data.y, values=lams, fit_intercept=False)
        seen.append(risk(path.coefs.toarray(), data))
    mean, se = np.mean(seen, axis=0), np.std(seen, axis=0, ddof=1) / np.sqrt(CHECK_DRAWS)
    predicted = sp.theory.state_evolution(delta, SIGMA, FIXED_LEVELS, prior).risk
    table = pd.DataFrame({"level": FIXED_LEVELS, "simulated": mean, "predicted": predicted})
    table = table.assign(off_percent=100 * (mean / predicted - 1), se_percent=100 * se / predicted)
    print(f"n/p = {delta}, p = {CHECK_P}, {CHECK_DRAWS} draws\n{table.round(5)}\n")
    curve = sp.theory.state_evolution(delta, SIGMA, np.geomspace(0.07, 1, 100), prior)
    (line,) = ax.semilogx(curve.level, curve.risk, lw=1, label=f"predicted, n/p = {delta}")
    ax.errorbar(FIXED_LEVELS, mean, 2 * se, fmt=".", color=line.get_color(), capsize=3)


figure, axes = plt.subplots(1, 3, figsize=(14, 4.4), layout="constrained")
for ax, design in zip(axes, DESIGNS, strict=False):
    draw_choices(ax, design)
draw_predictions(axes[0])
for delta in 0.4, 0.8:
    draw_fixed_levels(axes[2], delta)
axes[2].set(
    title=f"fixed levels, p = {CHECK_P} (±2 standard errors)", xlabel="level", ylabel="risk"
)
axes[2].legend()
figure.savefig("risk_against_rows.png", dpi=100)
