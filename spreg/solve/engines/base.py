"""What the working-set loop asks of an engine."""

from abc import ABC, abstractmethod

from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.problem.scales import measured_at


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
        variant: What tells it from other engines of that name, in `Fit.attempts`.
        screens: It skips work on a guess, so a point that fails is solved again, not repaired.
        reason: Why it suits the problems that it takes.
        restarts: It starts from the best point so far, even if that had not converged.
        batches: It solves several values of the parameters in one call.
        takes_all: It prices the columns itself, so a working set would only hinder it.
    """

    name: str
    reason: str
    variant = ""
    screens = False
    restarts = False
    batches = False
    takes_all = False

    @property
    def label(self) -> str:
        return f"{self.name} ({self.variant})" if self.variant else self.name

    def declines(self, problem: Problem) -> str | None:
        """Why it cannot take the problem, naming the term; None if it can."""
        return None

    def defers(self, problem: Problem) -> str | None:
        """Why, though it can take the problem, a later engine suits it better; else None."""
        return None

    def room(self, problem: Problem, used: int) -> int:
        """How many columns to give it, when `used` are known to be needed."""
        return max(60, 2 * used)

    def forget(self) -> None:  # noqa: B027
        """Let go of whatever it keeps of the last working set."""

    @abstractmethod
    def solve(self, problem: Problem, start: Point) -> Point:
        """Its best point of a convex problem, from a start on all that problem's columns."""


class Wrapper(Engine):
    """An engine that works through another, under that one's name."""

    def __init__(self, engine: Engine, variant: str = "") -> None:
        self.engine, self.screens, self.restarts = engine, engine.screens, engine.restarts
        self.variant = ", ".join(filter(None, [engine.variant, variant]))
        self.name, self.reason = engine.name, engine.reason
        self.batches, self.takes_all = engine.batches, engine.takes_all

    def declines(self, problem: Problem) -> str | None:
        return self.engine.declines(problem)

    def defers(self, problem: Problem) -> str | None:
        return self.engine.defers(problem)

    def room(self, problem: Problem, used: int) -> int:
        return self.engine.room(problem, used)

    def forget(self) -> None:
        self.engine.forget()


class Remeasured(Wrapper):
    """A second try, in the units of the best point so far.

    Column lengths mislead about a coefficient that a constraint keeps small or forces large.
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, "in the best point's units")
        self.restarts = True

    def solve(self, problem: Problem, start: Point) -> Point:
        return self.engine.solve(measured_at(problem, start), start)
