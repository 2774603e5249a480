"""The automatic values of a path, from the most regularised on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.errors import InfeasibleError
from spreg.problem.lowering import lower
from spreg.solve.driver import Family, Uncertified, slots_of, solve_one
from spreg.solve.lam_max.strength import largest_strength
from spreg.solve.options import Options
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
    if count > 1:
        # Where lam_max is 0, all strengths give one fit, and any will do.
        top = top or 1.0
    ratio = ratio or ((1e-2 if wide else 1e-3) if exact else 1e-5)
    return top * ratio ** np.linspace(0, 1, count)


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
        top = largest_strength(twin, options)[0] or 1.0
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
