"""Answers with many non-zeros, which are found with no factor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

import spreg as sp
from spreg.solve.engines.native import workspace
from spreg.solve.engines.native.gradients import ConjugateGradients


@pytest.fixture(autouse=True)
def uses_conjugate_gradients(monkeypatch):
    calls, solver = [], ConjugateGradients.solver
    monkeypatch.setattr(ConjugateGradients, "solver", lambda *a: calls.append(1) or solver(*a))
    yield
    assert calls


def words(n, p):
    """Counts of 30 words a row, a few of them common and most rare, with a response."""
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(n), 30), (p * rng.random(30 * n) ** 3).astype(int)
    X = sparse.csr_matrix((np.ones(30 * n), places), (n, p))
    return X, X @ rng.standard_normal(p) + rng.standard_normal(n)


@pytest.mark.parametrize("shape", [(1500, 4000), (3000, 900)])
def test_sparse_ridge(shape):
    X, y = words(*shape)
    weights = 1.0 + np.arange(len(y)) % 3
    fit = sp.Model(sp.SquaredLoss() + sp.Ridge(1e-3)).fit(X, y, sample_weight=weights)
    expected = linear_model.Ridge(1e-3 * weights.sum(), solver="lsqr", tol=1e-14).fit(X, y, weights)
    assert fit.solver == "native"
    assert_allclose(fit.coef, expected.coef_, atol=1e-8)
    assert fit.intercept == pytest.approx(expected.intercept_, abs=1e-8)


@pytest.mark.parametrize("l2", [0.0, 1e-3])
@pytest.mark.parametrize("positive", [False, True])
def test_sparse_elastic_net(l2, positive):
    X, y = words(4000, 1500)
    model = sp.Model(sp.SquaredLoss() + sp.ElasticNet(1e-3, l2), [sp.NonNegative()] * positive)
    fit = model.fit(X, y)
    assert fit.solver == "native" and len(fit.support) > 300
    residual, used = y - X @ fit.coef - fit.intercept, fit.coef != 0
    pull = X.T @ residual / len(y) - l2 * fit.coef
    assert abs(residual.mean()) < 1e-10 and (fit.coef.min() == 0) == positive
    assert_allclose(pull[used], 1e-3 * np.sign(fit.coef[used]), rtol=1e-7)
    assert (pull if positive else np.abs(pull))[~used].max() <= 1e-3 * (1 + 1e-7)


def test_logistic_ridge_path_down_to_a_nearly_perfect_fit():
    X, y = words(1500, 4000)
    y, values = y > np.median(y), np.geomspace(1e-2, 1e-6, 5)
    path = sp.Model(sp.LogisticLoss() + sp.Ridge(sp.Param("lam"))).path(X, y, values)
    assert {fit.solver for fit in path} == {"native"}
    peer = linear_model.LogisticRegression(C=1 / (1500 * 1e-6), solver="newton-cg", tol=1e-12)
    assert_allclose(path[-1].coef, peer.fit(X, y).coef_[0], atol=1e-5)


def test_dense_lasso_whose_support_outgrows_the_active_set(monkeypatch):
    # The sizes at which this happens by default would make a slow test.
    monkeypatch.setattr(workspace, "MANY_PIVOTS", 50)
    monkeypatch.setattr(workspace, "DEAR_FACTOR", 0)
    monkeypatch.setattr("spreg.solve.engines.native.sweeps.factor_cost", lambda space: 300)
    drawn = sp.datasets.make_regression(600, 400, 20, "autoregressive", rho=0.7, random_state=0)
    X, y = drawn.X, drawn.y
    fit = sp.Model(sp.SquaredLoss() + sp.L1(2e-3)).fit(X, y)
    expected = linear_model.Lasso(2e-3, tol=1e-14, max_iter=10**5).fit(X, y)
    assert_allclose(fit.coef, expected.coef_, atol=1e-8)
