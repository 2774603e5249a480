"""Every segment of a knots path is the Lasso's path, whatever the ties among the columns."""

import numpy as np
import pandas as pd
import pytest
from helpers import real_data
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import spreg as sp

pytestmark = pytest.mark.filterwarnings("error")
LAM = sp.Param("lam")
LASSO = sp.Model(sp.SquaredLoss() + sp.L1(LAM))


def assert_optimal_throughout(path, X, y, weights=1.0, rows=None):
    """The Lasso's optimality conditions, at each knot and at two points inside each segment."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    rows = np.ones(len(y)) / len(y) if rows is None else rows / rows.sum()
    X, y = X - rows @ X, y - rows @ y
    slack = 1e-9 * np.sqrt(rows @ X**2 * (rows @ y**2)) + 1e-14
    coefs, values = path.coefs.toarray(), path.values
    assert values[-1] == 0
    assert (np.diff(values) < 0).all()
    for share in (0.0, 0.3, 0.9, 1.0):
        b = (1 - share) * coefs[:-1] + share * coefs[1:]
        bound = ((1 - share) * values[:-1] + share * values[1:])[:, None] * weights
        scores = ((y - b @ X.T) * rows) @ X
        assert (np.abs(scores) <= bound + slack).all()
        assert ((np.abs(scores - bound * np.sign(b)) <= slack) | (b == 0)).all()
    slopes = np.diff(coefs * np.sqrt(rows @ X**2), axis=0) / np.diff(values)[:, None]
    bends = np.linalg.norm(np.diff(slopes, axis=0), axis=1)
    assert (bends > 1e-9 * np.linalg.norm(slopes[1:], axis=1)).all()


def categories(rng):
    table = pd.DataFrame(
        {f"c{i}": pd.Categorical(rng.integers(0, k, 100)) for i, k in enumerate((2, 2, 3, 4))}
    )
    return table.assign(x=rng.normal(size=100)), rng.normal(size=100)


def zeros_and_ones(rng):
    return rng.integers(0, 2, (20, 60)), rng.integers(0, 2, 20)


def gaussian(rng):
    return rng.normal(size=(20, 60)), rng.normal(size=20)


def noiseless(rng):
    X = rng.normal(size=(20, 40))
    return X, X[:, :3] @ [1.0, -1.0, 2.0]


def copies(rng):
    X = rng.integers(-1, 2, (8, 6))
    return np.hstack([X, -X, X[:, :3] + X[:, 3:], np.ones((8, 1))]), rng.integers(0, 3, 8)


def unequal(rng):
    return rng.normal(size=(50, 8)) * 10.0 ** np.arange(-4, 4), rng.normal(size=50)


DESIGNS = [categories, zeros_and_ones, gaussian, noiseless, copies, unequal]


@pytest.mark.parametrize("make", DESIGNS)
@pytest.mark.parametrize("seed", range(8))
def test_every_segment_is_optimal(make, seed):
    X, y = make(np.random.default_rng(seed))
    path = LASSO.path(X, y, "knots")
    if make is categories:
        X = pd.get_dummies(X, prefix_sep="[").rename(columns=lambda c: c + "]" * ("[" in c))
        X = X[path.names]
    assert_optimal_throughout(path, X, y)
    assert all(certificate.ok for certificate in path.certificates)


@pytest.mark.parametrize("make", [zeros_and_ones, gaussian, noiseless])
def test_a_wide_path_ends_at_the_interpolant_of_least_norm(make):
    X, y = make(np.random.default_rng(6))
    Z = X - X.mean(axis=0)
    least = linprog(np.ones(2 * Z.shape[1]), A_eq=np.hstack([Z, -Z]), b_eq=y - y.mean()).fun
    assert np.abs(LASSO.path(X, y, "knots")[-1].coef).sum() == pytest.approx(least, rel=1e-8)


def test_weights_and_collinear_unpenalised_columns():
    rng = np.random.default_rng(0)
    X, y = gaussian(rng)
    X[:, 1], X[:, 2] = -X[:, 0], 2 * X[:, 0]
    weights, rows = np.r_[0, 0, rng.uniform(0.5, 2, 58)], rng.integers(0, 4, 20)
    model = sp.Model(sp.SquaredLoss() + sp.L1(LAM, np.r_[weights[:-1], np.inf]))
    path = model.path(X, y, "knots", sample_weight=rows)
    assert not path.coefs[:, [-1]].nnz
    assert_optimal_throughout(path, X, y, np.r_[weights[:-1], 1e300], rows)


def test_tied_columns_enter_at_one_knot():
    X, y = np.eye(4), np.array([2.0, -2.0, 1.0, 0.0])
    events = LASSO.path(X, y, "knots", fit_intercept=False).events()
    assert list(events["column"]) == ["x0", "x1", "x2"]
    assert_allclose(events["lam"], [0.5, 0.5, 0.25])


def test_a_path_longer_than_one_stretch():
    X, y = real_data("riboflavin")
    rng = np.random.default_rng(0)
    for data in ((X, y), (rng.normal(size=(120, 200)), rng.normal(size=120))):
        path = LASSO.path(*data, "knots")
        assert_optimal_throughout(path, *data)
    assert len(path) > 128


@pytest.mark.parametrize(("X", "y"), [(np.eye(3), np.ones(3)), (np.ones((3, 2)), np.arange(3))])
def test_with_nothing_to_fit_the_only_knot_is_zero(X, y):
    path = LASSO.path(X, y, "knots")
    assert list(path.values) == [0]
    assert not path.coefs.nnz


def test_what_cannot_be_certified_is_refused(monkeypatch):
    X, y = gaussian(np.random.default_rng(0))
    with pytest.raises(ValueError, match="needs a Lasso"):
        sp.Model(LASSO.objective, [sp.Box(1, 1, on=[0])]).path(X, y, "knots")
    monkeypatch.setattr("spreg.solve.knots.NOISE", 0.05)
    with pytest.raises(sp.NotCertifiedError, match="Rounding hides"):
        LASSO.path(X, y, "knots")
