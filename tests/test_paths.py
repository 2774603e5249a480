"""Paths: their values, where they start, their events, and how they behave in a long run."""

import _thread
import io
import pickle
import signal
import sys

import cvxpy as cp
import numpy as np
import pytest
from helpers import simulated, tall, wide
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, lars_path

import spreg as sp
from spreg import progress

LAM, SQUARED = sp.Param("lam"), sp.SquaredLoss()
LASSO = sp.Model(SQUARED + sp.L1(LAM))
GROUPS = np.arange(60) // 4
X, y = simulated(40, 60)


@sp.penalty
def berhu(b):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 1)) / 2


# Each model, and the columns that it leaves unpenalised.
SPARSE = {
    "lasso": (LASSO, []),
    "weights": (sp.Model(SQUARED + sp.L1(LAM, np.r_[0, np.inf, np.linspace(0.5, 2, 58)])), [0]),
    "on": (sp.Model(SQUARED + sp.L1(LAM, on=range(2, 60))), [0, 1]),
    "net": (sp.Model(SQUARED + sp.ElasticNet(0.3 * LAM, 0.7 * LAM)), []),
    "multiple": (sp.Model(SQUARED + LAM * (sp.L1(2) + sp.Group(1, GROUPS))), []),
    "sqrt": (sp.Model(sp.SqrtLoss() + sp.L1(LAM)), []),
    "huber": (sp.Model(sp.HuberLoss(0.5) + sp.L1(LAM)), []),
    "group": (sp.Model(SQUARED + sp.Group(LAM, GROUPS, {0: 0})), [0, 1, 2, 3]),
    "sparse group": (sp.Model(SQUARED + sp.SparseGroup(LAM, GROUPS)), []),
    "slope": (sp.Model(SQUARED + sp.Slope(LAM)), []),
    "mcp": (sp.Model(SQUARED + sp.MCP(LAM)), []),
    "non-positive": (sp.Model(SQUARED + sp.L1(LAM), [sp.Box(upper=0)]), []),
    "sum to zero": (sp.Model(SQUARED + sp.L1(LAM), [sp.LinearEq(np.ones(60), 0)]), []),
    "tube": (sp.Model(sp.L1(1), [sp.ScoreTube(LAM)]), []),
    "residual ball": (sp.Model(sp.L1(1), [sp.ResidualBall(LAM)]), []),
    "berhu": (sp.Model(SQUARED + berhu(LAM)), []),
}


@pytest.mark.parametrize("name", SPARSE)
def test_the_grid_starts_exactly_where_the_first_column_enters(name):
    model, free = SPARSE[name]
    top = model.lam_max(X, y)
    at, below = model.path(X, y, [top, 0.999 * top])
    assert list(at.support) == free
    assert len(below.support) > len(free)


@pytest.mark.parametrize("name", [name for name in SPARSE if name != "mcp"])
def test_each_point_is_the_single_fit(name):
    model = SPARSE[name][0]
    path = model.path(X, y, n_values=4, min_ratio=0.1, standardize=True)
    assert all(certificate.ok for certificate in path.certificates)
    for i in (1, 3):
        single = model.bind(lam=path.values[i]).fit(X, y, standardize=True)
        assert path.objectives[i] == pytest.approx(single.objective, rel=1e-6)
        assert_allclose(path.predict(X)[i], single.predict(X), atol=1e-3)


def test_a_concave_path_is_stationary_throughout():
    path = SPARSE["mcp"][0].path(X, y, n_values=15, min_ratio=0.05)
    for lam, fit in zip(path.values, path, strict=True):
        scores, on = X.T @ (y - fit.predict(X)) / 40, fit.support
        slopes = np.maximum(lam - np.abs(fit.coef) / 3, 0)
        assert_allclose(scores[on], (slopes * np.sign(fit.coef))[on], atol=1e-6)
        assert (np.abs(scores) <= slopes + 1e-6).all()


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize("data", [tall, wide])
def test_values_come_back_as_given(data, solver):
    X, y = data()
    values = [0.1, 50.0, 0.0, 0.5, 0.1, 0.02]
    path = LASSO.path(X, y, values, solver=solver)
    assert_array_equal(path.values, values)
    assert path.coefs.shape == (6, X.shape[1])
    for i, lam in enumerate(values):
        single = LASSO.bind(lam=lam).fit(X, y)
        assert path[i].model == single.model
        assert_array_equal(path.coefs.toarray()[i], path[i].coef)
        assert_allclose(path.predict(X)[i], single.predict(X), atol=1e-5)


