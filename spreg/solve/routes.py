"""Which engines take a problem, in the order in which they are tried."""

from collections.abc import Iterator

from spreg.problem.problem import Problem
from spreg.solve.engines.accelerated import Accelerated
from spreg.solve.engines.base import Engine, Remeasured
from spreg.solve.engines.conic import Conic
from spreg.solve.engines.native.engine import Native
from spreg.solve.engines.native.ranks import Ranked
from spreg.solve.engines.native.runs import Chained
from spreg.solve.engines.newton import ProximalNewton
from spreg.solve.engines.operators import Detrended, Synthesis
from spreg.solve.engines.preconditioning import Orthonormal
from spreg.solve.options import Options
from spreg.solve.reweighting import Reweighted


def route(problem: Problem, options: Options, many: bool = False) -> Iterator[Engine]:
    """The engine to start with, then those that take over in turn if it cannot certify.

    Raises ValueError, naming the term, if the solver that was asked for cannot take the problem.
    """
    wanted, limit = options.solver, options.max_iter
    newton = ProximalNewton(limit)
    proximal = [Accelerated(options.tol, limit), newton]
    engines: list[Engine]
    if wanted in ("auto", "native"):
        engines = _native(problem, options, many)
        if wanted == "native" and not _is_proximal_only(problem):
            _refuse(wanted, _objection(engines, problem))
        engines += proximal
    elif wanted == "proximal":
        _refuse(wanted, newton.declines(problem))
        engines = proximal
    else:
        engines = [Conic(wanted, strict, limit, options.solver_options) for strict in (False, True)]
        _refuse(wanted, engines[0].declines(problem))
    along = Reweighted if many and problem.concave else lambda engine: engine
    for engine in engines:
        if not engine.declines(problem) and (engine.name == wanted or not engine.defers(problem)):
            yield Orthonormal(along(engine))
    clarabel = [Conic("clarabel", strict, limit) for strict in (False, True)]
    rebased = Orthonormal(newton if problem.exact else clarabel[1], thorough=True)
    spares = [
        *map(Orthonormal, [] if wanted == "clarabel" else clarabel),
        Detrended(Orthonormal(clarabel[1])),
        rebased,
        Orthonormal(Conic("clarabel", True, limit, zooms=True)),
        Synthesis(Orthonormal(clarabel[1])),
        *(Orthonormal(Remeasured(engine)) for engine in (newton, *clarabel)),
        *(
            Orthonormal(Conic(name, True, limit))
            for name in ("highs", "ecos", "scs")
            if name != wanted
        ),
    ]
    yield from (along(engine) for engine in spares if not engine.declines(problem))


def passed_over(problem: Problem, options: Options) -> dict[str, str]:
    """The faster engines that `solver="auto"` does not use, each with its reason."""
    if options.solver != "auto" or not (why := _objection(_native(problem, options), problem)):
        return {}
    reason = _objection([ProximalNewton()], problem)
    return {"native": why} | ({"proximal": reason} if reason else {})


def _native(problem: Problem, options: Options, many: bool = False) -> list[Engine]:
    # A path's points stop at the tolerance; a single fit is cheap enough to finish exactly.
    # On disk, a column that screening misses would cost a whole pass.
    exact, limit = options.tol * 1e-4, options.max_iter
    first = Native(options.tol * 0.1 if many else exact, many and problem.design.in_memory, limit)
    return [first, Native(exact, False, limit), Ranked(exact, limit), Chained(exact, limit)]


def _objection(engines: list[Engine], problem: Problem) -> str | None:
    """The first engine's reason, if none of them wants the problem."""
    reasons = (engine.declines(problem) or engine.defers(problem) for engine in engines)
    first = next(reasons)
    return first if first and all(reasons) else None


def _is_proximal_only(problem: Problem) -> bool:
    """Whether terms that the kernels lack act on the coefficients alone, each by its prox."""
    plain = all(piece.direct or piece.is_loss for piece in problem.pieces)
    return plain and problem.exact and problem.loss is not None


def _refuse(solver: str, reason: str | None) -> None:
    if reason is not None:
        raise ValueError(f"solver={solver!r} cannot take this model: {reason}. Use solver='auto'.")
