"""The one loop behind every fit: solve on some columns, judge on all, add the violators."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.design import Design
from spreg.errors import UnboundedError
from spreg.kkt.assessment import REPAIRABLE, Assessment, assess, scores_at, with_repairs
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve import feasibility, pricing
from spreg.solve.engines.base import (
    Engine,
    EngineError,
    ReportedInfeasible,
    ReportedUnbounded,
)
from spreg.tolerances import FEASIBLE

# For this many rounds at one value, unused columns may leave. Then the set only grows, and so ends.
PRUNING_ROUNDS, MOST_ROUNDS = 8, 200
# Where several terms share the scores, a violator can hide. The set is doubled this often.
BLIND_ROUNDS = 4
# The most values, and the most scores, that one pass over X prices.
MOST_VALUES, MOST_SCORES = 128, 1 << 24
# A working set passes this size only to hold the columns in use and as many again.
SPARE_BYTES = 224 << 20
# With X on disk a round costs a pass, so a quick engine gets up to this share of it at once.
DISK_SHARE = 1 / 8
# Up to three rounds' scores are held beside it.
DISK_SCORES = 12_000_000
# From an engine that screens, only a residual of rounding's size is left to a repair.
SCREENED_REPAIRABLE = 1e-9
FAR_FROM_FEASIBLE = 1e-7

Attempt = tuple[str, str]


@dataclass(frozen=True)
class Solved:
    """Points with their verdict. The first `count` rows are certified; 0 means that none is.

    Attributes:
        attempts: Each engine that was tried on the first of them, with how it fared.
        objective: The model's, where the verdict is on a convex problem that stands in for it.
    """

    point: Point
    assessment: Assessment
    count: int
    engine: str
    attempts: tuple[Attempt, ...] = ()
    objective: Floats | None = None

    @property
    def shortfall(self) -> tuple[float, float]:
        """How far the first point is from certified. Residuals tell apart those with no gap."""
        verdict = self.assessment.verdict
        residuals = self.assessment.stationarity + verdict.feasibility
        return min(float(verdict.worst[0]), 1.0), float(residuals[0])


@dataclass
class _Rounds:
    """What the engines have done so far at one value. `columns` is None until chosen."""

    columns: Ints | None = None
    best: Solved | None = None
    last: Solved | None = None
    feasible: Point | None = None
    rounds: int = 0
    blind: int = 0

    def note(self, attempt: Solved) -> None:
        self.rounds += 1
        self.last = attempt
        if np.isfinite(attempt.assessment.verdict.objective[0]):
            self.best = min(self.best or attempt, attempt, key=lambda solved: solved.shortfall)

    def grow_to(self, columns: Ints) -> None:
        """Take columns that no certificate asked for, and so stop any from leaving."""
        self.columns, self.rounds = columns, max(self.rounds, PRUNING_ROUNDS)


class Search:
    """Solves a sequence of related problems, each warm from the last.

    Args:
        diagnose: Called to raise if no engine could do better: when the first has stalled, and
            again (with True) when all have.
    """

    def __init__(
        self,
        engines: Iterator[Engine],
        tol: float,
        diagnose: Callable[[Problem, Point, bool], None] = lambda *_: None,
    ) -> None:
        self._waiting, self.tol, self._diagnose = engines, tol, diagnose
        self._engines: list[Engine] = []
        self.start = Point.zero()
        self._columns: Ints = self.start.columns
        self._design: Design | None = None
        self._urgency: Callable[[], Floats] | None = None
        self._span, self._most, self._may_prune = 0, MOST_VALUES, True
        self._reached = np.nan
        self.attempts: list[Attempt] = []

    def solve(self, problem: Problem) -> Solved | None:
        return self.advance(lambda _: problem, 1)

    def advance(self, upcoming: Callable[[int], Problem], most: int) -> Solved | None:
        """Solve at least the first of `most` problems, of which `upcoming` gives so many at once.

        If no engine can certify it, the result is the best attempt, or None if there is none.
        """
        state, self.attempts, unbounded = _Rounds(), [], False
        for level in itertools.count():
            if (engine := self._engine(level)) is None:
                break
            if engine.restarts:
                self._restart(upcoming(1), state)
            try:
                if solved := self._until_stalled(engine, upcoming, most, state):
                    return replace(solved, attempts=(*self.attempts, (engine.label, "certified")))
                self.attempts.append((engine.label, _why_uncertified(state.last)))
            except EngineError as error:
                self.attempts.append((engine.label, str(error)))
                unbounded |= isinstance(error, ReportedUnbounded)
            if not level:
                self._diagnose(upcoming(1), state.best.point if state.best else self.start, False)
        self._diagnose(upcoming(1), state.best.point if state.best else self.start, True)
        if unbounded:
            raise UnboundedError(
                "The objective falls without limit, so the model has no optimum. A term that you "
                "wrote may be unbounded below: add a penalty or a constraint that holds it."
            )
        return state.best and replace(state.best, attempts=tuple(self.attempts))

    def _restart(self, problem: Problem, state: _Rounds) -> None:
        """Start from the best point so far, or if that is far from feasible, from one that is."""
        if state.best is not None:
            self.start = state.best.point.rows(slice(1))
        if state.best is None or state.best.assessment.verdict.feasibility[0] > FAR_FROM_FEASIBLE:
            # In the columns' units, solvers can miss both a feasible point and a conflict.
            state.feasible = state.feasible or feasibility.feasible_start(problem)
            if state.feasible is not None:
                self.start = state.feasible
                state.grow_to(np.arange(problem.design.p))

    def _until_stalled(
        self, engine: Engine, upcoming: Callable[[int], Problem], most: int, state: _Rounds
    ) -> Solved | None:
        """Rounds with one engine, until it certifies a point or more columns would not help."""
        while True:
            count = self._stretch(upcoming, most) if engine.batches and most > 1 else 1
            problem = upcoming(count)
            if state.columns is None:
                state.columns = self._choose(problem, engine, state.rounds)
            columns = state.columns
            try:
                point = self._solve_on(problem, columns, engine)
            except ReportedInfeasible:
                state.grow_to(feasibility.widen(problem, columns))
                if len(state.columns) == len(columns):
                    raise
                continue
            assessment = assess(problem, point, self.tol)
            whole = len(columns) == problem.design.p
            wanted = np.zeros((count, 0)) if whole else pricing.outsiders(assessment, columns)
            complete = np.logical_and.accumulate(~wanted.any(axis=1))
            residual = SCREENED_REPAIRABLE if engine.screens else REPAIRABLE
            assessment = with_repairs(assessment, residual, complete)
            passed = assessment.ok & complete
            good = count if passed.all() else int(passed.argmin())
            self._learn(point, assessment, wanted, good)
            if good:
                return Solved(point, assessment, good, engine.name)
            state.note(Solved(point, assessment, 0, engine.name))
            may_hide = not whole and point.settled and _shares_scores(problem)
            if wanted[0].any() and state.rounds < MOST_ROUNDS:
                state.columns = None
            elif may_hide and state.blind < BLIND_ROUNDS:
                near = pricing.nearness(problem, assessment.products, 0)
                kept = np.isin(np.arange(len(near)), columns)
                state.grow_to(pricing.choose(problem, kept, near, 2 * len(columns)))
                state.blind += 1
            else:
                return None
            state.last = None
            del assessment  # Its scores need not be held during the next pass.

    def _engine(self, level: int) -> Engine | None:
        if level == len(self._engines) and (following := next(self._waiting, None)) is not None:
            self._engines.append(following)
        return self._engines[level] if level < len(self._engines) else None

    def _stretch(self, upcoming: Callable[[int], Problem], most: int) -> int:
        """How many values to solve before the next pass over X."""
        if not self._span:
            problem = upcoming(min(most, MOST_VALUES, 2))
            on_disk = not problem.design.in_memory
            scores = DISK_SCORES if on_disk else MOST_SCORES
            self._most = max(2, min(MOST_VALUES, scores // problem.design.p))
            # With groups, a value that must be solved again costs far more than a pass.
            quick = problem.core_at_zero.groups is None
            takes_all = on_disk or (quick and solves_whole(problem, self._engines[0]))
            self._span = self._most if takes_all else min(self._most, max(most // 3, 2))
        return min(self._span, most)

    def _choose(self, problem: Problem, engine: Engine, rounds: int) -> Ints:
        p = problem.design.p
        if solves_whole(problem, engine):
            return np.arange(p)
        kept = pricing.needed(problem, self.start)
        if self._urgency is None:
            urgency = pricing.nearness(first := problem.row(0), scores_at(first, self.start), 0)
        else:
            urgency = self._urgency()
        violators, used = int(np.count_nonzero(urgency > 1)), int(np.count_nonzero(kept))
        size = room(problem, engine, used, engine.batches)
        if rounds and problem.count == 1 and problem.design.in_memory:
            size = min(size, used + used // 4 + 2 * violators + 20)
        elif engine.batches and not rounds and problem.count == 1 and self._design is not None:
            # The last set comes with its columns written out and factorised.
            likeliest = pricing.choose(problem, kept, urgency, used + (size - used) // 4)
            if len(self._columns) <= 2 * size and np.isin(likeliest, self._columns).all():
                return self._columns
        # Along a chain, zero columns carry the multipliers that hold their neighbours.
        if rounds >= PRUNING_ROUNDS or not self._may_prune or problem.chained:
            kept[self._columns] = True
            size = max(
                size,
                int(np.count_nonzero(kept)) + min(2 * violators, max(size, len(self._columns))),
            )
        return pricing.choose(problem, kept, urgency, size)

    def _solve_on(self, problem: Problem, columns: Ints, engine: Engine) -> Point:
        if self._design is None or not np.array_equal(columns, self._columns):
            # Released first, so that two working sets are never held at once.
            self._design = None
            for used in self._engines:
                used.forget()
            self._columns, self._design = columns, problem.design.restrict(columns)
        local = problem.restrict(columns, self._design)
        start = problem.narrow(self.start, columns, local)
        return problem.with_ties_broken(problem.widen(engine.solve(local, start), columns, local))[
            0
        ]

    def _learn(self, point: Point, assessment: Assessment, wanted: Floats, good: int) -> None:
        """Take from a round the next start, the next columns and the next stretch's length."""
        count, verdict = len(point.coef), assessment.verdict
        row = min(good, count - 1)
        # Columns that help only together would leave one by one, if a round gained nothing.
        reached = float(verdict.objective[0])
        gained = good or not abs(reached - self._reached) <= 1e-9 * abs(self._reached)
        self._may_prune, self._reached = bool(point.settled and gained), reached
        if point.settled and np.isfinite(verdict.objective[row]):
            self.start = point.rows(slice(row, row + 1))
        # On disk, values solved in vain cost less than a pass, and show which columns come next.
        on_disk = not assessment.problem.design.in_memory
        if count > 1 and not on_disk:
            self._span = min(
                self._most, count * 3 // 2 if good == count else max(good + 2, count // 2)
            )

        urgency = partial(pricing.urgency, assessment, wanted, row)
        # Worked out now on disk, so that the scores of a whole stretch can be let go.
        self._urgency = urgency().copy if on_disk else urgency


