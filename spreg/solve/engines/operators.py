"""Changes of variables for penalties behind a matrix D, such as differences."""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy import linalg, sparse

from spreg.arrays import Floats
from spreg.data.design import DenseDesign
from spreg.functions.blocks import Blocks
from spreg.functions.euclidean import length
from spreg.kkt.assessment import scores_at
from spreg.problem.basis import MOST_WORK
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.problem.scales import with_rest_of_response, with_scales
from spreg.solve.engines.base import Engine, EngineError, Wrapper
from spreg.tolerances import ROUNDING


class Detrended(Wrapper):
    """Solves for what is left of y once the signal in D's null space is taken out.

    That signal costs nothing, so it would only take the digits of the rest.
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, "without the null space's signal")

    def declines(self, problem: Problem) -> str | None:
        if not problem.operators or not problem.residual_based or _is_large(problem):
            return "it takes small problems with a matrix, under a loss of the residuals"
        return super().declines(problem)

    def solve(self, problem: Problem, start: Point) -> Point:
        design, every = problem.design, np.arange(problem.design.p)
        free = np.flatnonzero(_without_operators(problem).free)
        D = _stacked(problem)[:, free] / design.units[free]
        null = linalg.null_space(D / np.maximum(length(D), 1e-300)[:, None]).T / design.units[free]
        signals = np.vstack([design.times(null, free), *[design.root] * problem.intercepts])
        amounts = np.linalg.lstsq(signals.T, problem.response)[0]
        coef = np.zeros((1, design.p))
        coef[0, free] = amounts[: len(null)] @ null
        trend = Point(every, coef, amounts[len(null) :].sum(keepdims=True))
        left = problem.response - problem.fitted(trend)[0]
        if not length(left) < 0.1 * length(problem.response):
            raise EngineError("the null space holds little of the response")
        point = self.engine.solve(
            with_rest_of_response(problem, left), Point(every, 0 * coef, np.zeros(1))
        )
        coef, intercept = point.dense(design.p) + coef, point.intercept + trend.intercept
        return replace(point, columns=every, coef=coef, intercept=intercept)


class Synthesis(Wrapper):
    """Solves for t = D b in place of some coefficients, where D has independent rows.

    A penalty on D b is then one on t, and D's null space is a block of unpenalised columns
    (Tibshirani and Taylor 2011, section 3). No step then meets the condition number of D'D.
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, "synthesis form")

    def declines(self, problem: Problem) -> str | None:
        pieces, design = problem.operators.values(), problem.design
        plain = all(isinstance(q.function, Blocks) and q.function.separable for q in pieces)
        rows = sum(q.map.outputs for q in pieces)
        if not plain or not 0 < rows <= design.p or problem.score_bounds:
            return "it takes ℓ1 norms and bounds behind matrices with no more rows than columns"
        return "it is too large" if _is_large(problem) else None

    def solve(self, problem: Problem, start: Point) -> Point:
        operators, design, p = problem.operators, problem.design, problem.design.p
        bare, D = _without_operators(problem), _stacked(problem)
        free = np.flatnonzero(bare.free)
        if not 0 < len(D) <= len(free):
            raise EngineError("other terms act on the same columns")
        scaled = D[:, free] / design.units[free]
        triangle, order = linalg.qr(
            scaled / np.maximum(length(scaled), 1e-300)[:, None], mode="r", pivoting=True
        )
        if abs(triangle[len(D) - 1, len(D) - 1]) <= ROUNDING:
            raise EngineError("the rows of the matrices are dependent")
        pivots = free[order[: len(D)]]
        factor, rest = linalg.lu_factor(D[:, pivots]), D.copy()
        rest[:, pivots] = 0.0

        atoms = linalg.lu_solve(factor, design.dense(pivots), trans=1)
        Z = design.dense() - rest.T @ atoms
        Z[pivots] = atoms
        core, spans = (
            problem.core,
            np.split(pivots, np.cumsum([q.map.outputs for q in operators.values()])),
        )
        for piece, span in zip(operators.values(), spans, strict=False):
            core = core.plus(cast(Blocks, piece.function).embed(span, p)) or core
        changed = with_scales(bare.on(DenseDesign(Z, design.root, length(Z))).with_core(core))
        if reason := self.engine.declines(changed):
            raise EngineError(reason)
        point = self.engine.solve(changed, Point(np.arange(p), np.zeros((1, p)), start.intercept))

        scores = scores_at(changed, point).scores
        positions = [problem.position_of(q) for q in bare.pieces]
        multipliers = {positions[i]: y for i, y in point.multipliers.items()}
        multipliers |= {i: scores[:, span] for i, span in zip(operators, spans, strict=False)}
        t = point.dense(p)[0]
        b = t.copy()
        b[pivots] = 0.0
        for _ in range(2):
            b[pivots] += linalg.lu_solve(factor, t[pivots] - D @ b)
        return Point(np.arange(p), b[None], point.intercept, multipliers)


def _is_large(problem: Problem) -> bool:
    rows = sum(piece.map.outputs for piece in problem.operators.values())
    return max(problem.design.n, problem.design.p, rows) * problem.design.p**2 > MOST_WORK


def _without_operators(problem: Problem) -> Problem:
    return problem.keeping(lambda piece: piece.direct or piece.map.on_data)


def _stacked(problem: Problem) -> Floats:
    matrices = [sparse.csr_array(operator.matrix) for operator in problem.matrices.values()]
    return sparse.vstack(matrices).toarray()
