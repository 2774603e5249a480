import pickle
import tracemalloc
from statistics import NormalDist

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import real_data, reference, simulated, tall, wide
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.linear_model import Lasso
from statsmodels.stats.multitest import multipletests

import spreg as sp
from spreg import debias
from spreg.datasets import covariance, make_regression

FIGURES = ["estimate", "se", "lower", "upper", "p_value", "p_adjusted"]
LEAST_SQUARES = {"lam": 0, "nodewise_lam": 0, "adjust_df": False}


def lasso(Z, y, lam):
    return Lasso(lam, fit_intercept=False, tol=1e-14, max_iter=10**6).fit(Z, y).coef_


def scaled_lasso(Z, y, lam):
    sigma = y.std()
    for _ in range(500):
        b, last = lasso(Z, y, lam * sigma), sigma
        sigma = (y - Z @ b).std()
        if abs(sigma - last) < 1e-11:
            return b
    raise AssertionError("The alternation did not settle.")


def standardised(X, y):
    return (X - X.mean(0)) / X.std(0), y - y.mean()


def node_residual(Z, j, solve, lam):
    rest = np.delete(Z, j, axis=1)
    return Z[:, j] - rest @ solve(rest, Z[:, j], lam)


def patients(n=90):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"age": rng.normal(50, 9, n), "dose": rng.random(n)})
    frame["site"] = pd.Categorical(rng.choice(list("abc"), n))
    frame["arm"] = pd.Categorical(rng.choice(["new", "old"], n))
    return frame.assign(y=0.1 * frame.age + 2 * (frame.site == "c") + rng.standard_normal(n))


def test_matches_hdi():
    (X, y), known = real_data("eyedata"), reference("debiased_eyedata")
    table = debias(X, y, adjust_df=False, **known["params"]).table
    pairs = {"estimate": "estimate", "se": "se", "p_value": "pvalue", "p_adjusted": "pvalue_holm"}
    for ours, theirs in pairs.items():
        assert_allclose(table[ours], pd.Series(known[theirs])[table.index], rtol=1e-6)


def test_textbook_formula_beyond_one_working_set():
    X, y = simulated(30, 400)
    (Z, centred), chosen = standardised(X, y), [7, 0, 399]
    result = debias(X, y, 0.2, 0.1, 0.5, False, 0.9, columns=chosen)
    b = lasso(Z, centred, 0.2)
    for j, (name, row) in zip(chosen, result.table.iterrows(), strict=True):
        z = node_residual(Z, j, lasso, 0.1)
        estimate = (b[j] + z @ (centred - Z @ b) / (z @ Z[:, j])) / X[:, j].std()
        se = 0.5 * np.linalg.norm(z) / (z @ Z[:, j]) / X[:, j].std()
        assert name == f"x{j}"
        assert_allclose(row[FIGURES[:3]], [estimate, se, estimate - 1.6448536 * se], atol=1e-7)


def test_classical_errors_follow_their_documented_formulas():
    data = make_regression(60, 80, 3, "autoregressive", 0.8, signal=1.0 * (np.arange(80) < 3))
    (Z, y), n, p = standardised(data.X, data.y), 60, 80
    b = scaled_lasso(Z, y, 0.75 * np.sqrt(2 * np.log(p) / n))
    r, support = y - Z @ b, np.flatnonzero(b)
    gain = (n - 1) / (n - 1 - len(support))
    noise = np.sqrt(r @ r / (n - 1 - len(support)))
    level = max(0.5 * np.sqrt(np.log(p)), NormalDist().inv_cdf(1 - n / (3 * p))) / np.sqrt(n)
    table = debias(Z, y, robust=False).table
    least_squares, widened = np.linalg.pinv(Z[:, support]), 0
    for j in [*support, np.flatnonzero(b == 0)[0]]:
        z = node_residual(Z, j, scaled_lasso, level)
        z /= z @ Z[:, j]
        se = noise * np.sqrt(gain) * np.linalg.norm(z)
        if b[j]:
            outside = z - Z[:, support] @ (least_squares @ z)
            delta = noise * np.linalg.norm(least_squares[list(support).index(j)] + gain * outside)
            widened, se = widened + (delta > se), max(se, delta)
        assert_allclose(table.iloc[j][FIGURES[:2]], [b[j] + gain * z @ r, se], atol=1e-6)
    assert widened


