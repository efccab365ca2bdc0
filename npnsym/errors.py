"""The exceptions. A message gives the value, the requirement and the remedy."""


class NpnsymError(Exception):
    """Base of every error that npnsym raises."""


class InputError(NpnsymError, ValueError):
    """An argument is malformed, ambiguous, or past a stated limit."""


class DivergenceError(NpnsymError):
    """The moment asked for, or its series, does not exist."""


class PrecisionError(NpnsymError):
    """The digits asked for could not be reached."""


def brief(value: object, width: int = 80) -> str:
    """A value as short printable text, for a message."""
    text = "".join(c if c.isprintable() else " " for c in str(value))
    return text if len(text) <= width else text[: width - 3] + "..."
