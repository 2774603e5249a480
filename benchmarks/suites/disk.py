"""Lasso and ℓ1-ball paths on an int8 matrix that stays on disk."""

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
READS: list[int] = []  # the elements of each read


class Counted(np.memmap):
    """Counts the elements taken by indexing, and refuses NumPy's arithmetic on the whole.

    `np.asarray(X)` would escape the count, so a count below one pass is an error.
    """

    def __getitem__(self, index: Any) -> Any:
        part = self.view(np.ndarray)[index]
        READS.append(np.size(part))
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


def chunked(file: Path, n: int, p: int) -> Any:
    """The file as a Dask array, each chunk of which counts in full whenever it is touched."""
    import dask.array as da

    chunks = ((n,), (BLOCK,) * (p // BLOCK))
    return da.map_blocks(_chunk, str(file), n, chunks=chunks, meta=np.empty((0, 0), np.int8))


def _chunk(file: str, n: int, block_id: Any = None) -> np.ndarray:
    READS.append(n * BLOCK)
    values = np.fromfile(file, np.int8, n * BLOCK, offset=block_id[1] * n * BLOCK)
    return values.reshape(BLOCK, n).T


def path(n: int, p: int, depth: int, form: str, of_ball: bool = False) -> list[Figure]:
    loss, lam = sp.SquaredLoss(), sp.Param("lam")
    model = sp.Model(loss, [sp.L1Ball(lam)]) if of_ball else sp.Model(loss + sp.L1(lam))
    with tempfile.TemporaryDirectory() as folder:
        X, y = write(file := Path(folder, "X"), n, p)
        stored = X.view(Counted) if form == "memmap" else chunked(file, n, p)
        model.path(stored[:, :100], y, n_values=5)  # imports and compilation are not the path's
        READS.clear()
        start = time.perf_counter()
        found, peak = traced(lambda: model.path(stored, y, n_values=50, min_ratio=1 / depth))
        seconds, passes = time.perf_counter() - start, sum(READS) / X.size
        if passes < 1:
            raise RuntimeError("X was read without indexing, so its passes cannot be counted")
        values, coefs = found.values, found.coefs.toarray()
        if of_ball:
            # Each fit is the Lasso's at the ball's dual.
            values = np.array([fit.dual(fit.model.constraints[0]) for fit in found])
        _, gaps = referee.score("Lasso", Blocks(X), y, values, coefs, found.intercepts, True)
    return [
        Figure("peak", peak / 1e6, " MB", 1000),
        Figure("passes over X", passes, "", 15),
        Figure("time, while tracing memory", seconds, " s"),
        Figure("largest gap", gaps.max(), "", referee.ACCURACY),
    ]


CASES = [
    Measure(
        f"50 values to lam_max/{depth}, {n}×{p}, {form}", partial(path, n, p, depth, form), quick
    )
    for n, p, depth, form, quick in [
        (1000, 50_000, 100, "memmap", True),
        (2000, 1_000_000, 20, "memmap", False),
        (2000, 1_000_000, 100, "memmap", False),
        (2000, 1_000_000, 100, "Dask", False),
    ]
] + [
    Measure(
        "50 radii of an ℓ1 ball, as far as lam_max/20, 2000×1000000, memmap",
        partial(path, 2000, 1_000_000, 20, "memmap", of_ball=True),
    )
]
