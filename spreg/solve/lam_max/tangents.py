"""The directional derivative f'(v; u) of a convex function, which describes all its subgradients.

It is the largest y'u over the subgradients y at v (Rockafellar 1970, theorem 23.4). For a sum over
entries those form a box. For a cone programme, f'(v; ·) is a cone programme too.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.functions.base import Conic, Function
from spreg.functions.blocks import INSTANT, Blocks
from spreg.functions.euclidean import Length
from spreg.functions.opaque import Opaque

# Slopes on the two sides that differ by less than this share of the largest are one slope.
KINK = 1e-5
# A slope at zero is read this near to it, in typical sizes, and must stay the same yet nearer.
AT_ZERO = 1e-30
# A cone whose slack is under this, in typical sizes, is at its apex.
ACTIVE = 1e-8


@dataclass(frozen=True, eq=False)
class Box:
    """f'(v; u) - y'u, where the subgradients less y lie from `low` to `high` on `entries`."""

    entries: Ints
    low: Floats
    high: Floats

    @property
    def size(self) -> float:
        ends = np.abs([self.low, self.high])
        return float(ends[np.isfinite(ends)].max(initial=0.0))

    def conic(self, u: Any, weight: float) -> Conic:
        import cvxpy as cp

        rise, fall = cp.Variable(u.size, nonneg=True), cp.Variable(u.size, nonneg=True)
        value, constraints = 0, [u == rise - fall]
        for move, slope in ((rise, self.high), (fall, -self.low)):
            value += np.where(np.isfinite(slope), slope * weight, 0.0) @ move
            if np.isinf(slope).any():
                constraints.append(move[np.flatnonzero(np.isinf(slope))] == 0)
        return value, constraints


@dataclass(frozen=True, eq=False)
class Cone:
    """f'(v; u) - y'u, as a cone programme in u."""

    entries: Ints
    program: Any

    @property
    def size(self) -> float:
        return float(np.abs(self.program.q).max(initial=0.0))

    def conic(self, u: Any, weight: float) -> Conic:
        return replace(self.program, q=weight * self.program.q).conic(u)


def box(function: Function, v: Floats, y: Floats, reach: Floats) -> Box | None:
    """The tangent, if the subgradients form a box. A kink within `reach` counts as being at v."""
    if function.smooth or (isinstance(function, Length) and (np.abs(v) > reach).any()):
        return Box(np.empty(0, np.intp), np.empty(0), np.empty(0))
    if isinstance(function, Blocks) and function.separable:
        l1 = function.flat(function.l1)
        low = np.where(v - reach <= function.lower, -np.inf, np.where(v > reach, l1, -l1))
        high = np.where(v + reach >= function.upper, np.inf, np.where(v < -reach, -l1, l1))
        kinked = (low < high)[0]
    elif (ends := _one_sided_slopes(function, v, reach)) is not None:
        low, high = ends
        kinked = (high - low > KINK * np.abs(ends).max(initial=0.0) * reach.any())[0]
    else:
        return None
    entries = np.flatnonzero(kinked)
    return Box(entries, np.minimum(low - y, 0.0)[0, entries], np.maximum(high - y, 0.0)[0, entries])


def _one_sided_slopes(function: Function, v: Floats, reach: Floats) -> Floats | None:
    """For a sum over entries: its slopes just left of v - reach, and just right of v + reach."""
    if function.separable:
        return np.array([function.prox(v + side * reach, INSTANT)[1] for side in (-1, 1)])
    if not isinstance(function, Opaque) or (entrywise := function.entrywise) is None:
        return None
    if reach.any():
        reach = np.where(reach > 0, reach, AT_ZERO * entrywise.unit)
        return np.array([entrywise.chords(v + s * reach, reach)[s > 0] for s in (-1, 1)])
    if v.any() or entrywise.values(v).any():
        return None
    near, nearer = (np.array(entrywise.chords(v, AT_ZERO**k * entrywise.unit)) for k in (1, 2))
    return np.where(np.abs(near - nearer) <= KINK * np.abs(near), near, 0.0)


def cone(function: Function, v: Floats, y: Floats, unit: float, weight: float) -> Cone:
    """The tangent of any function. `unit` is the typical size of v, and 1 / `weight` that of f.

    Let x = (v, w) solve f's programme, with the slack s = h - A x. A move dx stays feasible if
    a s - A dx is in the cone for some number a, and costs (P x + q)'dx (Bonnans and Shapiro 2000).
    """
    from spreg.functions.conic_step import proximal_step

    width = v.shape[1]
    program = function.cone_program(np.full(width, unit), weight)
    x = np.append(v[0] / unit, np.zeros(len(program.q) - width))
    if len(x) > width and (program.h.any() or v.any()):
        # The programme in w alone, beside one idle entry.
        keep = sparse.eye_array(len(x), format="csc")[:, width - 1 :] * (
            np.arange(len(x) - width + 1) > 0
        )
        P, A = sparse.csc_array(keep.T @ program.P @ keep), sparse.csc_array(program.A @ keep)
        q, h = (program.P @ x + program.q) @ keep, program.h - program.A @ x
        inner = replace(program, width=1, P=P, q=q, A=A, h=h)
        step = proximal_step([(inner, slice(None))], np.zeros(1), np.zeros(1), 1.0)
        x[width:] = step.duals[0][0][1:]
    slack = program.h - program.A @ x
    largest = np.maximum.reduceat(np.abs(slack), program.starts) if slack.size else slack
    slack *= np.repeat(largest > ACTIVE, program.sizes)
    slack /= np.abs(slack).max(initial=0.0) or 1.0
    q = np.append(program.P @ x + program.q, 0.0) / (unit * weight)
    q[:width] -= y[0]
    A = sparse.hstack([program.A, sparse.csc_array(-slack[:, None])], format="csc")
    tangent = replace(program, P=sparse.csc_array((len(q), len(q))), q=q, A=A, h=0 * slack)
    return Cone(np.arange(width), tangent)
