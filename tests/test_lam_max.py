"""lam_max is the least strength past which a fit no longer changes, for any kind of model."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import simulated
from oracles import assert_same_fitted, projection
from scipy.optimize import linprog

import spreg as sp

LAM = sp.Param("lam")
own_l1 = sp.penalty(lambda b: cp.norm1(b))


def near(exact):
    return pytest.approx(exact, rel=1e-3)


def difference_problem(design, order, p):
    """X, y, D, the fitted values where D b = 0, and the largest multiplier of D b = 0 there."""
    t = np.linspace(-1, 1, p)
    blur = np.exp(-((np.subtract.outer(t, t) / 0.15) ** 2))
    X = {"identity": np.eye(p), "blur": blur / blur.sum(axis=1, keepdims=True)}[design]
    y = X @ (50 + 30 * np.cos(5 * t + 1)) + np.random.default_rng(40).standard_normal(p)
    limit = projection(X @ np.vander(t, order), y)
    # D' takes differences, so running sums undo it.
    multipliers = X.T @ (y - limit) / p
    for _ in range(order):
        multipliers = np.cumsum(multipliers)[:-1]
    return X, y, np.diff(np.eye(p), order, axis=0), limit, np.abs(multipliers).max()


@pytest.mark.parametrize(("order", "p"), [(1, 120), (2, 120), (3, 120), (4, 300)])
@pytest.mark.parametrize("design", ["identity", "blur"])
def test_differences(design, order, p):
    X, y, D, limit, exact = difference_problem(design, order, p)
    model = sp.Model(sp.SquaredLoss() + sp.GeneralizedL1(LAM, D))
    assert model.lam_max(X, y, fit_intercept=False) == near(exact)
    fit = model.bind(lam=3 * exact).fit(X, y, fit_intercept=False)
    assert_same_fitted(X @ fit.coef, limit, np.mean((y - limit) ** 2) / 2)


@pytest.mark.parametrize("order", [1, 3])
def test_differences_written_out(order):
    X, y, _, _, exact = difference_problem("blur", order, 80)
    model = sp.Model(sp.SquaredLoss() + sp.penalty(lambda b: cp.norm1(cp.diff(b, order)))(LAM))
    assert model.lam_max(X, y, fit_intercept=False) == near(exact)


def with_a_factor():
    """Ten columns, then the indicators of three levels, each with an even number of rows."""
    X, y = simulated(48, 10, seed=41)
    levels = np.arange(48) % 3
    return X, np.eye(3)[levels], y + levels, levels


@pytest.mark.parametrize("l1", [sp.L1, own_l1], ids=["L1", "own-l1"])
@pytest.mark.parametrize("own_loss", [False, True], ids=["squared", "own-squared"])
def test_unpenalised_columns_that_repeat_the_intercept(own_loss, l1):
    X, indicators, y, _ = with_a_factor()
    loss = sp.loss(lambda r: cp.square(r) / 2)() if own_loss else sp.SquaredLoss()
    model = sp.Model(loss + l1(LAM, on=list(range(10))))
    exact = np.abs(X.T @ (y - projection(indicators, y))).max() / 48
    assert model.lam_max(np.c_[X, indicators], y) == near(exact)


def quantile_loss(q, own):
    return sp.loss(lambda r: cp.maximum(q * r, (q - 1) * r))() if own else sp.QuantileLoss(q)


def least_quantile_score(X, y, q, levels):
    """The least ‖X'u‖∞ / n over the subgradients u at each level's own quantile."""
    n, p = X.shape
    kinds = np.unique(levels)
    r = y - np.array([np.quantile(y[levels == k], q, method="inverted_cdf") for k in kinds])[levels]
    bounds = [*zip(np.where(r > 0, q, q - 1), np.where(r < 0, q - 1, q), strict=True), (0, None)]
    scores = np.c_[np.vstack([X.T, -X.T]) / n, -np.ones(2 * p)]
    sums = np.c_[kinds[:, None] == levels, np.zeros(len(kinds))]
    return linprog(np.eye(n + 1)[n], scores, np.zeros(2 * p), sums, 0 * kinds, bounds).fun


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("own", [False, True], ids=["built-in", "own"])
def test_unpenalised_medians_that_are_not_unique(own, intercept):
    X, indicators, y, levels = with_a_factor()
    model = sp.Model(quantile_loss(0.5, own) + sp.L1(LAM, on=list(range(10))))
    found = model.lam_max(np.c_[X, indicators], y, fit_intercept=intercept)
    assert found == near(least_quantile_score(X, y, 0.5, levels))


@pytest.mark.parametrize("q", [0.25, 0.5])
@pytest.mark.parametrize("own", [False, True], ids=["built-in", "own"])
def test_a_quantile_with_many_ties(own, q):
    X, y = simulated(60, 8, seed=42)
    y = np.round(y / 2)
    exact = least_quantile_score(X, y, q, np.zeros(60, int))
    assert sp.Model(quantile_loss(q, own) + sp.L1(LAM)).lam_max(X, y) == near(exact)


def data_and_scores():
    """The largest score in size is negative, so that a sign constraint matters."""
    X, y = simulated(50, 8, seed=43)
    return X, -y, X.T @ (y.mean() - y) / 50


@pytest.mark.parametrize(
    ("constraint", "exact"),
    [
        (sp.NonNegative(), np.max),
        (sp.constraint(lambda b: b >= 0)(), np.max),
        (sp.LinearEq(np.ones((1, 8)), 0), lambda s: np.ptp(s) / 2),
        (sp.constraint(lambda b: cp.sum(b) == 0)(), lambda s: np.ptp(s) / 2),
        (sp.LinearIneq(-np.ones((1, 8)), 0), lambda s: max(np.ptp(s) / 2, s.max())),
        (sp.constraint(lambda b: cp.norm2(b) <= 0.1)(), lambda s: np.abs(s).max()),
    ],
    ids=["non-negative", "own-non-negative", "zero-sum", "own-zero-sum", "sum-above", "own-ball"],
)
def test_with_a_constraint(constraint, exact):
    X, y, scores = data_and_scores()
    model = sp.Model(sp.SquaredLoss() + sp.L1(LAM), [constraint])
    assert model.lam_max(X, y) == near(exact(scores))


@pytest.mark.parametrize("unit", [1, 1e-6, 1e7])
@pytest.mark.parametrize(
    ("norm", "dual_norm"),
    [
        (lambda b: cp.norm2(b), np.linalg.norm),
        (lambda b: cp.norm_inf(b), lambda s: np.abs(s).sum()),
        (lambda b: cp.sum(cp.pos(b) + 3 * cp.neg(b)), lambda s: max(s.max(), -s.min() / 3)),
        (
            lambda b: cp.normNuc(cp.reshape(b, (2, 4), order="C")),
            lambda s: np.linalg.norm(s.reshape(2, 4), 2),
        ),
    ],
    ids=["l2", "largest", "lopsided", "nuclear"],
)
def test_a_users_penalty(norm, dual_norm, unit):
    X, y, scores = data_and_scores()
    model = sp.Model(sp.SquaredLoss() + sp.penalty(norm)(LAM))
    assert model.lam_max(X, unit * y) / unit == near(dual_norm(scores))
