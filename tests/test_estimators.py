"""The scikit-learn estimators, against scikit-learn's own checks and models."""

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import simulated, tall
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import spreg as sp

X, y = tall()
LAM = sp.Param("lam")
LASSO = sp.Model(sp.SquaredLoss() + sp.L1(LAM))
NET = sp.ElasticNet(sp.Param("l1"), sp.Param("l2"))
RIDGE_LOGISTIC = sp.Model(sp.LogisticLoss() + sp.Ridge(LAM))
FRAME = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(
    kind=pd.Categorical(np.array(["low", "mid", "high"])[np.digitize(X[:, 2], [-0.5, 0.5])])
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        sp.Regressor(),
        sp.Classifier(),
        sp.Regressor(sp.Model(sp.SquaredLoss() + sp.L1(0.05)), standardize=True),
        sp.Regressor(sp.Model(sp.SquaredLoss() + NET, [sp.Box(-50, 50)]), l1=0.01, l2=0.01),
        sp.Classifier(sp.Model(sp.LogisticLoss() + NET), l1=0.01, l2=0.01),
    ],
    ids=["regressor", "classifier", "no Params", "Params", "classifier with Params"],
)
def test_check_estimator(estimator):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_grid_search_in_a_pipeline_agrees_with_scikit_learn():
    values, weights = [1.0, 0.1, 0.01], np.arange(40) % 3
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), last), {f"{step}__{name}": values}).fit(
            X, y, **{f"{step}__sample_weight": weights}
        )
        for last, step, name in [
            (sp.Regressor(LASSO), "regressor", "lam"),
            (Lasso(tol=1e-12), "lasso", "alpha"),
        ]
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_allclose(ours.best_estimator_[-1].coef_, theirs.best_estimator_[-1].coef_, atol=1e-9)
    assert ours.best_estimator_[-1].fit_.certificate.ok


def test_params_are_parameters():
    estimator = sp.Regressor(LASSO)
    assert estimator.get_params()["lam"] is None
    assert clone(estimator.set_params(lam=0.3)).lam == 0.3 and "lam=0.3" in repr(estimator)
    estimator.lam = 0.2
    assert clone(estimator).fit(X, y).fit_.model == LASSO.bind(lam=0.2)
    assert sp.Regressor().set_params(lam=0.2).fit(X, y).fit_.model == LASSO.bind(lam=0.2)
    with pytest.raises(ValueError, match="Invalid parameter 'alpha'"):
        estimator.set_params(alpha=1)


def test_search_over_models_with_different_params():
    ball = sp.Model(sp.SquaredLoss(), [sp.L1Ball(sp.Param("radius"))])
    grid = [{"model": [LASSO], "lam": [1.0]}, {"model": [ball], "radius": [0.1, 4.5]}]
    search = GridSearchCV(sp.Regressor(), grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {"model": ball, "radius": 4.5}


def test_clone_keeps_constraints_and_a_users_penalty():
    @sp.penalty
    def largest(b):
        return cp.max(cp.abs(b))

    model = sp.Model(sp.SquaredLoss() + largest(LAM), [sp.NonNegative(), sp.LinearEq([1] * 6, 1)])
    coef = clone(sp.Regressor(model, lam=5.0)).fit(X, y).coef_
    assert coef.min() >= 0 and coef.sum() == pytest.approx(1) and coef.max() < 0.5
    assert_allclose(coef, model.bind(lam=5.0).fit(X, y).coef)


@pytest.mark.parametrize("form", [lambda frame: frame, pl.from_pandas])
def test_frames_keep_names_and_categories(form):
    model = sp.Model(sp.SquaredLoss() + sp.Group(LAM, weights={"a": 0}))
    search = GridSearchCV(sp.Regressor(model), {"lam": [0.01, 1]}, cv=3, error_score="raise")
    best = search.fit(form(FRAME), y).best_estimator_
    assert best.fit_.names == ["a", "b", "kind[high]", "kind[low]", "kind[mid]"]
    assert list(clone(best).fit(FRAME, y).feature_names_in_) == ["a", "b", "kind"]
    assert best.n_features_in_ == 3
    expected = model.bind(lam=0.01).fit(FRAME, y).predict(FRAME)
    assert_allclose(best.predict(form(FRAME.iloc[:, ::-1].assign(extra=1))), expected)
    with pytest.raises(ValueError, match="no column 'b'"):
        best.predict(form(FRAME.drop(columns="b")))


def test_sparse_input_stays_sparse(monkeypatch):
    X = sparse.random_array((300, 400), density=0.02, format="csr", rng=0)
    y = X @ np.arange(400.0) ** 2 / 1e4
    expected = Lasso(0.02, tol=1e-12).fit(X.toarray(), y).predict(X.toarray())
    for kind in (sparse.csr_array, sparse.csc_array):

        def only_parts(self, *args, whole=kind.toarray, **options):
            assert self.shape != X.shape
            return whole(self, *args, **options)

        monkeypatch.setattr(kind, "toarray", only_parts)
    assert_allclose(sp.Regressor(LASSO, lam=0.02).fit(X, y).predict(X), expected, atol=1e-5)


@pytest.mark.parametrize(
    "labels",
    [
        lambda high: np.where(high, "yes", "no"),
        lambda high: high,
        lambda high: np.where(high, 7, -1).tolist(),
        lambda high: pd.Series(np.where(high, "b", "a"), dtype="category"),
        lambda high: pd.Series(np.where(high, "b", "a"), dtype="string[pyarrow]"),
        lambda high: pl.Series(np.where(high, "b", "a")),
        lambda high: np.where(high, np.datetime64("2021-01-01"), np.datetime64("2020-01-01")),
    ],
)
def test_labels_of_any_type(labels):
    ours = sp.Classifier(RIDGE_LOGISTIC, lam=0.05).fit(X, labels(y > 0))
    theirs = LogisticRegression(C=1 / (40 * 0.05), tol=1e-12, solver="newton-cholesky")
    theirs.fit(X, y > 0)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-6)
    assert_array_equal(ours.predict(X), np.asarray(labels(theirs.predict(X))))
    assert ours.coef_.shape == (1, 6) and ours.fit_.certificate.ok


