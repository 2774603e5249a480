"""Defaults that come from the data follow its units, and change no conclusion."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import huber

import spreg as sp

LAM, SQUARED = sp.Param("lam"), sp.SquaredLoss()
powers_of_ten = st.integers(-6, 6).map(lambda k: 10.0**k)


def contaminated(n, p, seed=0):
    """Three strong signals, noise of 1, and a twentieth of the rows 15 too high."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, 10 * X[:, :3].sum(axis=1) + rng.standard_normal(n) + 15 * (np.arange(n) % 20 == 0)


def delta(X, y, **options):
    return sp.Model(sp.HuberLoss() + sp.L1(1e9)).fit(X, y, **options).loss.delta


@pytest.mark.parametrize("shape", [(400, 5), (400, 100), (200, 1000)])
def test_hubers_delta_follows_the_noise_and_not_the_signal(shape):
    assert delta(*contaminated(*shape)) == pytest.approx(1.345, rel=0.25)


@settings(max_examples=15)
@given(powers_of_ten, powers_of_ten, st.sampled_from([5, 80]), st.integers(0, 99))
def test_hubers_delta_has_the_units_of_y_alone(of_y, of_column, p, seed):
    X, y = contaminated(60, p, seed)
    order, further = np.random.default_rng(seed).permutation(60), 1e5 * (np.arange(60) == 0)
    changed = (X * np.r_[of_column, np.ones(p - 1)])[order], of_y * (y + 7 + 100 * further)[order]
    assert delta(*changed) / of_y == pytest.approx(delta(X, y + further), rel=1e-4)


def test_hubers_default_is_that_delta_given():
    X, y = contaminated(100, 5)
    fit = sp.Model(sp.HuberLoss()).fit(X, y)
    assert_allclose(sp.Model(sp.HuberLoss(fit.loss.delta)).fit(X, y).coef, fit.coef)
    assert fit.model.certify(X, y, fit.coef, fit.intercept).ok
    assert "None" not in str(fit.summary())


@pytest.mark.parametrize("y", [np.zeros(9), np.arange(9.0), 1.0 * (np.arange(9) == 4)], ids=str)
def test_hubers_default_where_most_rows_have_no_noise(y):
    X = np.arange(9.0)[:, None]
    residuals = y - sp.Model(sp.HuberLoss()).fit(X, y).predict(X)
    assert np.median(np.abs(residuals)) < 1e-6


@settings(max_examples=10)
@given(powers_of_ten, powers_of_ten, st.booleans())
def test_the_adaptive_path_does_not_depend_on_units(of_y, of_column, standardize):
    X, y = simulated(50, 20)
    model, units = sp.Model(SQUARED + sp.AdaptiveL1(LAM)), np.r_[of_column, np.ones(19)]
    right = model.path(X, y, n_values=8, standardize=standardize).coefs.toarray()
    found = model.path(X * units, of_y * y, n_values=8, standardize=standardize).coefs.toarray()
    assert_allclose(found * units / of_y, right, atol=1e-5)


@settings(max_examples=4)
@given(powers_of_ten, powers_of_ten)
def test_stability_does_not_depend_on_units(of_y, of_column):
    X, y = simulated(60, 30)
    model, units = sp.Model(SQUARED + sp.L1(LAM)), np.r_[np.ones(29), of_column]
    right = sp.stability(model, X, y, n_subsamples=10)
    found = sp.stability(model, X * units, of_y * y, n_subsamples=10)
    assert_allclose(found.frequency, right.frequency)


def test_each_fold_fits_and_scores_with_its_own_delta():
    (X, y), folds = contaminated(90, 5), np.arange(90) % 3
    tuned = sp.tune(sp.Model(sp.HuberLoss() + sp.L1(LAM)), X, y, cv=folds, values=[0.1])
    for fold, score in enumerate(np.ravel(tuned.fold_scores)):
        held = folds == fold
        fit = sp.Model(sp.HuberLoss() + sp.L1(0.1)).fit(X[~held], y[~held])
        assert score == pytest.approx(
            huber(fit.loss.delta, (y - fit.predict(X))[held]).mean(), 1e-4
        )


def test_the_summary_points_out_penalised_columns_of_unlike_scales():
    X, y = simulated(50, 4)
    X = X * [1, 1000, 1, 0]

    def summary(penalty, **options):
        return sp.Model(SQUARED + penalty).fit(X, y, **options).summary()

    assert "The scale of 'x1'" in summary(sp.L1(0.1))
    assert "The scale of 'x1'" in summary(sp.MCP(0.1))
    assert "scale of" not in summary(sp.L1(0.1), standardize=True)
    assert "scale of" not in summary(sp.L1(0.1, on=[0, 2, 3]))
    assert "scale of" not in summary(sp.L1(0.1, [1, 1000, 1, 1]))


def test_stability_refuses_a_term_that_holds_all_the_rows():
    X, y = simulated(30, 5)
    near = sp.penalty(lambda b, X, y: cp.sum_squares(y - X @ b))(0.1, X, y)
    with pytest.raises(ValueError, match="lambda"):
        sp.stability(sp.Model(SQUARED + sp.L1(LAM) + near), X, y)
