"""The exceptions. A message gives the value, the requirement and the remedy."""

from typing import Any


class NpnsymError(Exception):
    """Base of every error that npnsym raises."""


class InputError(NpnsymError, ValueError):
    """An argument is malformed, ambiguous, or past a stated limit."""


class WorkLimit(InputError):
    """A stated limit is passed."""


class DivergenceError(NpnsymError):
    """The moment asked for, or its series, does not exist."""


class PrecisionError(NpnsymError):
    """The digits asked for could not be reached."""


class UnattainableError(NpnsymError):
    """No Gaussian gives the target.

    Where one pair is at fault, `bounds` is its range, and in a matrix `pair` is its place. Where
    the latent matrix is, `eigenvalue` is its least.
    """

    def __init__(
        self,
        message: str,
        bounds: tuple[Any, Any] | None = None,
        pair: tuple[int, int] | None = None,
        eigenvalue: float | None = None,
    ) -> None:
        super().__init__(message)
        self.bounds, self.pair, self.eigenvalue = bounds, pair, eigenvalue


class RepairWarning(UserWarning):
    """A latent matrix was repaired. `achieved` is what it gives in place of the target."""

    def __init__(self, message: str, achieved: Any = None) -> None:
        super().__init__(message)
        self.achieved = achieved


def brief(value: object, width: int = 80) -> str:
    """A value as short printable text, for a message."""
    text = "".join(c if c.isprintable() else " " for c in str(value))
    return text if len(text) <= width else text[: width - 3] + "..."
