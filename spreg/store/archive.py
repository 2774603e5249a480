"""The file: a ZIP archive of "spreg.json", a NumPy file for each array, and perhaps a pickle."""

import json
import pickle
import pkgutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from spreg.store import document, pickling, state
from spreg.store.kind import Named
from spreg.store.kinds import VERSION

MAGIC = b"PK\x03\x04"
CONTENTS, CODE, ARRAY = "spreg.json", "code.pickle", "arrays/{}.npy"
TRUST = "If you trust where it came from, open it with sp.load(file, trusted=True)."


def write(value: Any, stream: IO[bytes]) -> None:
    writer = document.Writer()
    try:
        root = writer.node(value)
    except RecursionError:
        raise ValueError("What is to be saved contains itself. Save its parts.") from None
    contents = {
        "version": VERSION,
        "written_by": pkgutil.resolve_name("spreg:__version__"),
        "root": root,
        "objects": writer.objects,
        "arrays": [{"writeable": array.flags.writeable} for array in writer.arrays],
        "code": None,
    }
    with zipfile.ZipFile(stream, "w") as archive:
        if writer.code:
            payload, python = _packed(writer.code)
            contents["code"] = {"python": python}
            archive.writestr(zipfile.ZipInfo(CODE), payload, zipfile.ZIP_DEFLATED)
        text = json.dumps(contents, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(CONTENTS), text, zipfile.ZIP_DEFLATED)
        for place, array in enumerate(writer.arrays):
            with archive.open(ARRAY.format(place), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def _packed(code: list[Any]) -> tuple[bytes, str | None]:
    try:
        return pickling.pack(code)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
        raise TypeError(
            f"Part of this cannot be saved: {error}. Leave that part out, or keep it out of your "
            "term's attributes and of the variables that its functions use."
        ) from error


def read(stream: IO[bytes], trusted: bool, label: str) -> Any:
    with _reporting_damage(label):
        archive = zipfile.ZipFile(stream)
    with archive:
        if CONTENTS not in archive.namelist():
            raise ValueError(
                f"{label} is a ZIP archive with no {CONTENTS}: it is damaged, or sp.save did not "
                "write it. Check the file's name, or restore it from a copy."
            )
        with _reporting_damage(label):
            contents = json.loads(archive.read(CONTENTS))
            state.check_version(contents["version"])
            code = document.code_in(contents["objects"])
            if contents["code"]:
                code.append("your own terms or other pickled objects")
        if code and not trusted:
            raise ValueError(f"{label} holds {' and '.join(code)}, which can run any code. {TRUST}")
        with _reporting_damage(label):
            arrays = [_array(archive, i, entry) for i, entry in enumerate(contents["arrays"])]
            payload = contents["code"] and (archive.read(CODE), contents["code"]["python"])
    unpacked = _unpacked(*payload, label) if payload else []
    with _reporting_damage(label):
        return document.read(contents["root"], contents["objects"], arrays, unpacked)


def _array(archive: zipfile.ZipFile, place: int, entry: Named) -> Any:
    with archive.open(ARRAY.format(place)) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # The checksum is tested only at the member's end.
        if member.read(1):
            raise ValueError("an array is longer than its header says")
    array.flags.writeable = entry["writeable"]
    return array


def _unpacked(payload: bytes, python: str | None, label: str) -> Any:
    try:
        return pickling.unpack(payload, python)
    except pickle.UnpicklingError as error:
        raise ValueError(f"{label} cannot be opened. {error}") from error
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"{label} needs code that is missing here: {error}. Make that importable, as it was "
            "when the file was saved."
        ) from error


@contextmanager
def _reporting_damage(label: str) -> Iterator[None]:
    try:
        yield
    except state.LaterVersionError as error:
        raise ValueError(f"{label} cannot be opened. {error}") from None
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # Damage can surface in any decoder, as any error.
        raise ValueError(
            f"{label} is damaged or incomplete ({type(error).__name__}: {error}). Restore it from "
            "a copy, or save the result again."
        ) from error
