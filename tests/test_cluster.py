"""Work sent to threads, processes or a cluster gives the answers that it gives in this process."""

import os
import pickle
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import spreg as sp
from spreg.parallel import Parcel, run_all

LASSO = sp.Model(sp.SquaredLoss() + sp.L1(sp.Param("lam")))
rng = np.random.default_rng(0)
X = rng.standard_normal((80, 500)).astype(np.float32).astype(float)
y = X[:, :3] @ [2.0, -2.0, 1.5] + rng.standard_normal(80)

VALUES = np.linspace(1, 0.2, 16)
ANALYSES = {
    "tune": lambda X: sp.tune(LASSO, X, y, cv=4, values=VALUES).table["score"],
    "stability": lambda X: sp.stability(LASSO, X, y, n_subsamples=6).frequency,
    "debias": lambda X: sp.debias(X, y).table[["estimate", "se"]],
}


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    address = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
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
    assert_allclose(scores, ANALYSES["tune"](X), rtol=1e-9)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_each_worker_gets_the_data_once(client, n_jobs):
    distributed = pytest.importorskip("distributed")

    class Arrival:
        def __reduce__(self):
            return uuid.uuid4, ()

    def look(shared, task):
        if task < 2:
            # Neither of the first two tasks can end until the other has begun.
            distributed.Event(f"{n_jobs}-{task}").set()
            assert distributed.Event(f"{n_jobs}-{1 - task}").wait(30)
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
def test_cluster_gives_the_same_answers(client, mapped, name):
    distributed = pytest.importorskip("distributed")
    expected = ANALYSES[name](X)
    for data in (X, mapped):
        with on(client), distributed.get_task_stream(client) as stream:
            found = ANALYSES[name](data)
        assert any("batch_of" in task["key"] for task in stream.data)
        assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_error_in_a_task_comes_back(client):
    with on(client), pytest.raises(ValueError, match="500 columns"):
        fit = LASSO.bind(lam=1.0).fit(X[:, :5], y)
        run_all(lambda shared, task: fit.predict(shared), X, range(2), "")


def test_stopping_a_worker_midway_changes_no_answer(client):
    distributed = pytest.importorskip("distributed")

    def fit(shared, lam):
        return LASSO.bind(lam=lam).fit(*shared).coef

    def held_fit(shared, lam):
        if lam < 0.7:
            distributed.Event("midway").set()
            assert distributed.Event("stopped").wait(30)
        return fit(shared, lam)

    def stop_the_first_holder_of_the_data():
        assert distributed.Event("midway", client).wait(30)
        stream = client.get_task_stream()
        holder = [task["worker"] for task in stream if "delivered" in task["key"]][-1]
        nanny = next(n for n in client.cluster.workers.values() if n.worker_address == holder)
        nanny.status = distributed.Status.closing_gracefully  # So that it starts no other.
        os.kill(nanny.pid, signal.SIGKILL)
        distributed.Event("stopped", client).set()

    client.get_task_stream()
    with ThreadPoolExecutor(1) as pool, on(client):
        stopping = pool.submit(stop_the_first_holder_of_the_data)
        found = run_all(held_fit, (X, y), VALUES, "")
        stopping.result()
    assert len(client.nthreads()) == 1
    assert_allclose(found, [fit((X, y), lam) for lam in VALUES], atol=1e-12)
