"""Coverage of `sp.debias` beside hidimstat, and false selections of `sp.stability`, by simulation.

Run as `python -m benchmarks.coverage [--repeat N] [--ours-only]`.
It prints Markdown tables, and exits with 1 if a target is missed.
"""

import argparse
import sys
import warnings
from dataclasses import dataclass

import numpy as np

import spreg as sp
from spreg.datasets import Regression, make_regression

LEAST_ON_SIGNALS, RANGE_ON_ZEROS = 0.92, (0.93, 0.98)
STABILITY_DRAWS = 5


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


def coverage(repeat: int, with_peer: bool) -> bool:
    print("| Design | Method | Draws | Non-zeros | Zeros | Width, non-zeros | Width, zeros |")
    print("|---|---|--:|--:|--:|--:|--:|")
    met = True
    for design in DESIGNS:
        draws, peer_draws = repeat * design.draws, repeat * design.peer_draws
        own = np.array([scores(d, ours(d)) for d in map(design.draw, range(draws))])
        report(design, "spreg", own)
        signals, zeros = own.mean(axis=0)[:2]
        met &= signals >= LEAST_ON_SIGNALS and RANGE_ON_ZEROS[0] <= zeros <= RANGE_ON_ZEROS[1]
        if with_peer:
            peer = [scores(d, hidimstat(d)) for d in map(design.draw, range(peer_draws))]
            report(design, "spreg", own[:peer_draws])
            report(design, "hidimstat", np.array(peer))
    return met


def false_selections(draws: int) -> bool:
    print("\n| Design | Draws | Bound | False selections | Signals found |\n|---|--:|--:|--:|--:|")
    model, met = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam"))), True
    for design in DESIGNS:
        rows = []
        for seed in range(draws):
            data = design.draw(seed)
            result = sp.stability(model, data.X, data.y, random_state=seed, progress=False)
            chosen, signal = result.table["selected"].to_numpy(), data.coef != 0
            rows.append([result.expected_false, chosen[~signal].sum(), chosen[signal].mean()])
        bound, false, found = np.mean(rows, axis=0)
        print(f"| {design} | {draws} | {bound:.2f} | {false:.2f} | {found:.0%} |", flush=True)
        met &= false <= bound
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=1, help="multiplies every number of draws")
    parser.add_argument("--ours-only", action="store_true", help="leave hidimstat out")
    given = parser.parse_args()
    covered = coverage(given.repeat, not given.ours_only)
    bounded = false_selections(given.repeat * STABILITY_DRAWS)
    sys.exit(0 if covered and bounded else 1)
