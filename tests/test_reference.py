"""Single fits against R's answers on public data."""

import numpy as np
import pytest
from helpers import real_data, reference

import spreg as sp

CASES = [
    "birthwt_basis_group_lasso_std",
    "birthwt_basis_sparse_group_std",
    "diabetes64_lasso_std",
    "diabetes64_scad_std",
    "diabetes_dantzig_std",
    "diabetes_l1_ball_raw",
    "diabetes_lasso_raw",
    "diabetes_nonneg_lasso_std",
    "eyedata_group_lasso_std",
    "eyedata_lasso_std",
    "eyedata_scaled_lasso_std",
    "eyedata_sqrt_lasso_std",
    "eyedata_weighted_lasso_std",
    "prostate_lasso_std",
    "prostate_mcp_std",
    "prostate_sqrt_lasso_std",
    "riboflavin_elastic_net_raw",
    "riboflavin_lasso_std",
    "riboflavin_mcp_std",
]
SQUARED = sp.SquaredLoss()
MODELS = {
    "lasso": lambda lam: sp.Model(SQUARED + sp.L1(lam)),
    "nonneg_lasso": lambda lam: sp.Model(SQUARED + sp.L1(lam), [sp.NonNegative()]),
    "weighted_lasso": lambda lam, weights: sp.Model(SQUARED + sp.L1(lam, weights)),
    "elastic_net": lambda l1, l2: sp.Model(SQUARED + sp.ElasticNet(l1, l2)),
    "group_lasso": lambda lam, groups: sp.Model(SQUARED + sp.Group(lam, groups)),
    "sparse_group": lambda lam, alpha, groups: sp.Model(
        SQUARED + sp.SparseGroup(lam, groups, alpha)
    ),
    "scad": lambda lam, gamma: sp.Model(SQUARED + sp.SCAD(lam, gamma)),
    "mcp": lambda lam, gamma: sp.Model(SQUARED + sp.MCP(lam, gamma)),
    "sqrt_lasso": lambda lam: sp.Model(sp.SqrtLoss() + sp.L1(lam)),
    "scaled_lasso": lambda lam: sp.Model(sp.ScaledLoss() + sp.L1(lam)),
    "dantzig": lambda lam: sp.Model(sp.L1(1.0), [sp.ScoreTube(lam)]),
    "l1_ball": lambda radius: sp.Model(SQUARED, [sp.L1Ball(radius)]),
}


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize("name", CASES)
def test_fit_matches_r(name, solver):
    case = reference(name)
    X, y = real_data(case["data"])
    model, standardize = MODELS[case["model"]](**case["params"]), case["standardize"]
    fit = model.fit(X, y, standardize=standardize, solver=solver)
    theirs = np.array([case["coef"].get(column, 0.0) for column in X.columns])

    assert fit.certificate.ok
    assert solver == "auto" or fit.solver == solver
    assert model.certify(X, y, theirs, case["intercept"], standardize=standardize).ok
    assert model.certify(X, y, fit.coef, fit.intercept, standardize=standardize).ok
    if case.get("convexity") == "local":
        assert fit.certificate.kind == "stationary"
        assert fit.certificate.local_minimum
        return
    assert np.array_equal(fit.coef != 0, theirs != 0)
    assert np.abs(fit.coef - theirs).max() <= 1e-8 * np.abs(theirs).max()
    assert fit.intercept == pytest.approx(case["intercept"], rel=1e-6)
    assert fit.objective == pytest.approx(case["objective"], rel=1e-9)
    if "sigma" in case:
        assert fit.sigma == pytest.approx(case["sigma"], rel=1e-8)
    if "equivalent_lam" in case:
        assert fit.dual(model.constraints[0]) == pytest.approx(case["equivalent_lam"], rel=1e-8)


def test_exact_knots_match_lars():
    case = reference("path_diabetes_lasso")
    X, y = real_data(case["data"])
    path = sp.Model(SQUARED + sp.L1(sp.Param("lam"))).path(X, y, values="knots")

    np.testing.assert_allclose(path.values, case["knots"], rtol=1e-10)
    np.testing.assert_allclose(path.coefs.toarray(), case["coef_path"], atol=1e-7)
    np.testing.assert_allclose(path.intercepts, case["intercept_path"], rtol=1e-10)
    events = path.events()
    assert list(events["column"]) == [event["column"] for event in case["events"]]
    assert list(events["action"] == "enter") == [e["action"] == "enter" for e in case["events"]]
    np.testing.assert_allclose(events["lam"], [e["lam"] for e in case["events"]], rtol=1e-10)
