"""Coverage of `sp.debias`, by simulation.

Run as `python -m benchmarks.coverage [grid] [peer]`; `--help` lists the options.
It prints Markdown tables, and exits with 1 if a target is missed by more than Monte Carlo error.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
from scipy import stats

import spreg as sp
from benchmarks import coverage_grid as grid
from benchmarks.data import Unavailable
from spreg.arrays import Floats
from spreg.datasets import Regression, make_regression
from spreg.inference import debiasing

LEAST_COVERAGE, LEAST_ON_NEAREST, MOST_FAMILY_WISE, MOST_WIDTH = 0.92, 0.90, 0.07, 1.25
# The chance that a design is failed on one target, if it only just meets it.
FALSE_ALARM = 0.025
AMPLE_DRAWS, WIDE_DRAWS = 300, 100
RANGE_ON_ZEROS = 0.93, 0.98


@dataclass(frozen=True)
class Cell:
    """Draws of y on one design, with one kind of signal and of noise. Each array has a row a draw.

    Attributes:
        covered: Whether each column's interval holds its coefficient.
        signals: The share of the signals that are covered.
        nearest: The same for the null column most correlated with each signal.
        family_wise: Whether any null column is significant after Holm's adjustment.
        power: The share of the signals that are.
        width: The median width, and `relative_width` its median ratio to least squares's.
    """

    covered: Floats
    signals: Floats
    nearest: Floats
    family_wise: Floats
    power: Floats
    width: Floats
    relative_width: Floats
    least_squares_power: Floats


@contextmanager
def one_design() -> Iterator[None]:
    """Lets calls of `sp.debias` share their nodewise regressions, which do not depend on y."""
    nodewise, kept = debiasing.nodewise, []

    def once(*arguments: Any) -> Any:
        if not kept:
            kept.append(nodewise(*arguments))
        return kept[0]

    with mock.patch.object(debiasing, "nodewise", once), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No estimate")
        yield


def simulate(
    X: Floats, signal: str, noise: str, sizes: Floats, draws: int, rng: np.random.Generator
) -> Cell:
    (n, p), rows = X.shape, []
    solver = np.linalg.pinv(X) if n > p + 1 else np.full((p, n), np.nan)
    for _ in range(draws):
        coef = grid.coefficients(signal, n, p, rng)
        y, on = X @ coef + grid.noise(noise, sizes, rng), coef != 0
        table = sp.debias(X, y, progress=False).table
        lower, upper, adjusted = table[["lower", "upper", "p_adjusted"]].to_numpy().T
        covered = np.where(np.isnan(lower), np.nan, (lower <= coef) & (coef <= upper))
        nearest = np.abs(X[:, on].T @ X * ~on).argmax(axis=1)
        width, found = upper - lower, adjusted <= 0.05
        classical, classical_found = least_squares(X, y, solver)
        rows.append(
            (
                covered,
                mean(covered[on]),
                mean(covered[nearest]),
                found[~on].any(),
                mean(found[on]),
                np.nanmedian(width),
                np.median((width / classical)[~np.isnan(width)]),
                mean(classical_found[on]),
            )
        )
    return Cell(*(np.array(figure, float) for figure in zip(*rows, strict=True)))


def least_squares(X: Floats, y: Floats, solver: Floats) -> tuple[Floats, Floats]:
    """The widths of the classical intervals, and which columns Holm's method finds; or NaN."""
    (n, p), b = X.shape, solver @ y
    if n <= p + 1:
        return b, b
    left = n - p - 1
    se = np.linalg.norm(solver, axis=1) * np.linalg.norm(y - y.mean() - X @ b) / np.sqrt(left)
    p_values = 2 * stats.t.sf(np.abs(b) / se, left)
    order, found = p_values.argsort(), np.empty(p)
    found[order] = np.logical_and.accumulate(p_values[order] * np.arange(p, 0, -1) <= 0.05)
    return 2 * stats.t.isf(0.025, left) * se, found


def mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else np.nan


def error(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.std(ddof=1) / np.sqrt(known.size))


def percent(values: Floats) -> str:
    return "" if np.isnan(values).all() else f"{100 * mean(values):.1f} ± {100 * error(values):.1f}"


