"""Tables with many columns or levels: the same designs, without work for each column."""

import cProfile
import pstats

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from spreg.data import formulas
from spreg.data.dataset import read, take_rows
from spreg.data.schema import Schema

ROWS = 24


@pytest.fixture
def mixed():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "a": rng.normal(size=ROWS),
            "site": pd.Categorical(list("uvw") * 8),
            "b": rng.integers(1, 9, ROWS),
            "flag": rng.random(ROWS) > 0.5,
            "y": rng.normal(size=ROWS),
            "p:q": rng.normal(size=ROWS).astype(np.float32),
            "text": list("xy") * 12,
            "m n": pd.array(rng.integers(0, 5, ROWS), dtype="Int64"),
            "c": rng.normal(size=ROWS),
        }
    )


def numeric(p):
    values = np.random.default_rng(0).normal(size=(ROWS, p + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(p))])


def calls_per_column(work, small=100, large=300):
    """How the number of Python calls grows, where `work(p)` returns the job for p columns."""
    counts = []
    for p in (small, small, large):
        job, profile = work(p), cProfile.Profile()
        profile.runcall(job)
        counts.append(pstats.Stats(profile).total_calls)
    return (counts[2] - counts[1]) / (large - small)


@pytest.mark.parametrize("weights", [None, np.arange(ROWS) % 3])
@pytest.mark.parametrize(
    "right",
    [
        ".",
        ". - b",
        ". + a:b",
        "c + a",
        "a * site + c",
        "b + bs(a, df=4) + C(b) + c",
        "I(2 * a) + b",
    ],
)
def test_plain_columns_give_what_formulaic_gives(mixed, right, weights, monkeypatch):
    quick = read(mixed, f"y ~ {right}", weights)
    monkeypatch.setattr(formulas, "_plain_terms", lambda terms, frame: {})
    slow = read(mixed, f"y ~ {right}", weights)
    assert quick.schema.encoder.plain
    assert_array_equal(quick.X, slow.X)
    assert quick.schema.names == slow.schema.names
    assert list(quick.schema.terms.items()) == list(slow.schema.terms.items())
    assert quick.schema.learns == slow.schema.learns
    assert quick.schema.encoder.takes_arrays == slow.schema.encoder.takes_arrays
    new = mixed.iloc[[5, 2], ::-1].astype({"c": object})
    for table in (new, pl.from_pandas(mixed)[7], mixed.astype({"b": "category"})):
        assert_array_equal(quick.schema.encode(table), slow.schema.encode(table))
    for schema in (quick.schema, slow.schema):
        with pytest.raises(ValueError, match=r"Column '[bc]' has a missing value.*row 1"):
            schema.encode(new.assign(b=[1, np.nan], c=[1, np.nan]))


@pytest.mark.parametrize("right", [".", ". + 1", "1 + .", "1 + `0` + `1` + `2`", "`0` + `1` + `2`"])
def test_column_called_1_is_not_the_intercept(right):
    table = pd.DataFrame(numeric(2).to_numpy()).assign(y=1.0)
    data = read(table, f"y ~ {right}")
    assert data.schema.names == ("0", "1", "2")
    assert_array_equal(data.X, table[[0, 1, 2]])


@pytest.mark.parametrize("form", [pl.from_pandas, pa.table])
def test_columns_of_mixed_types_keep_their_order(mixed, form):
    table = mixed.drop(columns="text")
    data, expected = read(form(table), "y"), read(table, "y")
    assert data.schema.names == expected.schema.names
    assert_array_equal(data.X, expected.X)


@pytest.mark.parametrize(
    ("form", "response", "most"),
    [
        (pd.DataFrame, "y ~ .", 120),
        (pd.DataFrame, "y ~ . - x3 + x1:x2 + log(count)", 120),
        (pd.DataFrame, "y", 10),
        (pl.from_pandas, "y", 100),
    ],
)
def test_numeric_columns_are_read_and_predicted_as_a_block(form, response, most):
    """Through formulaic a column takes over 1,000 calls, and through a Series over 100."""

    def work(p):
        table = form(numeric(p).assign(count=pd.array(range(1, ROWS + 1), dtype="Int64")))
        return lambda: read(table, response).schema.encode(table)

    assert calls_per_column(work) <= most


def test_a_fold_is_read_in_time_linear_in_its_categorical_columns():
    def work(p):
        table = pd.DataFrame({f"g{j}": pd.Categorical(list("abcd") * 6) for j in range(p)})
        fold = take_rows(table, np.arange(ROWS), None, np.arange(20))
        return lambda: read(*fold)

    assert calls_per_column(work, 40, 80) <= 1.2 * calls_per_column(work, 5, 10)


def test_many_rows_given_by_name_stay_sparse():
    p = 1500
    edges = [{f"x{j}": -1, f"x{j + 1}": 1} for j in range(p - 1)]
    D = Schema.plain(p).matrix(edges, None, "D")
    assert sparse.issparse(D)
    assert_array_equal(D.toarray(), np.diff(np.eye(p), axis=0))
