"""Exact zeros for a conic solver's answer, where no prox is known to find them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spreg.arrays import Ints
from spreg.functions.blocks import Blocks
from spreg.kkt.assessment import Assessment, assess, with_repairs
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import EngineError

Propose = Callable[[Problem, Point], Point]


def with_exact_zeros(problem: Problem, point: Point, propose: Propose, strict: bool) -> Point:
    """Fix small coefficients at zero, wherever the optimality conditions then still hold.

    Unless `strict`, those that are mere rounding are left for the full certificate to confirm.
    """
    b = problem.core.clip(point.coef)
    typical = problem.size / problem.design.units if problem.measured is None else problem.measured
    effects = np.abs(b[0]) / typical
    movable = problem.core.clip(0 * b)[0] == 0
    tried = None
    for cut in (1e-5, 1e-7, 1e-9, 1e-9 * effects.max(initial=0.0)):
        small = (effects <= cut) & movable
        if not small.any():
            break
        if tried is not None and (small == tried).all():
            continue
        tried, trial = small, replace(point, coef=np.where(small, 0.0, b))
        if effects[small].max() <= 1e-10 * (1.0 if small.all() else effects.max()) and not strict:
            return trial
        if not small.all():
            try:
                trial = _solve_on(problem, trial, np.flatnonzero(~small), propose)
            except EngineError:
                continue
        found = assess(problem, trial, 1e-7)
        if small.all() and with_repairs(assess(problem, trial, 1e-12)).ok[0]:
            return trial
        wanted_back = found.residuals[0, small[found.live]].max(initial=0) > 3e-9
        # A coefficient with no effect on the fit may still count in a constraint or a penalty.
        missed = _error(found) > 1e-7 and _error(found) > 10 * _error(assess(problem, point, 1e-7))
        if found.verdict.feasibility[0] <= 1e-8 and not (wanted_back or missed):
            return trial
    return replace(point, coef=b)


def _error(found: Assessment) -> float:
    return float(max(found.stationarity[0], found.verdict.feasibility[0]))


def _solve_on(problem: Problem, point: Point, kept: Ints, propose: Propose) -> Point:
    if problem.score_bounds:
        # Restricting would drop the zero columns' score bounds too, so they are pinned.
        free = np.isin(np.arange(problem.design.p), kept)
        pinned = problem.core.plus(Blocks.pinning(~free)) or problem.core
        found = propose(problem.with_core(pinned), point)
        return replace(found, coef=pinned.clip(found.coef))
    local = problem.restrict(kept)
    found = problem.widen(propose(local, problem.narrow(point, kept, local)), kept, local)
    # The first solve knows the multipliers on the entries that the second left out.
    for i, y in found.multipliers.items():
        if (rows := local.pieces[i].rows) is not None and i in point.multipliers:
            left = np.setdiff1d(np.arange(y.shape[1]), rows)
            y[:, left] = point.multipliers[i][:, left]
    coef = problem.core.clip(found.on(point.columns))
    return Point(point.columns, coef, found.intercept, {**point.multipliers, **found.multipliers})
