"""The same models written by hand in CVXPY, with a parameter for lam."""

import time
from typing import Any

import cvxpy as cp
import highspy
import numpy as np

from benchmarks import referee
from benchmarks.peers.base import Ladder, Peer, decades, ladder
from benchmarks.penalties import USER_PENALTIES, by_group
from benchmarks.problem import Answer, Problem
from spreg.arrays import Floats

TOLERANCES = {
    "CLARABEL": ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
    "OSQP": ("eps_abs", "eps_rel"),
    "SCS": ("eps_abs", "eps_rel"),
    "ECOS": ("abstol", "reltol", "feastol"),
    "HIGHS": ("primal_feasibility_tolerance", "dual_feasibility_tolerance"),
}
EXTRAS: dict[str, dict[str, Any]] = {
    "CLARABEL": {"max_threads": 1},
    "OSQP": {"max_iter": 1_000_000},
    "HIGHS": {"threads": 1},
}
SAMPLES = 3  # values of a long grid that are solved, after the first


def _loss(problem: Problem, b: cp.Expression, form: str) -> cp.Expression:
    X, y, n = problem.X, problem.y, problem.y.size
    if problem.model == "square-root":
        return cp.norm2(y - X @ b) / np.sqrt(n)
    if form == "gram":
        return cp.quad_form(b, X.T @ X / (2 * n), assume_PSD=True) - (X.T @ y / n) @ b
    return cp.sum_squares(y - X @ b) / (2 * n)


def _dantzig(problem: Problem, b: cp.Variable, lam: cp.Parameter, form: str) -> cp.Problem:
    X, y, n = problem.X, problem.y, problem.y.size
    # Two-sided bounds on a variable: `norm_inf` of a scaled product is solved wrongly by HiGHS.
    if form == "gram":
        score, rules = X.T @ y / n - (X.T @ X / n) @ b, []
    else:
        residual, score = cp.Variable(n), cp.Variable(b.size)
        rules = [residual == y - X @ b, score == (X.T / n) @ residual]
    return cp.Problem(cp.Minimize(cp.norm1(b)), [*rules, score <= lam, -lam <= score])


def _program(problem: Problem, b: cp.Variable, lam: cp.Parameter, form: str) -> cp.Problem:
    if problem.model == "Dantzig":
        return _dantzig(problem, b, lam, form)
    loss, penalty = _loss(problem, b, form), cp.norm1(b)
    if problem.model == "ℓ1 ball":
        return cp.Problem(cp.Minimize(loss), [penalty <= lam])
    if problem.model == "SCAD":
        return cp.Problem(cp.Minimize(loss + lam @ cp.abs(b)))
    if problem.model == "sparse-group":
        blocks = by_group(b)
        penalty = (penalty + np.sqrt(blocks.shape[1]) * cp.sum(cp.norm(blocks, axis=1))) / 2
    if problem.model in USER_PENALTIES:
        penalty = USER_PENALTIES[problem.model][0](b)
    rules = [cp.sum(b) == 0] if problem.model == "sum-to-zero" else []
    return cp.Problem(cp.Minimize(loss + lam * penalty), rules)


def _solve(
    problem: Problem, solver: str | None = None, tol: float | None = None, form: str = "direct"
) -> Answer:
    options: dict[str, Any] = {}
    if solver is not None:
        options = {"solver": solver, **dict.fromkeys(TOLERANCES[solver], tol)}
        options |= EXTRAS.get(solver, {})
    if solver == "HIGHS":
        # HiGHS keeps one pool of threads for the process, sized by its first caller, and refuses
        # to run with another `threads`.
        highspy.Highs.resetGlobalScheduler(True)
    b, derivative = cp.Variable(problem.X.shape[1]), referee.MODELS[problem.model][1].derivative
    lam = cp.Parameter(b.size if derivative else (), nonneg=True)
    program = _program(problem, b, lam, form)

    def at(value: Any) -> Floats:
        lam.value = value
        # For one solve, compiling with the value filled in is quicker.
        program.solve(**options, ignore_dpp=problem.count == 1)
        return b.value

    if derivative is not None:
        return Answer(_reweighted(at, derivative, problem)[None])
    if problem.count == 1:
        return Answer(at(problem.values[0])[None])
    return _sampled(at, problem.values, warm=solver in ("OSQP", "SCS", "HIGHS"))


def _reweighted(at: Any, derivative: Any, problem: Problem) -> Floats:
    """Weighted Lassos from zero, until the weights settle to the referee's accuracy."""
    lam = problem.values[0]
    weights = np.full(problem.X.shape[1], lam)
    for _ in range(200):
        coef = at(weights)
        previous, weights = weights, derivative(np.abs(coef), lam)
        if np.abs(weights - previous).max() < 0.5 * referee.ACCURACY * lam / problem.ratio:
            break
    return coef


def _sampled(at: Any, values: Floats, warm: bool) -> Answer:
    """Estimate a loop over the grid from its first value and the middles of equal stretches.

    Compilation is counted once. A solver that can warm-start first solves the value before,
    free of charge, as it would have in the whole loop.
    """
    start = time.perf_counter()
    rows = np.r_[0, 1 + ((np.arange(SAMPLES) + 0.5) * (values.size - 1) / SAMPLES).astype(int)]
    coefs, seconds = [], []
    for row in rows:
        if warm and row > 0:
            at(values[row - 1])
        before = time.perf_counter()
        coefs.append(at(values[row]))
        seconds.append(time.perf_counter() - before)
    whole = seconds[0] + np.mean(seconds[1:]) * (values.size - 1)
    return Answer(np.array(coefs), rows=rows, scale=whole / (time.perf_counter() - start))


def _ladders(problem: Problem) -> list[Ladder]:
    n, p = problem.X.shape
    forms = ["gram", "direct"] if n > p and problem.model != "square-root" else ["direct"]
    starts = {"CLARABEL": 1e-6, "OSQP": 1e-5, "SCS": 1e-6, "ECOS": 1e-6, "HIGHS": 1e-5}
    return [
        ladder("tol", decades(3, 11), start, solver=solver, form=form)
        for solver, start in starts.items()
        for form in forms
    ]


CVXPY = Peer("CVXPY", _solve, _ladders)
CVXPY_LOOP = Peer("CVXPY", _solve, _ladders, default="never")
