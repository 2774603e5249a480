"""Each CVXPY solver, the refusals, `explain`, and what an import costs."""

import subprocess
import sys
from importlib.util import find_spec

import cvxpy as cp
import numpy as np
import pytest
from compositions import draw, fault
from helpers import simulated, tall, wide
from numpy.testing import assert_allclose, assert_array_equal

import spreg as sp

CONES = ["clarabel", "scs", *["ecos"] * bool(find_spec("ecos"))]
GROUPS = np.arange(100) // 4
SQUARED = sp.SquaredLoss()
LASSO = sp.Model(SQUARED + sp.L1(0.1))
X, y = wide()
CENTRED = X - X.mean(axis=0)


def squares(r):
    return cp.sum_squares(r) / 80


# Each model, with its objective and constraints by hand in the coefficients and the residuals.
POLYHEDRAL = {
    "lasso": (LASSO, lambda b, r: (squares(r) + 0.1 * cp.norm1(b), [])),
    "net in a box": (
        sp.Model(SQUARED + sp.ElasticNet(0.2, 0.1), [sp.Box(-1, 1)]),
        lambda b, r: (
            squares(r) + 0.2 * cp.norm1(b) + 0.05 * cp.sum_squares(b),
            [b >= -1, b <= 1],
        ),
    ),
    "ball and sum": (
        sp.Model(SQUARED, [sp.L1Ball(4), sp.LinearEq(np.ones(100), 0)]),
        lambda b, r: (squares(r), [cp.norm1(b) <= 4, cp.sum(b) == 0]),
    ),
    "dantzig": (
        sp.Model(sp.L1(1), [sp.ScoreTube(0.2)]),
        lambda b, r: (cp.norm1(b), [cp.abs(CENTRED.T @ r) <= 0.2 * 40]),
    ),
    "basis pursuit": (
        sp.Model(sp.L1(1), [sp.ResidualBall(0)]),
        lambda b, r: (cp.norm1(b), [r == 0]),
    ),
}
CURVED = {
    "sqrt sparse group": (
        sp.Model(sp.SqrtLoss() + sp.SparseGroup(0.2, GROUPS), [sp.NonNegative()]),
        lambda b, r: (
            cp.norm2(r) / np.sqrt(40)
            + 0.2 * cp.sum(cp.norm(cp.reshape(b, (25, 4), order="C"), axis=1))
            + 0.1 * cp.norm1(b),
            [b >= 0],
        ),
    ),
    "residual ball": (
        sp.Model(sp.L1(1), [sp.ResidualBall(0.6)]),
        lambda b, r: (cp.norm1(b), [cp.norm2(r) <= 0.6 * np.sqrt(40)]),
    ),
}


@pytest.mark.parametrize("name", POLYHEDRAL | CURVED)
def test_every_solver_reaches_the_hand_written_optimum(name):
    model, by_hand = (POLYHEDRAL | CURVED)[name]
    b = cp.Variable(100)
    objective, constraints = by_hand(b, y - y.mean() - CENTRED @ b)
    best = cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")
    automatic = model.fit(X, y)
    for solver in CONES + ["osqp", "highs"] * (name in POLYHEDRAL):
        fit = model.fit(X, y, solver=solver)
        assert fit.solver == solver
        assert fit.objective == pytest.approx(best, rel=1e-6)
        assert_allclose(fit.coef, b.value, atol=1e-3)
        assert_array_equal(fit.support, automatic.support)


@sp.penalty
def euclidean(b):
    return cp.norm2(b)


