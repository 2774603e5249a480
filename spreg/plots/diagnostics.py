"""The picture of a design report."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from spreg.diagnostics.correlation import NEAR_DUPLICATE
from spreg.diagnostics.figures import ROUNDING
from spreg.diagnostics.overview import Report
from spreg.plots.canvas import draw, literal, panels, shortened

MOST_BARS = 12


@draw.register
def draw_report(report: Report, ax: Any = None) -> Any:
    """Three panels: near-duplicates, the irrepresentable condition and the cone's constants."""
    alike, imitated, constants = axes = panels(ax, 3, width=5.0)
    alike.set_title("Selected columns and their nearest")
    if pairs := report.nearest[:MOST_BARS]:
        labels = [f"{shortened(pair.column)} ~ {shortened(pair.other)}" for pair in pairs]
        _bars(alike, labels, [abs(pair.correlation) for pair in pairs], NEAR_DUPLICATE)
        alike.set(xlabel="size of the correlation (exact)", xlim=(0, 1))
    else:
        _note(alike, ["No selected column has another to compare with."])

    imitated.set_title("Other columns that the support imitates")
    condition = report.irrepresentable
    if condition is not None and condition.closest:
        names, sizes = zip(*list(condition.closest.items())[:MOST_BARS], strict=True)
        _bars(imitated, [shortened(name) for name in names], sizes, 1 - ROUNDING)
        imitated.set_xlabel("imitation (exact); sign recovery needs < 1")
    elif condition is not None:
        _note(imitated, ["Every column is in the support."])
    else:
        _note(imitated, report.findings["Sign recovery"].sentences)

    constants.set_title("Constants on the cone")
    _brackets(constants, report)
    return np.array(axes)


def _bars(ax: Any, labels: Sequence[str], sizes: Sequence[float], limit: float) -> None:
    colours = ["C3" if size >= limit else "C0" for size in sizes]
    ax.barh(range(len(sizes)), sizes, color=colours, tick_label=labels)
    ax.axvline(limit, color="black", linestyle=":")
    ax.set_ylim(max(len(sizes), 4) - 0.4, -0.6)


def _brackets(ax: Any, report: Report) -> None:
    sentences, figures = report.findings["Error bounds"]
    if not figures:
        _note(ax, sentences)
        return
    constants = figures[:3]
    for row, figure in enumerate(constants):
        ax.plot([figure.lower, figure.upper], [row, row], "o-", color="C0", lw=3, clip_on=False)
        ax.annotate(
            repr(figure), (0.02, row - 0.2), xycoords=("axes fraction", "data"), fontsize="small"
        )
    ax.set(xlim=(0, 1.1 * constants[0].upper or 1), ylim=(2.5, -0.7), yticks=[])
    ax.set_xlabel("larger is better; 0 gives no guarantee")


def _note(ax: Any, sentences: Sequence[str]) -> None:
    text = literal(textwrap.fill(" ".join(sentences), 40))
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
