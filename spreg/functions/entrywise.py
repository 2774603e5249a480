"""An expression that is a sum over entries, whose conjugate can be bounded from its values.

For a convex g of one variable, the Fenchel gap at (v, y) is how far phi(t) = g(v + t) - g(v) - y t
falls below 0. Each chord of phi, extended past its ends, lies below phi. So values on a grid bound
phi between the grid's points, and rising outermost chords bound it beyond them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise
from scipy import sparse

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.base import interval_gauge
from spreg.tolerances import EVALUATION_ERROR

# From an array with some entries along its last axis, and their positions, to their values.
Formula = Callable[[Floats, Ints], Any]
ARITHMETIC = (AddExpression, NegExpression, cp.multiply, DivExpression)
# The grid's distances from v, in units of the first. A few are enough for most entries.
ALL: Floats = np.power(4.0, np.arange(50))
FEW = ALL[:4]
# In units of an entry's typical size: where slopes have reached their limits.
FAR = 1e15
# Likewise: where a tail such as that of the logistic loss is nearly flat, but still has digits.
TAIL = (0.0, 6.0, 12.0, 24.0, 28.0)
BLOCK_ENTRIES = 10_000


class _NotEntrywise(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Entrywise:
    """factor * Σ g_j(v_j) over `entries`, up to a constant.

    Attributes:
        unit: The typical size of each entry.
        limits: The slopes of each g_j far to the left and far to the right.
        least_at_zero: Whether each g_j rises on both sides of 0.
    """

    formula: Formula
    entries: Ints
    unit: Floats
    limits: Floats
    least_at_zero: Mask
    factor: float = 1.0

    @classmethod
    def read(cls, objective: Any, unit: Floats) -> "Entrywise | None":
        """The summands of an expression that is finite everywhere, or None if it is no such sum."""
        try:
            formula = _total(objective, len(unit))
        except _NotEntrywise:
            return None
        read = cls(formula, np.arange(len(unit)), unit, np.empty(0), np.empty(0, bool))
        left, right = read.chords(0 * unit, 1e-7 * unit)
        return replace(read, limits=read._far_slopes(FAR), least_at_zero=(left <= 0) & (right >= 0))

    def part(self, kept: Ints | None, factor: float) -> "Entrywise":
        at = slice(None) if kept is None else kept
        each = (self.entries[at], self.unit[at], self.limits[:, at], self.least_at_zero[at])
        return Entrywise(self.formula, *each, factor)

    @property
    def robust(self) -> bool:
        """Whether the slopes level off on both sides."""
        nearer = self._far_slopes(FAR / 1e3)
        return bool(np.isfinite(nearer).all() and np.allclose(nearer, self.limits, atol=0))

    @cached_property
    def escape(self) -> Floats:
        """For each entry, the side (1 or -1) on which g_j falls for ever to a limit, else 0."""
        sides = np.zeros(len(self.unit))
        for side in (-1.0, 1.0):
            falls = -np.diff(self.values(side * np.outer(TAIL, self.unit)), axis=0)
            sides[(falls > 0).all(axis=0) & (falls[-1] < falls[0] / 100)] = side
        return sides

    def values(self, v: Floats, some: Ints | slice = slice(None)) -> Floats:
        with np.errstate(all="ignore"):
            return np.minimum(self.formula(v, self.entries[some]) + np.zeros(v.shape), 1e250)

    def dual_gauge(self, y: Floats) -> Floats:
        """Only a hint: `fenchel_gap` is infinite outside the domain, which need not hold 0."""
        low, high = self.factor * self.limits
        return interval_gauge(y, np.where(low < 0, low, -np.inf), np.where(high > 0, high, np.inf))

    def fenchel_gap(self, v: Floats, y: Floats) -> float:
        """For one point."""
        y = y / self.factor
        depth, settled = self._depth(v, y, FEW, np.arange(len(v)))
        for some in _blocks(np.flatnonzero(~settled)):
            depth[some] = self._depth(v[some], y[some], ALL, some)[0]
        return self.factor * float(depth.sum())

    def height(self, v: Floats) -> float:
        """How far each g_j falls on the grid; if for ever, how far to g_j(0)."""
        total = 0.0
        for some in _blocks(np.flatnonzero((v != 0) | ~self.least_at_zero)):
            at, reach = v[some], (np.abs(v[some]) + self.unit[some]) * ALL[:16, None] / 4.0**12
            values = self.values(np.vstack([at, 0 * at, at + reach, at - reach]), some)
            endless = (self.limits[0, some] > 0) | (self.limits[1, some] < 0)
            falls = np.where(endless, np.abs(values[0] - values[1]), values[0] - values.min(axis=0))
            total += float(falls.sum())
        return self.factor * total

    def chords(self, v: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """The slopes over `reach` on each side of v, between which every subgradient lies."""
        before, after, here = v - reach, v + reach, self.values(v)
        left, right = here - self.values(before), self.values(after) - here
        return self.factor * left / (v - before), self.factor * right / (after - v)

    def _far_slopes(self, distance: float) -> Floats:
        ends = np.outer([-distance, distance], self.unit)
        values = self.values(2 * ends)
        return np.where(values < 1e250, (values - self.values(ends)) / ends, np.inf * ends)

    def _depth(self, v: Floats, y: Floats, grid: Floats, some: Ints) -> tuple[Floats, Any]:
        """A bound on how far phi falls, for each entry, and whether phi rises at both ends."""
        first = 1e-7 * np.abs(v) + self.unit[some] / FAR
        points = v + np.concatenate([-grid[::-1], [0.0], grid])[:, None] * first
        values, t = self.values(points, some), points - v
        here = values[len(grid)]
        phi = values - here - y * t
        noise = EVALUATION_ERROR * (np.abs(values) + np.abs(here) + np.abs(y * t))
        widths, noise = np.diff(t, axis=0), noise[1:] + noise[:-1]
        slopes = np.diff(phi, axis=0) / widths
        lowest = np.full(widths.shape, -np.inf)
        lowest[1:] = phi[1:-1] + np.minimum(slopes[:-1], 0.0) * widths[1:]
        lowest[:-1] = np.maximum(lowest[:-1], phi[1:-1] - np.maximum(slopes[1:], 0.0) * widths[:-1])
        rises = np.array([phi[0] - phi[1], phi[-1] - phi[-2]])
        depth = np.maximum(-(lowest + noise).min(axis=0), 0.0)
        bounded = (rises >= -noise[[0, -1]]).all(axis=0)
        return np.where(bounded, depth, np.inf), (rises > noise[[0, -1]]).all(axis=0)


def _blocks(entries: Ints) -> list[Ints]:
    return [entries[at : at + BLOCK_ENTRIES] for at in range(0, len(entries), BLOCK_ENTRIES)]


def _total(node: Any, width: int) -> Formula:
    """The share of each entry in a scalar expression, constants aside."""
    if node.is_constant():
        return lambda v, at: 0.0
    arguments = node.args
    constant = [argument.is_constant() for argument in arguments]
    if node.shape == ():
        if isinstance(node, Sum):
            return _each(arguments[0], width) if arguments[0].shape else _total(arguments[0], width)
        if isinstance(node, cp.norm1):
            return _total(cp.sum(cp.abs(arguments[0])), width)
        if isinstance(node, cp.quad_over_lin) and constant[1]:
            return _total(cp.sum(cp.square(arguments[0])) / arguments[1], width)
        if type(node) is MulExpression and any(constant) and arguments[0].shape == (width,):
            return _each(cp.multiply(*arguments), width)
        if isinstance(node, AddExpression | NegExpression):
            return _applied(node, [_total(argument, width) for argument in arguments])
        if isinstance(node, cp.multiply | DivExpression) and any(constant):
            readers = (_each if fixed else _total for fixed in constant)
            return _applied(
                node, [read(a, width) for read, a in zip(readers, arguments, strict=True)]
            )
    raise _NotEntrywise


def _each(node: Any, width: int) -> Formula:
    """A vector expression whose entry j depends on v_j alone."""
    if (
        node.is_constant()
        and node.shape in ((), (1,), (width,))
        and not sparse.issparse(node.value)
    ):
        values = np.broadcast_to(node.value, width).astype(np.float64)
        return lambda v, at: values[at]
    if node.shape == (width,):
        if isinstance(node, cp.Variable):
            return lambda v, at: v
        if isinstance(node, (Elementwise, *ARITHMETIC)):
            return _applied(node, [_each(argument, width) for argument in node.args])
    raise _NotEntrywise


def _applied(atom: Any, arguments: list[Formula]) -> Formula:
    return lambda v, at: atom.numeric([argument(v, at) for argument in arguments])
