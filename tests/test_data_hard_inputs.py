"""Awkward data, from the call to the certified answer or to an error that names the cause."""

import copy
import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import outside, tall
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Lasso

import spreg as sp

X, y = tall()
NAMES = list("abcdef")
FRAME = pd.DataFrame(X, columns=NAMES)
SQUARED, L1 = sp.SquaredLoss(), sp.L1(0.1)
LASSO, OPEN = sp.Model(SQUARED + L1), sp.Model(SQUARED + sp.L1(sp.Param("lam")))
GROUP = sp.Model(SQUARED + sp.Group(0.1))
CALLS = {
    "fit": lambda X, y, **options: LASSO.fit(X, y, **options),
    "path": lambda X, y, **options: OPEN.path(X, y, n_values=3, **options),
    "certify": lambda X, y, **options: LASSO.certify(X, y, {}, **options),
    "to_cvxpy": lambda X, y, **options: LASSO.to_cvxpy(X, y, **options),
    "equivalence": lambda X, y, **options: sp.equivalence(LASSO, X, y, **options),
}


def check_every_call(given_X, given_y, X, y, weights=None):
    """The given forms behave as the plain arrays do in scikit-learn."""
    options = {"sample_weight": weights}
    expected = Lasso(0.1, tol=1e-13).fit(X, y, weights)
    residuals = y - expected.predict(X)
    for fit in (
        LASSO.fit(given_X, given_y, **options),
        OPEN.path(given_X, given_y, [0.5, 0.1], **options)[1],
    ):
        assert fit.certificate.ok
        assert_allclose(fit.coef, expected.coef_, atol=1e-7)
        assert_allclose(fit.predict(given_X), expected.predict(X), atol=1e-6)
        assert_allclose(fit.dual(L1), np.average(X.T * residuals, 1, weights), atol=1e-6)
    assert LASSO.certify(given_X, given_y, expected.coef_, expected.intercept_, **options).ok
    assert not LASSO.certify(given_X, given_y, 1.01 * expected.coef_, **options).ok


@pytest.mark.parametrize(
    "form", [lambda y: y[:, None], pd.DataFrame, list, pl.Series, pl.DataFrame, pa.array]
)
def test_forms_of_y(form):
    check_every_call(X, form(y), X, y)


def read_only(A):
    A = A.astype(float)
    A.flags.writeable = False
    return A


TYPES = {
    "float32": lambda A: A.astype(np.float32),
    "int8": lambda A: A.astype(np.int8),
    "bool": lambda A: A > 0,
    "fortran": lambda A: np.asfortranarray(A, float),
    "read-only": read_only,
    "strided": lambda A: np.repeat(A.astype(float), 2, axis=1)[:, ::2],
    "backwards": lambda A: A.astype(float)[::-1].copy()[::-1],
    "nullable": lambda A: pd.DataFrame(A).astype("Int64"),
    "nullable bool": lambda A: pd.DataFrame(A > 0).astype("boolean"),
    "arrow-backed": lambda A: pd.DataFrame(A).astype("float32[pyarrow]"),
}


@pytest.mark.parametrize("shape", [(40, 6), (300, 120), (12_000, 20)])
@pytest.mark.parametrize("kind", TYPES)
def test_types_and_layouts(kind, shape):
    rng = np.random.default_rng(0)
    given = TYPES[kind](rng.integers(-3, 5, shape))
    X = np.array(given, dtype=float)
    y = read_only(X[:, 0] - 2 * X[:, 1] + rng.standard_normal(len(X)))
    check_every_call(given, y, X, y)
    assert_array_equal(np.array(given, dtype=float), X)


def unsorted(A):
    backwards = sparse.csc_array(A[::-1])
    rows = len(A) - 1 - backwards.indices
    return sparse.csc_array((backwards.data, rows, backwards.indptr), A.shape)


