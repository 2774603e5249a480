"""`Fit.dual` has the documented sign and units, against hand-written CVXPY."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import tall
from numpy.testing import assert_allclose

import spreg as sp

X, y = tall()
X = X * [1, 2, 0.5, 3, 1, 0.7] + [0, 1, -2, 0, 3, 0]
CENTRED = X - X.mean(axis=0)
A = np.array([[1.0, 1, 1, 1, 1, 1], [1, -2, 0, 0.5, 0, 1]])
ON = [4, 0, 1]
both_scales = pytest.mark.parametrize("standardize", [False, True])
both_routes = pytest.mark.parametrize("solver", ["auto", "clarabel"])


@sp.constraint
def within(b, radius):
    return [cp.norm2(b) <= radius]


@sp.penalty
def squared_l1(b):
    return cp.square(cp.norm1(b))


def by_hand(limits, standardize, loss=True):
    """CVXPY's multipliers for `limits(coef, scale, r)` on a Lasso, or on the ℓ1 norm alone."""
    coef, scale = cp.Variable(6), X.std(axis=0) if standardize else np.ones(6)
    r = y - y.mean() - CENTRED @ coef
    objective = 0.05 * cp.norm1(cp.multiply(scale, coef)) + loss * cp.sum_squares(r) / 80
    constraints = limits(coef, scale, r)
    tight = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10}
    cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL", **tight)
    return np.array([constraint.dual_value for constraint in constraints])


CONSTRAINTS = [
    (sp.L1Ball(2), lambda b, s, r: [cp.norm1(cp.multiply(s, b)) <= 2]),
    (sp.L1Ball(1, on=ON), lambda b, s, r: [cp.norm1(cp.multiply(s, b)[ON]) <= 1]),
    (sp.LinearEq(A, [0, 1]), lambda b, s, r: [A @ b - [0, 1] == 0]),
    (sp.LinearEq([1, 2, 3], 5, on=ON), lambda b, s, r: [b[ON] @ [1, 2, 3] - 5 == 0]),
    (sp.LinearIneq(A, [9, 1]), lambda b, s, r: [A @ b <= [9, 1]]),
    (sp.LinearIneq([1, 2, -3], 1, on=ON), lambda b, s, r: [b[ON] @ [1, 2, -3] <= 1]),
    (sp.Box(-0.5, 1), lambda b, s, r: [b >= -0.5, b <= 1]),
    (sp.Box([0.2, -1, -0.5], 1, on=ON), lambda b, s, r: [b[ON] >= [0.2, -1, -0.5], b[ON] <= 1]),
    (within(1.5), lambda b, s, r: [cp.norm2(b) <= 1.5]),
    (within(1.0, on=ON), lambda b, s, r: [cp.norm2(b[ON]) <= 1]),
]


@both_routes
@both_scales
@pytest.mark.parametrize(("term", "limits"), CONSTRAINTS, ids=[repr(c) for c, _ in CONSTRAINTS])
def test_multipliers_of_constraints(term, limits, standardize, solver):
    model = sp.Model(sp.SquaredLoss() + sp.L1(0.05), [term])
    dual = model.fit(X, y, standardize=standardize, solver=solver).dual(term)
    expected = by_hand(limits, standardize)
    assert np.abs(expected).max() > 0.01
    assert_allclose(np.ravel(dual), expected.ravel(), atol=1e-4)


@both_routes
@both_scales
@pytest.mark.parametrize("on", [None, ON])
def test_non_negativity_takes_up_the_negative_scores(on, standardize, solver):
    term = sp.NonNegative(on=on)
    fit = sp.Model(sp.SquaredLoss(), [term]).fit(X, y, standardize=standardize, solver=solver)
    scores = X.T @ (y - fit.predict(X)) / 40
    assert fit.dual(term).max() > 1
    assert_allclose(fit.dual(term), -scores[on or slice(None)], atol=1e-8)


@both_scales
@pytest.mark.parametrize("on", [None, ON])
def test_the_tube_is_signed_as_the_scores(on, standardize):
    def sides(b, scale, r):
        scores = ((CENTRED / scale).T @ r / 40)[on or slice(None)]
        return [scores <= 0.2, -scores <= 0.2]

    upper, lower = by_hand(sides, standardize, loss=False)
    tube = sp.ScoreTube(0.2, on=on)
    fit = sp.Model(sp.L1(0.05), [tube]).fit(X, y, standardize=standardize)
    assert_allclose(fit.dual(tube), upper - lower, atol=1e-6)


@both_scales
def test_the_residual_ball(standardize):
    ball = sp.ResidualBall(0.8)
    expected = by_hand(lambda b, s, r: [cp.norm2(r) / np.sqrt(40) <= 0.8], standardize, loss=False)
    fit = sp.Model(sp.L1(0.05), [ball]).fit(X, y, standardize=standardize)
    assert fit.dual(ball) == pytest.approx(expected[0], rel=1e-4)


