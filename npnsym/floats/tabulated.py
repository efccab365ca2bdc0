"""Transforms that are known by their float values alone, as a SciPy marginal is."""

from collections.abc import Callable
from functools import cache, partial
from math import pi, sqrt
from typing import Literal

import numpy as np
from scipy import special

from npnsym.analysis.transform import Transform
from npnsym.errors import PrecisionError
from npnsym.floats.hermite import Expansion, density, expand, polynomials
from npnsym.floats.samplers import Probed
from npnsym.inputs.matrices import Array

_QUICK_ORDER, _QUICK_NODES, _QUICK_RADIUS = 64, 128, 10.5
_NOISE = 1e-15
# The noise to put up with in a function's values: SciPy's best, and that of its general solver.
_ROUGHNESS = (1e-12, 1e-8)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_REACH = 8.5  # deviations, past which a step is as good as off or on
_MOST_PRODUCTS = 3e8


class Tabulated:
    """An increasing or smooth function of arrays, plus an offset that would drown its digits."""

    def __init__(
        self,
        function: Callable[[Array], Array],
        name: str,
        kinks: Array | None = None,
        offset: float = 0,
    ) -> None:
        self.function, self.name, self.offset = function, name, offset
        self.kinks = np.zeros(0) if kinks is None else kinks
        self.exact: Transform | None = None
        self._standard: dict[int, Expansion] = {}

    def __call__(self, points: Array) -> Array:
        return self.function(points) + self.offset

    def moved(self, offset: float) -> "Tabulated":
        return Tabulated(self.function, self.name, self.kinks, offset)

    def expansion(self, scale: Array, mean: Array, order: int) -> Expansion:
        known = self._standard if (scale.tolist(), mean.tolist()) == ([1], [0]) else {}
        if order not in known:
            known[order] = self._expanded(scale, mean, order)
        return Expansion(known[order].mean + self.offset, *map(np.copy, known[order][1:]))

    def _expanded(self, scale: Array, mean: Array, order: int) -> Expansion:
        if (
            order <= _QUICK_ORDER
            and not len(self.kinks)
            and (found := self._quickly(scale, mean, order))
        ):
            return found
        (centre,) = self.function(mean[:1])
        for roughness in _ROUGHNESS:
            centred = Probed(lambda points: self.function(points) - centre, self.kinks, roughness)
            if not np.isnan((found := expand(centred, scale, mean, order)).deviation).any():
                return found._replace(mean=found.mean + centre)
        raise PrecisionError(
            f"{self.name} has too heavy a tail, or too rough a quantile function, for floats."
        )

    def _quickly(self, scale: Array, mean: Array, order: int) -> Expansion | None:
        """One Gauss-Hermite rule, if the coefficients and the tails show that it is enough."""
        nodes, weights, basis = _quick_rule()
        values = self.function(mean[:, None] + scale[:, None] * nodes)
        expectation = values @ weights
        values = values - expectation[:, None]
        energies = values**2 * weights
        deviation = np.sqrt(energies.sum(axis=1))
        coefficients = values @ basis / deviation[:, None]
        ends = energies[:, [0, -1]] / deviation[:, None] ** 2
        if not (abs(coefficients[:, -4:]).max() < 1e-8 and ends.max() < 1e-16):
            return None
        coefficients = coefficients[:, : order + 1]
        return Expansion(expectation, deviation, coefficients, np.full(coefficients.shape, _NOISE))


@cache
def _quick_rule() -> tuple[Array, Array, Array]:
    nodes, weights = special.roots_hermitenorm(_QUICK_NODES)
    nodes, weights = (
        nodes[abs(nodes) < _QUICK_RADIUS],
        weights[abs(nodes) < _QUICK_RADIUS] / sqrt(2 * pi),
    )
    basis = np.array([*polynomials(nodes, weights, _QUICK_ORDER)]).T
    basis[:, 0] = 0
    return nodes, weights, basis


class Pieced(Tabulated):
    """Of pieces so simple that its mean under any normal is a finite sum over its kinks."""

    def _correction(self, k: Array, distance: Array, spread: float) -> Array:
        """What kink k adds to the mean under a normal that lies that far past it."""
        raise NotImplementedError

    def covariance(
        self, scale: float, mean: float, other: Callable[[Array], Array], kinks: Array, rho: float
    ) -> float:
        """With a centred function of a standard normal that has those kinks, at any correlation.

        Given that normal, this function's mean has its kinks smoothed, and each is resolved.
        """
        thresholds, spread = (self.kinks - mean) / scale, sqrt((1 - rho) * (1 + rho))
        places = thresholds[:, None] + spread * np.linspace(-9, 9, 7)
        if spread > 0:
            places = np.round(places / (2 * spread)) * 2 * spread
        cuts = np.concatenate([np.arange(-14.0, 15), kinks, places.reshape(-1) / rho])
        cuts = np.unique(np.clip(cuts, -14, 14))
        half = np.diff(cuts)[:, None] / 2
        z = (cuts[:-1, None] + half * (1 + _NODES)).reshape(-1)
        first, last = (
            np.searchsorted(thresholds, rho * z + side * _REACH * spread) for side in (-1, 1)
        )
        if (last - first).sum() > _MOST_PRODUCTS:
            raise PrecisionError(f"{self.name} has too many steps for a correlation this strong.")
        centres = mean + scale * rho * z
        smoothed = self.function(centres) - self.function(np.array([mean]))
        for offset in range((last - first).max()):
            near = np.flatnonzero(first + offset < last)
            k = first[near] + offset
            smoothed[near] += self._correction(k, centres[near] - self.kinks[k], scale * spread)
        return float((other(z) * smoothed * density(z)) @ (half * _WEIGHTS).reshape(-1))


