"""Writes the stored results into docs/performance.md, and draws its figure."""

import argparse
import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from benchmarks import tables


def fill(page: str, suite: str, text: str) -> str:
    """The page with `text` between <!-- suite --> and <!-- /suite -->."""
    before, opening, rest = page.partition(f"<!-- {suite} -->")
    _, closing, after = rest.partition(f"<!-- /{suite} -->")
    if not (opening and closing):
        print(f"The page has no pair of markers for {suite}.", file=sys.stderr)
        return page
    return f"{before}{opening}\n\n{text}\n\n{closing}{after}"


def draw(rows: list[tables.Row]) -> Figure:
    """One line a table, one mark a case."""
    groups = tables.by_table(rows)
    figure = Figure(figsize=(8, 1.3 + 0.32 * len(groups)), layout="constrained")
    axes = figure.subplots()
    ratios = [
        (line, *ratio)
        for line, races in enumerate(groups.values())
        for row in races
        if (ratio := tables.speed_up(row))
    ]
    for bound, marker, label in [(False, "o", "one case"), (True, ">", "at least: peer stopped")]:
        if points := [(value, line) for line, value, is_bound in ratios if is_bound == bound]:
            x, y = zip(*points, strict=True)
            axes.plot(x, y, marker, color="C0", alpha=0.6, label=label)
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set_yticks(range(len(groups)), list(groups))
    axes.set(xscale="log", ylim=(len(groups) - 0.5, -0.5))
    axes.set_xlabel("Speed-up of spreg over the fastest peer")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    axes.tick_params(which="minor", labelbottom=False)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
    docs = parser.parse_args().docs
    results = {suite: rows for suite in tables.SUITES if (rows := tables.load(suite))}
    if not results:
        parser.error("there are no results yet; run python -m benchmarks all")
    file = docs / "performance.md"
    page = file.read_text(encoding="utf-8")
    for suite, rows in results.items():
        page = fill(page, suite, tables.markdown(rows))
    file.write_text(page, encoding="utf-8")
    (docs / "figures").mkdir(exist_ok=True)
    everything = [row for rows in results.values() for row in rows]
    draw(everything).savefig(docs / "figures" / "performance.png", dpi=130)


if __name__ == "__main__":
    main()
