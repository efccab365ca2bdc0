"""What the float quadrature is told of a function: its values, its cuts, and its tails."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from math import ceil, floor, log2
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from npnsym.analysis import features
from npnsym.analysis.balls import value_at
from npnsym.analysis.precision import INFINITY, precision
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.stretches import Stretch
from npnsym.analysis.transform import Transform
from npnsym.digits.formula import from_float
from npnsym.floats.function import values_of
from npnsym.inputs.laws import Normal
from npnsym.inputs.matrices import Array
from npnsym.precise.integrand import Integrand
from npnsym.precise.work import Work

_EPS = 2.0**-52
_PROBES = np.array([side * z for z in (9, 10, 12, 14, 17, 20, 24, 28, 32, 36) for side in (-1, 1)])
_SHELLS = np.array([4, 10, 12, 15, 20, 28, 40])
_HALF = arb(0.5)


class Cuts(NamedTuple):
    places: Array
    jumps: Array  # a bound on the change in f at each


class Window(NamedTuple):
    """The least and greatest mean of some variables, and their largest scale.

    They are rounded outward, so that like calls share what is proved.
    """

    lowest: float
    highest: float
    scale: float

    @classmethod
    def of(cls, scale: Array, mean: Array) -> "Window":
        top = 2.0 ** (ceil(8 * log2(scale.max())) / 8)
        unit = 2.0 ** floor(log2(top))
        return cls(unit * floor(mean.min() / unit), unit * ceil(mean.max() / unit), top)


class Described:
    """An expression, of which all three are proved."""

    roughness = 60 * _EPS  # the noise to put up with in its values
    negligible = 1e-31  # a share of the energy. Its root shows in the high coefficients.

    def __init__(self, f: Transform) -> None:
        self._expr = spelt_out(f.enclosable)

    def __call__(self, points: Array, floor: Any = 0.0) -> Array:
        return values_of(self._expr, points, 128 * _EPS, floor)

    def cuts(self, scale: Array, mean: Array, radius: int, wide: float = 1 / 3) -> Cuts:
        """A feature has none if it is `wide`. That and the radius are in deviations."""
        return _cuts(self._expr, Window.of(scale, mean), radius, wide)

    def tails(self, scale: Array, mean: Array) -> Callable[[Array, Array, Array, float], Array]:
        """From some variables' scales, means and centres, and a radius: the energy beyond it."""
        edges, lower, upper, rest = _shells(self._expr, Window.of(scale, mean))

        def beyond(scale: Array, mean: Array, centre: Array, radius: float) -> Array:
            z = (edges - mean[:, None]) / scale[:, None]
            nearest = np.maximum(np.maximum(z[:, :-1], -z[:, 1:]), radius)
            gap = np.maximum(abs(upper - centre[:, None]), abs(lower - centre[:, None]))
            energies = np.exp(2 * np.log(gap) - nearest**2 / 2) / radius
            outside = (z[:, :-1] < -radius) | (z[:, 1:] > radius)
            return np.asarray(np.where(outside, energies, 0).sum(axis=1) + rest)

        return beyond


@lru_cache(maxsize=256)
def _cuts(expr: sp.Expr, window: Window, radius: int, wide: float) -> Cuts:
    reach = radius * window.scale
    found = features.cuts(expr, window.lowest - reach, window.highest + reach, window.scale * wide)
    places, owners = np.unique([cut.place for cut in found], return_inverse=True)
    return Cuts(places, np.bincount(owners, [cut.jump for cut in found], len(places)))


@lru_cache(maxsize=256)
def _shells(expr: sp.Expr, window: Window) -> tuple[Array, Array, Array, float]:
    """Edges in x; the range of f between each two; and the energy beyond them all."""
    if (whole := Stretch(expr, -INFINITY, INFINITY, 53).values).is_finite:
        least, most = (np.array([float(end)]) for end in whole[:2])
        return np.array([-np.inf, np.inf]), least, most, 0.0
    reach = _SHELLS * window.scale
    middle = np.linspace(window.lowest, window.highest, 9)
    edges = np.unique([*(window.lowest - reach), *middle, *(window.highest + reach)])
    ranges = [_range(Stretch(expr, arb(a), arb(b), 53)) for a, b in pairwise(edges)]
    rest = 0.0
    for mean, ends in (
        (window.lowest, (-INFINITY, arb(edges[0]))),
        (window.highest, (arb(edges[-1]), INFINITY)),
    ):
        normal = Normal(from_float(window.scale) ** 2, from_float(mean))
        square = Integrand(expr**2, normal, _HALF, 53, Work(53))
        rest += 16 * float(square.tail(*ends))
    lower, upper = np.array(ranges).T
    return edges, lower, upper, rest


def _range(stretch: Stretch) -> tuple[float, float]:
    """Beside a singularity it is estimated."""
    if stretch.values.is_finite or not stretch.edges:
        return float(stretch.values.lower), float(stretch.values.upper)
    with precision(stretch.prec):
        level = 2.0**30 * (1 + float(abs(value_at(stretch.expr, stretch.point()))))
    return -level, level


class Probed:
    """A function that is known by its float values alone, and by the places of its kinks."""

    negligible = 1e-17

    def __init__(self, function: Callable[[Array], Array], kinks: Array, roughness: float) -> None:
        self._function, self._kinks, self.roughness = function, kinks, roughness

    def __call__(self, points: Array, floor: Any = 0.0) -> Array:
        return self._function(points)

    def cuts(self, scale: Array, mean: Array, radius: int) -> Cuts:
        return Cuts(self._kinks, 0 * self._kinks)

    def tails(self, scale: Array, mean: Array) -> Callable[[Array, Array, Array, float], Array]:
        return self._beyond

    def _beyond(self, scale: Array, mean: Array, centre: Array, radius: float) -> Array:
        z = _PROBES[abs(_PROBES) >= radius - 1]
        values = self._function(mean[:, None] + scale[:, None] * z) - centre[:, None]
        return np.asarray(np.nan_to_num((values * np.exp(-z * z / 4)) ** 2, nan=0).max(axis=1))


Sampler = Described | Probed
