"""The values at which a Lasso path bends."""

import numpy as np

from spreg.arrays import Floats
from spreg.functions.euclidean import Squares
from spreg.solve.driver import Family


def lasso_knots(family: Family) -> Floats:
    """Every value of the Param at which a column enters or leaves, from lam_max down to 0."""
    from sklearn.linear_model import lars_path

    problem, doubled = family.at(1.0), family.at(2.0)
    core = problem.core
    weights, lower, upper = (core.flat(values) for values in (core.l1, core.lower, core.upper))
    usable = (lower < upper) & (problem.design.norms > 0)
    plain = len(problem.pieces) == 1 and isinstance(problem.pieces[0].function, Squares)
    plain &= core.groups is None and not problem.concave and bool(weights.any())
    plain &= np.allclose(doubled.core.flat(doubled.core.l1), 2 * weights)
    if not (plain and np.isinf(lower[usable]).all() and np.isinf(upper[usable]).all()):
        raise ValueError(
            "values='knots' needs a Lasso: SquaredLoss() + L1(Param(...)), with any weights and "
            "no constraints. For other models, pass numbers or leave values out."
        )
    held, free = (np.flatnonzero(usable & side) for side in (weights > 0, weights == 0))
    vectors = np.vstack([problem.design.dense(held) / weights[held, None], problem.response]).T
    if free.size:
        Z = problem.design.dense(free).T / problem.design.units[free]
        vectors -= Z @ np.linalg.lstsq(Z, vectors)[0]
    Z, y = vectors[:, :-1], vectors[:, -1]
    top = np.abs(y @ Z).max(initial=0.0)
    if top == 0:
        return np.zeros(1)
    # scikit-learn's thresholds are absolute, so it gets columns of length 1 and lam_max = 1000.
    unit = np.linalg.norm(Z, axis=0).max()
    gain = 1000 * len(y) * unit / top
    alphas, _, _ = lars_path(Z / unit, y * gain, method="lasso", max_iter=50 * min(Z.shape) + 500)
    knots = np.unique(np.where(alphas > 1e-7, alphas, 0.0) * top / 1000)[::-1]
    return knots if knots[-1] == 0 else np.append(knots, 0.0)
