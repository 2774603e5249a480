"""A table's names, row order, library and types change no fit and no prediction."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import spreg as sp
from spreg.data.dataset import read

MODEL = sp.Model(sp.SquaredLoss() + sp.Ridge(0.01))
GRADES = ["low", "mid", "high"]
ROWS = 60


def graded():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "u": rng.integers(8, 120, ROWS) / 8,
            "v": rng.integers(20, 120, ROWS),
            "p": rng.random(ROWS) < 0.5,
            "q": rng.random(ROWS) < 0.5,
            "g": pd.Categorical(rng.choice(GRADES, ROWS), GRADES, ordered=True),
        }
    )
    return table.assign(y=np.sin(table.u) + table.g.cat.codes + rng.normal(size=ROWS))


TABLE = graded()
TEMPLATES = [
    "y ~ bs({u}, df=4) + bs({v}, df=4) + C({g}, contr.poly) + {p}:{g}",
    "y ~ I(center({u}) * scale({v}) + {u}) + I({p} + {q}) + exp({p}) + I({g} > 'low') + {g}",
    "y ~ . - {u} + poly({u}, 2) + I({v} ** 2 / 1000) + I({u}.clip(2, 9))",
]
RESPONSES = ["y", *(text.format(**{name: name for name in TABLE}) for text in TEMPLATES)]


def assert_same(table, response, reference):
    fit, expected = MODEL.fit(table, response), MODEL.fit(TABLE, reference)
    assert_allclose(fit.coef, expected.coef, atol=1e-7)
    return fit, expected


NAMES = st.text("aB1_ +-.:'\"()é\N{MICRO SIGN}", min_size=1, max_size=4)


@pytest.mark.parametrize("template", TEMPLATES)
@settings(max_examples=4, derandomize=True)
@given(st.lists(NAMES, min_size=5, max_size=5, unique=True))
@example(["CD4+", "CD4-", "CD4_", "CD4", "CD4 "])
@example(["a b c", "a b", "class", "e", "1"])
@example(["\N{MICRO SIGN}g", "\N{GREEK SMALL LETTER MU}g", "5'", "3'", "a:b"])
def test_renaming_columns(template, names):
    renames = dict(zip("uvpqg", names, strict=True))
    table = TABLE.rename(columns=renames)
    formula = template.format(**{old: f"`{new}`" for old, new in renames.items()})
    fit, expected = assert_same(table, formula, RESPONSES[1 + TEMPLATES.index(template)])
    assert_allclose(fit.predict(table.head(3)), expected.predict(TABLE)[:3], atol=1e-6)
    assert not any("_spreg" in name for name in fit.names)


def test_awkward_names_keep_their_spelling_and_knots_when_saved(tmp_path):
    table = TABLE.rename(columns={"u": "CD4+", "v": "CD4-"})
    fit = MODEL.fit(table, "y ~ scale(`CD4+`) + scale(`CD4-`) + log(`CD4+` + p)")
    assert fit.names == ["scale(`CD4+`)", "scale(`CD4-`)", "log(`CD4+` + p)"]
    sp.save(fit, tmp_path / "fit.spreg")
    loaded = sp.load(tmp_path / "fit.spreg", trusted=True)
    assert_allclose(loaded.predict(table.head(2)), fit.predict(table)[:2])


@pytest.mark.parametrize("response", RESPONSES)
@settings(max_examples=2, derandomize=True)
@given(st.permutations(range(ROWS)))
def test_reordering_rows(response, rows):
    fit, expected = assert_same(TABLE.iloc[rows], response, response)
    assert_allclose(fit.predict(TABLE.iloc[rows[:2]]), expected.predict(TABLE)[rows[:2]], atol=1e-6)


def polars(table):
    return pl.from_pandas(table).with_columns(pl.col("g").cast(pl.String).cast(pl.Enum(GRADES)))


FORMS = {
    "polars": polars,
    "arrow": pa.table,
    "bare arrow": lambda table: pa.table(table).replace_schema_metadata(),
    "arrow-backed": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": pd.DataFrame.convert_dtypes,
    "narrow": lambda table: table.astype({"u": "float32", "v": "int8", "p": "uint8", "q": float}),
    "objects": lambda table: table.astype(dict.fromkeys("uvpq", object)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("form", FORMS)
def test_changing_the_library_or_the_types(form, response):
    table = FORMS[form](TABLE)
    fit, expected = assert_same(table, response, response)
    assert fit.names == expected.names
    assert_allclose(fit.predict(TABLE), expected.predict(table), atol=1e-6)


def test_booleans_count_in_arithmetic_and_combine_in_logic():
    p, q = TABLE.p.to_numpy(), TABLE.q.to_numpy()
    for table in (TABLE, TABLE.convert_dtypes()):
        X = read(table, "y ~ I(p + q) + I(p & ~q) + exp(p) + I(-q)").X
        assert_array_equal(X, np.c_[1.0 * p + q, p & ~q, np.exp(1.0 * p), -1.0 * q])


def test_code_sees_the_order_declared_in_training():
    data, rank = read(TABLE, "y ~ g + C(g, contr.poly) + I(g > 'low')"), TABLE.g.cat.codes
    assert data.schema.names[:3] == ("g[high]", "g[low]", "g[mid]")
    assert_allclose(data.X[:, 3], (rank - 1) / np.sqrt(2), atol=1e-12)
    assert_array_equal(data.X[:, 5], rank > 0)
    assert_array_equal(data.schema.encode(TABLE.astype({"g": str})), data.X)


@pytest.mark.parametrize("form", FORMS)
def test_a_response_sees_the_declared_order(form):
    assert_array_equal(read(FORMS[form](TABLE), "I(g > 'low') ~ u").y, TABLE.g != "low")


def test_a_declared_level_that_training_lacks_is_refused():
    schema = read(TABLE[TABLE.g != "mid"], "y ~ g + I(g > 'low')").schema
    with pytest.raises(ValueError, match=r"level 'mid'.*not seen"):
        schema.encode(TABLE)


def test_an_arrow_dictionary_in_order_of_appearance_declares_nothing():
    table = pa.table({"g": pa.array(list("cab") * 2).dictionary_encode(), "y": np.arange(6)})
    assert read(table, "y ~ C(g, contr.treatment)").X[1].tolist() == [0, 0]


def test_large_whole_numbers_stay_apart_as_labels():
    table = pd.DataFrame({"id": 1234567890123456789 + np.arange(8) % 4, "y": np.arange(8)})
    beside_a_null = pl.from_pandas(table).with_columns(other=pl.lit(None, pl.Int64))
    for form in (table, table.convert_dtypes(), pa.table(table), beside_a_null):
        data = read(form, "y ~ C(id)")
        assert_array_equal(data.X, np.tile(np.eye(4), (2, 1)))
        assert_array_equal(data.schema.encode(table), data.X)
    with pytest.raises(ValueError, match=r"'id'.*would round"):
        read(table, "y ~ I(id % 2)")


@pytest.mark.parametrize("response", ["y", "y ~ ."])
def test_an_index_saved_in_parquet_is_no_predictor(response):
    file = io.BytesIO()
    TABLE.sort_values("y").to_parquet(file)
    loaded = pl.read_parquet(file.getvalue())
    for table in (loaded, loaded.with_columns(more=1.0), pa.table(TABLE.sort_values("y"))):
        with pytest.raises(ValueError, match=r"__index_level_0__.*index=False"):
            read(table, response)
    assert read(loaded, "y ~ u").schema.names == ("u",)


def test_weighted_polynomials_are_those_of_repeated_rows():
    counts, formula = np.arange(ROWS) % 4, "y ~ poly(u, 3)"
    repeated = MODEL.fit(TABLE.loc[TABLE.index.repeat(counts)], formula, standardize=True)
    weighted = MODEL.fit(TABLE, formula, sample_weight=counts, standardize=True)
    assert_allclose(weighted.predict(TABLE), repeated.predict(TABLE), atol=1e-6)
    assert_allclose(read(TABLE, formula, 1000 * counts).X, read(TABLE, formula, counts).X)
