"""What every contestant is asked, and what it hands back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from benchmarks import data, referee
from spreg.arrays import Floats, Ints


@dataclass(frozen=True)
class Problem:
    """A model of `referee.MODELS`, with an intercept, on a data set.

    The grid has `count` values, evenly spaced in log from lam_max down to `ratio` × lam_max.
    With one value, it is the last of these. `use_gap=False` judges by the objective alone.
    """

    model: str
    data: str
    ratio: float = 0.01
    count: int = 1
    use_gap: bool = True

    @property
    def X(self) -> Any:
        return data.load(self.data)[0]

    @cached_property
    def y(self) -> Floats:
        y = data.load(self.data)[1]
        if self.model == "logistic":
            return (y > 0).astype(float)
        if self.model == "Poisson":
            return np.random.default_rng(0).poisson(np.exp(y)).astype(float)
        return y

    @cached_property
    def values(self) -> Floats:
        top = referee.largest_value(self.model, self.X, self.y)
        return top * np.geomspace(self.ratio, 1, self.count)[::-1]

    @property
    def groups(self) -> Ints:
        p = self.X.shape[1]
        return np.arange(p) // referee.group_size(p)

    @property
    def sparse(self) -> bool:
        return self.data.startswith("sparse")

    @property
    def needs_intercept(self) -> bool:
        """Whether a peer has to fit it: on centred data, least squares gives 0 anyway."""
        return self.sparse or self.model in ("logistic", "Poisson", "Huber", "quantile")

    def prepared(self) -> "Problem":
        """Load the data and lay out the grid, so that no contestant is charged for it."""
        _ = self.X, self.y, self.values
        return self

    def miniature(self) -> "Problem":
        """The same kind of problem, small: solving it first loads and compiles a contestant."""
        name = "sparse 100×20" if self.sparse else "100×20"
        return replace(self, data=name, count=min(self.count, 5)).prepared()


@dataclass
class Answer:
    """Coefficients (values × columns, dense or sparse) and intercepts.

    A contestant that solves only some `rows` of the grid gives the factor, `scale`, by which the
    whole grid would have taken longer.
    """

    coefs: Any
    intercepts: Any = 0.0
    rows: Ints | None = None
    scale: float = 1.0
