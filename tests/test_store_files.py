"""What `save` and `load` do with paths, streams, and files that are damaged or not trusted."""

import io
import json
import os
import pickle
import threading
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stored_samples import LASSO, SQUARED, TABLE, Upward, X, Y, absolute

import spreg as sp

FIT = LASSO.fit(X, Y)
TRUST = r"sp\.load\(file, trusted=True\)"


def saved(value):
    stream = io.BytesIO()
    sp.save(value, stream)
    return stream.getvalue()


def edited(value, edit):
    """A sound archive, in which `edit` has changed the JSON."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved(value))) as old, zipfile.ZipFile(stream, "w") as new:
        contents = json.loads(old.read("spreg.json"))
        edit(contents)
        for name in old.namelist():
            new.writestr(name, json.dumps(contents) if name == "spreg.json" else old.read(name))
    return io.BytesIO(stream.getvalue())


class Marker:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_paths_and_streams_hold_the_same_bytes(tmp_path):
    sp.save(FIT, str(tmp_path / "fit"))
    assert (tmp_path / "fit").read_bytes() == saved(FIT)
    with open(tmp_path / "fit", "rb") as stream:
        assert_array_equal(sp.load(stream).coef, FIT.coef)
    assert os.listdir(tmp_path) == ["fit"]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_again_keeps_links_and_permissions(tmp_path):
    file, link = tmp_path / "fit", tmp_path / "latest"
    sp.save(1, file)
    file.chmod(0o600)
    link.symlink_to(file)
    sp.save(2, link)
    assert (link.is_symlink(), file.stat().st_mode & 0o777, sp.load(file)) == (True, 0o600, 2)


def test_wrong_arguments_are_named(tmp_path):
    with pytest.raises(TypeError, match=r"sp\.save\(result, file\)"):
        sp.save("fit.spreg", FIT)
    with pytest.raises(TypeError, match="'rb'"):
        sp.load(io.StringIO())
    with pytest.raises(TypeError, match="True or False"):
        sp.load(io.BytesIO(saved(FIT)), trusted="no")
    with pytest.raises(FileNotFoundError, match="folder"):
        sp.save(FIT, tmp_path / "absent" / "fit")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    file, stream, circular = tmp_path / "fit", io.BytesIO(), []
    circular.append(circular)
    sp.save(FIT, file)
    for target in (file, stream):
        with pytest.raises(TypeError, match=r"cannot be saved.*lock"):
            sp.save([FIT, threading.Lock()], target)
    with pytest.raises(ValueError, match="contains itself"):
        sp.save(circular, file)

    def full_disk(member, *_, **__):
        member.write(b"half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np.lib.format, "write_array", full_disk)
        sp.save(X, file)
    assert (file.read_bytes(), stream.getvalue()) == (saved(FIT), b"")
    assert os.listdir(tmp_path) == ["fit"]


@pytest.mark.parametrize("trusted", [False, True])
def test_a_file_cut_short_is_reported(trusted):
    whole = saved(FIT)
    for length in [*range(8), *range(8, len(whole), 97)]:
        with pytest.raises(ValueError, match=r"damaged|empty"):
            sp.load(io.BytesIO(whole[:length]), trusted)


def test_a_changed_byte_is_reported_or_changes_nothing():
    whole, reported = saved(FIT), 0
    for place in range(0, len(whole), 7):
        changed = bytearray(whole)
        changed[place] ^= 0x15
        try:
            assert saved(sp.load(io.BytesIO(changed))) == whole
        except ValueError as error:
            assert "damaged" in str(error)
            reported += 1
    assert reported > len(whole) / 20


def test_a_missing_field_is_reported():
    with pytest.raises(ValueError, match=r"damaged.*lacks 'coef'"):
        sp.load(edited(FIT, lambda contents: contents["objects"][-1]["fields"].pop("coef")))


@pytest.mark.parametrize(
    "edit",
    [
        lambda contents: contents.update(version=2, objects=None),
        lambda contents: contents["objects"][0].update(kind="FutureLoss"),
        lambda contents: contents["objects"][-1]["fields"].update(future=1),
    ],
)
def test_a_later_file_asks_for_an_upgrade(edit):
    with pytest.raises(ValueError, match=r"later spreg.*Upgrade"):
        sp.load(edited(FIT, edit), trusted=True)


def test_a_later_pickle_asks_for_an_upgrade():
    later = pickle.dumps(SQUARED, 0).replace(b"(I1\n", b"(I2\n")
    for load in (pickle.loads, lambda raw: sp.load(io.BytesIO(raw), trusted=True)):
        with pytest.raises(ValueError, match=r"format 2.*Upgrade"):
            load(later)


def test_another_archive_is_reported(tmp_path):
    np.savez(tmp_path / "other.npz", X)
    with pytest.raises(ValueError, match=r"other\.npz.*sp\.save did not write it"):
        sp.load(tmp_path / "other.npz", trusted=True)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: LASSO.fit(TABLE.assign(y=Y), "y ~ exp(a)"), "a formula"),
        (lambda: Upward(0.1), "your own terms"),
        (lambda: sp.penalty(absolute)(0.1), "your own terms"),
        (lambda: LASSO.to_cvxpy(X, Y), "pickled objects"),
    ],
)
def test_code_needs_trust(make, cause):
    value = make()
    with pytest.raises(ValueError, match=f"{cause}.*{TRUST}"):
        sp.load(io.BytesIO(saved([FIT, value])))
    assert type(sp.load(io.BytesIO(saved(value)), trusted=True)) is type(value)


def test_nothing_runs_without_trust(tmp_path):
    marker = Marker(tmp_path / "ran")
    undeclared = edited(marker, lambda contents: contents.update(code=None))
    for stream in (io.BytesIO(saved(marker)), io.BytesIO(pickle.dumps(marker)), undeclared):
        with pytest.raises(ValueError, match=f"{TRUST}|damaged"):
            sp.load(stream)
    assert not os.listdir(tmp_path)
    sp.load(io.BytesIO(saved(marker)), trusted=True)
    assert os.listdir(tmp_path) == ["ran"]


def test_code_for_another_python_or_from_a_lost_module_is_reported(monkeypatch):
    term = sp.penalty(lambda b: b)(0.1)
    with pytest.raises(ValueError, match=r"Open it with Python 3\.2"):
        sp.load(edited(term, lambda contents: contents["code"].update(python="3.2")), trusted=True)
    file = io.BytesIO(saved(Upward(0.1)))
    monkeypatch.delattr("stored_samples.Upward")
    with pytest.raises(ValueError, match=r"missing here.*Upward"):
        sp.load(file, trusted=True)
