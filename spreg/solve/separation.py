"""Detecting data for which a likelihood has no maximum, such as classes that a plane separates."""

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Mask
from spreg.data.checks import listing
from spreg.data.sample import Sample
from spreg.errors import UnboundedError
from spreg.functions.blocks import Blocks
from spreg.problem.hessian import is_positive_definite
from spreg.problem.point import Point
from spreg.problem.problem import Problem

# No fit runs off to infinity without some eta this far from the baseline.
SUSPICIOUS = 10.0


def refuse_separation(
    problem: Problem, sample: Sample, point: Point, row: int = 0, fitted: Floats | None = None
) -> None:
    """Raise if coefficients that no term holds can lower the loss for ever.

    Args:
        point, row: Where concave penalties are examined: once level, they hold nothing.
        fitted: The fitted values there, if it is a stationary point. They mostly save the test.
    """
    escape = escapes(problem, sample)
    if escape is None:
        return
    tame = None if fitted is None else np.abs(fitted / problem.design.root) < SUSPICIOUS
    if tame is not None and tame.all():
        return
    problem = problem.row(row).linearised(point.rows(slice(row, row + 1)).dense(problem.design.p))
    free = ~problem.core.holds()
    for piece in problem.others.values():
        if piece.direct:
            free[piece.map.where] &= np.logical_not(piece.function.holds())
    columns = np.flatnonzero(free)
    if not columns.size or (tame is not None and _are_pinned(problem, columns, tame)):
        return
    if _can_escape(problem, columns, escape):
        raise _error(problem, sample, columns)


def escapes(problem: Problem, sample: Sample) -> Floats | None:
    """The way in which each row's eta can lower the loss for ever, or None if none can."""
    if problem.loss is None or problem.layout.terms[0].spherical:
        return None
    escape = problem.layout.terms[0].escape(sample.y)
    return escape if escape is not None and escape.any() else None


def _error(problem: Problem, sample: Sample, columns: Ints) -> UnboundedError:
    terms = problem.layout.terms
    level = [owner for owner, f in problem.layout.concave if f.at_zero().holds()[columns].any()]
    which, remedy = "the unpenalised columns", "Penalise those columns, for instance with"
    if level:
        which = f"the columns that {terms[level[0]].name} no longer shrinks"
        remedy = "Use a stronger penalty, or add"
    names = listing([sample.coordinates.schema.names[j] for j in columns])
    return UnboundedError(
        f"The data are separable: among {which} ({names}), some combination predicts some rows "
        f"perfectly, so {terms[0].name} has no finite optimum. {remedy} a small Ridge."
    )


def _are_pinned(problem: Problem, columns: Ints, tame: Mask) -> bool:
    """Whether every direction moves a tame row, which no escape from a stationary point does."""
    design = problem.design
    moves = design.dense(columns) / design.units[columns, None]
    moves = np.vstack([moves, *[design.root] * problem.intercepts])[:, tame]
    return is_positive_definite(moves @ moves.T, 1e-8)


def _can_escape(problem: Problem, columns: Ints, escape: Floats) -> bool:
    """Whether some direction moves each eta only the way that its loss falls."""
    from scipy.optimize import LinearConstraint, milp

    design, core = problem.design, problem.core
    units = design.units[columns]
    moves = (design.dense(columns) / design.root / units[:, None]).T
    lower = np.where(np.isfinite(core.flat(core.lower)[columns]), 0.0, -1.0)
    upper = np.where(np.isfinite(core.flat(core.upper)[columns]), 0.0, 1.0)
    spare = int(problem.intercepts)
    moves = np.hstack([moves, np.ones((design.n, spare))])
    limits = [
        LinearConstraint(moves, np.where(escape < 0, -np.inf, 0), np.where(escape > 0, np.inf, 0))
    ]
    for piece in problem.operators.values():
        if True:
            rows = sparse.csr_array(piece.map.matrix[:, columns]) * (1 / units)
            rows.resize((rows.shape[0], len(columns) + spare))
            f = piece.function
            one_sided = isinstance(f, Blocks) and f.is_constraint and np.all(np.isinf(f.lower))
            limits.append(LinearConstraint(rows, -np.inf if one_sided else 0, 0))
    bounds = (np.append(lower, [-np.inf] * spare), np.append(upper, [np.inf] * spare))
    found = milp(-(escape @ moves), constraints=limits, bounds=bounds)
    return bool(found.success and -found.fun > 1e-6)
