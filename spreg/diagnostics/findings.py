"""The topics of a report. Each gives its figures, and says in words what they mean."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spreg.data.checks import listing
from spreg.diagnostics import ties
from spreg.diagnostics.accuracy import losses, selection_errors
from spreg.diagnostics.bounds import METHODS, bounds_from, event_for, score_bound
from spreg.diagnostics.cone import eigenvalues_at
from spreg.diagnostics.correlation import NEAR_DUPLICATE, Nearest, coherence
from spreg.diagnostics.figures import Figure
from spreg.diagnostics.recovery import Irrepresentable, beta_min
from spreg.diagnostics.subject import MAX_WORK, Method, Subject
from spreg.store.pickling import storable
from spreg.terms.losses import SquaredLoss
from spreg.terms.penalties import L1

# Column sizes further apart than this factor are worth a warning.
UNEVEN = 10
# The cone is searched for supports of up to this many columns.
MAX_CONE_SUPPORT = 200
ALPHA = 0.05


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


def why_no_signs(subject: Subject) -> str | None:
    """The reason why the irrepresentable condition cannot be worked out, if there is one."""
    if subject.method is None or subject.method.name != "lasso":
        return "Does not apply: the theory is for the Lasso, with one lam above 0 for all columns."
    if not subject.support.size:
        return "Does not apply: the support is empty."
    if (found := subject.rank(subject.support)) is None:
        return "Left out, since the support is so large; `irrepresentable` works it out."
    if found[0] < subject.support.size:
        return (
            f"Does not apply: {subject.columns} are dependent, so their signs are not identified."
        )
    return None


def signs(subject: Subject, method: Method, condition: Irrepresentable) -> Finding:
    premise = "" if subject.known else "Suppose that the fitted signs are the true ones. "
    if not condition:
        said = (
            f"{premise}The irrepresentable condition fails, because {subject.columns} imitate "
            f"{listing(list(condition.offenders))} too well. The Lasso cannot be relied on to find "
            "exactly these signs, however small the noise; it may still predict well."
        )
        return Finding([said], [condition.margin])
    sentences = [
        f"{premise}The irrepresentable condition holds, so the Lasso finds exactly these signs if "
        "lam is large beside the noise and small beside the coefficients."
    ]
    if subject.sigma is None:
        return Finding([*sentences, "Pass sigma= to learn the sizes."], [condition.margin])
    found = beta_min(subject.design, subject.coef, method.lam, subject.sigma, ALPHA)
    sentences.append(
        f"For a {1 - ALPHA:.0%} chance, lam above {found.min_lam.value:.3g} is enough; it is "
        f"{method.lam:.3g}. At that lam, coefficients above {found.level.value:.3g} are enough."
    )
    if found.too_small:
        sentences.append(f"These fall short of their own level: {listing(found.too_small)}.")
    return Finding(sentences, [condition.margin, found.min_lam, found.level])


def guarantees(subject: Subject) -> Finding:
    design, method, k = subject.design, subject.method, subject.support.size
    if method is None:
        return Finding(
            [
                "Does not apply: the bounds are for the Lasso and the Dantzig selector, with one "
                "lam above 0 for all columns."
            ]
        )
    if not k:
        return Finding(["Does not apply: the support is empty."])
    if k > MAX_CONE_SUPPORT or subject.too_wide(k):
        return Finding(["Left out, since the support is so large; `oracle_bounds` gives them."])
    cone = METHODS[method.name].cone
    # The search takes thousands of products, and tightens only ends that no guarantee uses.
    search = 5000 * design.product_cost <= MAX_WORK
    found = eigenvalues_at(design, subject.support, cone, subject.exact_up_to, search)
    phi, figures = found.compatibility, [found.compatibility, found.on_support, found.full]
    if phi.lower == 0:
        cause = "is 0" if phi.upper == 0 else "is not proved to be above 0"
        said = (
            f"The compatibility constant of {subject.columns} {cause}, so the fast error bounds "
            "prove nothing here. They are only sufficient: the fit may still be good."
        )
        return Finding([said], figures)
    bounds = bounds_from(design.coef(subject.coef, "truth"), found, method.lam, method.name)
    premise = "If" if subject.known else "If every true column is among those selected, and"
    said = (
        f"{premise} the noise is small beside lam (the score event), the prediction error is at "
        f"most {bounds.fast.value:.3g} and the ℓ2 error at most {bounds.l2.value:.3g}."
    )
    noise = _noise(subject, method)
    figures += [bounds.fast, bounds.l1, bounds.l2, *noise.figures]
    return Finding([said, *noise.sentences], figures)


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
    return Finding(said or ["The fit has exactly the true signs."], figures)


def _noise(subject: Subject, method: Method) -> Finding:
    """How likely the score event is or, if the truth is known, whether it happened."""
    design, limit = subject.design, METHODS[method.name].event * method.lam
    if subject.known:
        noise = design.y - design.times(design.coef(subject.coef, "truth"))
        event = event_for(design, noise, limit)
        return Finding([f"The {event}."], [Figure.exact("largest score of the noise", event.left)])
    longest = float(design.norms.max())
    sigma = limit / score_bound(design.n, design.p, longest, ALPHA) if longest else math.inf
    said = f"The event has a {1 - ALPHA:.0%} chance or more for Gaussian noise up to {sigma:.3g}"
    if subject.sigma is not None:
        said += f", which {'covers' if subject.sigma <= sigma else 'is less than'} your sigma"
    return Finding([f"{said}."], [Figure.at_least("noise level tolerated", sigma)])
