"""Numbers that say how well they are known."""

import math
from dataclasses import dataclass

from spreg.store.pickling import storable

# Conditions are judged up to this relative error, so that rounding never decides a tie.
ROUNDING = 1e-9
# A bracket this narrow, relative to its upper end, counts as exact.
EXACT = 1e-7


@storable
@dataclass(frozen=True, repr=False)
class Figure:
    """A quantity that is proved to lie in [lower, upper], up to rounding.

    Attributes:
        name: What it is.
        lower: A lower bound, or −inf.
        upper: An upper bound, or inf.
        kind: "exact", "lower bound", "upper bound" or "bracket".
    """

    name: str
    lower: float
    upper: float
    kind: str

    @classmethod
    def exact(cls, name: str, value: float) -> "Figure":
        return cls(name, float(value), float(value), "exact")

    @classmethod
    def at_most(cls, name: str, value: float) -> "Figure":
        return cls(name, -math.inf, float(value), "upper bound")

    @classmethod
    def at_least(cls, name: str, value: float) -> "Figure":
        return cls(name, float(value), math.inf, "lower bound")

    @classmethod
    def between(cls, name: str, lower: float, upper: float, zero: float = 0.0) -> "Figure":
        """A bracket on a non-negative quantity; values below `zero` are rounding error."""
        lower = 0.0 if lower <= zero else float(lower)
        upper = 0.0 if upper <= zero else float(upper)
        kind = "exact" if upper - lower <= EXACT * upper else "bracket"
        return cls(name, min(lower, upper), upper, kind)

    @property
    def value(self) -> float:
        """The exact value, or the bound. A bracket has none."""
        if self.kind == "bracket":
            raise ValueError(f"Only a bracket is known ({self}). Use .lower or .upper.")
        return self.upper if self.kind == "upper bound" else self.lower

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        if self.kind == "bracket":
            return f"{self.name} in [{self.lower:.6g}, {self.upper:.6g}] (bracket)"
        relation = {"exact": "=", "lower bound": "≥", "upper bound": "≤"}[self.kind]
        return f"{self.name} {relation} {self.value:.6g} ({self.kind})"


@storable
@dataclass(frozen=True, repr=False)
class Inequality:
    """A claim `left` ≤ `right` with both sides exact. It is true if the claim holds."""

    name: str
    left: float
    right: float

    @property
    def holds(self) -> bool:
        return bool(self.left <= self.right + ROUNDING * abs(self.right))

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        verdict, relation = ("holds", "≤") if self.holds else ("fails", ">")
        return f"{self.name} {verdict}: {self.left:.6g} {relation} {self.right:.6g} (exact)"
