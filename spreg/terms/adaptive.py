"""The adaptive ℓ1 penalty, whose weights come from a pilot estimate."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import linalg

from spreg.arrays import Floats
from spreg.data.design import Design
from spreg.data.storage import BLOCK_ENTRIES
from spreg.terms.penalties import L1
from spreg.terms.scope import Scope
from spreg.terms.slots import check_number

# The ridge pilot is solved directly while its Gram matrix is no wider than this.
WIDEST_GRAM = 2000


class AdaptiveL1(L1):
    """lam Σ w_j |b_j| with w_j = (|pilot_j| + offset)^(-gamma): the adaptive Lasso (Zou 2006).

    The default pilot is learnt from the rows being fitted, so cross-validation learns it anew in
    each fold. It is the least-squares ridge fit of y on all columns, standardised, whatever the
    model's loss. With `standardize=True`, pilots enter the weights as standardised coefficients.

    Args:
        lam: The strength.
        pilot: Coefficients in the user's units: one for each column of X, a dict or Series by
            name (0 where left out), a `Fit`, or a result of `threshold` or `refit`.
            Cross-validation takes these as they are, so it is optimistic if they came from the
            same rows.
        gamma: The exponent; 0 gives the Lasso.
        offset: Keeps the weights finite, in the units of the coefficients. With 0, a column whose
            pilot is 0 is excluded. For standardised columns the default is ‖pilot‖/√n, with n rows
            of positive weight; for others it is the same in each column's own units.
        ridge: The strength of the default pilot's penalty, ridge/2 ‖b‖².
        on: The columns to penalise. The default is all.
    """

    text = "{lam} sum_j |{b}_j| / (|pilot_j| + offset)^{gamma}"
    tex = (
        r"{lam}\sum_j\lvert {{{b}}}_j\rvert\,"
        r"(\lvert\mathrm{{pilot}}_j\rvert + \mathrm{{offset}})^{{-{gamma}}}"
    )

    def __init__(
        self,
        lam: Any,
        pilot: Any = None,
        gamma: Any = 1,
        *,
        offset: Any = None,
        ridge: Any = 0.01,
        on: Any = None,
    ) -> None:
        self.lam, self.pilot, self.gamma = lam, _coefficients(pilot), gamma
        self.offset, self.ridge, self.on = offset, ridge, on
        self.check()

    def check(self) -> None:
        super().check()
        check_number("AdaptiveL1's gamma", self.gamma)
        check_number("AdaptiveL1's ridge", self.ridge, strict=True)
        if self.offset is not None:
            check_number("AdaptiveL1's offset", self.offset)

    def resolve(self, scope: Scope) -> Self:
        sizes = scope.remember(
            "pilot", lambda: np.abs(self._pilot(scope)), self.pilot, float(self.ridge)
        )
        offset = self.offset
        if offset is None:
            units, target = scope.sample.design.units[scope.where], scope.sample.target
            size = np.linalg.norm(sizes * units) or np.linalg.norm(target) or 1.0
            offset = size / (units * np.sqrt(len(scope.sample.y)))
        with np.errstate(divide="ignore"):
            return self.replace(weights=(sizes + offset) ** -float(self.gamma))

    def _pilot(self, scope: Scope) -> Floats:
        """The pilot of the term's columns, in the model's coordinates."""
        sample, where = scope.sample, scope.where
        if self.pilot is None:
            return ridge_pilot(sample.design, sample.target, self.ridge)[where]
        if isinstance(self.pilot, Mapping) or np.size(self.pilot) == sample.design.p:
            schema = sample.coordinates.schema
            coef = schema.per_column(self.pilot, None, f"{self.name}(pilot=)", 0.0)[where]
        else:
            coef = scope.per_column("pilot", self.pilot, 0.0)
        if np.isinf(coef).any():
            name = scope.name_of(np.isinf(coef).argmax())
            raise ValueError(
                f"{self.name}(pilot=) is infinite for column {name!r}. Give a finite number."
            )
        return coef * sample.coordinates.scale[where]


def _coefficients(pilot: Any) -> Any:
    """A fit's coefficients, by name if its columns have names; anything else as it is."""
    if isinstance(pilot, str) or any(hasattr(type(pilot), name) for name in ("fit", "events")):
        raise TypeError(
            "AdaptiveL1's pilot must be coefficients or a Fit, or None for ridge; not "
            f"{type(pilot).__name__}. Fit the pilot's model first, and pass the Fit."
        )
    # Fits, and the results of `threshold` and `refit`, belong to higher layers.
    if not hasattr(type(pilot), "linear_predictor"):
        return pilot
    if getattr(pilot, "coordinates", pilot).schema.named:
        return dict(zip(pilot.names, pilot.coef.tolist(), strict=True))
    return pilot.coef


def ridge_pilot(design: Design, target: Floats, strength: float) -> Floats:
    """The minimiser of ‖target - Z b‖²/2 + strength/2 Σ (‖Z_j‖ b_j)²."""
    n, p, units = design.n, design.p, design.units
    dense = design.column_bytes >= 8 * n or n * p <= BLOCK_ENTRIES
    if dense and n <= min(p, WIDEST_GRAM):
        kernel, batch = strength * np.eye(n), 4 * BLOCK_ENTRIES // n
        for start in range(0, p, batch):
            columns = np.arange(start, min(start + batch, p))
            block = design.dense(columns) / units[columns, None]
            kernel += block.T @ block
        return design.scores(linalg.solve(kernel, target, assume_a="pos")[None])[0] / units**2
    scores = design.scores(target[None])[0] / units
    if dense and p <= WIDEST_GRAM and n * p <= 16 * BLOCK_ENTRIES:
        Z = design.dense() / units[:, None]
        return linalg.solve(Z @ Z.T + strength * np.eye(p), scores, assume_a="pos") / units
    from scipy.sparse.linalg import LinearOperator, cg

    def product(b: Floats) -> Floats:
        return design.scores(design.times((b / units)[None]))[0] / units + strength * b

    b, unfinished = cg(LinearOperator((p, p), product, dtype=np.float64), scores, rtol=1e-12)
    if unfinished:
        raise ValueError("AdaptiveL1's ridge pilot did not converge. Raise ridge=, or pass pilot=.")
    return b / units
