"""The least strength at which a dual point of the limit fit is feasible, where it has many.

With F the fixed terms, P those that the strength multiplies and x the limit fit,

    lam_max = min {t : 0 in ∂F(x) + t ∂P(x)} = max {-F'(x; d) : P'(x; d) <= 1}.

The second is a linear or cone programme in d, and its multipliers are the dual point of the first.
Only the rows at a kink of the loss appear in it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Matrix, diagonal
from spreg.certificate.candidate import ByPosition
from spreg.problem.maps import AffineMap, Operator
from spreg.problem.problem import Problem
from spreg.solve.engines.base import EngineError
from spreg.solve.engines.conic import run
from spreg.solve.lam_max.limit import Limit
from spreg.solve.lam_max.tangents import Box, Cone

# The most entries of the design that the programme may hold.
MOST_ENTRIES = 2e7
# A strength under this share of what the first dual point asks for is 0.
NEGLIGIBLE = 1e-11


@dataclass(frozen=True, eq=False)
class Summand:
    """A function's tangent at the limit fit. `position` is None for a part of the core."""

    position: int | None
    map: AffineMap
    tangent: Box | Cone
    grows: bool


def least_strengths(limit: Limit, summands: list[Summand]) -> Iterator[tuple[float, ByPosition]]:
    """The strength and the dual point, as one solver after another finds them."""
    import cvxpy as cp

    problem = limit.problem
    summands = [s for s in summands if len(s.tangent.entries)]
    on_data = sum(len(s.tangent.entries) for s in summands if s.map.on_data)
    if on_data * max(problem.design.p, problem.design.n) > MOST_ENTRIES:
        return
    unit = _units(problem)
    demand = np.append(limit.demand[0], 0.0) * unit
    matrices = [_rows(s.map, s.tangent.entries, problem) @ diagonal(unit) for s in summands]
    sizes = [float(abs(matrix).max()) or 1.0 for matrix in matrices]
    pairs = list(zip(summands, sizes, strict=True))
    fixed_size = float(np.abs(demand).max())
    growing_size = max((s.tangent.size * size for s, size in pairs if s.grows), default=0.0)
    if not growing_size:
        return

    d = cp.Variable(len(unit))
    totals: dict[bool, Any] = {False: -demand / fixed_size @ d, True: 0}
    ties, constraints = [], []
    for (summand, size), matrix in zip(pairs, matrices, strict=True):
        u = cp.Variable(matrix.shape[0])
        ties.append(matrix / size @ d - u == 0)
        weight = size / (growing_size if summand.grows else fixed_size)
        value, own = summand.tangent.conic(u, weight)
        totals[summand.grows] += value
        constraints += own
    programme = cp.Problem(cp.Minimize(totals[False]), [totals[True] <= 1, *ties, *constraints])
    linear = all(isinstance(s.tangent, Box) or s.tangent.program.polyhedral for s in summands)
    for solver in ["highs"] * linear + ["clarabel"]:
        try:
            run(solver, programme)
        except EngineError:
            continue
        duals = {i: y.copy() for i, y in limit.duals.items() if i not in limit.growth}
        for (summand, size), tie in zip(pairs, ties, strict=True):
            if summand.position is not None:
                y = duals.setdefault(summand.position, np.zeros((1, summand.map.outputs)))
                y[0, summand.tangent.entries] += tie.dual_value * fixed_size / size
        share = -float(programme.value)
        yield (share > NEGLIGIBLE) * share * fixed_size / growing_size, duals


def _units(problem: Problem) -> Floats:
    """Penalties and constraints set one unit for their columns; the others follow the design."""
    units, free = problem.design.units, problem.free
    longest = units[~free].max(initial=0.0) or 1.0
    return np.append(np.where(free, longest / units, 1.0), longest * problem.intercepts)


def _rows(map: AffineMap, entries: Ints, problem: Problem) -> Matrix:
    """Some rows of a map's matrix, with a last column for the intercept."""
    p, count = problem.design.p, len(entries)
    if map.on_data:
        picks = np.zeros((count, map.outputs))
        picks[np.arange(count), entries] = 1.0
        last = map.adjoint_intercept(picks) + np.zeros(count)
        return sparse.csr_array(np.column_stack([map.adjoint(picks), last]))
    whole = map.matrix if isinstance(map, Operator) else diagonal(np.ones(p))[map.where]
    rows = sparse.csr_array(whole)[entries]
    rows.resize((count, p + 1))
    return rows
