"""Which engines take a problem, in the order in which they are tried."""

from collections.abc import Iterator

import numpy as np

from spreg.problem.problem import Problem
from spreg.solve.engines.accelerated import Accelerated
from spreg.solve.engines.base import Engine
from spreg.solve.engines.conic import SOLVERS, Conic
from spreg.solve.engines.native.engine import Native
from spreg.solve.engines.newton import ProximalNewton
from spreg.solve.options import Options


def route(problem: Problem, options: Options, many: bool = False) -> Iterator[Engine]:
    """The engine to start with, then those that take over in turn if it cannot certify.

    Raises ValueError, naming the term, if the solver that was asked for cannot take the problem.
    """
    wanted, limit = options.solver, options.max_iter
    if wanted in SOLVERS:
        first = Conic(wanted, False, limit, options.solver_options)
        _refuse(wanted, first.declines(problem))
        yield first
        yield Conic(wanted, True, limit, options.solver_options)
    else:
        # A path's points stop at the tolerance; a single fit is cheap enough to finish exactly.
        # On disk, a column that haste misses would cost a whole pass.
        hasty = many and problem.design.in_memory
        native = Native(options.tol * (0.1 if many else 1e-4), hasty, limit)
        newton, accelerated = ProximalNewton(limit), Accelerated(options.tol, limit)
        if wanted == "native" and not _is_proximal_only(problem):
            _refuse(wanted, native.declines(problem))
        if wanted == "auto" and _is_dense_and_wide(problem):
            yield newton
        if wanted != "proximal" and not native.declines(problem):
            yield native
            yield Native(options.tol * 1e-4, False, limit)
        elif wanted == "proximal":
            _refuse(wanted, newton.declines(problem))
        if wanted == "proximal" or not problem.chained:
            yield from (engine for engine in (accelerated, newton) if not engine.declines(problem))
    spares = [
        ("clarabel", False),
        ("clarabel", True),
        ("highs", True),
        ("ecos", True),
        ("scs", True),
    ]
    for name, strict in spares:
        if name != wanted and not (spare := Conic(name, strict, limit)).declines(problem):
            yield spare


def passed_over(problem: Problem, options: Options) -> dict[str, str]:
    """The faster engines that `solver="auto"` cannot use, each with its reason."""
    if options.solver != "auto":
        return {}
    reasons = {}
    for engine in (Native(options.tol, False), ProximalNewton()):
        reason = engine.declines(problem)
        if engine.batches and _is_dense_and_wide(problem):
            reason = "no term makes zeros, and there are far more columns than rows"
        if reason is None and problem.chained:
            reason = "a long chain of kinks is quicker through an interior-point solver"
        if reason is None:
            break
        reasons[engine.name] = reason
    return reasons


def _is_dense_and_wide(problem: Problem) -> bool:
    """Whether all of many coefficients stay non-zero, as in ridge, so Newton steps work in rows."""
    design, smooth = problem.design, all(piece.function.smooth for piece in problem.pieces)
    curved = any(piece.direct and np.all(piece.function.holds()) for piece in problem.pieces)
    dense = design.column_bytes == 8 * design.n
    return (
        smooth
        and curved
        and dense
        and problem.core_at_zero.is_empty
        and design.p > 2 * design.n + 200
    )


def _is_proximal_only(problem: Problem) -> bool:
    """Whether terms that the kernels lack act on the coefficients alone, each by its prox."""
    plain = all(piece.direct or piece.space == "fitted" for piece in problem.pieces)
    return plain and problem.exact and problem.loss is not None


def _refuse(solver: str, reason: str | None) -> None:
    if reason is not None:
        raise ValueError(f"solver={solver!r} cannot take this model: {reason}. Use solver='auto'.")
