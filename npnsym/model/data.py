"""A table of samples: read, checked, ranked and Gaussianised."""

import numbers
import sys
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from npnsym.errors import InputError, brief
from npnsym.inputs.matrices import Array


class Data(NamedTuple):
    values: Array  # one row for each sample
    labels: Any


def read_data(data: Any) -> Data:
    if np.ma.is_masked(data):
        data = data.astype(float).filled(np.nan)
    labels = getattr(data, "columns", None)
    try:
        table = data.to_numpy() if hasattr(data, "to_numpy") else np.asarray(data)
        table = np.asarray(data, dtype=object) if table.dtype.kind == "U" else table
    except ValueError:
        raise InputError("The rows of data differ in length. Give a table.") from None
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or len(table) < 2 or not table.shape[1]:
        raise InputError(
            f"data has the shape {table.shape}. Give an array or a DataFrame with a row for each "
            "of two or more samples; pandas reads files."
        )
    values = np.empty(table.shape)
    for k, column in enumerate(table.T):
        name = k if labels is None else brief(repr(labels.tolist()[k]), 40)
        if column.dtype.kind not in "fiub":
            for value in [
                v for v in column if not isinstance(v, numbers.Real | np.bool_ | Decimal)
            ][:1]:
                raise InputError(
                    f"Column {name} holds {brief(repr(value), 40)}. Give numbers, or leave it out."
                )
        values[:, k] = column
        for row in np.flatnonzero(~np.isfinite(values[:, k]))[:1]:
            raise InputError(
                f"Column {name} holds {values[row, k]} in row {row}. Drop that row, or fill it."
            )
        if values[:, k].min() == values[:, k].max():
            raise InputError(f"Column {name} is constant, so it has no distribution. Leave it out.")
    return Data(values, labels)


def ranks(values: Array) -> Array:
    """From 1 to n, with ties averaged."""
    from scipy.stats import rankdata

    return np.asarray(rankdata(values, axis=0))


def scores(values: Array) -> Array:
    n = len(values)
    margin = 1 / (4 * n**0.25 * np.sqrt(np.pi * np.log(n)))
    return np.asarray(special.ndtri(np.clip(ranks(values) / n, margin, 1 - margin)))


def normal_scores(data: Any) -> Any:
    """Each column Gaussianised by its empirical distribution function, with ties averaged.

    Following Liu, Lafferty and Wasserman (2009), that function is held at least
    1 / (4 n^(1/4) sqrt(pi log n)) from 0 and 1.

    >>> normal_scores([0, 0, 0, 2, 7]).round(3)
    array([-0.253, -0.253, -0.253,  0.842,  1.444])
    """
    values, labels = read_data(data)
    result = scores(values).reshape(np.shape(data))
    if labels is not None:
        return sys.modules["pandas"].DataFrame(result, data.index, labels)
    return type(data)(result, data.index, name=data.name) if hasattr(data, "iloc") else result
