"""From terms and data to a `Problem`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.design import Design
from spreg.data.sample import Sample
from spreg.errors import InfeasibleError
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.concave import Concave
from spreg.problem.levels import Levels
from spreg.problem.maps import Operator, Prediction, Scores, Selection, placed
from spreg.problem.piece import Piece
from spreg.problem.problem import Layout, Problem
from spreg.problem.scales import with_scales
from spreg.terms.base import Term
from spreg.terms.protocol import ConcavePenalty, Constraint, Loss, Penalty
from spreg.terms.scope import Memo, Scope


def lower(terms: Sequence[Term], sample: Sample, memo: Memo, count: int = 1) -> Problem:
    """The problem of bound terms, the loss first. Slots hold `count` values where they vary."""
    scopes = [Scope(sample, memo, term.name, term.on) for term in terms]
    resolved = [term.resolve(scope) for term, scope in zip(terms, scopes, strict=True)]
    loss = resolved[0] if resolved and isinstance(resolved[0], Loss) else None
    design, baseline = sample.design, _baseline(loss, sample)
    centred = loss is None or loss.spherical
    response = sample.target if centred else design.root * (sample.y - baseline)
    builder = _Builder(resolved, design, response)
    for owner, (term, scope) in enumerate(zip(resolved, scopes, strict=True)):
        if isinstance(term, ConcavePenalty):
            builder.add_concave(owner, term.function(scope))
    for owner, (term, scope) in enumerate(zip(resolved, scopes, strict=True)):
        if isinstance(term, Loss):
            function = memo.get("loss", (term,), partial(term.function, sample, baseline))
            prediction = Prediction(design, response if term.residual_based else None)
            builder.pieces.append(Piece(function, prediction, owner, is_loss=True))
        elif isinstance(term, Penalty | Constraint):
            builder.add_convex(owner, term, scope)
    builder.refuse_crossed_bounds(terms, sample)

    layout = Layout(
        tuple(terms),
        tuple(resolved),
        tuple(scope.columns for scope in scopes),
        tuple(builder.shares),
        tuple(builder.concave),
        baseline,
    )
    pieces = (*builder.pieces, Piece(builder.core, Selection(design.p), None))
    concave = tuple(penalty for _, penalty in builder.concave)
    intercepts = int(sample.coordinates.fit_intercept and not centred)
    levels = memo.get("levels", (sample,), partial(Levels.of, sample))
    problem = Problem(design, response, pieces, concave, intercepts, layout, count, levels=levels)
    return with_scales(problem)


class _Builder:
    """Sorts functions into the core, where their proxes combine, and separate pieces."""

    def __init__(self, terms: Sequence[Term], design: Design, response: Floats) -> None:
        self.terms, self.design, self.response, self.width = terms, design, response, design.p
        self.core = self._with_concave = Blocks(design.p)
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
                matrix = placed(operator, scope.columns, self.width)
                self.pieces.append(Piece(function, Operator(matrix), owner))
            elif isinstance(term, Constraint) and term.acts_on != "coefficients":
                maps = {
                    "residuals": Prediction(self.design, self.response, -1.0),
                    "scores": Scores(self.design, self.response, scope.columns),
                }
                self.pieces.append(Piece(function, maps[term.acts_on], owner))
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
        self.pieces.append(Piece(function, Selection(self.width, columns), owner))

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


def _baseline(loss: Loss | None, sample: Sample) -> float:
    if loss is None or loss.spherical:
        return sample.level
    loss.check_response(sample.y)
    if not sample.coordinates.fit_intercept:
        return 0.0
    return loss.baseline(sample.y, sample.design.root**2)
