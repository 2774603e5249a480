"""What the plots of paths, fits and penalties show, read back from their axes."""

import itertools

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import simulated, tall, wide
from matplotlib.text import Text

import spreg as sp

LAM, SQUARED = sp.Param("lam"), sp.SquaredLoss()
LASSO = sp.Model(SQUARED + sp.L1(LAM))


@sp.penalty
def berhu(b, delta=1.0):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - delta)) / (2 * delta)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_a_path_draws_every_curve_and_names_the_largest():
    path = LASSO.path(*wide(), n_values=20)
    ax, coefs = sp.plot(path, names=3), path.coefs.toarray()
    assert ax.get_xscale() == "log"
    assert ax.get_xlim() == (path.values[0], path.values[-1])
    assert [text.get_text() for text in ax.texts] == ["x0", "x1", "x2"]
    curves = {line.get_label(): line.get_xydata() for line in ax.lines}
    np.testing.assert_array_equal(curves["x1"], np.c_[path.values, coefs[:, 1]])
    assert len(ax.collections[0].get_segments()) == coefs.any(axis=0).sum() - 3


def test_values_in_any_order_are_drawn_in_order():
    ax = sp.plot(LASSO.path(*tall(), [0.1, 1.0, 0.01]))
    assert list(ax.lines[1].get_xdata()) == [1.0, 0.1, 0.01]


def test_a_radius_or_a_zero_makes_the_axis_linear():
    ball = sp.Model(SQUARED, [sp.L1Ball(LAM)])
    assert sp.plot(ball.path(*tall(), [1.0, 2.0, 3.0])).get_xscale() == "linear"
    assert sp.plot(LASSO.path(*tall(), [1.0, 0.1, 0.0])).get_xscale() == "linear"


@pytest.mark.parametrize(("values", "named"), [([0.5], 3), ([50.0, 40.0], 0)])
def test_one_value_or_no_coefficient_can_be_drawn(values, named):
    ax = sp.plot(LASSO.path(*tall(), values))
    ax.figure.canvas.draw()
    assert len(ax.texts) == named


@pytest.mark.parametrize("height", [1.5, 4.0])
def test_names_do_not_overlap(height):
    _, ax = plt.subplots(figsize=(5, height), layout="constrained")
    assert sp.plot(LASSO.path(*wide(), n_values=10), ax=ax, names=50) is ax
    ax.figure.canvas.draw()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) >= 4
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_many_columns_make_few_artists():
    path = sp.Model(SQUARED + sp.L1(LAM)).path(*simulated(30, 20_000), n_values=5)
    assert len(sp.plot(path).get_children()) < 40
    assert len(sp.plot(path[-1]).get_children()) < 20


def test_names_stay_text():
    X, y = tall()
    names = ["<b>", r"$\nonsense{$", "_a", "$x$", "e", "f"]
    param = sp.Param(r"$\bad{$")
    path = sp.Model(SQUARED + sp.L1(param)).path(pd.DataFrame(X, columns=names), y, n_values=5)
    ax, kkt = sp.plot(path), sp.plot(path[-1])
    for each in (ax, kkt, sp.plot(sp.L1(1.0, on=names[1:3]))[0]):
        each.figure.canvas.draw()
    for texts in (ax.texts, kkt.get_xticklabels()):
        shown = {text.get_text().replace(r"\$", "$").strip() for text in texts}
        assert shown >= set(names[:3])
    assert len(ax.legend().get_texts()) == len(ax.texts)


def picture(model, X, y):
    """The fit, its true scores, the drawn ones, the heights of the lines, and the dashes."""
    fit = model.fit(X, y)
    ax = sp.plot(fit)
    points = np.vstack([collection.get_offsets() for collection in ax.collections])
    drawn = points[np.argsort(points[:, 0]), 1]
    lines = sorted(line.get_ydata()[0] for line in ax.lines if line.get_marker() != "_")
    dashes = [line.get_xydata() for line in ax.lines if line.get_marker() == "_"]
    scores = X.T @ (y - fit.predict(X)) / len(y)
    return fit, scores, drawn, lines, dict(np.vstack([np.zeros((0, 2)), *dashes]))


@pytest.mark.parametrize(
    ("model", "bounds"),
    [
        (sp.Model(SQUARED + sp.L1(0.2)), [-0.2, 0.2]),
        (sp.Model(SQUARED + sp.SCAD(0.2)), [-0.2, 0.2]),
        (sp.Model(SQUARED + berhu(0.2)), [-0.2, 0.2]),
        (sp.Model(SQUARED + sp.L1(0.2), [sp.NonNegative()]), [0.2]),
        (sp.Model(sp.L1(1.0), [sp.ScoreTube(0.2)]), [-0.2, 0.2]),
    ],
    ids=repr,
)
def test_a_fit_draws_the_true_scores_within_their_bounds(model, bounds):
    _, scores, drawn, lines, _ = picture(model, *wide())
    np.testing.assert_allclose(drawn, scores, atol=1e-6)
    np.testing.assert_allclose(lines, bounds, rtol=1e-4)


