"""A CVXPY expression compiled once to a cone programme, which can then be cut down and reused.

Restricting an opaque expression to a working set leaves most of its auxiliary variables with
nothing to do. Here they are found and dropped, so that a restricted solve costs what a
hand-written one on those columns would.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from spreg.arrays import Floats, Ints, Mask

ZERO, NONNEGATIVE, SECOND_ORDER, SEMIDEFINITE, EXPONENTIAL, POWER = range(6)
CHEAP = 0.1


@dataclass(frozen=True, eq=False)
class ConeProgram:
    """f(v) = min x'Px/2 + q'x + constant over x = (v, w) with h - Ax in a product of cones.

    Attributes:
        kinds, sizes, powers: The kind, number of rows and exponent of each cone. Each row of the
            zero and non-negative cones counts as a cone.
    """

    width: int
    P: sparse.csc_array
    q: Floats
    A: sparse.csc_array
    h: Floats
    kinds: Ints
    sizes: Ints
    powers: Floats
    constant: float

    @classmethod
    def compile(cls, v: cp.Variable, objective: Any, constraints: list[Any]) -> "ConeProgram":
        anchor = np.zeros(v.size) @ v  # Keeps v in the programme even if nothing else uses it.
        problem = cp.Problem(
            cp.Minimize(anchor if objective is None else objective + anchor), constraints
        )
        data, _, inverse = problem.get_problem_data(cp.CLARABEL, ignore_dpp=True)
        dims, count = data["dims"], len(data["c"])
        if getattr(dims, "pnd", None):
            raise ValueError("N-dimensional power cones are not supported. Use cp.geo_mean.")
        start = data["param_prob"].var_id_to_col[v.id]
        order = np.r_[start : start + v.size, :start, start + v.size : count]
        triangles = [side * (side + 1) // 2 for side in dims.psd]
        groups = [[1] * dims.zero, [1] * dims.nonneg, dims.soc, triangles]
        groups += [[3] * dims.exp, [3] * len(dims.p3d)]
        kinds = np.repeat(np.arange(6), [len(group) for group in groups])
        powers = np.zeros(len(kinds))
        powers[kinds == POWER] = dims.p3d
        P = sparse.csc_array(data.get("P", (count, count)))[order][:, order]
        A = sparse.csc_array(data["A"])[:, order]
        A.eliminate_zeros()
        sizes = np.array([size for group in groups for size in group], dtype=np.intp)
        constant = float(inverse[-1][cp.settings.OFFSET])
        program = cls(v.size, P, data["c"][order], A, data["b"], kinds, sizes, powers, constant)
        # An infinite bound is no constraint.
        binding = (kinds != NONNEGATIVE) | (data["b"][program.starts] < np.inf)
        return program if binding.all() else program._part(v.size, np.arange(count), binding)

    @property
    def starts(self) -> Ints:
        """Each cone's first row."""
        return np.cumsum(self.sizes) - self.sizes

    def dual_residual(self, x: Floats, z: Floats) -> Floats:
        """P x + q + A'z: a subgradient in v and 0 in w, if z is a dual solution at x."""
        return self.P @ x + self.q + z @ self.A

    def by_kind(self) -> Iterator[tuple[int, Ints, Floats]]:
        """The cones of each kind and size: their rows, a cone in each row, and their powers."""
        keys = self.kinds + 6 * self.sizes
        for key in np.unique(keys).tolist():
            chosen = keys == key
            yield key % 6, self.starts[chosen, None] + np.arange(key // 6), self.powers[chosen]

    @property
    def polyhedral(self) -> bool:
        return bool((self.kinds <= NONNEGATIVE).all())

    def restrict(self, kept: Ints, zero_allowed: bool) -> "ConeProgram":
        """The programme for the entries `kept`, the others being zero, up to a constant.

        Parts that no longer touch v are dropped if `zero_allowed` shows that they are feasible.
        """
        columns = np.r_[kept, self.width : len(self.q)]
        cones = np.ones(len(self.kinds), bool)
        if zero_allowed:
            component = self.components(columns)
            needed = np.isin(component, component[: len(kept)])
            columns, cones = columns[needed[: len(columns)]], needed[len(columns) :]
        return self._part(len(kept), columns, cones)

    def _part(self, width: int, columns: Ints, cones: Mask) -> "ConeProgram":
        rows = np.repeat(cones, self.sizes)
        return ConeProgram(
            width,
            self.P[:, columns][columns],
            self.q[columns],
            self.A[:, columns][rows],
            self.h[rows],
            self.kinds[cones],
            self.sizes[cones],
            self.powers[cones],
            self.constant,
        )

    def components(self, columns: Ints) -> Ints:
        """A label for each of some variables, then for each cone, shared by all that are linked."""
        links = sparse.vstack(
            [self.P[:, columns][columns], self._incidence[:, columns]], format="csr"
        )
        links.resize((links.shape[0], links.shape[0]))
        return connected_components(links, directed=False)[1]

    def scaled(self, unit: Floats, weight: float, typical: float | None = None) -> "ConeProgram":
        """weight * f(unit * v).

        Cones ignore a common scale, so the other variables are put in a `typical` unit: by
        default that of v.
        """
        typical = typical or geometric_mean(unit)
        # A variable that costs almost nothing drifts off in an interior-point method.
        linear = weight * typical * np.abs(self.q[self.width :]).max(initial=0.0)
        square = weight * typical**2 * self.P.diagonal()[self.width :].max(initial=0.0)
        if 0 < (cost := max(linear, np.sqrt(square))) < CHEAP:
            typical *= CHEAP / cost
        scale = np.r_[unit, np.full(len(self.q) - self.width, typical)]
        A, P = self.A.copy(), self.P.copy()
        A.data *= np.repeat(scale / typical, np.diff(A.indptr))
        P.data *= weight * np.repeat(scale, np.diff(P.indptr)) * scale[P.indices]
        q, constant = weight * scale * self.q, weight * self.constant
        return replace(self, P=P, q=q, A=A, h=self.h / typical, constant=constant)

    def conic(self, v: Any) -> tuple[Any, list[Any]]:
        """The programme in CVXPY again, for any solver that has its cones."""
        extra = len(self.q) - self.width
        x = cp.hstack([v, cp.Variable(extra)]) if extra else v
        objective = self.q @ x
        if self.P.nnz:
            used = np.flatnonzero(self.P.diagonal())
            objective += cp.quad_form(x[used], self.P[:, used][used] / 2, assume_PSD=True)
        A, constraints = self.A.tocsr(), []
        for kind, rows, powers in self.by_kind():
            slack = self.h[rows.ravel()] - A[rows.ravel()] @ x
            constraints += _in_cones(kind, rows.shape[1], slack, powers)
        return objective, constraints

    @cached_property
    def _incidence(self) -> sparse.csc_array:
        """Which variables each cone involves."""
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes)
        entries = (np.ones(self.A.nnz), owner[self.A.indices], self.A.indptr)
        return sparse.csc_array(entries, shape=(len(self.sizes), len(self.q)))


