"""glmnet and adelie, each in a process of its own that times itself.

The process reads one line a request: a folder, and the setting as `name=value` words. The folder
holds the problem as raw doubles, and receives the answer; the reply is the wall and CPU seconds.
"""

import atexit
import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array

from benchmarks import timing
from benchmarks.data import Unavailable
from benchmarks.peers.base import Ladder, Peer, Setting, decades, ladder
from benchmarks.problem import Answer, Problem

HERE = Path(__file__).parent
_processes: dict[tuple[str, ...], subprocess.Popen] = {}


@lru_cache(maxsize=2)
def _staged(problem: Problem) -> tempfile.TemporaryDirectory:
    folder, X = tempfile.TemporaryDirectory(), problem.X
    arrays = {"y": problem.y, "values": problem.values, "groups": problem.groups}
    if problem.sparse:
        arrays |= {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    else:
        arrays |= {"X": X.ravel(order="F")}
    for name, array in arrays.items():
        np.asarray(array, dtype=float).tofile(Path(folder.name, name))
    Path(folder.name, "model").write_text(problem.model + "\n")
    return folder


def _stop(command: tuple[str, ...]) -> None:
    if process := _processes.pop(command, None):
        process.kill()
        process.wait()


def _ask(command: tuple[str, ...], problem: Problem, setting: Setting, cap: float) -> timing.Run:
    if command not in _processes:
        pipe = subprocess.PIPE
        _processes[command] = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        atexit.register(_stop, command)
    process, folder = _processes[command], _staged(problem).name
    assert process.stdin and process.stdout
    words = [f"{name}={value}" for name, value in setting.items()]
    print(folder, *words, sep="\t", file=process.stdin, flush=True)
    # The extra second is for reading the data, which is not timed.
    if not select.select([process.stdout], [], [], cap + 1)[0]:
        _stop(command)
        raise timing.Capped
    reply = process.stdout.readline().split()
    if not reply:
        _stop(command)
        raise RuntimeError("its process ended; see its message above")
    return timing.Run(float(reply[0]), float(reply[1]), _answer(folder, problem))


def _answer(folder: str, problem: Problem) -> Answer:
    intercepts = np.fromfile(Path(folder, "intercepts"))
    rows, columns, entries = np.fromfile(Path(folder, "coefs")).reshape(3, -1)
    shape = intercepts.size, problem.X.shape[1]
    return Answer(coo_array((entries, (rows.astype(int), columns.astype(int))), shape), intercepts)


@dataclass(frozen=True)
class External(Peer):
    """Here `solve()` gives the command that starts the peer's process."""

    solve: Callable[[], tuple[str, ...]]

    def run(self, problem: Problem, setting: Setting, cap: float, slow: float) -> timing.Run:
        command = self.solve()
        _ask(command, problem.miniature(), setting, 60)
        return timing.median(lambda: _ask(command, problem, setting, cap), slow)


def _glmnet() -> tuple[str, ...]:
    if shutil.which("Rscript") is None:
        raise Unavailable("Rscript is not installed")
    return "Rscript", str(HERE / "glmnet_process.R")


def _adelie() -> tuple[str, ...]:
    if "ADELIE_PYTHON" not in os.environ:
        raise Unavailable("ADELIE_PYTHON is not set")
    return os.environ["ADELIE_PYTHON"], "-P", str(HERE / "adelie_process.py")


def _methods(problem: Problem) -> list[str]:
    """Both have a method that works from X'X, which pays for least squares on tall data."""
    n, p = problem.X.shape
    return ["covariance", "naive"] if n > p and not problem.needs_intercept else ["naive"]


def _ladders(name: str, problem: Problem) -> list[Ladder]:
    start = 1e-9 if problem.model == "elastic net" else 1e-13
    return [ladder(name, decades(5, 20), start, method=method) for method in _methods(problem)]


GLMNET = External("glmnet", _glmnet, partial(_ladders, "thresh"), "always")
ADELIE = External("adelie", _adelie, partial(_ladders, "tol"), "always")
