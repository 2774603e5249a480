"""Work sent to threads, processes or a cluster gives the answers that it gives in this process."""

import os
import pickle
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import spreg as sp
import spreg.parallel
from spreg.parallel import Parcel, run_all

LASSO = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
rng = np.random.default_rng(0)
X = rng.standard_normal((80, 500)).astype(np.float32).astype(float)
y = X[:, :3] @ [2.0, -2.0, 1.5] + rng.standard_normal(80)

PATIENCE = 60
# tune extends its short grid and stability follows its own in stretches, so both run in rounds.
ANALYSES = {
    "tune": lambda X: sp.tune(LASSO, X, y, cv=4, n_values=6, min_ratio=0.2).table["score"],
    "stability": lambda X: sp.stability(LASSO, X, y, n_subsamples=6).frequency,
    "debias": lambda X: sp.debias(X, y, columns=range(200)).table[["estimate", "se"]],
}


@cache
def in_process(name):
    return ANALYSES[name](X)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    address = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        # The cluster must not replace a killed worker of its own accord.
        pytest.importorskip("dask").config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=None,  # A memory monitor would wake a worker that a test has paused.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **address,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def on(client):
    return joblib.parallel_config(backend="dask", client=client)


@pytest.fixture
def mapped(tmp_path):
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    return np.load(tmp_path / "X.npy", mmap_mode="r")


def test_default_stays_in_this_thread():
    found = run_all(lambda shared, task: (shared, threading.get_ident()), X, range(2), "")
    assert all(shared is X and thread == threading.get_ident() for shared, thread in found)


def test_threads_share_the_data_and_get_one_core_each():
    def look(shared, task):
        return shared is X, max(
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        )

    with threadpool_limits(2):
        assert run_all(look, X, range(4), "", n_jobs=2) == [(True, 1)] * 4


@pytest.mark.parametrize("index", [np.s_[:], np.s_[5:, 7:300], np.s_[::-2, ::3]])
def test_memory_map_travels_by_reference(mapped, index):
    sent = pickle.dumps(Parcel({"X": mapped[index].T}))
    arrived = pickle.loads(sent).contents["X"]
    assert len(sent) < 1000 and isinstance(arrived, np.memmap)
    assert_array_equal(arrived, X[index].T)


def test_memory_map_that_differs_from_its_file_travels_by_value(mapped):
    changed = np.load(mapped.filename, mmap_mode="c")
    changed[0] = 0
    for array in (changed, mapped.copy(), mapped[[3, 1]]):
        assert_array_equal(pickle.loads(pickle.dumps(Parcel(array))).contents, array)


def test_file_that_a_worker_cannot_see_is_named(mapped):
    parcel = Parcel(mapped)
    os.rename(mapped.filename, f"{mapped.filename}.moved")
    with pytest.raises(FileNotFoundError, match=r"X\.npy.*every worker"):
        _ = parcel.contents


def replace_file(mapped, values):
    np.save(f"{mapped.filename}.new.npy", values.astype(np.float32))
    os.replace(f"{mapped.filename}.new.npy", mapped.filename)


@pytest.mark.parametrize("values", [X[::-1], X[:10], np.where(X[41, 7] == X, 0, X)])
def test_memory_map_whose_file_was_replaced_travels_by_value(mapped, values):
    replace_file(mapped, values)
    assert_array_equal(pickle.loads(pickle.dumps(Parcel(mapped))).contents, X)


@pytest.mark.parametrize("values", [X[::-1], X[:10]])
def test_worker_refuses_another_file_under_the_same_path(mapped, values):
    parcel = Parcel(mapped)
    replace_file(mapped, values)
    with pytest.raises(ValueError, match=r"other values.*X\.npy"):
        _ = parcel.contents


def test_cluster_uses_the_map_s_values_after_its_file_was_replaced(client, pair, mapped):
    replace_file(mapped, X[::-1])
    with on(client):
        assert_allclose(ANALYSES["tune"](mapped), in_process("tune"), rtol=1e-6)


