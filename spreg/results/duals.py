"""Each term's dual variable, from the subgradients that the certificate checked."""

from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.data.sample import Coordinates
from spreg.functions.blocks import Blocks
from spreg.results.record import Record
from spreg.terms.protocol import Constraint, Loss, Penalty


def dual_of(record: Record, owner: int, coordinates: Coordinates) -> Any:
    """The dual of the term at position `owner`, for a record of one point."""
    term, b = record.layout.terms[owner], record.full(coordinates.schema.width)
    own = [(where, y[0]) for position, where, y in record.duals if position == owner]
    if isinstance(term, Loss):
        if not own:
            raise ValueError(
                f"The dual of {term.name} was not kept: tall data are condensed in one pass, which "
                "leaves no residuals. It is y - fit.predict(X)"
                f"{', divided by fit.sigma' if term.degree == 1 else ''}."
            )
        return coordinates.per_row(-own[0][1]) + 0.0
    where = record.where(owner)
    if isinstance(term, Constraint) and own and isinstance(own[0][0], slice):
        y = own[0][1]
    else:
        y = np.zeros(len(b))
        for entries, part in own:
            y[entries] += part
        if isinstance(term, Penalty) and not own:
            _require_scores(record)
        if any(position == owner for position, _ in shares(record, b)):
            y += _share_of_core(record, owner, b)
        if not isinstance(term, Constraint):
            return y + 0.0
        y = y[where]
    return term.multiplier(y, (b / coordinates.scale)[where], coordinates.scale[where])


def shares(record: Record, b: Floats) -> list[tuple[int, Blocks]]:
    """The terms that make up the core, with concave penalties as their tangents at b."""
    layout, row = record.layout, record.row
    tangents = [(owner, c.row(row).majoriser(b[None])) for owner, c in layout.concave]
    return [(owner, share.row(row)) for owner, share in layout.shares] + tangents


def core(record: Record, b: Floats) -> tuple[Blocks, bool]:
    """The sum of the `shares`, and whether it has them all: a tangent may not add to the rest."""
    total, whole = Blocks(len(b)), True
    for _, share in shares(record, b):
        joined = total.plus(share)
        total, whole = joined or total, whole and joined is not None
    return total, whole


def core_scores(record: Record) -> Floats:
    """Each column's score, less the subgradients of the terms outside the core."""
    scores = _require_scores(record)[0].copy()
    for _, where, y in record.duals:
        if not isinstance(where, slice):
            scores[where] -= y[0]
    return scores


def _require_scores(record: Record) -> Floats:
    if record.scores is None:
        raise ValueError(
            "This dual was not kept, because it would take as much memory as the data. Fit that "
            "one value: model.bind(...).fit(X, y)."
        )
    return record.scores


def _share_of_core(record: Record, owner: int, b: Floats) -> Floats:
    """Divide the core's subgradient: to the ℓ1 norms what they can take, then groups and bounds."""
    parts, scores = shares(record, b), core_scores(record)
    l1 = sum(share.flat(share.l1) for _, share in parts)
    lower = np.max([share.flat(share.lower) for _, share in parts], axis=0)
    upper = np.min([share.flat(share.upper) for _, share in parts], axis=0)
    by_l1 = np.where(b != 0, l1 * np.sign(b), np.clip(scores, -l1, l1))
    rest, result = scores - by_l1, np.zeros(len(b))
    pressed = np.where(rest > 0, b >= upper, b <= lower)
    for position, share in parts:
        mine = by_l1 * share.flat(share.l1) / np.where(l1 > 0, l1, 1.0)
        if share.groups is not None:
            norms = Blocks(len(b), groups=share.groups, strength=share.strength)
            closed = share.groups.spread(share.groups.norms(b) == 0, False)
            taken = norms.prox(np.where(pressed, 0.0, rest)[None], 1.0)[1][0]
            by_group = np.where(closed, taken, norms.slopes(b[None])[0])
            mine, rest = mine + by_group, rest - by_group
        result += mine * (position == owner)
    # Where two terms give the same bound, the first takes its multiplier.
    for position, share in parts:
        binding = np.where(rest > 0, b >= share.flat(share.upper), b <= share.flat(share.lower))
        result += rest * binding * (position == owner)
        rest = rest * ~binding
    return result
