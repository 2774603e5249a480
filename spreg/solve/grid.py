"""The automatic values of a path, from the most regularised on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.errors import InfeasibleError
from spreg.functions.blocks import Blocks
from spreg.functions.euclidean import Length
from spreg.kkt.assessment import scores_at
from spreg.problem.lowering import lower
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.driver import Family, Uncertified, certified, slots_of, solve_one
from spreg.solve.options import Options
from spreg.solve.routes import route
from spreg.solve.working_set import Search, Solved
from spreg.terms.base import Term
from spreg.terms.losses import SquaredLoss
from spreg.terms.param import Param, substitute
from spreg.terms.protocol import Constraint
from spreg.terms.scope import Scope


def direction(terms: Sequence[Term], name: str) -> int:
    """1 if a larger value of the Param regularises more, -1 if less, 0 if that is not known."""
    signs = set()
    for term, slot in slots_of(terms, name):
        if slot not in term.tightens:
            return 0
        low, high = (substitute(getattr(term, slot), {name: v}) for v in (0.25, 0.5))
        if high != low:
            signs.add(term.tightens[slot] * int(np.sign(high - low)))
    return signs.pop() if len(signs) == 1 else 0


def strongest_first(values: Floats, sign: int) -> Ints:
    """The positions of a Param's values, from the most regularised on, given its `direction`."""
    return np.argsort(values * (1 if sign < 0 else -1), kind="stable")


def automatic(family: Family, options: Options, count: int, ratio: float | None) -> Floats:
    """`count` values from where the fit starts to move, down to `ratio` of that strength."""
    sign, slots = direction(family.terms, family.name), slots_of(family.terms, family.name)
    term, slot = slots[0]
    constrained = any(isinstance(term, Constraint) for term, _ in slots)
    if not sign or (constrained and len(slots) > 1) or (sign < 0 and not constrained):
        raise ValueError(
            f"Param {family.name!r} ({term.name}'s {slot.strip('_')}) is not a plain strength or "
            "radius, so it has no automatic grid. Pass values=."
        )
    design = family.sample.design
    wide = len(family.sample.y) <= design.p
    options = replace(options, tol=max(options.tol, 1e-6), lla_steps=None)
    if constrained:
        per_unit = float(substitute(getattr(term, slot), {family.name: 1.0}))
        return _bounds(family, term, options, count, ratio or (1e-2 if wide else 1e-3)) / per_unit
    top, exact = largest_strength(family, options)
    ratio = ratio or ((1e-2 if wide else 1e-3) if exact else 1e-5)
    return top * ratio ** np.linspace(0, 1, count)


def largest_strength(family: Family, options: Options) -> tuple[float, bool]:
    """lam_max, the least strength past which the fit no longer changes, and whether it exists.

    Where it does not, as for ridge, the strength returned leaves the fit near its limit.
    """
    one = family.at(1.0)
    found = _from_null_scores(family, one, options)
    if found is not None:
        return found or 1.0, True
    return _by_search(family, one, options)


def _convex(family: Family, value: float) -> Problem:
    problem = family.at(value)
    return problem.with_core(problem.core_at_zero)


def _solver(family: Family, one: Problem, options: Options) -> Callable[[float], Solved]:
    search = Search(route(one, options), options.tol)

    def solve(value: float) -> Solved:
        return certified(search.solve(_convex(family, value)), search)

    return solve


def _from_null_scores(family: Family, one: Problem, options: Options) -> float | None:
    """lam_max where the Param scales only the core, which then just has to hold the scores."""
    loss = one.loss
    if loss is None or not (loss.function.smooth or isinstance(loss.function, Length)):
        return None
    if not all(piece.direct and piece.function.smooth for piece in one.others.values()):
        return None
    p, core, doubled = one.design.p, one.core_at_zero, family.at(2.0).core_at_zero
    held = core.flat(doubled.l1 > core.l1)
    if core.groups is not None:
        held = held | core.groups.spread(np.reshape(doubled.strength > core.strength, -1), False)
    zero = np.zeros((1, p))
    if not held.any() or core.clip(zero).any():
        return None
    if held.all() and not one.intercepts:
        scores = scores_at(one, Point.zero()).scores
    else:
        fixed = core.plus(Blocks.pinning(held > 0))
        assert fixed is not None
        null, _ = solve_one(one.with_core(fixed), family.sample, options)
        scores = null.assessment.products.scores
    scores = scores * held
    if (np.abs(scores) <= 1e-13 * one.slope * one.design.units).all():
        return 0.0

    def overflow(value: float) -> float:
        return float(family.at(value).core_at_zero.pressure(scores).max()) - 1

    guess = float(core.pressure(scores).max())
    if guess == 0 or abs(overflow(guess)) <= 1e-14:
        return guess
    from scipy.optimize import brentq

    low = high = guess
    while overflow(high) > 0 and high < 1e100:
        high *= 4
    while overflow(low) < 0:
        low /= 4
        if low < 1e-12 * guess:
            return 0.0
    return float(brentq(overflow, low, high, xtol=1e-300, rtol=1e-15))