@pytest.mark.parametrize("options", [{}, {"nodewise_lam": 0.2}, {"covariance": "identity"}])
def test_the_error_bound_is_the_largest_entry_of_the_error(options):
    X, y = wide()
    Z, result = standardised(X, y)[0], debias(X, y, **options)
    error = np.abs(result.inverse @ (Z.T @ Z / len(Z)) - np.eye(100)).max(axis=1)
    assert_allclose(result.error_bound, error, rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    "formula", ["y ~ age + dose + site + arm", "y ~ age * site", "y ~ site * arm + dose"]
)
def test_without_penalties_it_is_weighted_least_squares_with_treatment_contrasts(formula, robust):
    frame = patients()
    w = 1 + 3 * frame.dose
    table = debias(frame, formula, robust=robust, sample_weight=w, **LEAST_SQUARES).table
    known = smf.wls(formula, frame, weights=w).fit(cov_type="HC1" if robust else "nonrobust")
    names = [name.replace("T.", "") for name in known.params.index[1:]]
    assert_allclose(table["estimate"][names], known.params.iloc[1:], rtol=1e-6)
    assert_allclose(table["se"][names], known.bse.iloc[1:], rtol=1e-6)
    assert len(table) == len(names)
    assert table.loc["site[c]", "note"] == "against 'site[a]'"


def test_categories_of_a_frame():
    result = debias(patients(), "y")
    assert result.significant == ["age", "site[c]"]
    assert list(debias(patients(), "y", columns="site").table.index) == ["site[b]", "site[c]"]
    bare = debias(patients(), "y", fit_intercept=False).table.index
    assert list(bare[2:]) == ["site[a]", "site[b]", "site[c]", "arm[old]"]
    with pytest.raises(ValueError, match="reference level"):
        debias(patients(), "y", columns="site[a]")
    with pytest.raises(ValueError, match="categories"):
        debias(patients(), "y", covariance="identity")


@pytest.mark.parametrize("method", ["least_squares", "nodewise"])
def test_tall_data_are_reduced_without_changing_the_answer(method):
    X, y = simulated(20_000, 12)
    reduced, rowwise = (debias(form, y, method=method).table for form in (X, sparse.csc_array(X)))
    assert_allclose(reduced[FIGURES[:4]], rowwise[FIGURES[:4]], atol=1e-8)


def test_known_covariance():
    data, known = (
        make_regression(80, 60, 3, "autoregressive", 0.6),
        covariance(60, "autoregressive", 0.6),
    )
    result = debias(data.X, data.y, covariance=known, robust=False, fit_intercept=False)
    b, precision = result.fit.coef, np.linalg.inv(known)
    r, left = data.y - data.X @ b, 80 - np.count_nonzero(b)
    assert_allclose(result.table["estimate"], b + precision @ data.X.T @ r / left)
    assert_allclose(result.table["se"], np.linalg.norm(r) / left * np.sqrt(precision.diagonal()))
    names = [f"x{j}" for j in range(60)]
    shuffled = pd.DataFrame(known, names, names).loc[sorted(names), sorted(names)]
    by_name = debias(data.X, data.y, covariance=shuffled, robust=False, fit_intercept=False)
    assert_allclose(by_name.table, result.table)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(-8, 8), st.booleans())
def test_units_do_not_matter(seed, power, robust):
    X, y = simulated(30, 35, seed)
    units = 10.0 ** np.random.default_rng(seed).integers(-4, 5, 35)
    before = debias(X, y, robust=robust).table
    after = debias((X + 100) * units, (y + 5) * 10.0**power, robust=robust).table
    assert_allclose(after["se"] * units / 10.0**power, before["se"], rtol=1e-5)
    assert_allclose(after["p_value"], before["p_value"], atol=1e-5)


def test_sparse_columns_and_rows_of_no_weight():
    X, y = simulated(120, 300)
    X[np.abs(X) < 0.8] = 0
    weights = np.arange(120) % 4
    kept, chosen = weights > 0, range(10)
    ours = debias(sparse.csr_array(X), y, sample_weight=weights, columns=chosen, robust=True)
    dense = debias(X[kept], y[kept], sample_weight=7 * weights[kept], columns=chosen, robust=True)
    assert_allclose(ours.table, dense.table, atol=1e-7)


