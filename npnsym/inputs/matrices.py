"""A caller's matrix, transforms and means, in the arithmetic that the container asks for."""

import numbers
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from numpy.typing import NDArray

from npnsym.errors import InputError, NpnsymError, brief
from npnsym.inputs import limits
from npnsym.inputs.forms import read_expression, read_integer, require_unmasked
from npnsym.inputs.labels import as_series, by_label, is_sequence, square_frame

_DEFAULT_DPS = 30

Array = NDArray[Any]


@dataclass(frozen=True)
class InputMatrix:
    """A square matrix as it came, never copied or changed: an array, or a SciPy sparse one."""

    entries: Any
    name: str
    labels: Any = None  # a DataFrame's index
    exact: bool = False
    dps: int | None = None

    @property
    def size(self) -> int:
        return int(self.entries.shape[0])

    @property
    def is_float(self) -> bool:
        return not self.exact and self.dps is None

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.entries, np.ndarray)

    @property
    def epsilon(self) -> float:
        """The rounding unit of the caller's numbers."""
        kind = self.entries.dtype
        return max(float(np.finfo(kind).eps) if kind.kind == "f" else 0, 2.0**-52)

    @property
    def slack(self) -> float:
        """Within this of 1, an entry is 1."""
        return 8 * self.epsilon

    def dense(self) -> Array:
        return self.entries.toarray() if self.is_sparse else self.entries

    def label(self, i: int) -> str:
        return str(i) if self.labels is None else brief(repr(self.labels.tolist()[i]), 40)

    def positions(self, keys: Any) -> Array:
        """Of some variables. Each key is a label if it is one, and else a position."""
        names, places = [] if self.labels is None else self.labels.tolist(), []
        for key in keys if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]:
            if isinstance(key, bool | np.bool_):
                raise InputError("Got True or False for a variable. Give positions or labels.")
            is_position = isinstance(key, int | np.integer) and abs(key + 0.5) < self.size
            if key not in names and not is_position:
                raise InputError(
                    f"There is no variable {brief(repr(key))} among these {self.size}."
                )
            places.append(names.index(key) if key in names else key % self.size)
        if len(set(places)) < len(places):
            raise InputError("A variable is named twice. Name each once.")
        return np.array(places, dtype=int)

    def place(self, i: int, j: int) -> str:
        return f"{self.name}[{self.label(i)}, {self.label(j)}]"

    @contextmanager
    def naming(self, i: int, j: int) -> Iterator[None]:
        """Put the entry's name in front of any error."""
        try:
            yield
        except NpnsymError as error:
            error.args = (f"At {self.place(i, j)}: {error}",)
            raise

    def matrix(self, values: Any) -> Any:
        """A result, in the caller's kind of container."""
        if self.dps is not None:
            return mpmath.matrix([[mpmath.mp.make_mpf(v._mpf_) for v in row] for row in values])
        if self.exact:
            return sp.Matrix(values.tolist())
        if self.labels is None:
            return values
        return sys.modules["pandas"].DataFrame(values, self.labels, self.labels, copy=False)

    def table(self, rows: Array) -> Any:
        """Samples, with a column for each variable."""
        return (
            rows
            if self.labels is None
            else sys.modules["pandas"].DataFrame(rows, columns=self.labels, copy=False)
        )

    def points(self, values: Any) -> tuple[Array, tuple[int, ...]]:
        """Points as rows, and the shape that they came in."""
        require_unmasked(values, "y")
        try:
            aligned = (
                values[self.labels]
                if hasattr(values, "iloc") and self.labels is not None
                else values
            )
            if np.iscomplexobj(aligned):
                raise TypeError("one is complex.")
            array = np.asarray(aligned, dtype=float)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The points must be numbers, under the same labels: {brief(error)}"
            ) from None
        array = array[..., None] if self.size == 1 and array.shape[-1:] != (1,) else array
        if array.shape[-1:] != (self.size,):
            raise InputError(
                f"The points have the shape {array.shape}. The last axis must be {self.size}."
            )
        return array.reshape(-1, self.size), array.shape[:-1]

    def vector(self, values: Array) -> Any:
        if not self.is_float:
            return self.matrix(values[:, None])
        return values if self.labels is None else sys.modules["pandas"].Series(values, self.labels)


