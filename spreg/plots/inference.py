"""Intervals, selection frequencies, second stages and residuals."""

from typing import Any

import numpy as np
import pandas as pd

from spreg.arrays import Floats
from spreg.inference import Debiased, Residuals, Stability, Thresholded
from spreg.inference.two_stage import SecondStage
from spreg.plots.canvas import draw, literal, panels, shortened
from spreg.scalars import count

FAINT, GUIDE = "0.65", {"color": "0.3", "linewidth": 0.8}
# Beyond this many points, a scatter is drawn as pixels, so that vector files stay small.
MOST_VECTOR_POINTS = 5000


@draw.register
def draw_debiased(result: Debiased, ax: Any = None, top: int = 20) -> Any:
    """The intervals of the `top` columns of smallest p-value; in colour if significant."""
    table = result.table.dropna().sort_values("p_value", kind="stable").head(count("top", top))
    ax, rows = _named_rows(ax, table.index, len(result.table))
    significant = table.index.isin(result.significant)
    kinds = ((significant, "C0", "significant after adjustment"), (~significant, FAINT, "others"))
    for part, color, label in kinds:
        if part.any():
            estimate = table["estimate"][part]
            reach = table["upper"][part] - estimate
            ax.errorbar(estimate, rows[part], xerr=reach, fmt="o", ms=4, color=color, label=label)
    ax.set_xlabel(f"debiased estimate and {100 * result.level:g}% interval")
    if significant.any():
        _legend_above(ax)
    return ax


@draw.register
def draw_stability(result: Stability, ax: Any = None, top: int = 10) -> Any:
    """Frequencies along the path, with `top` stable ones named; with no path, the highest."""
    ranked = result.frequency.sort_values(ascending=False, kind="stable")
    if len(result.path) == 1:
        shown = ranked.head(count("top", top))
        ax, rows = _named_rows(ax, shown.index, len(ranked))
        ax.barh(rows, shown, color=np.where(shown >= result.threshold, "C0", FAINT))
        ax.axvline(result.threshold, linestyle="--", **GUIDE)
        ax.set(xlim=(0, 1), xlabel="selection frequency")
    else:
        ax = _frequency_paths(ax, result, ranked[ranked > 0], count("top", top))
    ax.set_title(f"At most {result.expected_false:.2g} false selections expected", size="medium")
    return ax


@draw.register
def draw_second_stage(result: SecondStage, ax: Any = None, top: int = 20) -> Any:
    """The `top` largest coefficients, before and after."""
    table = result.table
    order = np.argsort(-table.abs().max(axis=1).to_numpy(), kind="stable")
    shown = table.iloc[order[: count("top", top)]]
    ax, rows = _named_rows(ax, shown.index, len(table))
    if "initial" in shown:
        ax.hlines(rows, shown["initial"], shown["coef"], color=FAINT, linewidth=1)
        ax.plot(shown["initial"], rows, "o", color=FAINT, mfc="white", ms=8, label="first stage")
    label = "thresholded" if isinstance(result, Thresholded) else "refitted"
    ax.plot(shown["coef"], rows, "o", ms=4.5, label=label)
    ax.set_xlabel("coefficient")
    _legend_above(ax)
    return ax


