"""Small problems whose answers are known exactly, and reweighting written out by hand."""

import numpy as np
import pytest
from helpers import tall, wide
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso

import spreg as sp

pytestmark = pytest.mark.parametrize("solver", ["auto", "clarabel"])

LASSO = sp.Model(sp.SquaredLoss() + sp.L1(1))
DANTZIG = sp.Model(sp.L1(1), [sp.ScoreTube(1)])
PAIR = [[1, 0.5], [0.5, 1]]
POINTS = [0.5, 1.5, 2.5, 3, 5]


def solve(model, G, z, solver):
    """The fit on data for which X'X/n = G and X'y/n = z."""
    root = np.linalg.cholesky(np.array(G, dtype=float))
    X, y = np.sqrt(len(z)) * root.T, np.sqrt(len(z)) * np.linalg.solve(root, z)
    return model.fit(X, y, fit_intercept=False, solver=solver)


def fork(rho):
    return np.array([[1, rho, rho], [rho, 1, 0], [rho, 0, 1]])


@pytest.mark.parametrize(
    ("model", "G", "z", "expected"),
    [
        (LASSO, np.eye(5), POINTS, [0, 0.5, 1.5, 2, 4]),
        (DANTZIG, np.eye(5), POINTS, [0, 0.5, 1.5, 2, 4]),
        (sp.Model(sp.SquaredLoss(), [sp.L1Ball(8)]), np.eye(5), POINTS, [0, 0.5, 1.5, 2, 4]),
        (sp.Model(sp.SquaredLoss() + sp.L1(0.5)), [[1]], [1], [0.5]),
        (LASSO, np.eye(2), [0.5, 0], [0, 0]),
        (LASSO, PAIR, [4, 4], [2, 2]),
        (DANTZIG, PAIR, [4, 4], [2, 2]),
        (LASSO, PAIR, [4, 3], [8 / 3, 2 / 3]),
        (sp.Model(sp.SquaredLoss() + sp.ElasticNet(1, 0.5)), PAIR, [4, 3], [1.75, 0.75]),
        (LASSO, fork(0.5), [4, 4, 3], [1, 2.5, 1.5]),
        (LASSO, fork(0.6), [4, 4, 4], [0, 3, 3]),
        (DANTZIG, fork(0.6), [4, 4, 4], [5, 0, 0]),
        (sp.Model(sp.SquaredLoss() + sp.Group(1, [0, 0], [1])), np.eye(2), [3, 4], [2.4, 3.2]),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_convex_estimators(model, G, z, expected, sign, solver):
    fit = solve(model, G, sign * np.array(z), solver)
    assert_allclose(fit.coef, sign * np.array(expected), atol=1e-9)
    assert_array_equal(fit.support, np.flatnonzero(expected))


def test_a_dantzig_selector_with_a_segment_of_solutions(solver):
    fit = solve(DANTZIG, fork(0.5), [4, 4, 3], solver)
    assert np.abs(fit.coef).sum() == pytest.approx(5)
    assert np.abs([4, 4, 3] - fork(0.5) @ fit.coef).max() <= 1 + 1e-9
    assert not fit.unique


def test_a_slack_ball_and_a_ball_of_radius_zero(solver):
    slack, point = sp.L1Ball(2), sp.L1Ball(0)
    fit = solve(sp.Model(sp.SquaredLoss(), [slack]), [[1]], [1], solver)
    assert (fit.coef[0], fit.dual(slack)) == pytest.approx((1, 0), abs=1e-9)
    fit = solve(sp.Model(sp.SquaredLoss(), [point]), [[1]], [1], solver)
    assert fit.coef[0] == 0
    assert fit.dual(point) >= 1 - 1e-9


@pytest.mark.parametrize(
    ("penalty", "curvature", "points", "expected"),
    [
        (sp.SCAD(1), 1, POINTS, [0, 0.5, 1.79412, 2.58824, 5]),
        (sp.MCP(1), 1, POINTS, [0, 0.75, 2.25, 3, 5]),
        (sp.SCAD(1), 2, [2.5], [2.22727]),
        (sp.SCAD(1), 0.5, [2.5], [0.5]),
        (sp.MCP(1), 2, [2.5], [2.4]),
        (sp.MCP(1), 0.5, [2.5], [1.5]),
        (sp.SCAD(1), 0.2, [4], [0]),
    ],
)
def test_concave_thresholding(penalty, curvature, points, expected, solver):
    G, z = curvature * np.eye(len(points)), curvature * np.array(points)
    fit = solve(sp.Model(sp.SquaredLoss() + penalty), G, z, solver)
    assert_allclose(fit.coef, expected, atol=5e-6)


def test_reweighting_can_stop_at_a_local_minimum_and_says_so(solver):
    model, X = sp.Model(sp.SquaredLoss() + sp.MCP(1)), np.sqrt([[0.2]])
    fit = model.fit(X, 4 * X[0], fit_intercept=False, solver=solver)
    # The global minimum is 1.5, at 4; from the start at zero no step leads there.
    assert (fit.coef[0], fit.objective) == pytest.approx((0, 1.6))
    assert "better points may exist" in fit.certificate.verdict
    assert model.certify(X, 4 * X[0], [4.0], fit_intercept=False).local_minimum


@pytest.mark.parametrize(
    ("penalty", "values"),
    [(sp.SCAD(1), [0.5, 1.81481, 2.35]), (sp.MCP(1), [0.45833, 1.33333, 1.5])],
)
def test_the_objective_holds_the_concave_penalty(penalty, values, solver):
    for t, value in zip([0.5, 2, 5], values, strict=True):
        fit = solve(sp.Model(sp.SquaredLoss() + penalty, [sp.Box(t, t)]), [[1]], [t], solver)
        assert fit.objective == pytest.approx(value, abs=5e-6)


def test_the_scaled_lasso_is_a_lasso_at_lam_times_sigma(solver):
    X, y = wide()
    scaled = sp.Model(sp.ScaledLoss() + sp.L1(0.3)).fit(X, y, solver=solver)
    root = sp.Model(sp.SqrtLoss() + sp.L1(0.3)).fit(X, y, solver=solver)
    assert scaled.sigma == pytest.approx(np.std(y - scaled.predict(X)))
    assert_allclose(scaled.coef, weighted_lasso(X, y, np.full(100, 0.3 * scaled.sigma)), atol=1e-7)
    assert_allclose(scaled.coef, root.coef, atol=1e-9)


def weighted_lasso(X, y, slopes):
    """By scikit-learn, on rescaled columns; a tiny slope stands in for none."""
    slopes = np.maximum(slopes, 1e-10)
    solver = Lasso(1.0, tol=1e-14, max_iter=3000)
    return solver.fit(X / slopes, y).coef_ / slopes


SLOPES = {
    sp.SCAD(0.25): lambda t: np.minimum(0.25, np.maximum(3.7 * 0.25 - t, 0) / 2.7),
    sp.MCP(0.25): lambda t: np.maximum(0.25 - t / 3, 0),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("penalty", SLOPES, ids=repr)
@pytest.mark.parametrize(("steps", "loops"), [(0, 1), (1, 2), (2, 3), (None, 40)])
def test_reweighting_matches_a_plain_loop(penalty, steps, loops, solver):
    X, y = wide()
    y = y + 0.6 * X[:, 7]
    b = np.zeros(100)
    for _ in range(loops):
        b = weighted_lasso(X, y, SLOPES[penalty](np.abs(b)))
    fit = sp.Model(sp.SquaredLoss() + penalty).fit(X, y, lla_steps=steps, solver=solver)
    assert_allclose(fit.coef, b, atol=1e-6)
    assert ("stopped early" in fit.summary()) == (steps is not None)


@pytest.mark.parametrize(
    "model",
    [
        sp.Model(sp.SquaredLoss() + sp.SCAD(0.1)),
        sp.Model(sp.SqrtLoss() + sp.MCP(0.3)),
        sp.Model(sp.HuberLoss(0.5) + sp.MCP(0.05)),
        sp.Model(sp.SquaredLoss() + sp.MCP(0.1, groups=list("abcabc"))),
        sp.Model(sp.SquaredLoss() + sp.SCAD(0.2), [sp.LinearEq(np.ones(6), 0)]),
        sp.Model(sp.SCAD(0.4), [sp.ScoreTube(0.2)]),
    ],
    ids=repr,
)
def test_the_history_never_rises(model, solver):
    fit = model.fit(*tall(), solver=solver)
    assert len(fit.history) > 1
    assert (np.diff(fit.history) <= 0).all()
    assert fit.history[-1] == pytest.approx(fit.objective, rel=1e-9)
    assert fit.certificate.kind == "stationary"
