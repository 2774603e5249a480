"""`Model.certify` on other people's coefficients, right and wrong."""

import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import tall, wide
from sklearn.linear_model import ElasticNet, Lasso, Ridge

import spreg as sp

LASSO = sp.Model(sp.SquaredLoss() + sp.L1(0.1))
GROUPS = np.arange(100) // 4


@sp.penalty
def berhu(b):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 1)) / 2


MODELS = {
    "lasso": LASSO,
    "unpenalised column": sp.Model(sp.SquaredLoss() + sp.L1(0.1, np.arange(100) > 0)),
    "sqrt": sp.Model(sp.SqrtLoss() + sp.L1(0.3)),
    "sparse group": sp.Model(sp.SquaredLoss() + sp.SparseGroup(0.2, GROUPS)),
    "ball": sp.Model(sp.SquaredLoss(), [sp.L1Ball(3)]),
    "box": sp.Model(sp.SquaredLoss() + sp.L1(0.2), [sp.Box(0, 1)]),
    "sum to zero": sp.Model(sp.SquaredLoss() + sp.L1(0.1), [sp.LinearEq(np.ones(100), 0)]),
    "dantzig": sp.Model(sp.L1(1), [sp.ScoreTube(0.2)]),
    "residual ball": sp.Model(sp.L1(1), [sp.ResidualBall(0.6)]),
    "fused": sp.Model(sp.SquaredLoss() + sp.L1(0.1) + sp.Fused(0.05)),
    "quantile": sp.Model(sp.QuantileLoss() + sp.L1(0.1)),
    "scad": sp.Model(sp.SquaredLoss() + sp.SCAD(0.2)),
    "berhu": sp.Model(sp.SquaredLoss() + berhu(0.2)),
}
KINDS = {"scad": "stationary"}


def theirs(X, y, alpha=0.1):
    return Lasso(alpha, tol=1e-14, max_iter=100_000).fit(X, y)


@pytest.mark.parametrize("name", MODELS)
def test_an_optimum_passes_with_rounding_noise_and_fails_with_more(name):
    X, y = wide()
    model, noise = MODELS[name], np.random.default_rng(0).standard_normal(100)
    fit = model.fit(X, y)
    assert fit.certificate.kind == KINDS.get(name, "gap")
    assert (fit.certificate.gap is None) == (name in KINDS)
    assert model.certify(X, y, fit.coef, fit.intercept).ok
    assert model.certify(X, y, fit.coef + 1e-12 * noise).ok
    wrong = model.certify(X, y, fit.coef + 1e-3 * noise)
    assert not wrong.ok
    assert len(wrong.violations())
    assert not model.certify(X, y, 0.99 * fit.coef).ok


@pytest.mark.parametrize("name", MODELS)
def test_a_wrong_intercept_fails(name):
    X, y = wide()
    fit = MODELS[name].fit(X, y)
    certificate = MODELS[name].certify(X, y, fit.coef, fit.intercept + 0.3)
    assert not certificate.ok
    assert "(intercept)" in list(certificate.violations()["name"])


@pytest.mark.parametrize("size", [1e-8, 1e-5, 1e-2, 1.0])
def test_the_gap_is_never_below_the_true_excess(size):
    X, y = wide()

    def objective(b):
        return np.var(y - X @ b) / 2 + 0.1 * np.abs(b).sum()

    best = theirs(X, y).coef_
    for direction in np.random.default_rng(0).standard_normal((5, 100)):
        for b in (best + size * direction, best + size * direction * (best != 0)):
            excess = 1 - objective(best) / objective(b)
            assert LASSO.certify(X, y, b).gap >= excess - 1e-14


def test_a_nearly_duplicated_unpenalised_column_cannot_be_left_out():
    X, y = tall()
    model = sp.Model(sp.SquaredLoss())
    twin = X[:, 0] + 1e-6 * np.random.default_rng(5).standard_normal(40)
    assert not model.certify(np.c_[X, twin], y, np.r_[model.fit(X, y).coef, 0]).ok


def test_scikit_learn_passes():
    X, y = wide()
    lasso, net = theirs(X, y), ElasticNet(0.2, l1_ratio=0.25, tol=1e-14).fit(X, y)
    assert LASSO.certify(X, y, lasso.coef_, lasso.intercept_)
    assert sp.Model(sp.SquaredLoss() + sp.ElasticNet(0.05, 0.15)).certify(X, y, net.coef_)


@pytest.mark.parametrize("factor", [2, 1 / 2, 1 / 40, 1 / 80])
def test_other_conventions_show_in_the_implied_strength(factor):
    X, y = tall()
    certificate = LASSO.certify(X, y, theirs(X, y, 0.1 * factor).coef_)
    assert not certificate.ok
    assert certificate.implied_lam == pytest.approx(0.1 * factor, rel=1e-6)
    assert f"{0.1 * factor:.6g}" in repr(certificate)


