"""The report on a fit and its design, and the plots of reports and predictions."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import real_data
from scipy import sparse

import spreg as sp
from spreg import datasets
from spreg import diagnostics as dg

DATA = datasets.make_regression(120, 30, 3, "autoregressive", 0.3, 0.2)
X, y = DATA.X, DATA.y


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def lasso(lam=0.2):
    return sp.Model(sp.SquaredLoss() + sp.L1(lam))


def words(report, topic):
    return " ".join(report.findings[topic].sentences)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.table(), second.table(), rtol=1e-4)


def test_figures_on_an_orthonormal_design():
    X = datasets.orthonormal(100, 5)
    y, T = 2 * X[:, 0] - X[:, 1], np.sqrt(2 * np.log(200) / 100)
    report = dg.report(lasso().fit(X, y), X, y, sigma=0.1)
    expected = {
        "selected columns": (2, "exact"),
        "coherence": (0, "exact"),
        "irrepresentable margin": (1, "exact"),
        "compatibility phi²": (1, "exact"),
        "lam needed": (0.1 * T, "upper bound"),
        "coefficient size needed": (0.2 + 0.1 * T, "upper bound"),
        "prediction error": (2.25 * 0.04 * 2, "upper bound"),
        "noise level tolerated": (0.1 / T, "lower bound"),
    }
    for name, (value, kind) in expected.items():
        assert (report[name].value, report[name].kind) == (pytest.approx(value), kind)
    assert report.table().loc[("Error bounds", "prediction error"), "kind"] == "upper bound"
    assert "condition holds" in words(report, "Sign recovery")
    assert "ℓ1 error ≤ 0.8 (upper bound)" in report.summary()
    with pytest.raises(KeyError, match="It has: selected columns"):
        report["nothing"]


def test_the_truth_adds_the_actual_errors():
    fit = lasso().fit(X, y)
    report = dg.report(fit, X, y, truth=DATA.coef)
    actual = report["Against the truth", "prediction error"].value
    assert actual == pytest.approx(np.var(X @ (fit.coef - DATA.coef)))
    assert "score event holds" in words(report, "Error bounds")
    assert actual <= report["Error bounds", "prediction error"].value
    loose = dg.report(lasso(0.01).fit(X, y), X, y, truth=DATA.coef)
    assert "score event fails" in words(loose, "Error bounds")
    assert loose["false positives"].value == loose["selected columns"].value - 3 > 0


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"fit_intercept": False}])
def test_weights_formulas_and_sparse_data_equal_repeated_rows(options):
    weights = np.arange(120) % 3
    rows = np.repeat(X, weights, axis=0), np.repeat(y, weights)
    expected = dg.report(lasso().fit(*rows, **options), *rows)["compatibility phi²"].value
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, w=weights)
    formula = "y ~ " + " + ".join(table.columns[:30])
    reports = []
    for data in (X, y), (sparse.csr_array(X), y), (table, formula), (table.drop(columns="w"), "y"):
        fit = lasso().fit(*data, sample_weight=weights, **options)
        reports.append(dg.report(fit, *data))
    fit = lasso().fit(table, "y", sample_weight="w", **options)
    reports.append(dg.report(fit, table, "y", sample_weight="w"))
    reports.append(dg.report(fit, dg.prepare(table, "y", sample_weight="w", **options)))
    assert reports[0]["compatibility phi²"].value == pytest.approx(expected)
    for report in reports[1:]:
        assert_same(report, reports[0])


def test_the_lassos_twins_get_its_figures():
    fit = lasso().fit(X, y)
    expected = dg.report(fit, X, y)["prediction error"].value
    for model in (
        sp.Model(sp.SqrtLoss() + sp.L1(0.2 / fit.sigma)),
        sp.Model(sp.SquaredLoss(), [sp.L1Ball(np.abs(fit.coef).sum())]),
        sp.Model(sp.SquaredLoss() + 2 * sp.L1(0.1)),
    ):
        found = dg.report(model.fit(X, y), X, y)["prediction error"].value
        assert found == pytest.approx(expected, rel=1e-4)
    fit = sp.Model(sp.L1(1), [sp.ScoreTube(0.2)]).fit(X, y)
    report = dg.report(fit, X, y)
    phi = dg.compatibility(X, fit.support, c=1).value
    assert report["prediction error"].value == pytest.approx(16 * 0.04 * fit.support.size / phi)
    assert "Does not apply" in words(report, "Sign recovery")


@pytest.mark.parametrize(
    "model",
    [
        sp.Model(sp.SquaredLoss()),
        sp.Model(sp.SquaredLoss() + sp.Ridge(1)),
        sp.Model(sp.SquaredLoss() + sp.MCP(0.2)),
        sp.Model(sp.SquaredLoss() + sp.L1(0.1, {"x0": 0, "x1": np.inf})),
        sp.Model(sp.SquaredLoss() + sp.L1(0.1, on=range(10))),
        sp.Model(sp.SquaredLoss() + sp.L1(0.1), [sp.NonNegative()]),
        sp.Model(sp.SquaredLoss() + sp.Group(0.1, np.arange(30) // 3)),
        sp.Model(sp.LogisticLoss() + sp.L1(0.05)),
        sp.Model(sp.QuantileLoss(0.3) + sp.L1(0.05)),
        sp.Model(sp.L1(1), [sp.ResidualBall(0.4)]),
    ],
    ids=repr,
)
def test_other_models_say_what_does_not_apply(model):
    response = (y > 0) + 0.0
    fit = model.fit(X, response)
    report = dg.report(fit, X, response)
    assert report["selected columns"].value == fit.support.size
    assert report["coherence"].value == pytest.approx(np.abs(np.corrcoef(X.T) - np.eye(30)).max())
    for topic in "Sign recovery", "Error bounds":
        assert "Does not apply" in words(report, topic) and not report.findings[topic].figures


def test_an_empty_support():
    report = dg.report(lasso(50).fit(X, y), X, y)
    assert "empty" in words(report, "Error bounds") and "is unique" in words(report, "Uniqueness")
    assert all(ax.texts for ax in sp.plot(report))
    flat = np.ones((120, 1))
    assert "constant" in words(dg.report(lasso().fit(flat, y), flat, y), "Columns")


def test_duplicates_are_named_and_names_stay_text():
    table = pd.DataFrame({"$a^$": X[:, 0], "<b>": X[:, 0], "big": 100 * X[:, 1]})
    response = 2 * X[:, 0] + X[:, 1]
    report = dg.report(lasso().fit(table, response), table, response)
    assert "not unique" in words(report, "Uniqueness")
    assert "'$a^$', '<b>'" in words(report, "Uniqueness")
    assert "standardize=True" in words(report, "Columns")
    assert report["compatibility phi²"].value == 0
    assert "<b>" not in report._repr_html_()
    sp.plot(report)[0].figure.canvas.draw()
    net = sp.Model(sp.SquaredLoss() + sp.ElasticNet(0.1, 0.1)).fit(table, response)
    report = dg.report(net, table, response)
    assert report["rank of the selected columns"].value == 2
    assert "'$a^$', '<b>', which are linearly dependent" in words(report, "Fit")
    report = dg.report(lasso().fit(table, response), table, response, truth=[1, 1, 0])
    assert "are dependent" in words(report, "Sign recovery")


def test_a_huge_design_gets_a_lower_bound_on_coherence():
    data = datasets.make_regression(400, 20_000, 2, "sparse", sigma=0.1, density=0.02)
    fit = sp.Model(sp.SquaredLoss() + sp.MCP(0.5)).fit(data.X, data.y)
    report = dg.report(fit, data.X, data.y)
    pair = report.nearest[0]
    columns = data.X[:, [int(pair.column[1:]), int(pair.other[1:])]].toarray()
    assert report["coherence"].kind == "lower bound"
    assert report["coherence"].value == pytest.approx(abs(np.corrcoef(columns.T)[0, 1]))


def test_riboflavin():
    X, y = real_data("riboflavin")
    fit = lasso(0.15).fit(X, y, standardize=True)
    report = dg.report(fit, X, y)
    Z = ((X - X.mean()) / X.std(ddof=0)).to_numpy()
    inside, outside = Z[:, fit.support], np.delete(Z, fit.support, axis=1)
    imitation = np.linalg.lstsq(inside, outside)[0].T @ np.sign(fit.coef[fit.support])
    assert report["irrepresentable margin"].value == pytest.approx(1 - np.abs(imitation).max())
    assert report["dimension of the solutions"].value == 0
    bars = sp.plot(report)[1].patches
    assert [bar.get_width() for bar in bars] == pytest.approx(-np.sort(-np.abs(imitation))[:12])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X[:, :5]}, "its columns are"),
        ({"X": X[:50], "y": y[:50]}, "it has 50 rows"),
        ({"X": X + 1}, "means of the columns"),
        ({"y": y[::-1]}, "residuals have size"),
        ({"y": None}, "y is missing"),
        ({"sample_weight": 1 + np.arange(120)}, "weights differ"),
        ({"X": dg.prepare(X, y, standardize=True), "y": None}, "other options"),
        ({"fit": lasso()}, "takes a Fit"),
        ({"sigma": -1}, "sigma must"),
    ],
)
def test_other_data_is_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dg.report(**{"fit": lasso().fit(X, y), "X": X, "y": y, **arguments})


def test_plots_of_the_state_evolution():
    prior = sp.theory.BernoulliGaussian(0.1)
    curve = sp.theory.state_evolution(0.8, 0.2, [0.8, 0.1, 0.25], prior)
    risk, sparsity = sp.plot(curve, curve[0])
    assert risk.lines[0].get_ydata() == pytest.approx([0.020964, 0.015669, 0.041385], abs=1e-6)
    assert sparsity.lines[1].get_ydata() == pytest.approx([0.046199], abs=1e-6)
    areas = [np.trapezoid(*line.get_data()[::-1]) for line in sp.plot(curve[2]).lines]
    assert areas == pytest.approx([0.21748, 1], abs=0.005)
    assert "0.783 at 0" in sp.plot(curve[2].lasso_law).lines[0].get_label()
