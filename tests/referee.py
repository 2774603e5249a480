"""Judge an answer by the hand-written model, with no help from spreg.

An answer is condemned only by a rival that is shown to be better, so a reference that is
inaccurate can miss a fault but cannot invent one.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

TOL = 1e-6
# The relative error of a short sum of products.
ROUNDING = 4 * np.finfo(float).eps


class Point(NamedTuple):
    """An answer as the hand-written model sees it."""

    value: float
    violation: float
    eta: np.ndarray
    b: np.ndarray


def point_at(case, coef, intercept):
    return _point(case, case.evaluate(coef, intercept))


def optimum(case):
    """The hand-written solver's answer, or None if it finds none."""
    best = case.reference()
    return None if best is None or not np.isfinite(best).all() else _point(case, best)


def _point(case, figures):
    return Point(*figures, case.eta.value, case.b.value)


def row_losses(case, eta):
    """Each row's loss, less the least that it could be. For a root loss, its square."""
    y, r = case.y, case.y - eta
    if case.loss == "huber":
        clipped = np.minimum(np.abs(r), case.delta)
        return clipped * (np.abs(r) - clipped / 2)
    return {
        "squared": lambda: r**2 / 2,
        "sqrt": lambda: r**2,
        "scaled": lambda: r**2,
        "quantile": lambda: np.maximum(case.q * r, (case.q - 1) * r),
        "power": lambda: np.abs(r) ** 1.5,
        "logistic": lambda: np.logaddexp(0, (1 - 2 * y) * eta),
        "poisson": lambda: np.exp(np.minimum(eta, 700)) - y * eta - y + xlogy(y, y),
        "none": lambda: 0 * r,
    }[case.loss]()


def _loss(case, eta):
    mean = case.weights @ row_losses(case, eta)
    return np.sqrt(mean) if case.loss in ("sqrt", "scaled") else mean


def _null(case):
    return case.size**case.degree if case.loss != "none" else 100 * case.top * case.typical


def scale_at(case, point):
    """What a gap is measured against: the objective, less its constants and an outlier's loss.

    A strong unpenalised signal cannot inflate it, since only changed models hold one.
    """
    value = point.value
    if case.outlier:
        value -= case.weights[0] * row_losses(case, point.eta)[0]
    if case.loss == "poisson":
        return max(value - case.weights @ (case.y - xlogy(case.y, case.y)), 1.0)
    return max(value, 1e-4 ** (case.degree or 0.5) * _null(case))


def rounding(case, point, X, coef, intercept):
    """How far rounding can move the objective, where the answer is `coef` on the columns X."""
    blur = ROUNDING * np.sqrt(case.weights @ (abs(X) @ np.abs(coef) + abs(intercept)) ** 2)
    blur /= case.unit
    slope = 2 * (scale_at(case, point) + blur**2) ** (1 - 1 / (case.degree or 1))
    if case.loss == "poisson":
        slope += case.weights @ np.abs(case.y - np.exp(np.minimum(point.eta, 700)))
    return slope * blur


def beaten(case, point, rival, slack, name="the reference"):
    """How a rival shows that a point's gap is above TOL, or None. `slack` is for rounding."""
    if not point.violation <= 10 * TOL:
        return f"infeasible by {point.violation:.1e}"
    if rival is None:
        return None
    scale = scale_at(case, point)
    # A rival that is itself slightly infeasible may lie below the true optimum.
    allowed = TOL * scale + slack + 1e3 * rival.violation * max(scale, _null(case))
    excess = point.value - rival.value
    if not excess <= allowed:
        return f"objective {point.value:.9g} is above that of {name} by {excess / scale:.1e}"
    # The midpoint is feasible too, so a convex term sags there by at most the points' mean
    # excess. For least squares the sag is |Δ eta|² / 8; where answers may differ, it is zero.
    most = allowed + max(-excess, 0) / 2
    ends = (_loss(case, point.eta) + _loss(case, rival.eta)) / 2
    if ends - _loss(case, (point.eta + rival.eta) / 2) > most:
        apart = np.sqrt(case.weights @ (point.eta - rival.eta) ** 2)
        return f"fitted values differ from those of {name} by {apart:.1e}"
    for part in case.addends:
        if part.kind in ("ridge", "net"):
            apart = np.linalg.norm((point.b - rival.b)[part.where])
            if part.given["l2"] * case.unit ** (2 - case.degree) * apart**2 / 8 > most:
                return f"coefficients differ from those of {name} by {apart:.1e}"
    return None


def misreported(case, point, objective, slack):
    """What is wrong with the objective that a fit reports, in the hand-written units, or None."""
    if abs(objective - point.value) <= TOL * scale_at(case, point) + slack:
        return None
    return f"reports objective {objective:.9g}, but it is {point.value:.9g}"


def examine(case, fit):
    """What is wrong with a certified fit (or None), and the reference that it was held against.

    Under a concave penalty, the fit must be optimal for that penalty's tangent there.
    """
    if case.tangent is not None:
        case.place(fit.coef, fit.intercept)
        case = copy(case)
        case.objective = case.objective + case.tangent()
    best, point = optimum(case), point_at(case, fit.coef, fit.intercept)
    slack = rounding(case, point, case.X, fit.coef, fit.intercept)
    wrong = beaten(case, point, best, slack)
    if (np.diff(fit.history) > 0).any():
        wrong = wrong or "its history rises"
    if case.tangent is None:
        wrong = wrong or misreported(case, point, fit.objective / case.unit**case.degree, slack)
    return wrong, best


def fault(case, fit):
    """What is wrong with a certified fit by the hand-written model's account, or None."""
    return examine(case, fit)[0]