@pytest.mark.parametrize(
    "form", [unsorted, sparse.csr_matrix, sparse.coo_array, sparse.lil_array, sparse.bsr_array]
)
def test_sparse_formats(form):
    A, weights = np.where(X > -0.5, X + 1, 0), np.arange(40) % 4
    given = form(A)
    before = copy.deepcopy(given)
    check_every_call(given, y, A, y, weights)
    assert_array_equal(given.data, before.data)


def test_sparse_data_is_never_made_dense():
    X = sparse.random_array((2000, 5000), density=2e-3, format="csr", rng=0)
    y, options = X[:, :3].sum(axis=1), {"standardize": True, "sample_weight": np.arange(2000) % 4}
    lam = OPEN.lam_max(X, y, **options) / 2
    OPEN.bind(lam=lam).fit(X, y, **options)
    tracemalloc.start()
    try:
        fit = OPEN.bind(lam=lam).fit(X, y, **options)
        assert fit.predict(X).std() > 0 and fit.model.certify(X, y, fit.coef, **options).ok
        assert tracemalloc.get_traced_memory()[1] < 8 * 2000 * 5000 / 10
    finally:
        tracemalloc.stop()


def spoilt(value, A=X):
    A = A.copy()
    A[[7, 30], [2, 0]] = value
    return A


