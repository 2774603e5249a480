"""The protocol of a convex function.

Arguments are 2-D: each row is one point, so that a stretch of a path is handled at once.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spreg.arrays import Floats, Ints, Mask

if TYPE_CHECKING:
    from spreg.functions.cones import ConeProgram

# A CVXPY objective (None for a pure constraint) with the constraints that go with it.
Conic = tuple[Any, list[Any]]
# Natural steps within this ratio of each other may as well be one step, which is cheaper.
ALIKE = 100.0


@dataclass(frozen=True)
class Curvature:
    """The symmetric matrix diag(`diagonal`) + `basis` diag(`weights`) `basis`'."""

    diagonal: Floats
    basis: Floats | None = None
    weights: Floats | None = None


class Absorbed(NamedTuple):
    """A bound e'v <= ratio * f(v) + cost for the part of a vector e outside `rest`."""

    ratio: Floats | float
    cost: Floats | float
    rest: Floats


class Function(ABC):
    """A closed convex function f of a vector.

    Attributes:
        smooth: It has `gradient`, and `curvature` is its Hessian.
        separable: It is a sum over entries, so each entry may take its own step.
        uneven_steps: It couples its entries, yet `split` takes a step for each of them.
        spherical: It depends only on the distance to a `centre`, so rows may be rotated.
        exact: `split` is exact to rounding and calls no solver.
        proven: Its subgradients bound it from below for certain, so a duality gap can rest on it.
        polyhedral: A solver of linear and quadratic programmes can take it.
        sparsifies: It may hold entries at exactly zero.
        restrictable: `split` stays exact when f is restricted to some entries.
        compact: Its CVXPY form grows no faster than its argument.
        intricate: Its prox couples entries through many kinks, which Newton steps cross slowly.
        is_constraint: It is zero on a set and infinite outside.
        least_step: The share of its natural step under which `curvature` is unreliable.
        minimum: A lower bound on its values.
    """

    smooth = False
    separable = False
    uneven_steps = False
    spherical = False
    exact = True
    proven = True
    polyhedral = False
    sparsifies = False
    restrictable = True
    compact = True
    intricate = False
    is_constraint = False
    minimum = 0.0
    least_step = 0.0

    def value(self, v: Floats) -> Floats:
        """f at each row, leaving aside any constraint: `excess` reports on those."""
        return np.zeros(len(v))

    def excess(self, v: Floats) -> tuple[Floats, Floats | float] | None:
        """How far v breaks each constraint (0 if it holds) and the size of the bound broken."""
        return None

    def gradient(self, v: Floats) -> Floats:
        """The gradient if f is smooth; else a first guess at a subgradient."""
        return np.zeros_like(v)

    def split(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        """w = z + step * y, where z is the prox of step * f at w and y a subgradient at z."""
        raise NotImplementedError

    def conjugate(self, z: Floats, y: Floats) -> Floats:
        """The least c with f(v) >= y'v - c for all v, where y is a subgradient at z."""
        return np.vecdot(y, z) - self.value(z)

    def curvature(self, w: Floats, step: Any) -> Curvature:
        """The derivative, at one point w, of `gradient` if f is smooth, else of y in `split`."""
        raise NotImplementedError

    def steps(self, natural: Floats, short: bool) -> Floats:
        """Steps that `split` accepts, at most (if `short`) or at least each entry's own."""
        if self.separable or (self.uneven_steps and natural.max() > ALIKE * natural.min()):
            return natural
        return natural.min(axis=-1, keepdims=True) if short else natural.max(axis=-1, keepdims=True)

    def absorb(self, e: Floats, z: Floats, y: Floats) -> Absorbed:
        """Bound e'v by f's growth: e'v + y'v - conjugate(z, y) <= (1 + ratio) f(v) + cost."""
        return Absorbed(0.0, 0.0, e)

    def support(self, e: Floats) -> Absorbed:
        """Bound e'v by f's domain. A loose bound makes this costly, so it is tried last."""
        return Absorbed(0.0, 0.0, e)

    def holds(self) -> Mask | bool:
        """The entries along which f may grow without limit, in both directions."""
        return True

    def snap(self, v: Floats, z: Floats) -> Floats:
        """v with the exact zeros and ties of the nearby point z."""
        return np.where(z == 0, 0.0, v)

    def restrict(self, kept: Ints) -> "Function":
        """f as a function of some entries, the others being zero."""
        raise NotImplementedError

    def times(self, factor: Any) -> "Function":
        """A positive multiple of f."""
        raise NotImplementedError

    def row(self, i: int) -> "Function":
        """The function of one point, if f's numbers differ from point to point."""
        return self

    def audit(self, z: Floats, y: Floats) -> None:  # noqa: B027
        """Raise if code that a user supplied is found wrong at a solution z with subgradient y."""

    def price(self, width: int, size: float) -> Floats:
        """Roughly what moving each entry off zero costs, per unit, for moves of a given size."""
        probe = size * (-1.0) ** np.arange(width)
        with np.errstate(all="ignore"):
            rise = np.diff(self.value(np.vstack([0 * probe, probe])))[0] / (width * size)
        return np.full(width, abs(rise) if np.isfinite(rise) else 0.0)

    def parts(self) -> Ints | None:
        """Labels of small sets of entries that tend to leave zero together, if there are any."""
        return None

    def admit(self, y: Floats) -> Floats:
        """A solver's subgradient, moved into the conjugate's domain if that is known."""
        return y

    def cone_program(self, unit: Floats, weight: float) -> "ConeProgram":
        """`conic`, compiled."""
        import cvxpy as cp

        from spreg.functions.cones import ConeProgram

        x = cp.Variable(len(unit))
        return ConeProgram.compile(x, *self.conic(x, unit, weight))

    @abstractmethod
    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        """weight * f(unit * x) in CVXPY, written so that x and all else are of order 1."""
