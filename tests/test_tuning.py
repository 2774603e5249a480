"""Cross-validation, against R's cv.glmnet and loops written by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import real_data, reference, simulated, tall, wide
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn import model_selection as splitters

import spreg as sp
from spreg.tuning.lines import Curve, Line

LAM = sp.Param("lam")
LASSO = sp.Model(sp.SquaredLoss() + sp.L1(LAM))
VALUES = [1.0, 0.3, 0.1, 0.03]
IDS = np.arange(40) % 4


def by_hand(model, X, y, values=VALUES, ids=IDS, **options):
    """Folds x values of mean squared errors, from fits to copies of the training rows."""
    fits = [
        [model.bind(lam=v).fit(X[ids != k], y[ids != k], **options) for v in values]
        for k in np.unique(ids)
    ]
    return np.array(
        [
            [np.mean((y[ids == k] - fit.predict(X[ids == k])) ** 2) for fit in row]
            for k, row in enumerate(fits)
        ]
    )


@pytest.mark.parametrize("name", ["prostate", "riboflavin"])
def test_cv_glmnet(name):
    expected, (X, y) = reference(f"cv_{name}"), real_data(name)
    given = expected["params"]
    tuning = sp.tune(LASSO, X, y, cv=given["fold_ids"], values=given["lambdas"], standardize=True)
    np.testing.assert_allclose(tuning.table["score"], expected["cvm"], rtol=1e-5)
    np.testing.assert_allclose(tuning.table["se"], expected["cvsd"], rtol=1e-5)
    np.testing.assert_allclose(tuning.fold_scores, expected["fold_mse"], rtol=1e-5)
    for rule in ("min", "1se"):
        chosen, fit = tuning.with_rule(rule), expected[f"fit_{rule}"]
        assert chosen.best == {"lam": expected[f"lambda_{rule}"]}
        assert chosen.fit.table()["coef"].to_dict() == pytest.approx(fit["coef"], abs=1e-5)
        assert chosen.fit.intercept == pytest.approx(fit["intercept"], abs=1e-5)


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (splitters.TimeSeriesSplit(3), None),
        (splitters.GroupKFold(4), np.arange(40) // 5),
        (splitters.RepeatedKFold(n_splits=4, n_repeats=2, random_state=0), None),
    ],
)
def test_splitters_agree_with_scikit_learn(cv, groups):
    X, y = tall()
    folds = list(cv.split(X, y, groups))
    theirs = linear_model.LassoCV(alphas=VALUES, cv=folds, tol=1e-12).fit(X, y)
    for ours in ({"cv": cv, "groups": groups}, {"cv": iter(folds)}):
        tuning = sp.tune(LASSO, X, y, values=VALUES, **ours)
        np.testing.assert_allclose(tuning.fold_scores, theirs.mse_path_.T, rtol=1e-6)
        assert tuning.best == {"lam": theirs.alpha_}


def test_a_number_of_folds_is_a_seeded_shuffle():
    def scores(**options):
        return sp.tune(LASSO, *wide(), values=VALUES, **options).fold_scores

    shuffled = splitters.KFold(10, shuffle=True, random_state=0)
    np.testing.assert_array_equal(scores(), scores(cv=shuffled))
    np.testing.assert_array_equal(scores(), scores(n_jobs=2))
    assert not np.allclose(scores(), scores(random_state=np.random.default_rng(1)))
    np.testing.assert_allclose(np.sort(scores(cv=4, groups=IDS), 0), np.sort(scores(cv=IDS), 0))


def test_logistic_folds_are_stratified_and_scored_by_deviance():
    X, y = tall()
    y = (y > np.quantile(y, 0.8)) * 1.0
    model = sp.Model(sp.LogisticLoss() + sp.L1(LAM))
    expected = [
        metrics.log_loss(y[test], model.bind(lam=0.05).fit(X[train], y[train]).predict(X[test]))
        for train, test in splitters.StratifiedKFold(4, shuffle=True, random_state=0).split(X, y)
    ]
    found = sp.tune(model, X, y, cv=4, values=[0.05]).fold_scores[:, 0]
    np.testing.assert_allclose(found, 2 * np.array(expected), rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        LASSO,
        sp.Model(sp.SquaredLoss() + sp.AdaptiveL1(LAM)),
        sp.Model(sp.SqrtLoss() + sp.L1(LAM)),
        sp.Model(sp.L1(1), [sp.ScoreTube(LAM)]),
    ],
    ids=["lasso", "adaptive", "square root", "dantzig"],
)
def test_scaling_and_pilots_come_from_the_training_rows(model):
    X, y = tall()
    X[7, 0] = 60
    found = sp.tune(model, X, y, cv=IDS, values=VALUES, standardize=True).fold_scores
    np.testing.assert_allclose(found, by_hand(model, X, y, standardize=True), rtol=1e-4)


@pytest.mark.parametrize("formula", ["y ~ bs(a, df=5) + b", "y ~ scale(a) + b"])
def test_a_formula_learns_from_the_training_rows(formula):
    X, y = tall()
    X[7, 0] = 60
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    found = sp.tune(LASSO, table, formula, cv=IDS, values=[0.02]).fold_scores[:, 0]
    for k in range(4):
        fit = LASSO.bind(lam=0.02).fit(table[k != IDS], formula)
        assert found[k] == pytest.approx(np.mean((y[k == IDS] - fit.predict(table[k == IDS])) ** 2))


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([6, 900]), st.booleans())
def test_weights_act_as_repeats_for_dense_and_sparse_data(seed, p, is_sparse):
    X, y = simulated(40, p, seed)
    X = np.where(np.abs(X) > 0.5, X + 1, 0.0)
    weights = np.random.default_rng(seed).integers(0, 4, 40)
    rows = np.repeat(np.arange(40), weights)
    design = sparse.csr_array(X) if is_sparse else X
    weighted = sp.tune(LASSO, design, y, cv=IDS, values=VALUES, sample_weight=weights)
    repeated = sp.tune(LASSO, X[rows], y[rows], cv=IDS[rows], values=VALUES)
    pd.testing.assert_frame_equal(weighted.table, repeated.table, rtol=1e-5)


@pytest.mark.parametrize("shape", [(40, 100), (200, 6)])
def test_data_on_disk(tmp_path, shape):
    X, y = simulated(*shape)
    np.save(tmp_path / "X.npy", X)
    on_disk = sp.tune(LASSO, np.load(tmp_path / "X.npy", mmap_mode="r"), y, cv=3, values=VALUES)
    pd.testing.assert_frame_equal(on_disk.table, sp.tune(LASSO, X, y, cv=3, values=VALUES).table)


def test_a_test_fold_of_zero_weight_counts_for_nothing():
    X, y = tall()
    kept = IDS != 2
    weighted = sp.tune(LASSO, X, y, cv=IDS, values=VALUES, sample_weight=kept)
    dropped = sp.tune(LASSO, X[kept], y[kept], cv=IDS[kept], values=VALUES)
    pd.testing.assert_frame_equal(weighted.table, dropped.table)


def test_an_uncertified_fold_is_named_with_its_value():
    with pytest.raises(sp.NotCertifiedError, match=r"Fold 0 .* lam = 0\.01"):
        sp.tune(LASSO, *wide(), cv=4, values=[0.01], tol=1e-300, max_iter=1)


@pytest.mark.parametrize(("sign", "expected"), [(1, 5.0), (-1, 1.0)])
def test_one_se_takes_the_most_regularised_value_in_a_band_that_is_left_and_entered(sign, expected):
    line = Line(LASSO, {}, np.array([3.0, 0.0, 1.0, 6.0, 2.0, 5.0, 4.0]), sign)
    curve = Curve(line, np.array([1.0, 9, 1.4, 9, 2, 1.4, 2]), np.full(7, 0.5))
    assert line.values[curve.within_one_se] == expected


def test_one_se_shrinks_a_radius():
    model = sp.Model(sp.SquaredLoss(), [sp.L1Ball(sp.Param("t"))])
    tuning = sp.tune(model, *tall(), cv=10, n_values=40, rule="1se")
    table = tuning.table
    lowest = table.loc[table["score"].idxmin()]
    assert tuning.best["t"] == table["t"][table["score"] <= lowest["score"] + lowest["se"]].min()
    assert tuning.best["t"] < tuning.choices["min"]["t"] == lowest["t"]


@pytest.mark.parametrize("method", ["cv", "est"])
def test_an_automatic_grid_is_extended(method):
    X, y = tall()
    start = LASSO.grid(X, y, 10, 0.2)
    tuning = sp.tune(LASSO, X, y, method=method, n_values=10, min_ratio=0.2)
    tried = tuning.table["lam"].to_numpy()
    assert tuning.best["lam"] < start[-1]
    np.testing.assert_allclose(tried, start[0] * 0.2 ** (np.arange(len(tried)) / 9))


def test_automatic_bounds_that_a_fold_cannot_meet_go_unscored():
    X, y = tall()
    model, ids = sp.Model(sp.L1(1), [sp.ResidualBall(LAM)]), np.arange(40) % 8
    tuning = sp.tune(model, X, y, cv=ids, n_values=8, fit_intercept=False)
    least = max(np.linalg.lstsq(X[ids != k], y[ids != k])[1][0] / 35 for k in range(8)) ** 0.5
    np.testing.assert_array_equal(tuning.table["score"].isna(), tuning.table["lam"] < least)
    assert "have no score" in tuning.summary()
    with pytest.raises(sp.InfeasibleError, match="Fold"):
        sp.tune(model, X, y, cv=ids, values=[0.9 * least], fit_intercept=False)


def test_given_values_are_kept_and_their_end_is_noted():
    tuning = sp.tune(LASSO, *tall(), values=[1.0, 0.5, 2.0])
    assert tuning.table["lam"].tolist() == [1.0, 0.5, 2.0]
    assert "lam = 0.5 is the smallest value tried" in tuning.summary()


@pytest.mark.parametrize("method", ["cv", "est", "sure", "bic", "theory"])
def test_constant_y(method):
    X, _ = wide()
    fit = sp.tune(LASSO, X, np.full(40, 0.3), method=method, cv=4, n_values=5).fit
    assert not fit.coef.any()
    assert fit.intercept == pytest.approx(0.3)


def test_several_params_agree_with_scikit_learn():
    X, y = wide()
    mix = sp.Param("mix")
    model = sp.Model(sp.SquaredLoss() + sp.ElasticNet(mix * LAM, (1 - mix) * LAM))
    folds = splitters.PredefinedSplit(IDS)
    theirs = linear_model.ElasticNetCV(
        l1_ratio=[0.5, 0.9, 1.0], alphas=VALUES, cv=folds, tol=1e-10, max_iter=100_000
    ).fit(X, y)
    ours = sp.tune(model, X, y, cv=folds, values={"mix": [0.5, 0.9, 1.0], "lam": VALUES})
    assert list(ours.table) == ["mix", "lam", "score", "se"]
    np.testing.assert_allclose(ours.table["score"], theirs.mse_path_.mean(2).ravel(), rtol=1e-4)
    assert ours.best == {"mix": theirs.l1_ratio_, "lam": theirs.alpha_}
    automatic = sp.tune(model, X, y, cv=2, values={"mix": [0.5, 1.0]}, n_values=5)
    tops = automatic.table.groupby("mix")["lam"].max()
    np.testing.assert_allclose(tops * tops.index, LASSO.lam_max(X, y))


def test_two_strengths_both_take_automatic_grids():
    model = sp.Model(sp.SquaredLoss() + sp.ElasticNet(sp.Param("l1"), sp.Param("l2")))
    tuning = sp.tune(model, *tall(), cv=2, n_values=5)
    assert tuning.table["l2"].nunique() == 6
    assert tuning.best == tuning.table.loc[tuning.table["score"].idxmin(), ["l1", "l2"]].to_dict()


def test_a_concave_fit_comes_from_the_path():
    X, y = wide(1)
    model = sp.Model(sp.SquaredLoss() + sp.MCP(LAM, gamma=1.5))
    tuning = sp.tune(model, X, y, cv=3, values=VALUES)
    expected = model.path(X, y, VALUES)[VALUES.index(tuning.best["lam"])]
    np.testing.assert_array_equal(tuning.fit.coef, expected.coef)


def test_a_param_of_the_loss_needs_a_fixed_score():
    X, y = tall()
    model = sp.Model(sp.HuberLoss(LAM) + sp.L1(0.01))
    with pytest.raises(ValueError, match="scoring="):
        sp.tune(model, X, y, values=[1, 0.3])
    tuning = sp.tune(model, X, y, cv=IDS, values=[1, 0.3], scoring=sp.SquaredLoss())
    np.testing.assert_allclose(tuning.fold_scores, by_hand(model, X, y, [1, 0.3]), rtol=1e-3)
    assert list(tuning.choices) == ["min"]


def test_a_result_pickles_and_keeps_names_as_text():
    X, y = tall()
    model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("<b>")))
    tuning = pickle.loads(pickle.dumps(sp.tune(model, X, y, values=VALUES)))
    np.testing.assert_allclose(tuning.predict(X), model.bind(**tuning.best).fit(X, y).predict(X))
    assert "<b>" in repr(tuning)
    assert "<b>" not in tuning._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "loo"}, "method must be one of"),
        ({"rule": "2se"}, "rule must be"),
        ({"method": "bic", "rule": "1se"}, "no standard errors"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 41}, "41 folds of only 40 rows"),
        ({"cv": "five"}, "cv must be"),
        ({"cv": []}, "no folds"),
        ({"cv": IDS[:-1]}, "one label for each of 40 rows"),
        ({"cv": np.zeros(40)}, "no training rows"),
        ({"cv": np.where(IDS, IDS, np.nan)}, "missing label in row 0"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "trains and tests on row 2"),
        ({"cv": [([0, 1, 2], [40])]}, "from 0 to 39"),
        ({"cv": [(range(30), range(30, 40))], "rule": "1se"}, "two folds"),
        ({"cv": IDS, "groups": IDS}, "groups has no effect"),
        ({"values": {"mu": [1]}}, "free Params are 'lam'"),
        ({"values": [1, -1]}, "L1's lam"),
        ({"values": []}, "non-empty"),
        ({"sigma": 1.0}, "does not use sigma"),
        ({"standardise": True}, "Unknown option"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sp.tune(LASSO, *tall(), **options)


def test_bad_models_and_data():
    X, y = tall()
    with pytest.raises(ValueError, match="needs a free Param"):
        sp.tune(LASSO.bind(lam=1), X, y)
    with pytest.raises(ValueError, match="'g' is not a plain strength"):
        sp.tune(sp.Model(sp.SquaredLoss() + sp.MCP(LAM, sp.Param("g"))), X, y)
    with pytest.raises(ValueError, match="indexes of X and groups differ"):
        sp.tune(LASSO, pd.DataFrame(X), y, cv=4, groups=pd.Series(IDS)[::-1])
    X[13, 2] = np.nan
    with pytest.raises(ValueError, match=r"'x2'.*row 13"):
        sp.tune(LASSO, X, y, values=VALUES)


@pytest.mark.parametrize(
    ("y", "names"),
    [("y", "ab"), ("y ~ .", "ab"), ("y ~ . - g", "ab"), ("y ~ a", "a"), ("y ~ a + g", "ag")],
)
def test_groups_by_a_column_s_name(y, names):
    X, response = simulated(40, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(g=IDS, y=response)
    found = sp.tune(LASSO, table, y, cv=4, values=VALUES, groups="g")
    assert found.fit.names == list(names) and "g" in table
    expected = by_hand(LASSO, table[list(names)].to_numpy(), response).mean(axis=0)
    np.testing.assert_allclose(found.table["score"], expected, rtol=1e-6)


def test_groups_by_name_need_a_table_with_that_column():
    X, y = tall()
    with pytest.raises(TypeError, match="not a table"):
        sp.tune(LASSO, X, y, groups="g")
    with pytest.raises(ValueError, match="groups: the table has no column 'g'"):
        sp.tune(LASSO, pd.DataFrame(X), y, groups="g")


@pytest.mark.parametrize("weighted", [False, True])
def test_folds_of_tall_data_match_scikit_learn(weighted):
    rng = np.random.default_rng(3)
    X = rng.standard_normal((8000, 30)) + 5
    # One column is constant outside the first fold, and one is mostly there.
    X[:, 3], X[:, 4] = np.arange(8000) < 50, X[:, 4] * np.where(np.arange(8000) < 900, 1e4, 1)
    y = X[:, :4] @ [1, -1, 0.5, 2] + rng.standard_normal(8000)
    weights = rng.integers(0, 3, 8000) * 1.0 if weighted else None
    values, folds = [0.3, 0.03, 0.003], splitters.KFold(8)
    theirs = linear_model.LassoCV(
        alphas=values, cv=folds, tol=1e-13, precompute=True, max_iter=10**4
    )
    theirs.fit(X, y, sample_weight=weights)
    model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
    tuned = sp.tune(model, X, y, cv=folds, values=values, sample_weight=weights)
    shares = np.ones(8) if weights is None else weights.reshape(8, -1).sum(axis=1)
    expected = theirs.mse_path_ @ shares / shares.sum()
    np.testing.assert_allclose(tuned.table["score"], expected, rtol=1e-7)
