"""Detecting data for which a likelihood has no maximum, such as classes that a plane separates."""

import numpy as np
from scipy import sparse

from spreg.arrays import Floats
from spreg.data.sample import Sample
from spreg.errors import UnboundedError
from spreg.problem.problem import Problem

# No fit runs off to infinity without some eta this far from the baseline.
SUSPICIOUS = 10.0


def refuse_separation(problem: Problem, sample: Sample, fitted: Floats | None) -> None:
    """Raise if coefficients that no term holds can lower the loss for ever.

    Args:
        fitted: The best fit found, which saves the test when it is tame; None to test anyway.
    """
    if problem.loss is None or problem.layout.terms[0].spherical:
        return
    loss = problem.layout.terms[0]
    escape = loss.escape(sample.y)
    if escape is None or not escape.any():
        return
    if fitted is not None and np.abs(fitted / problem.design.root).max() < SUSPICIOUS:
        return
    core = problem.core_at_zero
    free = ~core.holds()
    for piece in problem.pieces[1:]:
        if piece.direct:
            free[piece.where] &= np.logical_not(piece.function.holds())
    columns = np.flatnonzero(free)
    if columns.size and _can_escape(problem, columns, escape):
        from spreg.data.checks import listing

        names = listing([sample.coordinates.schema.names[j] for j in columns])
        raise UnboundedError(
            f"The data are separable: among the unpenalised columns ({names}), some combination "
            f"predicts some rows perfectly, so {loss.name} has no finite optimum. Penalise those "
            "columns, for instance with a small Ridge."
        )


def _can_escape(problem: Problem, columns: np.ndarray, escape: Floats) -> bool:
    """Whether some direction moves each eta only the way that its loss falls."""
    from scipy.optimize import LinearConstraint, milp

    design, core = problem.design, problem.core
    units = design.units[columns]
    moves = (design.dense(columns) / design.root / units[:, None]).T
    lower = np.where(np.isfinite(core.flat(core.lower)[columns]), 0.0, -1.0)
    upper = np.where(np.isfinite(core.flat(core.upper)[columns]), 0.0, 1.0)
    spare = int(problem.free_intercept)
    moves = np.hstack([moves, np.ones((design.n, spare))])
    limits = [
        LinearConstraint(moves, np.where(escape < 0, -np.inf, 0), np.where(escape > 0, np.inf, 0))
    ]
    for piece in problem.pieces:
        if piece.space == "operator":
            rows = sparse.csr_array(piece.operator[:, columns]) * (1 / units)
            rows.resize((rows.shape[0], len(columns) + spare))
            one_sided = piece.function.is_constraint and np.all(np.isinf(piece.function.lower))  # type: ignore[attr-defined]
            limits.append(LinearConstraint(rows, -np.inf if one_sided else 0, 0))
    bounds = (np.append(lower, [-np.inf] * spare), np.append(upper, [np.inf] * spare))
    found = milp(-(escape @ moves), constraints=limits, bounds=bounds)
    return bool(found.success and -found.fun > 1e-6)
