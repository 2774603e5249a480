"""One row of the table of stored kinds."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

# Values by name: an object's attributes, or its stored fields.
Named: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """How the objects of one class are stored.

    Attributes:
        home: Where the class is now, as "module:name". It is never stored.
        listing: The stored fields, between spaces. `stored=attribute` ties a field to an attribute
            of another name, and a final `?` marks one that an object may lack.
        defaults: The value of each field that older files lack, by its stored name. A dataclass's
            own defaults serve without this.
        derived: Attributes that are not stored, since `build` works them out. Cached properties
            need no mention.
        split: Gives an object's attributes, if they are not those in its `vars`.
        build: Makes an object from its class and attributes. By default a dataclass or named
            tuple is called with them, and any other object has them set.
        code: What in it would run as code, in words; empty if nothing would.
    """

    home: str
    listing: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    derived: str = ""
    split: Callable[[Any], Named] | None = None
    build: Callable[[Any, Named], Any] | None = None
    code: str = ""

    @cached_property
    def cls(self) -> type:
        return pkgutil.resolve_name(self.home)

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The attribute that holds each stored field."""
        entries = (entry.rstrip("?").split("=") for entry in self.listing.split())
        return {names[0]: names[-1] for names in entries}

    @cached_property
    def fields(self) -> dict[str, str]:
        """The stored field of each attribute."""
        return {attribute: name for name, attribute in self.attributes.items()}

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(entry.split("=")[0] for entry in self.listing.split() if entry[-1] != "?")
