"""The sorted ℓ1 penalty."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.matrices import as_floats
from spreg.functions.base import Absorbed, Conic, Curvature, Function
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
            sequence = np.asarray(self.sequence, dtype=np.float64)
            return self.replace(sequence=scope.per_column("sequence", sequence, 0.0))
        from scipy.special import ndtri

        ranks = np.arange(1, scope.width + 1)
        return self.replace(sequence=-ndtri(0.1 * ranks / (2 * scope.width)))

    def expression(self, b: Any) -> Any:
        import cvxpy as cp

        return self.lam * cp.dotsort(cp.abs(b), self.sequence)

    def functions(self, scope: Scope) -> list[Function]:
        return [SortedL1(self.lam * self.sequence)] if self.lam and self.sequence[0] else []


@dataclass(frozen=True, eq=False)
class SortedL1(Function):
    """Σ levels_j |v|_(j), for one point at a time."""

    levels: Floats
    polyhedral = True
    sparsifies = True
    intricate = True

    @property
    def compact(self) -> bool:  # type: ignore[override]
        return len(self.levels) * len(np.unique(self.levels)) <= 10_000

    def value(self, v: Floats) -> Floats:
        return np.sort(np.abs(v))[:, ::-1] @ self.levels

    def split(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        step = float(np.max(step))
        order, sizes, starts = self._clusters(w, step)
        z, y = np.empty_like(w), np.empty_like(w)
        ranked, counts = np.abs(w[0, order]), np.diff(starts)
        # A member's share is its lead over its cluster's mean plus the cluster's mean level.
        # Written so, a cluster of one gets its level without cancellation.
        means = np.add.reduceat(np.array([ranked, self.levels]), starts[:-1], axis=1) / counts
        lead, level = ranked - np.repeat(means[0], counts), np.repeat(means[1], counts)
        z[0, order] = sizes
        y[0, order] = np.where(sizes > 0, lead / step + level, ranked / step)
        return z * np.sign(w) + 0.0, y * np.sign(w)

    def curvature(self, w: Floats, step: Any) -> Curvature:
        step = float(np.max(step))
        order, sizes, starts = self._clusters(w, step)
        counts = np.diff(starts)
        shared = np.flatnonzero((counts > 1) & (sizes[starts[:-1]] > 0))
        diagonal = np.empty(w.shape[1])
        diagonal[order] = ((sizes == 0) | np.repeat(counts > 1, counts)) / step
        basis = np.zeros((w.shape[1], len(shared)))
        basis[order] = np.repeat(np.arange(len(counts)), counts)[:, None] == shared
        return Curvature(diagonal, basis * np.sign(w[0])[:, None], -1 / (step * counts[shared]))

    def absorb(self, e: Floats, z: Floats, y: Floats) -> Absorbed:
        spent = np.cumsum(np.sort(np.abs(e))[:, ::-1], axis=1)
        return Absorbed((spent / np.cumsum(self.levels)).max(axis=1), 0.0, np.zeros_like(e))

    def snap(self, v: Floats, z: Floats) -> Floats:
        return z

    def restrict(self, kept: Ints) -> "SortedL1":
        return SortedL1(self.levels[: len(kept)])

    def times(self, factor: Any) -> "SortedL1":
        return SortedL1(self.levels * factor)

    def conic(self, x: Any, unit: Floats, weight: float) -> Conic:
        import cvxpy as cp

        top = unit.max()
        return cp.dotsort(cp.abs(cp.multiply(unit / top, x)), weight * top * self.levels), []

    def _clusters(self, w: Floats, step: float) -> tuple[Ints, Floats, Ints]:
        """The entries by falling size, the sizes of the prox, and where each cluster starts."""
        from scipy.optimize import isotonic_regression

        order = np.argsort(-np.abs(w[0]))
        pooled = isotonic_regression(np.abs(w[0, order]) - step * self.levels, increasing=False)
        return order, np.maximum(pooled.x, 0.0), pooled.blocks
