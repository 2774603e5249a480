"""The ties between the levels of a category, and one rule that breaks them.

The indicators of all the levels add up to the intercept's column. So adding a constant to their
coefficients changes no fitted value, and an ℓ1 penalty may stay level over a range of constants.
Each end of that range has a level at zero. The end is taken whose level comes first by name.
"""

from dataclasses import dataclass

import numpy as np

from spreg.arrays import Floats, Ints, Mask
from spreg.data.sample import Sample
from spreg.functions.groups import Groups

# Shares of rows, and sums of a penalty's weights, that agree this closely are equal.
EQUAL = 1e-9


@dataclass(frozen=True, eq=False)
class Levels:
    """The indicator columns of every category that has no reference level.

    Attributes:
        columns: Those that occur in the rows, in ascending order.
        categories: Which of them belong together.
        scale: b / coef for each.
        rank: Each one's place in the order of their names.
    """

    columns: Ints
    categories: Groups
    scale: Floats
    rank: Floats

    @classmethod
    def of(cls, sample: Sample) -> "Levels | None":
        coordinates, schema = sample.coordinates, sample.coordinates.schema
        if schema.terms is None or not coordinates.fit_intercept:
            return None
        terms, share = Groups(schema.groups()[1]), coordinates.mean
        variance = (sample.design.norms * coordinates.scale) ** 2
        indicators = terms.reduce(np.logical_and, np.abs(variance - share * (1 - share)) <= EQUAL)
        complete = indicators & (np.abs(terms.reduce(np.add, share) - 1) <= EQUAL)
        columns = np.flatnonzero(terms.spread(complete, False) & (variance > 0))
        categories = terms.restrict(columns)[0]
        if categories is None:
            return None
        rank = np.argsort(np.argsort([schema.names[j] for j in columns.tolist()]))
        return cls(columns, categories, coordinates.scale[columns], rank.astype(np.float64))

    def settled(self, b: Floats, l1: Floats, movable: Mask) -> tuple[Floats, Mask]:
        """b with its ties broken, and for each row whether it has any.

        Args:
            b, l1: The coefficients of `columns`, and their ℓ1 weights; a row for each point.
            movable: The columns on which nothing else acts.
        """
        over, spread = self.categories.reduce, self.categories.spread
        coef, weights = b / self.scale, l1 * self.scale + np.zeros(b.shape)
        total, allowed = over(np.add, weights), over(np.logical_and, movable)

        def first(chosen: Mask) -> Floats:
            return over(np.minimum, np.where(chosen, self.rank, np.inf))

        leading = self.rank == spread(first(np.ones(len(self.rank), bool)), 0)
        tied = allowed & (total == 0)
        shift = np.where(tied, -over(np.add, coef * leading), 0.0)
        best = np.where(tied, -1.0, first(coef == 0))
        for side in (1, -1):
            ahead = side * coef < 0
            slope = over(np.add, np.where(ahead, -weights, weights))
            level = allowed & (np.abs(slope) < EQUAL * total)
            distance = over(np.minimum, np.where(ahead, np.abs(coef), np.inf))
            reached = first(ahead & (np.abs(coef) == spread(distance, 0)))
            better, tied = level & (reached < best), tied | level
            shift, best = np.where(better, side * distance, shift), np.where(better, reached, best)
        shift = spread(shift, 0)
        return np.where(shift != 0, (coef + shift) * self.scale, b), np.any(tied, axis=1)
