"""A penalised model and its constrained twin, both solved and compared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spreg.data.dataset import Dataset, read
from spreg.functions.expression import Expression
from spreg.model import Model
from spreg.model.fitting import sample_for
from spreg.results.fit import Fit
from spreg.results.summary import Summary
from spreg.solve.options import Options
from spreg.store.pickling import storable
from spreg.terms.balls import L1Ball
from spreg.terms.base import Sum, Term
from spreg.terms.glm import LogisticLoss, PoissonLoss
from spreg.terms.linear import Box
from spreg.terms.losses import SquaredLoss
from spreg.terms.penalties import L1
from spreg.terms.protocol import ConcavePenalty, Constraint, Penalty
from spreg.terms.scope import Memo, Scope
from spreg.terms.sublevel import PenaltyBall

# Under these losses, all optimal coefficients give the same fitted values.
STRICTLY_CONVEX = (SquaredLoss, LogisticLoss, PoissonLoss)
# A multiplier is rounding if lam * radius is under this share of what the fit gained.
NEGLIGIBLE_PRICE = 1e-10


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Equivalence:
    """The two forms of one problem, each with its certified fit.

    Attributes:
        twin: The form that was not given.
        lam: The strength of the penalised form.
        radius: The bound of the constrained form, on the penalty at unit strength.
        multiplier: The dual of that bound. It is `lam`, unless many strengths give the same fit.
        penalised: The fit of the penalised form.
        constrained: The fit of the constrained form.
        objective_difference: Between the two fits, in the penalised objective. It is relative to
            the objective's size plus its distance from the loss at zero coefficients.
        fitted_difference: The root mean square difference of the linear predictors; relative to
            the spread of y if the loss is on the residuals.
        coef_difference: The largest difference of a coefficient, relative to the largest one.
        tol: The tolerance of the two certificates.
    """

    twin: Model
    lam: float
    radius: float
    multiplier: float
    penalised: Fit
    constrained: Fit
    objective_difference: float
    fitted_difference: float
    coef_difference: float
    tol: float

    @property
    def active(self) -> bool:
        """Whether the bound binds: its multiplier is above zero."""
        return self.lam > 0 and self.multiplier > 0

    @property
    def ok(self) -> bool:
        """Whether the objectives agree, and the fitted values too if the loss makes them unique.

        The objectives may differ by 3 `tol` (two gaps and the bound's slack), and the fitted
        values by 3 √`tol`, which is what such gaps allow.
        """
        may_differ = not isinstance(self.penalised.model.loss, STRICTLY_CONVEX)
        return self.objective_difference <= 3 * self.tol and (may_differ or self._same_fitted)

    def summary(self) -> Summary:
        """Both models, their fits side by side, and the verdict."""
        fits = {"penalised": self.penalised, "constrained": self.constrained}
        table = pd.DataFrame(
            [(fit.objective, len(fit.support), fit.certificate.verdict) for fit in fits.values()],
            index=list(fits),
            columns=["objective", "non-zero", "certificate"],
        )
        differences = (
            f"objective {self.objective_difference:.1e}, fitted values "
            f"{self.fitted_difference:.1e}, coefficients {self.coef_difference:.1e}"
        )
        return Summary(
            (
                *((name.capitalize(), str(fit.model)) for name, fit in fits.items()),
                ("Fits", table),
                ("Relative differences", differences),
                ("Verdict", "\n".join([self._verdict, *self._notes()])),
            )
        )

    def __repr__(self) -> str:
        return f"<Equivalence: {self._verdict}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _same_fitted(self) -> bool:
        return self.fitted_difference <= 3 * self.tol**0.5

    @property
    def _verdict(self) -> str:
        return (
            f"lam {self.lam:.6g} and radius {self.radius:.6g} {'agree' if self.ok else 'DISAGREE'}"
            f", constraint {'active' if self.active else 'inactive'}"
        )

    def _notes(self) -> list[str]:
        notes = []
        if not self.active:
            notes.append("The bound has no effect: any larger radius gives the same objective.")
        elif self.radius == 0:
            notes.append(f"At radius 0, every lam from {self.multiplier:.6g} up gives this fit.")
        if self.ok and not self._same_fitted:
            notes.append("The fitted values are not unique: both fits reach the same objective.")
        elif self.ok and (
            self.coef_difference > 3 * self.tol**0.5 or self.penalised.unique is False
        ):
            notes.append("The coefficients are not unique: compare the fitted values instead.")
        return notes


def equivalence(
    model: Model,
    X: Any,
    y: Any = None,
    term: Term | None = None,
    *,
    sample_weight: Any = None,
    **options: Any,
) -> Equivalence:
    """Turn a penalty into a bound, or a bound into a penalty; solve both models and compare them.

    A solution b of loss + lam P(b) also solves the loss subject to P <= P(b). Conversely, the
    multiplier of P <= radius is the lam at which the penalty gives the same fit. A plain `L1` pairs
    with `L1Ball`, and any other convex penalty with `PenaltyBall`. The other terms stay.

    Args:
        model: A convex model with every Param bound.
        X: The predictors, as for `Model.fit`.
        y: The response, its column's name or a formula.
        term: The penalty or ball to turn. It may be left out if the model has only one.
        sample_weight: A non-negative weight for each row.
        **options: Those of `Model.fit`, for both fits.
    """
    term = _chosen(model, term)
    settings, data = Options.of(options), read(X, y, sample_weight)
    given = model.fit(data, **options)
    scope = Scope(sample_for(model, data, settings), Memo(), term.name, term.on)
    null = _null_objective(model, data, settings)
    if isinstance(term, Penalty):
        lam, radius = _strength(term), _spent(term, given, scope)
        _refuse_false_strength(term, given, scope, lam * radius)
        penalty, ball = term, _ball(term, radius)
        twin = _swapped(model, term, ball)
        penalised, constrained = given, twin.fit(data, **options)
        multiplier = float(constrained.dual(ball))
    else:
        radius = float(term.radius)
        lam = multiplier = _price(term, given, abs(null - given.objective))
        penalty = L1(lam, on=term.on) if isinstance(term, L1Ball) else term.as_penalty(lam)
        twin = _swapped(model, term, penalty)
        penalised, constrained = twin.fit(data, **options), given
    charged = constrained.objective + (lam and lam * _spent(penalty, constrained, scope))
    scale = abs(penalised.objective) + abs(null - penalised.objective)
    largest = max(np.abs(fit.coef).max() for fit in (penalised, constrained))
    return Equivalence(
        twin,
        lam,
        radius,
        multiplier,
        penalised,
        constrained,
        abs(charged - penalised.objective) / (scale or 1.0),
        _fitted_difference(penalised, constrained, data),
        float(np.abs(penalised.coef - constrained.coef).max() / (largest or 1.0)),
        settings.tol,
    )


def _chosen(model: Model, term: Term | None) -> Any:
    """The model's own term that is to change sides."""
    if not isinstance(model, Model):
        raise TypeError(f"equivalence takes a Model first, not {type(model).__name__}.")
    for own in model.penalties:
        if isinstance(own, ConcavePenalty):
            raise ValueError(
                f"{own.name} is concave, and the penalised and constrained forms are equivalent "
                "only in a convex model. Remove it, or use a convex penalty."
            )
    able: list[Term] = [t for t in model.terms if isinstance(t, Penalty | L1Ball | PenaltyBall)]
    if term is not None:
        own = model.terms[model.position_of(term)]
        if own not in able:
            raise ValueError(f"{own.name} has no twin. Pass a penalty, L1Ball or PenaltyBall.")
        able = [own]
    if not able:
        raise ValueError("The model has no penalty, L1Ball or PenaltyBall to turn. Add one.")
    if len(able) > 1:
        raise ValueError(
            f"The model has several terms that could be turned: {', '.join(map(repr, able))}. "
            "Choose one with term=."
        )
    if tuple(model.objective) == (able[0],):
        raise ValueError(
            f"{able[0].name} is the whole objective, so its twin would have nothing to minimise. "
            "Add a loss."
        )
    return able[0]


def _swapped(model: Model, old: Term, new: Term) -> Model:
    terms = [*model.terms, new]
    del terms[model.position_of(old)]
    limits = [t for t in terms if isinstance(t, Constraint)]
    return Model(Sum(tuple(t for t in terms if not isinstance(t, Constraint))), limits)


def _ball(penalty: Penalty, radius: float) -> L1Ball | PenaltyBall:
    if type(penalty) is L1 and penalty.weights is None:
        return L1Ball(radius, on=penalty.on)
    return PenaltyBall(penalty, radius)


def _strength(penalty: Penalty) -> float:
    return float(penalty.factor * vars(penalty).get("lam", 1.0))


def _own_coefficients(fit: Fit, scope: Scope) -> Any:
    b = fit.coef * fit.coordinates.scale
    return b if scope.columns is None else b[scope.columns]


def _spent(penalty: Penalty, fit: Fit, scope: Scope) -> float:
    """The penalty at unit strength, at a fit's coefficients."""
    return PenaltyBall(penalty, 0.0).resolve(scope).measure(_own_coefficients(fit, scope))


def _refuse_false_strength(penalty: Penalty, fit: Fit, scope: Scope, expected: float) -> None:
    """A subclass may use its `lam` in any way, but only a multiplier has a radius to match."""
    resolved, b = penalty.resolve(scope), _own_coefficients(fit, scope)
    value = resolved.strength * Expression(resolved.conic, len(b), penalty.name).value(b)
    if not np.isclose(value, expected, rtol=1e-8, atol=0):
        raise ValueError(
            f"{penalty.name} is not proportional to its lam, so lam is not its strength. Give "
            "that attribute another name, and scale the penalty by multiplying it."
        )


def _price(ball: L1Ball | PenaltyBall, fit: Fit, gain: float) -> float:
    lam = float(fit.dual(ball))
    if np.isinf(lam):
        raise ValueError(
            f"No finite strength matches {ball}: that penalty is smooth at zero, so it never sets "
            "the coefficients exactly to zero. Use a radius above 0."
        )
    return 0.0 if 0 < lam * ball.radius < NEGLIGIBLE_PRICE * gain else lam


def _null_objective(model: Model, data: Dataset, settings: Options) -> float:
    if model.loss is None:
        return 0.0
    return Model(model.loss, [Box(0.0, 0.0)]).fit(data, None, settings.fit_intercept).objective


def _fitted_difference(first: Fit, second: Fit, data: Dataset) -> float:
    apart = first.linear_predictor(data) - second.linear_predictor(data)
    spread = 1.0
    if first.loss is None or first.loss.residual_based:
        level = np.average(data.y, weights=data.weights) * first.coordinates.fit_intercept
        spread = np.average((data.y - level) ** 2, weights=data.weights) or 1.0
    return float(np.sqrt(np.average(apart**2, weights=data.weights) / spread))