def test_any_number_of_jobs_and_any_choice_of_columns():
    X, y = wide()
    serial = debias(X, y)
    with joblib.parallel_config(backend="threading"):
        assert_allclose(debias(X, y, n_jobs=2).table, serial.table, rtol=1e-10)
    few = debias(X, y, columns=["x70", "x1"]).table
    assert_allclose(few[FIGURES[:5]], serial.table.loc[few.index, FIGURES[:5]], rtol=1e-8)
    assert pickle.loads(pickle.dumps(serial)).table.equals(serial.table)


@pytest.mark.parametrize("options", [{}, {"nodewise_lam": 0.2}])
def test_the_general_fit_takes_over_from_a_failed_regression(monkeypatch, options):
    X, y = wide()
    fast = debias(X, y, columns=[0, 50], **options).table
    monkeypatch.setattr("spreg.solve.nodewise.MOST_ROUNDS", 1)
    assert_allclose(debias(X, y, columns=[0, 50], **options).table, fast, atol=1e-6)


@pytest.mark.filterwarnings("ignore:No estimate")
@pytest.mark.parametrize(
    ("correction", "known"),
    [("holm", "holm"), ("bh", "fdr_bh"), ("by", "fdr_by"), ("bonferroni", "bonferroni")],
)
def test_corrections_count_the_columns_that_have_a_p_value(correction, known):
    X, y = tall()
    X[:, 4], X[:, 5] = 1.0, X[:, 3]
    table = debias(np.hstack([X, wide(1)[0][:, :9]]), y, correction=correction).table
    assert table["p_adjusted"].isna().sum() == 3
    table = table.dropna()
    assert_allclose(table["p_adjusted"], multipletests(table["p_value"], method=known)[1])
    assert debias(X, y, columns=[3], correction=correction).table["p_adjusted"].isna().all()


def test_numpy_flags_serve_as_flags():
    flags = {"robust": np.True_, "adjust_df": np.False_}
    assert debias(*tall(), **flags).method.endswith("; sandwich errors")


def test_exact_duplicates_under_least_squares_keep_the_inverse_finite():
    X = np.eye(8)[:, [0, 1, 2, 0]]
    with pytest.warns(UserWarning, match="No estimate") as caught:
        result = debias(X, np.arange(8.0), 1.0, 0, robust=True, fit_intercept=False)
    assert len(caught) == 1 and np.isfinite(result.inverse.data).all()


def test_a_duplicate_is_not_blamed_on_columns_that_rounding_brought_in():
    data = make_regression(60, 20, 3)
    with pytest.warns(UserWarning, match="No estimate"):
        table = debias(data.X[:, [*range(20), 0]], data.y, nodewise_lam=0).table
    assert table.loc["x0", "note"] == "collinear with 'x20'"


@pytest.mark.parametrize("data", [tall, wide])
@pytest.mark.parametrize("options", [{}, {"nodewise_lam": 0.05}])
def test_constant_and_duplicated_columns_are_named(data, options):
    X, y = data()
    X[:, 3], X[:, 5] = 7.0, 1 - 2 * X[:, 4]
    with pytest.warns(UserWarning, match="No estimate for 'x3', 'x4', 'x5'"):
        result = debias(X, y, **options)
    lost = result.table[result.table["estimate"].isna()]
    assert list(lost["note"]) == ["constant", "collinear with 'x5'", "collinear with 'x4'"]
    assert {"x0", "x1"} <= set(result.significant)


@pytest.mark.parametrize("method", ["least_squares", "nodewise"])
def test_a_sum_of_columns_is_named(method):
    X, y = tall()
    X[:, 5] = X[:, 3] + X[:, 4]
    with pytest.warns(UserWarning, match="'x3', 'x4', 'x5'"):
        assert debias(X, y, method=method).table.loc["x5", "note"] == "collinear with 'x3', 'x4'"


def test_one_column_is_simple_regression():
    X, y = simulated(50, 1)
    row, known = debias(X, y, robust=False).table.iloc[0], stats.linregress(X[:, 0], y)
    assert_allclose(row[FIGURES[:2]], [known.slope, known.stderr])


