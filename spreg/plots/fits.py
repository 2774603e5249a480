"""The KKT picture of a fit: each column's score against its bounds."""

from typing import Any

import numpy as np

from spreg.arrays import Floats, Mask
from spreg.plots.canvas import draw, panels, shortened
from spreg.results.bounds import alike
from spreg.results.fit import Fit

MOST_NAMED = 30


@draw.register
def draw_fit(fit: Fit, ax: Any = None) -> Any:
    """Scores of zero coefficients lie between their bounds, and the others' lie on them."""
    (ax,) = panels(ax)
    scores, lower, upper, label = fit.score_bounds()
    columns, zero = np.arange(len(scores)), fit.coef == 0
    size = 26 if len(scores) <= 300 else 5
    if zero.any():
        look = {"color": "0.6", "linewidths": 0, "rasterized": len(scores) > 5000}
        ax.scatter(columns[zero], scores[zero], size, label="zero", **look)
    if not zero.all():
        ax.scatter(columns[~zero], scores[~zero], 26, color="C3", label="non-zero", zorder=3)
    _draw_bounds(ax, lower, upper, zero)
    if not np.nan_to_num([lower, upper]).any():
        # Nothing resists the scores, so they are zero, and their rounding is not worth a scale.
        ax.set_ylim(np.array([-1, 1]) * max(1.0, 100 * np.abs(scores).max()))
    if len(scores) <= MOST_NAMED:
        ax.set_xticks(columns, [shortened(name) for name in fit.names], rotation=90)
    ax.set(xlabel="column", ylabel=label)
    ax.set_title(fit.certificate.verdict.partition(";")[0], loc="left", fontsize="small")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def _draw_bounds(ax: Any, lower: Floats, upper: Floats, zero: Mask) -> None:
    """A bound that the zero coefficients share is a line, and any other is a dash."""
    drawn = []
    for bound in (lower, upper):
        own = np.isfinite(bound)
        usual = bound[own & zero] if (own & zero).any() else bound[own]
        if usual.size and alike(usual):
            drawn.append(ax.axhline(usual[0], color="C0", linewidth=1))
            own &= ~np.isclose(np.abs(bound), abs(usual[0]), rtol=1e-4, atol=0)
        if own.any():
            drawn += ax.plot(np.flatnonzero(own), bound[own], "_", color="C0", markersize=10)
    if drawn:
        drawn[0].set_label("bound")
