"""A primal point and a dual point, with the products that the checker needs of them.

A product with X is the dear part of a check, and whoever seeks a dual point needs the same ones.
So they are formed here, once, from the points alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.certificate.cone_duals import ConeDual
from spreg.functions.blocks import Blocks
from spreg.functions.concave import Concave
from spreg.functions.euclidean import length
from spreg.problem.piece import Piece
from spreg.problem.point import Point
from spreg.problem.problem import Problem, summed
from spreg.tolerances import ENTRY_ROUNDING

# Columns this close to leaving zero stay live, so that ties are seen.
TIE_MARGIN = 1e-9
# With up to this many scores, screening costs more than it saves.
FEW_SCORES = 512

ByPosition = dict[int, Floats]


class Primal(NamedTuple):
    """A point with its fitted values.

    Attributes:
        misfit: The length of the residuals.
        arguments: A x + c, for each piece that is not direct.
    """

    point: Point
    fitted: Floats
    misfit: Floats
    arguments: ByPosition

    @classmethod
    def of(cls, problem: Problem, point: Point) -> "Primal":
        fitted, arguments = problem.fitted(point), {}
        for position, piece in enumerate(problem.pieces):
            if not piece.direct:
                v = piece.map.apply(point, fitted)
                if not piece.function.smooth:
                    # A kink at 0 would charge rounding at its full slope.
                    v = np.where(
                        np.abs(v) <= ENTRY_ROUNDING * piece.map.terms(point, problem.size), 0, v
                    )
                arguments[position] = v
        return cls(point, fitted, length(problem.response - fitted), arguments)

    def row(self, i: int) -> "Primal":
        rows = slice(i, i + 1)
        arguments = {position: v[rows] for position, v in self.arguments.items()}
        return Primal(self.point.rows(rows), self.fitted[rows], self.misfit[rows], arguments)


@dataclass(frozen=True, eq=False)
class Products:
    """A primal point, and a dual y_i for each piece that is not direct.

    Attributes:
        scores: -Σ A_i'y_i over those pieces, which the duals of the direct ones must add up to.
        live: The columns examined in full. On the others b is zero, the core's dual is the score,
            and that lies in the core's dual domain, so they add nothing to the gap.
        b: The live coefficients.
        pieces: The problem's, with the direct ones restricted to the live columns, and the tangent
            of each concave penalty in the core.
        arguments: The argument of each of those.
        terms: The size of the terms of each live score.
    """

    primal: Primal
    duals: ByPosition
    scores: Floats
    intercept_score: Floats
    live: Ints
    b: Floats
    pieces: list[Piece]
    concave: list[Concave]
    arguments: list[Floats]
    terms: Floats

    @classmethod
    def of(
        cls, problem: Problem, primal: Primal, duals: ByPosition, live: Ints | None = None
    ) -> "Products":
        """`live` lists columns that must be live, whatever their scores."""
        scores = _scores(problem, duals, len(primal.fitted))
        return cls._screened(problem, primal, duals, scores, live)

    @classmethod
    def together(
        cls, problems: list[Problem], primal: Primal, duals: ByPosition
    ) -> Iterator["Products"]:
        """`of` for each row of `primal`, in one pass. The problems share their maps."""
        scores = _scores(problems[0], duals, len(problems))
        for i, problem in enumerate(problems):
            own = {position: y[i : i + 1] for position, y in duals.items()}
            yield cls._screened(problem, primal.row(i), own, scores[i : i + 1].copy(), None)

    def unscreened(self, problem: Problem) -> "Products":
        """The same, with every column live."""
        return self._screened(
            problem, self.primal, self.duals, self.scores, np.arange(problem.design.p)
        )

    @classmethod
    def _screened(
        cls, problem: Problem, primal: Primal, duals: ByPosition, scores: Floats, kept: Ints | None
    ) -> "Products":
        live, pieces, concave = np.arange(problem.design.p), problem.pieces, problem.concave
        if problem.core_only and scores.size > FEW_SCORES:
            core = problem.core_at_zero
            chosen = core.may_enter(scores, TIE_MARGIN)
            chosen[primal.point.support] = True
            chosen[[] if kept is None else kept] = True
            for position, piece in problem.score_bounds.items():
                # Those at or past their bound matter to the solvers, though not to the gap.
                v = primal.arguments[position]
                over = piece.function.violation(v, np.abs(v)) > 0
                chosen[piece.map.where] |= (over | (duals[position] != 0)).any(axis=0)
            live = (chosen if core.groups is None else core.groups.whole(chosen)).nonzero()[0]
        if len(live) < problem.design.p:
            pieces = tuple(q.restrict(live, problem.design) if q.direct else q for q in pieces)
            concave = tuple(penalty.restrict(live) for penalty in concave)
        b = primal.point.on(live)
        tangents = [penalty.majoriser(b) for penalty in concave]
        convex, i = list(pieces), problem.core_position
        if tangents:
            convex[i] = pieces[i].of(summed(cast(Blocks, pieces[i].function), tangents))
        arguments = [
            b[:, q.map.where] if q.direct else primal.arguments[i] for i, q in enumerate(pieces)
        ]
        terms, intercept = np.zeros(b.shape), np.zeros(len(b))
        for position, y in duals.items():
            terms += pieces[position].map.adjoint_terms(y, live)
            if problem.intercepts:
                intercept -= pieces[position].map.adjoint_intercept(y)
        return cls(
            primal, duals, scores, intercept, live, b, convex, list(concave), arguments, terms
        )


@dataclass(frozen=True, eq=False)
class Candidate:
    """What the checker is asked about.

    Attributes:
        direct: Duals for direct pieces, on the live columns. The checker adds what the dual
            equation still lacks, so any may be left out.
        cone_duals: For each piece that needs one, a dual point of its cone programme.
        given: The point in question, if that is not feasible and `products` is of one near it.
    """

    products: Products
    direct: ByPosition = field(default_factory=dict)
    cone_duals: dict[int, ConeDual] = field(default_factory=dict)
    given: Point | None = None


def _scores(problem: Problem, duals: ByPosition, count: int) -> Floats:
    parts = [problem.pieces[position].map.adjoint(-y) for position, y in duals.items()]
    return sum(parts[1:], parts[0]) if parts else np.zeros((count, problem.design.p))
