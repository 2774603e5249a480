"""Built-in terms, as a user would write them in CVXPY."""

import cvxpy as cp
import numpy as np

import spreg as sp


def _group_norms(b, labels):
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return sum(np.sqrt(len(group)) * cp.norm2(b[group]) for group in groups)


def _losses(delta, q):
    return {
        "squared": lambda r: cp.square(r) / 2,
        "huber": lambda r: cp.huber(r, delta) / 2,
        "quantile": lambda r: cp.maximum(q * r, (q - 1) * r),
        "logistic": lambda y, eta: cp.logistic(eta) - cp.multiply(y, eta),
        "poisson": lambda y, eta: cp.exp(eta) - cp.multiply(y, eta),
    }


def _penalties(lam, l2, labels, sequence, D, weights):
    """Each one's strength and expression."""
    return {
        "l1": (lam, lambda b: cp.norm1(b)),
        "weighted": (lam, lambda b: weights @ cp.abs(b)),
        "ridge": (l2, lambda b: cp.sum_squares(b) / 2),
        "net": (lam, lambda b: cp.norm1(b) + l2 / lam / 2 * cp.sum_squares(b)),
        "group": (lam, lambda b: _group_norms(b, labels)),
        "sparse-group": (lam, lambda b: 0.7 * _group_norms(b, labels) + 0.3 * cp.norm1(b)),
        "slope": (lam, lambda b: cp.dotsort(cp.abs(b), sequence)),
        **dict.fromkeys(["fused", "trend", "generalized"], (lam, lambda b: cp.norm1(D @ b))),
    }


def _constraints(given):
    return {
        "nonneg": lambda b: b >= 0,
        "box": lambda b: [b >= given["lower"], b <= given["upper"]],
        "eq": lambda b: given["A"] @ b == given["b"],
        "ineq": lambda b: given["A"] @ b <= given["b"],
        "ball": lambda b: cp.norm1(b) <= given["radius"],
    }


def spelled(part, standardize):
    """A part of a random model as a user's term, or None if it has no such form."""
    if part.where is None:
        function = _losses(**part.given).get(part.kind)
        return function and sp.loss(_named(function, part))()
    if "lam" in part.given:
        lam, function = _penalties(**part.given).get(part.kind, (None, None))
        return function and sp.penalty(_named(function, part))(lam, on=part.where)
    # A user's constraint never sees standardised coefficients, but L1Ball does.
    if part.kind == "ball" and standardize:
        return None
    function = _constraints(part.given).get(part.kind)
    return function and sp.constraint(_named(function, part))(on=part.where)


def _named(function, part):
    function.__name__ = "own_" + part.kind.replace("-", "_")
    return function