def test_a_radius_path_fills_each_ball():
    path = sp.Model(SQUARED, [sp.L1Ball(sp.Param("radius"))]).path(X, y, n_values=8)
    assert path.values[0] == 0
    assert (np.diff(path.values) > 0).all()
    assert_allclose(np.abs(path.coefs).sum(axis=1), path.values, rtol=1e-6)


def test_a_param_with_no_natural_grid_needs_values():
    model = sp.Model(SQUARED + sp.SparseGroup(0.2, GROUPS, alpha=sp.Param("alpha")))
    with pytest.raises(ValueError, match="values"):
        model.path(X, y)
    ends = model.path(X, y, [1.0, 0.0])
    assert_allclose(ends[0].coef, LASSO.bind(lam=0.2).fit(X, y).coef, atol=1e-5)
    assert_allclose(
        ends[1].coef, sp.Model(SQUARED + sp.Group(0.2, GROUPS)).fit(X, y).coef, atol=1e-3
    )


def test_knots_and_events_match_least_angle_regression():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    knots, _, coefs = lars_path(X.to_numpy(), (y - y.mean()).to_numpy(), method="lasso")
    path = LASSO.path(X, y, "knots")
    assert_allclose(path.values, knots, rtol=1e-7, atol=1e-12)
    assert_allclose(path.coefs.toarray(), coefs.T, atol=1e-5)
    events = path.events()
    assert list(events["column"][:4]) == ["bmi", "s5", "bp", "s3"]
    assert list(events.query("column == 's3'")["action"]) == ["enter", "leave", "enter"]
    assert_allclose(events["lam"], knots[:-1], rtol=1e-7)
    coarse = LASSO.path(X, y, [0.0, 0.5]).events()
    assert list(coarse.query("column == 's3'")["action"]) == ["enter", "change sign"]


def test_a_path_pickles_and_tabulates():
    path = pickle.loads(pickle.dumps(LASSO.path(X, y, n_values=5)))
    assert list(path.table()["nonzeros"]) == [len(fit.support) for fit in path]
    assert path[-1].certificate.ok
    with pytest.raises(IndexError):
        path[5]


@pytest.mark.parametrize("values", [[], [-0.1], [np.nan], [np.inf], [[0.1, 0.2], [1, 2]], "all"])
def test_bad_values_are_refused(values):
    with pytest.raises(ValueError, match=r"values|lam"):
        LASSO.path(X, y, values)


def test_a_path_needs_exactly_one_param():
    with pytest.raises(ValueError, match="free Param"):
        LASSO.bind(lam=1).path(X, y)
    with pytest.raises(ValueError, match="'lam', 'l2'"):
        sp.Model(SQUARED + sp.ElasticNet(LAM, sp.Param("l2"))).path(X, y)


@pytest.mark.parametrize(
    ("terminal", "asked", "shown"),
    [(False, None, False), (True, None, True), (True, False, False), (False, True, True)],
)
def test_progress_shows_in_terminals_and_not_in_logs(monkeypatch, terminal, asked, shown):
    LASSO.path(X, y, n_values=3)  # Any notice of compilation comes here.
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.0)
    LASSO.path(X, y, n_values=3, progress=asked)
    assert bool(stream.getvalue()) == shown


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_ctrl_c_stops_a_path_and_leaves_the_model_usable(solver, request):
    # A process started in the background inherits an order to ignore Ctrl-C.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    calls = []

    class Interrupting(sp.L1):
        batched = ()

        def functions(self, scope):
            calls.append(self.lam)
            if len(calls) == 5:
                _thread.interrupt_main()
            return super().functions(scope)

    model, values = sp.Model(SQUARED + Interrupting(LAM)), np.geomspace(1, 0.1, 10)
    with pytest.raises(KeyboardInterrupt):
        model.path(X, y, values, solver=solver)
    assert len(calls) == 5
    again = model.path(X, y, values, solver=solver)
    assert_allclose(again.objectives, LASSO.path(X, y, values).objectives, rtol=1e-6)


@pytest.mark.parametrize("penalty", [sp.Fused, sp.Slope])
def test_a_coupling_penalty_may_vanish_along_the_path(penalty):
    X, y = simulated(30, 12)
    model = sp.Model(sp.SquaredLoss() + sp.L1(0.1) + penalty(sp.Param("t")))
    expected = Lasso(0.1, tol=1e-14).fit(X, y).coef_
    np.testing.assert_allclose(model.path(X, y, [0.2, 0.0, 0.1])[1].coef, expected, atol=1e-7)
