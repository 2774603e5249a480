"""Changes that cannot matter to a model leave its fits, paths and verdicts alone.

The right answers come from the unchanged, well-scaled model, written by hand in CVXPY.
"""

import cvxpy as cp
import numpy as np
import pytest
from helpers import simulated
from numpy.testing import assert_allclose
from oracles import assert_same_fitted, by_hand, half_mean_square, projection

import spreg as sp

LAM = sp.Param("lam")
STRENGTHS = [0.3, 0.1, 0.03]
own_l1 = sp.penalty(lambda b: cp.norm1(b))
either_l1 = pytest.mark.parametrize("l1", [sp.L1, own_l1], ids=["L1", "own-l1"])


def huber(r):
    return cp.huber(r, 0.7) / 2


def pinball(r):
    return cp.maximum(0.3 * r, -0.7 * r)


def mean(rows):
    return lambda r: cp.sum(rows(r)) / r.size


# A term, and the same loss by hand.
LOSSES = {
    "squared": (sp.SquaredLoss(), half_mean_square),
    "sqrt": (sp.SqrtLoss(), lambda r: cp.norm2(r) / np.sqrt(r.size)),
    "huber": (sp.HuberLoss(0.7), mean(huber)),
    "quantile": (sp.QuantileLoss(0.3), mean(pinball)),
    "own-huber": (sp.loss(huber)(), mean(huber)),
    "own-quantile": (sp.loss(pinball)(), mean(pinball)),
}
ROBUST = ["huber", "quantile", "own-huber", "own-quantile"]


def lasso_by_hand(X, y, loss, lam, penalised=None):
    return by_hand(X, y, LOSSES[loss][1], lambda b: lam * cp.norm1(b[:penalised]))


def assert_optimal(X, y, loss, lam, coef, intercept, penalised=None, scale=None):
    """An answer is as good as the hand-written one in the unchanged model, and close to it."""
    right, _, least = lasso_by_hand(X, y, loss, lam, penalised)
    value = LOSSES[loss][1](cp.Constant(y - intercept - X @ coef)).value
    value += lam * np.abs(coef[:penalised]).sum()
    assert value - least <= 1e-6 * (scale or least)
    assert_allclose(coef[:penalised], right[:penalised], atol=3e-3)


# An outlier moved further out


def with_outlier(distance):
    X, y = simulated(70, 12, seed=3)
    y[11] = distance
    return X, y


def assert_optimal_beside_an_outlier(fit, loss, lam, side):
    X, y = with_outlier(25 * side)
    coef, intercept, _ = lasso_by_hand(X, y, loss, lam)
    r = y - intercept - X @ coef
    assert side * r[11] > 5
    r[11] = 0
    rest = LOSSES[loss][1](cp.Constant(r)).value + lam * np.abs(coef).sum()
    assert_optimal(X, y, loss, lam, fit.coef, fit.intercept, scale=rest)


@pytest.mark.parametrize("distance", [1e6, -1e10])
@pytest.mark.parametrize("loss", ROBUST)
def test_a_fit_ignores_how_far_an_outlier_lies(loss, distance):
    fit = sp.Model(LOSSES[loss][0] + sp.L1(0.04)).fit(*with_outlier(distance))
    assert_optimal_beside_an_outlier(fit, loss, 0.04, np.sign(distance))


@pytest.mark.parametrize("loss", ROBUST)
def test_a_path_ignores_how_far_an_outlier_lies(loss):
    path = sp.Model(LOSSES[loss][0] + sp.L1(LAM)).path(*with_outlier(1e8), values=STRENGTHS)
    for i, lam in enumerate(STRENGTHS):
        assert_optimal_beside_an_outlier(path[i], loss, lam, 1)


@pytest.mark.parametrize("loss", ROBUST)
def test_a_verdict_ignores_how_far_an_outlier_lies(loss):
    model, data = sp.Model(LOSSES[loss][0] + sp.L1(0.04)), with_outlier(1e9)
    coef, intercept, _ = lasso_by_hand(*with_outlier(25), loss, 0.04)
    assert model.certify(*data, coef, intercept).ok
    for share in (0, 0.98):
        assert not model.certify(*data, share * coef, intercept).ok


def test_outliers_on_both_sides_do_not_hide_a_wrong_median():
    """Only the intercept is free, and the two outliers' pulls cancel."""
    X, y = simulated(41, 2, seed=4)
    y[:2] = 1e11, -1e11
    model = sp.Model(sp.QuantileLoss() + sp.L1(10.0))
    assert model.fit(X, y).intercept == pytest.approx(np.median(y), abs=1e-4)
    assert not model.certify(X, y, np.zeros(2), np.median(y) + 0.5).ok


# A multiple of an unpenalised column added to y

