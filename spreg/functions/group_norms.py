"""Reading an expression as a weighted sum of norms of disjoint sets of entries.

Such a sum has its conjugate and its prox in closed form, so neither needs a solver.
"""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum

from spreg.arrays import Floats, Ints
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.group_max import GroupMax
from spreg.functions.groups import Groups

# Atoms that only pick and rearrange entries.
SELECTING = (index, special_index, cp.reshape, cp.transpose, Hstack)
# `GroupMax` pads every group to the largest, which may take this many times the entries.
MOST_PADDING = 20


class _Unreadable(Exception):
    pass


def read_group_norms(objective: Any, width: int) -> Function | None:
    """Σ c_G ‖v_G‖ with all ℓ2 norms or all ℓ∞ norms, or None if the expression is no such sum."""
    orders, members, strengths = set(), [], []
    try:
        for atom, weights in _summands(objective, np.ones(objective.size)):
            order, rows = _norm(atom, width)
            orders.add(order)
            members += list(rows[weights != 0])
            strengths += list(weights[weights != 0])
    except _Unreadable:
        return None
    if len(orders) != 1 or not members or not 0 < min(strengths) <= max(strengths) < np.inf:
        return None
    entries, sizes = np.concatenate(members), list(map(len, members))
    if len(np.unique(entries)) < len(entries) or len(sizes) * max(sizes) > MOST_PADDING * width:
        return None
    labels = np.full(width, -1)
    labels[entries] = np.repeat(np.arange(len(sizes)), sizes)
    if orders == {2}:
        return Blocks(width, groups=Groups(labels), strength=np.array(strengths))
    return GroupMax(Groups(labels), np.array(strengths))


def _summands(node: Any, weights: Floats) -> Iterator[tuple[Any, Floats]]:
    """weights'node, for a scalar or vector node, as a sum of such products with its atoms."""
    arguments = node.args
    varying = [argument for argument in arguments if not argument.is_constant()]
    if node.ndim > 1 or not varying:
        raise _Unreadable
    inner = varying[0]
    if isinstance(node, AddExpression):
        for argument in arguments:
            if not argument.is_zero():
                yield from _summands(argument, _spread(weights, argument.size))
    elif isinstance(node, Hstack):
        ends = np.cumsum([argument.size for argument in arguments])
        for argument, part in zip(arguments, np.split(weights, ends[:-1]), strict=True):
            yield from _summands(argument, part)
    elif isinstance(node, Sum | cp.reshape | Promote):
        yield from _summands(inner, _spread(weights, inner.size))
    elif isinstance(node, MulExpression | DivExpression) and len(varying) == 1:
        constant = next(argument for argument in arguments if argument is not inner)
        if constant.ndim > 1:
            raise _Unreadable
        factor = 1 / constant.value if isinstance(node, DivExpression) else constant.value
        yield from _summands(inner, _spread(weights * factor, inner.size))
    else:
        yield node, weights


def _spread(weights: Floats, size: int) -> Floats:
    """The weights on an argument that is summed over, or that is repeated."""
    return weights.sum(keepdims=True) if size == 1 else weights + np.zeros(size)


def _norm(atom: Any, width: int) -> tuple[float, Ints]:
    """The order of a norm, and the entries that go into each of its values, in rows."""
    inner = atom.args[0]
    if isinstance(atom, cp.max) and isinstance(inner, cp.abs):
        order, inner = np.inf, inner.args[0]
    elif isinstance(atom, cp.norm_inf):
        order = np.inf
    elif isinstance(atom, cp.Pnorm) and atom.p == 2:
        order = 2
    else:
        raise _Unreadable
    entries = np.asarray(_entries(inner, width), np.intp)
    if atom.axis is None:
        return order, entries.reshape(1, -1)
    if not isinstance(atom.axis, int):
        raise _Unreadable
    return order, np.moveaxis(entries, atom.axis, -1).reshape(atom.size, -1)


def _entries(node: Any, width: int) -> Any:
    if isinstance(node, cp.Variable):
        return np.arange(width)
    if not isinstance(node, SELECTING):
        raise _Unreadable
    return node.numeric([_entries(argument, width) for argument in node.args])
