"""The log-sum penalty (Candès, Wakin and Boyd 2008), on simulated data.

It starts with the Lasso's slope and then flattens, so large coefficients are shrunk less. The
model is not convex: the certificate is of a stationary point.
"""

import matplotlib.pyplot as plt
import numpy as np

import spreg as sp


@sp.concave_penalty
def log_sum(t, eps=0.1):
    return eps * np.log1p(t / eps), eps / (eps + t)


data = sp.datasets.make_regression(80, 300, k=8, sigma=0.5)
lasso = sp.Model(sp.SquaredLoss() + sp.L1(0.2)).fit(data.X, data.y)
fit = sp.Model(sp.SquaredLoss() + log_sum(0.2)).fit(data.X, data.y)
print(f"non-zeros: {len(lasso.support)} for the Lasso, {len(fit.support)} for log-sum, 8 in truth")
print(fit.certificate)

figure, axes = plt.subplots(1, 4, figsize=(13, 3.4), layout="constrained")
sp.plot(log_sum(0.2), ax=axes[:3], limit=0.6)
axes[3].plot(data.support, data.coef[data.support], "k_", markersize=12, label="truth")
for name, each in {"Lasso": lasso, "log-sum": fit}.items():
    axes[3].plot(each.support, each.coef[each.support], ".", label=name)
axes[3].set(xlabel="column", title="non-zero coefficients")
figure.legend(*axes[3].get_legend_handles_labels(), loc="outside right center")
figure.savefig("log_sum.png", dpi=100)
