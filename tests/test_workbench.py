"""A user's own terms inherit everything, and their mistakes never pass. Public API only."""

import pickle
import re
import subprocess
import sys
import textwrap

import cvxpy as cp
import numpy as np
import pytest
from helpers import simulated, tall, wide
from matplotlib.mathtext import MathTextParser
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, KFold

import spreg as sp

LAM, SQUARED = sp.Param("lam"), sp.SquaredLoss()


def reverse_huber(b, delta=1.0):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - delta)) / (2 * delta)


def soft(v, step):
    return np.sign(v) * np.maximum(np.abs(v) - step, 0)


def reverse_huber_prox(v, step, delta=1.0):
    return np.where(np.abs(v) <= step + delta, soft(v, step), v / (1 + step / delta))


def reverse_huber_conjugate(s, delta=1.0):
    return delta / 2 * np.maximum(s**2 - 1, 0).sum()


berhu = sp.penalty(reverse_huber)
quick_berhu = sp.penalty(reverse_huber, prox=reverse_huber_prox, conjugate=reverse_huber_conjugate)


def by_hand(X, y, penalty=lambda b: 0, constraints=lambda b: [], loss=lambda r: cp.square(r) / 2):
    """The coefficients and the objective, from CVXPY alone."""
    b, intercept = cp.Variable(X.shape[1]), cp.Variable()
    objective = cp.sum(loss(y - intercept - X @ b)) / len(y) + penalty(b)
    problem = cp.Problem(cp.Minimize(objective), constraints(b))
    problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return b.value, problem.value


def scores(fit, X, y):
    return X.T @ (y - fit.predict(X)) / len(y)


@pytest.mark.parametrize("make", [berhu, quick_berhu])
def test_a_penalty_gets_exact_zeros_a_certificate_and_a_dual(make):
    X, y = wide()
    penalty = make(0.2, delta=0.5)
    fit = sp.Model(SQUARED + penalty).fit(X, y)
    coef, objective = by_hand(X, y, lambda b: 0.2 * reverse_huber(b, 0.5))
    assert fit.certificate.ok
    assert fit.certificate.kind == "gap"
    assert fit.objective == pytest.approx(objective, rel=1e-7)
    np.testing.assert_allclose(fit.coef, coef, atol=1e-5)
    np.testing.assert_array_equal(fit.support, np.flatnonzero(np.abs(coef) > 1e-6))
    np.testing.assert_allclose(fit.dual(penalty), scores(fit, X, y), atol=1e-5)
    assert not fit.model.certify(X, y, 1.01 * fit.coef).ok


@pytest.mark.parametrize("make", [berhu, quick_berhu])
def test_a_path_starts_at_lam_max_and_agrees_with_cvxpy(make):
    X, y = wide()
    path = sp.Model(SQUARED + make(LAM)).path(X, y, n_values=5, min_ratio=0.05)
    assert path.values[0] == pytest.approx(np.abs(X.T @ (y - y.mean())).max() / len(y), rel=1e-5)
    assert path.nonzeros[0] == 0 < path.nonzeros[1]
    assert all(certificate.ok for certificate in path.certificates)
    coef, _ = by_hand(X, y, lambda b: path.values[-1] * reverse_huber(b))
    np.testing.assert_allclose(path[-1].coef, coef, atol=1e-4)


def test_a_penalty_with_no_lam_max_gets_a_grid_from_nearly_zero_to_nearly_unpenalised():
    X, y = tall()
    path = sp.Model(SQUARED + sp.penalty(cp.sum_squares)(LAM)).path(X, y, n_values=6)
    shares = np.linalg.norm(path.coefs.toarray(), axis=1) / np.linalg.norm(by_hand(X, y)[0])
    assert shares[0] < 0.05
    assert shares[-1] > 0.95
    assert (np.diff(shares) > 0).all()


@sp.penalty
def bare_l1(b):
    return cp.sum(cp.abs(b))


def test_cross_validation_agrees_with_scikit_learn():
    X, y = simulated(40, 15)
    values, folds = [0.8, 0.2, 0.05, 0.01], KFold(4)
    tuned = sp.tune(sp.Model(SQUARED + bare_l1(LAM)), X, y, values=values, cv=folds)
    options = {"cv": folds, "scoring": "neg_mean_squared_error"}
    search = GridSearchCV(Lasso(tol=1e-12), {"alpha": values}, **options).fit(X, y)
    np.testing.assert_allclose(tuned.table["score"], -search.cv_results_["mean_test_score"], 1e-4)
    assert tuned.best["lam"] == search.best_params_["alpha"]
    assert tuned.fit.certificate.ok


