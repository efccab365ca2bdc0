"""What a numerical method returns."""

from collections.abc import Sequence
from typing import NamedTuple

from npnsym.analysis.balls import EXACT, Ball, Raw


class Outcome(NamedTuple):
    """A value, and for a series the partial sum at each order up to the last.

    `rounding` is log2 of the part of the error that is not the series' tail.
    """

    ball: Ball
    method: str
    partial_sums: Sequence[Raw] = ()
    rounding: float = EXACT

    @property
    def order(self) -> int | None:
        return len(self.partial_sums) - 1 if self.partial_sums else None
