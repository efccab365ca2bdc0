"""A progress bar that appears only for long work, and only where someone is watching."""

import sys
import time
from typing import Any, Self

_QUIET_SECONDS = 2


class Progress:
    def __init__(self, total: float, what: str) -> None:
        self.total, self.done, self._what = total, 0.0, what
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: float) -> None:
        self.done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif time.monotonic() - self._started > _QUIET_SECONDS:
            from tqdm import tqdm

            watched = sys.stderr.isatty() or "ipykernel" in sys.modules
            layout = "npnsym: {percentage:3.0f}% of the " + self._what + " |{bar}| {elapsed}"
            self._bar = tqdm(
                total=self.total,
                initial=self.done,
                bar_format=layout,
                leave=False,
                disable=not watched,
            )
