"""The adaptive Lasso, against scikit-learn's ridge and Lasso."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import simulated, tall, wide
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Lasso, Ridge

import spreg as sp
from spreg.terms import adaptive


def model(*args, **options):
    return sp.Model(sp.SquaredLoss() + sp.AdaptiveL1(*args, **options))


def test_the_ratio_of_two_weights():
    X, y = simulated(100, 2)
    for offset, ratio in [(0.1, 4.5455), (0, 40)]:
        penalty = sp.AdaptiveL1(1e-3, [0.4, 0.01], offset=offset)
        slopes = np.abs(sp.Model(sp.SquaredLoss() + penalty).fit(X, y).dual(penalty))
        assert slopes[1] / slopes[0] == pytest.approx(ratio, abs=1e-4)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("n", "p", "form"),
    [
        (40, 6, np.asarray),
        (40, 100, np.asarray),
        (10_000, 20, np.asarray),
        (600, 2000, sparse.csr_array),
    ],
    ids=["tall", "wide", "reduced", "sparse"],
)
def test_the_default_is_a_lasso_weighted_by_a_ridge_pilot(n, p, form, standardize):
    X, y = simulated(n, p)
    X = np.where(X > 1, X, 0) * np.linspace(1, 3, p)
    spread = X.std(axis=0)
    pilot = Ridge(0.01 * n).fit(X / spread, y).coef_ / spread
    scale = spread if standardize else 1.0
    offset = np.linalg.norm(pilot * spread) / n**0.5 * scale / spread
    stretch = (np.abs(pilot * scale) + offset) ** 1.5 / scale
    expected = Lasso(0.02, tol=1e-12).fit(X * stretch, y).coef_ * stretch
    fit = model(0.02, gamma=1.5).fit(form(X), y, standardize=standardize)
    assert expected.any()
    np.testing.assert_allclose(fit.coef, expected, atol=1e-5)


@settings(max_examples=10)
@given(st.integers(0, 100), st.sampled_from([6, 60]))
def test_weights_act_as_repeats(seed, p):
    X, y = simulated(40, p, seed)
    weights = np.random.default_rng(seed).integers(0, 4, 40)
    rows, fixed = np.repeat(np.arange(40), weights), model(0.05, offset=0.1)
    weighted = fixed.fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(weighted.coef, fixed.fit(X[rows], y[rows]).coef, atol=1e-6)


@pytest.mark.parametrize("on", [None, ["e", "a", "b"]])
def test_every_form_of_pilot_is_in_the_users_units(on):
    X, y = tall()
    table = pd.DataFrame(X * np.arange(1, 7), columns=list("abcdef"))
    first = sp.Model(sp.SquaredLoss() + sp.L1(0.3)).fit(table, y)
    series = pd.Series(first.coef, first.names)
    sizes = (series * table.std(ddof=0)).abs()
    weights = 1 / (sizes + np.linalg.norm(sizes[on or first.names]) / 40**0.5)
    plain = sp.Model(sp.SquaredLoss() + sp.L1(0.1, weights[on or first.names], on=on))
    expected = plain.fit(table, y, standardize=True).coef
    forms = [first, first.coef, series[::-1], series[series != 0].to_dict()]
    for pilot in [*forms, series[on or first.names].tolist()]:
        copied = pickle.loads(pickle.dumps(model(0.1, pilot, on=on)))
        np.testing.assert_allclose(copied.fit(table, y, standardize=True).coef, expected, atol=1e-8)


def test_a_second_stage_serves_as_a_pilot_and_a_path_does_not():
    X, y = tall()
    table = pd.DataFrame(X).add_prefix("c")
    family = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
    first = family.bind(lam=0.05).fit(table, y)
    for stage in (sp.threshold(first, keep=2), sp.refit(first, table, y)):
        expected = model(0.1, stage.coef).fit(X, y).coef
        reordered = model(0.1, stage).fit(table.iloc[:, ::-1], y)
        np.testing.assert_allclose(reordered.coef[::-1], expected, atol=1e-10)
    with pytest.raises(TypeError, match="not Path"):
        model(0.1, family.path(X, y, [0.1, 0.2]))


def test_a_zero_pilot_without_an_offset_excludes_its_column():
    assert model(0.01, [0, 1, 1, 0, 0, 0], offset=0).fit(*tall()).support.tolist() == [1, 2]


def test_a_path_learns_its_pilot_once(monkeypatch):
    calls, original = [], adaptive.ridge_pilot
    monkeypatch.setattr(adaptive, "ridge_pilot", lambda *a: calls.append(a) or original(*a))
    path = model(sp.Param("lam")).path(*wide(), n_values=20)
    assert len(calls) == 1
    assert path.nonzeros[0] == 0 < path.nonzeros[1]
    assert "pilot" in str(path.model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pilot": "ridge"}, "coefficients or a Fit"),
        ({"pilot": sp.Model(sp.SquaredLoss())}, "Fit the pilot's model first"),
        ({"pilot": [1, 2]}, "applies to 6 columns"),
        ({"pilot": {"x1": np.inf}}, "infinite for column 'x1'"),
        ({"gamma": -1}, "gamma"),
        ({"ridge": 0}, "ridge"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model(0.1, **options).fit(*tall())
