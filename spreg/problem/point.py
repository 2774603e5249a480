"""Candidate solutions."""

from dataclasses import dataclass, field

import numpy as np

from spreg.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients for one fit, or for several in rows, with multipliers proposed for them.

    Attributes:
        columns: The columns, in ascending order, that `coef` is for; all others are zero.
        intercept: The intercept less the problem's baseline; 0 where it is no variable.
        multipliers: For some pieces, by position, a proposed subgradient.
        independent: The engine factorised the non-zero columns, so they have full rank.
        settled: The engine converged, so the multipliers are a sound start for another solve.
    """

    columns: Ints
    coef: Floats
    intercept: Floats
    multipliers: dict[int, Floats] = field(default_factory=dict)
    independent: bool = False
    settled: bool = True

    @classmethod
    def zero(cls) -> "Point":
        return cls(np.empty(0, np.intp), np.empty((1, 0)), np.zeros(1))

    @classmethod
    def stack(cls, points: list["Point"]) -> "Point":
        """Points as the rows of one."""
        if len(points) == 1:
            return points[0]
        columns = np.unique(np.concatenate([point.columns for point in points]))
        coef = np.zeros((len(points), len(columns)))
        for row, point in zip(coef, points, strict=True):
            row[np.searchsorted(columns, point.columns)] = point.coef[0]
        return cls(
            columns,
            coef,
            np.concatenate([point.intercept for point in points]),
            {i: np.vstack([p.multipliers[i] for p in points]) for i in points[0].multipliers},
            all(point.independent for point in points),
        )

    @property
    def support(self) -> Ints:
        """The columns that are non-zero in any row."""
        return self.columns[self.coef.any(axis=0)]

    def rows(self, rows: slice) -> "Point":
        multipliers = {i: y[rows] for i, y in self.multipliers.items()}
        coef, intercept = self.coef[rows], self.intercept[rows]
        return Point(self.columns, coef, intercept, multipliers, self.independent, self.settled)

    def dense(self, width: int) -> Floats:
        """The coefficients of all the columns."""
        if len(self.columns) == width:
            return self.coef
        result = np.zeros((len(self.coef), width))
        result[:, self.columns] = self.coef
        return result

    def on(self, columns: Ints) -> Floats:
        """The coefficients of other columns, in ascending order."""
        if columns is self.columns:
            return self.coef
        if (
            len(self.columns)
            and len(columns)
            and self.columns[-1] <= columns[-1] == len(columns) - 1
        ):
            return self.dense(len(columns))
        result = np.zeros((len(self.coef), len(columns)))
        here, there = overlap(self.columns, columns)
        result[:, there] = self.coef[:, here]
        return result


def overlap(some: Ints, ascending: Ints) -> tuple[Ints, Ints]:
    """Where the columns common to both stand in each, in the order of `some`."""
    if not len(ascending):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    places = np.minimum(np.searchsorted(ascending, some), len(ascending) - 1)
    found = (ascending[places] == some).nonzero()[0]
    return found, places[found]
