"""The KKT picture of a fit: each column's score against its bounds."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.functions.blocks import Blocks
from spreg.functions.opaque import Expression
from spreg.plots.canvas import draw, panels
from spreg.plots.paths import shortened
from spreg.results import duals
from spreg.results.fit import Fit
from spreg.terms.balls import L1Ball, ScoreTube
from spreg.terms.protocol import Loss, Penalty
from spreg.terms.sublevel import PenaltyBall

MOST_NAMED = 30
# Each slope of a bare expression costs two evaluations of it.
MOST_PROBED = 200


class Bounded(NamedTuple):
    """At an optimum, lower <= scores <= upper. A bound is NaN or infinite where none is drawn."""

    scores: Floats
    lower: Floats
    upper: Floats
    label: str


@draw.register
def draw_fit(fit: Fit, ax: Any = None) -> Any:
    """Scores of zero coefficients lie between their bounds, and the others' lie on them."""
    (ax,) = panels(ax)
    scores, lower, upper, label = _bounded(fit)
    columns, zero = np.arange(len(scores)), fit.coef == 0
    size = 26 if len(scores) <= 300 else 5
    if zero.any():
        look = {"color": "0.6", "linewidths": 0, "rasterized": len(scores) > 5000}
        ax.scatter(columns[zero], scores[zero], size, label="zero", **look)
    if not zero.all():
        ax.scatter(columns[~zero], scores[~zero], 26, color="C3", label="non-zero", zorder=3)
    _draw_bounds(ax, lower, upper, zero)
    if not np.nan_to_num([lower, upper]).any():
        # Nothing resists the scores, so they are zero, and their rounding is not worth a scale.
        ax.set_ylim(np.array([-1, 1]) * max(1.0, 100 * np.abs(scores).max()))
    if len(scores) <= MOST_NAMED:
        ax.set_xticks(columns, [shortened(name) for name in fit.names], rotation=90)
    ax.set(xlabel="column", ylabel=label)
    ax.set_title(fit.certificate.verdict.partition(";")[0], loc="left", fontsize="small")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def _draw_bounds(ax: Any, lower: Floats, upper: Floats, zero: Mask) -> None:
    """A bound that the zero coefficients share is a line, and any other is a dash."""
    drawn = []
    for bound in (lower, upper):
        own = np.isfinite(bound)
        usual = bound[own & zero] if (own & zero).any() else bound[own]
        if usual.size and _alike(usual):
            drawn.append(ax.axhline(usual[0], color="C0", linewidth=1))
            own &= ~np.isclose(np.abs(bound), abs(usual[0]), rtol=1e-4, atol=0)
        if own.any():
            drawn += ax.plot(np.flatnonzero(own), bound[own], "_", color="C0", markersize=10)
    if drawn:
        drawn[0].set_label("bound")


def _bounded(fit: Fit) -> Bounded:
    record, b = fit._record, fit._b
    if any(isinstance(term, ScoreTube) for term in fit.model.constraints):
        return _in_tubes(fit, fit.scores()["tube"].to_numpy())
    shares = [share for _, share in duals.shares(record, b)]
    core = reduce(lambda total, share: total.plus(share) or total, shares, Blocks(len(b)))
    scores = duals.core_pull(record)
    if core.groups is not None:
        held, pressure = core.holds(), core.pressure(scores[None])[0]
        sizes, bound = np.where(held, pressure, np.abs(scores)), np.where(held, 1.0, 0.0)
        return Bounded(sizes, bound * np.nan, bound, "group score / bound")
    if core.shrinks:
        lower, upper = -core.flat(core.l1), core.flat(core.l1)
        netted = any(not isinstance(record.layout.terms[own[0]], Loss) for own in record.duals)
    else:
        scores, lower, upper = _against_slopes(fit, scores)
        netted = any(not isinstance(c, L1Ball | PenaltyBall) for c in fit.model.constraints)
    label, levels = "net score" if netted else "score", upper[(b == 0) & (upper > 0)]
    if core.shrinks and levels.size and not _alike(levels):
        unit = np.where(upper > 0, upper, np.median(levels))
        scores, lower, upper, label = scores / unit, lower / unit, upper / unit, f"{label} / bound"
    # A coefficient at the end of its range stays there however hard it is pressed.
    lower = np.where(b <= core.flat(core.lower), -np.inf, lower)
    upper = np.where(b >= core.flat(core.upper), np.inf, upper)
    return Bounded(scores, *_touched(scores, lower, upper, b != 0), label)


def _in_tubes(fit: Fit, scores: Floats) -> Bounded:
    layout, width = fit._record.layout, np.full(len(scores), np.inf)
    for term, columns in zip(layout.terms, layout.columns, strict=True):
        if isinstance(term, ScoreTube):
            where = slice(None) if columns is None else columns
            width[where] = np.minimum(width[where], term.lam)
    return Bounded(scores, -width, width, "score, in the tube")


def _against_slopes(fit: Fit, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """The scores that penalties and balls resist, and their one-sided slopes in each column."""
    record, b = fit._record, fit._b
    layout, every = record.layout, np.arange(len(b))
    terms = list(layout.terms)
    for owner, where, y in record.duals:
        # The dual of a ball on D b has one entry for each row of D, so it stays netted off.
        if isinstance(terms[owner], PenaltyBall) and not isinstance(where, slice):
            terms[owner] = terms[owner].as_penalty(fit.dual(fit.model.terms[owner]))
        if isinstance(terms[owner], Penalty | L1Ball):
            scores[where] += y[0]
    probed = np.argsort(np.where(b != 0, -np.inf, -np.abs(scores)), kind="stable")[:MOST_PROBED]
    lower, upper = np.zeros((2, len(b)))
    for term, bound, columns in zip(terms, fit.model.terms, layout.columns, strict=True):
        own = every if columns is None else columns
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


def _alike(values: Floats) -> bool:
    return bool(np.allclose(values, values[0], rtol=1e-4, atol=0))