def test_fits_with_no_residual_are_refused():
    X, y = wide()
    for response, lam in ((y, 1e-7), (np.full(40, 3.0), None), (X[:, 0] - X[:, 1], None)):
        with pytest.raises(ValueError, match="interpolates"):
            debias(X, response, lam)
    with pytest.raises(ValueError, match="nodewise_lam must be above 0"):
        debias(X, y, nodewise_lam=0)
    with pytest.raises(ValueError, match="Least squares leaves no residual"):
        debias(X, y, method="least_squares")
    with pytest.raises(ValueError, match="interpolates"):
        debias(X[:, :5], X[:, 0] - X[:, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level"),
        ({"sigma": 0}, "sigma"),
        ({"lam": -1}, "lam"),
        ({"nodewise_lam": np.nan}, "nodewise_lam"),
        ({"correction": "fdr"}, "holm, bh"),
        ({"method": "ols"}, "auto, least_squares, nodewise"),
        ({"method": "least_squares", "nodewise_lam": 0.1}, "inverts exactly"),
        ({"sigma": 1, "robust": True}, "Leave out sigma"),
        ({"standardize": False}, "always standardises"),
        ({"columns": "x9"}, "no column 'x9'"),
        ({"covariance": np.ones((6, 6)) - 0.5 * np.eye(6)}, "positive definite"),
        ({"covariance": np.tri(6)}, "symmetric"),
        ({"covariance": "identity", "nodewise_lam": 0.1}, "Leave out nodewise_lam"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        debias(*tall(), **options)


def test_intervals_cover_correlated_signals():
    covered = []
    for seed in range(60):
        data = make_regression(100, 150, 5, "autoregressive", 0.8, random_state=seed)
        table = debias(data.X, data.y, columns=data.support).table
        covered.append((table["estimate"] - data.coef[data.support]).abs() < 1.96 * table["se"])
    assert 0.92 <= np.concatenate(covered).mean() <= 0.99


def test_summary_and_plot_keep_names_as_text():
    X, y = wide()
    result = debias(pd.DataFrame(X).add_prefix("x").rename(columns={"x0": "<b>$\\a$"}), y)
    assert "<b>$" in result.summary() and "<b>$" not in result._repr_html_()
    ax = sp.plot(result, top=5)
    ax.figure.canvas.draw()
    first = result.table["p_value"].idxmin()
    assert_allclose(ax.containers[0][0].get_xdata()[0], result.table["estimate"][first])
    assert len(ax.get_yticks()) == 5
    plt.close(ax.figure)


@pytest.mark.filterwarnings("ignore:No estimate")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("options", [{}, {"nodewise_lam": 0.02}])
def test_regressions_that_stay_sparse_agree_with_dense_ones(monkeypatch, options, fit_intercept):
    monkeypatch.setattr("spreg.solve.nodewise.WRITTEN_ENTRIES", 0)
    rng = np.random.default_rng(0)
    X = rng.random((700, 900)) * (rng.random((700, 900)) < 0.03)
    X[:, 5], X[:, 6] = X[:, 10:130].sum(axis=1), 1e4 + rng.standard_normal(700)
    y, weights = 5 * X[:, 0] + rng.standard_normal(700), np.arange(700) % 9
    options = options | {"fit_intercept": fit_intercept, "sample_weight": weights}
    found, dense = (
        debias(form, y, columns=[0, 1, 5, 6], **options).table for form in (sparse.csc_array(X), X)
    )
    assert_allclose(found[["estimate", "se"]], dense[["estimate", "se"]], rtol=1e-5)


def test_a_few_columns_of_a_sparse_matrix_take_little_memory():
    rng = np.random.default_rng(0)
    X = sparse.random_array((5000, 20_000), density=0.004, rng=rng, format="csc")
    y = X[:, :3] @ [5.0, -5.0, 5.0] + rng.standard_normal(5000)
    debias(X[:, :500], y, columns=[0])  # Loading the kernels is not part of the job.
    tracemalloc.start()
    debias(X, y, columns=[0, 1, 7])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * (X.data.nbytes + X.indices.nbytes)