@pytest.mark.parametrize("solver", ["osqp", "highs"])
@pytest.mark.parametrize(
    ("model", "culprit"),
    [
        (sp.Model(sp.SqrtLoss() + sp.L1(0.1)), "SqrtLoss"),
        (sp.Model(SQUARED + sp.L1(0.1) + sp.Group(0.1, GROUPS)), "Group"),
        (sp.Model(SQUARED + sp.MCP(0.1, groups=GROUPS)), "MCP"),
        (sp.Model(sp.L1(1), [sp.ResidualBall(0.5)]), "ResidualBall"),
        (sp.Model(SQUARED + euclidean(0.1)), "euclidean"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_solver_without_cones_names_the_term_that_needs_them(model, culprit, solver):
    with pytest.raises(ValueError, match=f"{solver}.*{culprit}"):
        model.fit(X, y, solver=solver)


@sp.penalty
def cubic(b):
    return cp.norm(b, 3)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (sp.Model(sp.L1(1), [sp.ScoreTube(0.1)]), "no loss"),
        (sp.Model(SQUARED + sp.L1(0.1), [sp.LinearEq(np.ones(100), 0)]), "LinearEq"),
        (sp.Model(SQUARED + cubic(0.1)), "cubic"),
    ],
    ids=["dantzig", "sum", "user"],
)
def test_the_native_engine_says_why_it_declines(model, reason):
    with pytest.raises(ValueError, match=reason):
        model.fit(X, y, solver="native")
    explanation = model.explain(X, y)
    assert reason in explanation.declined["native"]
    assert explanation.engine == model.fit(X, y).solver


def test_explain_shows_the_graph_and_the_route():
    model = sp.Model(sp.SqrtLoss() + sp.L1(sp.Param("lam"), on=[0, 1]), [sp.NonNegative()])
    explanation = model.explain(X, y)
    assert (explanation.engine, explanation.certificate) == ("native", "gap")
    assert [row[0] for row in explanation.graph] == ["SqrtLoss", "L1", "NonNegative"]
    assert "2 columns" in explanation.graph[1][1]
    assert "40 rows, 100 columns" in explanation
    assert LASSO.explain(X, y, solver="scs").engine == "scs"
    assert sp.Model(SQUARED + sp.SCAD(0.1)).explain(X, y).certificate == "stationary"


def test_a_starved_solver_is_replaced_and_its_settings_are_not_kept():
    plain = LASSO.fit(X, y, solver="clarabel")
    starved = LASSO.fit(X, y, solver="clarabel", solver_options={"max_iter": 1})
    assert_allclose(starved.coef, plain.coef, atol=1e-7)
    assert_array_equal(LASSO.fit(X, y, solver="clarabel").coef, plain.coef)


def test_an_unknown_solver_setting_is_not_ignored():
    with pytest.raises((TypeError, ValueError), match="max_itre"):
        LASSO.fit(X, y, solver="clarabel", solver_options={"max_itre": 1})


def test_a_failure_carries_the_best_attempt():
    model = sp.Model(SQUARED + sp.L1(0.01), [sp.LinearEq(np.ones(100), 0)])
    with pytest.raises(sp.NotCertifiedError, match="limits") as caught:
        model.fit(X, y, max_iter=1)
    assert not caught.value.fit.certificate.ok
    assert "NOT certified" in caught.value.fit.summary()


def test_an_objective_with_no_floor_is_called_unbounded():
    downhill = sp.penalty(lambda b: cp.sum(b))
    with pytest.raises(sp.UnboundedError):
        sp.Model(SQUARED + downhill(1.0)).fit(X, y)


@pytest.mark.parametrize(
    "options",
    [{"solver": "gurobi"}, {"tol": 0}, {"max_iter": 0}, {"standardize": "yes"}, {"lla_steps": -1}],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        LASSO.fit(*tall(), **options)


def test_other_numba_code_still_compiles_after_a_native_fit():
    import numba

    LASSO.fit(X, y, solver="native")
    # Generated functions, such as a jitclass's constructor, belong to no module.
    assert numba.njit(eval("lambda x: x + 1", {}))(1) == 2


def test_importing_spreg_loads_no_heavy_library():
    code = "import sys, spreg; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"cvxpy", "numba", "sklearn", "matplotlib", "pandas", "formulaic", "narwhals", "dask"}
    assert "spreg" in loaded.stdout.split()
    assert not heavy & set(loaded.stdout.split())


@pytest.mark.parametrize("penalty", ["slope", "fused"])
@pytest.mark.parametrize("loss", ["squared", "sqrt", "logistic"])
@pytest.mark.parametrize("seed", range(4))
def test_slope_and_fusions_are_solved_natively(loss, penalty, seed):
    limits = ["nonneg"] * (seed % 2)

    def suits(case):
        names = [term.name for term in case.terms[1:] if term.name != "L1"]
        whole = all(term.on is None for term in case.terms[1:] + case.limits)
        return names == [penalty.title()] and whole and len(case.limits) == len(limits)

    drawn = (draw(s, [loss], [penalty, "l1"], limits, False) for s in range(100 * seed, 10**4))
    case = next(filter(suits, drawn))
    fit = case.fit(solver="native")
    assert fit.solver == "native"
    assert fault(case, fit) is None, case


def test_a_fusion_of_some_columns_in_any_order_matches_cvxpy():
    X, y = simulated(25, 40)
    on, b = np.random.default_rng(0).permutation(40)[:30], cp.Variable(40)
    loss = cp.sum_squares(y - X @ b) / 50
    cp.Problem(cp.Minimize(loss + 0.05 * cp.norm1(b) + 0.1 * cp.tv(b[on]))).solve(
        cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12
    )
    model = sp.Model(sp.SquaredLoss() + sp.L1(0.05) + sp.Fused(0.1, on=on))
    fit = model.fit(X, y, fit_intercept=False)
    np.testing.assert_allclose(fit.coef, b.value, atol=1e-7)
    assert fit.solver == "native"
