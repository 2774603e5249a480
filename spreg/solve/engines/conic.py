"""A problem through CVXPY, rescaled so that every number is of order 1, then finished exactly."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from spreg.data.design import refuse_beyond_memory
from spreg.problem.explicit import Explicit
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.problem.scales import rescaled_at, zoomed_at
from spreg.solve.engines.base import Engine, EngineError, ReportedInfeasible, ReportedUnbounded
from spreg.solve.engines.ctrl_c import heeding_ctrl_c
from spreg.solve.engines.newton import STIFFEST, refine
from spreg.solve.engines.translation import translate
from spreg.solve.engines.zeros import with_exact_zeros

# For each solver: its tolerances, and its limits on iterations.
SOLVERS = {
    "clarabel": (("tol_gap_abs", "tol_gap_rel", "tol_feas"), ("max_iter",)),
    "ecos": (("abstol", "reltol", "feastol"), ("max_iters",)),
    "scs": (("eps_abs", "eps_rel"), ("max_iters",)),
    "osqp": (("eps_abs", "eps_rel"), ("max_iter",)),
    "highs": (
        ("primal_feasibility_tolerance", "dual_feasibility_tolerance"),
        ("simplex_iteration_limit", "qp_iteration_limit"),
    ),
}
POLYHEDRAL_ONLY = ("osqp", "highs")
# Tolerances when Newton steps follow, and when the solver's answer must stand alone.
TOLERANCES = {
    "clarabel": (1e-8, 1e-12),
    "ecos": (1e-8, 1e-11),
    "scs": (1e-5, 1e-10),
    "osqp": (1e-5, 1e-10),
    "highs": (1e-8, 1e-10),
}
# A stalled Clarabel's last iterate is worth judging. HiGHS's QP method can cycle without a limit.
DEFAULT_OPTIONS: dict[str, dict[str, Any]] = {
    "clarabel": {"accept_unknown": True},
    "highs": {"qp_iteration_limit": 20_000},
    "scs": {"max_iters": 20_000},
}


class Conic(Engine):
    reason = "a conic solver takes any convex expression"

    def __init__(
        self,
        name: str,
        strict: bool = False,
        max_iter: int | None = None,
        options: Mapping[str, Any] | None = None,
        zooms: bool = False,
    ) -> None:
        self.name, self.strict, self.max_iter, self.options = name, strict, max_iter, options or {}
        self.zooms = self.restarts = zooms
        self.variant = "around the best point" if zooms else "tightened" * strict

    def declines(self, problem: Problem) -> str | None:
        if self.name in POLYHEDRAL_ONLY:
            layout = problem.layout
            parts = [
                (piece.owner, piece.function) for piece in problem.pieces if piece.owner is not None
            ]
            parts += [*layout.shares, *((owner, c.at_zero()) for owner, c in layout.concave)]
            for owner, function in parts:
                if not function.polyhedral:
                    return (
                        f"{layout.terms[owner].name} needs cones beyond a linear or quadratic "
                        "programme"
                    )
        if self.name == "ecos":
            import cvxpy as cp

            if cp.ECOS not in cp.installed_solvers():
                return "ECOS is not installed (it has no wheels for Python 3.13 and later)"
        return None

    def room(self, problem: Problem, used: int) -> int:
        return max(50, used + max(30, used // 2))

    @np.errstate(over="ignore")
    def solve(self, problem: Problem, start: Point) -> Point:
        problem = rescaled_at(zoomed_at(problem, start) if self.zooms else problem, start)
        point = self.propose(problem, start)
        if not problem.exact:
            return with_exact_zeros(problem, point, self.propose, self.strict)
        budget = 150 if self.max_iter is None else min(self.max_iter, 150)
        try:
            # Stiff steps converge fastest. On a second try, soft ones lose fewer digits.
            finished = refine(
                problem,
                point,
                1e-3 if self.strict else 1e-4,
                budget,
                1e-3 if self.strict else STIFFEST,
            )
        except EngineError:
            return point
        return finished if finished.settled or not self.strict else point

    def propose(self, problem: Problem, start: Point) -> Point:
        """The solver's own answer, with the multiplier of each piece."""
        import cvxpy as cp

        k, n = problem.design.p, problem.design.n
        if any(piece.map.on_data for piece in problem.pieces):
            height = n if problem.score_bounds else problem.design.column_bytes / 8
            refuse_beyond_memory(
                100.0 * k * min(height, 4 * k), f"a solver's copy of {k:,} columns"
            )
        explicit = Explicit(problem)
        x = cp.Variable(len(explicit.typical))
        weight = 1 / self._objective_size(explicit, start)
        origin = explicit.vector(start) * self.zooms
        parts = [
            translate(link, explicit, x, origin, weight, self.strict) for link in explicit.links
        ]
        terms = [part.objective for part in parts if part.objective is not None]
        objective = sum(terms[1:], terms[0]) if terms else 0 * cp.sum(x)
        # SCS refuses a programme with no constraint at all.
        constraints = [c for part in parts for c in part.constraints] or [cp.Variable() == 0]
        programme = cp.Problem(cp.Minimize(objective), constraints)
        try:
            self._run(
                programme, self.strict or not problem.exact, min(k, problem.design.column_bytes / 8)
            )
        except ReportedUnbounded as error:
            functions = (link.function for link in explicit.links)
            if all(f.is_constraint or f.minimum > -np.inf for f in functions):
                raise EngineError(f"{error}, which it cannot be") from error
            raise
        solution = origin if x.value is None else origin + x.value * explicit.typical
        return explicit.point(solution, [part.multiplier() for part in parts])

    def _objective_size(self, explicit: Explicit, start: Point) -> float:
        """Where no Newton step follows, a nearly perfect fit must be solved at its own scale."""
        problem = explicit.problem
        if problem.exact or problem.loss is None or not start.coef.any():
            return explicit.objective_scale
        reached = abs(float(problem.objective(start)[0]))
        return float(
            np.clip(
                10 * np.nan_to_num(reached),
                1e-4 * explicit.objective_scale,
                explicit.objective_scale,
            )
        )

    def _run(self, programme: Any, strict: bool, dense_columns: float) -> None:
        import cvxpy as cp

        tolerances, limits = SOLVERS[self.name]
        options = {**DEFAULT_OPTIONS.get(self.name, {})}
        options.update(dict.fromkeys(tolerances, TOLERANCES[self.name][strict]))
        if self.name == "clarabel" and dense_columns > 60:
            options.update(direct_solve_method="faer", max_threads=1)
        if self.strict and self.name == "clarabel":
            options.update(max_step_fraction=0.9, static_regularization_constant=1e-11)
        if self.max_iter is not None:
            options.update(dict.fromkeys(limits, self.max_iter))
        try:
            answer = self._answer(programme, {**options, **self.options})
        except Exception as error:
            self._refuse_bad_option()
            if isinstance(error, cp.SolverError):
                raise EngineError(f"{self.name} failed: {error}") from error
            raise
        if answer.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE, "infeasible_or_unbounded"):
            raise ReportedInfeasible(f"{self.name} found no feasible point")
        if answer.status in (cp.UNBOUNDED, cp.UNBOUNDED_INACCURATE):
            raise ReportedUnbounded(f"{self.name} found the objective unbounded")
        values = list(answer.primal_vars.values())
        if not values or not all(np.isfinite(value).all() for value in values):
            raise EngineError(f"{self.name} stopped with status {answer.status}")
        with np.errstate(all="ignore"):
            programme.unpack(answer)

    def _answer(self, programme: Any, options: dict[str, Any]) -> Any:
        """CVXPY's solution, in three steps because `solve` warns of inaccuracy.

        That is the certificate's to judge, and warning filters cannot be set safely from threads.
        """
        verbose = bool(options.pop("verbose", False))
        data, chain, inverse = programme.get_problem_data(
            self.name.upper(), solver_opts=dict(options)
        )
        solve = partial(chain.solve_via_data, programme, data, False, verbose, options)
        return chain.invert(heeding_ctrl_c(self.name, solve), inverse)

    def _refuse_bad_option(self) -> None:
        """Raise ValueError for the first of the user's options that fails on a trivial problem."""
        import cvxpy as cp

        x, tried = cp.Variable(), {}
        for name, value in self.options.items():
            tried[name] = value
            try:
                self._answer(cp.Problem(cp.Minimize(x), [x >= 0]), {**tried, "verbose": False})
            except Exception as error:  # Each solver has its own kinds, and Clarabel a bare one.
                raise ValueError(
                    f"solver_options has {name!r}: {value!r}, which {self.name} refuses. Check the "
                    "name and the value against that solver's settings."
                ) from error


def run(solver: str, programme: Any) -> None:
    """Solve any CVXPY problem to the tight tolerances. Raises EngineError if there is no answer."""
    Conic(solver)._run(programme, True, 0)
