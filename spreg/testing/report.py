"""The record of a term's checks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.store.pickling import storable

# The sizes of the points tried, since a method may be wrong only near zero or far from it.
SIZES = (1.0, 0.02, 4.0, 0.3, 40.0)


@storable
class TermReport:
    """What `check_term` found to hold.

    Attributes:
        term: The term.
        checked: The names of the properties, methods and traits that were checked.
    """

    def __init__(self, term: Any) -> None:
        self.term = term
        self.checked: list[str] = []

    def __repr__(self) -> str:
        return f"{self.term!r} passes: {', '.join(self.checked)}."


class Examiner:
    """Draws points, notes each check that passes, and raises at the first that does not."""

    def __init__(self, term: Any, trials: int, random_state: Any) -> None:
        self.report, self.trials = TermReport(term), trials
        self.rng = np.random.default_rng(random_state)

    def points(self, width: int) -> Iterator[Floats]:
        for size in SIZES * self.trials:
            yield size * self.rng.standard_normal(width)

    def passed(self, what: str) -> None:
        if what not in self.report.checked:
            self.report.checked.append(what)

    def fail(self, fault: str) -> None:
        raise AssertionError(f"{self.report.term.name}: {fault}") from None

    def expect(self, what: str, holds: Any, claim: str, **example: Any) -> None:
        """`claim` says what should hold, and `example` shows the numbers if it does not."""
        if not np.all(holds):
            shown = "".join(f"\n  {name} = {_short(value)}" for name, value in example.items())
            self.fail(f"the check of `{what}` fails: {claim}. Counter-example:{shown}")
        self.passed(what)

    def agree(
        self, what: str, given: Any, expected: Any, claim: str, tol: Any = 1e-9, **example: Any
    ) -> None:
        """`given` must match `expected`, to `tol` of the larger of its size and 1."""
        close = np.abs(given - expected) <= tol * np.abs(expected).max(initial=1.0)
        self.expect(what, close, claim, **example, given=given, expected=expected)


def _short(value: Any) -> str:
    return np.array2string(np.squeeze(value), precision=7, threshold=10, separator=", ")
