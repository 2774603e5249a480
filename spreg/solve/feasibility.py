"""What to do when a solver finds no feasible point: more columns, or the terms in conflict."""

from dataclasses import replace

import numpy as np

from spreg.arrays import Ints
from spreg.errors import InfeasibleError
from spreg.functions.blocks import Blocks
from spreg.problem.point import Point
from spreg.problem.problem import Problem, summed
from spreg.solve import pricing
from spreg.solve.engines.base import EngineError, ReportedInfeasible
from spreg.solve.engines.conic import Conic


def widen(problem: Problem, columns: Ints) -> Ints:
    """More columns for a working set on which the constraints cannot be met.

    Raises InfeasibleError if no columns would do. Returns `columns` if they are all there are,
    yet the constraints are not proved infeasible.
    """
    problem, p = problem.row(0), problem.design.p
    owners = _constraint_owners(problem)
    on_data = {piece.owner for piece in problem.others.values() if piece.map.on_data}
    kept = np.zeros(p, bool)
    kept[columns] = True
    # The constraints on the coefficients alone hold no X, so they are cheap to meet in full.
    if alone := [owner for owner in owners if owner not in on_data]:
        point = _sparse_point(problem, alone)
        if point is None:
            feasible_start(problem, alone)
            return np.arange(p)
        effects = np.abs(point.coef[0]) * problem.design.units
        kept[np.argsort(-effects)[: min(len(columns), (effects > 1e-6 * effects.max()).sum())]] = (
            True
        )
        # With constraints on the data too, that point may be mere noise, so the set still doubles.
        if not on_data:
            if np.count_nonzero(kept) > len(columns):
                return kept.nonzero()[0]
            return pricing.choose(problem, kept, effects, 2 * len(columns))
    if len(columns) == p:
        feasible_start(problem, owners)
        return columns
    scores = np.abs(problem.design.scores(problem.response[None])[0]) / problem.design.units
    return pricing.choose(problem, kept, scores, 2 * len(columns))


def feasible_start(problem: Problem, owners: list[int] | None = None) -> Point | None:
    """A point that meets the constraints of some terms (by default, of all), if one is found.

    Raises InfeasibleError if they are proved to conflict.
    """
    from spreg.solve.farkas import feasibility_of

    owners = _constraint_owners(problem) if owners is None else owners
    found = feasibility_of(_constraints_of(problem, owners))
    if not found.impossible:
        return found.point
    # Drop each constraint that the conflict does not need.
    for owner in list(owners):
        others = [other for other in owners if other != owner]
        if others and feasibility_of(_constraints_of(problem, others)).impossible:
            owners = others
    terms = tuple(problem.layout.given[owner] for owner in owners)
    listed = " and ".join(map(repr, terms))
    remedy = " together. Relax one of them." if len(terms) > 1 else ". Relax it."
    raise InfeasibleError(f"No coefficients satisfy {listed}{remedy}", terms)


def _constraint_owners(problem: Problem) -> list[int]:
    bounds = {owner for owner, share in problem.layout.shares if share.bounded}
    pieces = (piece for piece in problem.pieces if piece.function.is_constraint)
    return sorted(bounds | {piece.owner for piece in pieces if piece.owner is not None})


def _constraints_of(problem: Problem, owners: list[int]) -> Problem:
    p = problem.design.p
    shares = (share for owner, share in problem.layout.shares if owner in owners)
    bounds = summed(Blocks(p), [Blocks(p, lower=s.lower, upper=s.upper) for s in shares])
    return problem.keeping(lambda q: q.owner in owners).with_core(bounds)


def _sparse_point(problem: Problem, owners: list[int]) -> Point | None:
    """The point of least ℓ1 norm that meets the constraints of some terms, if one is found."""
    bare, p = _constraints_of(problem, owners), problem.design.p
    core = replace(bare.core, l1=problem.design.units / problem.size)
    start = Point(np.arange(p), np.zeros((1, p)), np.zeros(1))
    try:
        return Conic("clarabel").propose(
            replace(bare.with_core(core), slope=1 / problem.size), start
        )
    except ReportedInfeasible:
        return None
    except EngineError:
        return start
