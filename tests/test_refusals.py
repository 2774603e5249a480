"""Inputs that could be misread are refused by name, and what is chosen for the user is feasible."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV

import spreg as sp

SQUARED, R = sp.SquaredLoss(), sp.Param("r")
LASSO = sp.Model(SQUARED + sp.L1(0.1))
rng = np.random.default_rng(0)
X = rng.normal(size=(60, 5))
y = X @ [1, -0.5, 0.2, 0, 0] + rng.normal(size=60)
TABLE = pd.DataFrame(X, columns=list("abcde"))


@pytest.fixture
def da():
    return pytest.importorskip("dask.array")


@pytest.mark.parametrize(
    ("penalty", "limits", "bounds"),
    [
        (sp.L1(1), [sp.NonNegative()], [(0, None)] * 5),
        (sp.L1(1), [sp.Box(-0.3, 0.3)], [(-0.3, 0.3)] * 5),
        (sp.L1(1, [1, np.inf, 1, 1, 1]), [], [(None, None), (0, 0), *[(None, None)] * 3]),
    ],
)
def test_a_tube_grid_stops_at_the_least_feasible_width(penalty, limits, bounds):
    Z = X - X.mean(axis=0)
    gram, scores, ones = Z.T @ Z / 60, Z.T @ y / 60, np.ones((5, 1))
    rows = np.block([[gram, -ones], [-gram, -ones]])
    least = linprog(np.eye(6)[5], rows, np.r_[scores, -scores], bounds=[*bounds, (0, None)]).fun
    model = sp.Model(penalty, [sp.ScoreTube(2 * R), *limits])
    values = 2 * model.path(X, y, n_values=5).values
    assert values[0] == pytest.approx(np.abs(scores).max())
    assert least <= values[-1] <= 1.01 * least


def test_a_constrained_dantzig_selector_can_be_tuned():
    model = sp.Model(sp.L1(1), [sp.ScoreTube(R), sp.NonNegative()])
    assert sp.tune(model, X, y, n_values=5, cv=3).fit.coef[0] > 0


def test_a_residual_grid_allows_for_repeated_rows_of_wide_data():
    wide = np.repeat(np.random.default_rng(1).normal(size=(6, 20)), 2, axis=0)
    least = np.sqrt(y[:12].reshape(6, 2).var(axis=1).mean())
    path = sp.Model(sp.L1(1), [sp.ResidualBall(R)]).path(wide, y[:12], n_values=4)
    assert least <= path.values[-1] <= 1.01 * least


@pytest.mark.parametrize("kind", [sp.LinearEq, sp.LinearIneq])
def test_the_rows_of_a_linear_constraint_must_share_an_index(kind):
    A = pd.DataFrame({"a": [1, 0], "b": [0, 1]}, index=["p", "q"])
    b = pd.Series({"q": -2.0, "p": -1.0})
    with pytest.raises(ValueError, match="indexes of A and b differ"):
        sp.Model(SQUARED, [kind(A, b)]).fit(TABLE, y)
    assert_allclose(sp.Model(SQUARED, [kind(A, b.loc[A.index])]).fit(TABLE, y).coef[:2], [-1, -2])


@pytest.mark.parametrize("formula", ["a ~ a + b", "a ~ b + a:c", "np.exp(a) ~ b + np.exp(a)"])
def test_the_response_is_no_predictor(formula):
    with pytest.raises(ValueError, match="response among the predictors"):
        LASSO.fit(TABLE, formula)


def test_a_change_may_be_regressed_on_its_baseline():
    assert list(LASSO.fit(TABLE, "I(a - b) ~ b").names) == ["b"]


def test_certify_takes_a_fit_by_name():
    fit, reverse = LASSO.fit(TABLE, y), TABLE.iloc[:, ::-1]
    assert LASSO.certify(reverse, y, fit).ok
    assert LASSO.certify(X, y, fit).ok
    assert not LASSO.certify(reverse.to_numpy(), y, fit).ok
    assert not LASSO.certify(TABLE, y + 1, fit).ok
    with pytest.raises(ValueError, match="no column 'a'"):
        LASSO.certify(TABLE.drop(columns="a"), y, fit)


@pytest.mark.parametrize("intercept", [True, False])
def test_long_doubles_on_disk(tmp_path, intercept):
    wide = np.random.default_rng(2).normal(size=(60, 800))
    stored = np.memmap(tmp_path / "X", np.longdouble, "w+", shape=wide.shape)
    stored[:] = wide
    expected = Lasso(0.1, fit_intercept=intercept, tol=1e-12, max_iter=100_000).fit(wide, y)
    assert_allclose(LASSO.fit(stored, y, intercept).coef, expected.coef_, atol=1e-6)


def test_sparse_and_masked_chunks(da):
    lazy = da.from_array(X, chunks=(30, 3))
    with pytest.raises(TypeError, match="chunks are csr_matrix"):
        LASSO.fit(lazy.map_blocks(sparse.csr_matrix), y)
    with pytest.raises(ValueError, match="X has a masked entry"):
        LASSO.fit(da.ma.masked_greater(lazy, 2), y)
    with pytest.raises(ValueError, match="y has a masked entry"):
        LASSO.fit(lazy, da.ma.masked_greater(da.from_array(y), 2))
    expected = Lasso(0.1, tol=1e-12).fit(X, y).coef_
    assert_allclose(LASSO.fit(da.ma.masked_greater(lazy, 99), y).coef, expected, atol=1e-8)


@pytest.mark.parametrize("loss", [SQUARED, sp.SqrtLoss()])
def test_a_dual_that_was_not_kept_says_how_to_get_it(tmp_path, loss):
    tall = np.memmap(tmp_path / "X", float, "w+", shape=(4000, 55))
    tall[:] = np.random.default_rng(3).normal(size=tall.shape)
    model, response = sp.Model(loss + sp.L1(0.1)), np.sin(tall[:, 0])
    fit = model.fit(tall, response)
    with pytest.raises(ValueError, match=r"y - fit.predict\(X\)") as error:
        fit.dual(loss)
    advised = (response - fit.predict(tall)) / (fit.sigma if "sigma" in str(error.value) else 1)
    assert_allclose(advised, model.fit(np.array(tall), response).dual(loss), atol=1e-6)


class Read(Exception):
    pass


@pytest.fixture
def huge(da):
    def block():
        raise Read

    chunks = ((2000,), (10_000,) * 100)
    return da.map_blocks(block, chunks=chunks, dtype=float, meta=np.empty((0, 0)))


@pytest.mark.parametrize(
    ("penalties", "limits", "outcome"),
    [
        (sp.Ridge(1), [sp.Box(-1, 1)], MemoryError),
        (sp.Ridge(1), [sp.LinearEq([1, 1], 0, on=[0, 1])], MemoryError),
        (sp.Ridge(1), [sp.ResidualBall(1)], MemoryError),
        (sp.L1(0), [], MemoryError),
        (sp.Fused(1), [], MemoryError),
        (sp.ElasticNet(0, 1), [], MemoryError),
        (sp.Ridge(1) + sp.L1(1, on=[0, 1]), [], MemoryError),
        (sp.Ridge(1), [sp.Box(0, 1)], Read),
        (sp.Ridge(1), [sp.NonNegative()], Read),
        (sp.Ridge(1), [sp.L1Ball(1)], Read),
        (sp.Fused(1) + sp.L1(1, on=slice(5, None)), [], Read),
        (sp.ElasticNet(1, 1), [], Read),
    ],
)
def test_only_dense_models_are_refused_before_a_pass(huge, penalties, limits, outcome):
    with pytest.raises(outcome):
        sp.Model(SQUARED + penalties, limits).fit(huge, np.arange(2000.0))


def test_an_export_is_refused_before_a_pass(huge):
    with pytest.raises(MemoryError, match="inside CVXPY"):
        LASSO.to_cvxpy(huge, np.arange(2000.0))


def test_a_grid_search_takes_zarr_through_dask(da):
    stored = pytest.importorskip("zarr").array(X)
    search = GridSearchCV(sp.Regressor(), {"lam": [0.01, 5.0]}, cv=2, error_score="raise")
    assert search.fit(da.from_zarr(stored), y).best_params_ == {"lam": 0.01}
