"""Every public call that takes data, at five sizes, through each form of the data."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas
from scipy import optimize, sparse
from sklearn import linear_model

import spreg as sp
from benchmarks import timing
from benchmarks.cases import Figure, Measure
from spreg.datasets import make_regression

SIZES = [(60, 25), (200, 2000), (200, 20_000), (2000, 200), (20_000, 200)]
LAM, SQUARED, LOGISTIC = sp.Param("lam"), sp.SquaredLoss(), sp.LogisticLoss()
STRENGTH, GRID = 0.15, np.geomspace(1, 0.1, 30)
FAMILY = sp.Model(SQUARED + sp.L1(LAM))
LASSO = FAMILY.bind(lam=STRENGTH)


class Inputs:
    """Blocks of correlated columns, off centre and stored by row, in one form."""

    def __init__(self, n: int, p: int, form: str) -> None:
        drawn = make_regression(n, p, 8, "block_correlated", rho=0.4, size=5, random_state=41)
        self.truth, self.groups, X = drawn.coef, np.arange(p) // 5, np.ascontiguousarray(drawn.X)
        # The sparse form has a twentieth of the entries, scaled to keep the columns' variance.
        X = sparse.csr_array(1.9 * X * (np.abs(X) > 1.96)) if form == "sparse" else X + 0.5
        self.y = X @ self.truth + drawn.y - drawn.X @ self.truth
        self.form, self.X = form, X
        if form in ("frame", "formula"):
            self.X = pd.DataFrame(X, columns=[f"c{j}" for j in range(p)])
        self.data, self.classes = map(self.with_response, (self.y, self.y > np.median(self.y)))
        self.fit, self.path = LASSO.fit(*self.data), FAMILY.path(*self.data, GRID)

    def with_response(self, y: Any) -> tuple[Any, Any]:
        return (self.X.assign(y=y), "y ~ .") if self.form == "formula" else (self.X, y)


inputs = cache(Inputs)


def fit(objective: Any, *constraints: Any) -> Callable[[Inputs], Any]:
    return lambda d: sp.Model(objective, constraints).fit(*d.data)


@sp.penalty
def berhu(b: Any) -> Any:
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 1)) / 2


def simplex(d: Inputs) -> Any:
    return fit(SQUARED, sp.NonNegative(), sp.LinearEq(np.ones(len(d.truth)), 1))(d)


MODELS: dict[str, Callable[[Inputs], Any]] = {
    "Lasso": fit(SQUARED + sp.L1(STRENGTH)),
    "Lasso, scikit-learn": lambda d: linear_model.Lasso(STRENGTH).fit(*d.data),
    "ridge": fit(SQUARED + sp.Ridge(0.1)),
    "ridge, scikit-learn": lambda d: linear_model.Ridge(0.1 * len(d.y)).fit(*d.data),
    "dense elastic net": fit(SQUARED + sp.ElasticNet(0.02, 1.0)),
    "dense elastic net, scikit-learn": lambda d: linear_model.ElasticNet(
        1.02, l1_ratio=0.02 / 1.02
    ).fit(*d.data),
    "non-negative": fit(SQUARED, sp.NonNegative()),
    "non-negative, SciPy": lambda d: optimize.nnls(d.X - d.X.mean(axis=0), d.y - d.y.mean()),
    "logistic Lasso": lambda d: sp.Model(LOGISTIC + sp.L1(0.04)).fit(*d.classes),
    "logistic ridge": lambda d: sp.Model(LOGISTIC + sp.Ridge(0.1)).fit(*d.classes),
    "logistic ridge, scikit-learn": lambda d: linear_model.LogisticRegression(C=10 / len(d.y)).fit(
        *d.classes
    ),
    "Huber": fit(sp.HuberLoss(1.0) + sp.L1(0.1)),
    "quantile": fit(sp.QuantileLoss(0.5) + sp.L1(0.06)),
    "square-root": fit(sp.SqrtLoss() + sp.L1(0.2)),
    "group": lambda d: fit(SQUARED + sp.Group(STRENGTH, d.groups))(d),
    "adaptive": fit(SQUARED + sp.AdaptiveL1(0.02)),
    "SCAD": fit(SQUARED + sp.SCAD(STRENGTH)),
    "Slope": fit(SQUARED + sp.Slope(0.05)),
    "Lasso with fusion": fit(SQUARED + sp.L1(STRENGTH) + sp.Fused(0.05)),
    "ℓ1 ball": fit(SQUARED, sp.L1Ball(6.0)),
    "simplex": simplex,
    "Dantzig": fit(sp.L1(1), sp.ScoreTube(2 * STRENGTH)),
    "residual ball": fit(sp.L1(1), sp.ResidualBall(1.3)),
    "your own penalty": fit(SQUARED + berhu(2 * STRENGTH)),
}
CALLS: dict[str, Callable[[Inputs], Any]] = {
    "fit": MODELS["Lasso"],
    "path": lambda d: FAMILY.path(*d.data, GRID),
    "path of a radius": lambda d: sp.Model(SQUARED, [sp.L1Ball(LAM)]).path(*d.data, 8 * GRID),
    "lam_max": lambda d: FAMILY.lam_max(*d.data),
    "certify": lambda d: LASSO.certify(*d.data, d.fit.coef),
    "certify a wrong answer": lambda d: LASSO.certify(*d.data, 1.1 * d.fit.coef),
    "explain": lambda d: LASSO.explain(*d.data),
    "to_cvxpy": lambda d: LASSO.to_cvxpy(*d.data),
    "predict": lambda d: d.fit.predict(d.X),
    "predict along a path": lambda d: d.path.predict(d.X),
    "summary, table and dual": lambda d: (
        str(d.fit.summary()),
        d.fit.table(),
        d.fit.dual(LASSO.penalties[0]),
    ),
    "plot a path": lambda d: sp.plot(d.path, ax=Canvas().subplots()),
    "Regressor": lambda d: sp.Regressor(LASSO).fit(d.X, d.y).predict(d.X),
    "Classifier": lambda d: sp.Classifier(sp.Model(LOGISTIC + sp.L1(0.04))).fit(d.X, d.y > 0),
    "equivalence": lambda d: sp.equivalence(LASSO, *d.data),
    "tune, 10 folds": lambda d: sp.tune(FAMILY, *d.data, values=GRID),
    "tune, BIC": lambda d: sp.tune(FAMILY, *d.data, "bic", values=GRID),
    "risk": lambda d: sp.risk(FAMILY, *d.data, GRID),
    "noise": lambda d: sp.noise(*d.data),
    "theory_lam": lambda d: sp.theory_lam(FAMILY, *d.data),
    "debias, 10 columns": lambda d: sp.debias(*d.data, columns=range(10)),
    "stability": lambda d: sp.stability(LASSO, *d.data),
    "threshold and refit": lambda d: sp.refit(sp.threshold(d.fit, keep=8), *d.data),
    "residuals": lambda d: sp.residuals(d.fit, *d.data),
    "diagnostics.report": lambda d: sp.diagnostics.report(d.fit, *d.data),
}


def across_sizes(call: Callable[[Inputs], Any], form: str) -> list[Figure]:
    figures = []
    with warnings.catch_warnings(action="ignore"):
        call(inputs(*SIZES[0], form))  # Loads what the call needs.
        for n, p in SIZES:
            once = partial(timing.clock, partial(call, inputs(n, p, form)))
            figures.append(Figure(f"{n}×{p}", timing.median(once, slow=0.4).seconds, " s"))
    return figures


def row(sheet: str, name: str, call: Callable[[Inputs], Any], form: str = "array") -> Measure:
    return Measure(name, partial(across_sizes, call, form), sheet=sheet)


CASES = [
    *(row("One fit of each model", name, call) for name, call in MODELS.items()),
    *(row("Each call, for the Lasso", name, call) for name, call in CALLS.items()),
    *(
        row("Other forms of the data", f"{name}, {form}", CALLS[name], form)
        for form in ("frame", "formula", "sparse")
        for name in ("fit", "path", "predict", "tune, 10 folds", "Regressor")
        if (form, name) != ("formula", "Regressor")
    ),
    *(
        row("Other forms of the data", f"{name}, sparse", call, "sparse")
        for name, call in MODELS.items()
        if "ridge" in name
    ),
]
