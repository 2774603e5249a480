"""scikit-learn, celer, skglm and sortedl1. Each is imported only when it runs."""

from typing import Any

import numpy as np
from scipy.sparse import csc_matrix

from benchmarks import referee
from benchmarks.peers.base import Ladder, Peer, decades, ladder
from benchmarks.problem import Answer, Problem
from spreg.arrays import Floats

PATIENT = 1_000_000  # an iteration limit that never decides
# scikit-learn and celer stop on a gap relative to twice the null objective.
GAPS = decades(4, 13, digit=5)


def _l1_ratio(problem: Problem) -> float:
    return 0.5 if problem.model == "elastic net" else 1.0


def _centring(problem: Problem) -> dict[str, Floats]:
    """The arguments through which both libraries' estimators centre a sparse X."""
    X = problem.X
    return {"X_offset": X.mean(axis=0), "X_scale": np.ones(X.shape[1])} if problem.sparse else {}


def _answer(coefs: Floats, centring: dict[str, Floats]) -> Answer:
    return Answer(coefs.T, -centring["X_offset"] @ coefs if centring else 0.0)


def _descent(problem: Problem, **setting: Any) -> Answer:
    from sklearn.linear_model import enet_path

    centring = _centring(problem)
    options = {"l1_ratio": _l1_ratio(problem), "copy_X": False, **centring, **setting}
    return _answer(enet_path(problem.X, problem.y, alphas=problem.values, **options)[1], centring)


def _descent_ladders(problem: Problem) -> list[Ladder]:
    n, p = problem.X.shape
    grams = [True, False] if n > p else [False]
    return [ladder("tol", GAPS, 5e-6, max_iter=PATIENT, precompute=gram) for gram in grams]


def _lars(problem: Problem, **setting: Any) -> Answer:
    from sklearn.linear_model import lars_path

    values = problem.values
    knots, _, path = lars_path(
        problem.X, problem.y, method="lasso", alpha_min=values[-1], **setting
    )
    coefs = np.zeros((values.size, path.shape[0]))
    for j in np.flatnonzero(path.any(axis=1)):
        coefs[:, j] = np.interp(-values, -knots, path[j])
    return Answer(coefs)


def _lars_ladders(problem: Problem) -> list[Ladder]:
    n, p = problem.X.shape
    # It allocates by its step limit, so a needlessly large one would slow it.
    grams = ["auto", None] if n > p else [None]
    return [ladder("max_iter", [500, 1000, 2000, 4000], 500, Gram=gram) for gram in grams]


def _quantile(problem: Problem, **setting: Any) -> Answer:
    from sklearn.linear_model import QuantileRegressor

    model = QuantileRegressor(quantile=referee.QUANTILE, alpha=problem.values[0], **setting)
    model.fit(problem.X, problem.y)
    return Answer(model.coef_[None], model.intercept_)


def _celer(problem: Problem, **setting: Any) -> Answer:
    from celer import celer_path

    centring = _centring(problem)
    options: dict[str, Any] = {"pb": "lasso", "l1_ratio": _l1_ratio(problem)}
    if problem.model == "group":
        sizes = np.bincount(problem.groups)
        options = {"pb": "grouplasso", "groups": sizes.tolist(), "weights": np.sqrt(sizes)}
    path = celer_path(problem.X, problem.y, alphas=problem.values, **options, **centring, **setting)
    return _answer(path[1], centring)


def _celer_ladders(problem: Problem) -> list[Ladder]:
    start = 5e-6 if problem.model == "elastic net" else 5e-7
    return [ladder("tol", GAPS, start, max_iter=200, prune=prune) for prune in (1, 0)]


