"""Pictures of results and penalties, in Matplotlib. Each module registers what it draws."""

import pkgutil
from importlib import import_module
from typing import Any

from spreg.plots.canvas import draw

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def plot(result: Any, *others: Any, **options: Any) -> Any:
    """Draw a result, or one or more penalties, and return the Matplotlib axes.

    A plot of one panel returns its `Axes`, and one of several an array of them. Pass `ax=` to
    draw on your own.
    """
    return draw(result, *others, **options)
