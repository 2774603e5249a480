"""A problem through CVXPY, rescaled so that every number is of order 1, then finished exactly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats
from spreg.certificate.judge import judge
from spreg.data.design import refuse_beyond_memory
from spreg.functions.euclidean import Squares
from spreg.problem.explicit import CORE, Explicit, Link
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.solve.engines.base import Engine, EngineError, ReportedInfeasible, ReportedUnbounded
from spreg.solve.engines.newton import refine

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
    ) -> None:
        self.name, self.strict, self.max_iter, self.options = name, strict, max_iter, options or {}

    def declines(self, problem: Problem) -> str | None:
        if self.name in POLYHEDRAL_ONLY:
            layout = problem.layout
            parts = [(piece.owner, piece.function) for piece in problem.pieces]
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

    def solve(self, problem: Problem, start: Point) -> Point:
        problem = problem.rescaled_at(start)
        point = self.propose(problem, start)
        if not problem.exact:
            return self._with_exact_zeros(problem, point)
        budget = 150 if self.max_iter is None else min(self.max_iter, 150)
        try:
            finished = refine(problem, point, 1e-4, budget)
        except EngineError:
            return point
        return finished if finished.settled or not self.strict else point

    def propose(self, problem: Problem, start: Point) -> Point:
        """The solver's own answer, with the multiplier of each piece."""
        import cvxpy as cp

        k, n = problem.design.p, problem.design.n
        if any(piece.space in ("fitted", "residuals", "scores") for piece in problem.pieces):
            refuse_beyond_memory(100.0 * k * min(n, 4 * k), f"a solver's copy of {k:,} columns")
        explicit = Explicit(problem)
        x = cp.Variable(len(explicit.natural))
        weight = 1 / self._objective_size(explicit, start)
        parts = [_Part(link, explicit, x, weight, self.strict) for link in explicit.links]
        terms = [part.objective for part in parts if part.objective is not None]
        objective = sum(terms[1:], terms[0]) if terms else 0 * cp.sum(x)
        # SCS refuses a programme with no constraint at all.
        constraints = [c for part in parts for c in part.constraints] or [cp.Variable() == 0]
        programme = cp.Problem(cp.Minimize(objective), constraints)
        try:
            self._run(programme, self.strict or not problem.exact, min(k, n))
        except ReportedUnbounded as error:
            functions = (link.function for link in explicit.links)
            if all(f.is_constraint or f.minimum > -np.inf for f in functions):
                raise EngineError(f"{error}, which it cannot be") from error
            raise
        solution = np.zeros(x.size) if x.value is None else x.value * explicit.natural
        return explicit.point(solution, [part.multiplier() for part in parts])

    def _objective_size(self, explicit: Explicit, start: Point) -> float:
        """Where no Newton step follows, a nearly perfect fit must be solved at its own scale."""
        problem = explicit.problem
        if problem.exact or problem.loss is None or not start.coef.any():
            return explicit.energy
        reached = abs(float(problem.objective(start)[0]))
        return float(np.clip(10 * np.nan_to_num(reached), 1e-4 * explicit.energy, explicit.energy))

    def _run(self, programme: Any, strict: bool, dense_columns: int) -> None:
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
        options.update(self.options)
        # Solved in three steps, because `solve` warns of inaccuracy: that is the certificate's
        # to judge, and warning filters cannot be set safely from threads.
        try:
            data, chain, inverse = programme.get_problem_data(
                self.name.upper(), solver_opts=dict(options)
            )
            answer = chain.invert(
                chain.solve_via_data(programme, data, False, False, options), inverse
            )
        except cp.SolverError as error:
            raise EngineError(f"{self.name} failed: {error}") from error
        if answer.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE, "infeasible_or_unbounded"):
            raise ReportedInfeasible(f"{self.name} found no feasible point")
        if answer.status in (cp.UNBOUNDED, cp.UNBOUNDED_INACCURATE):
            raise ReportedUnbounded(f"{self.name} found the objective unbounded")
        values = list(answer.primal_vars.values())
        if not values or not all(np.isfinite(value).all() for value in values):
            raise EngineError(f"{self.name} stopped with status {answer.status}")
        with np.errstate(all="ignore"):
            programme.unpack(answer)

    def _with_exact_zeros(self, problem: Problem, point: Point) -> Point:
        """Fix small coefficients at zero, wherever the optimality conditions then still hold."""
        b = problem.core.clip(point.coef)
        effects = np.abs(b[0]) * problem.design.units / problem.size
        movable = problem.core.clip(0 * b)[0] == 0
        tried = None
        for cut in (1e-5, 1e-7, 1e-9, 1e-9 * effects.max(initial=0.0)):
            small = (effects <= cut) & movable
            if not small.any():
                break
            if tried is not None and (small == tried).all():
                continue
            tried = small
            trial = replace(point, coef=np.where(small, 0.0, b))
            if effects[small].max() <= 1e-10 * effects.max() and not self.strict:
                return trial
            if not small.all():
                try:
                    trial = self._solve_without(problem, trial, np.flatnonzero(~small))
                except EngineError:
                    continue
            verdict = judge(problem, trial, 1e-7)
            if (
                verdict.feasibility[0] <= 1e-8
                and verdict.residuals[0, small[verdict.live]].max(initial=0) <= 3e-9
            ):
                return trial
        return replace(point, coef=b)

    def _solve_without(self, problem: Problem, point: Point, kept: np.ndarray) -> Point:
        if any(piece.space == "scores" for piece in problem.pieces):
            # Restricting would drop the zero columns' score bounds too, so they are pinned.
            bound = np.zeros(problem.design.p)
            bound[kept] = np.inf
            pinned = problem.core.plus(type(problem.core)(len(bound), lower=-bound, upper=bound))
            found = self.propose(replace(problem, core=pinned or problem.core), point)
            return replace(found, coef=problem.core.clip(np.where(bound > 0, found.coef, 0.0)))
        local = problem.restrict(kept)
        found = problem.widen(self.propose(local, problem.narrow(point, kept, local)), kept, local)
        coef = problem.core.clip(found.on(point.columns))
        # The first solve knows the multipliers on the entries that the second left out.
        for i, y in found.multipliers.items():
            if (rows := local.pieces[i].rows) is not None and i in point.multipliers:
                left = np.setdiff1d(np.arange(y.shape[1]), rows)
                y[:, left] = point.multipliers[i][:, left]
        return Point(
            point.columns, coef, found.intercept, {**point.multipliers, **found.multipliers}
        )


