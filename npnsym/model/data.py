"""A table of samples, read as numbers in the order of each column's values. NaN is missing."""

import numbers
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from npnsym.errors import InputError, brief
from npnsym.inputs.matrices import Array
from npnsym.kinds import Matrix, Vector


class Data(NamedTuple):
    values: Array  # one row for each sample
    labels: Any
    categories: dict[int, Any]  # the pandas dtype of each column that is held as its codes

    def name(self, column: int) -> str:
        return str(column) if self.labels is None else brief(repr(self.labels.tolist()[column]), 40)


def read_data(data: Any) -> Data:
    columns = _columns(data)
    table = Data(np.empty((len(columns), len(columns[0]))).T, getattr(data, "columns", None), {})
    for k, column in enumerate(columns):
        if hasattr(column, "cat"):
            if not column.cat.ordered:
                raise InputError(
                    f"Column {table.name(k)} is an unordered category. Order it, or leave it out."
                )
            if column.cat.categories.dtype.kind not in "fiu" or not (
                column.cat.categories.is_monotonic_increasing
            ):
                table.categories[k] = column.dtype
        values = table.values[:, k] = as_numbers(column, table.name(k), table.categories.get(k))
        for row in np.flatnonzero(np.isinf(values))[:1]:
            raise InputError(
                f"Column {table.name(k)} holds {values[row]} in row {row}. Give a number or NaN."
            )
        if not np.fmin.reduce(values) < np.fmax.reduce(values):
            what = "empty" if np.isnan(values).all() else "constant"
            raise InputError(
                f"Column {table.name(k)} is {what}, so it has no distribution. Leave it out."
            )
    return table


def _columns(data: Any) -> list[Any]:
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        table: Any = data if hasattr(data, "iloc") else np.asarray(data)
    except ValueError:
        raise InputError("The rows of data differ in length. Give a table.") from None
    if table.ndim not in (1, 2) or len(table) < 2 or 0 in table.shape:
        raise InputError(
            f"data has the shape {table.shape}. Give an array or a DataFrame with a row for each "
            "of two or more samples; pandas reads files."
        )
    if hasattr(table, "iloc"):
        return [table] if table.ndim == 1 else [column for _, column in table.items()]
    table = np.asarray(data, dtype=object) if table.dtype.kind == "U" else table
    return list(table.reshape(len(table), -1).T)


def as_numbers(column: Any, name: str, category: Any = None) -> Array:
    """A category's labels become its codes, and times become seconds."""
    if hasattr(column, "iloc"):
        missing = column.isna().to_numpy()
        if category is not None:
            codes = category.categories.get_indexer(column.astype(object))
            for value in column[(codes < 0) & ~missing].iloc[:1]:
                raise InputError(f"Column {name} has no level {brief(repr(value), 40)}.")
            return np.where(missing, np.nan, codes)
        if column.dtype.kind in "fiub":
            return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
        if column.dtype.kind in "mM":
            column = column.values
        else:
            column = np.where(missing, None, column.astype(object))
    if column.dtype.kind in "mM":
        return np.asarray((column - np.zeros((), column.dtype)) / np.timedelta64(1, "s"))
    if column.dtype.kind not in "fiub":
        column = [as_number(value, name) for value in column]
    return np.asarray(column, dtype=float)


def is_missing(value: Any) -> bool:
    """pandas' own marks are known by name, so that it need not be imported."""
    return type(value).__name__ in ("NoneType", "NAType", "NaTType") or bool(np.all(value != value))


def as_number(value: Any, name: str) -> float:
    """A time is seconds since 1970, and in UTC unless it has a zone."""
    value = getattr(value, "start_time", value)  # of a pandas Period
    if is_missing(value):
        return np.nan
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date | np.datetime64 | np.timedelta64):
        time = np.datetime64(value) if isinstance(value, date) else value
        return float(as_numbers(np.array([time]), name)[0])
    if isinstance(value, numbers.Real | np.bool_ | Decimal):
        return float(value)
    raise InputError(
        f"Column {name} holds {brief(repr(value), 40)}, which has no order. Give numbers, times "
        "or an ordered Categorical, or leave it out."
    )


def normal_scores(data: Matrix | Vector) -> Any:
    """Each column Gaussianised by its empirical distribution function, with ties averaged.

    Following Liu, Lafferty and Wasserman (2009), that function is held at least
    1 / (4 n^(1/4) sqrt(pi log n)) from 0 and 1.

    >>> normal_scores([0, 0, 0, 2, 7]).round(3)
    array([-0.253, -0.253, -0.253,  0.842,  1.444])
    """
    from scipy.stats import rankdata

    table = read_data(data)
    for row, column in np.argwhere(np.isnan(table.values))[:1]:
        raise InputError(
            f"Column {table.name(column)} has no value in row {row}. Drop that row, or use "
            "estimate_correlation, which takes missing values."
        )
    n = len(table.values)
    margin = 1 / (4 * n**0.25 * np.sqrt(np.pi * np.log(n)))
    shares = np.clip(rankdata(table.values, axis=0) / n, margin, 1 - margin)
    return _like(data, special.ndtri(shares))


def _like(data: Any, values: Array) -> Any:
    values = values.reshape(np.shape(data))
    if hasattr(data, "columns"):
        return type(data)(values, data.index, data.columns)
    return type(data)(values, data.index, name=data.name) if hasattr(data, "iloc") else values
