"""Penalised and constrained forms, against closed forms and hand-written CVXPY."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import tall, wide
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import spreg as sp
from spreg.functions.blocks import Blocks
from spreg.functions.groups import Groups
from spreg.terms.sublevel import Sublevel

X, y = tall()
SQUARED = sp.SquaredLoss()
GROUPS = [0, 1, 0, 1, 2, 2]
WEIGHTS = np.array([0, 2, 1, 1, 0.5, 3])
LAM_MAX = np.abs((X - X.mean(axis=0)).T @ y).max() / len(y)


@sp.penalty
def berhu(b, delta=1.0):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - delta)) / (2 * delta)


def group_norms(b):
    return np.sqrt(2) * sum(cp.norm2(b[members]) for members in ([0, 2], [1, 3], [4, 5]))


# Each penalty as a function of its strength, and its value at unit strength written by hand.
PENALTIES = {
    "l1": (sp.L1, cp.norm1),
    "some columns": (lambda lam: sp.L1(lam, on=[4, 1, 0]), lambda b: cp.norm1(b[[0, 1, 4]])),
    "multiple": (lambda lam: 2 * sp.L1(lam / 2), cp.norm1),
    "weighted": (lambda lam: sp.L1(lam, WEIGHTS), lambda b: WEIGHTS @ cp.abs(b)),
    "ridge": (sp.Ridge, lambda b: cp.sum_squares(b) / 2),
    "elastic net": (
        lambda lam: lam * sp.ElasticNet(1, 3),
        lambda b: cp.norm1(b) + 1.5 * cp.sum_squares(b),
    ),
    "group": (lambda lam: sp.Group(lam, GROUPS), group_norms),
    "sparse group": (
        lambda lam: sp.SparseGroup(lam, GROUPS, 0.25),
        lambda b: 0.75 * group_norms(b) + 0.25 * cp.norm1(b),
    ),
    "fused": (sp.Fused, cp.tv),
    "slope": (
        lambda lam: sp.Slope(lam, [2, 1, 1, 1, 1, 1]),
        lambda b: cp.norm1(b) + cp.max(cp.abs(b)),
    ),
    "user's": (berhu, lambda b: cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 1)) / 2),
}


def by_hand(written, radius):
    b, b0 = cp.Variable(6), cp.Variable()
    bound = written(b) <= radius
    problem = cp.Problem(cp.Minimize(cp.sum_squares(y - b0 - X @ b) / 80), [bound])
    problem.solve(cp.CLARABEL)
    return b.value, float(np.squeeze(bound.dual_value)), problem.value


@pytest.mark.parametrize("name", PENALTIES)
def test_both_ways_against_cvxpy(name):
    make, written = PENALTIES[name]
    there = sp.equivalence(sp.Model(SQUARED + make(0.2)), X, y)
    assert there.ok and there.active and there.lam == 0.2 and not there.twin.penalties
    assert there.radius == pytest.approx(written(cp.Constant(there.penalised.coef)).value)
    coef, multiplier, objective = by_hand(written, there.radius)
    assert_allclose(there.constrained.coef, coef, atol=2e-4)
    assert there.constrained.objective == pytest.approx(objective, rel=1e-6)
    assert multiplier == pytest.approx(0.2, rel=1e-3)
    assert_allclose(there.constrained.support, there.penalised.support)

    back = sp.equivalence(there.twin, X, y)
    assert back.ok and back.active and not back.twin.constraints
    assert back.lam == pytest.approx(0.2, rel=1e-6)
    assert back.coef_difference < 1e-6
    assert back.constrained.certificate.kind == "gap"


def test_plain_l1_pairs_with_the_l1_ball():
    there = sp.equivalence(sp.Model(SQUARED + sp.L1(0.2, on=[0, 1])), X, y)
    assert there.twin == sp.Model(SQUARED, [sp.L1Ball(there.radius, on=[0, 1])])
    back = sp.equivalence(there.twin, X, y)
    assert back.twin == sp.Model(SQUARED + sp.L1(back.lam, on=[0, 1]))


def test_one_column_in_closed_form():
    def turn(*terms):
        return sp.equivalence(sp.Model(*terms), [[1.0]], [1.0], fit_intercept=False)

    loose, closed = turn(SQUARED, sp.L1Ball(2)), turn(SQUARED, sp.L1Ball(0))
    assert (loose.lam, loose.active, loose.ok) == (0, False, True)
    assert loose.penalised.coef == pytest.approx([1]) and "no effect" in loose.summary()
    assert (closed.lam, closed.active, closed.ok) == (pytest.approx(1), True, True)
    assert turn(SQUARED + sp.L1(0.25)).radius == pytest.approx(0.75)


@pytest.mark.parametrize("name", ["l1", "weighted", "sparse group", "fused", "slope"])
def test_above_lam_max_is_radius_zero(name):
    make = PENALTIES[name][0]
    there = sp.equivalence(sp.Model(SQUARED + make(50.0)), X, y)
    back = sp.equivalence(there.twin, X, y)
    assert (there.radius, there.lam, there.ok, back.ok) == (0, 50, True, True)
    assert "every lam from" in there.summary()
    assert back.lam == pytest.approx(sp.Model(SQUARED + make(sp.Param("lam"))).lam_max(X, y), 1e-5)


def test_radius_zero_of_a_users_penalty_and_of_ridge():
    result = sp.equivalence(sp.Model(SQUARED, sp.PenaltyBall(berhu(1), 0)), X, y)
    assert result.ok and result.lam >= LAM_MAX and not result.constrained.coef.any()
    with pytest.raises(ValueError, match="No finite strength"):
        sp.equivalence(sp.Model(SQUARED, sp.PenaltyBall(sp.Ridge(1), 0)), X, y)


@pytest.mark.parametrize("name", ["l1", "elastic net", "group", "fused", "user's"])
def test_a_loose_bound_and_lam_zero_are_least_squares(name):
    make = PENALTIES[name][0]
    plain = np.linalg.lstsq(np.column_stack([X, np.ones(40)]), y)[0][:6]
    for model in (sp.Model(SQUARED, sp.PenaltyBall(make(1), 100)), sp.Model(SQUARED + make(0))):
        result = sp.equivalence(model, X, y)
        assert (result.lam, result.active, result.ok) == (0, False, True)
        assert_allclose(result.constrained.coef, plain, atol=1e-5)


def test_coefficients_that_are_not_unique():
    doubled = np.column_stack([X, X[:, 0]])
    result = sp.equivalence(sp.Model(SQUARED + sp.L1(0.2)), doubled, y)
    assert result.ok and result.fitted_difference < 1e-8 and "not unique" in result.summary()
    result = sp.equivalence(sp.Model(SQUARED, sp.L1Ball(1e3)), *wide())
    assert result.ok and not result.active and result.constrained.sigma < 1e-8


LOSSES = [
    (SQUARED, y),
    (sp.SqrtLoss(), y),
    (sp.ScaledLoss(), y),
    (sp.HuberLoss(0.5), y),
    (sp.QuantileLoss(0.3), y),
    (sp.LogisticLoss(), 1.0 * (y > 0)),
    (sp.PoissonLoss(), np.round(np.exp(y / 3))),
]


@pytest.mark.parametrize(("loss", "response"), LOSSES, ids=[loss.name for loss, _ in LOSSES])
@settings(max_examples=3)
@given(st.sampled_from(list(PENALTIES)[:-1]), st.booleans(), st.booleans(), st.integers(0, 99))
def test_any_loss_with_other_terms_weights_and_scaling(loss, response, name, scaled, others, seed):
    rng, penalty = np.random.default_rng(seed), PENALTIES[name][0](0.03)
    data = X * rng.uniform(0.3, 3, 6), response
    options = {"sample_weight": rng.integers(0, 4, 40), "standardize": scaled}
    model = sp.Model(loss + penalty)
    if others:
        model = sp.Model(loss + sp.Ridge(0.1, on=[0, 5]) + penalty, [sp.Box(-0.5, 1)])
    there = sp.equivalence(model, *data, term=penalty, **options)
    assert there.ok and there.twin.terms[:-1] == tuple(t for t in model.terms if t is not penalty)
    tighter = sp.PenaltyBall(penalty, 0.7 * there.radius)
    model = sp.Model(there.twin.objective, [*model.constraints, tighter])
    back = sp.equivalence(model, *data, term=tighter, **options)
    assert back.ok and (back.lam >= 0.03 * (1 - 1e-6) or not there.radius)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter(unit):
    X, y = wide()
    plain, scaled = (
        sp.equivalence(sp.Model(SQUARED + sp.Group(0.3 * k, np.arange(100) // 4)), X, k * y)
        for k in (1, unit)
    )
    assert scaled.ok and scaled.radius == pytest.approx(unit * plain.radius)
    assert scaled.multiplier == pytest.approx(0.3 * unit)


def test_a_wrong_twin_is_not_ok(monkeypatch):
    monkeypatch.setattr(sp.L1Ball, "multiplier", lambda self, y, *_: 1.05 * np.abs(y).max())
    result = sp.equivalence(sp.Model(SQUARED, sp.L1Ball(3)), X, y)
    assert not result.ok and "DISAGREE" in result.summary()


class Mixed(sp.Penalty):
    def __init__(self, lam):
        self.lam = lam

    def expression(self, b):
        return self.lam * cp.norm1(b) + cp.sum_squares(b)


@pytest.mark.parametrize(
    ("model", "term", "message"),
    [
        (sp.Model(SQUARED + sp.SCAD(0.1)), None, "SCAD is concave"),
        (sp.Model(SQUARED + sp.MCP(0.1), sp.L1Ball(1)), sp.L1Ball(1), "MCP is concave"),
        (sp.Model(SQUARED + sp.L1(0.1), sp.L1Ball(1)), None, "term="),
        (sp.Model(SQUARED), None, "no penalty"),
        (sp.Model(SQUARED + sp.L1(0.1), sp.NonNegative()), sp.NonNegative(), "has no twin"),
        (sp.Model(SQUARED + sp.L1(0.1)), sp.Ridge(1), "not in the model"),
        (sp.Model(sp.L1(1), sp.ScoreTube(0.1)), None, "nothing to minimise"),
        (sp.Model(SQUARED + sp.L1(sp.Param("lam"))), None, "bind"),
        (sp.Model(SQUARED + Mixed(0.1)), None, "not proportional"),
    ],
)
def test_refusals(model, term, message):
    with pytest.raises(ValueError, match=message):
        sp.equivalence(model, X, y, term)


def test_names_and_categories():
    frame = pd.DataFrame(X[:, :2], columns=["<b>", "b"]).assign(
        kind=pd.Categorical(np.digitize(X[:, 2], [-0.5, 0.5])), y=y
    )
    result = sp.equivalence(sp.Model(SQUARED + sp.Group(0.1, on=["kind", "<b>"])), frame, "y")
    assert result.ok and result.multiplier == pytest.approx(0.1)
    assert "<b>" not in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()


# Other equivalences


@pytest.mark.parametrize("data", [tall, wide])
def test_square_root_is_scaled_is_a_lasso(data):
    X, y = data()
    root = sp.Model(sp.SqrtLoss() + sp.L1(0.3)).fit(X, y)
    scaled = sp.Model(sp.ScaledLoss() + sp.L1(0.3))
    # In CVXPY the scaled model keeps sigma as a variable, so this is another formulation.
    joint = scaled.to_cvxpy(X, y)
    joint.problem.solve(cp.CLARABEL)
    assert joint.problem.value == pytest.approx(root.objective, rel=1e-6)
    assert joint.sigma.value == pytest.approx(root.sigma, rel=1e-3)
    assert_allclose(scaled.fit(X, y).coef, root.coef, atol=1e-9)
    assert sp.Model(SQUARED + sp.L1(0.3 * root.sigma)).certify(X, y, root.coef).ok


@settings(max_examples=6)
@given(st.integers(0, 99), st.floats(0.05, 1))
def test_the_lasso_lies_in_the_dantzig_tube(seed, lam):
    X, y = wide(seed)
    lasso, dantzig = sp.Model(SQUARED + sp.L1(lam)).fit(X, y), sp.Model(sp.L1(1), sp.ScoreTube(lam))
    assert np.abs(X.T @ (y - lasso.predict(X))).max() / 40 <= lam * (1 + 1e-9)
    assert dantzig.certify(X, y, lasso.coef).feasibility < 1e-9
    assert dantzig.fit(X, y).objective <= np.abs(lasso.coef).sum() * (1 + 1e-9)


# PenaltyBall


@pytest.mark.parametrize("solver", ["auto", "clarabel", "scs"])
@pytest.mark.parametrize("name", ["elastic net", "sparse group", "fused", "user's"])
def test_a_path_over_the_radius(name, solver):
    make, written = PENALTIES[name]
    ball = sp.PenaltyBall(make(1), sp.Param("t"))
    path = sp.Model(SQUARED, ball).path(X, y, [0.5, 3, 1.5], solver=solver)
    for radius, fit in zip(path.values, path, strict=True):
        _, multiplier, objective = by_hand(written, radius)
        assert fit.objective == pytest.approx(objective, rel=2e-6)
        assert fit.dual(ball) == pytest.approx(multiplier, rel=2e-3)


def test_automatic_radii_span_the_penalised_path():
    radii = sp.Model(SQUARED, sp.PenaltyBall(sp.Slope(1), sp.Param("t"))).grid(X, y, 5)
    penalised = sp.Model(SQUARED + sp.Slope(sp.Param("lam")))
    last = sp.equivalence(penalised.bind(lam=penalised.grid(X, y, 5)[-1]), X, y)
    assert_allclose(radii, np.linspace(0, last.radius, 5), rtol=1e-4)


def test_ball_is_a_term_like_any_other():
    ball = sp.PenaltyBall(3 * sp.SparseGroup(0.1, GROUPS, sp.Param("alpha")), sp.Param("t"))
    assert set(ball.params) == {"alpha", "t"}
    bound = pickle.loads(pickle.dumps(ball)).bind(alpha=0.25, t=2)
    assert bound == sp.PenaltyBall(sp.SparseGroup(7, GROUPS, 0.25), 2)
    assert bound != sp.PenaltyBall(sp.SparseGroup(7, GROUPS, 0.5), 2)
    assert str(sp.PenaltyBall(sp.L1(0.1), 2)) == "||b||_1 <= 2"
    assert repr(sp.PenaltyBall(sp.L1(0.1), 2)) == "PenaltyBall(penalty=L1(lam=1), radius=2)"
    exported = sp.Model(SQUARED, bound).to_cvxpy(X, y).problem.solve(cp.CLARABEL)
    assert exported == pytest.approx(by_hand(PENALTIES["sparse group"][1], 2)[2])
    with pytest.raises(ValueError, match="alpha"):
        ball.bind(alpha=2)
    with pytest.raises(ValueError, match="radius"):
        ball.bind(t=-1)
    with pytest.raises(TypeError, match="concave"):
        sp.PenaltyBall(sp.SCAD(1), 1)
    with pytest.raises(sp.InfeasibleError, match="PenaltyBall"):
        sp.Model(SQUARED, [bound, sp.Box(1, 2)]).fit(X, y)


def test_an_infinite_weight_still_excludes():
    penalty = sp.L1(0.1, [1, np.inf, 1, 1, 1, 1])
    for radius in (0, 1, 100):
        result = sp.equivalence(sp.Model(SQUARED, sp.PenaltyBall(penalty, radius)), X, y)
        assert result.ok and result.constrained.coef[1] == result.penalised.coef[1] == 0


@settings(max_examples=6)
@given(st.integers(0, 999), st.floats(1e-3, 0.5))
def test_the_gap_bounds_the_true_excess(seed, size):
    ball = sp.PenaltyBall(PENALTIES[["group", "elastic net", "weighted"][seed % 3]][0](1), 2)
    model, rng = sp.Model(SQUARED, ball), np.random.default_rng(seed)
    fit = model.fit(X, y)
    inside = fit.coef * (1 - size * rng.random(6))
    objective = np.var(y - X @ inside) / 2
    certificate = model.certify(X, y, inside)
    assert certificate.gap >= (1 - fit.objective / objective) * (1 - 1e-9) and not certificate.ok
    assert model.certify(X, y, fit.coef * (1 + size)).feasibility > 1e-6


@given(st.integers(0, 999), st.sampled_from([0.0, 0.7]))
def test_curvature_is_the_derivative_of_the_projection(seed, l2):
    norm = Blocks(6, l1=0.3 * WEIGHTS, groups=Groups(np.array(GROUPS)), strength=np.ones(3))
    ball, w = Sublevel(norm, l2, 2.0, 6), 2 * np.random.default_rng(seed).standard_normal((1, 6))
    slopes = [(ball.prox(w + h, 0.5)[1] - ball.prox(w - h, 0.5)[1])[0] for h in 1e-6 * np.eye(6)]
    bend = ball.curvature(w, 0.5)
    matrix = np.diag(bend.diagonal) + bend.basis * bend.weights @ bend.basis.T
    assert_allclose(matrix, np.array(slopes) / 2e-6, atol=1e-6)
