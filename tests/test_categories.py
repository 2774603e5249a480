"""A category's levels are collinear. Their ties are broken one way, and it counts once."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

import spreg as sp

LAM, SQUARED = sp.Param("lam"), sp.SquaredLoss()
VALUES = np.geomspace(0.5, 0.005, 25)


def table_with(labels, seed=0, n=120):
    """Five numeric columns and a category g, whose levels have effects 0, 2, 4 and so on."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((n, 5)), columns=list("pqrst"))
    codes = rng.integers(len(labels), size=n)
    table["g"] = pd.Categorical.from_codes(codes, list(labels))
    return table, (table.p + 2 * codes + rng.standard_normal(n)).to_numpy()


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("penalty", [sp.L1, sp.MCP, sp.AdaptiveL1])
@pytest.mark.parametrize("labels", ["ab", "ba"])
def test_two_levels_act_as_one_column_of_0_and_1(labels, penalty, standardize):
    model = sp.Model(SQUARED + penalty(LAM))
    for seed in range(3):
        table, y = table_with(labels, seed)
        path = model.path(table, y, VALUES, standardize=standardize)
        coefs = pd.DataFrame(path.coefs.toarray(), columns=path[0].names)
        assert not coefs["g[a]"].any()
        assert coefs["g[b]"].any()
        if penalty is not sp.AdaptiveL1:
            coded = table.assign(g=1.0 * (table.g == "b"))
            right = model.path(coded, y, VALUES, standardize=standardize).coefs.toarray()
            assert_allclose(coefs.drop(columns="g[a]"), right, atol=1e-5)


@pytest.mark.parametrize("solver", ["native", "proximal", "clarabel"])
def test_four_levels_take_one_end_of_their_tie_whatever_the_solver_or_their_order(solver):
    """Either middle level could be the one at zero."""
    table, y = table_with("dcba")
    model = sp.Model(SQUARED + sp.L1(0.01))
    fit = model.fit(table, y, solver=solver)
    coef = fit.table(all=True)["coef"]
    assert coef["g[b]"] == 0 > coef["g[c]"]
    assert fit.unique is False
    X = pd.get_dummies(table, dtype=float)
    assert_allclose(fit.predict(table), Lasso(0.01, tol=1e-12).fit(X, y).predict(X), atol=1e-5)
    turned = table.assign(g=table.g.cat.reorder_categories(list("cabd")))[::-1]
    other = model.fit(turned, y[::-1]).table(all=True)["coef"]
    assert_allclose(other[coef.index], coef, atol=1e-5)


def test_unpenalised_levels_are_measured_from_the_first():
    table, y = table_with("cab")
    fit = sp.Model(SQUARED + sp.L1(0.0, on=["p"])).fit(table, y)
    X = np.c_[table.iloc[:, :5], table.g == "c", table.g == "b", np.ones(len(y))]
    right = np.linalg.lstsq(X, y, rcond=None)[0]
    coef = fit.table(all=True)["coef"]
    assert_allclose(coef[[*"pqrst", "g[c]", "g[b]", "g[a]"]], [*right[:-1], 0], atol=1e-8)


def test_a_term_that_tells_the_levels_apart_is_obeyed():
    table, y = table_with("ab")
    fit = sp.Model(SQUARED + sp.L1(0.01), [sp.Box(-np.inf, 0, on="g")]).fit(table, y)
    assert fit.coef[5] < 0 == fit.coef[6]
    ridge = sp.Model(SQUARED + sp.ElasticNet(0.01, 0.1)).fit(table, y)
    assert ridge.coef[5] == pytest.approx(-ridge.coef[6])
    assert ridge.unique


def test_stability_counts_a_category_once():
    table, y = table_with("abcd")
    model = sp.Model(SQUARED + sp.L1(LAM))
    stable = sp.stability(model, table, y, n_subsamples=20, max_false=2)
    assert list(stable.frequency.index) == [*"pqrst", "g"]
    assert stable.frequency["g"] == 1
    assert {f"g[{level}]" for level in "abcd"} <= set(stable.columns)
    assert len(sp.stability(model, table, y, n_subsamples=4, groups=False).frequency) == 9
