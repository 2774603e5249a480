"""Long calls of a kernel that Ctrl-C can stop.

Python handles a signal only in the main thread, and only between calls of compiled code. So a long
call runs in another thread while the main one waits.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

# A call that may take more multiplications than this, some tenths of a second, is long.
LONG_CALL = 5e8
# On Windows, a signal does not end a wait.
POLL_SECONDS = 0.1


def interruptibly(kernel: Callable[..., Any], *arguments: Any, budget: int, work: float) -> Any:
    """Call a kernel whose last argument holds its budget of iterations, which it keeps reading.

    An interrupt takes the budget away. `work` is about the most multiplications that it needs.
    """
    allowed = np.array([budget])
    if work < LONG_CALL or threading.current_thread() is not threading.main_thread():
        return kernel(*arguments, allowed)
    pool = ThreadPoolExecutor(1)
    try:
        call = pool.submit(kernel, *arguments, allowed)
        while not call.done():
            wait([call], POLL_SECONDS)
        return call.result()
    finally:
        allowed[0] = 0
        pool.shutdown(wait=False)