def number(values: Floats) -> str:
    return "" if np.isnan(values).all() else f"{np.nanmedian(values):.2f}"


def show(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def too_many(events: list[Floats], rate: float) -> bool:
    """Whether any of some series of 0 and 1 has more ones than `rate` and chance explain."""
    counts = np.array([(np.nansum(series), np.sum(~np.isnan(series))) for series in events])
    return stats.binom.sf(counts[:, 0] - 1, counts[:, 1], rate).min() < FALSE_ALARM / len(events)


def summarise(name: str, shape: tuple[int, ...], cells: dict[tuple[str, str], Cell]) -> bool:
    """Print a design's worst figures over the kinds of noise, and say if it meets the targets."""
    (n, p), usual = shape, cells["few", "Gaussian"]
    columns = [
        column
        for noise in grid.NOISES
        for column in np.vstack([cells[signal, noise].covered for signal in grid.SIGNALS]).T
        if not np.isnan(column).all()
    ]
    signals, nearest, many = (
        min((getattr(cells[signal, noise], figure) for noise in grid.NOISES), key=mean)
        for signal, figure in (("few", "signals"), ("few", "nearest"), ("many", "signals"))
    )
    errors = [cell.family_wise for cell in cells.values()]
    met = not too_many(errors, MOST_FAMILY_WISE)
    if n >= 2 * p:
        met &= not too_many([1 - column for column in columns], 1 - LEAST_COVERAGE)
        widths = [np.median(cells[signal, "Gaussian"].relative_width) for signal in grid.SIGNALS]
        met &= max(widths) <= MOST_WIDTH
    else:
        for figure, least in ((signals, LEAST_COVERAGE), (nearest, LEAST_ON_NEAREST)):
            met &= mean(figure) + stats.norm.isf(FALSE_ALARM) * error(figure) >= least
    show(
        f"{name}, {n}×{p}" + " (MISSED)" * (not met),
        percent(min(columns, key=mean)) if n >= 2 * p else "",
        *map(percent, (signals, nearest, many, max(errors, key=mean))),
        *map(number, (usual.width, usual.relative_width)),
        *map(percent, (usual.power, usual.least_squares_power)),
    )
    return bool(met)


def on_the_grid(names: list[str], seed: int, repeat: float, every_cell: bool) -> bool:
    titles = ["Design", "Worst column", "Few signals", "Nearest nulls", "Many signals"]
    titles += ["Family-wise error", "Width", "÷ least squares", "Power", "Least squares's"]
    show(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))
    met = True
    for name in names:
        rng = np.random.default_rng([seed, list(grid.DESIGNS).index(name)])
        try:
            X = grid.DESIGNS[name](rng)
        except Unavailable as reason:
            show(f"{name}: {reason}")
            continue
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        draws = round(repeat * (AMPLE_DRAWS if len(X) >= 2 * X.shape[1] else WIDE_DRAWS))
        sizes = grid.noise_sizes(X, rng)
        with one_design():
            cells = {
                (signal, noise): simulate(X, signal, noise, sizes, draws, rng)
                for signal in grid.SIGNALS
                for noise in grid.NOISES
            }
        met &= summarise(name, X.shape, cells)
        for (signal, noise), cell in cells.items() if every_cell else ():
            show(
                f"… {signal} signals, {noise} noise",
                "",
                percent(cell.signals) * (signal == "few"),
                percent(cell.nearest),
                percent(cell.signals) * (signal == "many"),
                percent(cell.family_wise),
                *map(number, (cell.width, cell.relative_width)),
                *map(percent, (cell.power, cell.least_squares_power)),
            )
    return met


