"""The zero-sum Lasso for compositions (Lin, Shi, Feng and Li 2014), on simulated abundances.

Only ratios of abundances mean anything. Coefficients of their logarithms that sum to zero make
the fit the same whether the rows are counts or proportions.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import spreg as sp

rng = np.random.default_rng(0)
depth = rng.lognormal(8, 1, (80, 1))
counts = pd.DataFrame(depth * rng.lognormal(0, 1, (80, 120))).add_prefix("taxon ")
logs, log_shares = np.log(counts), np.log(counts.div(counts.sum(axis=1), axis=0))
y = logs.iloc[:, :5] @ [1.5, -1.0, 0.8, -0.8, -0.5] + 0.5 * rng.standard_normal(80)

zero_sum = sp.LinearEq(np.ones(120), 0.0)
model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")), [zero_sum])
fit = model.bind(lam=0.15).fit(log_shares, y)
from_counts = model.bind(lam=0.15).fit(logs, y)
print(fit.table())
print(f"sum {fit.coef.sum():.1e}; change with counts {abs(fit.coef - from_counts.coef).max():.1e}")
print(fit.certificate)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
sp.plot(model.path(log_shares, y, n_values=25, min_ratio=0.03), ax=left, names=5)
sp.plot(fit, ax=right)
figure.savefig("compositional.png", dpi=110)
