"""An expression with methods that its author supplied: a prox, a dual norm or a conjugate.

They help to find an answer. Its proof rests on the expression alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.functions.base import ALIKE, Curvature
from spreg.functions.opaque import Opaque


@dataclass(frozen=True, eq=False)
class Supplied(Opaque):
    """`Opaque`, with the optional methods of the term `methods`."""

    methods: Any = None
    least_step = 1e-4

    @property
    def exact(self) -> bool:  # type: ignore[override]
        return self.methods.prox is not None

    @property
    def separable_prox(self) -> bool:
        return self._traits[1]

    @property
    def intricate(self) -> bool:  # type: ignore[override]
        return not self.separable_prox

    @property
    def restrictable(self) -> bool:  # type: ignore[override]
        return not self.exact or self._traits[0]

    @property
    def idles(self) -> bool:
        """Whether its methods say that zero is its minimum."""
        zero = np.zeros(self.expression.width)
        return not self.call_prox(zero, 1.0).any() if self.exact else bool(self.methods.dual_norm)

    def parts(self) -> Ints | None:
        return None if self.exact and self.separable_prox else super().parts()

    def call_prox(self, v: Floats, step: float) -> Floats:
        # The copy lets a prox work in place.
        z = np.asarray(self.methods.prox(v.copy(), step), dtype=np.float64)
        if z.shape != v.shape:
            raise ValueError(
                f"{self.expression.name}: its prox returned shape {z.shape} for a vector of shape "
                f"{v.shape}. It must return one value for each coefficient."
            )
        if not np.isfinite(z).all() and np.isfinite(v).all():
            raise ValueError(
                f"{self.expression.name}: its prox returned NaN or inf for finite input. It may "
                "divide by zero where an entry is 0."
            )
        return z

    def prox(self, w: Floats, step: Any) -> tuple[Floats, Floats]:
        whole, z = self.whole(w)[0], np.empty_like(w)
        for length in set(np.ravel(step).tolist()):
            moved = self.call_prox(whole, length * self.factor)
            np.copyto(z, moved if self.kept is None else moved[self.kept], where=step == length)
        return z, (w - z) / step

    def steps(self, typical: Floats, short: bool) -> Floats:
        """A prox takes one step. If it treats entries alone, it is called once for each size."""
        if not (self.exact and self.separable_prox) or typical.max() < ALIKE * typical.min():
            return super().steps(typical, short)
        sizes = np.floor(np.log(typical / typical.min()) / np.log(ALIKE))
        return typical.min() * ALIKE**sizes

    def curvature(self, w: Floats, step: Any) -> Curvature:
        z, _ = self.prox(w, step)
        nudge = 1e-6 * np.where(w == 0, np.abs(w).max() * 1e-6 or 1.0, w)
        if self.separable_prox:
            slope = (self.prox(w + nudge, step)[0] - z) / nudge
            return Curvature((_shortfall(slope) / step)[0])
        step = float(np.max(step))
        moving = np.flatnonzero(z[0])
        jacobian = np.empty((len(moving), len(moving)))
        for row, j in enumerate(moving):
            probe = w.copy()
            probe[0, j] += nudge[0, j] / 10
            jacobian[row] = (self.prox(probe, step)[0] - z)[0, moving] * 10 / nudge[0, j]
        slopes, vectors = np.linalg.eigh((jacobian + jacobian.T) / 2)
        basis = np.zeros((w.shape[1], len(moving)))
        basis[moving] = vectors
        return Curvature((z[0] == 0) / step, basis, _shortfall(slopes) / step)

    @cached_property
    def _traits(self) -> tuple[bool, bool]:
        """Whether the prox keeps zeros at zero, and whether it treats each entry alone.

        They choose how to solve, and prove nothing, so random probes are evidence enough.
        """
        if "traits" not in self.expression.notes:
            rng = np.random.default_rng(0)
            keeps = alone = True
            for size, step in ((1.0, 0.1), (10.0, 2.0), (1.0, 1e-3)):
                v = size * rng.standard_normal(self.expression.width)
                chosen = rng.permutation(len(v)) % 2 == 0
                whole, part = self.call_prox(v, step), self.call_prox(v * chosen, step)
                keeps &= not part[~chosen].any()
                alone &= np.allclose(part[chosen], whole[chosen], rtol=1e-12, atol=0)
            self.expression.notes["traits"] = (keeps, alone)
        return self.expression.notes["traits"]


def _shortfall(slopes: Floats) -> Floats:
    """1 - slopes, without the noise that differences leave on a slope of 1."""
    return np.where(slopes > 1 - 1e-8, 0.0, np.minimum(1 - slopes, 1.0))
