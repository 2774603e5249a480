"""The multipliers of constraints that are known only as CVXPY expressions."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.functions.base import Conic


def cvxpy_multipliers(conic: Callable[[Any], Conic], point: Floats, normal: Floats) -> Any:
    """Split an outward normal of the constraints' set at `point` among the constraints.

    `point` is the projection of point + t * normal, whose multipliers are the ones sought.
    Returns one value for a single constraint, else a list.
    """
    import cvxpy as cp

    b = cp.Variable(len(point))
    _, constraints = conic(b)
    force, reach = np.abs(normal).max(), np.abs(point).max() or 1.0
    direction = normal / force if force else normal
    objective = 1e-3 * cp.sum_squares((b - point) / reach) - direction @ b / reach
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        cp.Problem(cp.Minimize(objective), constraints).solve(
            cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12
        )

    def restore(dual: Any) -> Any:
        if isinstance(dual, list):
            return [restore(part) for part in dual]
        exact = np.where(np.abs(dual) * reach > 1e-9, dual, 0.0) * force * reach
        return exact if exact.ndim else float(exact)

    duals = [restore(constraint.dual_value) for constraint in constraints]
    return duals[0] if len(duals) == 1 else duals
