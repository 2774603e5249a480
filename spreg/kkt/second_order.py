"""Curvature at a stationary point: is it a strict local minimum, and the only optimum?"""

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.kkt.assessment import Assessment
from spreg.problem.basis import Basis
from spreg.problem.explicit import Explicit, Link
from spreg.problem.hessian import Hessian, is_positive_definite
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.problem.scales import rescaled_at

# Beyond this many columns the test is not run.
MOST_COLUMNS = 3000
# A zero coefficient or an active constraint this close to letting go counts as free to move.
LOOSE = 1e-7


def tied_columns(assessment: Assessment) -> np.ndarray:
    """For each point, the live columns that are zero but on the edge of entering."""
    core, scores, zero = assessment.core, assessment.core_scores, assessment.products.b == 0
    if core.separable and not core.bounded:
        return (np.abs(scores) >= (1 - LOOSE) * core.l1) & zero
    held = core.holds() & (core.pressure(scores) < 1 - LOOSE)
    free = np.abs(scores) <= LOOSE * assessment.gradient_sizes
    return ~held & zero & (free | core.holds())


def is_strict_minimum(problem: Problem, point: Point, columns: Ints, sides: Floats) -> bool | None:
    """Whether the objective curves up in every direction that the kinks and constraints allow.

    For a convex problem this says that the optimum is unique; for a concave penalty, that the
    point is a strict local minimum. None means that the test cannot tell.

    Args:
        point: One stationary point, with its checked multipliers.
        columns: Those that might move: the non-zero ones, and any tied at zero.
        sides: For each of them, the one direction in which it may move; 0 for both.
    """
    if not len(columns):
        return True
    if len(columns) > MOST_COLUMNS:
        return None
    local = problem.restrict(columns)
    here = problem.narrow(point, columns, local)
    # Leaving out a convex term of unknown curvature can only make the test harder to pass.
    if local.loss is not None and not local.loss.function.exact:
        return None
    H, margin = _scaled_hessian(local, here)
    if is_positive_definite(H, margin):
        return True
    # A Hessian squares the columns' condition, so the unpenalised ones are made orthonormal.
    free = np.flatnonzero(local.free)
    if free.size and (basis := Basis.of(local, free, np.ones(local.design.n), always=False)):
        H, margin = _scaled_hessian(basis.problem(local), basis.forth(here))
        if is_positive_definite(H, margin):
            return True
    if not local.exact:
        return None
    if problem.concave or not sides.any():
        return False
    return not _has_flat_direction(H, np.append(sides, np.zeros(len(H) - len(sides))), margin)


def _scaled_hessian(problem: Problem, point: Point) -> tuple[Floats, float]:
    """The Hessian on the point's face in typical units, and what counts as no curvature."""
    stiffness = 1e6 if problem.concave else 1e2
    hessian, explicit = face_hessian(rescaled_at(problem, point), point, stiffness, loosen=LOOSE)
    H = hessian.dense() * np.outer(explicit.typical, explicit.typical) / explicit.objective_scale
    return H, 1e-14 * stiffness * max(10, len(H) / 10)


def _has_flat_direction(H: Floats, sides: Floats, margin: float) -> bool:
    """Whether H has a null vector that moves each entry only to its side (0: to either)."""
    from scipy.optimize import LinearConstraint, milp

    tied = sides != 0
    if not is_positive_definite(H[~tied][:, ~tied], margin):
        return True
    values, vectors = np.linalg.eigh(H)
    moves = sides[tied, None] * vectors[tied][:, values <= max(2 * margin, values[0])]
    moves[np.abs(moves) < 1e-7] = 0.0
    # Given a dense matrix, SciPy sets a warning filter, which is not safe in threads.
    limits = LinearConstraint(sparse.csc_array(moves), 0, 1)
    found = milp(-moves.sum(axis=0), constraints=limits, bounds=(-1e6, 1e6))
    return bool(found.success and -found.fun > 0.5)


def face_hessian(
    problem: Problem, point: Point, stiffness: float, loosen: float = 0.0
) -> tuple[Hessian, Explicit]:
    """The Hessian at a point of a small problem, with active kinks as springs of `stiffness`."""
    explicit = Explicit(problem.linearised(point.coef))
    x = explicit.vector(point)
    hessian = Hessian(np.zeros(len(x)))
    for link, y in zip(explicit.links, explicit.multipliers(x, point), strict=True):
        if link.function.smooth:
            link.add_curvature(hessian, link.at(x), None)
        elif link.function.exact:
            step = explicit.step(link) / stiffness
            link.add_curvature(
                hessian, link.at(x) + step * _loosened(y, link, explicit, loosen), step
            )
    for penalty in problem.concave:
        hessian.add_direct(penalty.curvature(point.coef), slice(explicit.width))
    return hessian, explicit


def _loosened(y: Floats, link: Link, explicit: Explicit, loosen: float) -> Floats:
    """y pushed past a kink that barely holds it, and off a constraint that it barely presses."""
    typical = explicit.objective_scale / link.typical
    return y * (1 + 2 * loosen) - 1e-2 * loosen * np.sign(y) * typical * (
        np.abs(y) < loosen * typical
    )
