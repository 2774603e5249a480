"""One proximal-gradient step on a sum of cone programmes, by Clarabel, with its error measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints, Matrix
from spreg.functions import cones
from spreg.functions.cones import ConeProgram

# Settings in the order tried. The tightest can end in a worse iterate than a looser one does.
ATTEMPTS: tuple[dict[str, Any], ...] = (
    {"tolerance": 1e-11},
    {"tolerance": 1e-11, "max_step_fraction": 0.9, "static_regularization_constant": 1e-12},
    {"tolerance": 1e-9, "max_step_fraction": 0.9},
    {"tolerance": 1e-9, "equilibrate_enable": False, "max_step_fraction": 0.8},
)
GOOD_ENOUGH = 3e-9


@dataclass(frozen=True)
class Step:
    """Where the step ends, with each programme's variables and cone duals there.

    Attributes:
        error: The solver's residuals, recomputed here; its own status is not consulted.
    """

    point: Floats
    duals: list[tuple[Floats, Floats]]
    error: float


def proximal_step(
    parts: Sequence[tuple[ConeProgram, Ints | slice]], v: Floats, slope: Floats, length: float
) -> Step:
    """Minimise Σ program(z[where]) - slope'z + |z - v|² / (2 length) over z."""
    width, places, total = len(v), [], len(v)
    for program, where in parts:
        extra = len(program.q) - program.width
        places.append(np.r_[np.arange(width)[where], total : total + extra])
        total += extra
    programs = [program for program, _ in parts]
    P = sparse.diags_array(np.r_[np.full(width, 1 / length), np.zeros(total - width)], format="csc")
    # The variables are measured from v, which may be large in a direction that costs nothing.
    q, origin, blocks = np.zeros(total), np.zeros(total), []
    q[:width], origin[:width] = -slope, v
    for program, place in zip(programs, places, strict=True):
        q[place] += program.q + program.P @ origin[place]
        A, own = program.A.tocoo(), program.P.tocoo()
        blocks.append(sparse.csc_array((A.data, (A.row, place[A.col])), (A.shape[0], total)))
        if own.nnz:
            P = P + sparse.csc_array((own.data, (place[own.row], place[own.col])), P.shape)
    A = sparse.vstack(blocks, format="csc") if len(blocks) > 1 else blocks[0]
    h = np.concatenate([program.h for program in programs]) - A @ origin
    upper = sparse.triu(P, format="csc")

    best = (np.inf, np.zeros(total), np.zeros(len(h)))
    for attempt in ATTEMPTS:
        answer = solve_cones(upper, q, A, h, programs, attempt)
        x, s, z = np.array(answer.x), np.array(answer.s), np.array(answer.z)
        # Subgradients fall short by the cones' gap, and by residuals on all but z itself.
        stray = (P @ x + q + A.T @ z)[width:]
        error = abs(s @ z) + _largest(stray) * _largest(x) + np.abs(A @ x + s - h) @ np.abs(z)
        error = max(error, _largest(A @ x + s - h) / max(1.0, _largest(x), _largest(h)))
        if error < best[0]:
            best = (error, x, z)
        if error <= GOOD_ENOUGH:
            break
    error, x, z = best[0], best[1] + origin, best[2]
    duals = np.split(z, np.cumsum([len(program.h) for program in programs])[:-1])
    return Step(x[:width], [(x[at], z) for at, z in zip(places, duals, strict=True)], float(error))


def solve_cones(
    P: Matrix,
    q: Floats,
    A: Matrix,
    h: Floats,
    programs: list[ConeProgram],
    settings: dict[str, Any],
) -> Any:
    """Clarabel's answer to min x'Px/2 + q'x with h - Ax in the programmes' cones. P is upper."""
    stacked = [cone for program in programs for cone in _cones(program)]
    return clarabel.DefaultSolver(P, q, A, h, stacked, _settings(**settings)).solve()


def _largest(values: Floats) -> float:
    return float(np.abs(values).max(initial=0.0))


def _settings(tolerance: float, **others: Any) -> Any:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    for name, value in others.items():
        setattr(settings, name, value)
    return settings


def _cones(program: ConeProgram) -> list[Any]:
    zero, nonnegative = (int(count) for count in np.bincount(program.kinds, minlength=2)[:2])
    made = [clarabel.ZeroConeT(zero), clarabel.NonnegativeConeT(nonnegative)]
    rest = (
        values[zero + nonnegative :].tolist()
        for values in (program.kinds, program.sizes, program.powers)
    )
    for kind, size, power in zip(*rest, strict=True):
        if kind == cones.SECOND_ORDER:
            made.append(clarabel.SecondOrderConeT(size))
        elif kind == cones.SEMIDEFINITE:
            made.append(clarabel.PSDTriangleConeT(cones.side_of(size)))
        elif kind == cones.EXPONENTIAL:
            made.append(clarabel.ExponentialConeT())
        else:
            made.append(clarabel.PowerConeT(power))
    return made
