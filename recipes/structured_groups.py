"""Overlapping and hierarchical groups, on simulated data.

A sum of norms over groups that overlap makes the zeros a union of groups (Jenatton, Audibert and
Bach 2011). Sliding windows give runs of zeros. Nested tails give a hierarchy: a lag can enter
only after every shorter one (Zhao, Rocha and Yu 2009).
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import spreg as sp


@sp.penalty
def overlapping(b, groups):
    return sum(cp.norm2(b[group]) for group in groups)


P = 30
lags = np.arange(P)
windows = [list(range(max(start, 0), min(start + 4, P))) for start in range(-3, P)]
tails = [list(range(start, P)) for start in range(P)]
cases = {
    "sliding windows": (overlapping(0.1, windows), np.where(abs(lags - 15) < 4, 0.8, 0.0)),
    "nested tails": (overlapping(0.08, tails), np.where(lags < 7, 1.5 * 0.75**lags, 0.0)),
}

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
for ax, (name, (penalty, truth)) in zip(axes, cases.items(), strict=True):
    data = sp.datasets.make_regression(100, P, signal=truth)
    fit = sp.Model(sp.SquaredLoss() + penalty).fit(data.X, data.y)
    lasso = sp.Model(sp.SquaredLoss() + sp.L1(0.1)).fit(data.X, data.y)
    print(f"{name}: columns {fit.support}")
    print(fit.certificate)
    ax.step(lags, truth, color="0.6", where="mid", label="truth")
    ax.plot(fit.support, fit.coef[fit.support], "o", label="groups")
    ax.plot(lasso.support, lasso.coef[lasso.support], "x", label="Lasso")
    ax.set(title=name, xlabel="column", ylabel="non-zero coefficients")
axes[1].legend()
figure.savefig("structured_groups.png", dpi=110)
