"""Detecting data for which a likelihood has no maximum, such as classes that a plane separates."""

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Mask, Matrix
from spreg.data.checks import listing
from spreg.data.sample import Sample
from spreg.errors import UnboundedError
from spreg.functions.base import Function
from spreg.functions.blocks import Blocks
from spreg.functions.opaque import Opaque
from spreg.functions.rows import SmoothRows
from spreg.problem.hessian import is_positive_definite
from spreg.problem.maps import placed
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.tolerances import FEASIBLE, ROUNDING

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
        if piece.direct and _linear_limits(piece.function) is None:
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
    escape, function = problem.layout.terms[0].escape(sample.y), problem.loss.function
    if escape is None and not problem.residual_based:
        written = function.definition if isinstance(function, SmoothRows) else function
        if isinstance(written, Opaque) and written.entrywise is not None:
            escape = written.entrywise.escape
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
    """Whether some direction moves each eta only the way that its loss falls, and one at all.

    The linear programme is that of Konis (2007). Its answer counts only if it passes the same
    inequalities here, to rounding.
    """
    from scipy.optimize import LinearConstraint, milp

    moves, sides = _recession_cone(problem, columns, escape)
    gains = np.append(escape != 0, np.zeros(len(sides) - len(escape)))
    # Neither the length of a row nor the basis of the columns matters, so both are made even.
    basis, sizes, _ = np.linalg.svd(_unit_rows(moves), full_matrices=False)
    basis = basis[:, sizes > ROUNDING * sizes[0]] * moves.any(axis=1, keepdims=True)
    rows = _unit_rows(basis) * np.where(sides < 0, -1.0, 1.0)[:, None]
    if not rows.size:
        return False
    limits = LinearConstraint(sparse.csc_array(rows), 0, np.abs(sides))
    found = milp(-(gains @ rows), constraints=limits, bounds=(-np.inf, np.inf))
    if found.x is None:
        return False
    change = rows @ found.x
    wrong_way = np.where(sides == 0, np.abs(change), -change).max()
    noise = max(FEASIBLE, ROUNDING * sizes[0] / sizes[basis.shape[1] - 1])
    # A direction can be lengthened, so the optimum is 0 or else at least 1.
    return bool(gains @ change > 0.5 and wrong_way <= noise * np.linalg.norm(found.x))


def _recession_cone(problem: Problem, columns: Ints, escape: Floats) -> tuple[Floats, Floats]:
    """Each eta and each limit as a row, with the one side to which it may move; 0 for neither."""
    design, core = problem.design, problem.core
    X = (design.dense(columns) / design.root).T
    # Medians set the centre and the units, so that one far row does not flatten the others.
    centre = np.quantile(X, 0.5, axis=0, method="lower") * problem.intercepts
    X = np.where(np.abs(X - centre) > ROUNDING * np.abs(centre), X - centre, 0.0)
    units = np.array([np.median(np.abs(x[x != 0])) if x.any() else 1.0 for x in X.T])
    limits = [
        (np.eye(len(columns)), core.flat(core.lower)[columns], core.flat(core.upper)[columns])
    ]
    for position, operator in problem.matrices.items():
        f = problem.pieces[position].function
        matrix = sparse.csr_array(operator.matrix[:, columns]).toarray()
        if isinstance(f, Blocks) and f.is_constraint:
            limits.append((matrix, f.flat(f.lower), f.flat(f.upper)))
        else:
            limits.append((matrix, np.zeros(len(matrix)), np.zeros(len(matrix))))
    for piece in problem.others.values():
        if piece.direct and (linear := _linear_limits(piece.function)) is not None:
            whole = sparse.csr_array(placed(linear[0], piece.map.columns, design.p))
            limits.append((whole[:, columns].toarray(), linear[1], np.zeros(len(linear[1]))))
    matrix, lower, upper = (np.concatenate(parts) for parts in zip(*limits, strict=True))
    binding = np.isfinite(lower) | np.isfinite(upper)
    moves = np.vstack([X, matrix[binding]]) / units
    if problem.intercepts:
        moves = np.column_stack([moves, np.arange(len(moves)) < design.n])
    return moves, np.append(escape, (1.0 * np.isinf(upper) - np.isinf(lower))[binding])


def _linear_limits(function: Function) -> tuple[Matrix, Floats] | None:
    """If a user's constraint is linear, the A and `lower` with lower <= A d <= 0 along its rays."""
    if not (isinstance(function, Opaque) and function.is_constraint and function.polyhedral):
        return None
    from spreg.functions.cones import ZERO

    program = function.program
    if len(program.q) > program.width:
        return None
    return program.A, np.where(program.kinds == ZERO, 0.0, -np.inf)


def _unit_rows(matrix: Floats) -> Floats:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix / np.where(lengths > 0, lengths, 1.0)
