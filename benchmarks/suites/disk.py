"""A Lasso path on an int8 matrix that stays on disk."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import spreg as sp
from benchmarks import referee
from benchmarks.cases import Figure, Measure
from benchmarks.suites.memory import traced

BLOCK = 5_000  # columns


class Counted(np.memmap):
    """Counts the elements taken by indexing, and refuses NumPy's arithmetic on the whole.

    `np.asarray(X)` would escape the count, so a count below one pass is an error.
    """

    elements = 0

    def __getitem__(self, index: Any) -> Any:
        part = self.view(np.ndarray)[index]
        Counted.elements += np.size(part)
        return part

    def __array_ufunc__(self, *args: Any, **options: Any) -> Any:
        raise TypeError("X was read without indexing, so its passes cannot be counted")


class Blocks:
    """The products that the referee needs, a block of columns at a time."""

    def __init__(self, X: np.ndarray, transposed: bool = False) -> None:
        self.X, self.transposed = X, transposed

    @property
    def T(self) -> "Blocks":
        return Blocks(self.X, not self.transposed)

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        if not self.transposed:
            used = np.flatnonzero(other.any(axis=1))
            return self.X[:, used].astype(float) @ other[used]
        starts = range(0, self.X.shape[1], BLOCK)
        return np.concatenate([self.X[:, j : j + BLOCK].astype(float).T @ other for j in starts])


def write(file: Path, n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Entries from 0 to 3, stored by column; and a response that 20 columns explain."""
    rng = np.random.default_rng(0)
    with file.open("wb") as stream:
        for _ in range(p // BLOCK):
            (rng.bit_generator.random_raw(n * BLOCK // 8).view(np.int8) & 3).tofile(stream)
    X = np.memmap(file, np.int8, "r", shape=(n, p), order="F")
    return X, X[:, :: p // 20] @ rng.choice([-1.0, 1.0], 20) + rng.standard_normal(n)


def path(n: int, p: int) -> list[Figure]:
    model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
    with tempfile.TemporaryDirectory() as folder:
        X, y = write(Path(folder, "X"), n, p)
        values = referee.largest_value("Lasso", Blocks(X), y) * np.geomspace(1, 0.05, 50)
        model.path(X[:, :100], y, values=values)  # imports and compilation are not the path's
        Counted.elements, start = 0, time.perf_counter()
        found, peak = traced(lambda: model.path(X.view(Counted), y, values=values))
        seconds, passes = time.perf_counter() - start, Counted.elements / X.size
        if passes < 1:
            raise RuntimeError("X was read without indexing, so its passes cannot be counted")
        coefs = found.coefs.toarray()
        _, gaps = referee.score("Lasso", Blocks(X), y, values, coefs, found.intercepts, True)
    return [
        Figure("peak", peak / 1e6, " MB", 1000),
        Figure("passes over X", passes, "", 15),
        Figure("time, while tracing memory", seconds, " s"),
        Figure("largest gap", gaps.max(), "", referee.ACCURACY),
    ]


CASES = [
    Measure(f"50 values to lam_max/20, {n}×{p}", partial(path, n, p), quick)
    for n, p, quick in [(1000, 50_000, True), (2000, 1_000_000, False)]
]