def float_array(values: Any, name: str) -> Array:
    require_unmasked(values, name)
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        exact = [
            read_expression(value, {}, name) for value in np.asarray(values, dtype=object).flat
        ]
        if wrong := [value for value in exact if not (value.is_number and value.is_real)]:
            raise InputError(f"{name} holds {brief(wrong[0])}. Give real numbers.")
        array = np.array(exact, dtype=float).reshape(array.shape)
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds {array[~np.isfinite(array)][0]}. Give finite numbers.")
    return np.asarray(array, dtype=float)


def diagonal(variances: Array, name: str, labels: Any = None) -> InputMatrix:
    """Variables whose covariances are given apart."""
    from scipy import sparse

    return InputMatrix(
        sparse.dia_array((variances[None], [0]), (len(variances),) * 2), name, labels
    )


def read_matrix(value: Any, name: str, dps: Any) -> InputMatrix:
    dps = None if dps is None else read_integer(dps, "dps", 1, limits.DPS)
    labels, exact = None, isinstance(value, sp.MatrixBase)
    if isinstance(value, mpmath.matrix):
        dps = dps or _DEFAULT_DPS
    if hasattr(value, "columns"):
        value, labels = square_frame(value, name), value.index
    if hasattr(value, "tocsr"):
        entries = value
    elif exact or isinstance(value, mpmath.matrix):
        entries = np.array(value.tolist(), dtype=object)
    else:
        entries, exact = _array(value, name, keep_exact=dps is not None)
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1] or not entries.shape[0]:
        raise InputError(f"{name} has the shape {entries.shape}. Give a square matrix.")
    if entries.dtype.kind not in "fiubO":
        raise InputError(f"{name} holds {entries.dtype} values. Give real numbers.")
    return InputMatrix(entries, name, labels, exact and dps is None, dps)


def _array(value: Any, name: str, keep_exact: bool) -> tuple[Array, bool]:
    """Numbers of any kind give floats; symbols or text give exact entries."""
    require_unmasked(value, name)
    try:
        entries = np.asarray(value)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Give a square matrix.") from None
    if entries.dtype.kind not in "OU":
        return entries, False
    entries = np.asarray(value, dtype=object)
    plain = all(isinstance(v, numbers.Real | Decimal) for v in entries.flat)
    return (entries.astype(float), False) if plain and not keep_exact else (entries, not plain)


def for_each_variable(value: Any, given: InputMatrix, name: str) -> list[Any] | None:
    """One value for each variable, in order; None if one value serves them all."""
    require_unmasked(value, name)
    if isinstance(value, Set):
        raise InputError(f"{name} is a set, which has no order. Give a list.")
    if isinstance(value, Mapping) or given.labels is not None:
        keys = list(range(given.size) if given.labels is None else given.labels)
        if (labelled := by_label(value, keys, name, given.name)) is not None:
            return labelled
    value = as_series(value)
    if isinstance(value, str | sp.Expr) and not isinstance(value, sp.MatrixBase):
        return None
    if not isinstance(value, Iterable | sp.MatrixBase) or getattr(value, "ndim", None) == 0:
        return None
    items = list(value.reshape(-1) if isinstance(value, np.ndarray) else value)
    if all(map(is_sequence, items)) and (len(items) == 1 or all(len(row) == 1 for row in items)):
        items = [entry for row in items for entry in row]  # a row or a column
    if any(map(is_sequence, items)):
        raise InputError(f"{name} is a table. Give one entry for each variable.")
    if len(items) != given.size:
        raise InputError(
            f"{name} has {len(items)} entries for {given.size} variables. Give one each, or one."
        )
    return items


def spread(value: Any, given: InputMatrix, name: str) -> list[Any]:
    return for_each_variable(value, given, name) or [value] * given.size


def once_each(function: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    """`function` of each value, called once for an object that many variables share."""
    distinct = {id(value): value for value in values}
    results = {key: function(value) for key, value in distinct.items()}
    return [results[id(value)] for value in values]


def float_means(mean: Any, given: InputMatrix) -> Array:
    if mean is None:
        return np.zeros(given.size)
    values = np.asarray(spread(mean, given, "mean"))
    if values.dtype.kind not in "fiu":
        exact = [read_expression(v, {}, "A mean") for v in values.tolist()]
        values = np.array([float(v) if v.is_number and v.is_real else np.nan for v in exact])
    if not np.isfinite(values).all():
        label = given.label(int(np.argmin(np.isfinite(values))))
        raise InputError(f"mean[{label}] is not a finite number. For symbols, pass a SymPy matrix.")
    return values.astype(float)
