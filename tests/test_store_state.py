"""Files and pickles give back what went in, through the table of kinds and no internal name."""

import copy
import dataclasses
import datetime
import io
import json
import os
import pickle
import re
import subprocess
import sys
import threading
import zipfile
from decimal import Decimal
from pathlib import Path

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import stored_samples
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone
from stored_samples import LASSO, SQUARED, TABLE, X, Y, answers

import spreg as sp
from spreg.store.kinds import KINDS
from spreg.terms.base import Term

INTERNAL_NAME = re.compile(rb"spreg\.(?!diagnostics:|theory:|datasets:)[a-z_.]+|formulaic")


def saved(value):
    stream = io.BytesIO()
    sp.save(value, stream)
    return stream.getvalue()


def reloaded(value, trusted=False):
    return sp.load(io.BytesIO(saved(value)), trusted)


def members(value):
    with zipfile.ZipFile(io.BytesIO(saved(value))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


ROUTES = {
    "file": lambda value: reloaded(value, trusted=True),
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "protocol 0": lambda value: pickle.loads(pickle.dumps(value, 0)),
    "pickle by load": lambda value: sp.load(io.BytesIO(pickle.dumps(value)), trusted=True),
    "deepcopy": copy.deepcopy,
}
each_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


@pytest.fixture(scope="module")
def everything():
    others = {"check": sp.testing.check_term(sp.L1(0.5))}
    return stored_samples.without_code() | stored_samples.with_code() | others


@each_route
def test_everything_comes_back_with_the_same_numbers(everything, route):
    assert_equal(answers(route(everything)), answers(everything))


@each_route
def test_what_comes_back_prints_and_plots(everything, route):
    back = route(everything)
    for name, value in everything.items():
        assert repr(back[name]) == repr(value)
        if hasattr(value, "summary"):
            assert str(back[name].summary()) == str(value.summary())
        if isinstance(value, sp.Fit):
            assert back[name].model == value.model
    for name in ("table", "path", "tune", "debias", "stability"):
        assert sp.plot(back[name]) is not None
    plt.close("all")
    assert_allclose(
        clone(back["unfitted"]).fit(X, Y).coef_, clone(everything["unfitted"]).fit(X, Y).coef_
    )
    assert_allclose(sp.refit(back["weights"], X, Y).coef, everything["refit"].coef)
    assert_allclose(back["threshold"].predict(TABLE), everything["threshold"].predict(TABLE))
    with pytest.raises(ValueError, match="'z'"):
        back["formula"].predict(TABLE.assign(site="z"))


def test_nothing_internal_is_named(everything):
    """A failure here means that a class lacks `@storable` or a row in the table of kinds."""
    value = [everything, stored_samples.from_notebook()]
    assert not INTERNAL_NAME.findall(pickle.dumps(value))
    assert not INTERNAL_NAME.findall(b" ".join(members(value).values()))


def test_errors_name_nothing_internal_where_dask_pickles_their_causes():
    model = sp.Model(SQUARED, [sp.Box(1, 2), sp.L1Ball(1)])
    error = stored_samples.caught(lambda: model.fit(X, Y))
    pytest.importorskip("tblib.pickling_support").install(error)  # As Dask does.
    assert not INTERNAL_NAME.findall(pickle.dumps(error))
    assert pickle.loads(pickle.dumps(error)).terms == model.constraints


def test_the_table_lists_every_attribute(everything):
    objects = json.loads(members(everything)["spreg.json"])["objects"]
    assert not [entry for entry in objects if "attributes" in entry["fields"]]
    for name, kind in KINDS.items():
        assert kind.cls.__reduce__ is sp.Fit.__reduce__, name
        if dataclasses.is_dataclass(kind.cls) and not kind.split:
            assert {field.name for field in dataclasses.fields(kind.cls)} == set(kind.fields), name


def test_every_public_class_has_a_kind():
    modules = (sp, sp.diagnostics, sp.theory)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    classes = {value for value in public if isinstance(value, type)}
    assert not classes - {kind.cls for kind in KINDS.values()}


def test_a_slot_that_older_files_lack_takes_its_default(monkeypatch):
    old = saved(sp.Ridge(0.1))
    later = dataclasses.replace(KINDS["Ridge"], listing="lam on size", defaults={"size": 2})
    monkeypatch.setitem(KINDS, "Ridge", later)
    assert sp.load(io.BytesIO(old)).size == 2


@each_route
def test_shared_parts_stay_shared_and_added_attributes_stay(route):
    fit = LASSO.fit(X, Y)
    fit.note = "first try"
    first, second, coef = route([fit, fit, fit.coef])
    assert first is second
    assert first.coef is coef
    assert first.note == "first try"


def test_terms_from_a_file_are_immutable():
    term = reloaded(sp.L1(0.1, np.ones(3)))
    assert not term.weights.flags.writeable
    with pytest.raises(AttributeError, match="immutable"):
        term.lam = 1


LABELS = {
    "whole numbers": [3, 1, 2],
    "booleans": [True, False, True],
    "mixed": [1, "a", 2.5],
    "tuples": [(1, "a"), (2, "b"), (3, "c")],
    "times": pd.date_range("2020-03-01", periods=3, tz="Europe/Paris"),
    "days": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    "months": pd.period_range("2020-01", periods=3, freq="M"),
    "durations": pd.to_timedelta([1, 2, 3], "D"),
    "decimals": [Decimal("0.1"), Decimal(2), Decimal(3)],
    "nullable": pd.array([1, None, 3], "Int64"),
    "text": pd.array(["é", None, "<b>"], "string"),
    "intervals": pd.interval_range(0, 3),
    "ordered": pd.Categorical(list("bab"), list("bca"), ordered=True),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_tables_keep_their_labels_and_types_without_trust(labels):
    table = pd.DataFrame({"x": [1.0, np.nan, -np.inf], 7: labels})
    for frame in (table, table.set_index(7), table.set_index([7, "x"]), table[:0]):
        pd.testing.assert_frame_equal(reloaded(frame), frame, check_freq=False)
    pd.testing.assert_series_equal(reloaded(table[7]), table[7], check_freq=False)


def test_plain_values_keep_their_types_without_trust():
    values = [np.float32(0.1), np.str_("a"), np.True_, -np.inf, 2**70, {1, 2}, {(1,): range(3)}]
    values += [{"array": 0}, np.datetime64("2020-01-01"), slice(None, 3)]
    assert repr(reloaded(values)) == repr(values)
    for form in (sparse.csc_array, sparse.coo_matrix, sparse.dia_array, sparse.lil_matrix):
        back = reloaded(form(X[:4]))
        assert type(back) is form
        assert_array_equal(back.toarray(), X[:4])


class Circular(sp.Penalty):
    def __init__(self, lam):
        self.lam, self.size = lam, self.expression

    def expression(self, b):
        return self.lam * cp.norm1(b)


class Locking(sp.Regressor):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state):
        super().__setstate__({**state, "lock": threading.Lock()})


@each_route
def test_subclasses_may_refer_to_themselves_or_set_their_own_state(route):
    estimator = Locking().fit(X, Y)
    estimator.lock = threading.Lock()
    term, back = route([Circular(0.1), estimator])
    assert term.size.__self__ is term
    assert not back.lock.locked()
    assert_array_equal(back.predict(X), estimator.predict(X))


def test_copies_do_not_go_through_the_stored_state(monkeypatch):
    monkeypatch.setattr(Term, "__reduce__", None)
    assert sp.L1(1.0).replace(lam=2.0) == sp.L1(2.0)
    assert copy.deepcopy(LASSO) == LASSO


def run(script, folder):
    root = str(Path(sp.__file__).parents[1])
    environment = {**os.environ, "PYTHONPATH": root}
    subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, check=True)


