"""pandas objects and mappings, put in the order of a matrix's rows."""

from collections.abc import Mapping
from typing import Any

from npnsym.errors import InputError, brief


def square_frame(frame: Any, name: str) -> Any:
    """Its values, with the columns in the order of the rows."""
    if not frame.index.equals(frame.columns):
        if not frame.index.is_unique or set(frame.index) != set(frame.columns):
            raise InputError(f"The rows and columns of {name} have different labels. Use one set.")
        frame = frame[frame.index]
    return frame.to_numpy()


def as_series(value: Any) -> Any:
    """A DataFrame of one row or one column is a vector. Anything else is left as it is."""
    if hasattr(value, "columns") and 1 in value.shape:
        return value.iloc[0] if value.shape[0] == 1 else value.iloc[:, 0]
    return value


def by_label(value: Any, labels: list[Any], name: str, matrix: str) -> list[Any] | None:
    """The entries under those labels, or None if `value` has no labels."""
    value = as_series(value)
    if not (isinstance(value, Mapping) or hasattr(value, "iloc")):
        return None
    keys, wanted = dict.fromkeys(value.keys()), set(labels)
    if odd := [k for k in labels if k not in keys] or [k for k in keys if k not in wanted]:
        raise InputError(
            f"{name} and {matrix} disagree on {brief(repr(odd[0]))}. Match the labels."
        )
    return [value[label] for label in labels]


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
