"""Which columns have a coefficient of their own, when a design codes every level of a category."""

from itertools import combinations

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.data.checks import listing
from spreg.data.sample import Sample

# A column lies in a span if less than this share of its length is outside it.
DEPENDENT = 1e-8


def independent(columns: Floats) -> Mask:
    """Flags for the rows of `columns` that are not combinations of the rows before them."""
    basis = np.empty((min(columns.shape), columns.shape[1]))
    kept, count = np.zeros(len(columns), dtype=bool), 0
    for j, column in enumerate(columns):
        rest = column
        # A second pass removes what rounding left of the first.
        for _ in range(2):
            rest = rest - (basis[:count] @ rest) @ basis[:count]
        length = np.linalg.norm(rest)
        if length > DEPENDENT * np.linalg.norm(column):
            basis[count], kept[j] = rest / length, True
            count += 1
    return kept


def reference_levels(sample: Sample, among: Mask) -> tuple[Mask, dict[int, str]]:
    """The columns of `among` to leave out as reference levels, and a note for those they serve.

    A term loses its first columns, as far as they repeat the intercept or the terms that it is an
    interaction of. That is treatment coding.
    """
    schema, design = sample.coordinates.schema, sample.design
    dropped, notes = np.zeros(schema.width, dtype=bool), {}
    spans: dict[frozenset[str], Ints] = {}
    # Without an intercept, the first category takes its place. Centred columns need neither.
    constant, start = np.empty((0, design.n)), 0
    for term, size in (schema.terms or {}).items():
        own = start + np.flatnonzero(among[start : start + size])
        factors, start = frozenset(str(term).split(":")), start + size
        spans[factors] = own
        if len(own) < 2:
            continue
        parts = (frozenset(c) for k in range(1, len(factors)) for c in combinations(factors, k))
        margins = [design.dense(spans[part]) for part in parts if len(spans.get(part, ()))]
        stack = np.vstack([constant, *margins, design.dense(own)[::-1], design.root])
        *flags, lacks_constant = independent(stack)[-len(own) - 1 :]
        kept = np.array(flags[::-1])
        if not lacks_constant:
            constant = design.root[None]
        if not kept.all():
            dropped[own[~kept]] = True
            note = f"against {listing([schema.names[j] for j in own[~kept]])}"
            notes.update(dict.fromkeys(own[kept].tolist(), note))
    return dropped, notes