@both_routes
@both_scales
@pytest.mark.parametrize(
    "penalty",
    [
        sp.L1(0.2),
        sp.L1(0.2, [0, 1, 2, 1, 1, 3]),
        sp.L1(0.2, on=ON),
        3 * sp.Ridge(0.2, on=ON),
        sp.ElasticNet(0.2, 0.3),
        sp.Group(0.3, list("aabccb")),
        sp.SparseGroup(0.3, list("aabccb")),
        sp.SCAD(0.4),
        sp.MCP(0.4, groups=list("aabccb")),
        sp.Fused(0.2),
        sp.GeneralizedL1(0.2, A),
        sp.Slope(0.1),
        squared_l1(0.05),
    ],
    ids=repr,
)
def test_a_lone_penalty_balances_the_scores(penalty, standardize, solver):
    fit = sp.Model(sp.SquaredLoss() + penalty).fit(X, y, standardize=standardize, solver=solver)
    scores = CENTRED.T @ (y - fit.predict(X)) / 40 / (X.std(axis=0) if standardize else 1)
    assert_allclose(fit.dual(penalty), scores, atol=1e-5)


@both_routes
def test_each_penalty_in_a_sum_gets_its_own_subgradient(solver):
    l1, ridge, group = sp.L1(0.1), sp.Ridge(0.2), sp.Group(0.2, list("aaabbb"), [1, 1])
    fit = sp.Model(sp.SquaredLoss() + l1 + ridge + group).fit(X, y, solver=solver)
    b, on = fit.coef, fit.support
    assert_allclose(fit.dual(ridge), 0.2 * b, atol=1e-9)
    assert_allclose(fit.dual(l1)[on], 0.1 * np.sign(b[on]))
    assert_allclose(fit.dual(group)[:3], 0.2 * b[:3] / np.linalg.norm(b[:3]), atol=1e-8)
    assert np.abs(fit.dual(l1)).max() <= 0.1 + 1e-9
    assert np.linalg.norm(fit.dual(group)[3:]) <= 0.2 + 1e-9
    total = fit.dual(l1) + fit.dual(ridge) + fit.dual(group)
    assert_allclose(total, X.T @ (y - fit.predict(X)) / 40, atol=1e-8)


@both_routes
@pytest.mark.parametrize(
    ("loss", "response", "expected"),
    [
        (sp.SquaredLoss(), y, lambda r: r),
        (sp.SqrtLoss(), y, lambda r: r / r.std()),
        (sp.ScaledLoss(), y, lambda r: r / r.std()),
        (sp.HuberLoss(0.3), y, lambda r: np.clip(r, -0.3, 0.3)),
        (sp.LogisticLoss(), 1.0 * (y > 0), lambda r: r),
        (sp.PoissonLoss(), np.round(np.abs(y)), lambda r: r),
    ],
    ids=["squared", "sqrt", "scaled", "huber", "logistic", "poisson"],
)
def test_the_dual_point_of_a_loss(loss, response, expected, solver):
    fit = sp.Model(loss + sp.L1(0.05)).fit(X, response, solver=solver)
    assert_allclose(fit.dual(loss), expected(response - fit.predict(X)), atol=1e-7)


def test_the_dual_point_of_the_quantile_loss():
    loss, penalty = sp.QuantileLoss(0.3), sp.L1(0.05)
    fit = sp.Model(loss + penalty).fit(X, y)
    u, r = fit.dual(loss), y - fit.predict(X)
    assert_allclose(u[r > 1e-8], 0.3)
    assert_allclose(u[r < -1e-8], -0.7)
    assert_allclose(X.T @ u / 40, fit.dual(penalty), atol=1e-8)


def test_duals_of_a_table_are_named():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    penalty, box = sp.L1(0.05), sp.Box(-0.5, 1, on=["b", "a"])
    fit = sp.Model(sp.SquaredLoss() + penalty, [box]).fit(frame, y)
    assert list(fit.dual(penalty).index) == list("abcdef")
    assert fit.dual(box).loc["lower", "b"] > 0 == fit.dual(box).loc["upper", "b"]


def test_a_term_is_found_as_written_before_binding():
    ball = sp.L1Ball(sp.Param("radius"))
    fit = sp.Model(sp.SquaredLoss(), [ball]).path(X, y, [1.0, 2.0])[1]
    assert fit.dual(ball) == pytest.approx(np.abs(X.T @ (y - fit.predict(X))).max() / 40)
    with pytest.raises(ValueError, match="not in the model"):
        fit.dual(sp.NonNegative())


def test_long_paths_keep_constraints_duals_but_no_vector_of_every_column(monkeypatch):
    rng, lam = np.random.default_rng(0), sp.Param("lam")
    X = rng.standard_normal((30, 400))
    y = X[:, :3] @ [2.0, -1.0, 1.0] + rng.standard_normal(30)
    monkeypatch.setattr("spreg.model.fitting.MOST_SCORES_KEPT", 0)
    on = np.arange(400)[::-2]
    for objective, term in [
        (sp.SquaredLoss(), sp.L1Ball(lam)),
        (sp.L1(1.0), sp.ScoreTube(lam)),
        (sp.L1(1.0), sp.ScoreTube(lam, on=on)),
    ]:
        path = sp.Model(objective, [term]).path(X, y, np.linspace(0.5, 1, 20))
        alone = path[5].model.fit(X, y)
        expected = alone.dual(alone.model.constraints[0])
        assert np.any(expected)
        np.testing.assert_allclose(path[5].dual(path[5].model.constraints[0]), expected, atol=1e-6)
        assert len(pickle.dumps(path)) < 20 * 400 * 8
    fit = sp.Model(sp.SquaredLoss() + sp.Slope(lam)).path(X, y, [0.3, 0.2])[1]
    with pytest.raises(ValueError, match="Fit that one value"):
        fit.dual(fit.model.penalties[0])
