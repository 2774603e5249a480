"""Degrees of freedom, against closed forms and numerical derivatives of the fitted values."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import simulated, tall, wide
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special

import spreg as sp

LAM = sp.Param("lam")
SQUARED = sp.SquaredLoss()
GROUPS = np.arange(8) // 3
SECOND = np.diff(np.eye(8), 2, axis=0)
MODELS = {
    "lasso": sp.Model(SQUARED + sp.L1(0.15)),
    "elastic net": sp.Model(SQUARED + sp.ElasticNet(0.1, 0.4)),
    "ridge on some": sp.Model(SQUARED + sp.Ridge(0.5, on=[0, 1, 5])),
    "group": sp.Model(SQUARED + sp.Group(0.1, GROUPS)),
    "sparse group": sp.Model(SQUARED + sp.SparseGroup(0.08, GROUPS)),
    "overlap": sp.Model(SQUARED + sp.Group(0.03, GROUPS) + sp.Group(0.03, np.arange(8) // 4)),
    "fused": sp.Model(SQUARED + sp.Fused(0.15)),
    "sparse fused": sp.Model(SQUARED + sp.Fused(0.1) + sp.L1(0.05) + sp.Ridge(0.1)),
    "trend": sp.Model(SQUARED + sp.GeneralizedL1(0.1, SECOND)),
    "sum to zero": sp.Model(SQUARED + sp.L1(0.1), [sp.LinearEq(np.ones(8), 0)]),
    "inequalities": sp.Model(SQUARED + sp.Ridge(0.1), [sp.LinearIneq(np.eye(8)[:3] + 0.1, 1.0)]),
    "box": sp.Model(SQUARED + sp.L1(0.05), [sp.Box(-1, 1.2)]),
    "non-negative": sp.Model(SQUARED + sp.Group(0.05, GROUPS), [sp.NonNegative()]),
    "ball": sp.Model(SQUARED, [sp.L1Ball(3.0)]),
    "slack ball": sp.Model(SQUARED, [sp.L1Ball(300.0)]),
    "slope": sp.Model(SQUARED + sp.Slope(1.0, np.linspace(1.0, 0.01, 8) ** 4)),
    "square root": sp.Model(sp.SqrtLoss() + sp.L1(0.2)),
    "square-root net": sp.Model(sp.SqrtLoss() + sp.ElasticNet(0.1, 0.1)),
    "dantzig": sp.Model(sp.L1(1.0), [sp.ScoreTube(0.1)]),
    "scad": sp.Model(SQUARED + sp.SCAD(0.3, a=8)),
    "mcp": sp.Model(SQUARED + sp.MCP(0.2, gamma=8)),
    "group mcp": sp.Model(SQUARED + sp.MCP(0.2, gamma=10, groups=GROUPS)),
}


def divergence(model, X, y, step=1e-4, **options):
    def fitted(response):
        return model.fit(X, response, tol=1e-9, **options).predict(X)

    base = fitted(y)
    return sum((fitted(y + step * e) - base) @ e for e in np.eye(len(y))) / step


def freedom(model, X, y, **options):
    return sp.risk(model, X, y, sigma=1.0, max_df=1.0, **options).df


@pytest.mark.parametrize("name", MODELS)
def test_df_is_the_divergence_of_the_fitted_values(name):
    X, y = simulated(16, 8, seed=3)
    X = X * np.linspace(0.7, 1.6, 8) + 1
    options = {"standardize": len(name) % 2 == 0, "sample_weight": 1 + np.arange(16) % 3}
    expected = divergence(MODELS[name], X, y, **options)
    assert freedom(MODELS[name], X, y, **options)[0] + 1 == pytest.approx(expected, abs=2e-3)


@given(st.integers(0, 100), st.sampled_from([5, 60]))
def test_ridge_df_is_the_trace_of_the_hat_matrix(seed, p):
    X, y = simulated(20, p, seed)
    squares = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2 / 20
    values = np.array([0.3, 10.0, 1.0])
    found = freedom(sp.Model(SQUARED + sp.Ridge(LAM)), X, y, values=values)
    np.testing.assert_allclose(found, (squares / (squares + values[:, None])).sum(axis=1))


def test_duplicated_columns_count_once():
    X, y = tall()
    model = sp.Model(SQUARED + sp.L1(0.2), [sp.Box(0.1, None, on=[0, 6])])
    X = np.column_stack([X, X[:, 0]])
    fit = model.fit(X, y)
    assert {0, 6} <= set(fit.support)
    assert freedom(model, X, y)[0] == len(fit.support) - 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_lasso_df_is_the_size_of_the_support_in_any_units(form):
    X, y = wide()
    X = X * np.geomspace(1e-4, 1e4, 100)
    result = sp.risk(sp.Model(SQUARED + sp.L1(LAM)), form(X), y, sigma=1, n_values=12)
    defined = np.isfinite(result.df)
    assert defined.sum() > 5
    np.testing.assert_array_equal(result.df[defined], result.path.nonzeros[defined])


def test_logistic_aic_uses_the_weighted_trace():
    X, y = tall()
    y = (y > 0) * 1.0
    model = sp.Model(sp.LogisticLoss() + sp.Ridge(LAM))
    tuning = sp.tune(model, X, y, method="aic", values=[0.1])
    mean, A = tuning.predict(X), np.column_stack([np.ones(40), X])
    information = A.T * (mean * (1 - mean)) @ A / 40
    df = np.trace(np.linalg.solve(information + np.diag([0, *[0.1] * 6]), information))
    deviance = -2 * (special.xlogy(y, mean) + special.xlogy(1 - y, 1 - mean)).sum()
    assert tuning.table["score"][0] == pytest.approx(deviance + 2 * df, rel=1e-5)


@sp.penalty
def cubes(b):
    return cp.sum(cp.power(cp.abs(b), 3))


@pytest.mark.parametrize(
    ("model", "method", "message"),
    [
        (sp.Model(SQUARED + cubes(LAM)), "bic", "with cubes are not known.*'cv'"),
        (sp.Model(sp.L1(1), [sp.ResidualBall(LAM)]), "est", "ResidualBall are not known"),
        (sp.Model(sp.HuberLoss(1.0) + sp.L1(LAM)), "aic", "loss is HuberLoss"),
        (sp.Model(sp.PoissonLoss() + sp.L1(LAM)), "est", "'aic', 'bic', 'ebic' or 'cv'"),
    ],
)
def test_unknown_degrees_of_freedom_are_refused(model, method, message):
    X, y = tall()
    with pytest.raises(ValueError, match=message):
        sp.tune(model, X, np.abs(y), method=method, values=[2.0, 1.0])
