"""Tunings and risk estimates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.plots.canvas import draw, literal, panels
from spreg.tuning import Noise, Risk, Tuning
from spreg.tuning.lines import Curve

# Scores in the units of y², which can share an axis.
SQUARED = ("cv", "est", "sure")
STYLES = {"min": "--", "1se": ":"}


@draw.register
def draw_tunings(first: Tuning, *others: Tuning, ax: Any = None) -> Any:
    """The choices of one or more tunings, on the coefficient path and on their error curves.

    The path is that of the first tuning that has one. Scores in different units are each
    rescaled to run from 0 to 1.
    """
    tunings = (first, *others)
    if not all(isinstance(tuning, Tuning) for tuning in others):
        raise TypeError("A tuning can share its plot only with other results of sp.tune.")
    param = first.curve.line.param
    if any(tuning.curve.line.param != param for tuning in others):
        raise ValueError("These tunings follow different Params. Plot them one at a time.")
    scored = [tuning for tuning in tunings if tuning.path is not None]
    if not scored:
        raise ValueError(
            "method='theory' searches nothing, so it has no curve. Plot its fit, or set it beside "
            "another tuning: sp.plot(cv, theory)."
        )
    left, right = axes = panels(ax, 2)
    draw(scored[0].path, ax=left)
    right.set(xscale=left.get_xscale(), xlabel=literal(param))
    comparable = len({tuning.method for tuning in scored}) == 1 or all(map(_is_squared, scored))
    names = ", ".join(dict.fromkeys(tuning.method.upper() for tuning in scored))
    right.set_ylabel(names + (" score" if comparable else " (each from 0 to 1)"))
    for place, tuning in enumerate(tunings):
        color = f"C{place}"
        if tuning.path is not None:
            _draw_curve(right, tuning.curve, color, not comparable)
        for rule, choice in tuning.choices.items():
            where = ", ".join(f"{name} = {value:.3g}" for name, value in choice.items())
            label = f"{tuning.method.upper()}{f' ({rule})' * (tuning.method == 'cv')}: {where}"
            style = {"color": color, "linestyle": STYLES[rule], "linewidth": 1.2}
            left.axvline(choice[param], **style)
            right.axvline(choice[param], label=literal(label), **style)
    if not others:
        for curve in first.curves:
            if curve is not first.curve:
                _along(right, curve, curve.score, color="0.7", linewidth=0.8, zorder=1)
    _share_range(axes, tunings)
    right.legend(fontsize="small")
    return np.array(axes)


def _is_squared(tuning: Tuning) -> bool:
    loss = tuning.model.loss
    return tuning.method in SQUARED and (loss is None or loss.spherical)


def _draw_curve(ax: Any, curve: Curve, color: str, rescaled: bool) -> None:
    score, se = curve.score, curve.se
    finite = score[np.isfinite(score)]
    if rescaled and finite.size:
        span = np.ptp(finite) or 1.0
        score, se = (score - finite.min()) / span, se / span
    _along(ax, curve, score, color=color, marker="o" if len(score) < 15 else None)
    if np.isfinite(se).any():
        order = curve.line.order
        band = (score - se)[order], (score + se)[order]
        ax.fill_between(curve.line.values[order], *band, color=color, alpha=0.18, linewidth=0)


def _along(ax: Any, curve: Curve, heights: Floats, **style: Any) -> None:
    ax.plot(curve.line.values[curve.line.order], heights[curve.line.order], **style)


def _share_range(axes: Sequence[Any], tunings: Sequence[Tuning]) -> None:
    """Show every choice and curve on both panels, the most regularised on the left."""
    line = tunings[0].curve.line
    shown = [tuning.curve.line.values for tuning in tunings]
    axes[1].update_datalim([(value, 0) for value in np.concatenate(shown)], updatey=False)
    axes[1].margins(x=0.02)
    ends = sorted(axes[1].get_xlim(), reverse=line.sign >= 0)
    for ax in axes:
        ax.set_xlim(ends)


@draw.register
def draw_risk(result: Risk, ax: Any = None) -> Any:
    """The estimates of error along the path, with a dot where each is least."""
    path = result.path
    if path is None:
        raise ValueError("This risk is of one fit, so it has no curve. Leave a Param free.")
    (ax,) = panels(ax)
    values = path.values[path.order]
    estimates = {
        "error on a new row (tau²)": result.tau**2,
        "error of the fitted values (SURE)": result.sure,
        "estimation error": result.estimation_error,
    }
    for label, estimate in estimates.items():
        if estimate is not None and np.isfinite(estimate).any():
            ordered = estimate[path.order]
            ax.plot(values, ordered, "o-", markevery=[int(np.nanargmin(ordered))], label=label)
    if result.noise_variance is not None:
        ax.plot(values, result.noise_variance[path.order], ":", label="noise variance")
    ax.axhline(0, color="0.3", linewidth=0.6)
    ax.set(xlabel=literal(path.param), ylabel="estimated squared error")
    if values[0] > values[-1] > 0:
        ax.set_xscale("log")
    ax.xaxis.set_inverted(bool(values[0] > values[-1]))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")
    return ax


@draw.register
def draw_noise(result: Noise, ax: Any = None) -> Any:
    """Each estimate of sigma that the fit allows, with the reported one in colour."""
    (ax,) = panels(ax, height=2.4)
    table = result.table
    colors = ["C0" if method == result.method else "0.7" for method in table.index]
    ax.bar_label(ax.barh(table.index, table["sigma"], color=colors), fmt="%.3g", padding=3)
    ax.set(xlabel="sigma", xmargin=0.12)
    ax.invert_yaxis()
    return ax
