"""Taking apart and rebuilding the kinds whose stored fields are not simply their attributes."""

from typing import Any, NamedTuple

from spreg.store.kind import Named


def assigned(cls: Any, attributes: Named) -> Any:
    """An object with these attributes, made without its `__init__`."""
    made = cls.__new__(cls)
    vars(made).update(attributes)
    return made


def called(cls: Any, attributes: Named) -> Any:
    """For a class whose `__init__` takes its attributes, the private ones under public names."""
    return cls(**{name.lstrip("_"): value for name, value in attributes.items()})


def term(cls: Any, attributes: Named) -> Any:
    # Its `__init__` would refuse the slots of a term that has met its data.
    return assigned(cls, {**attributes, "_sealed": True})


def split_penalty_ball(ball: Any) -> Named:
    return {"penalty": ball.penalty, **vars(ball)}


def penalty_ball(cls: Any, attributes: Named) -> Any:
    penalty = attributes.pop("penalty")
    return term(cls, {"_kind": type(penalty), "_slots": dict(vars(penalty)), **attributes})


def split_list(items: Any) -> Named:
    return {"items": list(items)}


def frozen_list(cls: Any, attributes: Named) -> Any:
    return cls(attributes["items"])


def split_groups(groups: Any) -> Named:
    return {"index": groups.index, "names": groups.names}


def split_error(error: BaseException) -> Named:
    return {"args": error.args, **vars(error)}


def error(cls: Any, attributes: Named) -> Any:
    args = attributes.pop("args")
    made = assigned(cls, attributes)
    made.args = args
    return made


def design(cls: Any, attributes: Named) -> Any:
    return cls(attributes["data"], attributes["_has_y"], **attributes["options"])


class ByValue(NamedTuple):
    """A field that holds a user's functions, which must travel with their code."""

    contents: Any


def split_recipe(recipe: Any) -> Named:
    return {"functions": ByValue(recipe.functions), "leading": recipe.leading}
