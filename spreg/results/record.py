"""What is kept of a verdict once the data are let go."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.certificate.report import Certificate, Kind, Violation
from spreg.data.sample import Sample
from spreg.functions.euclidean import Quadratic, Squares
from spreg.functions.l1_ball import L1Bound
from spreg.kkt import second_order
from spreg.kkt.assessment import Assessment
from spreg.kkt.violations import worst_violations
from spreg.problem.point import Point
from spreg.problem.problem import Layout, Problem
from spreg.store.pickling import storable
from spreg.terms.protocol import Penalty

# The rows of `Record.figures`.
OBJECTIVE, GAP, STATIONARITY, FEASIBILITY, COMPLEMENTARITY, SPREAD, INTERCEPT = range(7)
# Residuals under this share of the response's are rounding: the fit interpolates.
INTERPOLATING = 1e-10
FEW_COLUMNS = 100
# The most multiplications spent on asking whether a convex optimum is unique.
UNIQUENESS_WORK = 2e8


@storable
@dataclass(frozen=True, eq=False)
class Record:
    """Some judged points, one in each row, in the model's coordinates.

    Attributes:
        columns, b: The columns that are non-zero in any point, and their coefficients.
        scores: Each column's score, with the multipliers of linear terms; None if not kept.
        duals: For each piece: its term's position, the columns of its entries, its subgradient.
        strict: Whether each point is a strict minimum; None where that was not tested.
        tube: Each column's X'r/n where a constraint bounds it, else NaN; None if none does.
        row: The row of the layout's batched values that the first point belongs to.
        attempts: Each engine that was tried, with how it fared.
    """

    layout: Layout
    solver: str
    kind: Kind
    tol: float
    ok: bool
    figures: Floats
    columns: Ints
    b: Floats
    scores: Floats | None
    duals: tuple[tuple[int, Ints | slice, Floats], ...]
    strict: tuple[bool | None, ...]
    worst: tuple[Violation, ...] = ()
    tube: Floats | None = None
    row: int = 0
    attempts: tuple[tuple[str, str], ...] = ()

    def single(self, i: int) -> "Record":
        """One point, sharing no large array with the rest."""
        if len(self.b) == 1:
            return self
        rows = slice(i, i + 1)
        return replace(
            self,
            figures=self.figures[:, rows],
            b=self.b[rows].copy(),
            scores=None if self.scores is None else self.scores[rows].copy(),
            duals=tuple((owner, where, y[rows].copy()) for owner, where, y in self.duals),
            strict=self.strict[rows],
            row=i,
        )

    def full(self, width: int) -> Floats:
        """The first point's coefficients, zeros included."""
        b = np.zeros(width)
        b[self.columns] = self.b[0]
        return b

    def where(self, owner: int) -> Ints | slice:
        """The columns of the term at position `owner`, as an index."""
        columns = self.layout.columns[owner]
        return slice(None) if columns is None else columns

    def certificate(self, i: int = 0) -> Certificate:
        figures = self.figures[:, i].tolist()
        return Certificate(
            self.kind,
            figures[GAP] if self.kind == "gap" else None,
            figures[STATIONARITY],
            figures[FEASIBILITY],
            figures[COMPLEMENTARITY],
            self.tol,
            self.ok,
            self.strict[i] if self.kind == "stationary" else None,
            worst=self.worst,
        )


def kind_of(problem: Problem) -> Kind:
    return "stationary" if problem.concave else "gap"


def record(
    point: Point,
    assessment: Assessment,
    count: int,
    sample: Sample,
    solver: str = "",
    attempts: tuple[tuple[str, str], ...] = (),
    thorough: bool = True,
    keep_scores: bool = True,
) -> Record:
    """Keep the first `count` points, or the first alone if it is not certified (`count` 0).

    Args:
        thorough: Test for uniqueness even where nothing hints at a tie.
        keep_scores: Keep the scores and the duals that have a number for every column.
    """
    problem, verdict, scores = assessment.problem, assessment.verdict, assessment.products.scores
    ok, rows = count > 0, slice(max(count, 1))
    gap = assessment.stationarity if problem.concave else verdict.gap
    misfit = assessment.products.primal.misfit
    spread = misfit * (misfit > INTERPOLATING * problem.size)
    residuals = (assessment.stationarity, verdict.feasibility, verdict.complementarity)
    figures = np.array([verdict.objective, gap, *residuals, spread, point.intercept])[:, rows]
    used = point.coef[rows].any(axis=0)
    return Record(
        problem.layout,
        solver,
        kind_of(problem),
        verdict.tol,
        ok,
        figures,
        point.columns[used],
        point.coef[rows][:, used],
        (scores if len(scores) == rows.stop else scores[rows].copy()) if keep_scores else None,
        _duals(assessment, rows, sample, keep_scores),
        _strictness(point, assessment, count, thorough) if ok else (None,),
        () if ok else worst_violations(assessment, sample.coordinates.schema),
        _tube(assessment) if keep_scores else None,
        attempts=attempts,
    )


