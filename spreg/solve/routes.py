"""Which engines take a problem, in the order in which they are tried."""

from collections.abc import Iterator

from spreg.problem.problem import Problem
from spreg.solve.engines.accelerated import Accelerated
from spreg.solve.engines.base import Engine, Remeasured
from spreg.solve.engines.conic import Conic
from spreg.solve.engines.native.engine import Native
from spreg.solve.engines.newton import ProximalNewton
from spreg.solve.options import Options


def route(problem: Problem, options: Options, many: bool = False) -> Iterator[Engine]:
    """The engine to start with, then those that take over in turn if it cannot certify.

    Raises ValueError, naming the term, if the solver that was asked for cannot take the problem.
    """
    wanted, limit = options.solver, options.max_iter
    newton = ProximalNewton(limit)
    proximal = [Accelerated(options.tol, limit), newton]
    engines: list[Engine]
    if wanted in ("auto", "native"):
        # A path's points stop at the tolerance; a single fit is cheap enough to finish exactly.
        # On disk, a column that haste misses would cost a whole pass.
        hasty = many and problem.design.in_memory
        native = Native(options.tol * (0.1 if many else 1e-4), hasty, limit)
        if wanted == "native" and not _is_proximal_only(problem):
            _refuse(wanted, native.declines(problem))
        engines = [native, Native(options.tol * 1e-4, False, limit), *proximal]
    elif wanted == "proximal":
        _refuse(wanted, newton.declines(problem))
        engines = proximal
    else:
        engines = [Conic(wanted, strict, limit, options.solver_options) for strict in (False, True)]
        _refuse(wanted, engines[0].declines(problem))
    for engine in engines:
        if not engine.declines(problem) and (engine.name == wanted or not engine.defers(problem)):
            yield engine
    clarabel = [Conic("clarabel", strict, limit) for strict in (False, True)]
    spares = [
        *([] if wanted == "clarabel" else clarabel),
        *map(Remeasured, [newton, *clarabel]),
        *(Conic(name, True, limit) for name in ("highs", "ecos", "scs") if name != wanted),
        Remeasured(newton),
    ]
    yield from (engine for engine in spares if not engine.declines(problem))


def passed_over(problem: Problem, options: Options) -> dict[str, str]:
    """The faster engines that `solver="auto"` does not use, each with its reason."""
    reasons = {}
    for engine in (Native(options.tol, False), ProximalNewton()):
        reason = engine.declines(problem) or engine.defers(problem)
        if reason is None or options.solver != "auto":
            break
        reasons[engine.name] = reason
    return reasons


def _is_proximal_only(problem: Problem) -> bool:
    """Whether terms that the kernels lack act on the coefficients alone, each by its prox."""
    plain = all(piece.direct or piece.space == "fitted" for piece in problem.pieces)
    return plain and problem.exact and problem.loss is not None


def _refuse(solver: str, reason: str | None) -> None:
    if reason is not None:
        raise ValueError(f"solver={solver!r} cannot take this model: {reason}. Use solver='auto'.")
