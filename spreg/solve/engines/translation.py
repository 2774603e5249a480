"""One link of a problem in CVXPY, over a variable in typical units, and its multiplier back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats
from spreg.functions.euclidean import Squares
from spreg.problem.explicit import Explicit, Link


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


def translate(
    link: Link, explicit: Explicit, x: Any, origin: Floats, weight: float, strict: bool
) -> Translated:
    """`weight` times the link, for x measured from `origin` in units of `explicit.typical`."""
    import cvxpy as cp

    function, unit, rotation = link.function, link.typical[0], None
    matrix, shift = link.matrix, link.at(origin)[0]
    dense = matrix is not None and not sparse.issparse(matrix)
    if isinstance(function, Squares) and dense and not strict and len(matrix) <= 2 * len(unit):
        # The Gram matrix gives the solver the smallest system, but squares its condition.
        scaled = matrix * explicit.typical[:, None]
        curvature = cp.quad_form(x, weight / 2 * scaled @ scaled.T, assume_PSD=True)
        return Translated(curvature + (weight * scaled @ shift) @ x)
    if matrix is None:
        argument = x if isinstance(link.where, slice) and len(unit) == x.size else x[link.where]
    else:
        if function.spherical and dense and matrix.shape[1] > matrix.shape[0] + 1:
            # Only a length matters, so tall columns are rotated into a triangle.
            rotation, factor = np.linalg.qr(np.vstack([matrix, shift]).T)
            matrix, shift, unit = factor[:, :-1].T, factor[:, -1], unit[: len(factor)]
        elif link.piece.is_loss and not function.spherical:
            unit = unit * explicit.problem.design.root
        scaled = (matrix * explicit.typical[:, None] * (1 / unit)).T
        argument = (sparse.csr_array(scaled) if sparse.issparse(scaled) else scaled) @ x
    # A constant stays out of the tie, so that it cancels before a solver sees it.
    shifted = (lambda v: v + shift / unit) if shift.any() else (lambda v: v)
    if not _needs_multiplier(link, explicit):
        return Translated(*function.conic(shifted(argument), unit, weight))
    copy = cp.Variable(len(unit))
    tie = argument - copy == 0
    objective, constraints = function.conic(shifted(copy), unit, weight)
    return Translated(objective, [tie, *constraints], tie, 1 / (weight * unit), rotation)


def _needs_multiplier(link: Link, explicit: Explicit) -> bool:
    """Not where a gradient gives it, nor for a lone kinked function of x, which takes the rest."""
    if link.matrix is not None:
        return not isinstance(link.function, Squares)
    kinked = [
        other for other in explicit.links if other.matrix is None and not other.function.smooth
    ]
    return link.piece.owner is not None and not link.function.smooth and kinked != [link]
