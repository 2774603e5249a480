"""Independent fits through joblib: in this process by default, or on any joblib back end."""

import io
import mmap
import pickle
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from spreg.progress import Progress

T = TypeVar("T")
# A memory map is compared with its file in blocks here, and by a sample in each worker.
COMPARED_ENTRIES, SAMPLED_ENTRIES = 1 << 16, 1024
BLAS_LIMIT = threading.Lock()


def run_all(
    function: Callable[[Any, Any], T],
    shared: Any,
    tasks: Sequence[Any],
    label: str,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> list[T]:
    """`function(shared, task)` for each task, in order: one round of `Jobs`."""
    with Jobs(shared, n_jobs, progress) as jobs:
        return jobs.run(function, tasks, label)


class Jobs(ExitStack):
    """Rounds of tasks on `shared`, which holds the data and is sent once for all of them.

    Args:
        n_jobs: The number of threads, or of workers of the back end that `joblib.parallel_config`
            names. None follows that configuration; 1 stays in this process whatever it is.
    """

    def __init__(self, shared: Any, n_jobs: int | None, progress: bool | None) -> None:
        super().__init__()
        self.shared, self._n_jobs, self._progress = shared, n_jobs, progress
        self._sent: Any = None

    def run(self, function: Callable[[Any, Any], T], tasks: Sequence[Any], label: str) -> list[T]:
        """`function(shared, task)` for each task, in order."""
        results = []
        with Progress(len(tasks), label, self._progress) as bar, self._map(function, tasks) as each:
            for result in each:
                results.append(result)
                bar.update()
        return results

    @contextmanager
    def _map(self, function: Callable[[Any, Any], T], tasks: Sequence[Any]) -> Iterator[Any]:
        from joblib import Parallel, delayed, effective_n_jobs
        from joblib.parallel import get_active_backend

        # Counted in each round, since a cluster may have lost workers.
        workers = 1 if self._n_jobs == 1 else effective_n_jobs(self._n_jobs)
        if workers == 1:
            yield (function(self.shared, task) for task in tasks)
            return
        backend = get_active_backend(prefer="threads")[0]
        if self._sent is None:
            self._sent = self.enter_context(_sending(self.shared, backend, workers))
        # joblib would scatter a bare array to one worker, and lose it with that worker.
        calls = (delayed(_run)(function, self._sent, (task,)) for task in tasks)
        form = "generator" if backend.supports_return_generator else "list"
        # The limit holds threads to one core each; loky and Dask limit the processes they start.
        with _one_blas_thread():
            yield Parallel(workers, prefer="threads", return_as=form)(calls)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Of calls that overlap, only the first sets the limit, and its own thread lifts it.

    A later call would take that limit for the user's setting, and put it back for good.
    """
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        if BLAS_LIMIT.acquire(blocking=False):
            stack.callback(BLAS_LIMIT.release)
            stack.enter_context(threadpool_limits(1))
        yield


class Parcel:
    """Data pickled once for other processes, with each memory map as a reference to its file.

    Arrays stay outside the pickle, as plain bytes. So they are not copied here, loky shares them
    among its processes, and they arrive as the arrays that they were and not as memory maps.
    """

    def __init__(self, contents: Any) -> None:
        import cloudpickle

        class Packer(cloudpickle.Pickler):
            def reducer_override(self, value: Any) -> Any:
                return _by_reference(value) or super().reducer_override(value)

        stream = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        Packer(stream, protocol=5, buffer_callback=buffers.append).dump(contents)
        parts: list[Any] = [stream.getvalue(), *(buffer.raw() for buffer in buffers)]
        self.parts = [np.frombuffer(part, np.uint8) for part in parts]

    @cached_property
    def contents(self) -> Any:
        return pickle.loads(self.parts[0].data, buffers=[part.data for part in self.parts[1:]])

    def __getstate__(self) -> dict[str, Any]:
        return {"parts": self.parts}


@contextmanager
def _sending(shared: Any, backend: Any, workers: int) -> Iterator[Any]:
    """What stands for `shared` in each task."""
    if not hasattr(backend, "client"):
        yield shared if getattr(backend, "uses_threads", False) else Parcel(shared)
        return
    import dask

    client = backend.client
    # Scattered data die with the workers that hold them; a task's result is made again.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        sent = client.submit(_delivered, Parcel(shared), pure=False)
    # Dask keeps only as many copies as tasks wait for, and would send the rest again and again.
    # These wait, on a resource that no worker has, until the call is over.
    waiting = client.map(_delivered, [sent] * workers, pure=False, resources={"spreg-hold": 1})
    try:
        yield sent
    finally:
        client.cancel([sent, *waiting])


def _delivered(parcel: Parcel) -> Parcel:
    return parcel


def _run(function: Callable[[Any, Any], T], sent: Any, task: tuple[Any]) -> T:
    from joblib import parallel_config

    # The workers are all busy already, so a task starts no more.
    with parallel_config(backend="sequential"):
        return function(sent.contents if isinstance(sent, Parcel) else sent, *task)


def _by_reference(array: Any) -> tuple[Any, ...] | None:
    """How to open a memory map, or a view of one, again. None unless its file holds its values."""
    if not isinstance(array, np.memmap) or array.mode == "c" or not array.size:
        return None
    whole: Any = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole.base, mmap.mmap) or array.filename is None:
        return None
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    place = (array.filename, array.shape, array.dtype, offset, array.strides)
    # A map keeps its values when its file is deleted or replaced, but the name no longer has them.
    try:
        named = _mapped(*place)
    except OSError:
        return None
    if named is None or not _same_bytes(array, named):
        return None
    return _reopen, (_fingerprint(array), *place)


def _reopen(fingerprint: int, file: str, *layout: Any) -> Any:
    remedy = "Put the file where every worker sees it under the same path, or pass X in memory."
    try:
        array = _mapped(file, *layout)
    except FileNotFoundError:
        raise FileNotFoundError(f"A worker cannot find {file}, which holds X. {remedy}") from None
    if array is None or _fingerprint(array) != fingerprint:
        raise ValueError(f"A worker finds other values than those of X in {file}. {remedy}")
    return array


def _mapped(file: str, shape: Any, dtype: Any, offset: int, strides: Any) -> Any:
    """The array at this place in a file; None if the file is too short to hold it."""
    try:
        whole = np.memmap(file, np.uint8, "r")
        return np.ndarray(shape, dtype, whole, offset, strides).view(np.memmap)
    except (TypeError, ValueError):
        return None


def _same_bytes(first: Any, second: Any) -> bool:
    blocks = np.nditer([first, second], ["external_loop", "buffered"], buffersize=COMPARED_ENTRIES)
    return all(one.tobytes() == other.tobytes() for one, other in blocks)


def _fingerprint(array: Any) -> int:
    """A checksum of a few entries. Golden-ratio steps fall in line with no row or column."""
    shares = np.arange(SAMPLED_ENTRIES) * (5**0.5 - 1) / 2 % 1
    return zlib.crc32(array.flat[(shares * array.size).astype(np.intp)].tobytes())
