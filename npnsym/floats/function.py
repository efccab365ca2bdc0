"""f on arrays of floats, with no value trusted that rounding may have spoilt.

NumPy gives each value with a bound on its rounding. Those in doubt are mended by stretches: from
the branch that f is proved to be on, from a Chebyshev fit whose error is proved, or one by one.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from flint import acb, arb
from numpy.polynomial import chebyshev

from npnsym.analysis.balls import balls, value_at
from npnsym.analysis.boxes import across_removable, bound_on
from npnsym.analysis.precision import good_bits, power_of_two, precision, refined, size
from npnsym.analysis.stretches import Stretch, raised
from npnsym.errors import NpnsymError, PrecisionError, brief
from npnsym.floats import bounded
from npnsym.inputs.matrices import Array
from npnsym.symbols import x

_BITS = 56
_UNDERFLOW = -1075  # in bits
_TAIL_LOSS = 2.0**-49  # for each factor of e by which a value is small
_NODES = 22  # of a fit
_ELLIPSE = 8
_MOST_FIT_BITS = 4096
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(_NODES)[::-1], _NODES - 1))


def values_of(expr: sp.Expr, points: Array, tolerance: float = 1e-12, floor: Any = 0.0) -> Array:
    """A spelt-out f, to that share of its own size or of `floor`. NaN where it is not real."""
    with suppress(FloatingPointError), np.errstate(all="raise"):
        if bounded.never_cancels(expr):
            return np.broadcast_to(bounded.plain(expr, points), points.shape) + 0.0
    value, bound = bounded.of(expr, {x: points})
    values = np.array(np.broadcast_to(value, points.shape), dtype=float)
    if np.ndim(bound) == 0 and bound == 0 and np.isfinite(values.sum()):
        return values
    with np.errstate(all="ignore"):
        doubtful = ~(bound < tolerance * (abs(values) + floor) + bounded.NEGLIGIBLE)
        # Far down a tail, the rounding of the point itself costs as much.
        sizes = abs(values[doubtful])
        excused = sizes * (tolerance + _TAIL_LOSS * -np.log(sizes))
        doubtful[doubtful] = ~(np.broadcast_to(bound, points.shape)[doubtful] < excused)
    if doubtful.any():
        doubtful &= np.isfinite(points)
        distinct, places = np.unique(points[doubtful], return_inverse=True)
        values[doubtful] = _mended(expr, distinct, tolerance)[places]
    return values


def _mended(expr: sp.Expr, points: Array, tolerance: float) -> Array:
    """At points in order."""
    if len(points) <= _NODES:
        return np.array([_one(expr, point) for point in points.tolist()])
    with precision(_BITS):  # SymPy, too, is for one thread at a time
        stretch = _around(expr, points[0], points[-1])
    lower, upper, _ = stretch.values
    if not stretch.is_real:
        return np.full(len(points), np.nan)
    if stretch.expr != expr:
        return values_of(stretch.expr, points, tolerance)
    if (
        not (stretch.kinks or stretch.edges)
        and float(lower) == float(upper)
        and stretch.values.is_finite
    ):
        return np.full(len(points), float(lower))  # it saturates, underflows or overflows
    if not stretch.edges and (lower > 2**1024 or upper < -(2**1024)):
        return np.full(len(points), np.inf if lower > 0 else -np.inf)
    if stretch.is_smooth and (fit := _fit(stretch)) is not None:
        start, end = points[0], points[-1]
        return np.asarray(
            chebyshev.chebval(((points - start) - (end - points)) / (end - start), fit)
        )
    return np.concatenate([_mended(expr, half, tolerance) for half in np.array_split(points, 2)])


def _around(expr: sp.Expr, first: float, last: float) -> Stretch:
    """A stretch that is wider than from one to the other, but by far less than floats can show."""
    ends = arb(float(first)), arb(float(last))
    margin = (max(map(abs, ends)) + power_of_two(_UNDERFLOW)) * power_of_two(-200)
    margin = (
        min(margin.upper(), ((ends[1] - ends[0]) * power_of_two(-80)).upper())
        if first < last
        else margin
    )
    with precision(400):
        return Stretch(expr, (ends[0] - margin).lower(), (ends[1] + margin).upper(), _BITS + 40)


def _one(expr: sp.Expr, point: float) -> float:
    attempt = partial(value_at, expr, arb(point))
    if good_bits(value := refined(attempt, _BITS, 128)) < _BITS:
        with precision(_BITS):
            near = _around(expr, point, point)
        if not near.is_real:
            return np.nan
        lower, upper, _ = near.values
        if lower > 2**1024 or upper < -(2**1024):
            return np.inf if lower > 0 else -np.inf
        if near.edges and _is_removable(near):
            with precision(near.prec):
                return float(across_removable(near.expr, _span(near)).real)
        most = 256 if near.edges else 4 * -_UNDERFLOW
        value = refined(partial(value_at, near.expr, arb(point)), _BITS, most)
    if good_bits(value) >= _BITS or size(value) < _UNDERFLOW or not value.is_finite():
        return float(value)
    with suppress(NpnsymError, TypeError):  # it is on a kink, or is a zero, that rounding blurs
        exact = expr.xreplace({x: sp.Rational(*point.as_integer_ratio())})
        if (
            good_bits(value := refined(partial(value_at, exact, arb(point)), _BITS)) >= _BITS
            or size(value) < _UNDERFLOW
        ):
            return float(value)
    raise PrecisionError(f"{brief(expr)} cancels past all precision at x = {point}. Simplify it.")


def _span(stretch: Stretch) -> acb:
    return acb(stretch.lower.union(stretch.upper))


def _is_removable(stretch: Stretch) -> bool:
    with precision(stretch.prec):
        return stretch.is_smooth and across_removable(stretch.expr, _span(stretch)).is_finite()


def _fit(stretch: Stretch) -> Array | None:
    """Chebyshev coefficients that keep every digit. So f must not vary in size by much."""
    extra = 0
    while extra < _MOST_FIT_BITS:
        with precision(stretch.prec + extra):
            middle, half = (stretch.lower + stretch.upper) / 2, (stretch.upper - stretch.lower) / 2
            angles = (arb(2 * k + 1) / (2 * _NODES) for k in range(_NODES))
            values = balls(stretch.expr, [middle + half * angle.cos_pi() for angle in angles])
            if min(map(good_bits, values)) >= _BITS:
                reach = arb(0, half * (_ELLIPSE + 1 / _ELLIPSE) / 2)
                box = acb(middle + reach, reach)
                near = across_removable(stretch.expr, box)
                largest = near.abs_upper() if near.is_finite() else bound_on(stretch.expr, box)
                error = 4 * largest / (_ELLIPSE - 1) / arb(_ELLIPSE) ** (_NODES - 1)
                break
        if stretch.edges and not _is_removable(stretch):
            return None
        extra = raised(extra)
    else:
        return None
    floats = np.array([float(value) for value in values])
    least, most = np.sort(floats * np.sign(floats[0]))[[0, -1]]
    fits = least > 1e-290 and most < 8 * least < 1e300 and error < least * 2.0**-53
    return _TO_CHEBYSHEV @ floats if fits else None