def _by_search(family: Family, one: Problem, options: Options) -> tuple[float, bool]:
    """lam_max as the root of the fit's distance from its limit, which is nearly linear there."""
    solve, every = _solver(family, one, options), np.arange(one.design.p)
    probe = Point(every, (one.size * (-1.0) ** every / one.design.units)[None], np.zeros(1))
    with np.errstate(all="ignore"):
        cost = float(
            (_convex(family, 2.0).objective(probe) - _convex(family, 1.0).objective(probe))[0]
        )
    high = one.size * one.slope * len(every) / cost if 0 < cost < np.inf else 1.0

    def position(value: float) -> Floats:
        return solve(value).point.dense(len(every))[0] * one.design.units / one.size

    here = position(high)
    for _ in range(6):
        try:
            limit = position(100 * high)
        except Uncertified:
            # So large a strength is beyond the solvers' digits, and past any change in the fit.
            limit = here
        if np.linalg.norm(limit - here) <= 1e-2:
            break
        here, high = limit, 100 * high
    noise = 1e-9 if one.exact else 1e-8

    def distance(value: float) -> float:
        return float(np.linalg.norm(position(value) - limit))

    low, apart = high, float(np.linalg.norm(limit - here))
    if apart > noise:
        high *= 100
    for _ in range(40):
        if apart > noise:
            break
        high, low = low, low / 2
        apart = distance(low)
    else:
        return 1.0, True
    top, exact = _approach(distance, (low, apart), high, noise)
    # Right at lam_max a solver may leave specks, so it is raised until the zeros are the limit's.
    for nudge in (0.0, 1e-8, 1e-6, 1e-5, 1e-4) if exact else ():
        with suppress(Uncertified):
            if not position(top * (1 + nudge))[limit == 0].any():
                return top * (1 + nudge), True
    return top, exact


def _approach(
    distance: Callable[[float], float], below: tuple[float, float], high: float, noise: float
) -> tuple[float, bool]:
    """Close in from below on where `distance` reaches zero, known to be by `high`."""
    precision = 1e-9 if noise < 1e-8 else 1e-6
    further = (0.9 * below[0], distance(0.9 * below[0]))
    receding = 0
    for _ in range(60):
        (x0, d0), (x1, d1) = further, below
        root = x1 + d1 * (x1 - x0) / (d0 - d1) if d0 - d1 > noise else np.inf
        close = root - x1 <= 1e3 * precision * x1
        if high - x1 <= 1e-6 * high:
            break
        receding = receding + 1 if 1.3 * x1 < root < high and d1 < 2e-2 else 0
        if receding == 3:
            return x0, False
        # Stopping just short of the predicted root gives the secant another point.
        value = root * (1 + precision) if close else root - 300 * precision * x1
        value = value if value < high else (x1 + high) / 2
        try:
            apart = distance(value)
        except Uncertified:
            # The kink itself is the hardest place to solve, and the grid need not start on it.
            return min(1.01 * value, high), True
        if apart > noise:
            further, below = below, (value, apart)
        elif close:
            return value, True
        else:
            high = value
    return high, True


def _bounds(family: Family, term: Any, options: Options, count: int, ratio: float) -> Floats:
    """Values for a constraint's own bound."""
    sample, others = family.sample, [other for other in family.terms if other is not term]
    limits = [other for other in others if isinstance(other, Constraint)]

    def fit(terms: list[Term]) -> tuple[Floats, Floats]:
        problem = lower(terms, sample, family.memo)
        solved, _ = solve_one(problem, sample, options)
        b = solved.point.dense(sample.design.p)[0]
        return b, problem.response - solved.assessment.fitted[0]

    where = sample.coordinates.schema.positions(term.on, f"{term.name}(on=)")
    if term.acts_on == "coefficients":
        # The ball runs over the norms of the same stretch that a penalty's grid would.
        aims = [other for other in others if not isinstance(other, Constraint)]
        twin = Family([*aims, term.as_penalty(Param(family.name)), *limits], family.name, sample)
        top, _ = largest_strength(twin, options)
        ends = (
            fit([t.substituted({family.name: v}) for t in twin.terms])[0]
            for v in (2 * top, ratio * top)
        )
        ball = term.resolve(Scope(sample, family.memo, term.name, term.on))
        least, most = (ball.measure(b[where]) for b in ends)
        return np.linspace(least, most if most > least else least + 1, count)
    residual, steps = fit(others)[1], np.linspace(0, 1, count)

    def feasible(bound: float) -> bool:
        try:
            fit([*others, term.replace(**{slots_of([term], family.name)[0][1]: bound})])
        except (InfeasibleError, Uncertified):
            return False
        return True

    if term.acts_on == "scores":
        top = float(np.abs(sample.design.scores(residual[None])[0, where]).max()) or 1.0
        # Least squares has scores of 0, so only what holds the coefficients back can conflict.
        if count > 1 and (limits or family.at(1.0).core.bounded):
            ratio = _least_feasible(lambda share: feasible(top * share), ratio)
        return top * ratio**steps
    top = float(np.linalg.norm(residual))
    least = 0.0
    if limits or len(sample.y) > sample.design.p:
        least = float(np.linalg.norm(fit([SquaredLoss(), *limits])[1]))
    span = (top - least) or 1.0
    # Wide data may not be interpolated either, if rows repeat or columns are excluded.
    if count > 1 and (not least or family.at(1.0).core.bounded):
        ratio = _least_feasible(lambda share: feasible(least + span * share), ratio)
    return least + span * ratio**steps


def _least_feasible(feasible: Callable[[float], bool], low: float) -> float:
    """The least share from `low` to 1 that is feasible, to within 1%. The share 1 is."""
    if feasible(low):
        return low
    high = 1.0
    while high > 1.01 * low:
        middle = float(np.sqrt(low * high))
        low, high = (low, middle) if feasible(middle) else (middle, high)
    return high
