"""Reading an expression as a sum of norms whose conjugate and prox are known in closed form."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from scipy import sparse

from spreg.arrays import Floats, Ints, Matrix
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


class Reading(NamedTuple):
    """function(matrix @ v), or with no matrix, function(v)."""

    function: Function
    matrix: Matrix | None = None


def read(variable: Any, objective: Any) -> Reading | None:
    """None unless the objective is one of the two sums below."""
    for reader in (_group_norms, _absolute_values):
        with suppress(_Unreadable):
            return reader(variable, list(_summands(objective, np.ones(objective.size))))
    return None


def _group_norms(variable: Any, summands: list[tuple[Any, Floats]]) -> Reading:
    """Σ c_G ‖v_G‖ over disjoint sets G, with all ℓ∞ norms, or all ℓ2 norms and any ℓ1 norm."""
    width, orders, members, strengths = variable.size, set(), [], []
    l1 = np.zeros(width)
    for atom, weights in summands:
        if _is_absolute(atom):
            entries = np.ravel(_entries(atom.args[0], width)).astype(np.intp)
            np.add.at(l1, entries, _spread(weights, len(entries)))
            continue
        order, rows = _norm(atom, width)
        orders.add(order)
        members += list(rows[weights != 0])
        strengths += list(weights[weights != 0])
    if len(orders) != 1 or not members or not 0 < min(strengths) <= max(strengths) < np.inf:
        raise _Unreadable
    entries, sizes = np.concatenate(members), list(map(len, members))
    if len(np.unique(entries)) < len(entries) or len(sizes) * max(sizes) > MOST_PADDING * width:
        raise _Unreadable
    labels = np.full(width, -1)
    labels[entries] = np.repeat(np.arange(len(sizes)), sizes)
    if not 0 <= l1.min() <= l1.max() < np.inf or (l1.any() and orders != {2}):
        raise _Unreadable
    if orders == {2}:
        return Reading(
            Blocks(
                width,
                l1 if np.ptp(l1) else float(l1[0]),
                groups=Groups(labels),
                strength=np.array(strengths),
            )
        )
    return Reading(GroupMax(Groups(labels), np.array(strengths)))


def _absolute_values(variable: Any, summands: list[tuple[Any, Floats]]) -> Reading:
    """Σ c_i |d_i'v|, where some d_i links two entries."""
    variable.value = np.zeros(variable.size)
    rows, strengths = [], []
    for atom, weights in summands:
        inner = atom.args[0]
        if not (_is_absolute(atom) and inner.is_affine()) or np.any(inner.value):
            raise _Unreadable
        rows.append(inner)
        strengths.append(_spread(weights, inner.size))
    l1 = np.concatenate(strengths)
    if all(row is variable for row in rows) or not 0 <= l1.min() <= l1.max() < np.inf:
        raise _Unreadable
    slopes = cp.hstack([cp.vec(row, order="F") for row in rows]).grad[variable]
    D = sparse.csr_array(slopes.T if sparse.issparse(slopes) else np.atleast_2d(slopes))
    D.eliminate_zeros()
    if D.shape != (len(l1), variable.size) or np.diff(D.indptr).max() < 2:
        raise _Unreadable
    return Reading(Blocks(len(l1), l1=l1 if np.ptp(l1) else float(l1[0])), D)


def _is_absolute(atom: Any) -> bool:
    return isinstance(atom, cp.abs) or (isinstance(atom, cp.norm1) and atom.axis is None)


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
