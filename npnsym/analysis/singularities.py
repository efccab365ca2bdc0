"""The power law that f obeys beside a point where it, or a part of it, is infinite."""

from functools import partial
from math import inf
from typing import NamedTuple

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball, value_at
from npnsym.analysis.growth import growth_near
from npnsym.analysis.precision import INFINITY, ZERO, power_of_two, precision, refined, size, within
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.stretches import Stretch
from npnsym.analysis.switches import singular_points

_NEAR, _NEARER = 150, 300  # a law with no proof is measured at distances of 2**-these
_PATIENCE = 10  # an envelope may hold nearer an exact point, down to 2**-this
_SAFETY = 2**16


class PowerLaw(NamedTuple):
    """|f| is at most scale * distance**exponent, within `reach` of the point in `place`.

    If it is not `proved`, it was measured.
    """

    place: Stretch | sp.Expr
    reach: arb
    scale: arb
    exponent: arb
    proved: bool

    def point(self) -> arb:
        place = self.place
        return place.lower.union(place.upper) if isinstance(place, Stretch) else ball(place)

    def covers(self, stretch: Stretch) -> bool:
        return self._farthest(stretch) <= self.reach

    def _farthest(self, stretch: Stretch) -> arb:
        with precision(stretch.prec + max(stretch.lower.bits(), stretch.upper.bits())):
            point = self.point()
            return max((end - point).abs_upper() for end in (stretch.lower, stretch.upper))

    def integral(self, stretch: Stretch) -> arb:
        """A bound on that of |f| over the stretch, which is infinite if it is out of reach."""
        far = self._farthest(stretch)
        if not (far <= self.reach and self.exponent > -1):
            return INFINITY
        # A falling power has the most mass on a stretch that is centred on the point.
        length = far if self.exponent > 0 else stretch.width
        return (2 * self.scale * length ** (self.exponent + 1) / (self.exponent + 1)).upper()


def power_law(whole: sp.Expr, stretch: Stretch) -> PowerLaw | None:
    """For a narrow stretch on which `whole` has no bound. None if it holds no singularity."""
    log_start = int(-size(stretch.width)) - 2
    points = exact_points(stretch)
    for point in points if log_start > 0 else ():
        sides = [growth_near(whole, point, side, log_start) for side in (-1, 1)]
        if all(side.factor.is_finite for side in sides):
            with precision(64):
                reach = power_of_two(-log_start)
                # What vanishes faster than every power is at most its value at the start.
                powers = [-ball(s.rate.power) if not any(s.rate[:2]) else ZERO for s in sides]
                exponent = min(power.lower() for power in powers)
                scale = max(
                    (
                        s.factor.largest
                        * (s.rate.largest_from(1 / reach) if any(s.rate[:2]) else 1)
                    ).upper()
                    for s in sides
                )
            if scale.is_finite():
                return PowerLaw(point, reach, scale, exponent, True)
    return None if points and log_start < _PATIENCE else _measured(whole, stretch)


def exact_points(stretch: Stretch, margin: float = 0) -> list[sp.Expr]:
    """Where a part of f is singular, in the closed stretch or within `margin` widths of it."""
    with precision(stretch.prec):
        span = stretch.lower.union(stretch.upper) + within(stretch.width * margin)
        points = singular_points(stretch.expr, span)
        return [point for point in points if ball(spelt_out(point)).overlaps(span)]


def _measured(whole: sp.Expr, stretch: Stretch) -> PowerLaw | None:
    """Close in on the singularity, and compare f's size at two distances from it."""
    reach = 2 * stretch.width
    pending, goal = [stretch], min(size(stretch.width), 0) - _NEARER - 40
    for _ in range(4 * _NEARER):
        if not pending:
            return None
        sliver = pending.pop()
        if size(sliver.width) <= goal:
            break
        pending += [part for part in sliver.split(at_edges=True) if not part.values.is_finite]
    else:
        return None

    def level(side: int, depth: int) -> arb:
        step = side * power_of_two(min(size(stretch.width), 0) - depth)
        with precision(sliver.prec + sliver.lower.bits()):
            point = (sliver.lower + step).mid()
        value = refined(partial(value_at, whole, point), point.bits() + 40, 8 * depth)
        return value.abs_upper() if value.is_finite() else INFINITY

    near, nearer = (max(level(-1, depth), level(1, depth)) for depth in (_NEAR, _NEARER))
    if near == 0:
        return PowerLaw(sliver, reach, ZERO, ZERO, False)
    with precision(64):
        exponent = (near / nearer).log() / arb.const_log2() / (_NEARER - _NEAR)
        exponent = exponent.min(0).mid() if exponent.is_finite() else arb(-inf)
        distance = power_of_two(min(size(stretch.width), 0) - _NEAR)
        return PowerLaw(
            sliver, reach, (_SAFETY * near / distance**exponent).upper(), exponent, False
        )
