"""The optimality conditions of a fit, as bounds on each column's score."""

from typing import Any, NamedTuple

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.expression import Expression
from spreg.results import duals
from spreg.results.record import Record
from spreg.store.pickling import storable
from spreg.terms.balls import L1Ball, ScoreTube
from spreg.terms.protocol import Loss, Penalty
from spreg.terms.sublevel import PenaltyBall

# Each slope of a bare expression costs two evaluations of it.
MOST_PROBED = 200


@storable
class ScoreBounds(NamedTuple):
    """At an optimum, lower <= scores <= upper. `label` says what the scores are."""

    scores: Floats
    lower: Floats
    upper: Floats
    label: str


def score_bounds(fit: Any, record: Record) -> ScoreBounds:
    b = record.full(len(fit.coef))
    scores, (core, _) = duals.core_scores(record), duals.core(record, b)
    if record.tube is not None and any(isinstance(c, ScoreTube) for c in fit.model.constraints):
        return _in_tubes(record, record.tube.copy())
    if core.groups is not None:
        held, pressure = core.holds(), core.pressure(scores[None])[0]
        sizes, bound = np.where(held, pressure, np.abs(scores)), np.where(held, 1.0, 0.0)
        return ScoreBounds(sizes, bound * np.nan, bound, "group score / bound")
    if core.shrinks:
        lower, upper = -core.flat(core.l1), core.flat(core.l1)
        netted = any(not isinstance(record.layout.terms[own[0]], Loss) for own in record.duals)
    else:
        scores, lower, upper = _against_slopes(fit, record, scores)
        netted = any(not isinstance(c, L1Ball | PenaltyBall) for c in fit.model.constraints)
    label, levels = "net score" if netted else "score", upper[(b == 0) & (upper > 0)]
    if core.shrinks and levels.size and not alike(levels):
        unit = np.where(upper > 0, upper, np.median(levels))
        scores, lower, upper, label = scores / unit, lower / unit, upper / unit, f"{label} / bound"
    # A coefficient at the end of its range stays there however hard it is pressed.
    lower = np.where(b <= core.flat(core.lower), -np.inf, lower)
    upper = np.where(b >= core.flat(core.upper), np.inf, upper)
    return ScoreBounds(scores, *_touched(scores, lower, upper, b != 0), label)


def _in_tubes(record: Record, scores: Floats) -> ScoreBounds:
    width = np.full(len(scores), np.inf)
    for owner, term in enumerate(record.layout.terms):
        if isinstance(term, ScoreTube):
            where = record.where(owner)
            width[where] = np.minimum(width[where], term.lam)
    return ScoreBounds(scores, -width, width, "score, in the tube")


def _against_slopes(fit: Any, record: Record, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """The scores that penalties and balls resist, and their one-sided slopes in each column."""
    b, terms = record.full(len(scores)), list(record.layout.terms)
    for owner, where, y in record.duals:
        # The dual of a ball on D b has one entry for each row of D, so it stays netted off.
        if isinstance(terms[owner], PenaltyBall) and not isinstance(where, slice):
            terms[owner] = terms[owner].as_penalty(fit.dual(fit.model.terms[owner]))
        if isinstance(terms[owner], Penalty | L1Ball):
            scores[where] += y[0]
    probed = np.argsort(np.where(b != 0, -np.inf, -np.abs(scores)), kind="stable")[:MOST_PROBED]
    lower, upper = np.zeros((2, len(b)))
    for owner, (term, bound) in enumerate(zip(terms, fit.model.terms, strict=True)):
        own = np.arange(len(b))[record.where(owner)]
        if isinstance(term, L1Ball):
            lower[own] -= fit.dual(bound)
            upper[own] += fit.dual(bound)
        elif isinstance(term, Penalty):
            slopes = _slopes(term.row(record.row), b[own], np.flatnonzero(np.isin(own, probed)))
            lower[own] += slopes[0]
            upper[own] += slopes[1]
    return scores, lower, upper


def _slopes(term: Penalty, b: Floats, probed: Ints) -> Floats:
    """A penalty's left and right derivatives in some entries; NaN in the others."""
    value = Expression(term.conic, len(b), term.name).value
    here, step = value(b), 1e-7 * (np.abs(b).max() or 1.0)
    slopes = np.full((2, len(b)), np.nan)
    for j in probed:
        move = step * (np.arange(len(b)) == j)
        slopes[:, j] = here - value(b - move), value(b + move) - here
    return term.strength * slopes / step


def _touched(scores: Floats, lower: Floats, upper: Floats, moving: Mask) -> tuple[Floats, Floats]:
    """The bounds, less the other one where a non-zero coefficient's score lies on one."""
    near = 1e-4 * np.abs(scores).max()
    on_upper = moving & (np.abs(upper - scores) <= near)
    on_lower = moving & (np.abs(lower - scores) <= near) & ~on_upper
    return np.where(on_upper, np.nan, lower), np.where(on_lower, np.nan, upper)


def alike(values: Floats) -> bool:
    """Whether some bounds are the same, to the accuracy of a probed slope."""
    return bool(np.allclose(values, values[0], rtol=1e-4, atol=0))
