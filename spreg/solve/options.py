"""The options that every fitting call takes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from spreg.scalars import count, number
from spreg.tolerances import DEFAULT_TOL

SOLVER_NAMES = ("auto", "native", "proximal", "clarabel", "ecos", "scs", "osqp", "highs")
# Solvers count in 32 bits, and no run comes near this many iterations.
MOST_ITERATIONS = 2**31 - 1


@dataclass(frozen=True)
class Options:
    """How to fit.

    Attributes:
        fit_intercept: Fit an intercept, which is never penalised.
        standardize: Let penalties, `L1Ball` and `ScoreTube` act on the coefficients of columns
            with mean square 1 (centred, if there is an intercept).
        solver: "auto", "native", "proximal", "clarabel", "ecos", "scs", "osqp" or "highs". If the
            named one cannot reach a certificate, another takes over.
        tol: The tolerance of the certificate.
        max_iter: A limit on each engine's iterations.
        solver_options: Settings passed through CVXPY to the named conic solver.
        lla_steps: For concave penalties, stop after this many reweightings of the convex start;
            1 is the one-step estimator. The default runs to a stationary point.
    """

    fit_intercept: bool = True
    standardize: bool = False
    solver: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int | None = None
    solver_options: Mapping[str, Any] | None = None
    lla_steps: int | None = None
    allows_escape: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for flag in ("fit_intercept", "standardize"):
            if not isinstance(getattr(self, flag), bool | np.bool_):
                raise TypeError(f"{flag} must be True or False, not {getattr(self, flag)!r}.")
            object.__setattr__(self, flag, bool(getattr(self, flag)))
        if not isinstance(self.solver, str) or self.solver.lower() not in SOLVER_NAMES:
            raise ValueError(
                f"solver must be one of {', '.join(SOLVER_NAMES)}; not {self.solver!r}."
            )
        object.__setattr__(self, "solver", self.solver.lower())
        number("tol", self.tol, high=1.0, ends="()")
        if self.max_iter is not None:
            limit = min(count("max_iter", self.max_iter), MOST_ITERATIONS)
            object.__setattr__(self, "max_iter", limit)
        if self.lla_steps is not None:
            count("lla_steps", self.lla_steps, low=0)
        if not isinstance(self.solver_options, Mapping | None):
            raise TypeError(f"solver_options must be a dict, not {self.solver_options!r}.")
        if self.solver_options and self.solver in SOLVER_NAMES[:3]:
            raise ValueError("solver_options need a conic solver: pass solver='clarabel', say.")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """The options in keyword arguments, with an error that lists them for an unknown one."""
        known = [field.name for field in fields(cls)]
        for name in given:
            if name not in known:
                raise TypeError(f"Unknown option {name!r}. The options are {', '.join(known)}.")
        return cls(**given)


class Resampling(Options):
    """The same options, for a fold or a subsample.

    Part of the rows may be separable where all of them are not. Under a concave penalty its fit
    then has no end, but a point far along the way predicts and selects as the limit does.
    """

    allows_escape = True
