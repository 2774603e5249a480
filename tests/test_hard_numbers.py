"""Awkward numbers: extreme units, ties, degenerate sizes and conflicts, on every engine."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import simulated, tall, wide
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import spreg as sp

CONIC = ["clarabel", "scs", *["ecos"] * bool(find_spec("ecos"))]
CONES = ["native", "proximal", *CONIC]
ENGINES = [*CONES, "osqp", "highs"]
LAM = sp.Param("lam")
every_engine = pytest.mark.parametrize("solver", ENGINES)


def lasso(lam, weights=None):
    return sp.Model(sp.SquaredLoss() + sp.L1(lam, weights))


def residuals(fit, X, y):
    return y - fit.intercept - X @ fit.coef


def scores(fit, X, y):
    r = residuals(fit, X, y)
    return (X - X.mean(axis=0)).T @ (r - r.mean()) / len(y)


def assert_kkt(fit, X, y, slopes):
    """Scores equal the signed slopes on the support, and lie within them elsewhere."""
    g, on = scores(fit, X, y), fit.coef != 0
    room = 1e-6 * X.std(axis=0) * y.std()
    assert (np.abs(g - slopes * np.sign(fit.coef)) <= room)[on].all()
    assert (np.abs(g) <= slopes + room).all()
    assert abs(residuals(fit, X, y).mean()) <= 1e-6 * y.std()


def least_squares(X, y):
    return np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]


@every_engine
@pytest.mark.parametrize("factor", [1e-8, 1e-4, 1e4, 1e8])
def test_coefficients_scale_with_the_response(solver, factor):
    X, y = wide()
    plain = lasso(0.1).fit(X, y)
    fit = lasso(0.1 * factor).fit(X, y * factor, solver=solver)
    assert fit.solver == solver
    assert_array_equal(fit.support, plain.support)
    assert_allclose(fit.coef / factor, plain.coef, atol=1e-9)


@pytest.mark.parametrize("factor", [1e-8, 1e8])
@pytest.mark.parametrize(
    "make",
    [
        lambda c: sp.Model(sp.L1(1), [sp.ScoreTube(0.2 * c)]),
        lambda c: sp.Model(sp.L1(1), [sp.ResidualBall(0.5 * c)]),
        lambda c: sp.Model(sp.SquaredLoss(), [sp.L1Ball(3 * c)]),
        lambda c: sp.Model(sp.SqrtLoss() + sp.L1(0.3)),
        lambda c: sp.Model(sp.SquaredLoss() + sp.SCAD(0.2 * c)),
        lambda c: sp.Model(sp.SquaredLoss() + sp.Group(0.2 * c, np.arange(100) // 4)),
        lambda c: sp.Model(sp.SquaredLoss() + sp.L1(0.2 * c), [sp.LinearEq(np.ones(100), c)]),
    ],
    ids=["dantzig", "residual ball", "ball", "sqrt", "scad", "group", "sum"],
)
def test_other_models_scale_with_the_response(make, factor):
    X, y = wide()
    plain, fit = make(1.0).fit(X, y), make(factor).fit(X, y * factor)
    assert_array_equal(fit.support, plain.support)
    assert_allclose(fit.coef / factor, plain.coef, atol=1e-8)


@every_engine
@pytest.mark.parametrize("data", [tall, wide])
def test_columns_in_unlike_units(solver, data):
    X, y = data()
    X = X * np.random.default_rng(1).permutation(np.geomspace(1e-4, 1e4, X.shape[1]))
    assert_kkt(lasso(0.1).fit(X, y, solver=solver), X, y, 0.1)


@every_engine
@pytest.mark.parametrize("data", [tall, wide])
def test_an_offset_column_changes_only_the_intercept(solver, data):
    X, y = data()
    plain = lasso(0.1).fit(X, y)
    X[:, 0] += 1e6
    fit = lasso(0.1).fit(X, y, solver=solver)
    assert_allclose(fit.coef, plain.coef, atol=1e-8)
    assert fit.intercept == pytest.approx(plain.intercept - 1e6 * plain.coef[0], rel=1e-8)


@pytest.mark.parametrize("solver", ["auto", *CONIC, "osqp", "highs"])
@pytest.mark.parametrize("data", [tall, wide])
def test_dantzig_has_the_value_of_its_linear_programme(solver, data):
    X, y = data()
    centred = X - X.mean(axis=0)
    G, z = centred.T @ centred / 40, centred.T @ y / 40
    best = linprog(np.ones(2 * len(z)), np.block([[G, -G], [-G, G]]), np.r_[z + 0.1, 0.1 - z])
    fit = sp.Model(sp.L1(1), [sp.ScoreTube(0.1)]).fit(X, y, solver=solver)
    assert fit.objective == pytest.approx(best.fun, rel=1e-7)
    assert np.abs(scores(fit, X, y)).max() == pytest.approx(0.1, rel=1e-7)


@pytest.mark.parametrize("solver", CONES)
@pytest.mark.parametrize("loss", [sp.SqrtLoss(), sp.ScaledLoss()], ids=repr)
def test_an_interpolating_square_root_lasso_is_basis_pursuit(solver, loss):
    X, y = simulated(20, 50)
    model = sp.Model(loss + sp.L1(LAM))
    lam = model.lam_max(X, y) / 10
    fit = model.bind(lam=lam).fit(X, y, solver=solver)
    centred = X - X.mean(axis=0)
    pursuit = linprog(np.ones(100), A_eq=np.c_[centred, -centred], b_eq=y - y.mean())
    assert fit.objective == pytest.approx(lam * pursuit.fun, rel=1e-6)
    assert (fit.sigma, fit.certificate.kind) == (0, "gap")
    assert "interpolates" in fit.summary()


def test_inference_on_an_interpolating_fit_is_refused():
    X, y = simulated(20, 50)
    lam = sp.Model(sp.SquaredLoss() + sp.L1(LAM)).lam_max(X, y) / 1e5
    with pytest.raises(ValueError, match=r"interpolat|degrees of freedom"):
        sp.debias(X, y, lam=lam)


@every_engine
def test_duplicated_columns_share_one_coefficient(solver):
    X, y = tall()
    plain = lasso(0.1).fit(X, y)
    fit = lasso(0.1).fit(np.c_[X, X[:, 0]], y, solver=solver)
    assert fit.coef[0] + fit.coef[6] == pytest.approx(plain.coef[0], abs=1e-7)
    assert fit.objective == pytest.approx(plain.objective, rel=1e-8)
    assert "not unique" in fit.summary()
    assert "not unique" not in plain.summary()


@every_engine
def test_no_penalty_on_wide_data_interpolates(solver):
    X, y = wide()
    fit = lasso(0).fit(X, y, solver=solver)
    assert_allclose(fit.predict(X), y, atol=1e-6)
    assert "not unique" in fit.summary()


@every_engine
@pytest.mark.parametrize(("n", "p"), [(40, 1), (2, 1), (2, 6), (2, 100)])
def test_one_column_or_two_rows(solver, n, p):
    X, y = simulated(n, p)
    fit = lasso(0.001).fit(X, y, solver=solver)
    assert len(fit.support) == 1
    assert_kkt(fit, X, y, 0.001)


@every_engine
def test_zero_and_infinite_weights(solver):
    X, y = tall()
    weights = np.array([1, 1, 1, 0, 1, 0])
    some = lasso(0.5, weights).fit(X, y, solver=solver)
    assert_kkt(some, X, y, 0.5 * weights)
    none = lasso(0.5, np.zeros(6)).fit(X, y, solver=solver)
    assert_allclose(none.coef, least_squares(X, y), atol=1e-8)
    excluded = lasso(0.1, [np.inf, 1, 1, 1, 1, 1]).fit(X, y, solver=solver)
    assert excluded.coef[0] == 0
    assert_allclose(excluded.coef[1:], lasso(0.1).fit(X[:, 1:], y).coef, atol=1e-8)


def test_an_infinite_weight_excludes_even_at_lam_zero():
    X, y = tall()
    fit = lasso(0, [np.inf, 1, 1, 1, 1, 1]).fit(X, y)
    assert_allclose(fit.coef, np.r_[0, least_squares(X[:, 1:], y)], atol=1e-8)


@every_engine
def test_lam_max_allows_for_an_unpenalised_column(solver):
    X, y = tall()
    X[:, 1] += 3 * X[:, 0]
    model = lasso(LAM, [0, 1, 1, 1, 1, 1])
    top = model.lam_max(X, y, solver=solver)
    r = y - y.mean() - (X[:, :1] - X[:, 0].mean()) @ least_squares(X[:, :1], y)
    assert top == pytest.approx(np.abs(X.T @ r).max() / 40, rel=1e-8)
    assert list(model.bind(lam=top).fit(X, y, solver=solver).support) == [0]
    assert len(model.bind(lam=0.9999 * top).fit(X, y, solver=solver).support) == 2


@pytest.mark.parametrize("solver", CONES)
def test_sparse_group_weights_stay_with_their_columns(solver):
    import cvxpy as cp

    X, y = tall()
    weights, labels = np.array([0, 2, 2, 2, 2, 2]), np.array(list("cabcab"))
    b, b0 = cp.Variable(6), cp.Variable()
    norms = sum(np.sqrt(2) * cp.norm2(b[labels == label]) for label in "abc")
    penalty = 0.2 * (norms + weights @ cp.abs(b)) / 2
    cp.Problem(cp.Minimize(cp.sum_squares(y - b0 - X @ b) / 80 + penalty)).solve("CLARABEL")
    model = sp.Model(sp.SquaredLoss() + sp.SparseGroup(0.2, labels, weights=weights))
    assert_allclose(model.fit(X, y, solver=solver).coef, b.value, atol=1e-4)


@every_engine
def test_mcp_on_a_short_column_claims_no_more_than_stationarity(solver):
    X, y = tall()
    X[:, 0] *= 0.3 / np.sqrt(np.mean(X[:, 0] ** 2))
    model = sp.Model(sp.SquaredLoss() + sp.MCP(0.7, gamma=3))
    fit = model.fit(X, y, solver=solver)
    assert_kkt(fit, X, y, np.maximum(0.7 - np.abs(fit.coef) / 3, 0))
    assert (fit.certificate.kind, fit.certificate.gap) == ("stationary", None)
    assert "optimal" not in fit.certificate.verdict
    assert_allclose(model.fit(X, y, lla_steps=0).coef, lasso(0.7).fit(X, y).coef, atol=1e-9)
    assert_allclose(fit.coef, model.fit(X, y).coef, atol=1e-7)


@every_engine
@pytest.mark.parametrize("data", [tall, wide])
def test_a_constant_response_gives_only_an_intercept(solver, data):
    X, y = data()[0], np.full(40, 0.1)
    path = lasso(LAM).path(X, y, n_values=3, solver=solver)
    for fit in (lasso(0.1).fit(X, y, solver=solver), *path):
        assert not fit.coef.any()
        assert fit.intercept == pytest.approx(0.1, rel=1e-14)


@pytest.mark.parametrize(
    "model",
    [
        sp.Model(sp.SqrtLoss() + sp.L1(LAM)),
        sp.Model(sp.SquaredLoss() + sp.SCAD(LAM)),
        sp.Model(sp.SquaredLoss() + sp.Group(LAM, list("aabbcc"))),
        sp.Model(sp.SquaredLoss(), [sp.L1Ball(LAM)]),
        sp.Model(sp.L1(1), [sp.ScoreTube(LAM)]),
    ],
    ids=repr,
)
def test_a_constant_response_in_other_paths(model):
    path = model.path(tall()[0], np.full(40, 0.1), n_values=3)
    assert path.coefs.nnz == 0
    assert_allclose(path.intercepts, 0.1, rtol=1e-14)


def test_a_constant_response_in_cross_validation():
    fit = sp.tune(lasso(LAM), tall()[0], np.full(40, 0.1), cv=3).fit
    assert not fit.coef.any()
    assert fit.intercept == pytest.approx(0.1, rel=1e-14)


@pytest.mark.parametrize("solver", ["auto", *ENGINES[1:]])
@pytest.mark.parametrize("data", [tall, wide])
def test_the_l1_penalty_is_constant_on_the_simplex(solver, data):
    X, y = data()
    simplex = [sp.NonNegative(), sp.LinearEq(np.ones(X.shape[1]), 1)]
    fit = sp.Model(sp.SquaredLoss() + sp.L1(0.3), simplex).fit(X, y, solver=solver)
    assert fit.coef.min() == 0
    assert fit.coef[fit.support].min() > 1e-4
    assert fit.coef.sum() == pytest.approx(1, abs=1e-9)
    assert_allclose(fit.coef, sp.Model(sp.SquaredLoss(), simplex).fit(X, y).coef, atol=1e-8)
    assert "constant" in fit.summary()


@every_engine
def test_conflicting_constraints_are_named(solver):
    box, ball = sp.Box(1, 2), sp.L1Ball(1)
    model = sp.Model(sp.SquaredLoss(), [sp.NonNegative(), box, ball])
    with pytest.raises(sp.InfeasibleError, match=r"Box.*L1Ball") as caught:
        model.fit(*tall(), solver=solver)
    assert caught.value.terms == (box, ball)


@every_engine
def test_a_starved_solve_leaves_no_trace(solver):
    X, y = wide()
    model = lasso(0.05)
    before = model.fit(X, y, solver=solver)
    with contextlib.suppress(sp.NotCertifiedError):
        assert_kkt(model.fit(X, y, solver=solver, max_iter=1), X, y, 0.05)
    after = model.fit(X, y, solver=solver)
    assert after.solver == solver
    assert_array_equal(after.coef, before.coef)


@sp.penalty
def largest(b):
    import cvxpy as cp

    return cp.norm1(b) + cp.max(cp.abs(b))


@pytest.mark.parametrize(
    ("penalty", "solver"),
    [*((sp.L1(0.1), solver) for solver in ENGINES), (largest(0.1), "auto")],
    ids=str,
)
def test_threads_give_the_serial_answers(penalty, solver):
    model = sp.Model(sp.SquaredLoss() + penalty)

    def coefficients(seed):
        return model.fit(*wide(seed), solver=solver).coef

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(coefficients, range(4)))
    assert_allclose(together, [coefficients(seed) for seed in range(4)], atol=1e-12)


def _separable():
    X = np.random.default_rng(5).standard_normal((40, 12))
    return X, X[:, 0] + X[:, 1] > 0, sp.Model(sp.LogisticLoss() + sp.MCP(sp.Param("lam")))


def test_a_concave_path_ends_before_separable_classes_escape():
    X, y, model = _separable()
    with pytest.warns(UserWarning, match="The path ends after"):
        path, grid = model.path(X, y), model.grid(X, y)
    assert 0 < len(path) < len(grid)
    np.testing.assert_array_equal(path.values, grid[: len(path)])
    assert np.abs(path.coefs.toarray()).max() < 20

    with pytest.raises(sp.UnboundedError, match=r"At lam = 0\.001.*MCP no longer shrinks") as info:
        model.path(X, y, [0.001, grid[0], grid[1]])
    np.testing.assert_array_equal(info.value.path.values, grid[:2])
    with pytest.raises(sp.UnboundedError, match="MCP no longer shrinks"):
        model.bind(lam=0.001).fit(X, y)


@pytest.mark.parametrize("method", ["cv", "bic"])
def test_tuning_refuses_a_best_value_at_which_separable_classes_escape(method):
    X, y, model = _separable()
    with pytest.raises(sp.UnboundedError, match="small Ridge"):
        sp.tune(model, X, X[:, 0] > 0, method=method, n_values=20)
    ridged = sp.Model(model.objective + sp.Ridge(1e-3))
    assert {0, 1} <= set(sp.tune(ridged, X, y, method=method, n_values=20).fit.support)


def test_tuning_scores_separable_folds_and_leaves_out_values_with_no_fit():
    rng = np.random.default_rng(97)
    X = rng.normal(size=(80, 10))
    y = 4 * (X[:, 0] + X[:, 1]) + rng.logistic(size=80) > 0
    tuned = sp.tune(_separable()[2], X, y, cv=5, n_values=20)
    assert list(tuned.fit.support) == [0, 1]
    assert np.isfinite(tuned.table["score"]).all()
    assert (len(tuned.table) < 20) == any("left out" in note for note in tuned.notes)


def test_columns_that_escape_count_as_selected():
    X, _, model = _separable()
    assert sp.stability(model, X, X[:, 0] > 0, n_subsamples=10).selected == ["x0"]
