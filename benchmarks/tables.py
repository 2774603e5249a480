"""Results on disk, and as Markdown."""

import json
import math
import os
import platform
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.referee import ACCURACY

Row = dict[str, Any]
SUITES = (
    *("conic", "paths", "families", "fits", "startup"),
    *("memory", "workbench", "inference", "calls", "disk"),
)
RESULTS = Path(__file__).with_name("results")
PACKAGES = ("numpy", "numba", "cvxpy", "scikit-learn", "celer", "skglm", "sortedl1", "hidimstat")


def load(suite: str) -> list[Row]:
    file = RESULTS / f"{suite}.json"
    return json.loads(file.read_text())["rows"] if file.exists() else []


def save(suite: str, rows: list[Row]) -> None:
    versions = {}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, one used"
    results = {"machine": machine, "python": platform.python_version(), "versions": versions}
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{suite}.json").write_text(json.dumps(results | {"rows": rows}, indent=1) + "\n")


def by_table(rows: list[Row]) -> dict[str, list[Row]]:
    """The races, by the title of their table."""
    tables: dict[str, list[Row]] = {}
    for row in rows:
        if "table" in row:
            tables.setdefault(row["table"], []).append(row)
    return tables


def _accurate(entry: Row) -> bool:
    return "seconds" in entry and entry.get("error", 0) <= ACCURACY


def speed_up(row: Row) -> tuple[float, bool] | None:
    """Against the fastest accurate peer, if ours is accurate; and whether it is a lower bound."""
    rivals = [entry for entry in row["peers"].values() if _accurate(entry)]
    if not rivals or not _accurate(row["ours"]):
        return None
    fastest = min(rivals, key=lambda entry: entry["seconds"])
    return fastest["seconds"] / row["ours"]["seconds"], fastest.get("bound", False)


def markdown(rows: list[Row]) -> str:
    parts = []
    for title, races in by_table(rows).items():
        parts += [f"**{title}**", _races(races), _summary(races)]
        if any(row["defaults"] for row in races):
            parts += ["The peers at their default settings:", _defaults(races)]
    for title in dict.fromkeys(row["sheet"] for row in rows if row.get("sheet")):
        parts += [f"**{title}**", _sheet([row for row in rows if row.get("sheet") == title])]
    if measures := [row for row in rows if "figures" in row and not row.get("sheet")]:
        parts.append(_measures(measures))
    return "\n\n".join(parts)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cell(entry: Row | None) -> str:
    """Such as "12 ms (3e-07)": the time, and the error that the referee found."""
    if entry is None or "seconds" not in entry:
        return "" if entry is None else entry["status"]
    seconds = entry["seconds"]
    text = f"{_number(seconds * 1000)} ms" if seconds < 1 else f"{_number(seconds)} s"
    mark = "> " if entry.get("bound") else "≈ " if entry.get("scaled") else ""
    if "error" not in entry:
        return mark + text
    error = "incomplete" if math.isinf(entry["error"]) else f"{entry['error']:.0e}"
    error = error.replace("-", "−")  # A browser would break the line at a hyphen.
    return f"{mark}{text} ({'0' if entry['error'] == 0 else error})"


def _contest_cell(entry: Row | None) -> str:
    missed = entry is not None and "seconds" in entry and not _accurate(entry)
    return _cell(entry) + (" inaccurate" if missed else "")


def _ratio(ratio: tuple[float, bool] | None) -> str:
    return "" if ratio is None else f"{'> ' if ratio[1] else ''}{_number(ratio[0])}×"


def _grid(header: list[str], lines: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *lines]
    return "\n".join("| " + " | ".join(c.replace("|", "/") for c in line) + " |" for line in lines)


def _names(races: list[Row], column: str) -> list[str]:
    return list(dict.fromkeys(name for row in races for name in row[column]))


def _objective_ratio(row: Row) -> str:
    """Concave fits can end at different points, so their objectives are compared too."""
    theirs = [
        entry["mean_objective"] for entry in row["peers"].values() if "mean_objective" in entry
    ]
    if not theirs or "mean_objective" not in row["ours"]:
        return ""
    return f", at {row['ours']['mean_objective'] / min(theirs):.4f}× the objective"


def _races(races: list[Row]) -> str:
    peers = _names(races, "peers")
    return _grid(
        ["Case", "spreg", *peers, "Speed-up"],
        (
            [
                row["name"],
                _contest_cell(row["ours"]),
                *(_contest_cell(row["peers"].get(name)) for name in peers),
                _ratio(speed_up(row)) + _objective_ratio(row),
            ]
            for row in races
        ),
    )


def _summary(races: list[Row]) -> str:
    ratios = [ratio for row in races if (ratio := speed_up(row))]
    target = f"Target: {races[0]['target']:g}×."
    if not ratios:
        return f"No case has a speed-up to report. {target}"
    mean = geometric_mean(value for value, _ in ratios), any(bound for _, bound in ratios)
    cover = f"{len(ratios)} of {len(races)} cases"
    return f"Geometric mean {_ratio(mean)}, least {_ratio(min(ratios))}, over {cover}. {target}"


def _defaults(races: list[Row]) -> str:
    peers = _names(races, "defaults")
    lines = [[row["name"], *(_cell(row["defaults"].get(name)) for name in peers)] for row in races]
    means = []
    for name in peers:
        pairs = [(row["defaults"].get(name, {}), row["ours"]) for row in races]
        pairs = [(peer, ours) for peer, ours in pairs if "seconds" in peer and _accurate(ours)]
        ratios = [peer["seconds"] / ours["seconds"] for peer, ours in pairs]
        bound = any(peer.get("bound") for peer, _ in pairs)
        means.append(_ratio((geometric_mean(ratios), bound)) if ratios else "")
    return _grid(["Case", *peers], [*lines, ["Speed-up, geometric mean", *means]])


def _sheet(rows: list[Row]) -> str:
    header = list(dict.fromkeys(figure["what"] for row in rows for figure in row["figures"]))
    lines = []
    for row in rows:
        cells = [_cell({"seconds": figure["value"]}) for figure in row["figures"]]
        lines.append([row["name"], *(cells or [row["status"]])])
    return _grid(["Case", *header], lines)


def _measures(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        if "status" in row:
            lines.append([row["name"], "", row["status"], ""])
        for figure in row["figures"]:
            value, limit, unit = figure["value"], figure["limit"], figure["unit"]
            verdict = (
                "" if limit is None else f"{limit:g}{unit}{'' if value <= limit else ', missed'}"
            )
            text = f"{value:.0e}" if 0 < value < 1e-3 else _number(value)
            lines.append([row["name"], figure["what"], text + unit, verdict])
    return _grid(["Case", "Measure", "Value", "Limit"], lines)
