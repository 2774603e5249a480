"""Where a point fails, by the names of its columns, groups and constraints."""

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.certificate.report import Violation
from spreg.data.schema import Schema
from spreg.kkt.assessment import Assessment
from spreg.tolerances import FEASIBLE, ROUNDING

MOST_NAMED = 10


def worst_violations(assessment: Assessment, schema: Schema) -> tuple[Violation, ...]:
    """The columns, groups and constraints that fail at the first point, worst first."""
    problem, tol, live = assessment.problem, assessment.verdict.tol, assessment.live
    found = [
        Violation(_label(assessment, schema, position, i), "constraint", float(broken[0, i]))
        for position, broken in assessment.verdict.violations.items()
        for i in _largest(broken[0], FEASIBLE)
    ]
    # A failing gap can come from residuals that are each under the tolerance.
    residuals = assessment.residuals[0]
    least = tol if found else np.clip(residuals.max(initial=0.0) / 2, ROUNDING, tol)
    for i in _largest(residuals, least):
        found.append(Violation(schema.names[live[i]], "column", float(residuals[i])))
    groups = problem.core_at_zero.groups
    if groups is not None and groups.names:
        every = np.zeros(schema.width)
        every[live] = residuals
        sizes = groups.norms(every)
        found += [
            Violation(groups.names[g], "group", float(sizes[g])) for g in _largest(sizes, least)
        ]
    size = float(assessment.intercept_residual[0])
    found += [Violation("(intercept)", "column", size)] * (size > tol)
    return tuple(sorted(found, key=lambda violation: -violation.size))


def _label(assessment: Assessment, schema: Schema, position: int, entry: int) -> str:
    problem = assessment.problem
    layout, piece = problem.layout, problem.pieces[position]
    if piece.owner is None:
        j, b = int(assessment.live[entry]), assessment.products.b[0, entry]
        broken = (o for o, s in layout.shares if not s.flat(s.lower)[j] <= b <= s.flat(s.upper)[j])
        return f"{layout.terms[next(broken)].name}: {schema.names[j]}"
    name = problem.term_of(piece).name
    if piece.map.per_column and piece.function.separable:
        return f"{name}: {schema.names[np.arange(schema.width)[piece.map.where][entry]]}"
    return name if assessment.verdict.violations[position].shape[1] == 1 else f"{name}: row {entry}"


def _largest(sizes: Floats, least: float) -> Ints:
    over = np.flatnonzero(sizes > least)
    return over[np.argsort(-sizes[over])[:MOST_NAMED]]
