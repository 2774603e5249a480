"""Tuning at default settings: the noise estimate, scores, likelihoods and what is held out."""

import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import simulated, tall, wide
from sklearn import metrics
from sklearn.linear_model import Lasso, LassoLarsIC
from sklearn.model_selection import PredefinedSplit

import spreg as sp

LAM = sp.Param("lam")
LASSO = sp.Model(sp.SquaredLoss() + sp.L1(LAM))
LOGISTIC = sp.Model(sp.LogisticLoss() + sp.L1(LAM))
POISSON = sp.Model(sp.PoissonLoss() + sp.L1(LAM))
CRITERIA = ("est", "sure", "aic", "bic", "ebic")
HALVES = np.arange(40) % 2


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def counts():
    X = normal(40, 3)
    return X, np.random.default_rng(1).poisson(np.exp(1 + X[:, 0]))


def labels():
    X, y = tall()
    return X, 1.0 * (y + normal(40, seed=1) > 0)


def by_halves(model, X, y, metric):
    fits = (model.bind(lam=0.05).fit(X[k != HALVES], y[k != HALVES]) for k in (0, 1))
    return [metric(y[k == HALVES], fit.predict(X[k == HALVES])) for k, fit in enumerate(fits)]


def held_out(model, X, y, **options):
    return sp.tune(model, X, y, cv=HALVES, values=[0.05], **options).fold_scores[:, 0]


def test_ample_rows_give_the_least_squares_estimate_even_with_collinear_levels():
    X = np.c_[normal(200, 60), np.eye(10)[np.arange(200) % 10]]
    y = X @ normal(70, seed=1) + normal(200, seed=2)
    theirs = sm.OLS(y, X).fit()
    assert sp.noise(X, y).variance == pytest.approx(theirs.scale)
    assert sp.theory_lam(LASSO, X, y) == pytest.approx(
        sp.theory_lam(LASSO, X, sigma=theirs.scale**0.5)
    )


def test_default_bic_agrees_with_scikit_learn():
    X, y = tall()
    theirs = LassoLarsIC("bic").fit(X, y)
    ours = sp.tune(LASSO, X, y, "bic", values=theirs.alphas_ * (1 + 1e-9))
    np.testing.assert_allclose(ours.table["score"] - np.log(40), theirs.criterion_, rtol=1e-6)


def test_wide_data_give_sigma_and_a_model_under_a_strong_signal():
    sigmas = []
    for seed in range(5):
        X = normal(100, 300, seed=seed)
        tuning = sp.tune(LASSO, X, X[:, :10].sum(1) + normal(100, seed=9 + seed), "ebic")
        assert tuning.fit.coef[:10].all()
        sigmas.append(tuning.sigma)
    assert np.mean(sigmas) == pytest.approx(1, rel=0.15)


def test_no_criterion_takes_many_columns_from_pure_noise():
    draws = [(normal(60, 150, seed=seed), normal(60, seed=9 + seed)) for seed in range(4)]
    for method in CRITERIA:
        fits = [sp.tune(LASSO, X, y, method, n_values=30).fit for X, y in draws]
        assert np.mean([len(fit.support) for fit in fits]) <= 5, method


def test_est_takes_no_residual_variance_below_the_noise():
    X, y = wide()
    fits = [Lasso(value, tol=1e-12).fit(X, y) for value in (1.0, 0.15)]
    spare = np.array([39 - np.count_nonzero(fit.coef_) for fit in fits])
    first = ((y - fits[0].predict(X)) ** 2).sum() / spare[0]
    table = sp.tune(LASSO, X, y, "est", values=[1.0, 0.15], sigma=1.0).table
    np.testing.assert_allclose(table["score"], [first, 1.0] * (39 / spare), rtol=1e-6)


def test_a_penalty_on_differences_finds_its_own_noise():
    y = np.repeat([0.0, 8.0, -5.0], 20) + normal(60)
    model = sp.Model(sp.SquaredLoss() + sp.Fused(LAM))
    tuning = sp.tune(model, np.eye(60), y, "bic", n_values=15, fit_intercept=False)
    assert tuning.sigma == pytest.approx(normal(60).std(), rel=0.25)


def test_a_response_without_noise_is_scored():
    X = normal(40, 5)
    assert not sp.tune(LASSO, X, np.ones(40), "bic", n_values=5).fit.coef.any()
    assert list(sp.tune(LASSO, X, X[:, 2], "bic", n_values=5).fit.support) == [2]


def conclusions(X, y):
    """sigma, the theory's level and each criterion's; and the columns that each criterion takes."""
    tunings = [sp.tune(LASSO, X, y, m, n_values=15, standardize=True) for m in CRITERIA]
    levels = [sp.noise(X, y).sigma, sp.theory_lam(LASSO, X, y, standardize=True)]
    supports = [list(tuning.fit.support) for tuning in tunings]
    return np.array(levels + [tuning.best["lam"] for tuning in tunings]), supports


