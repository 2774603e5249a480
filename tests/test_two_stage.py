import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import simulated, tall, wide
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression

import spreg as sp

LASSO = sp.Model(sp.SquaredLoss() + sp.L1(0.05))
X, Y = wide()
X = X + 3
FIT = LASSO.fit(X, Y)


def table(n=60):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((n, 2)), range(100, 100 + n), ["a", "b"])
    frame["site"] = pd.Categorical(rng.choice(list("pqr"), n))
    return frame.assign(y=frame.a + 2 * (frame.site == "r") + rng.standard_normal(n))


@given(st.floats(0, 3))
def test_threshold_keeps_what_is_larger_and_the_mean_prediction(cutoff):
    result = sp.threshold(FIT, cutoff)
    assert_allclose(result.coef, FIT.coef * (np.abs(FIT.coef) > cutoff))
    assert_allclose(result.predict(X).mean(), Y.mean())


def test_threshold_by_count_and_in_standardised_terms():
    assert len(FIT.support) > 3 and list(sp.threshold(FIT, keep=3).support) == [0, 1, 2]
    assert not sp.threshold(FIT, keep=0).coef.any()
    assert_allclose(sp.threshold(FIT, keep=500).coef, FIT.coef)
    fit = LASSO.fit(X * np.r_[1000, np.ones(99)], Y, standardize=True)
    assert list(sp.threshold(fit, 0.4).support) == [0, 1, 2]
    assert list(sp.threshold(fit, 0.4, standardized=False).support) == [1, 2]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_refit_is_weighted_least_squares(form, fit_intercept):
    weights = np.arange(40) % 4
    first = sp.threshold(LASSO.fit(form(X), Y, fit_intercept=fit_intercept), keep=6)
    result = sp.refit(first, form(X), Y, sample_weight=weights)
    columns = X[:, first.support]
    known = LinearRegression(fit_intercept=fit_intercept).fit(columns, Y, weights)
    assert_allclose(result.coef[first.support], known.coef_, rtol=1e-8)
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(form(X)), known.predict(columns))
    assert list(result.table.columns) == ["coef", "initial"]
    assert "no standard errors or p-values" in result.summary()


def test_refit_takes_columns_in_any_form():
    known = sp.refit([0, 1, 2], X, Y).coef
    stable = sp.stability(sp.Model(sp.SquaredLoss() + sp.L1(0.25)), *simulated(200, 100))
    for selection in (["x2", "x0", "x1"], np.arange(100) < 3, stable):
        assert_allclose(sp.refit(selection, X, Y).coef, known)
    for nothing in ([], np.zeros(100, bool), sp.threshold(FIT, 99)):
        assert_allclose(sp.refit(nothing, X, Y).predict(X), Y.mean())


def test_refit_measures_a_whole_category_against_its_first_level():
    frame = table()
    result = sp.refit(["a", "site"], frame, "y")
    known = sm.formula.ols("y ~ a + site", frame).fit()
    assert result.references == ("site[p]",)
    assert_allclose(result.table["coef"], known.params.iloc[[3, 1, 2]])
    first = LASSO.fit(frame, "y")
    reordered = sp.refit(first, frame[["site", "y", "b", "a"]], "y")
    assert_allclose(reordered.predict(frame), sp.refit(first, frame, "y").predict(frame))


def test_other_losses_keep_their_likelihood():
    X, signal = simulated(200, 8)
    y = (signal + 3 * np.random.default_rng(1).logistic(size=200) > 0).astype(float)
    result = sp.refit(sp.Model(sp.LogisticLoss() + sp.L1(0.05)).fit(X, y), X, y)
    known = sm.GLM(y, sm.add_constant(X[:, result.support]), sm.families.Binomial()).fit()
    assert_allclose(result.predict(X), known.fittedvalues, atol=1e-6)
    checks = sp.residuals(result, X, y)
    assert_allclose(checks.table["standardized"] * checks.scale, known.resid_pearson, atol=1e-5)
    assert_allclose(checks.table["residual"], known.resid_response, atol=1e-6)


def test_residuals():
    frame, weights = table(), np.arange(60) % 3
    fit = LASSO.fit(frame, "y ~ a", sample_weight=weights)
    result = sp.residuals(fit, frame, "y ~ a", sample_weight=weights, columns=["b", "site"])
    kept = frame[weights > 0]
    residual = kept.y - fit.intercept - fit.coef[0] * kept.a
    weighted = residual * np.sqrt(weights[weights > 0])
    assert result.table.index.equals(kept.index) and result.against.equals(kept[["b", "site"]])
    assert_allclose(result.table["residual"], residual)
    assert_allclose(result.table["standardized"], weighted / np.sqrt(np.mean(weighted**2)))
    assert_allclose(result.table["quantile"], stats.norm.ppf((weighted.rank() - 0.5) / 40))
    assert f"skewness {stats.skew(weighted, bias=False):.3g}" in result.summary()
    axes = sp.plot(result)
    assert [ax.get_xlabel() for ax in axes[3:]] == ["b", "site"]
    assert_allclose(axes[2].lines[0].get_ydata() ** 2, result.table["standardized"].abs())
    plt.close("all")


def test_residuals_against_columns_of_a_sparse_matrix():
    result = sp.residuals(FIT, sparse.csr_array(X), Y, columns=[4, 0])
    assert_allclose(result.against[["x4", "x0"]], X[:, [4, 0]])