class Staircase(Pieced):
    """levels[k] between thresholds[k - 1] and thresholds[k]. Its moments are finite sums."""

    def __init__(self, thresholds: Array, levels: Array, name: str) -> None:
        super().__init__(self._level, name, thresholds)
        self.levels = levels

    @classmethod
    def of_masses(cls, levels: Array, masses: Array, name: str) -> "Staircase":
        levels, masses = levels[masses > 0], masses[masses > 0] / masses.sum()
        lower, upper = np.cumsum(masses)[:-1], np.cumsum(masses[::-1])[::-1][1:]
        return cls(np.where(lower < 0.5, special.ndtri(lower), -special.ndtri(upper)), levels, name)

    def _level(self, points: Array) -> Array:
        return np.asarray(self.levels[np.searchsorted(self.kinks, points)])

    def preimage(self, y: Array, side: Literal["left", "right"]) -> Array:
        """Where the function first reaches each y; or on the "right", where it passes it."""
        return np.array([-np.inf, *self.kinks, np.inf])[np.searchsorted(self.levels, y, side)]

    def _correction(self, k: Array, distance: Array, spread: float) -> Array:
        jumps = self.levels[k + 1] - self.levels[k]
        return np.asarray(
            np.where(distance > 0, -jumps, jumps) * special.ndtr(-abs(distance) / spread)
        )

    def moved(self, offset: float) -> "Staircase":
        return Staircase(self.kinks, self.levels + offset, self.name)

    def _expanded(self, scale: Array, mean: Array, order: int) -> Expansion:
        z = (self.kinks - mean[:, None]) / scale[:, None]
        edges = np.pad(z, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        masses = np.where(
            edges[:, 1:] < 0, np.diff(special.ndtr(edges)), -np.diff(special.ndtr(-edges))
        )
        expectation = masses @ self.levels
        deviation = np.sqrt((masses * (self.levels - expectation[:, None]) ** 2).sum(axis=1))
        # A step at t has the coefficients phi(t) He_(k-1)(t) / sqrt(k!).
        sums = [
            row.sum(axis=1) for row in polynomials(z, density(z) * np.diff(self.levels), order - 1)
        ]
        coefficients = np.pad(np.array(sums).T / np.sqrt(np.arange(1, order + 1)), ((0, 0), (1, 0)))
        coefficients /= np.where(deviation > 0, deviation, 1)[:, None]
        return Expansion(expectation, deviation, coefficients, np.full(coefficients.shape, _NOISE))


class Polyline(Pieced):
    """Straight between its knots, and never falling. `tails` are its slopes beyond the two ends."""

    def __init__(self, knots: Array, values: Array, tails: Array, name: str) -> None:
        super().__init__(partial(self._through, values - values[0]), name, knots, values[0])
        self._values = values
        self._slopes = np.array([tails[0], *np.diff(values) / np.diff(knots), tails[1]])

    def __call__(self, points: Array) -> Array:
        """A flat piece gives its value exactly, which adding the offset would not."""
        return self._through(self._values, points)

    def moved(self, offset: float) -> "Polyline":
        values = self._values - self.offset + offset
        return Polyline(self.kinks, values, self._slopes[[0, -1]], self.name)

    def slope(self, points: Array) -> Array:
        return np.asarray(self._slopes[np.searchsorted(self.kinks, points)])

    def _through(self, values: Array, points: Array) -> Array:
        beyond = points - np.clip(points, *self.kinks[[0, -1]])
        slopes = np.where(beyond < 0, *self._slopes[[0, -1]])
        return np.asarray(np.interp(points, self.kinks, values) + beyond * slopes)

    def preimage(self, y: Array, side: Literal["left", "right"]) -> Array:
        """Where the function first reaches each y; or on the "right", where it passes it."""
        values, piece = self._values, np.searchsorted(self._values, y, side)
        below, above = np.maximum(piece - 1, 0), np.minimum(piece, len(values) - 1)
        found = self.kinks[below] + (y - values[below]) / self._slopes[piece]
        found = np.where(y == values[above], self.kinks[above], found)
        return np.where(self._slopes[piece] > 0, found, np.where(piece, np.inf, -np.inf))

    def _correction(self, k: Array, distance: Array, spread: float) -> Array:
        z, bends = abs(distance) / spread, self._slopes[k + 1] - self._slopes[k]
        return np.asarray(bends * spread * (density(z) - z * special.ndtr(-z)))
