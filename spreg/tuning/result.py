"""The outcome of a search."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from spreg.arrays import Floats
from spreg.model import Model
from spreg.results.fit import Fit
from spreg.results.path import Path
from spreg.store.pickling import storable
from spreg.tuning.lines import Curve

if TYPE_CHECKING:
    import pandas as pd

    from spreg.results.summary import Summary


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The chosen Params, their fit, and the scores of all that were tried.

    Attributes:
        model: The model, with its Params free.
        rule: The rule that `best`, `fit` and `predict` follow.
        fits: The fit to all the data by each rule: "min", and "1se" where that is defined.
        curves: The scores along the strength, for each combination of the other Params.
        curve: The one that holds the lowest score.
        sigma: The noise level that the method used, or None.
        notes: What to know before trusting the choice.
    """

    model: Model
    method: str
    rule: str
    fits: dict[str, Fit]
    curves: tuple[Curve, ...]
    curve: Curve
    sigma: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def choices(self) -> dict[str, dict[str, float]]:
        """The values of the Params by each rule."""
        return {
            rule: {name: fit.model.bound[name] for name in self.model.params}
            for rule, fit in self.fits.items()
        }

    @property
    def best(self) -> dict[str, float]:
        """The chosen value of each Param."""
        return self.choices[self.rule]

    @property
    def fit(self) -> Fit:
        """The fit to all the data at `best`."""
        return self.fits[self.rule]

    @property
    def path(self) -> Path | None:
        """The fits to all the data along the strength, with the other Params at their best."""
        return self.curve.path

    @property
    def fold_scores(self) -> Floats | None:
        """For cross-validation, one row for each fold that counts, across the rows of `table`."""
        scores = [curve.fold_scores for curve in self.curves if curve.fold_scores is not None]
        return np.hstack(scores) if scores else None

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each combination tried: a column for each Param, `score` and `se`.

        Methods that do not refit have no `se` (it is NaN), and add `df` and `nonzeros`.
        """
        import pandas as pd

        return pd.concat(map(self._rows, self.curves), ignore_index=True)

    def with_rule(self, rule: str) -> "Tuning":
        """The same search, with `best`, `fit` and `predict` following another rule."""
        if rule not in self.fits:
            raise ValueError(f"This search has the rules {', '.join(self.fits)}; not {rule!r}.")
        return replace(self, rule=rule)

    def predict(self, X: Any) -> Floats:
        """The predictions of `fit`."""
        return self.fit.predict(X)

    def summary(self) -> "Summary":
        """The method, the choice by each rule, and the notes."""
        from spreg.results.summary import Summary

        facts = [self.method, f"rule {self.rule}", f"{len(self.table)} tried"]
        if self.fold_scores is not None:
            facts.insert(1, f"{len(self.fold_scores)} folds")
        if self.sigma is not None:
            facts.append(f"sigma {self.sigma:.6g}")
        line = self.curve.line
        places = [(line.values == at[line.param]).argmax() for at in self.choices.values()]
        chosen = self._rows(self.curve).iloc[places].set_axis(list(self.fits)).dropna(axis=1)
        chosen["nonzeros"] = [len(fit.support) for fit in self.fits.values()]
        sections = [("Model", str(self.model)), ("Search", ", ".join(facts)), ("Choices", chosen)]
        return Summary((*sections, *[("Notes", "\n".join(self.notes))] * bool(self.notes)))

    def __repr__(self) -> str:
        chosen = ", ".join(f"{name} = {value:.6g}" for name, value in self.best.items())
        return (
            f"<Tuning: {chosen} by {self.method} ({self.rule}), {len(self.fit.support)} of "
            f"{len(self.fit.coef)} coefficients non-zero{', see notes' * bool(self.notes)}>"
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _rows(self, curve: Curve) -> "pd.DataFrame":
        import pandas as pd

        values = {**curve.line.fixed, curve.line.param: curve.line.values}
        params = {name: values[name] for name in self.model.params}
        extras = {name: column for name, column in curve.extras.items() if name not in params}
        return pd.DataFrame({**params, "score": curve.score, "se": curve.se, **extras})