FIRST_NINE = list(range(9))
LAST = np.eye(10)[9]


@either_l1
@pytest.mark.parametrize("loss", ["squared", "sqrt", "huber", "quantile"])
def test_a_fit_ignores_an_unpenalised_signal(loss, l1):
    X, y = simulated(60, 10, seed=5)
    fit = sp.Model(LOSSES[loss][0] + l1(0.08, on=FIRST_NINE)).fit(X, y + 3e6 * X[:, 9])
    assert_optimal(X, y, loss, 0.08, fit.coef - 3e6 * LAST, fit.intercept, 9)


@either_l1
def test_a_path_and_its_grid_ignore_an_unpenalised_signal(l1):
    X, y = simulated(60, 10, seed=5)
    model = sp.Model(sp.SquaredLoss() + l1(LAM, on=FIRST_NINE))
    path = model.path(X, y + 3e6 * X[:, 9], n_values=4, min_ratio=0.02)
    left = y - projection(np.c_[np.ones(60), X[:, 9]], y)
    assert path.values[0] == pytest.approx(np.abs(X.T @ left).max() / 60, rel=1e-3)
    for i, lam in enumerate(path.values):
        assert_optimal(X, y, "squared", lam, path[i].coef - 3e6 * LAST, path[i].intercept, 9)


@either_l1
@pytest.mark.parametrize("loss", ["squared", "sqrt", "quantile"])
@pytest.mark.parametrize(("column", "level"), [(3e6, 0), (0, 3e6)], ids=["column", "intercept"])
def test_a_verdict_ignores_an_unpenalised_signal(loss, l1, column, level):
    X, y = simulated(60, 10, seed=5)
    model, moved = sp.Model(LOSSES[loss][0] + l1(0.08, on=FIRST_NINE)), y + column * X[:, 9] + level
    for lam in (0.08, 0.12):
        coef, intercept, _ = lasso_by_hand(X, y, loss, lam, 9)
        assert model.certify(X, moved, coef + column * LAST, intercept + level).ok == (lam == 0.08)


# Another basis for the unpenalised columns, or a signal in a penalty's null space


def in_two_bases(kind):
    """Six penalised columns and some others, well scaled and badly; y; and how they relate.

    The badly scaled design, with a column of ones last, is the other one's times the matrix.
    """
    X, y = simulated(90, 6, seed=6)
    rng = np.random.default_rng(7)
    if kind == "mixed":
        good = rng.standard_normal((90, 3))
        block = np.array([[1, 1, 1, 0], [0, 1e-4, 1e-4, 0], [0, 0, 1e-7, 0], [0, 0, 0, 1]])
        bad = good @ block[:3, :3]
    else:
        powers = np.arange(1, {"cubic": 4, "quartic": 5}[kind])
        year = rng.integers(1960, 2025, (90, 1)) * 1.0
        good, bad = ((year - 1992) / 32) ** powers, year**powers
        block, line = np.eye(len(powers) + 1), np.polynomial.Polynomial([1992, 32])
        for k in powers:
            block[-1, k - 1], block[:k, k - 1] = (line**k).coef[0], (line**k).coef[1:]
    matrix = np.eye(6 + len(block))
    matrix[6:, 6:] = block
    return np.c_[X, good], np.c_[X, bad], y + 4 * good[:, -1], matrix


BASES = ["cubic", "quartic", "mixed"]
FIRST_SIX = list(range(6))


def assert_optimal_in_the_good_basis(fit, kind, loss, lam):
    good, _, y, matrix = in_two_bases(kind)
    answer = matrix @ np.r_[fit.coef, fit.intercept]
    assert_optimal(good, y, loss, lam, answer[:-1], answer[-1], 6)


@either_l1
@pytest.mark.parametrize(
    ("kind", "loss"),
    [*((kind, "squared") for kind in BASES), ("quartic", "huber"), ("cubic", "quantile")],
)
def test_a_fit_ignores_the_basis_of_unpenalised_columns(kind, loss, l1):
    _, bad, y, _ = in_two_bases(kind)
    fit = sp.Model(LOSSES[loss][0] + l1(0.05, on=FIRST_SIX)).fit(bad, y)
    assert_optimal_in_the_good_basis(fit, kind, loss, 0.05)


@pytest.mark.parametrize("kind", BASES)
def test_a_path_ignores_the_basis_of_unpenalised_columns(kind):
    good, bad, y, _ = in_two_bases(kind)
    path = sp.Model(sp.SquaredLoss() + sp.L1(LAM, on=FIRST_SIX)).path(bad, y, n_values=4)
    left = y - projection(np.c_[np.ones(90), good[:, 6:]], y)
    assert path.values[0] == pytest.approx(np.abs(good.T @ left).max() / 90, rel=1e-3)
    for i, lam in enumerate(path.values):
        assert_optimal_in_the_good_basis(path[i], kind, "squared", lam)


