"""A monotone function on arrays: its values, its slope and its inverse."""

from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from npnsym.analysis.monotone import Course, course
from npnsym.analysis.solving import solved_for
from npnsym.analysis.spelling import derivative, enclosable, spelt_out
from npnsym.elementary.table import Log1p
from npnsym.errors import brief
from npnsym.floats import roots
from npnsym.floats.function import values_of
from npnsym.inputs.matrices import Array
from npnsym.symbols import x

_SIZES = np.concatenate(
    [np.geomspace(1e-300, 1e-3, 300), np.geomspace(1e-3, 1e3, 6000), np.geomspace(1e3, 1e300, 600)]
)
_RUNGS = np.unique([*_SIZES, *-_SIZES, 0])  # they bracket a root, and no verdict rests on them


class Curve:
    """`expr` between two ends. It need be real only on an interval, as the logarithm is."""

    def __init__(self, expr: sp.Expr, lower: float = -np.inf, upper: float = np.inf) -> None:
        self.expr, self._window = expr, (lower, upper)
        self._plain = spelt_out(enclosable(expr))
        self.inverse_expr = solved_for(expr, x, x)

    @cached_property
    def course(self) -> Course:
        return course(enclosable(self.expr), *self._window)

    @property
    def range(self) -> tuple[float, float]:
        return min(self.course.limits), max(self.course.limits)

    @property
    def flaw(self) -> str | None:
        """Why this is not one to one on an interval, if it is not."""
        if self.course.has_hole:
            return f"{brief(self.expr)} is not real on one interval"
        if len(self.course.directions) > 1:
            return f"{brief(self.expr)} is not monotone, so not one to one"
        if self.course.has_flat_part:
            return f"{brief(self.expr)} is constant on an interval, so not one to one"
        return None

    @property
    def gap(self) -> str | None:
        """Which real values this misses, if any."""
        if np.isfinite(self.range).any():
            return "{} takes values only in ({:.6g}, {:.6g})".format(brief(self.expr), *self.range)
        skipped = self.course.skipped
        return None if skipped is None else f"{brief(self.expr)} jumps over {skipped:.6g}"

    def function(self, points: Array) -> Array:
        return values_of(self._plain, points)

    def values(self, points: Array) -> Array:
        """NaN outside the domain."""
        return _within(self._plain, points, self.course.domain, 1e-2)

    @cached_property
    def _slope(self) -> sp.Expr:
        """Its size. Away from a kink, the square of a sign is 1."""
        slope = max(self.course.directions) * derivative(self._plain)
        return slope.xreplace({sign**2: sp.S.One for sign in slope.atoms(sp.sign)})

    @cached_property
    def _log_slope(self) -> sp.Expr:
        return spelt_out(sp.log(self._slope, evaluate=not self._slope.free_symbols))

    def log_slope(self, points: Array) -> Array:
        """The slope itself may be 0, infinite, or past the range of floats."""
        is_plain, domain = isinstance(self._log_slope, sp.log | Log1p), self.course.domain
        if is_plain and np.isfinite(
            (result := np.log(_within(self._slope, points, domain, 0))).sum()
        ):
            return result
        result = _within(self._log_slope, points, domain, 1.0)
        if np.isnan(result.sum()):
            odd = np.isnan(result) & (points > domain[0]) & (points < domain[1])
            result[odd] = np.where(values_of(self._slope, points[odd]) == 0, -np.inf, np.inf)
        return result

    def inverse(self, values: Array) -> Array:
        """NaN outside the range, and in the gap that a jump leaves."""
        if self.inverse_expr is None:
            return self._solved(values.reshape(-1)).reshape(values.shape)
        return _within(spelt_out(self.inverse_expr), values, self.range, 0.0)

    @cached_property
    def _ladder(self) -> tuple[Array, Array]:
        """Points in the domain, in the order of their values; and those values."""
        least, most = self.course.domain
        ends = [(end, side) for end, side in ((least, 1), (most, -1)) if np.isfinite(end)]
        points = np.unique(np.concatenate([_RUNGS, *(end + side * _SIZES for end, side in ends)]))
        points = points[(points > least) & (points < most)][:: max(self.course.directions)]
        values = values_of(self._plain, points)
        finite = np.isfinite(values)
        points, values = points[finite], np.maximum.accumulate(values[finite])
        # Of the points whose values round alike, the one nearest 0 stands for them all.
        outward = np.argsort(abs(points))
        kept = outward[np.unique(values[outward], return_index=True)[1]]
        return points[kept], values[kept]

    def _solved(self, targets: Array) -> Array:
        (points, values), (least, most) = self._ladder, self.range
        # What lies past the last rung, and is in range, rounds to the end of the domain.
        result = np.where(targets <= values[0], points[0], points[-1])
        result[~((targets > least) & (targets < most)) | (abs(result) > 1e299)] = np.nan
        rows = np.flatnonzero((targets > values[0]) & (targets < values[-1]))
        wanted, rung = targets[rows], np.searchsorted(values, targets[rows])
        below, above = points[rung - 1], points[rung]
        share = (wanted - values[rung - 1]) / (values[rung] - values[rung - 1])
        direction = max(self.course.directions)

        def residual(at: Array, own: Array) -> tuple[Array, Array]:
            slope = direction * values_of(self._slope, at, 1e-3)
            return values_of(self._plain, at, 1e-13) - wanted[own], slope

        found = roots.solve(residual, below, above, below + (above - below) * share)
        if self.course.skipped is not None:
            gap, steepness = residual(found, np.arange(len(rows)))
            found[~(abs(gap) <= 1e-12 * (abs(wanted) + abs(steepness * found)))] = np.nan
        result[rows] = found
        return result


def _within(expr: sp.Expr, points: Array, ends: tuple[float, float], floor: float) -> Array:
    """NaN at a point that is not between the ends."""
    if points.size and ends[0] < points.min() and points.max() < ends[1]:
        return values_of(expr, points, floor=floor)
    inside, result = (points > ends[0]) & (points < ends[1]), np.full(points.shape, np.nan)
    result[inside] = values_of(expr, points[inside], floor=floor)
    return result


curve_of = lru_cache(maxsize=256)(Curve)
