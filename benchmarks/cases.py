"""The two kinds of case: a race against peers, and a measurement against a limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from benchmarks import data, ours, referee
from benchmarks.peers.base import Peer
from benchmarks.problem import Answer, Problem
from spreg.arrays import Floats


@dataclass(frozen=True)
class Race:
    """Races with one `table` title are printed and averaged together.

    `target` is the speed-up hoped for. A peer is stopped after `cap` seconds, or later if it
    takes that to show the target. Work with no coefficients to score is not `refereed`.
    """

    table: str
    problem: Problem
    peers: Sequence[Peer]
    target: float
    solve: Callable[[Problem], Any] = ours.solve
    label: str = ""
    cap: float = 10.0
    refereed: bool = True

    @property
    def name(self) -> str:
        return f"{self.label or self.problem.model}, {self.problem.data}"

    @property
    def quick(self) -> bool:
        return self.problem.data in data.SMALL

    @property
    def key(self) -> str:
        """Races on the same problem share their peers' settings."""
        problem = self.problem
        return f"{problem.model}, {problem.data}, {problem.count} to {problem.ratio:g}"


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    limit: float | None = None


@dataclass(frozen=True)
class Measure:
    """Measures with one `sheet` title are times, and print as one table with a column a figure."""

    name: str
    take: Callable[[], list[Figure]]
    quick: bool = False
    sheet: str = ""


class Judge:
    """Has the referee score the answers to one problem, and remembers the best objectives."""

    def __init__(self, problem: Problem, best: list[float | None] | None = None) -> None:
        self.problem = problem
        self.best = np.array(best or [None] * problem.count, dtype=float)
        self.use_gap = problem.use_gap and referee.has_gap(problem.model)
        self.by_objective = not (self.use_gap or referee.is_concave(problem.model))

    def score(self, answer: Answer | None) -> tuple[Floats, float]:
        """The objective at each value (NaN if not solved), and the worst error."""
        problem = self.problem
        objectives = np.full(problem.count, np.nan)
        if answer is None:
            return objectives, np.inf
        rows = np.arange(problem.count) if answer.rows is None else answer.rows
        coefs = csr_array(answer.coefs).toarray()
        if len(coefs) != len(rows):
            return objectives, np.inf
        intercepts = np.broadcast_to(answer.intercepts, len(rows))
        X, y, values = problem.X, problem.y, problem.values[rows]
        objectives[rows], errors = referee.score(
            problem.model, X, y, values, coefs, intercepts, self.use_gap
        )
        feasible = rows[errors <= referee.FEASIBLE]
        self.best[feasible] = np.fmin(self.best[feasible], objectives[feasible])
        return objectives, float(errors.max())

    def error(self, objectives: Floats, error: float) -> float:
        """The final error of a score, given the best objectives known by now."""
        return max(error, referee.excess(objectives, self.best)) if self.by_objective else error
