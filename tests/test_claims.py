"""What spreg claims (optimal, infeasible, unbounded, convex) is so, on numerically hard inputs."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from helpers import simulated
from numpy.testing import assert_allclose
from oracles import assert_same_fitted, by_hand, half_mean_square, projection
from scipy import sparse
from scipy.optimize import linprog, lsq_linear
from sklearn.linear_model import LogisticRegression

import spreg as sp

LEAST_SQUARES = sp.Model(sp.SquaredLoss())


# Least squares


def ill_conditioned(form, condition):
    """A design, and a response that has a share in its weakest direction."""
    rng = np.random.default_rng(20)
    n, p = {"small": (50, 6), "tall": (20_000, 12), "sparse": (400, 10)}[form]
    if form == "sparse":
        X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.15)
        signal = X.sum(axis=1)
        X[:, -1] = X[:, 0] + 2 / condition * X[:, -1]
    else:
        U, V = (np.linalg.qr(rng.standard_normal((rows, p)))[0] for rows in (n, p))
        X, signal = U * np.geomspace(1, 1 / condition, p) @ V.T, np.sqrt(n) * U.sum(axis=1)
    return X * np.geomspace(1e-2, 1e3, p), 1 + signal + rng.standard_normal(n)


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6, 1e8, 1e10])
@pytest.mark.parametrize("form", ["small", "tall", "sparse"])
def test_least_squares_agrees_with_lstsq(form, condition):
    X, y = ill_conditioned(form, condition)
    W, given = np.c_[np.ones(len(y)), X], sparse.csr_array(X) if form == "sparse" else X
    fit, right = LEAST_SQUARES.fit(given, y), projection(W, y)
    assert fit.certificate.kind == "gap"
    assert_same_fitted(fit.intercept + X @ fit.coef, right, np.mean((y - right) ** 2) / 2)


@pytest.mark.parametrize("condition", [1e4, 1e7, 1e10])
@pytest.mark.parametrize("form", ["small", "tall", "sparse"])
def test_least_squares_without_its_weakest_direction_is_refused(form, condition):
    X, y = ill_conditioned(form, condition)
    lengths = np.linalg.norm(X - X.mean(axis=0), axis=0)
    U, s, Vt = np.linalg.svd((X - X.mean(axis=0)) / lengths, full_matrices=False)
    coef = Vt[:-1].T @ (U[:, :-1].T @ y / s[:-1]) / lengths
    assert (U[:, -1] @ y) ** 2 > 0.01 * len(y)
    given = sparse.csr_array(X) if form == "sparse" else X
    assert not LEAST_SQUARES.certify(given, y, coef, np.mean(y - X @ coef)).ok


@pytest.mark.parametrize("shift", [273.15, 1e4, 1e7])
@pytest.mark.parametrize("n", [50, 30_000])
@pytest.mark.parametrize("penalised", [False, True], ids=["plain", "lasso"])
def test_a_column_that_repeats_another_on_a_shifted_scale_adds_nothing(penalised, n, shift):
    """The two differ by the rounding of the shift, which enormous coefficients could fit."""
    X, y = simulated(n, 3, seed=34)
    model = sp.Model(sp.SquaredLoss() + sp.L1(0.1, on=[1, 2])) if penalised else LEAST_SQUARES
    right, fit = model.fit(X, y).coef, model.fit(np.c_[X, 1.8 * X[:, 0] + shift], y).coef
    assert np.abs(fit).max() < 10
    assert_allclose(np.r_[fit[0] + 1.8 * fit[3], fit[1:3]], right, atol=1e-6)


def test_a_tiny_huber_threshold_beside_an_exact_fit():
    """The outlier's slope is delta, and moves the other rows' residuals by as much in all."""
    x = np.arange(30.0) - 14.5
    y = 0.2 * x + 6 * (x == 0.5)
    fit = sp.Model(sp.HuberLoss(0.01)).fit(x[:, None], y)
    W = np.c_[np.ones(30), x]
    rest = W[x != 0.5]
    right = np.array([0, 0.2]) + np.linalg.solve(rest.T @ rest, 0.01 * W[x == 0.5][0])
    assert_allclose([fit.intercept, *fit.coef], right, atol=1e-10)


@pytest.mark.parametrize("noise", [1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize("penalised", [False, True], ids=["plain", "lasso"])
def test_tall_data_with_a_nearly_perfect_fit(penalised, noise):
    """Sums of squares alone would lose such residuals. All signs are known, so the Lasso is too."""
    rng, n = np.random.default_rng(21), 20_000
    X, truth = rng.standard_normal((n, 12)), np.linspace(1, 3, 12)
    y, lam = X @ truth + noise * rng.standard_normal(n), penalised * noise**2
    right = np.linalg.lstsq(X, y, rcond=None)[0] - lam * np.linalg.solve(X.T @ X / n, np.ones(12))
    least = np.mean((y - X @ right) ** 2) / 2 + lam * right.sum()
    model = sp.Model(sp.SquaredLoss() + sp.L1(lam)) if penalised else LEAST_SQUARES
    fit = model.fit(X, y, fit_intercept=False)
    assert_same_fitted(X @ fit.coef, X @ right, least)
    assert fit.objective == pytest.approx(least, rel=1e-6, abs=0)
    assert not model.certify(X, y, right + noise, fit_intercept=False).ok


# Infeasibility and separation

UNITS = [[1, 1, 1, 1], [1, 1e-9, 1, 1], [1e8, 1, 1e-8, 1], [1e-11, 1e-11, 1, 1e4]]
SUMS_TO_TWO = {
    "built-in": sp.LinearEq(np.ones((1, 4)), 2),
    "at-least": sp.LinearIneq(-np.ones((1, 4)), -2),
    "own": sp.constraint(lambda b: cp.sum(b) == 2)(),
}


@pytest.mark.parametrize("units", UNITS, ids=str)
@pytest.mark.parametrize("total", SUMS_TO_TWO)
def test_infeasibility_is_found_in_any_units(total, units):
    """Four coefficients of at most 0.45 cannot sum to 2, but those of at most 0.55 can."""
    X, y = simulated(60, 4, seed=22)
    tight, loose = (
        sp.Model(sp.SquaredLoss(), [SUMS_TO_TWO[total], sp.Box(0, most)]) for most in (0.45, 0.55)
    )
    with pytest.raises(sp.InfeasibleError):
        tight.fit(X * units, y)
    assert not tight.certify(X * units, y, [0.45, 0.45, 0.45, 0.45]).ok
    coef = loose.fit(X * units, y).coef
    assert coef.sum() >= 2 - 1e-6
    assert coef.max() <= 0.55 + 1e-6


def overlapping_classes():
    X, score = simulated(120, 3, seed=23)
    return X, 1.0 * (score + 2 * np.random.default_rng(24).logistic(size=120) > 0)


@pytest.mark.parametrize("far", [1e5, 1e8, 1e11, 1e12])
@pytest.mark.parametrize("columns", [[0], [0, 2]], ids=str)
def test_a_far_row_on_its_own_side_is_not_separation(columns, far):
    """Its loss is zero at the other rows' optimum, so that is the optimum."""
    X, y = overlapping_classes()
    right = LogisticRegression(C=np.inf, tol=1e-10, solver="newton-cholesky").fit(X, y)
    row = np.zeros(3)
    row[columns] = far
    fit = sp.Model(sp.LogisticLoss()).fit(np.vstack([X, row]), np.r_[y, 1])
    assert_allclose(fit.coef, right.coef_[0], atol=5e-3)


