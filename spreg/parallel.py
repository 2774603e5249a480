"""Independent fits through joblib: in this process by default, or on any joblib back end."""

import io
import mmap
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from spreg.progress import Progress

T = TypeVar("T")


def run_all(
    function: Callable[[Any, Any], T],
    shared: Any,
    tasks: Sequence[Any],
    label: str,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> list[T]:
    """`function(shared, task)` for each task, in order. `shared` holds the data, sent once.

    Args:
        n_jobs: The number of threads, or of workers of the back end that `joblib.parallel_config`
            names. None follows that configuration; 1 stays in this process whatever it is.
    """
    from joblib import Parallel, delayed, effective_n_jobs
    from joblib.parallel import get_active_backend
    from threadpoolctl import threadpool_limits

    results = []
    workers = 1 if n_jobs == 1 else effective_n_jobs(n_jobs)
    with Progress(len(tasks), label, progress) as bar:
        if workers == 1:
            for task in tasks:
                results.append(function(shared, task))
                bar.update()
            return results
        backend = get_active_backend(prefer="threads")[0]
        # The limit holds threads to one core each; loky and Dask limit the processes they start.
        with _sending(shared, backend, workers) as sent, threadpool_limits(1):
            jobs = Parallel(workers, prefer="threads", return_as="generator")
            for result in jobs(delayed(_run)(function, sent, task) for task in tasks):
                results.append(result)
                bar.update()
    return results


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


def _run(function: Callable[[Any, Any], T], sent: Any, task: Any) -> T:
    from joblib import parallel_config

    # The workers are all busy already, so a task starts no more.
    with parallel_config(backend="sequential"):
        return function(sent.contents if isinstance(sent, Parcel) else sent, task)


def _by_reference(array: Any) -> tuple[Any, ...] | None:
    """How to open a memory map, or a view of one, again. None unless its file holds its values."""
    if not isinstance(array, np.memmap) or array.mode == "c" or not array.size:
        return None
    whole: Any = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not (isinstance(whole.base, mmap.mmap) and os.path.exists(array.filename or "")):
        return None
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    return _reopen, (array.filename, array.shape, array.dtype, offset, array.strides)


def _reopen(file: str, shape: Any, dtype: Any, offset: int, strides: Any) -> Any:
    try:
        mapped = np.memmap(file, np.uint8, "r")
    except FileNotFoundError:
        raise FileNotFoundError(
            f"A worker cannot find {file}, which holds X. Put the file where every worker sees it "
            "under the same path, or pass X in memory."
        ) from None
    return np.ndarray(shape, dtype, mapped, offset, strides).view(np.memmap)
