"""Certifying coefficients that came from elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from spreg.arrays import Floats
from spreg.certificate.balance import Balance
from spreg.certificate.judge import Verdict, judge
from spreg.certificate.report import Certificate
from spreg.data.dataset import Dataset
from spreg.data.sample import Sample, prepare
from spreg.errors import InfeasibleError, UnboundedError
from spreg.functions.euclidean import Ball, Distance
from spreg.problem.lowering import lower
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.results.fit import Fit
from spreg.results.record import record
from spreg.scalars import number
from spreg.solve.driver import Uncertified, solve_one
from spreg.solve.options import Options
from spreg.terms.scope import Memo


def certify(
    model: Any, data: Dataset, options: Options, coef: Any, intercept: float | None
) -> Certificate:
    sample, memo = prepare(data, options.fit_intercept, options.standardize), Memo()
    problem = lower(model.terms, sample, memo)
    b = model_coefficients(coef, sample)
    if isinstance(coef, Fit) and intercept is None:
        intercept = coef.intercept
    point = Point(np.arange(len(b)), b[None], np.zeros(1))
    if problem.free_intercept:
        point = replace(
            point, intercept=np.array([_feasible(problem, point, _best_intercept(problem, point))])
        )
    verdict = _judge_with_help(problem, point, sample, options)
    if intercept is not None:
        given = number("intercept", np.asarray(intercept).squeeze()[()], -np.inf, ends="()")
        if given and not options.fit_intercept:
            raise ValueError(
                "An intercept was given with fit_intercept=False. Leave out one of them."
            )
        centred = (
            given - problem.layout.offset + (b / sample.coordinates.scale) @ sample.coordinates.mean
        )
        if options.fit_intercept:
            point, verdict = _at_intercept(problem, point, verdict, float(centred))
    certificate = record(point, verdict, int(verdict.ok[0]), "", sample).certificate()
    return replace(
        certificate, implied_lam=_implied_lam(model, sample, memo, problem, point, options)
    )


def model_coefficients(coef: Any, sample: Sample) -> Floats:
    """A user's coefficients, checked and in the model's coordinates."""
    schema = sample.coordinates.schema
    if isinstance(coef, Fit):
        by_name = schema.named and coef.coordinates.schema.named
        coef = dict(zip(coef.names, coef.coef.tolist(), strict=True)) if by_name else coef.coef
    if hasattr(coef, "toarray"):
        coef = coef.toarray()
    if isinstance(coef, np.ndarray) and coef.ndim == 2 and 1 in coef.shape:
        coef = coef.reshape(-1)
    if coef is None or (np.isscalar(coef) and schema.width > 1):
        raise TypeError(f"coef must hold one number for each of the {schema.width} columns.")
    values = schema.per_column(coef, None, "coef", 0.0)
    if not np.isfinite(values).all():
        name = schema.names[int(np.isfinite(values).argmin())]
        raise ValueError(f"coef is infinite for column {name!r}. Give finite numbers.")
    return values * sample.coordinates.scale


def _judge_with_help(problem: Problem, point: Point, sample: Sample, options: Options) -> Verdict:
    """Judge from the point alone; where that cannot be enough, with a solve's multipliers too."""
    verdict = judge(problem, point, options.tol)
    if verdict.ok[0]:
        verdict.audit()
        return verdict
    loss, rough = problem.loss, [p for p in problem.pieces if not p.function.smooth]
    if (
        loss is not None
        and isinstance(loss.function, Distance)
        and verdict.spread[0] > 1e-4 * problem.size
    ):
        rough = rough[1:]
    held = problem.core_at_zero.holds()
    for piece in problem.pieces:
        if piece.direct and piece.function.smooth:
            held[piece.where] |= piece.function.holds()
    if not rough and (held.all() or problem.concave):
        return verdict
    try:
        solved, _ = solve_one(
            problem.linearised(point.coef), sample, replace(options, lla_steps=None)
        )
    except (Uncertified, InfeasibleError, UnboundedError):
        return verdict
    optimum = solved.verdict
    helped = judge(problem, replace(point, multipliers=optimum.multipliers()), options.tol)
    if helped.gap is not None and optimum.gap is not None:
        # The solve's dual point is feasible whatever the point in question, and bounds it too.
        bound = optimum.objective - optimum.gap * optimum.scale
        helped.gap = np.minimum(
            helped.gap, np.maximum(helped.objective - bound, 0.0) / helped.scale
        )
    best = helped if helped.worst[0] <= verdict.worst[0] else verdict
    if best.ok[0]:
        best.audit()
    return best


