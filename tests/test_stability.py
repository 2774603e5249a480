import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import simulated, tall
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Lasso

import spreg as sp
from spreg.data.dataset import read
from spreg.inference.subsamples import draw_halves

LAM, SIGNALS = sp.Param("lam"), ["x0", "x1", "x2"]
LASSO = sp.Model(sp.SquaredLoss() + sp.L1(LAM))
X, Y = simulated(120, 60)


def halves(count, X=X, y=Y):
    return draw_halves(LASSO, read(X, y), count, True, 0)


def picked(X, y, lam):
    return Lasso(lam, tol=1e-12, max_iter=10**5).fit(X, y).coef_ != 0


def test_frequencies_and_bound_match_scikit_learn_on_the_same_halves():
    values = [0.1, 0.8, 0.2]
    result = sp.stability(LASSO, X, Y, values, n_subsamples=10, threshold=0.7)
    scaled = [(X[h.rows] / X[h.rows].std(axis=0), Y[h.rows]) for h in halves(10)]
    known = np.array([[picked(*half, v) for v in (0.8, 0.2, 0.1)] for half in scaled])
    assert list(result.path.index) == [0.8, 0.2, 0.1]
    assert_allclose(result.path, known.mean(axis=0))
    assert_allclose(result.frequency, known.mean(axis=0).max(axis=0))
    q = known.any(axis=1).sum(axis=1).mean()
    assert_allclose([result.mean_selected, result.expected_false], [q, q**2 / (0.4 * 60)])
    assert result.selected == list(result.table.index[result.table["selected"]]) == SIGNALS
    bound = sp.stability(LASSO.bind(lam=0.2), X, Y, n_subsamples=10)
    assert_allclose(bound.frequency, known[:, 1].mean(axis=0))


@pytest.mark.parametrize(
    ("counts", "stable"), [([38, 27, 21, 10, 4], []), ([70, 69, 21, 10, 4], ["x0"])]
)
def test_a_column_is_stable_only_from_the_threshold_up(monkeypatch, counts, stable):
    picks = (sparse.csr_array([np.array(counts) > i]) for i in range(100))
    monkeypatch.setattr("spreg.inference.selection.select", lambda *_: (None, next(picks)))
    result = sp.stability(LASSO.bind(lam=0.1), X[:, :5], Y, threshold=0.7, n_subsamples=100)
    assert_allclose(result.frequency, np.array(counts) / 100)
    assert result.selected == stable
    assert result.expected_false == pytest.approx((sum(counts) / 100) ** 2 / (0.4 * 5))


def test_the_randomised_lasso_raises_random_penalties():
    units = np.geomspace(0.01, 100, 60)
    model, known = LASSO.bind(lam=0.1), []
    result = sp.stability(model, X * units, Y, n_subsamples=6, weakness=0.4, standardize=True)
    for half in halves(6):
        factors = np.random.default_rng(half.seed).choice([0.4, 1.0], 60)
        known.append(picked(X[half.rows] / X[half.rows].std(0) * factors, Y[half.rows], 0.1))
    assert_allclose(result.frequency, np.mean(known, axis=0))


@given(st.integers(4, 40), st.integers(0, 99))
def test_pairs_are_disjoint_halves_of_the_weighted_rows(n, seed):
    data = read(np.ones((n + 2, 1)), np.ones(n + 2), np.r_[0, 0, np.ones(n)])
    first, second = (set(half.rows) for half in draw_halves(LASSO, data, 2, True, seed))
    assert len(first) == len(second) == n // 2
    assert not first & second and not (first | second) & {0, 1}


def test_the_path_stops_at_the_last_value_that_meets_the_wanted_bound():
    values = np.geomspace(2, 0.02, 30)
    whole = sp.stability(LASSO, X, Y, values, n_subsamples=10)
    cut = sp.stability(LASSO, X, Y, values, n_subsamples=10, max_false=2)
    end = len(cut.path)
    assert cut.expected_false <= 2 < whole.bounds.iloc[end]
    assert cut.path.equals(whole.path.iloc[:end]) and cut.best == {"lam": values[end - 1]}


def test_pure_noise_stays_within_the_bound():
    rng, false = np.random.default_rng(0), []
    for _ in range(8):
        noise = rng.standard_normal((40, 200)), rng.standard_normal(40)
        result = sp.stability(LASSO, *noise, n_subsamples=12, max_false=0.5)
        assert 0.2 < result.expected_false <= 0.5
        false.append(len(result.selected))
    assert np.mean(false) <= 0.5


@pytest.mark.parametrize(
    "model",
    [
        LASSO,
        sp.Model(sp.SqrtLoss() + sp.L1(LAM)),
        sp.Model(sp.SquaredLoss() + sp.MCP(0.3)),
        sp.Model(sp.SquaredLoss(), [sp.L1Ball(3.8)]),
        sp.Model(sp.L1(1.0), [sp.ScoreTube(0.3)]),
    ],
    ids=repr,
)
def test_any_sparse_model_finds_the_signals(model):
    assert sp.stability(model, X, Y, n_subsamples=6, threshold=0.9).selected == SIGNALS