def test_loky_processes_get_arrays_as_they_were(mapped):
    def look(shared, task):
        return os.getpid(), [type(array) for array in shared], [array.sum() for array in shared]

    shared = (np.ones((500, 500)), mapped[2:])
    with joblib.parallel_config(backend="loky", n_jobs=2):
        found = run_all(look, shared, range(4), "")
        scores = ANALYSES["tune"](X)
    for process, types, sums in found:
        assert process != os.getpid() and types == [np.ndarray, np.memmap]
        assert sums == [array.sum() for array in shared]
    assert_allclose(scores, in_process("tune"), rtol=1e-9)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_each_worker_gets_the_data_once(client, pair, n_jobs):
    distributed = pytest.importorskip("distributed")

    class Arrival:
        def __reduce__(self):
            return uuid.uuid4, ()

    def look(shared, task):
        if task < 2:
            # Neither of the first two tasks can end until the other has begun.
            distributed.Event(f"{n_jobs}-{task}").set()
            assert distributed.Event(f"{n_jobs}-{1 - task}").wait(PATIENCE)
        # Dask looks for spare copies to drop every two seconds; here it does so in every task.
        distributed.get_client().amm.run_once()
        threads = max(
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        )
        return task, (os.getpid(), shared[0], shared[1].sum(), threads)

    with on(client):
        tasks, seen = zip(*run_all(look, (Arrival(), X), range(12), "", n_jobs), strict=True)
        assert run_all(lambda *_: os.getpid(), X, [0], "", n_jobs=1) == [os.getpid()]
    assert tasks == tuple(range(12)) and len(set(seen)) == 2
    assert all(process != os.getpid() and rest == [X.sum(), 1] for process, _, *rest in seen)


@pytest.mark.parametrize("name", ANALYSES)
def test_cluster_gives_the_same_answers(client, pair, mapped, name):
    distributed = pytest.importorskip("distributed")
    expected = in_process(name)
    for data in (X, mapped):
        with on(client), distributed.get_task_stream(client) as stream:
            found = ANALYSES[name](data)
        keys = [task["key"] for task in stream.data]
        assert any("batch_of" in key for key in keys)
        assert sum("delivered" in key for key in keys) == 1
        assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_no_task_is_scattered_where_it_could_be_lost(client, pair):
    distributed = pytest.importorskip("distributed")
    with on(client):
        held = run_all(lambda *_: list(distributed.get_worker().data), X, [X[0], X[1]], "")
    assert not any("ndarray" in key for keys in held for key in keys)


def test_error_in_a_task_comes_back(client, pair):
    with on(client), pytest.raises(ValueError, match="500 columns"):
        fit = LASSO.bind(lam=1.0).fit(X[:, :5], y)
        run_all(lambda shared, task: fit.predict(shared), X, range(2), "")


@pytest.fixture
def pair(client):
    """The addresses of two workers, the newer last. One that a test killed is replaced."""
    client.cluster.scale(len(client.cluster.worker_spec) + 2 - len(client.nthreads()))
    client.wait_for_workers(2, timeout=PATIENCE)
    numbers = client.run(lambda dask_worker: dask_worker.name)
    return sorted(numbers, key=numbers.get)


def set_status(client, address, status, nanny=False):
    def change(dask_worker):
        dask_worker.status = type(dask_worker.status)[status]

    client.run(change, workers=[address], nanny=nanny)
    while not nanny and client.cluster.scheduler.workers[address].status.name != status:
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("name", "alone"), [*((name, True) for name in ANALYSES), ("stability", False)]
)
def test_killing_a_worker_midway_changes_no_answer(client, pair, monkeypatch, name, alone):
    """The victim dies inside a task: as the only holder of X, or while the other works too."""
    distributed = pytest.importorskip("distributed")
    expected, (survivor, victim) = in_process(name), pair
    begun, solved, killed = (distributed.Event(client=client) for _ in range(3))

    def held(*task):
        if distributed.get_worker().address == victim:
            begun.set()
            time.sleep(PATIENCE)
        # On a worker, this name is not patched.
        result = spreg.parallel._run(*task)
        solved.set()
        assert killed.wait(PATIENCE)
        return result

    def analyse():
        with on(client):
            return ANALYSES[name](X)

    monkeypatch.setattr(spreg.parallel, "_run", held)
    # A nanny that is closing starts no new worker, and a paused worker is sent nothing.
    set_status(client, victim, "closing_gracefully", nanny=True)
    set_status(client, survivor, "paused" if alone else "running")
    job = ThreadPoolExecutor(1).submit(analyse)
    assert begun.wait(PATIENCE) and (alone or solved.wait(PATIENCE))
    holders = {w for key, where in client.who_has().items() if "delivered" in key for w in where}
    assert holders == ({victim} if alone else {victim, survivor}) and not job.done()
    os.kill(client.run(os.getpid)[victim], signal.SIGKILL)
    killed.set()
    set_status(client, survivor, "running")
    assert_allclose(job.result(PATIENCE), expected, rtol=1e-6, atol=1e-9)
    assert list(client.nthreads()) == [survivor]
