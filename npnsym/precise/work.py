"""The work that one call may do, and whether all of it was proved."""

from npnsym.display.progress import Progress
from npnsym.errors import PrecisionError

# A unit is about one microsecond's work.
UNITS = 30_000_000


def cost(bits: float) -> float:
    """The units in one product of balls at this precision."""
    return float(0.2 + (bits / 3000) ** 1.6)


class Work(Progress):
    """Work is counted, not timed, so that a call succeeds or fails alike on every machine."""

    def __init__(self, bits: int, share: float = 1) -> None:
        super().__init__(UNITS * share * min(4.0, max(1.0, bits / 700)), "work budget")
        self.proved = True  # until something beside a singularity has to be estimated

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
