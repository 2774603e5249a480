"""The reverse Huber penalty (Owen 2007), on simulated data with five near-copies of each signal.

It is ℓ1 near zero, so it selects, and quadratic beyond delta, so it shares the weight among
correlated columns where the Lasso keeps only some of them.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import spreg as sp


@sp.penalty
def berhu(b, delta=1.0):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - delta)) / (2 * delta)


truth = np.repeat([1.0, -1.0, 0.0], [5, 5, 90])
data = sp.datasets.make_regression(
    60, 100, design="block_correlated", rho=0.98, size=5, signal=truth
)

figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, penalty in zip(axes, [sp.L1(sp.Param("lam")), berhu(sp.Param("lam"), 0.2)], strict=True):
    path = sp.Model(sp.SquaredLoss() + penalty).path(data.X, data.y, n_values=25, min_ratio=0.03)
    sp.plot(path, ax=ax, names=10).set_title(penalty.name)
    print(f"{penalty.name}: error {np.linalg.norm(path[-1].coef - truth):.2f}")
    print(path[-1].certificate)
figure.savefig("reverse_huber.png", dpi=110)
