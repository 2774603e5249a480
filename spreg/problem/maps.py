"""The affine maps v = A x + c, from the variables x = (coefficients, intercepts) to an argument."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Matrix
from spreg.data.design import Design
from spreg.functions.euclidean import length
from spreg.problem.point import Point, overlap
from spreg.tolerances import MOST_CANCELLATION

Index = Ints | slice


class AffineMap(ABC):
    """A map of points, which are the rows of 2-D arrays.

    Attributes:
        direct: It only selects coefficients.
        on_data: It passes through the design.
        per_column: Its entries belong to the columns `where`.
    """

    description: str
    direct = False
    on_data = False
    per_column = False
    columns: Ints | None = None

    @property
    def where(self) -> Index:
        return slice(None) if self.columns is None else self.columns

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The length of v."""

    @abstractmethod
    def apply(self, point: Point, fitted: Floats) -> Floats:
        """A x + c. The point's fitted values are given, as several maps start from them."""

    @abstractmethod
    def adjoint(self, y: Floats) -> Floats:
        """The coefficients' block of A'y, in a new array."""

    def adjoint_intercept(self, y: Floats) -> Floats | float:
        """The intercept's block of A'y."""
        return 0.0

    @abstractmethod
    def terms(self, point: Point, size: float) -> Floats:
        """A bound like |A| |x| + |c|, which scales the rounding in v. `size` is the problem's."""

    @abstractmethod
    def adjoint_terms(self, y: Floats, columns: Ints) -> Floats:
        """The same for A'y, on some columns."""

    @abstractmethod
    def restrict(self, columns: Ints, design: Design) -> tuple["AffineMap", Ints | None]:
        """The map of some columns, whose design is given, and the entries of v that are left."""

    @abstractmethod
    def typical(self, units: Floats) -> Floats:
        """How far each entry of v moves when coefficients move the fit by a length of 1."""

    def on(self, design: Design) -> "AffineMap":
        """The map with another design."""
        return self

    def about(self, response: Floats) -> "AffineMap":
        """The map with another response."""
        return self

    def written(self, design: Callable[[], Matrix]) -> tuple[Matrix, Floats | float]:
        """A' and c. `design()` has a row for each variable: its effect on the fitted values."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Selection(AffineMap):
    """b[columns], of `width` coefficients. None selects all."""

    width: int
    columns: Ints | None = None
    description = "the coefficients"
    direct = True
    per_column = True

    @property
    def outputs(self) -> int:
        return self.width if self.columns is None else len(self.columns)

    def apply(self, point: Point, fitted: Floats) -> Floats:
        return point.dense(self.width)[:, self.where]

    def adjoint(self, y: Floats) -> Floats:
        result = np.zeros((len(y), self.width))
        result[:, self.where] = y
        return result

    def terms(self, point: Point, size: float) -> Floats:
        return np.abs(point.dense(self.width)[:, self.where])

    def adjoint_terms(self, y: Floats, columns: Ints) -> Floats:
        return self.adjoint(np.abs(y))[:, columns]

    def restrict(self, columns: Ints, design: Design) -> tuple["Selection", Ints]:
        rows, places = _kept(self.columns, columns)
        return Selection(len(columns), places), rows

    def typical(self, units: Floats) -> Floats:
        return 1 / units[None, self.where]


@dataclass(frozen=True, eq=False)
class Operator(AffineMap):
    """matrix @ b + shift, for a dense or sparse matrix."""

    matrix: Matrix
    shift: Floats | float = 0.0
    description = "a linear map of the coefficients"

    @property
    def outputs(self) -> int:
        return int(self.matrix.shape[0])

    def apply(self, point: Point, fitted: Floats) -> Floats:
        return (self.matrix @ point.dense(self.matrix.shape[1]).T).T + self.shift

    def adjoint(self, y: Floats) -> Floats:
        return y @ self.matrix

    def terms(self, point: Point, size: float) -> Floats:
        sizes = np.abs(point.dense(self.matrix.shape[1]))
        return (self.magnitudes @ sizes.T).T + np.abs(self.shift)

    def adjoint_terms(self, y: Floats, columns: Ints) -> Floats:
        return (np.abs(y) @ self.magnitudes)[:, columns]

    def restrict(self, columns: Ints, design: Design) -> tuple["Operator", None]:
        return Operator(self.matrix[:, columns], self.shift), None

    def typical(self, units: Floats) -> Floats:
        lengths = np.sqrt((self.matrix * self.matrix) @ units**-2)
        return np.where(lengths > 0, lengths, 1 / np.median(units) if units.size else 1.0)[None]

    def written(self, design: Callable[[], Matrix]) -> tuple[Matrix, Floats | float]:
        return self.matrix.T, self.shift

    @cached_property
    def magnitudes(self) -> Matrix:
        return abs(self.matrix)


@dataclass(frozen=True, eq=False)
class Prediction(AffineMap):
    """sign * (the fitted values - target). With no target, the fitted values themselves."""

    design: Design
    target: Floats | None = None
    sign: float = 1.0
    on_data = True

    @property
    def description(self) -> str:  # type: ignore[override]
        return "the fitted values" if self.sign > 0 else "the residuals"

    @property
    def outputs(self) -> int:
        return self.design.n

    def apply(self, point: Point, fitted: Floats) -> Floats:
        if self.target is None:
            return fitted
        return fitted - self.target if self.sign > 0 else self.target - fitted

    def adjoint(self, y: Floats) -> Floats:
        return self.design.scores(y if self.sign > 0 else -y)

    def adjoint_intercept(self, y: Floats) -> Floats:
        return self.sign * (y @ self.design.root)

    def terms(self, point: Point, size: float) -> Floats:
        # A typical row stands for each, which spares a pass over |X|.
        rows = np.outer(
            _effect(self.design, point, size), np.full(self.outputs, self.outputs**-0.5)
        )
        return rows if self.target is None else rows + np.abs(self.target)

    def adjoint_terms(self, y: Floats, columns: Ints) -> Floats:
        return length(y)[:, None] * self.design.units[columns]

    def restrict(self, columns: Ints, design: Design) -> tuple["Prediction", None]:
        return self.on(design), None

    def on(self, design: Design) -> "Prediction":
        return Prediction(design, self.target, self.sign)

    def about(self, response: Floats) -> "Prediction":
        return self if self.target is None else Prediction(self.design, response, self.sign)

    def typical(self, units: Floats) -> Floats:
        return np.ones((1, self.outputs))

    def written(self, design: Callable[[], Matrix]) -> tuple[Matrix, Floats | float]:
        shift = 0.0 if self.target is None else -self.sign * self.target
        return design() if self.sign > 0 else -design(), shift


@dataclass(frozen=True, eq=False)
class Scores(AffineMap):
    """(Z' (response - the fitted values))[columns]. None takes all columns."""

    design: Design
    response: Floats
    columns: Ints | None = None
    description = "the scores X'r/n"
    on_data = True
    per_column = True

    @property
    def outputs(self) -> int:
        return self.design.p if self.columns is None else len(self.columns)

    def apply(self, point: Point, fitted: Floats) -> Floats:
        return self.design.scores(self.response - fitted)[:, self.where]

    def adjoint(self, y: Floats) -> Floats:
        used = np.flatnonzero(y.any(axis=0))
        columns = used if self.columns is None else self.columns[used]
        return self.design.scores(self.design.times(-y[:, used], columns))

    def terms(self, point: Point, size: float) -> Floats:
        lengths = _effect(self.design, point, size) + length(self.response)
        return np.outer(lengths, self.design.units[self.where])

    def adjoint_terms(self, y: Floats, columns: Ints) -> Floats:
        return np.outer(np.abs(y) @ self.design.units[self.where], self.design.units[columns])

    def restrict(self, columns: Ints, design: Design) -> tuple["Scores", Ints]:
        """Only the scores of the columns that are left stay bounded."""
        rows, places = _kept(self.columns, columns)
        return replace(self, design=design, columns=places), rows

    def on(self, design: Design) -> "Scores":
        return replace(self, design=design)

    def about(self, response: Floats) -> "Scores":
        return replace(self, response=response)

    def typical(self, units: Floats) -> Floats:
        return self.design.units[None, self.where]

    def written(self, design: Callable[[], Matrix]) -> tuple[Matrix, Floats | float]:
        bounded = design()[: self.design.p][self.where]
        return -design() @ bounded.T, bounded @ self.response


def _kept(own: Ints | None, columns: Ints) -> tuple[Ints, Ints | None]:
    """Where the columns common to both stand among a map's own, and among `columns`."""
    return (columns, None) if own is None else overlap(own, columns)


def _effect(design: Design, point: Point, size: float) -> Floats:
    """The summed lengths of the terms of the fitted values."""
    total = np.abs(point.coef) @ design.units[point.columns] + np.abs(point.intercept)
    return np.minimum(total, MOST_CANCELLATION * size)


def placed(matrix: Matrix, columns: Ints | None, width: int) -> Any:
    """A matrix on some columns, as one on all."""
    if columns is None:
        return matrix
    count = len(columns)
    return matrix @ sparse.csr_array((np.ones(count), (np.arange(count), columns)), (count, width))
