"""Whether a random likelihood model lacks an optimum, by a linear programme of our own."""

import numpy as np
from scipy.optimize import linprog

# Penalties that level off, and so stop no direction.
BOUNDED = ("scad", "mcp", "group-mcp")
# The programme's tolerance, times a step of this length, must stay far below 1.
LONGEST = 1e5


def separated(case):
    """Whether some direction helps a row for ever, hurts none, and is free of every other term."""
    if case.loss not in ("logistic", "poisson"):
        return False
    used = case.weights > 0
    y, eta = case.y[used], np.c_[case.Z, np.full(len(case.y), case.options["fit_intercept"])][used]
    if case.loss == "logistic":
        gains, zero = (2 * y - 1)[:, None] * eta, []
    else:
        gains, zero = -eta[y == 0], [eta[y > 0]]
    negative = [-gains]
    for part in case.addends[1:] + case.bounds:
        if part.kind not in BOUNDED:
            rows = _rows(case, part, eta)
            (negative if part.kind in ("nonneg", "ineq") else zero).append(rows)
    below, level = (_unit_rows(rows, eta.shape[1]) for rows in (negative, zero))
    found = linprog(
        -gains.sum(axis=0),
        np.vstack([below, gains]),
        np.r_[np.zeros(len(below)), np.ones(len(gains))],
        level,
        np.zeros(len(level)),
        bounds=(-LONGEST, LONGEST),
    )
    # A direction can be stretched until some row gains 1.
    return bool(found.status == 0 and -found.fun > 0.5)


def _rows(case, part, eta):
    """The linear forms of (x, x0) that a term holds at zero, or below it, far from the origin."""
    if part.kind == "residual":
        return eta
    if part.kind == "tube":
        return eta * np.r_[np.ones(eta.shape[1] - 1), 0]
    x = np.eye(eta.shape[1])[part.where]
    if part.kind in ("eq", "ineq"):
        return part.given["A"] / case.spread[part.where] @ x
    if part.kind in ("fused", "trend", "generalized"):
        return part.given["D"] * (case.scale / case.spread)[part.where] @ x
    if part.kind == "weighted":
        return x[part.given["weights"] > 0]
    return -x


def _unit_rows(blocks, width):
    rows = np.vstack([np.zeros((1, width)), *blocks])
    return rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-300)
