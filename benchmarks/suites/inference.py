"""Cross-validation, debiasing, state evolution and the design report. Peers use their defaults."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

import spreg as sp
from benchmarks import ours
from benchmarks.cases import Race
from benchmarks.peers.base import Peer
from benchmarks.peers.external import GLMNET
from benchmarks.problem import Problem
from spreg.datasets import make_regression

FOLDS = 10
DELTA, SPARSITY, SIGMA, LEVELS = 0.8, 0.1, 0.2, np.geomspace(1, 0.05, 100)


def tune(problem: Problem) -> Any:
    model = ours.model(problem, sp.Param("lam"))
    return sp.tune(model, problem.X, problem.y, cv=FOLDS, values=problem.values)


def lasso_cv(problem: Problem) -> Any:
    from sklearn.linear_model import LassoCV

    return LassoCV(alphas=problem.values, cv=FOLDS).fit(problem.X, problem.y)


def debias(problem: Problem) -> Any:
    return sp.debias(problem.X, problem.y)


def hidimstat(problem: Problem) -> Any:
    from hidimstat import DesparsifiedLasso

    return DesparsifiedLasso(random_state=0).fit_importance(problem.X, problem.y)


def state_evolution(_: Problem) -> Any:
    return sp.theory.state_evolution(DELTA, SIGMA, LEVELS, sp.theory.BernoulliGaussian(SPARSITY))


def simulated_path(problem: Problem) -> Any:
    """What the curve predicts, measured on one draw."""
    p = problem.X.shape[1]
    n, k = round(DELTA * p), round(SPARSITY * p)
    drawn = make_regression(n, p, k, sigma=SIGMA, signal="bernoulli_gaussian")
    model = ours.model(problem, sp.Param("lam"))
    return model.path(drawn.X, drawn.y, values=LEVELS / np.sqrt(n), fit_intercept=False)


def design_report(problem: Problem) -> Any:
    fit = ours.model(problem, float(problem.values[0])).fit(problem.X, problem.y)
    return sp.diagnostics.report(fit, problem.X, problem.y)


def folds_by_hand(problem: Problem) -> None:
    n, p = problem.X.shape
    for fold in range(FOLDS):
        kept = np.arange(n) % FOLDS != fold
        b, intercept = cp.Variable(p), cp.Variable()
        loss = cp.sum_squares(problem.y[kept] - intercept - problem.X[kept] @ b) / (2 * kept.sum())
        cp.Problem(cp.Minimize(loss + problem.values[0] * cp.norm1(b))).solve(solver="CLARABEL")


def race(table: str, problem: Problem, peer: Peer, target: float, solve: Any) -> Race:
    return Race(table, problem, [peer], target, solve, label=table, refereed=False)


CV_GLMNET = replace(GLMNET, name="cv.glmnet", setting={"folds": FOLDS})
RIBOFLAVIN, SQUARE = Problem("Lasso", "riboflavin", 0.1), Problem("Lasso", "1600×2000")
CASES = [
    race(f"10-fold CV against {peer.name}", Problem("Lasso", data, 0.01, 100), peer, target, tune)
    for peer, target in [(CV_GLMNET, 3), (Peer("LassoCV", lasso_cv), 5)]
    for data in ("riboflavin", "500×20000")
] + [
    race("Debiasing", RIBOFLAVIN, Peer("hidimstat", hidimstat), 10, debias),
    race("State evolution", SQUARE, Peer("one simulated path", simulated_path), 1, state_evolution),
    race(
        "Fit and design report", RIBOFLAVIN, Peer("10 CVXPY fits", folds_by_hand), 1, design_report
    ),
]
