"""The whole workflow on one data set: path, tuning, noise, residuals, stability and intervals.

The data are the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), as bundled with
scikit-learn: ten measurements of 442 patients, in their own units. Ninety simulated columns of pure
noise are added, so that there is something to reject.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

import spreg as sp

measured, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
junk = pd.DataFrame(np.random.default_rng(0).standard_normal((len(y), 90))).add_prefix("noise")
X = measured.join(junk)
model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))

# The units differ, so the penalty acts on standardised columns. Results stay in the data's units.
path = model.path(X, y, standardize=True)
print(path, end="\n\n")

tuned = sp.tune(model, X, y, standardize=True)
print(tuned.summary(), end="\n\n")

noise = sp.noise(X, y)
print(noise.summary(), end="\n\n")
print(f"The theory's lam: {sp.theory_lam(model, X, y, sigma=noise, standardize=True):.3g}\n")

checks = sp.residuals(tuned.fit, X, y)
print(checks.summary(), end="\n\n")

# Cross-validation aims at prediction, and keeps some noise. Stability selection bounds how much.
stable = sp.stability(model, X, y, max_false=1, standardize=True)
print(stable.summary(), end="\n\n")
print(sp.refit(stable, X, y).summary(), end="\n\n")

# Every column is tested, not only the selected ones, so that the adjustment counts them all.
intervals = sp.debias(X, y)
print(intervals.summary())

figure, (above, below) = plt.subplots(2, 3, figsize=(14, 8), layout="constrained")
sp.plot(path, ax=above[0])
sp.plot(stable, ax=above[1])
sp.plot(intervals, ax=above[2], top=10)
sp.plot(checks, ax=below)
figure.savefig("workflow.png", dpi=80)
np.ravel(sp.plot(tuned))[0].figure.savefig("workflow_tuning.png", dpi=80)
