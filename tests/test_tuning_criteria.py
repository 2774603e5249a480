"""The choices that need no refitting, and their plots."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import simulated, tall, wide
from scipy.special import comb
from sklearn.linear_model import Lasso, LassoLarsIC

import spreg as sp

LAM = sp.Param("lam")
LASSO = sp.Model(sp.SquaredLoss() + sp.L1(LAM))
VALUES = [1.0, 0.3, 0.15]


@pytest.mark.parametrize("method", ["sure", "est", "aic", "bic", "ebic"])
def test_scores_follow_their_formulas(method):
    X, y = wide()
    fits = [Lasso(value, tol=1e-12).fit(X, y) for value in VALUES]
    rss = np.array([((y - fit.predict(X)) ** 2).sum() for fit in fits])
    k = np.array([np.count_nonzero(fit.coef_) for fit in fits])
    fitted = 40 * np.log(2 * np.pi * rss / 40) + 40
    expected = {
        "sure": rss / 40 + 0.5 * (k + 1) / 40 - 0.25,
        "est": 39 * rss / (39 - k) ** 2,
        "aic": fitted + 2 * (k + 1),
        "bic": fitted + np.log(40) * (k + 1),
        "ebic": fitted + np.log(40) * (k + 1) + 2 * np.log(comb(100, k)),
    }[method]
    sigma = {"sure": 0.5, "est": 0.0}.get(method, "profile")
    tuning = sp.tune(LASSO, X, y, method, values=VALUES, sigma=sigma)
    np.testing.assert_allclose(tuning.table["score"], expected, rtol=1e-6)
    assert tuning.best == {"lam": VALUES[expected.argmin()]}


def test_bic_with_a_stated_sigma_agrees_with_scikit_learn():
    X, y = tall()
    theirs = LassoLarsIC("bic", noise_variance=0.25).fit(X, y)
    ours = sp.tune(LASSO, X, y, "bic", values=theirs.alphas_ * (1 + 1e-9), sigma=0.5)
    # scikit-learn leaves the intercept out of the degrees of freedom.
    np.testing.assert_allclose(ours.table["score"] - np.log(40), theirs.criterion_, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The lowest score")
@pytest.mark.parametrize("method", ["est", "sure"])
@pytest.mark.parametrize("seed", range(3))
def test_the_interpolating_end_is_never_chosen(method, seed):
    X, y = simulated(100, 200, seed)
    tuning = sp.tune(LASSO, X, y, method, n_values=40, min_ratio=1e-5)
    table = tuning.table
    assert table["nonzeros"].max() > 90
    assert len(tuning.fit.support) <= 75
    np.testing.assert_array_equal(table["score"].isna(), table["nonzeros"].cummax() > 75)


def test_a_minimum_at_the_cap_warns():
    with pytest.warns(UserWarning, match="cap on the degrees of freedom"):
        tuning = sp.tune(LASSO, *wide(), "aic", max_df=0.3, n_values=20)
    assert "max_df" in tuning.summary()
    with pytest.raises(ValueError, match="too near interpolation"):
        sp.tune(LASSO, *wide(), "est", values=[1e-4])


def test_tall_data_that_are_reduced_keep_their_number_of_rows():
    X, y = simulated(10_000, 20)
    tuning = sp.tune(LASSO, X, y, "est", values=[0.1])
    rss = ((y - tuning.predict(X)) ** 2).sum()
    assert tuning.table["score"][0] == pytest.approx(9999 * rss / 9996**2)


def test_theory_levels():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (200, 10_000))
    for kind, expected in {
        "lasso": 2 * 0.71831,
        "dantzig": 0.71831,
        "sqrt": 0.55 * 0.71831,
    }.items():
        level = sp.theory_lam(kind, X, sigma=2, fit_intercept=False)
        assert level == pytest.approx(expected, rel=1e-5)
    universal = sp.theory_lam("lasso", X, sigma=1, universal=True, standardize=True)
    assert universal == pytest.approx(0.21460 * np.sqrt(2), rel=1e-4)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        sp.Model(sp.SquaredLoss() + sp.L1(0.01 * LAM, weights=np.linspace(0, 2, 100))),
        sp.Model(sp.SqrtLoss() + sp.L1(LAM)),
        sp.Model(sp.L1(1), [sp.ScoreTube(LAM)]),
    ],
)
def test_theory_levels_silence_pure_noise_in_any_units(model, standardize):
    X = wide()[0] * np.geomspace(1e-2, 1e3, 100)
    y = 3 * np.random.default_rng(1).standard_normal(40)
    tuning = sp.tune(model, X, y, "theory", sigma=3, standardize=standardize)
    assert not tuning.fit.coef[1:].any()
    assert len(tuning.table) == 1
    if model.loss is None or model.loss.degree == 1:
        assert tuning.best["lam"] < 20 * model.lam_max(X, y, standardize=standardize)


def test_theory_scales_with_the_units_and_estimates_sigma():
    X, y = wide()
    level = sp.theory_lam(LASSO, X, y)
    assert sp.theory_lam(LASSO, 10 * X, 5 * y) == pytest.approx(50 * level)
    assert sp.theory_lam(LASSO, pd.DataFrame(X), sigma=sp.noise(X, y)) == pytest.approx(level)
    with pytest.raises(ValueError, match="Pass sigma="):
        sp.theory_lam(LASSO, X)
    for penalty in (sp.Ridge(LAM), sp.L1(LAM**2), sp.AdaptiveL1(LAM)):
        with pytest.raises(ValueError, match="Theory gives a level only"):
            sp.theory_lam(sp.Model(sp.SquaredLoss() + penalty), X, y)


def test_one_plot_shows_every_choice_on_both_panels():
    X, y = tall()
    tunings = [sp.tune(LASSO, X, y, method, n_values=20) for method in ("cv", "bic", "theory")]
    chosen = {choice["lam"] for tuning in tunings for choice in tuning.choices.values()}
    axes = sp.plot(*tunings)
    for ax in axes:
        marks = {line.get_xdata()[0] for line in ax.lines if line.get_linestyle() in ("--", ":")}
        assert marks == chosen
        assert ax.get_xlim()[0] > max(chosen) > min(chosen) > ax.get_xlim()[1]
    assert "from 0 to 1" in axes[1].get_ylabel()
    np.testing.assert_allclose(sp.plot(tunings[0])[1].lines[0].get_ydata(), tunings[0].table.score)
    with pytest.raises(ValueError, match="no curve"):
        sp.plot(tunings[2])
    plt.close("all")


def test_risk_and_noise_plots():
    X, y = tall()
    risk, noise = sp.risk(LASSO, X, y, VALUES), sp.noise(X, y)
    np.testing.assert_allclose(sp.plot(risk).lines[1].get_ydata(), risk.sure)
    assert sp.plot(noise).patches[1].get_width() == noise.sigma
    plt.close("all")
