"""Objects to their stored state and back. A state is a kind's name, and its fields by name.

Two fields belong to no kind: "class" is a user's subclass, and "attributes" holds those that the
kind does not list, such as that subclass's own.
"""

import dataclasses
from functools import cached_property, lru_cache
from typing import Any

from spreg.store.builders import assigned
from spreg.store.kind import Kind, Named
from spreg.store.kinds import KINDS, VERSION

UPGRADE = "Upgrade spreg to open it."


class LaterVersionError(ValueError):
    """What was stored needs a later spreg."""


def is_ours(thing: Any) -> bool:
    """Whether a class or function is defined in spreg."""
    return str(getattr(thing, "__module__", "")).startswith("spreg.")


@lru_cache(maxsize=512)
def kind_name(cls: Any) -> str | None:
    """The kind of a class, or else of its nearest base that has one."""
    for base in filter(is_ours, cls.__mro__):
        for name, kind in KINDS.items():
            # Names come first, so that no other class's module is imported.
            if kind.home.endswith(f":{base.__name__}") and kind.cls is base:
                return name
    return None


def state_of(value: Any) -> tuple[str, Named]:
    cls: type = type(value)
    name = kind_name(cls)
    if name is None:
        raise TypeError(f"{cls.__name__} is not a model or a result, and has no stored form.")
    kind, others = KINDS[name], {}
    fields: Named = {} if cls is kind.cls else {"class": cls}
    for attribute, held in _attributes(value, kind).items():
        if attribute in kind.fields:
            fields[kind.fields[attribute]] = held
        elif attribute not in kind.derived.split() and not _is_cached(cls, attribute):
            others[attribute] = held
    return name, {**fields, "attributes": others} if others else fields


def _attributes(value: Any, kind: Kind) -> Named:
    if kind.split:
        return kind.split(value)
    return value._asdict() if hasattr(kind.cls, "_fields") else value.__getstate__() or {}


def _is_cached(cls: type, attribute: str) -> bool:
    return isinstance(getattr(cls, attribute, None), cached_property)


def check_version(version: int) -> None:
    if version > VERSION:
        raise LaterVersionError(
            f"This was stored in format {version} by a later spreg, and this one reads formats "
            f"up to {VERSION}. {UPGRADE}"
        )


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise LaterVersionError(f"This holds a {name}, which only a later spreg knows. {UPGRADE}")
    return KINDS[name]


def restore(name: str, fields: Named) -> Any:
    """The object that has this state."""
    kind = kind_named(name)
    fields = fields | {key: value for key, value in kind.defaults.items() if key not in fields}
    cls, others = fields.pop("class", kind.cls), fields.pop("attributes", None)
    if unknown := fields.keys() - kind.attributes.keys():
        raise LaterVersionError(
            f"This holds a {name} with {min(unknown)!r}, which only a later spreg knows. {UPGRADE}"
        )
    attributes = {kind.attributes[key]: value for key, value in fields.items()}
    if cls is not kind.cls:
        made = (kind.build or assigned)(cls, attributes)
    elif not kind.build and (dataclasses.is_dataclass(cls) or issubclass(cls, tuple)):
        made = kind.cls(**attributes)
    elif missing := kind.required - fields.keys():
        raise ValueError(f"The stored {name} lacks {min(missing)!r}.")
    else:
        made = (kind.build or assigned)(cls, attributes)
    if others:
        vars(made).update(others)
    return made
