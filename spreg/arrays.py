"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

# A dense array, a SciPy sparse array, or an array on disk (memmap, Dask, Zarr).
Matrix: TypeAlias = Any


def diagonal(entries: Floats) -> sparse.csr_array:
    """A sparse diagonal matrix. Unlike `diags_array`, it is quick, and may be empty."""
    places = np.arange(len(entries) + 1)
    return sparse.csr_array((entries, places[:-1], places), shape=(len(entries),) * 2)
