"""One summand f(A x + c) of a problem."""

from dataclasses import dataclass

import numpy as np

from spreg.arrays import Ints
from spreg.data.design import Design
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.problem.maps import AffineMap, Operator


@dataclass(frozen=True, eq=False)
class Piece:
    """A convex function of an affine map.

    Attributes:
        owner: The position of the term that it came from; None if it is a sum over several.
        is_loss: Whether that term is the model's loss.
        rows: After a restriction, the entries of the parent's argument that are left; None for all.
    """

    function: Function
    map: AffineMap
    owner: int | None
    is_loss: bool = False
    rows: Ints | None = None

    @property
    def direct(self) -> bool:
        return self.map.direct

    def of(self, function: Function) -> "Piece":
        """The piece with another function."""
        return Piece(function, self.map, self.owner, self.is_loss, self.rows)

    def restrict(self, columns: Ints, design: Design) -> "Piece":
        """The piece when only `columns`, whose design is given, may be non-zero."""
        function, (part, rows) = self.function, self.map.restrict(columns, design)
        if isinstance(part, Operator) and isinstance(function, Blocks) and function.separable:
            # An empty row matters only if its constant does.
            shift = part.shift + np.zeros(part.outputs)
            matters = (shift != 0) | (function.clip(shift[None])[0] != 0)
            rows = np.flatnonzero((part.magnitudes.sum(axis=1) > 0) | matters)
            part = Operator(part.matrix[rows], shift[rows])
        function = function if rows is None else function.restrict(rows)
        return Piece(function, part, self.owner, self.is_loss, rows)
