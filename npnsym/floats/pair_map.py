"""The moments of f and g under many laws of a pair, given as arrays that broadcast."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.pieces import pieces
from npnsym.analysis.switches import has_ordinary_derivative, slope
from npnsym.analysis.transform import Transform, transform_of
from npnsym.errors import InputError, PrecisionError
from npnsym.floats import entries, products, tiles
from npnsym.floats.pairs import USUAL, Tolerance
from npnsym.floats.transforms import numeric_transforms
from npnsym.floats.validation import Checker
from npnsym.floats.variables import Variables
from npnsym.inputs.matrices import Array, InputMatrix, diagonal
from npnsym.symbols import x

_MOST_UNTILED = 2000
_MOST_TABLED, _LEAST_SHARING = 10_000, 8  # variables; and pairs for each, for a table to pay


class Laws(NamedTuple):
    var_i: Array
    var_j: Array
    cov: Array
    mean_i: Array
    mean_j: Array


class _Sides(InputMatrix):
    """Its variables have no place in a matrix of the caller's."""

    def place(self, i: int, j: int) -> str:
        return "a variance" if i == j else "a covariance"


class PairMap:
    """Each side has a variable for each of its variances and means. `i` and `j` number them."""

    def __init__(
        self, f: Any, g: Any, laws: Laws, power: int = 2, tolerance: Tolerance = USUAL
    ) -> None:
        self.shape = np.broadcast_shapes(*(own.shape for own in laws))
        sides = [
            np.broadcast_arrays(laws.var_i, laws.mean_i),
            np.broadcast_arrays(laws.var_j, laws.mean_j),
        ]
        var, mean = (np.concatenate([side[k].ravel() for side in sides]) for k in (0, 1))
        sizes, axes = [side[0].size for side in sides], max(1, len(self.shape))
        self.i, self.j = (
            np.array(start + np.arange(side[0].size).reshape(side[0].shape), ndmin=axes)
            for start, side in zip((0, sizes[0]), sides)
        )
        checker = Checker(_Sides(diagonal(var, "var").entries, "cov"))
        each = f if f is g else [f] * sizes[0] + [g] * sizes[1]
        transforms = numeric_transforms(each, checker.given, var, mean)
        self.variables = Variables(checker, *transforms, mean, power, tolerance)
        self._cov = np.atleast_1d(np.broadcast_to(laws.cov, self.shape))

    def covariances(self) -> Array:
        variables, cov = self.variables, self._cov
        is_unshared = len(variables.var) > max(_MOST_TABLED, cov.size / _LEAST_SHARING)
        if cov.size > _MOST_UNTILED and not is_unshared:
            return tiles.covariance_array(variables, self.i, self.j, cov).reshape(self.shape)
        i, j = (np.broadcast_to(own, cov.shape).ravel() for own in (self.i, self.j))
        variables.checker.correlation(cov.ravel(), i, j)
        solve = entries.unshared_covariances if is_unshared else entries.covariances
        return solve(variables, i, j, cov.ravel()).reshape(self.shape)

    def product_moments(self) -> Array:
        values = self.covariances().reshape(self._cov.shape)
        products.add_means(values, self.variables, self.i, self.j, self._cov)
        return values.reshape(self.shape)

    def products(self, values: Array) -> Array:
        """Of a value for each variable."""
        return np.broadcast_to(values[self.i] * values[self.j], self._cov.shape).reshape(self.shape)


def moments(f: Any, g: Any, laws: Laws, centred: bool) -> Array:
    if 0 in (shape := np.broadcast_shapes(*(own.shape for own in laws))):
        return np.zeros(shape)
    if isinstance(f, list | tuple) or isinstance(g, list | tuple):
        raise InputError("f and g are one function each. For a list, use transform_covariance.")
    pairs = PairMap(f, g, laws)
    result = pairs.covariances() if centred else pairs.product_moments()
    if not np.isfinite(result).all():
        raise PrecisionError("A value is past the range of float64. Use evaluate.")
    return np.asarray(result)


@lru_cache(maxsize=256)
def derivative(f: Transform) -> Transform | None:
    """None if f may jump."""
    whole = pieces(f.expr)
    if not whole or not whole.cuts:
        return transform_of(slope(f.expr)) if has_ordinary_derivative(f.expr, x) else None
    gaps = (
        (after - before).subs(x, cut)
        for cut, before, after in zip(whole.cuts, whole.values, whole.values[1:])
    )
    if any(not gap.is_finite or sign_of(gap) != 0 for gap in gaps):
        return None
    slopes, branches = [value.diff(x) for value in whole.values], []
    for cut, before, after in zip(whole.cuts, slopes, slopes[1:]):
        branches.append((before, x < cut))
        # A variable with no variance may sit on a kink. The limit takes half of each side.
        if (middle := (before + after).subs(x, cut) / 2).is_finite:
            branches.append((middle, x <= cut))
    return transform_of(sp.Piecewise(*branches, (slopes[-1], True)))
