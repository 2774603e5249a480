"""What a peer is."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks import timing
from benchmarks.problem import Problem

Setting = dict[str, Any]


@dataclass(frozen=True)
class Ladder:
    """One way to run a peer, from its loosest setting to its tightest."""

    settings: list[Setting]
    # Where the search begins: the loosest setting that is likely to do, since a peer that is too
    # slow there is given up.
    start: int = 0


def ladder(name: str, tolerances: Iterable[float], start: float, **fixed: Any) -> Ladder:
    tolerances = list(tolerances)
    return Ladder([fixed | {name: value} for value in tolerances], tolerances.index(start))


def decades(loosest: int, tightest: int, digit: int = 1) -> list[float]:
    return [float(f"{digit}e-{exponent}") for exponent in range(loosest, tightest + 1)]


@dataclass(frozen=True)
class Peer:
    """A peer that runs in this Python. `solve(problem)` alone uses the peer's own defaults.

    `ladders(problem)` lists the settings to search; a race with no referee uses `setting` instead.
    `default` says when the defaults are timed as well.
    """

    name: str
    solve: Callable[..., Any]
    ladders: Callable[[Problem], list[Ladder]] | None = None
    default: Literal["always", "if timed", "never"] = "if timed"
    setting: Setting = field(default_factory=dict)

    def run(self, problem: Problem, setting: Setting, cap: float, slow: float) -> timing.Run:
        # A failure that matters comes back in the timed run.
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            self.solve(problem.miniature(), **setting)
        problem.prepared()
        return timing.forked(lambda: self.solve(problem, **setting), cap, slow)
