"""Few passes over a disk, for paths whose engine takes one value at a time.

Some values are solved in turn on a pool of columns in memory. One pass then judges them all.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.errors import InfeasibleError, UnboundedError
from spreg.kkt.assessment import assess_together, scores_at, with_repairs
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve import pricing
from spreg.solve.engines.base import Engine
from spreg.solve.working_set import (
    DISK_SCORES,
    MOST_VALUES,
    Attempt,
    Search,
    Solved,
    room,
    solves_whole,
)

FIRST_VALUES = 16
# Pools tried for one value, before the working-set loop takes it over.
MOST_POOLS = 3

Engines = Callable[[], Iterator[Engine]]
# The engine whose answer a point is, and all that were tried.
Source = tuple[str, tuple[Attempt, ...]]


class Lookahead:
    """Only a short cut: whatever it cannot certify is left to `Search`, errors included."""

    def __init__(self, problem: Problem, engines: Engines, tol: float) -> None:
        self._engines, self._tol = engines, tol
        # Until the pass, each value holds its scores and a few vectors for each long piece.
        held = problem.design.p + sum(q.map.outputs for q in problem.pieces if q.owner is not None)
        held += 2 * problem.design.p * bool(problem.score_bounds)
        self._most = int(np.clip(2 * DISK_SCORES // held, 2, MOST_VALUES))
        self._span = min(FIRST_VALUES, self._most)
        self._urgency: Floats | None = None

    @classmethod
    def if_useful(
        cls, problem: Problem, engines: Engines, batches: bool, tol: float
    ) -> "Lookahead | None":
        """`batches` says whether the problem can stand for several values at once."""
        if problem.design.in_memory:
            return None
        engine = next(engines())
        if (batches and engine.batches) or solves_whole(problem, engine):
            return None
        return cls(problem, engines, tol)

    def stretch(
        self, at: Callable[[float], Problem], values: Floats, start: Point
    ) -> Iterator[Solved]:
        """Certified points for some of the leading values, or for none."""
        first = at(values[0])
        for _ in range(MOST_POOLS):
            following = takewhile(lambda p: p.shape == first.shape, map(at, values[1 : self._span]))
            problems = [first, *following]
            pool = self._pool(first, start)
            found = self._solve_on(pool, problems, start)
            if not found:
                return
            points = [point for point, _ in found]
            assessments = assess_together(problems[: len(found)], points, self._tol)
            good = 0
            for (point, solved), assessment in zip(found, assessments, strict=True):
                wanted = pricing.outsiders(assessment, pool)
                if wanted.any() or not (assessment := with_repairs(assessment)).ok[0]:
                    break
                yield Solved(point, assessment, 1, *solved)
                good += 1
            self._urgency = pricing.urgency(assessment, wanted, 0)
            # The values solved in vain show which columns come next.
            for assessment in assessments:
                near = pricing.nearness(assessment.problem, assessment.products, 0)
                np.maximum(self._urgency, near, out=self._urgency)
            grown = 2 * self._span if good == len(problems) else max(good + 2, self._span // 2)
            self._span = min(grown, self._most)
            if good or not wanted.any():
                return
            start = point
            del assessment, found  # Their scores need not be held during the next pass.

    def _pool(self, problem: Problem, start: Point) -> Ints:
        if self._urgency is None:
            self._urgency = pricing.nearness(problem, scores_at(problem, start), 0)
        kept = pricing.needed(problem, start)
        size = room(problem, next(self._engines()), int(np.count_nonzero(kept)), generous=True)
        return pricing.choose(problem, kept, self._urgency, size)

    def _solve_on(
        self, pool: Ints, problems: list[Problem], start: Point
    ) -> list[tuple[Point, Source]]:
        """The optimum of each problem on the pool's columns, with its engine, until one fails."""
        design, search = problems[0].design.restrict(pool), Search(self._engines(), self._tol)
        found: list[tuple[Point, Source]] = []
        with suppress(InfeasibleError, UnboundedError):
            for problem in problems:
                local = problem.restrict(pool, design)
                # The search for a feasible point reads the terms' own bounds from the layout.
                shares = tuple((owner, s.restrict(pool)) for owner, s in local.layout.shares)
                local = replace(local, layout=replace(local.layout, shares=shares))
                if not found:
                    search.start = problem.narrow(start, pool, local)
                solved = search.solve(local)
                if solved is None or not solved.count:
                    break
                found.append(
                    (problem.widen(solved.point, pool, local), (solved.engine, solved.attempts))
                )
        return found
