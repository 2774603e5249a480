"""The protocol of a convex function.

The checker calls only the methods under "What a proof rests on". The rest serve the solvers, and
a fault in them can cost time or a refusal, but no wrong verdict.

Arguments are 2-D: each row is one point, so that a stretch of a path is handled at once.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Mask, Matrix, diagonal

if TYPE_CHECKING:
    from spreg.functions.cones import ConeProgram

# A CVXPY objective (None for a pure constraint) with the constraints that go with it.
Conic = tuple[Any, list[Any]]
# Steps within this ratio of each other may as well be one step, which is cheaper.
ALIKE = 100.0


@dataclass(frozen=True)
class Curvature:
    """The symmetric matrix diag(`diagonal`) + `basis` diag(`weights`) `basis`'."""

    diagonal: Floats
    basis: Floats | None = None
    weights: Floats | None = None

    def root(self) -> Matrix:
        """A matrix B with B'B equal to this one, which must be positive semidefinite."""
        scale = np.sqrt(np.maximum(self.diagonal, 0.0))
        root = diagonal(scale)[np.flatnonzero(scale)]
        if self.basis is None or self.weights is None:
            return root
        adds = self.weights > 0
        if not adds.all():
            # With the diagonal scaled to I, the root of I - U U' is I - Q (1 - sqrt(1 - s²)) Q'.
            U = (self.basis[:, ~adds] * np.sqrt(-self.weights[~adds]))[scale > 0]
            Q, s, _ = np.linalg.svd(U / scale[scale > 0, None], full_matrices=False)
            root = root - Q * (1 - np.sqrt(np.maximum(1 - s**2, 0.0))) @ (Q.T @ root)
        added = (self.basis[:, adds] * np.sqrt(self.weights[adds])).T
        return sparse.vstack([sparse.csr_array(root), sparse.csr_array(added)], format="csr")


class Function(ABC):
    """A closed convex function f of a vector.

    Attributes:
        smooth: It has `gradient`, and `curvature` is its Hessian.
        separable: It is a sum over entries, so each entry may take its own step.
        uneven_steps: It couples its entries, yet `prox` takes a step for each of them.
        spherical: It depends only on the length of v, so rows may be rotated.
        robust: It is a sum over entries with bounded slopes, so how far one lies does not matter.
        exact: `prox` is exact to rounding and calls no solver.
        needs_cone_dual: Its conjugate is known only through a dual point of its cone programme.
        polyhedral: A solver of linear and quadratic programmes can take it.
        sparsifies: It may hold entries at exactly zero.
        restrictable: `prox` stays exact when f is restricted to some entries.
        compact: Its CVXPY form grows no faster than its argument.
        intricate: Its prox couples entries through many kinks, which Newton steps cross slowly.
        is_constraint: It is zero on a set and infinite outside.
        least_step: The share of its typical step under which `curvature` is unreliable.
        minimum: A lower bound on its values.
    """

    smooth = False
    separable = False
    uneven_steps = False
    spherical = False
    exact = True
    robust = False
    needs_cone_dual = False
    polyhedral = False
    sparsifies = False
    restrictable = True
    compact = True
    intricate = False
    is_constraint = False
    minimum = 0.0
    least_step = 0.0

    # What a proof rests on.

    @property
    def constrains(self) -> bool:
        """Whether f is infinite anywhere."""
        return self.is_constraint

    def value(self, v: Floats) -> Floats:
        """f at each row, leaving aside any constraint: `violation` reports on those."""
        return np.zeros(len(v))

    def violation(self, v: Floats, terms: Floats) -> Floats:
        """How far v breaks each constraint, against the sizes of the `terms` that add up to v."""
        return np.zeros((len(v), 0))

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        """At least f(v) + f*(y) - y'v, for y in the domain of the conjugate f*."""
        raise NotImplementedError

    def dual_gauge(self, y: Floats) -> Floats:
        """A t such that y / max(t, 1) is in the domain of f*; infinite if there is none."""
        return np.zeros(len(y))

    def height(self, v: Floats, y: Floats, value: Floats) -> Floats:
        """f(v) less its least value, or an estimate of that which no added constant inflates."""
        return value - self.minimum

    # What the solvers use.

    def absorbs(self, y: Floats) -> Mask | bool:
        """The entries in which f* is finite for small steps in the direction of y."""
        return True

    def gradient(self, v: Floats) -> Floats:
        """The gradient if f is smooth; else a first guess at a subgradient."""
        return np.zeros_like(v)

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        """w = z + step * y, where z is the prox of step * f at w and y a subgradient at z."""
        raise NotImplementedError

    def curvature(self, w: Floats, step: Any) -> Curvature:
        """The derivative, at one point w, of `gradient` if f is smooth, else of y in `prox`."""
        raise NotImplementedError

    def subgradient(self, v: Floats, y: Floats, step: Any) -> Floats:
        """A subgradient near y, at v or at a point near it."""
        return self.gradient(v) if self.smooth else self.prox(v + step * y, step)[1]

    def dual_freedom(self, v: Floats, y: Floats, step: Any) -> Curvature:
        """The directions in which the subgradient y at v can move for little gap."""
        return self.curvature(v if self.smooth else v + step * y, step)

    def from_multiplier(self, v: Floats, y: Floats, multiplier: Floats) -> Floats:
        """The subgradient y, or a solver's multiplier where that tells more than its point v."""
        return y

    def steps(self, typical: Floats, short: bool) -> Floats:
        """Steps that `prox` accepts, at most (if `short`) or at least each entry's own."""
        if self.separable or (self.uneven_steps and typical.max() > ALIKE * typical.min()):
            return typical
        return typical.min(axis=-1, keepdims=True) if short else typical.max(axis=-1, keepdims=True)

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

    def price(self, width: int, size: float) -> Floats:
        """Roughly what moving each entry off zero costs, per unit, for moves of a given size."""
        probe = size * (-1.0) ** np.arange(width)
        with np.errstate(all="ignore"):
            rise = np.diff(self.value(np.vstack([0 * probe, probe])))[0] / (width * size)
        return np.full(width, abs(rise) if np.isfinite(rise) else 0.0)

    def parts(self) -> Ints | None:
        """Labels of small sets of entries that tend to leave zero together, if there are any."""
        return None

    def cone_program(self, unit: Floats, weight: float) -> "ConeProgram":
        """`conic`, compiled."""
        import cvxpy as cp

        from spreg.functions.cones import ConeProgram

        x = cp.Variable(len(unit))
        return ConeProgram.compile(x, *self.conic(x, unit, weight))

    @abstractmethod
    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        """weight * f(unit * x) in CVXPY, written so that x and all else are of order 1."""


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def ratio(amount: Floats, size: Floats | float) -> Floats:
    """amount / size for non-negative numbers, with 0 / 0 = 0."""
    return np.where(amount == 0, 0.0, amount / size)


def interval_gauge(y: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """For each row, the least t with t low <= y <= t high, where low <= 0 <= high."""
    return ratio(np.abs(y), np.abs(np.where(y > 0, high, low))).max(axis=1, initial=0.0)
