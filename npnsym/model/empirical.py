"""A variable's marginal, fitted to its column of data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from npnsym.errors import InputError
from npnsym.floats.tabulated import Polyline, Staircase
from npnsym.inputs.matrices import Array

_FEW_LEVELS, _FEW_WHOLE_LEVELS = 10, 20
_FEW_FOR_A_COUNT = 5  # levels, past which whole numbers may go on beyond those seen
_UNSEEN = 1e-9  # the chance of each of those
_LEAST_ATOM = 5  # rows
_WIDE_GAP = 0.25  # deviations


@dataclass(frozen=True, eq=False)
class ByData:
    """Y is an increasing function of a standard X. `category` names its levels, if any."""

    transform: Staircase | Polyline
    category: Any = None

    def flaw(self, lower: float, upper: float) -> None:
        return None

    def forward(self, points: Array) -> Array:
        return self.transform(points)

    def between(self, y: Array) -> tuple[Array, Array]:
        """X gives y between these two. They meet where y has no mass of its own."""
        return self.transform.preimage(y, "left"), self.transform.preimage(y, "right")

    def below(self, y: Array, mean: Array, scale: Array) -> tuple[Array, Array]:
        return np.full(y.shape, -np.inf), self.transform.preimage(y, "right")

    def backward(self, y: Array) -> tuple[Array, Array]:
        if isinstance(self.transform, Staircase):
            return y * np.nan, y * np.nan
        points = self.transform.preimage(y, "left")
        return np.where(np.isfinite(points), points, np.nan), -np.log(self.transform.slope(points))

    def formula(self, y: sp.Symbol) -> tuple[sp.Expr, tuple[float, float]]:
        raise InputError("A marginal that was fitted to data has no formula. Use pdf or logpdf.")


def fitted(column: Array, is_discrete: bool, category: Any) -> ByData:
    values, counts = np.unique(column, return_counts=True)
    is_whole = bool((values % 1 == 0).all())
    is_few = len(values) <= min(_FEW_WHOLE_LEVELS if is_whole else _FEW_LEVELS, len(column) // 2)
    if category is None and not (is_discrete or is_few):
        return ByData(_continuous(values, counts))
    levels = values
    if category is not None:
        levels = np.arange(len(category.categories), dtype=float)
    elif is_whole and _FEW_FOR_A_COUNT < len(values) > (span := np.ptp(values)) / 10:
        levels = np.arange(values[0] - span, values[-1] + 2 * span)
        levels = levels[(levels >= 0) | (values[0] < 0)]
    masses = np.full(len(levels), _UNSEEN)
    masses[np.searchsorted(levels, values)] = counts / len(column)
    return ByData(Staircase.of_masses(levels, masses, "A column"), category)


def _continuous(values: Array, counts: Array) -> Polyline:
    """Through quantiles that are even in X. Rounding is undone, but a floor or a cap is kept."""
    n, gaps = counts.sum(), np.diff(values)
    is_atom = counts[[0, -1]] >= np.maximum(max(_LEAST_ATOM, n / 20), 3 * counts[[1, -2]])
    # Tied values are spread over the width that rounding would have hidden.
    widths = np.minimum(np.median(gaps), np.fmin([np.nan, *gaps], [*gaps, np.nan]))
    owner = np.repeat(np.arange(len(values)), counts)
    shares = (np.arange(n) + 0.5 - (np.cumsum(counts) - counts)[owner]) / counts[owner] - 0.5
    y = (values - values[0])[owner] + shares * widths[owner]
    z = special.ndtri((np.arange(n) + 0.5) / n)
    first, last = np.where(is_atom, counts[[0, -1]] - 1, 0) * [1, -1] + [0, n - 1]
    for is_kept, place, level, below in zip(is_atom, (first, last), (0, -1), (first + 1, last)):
        if is_kept:
            y[place], z[place] = values[level] - values[0], special.ndtri(below / n)

    grid = np.linspace(z[first], z[last], int(np.clip(2 * n ** (1 / 3), 3, 80)))
    wide = np.flatnonzero(np.diff(y) > _WIDE_GAP * y.std())
    places = np.unique(np.clip([*np.searchsorted(z, grid), *wide, *(wide + 1)], first, last))
    places = places[np.diff(y[places], prepend=-np.inf) > 0]
    z, y = z[places], y[places]
    # Each tail goes on with the slope of the outermost deviation.
    inner = np.clip(z[[0, -1]] + [1, -1], z[0], z[-1])
    tails = (y[[0, -1]] - np.interp(inner, z, y)) / (z[[0, -1]] - inner) * ~is_atom
    return Polyline(z, y, tails, "A column", values[0])