@pytest.mark.parametrize("far", [1e6, 1e9, 1e12])
def test_a_far_row_beside_a_penalty_only_adds_to_the_number_of_rows(far):
    X, y = overlapping_classes()
    right = sp.Model(sp.LogisticLoss() + sp.L1(0.01 * 121 / 120)).fit(X, y)
    fit = sp.Model(sp.LogisticLoss() + sp.L1(0.01)).fit(np.vstack([X, [far, 0, 0]]), np.r_[y, 1])
    assert_allclose(fit.coef, right.coef, atol=1e-5)


@pytest.mark.parametrize("far", [1e14, -3.4e38])
def test_a_value_that_takes_the_digits_of_its_column_is_refused(far):
    X, y = overlapping_classes()
    X[0, 1], model = far, sp.Model(sp.LogisticLoss())
    with pytest.raises(ValueError, match=r"'x1'.*missing value"):
        model.fit(X, y)
    with pytest.raises(ValueError, match=r"'x1'.*missing value"):
        model.certify(X, y, np.zeros(3))


def test_a_far_row_with_no_count_is_not_separation():
    X, score = simulated(100, 2, seed=25)
    y = np.random.default_rng(26).poisson(np.exp(score / 3)) * 1.0

    def loss(r):
        return cp.sum(cp.exp(y - r) - cp.multiply(y, y - r)) / 100

    fit = sp.Model(sp.PoissonLoss()).fit(np.vstack([X, [-1e10, 0]]), np.r_[y, 0])
    assert_allclose(fit.coef, by_hand(X, y, loss)[0], atol=3e-3)