def test_stability_selection_finds_the_signal():
    X, y = simulated(60, 20)
    found, built_in = (
        sp.stability(sp.Model(SQUARED + make(LAM)), X, y, [0.6, 0.3], n_subsamples=8)
        for make in (bare_l1, sp.L1)
    )
    np.testing.assert_array_equal(found.frequency, built_in.frequency)
    assert list(np.flatnonzero(np.asarray(found.frequency) > 0.8)) == [0, 1, 2]


def test_the_constrained_twin_has_the_same_fit_and_lam_as_its_multiplier():
    X, y = simulated(40, 15)
    result = sp.equivalence(sp.Model(SQUARED + berhu(0.2)), X, y)
    coef, _ = by_hand(X, y, lambda b: 0.2 * reverse_huber(b))
    twin = result.twin.fit(X, y)
    assert result.ok
    assert result.radius == pytest.approx(reverse_huber(coef).value, rel=1e-5)
    np.testing.assert_allclose(twin.coef, coef, atol=1e-4)
    assert twin.dual(result.twin.constraints[0]) == pytest.approx(0.2, rel=1e-3)


def test_the_estimator_clones_and_searches():
    X, y = simulated(40, 15)
    estimator = clone(sp.Regressor(sp.Model(SQUARED + bare_l1(LAM))))
    search = GridSearchCV(estimator, {"lam": [1.0, 0.05]}, cv=2).fit(X, y)
    assert search.best_params_ == {"lam": 0.05}
    expected = Lasso(0.05, tol=1e-12).fit(X, y).predict(X)
    np.testing.assert_allclose(search.predict(X), expected, atol=1e-4)


@sp.constraint
def rising(b, top=1.0):
    return [cp.diff(b) >= 0, b <= top]


@sp.loss
def insensitive(r, width=0.1):
    return cp.square(cp.pos(cp.abs(r) - width))


@sp.concave_penalty
def log_sum(t, eps=0.5):
    return eps * np.log1p(t / eps), eps / (eps + t)


class Berhu(sp.Penalty):
    def __init__(self, lam):
        self.lam = lam

    def expression(self, b):
        return self.lam * reverse_huber(b)


class ProxBerhu(Berhu):
    def prox(self, v, step):
        return reverse_huber_prox(v, step * self.lam)


class Rising(sp.Constraint):
    def expression(self, b):
        return [cp.diff(b) >= 0, b <= 1]


class Insensitive(sp.Loss):
    residual_based = True

    def expression(self, y, eta):
        return cp.square(cp.pos(cp.abs(y - eta) - 0.1))


class SmoothInsensitive(Insensitive):
    def gradient(self, y, eta):
        return 2 * soft(eta - y, 0.1)


class LogSum(sp.ConcavePenalty):
    def __init__(self, lam):
        self.lam = lam

    def value(self, t):
        return self.lam * 0.5 * np.log1p(2 * t)

    def derivative(self, t):
        return self.lam / (1 + 2 * t)


@pytest.mark.parametrize("kind", [Berhu, ProxBerhu])
def test_a_penalty_by_subclass_follows_a_path(kind):
    X, y = simulated(40, 15)
    path = sp.Model(SQUARED + kind(LAM)).path(X, y, n_values=4, min_ratio=0.05)
    for value, fit in zip(path.values[1:], list(path)[1:], strict=True):
        coef, _ = by_hand(X, y, lambda b, value=value: value * reverse_huber(b))
        np.testing.assert_allclose(fit.coef, coef, atol=1e-4)


@pytest.mark.parametrize("constraint", [rising(), Rising()], ids=repr)
def test_a_constraint_binds_and_is_judged(constraint):
    X, y = tall()
    model = sp.Model(SQUARED + sp.L1(0.05), [constraint])
    coef, _ = by_hand(X, y, lambda b: 0.05 * cp.norm1(b), lambda b: [cp.diff(b) >= 0, b <= 1])
    np.testing.assert_allclose(model.fit(X, y).coef, coef, atol=1e-5)
    unconstrained = model.certify(X, y, Lasso(0.05, tol=1e-12).fit(X, y).coef_)
    assert not unconstrained.ok
    assert unconstrained.feasibility > 0.1