def geometric_mean(values: Floats) -> float:
    return float(np.exp(np.log(values).mean())) if values.size else 1.0


def side_of(triangle: int) -> int:
    return int(np.sqrt(2 * triangle))


def triangle(size: int) -> tuple[Ints, Ints, Floats]:
    """The row, column and factor of each entry of a semidefinite cone's vector.

    Clarabel lists the upper triangle by columns, with off-diagonal entries times sqrt(2).
    """
    column, row = np.tril_indices(side_of(size))
    return row, column, np.where(row == column, 1.0, np.sqrt(2))


def unpacked(vectors: Floats) -> Floats:
    """The symmetric matrix of each row of `vectors`."""
    row, column, factor = triangle(vectors.shape[1])
    matrices = np.zeros((len(vectors), row[-1] + 1, row[-1] + 1))
    matrices[:, row, column] = matrices[:, column, row] = vectors / factor
    return matrices


def _in_cones(kind: int, size: int, slack: Any, powers: Floats) -> list[Any]:
    """CVXPY constraints that put each run of `size` entries of `slack` in a cone."""
    if kind <= NONNEGATIVE:
        return [slack == 0 if kind == ZERO else slack >= 0]
    cones = cp.reshape(slack, (size, len(powers)), order="F")
    if kind == SECOND_ORDER:
        return [cp.SOC(cones[0], cones[1:], axis=0)]
    if kind == EXPONENTIAL:
        return [cp.ExpCone(cones[0], cones[1], cones[2])]
    if kind == POWER:
        return [cp.PowCone3D(cones[0], cones[1], cones[2], powers)]
    row, column, factor = triangle(size)
    matrices = [cp.Variable((side_of(size), side_of(size)), PSD=True) for _ in powers]
    return [cp.multiply(factor, M[row, column]) == cones[:, i] for i, M in enumerate(matrices)]
