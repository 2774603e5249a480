"""The constants of a design, against worked values and brute force."""

import itertools
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import real_data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import hadamard

from spreg import MCP, datasets
from spreg import diagnostics as dg

RAW = {"fit_intercept": False}


def realise(G):
    values, vectors = np.linalg.eigh(G)
    return np.sqrt(len(G) * np.maximum(values, 0))[:, None] * vectors.T


def brute_compatibility(X, k, c):
    d, signs = cp.Variable(X.shape[1]), cp.Parameter(k)
    cone = [cp.multiply(signs, d[:k]) >= 0, signs @ d[:k] == 1, cp.norm1(d[k:]) <= c]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ d) / len(X)), cone)
    values = []
    for pattern in itertools.product([1, -1], repeat=k - 1):
        signs.value = np.array([1, *pattern])
        values.append(problem.solve(solver="CLARABEL"))
    return k * min(values)


def contains(figure, value, slack=1e-7):
    return figure.lower - slack <= value <= figure.upper + slack


@pytest.mark.parametrize(("rho", "full"), [(0, 2 / 11), (0.5, 1 / 6), (0.9, 0.047309)])
def test_a_singular_design_with_positive_constants(rho, full):
    G = np.eye(4)
    G[0, 1] = G[1, 0] = rho
    G[2, 3] = G[3, 2] = 1
    design = dg.prepare(realise(G), **RAW)
    found = dg.restricted_eigenvalues(design, [0])
    assert dg.sparse_eigenvalues(design, 4).smallest.value == 0
    assert dg.compatibility(design, [0]).value == pytest.approx(1 - rho**2)
    assert found.on_support.value == pytest.approx(1 - rho**2)
    assert dg.irrepresentable(design, [1, 0, 0, 0]).margin.value == pytest.approx(1 - rho)
    assert found.full.kind == "bracket"
    assert (1 - rho) / 10 - 1e-9 <= found.full.lower <= full
    assert found.full.upper == pytest.approx(full, abs=5e-7)


@pytest.mark.parametrize("c", [1, 3])
def test_a_duplicate_of_the_support_destroys_every_constant(c):
    X = datasets.independent(30, 4)[:, [0, 0, 2, 3]]
    found = dg.restricted_eigenvalues(X, [0], c)
    assert found.compatibility.value == found.on_support.value == found.full.value == 0
    condition = dg.irrepresentable(X, [1, 0, 0, 0])
    assert condition.margin.value == 0 and list(condition.offenders) == ["x1"] and not condition
    assert dg.oracle_bounds(X, [1, 0, 0, 0], 0.1).fast.value == np.inf


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(5, 60), st.integers(1, 4), st.sampled_from([0, 0.3, 1, 3]))
def test_compatibility_is_exact_and_its_bracket_holds(seed, n, k, c):
    rng = np.random.default_rng(seed)
    p = rng.integers(5, 50)
    X = datasets.autoregressive(n, p, rng.uniform(-0.8, 0.8), rng) * rng.uniform(0.3, 3, p)
    truth = brute_compatibility(X, k, c)
    assert dg.compatibility(X, range(k), c, **RAW).value == pytest.approx(truth, 1e-6, 1e-7)
    assert contains(dg.compatibility(X, range(k), c, exact_up_to=0, **RAW), truth)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 30), st.integers(1, 2), st.sampled_from([0.2, 1, 3]))
def test_eigenvalue_brackets_contain_a_search_of_the_whole_cone(seed, n, k, c):
    X = datasets.autoregressive(n, 3, 0.6, seed)
    angle = np.linspace(0, 2 * np.pi, 2001)[:, None]
    spill = np.linspace(-c, c, 301)
    # With three columns, a grid over two numbers covers every direction of the cone.
    cos, sin = np.cos(angle), np.sin(angle)
    size = np.abs(cos) + np.abs(sin)
    parts = (1, spill * cos / size, spill * sin / size) if k == 1 else (cos, sin, spill * size)
    d = np.stack(np.broadcast_arrays(*parts)).reshape(3, -1)
    length = np.sum(d * (X.T @ X / n @ d), axis=0)
    found = dg.restricted_eigenvalues(X, range(k), c, **RAW)
    for figure, part in (found.on_support, d[:k]), (found.full, d):
        least = (length / np.sum(part**2, axis=0)).min()
        assert figure.lower - 1e-9 <= least <= figure.upper + 1e-3


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_constants_follow_the_units(unit):
    X = datasets.independent(40, 60)
    scaled = dg.compatibility(unit * X, [0, 1], 1).value
    assert scaled == pytest.approx(unit**2 * dg.compatibility(X, [0, 1], 1).value, 1e-6, 0)
    assert scaled > 0