@pytest.mark.parametrize("penalty", [sp.SCAD(0.2), berhu(0.2, 0.5), sp.Ridge(1.0)], ids=repr)
def test_a_slope_that_varies_is_marked_at_its_score(penalty):
    _, scores, _, _, dashes = picture(sp.Model(SQUARED + penalty), *wide())
    assert 0 in dashes
    for column, bound in dashes.items():
        assert bound == pytest.approx(scores[int(column)], abs=1e-5)


def test_weights_and_groups_are_drawn_as_shares_of_their_bounds():
    weights = np.linspace(0.5, 2, 100)
    _, scores, drawn, lines, _ = picture(sp.Model(SQUARED + sp.L1(0.2, weights)), *wide())
    np.testing.assert_allclose(drawn, scores / (0.2 * weights), atol=1e-6)
    assert lines == [-1, 1]
    groups = sp.Group(0.2, np.arange(100) // 4)
    _, scores, drawn, lines, _ = picture(sp.Model(SQUARED + groups), *wide())
    norms = np.linalg.norm(scores.reshape(-1, 4), axis=1)
    np.testing.assert_allclose(drawn, np.repeat(norms / 0.4, 4), atol=1e-6)
    assert lines == [1]


@pytest.mark.parametrize("ball", [sp.L1Ball(3.0), sp.PenaltyBall(berhu(1.0, 5.0), 3.0)], ids=repr)
def test_the_bound_of_a_ball_is_its_largest_score(ball):
    _, scores, drawn, lines, _ = picture(sp.Model(SQUARED, [ball]), *wide())
    np.testing.assert_allclose(drawn, scores, atol=1e-6)
    np.testing.assert_allclose(lines, np.abs(scores).max() * np.array([-1, 1]), rtol=1e-4)


def test_fits_from_a_path_are_drawn_at_their_own_value():
    path = sp.Model(SQUARED + sp.Ridge(LAM)).path(*tall(), [2.0, 1.0, 0.5])
    dashes = np.vstack([line.get_xydata() for line in sp.plot(path[2]).lines])
    np.testing.assert_allclose(
        dashes[:, 1], 0.5 * path[2].coef[dashes[:, 0].astype(int)], atol=1e-5
    )


def soft(v, level):
    return np.sign(v) * np.maximum(np.abs(v) - level, 0)


RULES = [
    (sp.L1(1.0), lambda v: soft(v, 1)),
    (2 * sp.Ridge(1.0), lambda v: v / 3),
    (sp.L1(1.0) + sp.Ridge(1.0), lambda v: soft(v, 1) / 2),
    (sp.MCP(1.0, 2.0), lambda v: np.where(abs(v) < 2, 2 * soft(v, 1), v)),
    # Steep enough to jump: the global minimiser is the hard threshold at sqrt(2 * 3), although
    # zero is a local minimiser up to 4.
    (4 * sp.MCP(1.0, 1.5), lambda v: v * (abs(v) > np.sqrt(6))),
    (berhu(1.0), lambda v: np.where(abs(v) < 2, soft(v, 1), v / 2)),
]


@pytest.mark.parametrize(("penalty", "rule"), RULES, ids=[repr(penalty) for penalty, _ in RULES])
def test_the_thresholding_rule_is_the_global_minimiser(penalty, rule):
    v, drawn = sp.plot(penalty, limit=5)[1].lines[-1].get_data()
    np.testing.assert_allclose(drawn[np.isfinite(v)], rule(v[np.isfinite(v)]), atol=0.01)


def test_penalties_stand_side_by_side():
    value, _, *planes = sp.plot(sp.L1(0.5), sp.Group(0.5), sp.Fused(0.5))
    b, heights = value.lines[0].get_data()
    np.testing.assert_allclose(heights, 0.5 * np.abs(b))
    norms = (lambda p: np.abs(p).sum(1), lambda p: np.hypot(*p.T), lambda p: np.abs(p @ [1, -1]))
    for plane, norm in zip(planes, norms, strict=True):
        sizes = norm(plane.collections[0].get_paths()[-1].vertices)
        np.testing.assert_allclose(sizes, sizes[0], rtol=0.01)


def test_bad_input_names_the_remedy():
    with pytest.raises(TypeError, match="not one"):
        sp.plot(SQUARED + sp.L1(1.0))
    with pytest.raises(ValueError, match="bind"):
        sp.plot(sp.L1(LAM))
    with pytest.raises(ValueError, match="3 panels"):
        sp.plot(sp.L1(1.0), ax=plt.subplots()[1])
    with pytest.raises(TypeError, match="cannot draw"):
        sp.plot(np.ones(3))


def test_score_bounds_of_the_lasso_are_its_kkt_conditions():
    X, y = tall()
    fit = LASSO.bind(lam=0.3).fit(X, y)
    scores, lower, upper, label = fit.score_bounds()
    np.testing.assert_allclose(scores, X.T @ (y - fit.predict(X)) / len(y), atol=1e-9)
    np.testing.assert_array_equal(lower, np.where(fit.coef > 0, np.nan, -0.3))
    np.testing.assert_array_equal(upper, np.where(fit.coef < 0, np.nan, 0.3))
    assert label == "score"


def test_a_penalty_is_drawn_on_the_columns_of_a_table():
    value, *_ = sp.plot(sp.L1(1.0, weights={"a": 2}), columns=pd.Index(["a", "b"]))
    b, heights = value.lines[0].get_data()
    np.testing.assert_allclose(heights, 2 * np.abs(b))
