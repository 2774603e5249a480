"""Penalties that select whole groups of columns."""

from typing import Any, Self

import numpy as np

from spreg.arrays import Floats
from spreg.data.arguments import is_keyed
from spreg.data.checks import suggestion
from spreg.data.matrices import as_floats
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.groups import Groups
from spreg.terms.penalties import ColumnWeighted
from spreg.terms.protocol import Penalty
from spreg.terms.scope import Scope
from spreg.terms.slots import check_number


class Group(Penalty):
    """lam Σ a_G ‖b_G‖: the group Lasso's penalty (Yuan and Lin 2006), not orthonormalised.

    Args:
        lam: The strength.
        groups: One label for each column, or a dict from group name to columns. The default is
            the design's own groups: a categorical column's levels, a formula's terms.
        weights: a_G, as a dict or Series by group name, or a sequence in the order in which the
            groups first appear. The default is the square root of the group's size. 0 leaves a
            group unpenalised, and infinity excludes it.
        on: The columns to penalise. The default is all.
    """

    text = "{lam} sum_G a_G ||{b}_G||"
    tex = r"{lam}\sum_G a_G\lVert {{{b}}}_G\rVert_2"
    batched = ("factor", "lam")

    def __init__(
        self, lam: Any, groups: Any = None, weights: Any = None, *, on: Any = None
    ) -> None:
        self.lam, self.groups, self.weights, self.on = lam, groups, weights, on
        self.check()

    def resolve(self, scope: Scope) -> Self:
        groups = scope.groups(self.groups)
        weights = group_weights("Group(weights=)", self.weights, groups)
        return self.replace(groups=groups, weights=weights)

    def excluded(self) -> Any:
        return self.groups.spread(np.isinf(self.weights), False)

    def expression(self, b: Any) -> Any:
        return self.lam * self.groups.conic(b, np.ones(b.size), _finite(self.weights))

    def functions(self, scope: Scope) -> list[Function]:
        return [grouped_blocks(self.groups, 0.0, self.lam * _finite(self.weights))]


class SparseGroup(ColumnWeighted):
    """lam ((1 - alpha) Σ a_G ‖b_G‖ + alpha Σ w_j |b_j|) (Simon and others 2013).

    Args:
        lam: The strength.
        groups: As for `Group`.
        alpha: The share of the ℓ1 part, from 0 to 1.
        weights: w_j, as for `L1`: one for each column.
        group_weights: a_G, as `weights` is for `Group`.
        on: The columns to penalise. The default is all.
    """

    text = "{lam} ((1 - {alpha}) sum_G a_G ||{b}_G|| + {alpha} ||<wb>||_1)"
    tex = (
        r"{lam}\left((1 - {alpha})\sum_G a_G\lVert {{{b}}}_G\rVert_2"
        r" + {alpha}\,\lVert <wb>\rVert_1\right)"
    )

    def __init__(
        self,
        lam: Any,
        groups: Any = None,
        alpha: Any = 0.5,
        *,
        weights: Any = None,
        group_weights: Any = None,
        on: Any = None,
    ) -> None:
        self.lam, self.groups, self.alpha = lam, groups, alpha
        self.weights, self.group_weights, self.on = weights, group_weights, on
        self.check()

    def check(self) -> None:
        super().check()
        check_number("SparseGroup's alpha", self.alpha, high=1.0)

    def resolve(self, scope: Scope) -> Self:
        groups = scope.groups(self.groups)
        weights = group_weights("SparseGroup(group_weights=)", self.group_weights, groups)
        return super().resolve(scope).replace(groups=groups, group_weights=weights)

    def excluded(self) -> Any:
        by_group = self.groups.spread(np.isinf(self.group_weights), False)
        return by_group if self.weights is None else by_group | np.isinf(self.weights)

    def expression(self, b: Any) -> Any:
        norms = self.groups.conic(b, np.ones(b.size), _finite(self.group_weights))
        return self.lam * ((1 - self.alpha) * norms + self.alpha * self.weighted_l1(b))

    def functions(self, scope: Scope) -> list[Function]:
        l1 = self.lam * self.alpha * self.finite_weights
        strength = self.lam * (1 - self.alpha) * _finite(self.group_weights)
        return [grouped_blocks(self.groups, l1, strength)]


def grouped_blocks(groups: Groups, l1: Any, strength: Floats) -> Blocks:
    """Blocks without needless groups: a group of one is an ℓ1 term, and one of no strength none."""
    width = len(groups.index)
    real = (groups.sizes > 1) & (np.atleast_2d(strength).max(axis=0) > 0)
    if real.all():
        return Blocks(width, l1=l1, groups=groups, strength=strength)
    l1 = l1 + groups.spread(strength * ~real, 0.0)
    if not real.any():
        return Blocks(width, l1=l1)
    index = groups.spread(np.where(real, np.cumsum(real) - 1, -1), -1)
    names = tuple(name for name, kept in zip(groups.names, real, strict=True) if kept)
    return Blocks(width, l1=l1, groups=Groups(index, names), strength=strength[..., real])


def group_weights(what: str, given: Any, groups: Groups) -> Floats:
    weights = np.sqrt(groups.sizes)
    if is_keyed(given):
        places = {name: place for place, name in enumerate(groups.names)}
        for name, weight in given.items():
            if str(name) not in places:
                raise ValueError(f"{what}: there is no group {name!r}. {suggestion(name, places)}")
            weights[places[str(name)]] = weight
    elif given is not None:
        numbers = as_floats(given, what)
        if numbers.ndim and numbers.shape != weights.shape:
            raise ValueError(
                f"{what} has {numbers.size} entries, but there are {groups.count} groups. Give "
                "one for each group, or a dict by group name."
            )
        weights[:] = numbers
    if not (weights >= 0).all():
        name = groups.names[(weights >= 0).argmin()]
        raise ValueError(f"{what} is negative or NaN for group {name!r}. Use 0 or more.")
    return weights


def _finite(weights: Floats) -> Floats:
    return np.where(np.isinf(weights), 0.0, weights)