class _Part:
    """One link in CVXPY. A copy of its argument, tied by an equation, yields its multiplier."""

    def __init__(self, link: Link, explicit: Explicit, x: Any, weight: float, strict: bool) -> None:
        import cvxpy as cp

        function, self.unit, self.weight = link.function, link.natural[0], weight
        self.rotation: Floats | None = None
        self.tie = None
        by_gram = isinstance(function, Squares) and not strict
        if by_gram and link.matrix.shape[0] <= 2 * link.matrix.shape[1]:
            # The Gram matrix gives the solver the smallest system, but squares its condition.
            scaled = link.matrix * explicit.natural[:, None] * np.sqrt(weight / 2)
            linear = 2 * np.sqrt(weight / 2) * scaled @ explicit.problem.response
            self.objective = cp.quad_form(x, scaled @ scaled.T, assume_PSD=True) - linear @ x
            self.constraints: list[Any] = []
            return
        if link.matrix is None:
            whole = isinstance(link.where, slice) and len(self.unit) == x.size
            argument = x if whole else x[link.where]
        else:
            if not function.spherical and link.piece.space == "fitted":
                self.unit = self.unit * explicit.problem.design.root
            matrix, shift = link.matrix, link.shift
            if function.spherical and matrix.shape[1] > matrix.shape[0] + 1:
                # Only a length matters, so tall columns are rotated into a triangle.
                centre = function.centre - shift  # type: ignore[attr-defined]
                self.rotation, factor = np.linalg.qr(np.vstack([matrix, centre]).T)
                matrix, shift, self.unit = factor[:, :-1].T, 0.0, self.unit[: len(factor)]
                function = replace(function, centre=factor[:, -1])  # type: ignore[type-var]
            scaled = (matrix * explicit.natural[:, None] * (1 / self.unit)).T
            argument = (sparse.csr_array(scaled) if sparse.issparse(scaled) else scaled) @ x
            if np.any(shift):
                argument = argument + shift / self.unit
        # The only kinked function of x itself takes whatever gradient is left over.
        kinked = [
            other for other in explicit.links if other.matrix is None and not other.function.smooth
        ]
        known = link.matrix is None and (function.smooth or kinked == [link])
        if link.position != CORE and not known and not (function.smooth and function.spherical):
            copy = cp.Variable(len(self.unit))
            self.tie, argument = argument - copy == 0, copy
        self.objective, constraints = function.conic(argument, self.unit, weight)
        self.constraints = constraints if self.tie is None else [self.tie, *constraints]

    def multiplier(self) -> Floats | None:
        if self.tie is None or self.tie.dual_value is None:
            return None
        y = np.nan_to_num(np.reshape(self.tie.dual_value, -1)) / (self.weight * self.unit)
        return (y if self.rotation is None else self.rotation @ y)[None]
