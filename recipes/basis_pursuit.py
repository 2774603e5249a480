"""Basis pursuit (Chen, Donoho and Saunders 1998), on simulated measurements without noise.

Of all the solutions of 60 equations in 200 unknowns, the one of least ℓ1 norm is the sparse
truth. The dual shows why: its scores touch ±1 on the support, and stay between them elsewhere.
"""

import matplotlib.pyplot as plt
import numpy as np

import spreg as sp

data = sp.datasets.make_regression(
    60, 200, k=10, sigma=0.0, signal="bernoulli_gaussian", amplitude=1
)
fit = sp.Model(sp.L1(1.0), [sp.ResidualBall(0.0)]).fit(data.X, data.y, fit_intercept=False)
print(f"{len(fit.support)} non-zeros, largest error {abs(fit.coef - data.coef).max():.1e}")
print(fit.certificate)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.6), layout="constrained")
left.plot(np.linalg.lstsq(data.X, data.y)[0], color="0.7", linewidth=0.8, label="least ℓ2 norm")
left.plot(data.support, data.coef[data.support], "ko", fillstyle="none", label="truth")
left.plot(fit.support, fit.coef[fit.support], ".", color="C3", label="least ℓ1 norm")
left.set(xlabel="column", ylabel="coefficient")
left.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
sp.plot(fit, ax=right)
figure.savefig("basis_pursuit.png", dpi=110)
