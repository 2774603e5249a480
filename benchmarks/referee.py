"""Scores anyone's coefficients, in NumPy alone. It imports nothing of spreg.

With eta = intercept + Xb, a model is loss(eta) + penalty(b). For any u that sums to zero,
loss.dual(u) − penalty*(X'u/n) is a lower bound on the optimum. The referee takes u from the
answer's own residuals, shrunk until it is feasible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

ACCURACY = 1e-6
# Only an answer this feasible may set the best objective: a violation buys a lower one.
FEASIBLE = 1e-9
HUBER_DELTA, QUANTILE, BERHU_DELTA, SCAD_A, MCP_GAMMA = 0.5, 0.5, 0.1, 3.7, 3.0


def group_size(p: int) -> int:
    """Groups are runs of this many columns; the last may be shorter."""
    return 4 if p < 100 else 8


def slope_sequence(p: int) -> Array:
    return np.sqrt(np.log(2 * p / np.arange(1, p + 1)) / np.log(2 * p))


@dataclass(frozen=True)
class Loss:
    value: Callable[[Array, Array], Any]  # of (y, eta)
    residual: Callable[[Array, Array], Any]  # −n × the gradient in eta
    dual: Callable[[Array, Array], Any] | None  # of (y, u)


@dataclass(frozen=True)
class Penalty:
    """Functions of (b or the score h, the grid value). Which are given decides the scoring."""

    value: Callable[[Array, float], float]
    threshold: Callable[[Array], float]  # the smallest lam at which score h gives b = 0
    conjugate: Callable[[Array, float], float] | None = None  # None: 0 up to the threshold
    derivative: Callable[[Array, float], Array] | None = None  # concave penalties only
    violation: Callable[[Array, float], float] = lambda b, lam: 0.0


def _xlogx(v: Array) -> Array:
    return v * np.log(np.maximum(v, 1e-300))


def _rms(v: Array) -> float:
    return np.sqrt(np.mean(v**2))


def _huber(r: Array) -> float:
    inner = np.minimum(np.abs(r), HUBER_DELTA)
    return float(np.mean(inner * (np.abs(r) - inner / 2)))


def _over(v: Array, level: Any) -> Array:
    return np.maximum(np.abs(v) - level, 0)


def _l1(v: Array) -> float:
    return np.abs(v).sum()


def _largest(v: Array) -> float:
    return np.abs(v).max()


def _blocks(v: Array) -> Array:
    size = group_size(v.size)
    return np.pad(np.abs(v), (0, -v.size % size)).reshape(-1, size)


def _group_weights(p: int) -> Array:
    return np.sqrt(_blocks(np.ones(p)).sum(axis=1))


def _group_norm(b: Array) -> float:
    return _group_weights(b.size) @ np.linalg.norm(_blocks(b), axis=1)


def _root(falling: Callable[[float], float], low: float, high: float) -> float:
    for _ in range(56):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > 0 else (low, middle)
    return high


def _sparse_group_threshold(h: Array) -> float:
    blocks, weights = _blocks(h), _group_weights(h.size)

    def excess(lam: float) -> float:
        return np.max(np.linalg.norm(_over(blocks, lam / 2), axis=1) - weights * lam / 2)

    return _root(excess, 0, 2 * _largest(h))


def _sorted(v: Array) -> Array:
    return np.sort(np.abs(v))[::-1]


def _berhu_conjugate(h: Array, lam: float) -> float:
    over = _over(h / lam, 1)
    return lam * BERHU_DELTA * np.sum(over + over**2 / 2)


def _scad(b: Array, lam: float) -> float:
    t = np.minimum(np.abs(b), SCAD_A * lam)
    return np.sum(lam * t - _over(t, lam) ** 2 / (2 * (SCAD_A - 1)))


def _mcp(b: Array, lam: float) -> float:
    t = np.minimum(np.abs(b), MCP_GAMMA * lam)
    return np.sum(lam * t - t**2 / (2 * MCP_GAMMA))


SQUARED = Loss(
    lambda y, eta: np.mean((y - eta) ** 2) / 2,
    lambda y, eta: y - eta,
    lambda y, u: np.mean(u * y - u**2 / 2),
)
SQRT = Loss(
    lambda y, eta: _rms(y - eta),
    lambda y, eta: (y - eta) / _rms(y - eta),
    lambda y, u: np.mean(u * y),
)
HUBER = Loss(
    lambda y, eta: _huber(y - eta),
    lambda y, eta: np.clip(y - eta, -HUBER_DELTA, HUBER_DELTA),
    SQUARED.dual,
)
LOGISTIC = Loss(
    lambda y, eta: np.mean(np.logaddexp(0, eta) - y * eta),
    lambda y, eta: y - (1 + np.tanh(eta / 2)) / 2,
    lambda y, u: -np.mean(_xlogx(y - u) + _xlogx(1 - y + u)),
)
# Half the deviance, so that the null objective is a meaningful, positive scale.
POISSON = Loss(
    lambda y, eta: np.mean(np.exp(eta) - y * eta + _xlogx(y) - y),
    lambda y, eta: y - np.exp(eta),
    lambda y, u: np.mean(_xlogx(y) - _xlogx(y - u) - u),
)
PINBALL = Loss(
    lambda y, eta: np.mean((y - eta) * (QUANTILE - (y < eta))),
    lambda y, eta: QUANTILE - (y < eta),
    None,
)
NO_LOSS = Loss(lambda y, eta: 0.0, SQUARED.residual, None)

L1 = Penalty(lambda b, lam: lam * _l1(b), _largest)
_ON_SQUARED_LOSS = {
    "Lasso": L1,
    "elastic net": Penalty(
        lambda b, lam: lam * (_l1(b) / 2 + np.sum(b**2) / 4),
        lambda h: 2 * _largest(h),
        lambda h, lam: np.sum(_over(h, lam / 2) ** 2) / lam,
    ),
    "group": Penalty(
        lambda b, lam: lam * _group_norm(b),
        lambda h: np.max(np.linalg.norm(_blocks(h), axis=1) / _group_weights(h.size)),
    ),
    "sparse-group": Penalty(
        lambda b, lam: lam * (_l1(b) + _group_norm(b)) / 2, _sparse_group_threshold
    ),
    # The grid value is the radius, so there is no threshold: the ratio is the radius itself.
    "ℓ1 ball": Penalty(
        lambda b, radius: 0.0,
        lambda h: 1.0,
        lambda h, radius: radius * _largest(h),
        violation=lambda b, radius: _l1(b) / radius - 1,
    ),
    "sum-to-zero": Penalty(
        L1.value,
        lambda h: np.ptp(h) / 2,
        violation=lambda b, lam: abs(b.sum()) / max(_l1(b), 1e-300),
    ),
    "Slope": Penalty(
        lambda b, lam: lam * np.sum(_sorted(b) * slope_sequence(b.size)),
        lambda h: np.max(np.cumsum(_sorted(h)) / np.cumsum(slope_sequence(h.size))),
    ),
    "berhu": Penalty(
        lambda b, lam: lam * (_l1(b) + np.sum(_over(b, BERHU_DELTA) ** 2) / (2 * BERHU_DELTA)),
        _largest,
        _berhu_conjugate,
    ),
    "ℓ1 + ℓ1.5": Penalty(
        lambda b, lam: lam * (_l1(b) + np.sum(np.abs(b) ** 1.5) / 1.5),
        _largest,
        lambda h, lam: lam * np.sum(_over(h / lam, 1) ** 3) / 3,
    ),
    "group ℓ∞": Penalty(
        lambda b, lam: lam * _blocks(b).max(axis=1).sum(), lambda h: _blocks(h).sum(axis=1).max()
    ),
    "SCAD": Penalty(
        _scad,
        _largest,
        derivative=lambda t, lam: np.clip((SCAD_A * lam - t) / (SCAD_A - 1), 0, lam),
    ),
    "MCP": Penalty(_mcp, _largest, derivative=lambda t, lam: np.maximum(lam - t / MCP_GAMMA, 0)),
}
MODELS = {name: (SQUARED, penalty) for name, penalty in _ON_SQUARED_LOSS.items()} | {
    "square-root": (SQRT, L1),
    "logistic": (LOGISTIC, L1),
    "Poisson": (POISSON, L1),
    "Huber": (HUBER, L1),
    "quantile": (PINBALL, L1),
    "Dantzig": (NO_LOSS, Penalty(lambda b, lam: _l1(b), _largest)),
}


def has_gap(model: str) -> bool:
    loss, penalty = MODELS[model]
    return loss.dual is not None and penalty.derivative is None


def is_concave(model: str) -> bool:
    return MODELS[model][1].derivative is not None


def largest_value(model: str, X: Any, y: Array) -> float:
    """The smallest lam at which b = 0."""
    loss, penalty = MODELS[model]
    return penalty.threshold(X.T @ loss.residual(y, _centred(loss, y, 0 * y)) / y.size)


def _centred(loss: Loss, y: Array, eta: Array) -> Array:
    """eta with the best intercept, at which the residuals sum to zero."""
    return eta + _root(lambda shift: loss.residual(y, eta + shift).sum(), -8, 8)


def score(
    model: str, X: Any, y: Array, values: Array, coefs: Array, intercepts: Array, use_gap: bool
) -> tuple[Array, Array]:
    """The objective and the error at each grid value.

    The error is the larger of the constraints' violation and: the duality gap over the null
    objective; or, for a concave penalty, the distance from stationarity over lam_max. A convex
    model with no simple gap gets only the violation here; `excess` judges its objective.
    """
    loss, penalty = MODELS[model]
    etas = (X @ coefs.T).T + intercepts[:, None]
    points = np.array([loss.residual(y, _centred(loss, y, eta)) for eta in etas])
    scores = (X.T @ points.T).T / y.size
    null, top = loss.value(y, _centred(loss, y, 0 * y)), largest_value(model, X, y)
    objectives, errors = [], []
    for lam, b, eta, u, h in zip(values, coefs, etas, points, scores, strict=True):
        objective, error = loss.value(y, eta) + penalty.value(b, lam), 0.0
        if penalty.derivative is not None:
            slope = penalty.derivative(np.abs(b), lam)
            # Clipping to the subdifferential, not testing b == 0, is continuous in b.
            error = _largest(h - np.clip(b + h, -slope, slope)) / top
        elif use_gap and loss.dual and penalty.conjugate is not None:
            error = (objective - loss.dual(y, u) + penalty.conjugate(h, lam)) / null
        elif use_gap and loss.dual:
            error = (objective - loss.dual(y, u / max(1, penalty.threshold(h) / lam))) / null
        elif loss is NO_LOSS:
            error = (_largest(h) - lam) / top
        objectives.append(objective)
        errors.append(np.max([error, penalty.violation(b, lam), 0]))
    return np.array(objectives), np.nan_to_num(errors, nan=np.inf)


def excess(objectives: Array, best: Array) -> float:
    """How far the objectives lie above the best found, where both are known (not NaN)."""
    known = ~np.isnan(objectives - best)
    return np.max((objectives - best)[known] / np.nanmax(best), initial=0) if known.any() else 0.0
