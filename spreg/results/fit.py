"""A fitted model."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.certificate.report import Certificate
from spreg.data.sample import Coordinates, storage_of
from spreg.results import duals
from spreg.results.record import INTERCEPT, OBJECTIVE, SPREAD, Record
from spreg.store.pickling import storable
from spreg.terms.base import Term
from spreg.terms.protocol import Constraint, Loss

if TYPE_CHECKING:
    import pandas as pd

    from spreg.results.bounds import ScoreBounds
    from spreg.results.summary import Summary


@storable
class Fit:
    """Coefficients, with the proof that they solve the model.

    Attributes:
        model: The model, with every Param bound.
        coef: One coefficient for each column, in the user's units. Zeros are exact.
        intercept: 0 if none was fitted.
        objective: The loss plus the penalties; in standardised terms with `standardize=True`.
        solver: The engine whose answer this is.
        history: For concave penalties, the objective after the convex start and each reweighting.
    """

    def __init__(
        self, model: Any, record: Record, coordinates: Coordinates, history: Sequence[float] = ()
    ) -> None:
        self.model, self._record, self._coordinates = model, record, coordinates
        coef, intercepts = in_user_units(record, coordinates)
        self.coef = np.zeros(coordinates.schema.width)
        self.coef[record.columns] = coef[0]
        self.intercept = float(intercepts[0])
        self.objective = float(record.figures[OBJECTIVE, 0])
        self.solver = record.solver
        self.history = np.array(history or [self.objective])

    @cached_property
    def certificate(self) -> Certificate:
        """The optimality conditions at `coef`, on the full data."""
        return self._record.certificate()

    @property
    def attempts(self) -> tuple[tuple[str, str], ...]:
        """Each engine that was tried, in order, with why it failed or else "certified"."""
        return self._record.attempts

    @property
    def names(self) -> list[str]:
        """The name of each column: "x0", "x1" and so on for an array."""
        return list(self._coordinates.schema.names)

    @property
    def support(self) -> Ints:
        """The positions of the non-zero coefficients."""
        return np.flatnonzero(self.coef)

    @property
    def n_samples(self) -> int:
        """The number of rows of positive weight."""
        return len(self._coordinates.root)

    @property
    def sigma(self) -> float | None:
        """‖r‖ / √n: the noise estimate of `ScaledLoss` and `SqrtLoss`, or 0 if it interpolates.

        For other losses on the residuals it is only their size; for the rest it is None.
        """
        if self.loss is not None and not self.loss.residual_based:
            return None
        return float(self._record.figures[SPREAD, 0])

    @property
    def unique(self) -> bool | None:
        """Whether no other coefficients are optimal. None if not tested, or not convex."""
        return None if self._record.layout.concave else self._record.strict[0]

    @property
    def loss(self) -> Loss | None:
        first = self._record.layout.terms[0]
        return first if isinstance(first, Loss) else None

    @property
    def coordinates(self) -> Coordinates:
        """The columns' means and scales, and their names and groups."""
        return self._coordinates

    def linear_predictor(self, X: Any) -> Floats:
        """intercept + X coef. A table's columns are matched by name."""
        support = self.support
        matrix = storage_of(self._coordinates.schema.encode(X))
        return matrix.times(support, self.coef[None, support])[0] + self.intercept

    def predict(self, X: Any) -> Floats:
        """The fitted mean for new rows: a probability for `LogisticLoss`, a rate for Poisson."""
        eta = self.linear_predictor(X)
        return eta if self.loss is None else self.loss.mean(eta)

    def dual(self, term: Term) -> Any:
        """The dual variable of one of the model's terms.

        - A loss: the dual point u, one value for each row; the residuals for `SquaredLoss`.
        - A penalty: its subgradient, strength included, with one value for every column. With no
          constraints, these add up to the scores X'u / n.
        - `L1Ball`: the equivalent `lam`. `ScoreTube`: a value for each column, signed as its score.
        - Other constraints: the multiplier nu of + nu'(A coef - b), never negative for an
          inequality.

        Values that go with columns come as a pandas Series if the data were a table.
        """
        owner = self.model.position_of(term)
        dual = duals.dual_of(self._record, owner, self._coordinates)
        schema, own = self._coordinates.schema, self._record.layout.terms[owner]
        if not schema.named or not own.dual_by_column:
            return dual
        import pandas as pd

        names = pd.Index(self.names)
        if isinstance(own, Constraint):
            names = names[self._record.where(owner)]
        if dual.ndim == 2:
            return pd.DataFrame(dual, index=["lower", "upper"], columns=names)
        return pd.Series(dual, index=names, name=own.name)

    def scores(self) -> "pd.DataFrame":
        """The KKT picture as a table, with one row for each column.

        `score` is X'u / n, net of the multipliers of linear constraints and fusion. `pressure` is
        how hard the score that is left for the ℓ1 and group norms presses against them: at most 1
        for a zero coefficient, and 1 for a non-zero one. It is NaN where no such norm applies.
        With a `ScoreTube`, `tube` has the scores X'r / n that it bounds.
        """
        import pandas as pd

        scores = duals.core_scores(self._record)
        assert self._record.scores is not None
        core, whole = duals.core(self._record, self._record.full(len(scores)))
        pressure = np.full(len(scores), np.nan)
        if whole and core.shrinks:
            pressure = np.where(core.holds(), core.pressure(scores[None])[0], np.nan)
        columns = {"coef": self.coef, "score": self._record.scores[0], "pressure": pressure}
        if self._record.tube is not None:
            columns["tube"] = self._record.tube
        return pd.DataFrame(columns, index=pd.Index(self.names, name="column"))

    def score_bounds(self) -> "ScoreBounds":
        """What `sp.plot(fit)` draws: the tuple (scores, lower, upper, label).

        Each score lies between its bounds, and on one if its coefficient is not zero. A bound is
        NaN or infinite where none applies or is known. The label says what the scores are: those
        of groups, for one, are divided by their bounds.
        """
        from spreg.results.bounds import score_bounds

        return score_bounds(self, self._record)

    def table(self, all: bool = False) -> "pd.DataFrame":
        """The non-zero coefficients (or `all` of them) by name, in column order.

        It has each one's group where the design has groups, and its standardised value with
        `standardize=True`.
        """
        import pandas as pd

        schema = self._coordinates.schema
        rows = np.arange(schema.width) if all else self.support
        columns: dict[str, Any] = {"coef": self.coef[rows]}
        if self._coordinates.standardize:
            columns["standardized"] = self._record.full(schema.width)[rows]
        if schema.terms is not None:
            names, numbers = schema.groups()
            columns["group"] = [names[number] for number in numbers[rows]]
        return pd.DataFrame(columns, index=pd.Index([schema.names[j] for j in rows], name="column"))

    def summary(self) -> "Summary":
        """The formula, the non-zero coefficients, the active constraints and the verdict."""
        from spreg.results.summary import summarise

        return summarise(self, self._record)

    def __repr__(self) -> str:
        return (
            f"<Fit: {np.count_nonzero(self.coef)} of {len(self.coef)} coefficients non-zero, "
            f"objective {self.objective:.6g}, {self.certificate.verdict}>"
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def in_user_units(record: Record, coordinates: Coordinates) -> tuple[Floats, Floats]:
    """The coefficients of a record's columns, and the intercepts."""
    coef, layout = record.b, record.layout
    if coordinates.standardize:
        coef = coef / coordinates.scale[record.columns]
        for owner, term in enumerate(layout.terms):
            if isinstance(term, Constraint) and type(term).settle is not Constraint.settle:
                full = np.zeros((len(coef), len(coordinates.scale)))
                full[:, record.columns] = coef
                where = record.where(owner)
                full[:, where] = term.settle(full[:, where])
                coef = full[:, record.columns]
    return coef, layout.baseline + record.figures[INTERCEPT] - coef @ coordinates.mean[
        record.columns
    ]
