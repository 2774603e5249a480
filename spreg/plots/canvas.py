"""What all plots share: the entry point that each kind of result registers with, and axes."""

from functools import singledispatch
from typing import Any

import numpy as np

LONGEST_NAME = 24


@singledispatch
def draw(result: Any, *others: Any, **options: Any) -> Any:
    raise TypeError(
        f"sp.plot cannot draw {type(result).__name__}. Pass a spreg result (a fit, a path, a "
        "tuning, an inference or a report) or a penalty."
    )


def panels(ax: Any, count: int = 1, width: float = 6.0, height: float = 4.2) -> list[Any]:
    """`count` axes: the caller's, or side by side on a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(1, count, figsize=(width * count, height), layout="constrained")
    axes = list(np.ravel(ax))
    if len(axes) != count:
        raise ValueError(f"This plot has {count} panels, but ax= holds {len(axes)}. Pass {count}.")
    return axes


def literal(text: Any) -> str:
    """Users' text, which Matplotlib would otherwise read as mathematics or hide from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def shortened(name: str) -> str:
    """A column's name, as text that leaves room for the picture."""
    return literal(name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…")