def test_more_classes_go_one_against_the_rest():
    X, y = simulated(60, 4)
    labels = np.array(["c", "a", "b"])[np.digitize(y, [-1, 1])]
    ours = sp.Classifier(RIDGE_LOGISTIC, lam=0.05).fit(X, labels)
    binary = LogisticRegression(C=1 / (60 * 0.05), tol=1e-12, solver="newton-cholesky")
    theirs = OneVsRestClassifier(binary).fit(X, labels)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert len(ours.fits_) == 3 and not hasattr(ours, "fit_")
    assert list(ours.fit(X, labels, labels != "b").classes_) == ["a", "c"]


def test_a_users_loss_classifies_without_probabilities():
    @sp.loss
    def squared_hinge(y, eta):
        return cp.square(cp.pos(1 - cp.multiply(2 * y - 1, eta)))

    def objective(b):
        margins = np.sign(y) * (X @ b[:6] + b[6])
        return np.mean(np.maximum(1 - margins, 0) ** 2) + 0.05 * b[:6] @ b[:6]

    ours = sp.Classifier(sp.Model(squared_hinge() + sp.Ridge(0.1))).fit(X, y > 0)
    assert_allclose(ours.coef_[0], optimize.minimize(objective, np.zeros(7)).x[:6], atol=1e-4)
    assert not hasattr(ours, "predict_proba")


@pytest.mark.parametrize(
    ("estimator", "data", "message"),
    [
        (sp.Regressor(LASSO), (X, y), r"Regressor\(model, lam=...\)"),
        (sp.Regressor(LASSO, lam=1, alpha=1), (X, y), "no free Param 'alpha'"),
        (sp.Regressor(sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("tol")))), (X, y), "Rename"),
        (sp.Regressor(sp.L1(1)), (X, y), "takes a sp.Model"),
        (sp.Regressor(), (FRAME, "a ~ b"), "use Model.fit"),
        (sp.Regressor(), (FRAME, pd.Series(y)[::-1]), "indexes of X and y differ"),
        (sp.Regressor(), (FRAME.astype({"kind": str}), y), "'kind' holds text"),
        (sp.Classifier(), (FRAME, pd.Series(y > 0)[::-1]), "indexes of X and y differ"),
        (sp.Classifier(), (X, ["a", None] * 20), "missing value .* row 1"),
        (sp.Classifier(), (X, y), "continuous"),
        (sp.Classifier(), (X, y > 0, y > 0), "one class"),
        (sp.Classifier(LASSO, lam=1), (X, y > 0), "LogisticLoss"),
    ],
)
def test_refusals(estimator, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimator.fit(*data)
