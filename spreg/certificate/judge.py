"""The verdict on a point of a full problem."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.certificate.balance import Balance, Plane
from spreg.certificate.gap import excess_bound
from spreg.functions.euclidean import length
from spreg.functions.opaque import Opaque
from spreg.problem.point import Point
from spreg.problem.problem import Problem

Kind = Literal["gap", "kkt", "stationary"]


@dataclass(eq=False)
class Verdict:
    """The optimality residuals of some points, one entry or row for each.

    Attributes:
        scale: What `gap` and `complementarity` are relative to.
        residuals: The stationarity residual of each live column.
        breaches: For each piece (None for the core) that has constraints, their violations.
        spread: The root mean square of the residuals y - eta.
    """

    kind: Kind
    tol: float
    objective: Floats
    scale: Floats
    gap: Floats | None
    stationarity: Floats
    feasibility: Floats
    complementarity: Floats
    spread: Floats
    residuals: Floats
    breaches: dict[int | None, Floats]
    balance: Balance

    @property
    def worst(self) -> Floats:
        """The figure that `tol` is held against."""
        worst = np.maximum(self.complementarity if self.gap is None else self.gap, self.feasibility)
        # A gap that rests on a user's conjugate does not decide alone.
        if self.gap is None or any(isinstance(p.function, Opaque) for p in self.balance.planes):
            worst = np.maximum(worst, self.stationarity)
        return np.where(np.isfinite(self.objective), worst, np.inf)

    @property
    def ok(self) -> Mask:
        return self.worst <= self.tol

    @property
    def live(self) -> Ints:
        return self.balance.live

    def multipliers(self) -> dict[int, Floats]:
        """The checked subgradient of each piece for which it is more than the gradient."""
        planes = (p for p in self.balance.planes if not p.function.smooth or p.z is not p.v)
        return {plane.position: plane.y for plane in planes if plane.position is not None}

    def audit(self) -> None:
        """Raise if a user's prox or gradient, on which the verdict rests, is wrong here."""
        for plane in self.balance.planes:
            plane.function.audit(plane.z, plane.y)
        for penalty in self.balance.concave:
            penalty.audit(self.balance.b)


def kind_of(problem: Problem) -> Kind:
    if problem.concave:
        return "stationary"
    return "gap" if all(piece.function.proven for piece in problem.pieces) else "kkt"


def judge(problem: Problem, point: Point, tol: float) -> Verdict:
    """Evaluate the optimality conditions of `problem` at each row of `point`."""
    return verdict_on(Balance.at(problem.rescaled_at(point), point), tol)


def balances_to_judge(problems: list[Problem], points: list[Point]) -> Iterator[Balance]:
    """What `verdict_on` needs for one point of each problem, from passes over X that they share."""
    return Balance.together(list(map(Problem.rescaled_at, problems, points)), points)


def verdict_on(balance: Balance, tol: float) -> Verdict:
    problem = balance.problem
    balance.settle()
    zeros = np.zeros(len(balance.fitted))
    objective = height = feasibility = zeros
    slack = misfit = zeros + balance.doubt
    breaches = {}
    for plane in balance.planes:
        function = plane.function
        value = function.value(plane.v)
        if not function.smooth or plane.z is not plane.v:
            above = value - np.vecdot(plane.y, plane.v) + function.conjugate(plane.z, plane.y)
            slack, misfit = slack + above, misfit + np.abs(above)
            if (breach := _breach(balance, plane)) is not None:
                breaches[plane.position] = breach
                feasibility = np.maximum(feasibility, breach.max(axis=1, initial=0.0))
        if plane.position is None and problem.concave:
            value = balance.convex_core.value(balance.b)
        objective = objective + value
        least = function.minimum
        height = height + (value - least if least > -np.inf else np.abs(value))
    for penalty in balance.concave:
        value = penalty.value(balance.b)
        objective, height = objective + value, height + value

    # A short column's gradient can be dwarfed by its penalties' pull, which then sets the scale.
    typical = balance.units * balance.slope
    for plane in balance.planes:
        if plane.piece.direct:
            where = plane.piece.where
            typical[:, where] = np.maximum(typical[:, where], np.abs(plane.y))
    residuals = np.abs(balance.leftover) / typical
    stationarity = residuals.max(axis=1, initial=0.0)
    if balance.intercept_pull is not None:
        stationarity = np.maximum(
            stationarity, np.abs(balance.intercept_pull) / balance.slope[:, 0]
        )
    scale, kind, gap = np.maximum(height, problem.floor), kind_of(problem), None
    if kind == "gap":
        gap = np.maximum(excess_bound(balance, slack, height, 1e-3 * tol * scale), 0.0) / scale
    spread = length(problem.response - balance.fitted)
    return Verdict(
        kind,
        tol,
        objective,
        scale,
        gap,
        stationarity,
        feasibility,
        misfit / scale,
        spread,
        residuals,
        breaches,
        balance,
    )


def _breach(balance: Balance, plane: Plane) -> Floats | None:
    """A piece's constraint violations, each against the sizes that its constraint compares."""
    problem, function = balance.problem, plane.function
    excess = function.excess(plane.v)
    if excess is None and not (isinstance(function, Opaque) and function.is_constraint):
        return None
    if excess is not None and not excess[0].any():
        return excess[0]
    units = balance.units if plane.piece.direct else problem.design.units
    natural = problem.size * plane.piece.natural(units, problem.design.n)
    if excess is None:
        assert isinstance(function, Opaque)
        return function.breaches(plane.v, natural)[None]
    amount, bound = excess
    if amount.shape[1] == 1:
        natural = natural.min(axis=1, keepdims=True)
    # A bound of zero has no size of its own, and a tiny one less than rounding can resolve.
    exact_side = plane.piece.space in ("coefficients", "operator")
    reference = bound + natural * np.where((bound == 0) | (not exact_side), 1e-3, 1e-8)
    return amount / (reference if plane.magnitude is None else reference + plane.magnitude)
