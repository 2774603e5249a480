"""A proof that some constraints have no common point.

Write them as h - A x in the cone K. If z is in the dual cone, then every such x has x'A'z <= h'z.
So A'z = 0 and h'z < 0 leave none (Farkas's lemma; Boyd and Vandenberghe 2004, section 5.8).
"""

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, diagonal
from spreg.certificate.cone_duals import into_dual_cone
from spreg.functions.cones import ConeProgram
from spreg.functions.conic_step import solve_cones
from spreg.problem.explicit import Explicit, Link
from spreg.problem.problem import Problem
from spreg.tolerances import FEASIBLE, MOST_CANCELLATION

SCALING_ROUNDS = 40


def is_infeasible(problem: Problem) -> bool:
    """Whether it is proved that no point is in the domain of every piece."""
    explicit = Explicit(problem)
    links = [link for link in explicit.links if link.function.constrains]
    if not links:
        return False
    programs = [link.function.cone_program(np.ones(link.typical.size), 1.0) for link in links]
    A, h = _balanced(*_stacked(links, programs, len(explicit.typical)), programs)
    nothing = sparse.csc_array((A.shape[1], A.shape[1]))
    settings = {"tolerance": 1e-12, "tol_infeas_abs": 1e-14, "tol_infeas_rel": 1e-12}
    found = np.array(solve_cones(nothing, np.zeros(A.shape[1]), A, h, programs, settings).z)
    parts = np.split(found, np.cumsum([len(program.h) for program in programs])[:-1])
    z = np.concatenate(list(map(into_dual_cone, programs, parts)))
    # What is left of A'z could be met only by an x that is far beyond the constraints' own sizes.
    allowance = FEASIBLE * (np.abs(h) @ np.abs(z)) + MOST_CANCELLATION * np.abs(z @ A).max(initial=0)
    return bool(-(h @ z) > allowance)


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
) -> tuple[sparse.csc_array, Floats]:
    """Each cone and variable scaled so that its entries have a geometric mean of 1.

    That is the scaling of Curtis and Reid (1972), and it is the same in any units.
    """
    sizes = np.concatenate([program.sizes for program in programs])
    cone_of_row = np.repeat(np.arange(len(sizes)), sizes)
    both = sparse.hstack([A, sparse.coo_array(h[:, None])], format="coo")
    both.eliminate_zeros()
    logs = np.log(np.abs(both.data))
    for labels in (cone_of_row[both.row], both.col) * SCALING_ROUNDS:
        logs -= (np.bincount(labels, logs) / np.maximum(np.bincount(labels), 1))[labels]
    both.data = np.sign(both.data) * np.exp(logs)
    columns = both.tocsc()
    return columns[:, :-1], columns[:, [-1]].toarray()[:, 0]
