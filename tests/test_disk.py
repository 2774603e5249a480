"""Arrays on disk give the answers of arrays in memory, in few passes and little memory."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, Ridge

import spreg as sp
from spreg.data import design, disk, tiles
from spreg.data.column_cache import ColumnCache
from spreg.data.dataset import read
from spreg.data.sample import prepare

LASSO = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
FORMS = ["C", "F", "dask", "dask-rows", "zarr", "dask-zarr"]


class Counted(np.memmap):
    """Counts the elements that indexing takes."""

    def __getitem__(self, index):
        part = self.view(np.ndarray)[index]
        self.counts.append(np.size(part))
        return part


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_BYTES", 1 << 18)
    monkeypatch.setattr(tiles, "RUN_BYTES", 1 << 9)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Puts X on disk. Returns it, and a function that gives the passes made over it so far."""

    def put(X, form, chunks=None):
        n, p = X.shape
        file, counts = tmp_path / f"{len(list(tmp_path.iterdir()))}", []
        if form in "CF":
            stored = np.memmap(file, X.dtype, "w+", shape=X.shape, order=form)
            stored[:] = X
            stored = np.memmap(file, X.dtype, "r", shape=X.shape, order=form).view(Counted)
            stored.counts = counts
            return stored, lambda: sum(counts) / X.size
        da, zarr = pytest.importorskip("dask.array"), pytest.importorskip("zarr")
        chunks = chunks or ((n // 3 + 1, p) if form == "dask-rows" else (n // 2 + 1, p // 5 + 1))
        if "zarr" not in form:

            def counted(chunk):
                counts.append(chunk.size)
                return chunk

            stored = da.from_array(X, chunks=chunks).map_blocks(counted, meta=X[:0, :0])
            return stored, lambda: sum(counts) / X.size

        array = zarr.create_array(file, shape=X.shape, dtype=X.dtype, chunks=chunks)
        array[:] = X
        get = zarr.storage.LocalStore.get

        async def counted_get(self, key, *args, **options):
            counts.append(key.startswith("c/"))
            return await get(self, key, *args, **options)

        monkeypatch.setattr(zarr.storage.LocalStore, "get", counted_get)
        stored = array if form == "zarr" else da.from_zarr(array)
        return stored, lambda: sum(counts) / array.nchunks

    return put


def problem(n=60, p=3000, dtype=np.float32):
    rng = np.random.default_rng(0)
    X = rng.integers(-100, 100, (n, p)) if dtype == np.int8 else rng.normal(3, 50, (n, p))
    X = X.astype(dtype)
    return X, X[:, [1, p // 2, p - 1]] @ np.array([0.03, -0.02, 0.02]) + rng.standard_normal(n)


def lasso_by_sklearn(X, y, lam, weights=None):
    return Lasso(lam, tol=1e-13, max_iter=10**5).fit(X.astype(float), y, weights)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("form", FORMS)
def test_fit_certify_and_predict_match_sklearn(store, form, dtype):
    X, y = problem(dtype=dtype)
    weights = np.r_[np.zeros(35), np.arange(1.0, 26)]
    stored, _ = store(X, form)
    model, expected = LASSO.bind(lam=20.0), lasso_by_sklearn(X, y, 20.0, weights)
    fit = model.fit(stored, y, sample_weight=weights)
    assert fit.certificate.ok and len(fit.support) > 2
    assert_allclose(fit.coef, expected.coef_, atol=1e-9)
    assert_allclose(fit.predict(stored), expected.predict(X.astype(float)), atol=1e-6)
    assert model.certify(stored, y, expected.coef_, sample_weight=weights).ok
    assert not model.certify(stored, y, 0.9 * expected.coef_, sample_weight=weights).ok


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", ["C", "F", "zarr"])
def test_standardised_path_matches_sklearn(store, form, fit_intercept):
    X, y = problem()
    X = X * np.geomspace(1e-3, 1e3, X.shape[1], dtype=np.float32)
    stored, _ = store(X, form)
    path = LASSO.path(
        stored, y, n_values=8, min_ratio=0.2, standardize=True, fit_intercept=fit_intercept
    )
    Z = X - fit_intercept * X.mean(axis=0, dtype=float)
    scale = np.sqrt(np.mean(Z**2, axis=0))
    expected = Lasso(path.values[-1], fit_intercept=fit_intercept, tol=1e-13, max_iter=10**5)
    expected.fit(X / scale, y)
    assert path.values[0] == pytest.approx(np.abs(y @ (Z / scale)).max() / len(y), rel=1e-12)
    assert_allclose(path[-1].coef * scale, expected.coef_, atol=1e-7)
    assert_allclose(path.predict(stored)[-1], expected.predict(X / scale), atol=1e-6)


MODELS = {
    "square root": sp.Model(sp.SqrtLoss() + sp.L1(0.4)),
    "logistic": sp.Model(sp.LogisticLoss() + sp.ElasticNet(0.1, 0.01)),
    "quantile": sp.Model(sp.QuantileLoss(0.5) + sp.L1(0.18)),
    "group": sp.Model(sp.SquaredLoss() + sp.Group(0.3, np.arange(1200) // 4)),
    "MCP": sp.Model(sp.SquaredLoss() + sp.MCP(0.5)),
    "Dantzig": sp.Model(sp.L1(1.0), [sp.ScoreTube(0.6)]),
    "ball": sp.Model(sp.SquaredLoss(), [sp.L1Ball(2.0), sp.NonNegative()]),
    "zero sum": sp.Model(sp.SquaredLoss() + sp.L1(0.5), [sp.LinearEq(np.ones((1, 1200)), [0.0])]),
}


@pytest.mark.parametrize("name", MODELS)
def test_any_sparse_model_agrees_with_memory(store, name):
    X, y = problem(p=1200)
    y = (y > 0) * 1.0 if name == "logistic" else y
    fit = MODELS[name].fit(store(X, "C")[0], y, standardize=True)
    expected = MODELS[name].fit(X, y, standardize=True)
    assert fit.certificate.ok and fit.support.size
    assert fit.objective == pytest.approx(expected.objective, rel=1e-6)
    assert_allclose(fit.coef, expected.coef, atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 3000), (12_000, 20)])
@pytest.mark.parametrize("form", ["C", "F", "dask", "zarr"])
def test_missing_value_is_named(store, form, shape):
    X, y = problem(*shape)
    X[41, 17] = np.nan
    weights = np.ones(len(y))
    weights[41] = 0
    for given_weights in (None, weights):
        with pytest.raises(ValueError, match=r"'x17' of X has a missing value \(NaN\) in row 41"):
            LASSO.bind(lam=1.0).fit(store(X, form)[0], y, sample_weight=given_weights)


@pytest.mark.parametrize("form", ["F", "dask-rows"])
def test_constant_and_offset_columns_cost_no_digits_and_no_reads(store, form):
    X, y = problem(dtype=np.int8)
    X = X.astype(float)
    X[:, 100:1000] = 0.1
    stored, passes = store(X + 2.0**40, form)
    assert not prepare(read(stored, y)).design.norms[100:1000].any()
    assert passes() == 1
    fit = LASSO.bind(lam=20.0).fit(stored, y)
    assert_allclose(fit.coef, lasso_by_sklearn(X, y, 20.0).coef_, atol=1e-10)


@pytest.mark.parametrize("form", ["C", "F", "dask", "zarr"])
def test_long_path_takes_few_passes_and_little_memory(store, form):
    n, p = 200, 30_000
    X, y = problem(n, p, np.int8)
    stored, passes = store(X, form, (n, 2000))
    LASSO.path(X[:, :50], y, n_values=3)
    tracemalloc.start()
    path = LASSO.path(stored, y, n_values=50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 2 <= passes() <= 8
    # What is left after the scores of three rounds is well under a float64 copy.
    assert peak - 3 * 50 * p * 8 < 0.5 * X.size * 8
    residuals = y - path.predict(X)
    assert (np.abs(residuals @ X).max(axis=1) / n <= path.values * (1 + 1e-6)).all()


LAM, FALLING = sp.Param("lam"), np.geomspace(1.0, 0.3, 20)
ONE_AT_A_TIME = {
    "ball": (sp.Model(sp.SquaredLoss(), [sp.L1Ball(LAM)]), 3 * FALLING),
    "Slope": (sp.Model(sp.SquaredLoss() + sp.Slope(LAM)), 0.3 * FALLING),
    "quantile": (sp.Model(sp.QuantileLoss(0.5) + sp.L1(LAM)), 0.4 * FALLING),
    "Dantzig": (sp.Model(sp.L1(1.0), [sp.ScoreTube(LAM)]), FALLING),
    "residual ball": (sp.Model(sp.L1(1.0), [sp.ResidualBall(LAM)]), 2 * FALLING),
    "zero sum": (sp.Model(LASSO.objective, [sp.LinearEq(np.ones(3000), 0.0)]), FALLING),
    "fusion to none": (
        sp.Model(sp.SquaredLoss() + sp.L1(0.5) + sp.Fused(LAM)),
        np.linspace(0.1, 0, 20),
    ),
}


@pytest.mark.parametrize("form", ["F", "zarr"])
@pytest.mark.parametrize("name", ONE_AT_A_TIME)
def test_values_share_passes_whatever_the_engine(store, name, form):
    (model, values), (X, y) = ONE_AT_A_TIME[name], problem(n=100)
    stored, passes = store(X, form, (100, 300))
    path = model.path(stored, y, values, standardize=True)
    assert passes() < len(values) * (0.75 if name == "Dantzig" else 0.5)
    expected = model.path(X, y, values, standardize=True)
    assert all(certificate.ok for certificate in path.certificates) and path.nonzeros.max() > 2
    assert_allclose(path.objectives, expected.objectives, rtol=1e-6, atol=1e-9)


def test_path_finds_columns_that_no_early_score_points_to(store):
    X, y = problem(n=100)
    # The difference of two nearly equal columns explains much, though neither does alone.
    X[:, 2000] = X[:, 1000] + 5 * (y - X[:, 1] * 0.03)
    model, values = ONE_AT_A_TIME["ball"][0], np.geomspace(0.01, 0.3, 12)
    path, expected = (model.path(given, y, values) for given in (store(X, "F")[0], X))
    assert_allclose(path.coefs.toarray(), expected.coefs.toarray(), atol=1e-7)


def test_infeasible_value_of_a_path_is_reported(store):
    X, y = problem(p=1200)
    model = sp.Model(sp.L1(1.0), [sp.ResidualBall(LAM), sp.Box(-np.full(1200, 1e-6), 1e-6)])
    with pytest.raises(sp.InfeasibleError, match="ResidualBall"):
        model.path(store(X, "F")[0], y, y.std() * np.array([1.2, 1.1, 0.1, 0.05]))


@pytest.mark.parametrize("form", FORMS)
def test_grid_takes_one_pass(store, form):
    X, y = problem()
    stored, passes = store(X, form)
    assert LASSO.lam_max(stored, y) == pytest.approx(np.abs((y - y.mean()) @ X).max() / len(y))
    assert passes() == 1


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", ["C", "F", "dask", "zarr"])
def test_tall_collinear_data_take_one_pass(store, form, fit_intercept):
    X, y = problem(12_000, 20)
    X[:, 3], X[:, 4], X[:, 5] = 7.0, X[:, 1], 0.0
    weights = np.arange(len(y)) % 3 * (np.arange(len(y)) > 7000)
    stored, passes = store(X, form, (1000, 8))
    model = sp.Model(sp.SquaredLoss() + sp.Ridge(0.5))
    fit = model.fit(stored, y, fit_intercept, sample_weight=weights)
    assert passes() == 1
    expected = Ridge(0.5 * weights.sum(), fit_intercept=fit_intercept)
    expected.fit(X.astype(float), y, weights)
    assert_allclose(fit.coef, expected.coef_, atol=1e-10)
    assert fit.intercept == pytest.approx(expected.intercept_, abs=1e-9)


@pytest.mark.parametrize("objective", [sp.SquaredLoss(), sp.SquaredLoss() + sp.Ridge(1.0)])
def test_dense_models_are_refused_before_any_pass(objective):
    da = pytest.importorskip("dask.array")

    def unread(chunk):
        raise AssertionError("X was read")

    X = da.zeros((2000, 10**6), dtype=np.int8, chunks=(2000, 10**4))
    with pytest.raises(MemoryError, match=r"1,000,000 columns.*14\.9 GB"):
        sp.Model(objective).fit(X.map_blocks(unread, meta=np.empty((0, 0))), np.arange(2000.0))


def test_limit_spares_data_that_are_in_memory_already(store, monkeypatch):
    monkeypatch.setattr(design, "DENSE_LIMIT_BYTES", 1 << 19)
    X, y = problem()
    assert prepare(read(X, y)).design.dense().shape == X.T.shape
    with pytest.raises(MemoryError, match="3,000 columns"):
        prepare(read(store(X, "F")[0], y)).design.dense()


def test_threads_can_share_a_design(store, monkeypatch):
    monkeypatch.setattr(disk, "CACHE_BYTES", 50 * 60 * 4)
    X, y = problem()
    shared = prepare(read(store(X, "C")[0], y), fit_intercept=False).design
    picks = np.sort(np.random.default_rng(0).choice(100, (200, 30)))
    with ThreadPoolExecutor(4) as pool:
        for columns, found in zip(picks, pool.map(shared.dense, picks), strict=True):
            assert_allclose(found * np.sqrt(len(y)), X[:, columns].T, rtol=1e-14)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10), st.lists(st.dictionaries(st.integers(0, 19), st.floats(0, 9))))
def test_cache_holds_the_worthiest_columns_unchanged(capacity, offers):
    X = np.arange(60, dtype=np.int8).reshape(3, 20)
    cache, best = ColumnCache(X.shape, X.dtype, capacity), np.full(20, -np.inf)
    for offer in offers:
        columns, worth = np.array(list(offer), int), np.array(list(offer.values()))
        cache.offer(columns, X.T[columns], worth)
        best[columns] = np.maximum(best[columns], worth)
        held = cache.held
        assert held.sum() == min(capacity, np.isfinite(best).sum())
        assert_array_equal(cache.values[cache.slots[held]], X.T[held])
        assert best[held].min(initial=np.inf) >= best[~held].max()
