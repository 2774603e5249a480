"""What the results of this package share: a summary that is also their display."""

from abc import ABC, abstractmethod

import pandas as pd

from spreg.results.summary import MOST_ROWS, Summary
from spreg.store.pickling import storable


@storable
class Report(ABC):
    """A result with a `table` and a `summary()`."""

    @abstractmethod
    def summary(self) -> Summary:
        """The result in words and a short table."""

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def leading(title: str, table: pd.DataFrame, rank: pd.Series) -> tuple[str, str | pd.DataFrame]:
    """A section of a summary: the table, or if it is long, the rows that come first by `rank`."""
    if len(table) <= MOST_ROWS:
        return title, table if len(table) else "none"
    first = rank.to_numpy().argsort(kind="stable")[:MOST_ROWS]
    return f"{title} (the leading {MOST_ROWS} of {len(table)}; all are in table)", table.iloc[first]
