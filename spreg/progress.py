"""A progress bar for long runs: shown in terminals and notebooks, silent in logs."""

import sys
import time
from typing import Any, Self

QUIET_SECONDS = 1.0


class Progress:
    """Counts finished steps. The bar appears only once a run has taken a while.

    Args:
        show: None to show it where a person is watching, or True or False to decide.
    """

    def __init__(self, total: int, label: str, show: bool | None = None) -> None:
        self.total, self.label, self.show = total, label, show
        self._done, self._started = 0, time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif self.show or (self.show is None and time.monotonic() - self._started > QUIET_SECONDS):
            from tqdm import tqdm

            # A notebook's stream is no terminal, which is all that tqdm's own test knows.
            hidden = False if self.show or "ipykernel" in sys.modules else None
            self._bar = tqdm(
                total=self.total, initial=self._done, desc=self.label, disable=hidden, leave=False
            )
