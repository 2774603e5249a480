"""How kernels are compiled: once, cached on disk, and with a notice while the user waits."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib import resources
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

# Sums may be reordered, so that they vectorise. Infinite bounds rule out the other fast-math flags.
OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. Whatever it is compiled from must be in its own package."""
    # Numba watches only the kernel's own file, but it names the cache after the kernel.
    function.__qualname__ += "_" + _digest(function.__module__.rpartition(".")[0])
    try:
        compiled = numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:
        # Numba found no writable folder, beside the package or in the user's cache.
        return numba.njit(**OPTIONS)(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except (pickle.UnpicklingError, EOFError):
            # A damaged cache. Recompiling an unused twin empties it, and disturbs no other thread.
            numba.njit(cache=True, **OPTIONS)(function).recompile()
            return compiled(*arguments)

    return call


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. Inlining spares it the counting of array references."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


@cache
def _digest(package: str) -> str:
    """A short hash of a package's source files."""
    files = (file for file in resources.files(package).iterdir() if file.name.endswith(".py"))
    return hashlib.sha256(b"".join(sorted(file.read_bytes() for file in files))).hexdigest()[:12]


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
