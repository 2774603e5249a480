"""`tune`: score the values of a model's Params, and fit the best."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from spreg.data.dataset import Dataset, read
from spreg.errors import InfeasibleError, NotCertifiedError, UnboundedError
from spreg.model import Model
from spreg.parallel import Jobs
from spreg.results.fit import Fit
from spreg.scalars import number, positive
from spreg.solve.options import Options
from spreg.terms.glm import LogisticLoss
from spreg.tuning.criteria import INFORMATION, Criterion, evaluate
from spreg.tuning.crossval import Validation, cross_validate, scoring_loss
from spreg.tuning.folds import named_groups, refuse_misaligned, splits_of
from spreg.tuning.leakage import refuse_held_rows
from spreg.tuning.levels import kind_of, theory_lam
from spreg.tuning.lines import Curve, Line, plan, require_model
from spreg.tuning.measures import LIKELIHOODS, MAX_DF, NONCONVEX_NOTE, is_concave
from spreg.tuning.result import Tuning
from spreg.tuning.sigma import default_sigma, stated_sigma

METHODS = ("cv", "sure", "est", *INFORMATION, "theory")
MOST_EXTENSIONS = 3
# A score that falls by less than this share of itself in the grid's last step has levelled off.
LEVEL = 1e-5

Scorer = Callable[[Sequence[Line]], list[Curve]]


def tune(
    model: Model,
    X: Any,
    y: Any = None,
    method: str = "cv",
    cv: Any = 10,
    values: Any = None,
    rule: str = "min",
    *,
    groups: Any = None,
    scoring: Any = None,
    sigma: Any = None,
    max_df: float = MAX_DF,
    ebic_gamma: float = 1.0,
    n_values: int = 100,
    min_ratio: float | None = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Tuning:
    """Choose the values of a model's free Params, and fit it with them.

    Args:
        method: What to minimise. Here df counts the intercept, and L is the likelihood.

            - "cv": the loss on held-out rows; the mean squared error for squared, square-root and
              scaled losses, and for none; the mean deviance for logistic and Poisson.
              All that is learnt from data is learnt in each fold.
            - "sure": ‖r‖²/n + 2 sigma² df/n - sigma².
            - "est": tau-hat² (see `risk`), which is generalised cross-validation; with
              ‖r‖²/(n - df) taken as at least sigma², so that sigma=0 gives its plain form.
            - "aic", "bic": -2 log L + 2 df, or + log(n) df.
            - "ebic": BIC + 2 ebic_gamma log C(p, the coefficients' df).
            - "theory": no search, but the level of `theory_lam`.
        cv: A number of shuffled folds (stratified for `LogisticLoss`), a scikit-learn splitter,
            (train, test) pairs of rows, or one fold id for each row. Rows of id -1 only train.
        values: A sequence for one Param, or a dict of them by name. Paths follow the strength, for
            each combination of the others. A Param that is left out takes its automatic grid,
            which is extended if the score is still falling at its end.
        rule: "min", or with "cv" also "1se": the most regularised strength whose score is within
            one standard error of the lowest, with the other Params as at the lowest.
        groups: One label for each row. Rows that share one stay in the same fold. With a table,
            also a column's name; that column is then no predictor, unless a formula names it.
        scoring: A loss that scores held-out rows in place of the model's. A loss on residuals
            compares y with the prediction, such as a probability.
        sigma: The noise level, as a number or a result of `noise`. The default is `noise(X, y)`;
            with few rows and a penalty on differences, it comes from the model's own
            cross-validated fit. For "aic", "bic" and "ebic", "profile" uses each fit's ‖r‖/√n,
            which is sound only with many more rows than columns.
        max_df: Methods that use df stop at the first fit whose df pass this share of the rows,
            or of half the rows for `LogisticLoss`.
        ebic_gamma: The weight of EBIC's term; 0 gives BIC.
        n_values: The length of the automatic grid, as for `Model.grid`.
        min_ratio: Where the automatic grid ends, as for `Model.grid`.
        random_state: The seed of the shuffle.
        n_jobs: The number of joblib workers. The answer is the same for any.
        progress: Whether to show a bar. The default does so for long runs, except in logs.
        options: As for `Model.fit`.
    """
    unused = {"groups": groups, "scoring": scoring} if method != "cv" else {}
    unused |= {"sigma": sigma} if method == "cv" else {}
    unused |= {"values": values} if method == "theory" else {}
    _check_request(model, method, rule, unused)
    Options.of(options)
    if isinstance(groups, str):
        X, groups = named_groups(X, y, sample_weight, groups)
    data = read(X, y, sample_weight)
    if isinstance(model.loss, LIKELIHOODS) and sigma is not None:
        raise ValueError(f"{model.loss.name} has no noise level. Leave out sigma=.")
    profiled = method in INFORMATION and isinstance(sigma, str) and sigma == "profile"
    sigma = None if sigma is None or profiled else stated_sigma(sigma)
    if method == "theory":
        return _by_theory(model, data, sigma, options)
    shared: Validation | Criterion
    scorer: Callable[[Jobs, Sequence[Line]], list[Curve]]
    if method == "cv":
        if data.schema.learns and X is data:
            raise TypeError("This formula learns from its rows. Pass the table, not a Dataset.")
        inputs = (X, y, sample_weight) if data.schema.learns else None
        shared = Validation(data, inputs, scoring_loss(model, scoring, data), options)
        refuse_held_rows(model, data)
        refuse_misaligned(X, cv=cv, groups=groups)
        splits = splits_of(cv, data, groups, isinstance(model.loss, LogisticLoss), random_state)
        scorer = partial(cross_validate, splits)
    else:
        sigma = positive("sigma", sigma) if sigma is not None and method in INFORMATION else sigma
        cap, gamma = number("max_df", max_df, high=1.0, ends="(]"), number("ebic_gamma", ebic_gamma)
        shared, scorer = Criterion(method, data, options, sigma, cap, gamma), evaluate
    lines = plan(model, data, values, n_values, min_ratio, options)
    if rule == "1se" and not lines[0].sign:
        raise ValueError(
            f"rule='1se' needs to know which values of {lines[0].param!r} regularise more, but it "
            "is not a plain strength or radius. Use rule='min'."
        )
    if isinstance(shared, Criterion) and sigma is None and not profiled:
        shared = shared.with_noise(lines)
        sigma = shared.sigma
    with Jobs(shared, n_jobs, progress) as jobs:
        curves, notes = _search(partial(scorer, jobs), lines, n_values)
    place = _winner(curves)
    curve = curves[place]
    if curve.path is None:
        curves[place] = curve = curve.along(curve.line.path(data, options))
    fits = _fits(curve, rule, data, options)
    notes += _edge_notes(curves, curve) + [NONCONVEX_NOTE] * (method != "cv" and is_concave(model))
    return Tuning(model, method, rule, fits, tuple(curves), curve, sigma, tuple(notes))


def _check_request(model: Model, method: str, rule: str, unused: dict[str, Any]) -> None:
    require_model(model, "tune")
    if not model.params:
        raise ValueError("tune needs a free Param. Write one in, as in L1(sp.Param('lam')).")
    if clash := {"score", "se"} & set(model.params):
        raise ValueError(
            f"The result's table has its own column {clash.pop()!r}. Rename the Param."
        )
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; not {method!r}.")
    if rule not in ("min", "1se"):
        raise ValueError(f"rule must be 'min' or '1se', not {rule!r}.")
    if rule == "1se" and method != "cv":
        raise ValueError(
            f"method={method!r} has no standard errors. Use rule='min' or method='cv'."
        )
    for name, value in unused.items():
        if value is not None:
            raise ValueError(f"method={method!r} does not use {name}=. Leave it out.")


def _by_theory(
    model: Model, data: Dataset, sigma: float | None, options: Mapping[str, Any]
) -> Tuning:
    if kind_of(model) == "sqrt":
        sigma = None
    elif sigma is None:
        sigma = default_sigma(data, options)
    line = Line(model, {}, np.array([theory_lam(model, data, sigma=sigma, **options)]), 1)
    curve = Curve(line, np.full(1, np.nan), np.full(1, np.nan))
    fits = {"min": line.at(0).fit(data, **options)}
    return Tuning(model, "theory", "min", fits, (curve,), curve, sigma)


def _search(scorer: Scorer, lines: list[Line], n_values: int) -> tuple[list[Curve], list[str]]:
    """Score the lines, and extend an automatic grid while the best score is falling off its end."""
    curves = scorer(lines)
    for _ in range(MOST_EXTENSIONS):
        place = _winner(curves)
        line, score = curves[place].line, curves[place].score
        if line.escaped or not (
            line.automatic and len(score) > 2 and curves[place].least == len(score) - 1
        ):
            break
        if score[-2] - score[-1] <= LEVEL * abs(score[-1]):
            break
        try:
            # The whole line is scored again, since each fit starts from the one before.
            (curves[place],) = scorer([line.extended((n_values + 1) // 2)])
        except (NotCertifiedError, InfeasibleError, UnboundedError) as error:
            return curves, [f"The grid could not be extended further. {error}"]
    return curves, []


def _winner(curves: list[Curve]) -> int:
    scored = [place for place, curve in enumerate(curves) if curve.ranked.size]
    if not scored:
        raise ValueError(
            "No value has a score: every fit is too near interpolation. Try values that "
            "regularise more, a larger max_df, or method='cv'."
        )
    return min(scored, key=lambda place: curves[place].score[curves[place].least])


def _fits(curve: Curve, rule: str, data: Dataset, options: Mapping[str, Any]) -> dict[str, Fit]:
    assert curve.path is not None
    places = {"min": curve.least}
    if (simplest := curve.within_one_se) is not None:
        places["1se"] = simplest
    elif rule == "1se":
        raise ValueError("rule='1se' needs finite scores from two folds or more. Use rule='min'.")
    fits = {name: curve.path[place] for name, place in places.items() if name != rule}
    # A concave fit depends on its start, so it must come from a path, as the scored ones did.
    if is_concave(curve.line.model):
        fits[rule] = curve.path[places[rule]]
    else:
        fits[rule] = curve.line.at(places[rule]).fit(data, **options)
    return {name: fits[name] for name in places}


def _edge_notes(curves: list[Curve], curve: Curve) -> list[str]:
    """Notes on each Param whose best value has none scored beyond it."""
    line, notes = curve.line, []
    best = line.values[curve.least]
    if line.escaped:
        notes.append(
            f"{line.escaped} values are left out: the data are separable, and the model has no "
            "finite optimum there. A small Ridge would give it one."
        )
    if curve.fold_scores is not None:
        if missing := len(line.values) - len(curve.ranked):
            notes.append(f"{missing} values have no score: some fold cannot meet the constraints.")
    elif curve.least == curve.ranked[-1] != line.order[-1]:
        notes.append(
            f"The lowest score is at {line.param} = {best:.6g}, the last value before the cap on "
            "the degrees of freedom. Raise max_df if the data are nearly noiseless; otherwise "
            "use method='cv'."
        )
        warnings.warn(notes[-1], stacklevel=3)
    tried = {line.param: (best, line.values)}
    for name, value in line.fixed.items():
        tried[name] = (value, np.array([other.line.fixed[name] for other in curves]))
    for name, (value, listed) in tried.items():
        if len(set(listed)) > 2 and value in (listed.min(), listed.max()):
            end = "smallest" if value == listed.min() else "largest"
            notes.append(
                f"The lowest score is at the end of the grid: {name} = {value:.6g} is the {end} "
                "value tried."
            )
    return notes
