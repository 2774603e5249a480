"""Peak allocation, as tracemalloc sees it; and what a frame costs over an array."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import spreg as sp
from benchmarks import ours, timing
from benchmarks.cases import Figure, Measure
from benchmarks.problem import Problem


def traced(call: Callable[[], Any]) -> tuple[Any, int]:
    """The result, and the most bytes that the call held at once."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak(solve: Callable[[Problem], Any], problem: Problem) -> int:
    solve(problem.miniature())  # imports and compilation are not the fit's
    return traced(partial(solve, problem.prepared()))[1]


def constrained() -> list[Figure]:
    def solve(problem: Problem) -> Any:
        penalty = sp.SparseGroup(float(problem.values[0]), problem.groups, alpha=0.5)
        model = sp.Model(sp.SquaredLoss() + penalty, [ours.sum_to_zero(problem.X.shape[1])])
        return model.fit(problem.X, problem.y)

    problem = Problem("sparse-group", "500×50000", 0.3)
    return [Figure("peak / size of X", peak(solve, problem) / problem.X.nbytes, "×", 1.5)]


def dense_path() -> list[Figure]:
    problem = Problem("Lasso", "500×20000", 0.01, 100)
    return [Figure("peak / size of X", peak(ours.solve, problem) / problem.X.nbytes, "×", 1)]


def sparse_fit() -> list[Figure]:
    problem = Problem("Lasso", "sparse 20000×200000", 0.5)
    return [Figure("peak", peak(ours.solve, problem) / 1e6, " MB", 1000)]


def frame() -> list[Figure]:
    problem = Problem("Lasso", "500×20000", 0.1)
    model = ours.model(problem, float(problem.values[0]))
    table = pd.DataFrame(problem.X, columns=np.char.add("x", np.arange(20_000).astype(str)))

    def seconds(X: Any, y: Any) -> float:
        model.fit(X, y)
        return timing.median(lambda: timing.clock(lambda: model.fit(X, y))).seconds

    as_array, as_frame = seconds(problem.X, problem.y), seconds(table, pd.Series(problem.y))
    return [
        Figure("time as an array", 1000 * as_array, " ms"),
        Figure("time as a frame / as an array", as_frame / as_array, "×", 1.3),
    ]


CASES = [
    Measure("Lasso path, 500×20000", dense_path, quick=True),
    Measure("Lasso at lam_max/10, 500×20000", frame, quick=True),
    Measure("sparse-group with a linear constraint, 500×50000", constrained),
    Measure("Lasso at lam_max/2, sparse 20000×200000", sparse_fit),
]
