"""The topics of a report. Each gives its figures, and says in words what they mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spreg.data.checks import listing
from spreg.diagnostics import ties
from spreg.diagnostics.accuracy import losses, selection_errors
from spreg.diagnostics.correlation import NEAR_DUPLICATE, Nearest, coherence
from spreg.diagnostics.figures import Figure
from spreg.diagnostics.subject import MAX_WORK, Subject
from spreg.store.pickling import storable
from spreg.terms.losses import SquaredLoss
from spreg.terms.penalties import L1

# Column sizes further apart than this factor are worth a warning.
UNEVEN = 10


@storable
class Finding(NamedTuple):
    """Sentences on one topic, and the figures behind them. It has none if it does not apply."""

    sentences: Sequence[str]
    figures: Sequence[Figure] = ()


def selection(subject: Subject) -> Finding:
    fit, design = subject.fit, subject.design
    k = fit.support.size
    said = [
        f"The fit uses {k} of {design.p} columns, on {design.n} rows.",
        f"It is {fit.certificate.verdict}.",
    ]
    figures = [Figure.exact("selected columns", k)]
    found = subject.rank(fit.support) if k else None
    if found is not None:
        figures.append(Figure.exact("rank of the selected columns", found[0]))
    elif k:
        figures.append(Figure.at_most("rank of the selected columns", min(k, design.max_rank)))
    if k > design.max_rank:
        said.append("The rows are too few to tell so many apart: the penalty decides among them.")
    elif found is not None and found[1]:
        said.append(
            f"The data cannot tell apart {listing(found[1])}, which are linearly dependent."
        )
    return Finding(said, figures)


def likeness(subject: Subject, nearest: Sequence[Nearest]) -> Finding:
    design = subject.design
    if design.p * max(design.product_cost, 50 * design.p) <= MAX_WORK:
        found = coherence(design)
        figures = [found.coherence, Figure.exact("near-duplicate pairs", found.count)]
        said = []
        if found.pair:
            said.append(
                f"The most alike are {found.pair[0]!r} and {found.pair[1]!r}, with a correlation "
                f"of size {found.coherence.value:.3g}."
            )
    else:
        largest = max((abs(pair.correlation) for pair in nearest), default=0)
        figures = [Figure.at_least("coherence", largest)]
        said = ["There are too many pairs to compare them all here; `coherence` does so."]
    if close := [pair for pair in nearest if abs(pair.correlation) >= NEAR_DUPLICATE]:
        pairs = listing([(pair.column, pair.other) for pair in close], 4)
        said.append(f"Some selected columns have a near-duplicate that could stand in: {pairs}.")
    if constant := design.names(np.flatnonzero(design.norms == 0)):
        said.append(f"These are constant, and carry no information: {listing(constant)}.")
    sizes = design.norms[design.norms > 0]
    if sizes.size:
        ratio = sizes.max() / sizes.min()
        figures.append(Figure.exact("largest over smallest column size", ratio))
        if ratio > UNEVEN and subject.fit.model.penalties:
            said.append(
                f"Their sizes differ by a factor of {ratio:.3g}, so a penalty that treats them "
                "alike favours the large ones. Consider standardize=True."
            )
    return Finding(said or ["There is no pair of columns to compare."], figures)


def uniqueness(subject: Subject) -> Finding:
    fit, design, model = subject.fit, subject.design, subject.fit.model
    term = model.penalties[0] if len(model.terms) == 2 and model.penalties else None
    if isinstance(model.loss, SquaredLoss) and type(term) is L1 and term.factor * term.lam:
        if subject.too_wide(fit.support.size):
            return Finding(["Left out, since so many columns are selected; `uniqueness` tests it."])
        weights, on = np.zeros(design.p), design.schema.positions(term.on, "on")
        weights[on] = design.schema.per_column(term.weights, on, "weights", 1.0)
        found = ties.uniqueness(design, None, term.factor * term.lam, weights)
        return Finding([repr(found)], [Figure.exact("dimension of the solutions", found.dimension)])
    if fit.unique:
        said = "The solution is unique: the objective rises in every direction that is allowed."
        return Finding([said], [Figure.exact("dimension of the solutions", 0)])
    if fit.certificate.kind == "stationary":
        return Finding(["Does not apply: the model is not convex, so it may have other minima."])
    return Finding(["Not proved. The exact test is for SquaredLoss with one L1 penalty."])


def accuracy(subject: Subject) -> Finding:
    design, fit = subject.design, subject.fit
    loss, errors = losses(design, fit, subject.coef), selection_errors(fit, subject.coef)
    kinds = {
        "false positives": errors.false_positives,
        "false negatives": errors.false_negatives,
        "wrong signs": errors.wrong_signs,
    }
    said = [
        f"{kind.capitalize()}: {listing(design.names(columns))}."
        for kind, columns in kinds.items()
        if columns.size
    ]
    counts = [Figure.exact(kind, columns.size) for kind, columns in kinds.items()]
    figures = [loss.prediction, loss.l1, loss.l2, *counts]
    if design.options["standardize"]:
        error = fit.coef - subject.coef
        figures[1:1] = [
            Figure.exact(f"ℓ{q} error", float(np.linalg.norm(error, q))) for q in (1, 2)
        ]
    return Finding(said or ["The fit has exactly the true signs."], figures)