def _best_intercept(problem: Problem, point: Point) -> float:
    assert problem.loss is not None
    loss, root = problem.loss.function, problem.design.root
    fitted = problem.fitted(point)
    reach = problem.size + float(np.abs(fitted / root).max())
    with np.errstate(over="ignore", invalid="ignore"):
        if not loss.exact:
            found = minimize_scalar(
                lambda c: loss.value(fitted + c * reach * root)[0], (-0.1, 0.1), tol=1e-12
            )
            return float(found.x * reach)

        def slope(c: float) -> float:
            return float(np.nan_to_num(loss.gradient(fitted + c * root)[0] @ root))

        for _ in range(60):
            if slope(-reach) <= 0 <= slope(reach):
                return float(
                    brentq(slope, -reach, reach, xtol=1e-16 * reach, rtol=1e-15, maxiter=500)
                )
            reach *= 4
    return 0.0


def _feasible(problem: Problem, point: Point, intercept: float) -> float:
    """The nearest intercept that the bounds on the residuals allow."""
    residual, root = problem.response - problem.fitted(point)[0], problem.design.root
    mean = float(residual @ root)
    for piece in problem.pieces:
        if isinstance(piece.function, Ball):
            room = max(piece.function.radius**2 - np.sum((residual - mean * root) ** 2), 0.0) ** 0.5
            intercept = min(max(intercept, mean - room), mean + room)
    return intercept


def _at_intercept(
    problem: Problem, point: Point, best: Verdict, intercept: float
) -> tuple[Point, Verdict]:
    """The verdict with a given intercept, whose dual bound is that of the best one."""
    multipliers, root = best.multipliers(), problem.design.root
    for i, y in multipliers.items():
        # Centring hid the intercept's direction from the solver, which left anything there.
        if not problem.free_intercept and problem.pieces[i].space in ("fitted", "residuals"):
            multipliers[i] = y - (y @ root) * root
    moved = replace(point, intercept=np.array([intercept]), multipliers=multipliers)
    verdict = judge(replace(problem, free_intercept=True), moved, best.tol)
    if problem.loss is None:
        # With no loss, the intercept is defined as the mean residual.
        verdict.feasibility = np.maximum(verdict.feasibility, abs(intercept) / problem.size)
        verdict.balance.intercept_pull = intercept / problem.size * verdict.balance.slope[:, 0]
    if verdict.gap is not None and best.gap is not None:
        excess = np.maximum(verdict.objective - best.objective + best.gap * best.scale, 0.0)
        verdict.gap = np.minimum(verdict.gap, excess / verdict.scale)
    elif best.ok[0] and verdict.objective[0] <= best.objective[0] + 1e-12 * best.scale[0]:
        verdict = verdict if problem.loss is None else best
    return moved, verdict


def _implied_lam(
    model: Any, sample: Sample, memo: Memo, problem: Problem, point: Point, options: Options
) -> float | None:
    """The strength of the one penalty at which scaling the coefficients gains nothing."""
    loss = problem.loss
    if len(model.penalties) != 1 or loss is None or not loss.function.exact:
        return None
    if not (loss.function.smooth or isinstance(loss.function, Distance)):
        return None
    penalty = model.penalties[0]

    def scaled(strength: float) -> Any:
        if hasattr(penalty, "lam"):
            return penalty.replace(lam=strength)
        return penalty * (strength / (getattr(penalty, "l1", 0) or 1.0))

    def alone(strength: float) -> Problem:
        return lower([model.loss, scaled(strength)], sample, memo)

    point = replace(point, multipliers={})
    b, pull = point.coef, Balance.at(replace(problem, pieces=(loss,)), point).pull
    one = alone(1.0)

    def penalty_slope(strength: float) -> float:
        bare = alone(strength)
        bare = replace(bare, pieces=bare.pieces[1:]).linearised(b)
        ends = bare.objective(
            Point(point.columns, np.vstack([b * (1 + 1e-5), b * (1 - 1e-5)]), np.zeros(2))
        )
        return float(ends[0] - ends[1]) / 2e-5

    gain, per_unit = float(np.vecdot(pull, b)[0]), penalty_slope(1.0)
    pressure = np.where(b == 0, one.core_at_zero.pressure(pull), 0.0)
    holding = float(pressure[np.isfinite(pressure)].max(initial=0.0))
    if one.concave and gain > 1e-9 * problem.slope * problem.size:
        high = max(holding, gain / np.abs(b).sum())
        while penalty_slope(high) < gain and high < 1e100:
            high *= 2
        strength = float(
            brentq(lambda s: penalty_slope(s) - gain, 0.0, high, rtol=1e-12, xtol=1e-300)
        )
    elif not one.concave and per_unit > 0:
        strength = gain / per_unit if gain > 1e-10 * problem.slope * problem.size else 0.0
    elif one.core_at_zero.shrinks:
        strength = holding
    else:
        return None
    if model.constraints:
        # The estimate ignores the constraints' multipliers, so it must prove itself.
        full = lower([model.loss, scaled(strength), *model.constraints], sample, memo)
        if not _judge_with_help(
            full, point, sample, replace(options, tol=max(options.tol, 1e-5))
        ).ok[0]:
            return None
    return strength
