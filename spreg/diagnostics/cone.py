"""Constants of the design on the cone ‖d_N‖₁ ≤ c·‖d_S‖₁, where estimation errors lie."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from spreg.arrays import Floats, Ints
from spreg.data.schema import Schema
from spreg.diagnostics.cone_search import Cone
from spreg.diagnostics.design import Design, Options, prepare
from spreg.diagnostics.figures import Figure, Inequality
from spreg.scalars import count, number, vector
from spreg.store.pickling import storable

# The exact compatibility constant takes 2^(k − 1) quadratic programmes.
EXACT_UP_TO = 10
EXACT_LIMIT = 20


@storable
@dataclass(frozen=True)
class RestrictedEigenvalues:
    """Minima over the cone, with full ≤ on_support ≤ compatibility.

    Attributes:
        on_support: kS², the least d'Gd/‖d_S‖².
        full: kF², the least d'Gd/‖d‖². It is also the modulus of restricted strong convexity.
        compatibility: phi², the least k·d'Gd/‖d_S‖₁².
    """

    on_support: Figure
    full: Figure
    compatibility: Figure


def in_cone(direction: ArrayLike, support: Any, c: float = 3.0) -> Inequality:
    """Whether ‖d_N‖₁ ≤ c·‖d_S‖₁.

    Args:
        direction: d, usually the estimate minus the truth.
        support: Positions or a mask; for a Series, also its labels.
        c: 3 for the Lasso, 1 for the Dantzig selector.
    """
    sizes = np.abs(vector("direction", direction))
    labels = direction.keys() if hasattr(direction, "keys") else None
    support = Schema(sizes.size, labels).positions(support, "support")
    inside, outside = sizes[support].sum(), np.delete(sizes, support).sum()
    return Inequality("cone condition", float(outside), number("c", c) * float(inside))


def compatibility(
    X: Any, support: Any, c: float = 3.0, exact_up_to: int = EXACT_UP_TO, **options: Unpack[Options]
) -> Figure:
    """The compatibility constant phi² = min k·d'Gd/‖d_S‖₁² over the cone.

    Args:
        X: The design.
        support: The columns of S, by name, position or mask.
        c: The width of the cone: 3 for the Lasso, 1 for the Dantzig selector.
        exact_up_to: The largest k, at most 20, for which all 2^(k − 1) sign patterns are solved.
            A larger support gets a bracket from three of them.
        **options: See `prepare`.
    """
    design = prepare(X, **options)
    return compatibility_at(design, design.schema.positions(support, "support"), c, exact_up_to)


def restricted_eigenvalues(
    X: Any, support: Any, c: float = 3.0, exact_up_to: int = EXACT_UP_TO, **options: Unpack[Options]
) -> RestrictedEigenvalues:
    """Brackets on both restricted eigenvalues. The arguments are those of `compatibility`.

    The lower ends are proved, from the compatibility constant and the eigenvalues of G. The upper
    ends are values found by a local search of the cone, and guarantee nothing about a fit.
    """
    design = prepare(X, **options)
    return eigenvalues_at(design, design.schema.positions(support, "support"), c, exact_up_to)


def compatibility_at(design: Design, support: Ints, c: float, exact_up_to: int) -> Figure:
    return _compatibility(design, support, c, exact_up_to)[0]


def eigenvalues_at(
    design: Design, support: Ints, c: float, exact_up_to: int, search: bool = True
) -> RestrictedEigenvalues:
    """Without `search` the upper ends are looser, and the lower ends are the same."""
    phi, cone, direction = _compatibility(design, support, c, exact_up_to)
    k, least = support.size, float(cone.values[0])
    # On the cone, ‖d‖² ≤ ‖d_S‖² + c²‖d_S‖₁², and ‖d_S‖² ≤ ‖d_S‖₁² ≤ k‖d_S‖².
    spill = c**2 if cone.rest.size else 0
    low = max(cone.quick_lower_bounds[0], phi.lower / k)
    low_full = max(cone.smallest_eigenvalue, phi.lower / (k + k * spill), low / (1 + k * spill))
    high = high_full = min(phi.upper, least)
    if search and high > cone.zero:
        # The nudge leaves saddle points, such as a direction that ignores two duplicate columns.
        nudge = np.random.default_rng(0).normal(scale=0.1 / np.sqrt(design.p), size=design.p)
        starts = [direction, cone.embed(cone.vectors[:, 0]) + nudge]
        high = _descend(cone, starts, cone.embed(np.ones(k)), low, high)
        high_full = _descend(cone, starts, np.ones(design.p), low_full, high)
    return RestrictedEigenvalues(
        Figure.between("restricted eigenvalue kS²", low, high, cone.zero),
        Figure.between("restricted eigenvalue kF²", low_full, high_full, cone.zero),
        phi,
    )


def _compatibility(
    design: Design, support: Ints, c: float, exact_up_to: int
) -> tuple[Figure, Cone, Floats]:
    exhaustive = support.size <= count("exact_up_to", exact_up_to, 0, EXACT_LIMIT)
    cone = Cone(design, support, number("c", c))
    lower, upper, direction = cone.compatibility(exhaustive)
    return Figure.between("compatibility phi²", lower, upper, cone.zero), cone, direction


def _descend(cone: Cone, starts: list[Floats], counted: Floats, low: float, high: float) -> float:
    if Figure.between("", low, high).kind == "exact":
        return high
    return min(high, *(cone.descend(start, counted) for start in starts))
