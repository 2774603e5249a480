"""The multipliers of constraints that are known only as CVXPY expressions."""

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

    force, reach = np.abs(normal).max(), np.abs(point).max() or 1.0
    move = cp.Variable(len(point))
    _, constraints = conic(point + reach * move)
    direction = normal / force if force else normal
    problem = cp.Problem(cp.Minimize(1e-3 * cp.sum_squares(move) - direction @ move), constraints)
    # `solve` would warn of inaccuracy, and warning filters cannot be set safely from threads.
    data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={})
    for tol in (1e-12, 1e-8, 1e-5):
        options = {"tol_gap_abs": tol, "tol_gap_rel": tol, "tol_feas": tol}
        answer = chain.invert(chain.solve_via_data(problem, data, solver_opts=options), inverse)
        if answer.status in cp.settings.SOLUTION_PRESENT:
            problem.unpack(answer)
            break
    else:
        raise ValueError(
            "This constraint's multipliers could not be told apart. Write it in units nearer 1."
        )

    def restore(dual: Any) -> Any:
        if isinstance(dual, list):
            return [restore(part) for part in dual]
        exact = np.where(np.abs(dual) * reach > 1e-9, dual, 0.0) * force * reach
        return exact if exact.ndim else float(exact)

    duals = [restore(constraint.dual_value) for constraint in constraints]
    return duals[0] if len(duals) == 1 else duals
