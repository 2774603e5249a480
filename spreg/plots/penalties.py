"""What a penalty looks like: its value, its thresholding rule and its level sets."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.plots.canvas import draw, literal, panels
from spreg.scalars import positive
from spreg.terms.base import Sum
from spreg.terms.protocol import ConcavePenalty, Penalty
from spreg.testing.specimen import Columns, Specimen, fixed_columns

# A penalty at each of some points of the plane of its first two coefficients.
Surface = Callable[[Floats, Floats], Floats]
# Odd counts put a point on zero, where the kinks are.
ALONG, ACROSS = 1201, 51


@draw.register(Penalty)
@draw.register(ConcavePenalty)
@draw.register(Sum)
def draw_penalties(
    *penalties: Any, ax: Any = None, limit: float | None = None, columns: Columns | None = None
) -> Any:
    """Two panels that compare values and thresholding rules, then each penalty's level sets.

    The first coefficient varies, or the first two, and any others are zero. The rule is the
    global minimiser of (b - v)² / 2 + penalty(b), found on a grid.

    Args:
        limit: How far from zero to draw. The default is five times the largest threshold.
        columns: The number of columns or their names, if the penalties' arguments do not tell.
    """
    surfaces = [_surface(penalty, columns) for penalty in penalties]
    limit = _reach(surfaces) if limit is None else positive("limit", limit)
    value, rule, *planes = axes = panels(ax, 2 + len(penalties), width=3.3, height=3.4)
    b = limit * np.linspace(-1, 1, ALONG)
    b[ALONG // 2] = 0.0
    rule.plot(b, b, ":", color="0.6", linewidth=1)
    for penalty, surface, plane in zip(penalties, surfaces, planes, strict=True):
        heights, name = surface(b, 0 * b), textwrap.shorten(repr(penalty), 70, placeholder=" ...")
        (line,) = value.plot(b, heights, label=literal(textwrap.fill(name, 36)))
        rule.plot(*_thresholded(b, heights), color=line.get_color())
        _draw_levels(plane, surface, limit, line.get_color())
        plane.set_title(line.get_label(), fontsize="small", color=line.get_color())
    value.set(xlabel="$b$", title="value")
    rule.set(xlabel="unpenalised estimate", ylabel="estimate", title="thresholding rule")
    return np.array(axes)


def _surface(penalty: Any, columns: Columns | None) -> Surface:
    terms = list(penalty) if isinstance(penalty, Sum) else [penalty]
    for term in terms:
        if not isinstance(term, Penalty | ConcavePenalty):
            raise TypeError(f"sp.plot draws penalties side by side, but {term!r} is not one.")
    own = [fixed_columns(term) if columns is None else columns for term in terms]
    shared = next((given for given in own if given is not None), 2)
    specimens = [
        Specimen(term, shared if given is None else given)
        for term, given in zip(terms, own, strict=True)
    ]

    def surface(first: Floats, second: Floats) -> Floats:
        total = np.zeros(first.size)
        for specimen in specimens:
            points = np.zeros((first.size, specimen.width))
            points[:, :2] = np.c_[first.ravel(), second.ravel()][:, : specimen.width]
            total += specimen.penalty(points)
        return np.where(np.isnan(total), np.inf, total).reshape(first.shape)

    return surface


def _reach(surfaces: list[Surface]) -> float:
    """Five times the largest slope at zero, or 3 if none has a kink there."""
    b = np.array([-1e-9, 0.0, 1e-9])
    with np.errstate(invalid="ignore"):
        slopes = np.abs([np.diff(surface(b, 0 * b)) / 1e-9 for surface in surfaces])
    return 5 * float(slopes[np.isfinite(slopes) & (slopes > 1e-6)].max(initial=0.0)) or 3.0


def _thresholded(b: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """The rule at some of the points b, with a break at each jump."""
    v = b[::2]
    best = b[np.argmin((b - v[:, None]) ** 2 / 2 + heights, axis=1)]
    jumps = np.flatnonzero(np.diff(best) > 0.02 * np.ptp(b)) + 1
    return np.insert(v, jumps, np.nan), np.insert(best, jumps, np.nan)


def _draw_levels(ax: Any, surface: Surface, limit: float, color: Any) -> None:
    side = limit * np.linspace(-1, 1, ACROSS)
    heights = surface(*np.meshgrid(side, side))
    finite = heights[np.isfinite(heights)]
    # Levels that enclose set shares of the square show the shape however fast the penalty grows.
    levels = (
        np.unique(np.quantile(finite, [0.02, 0.08, 0.18, 0.32, 0.5])) if finite.size else finite
    )
    levels = levels[levels < finite.max(initial=-np.inf) * (1 - 1e-9)]
    if levels.size:
        look = {"colors": [color], "linewidths": 1, "linestyles": "solid"}
        ax.contour(side, side, np.ma.masked_invalid(heights), levels, **look)
    ax.set(xlabel="$b_1$", ylabel="$b_2$", aspect="equal", xlim=side[[0, -1]], ylim=side[[0, -1]])
