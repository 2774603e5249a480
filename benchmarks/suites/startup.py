"""What a new process pays: imports, and loading or compiling the kernels."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.cases import Figure, Measure

DATA = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.standard_normal((100, 20))
y = X[:, 0] + rng.standard_normal(100)
"""
SPREG = "import spreg as sp; sp.Model(sp.SquaredLoss() + sp.L1(0.1)).fit(X, y)"
SKLEARN = "from sklearn.linear_model import Lasso; Lasso(0.1).fit(X, y)"
SKGLM = "from skglm import Lasso; Lasso(0.1).fit(X, y)"


def seconds(script: str, **environment: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-c", DATA + script]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2] or f"code {done.returncode}")
    return time.perf_counter() - start


def cached() -> list[Figure]:
    seconds(SPREG)  # fills the cache
    runs = [(seconds(SPREG), seconds(SKLEARN)) for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*runs, strict=True))
    return [
        Figure("spreg", ours, " s"),
        Figure("scikit-learn", theirs, " s"),
        Figure("spreg / scikit-learn", ours / theirs, "×", 1.5),
    ]


def first_compile() -> list[Figure]:
    with tempfile.TemporaryDirectory() as empty:
        return [Figure("spreg", seconds(SPREG, NUMBA_CACHE_DIR=empty), " s", 20)]


CASES = [
    Measure("Import and first fit", cached, quick=True),
    Measure("The same, with an empty cache", first_compile),
    Measure("The same, in every process", lambda: [Figure("skglm", seconds(SKGLM), " s")]),
]
