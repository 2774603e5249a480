"""One link of a problem in CVXPY, over a variable in natural units, and its multiplier back."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats
from spreg.functions.euclidean import Spherical, Squares
from spreg.problem.explicit import CORE, Explicit, Link


@dataclass(frozen=True)
class Translated:
    """A link's objective (or None) and constraints.

    Attributes:
        tie: The equation between the link's argument and a copy, whose dual is its multiplier.
        per_dual: What turns that dual into the problem's units.
        rotation: What turns it back into the full rows, if they were reduced.
    """

    objective: Any
    constraints: list[Any] = field(default_factory=list)
    tie: Any = None
    per_dual: Floats | float = 1.0
    rotation: Floats | None = None

    def multiplier(self) -> Floats | None:
        if self.tie is None or self.tie.dual_value is None:
            return None
        y = np.nan_to_num(np.reshape(self.tie.dual_value, -1)) * self.per_dual
        return (y if self.rotation is None else self.rotation @ y)[None]


def translate(link: Link, explicit: Explicit, x: Any, weight: float, strict: bool) -> Translated:
    """`weight` times the link, for x in units of `explicit.natural`."""
    import cvxpy as cp

    function, unit, rotation = link.function, link.natural[0], None
    matrix, shift = link.matrix, link.shift
    if isinstance(function, Squares) and not strict and matrix.shape[0] <= 2 * matrix.shape[1]:
        # The Gram matrix gives the solver the smallest system, but squares its condition.
        scaled = matrix * explicit.natural[:, None]
        curvature = cp.quad_form(x, weight / 2 * scaled @ scaled.T, assume_PSD=True)
        return Translated(curvature - (weight * scaled @ function.centre) @ x)
    if matrix is None:
        argument = x if isinstance(link.where, slice) and len(unit) == x.size else x[link.where]
    else:
        if isinstance(function, Spherical) and matrix.shape[1] > matrix.shape[0] + 1:
            # Only a length matters, so tall columns are rotated into a triangle.
            rotation, factor = np.linalg.qr(np.vstack([matrix, function.centre - shift]).T)
            matrix, shift, unit = factor[:, :-1].T, 0.0, unit[: len(factor)]
            function = replace(function, centre=factor[:, -1])
        elif link.piece.space == "fitted" and not function.spherical:
            unit = unit * explicit.problem.design.root
        scaled = (matrix * explicit.natural[:, None] * (1 / unit)).T
        argument = (sparse.csr_array(scaled) if sparse.issparse(scaled) else scaled) @ x
        if np.any(shift):
            argument = argument + shift / unit
    if not _needs_multiplier(link, explicit):
        return Translated(*function.conic(argument, unit, weight))
    copy = cp.Variable(len(unit))
    tie = argument - copy == 0
    objective, constraints = function.conic(copy, unit, weight)
    return Translated(objective, [tie, *constraints], tie, 1 / (weight * unit), rotation)


def _needs_multiplier(link: Link, explicit: Explicit) -> bool:
    """Not where a gradient gives it, nor for a lone kinked function of x, which takes the rest."""
    if link.matrix is not None:
        return not isinstance(link.function, Squares)
    kinked = [
        other for other in explicit.links if other.matrix is None and not other.function.smooth
    ]
    return link.position != CORE and not link.function.smooth and kinked != [link]
