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
_FEW_FOR_A_COUNT = 5  # levels, past which they may go on beyond those seen
_SCALES = 1, 2, 4, 5, 10, 20, 100, 1000  # steps in a unit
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
    levels = _grid(values) if category is None else np.arange(len(category.categories), dtype=float)
    masses = np.full(len(levels), _UNSEEN)
    masses[np.searchsorted(levels, values)] = counts / len(column)
    return ByData(Staircase.of_masses(levels, masses, "A column"), category)


def _grid(values: Array) -> Array:
    """The levels seen, and those of the same whole, half or decimal units that might be."""
    scale = next((own for own in _SCALES if (np.round(values * own) / own == values).all()), 0)
    span = np.ptp(steps := np.round(values * scale))
    if not 0 < span < 10 * len(values):
        return values
    beyond = span * (len(values) > _FEW_FOR_A_COUNT)
    levels = np.arange(steps[0] - beyond, steps[-1] + 2 * beyond + 1) / scale
    return np.union1d(values, levels[(levels >= 0) | (values[0] < 0)])


def _atoms(values: Array, counts: Array) -> Array:
    """Which values have a mass of their own: a floor, a cap, a spike, or the zeros of a count."""
    padded, n = np.pad(counts, 1), counts.sum()
    beside = np.maximum(padded[:-2], padded[2:])
    is_atom = counts >= np.maximum(n / 10, 5 * beside)
    is_atom[[0, -1]] = counts[[0, -1]] >= np.maximum(n / 20, 3 * beside[[0, -1]])
    is_atom[0] |= values[0] == 0 and not is_atom[1]
    return np.asarray(is_atom & (counts >= _LEAST_ATOM))


def _continuous(values: Array, counts: Array) -> Polyline:
    """Through quantiles that are even in X. Rounding is undone, and it is flat at each atom."""
    n, gaps, is_atom = counts.sum(), np.diff(values), _atoms(values, counts)
    starts, ends = np.cumsum(counts) - counts, np.cumsum(counts)
    # Tied values are spread over the width that rounding would have hidden.
    widths = np.minimum(np.median(gaps), np.fmin([np.nan, *gaps], [*gaps, np.nan])) * ~is_atom
    owner = np.repeat(np.arange(len(values)), counts)
    y = values[owner] + ((np.arange(n) + 0.5 - starts[owner]) / counts[owner] - 0.5) * widths[owner]
    z = special.ndtri((np.arange(n) + 0.5) / n)
    corners = np.concatenate([starts[is_atom], ends[is_atom] - 1])
    z[corners] = special.ndtri(np.concatenate([starts[is_atom], ends[is_atom]]) / n)
    first, last = ends[0] - 1 if is_atom[0] else 0, starts[-1] if is_atom[-1] else n - 1

    grid = np.linspace(z[first], z[last], int(np.clip(2 * n ** (1 / 3), 3, 80)))
    wide = np.flatnonzero(np.diff(y) > _WIDE_GAP * y.std())
    places = [*np.searchsorted(z, grid), *wide, *(wide + 1), *corners]
    knots = np.unique(np.clip(places, first, last))
    knots = knots[(np.diff(y[knots], prepend=-np.inf) > 0) | np.isin(knots, corners)]
    z, y = z[knots], y[knots]
    # Each tail goes on with the slope of the outermost deviation.
    inner = np.clip(z[[0, -1]] + [1, -1], z[0], z[-1])
    tails = (y[[0, -1]] - np.interp(inner, z, y)) / (z[[0, -1]] - inner) * ~is_atom[[0, -1]]
    return Polyline(z, y, tails, "A column")
