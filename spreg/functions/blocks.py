"""Weighted ℓ1 norms, disjoint group norms and bounds: the sums whose prox is known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.base import ALIKE, Conic, Curvature, Function, ratio
from spreg.functions.groups import Groups
from spreg.store.pickling import storable

# One number for all entries, one for each, or a column or matrix of them with a row for each point.
Spread = Any
# A prox step so short that the prox only reads off gradients and curvature.
INSTANT = 1e-100


def pick(values: Spread, kept: Any) -> Spread:
    """The numbers of some entries."""
    return values if np.ndim(values) == 0 or values.shape[-1] == 1 else values[..., kept]


def some_rows(values: Spread, rows: slice) -> Spread:
    """The numbers of some points."""
    return values[rows] if np.ndim(values) == 2 and len(values) > 1 else values


def one_row(values: Spread, i: int) -> Spread:
    return some_rows(values, slice(i, i + 1))


@storable
@dataclass(frozen=True, eq=False)
class Blocks(Function):
    """Σ l1_j |v_j| + Σ strength_G |v_G|, subject to lower <= v <= upper.

    An entry in a group may have only 0 and infinity as bounds: other boxes have no closed prox.
    """

    width: int
    l1: Spread = 0.0
    lower: Spread = -np.inf
    upper: Spread = np.inf
    groups: Groups | None = None
    strength: Spread = 0.0
    uneven_steps = True

    @classmethod
    def pinning(cls, pinned: Mask) -> "Blocks":
        """The constraint that some entries are zero."""
        bound = np.where(pinned, 0.0, np.inf)
        return cls(len(bound), lower=-bound, upper=bound)

    @cached_property
    def bounded(self) -> bool:
        return _anywhere(self.lower > -np.inf) or _anywhere(self.upper < np.inf)

    @cached_property
    def shrinks(self) -> bool:
        return self.groups is not None or _anywhere(self.l1 > 0)

    @property
    def touched(self) -> Mask:
        """The entries on which a norm or a bound acts, at any point."""
        touched = np.zeros((1, self.width), bool) | (self.l1 > 0)
        if self.bounded:
            touched = touched | (self.lower > -np.inf) | (self.upper < np.inf)
        if self.groups is not None:
            touched = touched | self.groups.spread(self._strengths(1) > 0, False)
        return touched[0] if len(touched) == 1 else touched.any(axis=0)

    @property
    def is_empty(self) -> bool:
        return not (self.shrinks or self.bounded)

    @property
    def separable(self) -> bool:  # type: ignore[override]
        return self.groups is None

    @property
    def polyhedral(self) -> bool:  # type: ignore[override]
        return self.groups is None

    @property
    def sparsifies(self) -> bool:  # type: ignore[override]
        return self.shrinks or _anywhere(self.lower == 0) or _anywhere(self.upper == 0)

    @property
    def is_constraint(self) -> bool:  # type: ignore[override]
        return not self.shrinks

    @property
    def constrains(self) -> bool:
        return self.bounded

    def value(self, v: Floats) -> Floats:
        total = (self.l1 * np.abs(v)).sum(axis=1)
        if self.groups is not None:
            total += (self.strength * self.groups.norms(v)).sum(axis=1)
        return total

    def violation(self, v: Floats, terms: Floats) -> Floats:
        nearest = self.clip(v)
        return ratio(np.abs(v - nearest), terms + np.abs(nearest))

    def fenchel_gap(self, v: Floats, y: Floats) -> Floats:
        """y_j t - l1_j |t| peaks at a bound or at 0. Any violation is charged at the price y."""
        if not self.bounded:
            return self.value(v) - np.vecdot(y, v)
        inside, zero = self.clip(v), self.clip(np.zeros_like(v))
        bound = np.where(y > 0, self.upper, self.lower)
        peaks = (zero, np.where(np.isfinite(bound), bound, zero))
        gains = [y * (t - inside) - self.l1 * (np.abs(t) - np.abs(inside)) for t in peaks]
        total = (np.maximum(*gains) + np.abs(y * (v - inside))).sum(axis=1)
        if self.groups is not None:
            total += (self.strength * self.groups.norms(inside)).sum(axis=1)
        return total

    def dual_gauge(self, y: Floats) -> Floats:
        """The domain is |y_j| <= l1_j, or in a group |soft(y_G, l1)| <= strength_G.

        Entries that press on a finite bound are free.
        """
        size = np.abs(y)
        if self.bounded:
            size[np.isfinite(np.where(y > 0, self.upper, self.lower))] = 0.0
        gauge = ratio(size, self.l1)
        if self.groups is not None:
            # |soft(y, t l1)| - t strength falls at least as fast as t strength rises, from t = 1.
            beyond = ratio(self.groups.norms(np.maximum(size - self.l1, 0.0)), self.strength)
            by_group = np.minimum(np.maximum(beyond, 1.0), self.groups.reduce(np.maximum, gauge))
            gauge = self.groups.spread(by_group, gauge)
        return gauge.max(axis=1, initial=0.0)

    def may_enter(self, y: Floats, margin: float) -> Mask:
        """All entries but those that zero suits with a `margin` to spare, for each row of y."""
        if self.groups is not None:
            entering = np.zeros((1, self.width), bool)
            # A few rows at a time keep the temporaries in cache.
            height = max(1, 2**14 // self.width)
            for top in range(0, len(y), height):
                rows = slice(top, top + height)
                l1, strength = some_rows(self.l1, rows), some_rows(self.strength, rows)
                left = self._unopposed(y[rows])
                if np.any(l1) or not self.groups.complete:
                    left = np.abs(left) - l1 * (1 - margin)
                    entering |= ~(left < 0).all(axis=0) & (self.groups.index < 0)
                    left = np.maximum(left, 0.0)
                closed = self.groups.norms(left) < strength * (1 - margin)
                entering |= self.groups.spread(~closed.all(axis=0), False)
        else:
            # Two comparisons need no temporary as large as y.
            reach = self.l1 * (1 - margin)
            held = y < (np.where(self.upper > 0, reach, np.inf) if self.bounded else reach)
            held &= y > (np.where(self.lower < 0, -reach, -np.inf) if self.bounded else -reach)
            entering = np.atleast_2d(~held.all(axis=0))
        if self.bounded:
            entering |= (self.lower > 0) | (self.upper < 0)
        return entering[0]

    def clip(self, v: Floats) -> Floats:
        return np.minimum(np.maximum(v, self.lower), self.upper) if self.bounded else v

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        # y is built from its parts, since (w - z) / step would cancel for a short step.
        reach = step * self.l1
        taken = np.minimum(np.maximum(w, -reach), reach)
        z = w - taken
        if self.bounded:
            free, z = z, self.clip(z)
            taken += free - z
        if self.groups is not None:
            share = self.groups.shrinkage(z, step, self.strength)
            taken += share * z
            z = z * (1 - share)
        return z, taken / step

    def slopes(self, v: Floats) -> Floats:
        """The gradient of the norms at the entries of v that are not zero."""
        return self.prox(v, INSTANT)[1]

    def curvature(self, w: Floats, step: Any) -> Curvature:
        steps = step + np.zeros_like(w)
        soft = np.sign(w) * np.maximum(np.abs(w) - steps * self.l1, 0.0)
        held = (np.abs(w) < steps * self.l1) | (soft < self.lower) | (soft > self.upper)
        held |= self.lower == self.upper
        if self.groups is None:
            return Curvature((held / steps)[0])
        z = self.clip(soft)
        share = self.groups.shrinkage(z, step, self.strength)[0]
        diagonal = np.where(held[0], 1.0, share) / steps[0]
        # An open group is flat along its own direction.
        members = np.flatnonzero((share > 0) & (share < 1) & (z[0] != 0))
        opened, column = np.unique(self.groups.index[members], return_inverse=True)
        bend = diagonal[members]
        slopes = z[0, members] * bend
        basis = np.zeros((self.width, len(opened)))
        basis[members, column] = slopes * bend
        lengths = np.linalg.norm(basis, axis=0)
        depths = np.bincount(column, slopes**2 * bend)
        return Curvature(diagonal, basis / lengths, -(lengths**2) / depths)

    def steps(self, typical: Floats, short: bool) -> Floats:
        if self.groups is None:
            return typical
        least, most = (self.groups.reduce(end, typical) for end in (np.minimum, np.maximum))
        if (most > ALIKE * least).any():
            return typical
        return self.groups.spread(least if short else most, typical)

    def absorbs(self, y: Floats) -> Mask | bool:
        if self.groups is None and not _anywhere(self.l1 <= 0):
            return True
        covered = (self.l1 > 0) | np.isfinite(np.where(y > 0, self.upper, self.lower))
        if self.groups is not None:
            covered = covered | self.groups.spread(self._strengths(1) > 0, False)
        return covered

    def price(self, width: int, size: float) -> Floats:
        if self.groups is None:
            return self.flat(self.l1)
        return self.flat(self.l1) + self.groups.spread(self._strengths(1)[0], 0.0)

    def holds(self) -> Mask:
        held = np.zeros((1, self.width), bool) | (self.l1 > 0)
        held = held | (np.isfinite(self.lower) & np.isfinite(self.upper))
        if self.groups is not None:
            held = held | self.groups.spread(self._strengths(1) > 0, False)
        return held.all(axis=0)

    def pressure(self, y: Floats) -> Floats:
        """How near y is to moving each entry off zero: above 1, zero is not optimal."""
        y = self._unopposed(y)
        size = np.abs(y)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(size > 0, size / self.l1, 0.0)
            if self.groups is None:
                return ratios
            left = self.groups.norms(np.maximum(size - self.l1, 0.0))
            # Where ℓ1 alone holds a whole group, its largest ratio says how nearly it fails to.
            near = self.groups.reduce(np.maximum, np.minimum(ratios, 1.0))
            room = self.groups.reduce(np.maximum, np.broadcast_to(self.l1, y.shape))
            common = np.where(left > 0, (left + room), near * room) / (self.strength + room)
        return self.groups.spread(np.nan_to_num(common, nan=0.0, posinf=np.inf), ratios)

    def snap(self, v: Floats, z: Floats) -> Floats:
        return self.clip(np.where((z == 0) | (z == self.lower) | (z == self.upper), z, v))

    def restrict(self, kept: Ints) -> "Blocks":
        groups, strength = None, 0.0
        if self.groups is not None:
            groups, present = self.groups.restrict(kept)
            strength = pick(self.strength, present)
        l1, lower, upper = (pick(values, kept) for values in (self.l1, self.lower, self.upper))
        return Blocks(len(kept), l1, lower, upper, groups, strength)

    def embed(self, columns: Ints | None, width: int) -> "Blocks":
        """The same function of a longer vector, of which it sees the entries `columns`."""
        if columns is None:
            return self
        groups = None if self.groups is None else self.groups.embed(columns, width)
        l1 = widen(self.l1, columns, width, 0.0)
        lower = widen(self.lower, columns, width, -np.inf)
        upper = widen(self.upper, columns, width, np.inf)
        return Blocks(width, l1, lower, upper, groups, self.strength)

    def times(self, factor: Spread) -> "Blocks":
        return replace(self, l1=self.l1 * factor, strength=self.strength * factor)

    def row(self, i: int) -> "Blocks":
        return replace(self, l1=one_row(self.l1, i), strength=one_row(self.strength, i))

    def plus(self, other: "Blocks") -> "Blocks | None":
        """The sum, or None where it has no closed prox."""
        if self.is_empty:
            return other
        groups, strength = self.groups, self.strength
        if groups is None:
            groups, strength = other.groups, other.strength
        elif other.groups is not None:
            rows = max(np.atleast_2d(part.strength).shape[0] for part in (self, other))
            joined = groups.join(other.groups)
            if joined is None:
                return None
            groups, strength = joined, np.hstack([self._strengths(rows), other._strengths(rows)])
        lower, upper = np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper)
        if groups is not None:
            boxed = ((lower != 0) & (lower != -np.inf)) | ((upper != 0) & (upper != np.inf))
            if np.any(boxed & (groups.index >= 0)):
                return None
        return Blocks(self.width, self.l1 + other.l1, lower, upper, groups, strength)

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        l1, lower, upper = (self.flat(values) for values in (self.l1, self.lower, self.upper))
        terms, constraints = [], []
        if l1.any():
            terms.append((weight * l1 * unit)[l1 > 0] @ cp.abs(_some(x, l1 > 0)))
        if self.groups is not None:
            terms.append(self.groups.conic(x, unit, weight * self._strengths(1)[0]))
        fixed = lower == upper
        if fixed.any():
            constraints.append(_some(x, fixed) == (lower / unit)[fixed])
        if (below := np.isfinite(lower) & ~fixed).any():
            constraints.append(_some(x, below) >= (lower / unit)[below])
        if (above := np.isfinite(upper) & ~fixed).any():
            constraints.append(_some(x, above) <= (upper / unit)[above])
        return (sum(terms[1:], terms[0]) if terms else None), constraints

    def flat(self, values: Spread) -> Floats:
        """One number for each entry, of a function that serves a single point."""
        return np.broadcast_to(values, (1, self.width))[0]

    def _unopposed(self, y: Floats) -> Floats:
        """y without the entries that press on a bound at zero."""
        if not self.bounded:
            return y
        return np.where(np.where(y > 0, self.upper <= 0, self.lower >= 0), 0.0, y)

    def _strengths(self, rows: int) -> Floats:
        assert self.groups is not None
        rows = max(rows, np.atleast_2d(self.strength).shape[0])
        return np.broadcast_to(self.strength, (rows, self.groups.count))


def widen(values: Spread, columns: Ints | None, width: int, fill: float) -> Spread:
    """Numbers for the entries `columns`, as numbers for all entries."""
    if columns is None or (np.ndim(values) == 0 and values == fill):
        return values
    result = np.full((*np.shape(values)[:-1], width), fill)
    result[..., columns] = values
    return result


def _anywhere(flags: Any) -> bool:
    return flags if isinstance(flags, bool) else bool(flags.any())


def _some(x: Any, mask: Mask) -> Any:
    return x if mask.all() else x[np.flatnonzero(mask)]
