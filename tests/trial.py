"""Put one random model, and its changed twin if it has one, to spreg and to the referee."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from recession import separated
from referee import ROUNDING, TOL, beaten, examine, misreported, point_at, rounding, scale_at

import spreg as sp

# Steps away from an optimum, as shares of the response's size; the first that is wrong is used.
STEPS = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
CLEARLY_INFEASIBLE = 1e-2


class Outcome(Exception):
    """The end of a trial that is not a certified, right answer."""


@dataclass
class Trial:
    """A verdict is "certified", "no optimum", "refused", "uncertified" or "wrong".

    Attributes:
        fits: The certified fits, that of the unchanged model first.
        unchecked: The checks that could not be made, so that a pass is not overstated.
    """

    verdict: str = "certified"
    remark: str = ""
    fits: list = field(default_factory=list)
    unchecked: list = field(default_factory=list)


def run(case, twin=None, solver="auto", need_gap=True):
    trial = Trial()
    try:
        fit = _fit(trial, case, case.model, case.data, solver)
        if fit is None:
            trial.verdict = "no optimum"
            if twin and _fit(trial, case, twin.model, twin.data, solver, "changed: "):
                raise Outcome("wrong", "changed: certified, although the model has no optimum")
            return trial
        wrong, best = examine(case, fit)
        _condemn(wrong)
        trial.unchecked += ["no reference"] * (best is None)
        if twin:
            _try_twin(trial, twin, fit, best, solver)
        kinds = {fit.certificate.kind for fit in trial.fits} - {"gap"}
        if need_gap and case.tangent is None and kinds:
            raise Outcome("uncertified", f"no duality gap: the certificate is {kinds.pop()!r}")
    except Outcome as outcome:
        trial.verdict, trial.remark = outcome.args
    return trial


def _condemn(wrong, prefix=""):
    if wrong:
        raise Outcome("wrong", prefix + wrong)


def _fit(trial, case, model, data, solver, prefix=""):
    """The fit, or None if there is truly no optimum."""
    try:
        with warnings.catch_warnings(action="error"):
            trial.fits.append(model.fit(*data, **case.options, solver=solver))
    except sp.UnboundedError as error:
        if separated(case):
            return None
        raise Outcome("wrong", f"{prefix}no separation, yet UnboundedError: {error}") from None
    except sp.InfeasibleError as error:
        raise Outcome("wrong", f"{prefix}feasible, yet InfeasibleError: {error}") from None
    except Exception as error:
        # Only a solver that was asked for by name may decline a model.
        refused = solver != "auto" and "cannot take this model" in str(error)
        verdict = "refused" if refused else "uncertified"
        raise Outcome(verdict, f"{prefix}{type(error).__name__}: {error}") from None
    return trial.fits[-1]


def _try_twin(trial, twin, fit, best, solver):
    case = twin.case
    changed = _fit(trial, case, twin.model, twin.data, solver, "changed: ")
    if changed is None:
        raise Outcome("wrong", "certified, although the model has no optimum")
    right = point_at(case, fit.coef, fit.intercept)
    point = point_at(case, *twin.back(changed.coef, changed.intercept))
    moved = twin.forward(fit.coef, fit.intercept)
    # Taken at the right answer, so that a wild one cannot excuse itself.
    slack = twin.slack + rounding(case, right, twin.X, *moved)
    _condemn(beaten(case, point, best, slack), "changed: ")
    _condemn(beaten(case, point, right, slack, "the unchanged fit"), "changed: ")
    # Where answers are not unique, the objective is still rounded at the one returned.
    own = rounding(case, point, twin.X, changed.coef, changed.intercept) + ROUNDING * twin.constant
    objective = changed.objective / case.unit**case.degree - twin.constant
    _condemn(misreported(case, point, objective, slack + own), "changed: ")

    wrong = _wrong_point(twin, fit, right, slack)
    if wrong is None:
        trial.unchecked.append("no wrong point")
    elif _certify(twin, twin.forward(*wrong[:2])).ok:
        raise Outcome("wrong", f"changed: certify passes a point {wrong[2]}")
    if slack > TOL * scale_at(case, right):
        trial.unchecked.append("right point lost to rounding")
    # The fit may have used all of its tolerance, and the change adds rounding.
    elif not _certify(twin, moved, tol=3 * TOL).ok:
        raise Outcome("uncertified", "changed: certify refuses the unchanged model's answer")


def _certify(twin, answer, **options):
    coef, intercept = answer
    intercept = intercept if twin.case.options["fit_intercept"] else None
    try:
        with warnings.catch_warnings(action="error"):
            return twin.model.certify(*twin.data, coef, intercept, **twin.case.options, **options)
    except Exception as error:
        raise Outcome("uncertified", f"changed: certify: {type(error).__name__}: {error}") from None


def _wrong_point(twin, fit, right, slack):
    """A point near the fit that is clearly wrong in the unchanged model, and why; or None."""
    case, rng = twin.case, np.random.default_rng([twin.case.seed, 2])
    if twin.decoy and (violation := case.evaluate(*twin.decoy)[1]) > CLEARLY_INFEASIBLE:
        return *twin.decoy, f"that is infeasible by {violation:.1e}"
    size = case.unit * (case.size if case.degree else 1.0)
    # Shrinking keeps the zeros, the ties and most constraints, so only the gap can tell.
    directions = [-fit.coef, size / case.spread * (np.arange(len(fit.coef)) == 0)]
    if twin.probe and rng.random() < 0.7:
        probe = np.array([twin.probe.get(j, 0.0) for j in range(len(fit.coef))])
        directions.insert(0, size / case.spread * probe)
    scale = scale_at(case, right)
    for direction in directions:
        for step in STEPS:
            coef = fit.coef + step * direction
            intercept = fit.intercept - step * case.mean @ direction
            with np.errstate(over="ignore"):
                value, violation = case.evaluate(coef, intercept)
            if 100 * (TOL * scale + slack) < value - right.value < np.inf:
                return coef, intercept, f"that is {(value - right.value) / scale:.1e} too high"
            if violation > CLEARLY_INFEASIBLE:
                return coef, intercept, f"that is infeasible by {violation:.1e}"
    return None