def _tube(assessment: Assessment) -> Floats | None:
    """Constraints on the scores are solved one value at a time, so there is one row."""
    problem, scores = assessment.problem, None
    for position, piece in problem.score_bounds.items():
        scores = np.full(problem.design.p, np.nan) if scores is None else scores
        scores[piece.map.where] = assessment.products.arguments[position][0]
    return scores


def _duals(assessment: Assessment, rows: slice, sample: Sample, in_full: bool) -> tuple[Any, ...]:
    """Unless `in_full`, those with a number for every column are cut down, or left out."""
    duals = []
    for position, piece in enumerate(assessment.products.pieces):
        if piece.owner is None or (piece.is_loss and sample.reduced):
            continue
        y = assessment.found.duals[position][rows]
        is_penalty = isinstance(assessment.problem.term_of(piece), Penalty)
        if is_penalty and not (in_full or piece.function.smooth):
            continue
        where: Ints | slice = slice(None)
        if piece.direct:
            where = assessment.live[piece.map.where]
            if not in_full and isinstance(piece.function, L1Bound) and y.size:
                # The ball's dual is the largest entry.
                largest = np.abs(y).argmax(axis=1)
                where, y = where[largest], y[:, largest]
        elif is_penalty:
            y = piece.map.adjoint(y)
        elif piece.map.per_column and not in_full:
            pressed, columns = np.flatnonzero(y[0]), piece.map.columns
            where, y = pressed if columns is None else columns[pressed], y[:, pressed]
        duals.append((piece.owner, where, y))
    return tuple(duals)


def _strictness(point: Point, found: Assessment, count: int, thorough: bool) -> tuple[Any, ...]:
    problem, b, live = found.problem, found.products.b, found.live
    if not (thorough or point.independent or problem.concave):
        return (None,) * count
    ridges = (q for q in problem.others.values() if q.direct and isinstance(q.function, Quadratic))
    if not (problem.concave or problem.intercepts) and any(
        q.map.columns is None and np.all(q.function.holds()) for q in ridges
    ):
        return (True,) * count
    tied = second_order.tied_columns(found)
    for position, piece in problem.others.items():
        if isinstance(piece.function, L1Bound) and piece.direct and piece.map.columns is None:
            # An active ball holds a zero as an ℓ1 penalty of its largest dual would.
            sizes = np.abs(found.found.duals[position])
            tied &= sizes >= (1 - second_order.LOOSE) * sizes.max(axis=1, keepdims=True, initial=0)
    if not problem.core_only and len(live) > FEW_COLUMNS:
        # Other terms hold columns at zero too: their curvature tells which of the likeliest.
        sizes = np.abs(found.products.scores[0]) * (b[0] == 0)
        tied &= sizes >= np.partition(sizes, -FEW_COLUMNS // 4)[-FEW_COLUMNS // 4]
    results: list[bool | None] = [True] * count
    suspect = tied[:count].any(axis=1) | np.full(count, not point.independent)
    if point.independent and problem.loss and isinstance(problem.loss.function, Squares):
        # All optima share their fitted values, so also their penalty, which is 0 only at zero.
        suspect &= b[:count].any(axis=1) | ~found.core.holds().all()
    if problem.levels is not None and not problem.concave:
        for i in np.flatnonzero(problem.with_ties_broken(point)[1][:count]).tolist():
            results[i] = suspect[i] = False
    checked = replace(point, multipliers=found.multipliers()) if suspect.any() else point
    for i in np.flatnonzero(suspect).tolist():
        moving = tied[i] | (b[i] != 0)
        for position, piece in problem.score_bounds.items():
            bounded = np.arange(problem.design.p)[piece.map.where]
            moving |= np.isin(live, bounded[checked.multipliers[position][i] != 0])
        work = problem.design.n * np.count_nonzero(moving) ** 2
        if not problem.concave and work > UNIQUENESS_WORK:
            results[i] = None
            continue
        scores = found.core_scores[i]
        pressed = np.abs(scores) > 1e-9 * found.gradient_sizes[i]
        sides = (np.sign(scores) * (tied[i] & pressed))[moving]
        one = checked.rows(slice(i, i + 1))
        results[i] = second_order.is_strict_minimum(problem.row(i), one, live[moving], sides)
    return tuple(results)