def test_mixed_units_do_not_look_like_dependence():
    X = datasets.orthonormal(20, 4) * [1e8, 0.1, 1, 1]
    figure = dg.compatibility(X, [0, 1])
    assert figure.lower > 0 and contains(figure, 2 / (1e-16 + 100))


def test_the_order_of_a_support_does_not_matter():
    X = datasets.autoregressive(20, 3, 0.5) * [1, 2, 3]
    assert dg.oracle_estimator(X, X @ [1, 2, 3], [2, 0, 1]).coef == pytest.approx([1, 2, 3])
    shuffled, plain = (dg.compatibility(X, order).value for order in ([2, 0, 1], [0, 1, 2]))
    assert shuffled == pytest.approx(plain)


def test_large_supports_get_a_bracket():
    figure = dg.compatibility(datasets.independent(300, 80), range(40))
    assert figure.kind == "bracket" and 0 < figure.lower < figure.upper < 1
    with pytest.raises(ValueError, match="Only a bracket"):
        float(figure)
    found = dg.restricted_eigenvalues(datasets.orthonormal(50, 40), range(30))
    assert (found.on_support.value, found.full.value) == pytest.approx((1, 1))


def test_an_incoherent_wide_design_has_a_positive_bound_without_search():
    X = np.hstack([32 * np.eye(1024)[:, :1000], hadamard(1024)[:, :100]])
    figure = dg.compatibility(X, range(12), c=1, **RAW)
    assert figure.lower == pytest.approx((1 - 12 / 32) ** 2) and figure.upper >= figure.lower


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(3, 30), st.integers(1, 8))
def test_sparse_eigenvalues_against_brute_force(seed, n, m):
    X = datasets.block_correlated(n, 8, 0.5, 3, seed)
    G = np.cov(X.T, bias=True)
    values = [np.linalg.eigvalsh(G[np.ix_(s, s)]) for s in itertools.combinations(range(8), m)]
    exact, rough = dg.sparse_eigenvalues(X, m), dg.sparse_eigenvalues(X, m, max_subsets=0)
    assert exact.smallest.value == pytest.approx(np.min(values), abs=1e-12)
    assert exact.largest.value == pytest.approx(np.max(values))
    assert contains(rough.smallest, np.min(values)) and contains(rough.largest, np.max(values))


def test_coherence_names_the_duplicates():
    table = pd.DataFrame(datasets.independent(50, 3), columns=["age", "dose", "kg"])
    table = table.assign(flat=0.1, lb=2.2 * table.kg + 5, youth=0.1 * table.dose - table.age)
    found = dg.coherence(table)
    assert found.coherence.value == pytest.approx(1) and found.pair == ("kg", "lb")
    assert [pair[:2] for pair in found.near_duplicates] == [("kg", "lb"), ("age", "youth")]
    assert found.near_duplicates[1][2] == pytest.approx(table.age.corr(table.youth))
    assert found.constant == ["flat"]
    capped = dg.coherence(table, max_pairs=1)
    assert capped.count == 2 and len(capped.near_duplicates) == 1
    assert dg.coherence(table[["age", "flat"]]).pair is None
    assert dg.coherence(table[["age", "kg"]]).near_duplicates == []


def test_blocks_give_the_same_answers(monkeypatch):
    X = datasets.autoregressive(30, 41, 0.8)
    whole = dg.sparse_eigenvalues(X, 6)
    monkeypatch.setattr("spreg.diagnostics.design.BLOCK_ENTRIES", 400)
    sizes = np.abs(np.corrcoef(X.T)[np.triu_indices(41, 1)])
    found = dg.coherence(X, 0.8)
    assert [abs(pair[2]) for pair in found.near_duplicates] == pytest.approx(
        sorted(sizes[sizes >= 0.8], reverse=True)
    )
    assert dg.sparse_eigenvalues(X, 6).largest.upper == pytest.approx(whole.largest.upper)


