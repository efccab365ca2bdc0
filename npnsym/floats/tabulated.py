"""Transforms that are known by their float values alone, as a SciPy marginal is."""

from collections.abc import Callable
from functools import cache
from math import pi, sqrt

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
        for roughness in _ROUGHNESS:
            found = expand(Probed(self.function, self.kinks, roughness), scale, mean, order)
            if not np.isnan(found.deviation).any():
                return found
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


class Staircase(Tabulated):
    """levels[k] between thresholds[k - 1] and thresholds[k]. Its moments are finite sums."""

    def __init__(self, thresholds: Array, levels: Array, name: str) -> None:
        super().__init__(
            lambda points: levels[np.searchsorted(thresholds, points)], name, thresholds
        )
        self.levels = levels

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

    def covariance(
        self, scale: float, mean: float, other: Callable[[Array], Array], kinks: Array, rho: float
    ) -> float:
        """With a centred function of a standard normal that has those kinks, at any correlation.

        Given that normal, this function's mean is a sum of smooth steps, each of which is resolved.
        """
        thresholds, jumps = (self.kinks - mean) / scale, np.diff(self.levels)
        spread = sqrt((1 - rho) * (1 + rho))
        places = thresholds[:, None] + spread * np.linspace(-9, 9, 7)
        if spread > 0:
            places = np.round(places / (2 * spread)) * 2 * spread
        cuts = np.unique(
            np.clip(
                np.concatenate([np.arange(-14.0, 15), kinks, places.reshape(-1) / rho]), -14, 14
            )
        )
        half = np.diff(cuts)[:, None] / 2
        z = (cuts[:-1, None] + half * (1 + _NODES)).reshape(-1)
        first, last = (
            np.searchsorted(thresholds, rho * z + side * _REACH * spread) for side in (-1, 1)
        )
        if (last - first).sum() > _MOST_PRODUCTS:
            raise PrecisionError(f"{self.name} has too many steps for a correlation this strong.")
        smoothed = self.levels[first] - self.levels[np.searchsorted(thresholds, 0)]
        for offset in range((last - first).max()):
            near = np.flatnonzero(first + offset < last)
            k = first[near] + offset
            smoothed[near] += jumps[k] * special.ndtr((rho * z[near] - thresholds[k]) / spread)
        return float((other(z) * smoothed * density(z)) @ (half * _WEIGHTS).reshape(-1))
