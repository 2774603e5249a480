"""Saving and loading."""

import errno
import io
import os
import shutil
import uuid
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from spreg.store import archive

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def save(result: Any, file: File) -> None:
    """Store a term, model, result or estimator in a file that later versions of spreg can open.

    The file holds JSON and arrays. Your own terms, and objects that spreg does not know, such as
    a `Pipeline`, are pickled inside it. If saving fails, an existing file stays as it was.

    Args:
        result: What to store; or lists, tuples and dicts of such things, arrays and tables.
        file: A path, or a file opened in binary mode.
    """
    if isinstance(file, str | os.PathLike):
        _replace(Path(file), result)
    else:
        _check_stream(file, "write", "sp.save(result, file)")
        file.write(_in_memory(result))


def load(file: File, trusted: bool = False) -> Any:
    """Open what `save` stored; or, if `trusted`, a pickle or joblib file from spreg 0.2.0 on.

    Args:
        file: A path, or a file opened in binary mode.
        trusted: Allow what can run any code: a formula, your own terms, or a pickle. Without it,
            nothing in the file is run.

    Raises:
        ValueError: If the file is damaged, comes from a later version, or needs `trusted`.
    """
    if not isinstance(trusted, bool | np.bool_):
        raise TypeError(f"trusted must be True or False, not {trusted!r}.")
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as stream:
            return _read(stream, trusted, f"The file {os.fspath(file)!r}")
    _check_stream(file, "read", "sp.load(file)")
    return _read(io.BytesIO(file.read()), trusted, "The file")


def _check_stream(file: Any, method: str, call: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(
            f"In {call}, file must be a path or a file opened with '{method[0]}b', not "
            f"{type(file).__name__}."
        )


def _in_memory(result: Any) -> bytes:
    """The whole file, so that a failure writes nothing to a stream."""
    buffer = io.BytesIO()
    archive.write(result, buffer)
    return buffer.getvalue()


def _replace(path: Path, result: Any) -> None:
    """Write a draft beside the file, which takes its place only once it is whole."""
    if path.exists() and not path.is_file():
        path.write_bytes(_in_memory(result))  # A pipe or a device must not be replaced.
        return
    target = path.resolve()  # A link keeps pointing at the file.
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "Make this folder first", str(path.parent))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    draft = target.with_name(f".spreg-{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            archive.write(result, stream)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _read(stream: IO[bytes], trusted: bool, label: str) -> Any:
    if not stream.seekable():
        stream = io.BytesIO(stream.read())
    start = stream.read(len(archive.MAGIC))
    stream.seek(0)
    if not start:
        raise ValueError(f"{label} is empty, or was read to its end. Save the result again.")
    if archive.MAGIC.startswith(start):
        return archive.read(stream, trusted, label)
    if not trusted:
        raise ValueError(
            f"{label} is damaged, or sp.save did not write it. It may be a pickle or joblib file, "
            f"as stored with spreg 0.2.0, and those can run any code. {archive.TRUST}"
        )
    from spreg.store import migration

    return migration.read(stream, label)
