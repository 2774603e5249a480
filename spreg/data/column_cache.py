"""A bounded store of the raw columns that are most worth having in memory."""

from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints, Mask, Matrix


class ColumnCache:
    """Up to `capacity` of the p columns of a matrix, in its own type. The least worthy leave first.

    Attributes:
        slots: The row of `values` that holds each column, or -1.
    """

    def __init__(self, shape: tuple[int, int], dtype: Any, capacity: int) -> None:
        self.values = np.empty((capacity, shape[0]), dtype)
        self.slots = np.full(shape[1], -1, np.int32)
        self._columns = np.full(capacity, -1, np.intp)
        self._worth = np.full(capacity, -np.inf)

    @property
    def held(self) -> Mask:
        return self.slots >= 0

    def favour(self, columns: Ints) -> None:
        """Keep these columns, where they are held, at the cost of any others."""
        slots = self.slots[columns]
        self._worth[self._columns >= 0] = 0.0
        self._worth[slots[slots >= 0]] = np.inf

    def offer(self, columns: Ints, raw: Matrix, worth: Floats) -> None:
        """Take in those of `columns`, the rows of `raw`, that are worth more than some held."""
        slots = self.slots[columns]
        held = slots >= 0
        self._worth[slots[held]] = np.maximum(self._worth[slots[held]], worth[held])
        new = np.flatnonzero(~held & (worth > self._worth.min(initial=np.inf)))
        new = new[np.argsort(-worth[new])][: len(self._worth)]
        if not new.size:
            return
        free = np.argpartition(self._worth, len(new) - 1)[: len(new)]
        free = free[np.argsort(self._worth[free])]
        better = worth[new] > self._worth[free]
        new, free = np.sort(new[better]), free[better]
        leaving = self._columns[free]
        self.slots[leaving[leaving >= 0]] = -1
        self.slots[columns[new]] = free
        self._columns[free], self._worth[free] = columns[new], worth[new]
        self.values[free] = raw[new]