@either_l1
@pytest.mark.parametrize("kind", BASES)
def test_a_verdict_ignores_the_basis_of_unpenalised_columns(kind, l1):
    """The wrong point leaves out the last column, whose own score there is all but zero."""
    good, bad, y, matrix = in_two_bases(kind)
    model = sp.Model(sp.SquaredLoss() + l1(0.05, on=FIRST_SIX))
    coef, intercept, least = lasso_by_hand(good, y, "squared", 0.05, 6)
    short, level, higher = lasso_by_hand(good[:, :-1], y, "squared", 0.05, 6)
    right, wrong = np.linalg.solve(matrix, np.c_[np.r_[coef, intercept], np.r_[short, 0, level]]).T
    assert higher > 1.001 * least
    assert model.certify(bad, y, right[:-1], right[-1]).ok
    assert not model.certify(bad, y, wrong[:-1], wrong[-1]).ok


def test_a_logistic_fit_ignores_the_basis_of_unpenalised_columns():
    good, bad, y, _ = in_two_bases("quartic")
    labels = 1.0 * (y + 2 * np.random.default_rng(8).logistic(size=90) > np.median(y))

    def loss(r):
        return cp.sum(cp.logistic(cp.multiply(1 - 2 * labels, labels - r))) / 90

    coef, _, least = by_hand(good, labels, loss, lambda b: 0.03 * cp.norm1(b[:6]))
    fit = sp.Model(sp.LogisticLoss() + sp.L1(0.03, on=FIRST_SIX)).fit(bad, labels)
    assert fit.objective == pytest.approx(least, rel=2e-6)
    assert_allclose(fit.coef[:6], coef[:6], atol=5e-3)