@pytest.mark.parametrize("loss", [insensitive(), Insensitive(), SmoothInsensitive()], ids=repr)
def test_a_loss_gets_exact_zeros(loss):
    X, y = wide()
    fit = sp.Model(loss + sp.L1(0.4)).fit(X, y)
    coef, objective = by_hand(
        X, y, lambda b: 0.4 * cp.norm1(b), loss=lambda r: cp.square(cp.pos(cp.abs(r) - 0.1))
    )
    assert fit.objective == pytest.approx(objective, rel=1e-7)
    np.testing.assert_array_equal(fit.support, np.flatnonzero(np.abs(coef) > 1e-6))


def assert_stationary_for_log_sum(fit, X, y, lam):
    pull, slope = scores(fit, X, y), lam / (1 + 2 * np.abs(fit.coef))
    np.testing.assert_allclose(pull[fit.support], (slope * np.sign(fit.coef))[fit.support], 1e-3)
    assert (np.abs(pull) <= slope * (1 + 1e-3)).all()


@pytest.mark.parametrize("penalty", [log_sum(0.3), LogSum(0.3)], ids=repr)
def test_a_concave_penalty_descends_to_a_stationary_point(penalty):
    X, y = wide()
    fit = sp.Model(SQUARED + penalty).fit(X, y)
    assert fit.certificate.kind == "stationary"
    assert_stationary_for_log_sum(fit, X, y, 0.3)
    assert fit.history[-1] < fit.history[0]


def test_decorated_terms_pickle():
    model = sp.Model(insensitive() + quick_berhu(LAM) + log_sum(0.1), [rising()])
    assert pickle.loads(pickle.dumps(model)) == model


SCRIPT = """
    import cvxpy as cp, joblib, numpy as np, spreg as sp

    @sp.penalty
    def norm(b): return cp.norm1(b)
    @sp.constraint
    def capped(b): return b <= 0.5
    @sp.loss
    def square(r): return cp.square(r) / 2
    @sp.concave_penalty
    def log_sum(t): return np.log1p(t), 1 / (1 + t)

    class Norm(sp.Penalty):
        def expression(self, b): return cp.norm1(b)
    class Capped(sp.Constraint):
        def expression(self, b): return b <= 0.5
    class Square(sp.Loss):
        def expression(self, y, eta): return cp.square(y - eta) / 2
    class LogSum(sp.ConcavePenalty):
        def value(self, t): return np.log1p(t)
        def derivative(self, t): return 1 / (1 + t)

    data = sp.datasets.make_regression(30, 5, signal=[2, -1, 0, 0, 0])
    models = [
        sp.Model(square() + norm(0.1) + log_sum(0.1), [capped()]),
        sp.Model(Square() + 0.1 * Norm() + 0.1 * LogSum(), [Capped()]),
    ]
    here = models[0].fit(data.X, data.y)
    for fit in joblib.Parallel(2)(joblib.delayed(model.fit)(data.X, data.y) for model in models):
        print(fit.certificate.ok, np.allclose(fit.coef, here.coef, atol=1e-4), f"{fit.coef[0]:.4f}")
"""


