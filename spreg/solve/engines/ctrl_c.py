"""Passing on a Ctrl-C that a conic solver would swallow."""

import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

# These solvers take over Ctrl-C while they run. Each has a status for having caught it.
INTERRUPTED: dict[str, Callable[[Any], bool]] = {
    "ecos": lambda result: result["info"]["exitFlag"] == -4,
    "scs": lambda result: result["info"]["status_val"] == -5,
    "osqp": lambda result: result.info.status == "interrupted",
}
# Each puts back the handler that it found, so two at once could leave Python without its own.
SIGNAL_HANDLER = threading.Lock()
POLL_SECONDS = 1e-3


def heeding_ctrl_c(solver: str, solve: Callable[[], Any]) -> Any:
    """The result of `solve()`, with the signal raised again if that solver caught it."""
    if solver not in INTERRUPTED:
        return solve()
    with SIGNAL_HANDLER:
        result, caught = _watching_for_ctrl_c(solve)
        if caught or INTERRUPTED[solver](result):
            signal.raise_signal(signal.SIGINT)
    return result


def _watching_for_ctrl_c(solve: Callable[[], Any]) -> tuple[Any, bool]:
    """A solver's result, and whether Ctrl-C was seen to come meanwhile.

    A solver forgets one that comes while it factorises. On Linux a main thread that waits for the
    signal gets it ahead of any handler, and can repeat it until the solver listens.
    """
    main = threading.current_thread() is threading.main_thread()
    if sys.platform != "linux" or not main or not callable(signal.getsignal(signal.SIGINT)):
        return solve(), False
    caught: list[Any] = []
    with ExitStack() as stack:
        handler = signal.signal(signal.SIGINT, lambda *given: caught.append(given))
        stack.callback(signal.signal, signal.SIGINT, handler)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        worker = pool.submit(threading.get_ident).result()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        call = pool.submit(solve)
        while not call.done():
            if found := signal.sigtimedwait({signal.SIGINT}, POLL_SECONDS):
                caught.append(found)
            if caught:
                signal.pthread_kill(worker, signal.SIGINT)
    return call.result(), bool(caught)