def test_wide_designs_never_form_the_whole_gram_matrix():
    X = datasets.independent(10, 8000)
    tracemalloc.start()
    dg.coherence(X, 0.999)
    dg.restricted_eigenvalues(X, [0, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000**2 / 3


def test_a_huge_sparse_design():
    data = datasets.make_regression(5000, 100_000, 2, "sparse", density=0.002)
    design = dg.prepare(data.X, data.y, standardize=True)
    assert 0 < dg.irrepresentable(design, data.coef).margin.value < 1
    assert dg.sparse_eigenvalues(design, 3).largest.lower > 1
    with pytest.raises(ValueError, match="raise max_columns"):
        dg.coherence(design)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("form", ["dense", "sparse", "frame", "disk"])
@pytest.mark.parametrize("n", [9, 40])
def test_every_form_and_option_equals_a_design_made_by_hand(
    n, form, standardize, fit_intercept, tmp_path, monkeypatch
):
    # Small data is otherwise written out dense, whatever its form.
    monkeypatch.setattr("spreg.data.sample.SMALL_ENTRIES", 0)
    rng = np.random.default_rng(1)
    X = rng.uniform(1, 3, (n, 12)) * (rng.random((n, 12)) < 0.6)
    y, weights = rng.standard_normal(n), np.arange(n) % 4
    np.save(tmp_path / "X.npy", X)
    given = {
        "dense": X.copy(),
        "sparse": sparse.csc_array(X),
        "frame": pd.DataFrame(X),
        "disk": np.load(tmp_path / "X.npy", mmap_mode="r"),
    }[form]
    options = {"fit_intercept": fit_intercept, "standardize": standardize}
    design = dg.prepare(given, y, sample_weight=weights, **options)
    Z, target = np.repeat(X, weights, axis=0), np.repeat(y, weights)
    if fit_intercept:
        Z, target = Z - Z.mean(axis=0), target - target.mean()
    scale = np.sqrt(np.mean(Z**2, axis=0)) if standardize else 1
    by_hand = dg.prepare(Z / scale, target, **RAW)

    def figures(design):
        return [
            dg.compatibility(design, [1, 4], 0.5).value,
            dg.coherence(design).coherence.value,
            dg.sparse_eigenvalues(design, 3).largest.value,
            dg.sparse_eigenvalues(design, 11, max_subsets=0).largest.upper,
            dg.witness(design, None, np.eye(12)[1], 0.1).largest_dual.value,
        ]

    assert figures(design) == pytest.approx(figures(by_hand), rel=1e-6)
    coefs = [dg.oracle_estimator(each, None, [1, 4]).coef for each in (design, by_hand)]
    assert coefs[0] * scale == pytest.approx(coefs[1])
    assert np.array_equal(given.toarray() if form == "sparse" else given, X)


def test_riboflavin():
    X, _ = real_data("riboflavin")
    design = dg.prepare(X, standardize=True)
    found = dg.coherence(design)
    assert found.coherence.value == pytest.approx(abs(X[found.pair[0]].corr(X[found.pair[1]])))
    pairs = dg.sparse_eigenvalues(design, 2)
    assert pairs.smallest.value == pytest.approx(1 - found.coherence.value)
    assert dg.compatibility(design, X.columns[:3]).kind == "exact"


def test_figures_say_what_they_are():
    assert repr(dg.Figure.exact("a", 1)) == "a = 1 (exact)"
    assert repr(dg.Figure.at_most("a", 1)) == "a ≤ 1 (upper bound)"
    assert repr(dg.Figure.at_least("a", 1)) == "a ≥ 1 (lower bound)"
    assert repr(dg.Figure.between("a", 1, 2)) == "a in [1, 2] (bracket)"
    assert repr(dg.in_cone([1, -2, 2], [0])) == "cone condition fails: 4 > 3 (exact)"
    assert dg.in_cone(pd.Series({"a": 1, "b": -3}), "a")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: dg.compatibility(X, []), "picks no column"),
        (lambda X: dg.compatibility(X, ["x9"]), "no column 'x9'"),
        (lambda X: dg.compatibility(X, [0], c=-1), "c must lie"),
        (lambda X: dg.compatibility(X, [0], exact_up_to=40), "from 0 to 20"),
        (lambda X: dg.compatibility(X * np.nan, [0]), "missing value"),
        (lambda X: dg.sparse_eigenvalues(X, 5), "from 1 to 4"),
        (lambda X: dg.coherence(dg.prepare(X), standardize=True), "its own y and options"),
        (lambda X: dg.irrepresentable(X[:, [0, 0, 1]], [1, 1, 0]), "linearly dependent"),
        (lambda X: dg.irrepresentable(X, [1, 0]), "4 columns"),
        (lambda X: dg.irrepresentable(X, 1), "must be coefficients"),
        (lambda X: dg.witness(X, None, [1, 0, 0, 0], 1), "y is missing"),
        (lambda X: dg.oracle_bounds(X, [1, 0, 0, 0], 1, "ridge"), "method must be"),
        (lambda X: dg.score_event(X, [1, 2], 1), "length 10"),
        (lambda X: dg.grouping_bound(X, X[:, 0], [0], 1), "two columns"),
        (lambda X: dg.oracle_estimator(X, X[:, 0], [0]).stationarity("scad"), "be concave"),
        (lambda X: dg.oracle_estimator(X, X[:, 0], [0]).lam_range(MCP(1, on=[0])), "every column"),
        (lambda X: dg.uniqueness(X, X[:, 0], 0), "lam must"),
        (lambda X: dg.coherence(X, standardize="no"), "True or False"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(datasets.independent(10, 4))
