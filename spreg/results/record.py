"""What is kept of a verdict once the data are let go."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.certificate import second_order
from spreg.certificate.judge import Kind, Verdict
from spreg.certificate.report import Certificate, Violation, worst_violations
from spreg.data.sample import Sample
from spreg.functions.budget import Budget
from spreg.functions.euclidean import Squares
from spreg.problem.point import Point
from spreg.problem.problem import Layout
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
        pull: Each column's score, with the multipliers of linear terms; None if not kept.
        duals: For each piece: its term's position, the columns of its entries, its subgradient.
        strict: Whether each point is a strict minimum; None where that was not tested.
        tube: Each column's X'r/n where a constraint bounds it, else NaN; None if none does.
        row: The row of the layout's batched values that the first point belongs to.
    """

    layout: Layout
    solver: str
    kind: Kind
    tol: float
    ok: bool
    figures: Floats
    columns: Ints
    b: Floats
    pull: Floats | None
    duals: tuple[tuple[int, Ints | slice, Floats], ...]
    strict: tuple[bool | None, ...]
    worst: tuple[Violation, ...] = ()
    tube: Floats | None = None
    row: int = 0

    def single(self, i: int) -> "Record":
        """One point, sharing no large array with the rest."""
        if len(self.b) == 1:
            return self
        rows = slice(i, i + 1)
        return replace(
            self,
            figures=self.figures[:, rows],
            b=self.b[rows].copy(),
            pull=None if self.pull is None else self.pull[rows].copy(),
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


def record(
    point: Point,
    verdict: Verdict,
    count: int,
    solver: str,
    sample: Sample,
    thorough: bool = True,
    keep_pull: bool = True,
) -> Record:
    """Keep the first `count` points, or the first alone if it is not certified (`count` 0).

    Args:
        thorough: Test for uniqueness even where nothing hints at a tie.
        keep_pull: Keep the scores and the duals that have a number for every column.
    """
    balance, ok, rows = verdict.balance, count > 0, slice(max(count, 1))
    problem = balance.problem
    gap = verdict.stationarity if verdict.gap is None else verdict.gap
    spread = verdict.spread * (verdict.spread > INTERPOLATING * problem.size)
    residuals = (verdict.stationarity, verdict.feasibility, verdict.complementarity)
    figures = np.array([verdict.objective, gap, *residuals, spread, point.intercept])[:, rows]
    used = point.coef[rows].any(axis=0)
    pull = balance.pull if len(balance.pull) == rows.stop else balance.pull[rows].copy()
    return Record(
        problem.layout,
        solver,
        verdict.kind,
        verdict.tol,
        ok,
        figures,
        point.columns[used],
        point.coef[rows][:, used],
        pull if keep_pull else None,
        _duals(verdict, rows, sample, keep_pull),
        _strictness(point, verdict, count, thorough) if ok else (None,),
        () if ok else worst_violations(verdict, problem.layout, sample.coordinates.schema),
        _tube(verdict) if keep_pull else None,
    )


def _tube(verdict: Verdict) -> Floats | None:
    """Constraints on the scores are solved one value at a time, so there is one row."""
    scores = None
    for plane in verdict.balance.planes:
        if plane.piece.space == "scores":
            scores = np.full(verdict.balance.pull.shape[1], np.nan) if scores is None else scores
            scores[plane.piece.where] = plane.v[0]
    return scores


def _duals(verdict: Verdict, rows: slice, sample: Sample, in_full: bool) -> tuple[Any, ...]:
    """Unless `in_full`, those with a number for every column are cut down, or left out."""
    balance, duals = verdict.balance, []
    for plane in balance.planes:
        piece, y = plane.piece, plane.y[rows]
        if plane.position is None or (piece.space == "fitted" and sample.reduced):
            continue
        is_penalty = isinstance(balance.problem.layout.terms[piece.owner], Penalty)
        if is_penalty and not (in_full or piece.function.smooth):
            continue
        where: Ints | slice = slice(None)
        if piece.direct:
            where = balance.live[piece.where]
            if not in_full and isinstance(piece.function, Budget) and y.size:
                # The ball's dual is the largest entry.
                largest = np.abs(y).argmax(axis=1)
                where, y = where[largest], y[:, largest]
        elif piece.space == "operator" and is_penalty:
            y = y @ piece.operator
        elif piece.space == "scores" and not in_full:
            pressed = np.flatnonzero(y[0])
            where, y = pressed if piece.columns is None else piece.columns[pressed], y[:, pressed]
        duals.append((piece.owner, where, y))
    return tuple(duals)


def _strictness(point: Point, verdict: Verdict, count: int, thorough: bool) -> tuple[Any, ...]:
    balance = verdict.balance
    problem = balance.problem
    if not (thorough or point.independent or problem.concave):
        return (None,) * count
    tied = second_order.tied_columns(verdict)
    if not problem.core_only and len(balance.live) > FEW_COLUMNS:
        # Other terms hold columns at zero too: their curvature tells which of the likeliest.
        sizes = np.abs(balance.pull[0]) * (balance.b[0] == 0)
        tied &= sizes >= np.partition(sizes, -FEW_COLUMNS // 4)[-FEW_COLUMNS // 4]
    results: list[bool | None] = [True] * count
    suspect = tied[:count].any(axis=1) if point.independent else np.ones(count, bool)
    if point.independent and isinstance(problem.pieces[0].function, Squares):
        # All optima share their fitted values, so also their penalty, which is 0 only at zero.
        suspect &= balance.b[:count].any(axis=1) | ~balance.core.holds().all()
    checked = replace(point, multipliers=verdict.multipliers()) if suspect.any() else point
    for i in np.flatnonzero(suspect).tolist():
        moving = tied[i] | (balance.b[i] != 0)
        for position, y in checked.multipliers.items():
            if (piece := problem.pieces[position]).space == "scores":
                bounded = np.arange(problem.design.p)[piece.where]
                moving |= np.isin(balance.live, bounded[y[i] != 0])
        work = problem.design.n * np.count_nonzero(moving) ** 2
        if not problem.concave and work > UNIQUENESS_WORK:
            results[i] = None
            continue
        one = checked.rows(slice(i, i + 1))
        pressed = np.abs(balance.core_pull[i]) > 1e-9 * balance.units * balance.slope[i]
        sides = (np.sign(balance.core_pull[i]) * (tied[i] & pressed))[moving]
        results[i] = second_order.is_strict_minimum(
            problem.row(i), one, balance.live[moving], sides
        )
    return tuple(results)