@pytest.mark.parametrize("far", [1, 1e10])
@pytest.mark.parametrize("complete", [True, False], ids=["complete", "one-indicator"])
def test_a_far_row_does_not_hide_separation(complete, far):
    X, y = overlapping_classes()
    if complete:
        y = 1.0 * (X[:, 0] > X[:, 1])
    else:
        X[:, 2] = y * (np.arange(120) < 12)
    with pytest.raises(sp.UnboundedError):
        sp.Model(sp.LogisticLoss()).fit(np.vstack([X, [far, 0, 0]]), np.r_[y, 1])


@pytest.mark.parametrize(
    ("written", "escapes"),
    [(lambda b: b[0] + b[1] == 0, True), (lambda b: b[0] >= 0, True), (lambda b: b[1] >= 0, False)],
)
def test_separation_under_a_users_linear_constraint(written, escapes):
    X = overlapping_classes()[0]
    model, y = sp.Model(sp.LogisticLoss(), [sp.constraint(written)()]), X[:, 0] > X[:, 1]
    if escapes:
        with pytest.raises(sp.UnboundedError):
            model.fit(X, y)
    else:
        assert model.fit(X, y).coef[1] == 0


@pytest.mark.parametrize(
    ("written", "escapes"),
    [
        (lambda y, eta: cp.logistic(-cp.multiply(2 * y - 1, eta)), True),
        (lambda y, eta: cp.logistic(eta) - cp.multiply(y, eta), True),
        (lambda y, eta: cp.exp(-cp.multiply(2 * y - 1, eta)), True),
        (lambda y, eta: cp.pos(1 - cp.multiply(2 * y - 1, eta)), False),
    ],
    ids=["logistic", "logistic-by-label", "exponential", "hinge"],
)
def test_separation_under_a_users_loss(written, escapes):
    X = overlapping_classes()[0]
    model, y = sp.Model(sp.loss(written)()), 1.0 * (X[:, 0] > X[:, 1])
    if escapes:
        with pytest.raises(sp.UnboundedError):
            model.fit(X, y)
    else:
        assert model.fit(X, y).objective < 1e-9


# Uniqueness


@pytest.mark.parametrize(
    "objective",
    [
        sp.SquaredLoss(),
        sp.HuberLoss(1) + sp.L1(0.1, on=[1, 2]),
        sp.QuantileLoss(0.3) + sp.L1(0.01, on=[1, 2]),
        sp.SquaredLoss() + sp.SCAD(0.1, on=[1, 2]),
    ],
    ids=["plain", "huber", "quantile", "scad"],
)
@pytest.mark.parametrize("dependent", [False, True])
def test_uniqueness_does_not_depend_on_the_basis_or_the_units(objective, dependent):
    X, y = simulated(201, 4, seed=35)
    powers = np.linspace(1970, 2020, 201)[:, None] ** np.arange(1, 5)
    X = np.column_stack([X * [1e-9, 1, 1, 1e9], powers, *[powers[:, :2].sum(axis=1)] * dependent])
    fit = sp.Model(objective).fit(X, y)
    strict = fit.unique if fit.certificate.kind == "gap" else fit.certificate.local_minimum
    assert strict is not dependent


# Users' terms


def quadratic(least):
    """b'Sb / 2, declared convex whatever the least eigenvalue of S."""
    Q = np.linalg.qr(np.random.default_rng(27).standard_normal((15, 15)))[0]
    S = Q * np.r_[least, np.linspace(1, 4, 14)] @ Q.T
    S = (S + S.T) / 2
    return S, sp.penalty(lambda b: cp.quad_form(b, cp.psd_wrap(S)) / 2)(1.0)