def _skglm_parts(problem: Problem, **setting: Any) -> tuple[Any, Any, Any]:
    """Its solver, loss and penalty, at strength 1."""
    from skglm import datafits, penalties, solvers
    from skglm.experimental.sqrt_lasso import SqrtQuadratic

    setting |= {"fit_intercept": problem.needs_intercept}
    if problem.model in ("group", "sparse-group"):
        sizes, p = np.bincount(problem.groups), problem.X.shape[1]
        layout = np.r_[0, sizes.cumsum()].astype(np.int32), np.arange(p, dtype=np.int32)
        penalty = penalties.WeightedGroupL2(1.0, np.sqrt(sizes), *layout)
        if problem.model == "sparse-group":
            penalty = penalties.WeightedL1GroupL2(1.0, np.sqrt(sizes) / 2, np.full(p, 0.5), *layout)
            setting |= {"ws_strategy": "fixpoint"}
        return solvers.GroupBCD(**setting), datafits.QuadraticGroup(*layout), penalty
    solver, loss = {
        "square-root": (solvers.ProxNewton, SqrtQuadratic()),
        "logistic": (solvers.ProxNewton, datafits.Logistic()),
        "Poisson": (solvers.ProxNewton, datafits.Poisson()),
        "Huber": (solvers.AndersonCD, datafits.Huber(referee.HUBER_DELTA)),
    }.get(problem.model, (solvers.AndersonCD, datafits.Quadratic()))
    penalty = {
        "elastic net": penalties.L1_plus_L2(1.0, _l1_ratio(problem)),
        "SCAD": penalties.SCAD(1.0, referee.SCAD_A),
        "MCP": penalties.MCPenalty(1.0, referee.MCP_GAMMA),
    }.get(problem.model, penalties.L1(1.0))
    return solver(**setting), loss, penalty


def _skglm(problem: Problem, **setting: Any) -> Answer:
    """A loop of warm starts, as in its own `path`, which only one of its solvers has."""
    solver, loss, penalty = _skglm_parts(problem, **setting)
    X = csc_matrix(problem.X) if problem.sparse else problem.X
    y = 2 * problem.y - 1 if problem.model == "logistic" else problem.y
    n, p = X.shape
    # Its square-root loss is ‖r‖, not ‖r‖/√n.
    values = problem.values * (np.sqrt(n) if problem.model == "square-root" else 1)
    coefs = np.zeros((values.size, p + problem.needs_intercept))
    w, fitted = np.zeros(coefs.shape[1]), np.zeros(n)
    for i, value in enumerate(values):
        penalty.alpha = value
        w = coefs[i] = solver.solve(X, y, loss, penalty, w, fitted)[0]
        support = np.flatnonzero(w[:p])
        fitted = X[:, support] @ w[support] + w[p:].sum()
    return Answer(coefs[:, :p], coefs[:, p:].sum(axis=1))


def _skglm_ladders(problem: Problem) -> list[Ladder]:
    start = 1e-4 if problem.model == "elastic net" else 1e-6
    return [ladder("tol", decades(2, 12), start, max_iter=1000)]


def _sortedl1(problem: Problem, **setting: Any) -> Answer:
    from sortedl1 import Slope

    p = problem.X.shape[1]
    model = Slope(lam=referee.slope_sequence(p), fit_intercept=False, **setting)
    no_exit = {"tol_dev_change": 0.0, "tol_dev_ratio": 1.0, "max_clusters": p + 1}
    path = model.path(problem.X, problem.y, alphas=problem.values, **no_exit)
    return Answer(np.reshape(path.coefs, (p, -1)).T)


DESCENT = Peer("scikit-learn CD", _descent, _descent_ladders)
LARS = Peer("scikit-learn LARS", _lars, _lars_ladders, default="never")
QUANTILE = Peer(
    "scikit-learn",
    _quantile,
    lambda _: [Ladder([{"solver": solver}]) for solver in ("highs-ipm", "highs-ds")],
)
CELER = Peer("celer", _celer, _celer_ladders)
SKGLM = Peer("skglm", _skglm, _skglm_ladders)
SORTEDL1 = Peer("sortedl1", _sortedl1, lambda _: [ladder("tol", decades(3, 12), 1e-6)])
