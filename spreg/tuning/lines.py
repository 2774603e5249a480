"""The values to try: a path along the strength, for each combination of the other Params."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.dataset import Dataset
from spreg.errors import UnboundedError
from spreg.model import Model, fitting
from spreg.results.path import Path
from spreg.scalars import vector
from spreg.solve.grid import direction, strongest_first
from spreg.solve.options import Resampling
from spreg.store.pickling import storable
from spreg.terms.protocol import ConcavePenalty, Constraint

# The length of the automatic grid of a Param that the paths do not follow.
COARSE_VALUES = 6


@storable
@dataclass(frozen=True, eq=False)
class Line:
    """Values of one Param, with the others fixed.

    Attributes:
        model: The model, with only that Param free.
        fixed: The values of the others.
        sign: 1 if a larger value regularises more, -1 if less, 0 if that is not known.
        automatic: Whether the values are the model's own grid.
        escaped: The number of values left out because the model has no optimum there.
    """

    model: Model
    fixed: dict[str, float]
    values: Floats
    sign: int
    automatic: bool = False
    escaped: int = 0

    @property
    def param(self) -> str:
        return self.model.params[0]

    @property
    def order(self) -> Ints:
        """The positions of the values, from the most regularised to the least."""
        return strongest_first(self.values, self.sign)

    def at(self, i: int) -> Model:
        return self.model.bind(**{self.param: float(self.values[i])})

    def path(self, data: Dataset, options: Mapping[str, Any]) -> Path:
        """The fits to all the data, as far as a concave penalty leaves an optimum."""
        try:
            return self.model.path(data, values=self.values, progress=False, **options)
        except UnboundedError as error:
            concave = any(isinstance(term, ConcavePenalty) for term in self.model.terms)
            # A grid that ends before any column enters leaves nothing to choose from.
            if not (concave and error.path) or (self.automatic and not np.ptp(error.path.nonzeros)):
                raise
            return error.path

    def fold_path(self, data: Dataset, options: Mapping[str, Any]) -> Path:
        return fitting.path(self.model, data, Resampling.of(options), self.values)

    def cut_to(self, path: Path) -> "Line":
        return replace(self, values=path.values, escaped=len(self.values) - len(path))

    def extended(self, count: int) -> "Line":
        """An automatic grid with more values at its weak end, whose steps keep their ratio."""
        before, last = np.diff(self.values[-3:])
        further = self.values[-1] + last * np.cumsum((last / before) ** np.arange(1, count + 1))
        return replace(self, values=np.concatenate([self.values, further[further > 0]]))


@storable
@dataclass(frozen=True, eq=False)
class Curve:
    """A line's scores.

    Attributes:
        score: Lower is better; NaN where it is undefined.
        se: Its standard error, or NaN.
        extras: Further columns for the table.
        fold_scores: Folds x values, for cross-validation.
        path: The fits to all the data, where they have been made.
    """

    line: Line
    score: Floats
    se: Floats
    extras: dict[str, Any] = field(default_factory=dict)
    fold_scores: Floats | None = None
    path: Path | None = None

    def along(self, path: Path) -> "Curve":
        """The curve with its fits to all the data, at the values that these reach."""
        kept = np.isin(self.line.values, path.values)
        folds = None if self.fold_scores is None else self.fold_scores[:, kept]
        cut = Curve(self.line.cut_to(path), self.score[kept], self.se[kept], {}, folds, path)
        if cut.score[cut.least] > self.score[self.least] + np.nan_to_num(self.se[self.least]):
            raise UnboundedError(
                f"The best score is at {self.line.param} = {self.line.values[self.least]:.6g}, "
                "where the data are separable and the model has no finite optimum. Add a small "
                "Ridge."
            )
        return cut

    @property
    def ranked(self) -> Ints:
        """The positions that have a score, from the most regularised on."""
        order = self.line.order
        return order[~np.isnan(self.score[order])]

    @property
    def least(self) -> int:
        """The position of the lowest score; of equals, the most regularised."""
        return int(self.ranked[self.score[self.ranked].argmin()])

    @property
    def within_one_se(self) -> int | None:
        """The most regularised position within a standard error of the lowest score, if defined."""
        bound = self.score[self.least] + self.se[self.least]
        if np.isnan(bound) or not self.line.sign:
            return None
        return int(self.ranked[(self.score[self.ranked] <= bound).argmax()])


def plan(
    model: Model,
    data: Dataset,
    values: Any,
    n_values: int,
    min_ratio: float | None,
    options: Mapping[str, Any],
) -> list[Line]:
    """One line for each combination of the Params other than the strength."""
    given = _given(model, values)
    signs = {name: _sign(model, name) for name in model.params}
    missing = [name for name in model.params if name not in given]
    for name in missing:
        if not signs[name]:
            raise ValueError(
                f"Param {name!r} is not a plain strength or radius, so it has no automatic grid. "
                f"Pass values={{{name!r}: [...]}}."
            )
    strength = max(missing or given, key=lambda name: (abs(signs[name]), len(given.get(name, ()))))
    others = [name for name in model.params if name != strength]
    coarse = {
        name: _coarse_grid(model, data, name, given, options) for name in missing if name in others
    }
    lines = []
    for combination in itertools.product(*({**given, **coarse}[name] for name in others)):
        fixed = dict(zip(others, map(float, combination), strict=True))
        one = model.bind(**fixed) if fixed else model
        if missing:
            grid = one.grid(data, None, n_values, min_ratio, **options)
        else:
            grid = given[strength]
            for end in (grid.min(), grid.max()):
                one.bind(**{strength: end})
        lines.append(Line(one, fixed, grid, signs[strength], bool(missing)))
    return lines


def require_model(model: Any, call: str) -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"{call} takes a Model, not {type(model).__name__}. Write one, as in "
            "sp.Model(sp.SquaredLoss() + sp.L1(sp.Param('lam')))."
        )


def _given(model: Model, values: Any) -> dict[str, Floats]:
    if values is None:
        return {}
    names = ", ".join(map(repr, model.params))
    if not isinstance(values, Mapping):
        if len(model.params) > 1:
            raise ValueError(f"The model has several Params ({names}). Pass values as a dict.")
        values = {model.params[0]: values}
    for name, listed in values.items():
        if name not in model.params:
            raise ValueError(f"values names {name!r}, but the model's free Params are {names}.")
        if isinstance(listed, str):
            raise TypeError(f"The values of {name!r} must be numbers, not {listed!r}.")
    return {
        name: vector(f"values of {name!r}", np.atleast_1d(values[name]))
        for name in model.params
        if values.get(name) is not None
    }


def _sign(model: Model, name: str) -> int:
    others = {other: 0.5 for other in model.params if other != name}
    terms = [term.substituted(others) for term in model.terms]
    return direction(terms, name)


def _coarse_grid(
    model: Model, data: Dataset, name: str, given: dict[str, Floats], options: Mapping[str, Any]
) -> Floats:
    """The grid that a Param has when the other automatic strengths are switched off."""
    off = {other: 0.0 for other in model.params if other != name and other not in given}
    if any(isinstance(term, Constraint) and off.keys() & term.params for term in model.terms):
        raise ValueError(
            f"Param {name!r} has no automatic grid while a constraint's bound is open too. Pass "
            f"values={{{name!r}: [...]}}."
        )
    typical = {other: float(np.median(listed)) for other, listed in given.items()}
    return model.bind(**off, **typical).grid(data, None, COARSE_VALUES, **options)
