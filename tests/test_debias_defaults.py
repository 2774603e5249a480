"""What `debias` chooses by itself: the method, the nodewise levels and the errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import real_data, simulated, tall, wide
from numpy.testing import assert_allclose
from scipy import sparse, stats

from spreg import debias
from spreg.datasets import make_regression


def standardised(X):
    X = np.asarray(X, float)
    return (X - X.mean(0)) / X.std(0)


def indicators(n, p, seed=0):
    """Each column marks four rows."""
    ranks = np.random.default_rng(seed).random((n, p)).argsort(axis=0)
    return 1.0 * (ranks < 4)


def covers(table, coef):
    return ((table["lower"] <= coef) & (coef <= table["upper"])).to_numpy()


@pytest.mark.parametrize("lam", [None, 0.3])
def test_ample_rows_give_least_squares_whatever_the_signal(lam):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 100))
    w = 1 + rng.random(200)
    y = X[:, :40].sum(axis=1) + rng.standard_normal(200) / np.sqrt(w)
    known = sm.WLS(y, sm.add_constant(X), w).fit()
    result = debias(X, y, lam, robust=False, sample_weight=w)
    figures = np.column_stack([known.params, known.bse, known.conf_int(), known.pvalues])
    assert_allclose(result.table.iloc[:, :5], figures[1:], rtol=1e-8)
    assert result.df == 100 and (result.t_df == known.df_resid).all()
    plain = debias(X, y, lam, robust=True, sample_weight=w).table
    assert_allclose(plain["se"], known.HC1_se[1:], rtol=1e-8)
    default = debias(X, y, lam, sample_weight=w).table
    widths = (default["upper"] - default["lower"]) / np.diff(known.conf_int()[1:]).ravel()
    assert widths.min() > 1 - 1e-8 and widths.median() <= 1.25


@pytest.mark.parametrize(("name", "signals"), [("diabetes", [4, 5]), ("diabetes64", range(20))])
def test_collinear_real_designs_carry_no_bias(name, signals):
    X = standardised(real_data(name)[0])
    y = X[:, signals] @ (-1.0) ** np.array(signals) + np.random.default_rng(0).normal(size=442)
    known = sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(debias(X, y).table["estimate"], known.params[1:], atol=1e-7)


def test_a_panel_gets_its_fixed_effects_estimate():
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(51 * 23), 23)
    frame = pd.DataFrame({"unit": pd.Categorical(unit), "year": pd.Categorical(year)})
    frame["treated"] = 1.0 * (year >= rng.integers(3, 33, 51)[unit])
    frame["y"] = frame.treated + rng.normal(size=51)[unit] + 0.2 * year + rng.normal(size=len(unit))
    known = smf.ols("y ~ treated + unit + year", frame).fit()
    row = debias(frame, "y", columns="treated").table.iloc[0]
    assert row["estimate"] == pytest.approx(known.params["treated"], rel=1e-9)
    assert row["se"] == pytest.approx(known.bse["treated"], rel=0.1)


def test_collinear_columns_leave_the_others_their_least_squares():
    X, y = tall()
    with pytest.warns(UserWarning, match="No estimate for 'x4', 'x5', 'x6'"):
        table = debias(np.column_stack([X, X[:, 4] - X[:, 5]]), y).table
    assert_allclose(table.iloc[:4, :5].astype(float), debias(X, y).table.iloc[:4, :5], rtol=1e-7)


def test_the_summary_says_what_was_done(monkeypatch):
    X, y = simulated(92, 61)
    ample, many = (str(debias(X[:, :p], y).summary()) for p in (60, 61))
    assert "rows are ample" in ample and "Lasso" not in ample and "few non-zero" not in ample
    assert "nodewise scaled Lassos" in many and "few non-zero" in many
    assert "sandwich" in ample and "Very few rows" not in ample
    assert debias(X, y, method="least_squares").method.startswith("Least squares;")
    assert "nodewise" in debias(X[:, :5], y, method="nodewise").method
    X[:, 2] = np.arange(92) == 0
    assert "Very few rows measure the noise in 'x2'" in str(debias(X[:, :5], y).summary())
    monkeypatch.setattr("spreg.inference.debiasing.MOST_COLUMNS", 4)
    assert "nodewise" in debias(X[:, :5], y).method


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("n", [60, 9000])
def test_default_errors_follow_their_documented_formulas(monkeypatch, n, form):
    monkeypatch.setattr("spreg.data.storage.BLOCK_ENTRIES", 1)
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_t(3, (n, 4)), np.arange(n) < 5])
    y, w = rng.standard_normal(n) * np.abs(X[:, 0]), np.arange(n) % 4
    result = debias(form(X), y, sample_weight=w)
    rows = (np.sqrt(w)[:, None] * np.column_stack([y, np.ones(n), X]))[w > 0]
    known = sm.OLS(rows[:, 0], rows[:, 1:]).fit()
    a, s2 = np.linalg.pinv(rows[:, 1:])[1:], known.scale
    room = 1 - known.get_influence().hat_matrix_diag
    assert room.min() > 0.1
    v = s2 + (known.resid**2 / room - s2) / room
    C = known.bse[1:] ** 2
    V = np.maximum(C, a**2 @ v)
    by_design = (C / s2) ** 2 / (a**4 @ (1 / room)) / (1 - C / (2 * V)) ** 2
    by_residuals = 3 * V**2 / (a**4 @ np.maximum(v - s2, 0) ** 2)
    t_df = np.clip(np.minimum(by_design, by_residuals), 1, known.df_resid)
    assert (V > C).any() and (V == C).any()
    assert_allclose(result.t_df, t_df, rtol=1e-7)
    upper = known.params[1:] + stats.t.ppf(0.975, t_df) * np.sqrt(V)
    assert_allclose(result.table["upper"], upper, rtol=1e-7)


def test_a_small_noisy_group_gets_about_welchs_test():
    rng = np.random.default_rng(0)
    group = np.arange(400) < 12
    y = rng.standard_normal(400) * np.where(group, 30, 1)
    result = debias(1.0 * group[:, None], y)
    welch = stats.ttest_ind(y[group], y[~group], equal_var=False)
    row = result.table.iloc[0]
    assert row["estimate"] / row["se"] == pytest.approx(welch.statistic, rel=0.05)
    assert result.t_df.iloc[0] == pytest.approx(welch.df, rel=0.2)


@pytest.mark.parametrize("noise", ["heavy", "skewed", "uneven"])
def test_pure_noise_is_seldom_significant_where_classical_errors_fail(noise):
    X, rng = indicators(80, 40), np.random.default_rng(1)
    draw = {
        "heavy": lambda: rng.standard_t(2, 80),
        "skewed": lambda: rng.lognormal(size=80),
        "uneven": lambda: rng.standard_normal(80) * (1 + 9 * X[:, 0]),
    }[noise]
    responses = [draw() for _ in range(100)]
    default, classical = (
        np.mean([bool(debias(X, y, robust=robust).significant) for y in responses])
        for robust in (None, False)
    )
    assert default <= 0.07 < classical


def test_an_outlier_on_a_rare_indicator_is_no_finding_but_a_shift_is():
    X, y = indicators(100, 150), np.random.default_rng(0).standard_normal(100)
    outlier = y + 30 * (np.arange(100) == X[:, 0].argmax())
    assert debias(X, outlier, robust=False).significant
    assert not debias(X, outlier).significant
    assert debias(X, y + 8 * X[:, 0]).significant == ["x0"]


def test_nodewise_levels_fall_until_two_thirds_of_the_rows_are_used():
    X, y = real_data("riboflavin")
    (n, p), Z = X.shape, standardised(X)
    M = debias(X, y, columns=range(20)).inverse.toarray()
    scores = np.abs(M @ Z.T @ Z) / np.linalg.norm(M @ Z.T, axis=1)[:, None]
    scores[np.arange(20), np.arange(20)] = 0
    bias_factor, used = scores.max(axis=1), np.count_nonzero(M, axis=1) - 1
    assert (bias_factor < 0.9 * stats.norm.isf(n / (3 * p))).all()
    assert ((used >= 2 * (n - 1) / 3) | np.isclose(bias_factor, 0.5 * np.sqrt(np.log(p)))).all()
    assert used.max() < n - 1


def test_the_general_fit_lowers_its_level_too(monkeypatch):
    data = make_regression(40, 300, 3, "autoregressive", 0.95)
    fast = debias(data.X, data.y, columns=[0, 50])
    assert np.diff(fast.inverse.indptr).min() > 10
    monkeypatch.setattr("spreg.solve.nodewise.MOST_ROUNDS", 1)
    assert_allclose(debias(data.X, data.y, columns=[0, 50]).table, fast.table, atol=1e-6)


def test_signals_among_riboflavins_genes_are_covered():
    X, covered = standardised(real_data("riboflavin")[0]), []
    for seed in range(50):
        rng = np.random.default_rng(seed)
        places, coef = rng.choice(X.shape[1], 3, replace=False), rng.choice([-2, 2], 3)
        y = X[:, places] @ coef + rng.standard_normal(len(X))
        covered.append(covers(debias(X, y, columns=places).table, coef))
    assert np.mean(covered) >= 0.92


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("data", [tall, wide])
def test_units_names_and_order_change_no_conclusion(data, seed):
    (X, y), rng = data(seed), np.random.default_rng(seed)
    (n, p), y = X.shape, y + rng.standard_t(3, len(y))
    before = debias(X, y)
    rows, columns, units = rng.permutation(n), rng.permutation(p), 10.0 ** rng.integers(-6, 7, p)
    frame = pd.DataFrame((X + 3) * units, columns=[f"gene {p - j}+" for j in range(p)])
    after = debias(frame.iloc[rows, columns], 7 - 1e4 * y[rows])
    table = after.table.loc[frame.columns]
    assert_allclose(table["estimate"] * units / -1e4, before.table["estimate"], atol=1e-6)
    assert_allclose(table["p_value"], before.table["p_value"], rtol=1e-4)
    assert_allclose(after.t_df[frame.columns], before.t_df, rtol=1e-4)