def test_a_rare_class_reaches_every_half():
    y = np.zeros(120)
    y[np.argsort(-X[:, 0])[:2]] = 1
    model = sp.Model(sp.LogisticLoss() + sp.L1(0.02))
    assert sp.stability(model, X[:, :3], y, n_subsamples=12).selected == ["x0"]


def test_groups():
    labels = [f"g{j // 2}" for j in range(60)]
    model = sp.Model(sp.SquaredLoss() + sp.Group(0.25, labels))
    by_group = sp.stability(model, X, Y, groups=True, n_subsamples=6)
    by_column = sp.stability(model, X, Y, n_subsamples=6)
    assert by_group.selected == ["g0", "g1"] and by_group.columns == [*SIGNALS, "x3"]
    assert_allclose(by_group.frequency, by_column.frequency.iloc[::2])
    assert_allclose(by_group.expected_false, (by_column.mean_selected / 2) ** 2 / (0.5 * 30))


def test_each_half_learns_its_own_encoding():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 5], "y": Y})
    frame.loc[0, "a"] = 60
    model = LASSO.bind(lam=0.6)
    result = sp.stability(model, frame, "y ~ scale(a) + b", n_subsamples=8, groups=True)
    parts = [frame.iloc[half.rows] for half in halves(8)]
    known = [picked(np.c_[part.a / part.a.std(), part.b], part.y, 0.6) for part in parts]
    assert_allclose(result.frequency, np.mean(known, axis=0))
    assert result.frequency.iloc[0] >= 0.5


@pytest.mark.parametrize("weakness", [1.0, 0.5])
def test_storage_and_jobs_do_not_matter(weakness):
    options = {"n_subsamples": 6, "weakness": weakness, "sample_weight": np.arange(120) % 5}
    serial = sp.stability(LASSO, X, Y, [0.3, 0.1], **options)
    other = sp.stability(LASSO, sparse.csr_array(X), Y, [0.3, 0.1], n_jobs=2, **options)
    assert serial.path.equals(other.path)
    reseeded = sp.stability(LASSO, X, Y, [0.3, 0.1], random_state=1, **options)
    assert not serial.path.equals(reseeded.path)


def test_unpenalised_columns_can_be_left_out_of_the_candidates():
    model = sp.Model(sp.SquaredLoss() + sp.L1(LAM, on=range(2, 50)))
    with pytest.raises(ValueError, match="unpenalised columns"):
        sp.stability(model, X, Y, n_subsamples=2)
    assert sp.stability(model, X, Y, n_subsamples=10, columns=range(2, 50)).selected == ["x2"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LASSO, {"threshold": 0.5}, "threshold"),
        (LASSO, {"n_subsamples": 5}, "even"),
        (LASSO, {"weakness": 0}, "weakness"),
        (LASSO, {"groups": True}, "no groups"),
        (LASSO.bind(lam=1), {"max_false": 1}, "free Param"),
        (sp.Model(sp.SquaredLoss() + sp.Ridge(1.0)), {"n_subsamples": 2}, "every candidate"),
        (sp.Model(LASSO.objective, [sp.Box(-1, 1)]), {"weakness": 0.5}, "Box"),
        (sp.Model(LASSO.objective + sp.Fused(1.0)), {"weakness": 0.5}, "Fused"),
        (sp.Model(sp.SquaredLoss() + sp.ElasticNet(LAM, sp.Param("l2"))), {}, "one Param"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(ValueError, match=message):
        sp.stability(model, *tall(), **options)


def test_weakness_refuses_to_load_too_much_from_disk(tmp_path, monkeypatch):
    np.save(tmp_path / "X.npy", X)
    mapped, options = np.load(tmp_path / "X.npy", mmap_mode="r"), {"n_subsamples": 2}
    monkeypatch.setattr("spreg.inference.subsamples.DENSE_LIMIT_BYTES", X.nbytes // 2 - 1)
    with pytest.raises(MemoryError, match="Leave weakness at 1"):
        sp.stability(LASSO, mapped, Y, [0.3], weakness=0.5, **options)
    lazy = pytest.importorskip("dask.array").from_array(mapped)
    found, known = (sp.stability(LASSO, x, Y, [0.3], weakness=0.5, **options) for x in (lazy, X))
    assert found.path.equals(known.path)


def test_a_numpy_flag_serves_as_a_flag():
    assert "pairs" in sp.stability(LASSO, X, Y, [0.4], n_subsamples=2, pairs=np.True_).method


def test_summary_and_plots():
    along = sp.stability(LASSO, X, Y, [0.8, 0.4, 0.2], n_subsamples=6)
    assert "3 of 60 selected" in along.summary()
    assert_allclose(sp.plot(along).lines[0].get_ydata(), along.path["x0"])
    single = sp.stability(LASSO.bind(lam=0.1), X, Y, n_subsamples=6)
    bars = [bar.get_width() for bar in sp.plot(single).patches]
    assert_allclose(bars, single.frequency.nlargest(10))
    plt.close("all")
