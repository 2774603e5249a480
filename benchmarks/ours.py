"""spreg's side of each race, through its public calls. Building the model is timed too."""

from functools import cache
from typing import Any

import numpy as np

import spreg as sp
from benchmarks import referee
from benchmarks.penalties import USER_PENALTIES
from benchmarks.problem import Answer, Problem


@cache
def _user_penalty(name: str, with_prox: bool) -> Any:
    expression, prox = USER_PENALTIES[name]
    return sp.penalty(prox=prox)(expression) if with_prox else sp.penalty(expression)


def model(problem: Problem, lam: Any, with_prox: bool = False) -> Any:
    if problem.model in USER_PENALTIES:
        return sp.Model(sp.SquaredLoss() + _user_penalty(problem.model, with_prox)(lam))
    p, squared = problem.X.shape[1], sp.SquaredLoss()
    models = {
        "Lasso": lambda: sp.Model(squared + sp.L1(lam)),
        "elastic net": lambda: sp.Model(squared + sp.ElasticNet(0.5 * lam, 0.5 * lam)),
        "group": lambda: sp.Model(squared + sp.Group(lam, problem.groups)),
        "sparse-group": lambda: sp.Model(squared + sp.SparseGroup(lam, problem.groups, alpha=0.5)),
        "ℓ1 ball": lambda: sp.Model(squared, [sp.L1Ball(lam)]),
        "sum-to-zero": lambda: sp.Model(squared + sp.L1(lam), [sum_to_zero(p)]),
        "Slope": lambda: sp.Model(squared + sp.Slope(lam, referee.slope_sequence(p))),
        "SCAD": lambda: sp.Model(squared + sp.SCAD(lam, a=referee.SCAD_A)),
        "MCP": lambda: sp.Model(squared + sp.MCP(lam, gamma=referee.MCP_GAMMA)),
        "square-root": lambda: sp.Model(sp.SqrtLoss() + sp.L1(lam)),
        "logistic": lambda: sp.Model(sp.LogisticLoss() + sp.L1(lam)),
        "Poisson": lambda: sp.Model(sp.PoissonLoss() + sp.L1(lam)),
        "Huber": lambda: sp.Model(sp.HuberLoss(referee.HUBER_DELTA) + sp.L1(lam)),
        "quantile": lambda: sp.Model(sp.QuantileLoss(referee.QUANTILE) + sp.L1(lam)),
        "Dantzig": lambda: sp.Model(sp.L1(1.0), [sp.ScoreTube(lam)]),
    }
    return models[problem.model]()


def sum_to_zero(p: int) -> Any:
    return sp.LinearEq(np.ones((1, p)), np.zeros(1))


def solve(problem: Problem, solver: str = "auto", with_prox: bool = False) -> Answer:
    """A single fit, or a path if the grid has several values."""
    X, y, values = problem.X, problem.y, problem.values
    if problem.count == 1:
        fit = model(problem, float(values[0]), with_prox).fit(X, y, solver=solver)
        return Answer(fit.coef[None], fit.intercept)
    path = model(problem, sp.Param("lam"), with_prox).path(X, y, values=values, solver=solver)
    return Answer(path.coefs, path.intercepts)
