"""Every accepted form of data gives the same Dataset; anything else, an error with its cause."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import outside, tall
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.interpolate import BSpline

from spreg.data.checks import refuse_nonfinite
from spreg.data.dataset import read, take_rows
from spreg.data.schema import Schema

FORMULA = "y ~ bs(age, df=4) + race + smoke:lwt"
X, y = tall()
NAMES = list("abcdef")


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


@pytest.fixture
def people():
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "y": rng.normal(3, 1, 30).round(3),
            "age": rng.uniform(15, 45, 30).round(1),
            "race": pd.Categorical(["white", "black", "other"] * 10, ["white", "other", "black"]),
            "smoke": np.arange(30) % 2,
            "lwt": rng.integers(900, 2500, 30),
        }
    )


@pytest.fixture
def schema(people):
    """Columns age, race[black], race[other], race[white], smoke, lwt."""
    return read(people, "y").schema


# Arrays

FORMS = {
    "list": lambda A: A.tolist(),
    "float32": lambda A: A.astype(np.float32),
    "int8": lambda A: A.astype(np.int8),
    "object": lambda A: A.astype(object),
    "big-endian": lambda A: A.astype(">f8"),
    "strided": lambda A: np.repeat(A, 2, axis=1)[:, ::2],
    "masked": np.ma.masked_array,
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
    "dok": sparse.dok_array,
    "pandas": pd.DataFrame,
    "nullable": lambda A: pd.DataFrame(A).astype("Int64"),
    "arrow-backed": lambda A: pd.DataFrame(A).astype("float64[pyarrow]"),
    "sparse frame": lambda A: pd.DataFrame(A).astype(pd.SparseDtype(float, 0)),
    "polars": lambda A: pl.DataFrame(A, orient="row"),
    "polars int": lambda A: pl.DataFrame(A.astype(int), orient="row"),
    "arrow": lambda A: pa.table({str(j): column for j, column in enumerate(A.T)}),
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(n=st.integers(1, 6), p=st.integers(1, 4), seed=st.integers(0, 99))
def test_every_form_gives_the_same_numbers(form, n, p, seed):
    A = np.random.default_rng(seed).integers(-2, 3, (n, p)).astype(float)
    given_X = FORMS[form](A)
    data = read(given_X, np.arange(n))
    assert data.X.dtype == np.float64
    assert data.X.format == "csc" if sparse.issparse(data.X) else data.X.flags.forc
    assert sparse.issparse(data.X) == (form in ("csr", "coo", "lil", "dok", "sparse frame"))
    assert_array_equal(dense(data.X), A)
    assert_array_equal(dense(data.schema.encode(given_X)), A)
    part = read(*take_rows(given_X, np.arange(n), None, [n - 1, 0]))
    assert_array_equal(dense(part.X), A[[-1, 0]])
    assert_array_equal(part.y, [n - 1, 0])


def test_nothing_is_copied_without_need():
    for A in (X, np.asfortranarray(X)):
        assert read(A, y).X is A
    frame, csc = pd.DataFrame(X, columns=NAMES), sparse.csc_matrix(X)
    assert np.shares_memory(read(frame, y).X, frame.to_numpy())
    assert np.shares_memory(read(csc, y).X.data, csc.data)
    data = read(X, y)
    assert read(data, None) is data


def test_untidy_sparse_matrix_is_summed_and_left_unchanged():
    A = sparse.csc_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3, 3]), shape=(3, 2))
    data = read(A, [1, 2, 3])
    assert_array_equal(data.X.toarray(), [[2, 0], [0, 0], [5, 0]])
    assert data.X.indices.tolist() == [0, 2]
    assert (A.indices.tolist(), A.data.tolist()) == ([2, 0, 2], [1, 2, 4])


@pytest.mark.parametrize("store", ["memmap", "dask", "zarr"])
def test_arrays_on_disk_pass_through(store, tmp_path):
    A = X.astype(np.float32)
    A[30, 0], A[23, 4] = np.nan, np.inf
    if store == "memmap":
        np.save(tmp_path / "X.npy", A)
        stored = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif store == "dask":
        stored = pytest.importorskip("dask.array").from_array(A, chunks=(20, 3))
    else:
        stored = pytest.importorskip("zarr").array(A, chunks=(20, 3))
    data = read(stored, y)
    assert data.X is stored
    assert_array_equal(dense(take_rows(stored, y, None, [5, 1])[0]), A[[5, 1]])
    with pytest.raises(ValueError, match=r"'x4'.*inf.*row 23"):
        refuse_nonfinite(stored, data.schema)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, pd.DataFrame])
def test_first_bad_entry_is_named(form):
    A = X.copy()
    assert refuse_nonfinite(read(form(A), y).X, Schema.plain(6)) is None
    A[9, 0], A[7, 3] = np.inf, np.nan
    data = read(form(A), y)
    with pytest.raises(ValueError, match=r"3' of X.*NaN.*row 7"):
        refuse_nonfinite(data.X, data.schema)
    with pytest.raises(ValueError, match="row 7"):
        data.schema.encode(form(A))


@pytest.mark.parametrize(
    "form",
    [list, lambda v: v[:, None], pd.Series, pd.DataFrame, pl.Series, pl.DataFrame, pa.array],
)
def test_forms_of_y_and_weights(form):
    data = read(X, form(y > 0), form(np.arange(40)))
    assert data.y.dtype == data.weights.dtype == np.float64
    assert_array_equal(data.y, y > 0)
    assert_array_equal(data.weights, np.arange(40))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((X[:, 0], y), "2-D"),
        ((X[:0], y[:0]), "empty"),
        ((pd.DataFrame(), []), "empty"),
        ((X + 1j, y), "complex"),
        ((sparse.csr_array(X + 1j), y), "complex"),
        (([[1, "1,5"]], [1]), "text.*'1,5' in row 0, column 1"),
        (([[1, 2], [3]], [1, 2]), "differ in length"),
        ((np.ma.masked_equal(X, X[3, 2]), y), "masked entry in row 3, column 2"),
        ((X, X[:, :2]), "one column"),
        ((X, y[1:]), "40 rows but y has 39"),
        ((X, [1, None] * 20), "NaN.*row 1"),
        ((X, pd.Series([True, None] * 20, dtype="boolean")), "NaN.*row 1"),
        ((X, pd.Series(["yes", "no"] * 20)), "text"),
        ((X, None), "y is missing"),
        ((X, "y ~ x0"), "not a table"),
        ((X, y, [1, -1] * 20), "negative.*row 1"),
        ((X, y, [1, np.inf] * 20), "inf.*row 1"),
        ((X, y, np.zeros(40)), "zero"),
        ((pd.DataFrame(X), pd.Series(y)[::-1]), "indexes of X and y differ"),
        ((X, pd.Series(y), pd.Series(y**2)[::-1]), "indexes of y and sample_weight differ"),
        ((pd.DataFrame(X, columns=list("abcdea")), y), "repeated: 'a'"),
        ((pd.DataFrame(X[:, :2], columns=[1, "1"]), y), "repeated: '1'"),
        ((pa.table([y, y], names=["a", "a"]), y), "repeated: 'a'"),
        ((pd.DataFrame({"a": y, "b": ["u", "v"] * 20}), y), "'b' holds text.*category"),
        ((pd.DataFrame({"a": y, "b": pd.date_range("2020", periods=40)}), y), "'b' holds dates"),
        ((pd.DataFrame({"b": pd.Categorical(["u", None] * 20)}), y), "'b'.*NaN.*row 1"),
        ((pd.DataFrame({"b": pd.Categorical(["u", "u "] * 20)}), y), "stray spaces"),
        ((pl.LazyFrame({"a": y}), y), "collect"),
    ],
)
def test_bad_input_names_its_cause(inputs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(*inputs)


def test_subset_weights_rows_by_multiplicity():
    data = read(X[:4], y[:4], [1, 2, 3, 0])
    part = data.subset([2, 0, 2])
    assert part.X is data.X
    assert part.weights.tolist() == [1, 0, 6, 0]
    assert data.weights.tolist() == [1, 2, 3, 0]
    with pytest.raises(ValueError, match="zero"):
        data.subset([3])


# Tables and formulas


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table])
def test_category_is_one_group_of_sorted_levels(people, form):
    before = people.copy()
    data = read(form(people), "y", "smoke")
    assert data.schema.names == ("age", "race[black]", "race[other]", "race[white]", "lwt")
    assert_array_equal(data.X[:3, 1:4], [[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    assert_array_equal(data.X[:, [0, 4]], people[["age", "lwt"]])
    assert_array_equal(data.weights, people.smoke)
    names, numbers = data.schema.groups()
    assert (names, numbers.tolist()) == (("age", "race", "lwt"), [0, 1, 1, 1, 2])
    assert_array_equal(read(form(people), "y ~ .", "smoke").X, data.X)
    pd.testing.assert_frame_equal(people, before)


@pytest.mark.parametrize("response", ["y", FORMULA, "y ~ age + C(race)"])
def test_new_rows_are_matched_by_name(people, response):
    data = read(people, response)
    new = people.iloc[[4, 1], ::-1].drop(columns="y").assign(note="x").astype({"race": str})
    assert_allclose(data.schema.encode(new), data.X[[4, 1]])
    assert_allclose(data.schema.encode(pl.from_pandas(new)), data.X[[4, 1]])
    with pytest.raises(ValueError, match="no column 'age'"):
        data.schema.encode(new.drop(columns="age"))
    with pytest.raises(ValueError, match="level 'green'"):
        data.schema.encode(new.assign(race="green"))
    with pytest.raises(ValueError, match=r"'age'.*NaN.*row 1"):
        data.schema.encode(new.assign(age=[20, np.nan]))
    with pytest.raises(ValueError, match="has 2 columns"):
        data.schema.encode(np.ones((1, 2)))


def test_formula_agrees_with_a_design_made_by_hand(people):
    data = read(people.astype({"race": str}), FORMULA)
    age = people.age.to_numpy()
    knots = [age.min()] * 4 + [np.median(age)] + [age.max()] * 4
    spline = BSpline.design_matrix(age, knots, 3).toarray()[:, 1:]
    race = [people.race == level for level in ("black", "other", "white")]
    assert_allclose(data.X, np.column_stack([spline, *race, people.smoke * people.lwt]), atol=1e-12)
    assert data.schema.groups()[0] == ("bs(age, df=4)", "race", "smoke:lwt")
    assert data.schema.learns
    assert not read(people, "y ~ np.log(age) + race").schema.learns
    beyond = data.schema.encode(people[:2].assign(age=[-5, 500]))
    assert_allclose(beyond[:, :4], spline[[age.argmin(), age.argmax()]], atol=1e-12)


def test_dot_leaves_out_what_the_response_reads(people):
    data = read(people, "center(y) ~ . - race")
    assert (data.schema.names, data.response) == (("age", "smoke", "lwt"), "center(y)")
    assert_allclose(data.y, people.y - people.y.mean())


def test_explicit_contrasts_are_honoured(people):
    data = read(people.astype({"race": str}), "y ~ C(race, contr.sum)")
    assert_array_equal(data.X[:3], [[-1, -1], [1, 0], [0, 1]])
    data = read(people, "y ~ C(race, contr.treatment('other'))")
    assert_array_equal(data.X[:3], [[1, 0], [0, 1], [0, 0]])


def test_raw_array_is_not_taken_for_a_transformed_design(people):
    with pytest.raises(ValueError, match="Pass a table"):
        read(people, "y ~ np.log(age)").schema.encode(people[["age"]].to_numpy())


@pytest.mark.parametrize(
    ("formula", "extra", "message"),
    [
        ("y ~ age - 1", 0, "fit_intercept=False"),
        ("y ~ 0 + age", 0, "fit_intercept=False"),
        ("~ age", 0, "one response"),
        ("y ~ np.where(age > 30, 'old', 'young')", 0, "wrap it in C"),
        ("y ~ 1", 0, "no predictor"),
        ("y ~ (age", 0, "cannot be read"),
        ("y ~ bs(agee)", 0, "no column 'agee'. Did you mean 'age'"),
        ("race ~ age", 0, "'race' holds text"),
        ("y ~ np.log(smoke)", 0, r"np.log\(smoke\).*inf.*row 0"),
        ("y ~ I(age - age.mean())", 0, "depends on the other rows"),
        ("y ~ bs(z)", [1, 2, None] * 10, "'z'.*NaN.*row 2"),
        ("y ~ z", ["1,5", "2,5"] * 15, "'z' holds numbers as text.*decimal=','"),
        ("y ~ bs(z)", ["1", "2", "?"] * 10, r"row 2 holds '\?'"),
        ("y ~ z", ["1/2/2020", "1/3/2020"] * 15, "dates"),
        ("y ~ z", ["a", "a "] * 15, "stray spaces"),
        ("y ~ z", ["white", "White."] * 15, "'White.' and 'white'"),
        ("y ~ z", ["caf\xe9", "cafe\u0301"] * 15, "differ only by"),
        ("y ~ z", [f"id{i}" for i in range(30)], r"identifier.*C\(z\)"),
    ],
)
def test_bad_formula_names_its_cause(people, formula, extra, message):
    with pytest.raises(ValueError, match=message):
        read(people.assign(z=extra), formula)


def test_c_insists_on_categories(people):
    names = read(people.assign(z=["1,5", "2,5"] * 15), "y ~ C(z) + C(smoke)").schema.names
    assert names == ("C(z)[1,5]", "C(z)[2,5]", "C(smoke)[0]", "C(smoke)[1]")


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("response", ["y", "y ~ race + age", "y ~ C(race):age + C(lwt)"])
def test_levels_survive_a_cut(people, response, form):
    whole = read(people, response)
    train, test = np.flatnonzero(people.race != "black"), np.flatnonzero(people.race == "black")
    fold = read(*take_rows(form(people), response, None, train))
    assert_array_equal(fold.X, whole.X[train])
    held_out = take_rows(form(people), response, None, test)[0]
    assert_array_equal(fold.schema.encode(held_out), whole.X[test])
    assert not people.attrs


def test_declared_level_without_rows_has_no_column(people):
    schema = read(people[people.race != "black"], "y").schema
    assert "race[black]" not in schema.names
    with pytest.raises(ValueError, match="level 'black'"):
        schema.encode(people)


def test_a_cut_learns_its_own_knots(people):
    fold = read(*take_rows(people, FORMULA, people.lwt, np.arange(20, 30)))
    assert_array_equal(fold.X, read(people[20:], FORMULA, people.lwt[20:]).X)
    assert_array_equal(fold.weights, people.lwt[20:])
    assert not np.allclose(fold.X, read(people, FORMULA, people.lwt).X[20:])


def test_arrays_need_no_pandas_and_schemas_load_in_a_new_process(people):
    data = read(people, FORMULA + " + C(smoke, contr.sum)")
    script = (
        "import pickle, sys, numpy as np\n"
        "from spreg.data.dataset import read\n"
        "read(np.eye(2), [1, 2], [1, 1]).schema.partition(['a', 'b'], None, '')\n"
        "assert 'pandas' not in sys.modules\n"
        "schema, table, X = pickle.load(sys.stdin.buffer)\n"
        "assert np.allclose(schema.encode(table), X)"
    )
    payload = pickle.dumps((data.schema, people[:2], data.X[:2]))
    subprocess.run([sys.executable, "-c", script], input=payload, check=True)


@pytest.mark.parametrize("response", ["y", FORMULA + " + C(smoke)"])
def test_schema_holds_no_rows(people, response):
    small, large = (read(pd.concat([people] * k), response).schema for k in (1, 100))
    assert len(pickle.dumps(large)) < len(pickle.dumps(small)) + 100


SAVED = {
    "semicolons": (lambda t: t.to_csv(index=False, sep=";"), "sep=';'"),
    "decimal commas": (lambda t: t.to_csv(index=False, sep=";", decimal=","), "sep=';'"),
    "quoted commas": (lambda t: t.to_csv(index=False, decimal=","), "decimal=','"),
    "tabs": (lambda t: t.to_csv(index=False, sep="\t"), "tabs"),
    "blank rows": (lambda t: t.to_csv(index=False).replace("\n", "\n\n"), None),
    "empty cells": (lambda t: t.to_csv(index=False) + "," * (t.shape[1] - 1), "dropna"),
    "spaces": (lambda t: t.to_csv(index=False).replace(",", ", "), "stray spaces"),
    "title": (lambda t: "Births\n" + t.to_csv(index=False), "skiprows"),
    "padded title": (lambda t: "Births" + "," * 9 + "\n" + t.to_csv(index=False), "skiprows"),
    "saved index": (lambda t: t.to_csv(), "index_col=0"),
    "last comma": (
        lambda t: t.to_csv(index=False).replace("\n", ",\n").replace(",\n", "\n", 1),
        "index_col=False",
    ),
    "thousands": (
        lambda t: t.assign(lwt=(t.lwt * 10).map("{:,}".format)).to_csv(index=False),
        "thousands=",
    ),
}


@pytest.mark.parametrize("source", ["simulated", "birthwt"])
@pytest.mark.parametrize("way", SAVED)
def test_tables_as_people_save_them(people, source, way):
    table = pd.read_csv(outside("data", "birthwt.csv.gz")) if source == "birthwt" else people
    save, message = SAVED[way]
    loaded = pd.read_csv(io.StringIO(save(table)))
    if message is None:
        assert_array_equal(read(loaded, "y ~ .").X, read(table, "y ~ .").X)
    else:
        with pytest.raises(ValueError, match=message):
            read(loaded, "y ~ .")


# Arguments that name columns


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        ("race", [1, 2, 3]),
        (["lwt", "race[other]", 0], [5, 2, 0]),
        (("lwt", "age"), [5, 0]),
        (-1, [5]),
        (np.array([4, -6]), [4, 0]),
        (slice(4, None), [4, 5]),
        (range(2), [0, 1]),
        ([True, False] * 3, [0, 2, 4]),
        (pd.Series({"lwt": True, "age": False}), [5]),
    ],
)
def test_positions(schema, on, expected):
    assert schema.positions(on, "on").tolist() == expected


def test_integer_labels():
    schema = read(pd.DataFrame(X[:, :3], columns=[10, 2, 30]), y).schema
    assert schema.names == ("10", "2", "30")
    assert schema.positions([30, "10", 2], "on").tolist() == [2, 0, 1]
    assert schema.per_column({30: 5}, None, "w", 1).tolist() == [1, 1, 5]
    with pytest.raises(ValueError, match="mixes"):
        schema.positions([0, 2], "on")


def test_per_column(schema):
    columns = np.array([5, 1, 2, 3])
    for values, expected in [
        (2, [2, 2, 2, 2]),
        ([0, 1, 2, np.inf], [0, 1, 2, np.inf]),
        (pd.Series([4, 3, 2, 1]), [4, 3, 2, 1]),
        ({"race": 0}, [7, 0, 0, 0]),
        (pd.Series({"race[other]": 1, "lwt": 2}), [2, 7, 1, 7]),
    ]:
        assert schema.per_column(values, columns, "w", 7).tolist() == expected


@pytest.mark.parametrize(
    ("groups", "names", "numbers"),
    [
        (list("cabcab"), ("c", "a", "b"), [0, 1, 2, 0, 1, 2]),
        (np.ones(6, dtype=int), ("1",), [0] * 6),
        ({"r": "race", "rest": ["lwt", 0, 4]}, ("r", "rest"), [1, 0, 0, 0, 1, 1]),
        (pd.Series({"lwt": 9, "smoke": 9, "race": 8, "age": 7}), tuple("789"), [0, 1, 1, 1, 2, 2]),
        (None, ("age", "race", "smoke", "lwt"), [0, 1, 1, 1, 2, 3]),
    ],
)
def test_partition(schema, groups, names, numbers):
    found = schema.partition(groups, None, "groups")
    assert (found[0], found[1].tolist()) == (names, numbers)


def test_own_groups_of_some_columns(schema):
    names, numbers = schema.partition(None, np.array([3, 5, 1]), "groups")
    assert (names, numbers.tolist()) == (("race", "lwt"), [0, 1, 0])


@pytest.mark.parametrize(
    "A",
    [
        [2, 0, -1],
        sparse.coo_array([[2, 0, -1]]),
        sparse.dok_array(np.array([[2, 0, -1]])),
        {"age": -1, "lwt": 2},
        [{"age": -1, "lwt": 2}],
        pd.Series({"age": -1, "lwt": 2}),
        pd.DataFrame({"age": [-1], "lwt": [2]}),
        pl.DataFrame({"age": [-1], "lwt": [2]}),
    ],
)
def test_matrix(schema, A):
    result = schema.matrix(A, np.array([5, 4, 0]), "A")
    assert sparse.issparse(result) == sparse.issparse(A)
    assert dense(result).tolist() == [[2, 0, -1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.positions("rase", "on"), "no column 'rase'. Did you mean 'race'"),
        (lambda s: s.positions(["race", 2], "on"), r"repeats column 'race\[other\]'"),
        (lambda s: s.positions(6, "on"), "no column 6"),
        (lambda s: s.positions([], "on"), "picks no column"),
        (lambda s: s.positions([True], "on"), "mask of length 1"),
        (lambda s: s.per_column([1, 2], None, "w", 1), "applies to 6 columns"),
        (lambda s: s.per_column({"lwt": np.nan}, None, "w", 1), "NaN for column 'lwt'"),
        (lambda s: s.per_column({"lwt": 1}, np.array([0]), "w", 1), "'lwt', which on= leaves"),
        (lambda s: s.partition({"a": range(5)}, None, "g"), "'lwt' in no group"),
        (lambda s: s.partition({"a": range(6), "b": 0}, None, "g"), "repeats column 'age'"),
        (lambda s: s.partition([1] * 5 + [np.nan], None, "g"), "missing label for column 'lwt'"),
        (lambda s: s.partition([[0, 1], [2]], None, "g"), "as a dict"),
        (lambda s: Schema.plain(3).partition(None, None, "g"), "Pass groups="),
        (lambda s: s.matrix({"lwt": np.inf}, None, "A"), "row 0, column 'lwt'"),
        (lambda s: s.matrix(np.eye(2), None, "A"), r"shape \(2, 2\)"),
    ],
)
def test_bad_arguments_name_their_cause(schema, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(schema)
