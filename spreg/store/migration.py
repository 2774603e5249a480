"""Opening what spreg 0.1.0 and 0.2.0 stored with pickle or joblib.

Such a file names the classes of its day, and none is imported by that name. Each object is read as
an empty shell: of today's class if its own was public, and otherwise an inert stand-in. Its
attributes are turned into the stored state as they arrive, and the object of that state fills the
shell or takes its place. So whatever holds it, such as a `Pipeline`, needs no repair.
"""

import bz2
import copyreg
import gzip
import io
import lzma
import pickle
import pkgutil
import zlib
from collections.abc import Callable
from functools import cache
from typing import IO, Any, ClassVar

from joblib.numpy_pickle import NumpyArrayWrapper, NumpyUnpickler

from spreg.store import formula, old_names, pickling, state
from spreg.store.kind import Named
from spreg.store.kinds import KINDS

# joblib's compressors, by the first bytes of their output.
DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x78": zlib.decompress,
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x5d\x00\x00": lzma.decompress,
    b"\x04\x22\x4d\x18": lambda data: pkgutil.resolve_name("lz4.frame:decompress")(data),
}


def read(stream: IO[bytes], label: str) -> Any:
    """The contents of a pickle or joblib file, old or new."""
    try:
        return _Unpickler(_decompressed(stream)).load()
    except state.LaterVersionError as error:
        raise ValueError(f"{label} cannot be opened. {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # Unpickling can fail with any error.
        raise ValueError(
            f"{label} cannot be read as a pickle or joblib file ({type(error).__name__}: {error}). "
            "If that names a module or class of yours, import or define it first. Otherwise the "
            "file is damaged or of another kind: restore it from a copy."
        ) from error


def _decompressed(stream: IO[bytes]) -> IO[bytes]:
    start = stream.read(5)
    stream.seek(0)
    for magic, decompress in DECOMPRESSORS.items():
        if start.startswith(magic):
            return io.BytesIO(decompress(stream.read()))
    return stream


class _StandIn:
    """An object of an internal class, until its attributes arrive. With no kind, it stays."""

    kind: ClassVar[str | None] = None

    def __new__(cls, *items: Any) -> Any:
        # A tuple has no attributes to wait for.
        if cls.kind == "FrozenList":
            return state.restore(cls.kind, {"items": items[0]})
        if cls.kind in old_names.TUPLES:
            names = old_names.TUPLES[cls.kind].split()
            return state.restore(cls.kind, dict(zip(names, items, strict=True)))
        return super().__new__(cls)


class _Cause(Exception):
    """An internal error, which the public one that it led to lets go."""


@cache
def _stand_in(kind: str) -> type:
    return type(kind, (_StandIn,), {"kind": kind})


class _Unpickler(NumpyUnpickler):
    """joblib's unpickler, which reads plain pickles too."""

    dispatch = NumpyUnpickler.dispatch.copy()

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__("", stream, ensure_native_byte_order=True)
        self._met_cause = False

    def find_class(self, module: str, name: str) -> Any:
        if _listed(old_names.CAUSES, module, name):
            self._met_cause = True
            return _Cause
        if module.startswith("spreg."):
            # A cause may hold any part of a solver, and all of it is let go.
            if (found := _old_global(module, name)) or self._met_cause:
                return found or _StandIn
            raise pickle.UnpicklingError(f"{module}.{name} was internal, and has no stored form")
        found = super().find_class(module, name)
        if found is copyreg._reconstructor:  # type: ignore[attr-defined]
            return _reconstruct
        return _ArrayReader if found is NumpyArrayWrapper else found

    def load_build(self) -> None:
        shell, attributes = self.stack[-2:]
        if not _is_old(shell, attributes):
            super().load_build()
            return
        self.stack.pop()
        if isinstance(shell, BaseException):
            pickling.drop_internal_context(shell)
            attributes = {"args": shell.args, **attributes}
        if not isinstance(shell, _StandIn):
            vars(shell).update(vars(_converted(type(shell), attributes)))
        elif shell.kind:
            # The memo serves later references to the same object.
            key = next(key for key in reversed(self.memo) if self.memo[key] is shell)
            self.stack[-1] = self.memo[key] = _converted(type(shell), attributes)

    dispatch[pickle.BUILD[0]] = load_build


class _ArrayReader(NumpyArrayWrapper):
    """joblib keeps an array of objects in a pickle of its own, which may hold old models too."""

    def read_array(self, unpickler: Any, *options: Any) -> Any:
        if self.dtype.hasobject:
            return _Unpickler(unpickler.file_handle).load()
        return super().read_array(unpickler, *options)


def _old_global(module: str, name: str) -> Any:
    """What stands today for a class or function that an old pickle names, or None."""
    if kind := _listed(old_names.PUBLIC, module, name):
        return KINDS[kind].cls
    if kind := _listed(old_names.INTERNAL, module, name):
        return _stand_in(kind)
    if _listed(old_names.DISCARDED, module, name):
        return _StandIn
    if (module, name) == ("spreg.terms.decorators", "_unpickle"):
        return _recipe
    if (module, name) == ("spreg.terms.base", "Sealing"):
        return type(KINDS["Penalty"].cls)
    public = pickling.public_name(name)
    return public and pkgutil.resolve_name(public)


def _listed(table: dict[str, str], key: str, name: str) -> str | None:
    """Today's name for an old one, if a row of a table lists it."""
    entries = (entry.split("=") for entry in table.get(key, "").split())
    return next((names[-1] for names in entries if names[0] == name), None)


def _reconstruct(cls: type, base: type, contents: Any) -> Any:
    """How protocols 0 and 1 make an object."""
    if base is tuple and issubclass(cls, _StandIn):
        return cls(contents) if cls.kind == "FrozenList" else cls(*contents)
    return copyreg._reconstructor(cls, base, contents)  # type: ignore[attr-defined]


def _recipe(payload: bytes, leading: int) -> Any:
    functions = _Unpickler(io.BytesIO(payload)).load()
    return state.restore("Functions", {"functions": functions, "leading": leading})


def _is_old(shell: Any, attributes: Any) -> bool:
    """Whether these are an old object's attributes, with no `__setstate__` of a user's to run."""
    if isinstance(shell, _StandIn):
        return True
    if not isinstance(attributes, dict) or state.kind_name(shell.__class__) is None:
        return False
    return not pickling.sets_own_state(shell)


def _converted(cls: Any, attributes: Named) -> Any:
    """Today's object for an old one's attributes."""
    name = cls.kind if issubclass(cls, _StandIn) else state.kind_name(cls)
    assert name is not None
    kind, others = KINDS[name], {}
    fields: Named = {} if cls is kind.cls or issubclass(cls, _StandIn) else {"class": cls}
    for attribute, value in _reshaped(name, dict(attributes)).items():
        if attribute == "_sealed" or _listed(old_names.DROPPED, name, attribute):
            continue
        field = _listed(old_names.RENAMED, name, attribute) or attribute
        if field in kind.attributes:
            fields[field] = value
        else:
            others[attribute] = value
    return state.restore(name, {**fields, "attributes": others})


def _reshaped(name: str, attributes: Named) -> Named:
    """The attributes of the kinds whose stored fields differ from them in more than name."""
    if name == "PenaltyBall":
        attributes["penalty"] = _converted(attributes.pop("_kind"), attributes.pop("_slots"))
    elif name == "Formula":
        spec = attributes.pop("spec")
        attributes |= {**formula.outline(spec), "names": tuple(spec.column_names)}
    return attributes
