"""A bound on the conjugate of a CVXPY expression, from a dual point of its cone programme.

Let f(v) = min x'Px/2 + q'x + constant over x = (v, w) with h - Ax in the cone K. Take any x0, and
any z in the dual cone K* with P x0 + q + A'z = (y, 0). Then

    f*(y) <= x0'P x0 / 2 + h'z - constant

(Boyd and Vandenberghe 2004, section 5.9).
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spreg.arrays import Floats
from spreg.functions.base import Function
from spreg.tolerances import EVALUATION_ERROR, ROUNDING

if TYPE_CHECKING:
    from spreg.functions.cones import ConeProgram


class ConeDual(NamedTuple):
    """x0 and z, for the programme of weight * f(unit * v)."""

    unit: Floats
    weight: float
    x: Floats
    z: Floats


def conjugate_bound(function: Function, dual: ConeDual | None, y: Floats) -> float:
    """At least f*(y); infinite unless the dual equations hold to rounding."""
    if dual is None:
        return np.inf
    program = function.cone_program(dual.unit, dual.weight)
    z, curve = into_dual_cone(program, dual.z), program.P @ dual.x
    residual = program.dual_residual(dual.x, z)
    residual[: program.width] -= dual.weight * dual.unit * y
    terms = abs(program.P) @ np.abs(dual.x) + np.abs(program.q) + np.abs(z) @ abs(program.A)
    # Scaling gave the variables like sizes, so the largest terms measure every equation.
    if not (np.abs(residual) <= ROUNDING * terms.max(initial=0.0)).all():
        return np.inf
    parts = np.concatenate([dual.x * curve / 2, program.h * z, [-program.constant]])
    return float(parts.sum() + EVALUATION_ERROR * np.abs(parts).sum()) / dual.weight


def into_dual_cone(program: "ConeProgram", z: Floats) -> Floats:
    """z if it lies in the dual of the programme's cone; else a point nearby that does."""
    from scipy.special import rel_entr

    from spreg.functions import cones

    z = z.copy()
    for kind, rows, powers in program.by_kind():
        block = z[rows]
        if kind == cones.NONNEGATIVE:
            block = np.maximum(block, 0.0)
        elif kind == cones.SECOND_ORDER:
            block[:, 0] = np.maximum(block[:, 0], np.linalg.norm(block[:, 1:], axis=1))
        elif kind == cones.SEMIDEFINITE:
            row, column, _ = cones.triangle(rows.shape[1])
            least = np.linalg.eigvalsh(cones.unpacked(block))[:, :1]
            block[:, row == column] -= np.minimum(least, 0.0)
        elif kind == cones.EXPONENTIAL:
            # u <= 0 <= w, and v >= u - u log(-u / w).
            w = np.maximum(block[:, 2], 0.0)
            u = np.minimum(block[:, 0], 0.0) * (w > 0)
            block = np.column_stack([u, np.maximum(block[:, 1], u + rel_entr(-u, w)), w])
        elif kind == cones.POWER:
            # u, v >= 0, and |w| <= (u / a)^a (v / (1 - a))^(1 - a).
            u, v = np.maximum(block[:, :2], 0.0).T
            reach = (u / powers) ** powers * (v / (1 - powers)) ** (1 - powers)
            block = np.column_stack([u, v, np.clip(block[:, 2], -reach, reach)])
        z[rows] = block
    return z
