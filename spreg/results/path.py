"""Fits along the values of one Param."""

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from spreg.arrays import Floats, Ints
from spreg.certificate.report import Certificate
from spreg.data.sample import Coordinates, storage_of
from spreg.results.fit import Fit, in_user_units
from spreg.results.record import GAP, OBJECTIVE, SPREAD, Record
from spreg.store.pickling import storable
from spreg.terms.protocol import Loss

if TYPE_CHECKING:
    import pandas as pd


@storable
class Path:
    """A certified fit at each value of a model's one free Param. `path[i]` is a `Fit`.

    Attributes:
        model: The model, with its Param still free.
        param: That Param's name.
        values: Its values, in the order given.
        order: The positions of the values, from the most regularised to the least.
        coefs: A SciPy sparse array, values x columns, in the user's units.
        intercepts: The intercept at each value.
        objectives: The objective at each value.
        exact_knots: Whether the values are the Lasso's knots, between which it is linear.
    """

    def __init__(
        self,
        model: Any,
        values: Floats,
        order: Ints,
        records: Sequence[Record],
        coordinates: Coordinates,
        exact_knots: bool = False,
    ) -> None:
        self.model, self.param, self.values, self.order = model, model.params[0], values, order
        self._records, self.coordinates, self.exact_knots = records, coordinates, exact_knots
        self._rank = np.argsort(order)
        self._ends = np.cumsum([len(record.b) for record in records])
        data, indices, counts, intercepts = [], [], [np.zeros(1, np.intp)], []
        for record in records:
            coef, constants = in_user_units(record, coordinates)
            rows, places = coef.nonzero()
            data.append(coef[rows, places])
            indices.append(record.columns[places])
            counts.append(np.bincount(rows, minlength=len(coef)))
            intercepts.append(constants)
        parts = (np.concatenate(data), np.concatenate(indices), np.concatenate(counts).cumsum())
        coefs = sparse.csr_array(parts, shape=(len(values), coordinates.schema.width))
        self.coefs = coefs if (np.diff(order) > 0).all() else coefs[self._rank]
        self.intercepts = np.concatenate(intercepts)[self._rank]
        self.objectives = self._figure(OBJECTIVE)

    @property
    def names(self) -> list[str]:
        return list(self.coordinates.schema.names)

    @property
    def nonzeros(self) -> Ints:
        """The number of non-zero coefficients at each value."""
        return np.diff(self.coefs.indptr).astype(np.intp)

    @property
    def residual_sizes(self) -> Floats:
        """The weighted root mean square of y - intercept - X coef at each value."""
        return self._figure(SPREAD)

    @cached_property
    def certificates(self) -> list[Certificate]:
        return [record.certificate(row) for record, row in map(self._locate, range(len(self)))]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, i: int) -> Fit:
        i = range(len(self))[operator.index(i)]
        record, row = self._locate(i)
        model = self.model.bind(**{self.param: float(self.values[i])})
        return Fit(model, record.single(row), self.coordinates)

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))

    def linear_predictor(self, X: Any) -> Floats:
        """intercept + X coef, with one row for each value and one column for each row of X."""
        used = np.unique(self.coefs.indices).astype(np.intp)
        matrix = storage_of(self.coordinates.schema.encode(X))
        return matrix.times(used, self.coefs[:, used].toarray()) + self.intercepts[:, None]

    def predict(self, X: Any) -> Floats:
        """The fitted means, as values x rows."""
        eta, first = self.linear_predictor(X), self._records[0].layout.terms[0]
        return first.mean(eta) if isinstance(first, Loss) else eta

    def table(self) -> "pd.DataFrame":
        """One row for each value: the support's size, the objective and the gap or residual."""
        import pandas as pd

        figure = "gap" if self._records[0].kind == "gap" else "stationarity"
        columns = {self.param: self.values, "nonzeros": self.nonzeros, "objective": self.objectives}
        return pd.DataFrame({**columns, "intercept": self.intercepts, figure: self._figure(GAP)})

    def events(self) -> "pd.DataFrame":
        """Where columns "enter", "leave" or "change sign", from the most regularised value on.

        The Param's column has the first value at which the change shows; with `values="knots"`,
        the exact value at which it happens.
        """
        import pandas as pd

        signs = self.coefs[self.order].sign()
        previous = sparse.vstack([sparse.csr_array((1, signs.shape[1])), signs[:-1]], format="csr")
        steps, columns = (signs - previous).nonzero()
        before, after = (
            np.ravel(s[steps, columns]) if len(steps) else steps for s in (previous, signs)
        )
        actions = np.where(before == 0, "enter", np.where(after == 0, "leave", "change sign"))
        if self.exact_knots:
            steps = np.maximum(steps - (before == 0), 0)
        names = self.coordinates.schema.names
        events = {
            self.param: self.values[self.order][steps],
            "column": [names[j] for j in columns],
            "action": actions,
            "sign": after.astype(int),
        }
        return pd.DataFrame(events).iloc[np.argsort(steps, kind="stable")].reset_index(drop=True)

    def __repr__(self) -> str:
        return (
            f"<Path: {len(self)} certified fits, {self.param} from {self.values[0]:.4g} to "
            f"{self.values[-1]:.4g}, up to {self.nonzeros.max()} of {self.coefs.shape[1]} "
            "coefficients non-zero>"
        )

    def _locate(self, i: int) -> tuple[Record, int]:
        rank = int(self._rank[i])
        place = int(np.searchsorted(self._ends, rank, side="right"))
        record = self._records[place]
        return record, rank - int(self._ends[place]) + len(record.b)

    def _figure(self, which: int) -> Floats:
        return np.concatenate([record.figures[which] for record in self._records])[self._rank]
