"""The work that one call may do."""

from npnsym.display.progress import Progress
from npnsym.errors import PrecisionError

# A unit is about one operation on a 50-digit floating-point number.
UNITS = 40_000_000


def cost(bits: float) -> float:
    """The units in one operation at this precision."""
    return float(0.7 + (bits / 500) ** 1.6)


class Budget(Progress):
    """Work is counted, not timed, so that a call succeeds or fails alike on every machine."""

    def __init__(self, bits: int) -> None:
        super().__init__(UNITS * max(1.0, bits / 340), "work budget")

    def require(self, units: float) -> None:
        """Refuse now what could not be finished."""
        if self.done + units > self.total:
            raise PrecisionError(
                f"This needs more than the budget of {self.total:.1e} operations. "
                "Ask for fewer digits, or try another method."
            )

    def spend(self, units: float) -> None:
        self.require(units)
        self.advance(units)
