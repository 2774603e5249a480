"""Three penalties that spreg does not have, as a user would write them, each with its prox."""

from typing import Any

import cvxpy as cp
import numpy as np

from benchmarks.referee import BERHU_DELTA, group_size
from spreg.arrays import Floats


def by_group(b: Any) -> Any:
    """The coefficients, one group a row."""
    return b.reshape((-1, group_size(b.size)), order="C")


def berhu(b: cp.Expression) -> cp.Expression:
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - BERHU_DELTA)) / (2 * BERHU_DELTA)


def berhu_prox(v: Floats, step: float) -> Floats:
    size = np.minimum(np.maximum(np.abs(v) - step, 0), np.abs(v) / (1 + step / BERHU_DELTA))
    return np.sign(v) * size


def bridge(b: cp.Expression) -> cp.Expression:
    return cp.norm1(b) + cp.sum(cp.power(cp.abs(b), 1.5)) / 1.5


def bridge_prox(v: Floats, step: float) -> Floats:
    # The size t solves t + step·√t = soft-thresholded |v|, a quadratic in √t.
    soft = np.maximum(np.abs(v) - step, 0)
    return np.sign(v) * (2 * soft / (np.sqrt(step**2 + 4 * soft) + step)) ** 2


def group_max(b: cp.Expression) -> cp.Expression:
    return cp.sum(cp.max(cp.abs(by_group(b)), axis=1))


def group_max_prox(v: Floats, step: float) -> Floats:
    # Each group is clipped at the level that cuts off a total of `step`.
    blocks = by_group(v)
    totals = np.cumsum(-np.sort(-np.abs(blocks), axis=1), axis=1)
    levels = (totals - step) / np.arange(1, blocks.shape[1] + 1)
    level = np.maximum(levels.max(axis=1, keepdims=True), 0)
    return np.clip(blocks, -level, level).ravel()


USER_PENALTIES = {
    "berhu": (berhu, berhu_prox),
    "ℓ1 + ℓ1.5": (bridge, bridge_prox),
    "group ℓ∞": (group_max, group_max_prox),
}
