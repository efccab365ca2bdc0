"""A function of one variable on arrays: its slope, whether it is monotone, and its inverse."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from threading import Lock

import numpy as np
import sympy as sp

from npnsym.analysis.pieces import pieces
from npnsym.analysis.solving import solved_for
from npnsym.analysis.switches import STAIRS, slope
from npnsym.errors import brief
from npnsym.floats import roots
from npnsym.floats.compiled import on_arrays
from npnsym.inputs.matrices import Array
from npnsym.symbols import x

_SIZES = np.concatenate(
    [
        np.geomspace(1e-300, 1e-3, 600),
        np.geomspace(1e-3, 1, 600),
        np.linspace(1, 40, 8000),
        np.geomspace(40, 1e3, 2000),
        np.geomspace(1e3, 1e300, 1200),
    ]
)
_GRID = np.unique([*_SIZES, *-_SIZES, *np.linspace(-1, 1, 2001)])
_APPROACH = np.array([0, *np.geomspace(1e-10, 1, 100)])
# Blocks of points run in threads, and evalf sets and restores mpmath's global precision.
_EVALF_LOCK = Lock()
_NONZERO = sp.Dummy(real=True, nonzero=True)


class Curve:
    """`expr` need be real only on an interval, as the logarithm is."""

    def __init__(self, expr: sp.Expr) -> None:
        self.expr, self.function = expr, on_arrays(expr, x)
        self.inverse_expr = solved_for(expr, x, x)

    @cached_property
    def slope_expr(self) -> sp.Expr:
        """Tidied away from 0, where sign(x)^2 is 1."""
        return sp.powsimp(slope(self.expr).xreplace({x: _NONZERO})).xreplace({_NONZERO: x})

    def values(self, points: Array) -> Array:
        return _at(self.expr, points, self._domain)

    def log_slope(self, points: Array) -> Array:
        return _at(self._log_slope, points, self._domain)

    @cached_property
    def _log_slope(self) -> sp.Expr:
        return sp.log(abs(self.slope_expr))

    @cached_property
    def _domain(self) -> list[float]:
        return [edge[1] if edge else end for edge, end in zip(self._edges, (-np.inf, np.inf))]

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """Points and finite values."""
        near = [edge + (inner - edge) * _APPROACH for inner, edge in filter(None, self._edges)]
        points = np.unique(np.concatenate([_GRID, *near]))
        points = points[self._is_finite(points)]
        values = np.real(self.function(points) + 0 * points)
        sound = (values != 0) | (abs(points) < 1e10)  # a far 0 may be a quotient that overflowed
        return points[sound], values[sound]

    def _is_finite(self, points: Array) -> Array:
        values = self.function(points) + 0 * points
        return np.asarray(np.isfinite(values) & (np.imag(values) == 0))

    @cached_property
    def _edges(self) -> list[tuple[float, float] | None]:
        """At each end where `expr` stops being real: a point inside, and the last float that is."""
        inside, edges = np.flatnonzero(self._is_finite(_GRID)), list[tuple[float, float] | None]()
        for k, side in zip(inside[[0, -1]], (-1, 1)) if len(inside) else ():
            beyond = k + 2 * side
            if not 0 <= beyond < len(_GRID) or not np.isnan(_precisely(self.expr, _GRID[beyond])):
                edges.append(None)  # the end of the floats, or an overflow
                continue
            good, bad = _GRID[k], _GRID[k + side]
            for _ in range(60):
                middle = (good + bad) / 2
                good, bad = (middle, bad) if self._is_finite(np.array(middle)) else (good, middle)
            edges.append((_GRID[k - side], good))
        return edges

    @cached_property
    def flaw(self) -> str | None:
        """Why this is not one to one, if it is not."""
        whole, (points, values) = pieces(self.expr), self._table
        steps, noise = np.diff(values), 4e-16 * np.maximum(abs(values[1:]), abs(values[:-1]))
        noise += 1e-15 * (abs(values[abs(points) < 2]).max(initial=0) + (abs(points[1:]) < 1e-3))
        slopes = np.broadcast_to(on_arrays(self.slope_expr, x)(points), points.shape)
        central = abs(slopes[(abs(points) < 40) & np.isfinite(slopes)])
        small = 1e-13 * np.median(central) if len(central) else 0
        rises, falls = (
            ((side * steps > noise).any() or (side * slopes > small + 1e-15).any())
            for side in (1, -1)
        )
        if rises and falls:
            return f"{brief(self.expr)} is not monotone"
        constant = (
            any(not value.has_free(x) for value in whole.values)
            if whole
            else self.expr.has(*STAIRS) and self.slope_expr == 0
        )
        return (
            f"{brief(self.expr)} is constant on an interval, so not strictly monotone"
            if constant or not (rises or falls)
            else None
        )

    @cached_property
    def range(self) -> tuple[float, float]:
        """A value that overflows, or is still moving at the end of the floats, is unbounded."""
        ends = []
        for inward, edge in zip((self._table[1], self._table[1][::-1]), self._edges):
            last, before = inward[[0, 3]]
            if edge:  # toward it, the steps of a root shrink, and those of a logarithm do not
                settled = 2 * abs(inward[1] - inward[11]) <= abs(inward[61] - inward[71])
            else:
                settled = abs(last - before) <= 1e-12 * max(abs(last), 1)
            bound = last if abs(last) > 1e-100 else 0
            ends.append(float(bound if settled else np.sign(last - before) * np.inf))
        return min(ends), max(ends)

    @cached_property
    def gap(self) -> str | None:
        """Which real values this misses, if any."""
        if np.isfinite(self.range).any():
            return "{} takes values only in ({:.6g}, {:.6g})".format(brief(self.expr), *self.range)
        points, values = self._table
        apart = (abs(np.diff(values)) > 1e-9) & (
            (np.diff(points) > 1e-200) | (abs(values[1:]) < 100)
        )
        between = ((values[1:] + values[:-1]) / 2)[apart]
        missed = between[np.isnan(self.inverse(between)) & (abs(between) < 1e6)]
        return f"{brief(self.expr)} jumps over {missed[0]:.6g}" if len(missed) else None

    def inverse(self, values: Array) -> Array:
        """NaN outside the range, and in the gap that a jump leaves."""
        if self.inverse_expr is None:
            return self._solved(values.reshape(-1)).reshape(values.shape)
        result, (least, most) = _at(self.inverse_expr, values, self.range), self.range
        if (least > -np.inf and not values.min() > least) or (
            most < np.inf and not values.max() < most
        ):
            result[~((values > least) & (values < most))] = np.nan
        return result

    def _solved(self, targets: Array) -> Array:
        points, values = self._table
        if values[0] > values[-1]:
            points, values = points[::-1], values[::-1]
        values = np.maximum.accumulate(values)
        result = np.full(len(targets), np.nan)
        rows = np.flatnonzero((targets > values[0]) & (targets < values[-1]))
        wanted, rung = targets[rows], np.searchsorted(values, targets[rows])
        below, above = points[rung - 1], points[rung]
        start = below + (above - below) * (wanted - values[rung - 1]) / (
            values[rung] - values[rung - 1]
        )
        derivative = on_arrays(self.slope_expr, x)

        def residual(at: Array, own: Array) -> tuple[Array, Array]:
            return self.function(at) - wanted[own], np.broadcast_to(derivative(at), at.shape)

        found = roots.solve(residual, below, above, start)
        for edge in filter(None, self._edges):  # all that lies past its value rounds to it
            result[targets <= values[0] if edge[1] == points[0] else targets >= values[-1]] = edge[
                1
            ]
        gap, steepness = residual(found, np.arange(len(rows)))
        reached = abs(gap) <= 1e-12 * (1 + abs(wanted) + abs(steepness * found))
        result[rows] = np.where(reached, found, np.nan)
        return result


def _precisely(expr: sp.Expr, point: float) -> float:
    """NaN where it is not real."""
    with _EVALF_LOCK, suppress(ValueError):  # mpmath's erfinv, outside its domain
        if (value := expr.evalf(17, {x: point})).is_real:
            return float(value)
    return np.nan


def _at(expr: sp.Expr, points: Array, within: Sequence[float]) -> Array:
    """What overflows on the way to a finite value is found again, with no limit on exponents."""
    values = np.array(np.broadcast_to(on_arrays(expr, x)(points), points.shape), dtype=float)
    if not np.isfinite(values.sum()):
        lost = ~np.isfinite(values) & (points > within[0]) & (points < within[1]) & (points != 0)
        distinct, places = np.unique(points[lost], return_inverse=True)
        again = np.array([_precisely(expr, point) for point in distinct])[places]
        values[lost] = np.where(np.isnan(again), values[lost], again)
    return values


curve_of = lru_cache(maxsize=256)(Curve)
