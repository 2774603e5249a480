"""A composed model, fitted to scikit-learn's bundled diabetes data, with its certificate.

The square-root loss and a sparse-group penalty, under a sign constraint and an l1 budget.
"""

from time import perf_counter

from sklearn.datasets import load_diabetes

import spreg as sp

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
groups = {
    "person": ["age", "sex"],
    "body": ["bmi", "bp"],
    "serum": ["s1", "s2", "s3", "s4", "s5", "s6"],
}
model = sp.Model(
    sp.SqrtLoss() + sp.SparseGroup(0.05, groups, alpha=0.5),
    [sp.L1Ball(60), sp.NonNegative(on=groups["serum"])],
)

start = perf_counter()
model.fit(X, y, standardize=True)
loaded = perf_counter()
fit = model.fit(X, y, standardize=True)
finished = perf_counter()

print(fit.summary())
print(f"\nFitted and certified in {1000 * (finished - loaded):.1f} ms.")
print(f"The first call, which also loads the engine, took {loaded - start:.1f} s.")
