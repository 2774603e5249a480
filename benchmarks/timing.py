"""Clocks, repeats and time caps."""

import multiprocessing
import signal
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scipy.sparse import csr_array

from benchmarks.problem import Answer

SLOW = 1.0  # a run of more seconds than this is not repeated


class Capped(Exception):
    """A contestant was stopped at the time cap."""


@dataclass
class Run:
    seconds: float
    cpu_seconds: float  # calibration compares these, which a busy machine disturbs less
    answer: Answer | None


def clock(call: Callable[[], Any]) -> Run:
    start, cpu_start = time.perf_counter(), time.process_time()
    result = call()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Run(seconds, cpu_seconds, result if isinstance(result, Answer) else None)


def median(once: Callable[[], Run], slow: float = SLOW) -> Run:
    """The median of three runs, or more if they are short. A `slow` first run stands alone."""
    run = once()
    times = [(run.seconds, run.cpu_seconds)]
    while run.seconds <= slow and (len(times) < 3 or len(times) * run.seconds < slow / 4):
        again = once()
        times.append((again.seconds, again.cpu_seconds))
    seconds, cpu_seconds = map(statistics.median, zip(*times, strict=True))
    return Run(seconds, cpu_seconds, run.answer)


def forked(call: Callable[[], Any], cap: float, slow: float) -> Run:
    """Time `call` in a copy of this process, which ends if one run uses `cap` seconds of CPU.

    The copy inherits the data and all compiled code, and can be stopped inside a C loop.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def once() -> Run:
        signal.setitimer(signal.ITIMER_PROF, cap)
        run = clock(call)
        signal.setitimer(signal.ITIMER_PROF, 0)
        return run

    def work() -> None:
        warnings.simplefilter("ignore")
        try:
            run = median(once, slow)
            if run.answer is not None:
                run.answer.coefs = csr_array(run.answer.coefs)
            sender.send(run)
        except Exception as error:
            sender.send(RuntimeError(describe(error)))

    child = context.Process(target=work, daemon=True)
    child.start()
    sender.close()
    try:
        result = receiver.recv()
    except EOFError:
        child.join()
        if child.exitcode == -signal.SIGPROF:
            raise Capped from None
        raise RuntimeError(f"its process ended with code {child.exitcode}") from None
    child.join()
    if isinstance(result, Exception):
        raise result
    return result


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:120]}"
