"""Pickles that hold the stored state, and name nothing of spreg's but `spreg._restore`."""

import copy
import copyreg
import io
import pickle
import pkgutil
import sys
from types import CodeType, FunctionType
from typing import Any, TypeVar

from spreg.store import state
from spreg.store.builders import ByValue
from spreg.store.kind import Named
from spreg.store.kinds import KINDS, VERSION

Class = TypeVar("Class", bound=type)
PUBLIC_MODULES = ("spreg", "spreg.datasets", "spreg.diagnostics", "spreg.theory", "spreg.testing")
PYTHON = "{}.{}".format(*sys.version_info)


def storable(cls: Class) -> Class:
    """Make a class of `kinds.KINDS`, and its subclasses, pickle by their stored state."""
    methods: Named = {"__reduce__": _reduce, "__setstate__": _set_state}
    if not issubclass(cls, tuple | BaseException):
        # Copies stay in the process, so they skip the stored state and its cost.
        methods |= {"__copy__": _copy, "__deepcopy__": _deep_copy}
    for name, method in methods.items():
        if name not in vars(cls):
            setattr(cls, name, method)
    return cls


def _restore(version: int, name: str, fields: Named) -> Any:
    """What every pickle calls. Its name and arguments are part of the format."""
    state.check_version(version)
    if name == "code":
        return unpack(fields["pickle"], fields["python"])
    if name == "class":
        return state.kind_named(fields["kind"]).cls
    if name == "function":
        return pkgutil.resolve_name(fields["name"])
    return state.restore(name, fields)


_restore.__module__ = "spreg"


def sets_own_state(value: Any) -> bool:
    """Whether a user's subclass has taken its pickling in hand."""
    return type(value).__setstate__ is not _set_state


def _reduce(self: Any) -> tuple[Any, ...]:
    if sets_own_state(self):
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]
    if isinstance(self, BaseException):
        drop_internal_context(self)
    name, fields = state.state_of(self)
    fields = {k: _Packed(v.contents) if type(v) is ByValue else v for k, v in fields.items()}
    # These are set in a second step, as they may refer back to the object.
    others = fields.pop("attributes", None)
    return _restore, (VERSION, name, fields), others and list(others.items())


def drop_internal_context(error: BaseException) -> None:
    """Once Dask is imported, errors are pickled with the ones that they were raised from."""
    cls: type = type(error.__context__)
    if state.is_ours(cls) and state.kind_name(cls) is None:
        error.__context__ = error.__cause__ = None


def _set_state(self: Any, attributes: Any) -> None:
    # Only pickles from before the stored state give a dict, which need not fit today's class.
    if isinstance(attributes, dict) and not sets_own_state(self):
        raise pickle.UnpicklingError(
            f"This {type(self).__name__} was pickled by spreg 0.2.0 or earlier. Open the file with "
            "sp.load(file, trusted=True), and store the result again."
        )
    vars(self).update(attributes)


def _copy(self: Any) -> Any:
    made = object.__new__(type(self))
    _fill(made, self.__getstate__())
    return made


def _deep_copy(self: Any, memo: dict[int, Any]) -> Any:
    made = memo[id(self)] = object.__new__(type(self))
    _fill(made, copy.deepcopy(self.__getstate__(), memo))
    return made


def _fill(made: Any, attributes: Any) -> None:
    if sets_own_state(made):
        made.__setstate__(attributes)
    elif attributes:
        vars(made).update(attributes)


class _Packed:
    """Comes out of any pickler as its contents, even where they were defined in a notebook."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        payload, python = pack(self.contents)
        return _restore, (VERSION, "code", {"pickle": payload, "python": python})


def pack(value: Any) -> tuple[bytes, str | None]:
    """A pickle with the code that cannot be imported, and the Python that this code needs."""
    import cloudpickle

    class Packer(cloudpickle.Pickler):
        python: str | None = None

        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, CodeType):
                self.python = PYTHON
            return _by_stable_name(part) or super().reducer_override(part)

    stream = io.BytesIO()
    packer = Packer(stream, protocol=5)
    packer.dump(value)
    return stream.getvalue(), packer.python


def unpack(payload: bytes, python: str | None) -> Any:
    if python not in (None, PYTHON):
        raise pickle.UnpicklingError(
            f"This holds your own code, compiled for Python {python}, which {PYTHON} cannot run. "
            f"Open it with Python {python}."
        )
    return pickle.loads(payload)


def _by_stable_name(part: Any) -> tuple[Any, ...] | None:
    """How to find a class or function of spreg's that a user's code inherits from or calls."""
    if not isinstance(part, type | FunctionType) or not state.is_ours(part):
        return None
    if isinstance(part, FunctionType):
        public = public_name(part.__name__)
        if public and pkgutil.resolve_name(public) is part:
            return _restore, (VERSION, "function", {"name": public})
    elif part is type(KINDS["Penalty"].cls):
        return type, (KINDS["Penalty"].cls,)
    elif (name := state.kind_name(part)) and KINDS[name].cls is part:
        return _restore, (VERSION, "class", {"kind": name})
    return None


def public_name(name: str) -> str | None:
    """Where users find the function of this name, as "module:name"."""
    homes = (home for home in PUBLIC_MODULES if hasattr(pkgutil.resolve_name(home), name))
    return next((f"{home}:{name}" for home in homes), None)
