"""The sorted ℓ1 penalty."""

from typing import Any, Self

import numpy as np

from spreg.arrays import Floats
from spreg.data.matrices import as_floats
from spreg.functions.base import Function
from spreg.functions.sorted_l1 import SortedL1
from spreg.terms.protocol import Penalty
from spreg.terms.scope import Scope


class Slope(Penalty):
    """lam Σ sequence_j |b|_(j), where |b|_(1) is the largest magnitude (Bogdan and others 2015).

    Args:
        lam: The strength.
        sequence: One non-negative number for each column, never rising. The default is the
            Benjamini-Hochberg sequence Φ⁻¹(1 - 0.1 j / (2p)).
        on: The columns to penalise. The default is all.
    """

    text = "{lam} sum_j s_j |{b}|_(j)"
    tex = r"{lam}\sum_j s_j\lvert {b}\rvert_{{(j)}}"

    def __init__(self, lam: Any, sequence: Any = None, *, on: Any = None) -> None:
        self.lam, self.sequence, self.on = lam, sequence, on
        self.check()

    def check(self) -> None:
        super().check()
        if self.sequence is not None and not self.params:
            sequence = as_floats(self.sequence, "Slope(sequence=)")
            ordered = sequence.ndim == 1 and sequence.size and (np.diff(sequence) <= 0).all()
            if not (ordered and sequence[-1] >= 0 and sequence[0] < np.inf):
                raise ValueError(
                    "Slope's sequence must be flat, finite, non-negative and never rising, or the "
                    "penalty is not convex. Sort it from largest to smallest."
                )

    def resolve(self, scope: Scope) -> Self:
        if self.sequence is not None:
            sequence = scope.remember(
                "given sequence", lambda: np.asarray(self.sequence, np.float64), self.sequence
            )
            return self.replace(sequence=scope.per_column("sequence", sequence, 0.0))
        from scipy.special import ndtri

        def benjamini_hochberg() -> Floats:
            return -ndtri(0.1 * np.arange(1, scope.width + 1) / (2 * scope.width))

        return self.replace(sequence=scope.remember("default sequence", benjamini_hochberg))

    def expression(self, b: Any) -> Any:
        import cvxpy as cp

        return self.lam * cp.dotsort(cp.abs(b), self.sequence)

    def functions(self, scope: Scope) -> list[Function]:
        return [SortedL1(self.lam * self.sequence)] if self.lam and self.sequence[0] else []
