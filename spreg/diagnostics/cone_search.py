"""Searches of the cone ‖d_N‖₁ ≤ c·‖d_S‖₁ for directions that the design nearly annihilates.

Upper bounds are values at vectors of the cone, and lower bounds come from duality, so neither
rests on a solver having converged.
"""

import itertools
import math
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from spreg.arrays import Floats, Ints
from spreg.diagnostics.design import Design
from spreg.diagnostics.figures import EXACT

# Columns outside the support that one sign pattern may hold; past it the result is a bracket.
MAX_WORKING_SET = 600
MAX_ROUNDS = 60
# Sign patterns tried when there are too many to try them all.
SAMPLED_PATTERNS = 3
DESCENT_STEPS = 200


class Cone:
    """The cone of one support on one design."""

    def __init__(self, design: Design, support: Ints, c: float) -> None:
        design = design.condensed()
        self.design, self.support, self.c = design, support, c
        self.rest = np.setdiff1d(np.arange(design.p), support)
        self.inside = design.columns(support)
        # The eigenpairs of G_SS, ascending. An SVD keeps them when the columns' units differ.
        _, singular, rows = np.linalg.svd(self.inside, full_matrices=support.size > design.n)
        self.values = np.pad(singular**2, (0, support.size - singular.size))[::-1]
        self.vectors = rows[::-1].T
        # d'Gd below this, for ‖d_S‖ = 1, is rounding error.
        self.zero = float(max(1e-15 * design.norms[support].min() ** 2, 1e-30 * self.values[-1]))

    def embed(self, on_support: Floats) -> Floats:
        direction = np.zeros(self.design.p)
        direction[self.support] = on_support
        return direction

    def length(self, direction: Floats) -> float:
        """d'Gd."""
        return float(np.sum(self.design.times(direction) ** 2))

    @cached_property
    def quick_lower_bounds(self) -> tuple[float, float]:
        """Lower bounds on kS² and on phi² that need no search.

        Both project Zd on the span of the support, where it is Z_S(d_S + Θd_N) with
        Θ = G_SS⁻¹G_SN, and bound the part due to d_N by its worst single column.
        """
        least, k = float(self.values[0]), self.support.size
        if least <= self.zero:
            return 0.0, 0.0
        cross = np.vstack([rows for _, rows in self.design.gram_rows(self.support)])[:, self.rest]
        theta = self.vectors / self.values @ self.vectors.T @ cross
        shadow = math.sqrt(np.einsum("ij,ij->j", theta, cross).max(initial=0))
        on_support = max(math.sqrt(least) - self.c * math.sqrt(k) * shadow, 0) ** 2
        on_support = max(on_support, self.smallest_eigenvalue)
        leak = self.c * np.abs(theta).sum(axis=0).max(initial=0)
        return on_support, max(on_support, least * max(1 - leak, 0) ** 2)

    @property
    def smallest_eigenvalue(self) -> float:
        """A lower bound on the least eigenvalue of G."""
        return self.design.spectrum[0] if self.design.p <= self.design.max_rank else 0.0

    def compatibility(self, exhaustive: bool) -> tuple[float, float, Floats]:
        """Lower and upper bounds on phi², and the direction that attains the upper one."""
        k = self.support.size
        weakest = self.vectors[:, 0]
        best = self.embed(weakest / np.abs(weakest).sum())
        quick, upper, lower = self.quick_lower_bounds[1] / k, self.length(best), math.inf
        first = np.where(weakest < 0, -1.0, 1.0)
        # d and −d are equally good, so the first sign stays as it is.
        flips = itertools.product([1, -1], repeat=k - 1)
        exhaustive = exhaustive or 2 ** (k - 1) <= SAMPLED_PATTERNS
        signs = first
        for flip in flips if exhaustive else itertools.islice(flips, SAMPLED_PATTERNS):
            if upper <= max(self.zero / k, quick * (1 + EXACT / 2)):
                return k * quick, k * upper, best
            signs = first * (1, *flip) if exhaustive else signs
            bound, direction = self._solve_pattern(signs, upper)
            lower, value = min(lower, bound), self.length(direction)
            if value < upper:
                best, upper = direction, value
            # Turning the signs of unused columns keeps this direction available.
            signs = np.where(direction[self.support] == 0, -signs, signs)
        return k * (max(lower, quick) if exhaustive else quick), k * upper, best

    def _solve_pattern(self, signs: Floats, enough: float) -> tuple[float, Floats]:
        """Minimise d'Gd with ‖d_S‖₁ = 1 and these signs on S, by generating columns of N.

        Returns a lower bound and a feasible d. It stops once the bound reaches `enough`.
        """
        working, sides, lower = np.empty(0, dtype=np.intp), np.empty(0), 0.0
        for _ in range(MAX_ROUNDS):
            block = np.hstack([self.inside * signs, self.design.columns(working) * sides])
            inner, outer = np.split(self._nearest(block), [signs.size])
            direction = self.embed(signs * inner)
            np.add.at(direction, working, sides * outer)
            image = block @ np.concatenate([inner, outer])
            value = float(image @ image)
            if value <= self.zero / signs.size:
                break
            score = self.design.score(image)
            outside = np.abs(score[self.rest])
            # Every feasible d has image'Zd ≥ reach, hence ‖Zd‖ ≥ reach/‖image‖.
            reach = (signs * score[self.support]).min() - self.c * outside.max(initial=0)
            lower = max(lower, max(reach, 0) ** 2 / value)
            used = outer > 0
            price = (-sides * score[working]).max(initial=0)
            room = min(max(16, used.sum()), MAX_WORKING_SET - used.sum())
            wanted = np.flatnonzero(outside > price)
            new = self.rest[wanted[np.argsort(-outside[wanted])[:room]]]
            if lower >= min(enough, value) * (1 - EXACT / 10) or not new.size:
                break
            working = np.concatenate([working[used], new])
            sides = np.concatenate([sides[used], -np.sign(score[new])])
        return lower, direction

    def _nearest(self, block: Floats) -> Floats:
        """x ≥ 0 with the least ‖block·x‖, whose first k entries sum to 1 and the rest to ≤ c.

        This is one non-negative least-squares problem. The budget is a heavily weighted row with
        a slack variable. All else is homogeneous, so an ordinary row can set the scale.
        """
        k, width = self.support.size, block.shape[1]
        if len(block) > width:
            block = np.asarray(np.linalg.qr(block, mode="r"))
        system = np.zeros((len(block) + 2, width + 1))
        system[0, :k], system[0, k:] = -self.c, 1
        system[0] *= 1e5 / max(self.c, 1)
        system[1, :k] = 1
        system[2:, :-1] = block / np.linalg.norm(block[:, :k], axis=0).min()
        x = nnls(system, np.eye(1, len(system), 1)[0], maxiter=30 * (width + 1))[0][:-1]
        x /= x[:k].sum()
        if x[k:].sum() > self.c:
            x[k:] *= self.c / x[k:].sum()
        return x

    def project(self, x: Floats) -> Floats:
        """The nearest vector of the cone: shrink N by some t, and grow S by c·t."""
        inner, outer = x[self.support], x[self.rest]
        sizes = np.sort(np.abs(outer))[::-1]
        surplus = np.cumsum(sizes) - self.c * np.abs(inner).sum()
        t = (surplus / (np.arange(1, sizes.size + 1) + self.c**2 * inner.size)).max(initial=0)
        nearest = self.embed(inner + np.copysign(self.c * t, inner))
        nearest[self.rest] = outer - np.clip(outer, -t, t)
        return nearest

    def descend(self, start: Floats, counted: Floats) -> float:
        """The least d'Gd/‖counted·d‖² met by projected gradient descent from `start`."""

        def evaluate(x: Floats) -> tuple[Floats, Floats, float]:
            d = self.project(x)
            d /= np.linalg.norm(counted * d)
            image = self.design.times(d)
            return d, image, float(image @ image)

        d, image, value = evaluate(start)
        step = first_step = 1 / self.design.norms.max() ** 2
        gradient = self.design.score(image) - value * counted * d
        for _ in range(DESCENT_STEPS):
            trial, image, lower = evaluate(d - step * gradient)
            if lower < value:
                d, value, step = trial, lower, 1.5 * step
                gradient = self.design.score(image) - value * counted * d
            elif (step := step / 3) < 1e-8 * first_step:
                break
        return value
