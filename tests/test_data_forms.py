"""Every form of the same data gives the same certified fit."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.interpolate import BSpline
from sklearn.linear_model import Lasso

import spreg as sp

FORMS = {
    "array": lambda X: X,
    "fortran": np.asfortranarray,
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "arrow": lambda X: pa.table({f"c{j}": column for j, column in enumerate(X.T)}),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}
MODELS = {
    "squared": sp.Model(sp.SquaredLoss() + sp.L1(0.3)),
    "square-root": sp.Model(sp.SqrtLoss() + sp.L1(0.25)),
    "scaled": sp.Model(sp.ScaledLoss() + sp.L1(0.25)),
    "huber": sp.Model(sp.HuberLoss(1.0) + sp.L1(0.15)),
    # The ridge makes the optimum unique.
    "quantile": sp.Model(sp.QuantileLoss(0.3) + sp.ElasticNet(0.08, 0.02)),
    "logistic": sp.Model(sp.LogisticLoss() + sp.L1(0.08)),
    "poisson": sp.Model(sp.PoissonLoss() + sp.L1(0.25)),
    "score tube": sp.Model(sp.L1(1.0), [sp.ScoreTube(0.3)]),
}
# Small data is centred in a copy, larger data implicitly, and tall data is reduced to a triangle.
SHAPES = {"small": (40, 8), "implicit": (300, 150), "tall": (14_000, 20)}
CASES = [(name, shape) for name in MODELS for shape in SHAPES]
CASES.remove(("quantile", "tall"))  # Only slower: its rows are never reduced.


def draw(name, shape, seed):
    """Half-empty columns with non-zero means, a response to suit the loss, and weights 0 to 3."""
    rng, (n, p) = np.random.default_rng(seed), SHAPES[shape]
    X = rng.normal(1, 1, (n, p)) * (rng.random((n, p)) < 0.5) * rng.uniform(0.8, 1.5, p)
    y = X[:, :3] @ [2, -1.5, 1] + 0.5 * rng.standard_normal(n)
    y = {"logistic": 1.0 * (y > 0.5), "poisson": np.round(np.exp(np.minimum(y, 6) / 3))}.get(
        name, y
    )
    return X, y, rng.integers(0, 4, n)


@pytest.mark.parametrize(("name", "shape"), CASES)
@settings(max_examples=2)
@given(st.integers(0, 9999))
def test_forms_and_weights(name, shape, seed):
    # Each case draws its own forms and options, so that few examples cover them all.
    rng = np.random.default_rng([seed, CASES.index((name, shape))])
    forms = rng.permutation(list(FORMS))[: 4 if shape == "small" else 1]
    model, (X, y, weights) = MODELS[name], draw(name, shape, seed)
    options = {"fit_intercept": rng.random() < 0.7, "standardize": rng.random() < 0.5}
    rows = np.repeat(np.arange(len(y)), weights)
    repeated = model.fit(X[rows], y[rows], **options)
    assert repeated.coef.any()
    for form in dict.fromkeys(["array", "csr", *forms]):
        data = FORMS[form](X)
        fit = model.fit(data, y, sample_weight=weights, **options)
        assert_allclose(fit.coef, repeated.coef, atol=1e-6)
        assert_array_equal(fit.support, repeated.support)
        assert fit.objective == pytest.approx(repeated.objective, rel=1e-7)
        assert model.certify(data, y, repeated.coef, sample_weight=weights, **options).ok
        if name != "quantile":  # Its intercept, and its dual on tied rows, need not be unique.
            assert_allclose(fit.predict(data), repeated.predict(X), atol=1e-5, rtol=1e-6)
            for term in model.terms:
                dual = np.asarray(fit.dual(term))
                dual = dual[rows] if term is model.loss else dual
                assert_allclose(dual, repeated.dual(term), atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", ["array", "polars", "csr"])
def test_weighted_paths_against_scikit_learn(shape, form):
    X, y, weights = draw("squared", shape, 0)
    model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
    path = model.path(FORMS[form](X), y, n_values=4, min_ratio=0.05, sample_weight=weights)
    assert path.nonzeros[0] == 0 < path.nonzeros[1]
    for lam, fitted in zip(path.values, path, strict=True):
        expected = Lasso(lam, tol=1e-12).fit(X, y, weights).predict(X)
        assert_allclose(fitted.predict(FORMS[form](X)), expected, atol=1e-5)


# Categories and formulas

GROUP = sp.Model(sp.SquaredLoss() + sp.Group(0.02))
LEVELS = ["north", "east", "south", "west"]


def people(seed=0):
    rng = np.random.default_rng(seed)
    age, place, dose = rng.uniform(15, 45, 50), rng.permutation(50) % 4, rng.gamma(2, size=50)
    y = np.sin(age / 5) + place / 2 + dose + 0.3 * rng.standard_normal(50)
    region = pd.Categorical.from_codes(place, LEVELS)
    return pd.DataFrame({"y": y, "age": age, "region": region, "dose": dose})


@settings(max_examples=4)
@given(st.permutations(LEVELS), st.sampled_from(["y", "y ~ age + region * dose"]), st.booleans())
def test_neither_order_nor_names_of_levels_matter(order, response, standardize):
    table = people()
    expected = GROUP.fit(table, response, standardize=standardize).predict(table)
    reordered = table.assign(region=table.region.cat.reorder_categories(order, ordered=True))
    renamed = table.assign(region=table.region.cat.rename_categories(order))
    for other in (reordered, renamed, pl.from_pandas(reordered), pa.table(renamed)):
        fit = GROUP.fit(other, response, standardize=standardize)
        assert_allclose(fit.predict(other), expected, atol=1e-7)


def test_a_formula_is_its_design_with_a_group_for_each_term():
    table, new = people(), people(1).query("17 < age < 43")
    knots = [table.age.min()] * 4 + [table.age.median()] + [table.age.max()] * 4

    def design(rows):
        spline = BSpline.design_matrix(rows.age.to_numpy(), knots, 3).toarray()[:, 1:]
        return np.column_stack([spline, pd.get_dummies(rows.region), rows.age * rows.dose])

    by_hand = sp.Model(sp.SquaredLoss() + sp.Group(0.02, [0] * 4 + [1] * 4 + [2]))
    expected = by_hand.fit(design(table), table.y, standardize=True)
    fit = GROUP.fit(table, "y ~ bs(age, df=4) + region + age:dose", standardize=True)
    assert_allclose(fit.predict(new), expected.predict(design(new)), atol=1e-7)
    assert list(fit.table().group.unique()) == ["bs(age, df=4)", "region", "age:dose"]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ bs(age, df=6) + region",
        "y ~ bs(age, 4, degree=1, lower_bound=20) + bs(dose, knots=[1.5], degree=2)",
        "scale(y) ~ scale(age) + center(dose):region + scale(dose, center=False, ddof=0)",
        "y ~ standardize(age) + standardize(dose, center=False):region",
        "y ~ cr(age, df=4) + bs(center(dose), df=4, include_intercept=True)",
    ],
)
@settings(max_examples=3)
@given(st.integers(0, 99), st.sampled_from([0, 1]))
def test_knots_and_means_follow_the_weights(formula, seed, least):
    table, weights = people(seed), np.random.default_rng(seed).integers(least, 5, 50)
    table.loc[weights == 0, ["age", "dose"]] *= 10
    repeated = GROUP.fit(table.iloc[np.repeat(np.arange(50), weights)], formula)
    for fit in (
        GROUP.fit(table.assign(w=weights), formula, sample_weight="w"),
        GROUP.fit(table, formula, sample_weight=weights / 1000),
    ):
        assert_allclose(fit.coef, repeated.coef, atol=1e-7)
        assert_allclose(fit.predict(table), repeated.predict(table), atol=1e-6)


def test_rows_of_zero_weight_shape_no_transform():
    table, kept, formula = people(), np.arange(50) % 3 > 0, "y ~ poly(age, 2) + standardize(dose)"
    fit = GROUP.fit(table, formula, sample_weight=kept)
    assert_allclose(fit.coef, GROUP.fit(table[kept], formula).coef, atol=1e-8)
