"""Independent fits through joblib: in this process by default, or on any joblib back end."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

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
    """`function(shared, task)` for each task, in order. `shared` holds the data, sent once."""
    from joblib import Parallel, delayed, effective_n_jobs
    from threadpoolctl import threadpool_limits

    results = []
    with Progress(len(tasks), label, progress) as bar:
        if effective_n_jobs(n_jobs) == 1:
            for task in tasks:
                results.append(function(shared, task))
                bar.update()
            return results
        with threadpool_limits(1):
            jobs = Parallel(n_jobs, prefer="threads", return_as="generator")
            for result in jobs(delayed(function)(shared, task) for task in tasks):
                results.append(result)
                bar.update()
    return results
