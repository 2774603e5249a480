"""Coefficient paths."""

from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.plots.canvas import draw, literal, panels, shortened
from spreg.results.path import Path
from spreg.scalars import count
from spreg.terms.param import names_in

FONT_SIZE = 8.5


@draw.register
def draw_path(path: Path, ax: Any = None, names: int = 8) -> Any:
    """Each coefficient against the Param, the most regularised on the left.

    The curves of the `names` columns that grow largest are coloured and named.
    """
    from matplotlib.collections import LineCollection

    names = count("names", names, 0)
    (ax,) = panels(ax)
    values, used = path.values[path.order], np.unique(path.coefs.indices)
    curves = path.coefs[:, used][path.order].toarray().T
    # Sizes in the units in which the penalty sees them.
    sizes = np.abs(curves).max(axis=1) * path.coordinates.scale[used]
    leading, rest = np.split(np.argsort(-sizes, kind="stable"), [min(names, _room(ax))])

    _scale_param(ax, path)
    ax.set(xlabel=literal(path.param), ylabel="coefficient")
    ax.axhline(0, color="0.3", linewidth=0.6)
    if len(values) == 1:
        ax.plot(np.repeat(values, len(rest)), curves[rest, 0], ".", color="0.75")
    else:
        segments = np.stack(np.broadcast_arrays(values, curves[rest]), axis=-1)
        ax.add_collection(LineCollection(list(segments), colors="0.75", linewidths=0.7))
    marker = "o" if len(values) == 1 else None
    labels = path.names
    lines = [
        ax.plot(values, curves[i], marker=marker, label=literal(labels[used[i]]))[0]
        for i in leading
    ]
    ax.autoscale_view()
    if values[0] != values[-1]:
        ax.set_xlim(values[0], values[-1])
    ends = curves[leading, -1]
    _name_at_right(ax, [labels[j] for j in used[leading]], values[-1], ends, lines)
    return ax


def _name_at_right(ax: Any, names: list[str], x: float, ends: Floats, lines: list[Any]) -> None:
    """Write names beside the axes, each as near to the end of its curve as the others allow."""
    if not names:
        return
    low, high = ax.get_ylim()
    heights = _spaced((ends - low) / (high - low), 1 / _room(ax))
    for name, end, height, line in zip(names, ends, heights, lines, strict=True):
        color = line.get_color()
        leader = {"arrowstyle": "-", "color": color, "linewidth": 0.5, "relpos": (0, 0.5)}
        ax.annotate(
            shortened(name),
            (x, end),
            (1.04, height),
            textcoords="axes fraction",
            color=color,
            fontsize=FONT_SIZE,
            va="center",
            arrowprops=leader,
            annotation_clip=False,
        )


def _scale_param(ax: Any, path: Path) -> None:
    """Make the axis logarithmic, unless the Param is a radius or reaches zero."""
    from matplotlib import ticker

    radii = tuple(getattr(term, "radius", None) for term in path.model.terms)
    if path.values.min() <= 0 or names_in(radii):
        return
    ax.set_xscale("log")
    if path.values.max() < 100 * path.values.min():
        # Over so short a range, Matplotlib's own labels run into each other.
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def _room(ax: Any) -> int:
    """How many names fit one above another, with some slack for a later change of layout."""
    points = 72 * ax.bbox.height / ax.figure.dpi
    return max(1, int(points / (1.5 * FONT_SIZE)))


def _spaced(wanted: Floats, gap: float) -> Floats:
    """The nearest heights in [0, 1] that keep their order and lie `gap` apart."""
    from scipy.optimize import isotonic_regression

    order: Ints = np.argsort(wanted, kind="stable")
    steps = gap * np.arange(len(wanted))
    heights = np.empty(len(wanted))
    heights[order] = np.clip(isotonic_regression(wanted[order] - steps).x, 0, 1 - steps[-1]) + steps
    return heights