def test_plots_show_both_stages():
    for result in (sp.threshold(FIT, keep=3), sp.refit(FIT, X, Y)):
        before, after = (line.get_xdata() for line in sp.plot(result, top=3).lines[1:])
        assert_allclose([before, after], [FIT.coef[:3], result.coef[:3]])
    assert not len(sp.plot(sp.refit([], X, Y)).get_yticks())
    plt.close("all")


def test_refusals():
    twins = np.c_[X[:, :2], X[:, 0]]
    interpolating = sp.Model(sp.SqrtLoss() + sp.L1(1e-3)).fit(X, Y)
    for message, call in {
        "either a cutoff": lambda: sp.threshold(FIT),
        "cutoff must": lambda: sp.threshold(FIT, -1),
        "no standardised": lambda: sp.threshold(FIT, 1, standardized=True),
        "Select fewer": lambda: sp.refit(range(40), X, Y),
        "not unique: 'x2'": lambda: sp.refit(range(3), twins, Y),
        "6 columns": lambda: sp.refit(FIT, *tall()),
        "interpolates": lambda: sp.residuals(interpolating, X, Y),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    for function in (sp.refit, sp.residuals):
        with pytest.raises(TypeError, match="not Model"):
            function(LASSO, X, Y)


def test_numpy_flags_serve_as_flags():
    X, y = tall()
    flags = {"fit_intercept": np.True_, "standardize": np.True_}
    fit = sp.Model(sp.SquaredLoss() + sp.L1(0.1)).fit(X, y, **flags)
    assert "standardised" in sp.threshold(fit, 0.5).summary()
    assert "intercept" in sp.refit(fit, X, y).summary()


WEIGHTS = np.arange(40) % 4 * np.linspace(0.2, 5, 40)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_weights_carry_over_through_every_stage(form, fit_intercept):
    fit = LASSO.fit(form(X), Y, sample_weight=WEIGHTS, fit_intercept=fit_intercept)
    kept = pickle.loads(pickle.dumps(sp.threshold(fit, keep=4)))
    again = form(X).iloc[:, ::-1] if form is pd.DataFrame else form(X)
    for stage in (fit, kept, sp.refit(kept, form(X), Y)):
        columns = X[:, stage.support]
        known = LinearRegression(fit_intercept=fit_intercept).fit(columns, Y, WEIGHTS)
        assert_allclose(sp.refit(stage, again, Y).predict(again), known.predict(columns), atol=1e-7)
        weighted = ((Y - stage.predict(again)) * np.sqrt(WEIGHTS))[WEIGHTS > 0]
        found = sp.residuals(stage, again, Y).table["standardized"]
        assert_allclose(found, weighted / np.sqrt(np.mean(weighted**2)))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("rows", [np.s_[::-1], np.s_[:30]])
def test_weights_are_not_put_on_other_rows(rows, fit_intercept):
    fit = LASSO.fit(X, Y, sample_weight=WEIGHTS, fit_intercept=fit_intercept)
    kept, ones = sp.threshold(fit, keep=4), np.ones(40)[rows]
    with pytest.raises(ValueError, match=r"was weighted.*sample_weight="):
        sp.refit(kept, X[rows], Y[rows])
    known = LinearRegression(fit_intercept=fit_intercept).fit(X[rows][:, kept.support], Y[rows])
    assert_allclose(
        sp.refit(kept, X[rows], Y[rows], sample_weight=ones).coef[kept.support], known.coef_
    )
    with pytest.warns(UserWarning, match="count alike"):
        assert len(sp.residuals(fit, X[rows], Y[rows]).table) == len(ones)


def test_weights_carry_over_to_a_formula_that_learns_and_to_an_empty_fit():
    frame, formula = table().assign(w=np.arange(60) % 3), "y ~ bs(a, df=4) + scale(b) + site"
    fit = LASSO.fit(frame, formula, sample_weight="w")
    stated = sp.refit(fit, frame, formula, sample_weight="w")
    assert_allclose(sp.refit(fit, frame, formula).coef, stated.coef)
    empty = sp.refit(sp.threshold(fit, keep=0), frame, formula)
    assert empty.intercept == pytest.approx(np.average(frame.y, weights=frame.w))
    assert sp.refit(empty, frame, formula).intercept == pytest.approx(empty.intercept)


def test_weights_carry_over_from_stability_and_tuning():
    X, y = simulated(200, 20)
    weights, model = 1 + np.arange(200) % 5, sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
    for first in (
        sp.stability(model.bind(lam=0.25), X, y, n_subsamples=10, sample_weight=weights),
        sp.tune(model, X, y, cv=3, values=[0.5, 0.25], sample_weight=weights),
    ):
        known = LinearRegression().fit(X[:, :3], y, weights)
        assert_allclose(sp.refit(first, X, y).coef[:3], known.coef_)


def test_a_stage_pickled_without_weights_still_serves():
    kept = sp.threshold(FIT, keep=3)
    del vars(kept)["weighting"]
    assert list(sp.refit(pickle.loads(pickle.dumps(kept)), X, Y).support) == [0, 1, 2]


def test_separable_refit_names_the_columns_and_a_remedy_that_it_can_take():
    frame = table().assign(y=lambda frame: frame.b > 0)
    fit = sp.Model(sp.LogisticLoss() + sp.L1(0.15)).fit(frame, "y ~ a + b")
    with pytest.raises(sp.UnboundedError, match=r"separable.*\('b'\).*Select fewer") as caught:
        sp.refit(fit, frame, "y ~ a + b")
    assert "Ridge" not in str(caught.value)
