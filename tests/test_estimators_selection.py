"""The estimators inside scikit-learn's SelectFromModel."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_selection import SelectFromModel

import spreg as sp

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 5)), columns=list("abcde"))
y = 5 * X.a + 0.5 * X.c + 0.1 * rng.normal(size=200)


def test_every_nonzero_coefficient_is_selected():
    selector = SelectFromModel(sp.Regressor(lam=0.1)).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["a", "c"]
    selector = SelectFromModel(sp.Classifier(lam=0.003)).fit(X, np.digitize(y, [-2, 2]))
    assert_array_equal(selector.get_support(), selector.estimator_.coef_.any(axis=0))


def test_a_model_without_zeros_selects_those_above_the_mean():
    ridge = sp.Regressor(sp.Model(sp.SquaredLoss() + sp.Ridge(sp.Param("penalty"))), penalty=0.1)
    assert ridge.fit(X, y).penalty == 0.1
    selector = SelectFromModel(sp.Regressor(ridge.model.bind(penalty=0.1))).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["a"]


def test_a_category_is_selected_as_one_column():
    table = X.assign(g=pd.Categorical(list("uvwx") * 50))[list("gabcde")]
    target, lasso = y + 3 * (table.g == "w"), sp.Regressor(lam=0.1)
    with pytest.raises(ValueError, match="importance_getter='feature_importances_'"):
        SelectFromModel(lasso).fit(table, target).get_support()
    selector = SelectFromModel(lasso, importance_getter="feature_importances_", threshold=1e-12)
    assert list(selector.fit(table, target).get_feature_names_out()) == ["g", "a", "c"]
