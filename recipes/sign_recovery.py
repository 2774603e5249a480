"""The phase transition of sign recovery (Wainwright, 2009), on simulated data.

The chance that the Lasso finds exactly the true signs depends on n, p and k almost wholly through
n / (2k·log(p − k)). The primal-dual witness decides each draw with no solver; the first draw of
each setting is also fitted, to show that the two agree.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import spreg as sp

QUICK = "--quick" in sys.argv
WIDTHS, DRAWS = ((64, 128), 10) if QUICK else ((128, 256, 512), 200)
RATIOS = np.linspace(0.25, 2.5, 4 if QUICK else 10)
SIGMA = 0.25


def recovered(n, p, k, draw):
    data = sp.datasets.make_regression(n, p, k, sigma=SIGMA, random_state=[n, p, draw])
    lam = SIGMA * np.sqrt(2 * np.log(k) * np.log(p - k) / n)
    verdict = sp.diagnostics.witness(data.X, data.y, data.coef, lam).holds
    if draw == 0:
        fit = sp.Model(sp.SquaredLoss() + sp.L1(lam)).fit(data.X, data.y)
        assert verdict == sp.diagnostics.selection_errors(fit, data.coef).signs_recovered
    return verdict


figure, (raw, scaled) = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for p in WIDTHS:
    k = int(np.ceil(0.4 * p**0.6))
    unit = 2 * k * np.log(p - k)
    rows = np.round(RATIOS * unit).astype(int)
    chance = [np.mean([recovered(n, p, k, draw) for draw in range(DRAWS)]) for n in rows]
    print(f"p = {p}, k = {k}:", dict(zip(rows.tolist(), np.round(chance, 2).tolist(), strict=True)))
    raw.plot(rows, chance, "o-", label=f"p = {p}, k = {k}")
    scaled.plot(rows / unit, chance, "o-")
scaled.axvline(1, color="grey", linestyle=":", label="threshold as p and k grow")
raw.set(xlabel="rows n", ylabel="share of draws with the true signs")
scaled.set(xlabel="n / (2k log(p − k))")
raw.legend()
scaled.legend(loc="lower right")
figure.suptitle(f"Sign recovery by the Lasso, {DRAWS} draws a point")
figure.savefig("sign_recovery.png", dpi=110)
