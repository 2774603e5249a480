"""Where kernels write the answers for a stretch of a path."""

import numpy as np

from spreg.arrays import Floats, Ints


class Rows:
    """Answers as compressed rows: where each ends, and its columns and values."""

    def __init__(self, count: int) -> None:
        self.count, self.ends = count, np.zeros(count + 1, np.intp)
        self.places, self.values = np.empty(0, np.intp), np.empty(0)

    def reserve(self, row: int, longest: int) -> None:
        """Make room for the rows from `row` on."""
        filled, extra = self.ends[row], (self.count - row) * longest + 1
        if filled + extra > len(self.values):
            self.places = np.concatenate([self.places[:filled], np.empty(extra, np.intp)])
            self.values = np.concatenate([self.values[:filled], np.empty(extra)])

    def write(self, row: int, b: Floats) -> None:
        used = (b != 0).nonzero()[0]
        self.reserve(row, len(used))
        self.ends[row + 1] = self.ends[row] + len(used)
        self.places[self._span(row)], self.values[self._span(row)] = used, b[used]

    def read(self, row: int, width: int) -> Floats:
        b = np.zeros(width)
        b[self.places[self._span(row)]] = self.values[self._span(row)]
        return b

    def table(self) -> tuple[Ints, Floats]:
        """The columns that any row uses, and their values in each."""
        places, values = self.places[: self.ends[-1]], self.values[: self.ends[-1]]
        if self.count == 1:
            order = places.argsort()
            return places[order], values[None, order]
        used = np.flatnonzero(np.bincount(places))
        table = np.zeros((self.count, len(used)))
        rows = np.repeat(np.arange(self.count), np.diff(self.ends))
        table[rows, np.searchsorted(used, places)] = values
        return used, table

    def _span(self, row: int) -> slice:
        return slice(self.ends[row], self.ends[row + 1])
