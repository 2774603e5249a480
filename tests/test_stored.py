"""What earlier releases stored opens whole, and gives the numbers that it gave then."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sys
import zipfile
import zlib

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from stored_samples import FOLDER, LASSO, Upward, answers
from stored_samples import X as SAMPLE_X
from stored_samples import Y as SAMPLE_Y

import spreg as sp
from spreg.store import old_names
from spreg.store.kinds import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
SAMPLES = sorted(file for file in FOLDER.glob("*/*") if not file.name.startswith("answers"))
OLD = gzip.decompress((FOLDER / "0.2.0/plain.pickle.gz").read_bytes())
X = np.sin(np.arange(240.0) ** 2).reshape(30, 8)
Y = X[:, :3] @ [2.0, -1.0, 1.0] + np.cos(np.arange(30.0) ** 3)


def results():
    squared, lam = sp.SquaredLoss(), sp.Param("lam")
    family = sp.Model(squared + sp.SparseGroup(lam, np.arange(8) // 2))
    models = [
        sp.Model(squared + sp.Slope(0.05), [sp.L1Ball(2.0)]),
        sp.Model(sp.HuberLoss(1.0) + sp.L1(0.05) + sp.Fused(0.02), [sp.NonNegative()]),
        sp.Model(squared + sp.MCP(0.1)),
    ]
    fits = [model.fit(X, Y, standardize=True) for model in models]
    return fits, family.path(X, Y, n_values=4), sp.tune(family, X, Y, cv=3, n_values=4)


def test_the_first_release_opens_and_answers_as_a_fresh_fit_does():
    fits, path, tuned = sp.load(FOLDER / "0.1.0.pickle", trusted=True)
    new_fits, new_path, new_tuned = results()
    for old, new in zip(
        [*fits, path[2], tuned.fit], [*new_fits, new_path[2], new_tuned.fit], strict=True
    ):
        assert old.model == new.model
        assert old.certificate.ok
        assert "certified" in str(old.summary())
        assert_allclose(old.predict(X), new.predict(X), atol=1e-5)
        assert_allclose(old.dual(old.model.loss), new.dual(new.model.loss), atol=1e-5)
        assert old.dual(old.model.penalties[0]).shape == (8,)
    assert_allclose(path.coefs.toarray(), new_path.coefs.toarray(), atol=1e-5)
    assert_allclose(tuned.table, new_tuned.table, rtol=1e-4)
    assert str(tuned.summary())


def assert_answers(value, file):
    stored = json.loads(gzip.decompress(file.with_name("answers.json.gz").read_bytes()))
    found = answers(value)
    for place, expected in stored[file.name.removesuffix(".gz").rpartition(".")[0]].items():
        if expected and isinstance(expected[0], str):
            assert found[place] == expected, place
        else:
            assert_allclose(found[place], expected, rtol=1e-9, atol=1e-12, err_msg=place)


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_samples_give_their_numbers_and_can_be_saved_again(file, tmp_path):
    if file.name.startswith("python") and "{}.{}.".format(*sys.version_info) not in file.name:
        pytest.skip("compiled code needs its own version of Python")
    value = sp.load(file, trusted=file.name != "plain.spreg")
    assert_answers(value, file)
    sp.save(value, tmp_path / "again")
    assert_answers(sp.load(tmp_path / "again", trusted="plain" not in file.name), file)


def test_old_terms_equal_new_ones_and_still_fit():
    old = sp.load(FOLDER / "0.2.0/plain.joblib", trusted=True)
    old |= sp.load(FOLDER / "0.2.0/code.joblib", trusted=True)
    assert old["lasso"].model == LASSO
    assert old["subclass"].model.penalties == (2 * Upward(0.1, on=[0, 2]),)
    assert old["tune"].curve is old["tune"].curves[0]
    for name in ("lasso", "group ball", "slope", "subclass", "function"):
        fit = old[name]
        assert fit.model.certify(SAMPLE_X, SAMPLE_Y, fit.coef).ok
        assert_allclose(fit.model.fit(SAMPLE_X, SAMPLE_Y).coef, fit.coef, atol=1e-4)
        with pytest.raises(AttributeError, match="immutable"):
            fit.model.terms[-1].on = None
    assert old["diagnostics"]["oracle"].stationarity(sp.SCAD(0.2)).ok
    assert old["search"].fit(SAMPLE_X, SAMPLE_Y).best_score_ > 0.5


def test_old_objects_keep_no_attribute_of_their_day():
    stream = io.BytesIO()
    sp.save(sp.load(io.BytesIO(OLD), trusted=True), stream)
    with zipfile.ZipFile(stream) as archive:
        objects = json.loads(archive.read("spreg.json"))["objects"]
    assert not [entry for entry in objects if "attributes" in entry["fields"]]


@pytest.mark.parametrize(
    "compress",
    [zlib.compress, bz2.compress, lzma.compress, lambda raw: lzma.compress(raw, lzma.FORMAT_ALONE)],
)
def test_every_compression_of_joblib_is_read(compress):
    raw = zlib.decompress((FOLDER / "0.2.0/code.joblib").read_bytes())
    assert_answers(sp.load(io.BytesIO(compress(raw)), trusted=True), FOLDER / "0.2.0/code.joblib")


def test_no_old_module_is_imported(monkeypatch):
    find_class = pickle._Unpickler.find_class

    def guarded(self, module, name):
        assert not module.startswith("spreg"), module
        return find_class(self, module, name)

    monkeypatch.setattr(pickle._Unpickler, "find_class", guarded)
    assert sp.load(io.BytesIO(OLD), trusted=True)["lasso"].certificate.ok


def test_every_old_class_has_a_kind():
    rows = [*old_names.PUBLIC.values(), *old_names.INTERNAL.values()]
    assert {entry.split("=")[-1] for row in rows for entry in row.split()} <= set(KINDS)


def test_other_ways_to_open_an_old_file_give_the_remedy():
    remedy = r"sp\.load\(file, trusted=True\)"
    with pytest.raises(pickle.UnpicklingError, match=remedy):
        pickle.loads(OLD)
    with pytest.raises(pickle.UnpicklingError, match=remedy):
        joblib.load(FOLDER / "0.2.0/code.joblib")
    with pytest.raises(ValueError, match=remedy):
        sp.load(io.BytesIO(OLD))


@pytest.mark.parametrize(
    "raw", [OLD[:-1], OLD[:500], zlib.compress(OLD)[:500], b"a,b\n1,2\n"], ids=len
)
def test_a_damaged_old_file_is_reported(raw):
    with pytest.raises(ValueError, match="damaged or of another kind"):
        sp.load(io.BytesIO(raw), trusted=True)


def test_an_old_object_that_was_never_public_is_refused():
    with pytest.raises(ValueError, match="Options was internal"):
        sp.load(io.BytesIO(b"cspreg.solve.options\nOptions\n."), trusted=True)


def test_old_errors_pickled_beside_dask_lose_their_internal_causes():
    pytest.importorskip("tblib")
    infeasible, uncertified = sp.load(FOLDER / "0.2.0-errors.pickle.gz", trusted=True)
    assert infeasible.terms == (sp.Box(1, 2), sp.L1Ball(1))
    assert not uncertified.fit.certificate.ok
    assert infeasible.__context__ is uncertified.__context__ is None
