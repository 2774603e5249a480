"""The Lasso against the Dantzig selector (Candès and Tao 2007), on simulated data.

Both keep every score within lam. The Dantzig selector takes the least ℓ1 norm that does, so its
norm is never above the Lasso's. On correlated columns their paths part.
"""

import matplotlib.pyplot as plt

import spreg as sp

data = sp.datasets.make_regression(50, 100, k=6, design="autoregressive", rho=0.8)
lam = sp.Param("lam")
lasso = sp.Model(sp.SquaredLoss() + sp.L1(lam)).path(data.X, data.y, n_values=30, min_ratio=0.04)
dantzig = sp.Model(sp.L1(1.0), [sp.ScoreTube(lam)]).path(data.X, data.y, lasso.values)

figure, axes = plt.subplots(2, 2, figsize=(11, 7), sharey="row", layout="constrained")
for (top, bottom), name, path in zip(axes.T, ["Lasso", "Dantzig"], [lasso, dantzig], strict=True):
    fit = path[20]
    print(f"{name} at lam = {path.values[20]:.3f}: ℓ1 norm {abs(fit.coef).sum():.4f}")
    print(fit.certificate)
    sp.plot(path, ax=top, names=6).set_title(name)
    sp.plot(fit, ax=bottom)
figure.savefig("lasso_dantzig.png", dpi=90)
