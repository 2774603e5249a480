"""What spreg shares with its process: Numba's cache, BLAS's threads, warnings and Ctrl-C."""

import ast
import importlib
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cvxpy as cp
import joblib
import numpy as np
import pytest
from helpers import tall
from threadpoolctl import threadpool_info, threadpool_limits

import spreg as sp
from spreg.parallel import run_all
from spreg.solve.engines import native
from spreg.solve.engines.native import compiling, interrupts

X, y = tall()
LASSO = sp.Model(sp.SquaredLoss() + sp.L1(0.1))
COMPILING = "from spreg.solve.engines.native.compiling import helper, kernel\n"
posix = pytest.mark.skipif(os.name != "posix", reason="it sends a signal, or forks")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes a package whose helper adds `step`, and imports its kernel as a new process would."""
    package = tmp_path / "toy_kernels"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(
        f"{COMPILING}from toy_kernels.inner import add\n@kernel\ndef run(x): return add(x)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(compiling.numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def load(step):
        (package / "inner.py").write_text(f"{COMPILING}@helper\ndef add(x): return x + {step}")
        compiling._digest.cache_clear()
        forget()
        return importlib.import_module("toy_kernels.outer").run

    def forget():
        for name in "toy_kernels", "toy_kernels.inner", "toy_kernels.outer":
            sys.modules.pop(name, None)

    yield load
    forget()


def compiles(run):
    with compiling.event.install_recorder("numba:compile") as recorder:
        assert run(1) == 2
    return bool(recorder.buffer)


def test_a_change_to_a_helper_alone_reaches_the_machine_code(install):
    assert compiles(install(1)) and not compiles(install(1))
    assert install(5)(1) == 6


@pytest.mark.parametrize(("suffix", "share"), [("nbi", 0.5), ("nbc", 0.5), ("nbc", 0)])
def test_a_truncated_cache_file_is_replaced(install, tmp_path, suffix, share):
    install(1)(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(file, int(share * file.stat().st_size))
    assert compiles(install(1)) and not compiles(install(1))


def test_kernels_import_only_what_the_cache_watches():
    sources = [file.read_text("utf-8") for file in Path(native.__file__).parent.glob("*.py")]
    imported = {
        node.module
        for source in sources
        if "@kernel" in source or "@helper" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("spreg")
    }
    # These are annotations, which are not compiled.
    assert {name for name in imported if not name.startswith(native.__name__)} == {"spreg.arrays"}


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set from a thread that ends, since threadpoolctl lets one living thread hold the setting."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 2).result()
    with limit:
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no setting for the whole process")
        yield


def test_overlapping_calls_leave_blas_as_they_found_it(two_blas_threads):
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def task(events, _):
        events[0].set()
        assert events[1].wait(30)
        return blas_threads()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(run_all, task, (first_in, second_in), [0], "first", 2)
        assert first_in.wait(30)
        second = pool.submit(run_all, task, (second_in, first_out), [0], "second", 2)
        during = first.result()
        first_out.set()
        second.result()
    assert during == [{1}] and blas_threads() == {2}


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_multiprocessing_back_end_gives_the_same_answers():
    model = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))

    def answers():
        return (
            sp.tune(model, X, y, cv=3).fit.coef,
            sp.stability(model, X, y).table,
            sp.debias(X, y).table,
        )

    here = answers()
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        np.testing.assert_equal([*map(np.asarray, answers())], [*map(np.asarray, here)])


def test_multipliers_touch_no_warning_filter(monkeypatch):
    cap = sp.constraint(lambda b: cp.sum(b) <= 0.5)()
    fit = sp.Model(sp.SquaredLoss(), [cap]).fit(X, y)
    with monkeypatch.context() as patch:
        for name in "catch_warnings", "filterwarnings", "simplefilter":
            patch.delattr(warnings, name)
        found = fit.dual(cap)
    assert found == pytest.approx(X[:, 0] @ (y - fit.predict(X)) / len(y), rel=1e-5)


def test_a_kernel_in_another_thread_gives_the_same_answer(monkeypatch):
    models = LASSO, sp.Model(sp.SquaredLoss() + sp.Group(0.1, np.arange(6) // 2))
    expected = [model.fit(X, y).coef for model in models]
    monkeypatch.setattr(interrupts, "LONG_CALL", 0)
    np.testing.assert_array_equal([model.fit(X, y).coef for model in models], expected)


def interrupted(script):
    """Whether a child stops with KeyboardInterrupt, if signalled soon after it first prints."""
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command = [sys.executable, "-u", "-c", start + script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline(), child.stderr.read()
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            return child.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")
        finally:
            child.kill()


# The kernel gets rows of no weight, so no step reduces the residual.
ENDLESS_KERNEL = """
import numpy as np, spreg as sp
from spreg.solve.engines.native import active_set, descent, interrupts
X = np.random.default_rng(0).standard_normal((50, 20))
model = sp.Model(sp.SquaredLoss() + sp.{penalty})
model.fit(X, X[:, 0] ** 2)
solve, interrupts.LONG_CALL = {module}.solve, 0
def endless(*given):
    given = list(given)
    given[-1][0] = 10**15
    given[1] = np.zeros(50)
    {spoil}
    print()
    return solve(*given)
{module}.solve = endless
model.fit(X, X[:, 0] ** 2)
"""
# With a negative allowance for rounding, columns that are bounded at 0 try to enter for ever.
ENDLESS_PIVOTS = ENDLESS_KERNEL.format(
    module="active_set",
    penalty="L1(0.01)",
    spoil="given[-2], given[5].lower[:], given[5].upper[:] = -1.0, 0, 0",
)
ENDLESS_SWEEPS = ENDLESS_KERNEL.format(
    module="descent", penalty="Group(0.01, np.arange(20) // 4)", spoil=""
)
ENDLESS_SPLITTING = """
import numpy as np, spreg as sp
from cvxpy.reductions.solvers.solving_chain import SolvingChain
X = np.random.default_rng(0).standard_normal((50, 200))
solve = SolvingChain.solve_via_data
SolvingChain.solve_via_data = lambda *given: print() or solve(*given)
options = dict(eps_abs=1e-300, eps_rel=1e-300)
model = sp.Model(sp.SquaredLoss() + sp.L1(0.01))
model.fit(X, X[:, 0] ** 2, solver={!r}, solver_options=options, max_iter=10**10)
"""


@posix
@pytest.mark.parametrize(
    "script",
    [ENDLESS_PIVOTS, ENDLESS_SWEEPS, *map(ENDLESS_SPLITTING.format, ["scs", "osqp"])],
    ids=["active set", "descent", "scs", "osqp"],
)
def test_ctrl_c_stops_a_solve_that_would_not_end(script):
    assert interrupted(script)


# Like SCS while it factorises, this takes the signal and forgets it.
FORGETFUL_SOLVER = """
import ctypes, time, numpy as np, spreg as sp
from cvxpy.reductions.solvers.solving_chain import SolvingChain
solve, libc = SolvingChain.solve_via_data, ctypes.CDLL(None)
libc.signal.restype, libc.signal.argtypes = ctypes.c_void_p, [ctypes.c_int, ctypes.c_void_p]
def forgetful(*given):
    SolvingChain.solve_via_data = solve
    handler = libc.signal(signal.SIGINT, ctypes.cast(libc.getpid, ctypes.c_void_p))
    print()
    time.sleep(1.5)
    libc.signal(signal.SIGINT, handler)
    return solve(*given)
SolvingChain.solve_via_data = forgetful
sp.Model(sp.SquaredLoss() + sp.L1(0.1)).fit(np.eye(5), np.arange(5.0), solver="scs")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's sigtimedwait")
def test_ctrl_c_outlasts_a_solver_that_forgets_it():
    assert interrupted(FORGETFUL_SOLVER)


@pytest.mark.parametrize("solver", ["scs", "osqp"])
def test_solvers_that_take_over_ctrl_c_run_one_at_a_time(monkeypatch, solver):
    from cvxpy.reductions.solvers.solving_chain import SolvingChain

    solve, running, counts = SolvingChain.solve_via_data, [], []

    def counted(*given):
        running.append(None)
        time.sleep(0.05)
        counts.append(len(running))
        running.pop()
        return solve(*given)

    monkeypatch.setattr(SolvingChain, "solve_via_data", counted)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: LASSO.fit(X, y, solver=solver), range(2)))
    assert set(counts) == {1}