@pytest.mark.parametrize(("p", "ties"), [(8, False), (60, False), (60, True)])
def test_units_names_and_the_order_of_rows_change_nothing(p, ties):
    X, y = simulated(40, p, seed=3)
    y = np.round(y / 2) if ties else y
    rng = np.random.default_rng(0)
    rows, names = rng.permutation(40), [f"v{j}" for j in rng.permutation(p)]
    other = pd.DataFrame(X[rows] * 10 ** rng.uniform(-4, 4, p), columns=names)
    levels, supports = conclusions(X, y)
    changed, same = conclusions(other, 7 - 1e3 * y[rows])
    np.testing.assert_allclose(changed, 1e3 * levels, rtol=1e-5)
    assert same == supports


def test_poisson_is_scored_by_its_deviance():
    expected = by_halves(POISSON, *counts(), metrics.mean_poisson_deviance)
    np.testing.assert_allclose(held_out(POISSON, *counts()), expected, rtol=1e-5)
    own = sp.loss(lambda y, eta: 2 * (cp.exp(eta) - cp.multiply(y, eta)))()
    np.testing.assert_allclose(held_out(POISSON, *counts(), scoring=own), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "data", "scoring", "metric"),
    [
        (LOGISTIC, labels, sp.SquaredLoss(), metrics.brier_score_loss),
        (POISSON, counts, sp.SquaredLoss(), metrics.mean_squared_error),
        (POISSON, counts, sp.loss(lambda r: cp.abs(r))(), metrics.mean_absolute_error),
        (POISSON, counts, sp.QuantileLoss(), metrics.mean_pinball_loss),
        (LOGISTIC, labels, sp.PoissonLoss(), metrics.mean_poisson_deviance),
        (LASSO, labels, sp.LogisticLoss(), lambda y, p: 2 * metrics.log_loss(y, p.clip(0, 1))),
    ],
)
def test_another_score_compares_y_with_the_prediction(model, data, scoring, metric):
    found = held_out(model, *data(), scoring=scoring)
    np.testing.assert_allclose(found, by_halves(model, *data(), metric), rtol=1e-4)


def test_a_score_checks_its_response():
    with pytest.raises(ValueError, match="y of 0 and 1"):
        sp.tune(LASSO, *tall(), scoring=sp.LogisticLoss())


@pytest.mark.parametrize("unit", [1, 365])
def test_exposures_give_the_likelihood_of_the_counts(unit):
    X, y = counts()
    exposure = unit * np.linspace(0.5, 20, 40)
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=exposure).fit()
    ours = sp.tune(POISSON, X, y / exposure, "bic", values=[0.0], sample_weight=exposure)
    assert ours.table["score"][0] == pytest.approx(theirs.deviance + 4 * np.log(40))


def test_logistic_weights_count_as_repeated_rows_in_aic():
    (X, y), times = labels(), 1 + np.arange(40) % 3
    weighted = sp.tune(LOGISTIC, X, y, "aic", values=[0.05], sample_weight=times)
    repeated = sp.tune(LOGISTIC, X.repeat(times, 0), y.repeat(times), "aic", values=[0.05])
    assert weighted.table["score"][0] == pytest.approx(repeated.table["score"][0])


def test_rows_of_fold_minus_one_only_train():
    ids = np.arange(40) % 4 - 1
    ours, theirs = (
        sp.tune(LASSO, *tall(), cv=cv, values=[0.1]) for cv in (ids, PredefinedSplit(ids))
    )
    np.testing.assert_array_equal(ours.fold_scores, theirs.fold_scores)


def test_a_term_that_holds_the_response_is_refused():
    X, y = wide()
    table, scores = pd.DataFrame(X).assign(y=y), X.T @ y / 40

    def residuals(b):
        return y - X @ b

    holders = [
        sp.constraint(lambda b, X, y, t: cp.norm(y - X @ b) <= t)(X, list(3 * y + 1), LAM),
        sp.constraint(lambda b, t: cp.norm(residuals(b)) <= t)(LAM),
        sp.constraint(lambda b, d, t: cp.norm(d.y.values - X @ b) <= t)(table, LAM),
        sp.constraint(lambda b, t: cp.norm_inf(scores - X.T @ X @ b / 40) <= t)(LAM),
        sp.LinearIneq(np.r_[X, -X], np.r_[y + 1, 1 - y]),
    ]
    for holder in holders:
        with pytest.raises(ValueError, match=r"own copy of the response.*ScoreTube"):
            sp.tune(sp.Model(sp.L1(LAM), [holder]), X, y, values=[1.0])


def test_an_array_as_long_as_y_is_not_taken_for_it():
    X, y = simulated(20, 20)
    weights = np.linspace(1, 2, 20)
    own = sp.penalty(lambda b, w: w @ cp.abs(b))(LAM, weights)
    found, expected = (
        sp.tune(sp.Model(sp.SquaredLoss() + term), X, y, cv=2, values=[0.3]).fold_scores
        for term in (own, sp.L1(LAM, weights=weights))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_logistic_aic_stops_short_of_separating_pure_noise():
    draws = [
        (normal(60, 200, seed=seed), 1.0 * (normal(60, seed=9 + seed) > 0)) for seed in range(3)
    ]
    for X, y in draws:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            table = sp.tune(LOGISTIC, X, y, "aic", n_values=20).table
        assert table["nonzeros"].max() > 30
        np.testing.assert_array_equal(table["score"].isna(), table["nonzeros"].cummax() > 22.5)
