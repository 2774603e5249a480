"""SCAD and MCP: penalties that level off, so that large coefficients are not shrunk."""

from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.terms.protocol import ConcavePenalty
from spreg.terms.slots import check_number


class LevellingPenalty(ConcavePenalty):
    """A slope of lam up to a first knot, which then falls in a straight line to 0 at a second."""

    lam: Any
    batched = ("factor", "lam")

    def knots(self) -> tuple[float, float]:
        """The two knots, as multiples of lam."""
        raise NotImplementedError

    def value(self, t: Floats) -> Floats:
        start, end = self.knots()
        t = np.minimum(t, end * self.lam)
        return self.lam * t - np.maximum(t - start * self.lam, 0.0) ** 2 / (2 * (end - start))

    def derivative(self, t: Floats) -> Floats:
        start, end = self.knots()
        return np.maximum(self.lam - np.maximum(t - start * self.lam, 0.0) / (end - start), 0.0)

    def concavity(self, t: Floats) -> Floats:
        start, end = self.knots()
        return ((t >= start * self.lam) & (t <= end * self.lam) & (self.lam > 0)) / (end - start)

    def template(self, tex: bool) -> str:
        if self.groups is None:
            size, index = (r"\lvert {{{b}}}_j\rvert" if tex else "|{b}_j|"), "j"
        else:
            size, index = (r"\lVert {{{b}}}_G\rVert_2" if tex else "||{b}_G||"), "G"
        return super().template(tex).replace("<t>", size).replace("<i>", index)


class SCAD(LevellingPenalty):
    """The smoothly clipped absolute deviation (Fan and Li 2001).

    Its slope in t = |b_j| is lam up to lam, and max(a lam - t, 0) / (a - 1) beyond.

    Args:
        lam: The strength.
        a: Where the penalty is level, as a multiple of lam; above 2.
        groups: Labels or a dict as for `Group`, or True for the design's own groups. Then t is
            a group's norm, and lam is multiplied by the square root of its size.
        on: The columns to penalise. The default is all.
    """

    text = "sum_<i> SCAD(<t>; lam={lam}, a={a})"
    tex = r"\sum_<i>\operatorname{{SCAD}}(<t>;\ {lam},\ {a})"

    def __init__(self, lam: Any, a: Any = 3.7, groups: Any = None, *, on: Any = None) -> None:
        self.lam, self.a, self.groups, self.on = lam, a, groups, on
        self.check()

    def check(self) -> None:
        super().check()
        check_number("SCAD's a", self.a, low=2.0, strict=True)

    def knots(self) -> tuple[float, float]:
        return 1.0, self.a


class MCP(LevellingPenalty):
    """The minimax concave penalty (Zhang 2010). Its slope in t = |b_j| is max(lam - t/gamma, 0).

    Args:
        lam: The strength.
        gamma: Where the penalty is level, as a multiple of lam; above 1.
        groups: As for `SCAD`.
        on: The columns to penalise. The default is all.
    """

    text = "sum_<i> MCP(<t>; lam={lam}, gamma={gamma})"
    tex = r"\sum_<i>\operatorname{{MCP}}(<t>;\ {lam},\ {gamma})"

    def __init__(self, lam: Any, gamma: Any = 3, groups: Any = None, *, on: Any = None) -> None:
        self.lam, self.gamma, self.groups, self.on = lam, gamma, groups, on
        self.check()

    def check(self) -> None:
        super().check()
        check_number("MCP's gamma", self.gamma, low=1.0, strict=True)

    def knots(self) -> tuple[float, float]:
        return 0.0, self.gamma
