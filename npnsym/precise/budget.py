"""The work that one call may do, and its progress bar."""

import sys
import time
from typing import Any

from npnsym.errors import PrecisionError

# A unit is about one operation on a 50-digit floating-point number.
UNITS = 40_000_000
_QUIET_SECONDS = 2


def cost(bits: float) -> float:
    """The units in one operation at this precision."""
    return float(0.7 + (bits / 500) ** 1.6)


class Budget:
    """Work is counted, not timed, so that a call succeeds or fails alike on every machine."""

    def __init__(self, bits: int) -> None:
        self.total = UNITS * max(1.0, bits / 340)
        self.spent = 0.0
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> "Budget":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def require(self, units: float) -> None:
        """Refuse now what could not be finished."""
        if self.spent + units > self.total:
            raise PrecisionError(
                f"This needs more than the budget of {self.total:.1e} operations. "
                "Ask for fewer digits, or use method='auto'."
            )

    def spend(self, units: float) -> None:
        self.require(units)
        self.spent += units
        if self._bar is not None:
            self._bar.update(units)
        elif time.monotonic() - self._started > _QUIET_SECONDS:
            from tqdm import tqdm

            watched = sys.stderr.isatty() or "ipykernel" in sys.modules
            layout = "npnsym: {percentage:3.0f}% of the work budget |{bar}| {elapsed}"
            self._bar = tqdm(
                total=self.total,
                initial=self.spent,
                bar_format=layout,
                leave=False,
                disable=not watched,
            )
