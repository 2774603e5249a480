"""Right answers for the tests of the certificate, found without spreg."""

import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np


def by_hand(X, y, loss, penalty=lambda b: 0, constraints=lambda b: [], intercept=True):
    """The coefficients, intercept and value at which loss(residuals) + penalty(b) is least."""
    b, level = cp.Variable(X.shape[1]), cp.Variable() if intercept else cp.Constant(0.0)
    problem = cp.Problem(cp.Minimize(loss(y - level - X @ b) + penalty(b)), constraints(b))
    # Some cones stall short of the tightest setting.
    for tol in (1e-13, 1e-11, 1e-9):
        with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
            problem.solve(cp.CLARABEL, tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
        if problem.status == cp.OPTIMAL:
            break
    assert problem.status == cp.OPTIMAL
    return b.value, float(level.value), float(problem.objective.value)


def half_mean_square(r):
    return cp.sum_squares(r) / (2 * r.size)


def projection(W, y):
    """The least-squares fitted values, from columns of length 1."""
    W = W / np.linalg.norm(W, axis=0)
    return W @ np.linalg.lstsq(W, y, rcond=1e-14)[0]


def assert_same_fitted(fitted, right, objective):
    """Under the squared loss, a gap of 1e-6 bounds half the mean square of the difference."""
    assert np.mean((fitted - right) ** 2) / 2 <= 1e-6 * objective