def test_the_implied_strength_of_a_ridge_with_no_divisor():
    X, y = tall()
    certificate = sp.Model(sp.SquaredLoss() + sp.Ridge(2)).certify(X, y, Ridge(2).fit(X, y).coef_)
    assert certificate.implied_lam == pytest.approx(2 / 40, rel=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda lam: sp.Model(sp.SqrtLoss() + sp.L1(lam)),
        lambda lam: sp.Model(sp.SquaredLoss() + sp.Group(lam, list("aabbcc"))),
        lambda lam: sp.Model(sp.SquaredLoss() + sp.MCP(lam)),
        lambda lam: sp.Model(sp.SquaredLoss() + berhu(lam)),
        lambda lam: sp.Model(sp.SquaredLoss() + sp.L1(lam), [sp.NonNegative()]),
        lambda lam: sp.Model(sp.SquaredLoss() + sp.L1(lam), [sp.LinearEq(np.ones(6), 0)]),
    ],
    ids=["sqrt", "group", "mcp", "berhu", "non-negative", "sum to zero"],
)
def test_the_implied_strength_of_other_models(make):
    X, y = tall()
    certificate = make(0.25).certify(X, y, make(0.5).fit(X, y).coef)
    assert not certificate.ok
    assert certificate.implied_lam == pytest.approx(0.5, rel=1e-4)


def test_a_missing_column_or_group_is_named():
    X, y = tall()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    without = dict(zip("acdef", theirs(np.delete(X, 1, axis=1), y).coef_, strict=True))
    assert list(LASSO.certify(frame, y, without).violations()["name"]) == ["b"]
    groups = {"first": ["a", "b"], "rest": list("cdef")}
    model = sp.Model(sp.SquaredLoss() + sp.Group(0.8, groups))
    worst = model.certify(frame, y, np.zeros(6)).violations()
    assert list(worst.query("kind == 'group'")["name"]) == ["first"]


@pytest.mark.parametrize(
    ("constraint", "label"),
    [
        (sp.NonNegative(), "NonNegative: x1"),
        (sp.Box(-5, 1.5), "Box: x0"),
        (sp.L1Ball(1), "L1Ball"),
        (sp.LinearEq(np.ones(6), 0), "LinearEq"),
        (sp.LinearIneq(np.eye(6)[[1, 0]], 0), "LinearIneq: row 1"),
        (sp.ScoreTube(0.01, on=[2]), "ScoreTube: x2"),
        (sp.ResidualBall(0.01), "ResidualBall"),
    ],
    ids=str,
)
def test_an_infeasible_point_fails_and_names_the_constraint(constraint, label):
    X, y = tall()
    certificate = sp.Model(LASSO.objective, [constraint]).certify(X, y, theirs(X, y).coef_)
    assert not certificate.ok
    assert certificate.feasibility > 1e-3
    assert label in list(certificate.violations().query("kind == 'constraint'")["name"])


def test_an_excluded_column_must_be_zero():
    X, y = tall()
    model = sp.Model(sp.SquaredLoss() + sp.L1(0.1, [np.inf, 1, 1, 1, 1, 1]))
    assert not model.certify(X, y, theirs(X, y).coef_).ok


def test_a_stationary_maximum_is_not_called_a_minimum():
    # (b - 4)² / 10 + MCP(b) has slope 0 at b = 1.5, where it curves down.
    X, model = np.sqrt([[0.2]]), sp.Model(sp.SquaredLoss() + sp.MCP(1))
    certificate = model.certify(X, 4 * X[0], [1.5], fit_intercept=False)
    assert certificate.ok
    assert certificate.local_minimum is False


def test_coefficients_are_taken_in_the_users_units_when_standardising():
    X, y = tall()
    X = X * np.arange(1, 7) + 5
    coef = theirs(X / X.std(axis=0), y).coef_ / X.std(axis=0)
    assert LASSO.certify(X, y, coef, np.mean(y - X @ coef), standardize=True).ok
    assert not LASSO.certify(X, y, coef).ok


@pytest.mark.parametrize("name", ["lasso", "scad", "dantzig", "berhu"])
def test_to_dict_is_strict_json(name):
    X, y = wide()
    for certificate in (MODELS[name].fit(X, y).certificate, MODELS[name].certify(X, y, X[0])):
        fields = certificate.to_dict()
        assert json.loads(json.dumps(fields, allow_nan=False)) == fields
        assert fields["ok"] is certificate.ok
        assert bool(fields["violations"]) is not certificate.ok


@pytest.mark.parametrize("coef", [np.zeros(5), np.full(6, np.nan), np.full(6, np.inf), {"z": 1}])
def test_malformed_coefficients_are_refused(coef):
    with pytest.raises(ValueError, match="coef"):
        LASSO.certify(*tall(), coef)