def test_terms_from_main_work_in_process_workers():
    command = [sys.executable, "-c", textwrap.dedent(SCRIPT)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.stdout.splitlines() == ["True True 0.5000"] * 2, done.stderr


def test_a_nonconvex_expression_is_refused_by_name():
    @sp.penalty
    def bridge(b):
        return cp.sum(cp.sqrt(cp.abs(b)))

    @sp.constraint
    def outside(b):
        return cp.norm2(b) >= 1

    @sp.loss
    def capped(r):
        return cp.minimum(cp.square(r), 1)

    models = {
        "bridge": sp.Model(SQUARED + bridge(0.1)),
        "outside": sp.Model(SQUARED, [outside()]),
        "capped": sp.Model(capped() + sp.L1(0.1)),
    }
    for name, model in models.items():
        with pytest.raises(ValueError, match=f"{name} is not convex"):
            model.fit(*tall())


def norm(b, mistaken=True):
    return cp.norm1(b)


def largest(s):
    return np.abs(s).max()


def in_band(v, low, high):
    return (np.abs(v) > low) & (np.abs(v) < high)


WRONG_PROXES = {
    "twice the step": lambda v, step: soft(v, 2 * step),
    "a thousandth off": lambda v, step: soft(v, 1.001 * step),
    "hard threshold": lambda v, step: v * (np.abs(v) > step),
    "no negatives": lambda v, step: np.maximum(v - step, 0),
    "one entry unpenalised": lambda v, step: np.r_[soft(v[:-1], step), v[-1]],
    "one entry dropped": lambda v, step: soft(v, step) * (np.arange(len(v)) != 2),
    "off in a band": lambda v, step: soft(v, step * (1 + 0.2 * in_band(soft(v, step), 1.6, 2.0))),
    "capped": lambda v, step: np.clip(soft(v, step), -1.5, 1.5),
    "NaN": lambda v, step: v * np.nan,
}
WRONG_BOUNDS = {
    "halved dual norm": {"dual_norm": lambda s: largest(s) / 2},
    "capped dual norm": {"dual_norm": lambda s: min(largest(s), 1.0)},
    "zero dual norm": {"dual_norm": lambda s: 0.0},
    "conjugate with no domain": {"conjugate": lambda s: 0.0},
    "negative conjugate": {"conjugate": lambda s: -1.0},
}
MISTAKES = {name: {"prox": prox} for name, prox in WRONG_PROXES.items()} | WRONG_BOUNDS
MISTAKES |= {f"{name}, with a prox": {"prox": soft, **how} for name, how in WRONG_BOUNDS.items()}


def unless_refused(call):
    """The result, or None if spreg blames a method or declines to certify."""
    try:
        return call()
    except sp.NotCertifiedError:
        return None
    except ValueError as error:
        if not re.search("prox|dual_norm|conjugate|gradient|derivative", str(error)):
            raise
        return None


def assert_right_or_refused(model, X, y, right, impostors):
    """`model` is a Lasso with faulty methods, `right` its solution, `impostors` are not."""
    if fit := unless_refused(lambda: model.fit(X, y)):
        np.testing.assert_allclose(fit.coef, right, atol=2e-5)
    for coef in impostors:
        assert not unless_refused(lambda coef=coef: model.certify(X, y, coef))


def lasso(X, y, lam=0.2, **options):
    return Lasso(lam, tol=1e-14, max_iter=10_000, **options).fit(X, y).coef_


def proximal_gradient(X, y, prox, lam=0.2):
    """Where a method that trusted `prox` would end."""
    X, y, b = X - X.mean(axis=0), y - y.mean(), np.zeros(X.shape[1])
    step = len(y) / np.linalg.norm(X, 2) ** 2
    for _ in range(1000):
        b = prox(b + step * X.T @ (y - X @ b) / len(y), step * lam)
    return np.nan_to_num(b)


@pytest.mark.parametrize("late", [False, True], ids=["always", "for one option"])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_method_of_a_penalty_never_certifies_a_wrong_answer(mistake, late):
    X, y = simulated(40, 12)
    correct = {
        "prox": soft,
        "dual_norm": largest,
        "conjugate": lambda s: 0.0 if largest(s) <= 1 + 1e-9 else np.inf,
    }

    def either(role, wrong):
        return lambda *given, mistaken: (wrong if mistaken else correct[role])(*given)

    make = sp.penalty(norm, **{role: either(role, f) for role, f in MISTAKES[mistake].items()})
    right = lasso(X, y)
    if late:
        fit = sp.Model(SQUARED + make(0.2, mistaken=False)).fit(X, y)
        np.testing.assert_allclose(fit.coef, right, atol=2e-5)
    impostors = [0 * right, lasso(X, y, 0.22), lasso(X, y, 0.18)]
    if mistake in WRONG_PROXES:
        trusting = proximal_gradient(X, y, WRONG_PROXES[mistake])
        impostors += [trusting] * bool(largest(trusting - right) > 1e-2)
    assert_right_or_refused(sp.Model(SQUARED + make(0.2)), X, y, right, impostors)


@pytest.mark.parametrize(
    "method",
    [{"prox": lambda self, v, step: soft(v, step)}, {"dual_norm": lambda self, s: largest(s)}],
    ids=["prox", "dual_norm"],
)
def test_a_subclass_that_forgets_its_strength_never_certifies_a_wrong_answer(method):
    X, y = simulated(40, 12)
    members = {"expression": lambda self, b: self.lam * cp.norm1(b), **method}
    forgetful = type("Forgetful", (Berhu,), members)
    fit = sp.Model(SQUARED + forgetful(1.0)).fit(X, y)
    np.testing.assert_allclose(fit.coef, lasso(X, y, 1.0), atol=2e-5)
    model = sp.Model(SQUARED + forgetful(0.2))
    assert_right_or_refused(model, X, y, lasso(X, y), [fit.coef, lasso(X, y, 0.22), 0 * fit.coef])


@pytest.mark.parametrize("late", [False, True], ids=["always", "for one option"])
@pytest.mark.parametrize(
    "project",
    [lambda v: v, np.abs, lambda v: np.maximum(v, 0.01), lambda v: np.clip(v, 0, 1)],
    ids=["nothing", "reflection", "too tight", "capped"],
)
def test_a_wrong_projection_never_certifies_a_wrong_answer(project, late):
    X, y = simulated(40, 12)
    make = sp.constraint(
        lambda b, mistaken=True: b >= 0,
        prox=lambda v, step, mistaken: project(v) if mistaken else np.maximum(v, 0),
    )
    right = lasso(X, y, positive=True)
    if late:
        fit = sp.Model(SQUARED + sp.L1(0.2), [make(mistaken=False)]).fit(X, y)
        np.testing.assert_allclose(fit.coef, right, atol=2e-5)
    impostors = [lasso(X, y), proximal_gradient(X, y, lambda v, step: project(soft(v, step)))]
    assert_right_or_refused(sp.Model(SQUARED + sp.L1(0.2), [make()]), X, y, right, impostors)


WRONG_GRADIENTS = {
    "doubled": lambda r: 2 * r,
    "a thousandth off": lambda r: 1.001 * r,
    "wrong sign": lambda r: -r,
    "clipped": lambda r: np.clip(r, -1, 1),
    "off near zero": lambda r: r * (np.abs(r) > 0.1),
    "one row dropped": lambda r: r * (np.arange(r.shape[-1]) != 3),
}


@pytest.mark.parametrize("late", [False, True], ids=["always", "for one option"])
@pytest.mark.parametrize("mistake", WRONG_GRADIENTS)
def test_a_wrong_gradient_never_certifies_a_wrong_answer(mistake, late):
    X, y = simulated(40, 12)
    make = sp.loss(
        lambda r, mistaken=True: cp.square(r) / 2,
        gradient=lambda r, mistaken: WRONG_GRADIENTS[mistake](r) if mistaken else r,
    )
    right = lasso(X, y)
    if late:
        fit = sp.Model(make(mistaken=False) + sp.L1(0.2)).fit(X, y)
        np.testing.assert_allclose(fit.coef, right, atol=2e-5)
    assert_right_or_refused(sp.Model(make() + sp.L1(0.2)), X, y, right, [lasso(X, y, 0.1)])


def test_a_wrong_hessian_costs_only_time():
    X, y = simulated(40, 12)
    loss = sp.loss(lambda r: cp.square(r) / 2, gradient=lambda r: r, hessian=lambda r: 3 + 0 * r)
    fit = sp.Model(loss() + sp.L1(0.2)).fit(X, y)
    np.testing.assert_allclose(fit.coef, lasso(X, y), atol=2e-5)


WRONG_SLOPES = {
    "doubled": lambda t: 2.0,
    "a hundredth off": lambda t: 1.01,
    "a little off near the solution": lambda t: 1 + 0.02 * np.exp(-((t - 1.5) ** 2)) * (t > 0.1),
}


@pytest.mark.parametrize("late", [False, True], ids=["always", "for one option"])
@pytest.mark.parametrize("mistake", WRONG_SLOPES)
def test_a_wrong_derivative_never_certifies_a_wrong_answer(mistake, late):
    X, y = simulated(40, 12)

    @sp.concave_penalty
    def make(t, mistaken=True):
        return np.log1p(2 * t) / 2, (WRONG_SLOPES[mistake](t) if mistaken else 1) / (1 + 2 * t)

    if late:
        assert_stationary_for_log_sum(sp.Model(SQUARED + make(0.3, False)).fit(X, y), X, y, 0.3)
    if fit := unless_refused(lambda: sp.Model(SQUARED + make(0.3)).fit(X, y)):
        assert_stationary_for_log_sum(fit, X, y, 0.3)


@pytest.mark.parametrize("standardize", [False, True])
def test_fused_coefficients_are_exactly_equal(standardize):
    truth = np.repeat([0.0, 1.0, -1.0, 0.0], 10)
    data = sp.datasets.make_regression(50, 40, signal=truth, sigma=0.3)
    X = data.X / data.X.std(axis=0) if standardize else data.X
    model = sp.Model(SQUARED + sp.Fused(0.3) + sp.L1(0.02))
    fit = model.fit(X, data.y, standardize=standardize)
    coef, _ = by_hand(X, data.y, lambda b: 0.3 * cp.norm1(cp.diff(b)) + 0.02 * cp.norm1(b))
    # With standardize=True, it is the standardised coefficients that fuse.
    fused = fit.table(all=True)["standardized" if standardize else "coef"]
    np.testing.assert_array_equal(np.diff(fused) == 0, np.abs(np.diff(coef)) < 1e-6)
    assert len(set(fused)) < 15


def test_separable_classes_get_a_clear_error_and_a_penalty_cures_it():
    X, _ = tall()
    y = (X[:, 0] > 0).astype(float)
    with pytest.raises(sp.UnboundedError, match=r"separable.*Penalise"):
        sp.Model(sp.LogisticLoss()).fit(X, y)

    def objective(theta):
        eta = theta[0] + X @ theta[1:]
        return np.mean(np.logaddexp(0, eta) - y * eta) + 0.05 * theta[1:] @ theta[1:]

    fit = sp.Model(sp.LogisticLoss() + sp.Ridge(0.1)).fit(X, y)
    np.testing.assert_allclose(fit.coef, minimize(objective, np.zeros(7)).x[1:], atol=1e-3)


ODD = ["a_b", "$x$", "50% {up}", "\\end^~<b>&#"]
MODELS = [
    *(
        sp.Model(loss + sp.L1(1e-7))
        for loss in (SQUARED, sp.SqrtLoss(), sp.ScaledLoss(), sp.HuberLoss(), sp.QuantileLoss())
    ),
    sp.Model(sp.LogisticLoss() + sp.Ridge(0.5 * LAM) + 2 * sp.ElasticNet(1, sp.Param("l_2"))),
    sp.Model(sp.PoissonLoss() + sp.Group(1, on=ODD) + sp.SparseGroup(1, weights=[1, 2], on=[0, 1])),
    sp.Model(SQUARED + sp.Fused(1, on=ODD) + sp.GeneralizedL1(1, np.eye(2)) + sp.Slope(1, on=[0])),
    sp.Model(SQUARED + sp.SCAD(1, on=ODD) + sp.MCP(LAM, groups=True, on=ODD)),
    sp.Model(sp.L1(1), [sp.ScoreTube(1, on=ODD), sp.ResidualBall(1), sp.L1Ball(1, on=ODD)]),
    sp.Model(SQUARED, [sp.NonNegative(on=ODD), sp.Box({ODD[2]: 0}, 1), sp.Box(upper=[1, 2])]),
    sp.Model(SQUARED, [sp.LinearEq([1, 1], 0), sp.LinearIneq(np.eye(2), [1, 2], on=ODD[:2])]),
    sp.Model(SQUARED, [sp.PenaltyBall(berhu(1), 2), sp.PenaltyBall(sp.Group(1), LAM)]),
    sp.Model(insensitive() + berhu(LAM, on=ODD) + log_sum(1), [rising(top={ODD[2]: 1})]),
    sp.Model(Insensitive() + Berhu(LAM) + LogSum(1), [Rising()]),
]
# LaTeX commands that Matplotlib's parser lacks, as ones that it has.
STAND_INS = {
    r"\\[lr]Vert": r"\\Vert ",
    r"\\[lr]vert": r"\\vert ",
    r"\\([lg])e\b": r"\\\1eq",
    r"\\(lt|gt|hat)\{\}|\\[&#]": "x",
}


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_latex_is_well_formed(model):
    body = re.fullmatch(r"\$\$\\begin\{aligned\}(.*)\\end\{aligned\}\$\$", model._repr_latex_())[1]
    rows = body.split(r" \\ ")
    assert len(rows) == 1 + len(model.constraints)
    for row in rows:
        assert not re.search(r"(?<!\\)[$%#]|[<>]", row)
        _, formula = re.split(r"(?<!\\)&", row)
        for command, stand_in in STAND_INS.items():
            formula = re.sub(command, stand_in, formula)
        MathTextParser("path").parse(f"${formula}$")
