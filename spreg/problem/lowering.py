"""From terms and data to a `Problem`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Ints
from spreg.data.sample import Sample
from spreg.errors import InfeasibleError
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.concave import Concave
from spreg.functions.euclidean import length
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import Layout, Problem
from spreg.terms.base import Term
from spreg.terms.protocol import ConcavePenalty, Constraint, Loss, Penalty
from spreg.terms.scope import Memo, Scope

# A fit counts as perfect, for the floor under the objective, at this share of the null residual.
PERFECT_FIT = 1e-4


def lower(terms: Sequence[Term], sample: Sample, memo: Memo, count: int = 1) -> Problem:
    """The problem of bound terms, the loss first. Slots hold `count` values where they vary."""
    scopes = [Scope(sample, memo, term.name, term.on) for term in terms]
    resolved = [term.resolve(scope) for term, scope in zip(terms, scopes, strict=True)]
    loss = resolved[0] if resolved and isinstance(resolved[0], Loss) else None
    offset = _offset(loss, sample)
    builder = _Builder(resolved, sample.design.p)
    for owner, (term, scope) in enumerate(zip(resolved, scopes, strict=True)):
        if isinstance(term, ConcavePenalty):
            builder.add_concave(owner, term.function(scope))
    for owner, (term, scope) in enumerate(zip(resolved, scopes, strict=True)):
        if isinstance(term, Loss):
            function = memo.get("loss", (term,), partial(term.function, sample, offset))
            builder.pieces.append(Piece(function, owner, "fitted"))
        elif isinstance(term, Penalty | Constraint):
            builder.add_convex(owner, term, scope)
    builder.refuse_crossed_bounds(terms, sample)

    centred = loss is None or loss.spherical
    response = sample.target if centred else sample.design.root * (sample.y - offset)
    columns = tuple(scope.columns for scope in scopes)
    layout = Layout(
        tuple(terms),
        tuple(resolved),
        columns,
        tuple(builder.shares),
        tuple(builder.concave),
        offset,
    )
    size = float(np.sqrt(response @ response)) if loss is None or loss.residual_based else 1.0
    problem = Problem(
        sample.design,
        response,
        builder.core,
        tuple(builder.pieces),
        tuple(penalty for _, penalty in builder.concave),
        sample.coordinates.fit_intercept and not centred,
        size,
        1.0,
        1.0,
        layout,
        count,
    )
    return _with_scales(problem, loss)


class _Builder:
    """Sorts functions into the core, where their proxes combine, and separate pieces."""

    def __init__(self, terms: Sequence[Term], width: int) -> None:
        self.terms, self.width = terms, width
        self.core = self._with_concave = Blocks(width)
        self.pieces: list[Piece] = []
        self.shares: list[tuple[int, Blocks]] = []
        self.concave: list[tuple[int, Concave]] = []

    def add_concave(self, owner: int, penalty: Concave) -> None:
        joined = self._with_concave.plus(penalty.at_zero())
        if joined is None:
            raise ValueError(
                f"The groups of {self.terms[owner].name} overlap those of another concave "
                "penalty. Give the two disjoint columns with on=."
            )
        self._with_concave = joined
        self.concave.append((owner, penalty))

    def add_convex(self, owner: int, term: Penalty | Constraint, scope: Scope) -> None:
        strength: Any = 1.0
        if isinstance(term, Penalty):
            strength, excluded = term.strength, term.excluded()
            if excluded is not None and excluded.any():
                self._add(owner, Blocks.pinning(excluded), scope.columns)
        functions, operator = term.functions(scope), term.operator(scope)
        if not isinstance(strength, float) or strength != 1:
            functions = [f.times(strength) for f in functions] if np.any(strength) else []
        for function in functions:
            if isinstance(function, Blocks) and (function.is_empty or not function.width):
                continue
            if operator is not None:
                placed = _place(operator, scope.columns, self.width)
                self.pieces.append(Piece(function, owner, "operator", operator=placed))
            elif isinstance(term, Constraint) and term.acts_on != "coefficients":
                self.pieces.append(Piece(function, owner, term.acts_on, scope.columns))
            else:
                self._add(owner, function, scope.columns)

    def _add(self, owner: int, function: Function, columns: Ints | None) -> None:
        if isinstance(function, Blocks):
            share = function.embed(columns, self.width)
            joined = self._with_concave.plus(share)
            core = self.core.plus(share) if self.concave else joined
            if joined is not None and core is not None:
                self._with_concave, self.core = joined, core
                self.shares.append((owner, share))
                return
        self.pieces.append(Piece(function, owner, columns=columns))

    def refuse_crossed_bounds(self, terms: Sequence[Term], sample: Sample) -> None:
        if not self.core.bounded or not np.any(crossed := self.core.lower > self.core.upper):
            return
        j = int(np.argmax(crossed))
        highest = max(self.shares, key=lambda share: share[1].flat(share[1].lower)[j])[0]
        lowest = min(self.shares, key=lambda share: share[1].flat(share[1].upper)[j])[0]
        pair = tuple(terms[owner] for owner in sorted({highest, lowest}))
        raise InfeasibleError(
            f"{' and '.join(map(repr, pair))} leave column "
            f"{sample.coordinates.schema.names[j]!r} no possible value. Relax one of them.",
            pair,
        )


def _place(operator: Any, columns: Ints | None, width: int) -> Any:
    """An operator on some columns, as one on all."""
    if columns is None:
        return operator
    count = len(columns)
    return operator @ sparse.csr_array(
        (np.ones(count), (np.arange(count), columns)), (count, width)
    )


def _offset(loss: Loss | None, sample: Sample) -> float:
    if loss is None or loss.spherical:
        return sample.level
    loss.check_response(sample.y)
    if not sample.coordinates.fit_intercept:
        return 0.0
    return loss.baseline(sample.y, sample.design.root**2)


def _with_scales(problem: Problem, loss: Loss | None) -> Problem:
    """Set the typical sizes that make tolerances free of units."""
    null_size = problem.size
    size = max(null_size, _forced_size(problem)) or 1.0
    if problem.loss is None or loss is None:
        slope = _penalty_slope(problem, size)
        return replace(problem, size=size, slope=slope, floor=1e-2 * slope * size)
    slope = _loss_slope(problem.loss.function, problem.design.n, size)
    if loss.degree == 2 and size > null_size:
        slope = slope * size / null_size if slope and null_size else size
    slope = slope or size ** (loss.degree - 1)
    # A conic solver resolves fewer digits than Newton steps do.
    share = PERFECT_FIT ** (loss.degree if problem.exact else 1)
    return replace(problem, size=size, slope=slope, floor=share * slope * size)


def _forced_size(problem: Problem) -> float:
    """How far the bounds and linear constraints push the fit away from zero."""
    design, forced = problem.design, 0.0
    parts = [piece for piece in problem.pieces if piece.space in ("operator", "coefficients")]
    for piece in [Piece(problem.core, -1), *parts]:
        if isinstance(piece.function, Blocks) and piece.function.bounded:
            nearest = piece.function.clip(np.zeros((1, piece.function.width)))
            if nearest.any():
                forced = max(forced, np.abs(nearest / piece.natural(design.units, design.n)).max())
    return float(forced)


def _loss_slope(function: Function, n: int, size: float) -> float:
    if function.exact:
        here, away = length(function.gradient(np.outer([0.0, size / np.sqrt(n)], np.ones(n))))
        # A baseline that fits perfectly leaves a gradient of mere rounding.
        return float(here if here > 1e-12 * away else 0.0)
    moves = 0.1 * size / np.sqrt(n) * np.random.default_rng(0).choice([-1.0, 1.0], (8, n))
    with np.errstate(invalid="ignore"):
        rises = np.nan_to_num(function.value(moves) - function.value(-moves), posinf=0, neginf=0)
    return float(np.sqrt(n * np.mean(rises**2)) / (0.2 * size))


def _penalty_slope(problem: Problem, size: float) -> float:
    p = problem.design.p
    probe = np.where(np.arange(p) % 2, -size, size) / np.median(problem.design.units)
    with np.errstate(all="ignore"):
        values = problem.objective(Point(np.arange(p), np.vstack([probe, 0 * probe]), np.zeros(2)))
    slope = abs(float(values[0] - values[1])) / (p * size)
    return slope if 0 < slope < np.inf else 1 / size