def _why_uncertified(attempt: Solved | None) -> str:
    assert attempt is not None
    verdict = attempt.assessment.verdict
    if verdict.feasibility[0] > FEASIBLE:
        return f"its point breaks a constraint by {verdict.feasibility[0]:.1e}"
    gap, stationarity = verdict.worst[0], attempt.assessment.stationarity[0]
    return f"its point has a gap of {gap:.1e} and a stationarity of {stationarity:.1e}"


def _shares_scores(problem: Problem) -> bool:
    kinked = sum(piece.direct and not piece.function.smooth for piece in problem.others.values())
    return kinked + (not problem.core.is_empty) > 1


def room(problem: Problem, engine: Engine, used: int, generous: bool) -> int:
    """How many columns to hold. `generous` spends memory to save passes over a disk."""
    design = problem.design
    affordable = SPARE_BYTES / design.column_bytes
    if design.in_memory or not generous:
        wanted: float = engine.room(problem, used)
    else:
        wanted = max(min(affordable, DISK_SHARE * design.p), engine.room(problem.row(0), used))
    return int(min(wanted, max(affordable, 2 * used, used + 8)))


def solves_whole(problem: Problem, engine: Engine) -> bool:
    """Whether a working set would gain nothing: few columns, or no term that makes zeros."""
    few = room(problem, engine, 0, engine.batches) >= 0.8 * problem.design.p
    if few or engine.takes_all or not problem.sparsifies:
        return True
    return not all(piece.function.restrictable for piece in problem.pieces)
