"""Answers the requests of external.py with adelie, timing the call alone.

It runs in adelie's own environment, so it imports nothing else of this repository.
"""

import logging
import sys
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import adelie
import numpy as np
from scipy.sparse import csc_matrix


@lru_cache(maxsize=2)
def load(folder: Path) -> tuple[str, Any, Any, Any, Any]:
    y, values, groups = (np.fromfile(folder / name) for name in ("y", "values", "groups"))
    if (folder / "X").exists():
        X = np.fromfile(folder / "X").reshape(y.size, -1, order="F")
    else:
        index = [np.fromfile(folder / name).astype(np.int32) for name in ("indices", "indptr")]
        X = csc_matrix((np.fromfile(folder / "data"), *index), shape=(y.size, groups.size))
    return (folder / "model").read_text().strip(), X, y, values, groups


def solve(problem: tuple, tol: str | None = None, method: str = "naive") -> Any:
    model, X, y, values, groups = problem
    options = {"lmda_path": values, "early_exit": False, "progress_bar": False}
    options["alpha"] = 0.5 if model == "elastic net" else 1.0
    if model == "group":
        options["groups"] = np.flatnonzero(np.diff(groups, prepend=-1))
    if tol is not None:
        options |= {"tol": float(tol), "max_iters": 10**8}
    if method == "covariance":
        return adelie.solver.gaussian_cov((X.T @ X).T / y.size, X.T @ y / y.size, **options)
    families = {"logistic": adelie.glm.binomial, "Poisson": adelie.glm.poisson}
    if tol is not None and model in families:
        options["irls_tol"] = np.sqrt(float(tol))  # Newton's steps square the error
    design = X if isinstance(X, np.ndarray) else adelie.matrix.sparse(X)
    return adelie.grpnet(design, families.get(model, adelie.glm.gaussian)(y), **options)


def main() -> None:
    logging.disable(logging.CRITICAL)
    for line in sys.stdin:
        name, *words = line.rstrip("\n").split("\t")
        folder, setting = Path(name), dict(word.split("=") for word in words)
        problem = load(folder)
        start, cpu_start = time.perf_counter(), time.process_time()
        state = solve(problem, **setting)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        betas = state.betas.tocoo()
        np.r_[betas.row, betas.col, betas.data].tofile(folder / "coefs")
        np.asarray(state.intercepts, dtype=float).tofile(folder / "intercepts")
        print(seconds, cpu_seconds, flush=True)


if __name__ == "__main__":
    main()
