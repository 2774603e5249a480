"""Noise and risk, against formulas on scikit-learn's fits and against simulated truth."""

import numpy as np
import pandas as pd
import pytest
from helpers import real_data, reference, simulated, tall, wide
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Lasso

import spreg as sp
from spreg.datasets import covariance, make_regression

LASSO = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))


@pytest.mark.filterwarnings("ignore:The estimation error")
@pytest.mark.parametrize("intercept", [False, True])
def test_estimates_follow_their_formulas(intercept):
    X, y = wide()
    Sigma = covariance(100, "autoregressive", 0.1)
    theirs = Lasso(0.2, fit_intercept=intercept, tol=1e-12).fit(X, y)
    r, k, m = y - theirs.predict(X), np.count_nonzero(theirs.coef_), 40 - intercept
    tau = np.sqrt(m * r @ r) / (m - k)
    error = tau**2 * (2 * k - 100) / m + r @ X @ np.linalg.solve(Sigma, X.T @ r) / (m - k) ** 2
    options = {"covariance": Sigma, "fit_intercept": intercept}
    noise = sp.noise(X, y, model=LASSO.bind(lam=0.2), **options)
    expected = [r @ r / 40, r @ r / (m - k), tau**2 - error]
    np.testing.assert_allclose(noise.table["variance"], expected, rtol=1e-6)
    assert float(noise) == pytest.approx(np.sqrt(expected[1]))
    row = sp.risk(LASSO, X, y, [0.2], sigma=0.5, **options).table.iloc[0]
    sure = r @ r / 40 + 0.5 * (k + intercept) / 40 - 0.25
    np.testing.assert_allclose(row, [0.2, k, tau, sure, error, tau**2 - error], rtol=1e-6)


def test_the_scaled_lasso_agrees_with_r():
    expected = reference("eyedata_scaled_lasso_std")
    noise = sp.noise(*real_data("eyedata"), lam=expected["params"]["lam"])
    assert noise.sigma == pytest.approx(expected["sigma"], rel=1e-5)


def test_weighted_least_squares_gives_the_textbook_estimate():
    X, y = tall()
    weights = np.arange(40) % 4
    root = np.sqrt(weights / 2)
    rss = np.linalg.lstsq(np.column_stack([root, X * root[:, None]]), y * root)[1][0]
    noise = sp.noise(X, y, model=sp.Model(sp.SquaredLoss()), sample_weight=weights)
    assert noise.variance == pytest.approx(rss / (30 - 7))


@settings(max_examples=10)
@given(st.integers(0, 100), st.integers(-6, 6))
def test_the_default_follows_the_units_of_y_alone(seed, power):
    X, y = wide(seed)
    changed = sp.noise(sparse.csr_array(X * np.geomspace(1e-3, 1e3, 100)), 10.0**power * y)
    assert changed.sigma == pytest.approx(10.0**power * sp.noise(X, y).sigma, rel=1e-4)


def test_the_tuned_lasso_finds_sigma_among_many_strong_signals():
    draws = [make_regression(200, 400, 30, sigma=0.3, random_state=seed) for seed in range(4)]
    found = [sp.noise(data.X, data.y, "residual_df").sigma for data in draws]
    assert np.mean(found) == pytest.approx(0.3, rel=0.2)


def test_estimates_track_the_truth_on_a_correlated_design():
    Sigma, found, truth = covariance(300, "autoregressive", 0.8), [], []
    for seed in range(30):
        data = make_regression(240, 300, 10, "autoregressive", 0.8, 1.0, random_state=seed)
        result = sp.risk(LASSO, data.X, data.y, [0.15], sigma=1.0, covariance=Sigma)
        fit = result.path[0]
        error = (fit.coef - data.coef) @ Sigma @ (fit.coef - data.coef)
        in_sample = np.mean((fit.predict(data.X) - data.X @ data.coef) ** 2)
        found.append(result.table[["tau", "sure", "estimation_error", "noise_variance"]].iloc[0])
        truth.append([np.sqrt(1 + error), in_sample, error, 1.0])
    np.testing.assert_allclose(np.mean(found, axis=0), np.mean(truth, axis=0), rtol=0.12)


def test_a_wrong_covariance_gives_a_flagged_negative_variance():
    data = make_regression(200, 250, 10, "autoregressive", 0.9, 0.2)
    model = LASSO.bind(lam=0.5)
    with pytest.warns(UserWarning, match="negative"):
        noise = sp.noise(data.X, data.y, "miolane_montanari", model=model, covariance="identity")
    assert noise.variance < 0
    assert np.isnan(noise.sigma)
    assert "negative" in noise.summary()
    with pytest.warns(UserWarning, match="negative"):
        risk = sp.risk(model, data.X, data.y, covariance="identity")
    assert risk.noise_variance[0] == pytest.approx(noise.variance)
    with pytest.warns(UserWarning, match="far from the stated"):
        sp.noise(data.X * 10, data.y, covariance="identity")


def test_a_covariance_is_never_assumed():
    X, y = wide()
    risk = sp.risk(LASSO, X, y, n_values=10)
    assert list(risk.table) == ["lam", "df", "tau", "sure"]
    assert "least tau" in risk.summary()
    with pytest.raises(ValueError, match="covariance="):
        sp.noise(X, y, "miolane_montanari")


def test_a_covariance_table_is_matched_by_name():
    X, y = tall()
    names, Sigma = list("abcdef"), covariance(6, "autoregressive", 0.3)
    shuffled = pd.DataFrame(Sigma, names, names).loc[list("cabfed"), list("bdface")]
    by_name = sp.noise(pd.DataFrame(X, columns=names), y, covariance=shuffled)
    assert by_name.variances == pytest.approx(sp.noise(X, y, covariance=Sigma).variances)


def test_an_interpolating_fit_leaves_sigma_undefined():
    X, y = simulated(20, 50)
    with pytest.warns(UserWarning, match="undefined"):
        assert np.isnan(sp.noise(X, y, lam=0.02).sigma)
    with pytest.warns(UserWarning, match="nearly interpolates"):
        sp.noise(X, y, model=sp.Model(sp.SquaredLoss() + sp.Ridge(0.1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mad"}, "method must be one of"),
        ({"model": LASSO}, "value for every Param"),
        ({"model": LASSO.bind(lam=1), "method": "scaled"}, "needs ScaledLoss"),
        ({"model": sp.Model(sp.HuberLoss(1.0))}, "needs squared errors"),
        ({"covariance": "sample"}, "'identity' or numbers"),
        ({"covariance": np.eye(5)}, "6 x 6"),
        ({"covariance": np.ones((6, 6))}, "positive definite"),
        ({"covariance": np.eye(6) + np.eye(6, k=1)}, "symmetric"),
        ({"covariance": np.zeros(6)}, "positive variance"),
        ({"covariance": "identity", "sample_weight": np.arange(40)}, "unequal sample weights"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        sp.noise(*tall(), **options)
