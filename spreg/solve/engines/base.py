"""What the working-set loop asks of an engine."""

from abc import ABC, abstractmethod

from spreg.problem.point import Point
from spreg.problem.problem import Problem


class EngineError(Exception):
    """An engine has no point to offer."""


class ReportedInfeasible(EngineError):
    """A solver claims that the problem it was given has no feasible point."""


class ReportedUnbounded(EngineError):
    """A solver claims that the problem it was given has no finite optimum."""


class Engine(ABC):
    """A way to solve. One instance serves one call, so it may keep work between solves.

    Attributes:
        name: What `Fit.solver` and `explain` call it.
        reason: Why it suits the problems that it takes.
        batches: It solves several values of the parameters in one call.
    """

    name: str
    reason: str
    batches = False

    def declines(self, problem: Problem) -> str | None:
        """Why it cannot take the problem, naming the term; None if it can."""
        return None

    def room(self, problem: Problem, used: int) -> int:
        """How many columns to give it, when `used` are known to be needed."""
        return max(60, 2 * used)

    def forget(self) -> None:  # noqa: B027
        """Let go of whatever it keeps of the last working set."""

    @abstractmethod
    def solve(self, problem: Problem, start: Point) -> Point:
        """Its best point of a convex problem, from a start on all that problem's columns."""
