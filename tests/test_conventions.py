"""The recipes of docs/conventions.md, with and without weights and an intercept."""

import numpy as np
import pytest
from helpers import simulated
from numpy.testing import assert_allclose
from sklearn import linear_model

import spreg as sp

X, y = simulated(30, 4)
X, y = X * [1, 2, 0.5, 3] + [1, -2, 0.5, 0], y + 3
WEIGHTS = 1.0 + np.arange(30) % 4
FAMILIES = {
    "gaussian": (sp.SquaredLoss(), y),
    "binomial": (sp.LogisticLoss(), 1.0 * (y > 3)),
    "poisson": (sp.PoissonLoss(), np.floor(np.abs(y))),
}
# From glmnet 5.0, with lambda=0.1, alpha=0.5 and thresh=1e-22.
GLMNET = [
    ("gaussian", True, True, False, [1.98078807, -0.71791373, 1.87841064, 0.04172215]),
    ("gaussian", True, True, True, [1.94636076, -0.71765130, 1.93101916, 0.05143106]),
    ("gaussian", False, True, False, [1.68238029, -0.53741330, 1.14515527, 0.01466983]),
    ("gaussian", False, True, True, [1.75120106, -0.49415774, 1.21556497, 0.00329383]),
    ("gaussian", False, False, False, [1.71447113, -0.56707560, 0.94552915, 0.04122590]),
    ("binomial", True, True, True, [0.92208749, -0.40172410, 1.13039205, 0]),
    ("binomial", False, True, False, [0.40361296, -0.07312370, 0, -0.03274361]),
    ("poisson", True, False, True, [0.26044789, -0.24485723, 0.40021802, -0.01906176]),
    ("poisson", False, True, True, [0.25184298, -0.22979987, 0.43552516, -0.01676442]),
]


@pytest.mark.parametrize(("family", "intercept", "standardize", "weighted", "coef"), GLMNET)
def test_glmnet(family, intercept, standardize, weighted, coef):
    (loss, response), weights = FAMILIES[family], WEIGHTS if weighted else None

    def size(values, centred):
        mean = np.average(values, axis=0, weights=weights)
        return np.sqrt(np.average((values - centred * mean) ** 2, axis=0, weights=weights))

    s = size(response, intercept) if family == "gaussian" else 1
    scale = size(X, True) if standardize and not intercept else 1
    fit = sp.Model(loss + sp.ElasticNet(0.05, 0.05 / s)).fit(
        X / scale,
        response,
        sample_weight=weights,
        fit_intercept=intercept,
        standardize=standardize and intercept,
    )
    assert_allclose(fit.coef / scale, coef, atol=1e-7)


TIGHT = {"tol": 1e-12, "max_iter": 100_000}
SCIKIT_LEARN = {
    "lasso": (linear_model.Lasso(0.1, **TIGHT), "gaussian", lambda n: sp.L1(0.1)),
    "elastic net": (
        linear_model.ElasticNet(0.1, l1_ratio=0.3, **TIGHT),
        "gaussian",
        lambda n: sp.ElasticNet(0.03, 0.07),
    ),
    "ridge": (linear_model.Ridge(3.0), "gaussian", lambda n: sp.Ridge(3 / n)),
    "logistic": (
        linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", **TIGHT),
        "binomial",
        lambda n: sp.Ridge(1 / (0.5 * n)),
    ),
    "poisson": (
        linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", **TIGHT),
        "poisson",
        lambda n: sp.Ridge(0.1),
    ),
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [np.ones(30), WEIGHTS], ids=["unweighted", "weighted"])
class TestScikitLearn:
    def agree(self, theirs, objective, response, weights, intercept):
        theirs.set_params(fit_intercept=intercept).fit(X, response, sample_weight=weights)
        fit = sp.Model(objective).fit(X, response, sample_weight=weights, fit_intercept=intercept)
        assert_allclose(fit.coef, theirs.coef_.ravel(), atol=1e-6)

    @pytest.mark.parametrize("name", SCIKIT_LEARN)
    def test_smooth_losses(self, name, weights, intercept):
        theirs, family, penalty = SCIKIT_LEARN[name]
        loss, response = FAMILIES[family]
        self.agree(theirs, loss + penalty(weights.sum()), response, weights, intercept)

    def test_quantile(self, weights, intercept):
        theirs = linear_model.QuantileRegressor(quantile=0.31, alpha=0.1)
        self.agree(theirs, sp.QuantileLoss(0.31) + sp.L1(0.1), y, weights, intercept)

    def test_logistic_lasso(self, weights, intercept):
        theirs = linear_model.LogisticRegression(
            C=0.5, l1_ratio=1, solver="saga", random_state=0, **TIGHT
        )
        if theirs.get_params().get("penalty") == "l2":  # Older releases ignore l1_ratio alone.
            theirs.set_params(penalty="elasticnet")
        loss, response = FAMILIES["binomial"]
        self.agree(theirs, loss + sp.L1(1 / (0.5 * weights.sum())), response, weights, intercept)
