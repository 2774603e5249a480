"""The feasible point nearest to one that breaks a constraint."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from spreg.functions.blocks import Blocks
from spreg.problem.maps import Operator
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import EngineError
from spreg.solve.engines.conic import Conic
from spreg.tolerances import FEASIBLE

# Shares of the largest effect under which a coefficient is tried at zero.
SPECKS = (0.0, 1e-11, 1e-9)


def nearest_feasible(problem: Problem, point: Point) -> Point | None:
    """A point that meets the constraints and moves the effects little; None if none is found."""
    p, units = problem.design.p, problem.design.units
    b = point.dense(p)
    core = Blocks(p, lower=problem.core.lower, upper=problem.core.upper)
    limits = problem.keeping(lambda piece: piece.function.constrains).with_core(core)

    def feasible(moved: Point) -> Point | None:
        effects = np.abs(moved.coef) * units
        for share in SPECKS:
            coef = core.clip(
                np.where(effects <= share * max(effects.max(), problem.size), 0.0, moved.coef)
            )
            trial = Point(np.arange(p), coef, point.intercept)
            if violation(problem, trial) <= FEASIBLE:
                return trial
        return None

    if clipped := feasible(replace(point, coef=b)):
        return clipped
    moves = Operator(sparse.diags_array(units, format="csr"), -units * b[0])
    distance = Piece(Blocks(p, l1=1 / problem.size), moves, 0)
    nearest = replace(limits, pieces=(distance, *limits.pieces), slope=1 / problem.size)
    try:
        return feasible(
            Conic("clarabel", strict=True).solve(nearest, replace(point, multipliers={}))
        )
    except EngineError:
        return None


def violation(problem: Problem, point: Point) -> float:
    """The most that a point breaks any constraint, over that constraint's own terms."""
    fitted, worst = problem.fitted(point), 0.0
    for piece in problem.pieces:
        if piece.function.constrains:
            v, terms = piece.map.apply(point, fitted), piece.map.terms(point, problem.size)
            worst = max(worst, float(piece.function.violation(v, terms).max(initial=0.0)))
    return worst
