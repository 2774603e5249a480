"""The certificate as users see it."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from spreg.store.pickling import storable

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["gap", "kkt", "stationary"]


@storable
class Violation(NamedTuple):
    name: str
    kind: str
    size: float


@storable
@dataclass(frozen=True, repr=False)
class Certificate:
    """The optimality conditions of a model at some coefficients, on the full data.

    Attributes:
        kind: "gap": a feasible dual point bounds the distance to the optimal value.
            "stationary": the model is not convex, and nothing global is claimed. "kkt": residuals
            only, in a result stored by version 0.2.0 or earlier.
        gap: (primal - dual) / primal, with the primal rid of constants and outliers and with a
            floor under it; None for other kinds.
        stationarity: The largest unbalanced gradient of a column, against the gradient's size.
        feasibility: The largest violation of a constraint, against its own terms. From
            `Model.certify`, what the move to a feasible point costs.
        complementarity: The loss's part of the gap, against the loss alone.
        tol: The tolerance of the verdict.
        ok: The verdict: the constraints hold to rounding, and `gap` and `complementarity` are at
            most `tol`. For a concave penalty, that is so with its tangent in its place.
        local_minimum: For a concave penalty, whether the second-order test shows a strict local
            minimum. None if the test does not apply or cannot tell.
        implied_lam: From `Model.certify` with one penalty: the strength that the coefficients
            fit best. Other packages' conventions show up here as factors of 2 or n.
    """

    kind: Kind
    gap: float | None
    stationarity: float
    feasibility: float
    complementarity: float
    tol: float
    ok: bool
    local_minimum: bool | None = None
    implied_lam: float | None = None
    worst: tuple[Violation, ...] = ()

    def __bool__(self) -> bool:
        return self.ok

    def violations(self) -> "pd.DataFrame":
        """The worst columns, groups and constraints by name, worst first; empty if `ok`."""
        import pandas as pd

        return pd.DataFrame(list(self.worst), columns=list(Violation._fields))

    def to_dict(self) -> dict[str, Any]:
        """All fields as plain JSON values; a figure that is not finite is None."""
        fields = {key: _plain(value) for key, value in asdict(self).items() if key != "worst"}
        named = [{**v._asdict(), "size": _plain(v.size)} for v in self.worst]
        return {**fields, "violations": named}

    @property
    def verdict(self) -> str:
        """What is proved, in a sentence."""
        if not self.ok:
            return f"NOT certified at tol {self.tol:g}"
        if self.kind == "gap":
            return f"certified optimal: relative duality gap {self.gap:.1e}"
        if self.kind == "kkt":
            return "the KKT conditions hold; there is no duality gap to bound the objective"
        claim = "a strict local minimum" if self.local_minimum else "a stationary point"
        return f"certified as {claim}; the model is not convex, so better points may exist"

    def __repr__(self) -> str:
        figures = ["gap"] * (self.gap is not None and not self.ok)
        figures += ["stationarity", "feasibility", "complementarity"]
        lines = [self.verdict, ", ".join(f"{name} {getattr(self, name):.1e}" for name in figures)]
        if self.worst:
            lines.append(
                "worst: " + ", ".join(f"{v.kind} {v.name} ({v.size:.1e})" for v in self.worst[:5])
            )
        if self.implied_lam is not None and not self.ok:
            lines.append(f"these coefficients best fit a strength of {self.implied_lam:.6g}")
        return "Certificate: " + "\n  ".join(lines)


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and not np.isfinite(value) else value