def test_terms_from_a_script_work_in_a_new_process(tmp_path):
    subclass = """
class Twice(L1):
    def expression(self, b):
        return super().expression(b)

models["subclass"] = sp.Model(sp.SquaredLoss() + Twice(0.1, on=[0, 1]))
X, y = sp.load("data")
sp.save([model.fit(X, y) for model in models.values()], "fits")
"""
    sp.save((X, Y), tmp_path / "data")
    run(stored_samples.NOTEBOOK + subclass, tmp_path)
    assert not INTERNAL_NAME.findall(zipfile.ZipFile(tmp_path / "fits").read("code.pickle"))
    for fit in sp.load(tmp_path / "fits", trusted=True):
        assert fit.model.certify(X, Y, fit.coef).ok
        assert np.isfinite(fit.dual(fit.model.terms[-1])).all()
    assert isinstance(fit.model.penalties[0], sp.L1)


def test_a_plain_fit_opens_with_no_heavy_library(tmp_path):
    fit = sp.Model(SQUARED + sp.Slope(0.1)).fit(X, Y)
    sp.save([fit, X, fit.predict(X)], tmp_path / "fit")
    script = """
import pickle, sys, spreg as sp
fit, X, expected = pickle.loads(pickle.dumps(sp.load("fit")))
assert (fit.predict(X) == expected).all()
heavy = {"pandas", "sklearn", "cvxpy", "numba", "joblib", "cloudpickle", "formulaic", "matplotlib"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    run(script, tmp_path)
