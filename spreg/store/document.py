"""Any value as JSON, a list of arrays, and a list of the objects that only a pickle can hold.

Text, whole numbers, finite floats, booleans, None and lists stand for themselves. Anything else
is a JSON object with one key: "float", "tuple" or "dict" with its contents, or "array", "code" or
"object" with a position in that list. An object refers only to those before it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spreg.store import state, values
from spreg.store.builders import ByValue
from spreg.store.kind import Named
from spreg.store.kinds import KINDS


class Writer:
    """Turns values into JSON, and gathers what that refers to. What is shared stays shared."""

    def __init__(self) -> None:
        self.objects: list[Named] = []
        self.arrays: list[Any] = []
        self.code: list[Any] = []
        # Each value is held beside its node, so that no other can take its id.
        self._seen: dict[int, tuple[Any, Named]] = {}

    def node(self, value: Any) -> Any:
        cls = type(value)
        if value is None or cls in (str, int, bool):
            return value
        if cls is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if cls is list:
            return [self.node(item) for item in value]
        if cls is tuple:
            return {"tuple": [self.node(item) for item in value]}
        if cls is dict:
            return {"dict": [[self.node(key), self.node(item)] for key, item in value.items()]}
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._reference(value)
        return self._seen[id(value)][1]

    def _reference(self, value: Any) -> Named:
        if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            return {"array": _append(self.arrays, value)}
        if type(value) is ByValue:
            return {"code": _append(self.code, value.contents)}
        if isinstance(value, type):
            return {"code": _append(self.code, value)}
        found = _own_state(value) if state.is_ours(type(value)) else values.split(value)
        if found is None:
            return {"code": _append(self.code, value)}
        name, fields = found
        entry = {"kind": name, "fields": {key: self.node(item) for key, item in fields.items()}}
        return {"object": _append(self.objects, entry)}


def _own_state(value: Any) -> tuple[str, Named]:
    name, fields = state.state_of(value)
    if "class" in fields:
        raise TypeError(f"{type(value).__name__} has no stored form of its own.")
    return name, fields


def _append(items: list[Any], item: Any) -> int:
    items.append(item)
    return len(items) - 1


def code_in(objects: Sequence[Named]) -> list[str]:
    """What among some objects would run as code, in words."""
    kinds = (KINDS[entry["kind"]] for entry in objects if entry["kind"] in KINDS)
    return sorted({kind.code for kind in kinds if kind.code})


def read(root: Any, objects: Sequence[Named], arrays: Sequence[Any], code: Sequence[Any]) -> Any:
    """The value that a `Writer` turned into `root`."""
    made: list[Any] = []

    def value(node: Any) -> Any:
        if isinstance(node, list):
            return [value(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, held),) = node.items()
        if tag == "float":
            return float(held)
        if tag == "tuple":
            return tuple(value(held))
        if tag == "dict":
            return dict(value(held))
        return {"object": made, "array": arrays, "code": code}[tag][held]

    for entry in objects:
        name, fields = entry["kind"], {key: value(node) for key, node in entry["fields"].items()}
        if name in values.BUILDERS:
            made.append(values.BUILDERS[name](**fields))
        else:
            made.append(state.restore(name, fields))
    return value(root)
