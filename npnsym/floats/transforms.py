"""The transforms of a float call: expressions with no parameter, and marginals."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from npnsym.analysis.problem import read_single
from npnsym.analysis.transform import Transform
from npnsym.errors import InputError, brief
from npnsym.floats.marginal import Marginal, as_marginal, is_distribution, to_marginal
from npnsym.floats.tabulated import Tabulated
from npnsym.inputs.arguments import not_standard
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.matrices import Array, InputMatrix, for_each_variable

Numeric = Transform | Tabulated


def require_standard(each: Sequence[Any], given: InputMatrix, var: Array, mean: Array) -> None:
    """A marginal's variable must be a standard normal."""
    for i in np.flatnonzero((abs(var - 1) > given.slack) | (mean != 0)).tolist():
        if is_distribution(each[i]):
            with given.naming(i, i):
                raise not_standard(as_marginal(each[i]), var[i], mean[i])


def numeric_transforms(
    f: Any, given: InputMatrix, var: Array, mean: Array
) -> tuple[Sequence[Numeric], Array]:
    """The distinct transforms, and each variable's place among them."""
    each = for_each_variable(f, given, "f")
    if each or is_distribution(f):
        require_standard(each or [f] * given.size, given, var, mean)
    if each is None:
        return [numeric_transform(f)], np.zeros(given.size, dtype=int)
    places: dict[Numeric, int] = {}
    by_identity: dict[int, int] = {}
    for i, own in enumerate(each):
        if id(own) not in by_identity:
            with given.naming(i, i):
                by_identity[id(own)] = places.setdefault(numeric_transform(own), len(places))
    return list(places), np.array([by_identity[id(own)] for own in each])


def numeric_transform(f: Any) -> Any:
    """A Python function may close over what changes, so it is called each time."""
    if isinstance(f, Transform | Tabulated):
        return f
    if is_distribution(f):
        return (f if isinstance(f, Marginal) else to_marginal(f)).transform
    return (_read if isinstance(f, str | sp.Basic | np.ufunc) else _read.__wrapped__)(f)


@lru_cache(maxsize=256)
def _read(f: Any) -> Transform:
    transform = read_single(f, 1, 0).f
    if transform.parameters or is_abstract(transform.expr):
        raise InputError(
            f"{brief(transform.expr)} has a symbol besides x. Give it a value, or pass a SymPy "
            "matrix and no dps."
        )
    return transform
