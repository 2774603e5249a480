"""Wide problems: most columns are never solved for, and the certificate speaks for them."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from compositions import CONVEX, berhu, draw, fault, l1_and_l2
from helpers import simulated
from scipy import sparse
from sklearn.linear_model import ElasticNet, enet_path

import spreg as sp
from spreg.datasets import make_regression

LAM, SQUARED = sp.Param("lam"), sp.SquaredLoss()


@sp.penalty
def weighted(b, w):
    return w @ cp.abs(b)


def test_a_dantzig_path_bounds_the_scores_of_columns_that_it_never_uses():
    drawn = make_regression(40, 1500, 10, "autoregressive", rho=0.9, random_state=1)
    X, y = drawn.X - drawn.X.mean(axis=0), drawn.y
    path = sp.Model(sp.L1(1), [sp.ScoreTube(LAM)]).path(X, y, n_values=25, min_ratio=0.05)
    scores = (y - path.predict(X)) @ X / len(y)
    np.testing.assert_allclose(np.abs(scores).max(axis=1), path.values, rtol=1e-8)


@pytest.mark.parametrize("levels", [1, 3, 400])
def test_an_expression_of_like_parts_is_checked_on_every_column(levels):
    X, y = simulated(40, 400)
    w = 1 + np.arange(400) % levels / levels
    model, twin = (sp.Model(SQUARED + term) for term in (weighted(0.1, w), sp.L1(0.1, w)))
    coef = twin.fit(X, y).coef
    np.testing.assert_allclose(model.fit(X, y).coef, coef, atol=1e-7)
    assert model.certify(X, y, coef).ok
    for left_out in np.argsort(-np.abs(coef))[[5, np.count_nonzero(coef) - 1]]:
        without = sp.Model(SQUARED + sp.L1(0.1, np.where(np.arange(400) == left_out, np.inf, w)))
        assert not model.certify(X, y, without.fit(X, y).coef).ok


@pytest.mark.parametrize(
    "case",
    [
        lambda: draw(790, ["poisson"], CONVEX, awkward=False),
        lambda: draw(1774, penalties=["sparse-group"], awkward=False),
        lambda: draw(392),
    ],
    ids=["slope and a ball", "overlapping groups", "a box on groups"],
)
def test_violators_are_found_where_several_terms_share_a_column(case):
    case = case()
    assert fault(case, case.fit()) is None


def test_lam_max_of_a_long_fusion_is_the_largest_partial_sum_of_the_scores():
    X, y = simulated(30, 300)
    Z, centred = X - X.mean(axis=0), y - y.mean()
    total = Z.sum(axis=1)
    residual = centred - total * (total @ centred) / (total @ total)
    expected = np.abs(np.cumsum(residual @ Z / 30)).max()
    assert sp.Model(SQUARED + sp.Fused(LAM)).lam_max(X, y) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("penalty", [berhu, l1_and_l2, sp.Slope])
def test_a_searched_lam_max_zeroes_everything_and_only_just(penalty):
    X, y = simulated(40, 250)
    path = sp.Model(SQUARED + penalty(LAM)).path(X, y, n_values=2, min_ratio=0.999)
    assert path.nonzeros[0] == 0 < path.nonzeros[1]


@pytest.mark.parametrize("shape", [(60, 12_000), (3000, 80)])
def test_an_elastic_net_path_in_stretches_matches_scikit_learn(shape):
    X, y = simulated(*shape)
    path = sp.Model(SQUARED + sp.ElasticNet(LAM / 2, LAM / 2)).path(
        X, y, n_values=20, min_ratio=0.05
    )
    Z = np.asfortranarray(X - X.mean(axis=0))
    _, theirs, _ = enet_path(Z, y - y.mean(), alphas=path.values, tol=1e-13, max_iter=10**5)
    np.testing.assert_allclose(path.coefs.toarray(), theirs.T, atol=1e-7)


def test_a_residual_near_hubers_corner_does_not_spoil_the_certificate():
    case = draw(20843)
    assert fault(case, case.fit()) is None


@pytest.mark.parametrize("seed", [70047, 70061])
def test_certify_accepts_an_intercept_that_a_residual_ball_holds(seed):
    case = draw(seed)
    fit = case.fit()
    assert case.model.certify(*case.data, fit.coef, fit.intercept, **case.options).ok
    assert case.model.certify(*case.data, fit.coef, **case.options).ok


@pytest.mark.parametrize("solver", ["auto", "native"])
def test_wide_ridge_matches_its_closed_form(solver):
    X, y = simulated(20, 700)
    Z = X - X.mean(axis=0)
    expected = Z.T @ np.linalg.solve(Z @ Z.T + 20 * 0.3 * np.eye(20), y - y.mean())
    model = sp.Model(SQUARED + sp.Ridge(0.3))
    fit = model.fit(X, y, solver=solver)
    np.testing.assert_allclose(fit.coef, expected, atol=1e-9)
    assert fit.solver == model.explain(X, y, solver=solver).engine


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("positive", [False, True])
def test_an_elastic_net_with_more_non_zeros_than_rows_matches_scikit_learn(form, positive):
    X, y = simulated(30, 2500)
    X = X * (np.abs(X) > 0.5)
    theirs = ElasticNet(2.02, l1_ratio=0.02 / 2.02, positive=positive, tol=1e-13, max_iter=10**5)
    model = sp.Model(SQUARED + sp.ElasticNet(0.02, 2.0), [sp.NonNegative()] * positive)
    fit = model.fit(form(X), y)
    assert len(fit.support) > 300
    np.testing.assert_allclose(fit.coef, theirs.fit(X, y).coef_, atol=1e-9)


def test_wide_logistic_ridge_with_a_free_column_meets_its_equations():
    X, y = simulated(30, 400)
    fit = sp.Model(sp.LogisticLoss() + sp.Ridge(0.05, on=range(399))).fit(X, y > np.median(y))
    errors = (y > np.median(y)) - 1 / (1 + np.exp(-X @ fit.coef - fit.intercept))
    np.testing.assert_allclose(X.T @ errors / 30, 0.05 * np.append(fit.coef[:-1], 0), atol=1e-8)
    assert fit.solver == "native"


def test_a_tall_working_set_holds_few_columns_beyond_the_support(monkeypatch):
    from spreg.solve import working_set

    X, y = simulated(3000, 90)
    monkeypatch.setattr(working_set, "SPARE_BYTES", 1 << 16)
    model = sp.Model(sp.HuberLoss(1.0) + sp.L1(0.2))
    model.fit(X, y)
    tracemalloc.start()
    fit = model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < len(fit.support) < 8
    assert peak < X.nbytes


def test_a_fusion_leaves_sparse_columns_sparse():
    X = sparse.random_array((2000, 15_000), density=0.002, rng=np.random.default_rng(0)).tocsc()
    model, y = sp.Model(SQUARED + sp.L1(2e-4) + sp.Fused(1e-4)), X[:, 10:20].sum(axis=1)
    model.fit(X[:, :100], y)
    tracemalloc.start()
    fit = model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(fit.support) <= set(range(10, 20))
    assert fit.support.size
    assert peak < 0.05 * 8 * 2000 * 15_000
