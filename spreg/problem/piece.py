"""One convex function, and the linear map of the coefficients that it is applied to."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.problem.point import overlap

Space = Literal["coefficients", "operator", "fitted", "residuals", "scores"]


@dataclass(frozen=True, eq=False)
class Piece:
    """function(v), where `space` says what v is.

    - "coefficients": b[columns]
    - "operator": operator @ b
    - "fitted": Z b + intercept
    - "residuals": the response less the fitted values
    - "scores": (Z' residuals)[columns]

    Attributes:
        owner: The position of the term that it came from.
        columns: None stands for all.
        rows: After a restriction, the entries of the parent's v that are left; None for all.
    """

    function: Function
    owner: int
    space: Space = "coefficients"
    columns: Ints | None = None
    operator: Any = None
    rows: Ints | None = None

    @property
    def direct(self) -> bool:
        return self.space == "coefficients"

    @property
    def where(self) -> Ints | slice:
        return slice(None) if self.columns is None else self.columns

    def natural(self, units: Floats, n: int) -> Floats:
        """How far each entry of v moves when coefficients move the fit by a length of 1."""
        if self.direct:
            return 1 / units[None, self.where]
        if self.space == "scores":
            return units[None, self.where]
        if self.space == "operator":
            lengths = np.sqrt((self.operator * self.operator) @ units**-2)
            return np.where(lengths > 0, lengths, 1 / np.median(units))[None]
        return np.ones((1, n))

    def restrict(self, columns: Ints) -> "Piece":
        """The piece when only `columns` may be non-zero, and only their scores are bounded."""
        if self.space == "operator":
            return self._restrict_operator(columns)
        if self.space in ("fitted", "residuals"):
            return self
        rows, places = (columns, None) if self.columns is None else overlap(self.columns, columns)
        return Piece(self.function.restrict(rows), self.owner, self.space, places, None, rows)

    def tie(self, b: Floats, z: Floats) -> Floats:
        """b with exactly equal entries across each plain difference that z holds at zero."""
        if not (z == 0).any():
            return b
        D = sparse.csr_array(self.operator[np.flatnonzero(z == 0)])
        plain = np.flatnonzero((np.diff(D.indptr) == 2) & (D.sum(axis=1) == 0))
        if not plain.size:
            return b
        from scipy.sparse.csgraph import connected_components

        ends = D[plain].indices.reshape(-1, 2)
        links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(b), len(b)))
        _, cluster = connected_components(links, directed=False)
        # The member nearest zero stands for all, which keeps exact zeros.
        order = np.lexsort((np.abs(b), cluster))
        return b[order[np.searchsorted(cluster[order], cluster)]]

    def _restrict_operator(self, columns: Ints) -> "Piece":
        operator = self.operator[:, columns]
        if not (isinstance(self.function, Blocks) and self.function.separable):
            return replace(self, operator=operator, rows=None)
        # An empty row matters only if zero breaks its bounds.
        broken = self.function.clip(np.zeros((1, operator.shape[0])))[0] != 0
        rows = np.flatnonzero((abs(operator).sum(axis=1) > 0) | broken)
        function = self.function.restrict(rows)
        return replace(self, function=function, operator=operator[rows], rows=rows)
