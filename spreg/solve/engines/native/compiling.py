"""How kernels are compiled: once, cached on disk, and with a notice while the user waits."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

# Sums may be reordered, so that they vectorise. Infinite bounds rule out the other fast-math flags.
OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:
        # Numba found no writable folder, beside the package or in the user's cache.
        return numba.njit(**OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. Inlining spares it the counting of array references."""
    inner = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(**inner, **OPTIONS)(function)


class _Notice(event.Listener):
    given = False

    def on_start(self, started: Any) -> None:
        module = getattr(started.data["dispatcher"].py_func, "__module__", None) or ""
        if not self.given and module.startswith("spreg."):
            self.given = True
            print(
                "spreg: compiling the native engine. This takes some seconds, once.",
                file=sys.stderr,
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
