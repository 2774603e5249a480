"""An audit of scikit-learn's Lasso coefficients, on simulated data.

`certify` judges anyone's coefficients. Here it shows how far from the optimum each setting of
another package's tolerance stops, and which columns are at fault.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import Lasso

import spreg as sp

data = sp.datasets.make_regression(100, 500, design="autoregressive", rho=0.9)
X, y, lam = data.X, data.y, 0.02
model = sp.Model(sp.SquaredLoss() + sp.L1(lam))

tolerances = np.geomspace(1e-2, 1e-10, 9)
theirs = [Lasso(alpha=lam, tol=tol, max_iter=100_000).fit(X, y) for tol in tolerances]
certificates = [model.certify(X, y, each.coef_, each.intercept_) for each in theirs]
print("tol=1e-04, the default:", certificates[2], certificates[2].violations(), sep="\n")
print("tol=1e-10:", certificates[-1], sep="\n")

figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
ax.loglog(tolerances, [each.gap for each in certificates], "o-", label="relative duality gap")
ax.loglog(tolerances, [each.stationarity for each in certificates], "s-", label="stationarity")
ax.axhline(certificates[0].tol, color="0.4", linestyle=":", label="the certificate's tolerance")
ax.set(xlabel="scikit-learn's tol")
ax.invert_xaxis()
ax.legend()
figure.savefig("audit.png", dpi=110)