@pytest.mark.parametrize("least", [-0.5, -1e-3])
def test_an_indefinite_form_is_refused_although_declared_convex(least):
    """Random points would not show it: one eigenvalue in fifteen is negative."""
    (X, y), term = simulated(10, 15, seed=28), quadratic(least)[1]
    reason = "(?i)convex|definite|eigenvalue"
    with pytest.raises((AssertionError, ValueError), match=reason):
        sp.testing.check_term(term, columns=15)
    with pytest.raises(ValueError, match=reason):
        sp.Model(sp.SquaredLoss() + term, [sp.Box(-5, 5)]).fit(X, y)


def test_a_singular_form_is_accepted():
    (X, y), (S, term) = simulated(10, 15, seed=28), quadratic(0.0)
    assert sp.testing.check_term(term, columns=15).checked
    fit = sp.Model(sp.SquaredLoss() + term).fit(X, y, fit_intercept=False)
    right = np.linalg.solve(X.T @ X / 10 + S, X.T @ y / 10)
    assert_same_fitted(X @ fit.coef, X @ right, fit.objective)


LOWER = np.array([-np.inf, -0.5, -np.inf, 0.2, -np.inf])
UPPER = np.array([1.0, np.inf, np.inf, 0.4, np.inf])


@pytest.mark.parametrize(
    ("written", "lower", "upper"),
    [
        (lambda b: b >= LOWER, LOWER, np.inf),
        (lambda b: [b >= LOWER, b <= UPPER], LOWER, UPPER),
        (lambda b: cp.abs(b) <= UPPER, -UPPER, UPPER),
        (lambda b: [cp.norm2(b) <= np.inf, b <= 0.5], -np.inf, 0.5),
    ],
    ids=["lower", "both", "absolute", "radius"],
)
def test_infinite_bounds_in_a_users_constraint(written, lower, upper):
    X, y = simulated(40, 5, seed=29)
    model = sp.Model(sp.SquaredLoss(), [sp.constraint(written)()])
    right = lsq_linear(X, y, (lower, upper), method="bvls")
    assert_same_fitted(X @ model.fit(X, y, fit_intercept=False).coef, X @ right.x, right.cost / 40)
    assert model.certify(X, y, right.x, fit_intercept=False).ok
    free = np.linalg.lstsq(X, y, rcond=None)[0]
    assert not model.certify(X, y, free, fit_intercept=False).ok


