import dataclasses
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse

from spreg import datasets


def dense(X):
    return X.toarray() if issparse(X) else X


@pytest.mark.parametrize("design", datasets.DESIGNS)
def test_rows_have_the_stated_covariance(design):
    shape = {"rho": 0.6, "size": 3} if design in ("autoregressive", "block_correlated") else {}
    X = dense(datasets.make_regression(40_000, 7, 2, design, density=0.5, **shape).X)
    assert_allclose(X.T @ X / len(X), datasets.covariance(7, design, **shape), atol=0.04)


def test_covariances_by_hand():
    assert_allclose(datasets.covariance(3, "autoregressive", -0.5)[0], [1, -0.5, 0.25])
    blocks = datasets.covariance(3, "block_correlated", 0.3, 2)
    assert_allclose(blocks, [[1, 0.3, 0], [0.3, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize("design", datasets.DESIGNS)
@pytest.mark.parametrize("signal", datasets.SIGNALS)
def test_a_seed_repeats_and_the_truth_adds_up(design, signal):
    first, again, other = (
        datasets.make_regression(60, 30, 5, design, signal=signal, random_state=seed)
        for seed in (1, 1, 2)
    )
    assert_array_equal(first.y, again.y)
    assert not np.allclose(first.y, other.y)
    assert_allclose(first.y, dense(first.X) @ first.coef + first.noise)


def test_streams_are_separate():
    base = datasets.make_regression(20, 30)
    louder = datasets.make_regression(20, 30, k=3, sigma=2.0)
    assert_array_equal(base.X, louder.X)
    assert_allclose(2 * base.noise, louder.noise)
    assert_array_equal(base.coef, datasets.make_regression(50, 30, design="sparse").coef)


def test_the_result_is_frozen_and_copies_a_given_signal():
    coef = np.array([0.0, 2.0, 0.0])
    data = datasets.make_regression(5, 3, signal=coef)
    coef[0] = 1
    assert data.support.tolist() == [1]
    assert repr(data) == "Regression(n=5, p=3, k=1, sigma=1)"
    with pytest.raises(dataclasses.FrozenInstanceError):
        data.sigma = 2


@pytest.mark.parametrize("n", [6, 7, 40])
def test_orthonormal_is_exact(n):
    X = datasets.orthonormal(n, 6)
    assert_allclose(X.T @ X / n, np.eye(6), atol=1e-12)
    assert n == 6 or np.abs(X.mean(axis=0)).max() < 1e-12


def test_sparse_memory_follows_the_non_zeros():
    tracemalloc.start()
    X = datasets.sparse(20_000, 200_000, 0.001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    X.check_format()
    assert X.format == "csc" and X.has_canonical_format
    assert X.nnz == pytest.approx(4e6, rel=0.005)
    assert peak < 60 * X.nnz


def test_sparse_at_the_extremes():
    assert datasets.sparse(7, 9, 1.0).nnz == 63
    assert datasets.sparse(7, 9, 1e-30).nnz == 0


def test_signals():
    assert sorted(np.abs(datasets.sparse_signal(5, 2, 3.0))) == [0, 0, 0, 3, 3]
    assert_allclose(np.sort(np.abs(datasets.decaying_signal(3, 2))), [1 / 9, 1 / 4, 1])
    for quantiles in (False, True):
        coef = datasets.bernoulli_gaussian(100_000, 0.2, 2.0, quantiles)
        assert np.mean(coef != 0) == pytest.approx(0.2, abs=0.005)
        assert coef[coef != 0].std() == pytest.approx(2, rel=0.02)
    data = datasets.make_regression(25, 4000, 2000, signal="bernoulli_gaussian")
    assert data.coef[data.support].std() == pytest.approx(1 / 5, rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be at least 1"),
        ({"p": 2.5}, "p must be a whole number"),
        ({"k": 21}, "k must be from 0 to 20"),
        ({"sigma": np.nan}, "sigma must lie"),
        ({"design": "toeplitz"}, "choose from"),
        ({"signal": "dense"}, "choose from"),
        ({"signal": [1, 2]}, "20 finite"),
        ({"rho": 0.5}, "no correlation"),
        ({"design": "autoregressive", "rho": 1}, "rho must lie"),
        ({"design": "orthonormal"}, "at least 20 rows"),
        ({"design": "sparse", "density": 0}, "density must lie"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        datasets.make_regression(**{"n": 10, "p": 20} | options)
