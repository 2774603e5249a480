"""The topics of a report that promise something. A promise is made only if its conditions hold."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from spreg.data.checks import listing
from spreg.diagnostics.bounds import METHODS, OracleBounds, bounds_from, event_for, score_bound
from spreg.diagnostics.cone import eigenvalues_at
from spreg.diagnostics.design import Design
from spreg.diagnostics.figures import ROUNDING, Figure
from spreg.diagnostics.findings import Finding
from spreg.diagnostics.recovery import Irrepresentable, beta_min
from spreg.diagnostics.subject import MAX_WORK, Method, Subject
from spreg.terms.losses import SquaredLoss

# The cone is searched for supports of up to this many columns.
MAX_CONE_SUPPORT = 200
ALPHA = 0.05
CHANCE = f"a chance of {1 - ALPHA:.0%} or more"
# A sentence gives three digits, rounded to the side on which it stays true.
UP, DOWN = Context(3, ROUND_CEILING), Context(3, ROUND_FLOOR)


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
    design, lam = subject.design, method.lam
    found = beta_min(design, subject.coef, lam, subject.sigma, ALPHA)
    level, where = found.level, f"this fit's lam of {lam:.3g}"
    if lam <= found.min_lam.value:
        sentences.append(f"Nothing is guaranteed at {where}, which is too small for the noise.")
        lam = _rounded(found.min_lam.value * (1 + ROUNDING), UP)
        found, where = beta_min(design, subject.coef, lam, subject.sigma, ALPHA), f"lam = {lam:g}"
        level = Figure.at_most(f"{level.name} at {where}", found.level.value)
    sentences.append(
        f"At {where}, with {_gaussian(design)} of {subject.sigma:g}, the Lasso has {CHANCE} of "
        f"finding the signs if every true coefficient exceeds {_rounded(level.value, UP):g} in "
        "size, in the units of `coef`."
    )
    if found.too_small:
        sentences.append(f"These fall short even of their own level: {listing(found.too_small)}.")
    return Finding([*sentences, *_twin(subject)], [condition.margin, found.min_lam, level])


def why_no_bounds(subject: Subject) -> str | None:
    """The reason why the cone's constants are not worked out, if there is one."""
    k = subject.support.size
    if subject.method is None:
        return (
            "Does not apply: the bounds are for the Lasso and the Dantzig selector, with one lam "
            "above 0 for all columns."
        )
    if not subject.fit.certificate.ok:
        return "Does not apply: the bounds are for the optimum, and this fit is not certified."
    if not k:
        return "Does not apply: the support is empty."
    if k > MAX_CONE_SUPPORT or subject.too_wide(k):
        return "Left out, since the support is so large; `oracle_bounds` gives them."
    return None


def error_bounds(subject: Subject) -> Finding:
    if reason := why_no_bounds(subject):
        return Finding([reason])
    design, method = subject.design, subject.method
    assert method is not None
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
    limit = METHODS[method.name].event * method.lam
    holds, said, noise = (_actual_noise if subject.known else _likely_noise)(subject, limit)
    if not holds:
        refusal = "So no bound is given. The condition is only sufficient: the fit may be good."
        return Finding([said, refusal], [*figures, noise])
    truth = design.coef(subject.coef, "truth")
    bounds = _in_users_units(design, bounds_from(design, truth, found, method.lam, method.name))
    fast, _, l2 = (_rounded(bound.value, UP) for bound in bounds[:3])
    premise = "So" if subject.known else "On that event, if every true column is selected,"
    promise = (
        f"{premise} the prediction error is at most {fast:g}, in the squared units of y, and the "
        f"ℓ2 error at most {l2:g}, in the units of `coef`."
    )
    return Finding([said, promise], [*figures, *bounds, noise])


def _in_users_units(design: Design, bounds: OracleBounds) -> list[Figure]:
    """The prediction, ℓ1 and ℓ2 bounds for `coef`, then any for the standardised coefficients."""
    if not design.options["standardize"]:
        return [bounds.fast, bounds.l1, bounds.l2]
    # At worst, all the error is on the column with the smallest scale.
    least = design.scale[design.norms > 0].min()
    l1 = Figure.at_most("ℓ1 error", bounds.l1.value / least)
    l2 = Figure.at_most("ℓ2 error", bounds.l2.value / least)
    return [bounds.fast, l1, l2, bounds.l1, bounds.l2]


def _actual_noise(subject: Subject, limit: float) -> tuple[bool, str, Figure]:
    """Whether the score event happened, in words too, and the figure that decides."""
    design = subject.design
    event = event_for(design, design.y - design.times(design.coef(subject.coef, "truth")), limit)
    return event.holds, f"The {event}.", Figure.exact("largest score of the noise", event.left)


def _likely_noise(subject: Subject, limit: float) -> tuple[bool, str, Figure]:
    """Whether the noise is small enough to make the score event likely, and likewise."""
    design = subject.design
    most = limit / score_bound(design.n, design.p, float(design.norms.max()), ALPHA)
    if subject.sigma is not None:
        sigma, source = subject.sigma, f"your sigma is {subject.sigma:g}"
    elif math.isfinite(sigma := _refitted_sigma(subject)):
        source = f"least squares on the selected columns estimates {sigma:.3g}"
    else:
        source = "too few rows are left to estimate it, so pass sigma="
    said = (
        f"The bounds need noise that is small beside lam (the score event). That has {CHANCE} for "
        f"{_gaussian(design)} of up to {_rounded(most, DOWN):g}; {source}."
    )
    return sigma <= most, said, Figure.at_least("noise level tolerated", most)


def _refitted_sigma(subject: Subject) -> float:
    """The noise level, on the premise that every true column is selected."""
    design = subject.design
    spare = design.n - design.options["fit_intercept"] - subject.support.size
    if spare < 1:
        return math.inf
    columns = design.directions(subject.support)
    residual = design.y - columns @ np.linalg.lstsq(columns, design.y)[0]
    return float(np.linalg.norm(residual)) * math.sqrt(design.n / spare)


def _gaussian(design: Design) -> str:
    """The noise that statements about chance assume."""
    if design.data.weights is None:
        return "independent Gaussian noise and a sigma"
    return (
        "independent Gaussian noise whose variance is inverse to the weights and, at the mean "
        "positive weight, a sigma"
    )


def _twin(subject: Subject) -> list[str]:
    model = subject.fit.model
    if isinstance(model.loss, SquaredLoss) and model.penalties and model.penalties[0].factor == 1:
        return []
    return ["Each lam is that of SquaredLoss() + L1(lam), which can give the same solution."]


def _rounded(value: float, side: Context) -> float:
    return float(side.create_decimal(repr(float(value))))
