"""With one prox, gradient, engine or screening rule slightly wrong, nothing wrong is certified."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from helpers import simulated

import spreg as sp
from spreg.functions.blocks import Blocks
from spreg.functions.euclidean import Ball, Length, Quadratic, Squares
from spreg.functions.group_max import GroupMax
from spreg.functions.l1_ball import L1Bound
from spreg.functions.sorted_l1 import SortedL1
from spreg.functions.supplied import Supplied
from spreg.solve import pricing
from spreg.solve.engines.accelerated import Accelerated
from spreg.solve.engines.conic import Conic
from spreg.solve.engines.native.engine import Native
from spreg.solve.engines.native.ranks import Ranked
from spreg.solve.engines.native.runs import Chained
from spreg.solve.engines.newton import ProximalNewton
from spreg.terms.robust import Kinks
from spreg.terms.sublevel import Sublevel

N, P, LAM = 30, 12, 0.15
X, Y = simulated(N, P, seed=50)
GROUPS = np.arange(P) // 3
SQUARED = sp.SquaredLoss()


def half_square(y, eta):
    return cp.sum_squares(y - eta) / (2 * len(y))


def by_group(b, order):
    return cp.sum(cp.norm(cp.reshape(b, (3, P // 3), order="F"), order, axis=0))


def l1(b):
    return LAM * cp.norm1(b)


@sp.penalty(prox=lambda v, step: np.sign(v) * np.maximum(np.abs(v) - step, 0) / (1 + step))
def own_net(b):
    return cp.norm1(b) + cp.sum_squares(b) / 2


def case(objective, penalty=l1, loss=half_square, limits=(), constraints=lambda b, r: [], y=Y):
    """A model and its response, then its loss, penalty and constraints as functions for CVXPY."""
    return sp.Model(objective, list(limits)), y, loss, penalty, constraints


SEQUENCE, CLASSES, COUNTS = np.linspace(2, 1, P), 1.0 * (np.median(Y) < Y), np.round(np.abs(Y))
CASES = {
    "lasso": case(SQUARED + sp.L1(LAM)),
    "group": case(SQUARED + sp.Group(LAM, GROUPS), lambda b: LAM * 3**0.5 * by_group(b, 2)),
    "net": case(SQUARED + sp.L1(LAM) + sp.Ridge(1), lambda b: l1(b) + cp.sum_squares(b) / 2),
    "slope": case(
        SQUARED + sp.Slope(LAM, SEQUENCE), lambda b: LAM * cp.dotsort(cp.abs(b), SEQUENCE)
    ),
    "fused": case(SQUARED + sp.Fused(LAM), lambda b: l1(cp.diff(b))),
    "largest": case(
        SQUARED + sp.penalty(lambda b: by_group(b, "inf"))(LAM), lambda b: LAM * by_group(b, "inf")
    ),
    "own": case(SQUARED + own_net(LAM), lambda b: l1(b) + LAM * cp.sum_squares(b) / 2),
    "root": case(sp.SqrtLoss() + sp.L1(LAM), loss=lambda y, eta: cp.norm2(y - eta) / N**0.5),
    "median": case(sp.QuantileLoss() + sp.L1(LAM), loss=lambda y, eta: cp.norm1(y - eta) / (2 * N)),
    "huber": case(sp.HuberLoss(1) + sp.L1(LAM), loss=lambda y, e: cp.mean(cp.huber(y - e)) / 2),
    "logistic": case(
        sp.LogisticLoss() + sp.L1(LAM / 3),
        lambda b: l1(b) / 3,
        lambda y, eta: cp.mean(cp.logistic(eta) - cp.multiply(y, eta)),
        y=CLASSES,
    ),
    "poisson": case(
        sp.PoissonLoss() + sp.L1(LAM),
        loss=lambda y, eta: cp.mean(cp.exp(eta) - cp.multiply(y, eta)),
        y=COUNTS,
    ),
    "ball": case(
        SQUARED, lambda b: 0, limits=[sp.L1Ball(2)], constraints=lambda b, r: [cp.norm1(b) <= 2]
    ),
    "ridge ball": case(
        SQUARED + sp.L1(LAM),
        limits=[sp.PenaltyBall(sp.Ridge(1), 0.5)],
        constraints=lambda b, r: [cp.norm2(b) <= 1],
    ),
    "residual ball": case(
        sp.L1(LAM),
        loss=lambda y, eta: 0,
        limits=[sp.ResidualBall(1.5)],
        constraints=lambda b, r: [cp.norm2(r - cp.mean(r)) <= 1.5 * N**0.5],
    ),
}


def error_of(name, X, coef, intercept):
    """How far an answer is above the optimum or outside the constraints, by CVXPY alone."""
    _, y, loss, penalty, constraints = CASES[name]
    b, level = cp.Variable(X.shape[1]), cp.Variable()
    eta = level + X @ b
    problem = cp.Problem(cp.Minimize(loss(y, eta) + penalty(b)), constraints(b, y - eta))
    least = problem.solve("CLARABEL")
    b.value, level.value = coef, intercept
    broken = [float(limit.violation()) for limit in problem.constraints]
    return max([(problem.objective.value - least) / max(abs(least), 1), *broken])


def assert_right_or_refused(name, X=X, **options):
    model, y = CASES[name][:2]
    try:
        fit = model.fit(X, y, **options)
    except sp.NotCertifiedError as error:
        assert not error.fit.certificate.ok
    else:
        assert error_of(name, X, fit.coef, fit.intercept) < 2e-6


@pytest.fixture
def spoil(monkeypatch):
    """Replaces a method by `wrong(right, *arguments)`. The test fails if that is never called."""
    calls = []

    def install(owner, method, wrong):
        right = getattr(owner, method)

        def spoilt(*arguments):
            calls.append(method)
            return wrong(right, *arguments)

        monkeypatch.setattr(owner, method, spoilt)

    yield install
    assert calls


def stronger_penalty(prox, function, w, step):
    z, y = prox(function, w, 1.05 * step)
    return z, 1.05 * y


def larger_set(prox, function, w, step):
    return tuple(1.05 * part for part in prox(function, w / 1.05, step))


def smaller_set(prox, function, w, step):
    return tuple(part / 1.05 for part in prox(function, w * 1.05, step))


PROXES = [
    *((Blocks, name, stronger_penalty) for name in ("lasso", "group", "fused")),
    (SortedL1, "slope", stronger_penalty),
    (GroupMax, "largest", stronger_penalty),
    (Supplied, "own", stronger_penalty),
    (Length, "root", stronger_penalty),
    (Kinks, "median", stronger_penalty),
    *(
        (kind, name, wrong)
        for kind, name in [(L1Bound, "ball"), (Sublevel, "ridge ball"), (Ball, "residual ball")]
        for wrong in (larger_set, smaller_set)
    ),
]


@pytest.mark.parametrize("solver", ["proximal", "clarabel"])
@pytest.mark.parametrize(("kind", "name", "wrong"), PROXES)
def test_a_wrong_prox(kind, name, wrong, solver, spoil):
    spoil(kind, "prox", wrong)
    assert_right_or_refused(name, solver=solver)


GRADIENTS = [
    (Squares, "lasso"),
    (Length, "root"),
    (Quadratic, "net"),
    (sp.HuberLoss, "huber"),
    (sp.LogisticLoss, "logistic"),
    (sp.PoissonLoss, "poisson"),
]


@pytest.mark.parametrize("solver", ["auto", "proximal"])
@pytest.mark.parametrize(("factor", "shift"), [(1.05, 0), (0.95, 0), (1, 0.01)])
@pytest.mark.parametrize(("kind", "name"), GRADIENTS)
def test_a_wrong_gradient(kind, name, factor, shift, solver, spoil):
    spoil(kind, "gradient", lambda right, *arguments: factor * right(*arguments) + shift)
    assert_right_or_refused(name, solver=solver)


ENGINES = [
    *((Native, name, "auto") for name in ("lasso", "group", "logistic", "ball")),
    (Ranked, "slope", "auto"),
    (Chained, "fused", "auto"),
    (Accelerated, "largest", "auto"),
    (ProximalNewton, "median", "proximal"),
    (Conic, "ridge ball", "clarabel"),
]


@pytest.mark.parametrize("factor", [0.99, 1.01])
@pytest.mark.parametrize(("kind", "name", "solver"), ENGINES)
def test_another_engine_takes_over_from_a_wrong_one(kind, name, solver, factor, spoil):
    def wrong(solve, *arguments):
        point = solve(*arguments)
        return replace(point, coef=factor * point.coef)

    spoil(kind, "solve", wrong)
    model, y = CASES[name][:2]
    fit = model.fit(X, y, solver=solver)
    assert error_of(name, X, fit.coef, fit.intercept) < 2e-6
    assert "its point" in fit.attempts[0][1]
    assert fit.attempts[-1][1] == "certified"


WIDE = np.c_[X, simulated(N, 6000, seed=51)[0]] * np.r_[5, np.ones(P + 5999)]


@pytest.mark.parametrize("name", ["lasso", "logistic"])
@pytest.mark.parametrize("unnoticed", [False, True])
def test_a_screening_rule_that_keeps_out_a_needed_column(unnoticed, name, spoil):
    model, y = CASES[name][:2]
    assert model.fit(WIDE, y).coef[0]
    spoil(pricing, "choose", lambda right, *arguments: np.setdiff1d(right(*arguments), [0]))
    if unnoticed:
        spoil(pricing, "outsiders", lambda right, *arguments: 0 * right(*arguments))
    with pytest.raises(sp.NotCertifiedError):
        model.fit(WIDE, y)
