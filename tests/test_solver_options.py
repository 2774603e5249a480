"""Settings that reach the solvers, and what is assumed of CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize
from helpers import tall

import spreg as sp

X, y = tall()
LASSO = sp.Model(sp.SquaredLoss() + sp.L1(0.1))
CONIC = [
    s for s in ("clarabel", "ecos", "scs", "osqp", "highs") if s.upper() in cp.installed_solvers()
]


@pytest.mark.parametrize("solver", CONIC)
def test_verbose_shows_the_named_solver_s_log(solver, capfd):
    LASSO.fit(X, y, solver=solver, solver_options={"verbose": False})
    assert not capfd.readouterr().out
    assert LASSO.fit(X, y, solver=solver, solver_options={"verbose": True}).solver == solver
    assert solver in capfd.readouterr().out.lower()


@pytest.mark.parametrize("solver", CONIC)
def test_a_misspelt_option_is_named(solver):
    with pytest.raises(ValueError, match=f"'max_itre': 5, which {solver} refuses"):
        LASSO.fit(X, y, solver=solver, solver_options={"verbose": False, "max_itre": 5})


@pytest.mark.parametrize(
    ("solver", "name", "value"),
    [
        ("osqp", "alpha", 5.0),
        ("scs", "alpha", 5.0),
        ("clarabel", "max_iter", 10**10),
        ("clarabel", "direct_solve_method", "none"),
        ("highs", "presolve", "maybe"),
    ],
)
def test_a_bad_value_is_named(solver, name, value):
    with pytest.raises(ValueError, match=f"'{name}': {value!r}, which {solver} refuses"):
        LASSO.fit(X, y, solver=solver, solver_options={name: value})


def test_options_must_be_a_dict():
    with pytest.raises(TypeError, match="solver_options must be a dict"):
        LASSO.fit(X, y, solver="scs", solver_options="verbose")


@pytest.mark.parametrize("solver", ["native", "proximal", *CONIC])
def test_a_huge_limit_on_iterations_is_no_limit(solver):
    for limit in 10**10, 10**30:
        fit = LASSO.fit(X, y, solver=solver, max_iter=limit)
        assert fit.solver == solver and len(fit.attempts) == 1


def distance_to(b, **kind):
    z = cp.Variable(b.size, **kind)
    return partial_optimize(cp.Problem(cp.Minimize(cp.norm1(b - z))), [z])


@pytest.mark.parametrize(
    "term",
    [
        sp.constraint(lambda b: cp.FiniteSet(b, [0, 1, 2]))(),
        sp.constraint(lambda b: b == cp.Variable(b.size, integer=True))(),
        sp.constraint(lambda b: cp.abs(b) <= cp.Variable(b.size, boolean=True))(),
        sp.penalty(lambda b: cp.transforms.indicator([cp.FiniteSet(b, [0, 1])]))(1.0),
        sp.penalty(lambda b: distance_to(b, integer=True))(1.0),
    ],
    ids=["finite set", "integer", "boolean", "indicator", "inner problem"],
)
def test_separate_values_are_refused_as_not_convex(term):
    loss = sp.SquaredLoss()
    model = sp.Model(loss, [term]) if isinstance(term, sp.Constraint) else sp.Model(loss + term)
    for call in model.fit, model.to_cvxpy:
        with pytest.raises(ValueError, match="not convex: it allows only separate values"):
            call(X, y)


def test_cvxpy_s_private_var_id_to_col_and_offset():
    """`ConeProgram.compile` reads both, and CVXPY has no public way to either."""
    other, v = cp.Variable(2), cp.Variable(3)
    objective = cp.Minimize(cp.sum(other) + np.array([4, 5, 6]) @ v + 7)
    problem = cp.Problem(objective, [other >= 0, v >= 0])
    data, _, inverse = problem.get_problem_data(cp.CLARABEL, ignore_dpp=True)
    start = data["param_prob"].var_id_to_col[v.id]
    assert data["c"][start : start + 3].tolist() == [4, 5, 6]
    assert inverse[-1][cp.settings.OFFSET] == 7
