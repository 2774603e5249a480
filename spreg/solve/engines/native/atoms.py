"""Penalties that are the cheapest way to build b from signed sets of columns.

With b = Σ d_k a_k for atoms a_k of entries 0 and ±1, and d >= 0, such a penalty is Σ cost_k d_k.
On a given list of atoms that is a non-negative Lasso. The scores then say which atoms to list next.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Protocol

import numpy as np

from spreg.arrays import Floats
from spreg.data.design import DenseDesign, Design
from spreg.functions.blocks import Blocks
from spreg.problem.maps import Selection
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import Engine, EngineError
from spreg.solve.engines.native.engine import Native

MOST_ROUNDS = 500
# Beyond this many atoms, and a third of the columns, a general engine is quicker.
FEW_ATOMS = 300


class Atoms(Protocol):
    """A list of atoms, with the amount of each.

    Attributes:
        amounts: The weights d of the listed atoms.
    """

    amounts: Floats

    def coefficients(self) -> Floats:
        """b."""

    def renew(self, scores: Floats, tol: float) -> bool:
        """List the atoms that would lower the objective, keeping b. False if there are none."""

    def lasso(self, design: Design) -> tuple[Floats, Floats]:
        """Each atom's fitted values, as rows, and its cost."""

    def multiplier(self, scores: Floats) -> Floats | None:
        """The penalty's dual, unless the scores alone give it."""


def penalty_of(problem: Problem) -> Piece:
    (piece,) = problem.others.values()
    return piece


class Atomic(Engine):
    """Solves for a loss that the native engine takes, an ℓ1 norm and one penalty of atoms."""

    name = "native"

    def __init__(self, tol: float, max_iter: int | None = None) -> None:
        self.tol, self.max_iter = tol, max_iter

    def declines(self, problem: Problem) -> str | None:
        core = problem.core_at_zero
        positive = np.all(core.lower == 0) and np.all(core.upper == np.inf)
        if (
            problem.loss is None
            or len(problem.others) != 1
            or (core.bounded and not positive)
            or core.groups is not None
        ):
            return "it takes a loss and one penalty, beside ℓ1 and NonNegative on all columns"
        return Native(self.tol, False).declines(problem.keeping(lambda piece: piece.is_loss))

    @abstractmethod
    def atoms(self, problem: Problem, b: Floats) -> Atoms:
        """Atoms that add up to b, or to another sound start."""

    def solve(self, problem: Problem, start: Point) -> Point:
        # Along a path, the penalty drops out where its strength is 0.
        if reason := self.declines(problem):
            raise EngineError(reason)
        assert problem.loss is not None
        design, loss = problem.design, problem.loss
        atoms = self.atoms(problem, start.dense(design.p)[0])
        inner, point = Native(self.tol, False, self.max_iter), start
        for _ in range(self.max_iter or MOST_ROUNDS):
            rows, costs = atoms.lasso(design)
            # An empty atom keeps the Lasso well formed when there are no others.
            norms = np.append(np.sqrt(np.vecdot(rows, rows)), design.units[0])
            rows, costs = np.vstack([rows, np.zeros(design.n)]), np.append(costs, 1.0)
            fits = DenseDesign(rows, design.root, norms)
            core = Blocks(len(costs), costs, lower=0.0)
            on_atoms = replace(loss, map=loss.map.on(fits))
            pieces = (on_atoms, Piece(core, Selection(fits.p), None))
            lasso = replace(problem, design=fits, pieces=pieces)
            at = Point(np.arange(len(costs) - 1), atoms.amounts[None], point.intercept)
            point = inner.solve(lasso, at)
            atoms.amounts = point.dense(len(costs))[0, :-1]
            if len(point.support) > max(FEW_ATOMS, design.p / 3):
                raise EngineError("the answer has nearly as many distinct values as columns")
            gradient = loss.function.gradient(on_atoms.map.apply(point, lasso.fitted(point)))
            slope = point.multipliers.get(lasso.position_of(on_atoms), gradient)
            scores = -design.scores(slope)[0]
            if settled := not atoms.renew(scores, self.tol):
                break
        multipliers = {problem.position_of(loss): y for y in point.multipliers.values()}
        if (own := atoms.multiplier(scores)) is not None:
            multipliers[problem.position_of(penalty_of(problem))] = own
        b = atoms.coefficients()[None] + 0.0
        return Point(np.arange(design.p), b, point.intercept, multipliers, settled=settled)
