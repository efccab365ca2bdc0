"""A function of one variable on arrays: its slope, whether it is monotone, and its inverse."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from npnsym.errors import brief
from npnsym.floats import roots
from npnsym.floats.compiled import Array, on_arrays
from npnsym.inputs.inversion import peeled
from npnsym.inputs.pieces import pieces
from npnsym.inputs.switches import STAIRS, slope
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
_NONZERO = sp.Dummy(real=True, nonzero=True)


class Curve:
    """`expr` need be real only on an interval, as the logarithm is."""

    def __init__(self, expr: sp.Expr) -> None:
        self.expr, self.function = expr, on_arrays(expr, x)
        self.inverse_expr = peeled(expr, x, x)

    @cached_property
    def slope_expr(self) -> sp.Expr:
        """Tidied away from 0, where sign(x)^2 is 1."""
        return sp.powsimp(slope(self.expr).xreplace({x: _NONZERO})).xreplace({_NONZERO: x})

    def log_slope(self, points: Array) -> Array:
        return np.broadcast_to(self._log_slope(points), points.shape)

    @cached_property
    def _log_slope(self) -> Callable[[Array], Array]:
        return on_arrays(sp.log(abs(self.slope_expr)), x)

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """Points and finite values."""
        near = [edge + (inner - edge) * _APPROACH for inner, edge in filter(None, self._edges)]
        points = np.unique(np.concatenate([_GRID, *near]))
        points = points[self._is_finite(points)]
        return points, np.real(self.function(points) + 0 * points)

    def _is_finite(self, points: Array) -> Array:
        values = self.function(points) + 0 * points
        return np.asarray(np.isfinite(values) & (np.imag(values) == 0))

    @cached_property
    def _edges(self) -> list[tuple[float, float] | None]:
        """At each end where `expr` stops being real: a point inside, and the last float that is."""
        inside, edges = np.flatnonzero(self._is_finite(_GRID)), list[tuple[float, float] | None]()
        for k, side in zip(inside[[0, -1]], (-1, 1)) if len(inside) else ():
            beyond = k + 2 * side
            if not 0 <= beyond < len(_GRID) or self.expr.evalf(3, {x: _GRID[beyond]}).is_real:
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
        small = 1e-13 * np.nanmedian(abs(slopes[abs(points) < 40])) if len(points) else 0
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
        values = self._table[1]
        ends = []
        for (last, before), edge in zip((values[[0, 3]], values[[-1, -4]]), self._edges):
            # Beside an edge, a root moves this much, and a logarithm more.
            settled = abs(last - before) <= (1e-3 if edge else 1e-12) * max(abs(last), 1)
            ends.append(
                float(last if abs(last) > 1e-100 else 0)
                if settled
                else np.sign(last - before) * np.inf
            )
        return min(ends), max(ends)

    def inverse(self, values: Array) -> Array:
        """NaN outside the range, and in the gap that a jump leaves."""
        if self.inverse_expr is None:
            return self._solved(values.reshape(-1)).reshape(values.shape)
        result = np.array(on_arrays(self.inverse_expr, x)(values), dtype=float)
        least, most = self.range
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


curve_of = lru_cache(maxsize=256)(Curve)
