"""Terms and models as values, their export to CVXPY, and the summary of a fit."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import tall
from numpy.testing import assert_allclose

import spreg as sp

LAM, SQUARED, GROUPS = sp.Param("lam"), sp.SquaredLoss(), list("abcabc")


@sp.penalty
def berhu(b, delta=1.0):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - delta)) / (2 * delta)


@sp.constraint
def rising(b):
    return [cp.diff(b) >= 0]


LOSSES = [
    SQUARED,
    sp.SqrtLoss(),
    sp.ScaledLoss(),
    sp.HuberLoss(0.4),
    sp.QuantileLoss(0.3),
    sp.LogisticLoss(),
    sp.PoissonLoss(),
]
PENALTIES = [
    sp.L1(0.1, [0, 1, np.inf, 2, 1, 1]),
    2 * sp.Ridge(0.3, on=[0, 2]),
    sp.ElasticNet(0.1, 0.2),
    sp.Group(0.2, GROUPS, {"a": 0, "c": np.inf}),
    sp.SparseGroup(0.2, GROUPS, 0.3),
    sp.Fused(0.1, on=[3, 0, 1]),
    sp.GeneralizedL1(0.1, np.diff(np.eye(6), 2, axis=0)),
    sp.Slope(0.1),
    berhu(0.1, delta=0.5),
]
CONSTRAINTS = [
    sp.L1Ball(2),
    sp.ScoreTube(0.02),
    sp.NonNegative(on=[1, 3]),
    sp.Box(-0.5, [1, 1, 1, np.inf, 0, 1]),
    sp.LinearEq(np.ones(6), 0),
    sp.LinearIneq({"x0": 1, "x1": -1}, 1),
    rising(on=[0, 2, 4]),
]
MODELS = [
    *(sp.Model(loss + sp.L1(0.05)) for loss in LOSSES),
    *(sp.Model(SQUARED + penalty) for penalty in PENALTIES),
    *(sp.Model(SQUARED + sp.L1(0.05), [constraint]) for constraint in CONSTRAINTS),
    sp.Model(sp.L1(1), [sp.ScoreTube(0.1)]),
    sp.Model(sp.L1(1), [sp.ResidualBall(0.9)]),
]
TERMS = [*LOSSES, *PENALTIES, *CONSTRAINTS, sp.SCAD(0.1), sp.MCP(2 * LAM, groups=GROUPS)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True, "sample_weight": np.arange(40) % 4},
        {"standardize": True, "fit_intercept": False},
    ],
    ids=["plain", "weighted", "no intercept"],
)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_exported_problem_has_the_fitted_optimum(model, options):
    X, y = tall()
    X = X * [1, 2, 0.5, 3, 1, 0.7] + 0.2
    y = 1.0 * (y > 0) if isinstance(model.loss, sp.LogisticLoss | sp.PoissonLoss) else y
    fit, exported = model.fit(X, y, **options), model.to_cvxpy(X, y, **options)
    assert exported.problem.solve("CLARABEL") == pytest.approx(fit.objective, rel=1e-6)
    assert_allclose(exported.coef.value, fit.coef, atol=1e-3)
    assert exported.intercept.value == pytest.approx(fit.intercept, abs=1e-3)


@pytest.mark.parametrize("penalty", [sp.SCAD(0.4), sp.MCP(0.4, groups=GROUPS)], ids=repr)
def test_a_concave_penalty_exports_as_its_tangent(penalty):
    X, y = tall()
    model = sp.Model(SQUARED + penalty)
    with pytest.raises(ValueError, match=penalty.name):
        model.to_cvxpy(X, y)
    fit = model.fit(X, y)
    exported = model.to_cvxpy(X, y, at=fit.coef)
    exported.problem.solve("CLARABEL")
    assert_allclose(exported.coef.value, fit.coef, atol=1e-3)


@pytest.mark.parametrize("term", TERMS, ids=repr)
def test_terms_are_values(term):
    for twin in (pickle.loads(pickle.dumps(term)), copy.deepcopy(term)):
        assert (twin, hash(twin), str(twin)) == (term, hash(term), str(term))
    assert sum(term == other for other in TERMS) == 1
    assert term.name in repr(term)
    assert term._repr_latex_().count("{") == term._repr_latex_().count("}")


@pytest.mark.parametrize(
    ("term", "slot"), [(sp.L1(1), "lam"), (sp.L1(1), "on"), (sp.L1(1), "factor")], ids=str
)
def test_a_slot_cannot_be_set(term, slot):
    with pytest.raises(AttributeError, match="immutable"):
        setattr(term, slot, 2)
    with pytest.raises(AttributeError, match="immutable"):
        sp.Model(term).loss = SQUARED


def test_a_term_keeps_its_own_copy_of_an_array():
    weights = np.ones(6)
    term = sp.L1(1, weights)
    weights[0] = 5
    assert term == sp.L1(1, np.ones(6))
    with pytest.raises(ValueError, match="read-only"):
        term.weights[0] = 5


def test_param_arithmetic_and_partial_binding():
    mix = sp.Param("mix")
    model = sp.Model(SQUARED + sp.ElasticNet(LAM * mix, LAM * (1 - mix)), [sp.L1Ball(2 / LAM**2)])
    half = model.bind(mix=0.25)
    assert (model.params, half.params) == (("lam", "mix"), ("lam",))
    assert half.bind(lam=2) == sp.Model(SQUARED + sp.ElasticNet(0.5, 1.5), [sp.L1Ball(0.5)])
    assert pickle.loads(pickle.dumps(half)).bind(lam=2) == half.bind(lam=2)


def test_a_param_stands_in_arrays_and_options():
    def make(t):
        limits = [sp.Box(-t, {"x0": t}), sp.LinearEq(np.ones(6), t)]
        return sp.Model(SQUARED + sp.L1(0.1, t * np.arange(6)) + berhu(0.1, delta=t), limits)

    assert_allclose(make(LAM).bind(lam=0.5).fit(*tall()).coef, make(0.5).fit(*tall()).coef)


def test_multiples_and_sums_of_penalties_add_up():
    expected = sp.Model(SQUARED + sp.L1(0.3)).fit(*tall()).coef
    for penalty in (np.float64(3) * sp.L1(0.1), sp.L1(0.6) / 2, sum([sp.L1(0.1), sp.L1(0.2)])):
        assert_allclose(sp.Model(SQUARED + penalty).fit(*tall()).coef, expected, atol=1e-10)


def test_a_model_prints_as_its_formula():
    model = sp.Model(SQUARED + sp.L1(LAM), [sp.L1Ball(3), sp.NonNegative(on=["age"])])
    assert str(model).splitlines() == [
        "minimise    ||r||^2/(2n) + lam ||b||_1",
        "subject to  ||b||_1 <= 3",
        "            b[age] >= 0",
        "where       r = y - b0 - Xb",
    ]
    assert eval(repr(sp.Model(SQUARED + sp.L1(LAM))), vars(sp)) == sp.Model(SQUARED + sp.L1(LAM))


@sp.penalty
def bridge(b):
    return cp.sum(cp.sqrt(cp.abs(b)))


@sp.constraint
def sphere(b):
    return [cp.norm2(b) == 1]


def fitted(objective, constraints=()):
    return sp.Model(objective, constraints).fit(*tall())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: sp.L1(-1), "L1's lam"),
        (lambda: sp.L1(np.nan), "L1's lam"),
        (lambda: sp.L1([0.1, 0.2]), "model.path"),
        (lambda: -1 * sp.L1(1), "multiple of L1"),
        (lambda: sp.SCAD(1, a=2), "SCAD's a"),
        (lambda: sp.MCP(1, gamma=1), "MCP's gamma"),
        (lambda: sp.SparseGroup(1, alpha=2), "alpha"),
        (lambda: sp.L1Ball(-1), "radius"),
        (lambda: 2 * SQUARED, "cannot be scaled"),
        (lambda: SQUARED + sp.NonNegative(), "is a constraint"),
        (lambda: sp.Model(SQUARED + sp.SqrtLoss()), "at most one loss"),
        (lambda: sp.Model(SQUARED, [sp.L1(1)]), "L1 does not belong"),
        (lambda: sp.Model(SQUARED, [sp.NonNegative]), "Call it first"),
        (lambda: sp.Model(sp.L1(LAM)).bind(alpha=1), "no free Param 'alpha'"),
        (lambda: sp.Model(sp.L1(LAM)).bind(lam=-1), "L1's lam"),
        (lambda: fitted(SQUARED + sp.L1(LAM)), r"bind\(lam="),
        (lambda: fitted(SQUARED + sp.L1(1, [1, 2])), "weights"),
        (lambda: fitted(SQUARED + sp.L1(1, on=[6])), "L1"),
        (lambda: fitted(SQUARED + sp.L1(1, on=["age"])), "age"),
        (lambda: fitted(SQUARED + sp.Group(1)), "groups"),
        (lambda: fitted(SQUARED, [sp.Box(2, 1)]), "Box"),
        (lambda: fitted(SQUARED, [sp.LinearEq(np.ones(5), 0)]), "LinearEq"),
        (lambda: fitted(SQUARED + bridge(1)), "bridge.*convex"),
        (lambda: fitted(SQUARED, [sphere()]), "sphere.*convex"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_the_summary_has_the_formula_the_coefficients_the_multipliers_and_the_verdict():
    X, y = tall()
    frame = pd.DataFrame(X, columns=["<b>age", "dose", "mass", "idle1", "idle2", "idle3"])
    ball, slack = sp.L1Ball(2), sp.LinearIneq(np.ones(6), 50)
    fit = sp.Model(SQUARED, [ball, slack]).fit(frame, y)
    text, html = str(fit.summary()), fit._repr_html_()
    for part in ("||r||^2/(2n)", f"{fit.coef[1]:.6g}", "inactive", "certified optimal"):
        assert part in text
        assert part in html
    assert f"active, multiplier {fit.dual(ball):.6g}" in text
    assert "idle" not in text
    assert "<b>age" in text
    assert "&lt;b&gt;age" in html


def test_a_fit_holds_no_copy_of_the_data():
    X = np.random.default_rng(0).standard_normal((200, 400))
    fit = sp.Model(SQUARED + sp.L1(0.1)).fit(X, X[:, 0], solver="clarabel")
    stored = pickle.dumps(fit)
    assert len(stored) < X.nbytes / 10
    assert b"cvxpy" not in stored
    assert_allclose(pickle.loads(stored).predict(X), fit.predict(X))


def test_group_weights_in_a_series_go_by_label_even_if_labels_are_integers():
    X, y = tall()
    groups, weights = [1, 1, 2, 2, 3, 3], {3: 0.0, 1: np.inf, 2: 1.0}
    by_series = sp.Model(SQUARED + sp.Group(0.1, groups, pd.Series(weights))).fit(X, y)
    in_order = sp.Model(SQUARED + sp.Group(0.1, groups, [np.inf, 1.0, 0.0])).fit(X, y)
    assert_allclose(by_series.coef, in_order.coef)


def test_functions_that_differ_only_in_what_they_call_are_different_terms():
    first = sp.penalty(lambda b: cp.norm1(b))(LAM)
    second = sp.penalty(lambda b: cp.sum_squares(b))(LAM)
    assert first != second
    assert pickle.loads(pickle.dumps(second)) == second
    fit = sp.Model(SQUARED + first + second).bind(lam=0.1).fit(*tall())
    assert_allclose(fit.dual(second), 0.2 * fit.coef, atol=1e-6)


def test_table_of_scores_shows_the_pressure_on_each_norm():
    X, y = tall()
    fit = sp.Model(SQUARED + sp.Group(0.3, [0, 0, 1, 1], on=range(4))).fit(X, y)
    scores, table = X.T @ (y - fit.predict(X)) / len(y), fit.scores()
    assert_allclose(table.score, scores, atol=1e-9)
    by_group = np.linalg.norm(scores[:4].reshape(2, 2), axis=1) / (0.3 * np.sqrt(2))
    assert_allclose(table.pressure, [*np.repeat(by_group, 2), np.nan, np.nan], atol=1e-6)