@pytest.mark.parametrize("own", [False, True], ids=["built-in", "own"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_trend_filter_ignores_a_polynomial_in_its_null_space(order, own):
    t, X, D = np.linspace(0, 1, 60), np.eye(60), np.diff(np.eye(60), order, axis=0)
    y = np.abs(3 * t - 1) + (t > 0.7) + 0.2 * np.random.default_rng(9).standard_normal(60)
    trend = 1e6 * (1 + t) ** (order - 1)
    penalty = sp.penalty(lambda b: cp.norm1(D @ b))(LAM) if own else sp.GeneralizedL1(LAM, D)
    model, options = sp.Model(sp.SquaredLoss() + penalty), {"fit_intercept": False}
    (other, _, _), (right, _, least) = (
        by_hand(X, y, half_mean_square, lambda b, lam=lam: lam * cp.norm1(D @ b), intercept=False)
        for lam in (0.03, 0.01)
    )
    path, bound = model.path(X, y + trend, [0.03, 0.01], **options), model.bind(lam=0.01)
    for fit in (bound.fit(X, y + trend, **options), path[1]):
        assert_same_fitted(fit.coef - trend, right, least)
    assert bound.certify(X, y + trend, right + trend, **options).ok
    assert not bound.certify(X, y + trend, other + trend, **options).ok


# Other units for a column in a constraint

ROW = np.array([1.0, -1.0, 0.0, 0.0])
# In each, b1 is held at 0 by its bound, so b0 <= 0, whatever the units of the two columns.
CHAINS = {
    "inequality": [sp.LinearIneq([ROW], 0), sp.Box(None, 0, on=[1])],
    "equality": [sp.LinearEq([ROW], 0), sp.Box(0, 0, on=[1])],
    "own": [sp.constraint(lambda b: [b[0] <= b[1], b[1] <= 0])()],
}
UNITS = [[1e7, 1e-3, 1, 1], [1, 1e-9, 1, 1], [1e10, 1, 1e-4, 1]]


def chained():
    """Standardised columns, and a response that pulls b0 and b1 above zero."""
    X, y = simulated(80, 4, seed=10)
    return (X - X.mean(0)) / X.std(0) * [1, -1, 1, 1], y


def chain_by_hand(lam):
    return by_hand(
        *chained(), half_mean_square, lambda b: lam * cp.norm1(b), lambda b: [b[:2] <= 0]
    )


@pytest.mark.parametrize("units", UNITS, ids=str)
@pytest.mark.parametrize("chain", CHAINS)
def test_fits_and_paths_ignore_the_units_in_a_constraint(chain, units):
    (X, y), model = chained(), sp.Model(sp.SquaredLoss() + sp.L1(LAM), CHAINS[chain])
    path = model.path(X * units, y, [0.3, 0.05], standardize=True)
    weighted = sp.Model(sp.SquaredLoss() + sp.L1(0.05, units), CHAINS[chain])
    right, _, least = chain_by_hand(0.05)
    standardised = model.bind(lam=0.05).fit(X * units, y, standardize=True)
    for fit in (path[1], standardised, weighted.fit(X * units, y)):
        assert_same_fitted(X @ (fit.coef * units), X @ right, least)
        assert (fit.coef * units)[:2].max() <= 1e-6


@pytest.mark.parametrize("units", UNITS, ids=str)
@pytest.mark.parametrize("chain", CHAINS)
def test_a_verdict_ignores_the_units_in_a_constraint(chain, units):
    (X, y), model = chained(), sp.Model(sp.SquaredLoss() + sp.L1(0.05), CHAINS[chain])
    right, intercept, _ = chain_by_hand(0.05)
    assert_allclose(right[:2], 0, atol=1e-7)
    right[:2] = 0
    # The optimum if the row that ties b0 to b1 is forgotten.
    wrong, level, _ = by_hand(
        X, y, half_mean_square, lambda b: 0.05 * cp.norm1(b), lambda b: [b[1] <= 0]
    )
    wrong[1] = 0
    assert model.certify(X * units, y, right / units, intercept, standardize=True).ok
    assert not model.certify(X * units, y, wrong / units, level, standardize=True).ok


# A built-in term written as an expression

PAIRS = np.arange(8) // 2
# A built-in penalty, and its expression at strength 1.
PENALTIES = {
    "l1": (sp.L1(LAM), lambda b: cp.norm1(b)),
    "ridge": (sp.Ridge(LAM), lambda b: cp.sum_squares(b) / 2),
    "fused": (sp.Fused(LAM), lambda b: cp.norm1(cp.diff(b))),
    "group": (
        sp.Group(LAM, PAIRS),
        lambda b: np.sqrt(2) * sum(cp.norm2(b[j : j + 2]) for j in range(0, 8, 2)),
    ),
}


@pytest.mark.parametrize("noise", [0.5, 1e-3])
@pytest.mark.parametrize("name", PENALTIES)
def test_a_penalty_written_out_has_the_same_fits_and_verdicts(name, noise):
    """With little noise the objective is small, which would expose a looser floor."""
    rng, (built_in, expression) = np.random.default_rng(11), PENALTIES[name]
    X = rng.standard_normal((50, 8))
    y, lam = X[:, :2] @ [2, -1] + noise * rng.standard_normal(50), noise / 10

    def reference(strength):
        # Divided by lam, so that the solver's absolute tolerance is a relative one.
        return by_hand(
            X, y, lambda r: half_mean_square(r) / lam, lambda b: strength * expression(b)
        )

    coef, intercept, least = reference(1.0)
    # Wrong by a hundred times the tolerance, through the intercept alone.
    off = np.sqrt(2e-4 * least * lam)
    # A conic solver's coefficients are too rough to serve as the right point.
    right = sp.Model(sp.SquaredLoss() + built_in).bind(lam=lam).fit(X, y, tol=1e-8)
    assert_same_fitted(right.predict(X), intercept + X @ coef, least * lam)
    for penalty in (built_in, sp.penalty(expression)(LAM)):
        model = sp.Model(sp.SquaredLoss() + penalty)
        bound = model.bind(lam=lam)
        for fit in (bound.fit(X, y), model.path(X, y, [3 * lam, lam])[1]):
            assert fit.certificate.kind == "gap"
            assert_same_fitted(fit.predict(X), intercept + X @ coef, least * lam)
        assert bound.certify(X, y, right.coef, right.intercept).ok
        assert not bound.certify(X, y, right.coef, right.intercept + off).ok


@pytest.mark.parametrize(
    ("built_in", "written"),
    [
        (sp.NonNegative(), lambda b: [b >= 0]),
        (sp.L1Ball(2.0), lambda b: [cp.norm1(b) <= 2]),
        (sp.LinearEq(np.ones((1, 8)), 0), lambda b: [cp.sum(b) == 0]),
    ],
    ids=["non-negative", "ball", "zero-sum"],
)
def test_a_constraint_written_out_has_the_same_fits_and_verdicts(built_in, written):
    X, y = simulated(50, 8, seed=12)
    coef, intercept, least = by_hand(X, y, half_mean_square, constraints=written)
    free, level, _ = by_hand(X, y, half_mean_square)
    for constraint in (built_in, sp.constraint(written)()):
        model = sp.Model(sp.SquaredLoss(), [constraint])
        fit = model.fit(X, y)
        assert fit.certificate.kind == "gap"
        assert_same_fitted(fit.predict(X), intercept + X @ coef, least)
        assert model.certify(X, y, coef, intercept).ok
        assert not model.certify(X, y, 0.99 * coef, intercept).ok
        assert not model.certify(X, y, free, level).ok
