"""Arithmetic on real intervals, and their images under the functions of the table.

An interval keeps its two ends apart, where a ball has one radius for both. So it can be infinite,
and it knows that tanh(x) stays below 1 however near it comes.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import sympy as sp
from flint import arb, ctx

from npnsym.analysis.balls import ball, method_of, whole_power
from npnsym.analysis.precision import INFINITY, ZERO
from npnsym.elementary.table import EVEN, Elementary

_HUGE = arb(2) ** 50  # Arb still finds the exponential of this


class Interval(NamedTuple):
    """Exact ends, which may be infinite. If `open`, neither end is a value that is taken."""

    lower: arb
    upper: arb
    open: bool = False

    @classmethod
    def around(cls, first: arb, last: arb, open: bool = False) -> "Interval":
        """From the bottom of one ball to the top of another."""
        lower = first if first.is_exact() and not first.is_nan() else first.lower()
        upper = last if last.is_exact() and not last.is_nan() else last.upper()
        return cls(
            -INFINITY if lower.is_nan() else lower, INFINITY if upper.is_nan() else upper, open
        )

    @property
    def is_finite(self) -> bool:
        return self.lower.is_finite() and self.upper.is_finite()

    @property
    def largest(self) -> arb:
        """A bound on the size of the values."""
        return (self.upper if self.upper > -self.lower else self.lower).abs_upper()

    @property
    def width(self) -> arb:
        return (self.upper - self.lower).upper()

    @property
    def signs(self) -> set[int]:
        """Those that a value may have."""
        zero = self.lower < 0 < self.upper if self.open else self.lower <= 0 <= self.upper
        return {s for s, held in ((-1, self.lower < 0), (0, zero), (1, self.upper > 0)) if held}

    def as_ball(self) -> arb:
        return self.lower.union(self.upper)

    def __neg__(self) -> "Interval":
        return Interval(self.upper.neg(True), self.lower.neg(True), self.open)

    def __abs__(self) -> "Interval":
        if self.lower >= 0 or self.upper <= 0:
            return self if self.lower >= 0 else -self
        return Interval(ZERO, self.largest)

    def plus(self, other: "Interval") -> "Interval":
        lower, upper, _ = Interval.around(self.lower + other.lower, self.upper + other.upper)
        # Rounding must not take 1 plus a tiny positive number below 1.
        for a, b in ((self, other), (other, self)):
            lower = a.lower if b.lower >= 0 and a.lower > lower else lower
            upper = a.upper if b.upper <= 0 and a.upper < upper else upper
        return Interval(lower, upper, self.open or other.open)

    def times(self, other: "Interval") -> "Interval":
        corners = [a * b if a != 0 and b != 0 else ZERO for a in self[:2] for b in other[:2]]
        pinned = any(not u.open and (u.lower == 0 or u.upper == 0) for u in (self, other))
        return hull(corners, (self.open or other.open) and not pinned)

    def over(self, n: int) -> "Interval":
        return Interval.around(self.lower / n, self.upper / n, self.open)

    def power(self, exponent: arb) -> "Interval":
        """Unless the exponent is whole, of the values that are not negative."""
        whole = exponent.is_integer()
        if whole and self.lower < 0:
            if exponent.fmpz() % 2 == 0:
                return abs(self).power(exponent)
            if self.upper <= 0:
                return -(-self).power(exponent)
            if exponent < 0:
                return EVERYTHING

        def raised(u: arb) -> arb:
            if u.is_finite() and u != 0:
                return whole_power(u, int(exponent.fmpz())) if whole else u**exponent
            return (u if u < 0 else INFINITY) if (u != 0) == (exponent > 0) else ZERO

        ends = [raised(self.lower if whole or self.lower > 0 else ZERO), raised(self.upper)]
        return hull(ends, self.open and (whole or self.lower >= 0))

    def meet(self, other: "Interval") -> "Interval":
        """Two bounds on the same values, as one."""
        low = self if self.lower >= other.lower else other
        high = self if self.upper <= other.upper else other
        return Interval(low.lower, high.upper, low.open and high.open)


EVERYTHING = Interval(-INFINITY, INFINITY)


def hull(values: Iterable[arb], open: bool = False) -> Interval:
    parts = [Interval.around(value, value) for value in values]
    return Interval(min(p.lower for p in parts), max(p.upper for p in parts), open)


def union(parts: Sequence[Interval]) -> Interval:
    return hull((end for part in parts for end in part[:2]), all(part.open for part in parts))


@lru_cache(maxsize=512)
def _ends(pair: tuple[sp.Expr, sp.Expr], bits: int) -> tuple[arb, arb]:
    least, most = (ball(end) if end.is_finite else arb(float(end)) for end in pair)
    return least, most


def image(row: Elementary, u: Interval, parameters: Sequence[arb] = ()) -> Interval:
    """Of the part of `u` that is in the function's domain."""
    method, whole = method_of(row, arb), Interval.around(*_ends(row.range, ctx.prec))
    trend = row.trend
    if row.parity == EVEN and row.range[1] is sp.oo:
        u, trend = abs(u), 1
    elif row.settles and u.lower > row.settles[0]:
        trend = row.settles[1]
    if not trend:
        value = method(u.as_ball(), *parameters) if u.is_finite else arb.nan()
        return Interval.around(value, value).meet(whole)
    first, last = _ends(row.domain, ctx.prec)
    limits = whole[:2] if trend > 0 else whole[1::-1]

    def at(end: arb, side: int) -> arb:
        end = first if end < first else last if end > last else end
        if not end.is_finite():
            return limits[side > 0]
        value = method(end, *parameters)
        if not value.is_finite() and abs(end) > _HUGE and (end > 0) == (side < 0):
            value = method(-side * _HUGE, *parameters)
        return value if value.is_finite() else limits[side > 0]

    bottom, top = [at(u.lower, -1), at(u.upper, 1)][::trend]
    inside = u.lower >= first and u.upper <= last
    return Interval.around(bottom, top, u.open and inside).meet(
        whole._replace(open=u.open and inside)
    )
