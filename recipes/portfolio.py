"""A sparse long-short portfolio (Brodie and others 2009), on simulated returns.

The weights track a target return as steadily as they can, sum to 1, and have that mean return.
Given the budget, an ℓ1 penalty is a charge on short positions.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import spreg as sp

MONTHS, ASSETS, TARGET = 120, 60, 1.0
rng = np.random.default_rng(0)
market = 4 * rng.standard_normal((2 * MONTHS, 1)) * rng.uniform(0.5, 1.5, ASSETS)
percent = 0.8 + market + 3 * rng.standard_normal((2 * MONTHS, ASSETS))
returns = pd.DataFrame(percent).add_prefix("asset ")
past, future = returns[:MONTHS], returns[MONTHS:]

budget, mean = sp.LinearEq(np.ones(ASSETS), 1.0), sp.LinearEq(past.mean().to_numpy(), TARGET)
model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")), [budget, mean, sp.Box(-0.2, 0.2)])
path = model.path(past, np.full(MONTHS, TARGET), np.geomspace(3, 0.01, 20), fit_intercept=False)
fit = path[2]
print(f"{(fit.coef > 0).sum()} long, {(fit.coef < 0).sum()} short, sum {fit.coef.sum():.6f}")
print(fit.certificate)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
sp.plot(path, ax=left, names=6).set_ylabel("weight")
for name, months in {"fitted months": past, "later months": future}.items():
    right.semilogx(path.values, path.predict(months).std(axis=1), label=name)
right.set(xlabel="lam", ylabel="standard deviation of return (%)", xlim=left.get_xlim())
right.legend()
figure.savefig("portfolio.png", dpi=110)
