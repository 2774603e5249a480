"""What a report promises, read from its sentences and held against simulations on real designs."""

import re

import numpy as np
import pytest
from helpers import real_data

import spreg as sp
from spreg import diagnostics as dg

NUMBER = r"([\d.]+(?:e[-+]\d+)?)"
X = sp.datasets.independent(100, 5)
TRUTH = np.array([3.0, -2, 0, 0, 0])
y = X @ TRUTH + 0.5 * np.random.default_rng(1).standard_normal(100)


def lasso(lam):
    return sp.Model(sp.SquaredLoss() + sp.L1(lam))


def words(report, topic):
    return " ".join(report.findings[topic].sentences)


def read(text, before):
    return float(re.search(f"{before} {NUMBER}", text)[1].rstrip("."))


def bounded(report):
    names = {figure.name for figure in report.findings["Error bounds"].figures}
    said = "at most" in words(report, "Error bounds")
    assert said == ("prediction error" in names) == ("ℓ2 error" in names)
    return said


def test_signs_are_recovered_at_the_lam_and_the_size_that_are_named():
    X, y = (part.to_numpy(float) for part in real_data("prostate"))
    fit = lasso(0.15).fit(X, y, standardize=True)
    report = dg.report(fit, X, y, sigma=0.706)
    said = words(report, "Sign recovery")
    assert "Nothing is guaranteed at this fit's lam of 0.15" in said
    lam, size = read(said, "At lam ="), read(said, "exceeds")
    assert lam > report["lam needed"].value
    truth, rng = size * np.sign(fit.coef), np.random.default_rng(0)
    fits = [lasso(lam).fit(X, rng.normal(X @ truth, 0.706), standardize=True) for _ in range(100)]
    assert np.mean([dg.selection_errors(fit, truth).signs_recovered for fit in fits]) >= 0.95


def test_no_size_is_enough_at_too_small_a_lam():
    needed = dg.beta_min(X, TRUTH, 1.0, 0.5).min_lam.value
    assert dg.beta_min(X, TRUTH, 0.99 * needed, 0.5).level.value == np.inf
    assert dg.beta_min(X, TRUTH, 1.01 * needed, 0.5).guaranteed


@pytest.mark.parametrize("name", ["prostate", "diabetes"])
def test_error_bounds_hold_for_coef_in_raw_units(name):
    X = real_data(name)[0].to_numpy(float) / 1000
    truth = np.r_[5, 0, -5, np.zeros(X.shape[1] - 3)] / X.std(axis=0)
    model, rng = lasso(2.01 * dg.score_bound(*X.shape)), np.random.default_rng(0)
    for _ in range(5):
        y = rng.normal(X @ truth)
        fit = model.fit(X, y, standardize=True)
        said, error = words(dg.report(fit, X, y, sigma=1), "Error bounds"), fit.coef - truth
        assert np.linalg.norm(error) <= read(said, "ℓ2 error at most")
        assert np.var(X @ error) <= read(said, "prediction error is at most")


def test_errors_say_their_units():
    fit, small = lasso(0.5).fit(X / 1000, y, standardize=True), X / 1000
    report, error = dg.report(fit, small, y, truth=1000 * TRUTH), fit.coef - 1000 * TRUTH
    for name, scale in ("ℓ2 error", 1), ("ℓ2 error, standardised", small.std(axis=0)):
        actual = report["Against the truth", name].value
        assert actual == pytest.approx(np.linalg.norm(error * scale))
        assert actual <= report["Error bounds", name].value <= 10 * actual
    bounds = repr(dg.oracle_bounds(small, TRUTH, 0.5, standardize=True))
    assert "If the score event holds" in bounds and "ℓ2 error, standardised ≤" in bounds


@pytest.mark.parametrize(
    "known", [{}, {"sigma": 0.5}, {"truth": TRUTH}], ids=["estimate", "sigma", "truth"]
)
def test_bounds_are_given_only_where_lam_is_large_beside_the_noise(known):
    assert bounded(dg.report(lasso(0.5).fit(X, y), X, y, **known))
    assert not bounded(dg.report(lasso(0.02).fit(X, y), X, y, **known))


def test_the_noise_is_estimated_by_least_squares():
    fit = lasso(0.5).fit(X, y)
    squares = np.linalg.lstsq(np.c_[np.ones(100), X[:, fit.support]], y)[1][0]
    found = read(words(dg.report(fit, X, y), "Error bounds"), "estimates")
    assert found == pytest.approx(np.sqrt(squares / (99 - fit.support.size)), abs=5e-4)
    exact = lasso(1e-3).fit(X[:3, :2], y[:3])
    assert "pass sigma=" in words(dg.report(exact, X[:3, :2], y[:3]), "Error bounds")


def test_weights_and_twins_state_their_conditions():
    fit = lasso(0.5).fit(X, y, sample_weight=1 + np.arange(100) % 2)
    report = dg.report(fit, X, y, sigma=0.5)
    for topic in "Sign recovery", "Error bounds":
        assert "inverse to the weights" in words(report, topic)
    root = sp.Model(sp.SqrtLoss() + sp.L1(0.4)).fit(X, y)
    assert "SquaredLoss() + L1(lam)" in words(dg.report(root, X, y, sigma=0.5), "Sign recovery")


def test_a_fit_that_is_not_certified_gets_no_bounds():
    fit = lasso(0.5).fit(X, y)
    fit.certificate = lasso(0.5).certify(X, y, 2 * fit.coef)
    assert not bounded(dg.report(fit, X, y))


def test_a_fit_with_other_options_draws_a_warning():
    fit = lasso(0.5).fit(X, y, standardize=True)
    with pytest.warns(UserWarning, match="a fit with standardize=True"):
        dg.beta_min(X, fit, 0.5, 0.5)
