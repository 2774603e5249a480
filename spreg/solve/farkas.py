"""A proof that some constraints have no common point.

Write them as h - A x in the cone K. If z is in the dual cone, then every such x has x'A'z <= h'z.
So A'z = 0 and h'z < 0 leave none (Farkas's lemma; Boyd and Vandenberghe 2004, section 5.8).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, diagonal
from spreg.certificate.cone_duals import into_dual_cone
from spreg.functions.cones import ConeProgram
from spreg.functions.conic_step import solve_cones
from spreg.problem.explicit import Explicit, Link
from spreg.problem.point import Point
from spreg.problem.problem import Problem
from spreg.tolerances import FEASIBLE, MOST_CANCELLATION

SCALING_ROUNDS = 40
SETTINGS = {"tolerance": 1e-12, "tol_infeas_abs": 1e-14, "tol_infeas_rel": 1e-12}


class Feasibility(NamedTuple):
    """`point` is a solver's, and is not checked. `impossible` is proved."""

    point: Point | None
    impossible: bool


def feasibility_of(problem: Problem) -> Feasibility:
    """A point in the domain of every piece, sought in the constraints' own units, or the proof."""
    explicit = Explicit(problem)
    links = [link for link in explicit.links if link.function.constrains]
    if not links:
        return Feasibility(None, False)
    programs = [link.function.cone_program(np.ones(link.typical.size), 1.0) for link in links]
    width = len(explicit.typical)
    A, h, units = _balanced(*_stacked(links, programs, width), programs)
    nothing = sparse.csc_array((A.shape[1], A.shape[1]))
    answer = solve_cones(nothing, np.zeros(A.shape[1]), A, h, programs, SETTINGS)
    parts = np.split(np.array(answer.z), np.cumsum([len(program.h) for program in programs])[:-1])
    z = np.concatenate(list(map(into_dual_cone, programs, parts)))
    # What is left of A'z could be met only by an x that is far beyond the constraints' own sizes.
    allowance = FEASIBLE * (np.abs(h) @ np.abs(z)) + MOST_CANCELLATION * np.abs(z @ A).max(
        initial=0
    )
    if -(h @ z) > allowance:
        return Feasibility(None, True)
    x = (np.array(answer.x) * units)[:width]
    solved = "Solved" in str(answer.status) and np.isfinite(x).all()
    return Feasibility(explicit.point(x, [None] * len(explicit.links)) if solved else None, False)


def _stacked(
    links: list[Link], programs: list[ConeProgram], width: int
) -> tuple[sparse.coo_array, Floats]:
    """A and h, over x and then each programme's own variables."""
    rows, constants = [], []
    for link, program in zip(links, programs, strict=True):
        on_argument = program.A[:, : program.width]
        matrix = diagonal(np.ones(width))[link.where] if link.matrix is None else link.matrix.T
        own = [program.A[:, program.width :] if other is program else None for other in programs]
        rows.append([sparse.csr_array(on_argument @ matrix), *own])
        constants.append(program.h - on_argument @ (link.shift + np.zeros(program.width)))
    return sparse.block_array(rows, format="coo"), np.concatenate(constants)


def _balanced(
    A: sparse.coo_array, h: Floats, programs: list[ConeProgram]
) -> tuple[sparse.csc_array, Floats, Floats]:
    """A and h with a geometric mean of 1 in each cone and each column, and the units of x.

    That is the scaling of Curtis and Reid (1972), and it is the same in any units.
    """
    sizes = np.concatenate([program.sizes for program in programs])
    cone_of_row = np.repeat(np.arange(len(sizes)), sizes)
    both = sparse.hstack([A, sparse.coo_array(h[:, None])], format="coo")
    both.eliminate_zeros()
    logs, column_logs = np.log(np.abs(both.data)), np.zeros(both.shape[1])
    for _ in range(SCALING_ROUNDS):
        logs -= _means(cone_of_row[both.row], logs, len(sizes))[cone_of_row[both.row]]
        means = _means(both.col, logs, both.shape[1])
        logs, column_logs = logs - means[both.col], column_logs + means
    both.data = np.sign(both.data) * np.exp(logs)
    columns, units = both.tocsc(), np.exp(column_logs[-1] - column_logs[:-1])
    return columns[:, :-1], columns[:, [-1]].toarray()[:, 0], units


def _means(labels: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(labels, values, count) / np.maximum(np.bincount(labels, minlength=count), 1)
