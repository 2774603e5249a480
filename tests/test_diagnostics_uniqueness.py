"""Uniqueness of the Lasso, against worked cases and the range of each coefficient."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn.linear_model import Lasso

from spreg import datasets
from spreg import diagnostics as dg

RAW = {"fit_intercept": False}
a, b, c = datasets.orthonormal(9, 3).T


def varying_columns(X, y, lam):
    """Minimise and maximise each coefficient over all with the same fit and no larger norm."""
    coef = Lasso(lam, tol=1e-15, max_iter=100_000, **RAW).fit(X, y).coef_
    p = len(coef)
    limits = np.ones((1, 2 * p)), [np.abs(coef).sum() + 1e-9], np.hstack([X, -X]), X @ coef
    ends = [
        [linprog(side * np.r_[unit, -unit], *limits).fun for side in (1, -1)] for unit in np.eye(p)
    ]
    return [f"x{j}" for j in np.flatnonzero(-np.sum(ends, axis=1) > 1e-5)]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_involved_columns_are_those_whose_coefficient_can_vary():
    cases = set()
    for seed in range(70):
        # Small whole numbers make exact ties common.
        rng = np.random.default_rng(seed)
        X, y = rng.integers(-1, 2, (3, 6)).astype(float), rng.integers(-3, 4, 3).astype(float)
        found = dg.uniqueness(X, y, 1 / 3, **RAW)
        assert found.involved == varying_columns(X, y, 1 / 3), seed
        assert found.unique == (not found.involved)
        cases.add((found.unique, found.rank == len(found.equicorrelation)))
    assert cases == {(True, True), (True, False), (False, False)}


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_duplicates_are_named_only_when_they_matter(unit):
    X = unit * pd.DataFrame({"kg": a, "age": b, "minus_kg": -a, "dose": c, "dose_again": c})
    found = dg.uniqueness(X, 3 * a + 2 * b + 0.5 * c, unit)
    assert not found and (found.involved, found.dimension) == (["kg", "minus_kg"], 1)
    assert (found.equicorrelation, found.rank) == (["kg", "age", "minus_kg"], 2)
    assert "'kg', 'minus_kg'" in repr(found)
    assert dg.uniqueness(X, 3 * a + 2 * b + 0.5 * c, 0.1 * unit).dimension == 2
    assert dg.uniqueness(X, 2 * b, unit)


def test_signs_can_make_a_dependent_set_unique():
    X = np.column_stack([a, b, (a + b) / 2])
    held = dg.uniqueness(X, 3 * a + b, 1)
    assert held and (len(held.equicorrelation), held.rank) == (3, 2)
    assert dg.uniqueness(X, 3 * a + 1.001 * b, 1).involved == ["x0", "x1", "x2"]
    assert dg.uniqueness(X[:, [0, 0]], a, 1) and dg.uniqueness(X, a, 5).equicorrelation == []


def test_weights_and_options_decide_the_ties():
    X, y = np.column_stack([a, 2 * a, b]), 5 * a
    assert dg.uniqueness(X, y, 1) and dg.uniqueness(X, y, 1, [1, np.inf, 1], standardize=True)
    assert dg.uniqueness(X, y, 1, standardize=True).involved == ["x0", "x1"]
    assert dg.uniqueness(sparse.csc_array(X), y, 1, {"x1": 2}).involved == ["x0", "x1"]
    assert dg.uniqueness(X, 3 * b, 1, [0, 0, 1]).involved == ["x0", "x1"]
    X[0, 1] += 1
    assert dg.uniqueness(X, y, 1, standardize=True)
    assert not dg.uniqueness(X, y, 1, standardize=True, sample_weight=np.arange(9))


def test_a_saturated_fit_on_a_continuous_design_is_unique():
    data = datasets.make_regression(30, 200, 5)
    found = dg.uniqueness(data.X, data.y, 1e-4)
    assert found and found.rank == 29
