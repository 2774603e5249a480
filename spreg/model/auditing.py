"""Certifying coefficients that came from elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from spreg.arrays import Floats
from spreg.certificate.candidate import Candidate, Products
from spreg.certificate.check import check
from spreg.certificate.report import Certificate
from spreg.data.dataset import Dataset
from spreg.data.sample import Sample
from spreg.errors import InfeasibleError, UnboundedError
from spreg.functions.euclidean import Ball, Length
from spreg.kkt.assessment import Assessment, assess, judge, with_repairs
from spreg.model.fitting import full_sample
from spreg.problem.lowering import lower
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.results.fit import Fit
from spreg.results.record import record
from spreg.scalars import number
from spreg.solve.driver import Uncertified, solve_one
from spreg.solve.options import Options
from spreg.solve.restoration import nearest_feasible
from spreg.terms.scope import Memo
from spreg.tolerances import FEASIBLE, PERFECT_FIT


def certify(
    model: Any, data: Dataset, options: Options, coef: Any, intercept: float | None
) -> Certificate:
    sample, memo = full_sample(model, data, options), Memo()
    problem = lower(model.terms, sample, memo)
    b = model_coefficients(coef, sample)
    if isinstance(coef, Fit) and intercept is None:
        intercept = coef.intercept
    point = Point(np.arange(len(b)), b[None], np.zeros(1))
    if problem.intercepts:
        best = _feasible(problem, point, _best_intercept(problem, point))
        point = replace(point, intercept=np.array([best]))
    implied_lam = _implied_lam(model, sample, memo, problem, point, options)
    if intercept is not None:
        given = number("intercept", np.asarray(intercept).squeeze()[()], -np.inf, ends="()")
        if given and not options.fit_intercept:
            raise ValueError(
                "An intercept was given with fit_intercept=False. Leave out one of them."
            )
        if options.fit_intercept:
            coordinates = sample.coordinates
            centred = given - problem.layout.baseline + (b / coordinates.scale) @ coordinates.mean
            point = replace(point, intercept=np.array([centred]))
            # With no loss the intercept is no variable: it is defined as the mean residual.
            problem = problem if problem.loss is None else replace(problem, intercepts=1)
    found = _judge_with_help(problem, point, sample, options)
    certificate = record(
        point, found, int(found.ok[0]), sample, thorough=bool(problem.concave)
    ).certificate()
    return replace(certificate, implied_lam=implied_lam)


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


def _judge_with_help(
    problem: Problem, point: Point, sample: Sample, options: Options
) -> Assessment:
    """Judge a point, or if it is infeasible the nearest one that is, with the cost of the move."""
    first = assess(problem, point, options.tol)
    moved = point if problem.intercepts else replace(point, intercept=np.zeros(1))
    if first.verdict.feasibility[0] > FEASIBLE:
        inside = nearest_feasible(problem, moved) or _optimum(problem, point, sample, options)
        if inside is None:
            return first
        moved = inside
    if np.array_equal(moved.coef, point.coef) and moved.intercept == point.intercept:
        found = _with_solved_dual(with_repairs(first), sample, options)
        fits = problem.loss is None or first.products.primal.misfit[0] <= PERFECT_FIT * problem.size
        if found.ok[0] or not fits:
            return found
        # The optimal value may be near 0, and then the cost of noise is most of the objective.
        near = _optimum(problem, point, sample, options)
        at_optimum = near and _judge_moved(problem, point, near, first, sample, options)
        return at_optimum if at_optimum and at_optimum.ok[0] else found
    return _judge_moved(problem, point, moved, first, sample, options)


def _judge_moved(
    problem: Problem,
    point: Point,
    moved: Point,
    first: Assessment,
    sample: Sample,
    options: Options,
) -> Assessment:
    """The verdict on `moved` with the cost of the move. `first` is the verdict on `point`."""
    found = _with_solved_dual(judge(problem, moved, options.tol), sample, options)
    verdict = check(problem, replace(found.candidate, given=point), options.tol)
    if verdict.ok[0]:
        return replace(found, verdict=verdict)
    # The report names what the given point breaks.
    named = first if first.verdict.feasibility[0] > FEASIBLE else found
    products = replace(named.products, primal=named.products.primal._replace(point=point))
    return replace(
        named, products=products, verdict=replace(verdict, violations=named.verdict.violations)
    )


def _optimum(problem: Problem, near: Point, sample: Sample, options: Options) -> Point | None:
    solved = _solved(problem, near, sample, options)
    if solved is None:
        return None
    point, p = solved.products.primal.point, problem.design.p
    return Point(np.arange(p), point.dense(p), point.intercept)


def _solved(problem: Problem, near: Point, sample: Sample, options: Options) -> Assessment | None:
    """The verdict on spreg's own answer, with any concave penalty's tangent at `near`."""
    try:
        convex = problem.linearised(near.coef)
        return solve_one(convex, sample, replace(options, lla_steps=None))[0].assessment
    except (Uncertified, InfeasibleError, UnboundedError):
        return None


def _with_solved_dual(found: Assessment, sample: Sample, options: Options) -> Assessment:
    """Where the point alone cannot give a good dual point, take that of a solve."""
    problem, primal = found.problem, found.products.primal
    kinked = [q for q in problem.pieces if not (q.function.smooth or q.owner is None)]
    loss = problem.loss
    if loss is not None and loss.function.spherical:
        interpolates = np.linalg.norm(problem.response - found.fitted) <= 1e-4 * problem.size
        kinked = [piece for piece in kinked if interpolates or piece is not loss]
    if found.ok[0] or not (kinked or not (problem.core_at_zero.holds().all() or problem.concave)):
        return found
    if (solved := _solved(problem, primal.point, sample, options)) is None:
        return found
    theirs, every = solved.candidate, np.arange(problem.design.p)
    direct = theirs.direct
    if len(theirs.products.live) < len(every):
        # Only smooth pieces are left beside a core that screens, and their duals are gradients.
        b = theirs.products.primal.point.dense(len(every))
        smooth = {i: piece for i, piece in problem.others.items() if piece.direct}
        direct = {i: q.function.gradient(b[:, q.map.where]) for i, q in smooth.items()}
    candidate = Candidate(
        Products.of(problem, primal, theirs.products.duals, every), direct, theirs.cone_duals
    )
    verdict = check(problem, candidate, options.tol)
    if not verdict.worst[0] < found.verdict.worst[0]:
        return found
    helped = assess(problem, replace(primal.point, multipliers=solved.multipliers()), options.tol)
    return replace(helped, candidate=candidate, verdict=verdict)


def _best_intercept(problem: Problem, point: Point) -> float:
    assert problem.loss is not None
    loss, root = problem.loss.function, problem.design.root
    fitted = problem.loss.map.apply(point, problem.fitted(point))
    reach = problem.size + float(np.abs(fitted / root).max())
    with np.errstate(over="ignore", invalid="ignore"):
        if not loss.exact and loss.needs_cone_dual:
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


def _implied_lam(
    model: Any, sample: Sample, memo: Memo, problem: Problem, point: Point, options: Options
) -> float | None:
    """The strength of the one penalty at which scaling the coefficients gains nothing."""
    loss = problem.loss
    if len(model.penalties) != 1 or loss is None or not loss.function.exact:
        return None
    if not (loss.function.smooth or isinstance(loss.function, Length)):
        return None
    penalty = model.penalties[0]

    def scaled(strength: float) -> Any:
        if hasattr(penalty, "lam"):
            return penalty.replace(lam=strength)
        return penalty * (strength / (getattr(penalty, "l1", 0) or 1.0))

    def alone(strength: float) -> Problem:
        return lower([model.loss, scaled(strength)], sample, memo)

    point = replace(point, multipliers={})
    b = point.coef
    scores = -loss.map.adjoint(loss.function.gradient(loss.map.apply(point, problem.fitted(point))))
    one = alone(1.0)

    def penalty_slope(strength: float) -> float:
        bare = alone(strength)
        ends = bare.linearised(b).penalties(
            Point(point.columns, np.vstack([b * (1 + 1e-5), b * (1 - 1e-5)]), np.zeros(2))
        )
        return float(ends[0] - ends[1]) / 2e-5

    gain, per_unit = float(np.vecdot(scores, b)[0]), penalty_slope(1.0)
    pressure = np.where(b == 0, one.core_at_zero.pressure(scores), 0.0)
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