@draw.register
def draw_residuals(result: Residuals, ax: Any = None) -> Any:
    """Against fitted values, normal Q-Q, scale-location, then against each chosen column."""
    table, z = result.table, result.table["standardized"].to_numpy()
    total, fitted = 3 + result.against.shape[1], table["fitted"].to_numpy()
    axes = panels(_grid(total) if ax is None else ax, total)
    kind = "Pearson residual" if result.pearson else "residual"
    label = f"standardised {kind}"
    _scatter(axes[0], fitted, z).set(xlabel="fitted value", ylabel=label)
    _scatter(axes[1], table["quantile"].to_numpy(), z, trend=False)
    axes[1].axline((0, 0), slope=1, **GUIDE)
    axes[1].set(xlabel="normal quantile", ylabel=label)
    _scatter(axes[2], fitted, np.sqrt(np.abs(z))).set(xlabel="fitted value", ylabel=f"√|{label}|")
    for own, title in zip(axes, ("Against fitted", "Normal Q-Q", "Scale-location"), strict=False):
        own.set_title(title, size="medium")
    for own, (name, column) in zip(axes[3:], result.against.items(), strict=True):
        if pd.api.types.is_numeric_dtype(column):
            _scatter(own, column.to_numpy(float, na_value=np.nan), z)
        else:
            codes, levels = pd.factorize(column, sort=True, use_na_sentinel=False)
            _scatter(own, codes, z, trend=False)
            step = 1 + len(levels) // 12
            own.set_xticks(range(len(levels))[::step], [shortened(str(k)) for k in levels[::step]])
            own.tick_params("x", labelrotation=30 * (len(levels) > 4))
        own.set(xlabel=shortened(name), ylabel=label)
    for own in (axes[0], *axes[3:]):
        own.axhline(0, **GUIDE)
    return np.array(axes)


def _named_rows(ax: Any, names: pd.Index, total: int) -> tuple[Any, Floats]:
    """Axes with a labelled row for each name, the first at the top, and the rows' heights."""
    (ax,) = panels(ax, height=max(2.5, 1.3 + 0.22 * len(names)))
    rows = np.arange(len(names), dtype=float)
    ax.set_yticks(rows, [shortened(name) for name in names], size="small")
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.axvline(0, **GUIDE)
    if total > len(names):
        ax.set_ylabel(f"the leading {len(names)} of {total}")
    return ax, rows


def _legend_above(ax: Any) -> None:
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small")


def _frequency_paths(ax: Any, result: Stability, ranked: pd.Series, top: int) -> Any:
    from matplotlib.collections import LineCollection

    (ax,) = panels(ax)
    values, curves = result.path.index.to_numpy(), result.path[ranked.index].to_numpy().T
    stable = len(result.selected)
    named = min(stable, top)
    for part, color in ((curves[stable:], "0.8"), (curves[named:stable], "0.35")):
        segments = np.stack(np.broadcast_arrays(values, part), axis=-1)
        ax.add_collection(LineCollection(list(segments), colors=color, linewidths=0.7))
    for name, curve in zip(ranked.index[:named], curves, strict=False):
        ax.plot(values, curve, label=shortened(name))
    ax.axhline(result.threshold, linestyle="--", label="threshold", **GUIDE)
    if values[0] > values[-1] > 0:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        if values[0] < 10 * values[-1]:
            ax.xaxis.set_minor_formatter("{x:g}")
    ax.set(xlim=(values[0], values[-1]), ylim=(0, 1.02), ylabel="selection frequency")
    ax.set_xlabel(literal(result.path.index.name))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", frameon=False)
    return ax


def _grid(total: int) -> list[Any]:
    """So many axes on a new figure, three to a row."""
    import matplotlib.pyplot as plt

    rows = -(-total // 3)
    figure = plt.figure(figsize=(12, 3.6 * rows), layout="constrained")
    return [figure.add_subplot(rows, 3, i + 1) for i in range(total)]


def _scatter(ax: Any, x: Any, y: Floats, trend: bool = True) -> Any:
    """Points, and a line through the means of runs of neighbours."""
    many = len(x) > MOST_VECTOR_POINTS
    ax.plot(x, y, "o", ms=1.5 if many else 3.5, alpha=0.5, mew=0, rasterized=many)
    if trend and len(x) >= 20:
        points = pd.DataFrame({"x": x, "y": y})
        # Tied values share a rank, and so a run.
        runs = np.ceil(points["x"].rank(pct=True) * min(len(x) // 10, 10))
        means = points.groupby(runs).mean()
        ax.plot(means["x"], means["y"], color="C3", linewidth=1.3)
    return ax