NAN_FRAME = pd.DataFrame(spoilt(np.nan), columns=NAMES)
BIG, LONG = np.tile(X, (10, 20)), np.tile(X, (1000, 1))
KINDS = FRAME.assign(kind=pd.Categorical(list("uvwx") * 10))
BAD = {
    "two responses": (X, np.c_[y, y], None, "one column"),
    "index of y": (FRAME, pd.Series(y)[::-1], None, "indexes of X and y differ"),
    "index of weights": (FRAME, y, pd.Series(y**2)[::-1], "indexes of X and sample_weight"),
    "NaN": (NAN_FRAME, y, None, "'c' .* row 7"),
    "NA": (NAN_FRAME.astype("Float64"), y, None, "'c' .* row 7"),
    "null": (pl.from_pandas(NAN_FRAME), y, None, "'c' .* row 7"),
    "infinity": (spoilt(np.inf), y, None, "'x2' .* row 7"),
    "NaN, sparse": (sparse.csr_array(spoilt(np.nan)), y, None, "'x2' .* row 7"),
    "NaN, large": (spoilt(np.nan, BIG), np.tile(y, 10), None, "'x2' .* row 7"),
    "NaN, tall": (spoilt(np.nan, LONG), np.tile(y, 1000), None, "'x2' .* row 7"),
    "NaN of no weight": (NAN_FRAME, y, NAN_FRAME.notna().all(axis=1), "'c' .* row 7"),
    "NaN in a formula": (NAN_FRAME, "b ~ c + d", None, "'c' .* row 7"),
    "NaN from a formula": (FRAME, "a ~ log(b)", None, r"log\(b\).* row 0"),
    "NaN in y": (X, spoilt(np.nan)[:, 2], None, "y .* row 7"),
    "missing level": (KINDS.assign(kind=KINDS.kind.shift()), y, None, "'kind' .* row 0"),
    "no rows": (X[:0], y[:0], None, "empty"),
    "no columns": (FRAME[[]], y, None, "empty"),
    "repeated names": (FRAME.set_axis(list("abcdea"), axis=1), y, None, "repeated: 'a'"),
    "negative weight": (X, y, 2.0 - np.arange(40), "negative .* row 3"),
    "text": (FRAME.assign(t=[f"id{i}" for i in range(40)]), y, None, "'t' holds text.*category"),
    "identifier": (FRAME.assign(t=[f"id{i}" for i in range(40)]), "a ~ .", None, "'t' .*identif"),
    "decimal comma": (FRAME.assign(t=["1,5", "2,5"] * 20), "a ~ t", None, "'t' .*decimal=','"),
    "dates": (FRAME.assign(t=pd.date_range("2020", periods=40)), y, None, "'t' .*Convert it"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_data_is_refused_by_every_call(case):
    X, y, weights, message = BAD[case]
    for call in CALLS.values():
        with pytest.raises(ValueError, match=message):
            call(X, y, sample_weight=weights)


@pytest.mark.parametrize("form", [lambda frame: frame, pl.from_pandas, pa.table])
def test_predict_matches_by_name(form):
    for result in (GROUP.fit(form(KINDS), y), OPEN.path(form(KINDS), y, n_values=3)):
        shuffled = KINDS.iloc[:, ::-1].assign(note="text")
        assert_array_equal(result.predict(form(shuffled)), result.predict(KINDS))
        with pytest.raises(ValueError, match="no column 'f'"):
            result.predict(form(KINDS.drop(columns="f")))
        with pytest.raises(ValueError, match="level 'z'"):
            result.predict(form(KINDS.assign(kind=pd.Categorical(list("uz") * 20))))
        with pytest.raises(ValueError, match=r"'c' .* row 7"):
            result.predict(form(NAN_FRAME.assign(kind=KINDS.kind)))


@pytest.mark.parametrize(
    ("groups", "members"),
    [
        (list("abcabc"), [[0, 3], [1, 4], [2, 5]]),
        ([1] * 6, [list(range(6))]),
        ({"p": ["f", "a"], "q": list("bcde")}, [[0, 5], [1, 2, 3, 4]]),
    ],
)
def test_group_labels(groups, members):
    fit = sp.Model(SQUARED + sp.Group(0.1, groups)).fit(FRAME, y)
    scores = X.T @ (y - fit.predict(FRAME)) / 40
    for group in members:
        direction = fit.coef[group] / np.linalg.norm(fit.coef[group])
        assert_allclose(scores[group], 0.1 * np.sqrt(len(group)) * direction, atol=1e-7)


@pytest.mark.parametrize(("second", "message"), [("cde", "'f' in no group"), ("bcdef", "'b'")])
def test_groups_that_omit_or_repeat_a_column(second, message):
    with pytest.raises(ValueError, match=message):
        sp.Model(SQUARED + sp.Group(0.1, {"p": ["a", "b"], "q": list(second)})).fit(FRAME, y)


def test_a_category_enters_as_one_group():
    model = sp.Model(SQUARED + sp.Group(sp.Param("lam")))
    levels = model.path(KINDS, y + np.tile([0, 1, 2, 4], 10), n_values=20).coefs.toarray()[:, 6:]
    assert set(np.count_nonzero(levels, axis=1)) == {0, 4}


def test_names_in_terms_duals_and_violations():
    penalty, tie = sp.L1(0.1, {"a": 0, "b": np.inf}), sp.LinearEq({"c": 1, "d": -1}, 0)
    model = sp.Model(SQUARED + penalty, [tie, sp.NonNegative(on=["kind"])])
    fit = model.fit(KINDS, y)
    coef = fit.table(all=True).coef
    assert coef["b"] == 0 and coef["c"] == pytest.approx(coef["d"]) and (coef[6:] >= 0).all()
    assert fit.dual(penalty)["a"] == 0 and fit.dual(penalty)["c"] == pytest.approx(0.1)
    assert model.certify(KINDS, y, coef[::-1]).ok
    wrong = LASSO.certify(FRAME, y, LASSO.fit(FRAME, y).table().coef.drop("b"))
    assert not wrong.ok and "b" in wrong.violations().iloc[:1].to_string().split()


def test_names_stay_text():
    names = ["<b>x</b>", "$a$", "a_b", "=1+1", "{c}", "$\\oops$"]
    frame = FRAME.set_axis(names, axis=1)
    model = sp.Model(SQUARED + sp.L1(1e-3, on=names[:4]), [sp.Box(-1, 1, on=names)])
    fit = model.fit(frame, y)
    assert list(fit.table().index) == names and all(name in fit.summary() for name in names)
    shown = fit._repr_html_()
    assert "<b>" not in shown and "&lt;b&gt;x" in shown and "mathjax_ignore" in shown
    assert "<b>" not in model._repr_latex_() and r"\$a\$" in model._repr_latex_()
    # Matplotlib would fail to draw the last name, were it read as mathematics.
    figure = np.ravel(sp.plot(fit))[0].figure
    figure.canvas.draw()
    pyplot.close(figure)


SAVE = """
import copy, pickle, sys
import cvxpy as cp, numpy as np, pandas as pd, spreg as sp
from sklearn.base import clone

POWER = 2

@sp.penalty
def mine(b):
    return cp.norm1(b) + cp.sum(cp.power(b, POWER))

@sp.constraint
def total(b, value):
    return [cp.sum(b) == value]

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
X["kind"], y = pd.Categorical(list("uvw") * 10), 3 * X.a + rng.normal(size=30)
model = sp.Model(sp.SquaredLoss() + mine(sp.Param("lam")), [total(1), sp.NonNegative()])
fit = model.bind(lam=0.1).fit(X.assign(y=y), "y ~ a + center(b) + kind")
estimator = clone(sp.Regressor(model, lam=0.1)).fit(X, y)
things = X, y, model, fit, estimator, fit.predict(X), estimator.predict(X)
pickle.dump(copy.deepcopy(things), sys.stdout.buffer)
"""


def test_pickles_from_another_process_keep_their_terms():
    # The user's terms are defined in that process's __main__, which this one cannot import.
    saved = subprocess.run([sys.executable, "-c", SAVE], capture_output=True, check=True).stdout
    X, y, model, fit, estimator, fitted, estimated = pd.read_pickle(io.BytesIO(saved))
    assert_array_equal(fit.predict(X), fitted)
    assert_array_equal(estimator.predict(X), estimated)
    assert fit.certificate.ok and fit.dual(model.constraints[0]) > 0
    assert_allclose(estimator.fit(X, y).predict(X), estimated, atol=1e-7)
    coef = model.bind(lam=0.5).fit(X, y).coef
    assert coef.sum() == pytest.approx(1) and coef.min() >= 0


# A table as people save it: how it is written, and the arguments with which read_csv would cope.
SAVED = {
    "plain": (lambda t: t.to_csv(index=False), {}),
    "blank rows": (lambda t: "\n" + t.to_csv(index=False).replace("\n", "\n\n"), {}),
    "byte order mark": (lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"), {}),
    "semicolons": (lambda t: t.to_csv(index=False, sep=";"), {"sep": ";"}),
    "decimal commas": (
        lambda t: t.to_csv(index=False, sep=";", decimal=","),
        {"sep": ";", "decimal": ","},
    ),
    "quoted commas": (lambda t: t.to_csv(index=False, decimal=","), {"decimal": ","}),
    "spaces": (lambda t: t.to_csv(index=False).replace(",", ", "), {"skipinitialspace": True}),
    "title": (lambda t: "Births in 1986\n" + t.to_csv(index=False), {"skiprows": 1}),
    "padded title": (
        lambda t: "Births" + "," * (t.shape[1] - 1) + "\n" + t.to_csv(index=False),
        {"skiprows": 1},
    ),
    "saved index": (lambda t: t.to_csv(), {"index_col": 0}),
}
HINTS = "sep=|decimal=|stray spaces|skiprows=|index_col="


@pytest.mark.parametrize("source", ["simulated", "birthwt"])
@pytest.mark.parametrize("way", SAVED)
def test_saved_tables_give_the_same_fit_or_name_the_cause(source, way):
    table = KINDS.rename(columns={"kind": "race"}).assign(y=y).round(4)
    if source == "birthwt":
        table = pd.read_csv(outside("data", "birthwt.csv.gz"))
    save, remedy = SAVED[way]
    for response in ("y ~ .", "y"):
        types = {"race": "category"} if response == "y" else None

        def fit(loaded, response=response):
            return GROUP.fit(loaded, response, standardize=True).table().coef

        def load(types=types, **options):
            return pd.read_csv(io.StringIO(save(table)), dtype=types, **options)

        expected = fit(table.astype(types or {}))
        pd.testing.assert_series_equal(fit(load(**remedy)), expected, atol=1e-9)
        if remedy:
            with pytest.raises(ValueError, match=HINTS):
                fit(load())