def as_matrix(b):
    return cp.reshape(b, (2, b.size // 2), order="C")


def power(x, p):
    """By power cones, where CVXPY offers them."""
    try:
        return cp.power(x, p, approx=False)
    except TypeError:
        return cp.power(x, p)


# All are non-negative, so that the objective is at least any scale that a gap is divided by.
PENALTIES = {
    "linear": lambda b: cp.sum_largest(cp.abs(b), 2),
    "second-order": lambda b: cp.norm2(b[:4]) + cp.norm2(b[2:]),
    "exponential": lambda b: cp.log_sum_exp(cp.hstack([b, -b])),
    "power": lambda b: cp.sum(power(cp.abs(b), 1.3)),
    "semidefinite": lambda b: cp.normNuc(as_matrix(b)),
}
# All admit zero.
CONSTRAINTS = {
    "linear": lambda b: [cp.diff(b) <= 0.5, cp.sum(b) == 0],
    "second-order": lambda b: [cp.norm2(b[1:]) <= 0.5 + 0.2 * b[0]],
    "exponential": lambda b: [cp.log_sum_exp(b) <= 2],
    "power": lambda b: [cp.sum(power(cp.abs(b), 2.5)) <= 2],
    "semidefinite": lambda b: [cp.bmat([[1 - b[0], b[1]], [b[1], 1 - b[2]]]) >> 0],
}
LOSSES = {
    "linear": lambda r: cp.pos(cp.abs(r) - 0.2),
    "second-order": lambda r: cp.square(cp.pos(r)) + 0.3 * cp.square(cp.neg(r)),
    "exponential": lambda r: cp.logistic(r) + cp.logistic(-r),
    "power": lambda r: power(cp.abs(r), 1.3),
    "semidefinite": lambda r: cp.sigma_max(as_matrix(r)) / 4,
}


def conic_model(role, cone):
    """A model, with its loss, penalty and constraints as functions for CVXPY."""
    loss, penalty, constraints = half_mean_square, lambda b: 0.1 * cp.norm1(b), lambda b: []
    if role == "penalty":
        model = sp.Model(sp.SquaredLoss() + sp.penalty(PENALTIES[cone])(0.2))
        return model, loss, lambda b: 0.2 * PENALTIES[cone](b), constraints
    if role == "constraint":
        model = sp.Model(sp.SquaredLoss() + sp.L1(0.1), [sp.constraint(CONSTRAINTS[cone])()])
        return model, loss, penalty, CONSTRAINTS[cone]
    model = sp.Model(sp.loss(LOSSES[cone])() + sp.L1(0.1))
    return model, lambda r: cp.mean(LOSSES[cone](r)), penalty, constraints


@pytest.mark.parametrize("cone", PENALTIES)
@pytest.mark.parametrize("role", ["penalty", "constraint", "loss"])
def test_users_terms_have_a_true_duality_gap(role, cone):
    (X, y), (model, loss, penalty, constraints) = simulated(24, 6, seed=30), conic_model(role, cone)
    right, level, least = by_hand(X, y, loss, penalty, constraints)

    def objective(coef, intercept):
        return (loss(cp.Constant(y - intercept - X @ coef)) + penalty(cp.Constant(coef))).value

    fit = model.fit(X, y)
    assert fit.certificate.kind == "gap"
    assert objective(fit.coef, fit.intercept) == pytest.approx(least, rel=1e-6)
    # Towards a feasible point, since an infeasible one has no excess to bound.
    rng = np.random.default_rng(31)
    for step in (1e-5, 1e-3, 3e-2, 1.0):
        target = (role != "constraint") * rng.standard_normal(6)
        coef, intercept = right + step * (target - right), level + step * rng.standard_normal()
        certificate, value = model.certify(X, y, coef, intercept), objective(coef, intercept)
        assert certificate.kind == "gap"
        # The reference is good to 1e-8.
        assert certificate.gap * value >= value - least - 1e-8
        assert not (certificate.ok and value - least > 2e-6 * least)


# Sparse data


def fit_and_peak(model, X, y, **options):
    """A fit, and the most bytes that Python and NumPy held for it at once."""
    tracemalloc.start()
    try:
        return model.fit(X, y, **options), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def trend_filter(n):
    t, identity = np.linspace(0, 1, n), sparse.eye_array(n, format="csr")
    y = np.abs(np.sin(7 * t)) + 0.2 * np.random.default_rng(32).standard_normal(n)
    D = identity[2:] - 2 * identity[1:-1] + identity[:-2]
    return sp.Model(sp.SquaredLoss() + sp.GeneralizedL1(10 / n, D)), identity, y, D


def test_a_long_trend_filter_stays_sparse():
    """One dense square matrix would take 800 MB."""
    # A small fit first, so that imports and compilation are not counted.
    model, X, y, _ = trend_filter(200)
    model.fit(X, y, fit_intercept=False)
    model, X, y, D = trend_filter(10_000)
    fit, peak = fit_and_peak(model, X, y, fit_intercept=False)
    right, _, least = by_hand(
        X, y, lambda r: cp.sum_squares(r) / 2, lambda b: 10 * cp.norm1(D @ b), intercept=False
    )
    assert peak < 80e6
    assert_same_fitted(fit.coef, right, least / 10_000)


def two_factors(n, levels):
    rng = np.random.default_rng(33)
    identity = sparse.eye_array(levels, format="csr")
    X = sparse.hstack([identity[rng.integers(levels, size=n)] for _ in range(2)], format="csr")
    effects = 3 * rng.standard_normal(2 * levels) * (rng.random(2 * levels) < 0.5)
    return sp.Model(sp.QuantileLoss() + sp.L1(0.7 / n)), X, X @ effects + rng.standard_t(3, n)


def test_a_median_lasso_on_indicators_stays_sparse():
    """The dense design would take 192 MB, and more than half of its columns are selected."""
    model, X, y = two_factors(200, 20)
    model.fit(X, y)
    model, X, y = two_factors(8_000, 1_500)
    fit, peak = fit_and_peak(model, X, y)
    # The dual: the most y'u with |u| <= 1/2, |X'u| <= n lam and a sum of zero.
    scores, ones = sparse.vstack([X.T, -X.T]), np.ones((1, 8_000))
    dual = linprog(-y, scores, np.full(6_000, 0.7), ones, [0], (-0.5, 0.5), method="highs-ipm")
    value = np.abs(y - fit.intercept - X @ fit.coef).sum() / 2 + 0.7 * np.abs(fit.coef).sum()
    assert peak < 48e6
    assert value == pytest.approx(-dual.fun, rel=1e-6)