@dataclass(frozen=True)
class Design:
    """k unit signals under unit noise: scattered with random signs, or adjacent and positive.

    hidimstat, being slower, sees only the first `peer_draws` of the `draws`.
    """

    kind: str
    rho: float | None
    n: int
    p: int
    k: int
    draws: int
    peer_draws: int
    adjacent: bool = False

    def draw(self, seed: int) -> Regression:
        signal = 1.0 * (np.arange(self.p) < self.k) if self.adjacent else "sparse"
        return make_regression(
            self.n, self.p, self.k, self.kind, self.rho, signal=signal, random_state=seed
        )

    def __str__(self) -> str:
        kind = {"autoregressive": "AR", "block_correlated": "blocks"}.get(self.kind, self.kind)
        signals = f"{self.k} {'adjacent' if self.adjacent else 'scattered'}"
        return f"{kind}{f' {self.rho}' if self.rho else ''}, {self.n}×{self.p}, {signals}"


DESIGNS = [
    Design("independent", None, 100, 300, 5, 100, 30),
    Design("autoregressive", 0.5, 100, 120, 5, 100, 30),
    Design("autoregressive", 0.8, 200, 400, 8, 25, 5),
    Design("block_correlated", 0.8, 100, 200, 5, 50, 10),
    Design("autoregressive", 0.8, 120, 200, 4, 80, 10, adjacent=True),
    Design("block_correlated", 0.7, 80, 150, 3, 100, 10, adjacent=True),
]


def ours(data: Regression) -> np.ndarray:
    result = sp.debias(data.X, data.y, correction="bh", progress=False)
    return result.table[["lower", "upper"]].to_numpy().T


def hidimstat(data: Regression) -> np.ndarray:
    from hidimstat import DesparsifiedLasso

    with warnings.catch_warnings(action="ignore"):
        peer = DesparsifiedLasso(random_state=0)
        peer.fit_importance(data.X, data.y)
    return np.array([peer.confidence_bound_min_, peer.confidence_bound_max_])


def scores(data: Regression, intervals: np.ndarray) -> list[float]:
    """Coverage of the non-zeros and of the zeros, then the mean widths of the same."""
    (lower, upper), signal = intervals, data.coef != 0
    figures = (lower <= data.coef) & (data.coef <= upper), upper - lower
    return [figure[part].mean() for figure in figures for part in (signal, ~signal)]


def report(design: Design, method: str, draws: np.ndarray) -> None:
    signals, zeros, *widths = draws.mean(axis=0)
    error = draws[:, 0].std(ddof=1) / np.sqrt(len(draws))
    cells = [f"{signals:.1%} ± {error:.1%}", f"{zeros:.1%}", *(f"{w:.2f}" for w in widths)]
    print("|", " | ".join([str(design), method, str(len(draws)), *cells]), "|", flush=True)


def beside_the_peer(repeat: float, with_peer: bool) -> bool:
    print("\n| Design | Method | Draws | Non-zeros | Zeros | Width, non-zeros | Width, zeros |")
    print("|---|---|--:|--:|--:|--:|--:|")
    met = True
    for design in DESIGNS:
        draws, peer_draws = round(repeat * design.draws), round(repeat * design.peer_draws)
        own = np.array([scores(d, ours(d)) for d in map(design.draw, range(draws))])
        report(design, "spreg", own)
        signals, zeros = own.mean(axis=0)[:2]
        met &= signals >= LEAST_COVERAGE and RANGE_ON_ZEROS[0] <= zeros <= RANGE_ON_ZEROS[1]
        report(design, "spreg", own[:peer_draws])
        if with_peer:
            peer = [scores(d, hidimstat(d)) for d in map(design.draw, range(peer_draws))]
            report(design, "hidimstat", np.array(peer))
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="grid or peer; by default all")
    parser.add_argument("--repeat", type=float, default=1, help="multiplies every number of draws")
    parser.add_argument("--designs", nargs="+", choices=grid.DESIGNS, default=list(grid.DESIGNS))
    parser.add_argument("--seed", type=int, default=0, help="of the grid")
    parser.add_argument("--cells", action="store_true", help="print every cell of the grid")
    parser.add_argument("--ours-only", action="store_true", help="leave hidimstat out")
    given = parser.parse_args()
    parts = {
        "grid": lambda: on_the_grid(given.designs, given.seed, given.repeat, given.cells),
        "peer": lambda: beside_the_peer(given.repeat, not given.ours_only),
    }
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    verdicts = [parts[name]() for name in given.parts or parts]
    sys.exit(0 if all(verdicts) else 1)
