"""What tables and formulas refuse, and the parts of formulaic and Dask that they rest on."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dask.array.utils import meta_from_array
from formulaic import Formula, ModelSpec
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS, stateful_transform
from numpy.testing import assert_allclose

from spreg.data.dataset import read


def years(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"year": rng.integers(2018, 2023, 200), "x": rng.normal(size=200)})
    return table.assign(g=rng.choice(["a", "b"], 200), y=rng.normal(size=200))


@pytest.mark.parametrize(
    "term",
    [
        "I(year - year.min())",
        "I(year / max(year))",
        "I(year > np.median(year))",
        "I(year == year.max())",
        "C(year - year.min())",
        "bs(year - year.min(), df=4)",
        "np.minimum(x, x.quantile(0.99))",
        "I(x / len(x))",
        "I(x - x[0])",
        "I(x.groupby(g).transform('mean')):year",
        "np.maximum.accumulate(year)",
        "I(center(x) * center(x))",
    ],
)
def test_a_term_that_depends_on_other_rows_is_refused(term):
    for seed in range(3):
        with pytest.raises(ValueError, match="depends on the other rows"):
            read(years(seed), f"y ~ {term}")


@pytest.mark.parametrize(
    "term",
    ["np.where(x > 0, x, 0)", "I(g.isin(['a']))", "C(x.round().abs())", "bs(x.abs(), df=4)"],
)
def test_a_term_that_reads_its_own_row_is_kept(term):
    data = read(years(), f"y ~ {term}")
    assert_allclose(data.schema.encode(years().tail(2)), data.X[-2:])


@pytest.mark.parametrize("formula", ["y ~ 2:x", "y ~ year + x:0.5", "2:y ~ x"])
def test_a_number_as_a_factor_is_refused(formula):
    with pytest.raises(ValueError, match=r"number as a factor.*I\(2 \* x\)"):
        read(years(), formula)


def test_a_term_that_reads_no_column_is_refused():
    with pytest.raises(ValueError, match=r"'I\(1\)' reads no column"):
        read(years(), "y ~ x + I(1)")


def test_the_number_shown_is_one_that_could_not_be_read():
    with pytest.raises(ValueError, match=r"written like '\(2.5\)'"):
        read(years().assign(x=["1.5", "(2.5)"] * 100), "y ~ x")


@pytest.mark.parametrize(
    "labels", [["West", "WEST"], ["West", "West."], ["No", "No."], ["West", "West\u200b"]]
)
def test_spellings_of_one_level_are_refused_in_a_category(labels):
    table = years().assign(g=pd.Categorical(labels * 100))
    for form, response in [(table, "y"), (table, "y ~ g"), (pl.from_pandas(table), "y")]:
        with pytest.raises(ValueError, match=r"'g' has the labels.*Merge them"):
            read(form, response)
    assert read(table, "y ~ C(g)").schema.width == 2


def test_case_tells_short_codes_apart():
    assert read(years().assign(g=pd.Categorical(["Aa", "aa"] * 100)), "y").schema.width == 4


@pytest.mark.parametrize(
    "response", ["y", "y ~ id", "y ~ C(id)", "y ~ a:b", "y ~ C(a):C(b)", "y ~ bs(x, df=4):a:C(c)"]
)
def test_a_design_beyond_the_limit_is_refused_before_it_is_made(response):
    rows = np.arange(30_000)
    levels = {"id": rows % 20_000, "a": rows % 150, "b": rows % 149, "c": rows % 40}
    table = pd.DataFrame(levels).astype("category").assign(x=rows, y=1.0)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"columns of 30,000 rows.*limit is 4 GB"):
            read(table, response)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_formulaic_passes_state_and_context_to_transforms():
    @stateful_transform
    def shifted(x, _state=None, _context=None):
        return x - _state.setdefault("first", x[0]) + _context["extra"]

    context = {"shifted": shifted, "extra": 10}
    matrix = ModelSpec(Formula("shifted(year) - 1")).get_model_matrix(years(), context=context)
    assert matrix.iloc[0, 0] == 10
    assert matrix.model_spec.transform_state == {"shifted(year)": {"first": years().year[0]}}


def test_formulaic_keeps_categories_in_encoder_state():
    state = {"g": (Factor.Kind.CATEGORICAL, {"categories": ["b", "c", "a"]})}
    matrix = ModelSpec(Formula("g - 1"), encoder_state=state).get_model_matrix(years())
    assert list(matrix) == ["g[b]", "g[c]", "g[a]"]


def test_formulaic_takes_the_dot_from_the_available_variables():
    context = {"__formulaic_variables_available__": ["a", "b"]}
    assert list(map(str, Formula.from_spec("y ~ . - 1", context=context).rhs)) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "keys"),
    [("bs", {"knots", "lower_bound", "upper_bound"}), ("poly", {"alpha", "norms2"})],
)
def test_formulaic_names_what_a_transform_learns(name, keys):
    state = {}
    TRANSFORMS[name](years().x, 4, _state=state)
    assert set(state) == keys


def test_dask_tells_the_kind_of_its_chunks():
    assert type(meta_from_array(da.ones(3))) is np.ndarray
    assert type(meta_from_array(da.ma.masked_less(da.ones(3), 0))) is np.ma.MaskedArray
