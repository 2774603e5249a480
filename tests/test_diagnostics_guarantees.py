"""Bounds and recovery conditions, against certified fits and closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import spreg as sp
from spreg import datasets
from spreg import diagnostics as dg

seeds = st.integers(0, 10_000)


def lasso(X, y, lam):
    return sp.Model(sp.SquaredLoss() + sp.L1(lam)).fit(X, y, tol=1e-10).coef


def dantzig(X, y, lam):
    return sp.Model(sp.L1(1), [sp.ScoreTube(lam)]).fit(X, y, tol=1e-9).coef


FITS = {"lasso": lasso, "dantzig": dantzig}


def smallest_lam_of_the_event(data, method):
    X = data.X - data.X.mean(axis=0)
    return np.abs(X.T @ data.noise).max() / len(X) * (2 if method == "lasso" else 1)


@pytest.mark.parametrize("method", FITS)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(seeds, st.sampled_from([(60, 10), (45, 50)]), st.integers(0, 3), st.floats(1, 3))
def test_no_bound_is_broken_on_the_score_event(method, seed, shape, k, factor):
    data = datasets.make_regression(*shape, k, "autoregressive", 0.3, 0.2, random_state=seed)
    least = smallest_lam_of_the_event(data, method)
    lam = factor * least
    assert dg.score_event(data.X, data.noise, lam, method)
    assert not dg.score_event(data.X, data.noise, 0.99 * least, method)
    coef = FITS[method](data.X, data.y, lam)
    bounds, loss = dg.oracle_bounds(data.X, data, lam, method), dg.losses(data.X, coef, data)
    assert loss.prediction.value <= min(bounds.slow.value, bounds.fast.value) + 1e-12
    assert loss.l1.value <= bounds.l1.value + 1e-12 and loss.l2.value <= bounds.l2.value + 1e-12
    assert shape[0] < shape[1] or np.isfinite(bounds.l2.value)
    assert k == 0 or dg.in_cone(coef - data.coef, data.support, 3 if method == "lasso" else 1)


@pytest.mark.parametrize("method", FITS)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(seeds, st.integers(0, 4), st.floats(0.5, 3), st.sampled_from([1, 1.5]))
def test_the_sparse_oracle_bound_holds_for_dense_truths(method, seed, m, decay, stretch):
    data = datasets.make_regression(
        80, 20, 0, sigma=0.1, signal="decaying", decay=decay, random_state=seed
    )
    lam = smallest_lam_of_the_event(data, method)
    comparator = stretch * dg.best_approximation(data.coef, m).coef
    bound = dg.sparse_oracle_bound(data.X, data.coef, comparator, lam, method)
    loss = dg.losses(data.X, FITS[method](data.X, data.y, lam), data.coef)
    assert loss.prediction.value <= bound.value < np.inf


@pytest.mark.parametrize(
    ("method", "expected", "dense"),
    [
        ("lasso", [0.75, 0.045, 0.4, 0.15 * 2**0.5], 0.0225),
        ("dantzig", [2, 0.32, 1.6, 0.4 * 2**0.5], 1.6),
    ],
)
def test_the_constants_on_an_orthonormal_design(method, expected, dense):
    X, truth = datasets.orthonormal(9, 4), [3, -2, 0, 0]
    bounds = dg.oracle_bounds(X, truth, 0.1, method)
    figures = [bounds.slow, bounds.fast, bounds.l1, bounds.l2]
    assert [figure.value for figure in figures] == pytest.approx(expected)
    assert {figure.kind for figure in figures} == {"upper bound"}
    assert dg.sparse_oracle_bound(X, truth, truth, 0.1, method).value == pytest.approx(expected[1])
    partial = dg.sparse_oracle_bound(X, truth, [3, 0, 0, 0], 0.1, method)
    assert partial.value == pytest.approx(4 + dense)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seeds, st.floats(0.05, 2))
def test_the_basic_inequality_compares_objectives(seed, lam):
    data = datasets.make_regression(30, 40, 3, random_state=seed)
    coef = lasso(data.X, data.y, lam)
    found = dg.basic_inequality(data.X, coef, data.coef, data.noise, lam)
    ours, true = (np.var(data.y - data.X @ b) / 2 + lam * abs(b).sum() for b in (coef, data.coef))
    assert found and found.right - found.left == pytest.approx(true - ours)
    assert not dg.basic_inequality(data.X, coef + 1, data.coef, data.noise, lam)


def test_the_witness_agrees_with_the_fitted_signs():
    verdicts = []
    for seed in range(150):
        data = datasets.make_regression(40, 30, 3, "autoregressive", 0.4, 0.5, random_state=seed)
        lam = 0.15 + 0.005 * seed
        coef, found = lasso(data.X, data.y, lam), dg.witness(data.X, data.y, data.coef, lam)
        assert found.holds == np.array_equal(np.sign(coef), np.sign(data.coef))
        assert found.holds == dg.selection_errors(coef, data.coef).signs_recovered
        own = dg.witness(data.X, data.y, coef, lam)
        assert own.strict
        assert_allclose(own.coef, coef, atol=1e-8)
        verdicts.append(found.holds)
    assert 20 < sum(verdicts) < 130


def test_duplicates_tie_so_the_witness_is_not_strict():
    X = datasets.orthonormal(9, 2)[:, [0, 0, 1]]
    found = dg.witness(X, 3 * X[:, 0], [1, 0, 0], 1)
    assert found.holds and not found.strict
    assert dg.losses(X, found.coef, [0.5, 1.5, 0]).prediction.value == pytest.approx(0)
    assert dg.witness(X, 3 * X[:, 0], [0, 0, 0], 4).strict


def test_an_offender_enters_even_without_noise():
    G = np.array([[1, 0, 0.6], [0, 1, 0.6], [0.6, 0.6, 1]])
    X = pd.DataFrame(datasets.orthonormal(9, 3) @ np.linalg.cholesky(G).T, columns=list("abc"))
    found = dg.irrepresentable(X, {"a": 1, "b": 1})
    assert found.margin.value == pytest.approx(-0.2) and found.worst == "c"
    assert found.offenders == pytest.approx({"c": 1.2})
    assert lasso(X, X.a + X.b, 0.01)[2] > 0
    assert list(dg.witness(X, X.a + X.b, {"a": 1, "b": 1}, 0.01).intruders) == ["c"]
    assert dg.beta_min(X, {"a": 1, "b": 1}, 0.01, 0.001).min_lam.value == np.inf
    assert dg.irrepresentable(X, {"a": 1, "b": -1}).margin.value == pytest.approx(1)


def test_beta_min_on_an_orthonormal_design():
    X, T = 2 * datasets.orthonormal(100, 5), np.sqrt(2 * np.log(200) / 100)
    found = dg.beta_min(X, [1, -0.3, 0, 0, 0], lam=1, sigma=1)
    assert found.level.value == pytest.approx(1 / 4 + T / 2)
    assert found.min_lam.value == pytest.approx(2 * T)
    assert found.too_small == ["x1"] and found.probability.value == 0
    scaled = dg.beta_min(X, [1, -0.3, 0, 0, 0], lam=0.5, sigma=1, standardize=True)
    assert scaled.levels == pytest.approx(found.levels)


def test_beta_min_keeps_its_promise():
    rng = np.random.default_rng(1)  # Seed 0 would repeat the columns of X as noise.
    X, signs = datasets.independent(200, 30), np.r_[1, -1, np.zeros(28)]
    lam = 1.001 * dg.beta_min(X, signs, 1, 1, alpha=0.2).min_lam.value
    truth = 1.001 * dg.beta_min(X, signs, lam, 1, alpha=0.2).level.value * signs
    assert dg.beta_min(X, truth, lam, 1, alpha=0.2).probability.value == 0.8
    fits = [lasso(X, rng.normal(X @ truth), lam) for _ in range(100)]
    assert np.mean([np.array_equal(np.sign(coef), signs) for coef in fits]) >= 0.8


def test_a_weak_signal_is_missed():
    X, truth = datasets.orthonormal(9, 3), np.array([0.5, 0, 0])
    coef = lasso(X, X @ truth, 1)
    assert dg.losses(X, coef, truth).prediction.value == pytest.approx(1 / 4)
    assert dg.selection_errors(coef, truth).false_negatives.tolist() == [0]
    assert dg.witness(X, X @ truth, truth, 1).wrong_signs == ["x0"]


def test_score_bound_and_sample_size():
    assert 2 * dg.score_bound(200, 10_000) == pytest.approx(0.71831, abs=5e-6)
    rows = dg.sample_size(5, 1000, 2.0, 0.1, compatibility=0.5)
    assert rows.value == np.ceil(18 * 4 * 5 * np.log(40_000) / 0.05)
    assert dg.sample_size(1, 10, 1, 1, method="dantzig").value == np.ceil(32 * np.log(400))
    assert dg.sample_size(5, 1000, 2.0, 0.1, dg.Figure.between("phi²", 0.5, 0.9)) == rows
    assert dg.sample_size(5, 1000, 2.0, 0.1, compatibility=0).value == np.inf


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seeds, st.floats(0, 0.99), st.floats(0.05, 2))
def test_the_elastic_net_groups(seed, rho, l2):
    X = datasets.block_correlated(30, 6, rho, 3, seed)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = np.random.default_rng(seed + 1).normal(2 * X[:, 0] - X[:, 1])
    b = sp.Model(sp.SquaredLoss() + sp.ElasticNet(0.1, l2)).fit(X, y, tol=1e-10).coef
    tight, loose = (dg.grouping_bound(X, y, [0, 1], l2, coef).value for coef in (b, None))
    assert abs(b[0] - b[1]) <= tight <= loose * (1 + 1e-12)
    assert loose == pytest.approx(np.sqrt(2 * (1 - X[:, 0] @ X[:, 1] / 30)) * y.std() / l2)


def test_the_oracle_is_least_squares():
    data = datasets.make_regression(50, 80, 4)
    oracle = dg.oracle_estimator(data.X + 3, data.y, data.support, standardize=True)
    reference = LinearRegression().fit(data.X[:, data.support] + 3, data.y)
    assert_allclose(oracle.coef[data.support], reference.coef_)
    assert oracle.intercept == pytest.approx(reference.intercept_)
    assert oracle.expected_error(2).value == pytest.approx(4 * 4 / 50)


@pytest.mark.parametrize(("penalty", "shape"), [(sp.SCAD, 3.7), (sp.MCP, 3)])
def test_oracle_stationarity_matches_the_derivative(penalty, shape):
    data = datasets.make_regression(100, 30, 3, sigma=0.3)
    oracle = dg.oracle_estimator(data.X, data.y, data.support)
    score = data.X.T @ (data.y - oracle.intercept - data.X @ oracle.coef) / 100
    verdicts, (low, high) = set(), oracle.lam_range(penalty(1))
    for lam in np.geomspace(0.01, 1, 40):
        size = np.abs(oracle.coef[data.support])
        slope = np.clip((shape * lam - size) / (shape - (penalty is sp.SCAD)), 0, lam)
        balanced = np.allclose(np.abs(score[data.support]), slope)
        found = oracle.stationarity(penalty(lam))
        assert found.ok == (balanced and np.abs(score).max() <= lam) == (low <= lam <= high)
        assert found.local_minimum or not found.ok
        blamed = {int(name[1:]) for name in found.violations()["name"]}
        verdicts.add((bool(blamed & set(data.support)), bool(blamed - set(data.support))))
    assert verdicts == {(False, True), (False, False), (True, False)}
    assert oracle.lam_range(penalty(1, 100)) is None
    assert oracle.lam_range(2 * penalty(1)) == pytest.approx((low / 2, high))
    fit = sp.Model(sp.SquaredLoss() + penalty((low + high) / 2)).fit(data.X, data.y)
    assert_allclose(fit.coef, oracle.coef, atol=1e-6)


def test_approximate_sparsity():
    coef = 1 / np.arange(1, 1001) ** 2
    assert dg.effective_support(coef, 0.02).size == 7
    assert dg.lq_radius(coef, 1).value == pytest.approx(np.pi**2 / 6, abs=1e-3)
    assert dg.lq_radius([0, 4, -9], 0.5).value == 5 and dg.lq_radius([0, 4, -9], 0).value == 2
    assert dg.best_approximation(coef, 10).l2_error.value ** 2 <= 10.0**-3 / 3
    found = dg.best_approximation([3, -7, 4, 5], 2)
    assert found.coef.tolist() == [0, -7, 0, 5]
    assert (found.l1_error.value, found.l2_error.value) == (7, 5)


def test_selection_errors():
    found = dg.selection_errors([1, -1, 0, 2, 0], [1, 1, 1, 0, 0])
    lists = found.false_positives, found.false_negatives, found.wrong_signs
    assert [columns.tolist() for columns in lists] == [[3], [2], [1]]
    assert (found.false_discovery_proportion, found.power) == pytest.approx((1 / 3, 2 / 3))
    assert found.threshold_range is None and not found.support_recovered


@given(st.lists(st.floats(-0.1, 0.1), min_size=4, max_size=4))
def test_twice_the_largest_error_is_a_safe_threshold(error):
    truth = np.array([0.31, -0.31, 0, 0])
    found = dg.selection_errors(truth + error, truth, threshold=0.2)
    assert found.signs_recovered and found.threshold_range[0] <= 0.2 < found.threshold_range[1]


def named_fit(**options):
    data = datasets.make_regression(60, 6, 2, "autoregressive", 0.3, 0.2, random_state=0)
    X = pd.DataFrame(data.X, columns=list("abcdef"))
    return X, sp.Model(sp.SquaredLoss() + sp.L1(0.1)).fit(X, data.y, **options)


@pytest.mark.parametrize("stage", [lambda fit: fit, lambda fit: sp.threshold(fit, 0)])
def test_a_named_fit_is_matched_by_name(stage):
    X, fit = named_fit()
    shuffled, series = X[list("cfadbe")], pd.Series(fit.coef, fit.names)
    fit, margin = stage(fit), dg.irrepresentable(X.to_numpy(), series.to_numpy()).margin.value
    assert dg.irrepresentable(shuffled, fit).margin.value == pytest.approx(margin)
    assert dg.irrepresentable(X.to_numpy(), fit).margin.value == pytest.approx(margin)
    assert dg.losses(shuffled, fit, series).l1.value == 0
    with pytest.raises(ValueError, match="only one side has 'a', 'z'"):
        dg.irrepresentable(X.rename(columns={"a": "z"}), fit)


def test_selection_errors_match_names():
    _, fit = named_fit()
    series = pd.Series(fit.coef, fit.names)
    shuffled = series[list("cfadbe")]
    assert not dg.selection_errors(fit, shuffled.to_numpy()).support_recovered
    for pair in ((fit, shuffled), (shuffled, fit), (shuffled, series), (fit, dict(shuffled))):
        assert dg.selection_errors(*pair).signs_recovered
    first, *rest = fit.support
    found = dg.selection_errors(fit, {fit.names[j]: fit.coef[j] for j in rest})
    assert found.false_positives.tolist() == [first]


def test_a_weighted_fit_on_unweighted_rows_is_pointed_out(recwarn):
    weights = 1 + np.arange(60) % 3
    X, fit = named_fit(sample_weight=weights)
    dg.irrepresentable(X, fit, sample_weight=weights)
    dg.irrepresentable(X, fit.coef)
    assert not recwarn
    for stage in (fit, sp.threshold(fit, 0)):
        with pytest.warns(UserWarning, match="weighted fit"):
            dg.irrepresentable(X, stage)
