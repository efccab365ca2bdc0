"""The real line, cut until f is one smooth expression on each stretch.

A kink is located by a root finder, but that is only a hint: the stretches on either side of it must
prove for themselves which branch they are on. The sliver between them keeps its gates, and is known
by the bound on its values. Points where two stretches meet belong to neither.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from math import inf

import sympy as sp
from flint import acb, arb

from npnsym.analysis.balls import ball, value_at
from npnsym.analysis.boxes import across_removable
from npnsym.analysis.branches import Intervals, Switch
from npnsym.analysis.growth import sign_of_tail
from npnsym.analysis.intervals import EVERYTHING, Interval
from npnsym.analysis.precision import (
    INFINITY,
    MOST_EXTRA_BITS,
    ZERO,
    Undefined,
    good_bits,
    power_of_two,
    precision,
    size,
    to_text,
)
from npnsym.analysis.spelling import is_gated, spelt_out
from npnsym.errors import PrecisionError

GUARD = 24
_MOST_CROWDED = 400  # stretches of one width in one small neighbourhood
_PARTS_IN_A_STEP = 30
_UNEVEN = (arb(0.3828125), arb(0.7109375))  # f is all too often special at a round number


class Stretch:
    """The open interval from `lower` to `upper`, and what is proved of a spelt-out f on it.

    `expr` is f there, and `values` bounds it. `kinks` and `edges` are the doubts that are left. It
    is resolved to `bits` bits of its width, and evaluating f takes `extra` more.
    """

    def __init__(self, expr: sp.Expr, lower: arb, upper: arb, bits: int, extra: int = 0) -> None:
        self.lower, self.upper, self.bits, self.extra = lower, upper, bits, extra
        with precision(32):
            self.width = (upper - lower).upper()
        far = max(size(lower), size(upper)) - size(self.width) if self.width.is_finite() else 0
        self.prec = int(bits + max(far, 0)) + extra + GUARD
        intervals = Intervals(Interval(lower, upper, True), self._hidden_sign)
        self.expr, self.values, self.is_real = expr, EVERYTHING, True
        with precision(max(self.prec, max(lower.bits(), upper.bits()) + extra + GUARD)):
            try:
                self.expr = intervals.branch(expr)
                if self.expr is not expr and self.is_smooth:
                    self.expr = spelt_out(self.expr)  # the gates may have hidden a cancellation
                self.values = intervals(self.expr)
            except Undefined:
                # Beside an open gate, the part that is not real may be one that is shut off.
                self.is_real = bool(intervals.kinks)
        self.kinks, self.edges = intervals.kinks, intervals.edges
        self.steps = 1 + intervals.count * (1 + self.prec // 500) // _PARTS_IN_A_STEP

    def _hidden_sign(self, u: sp.Expr) -> int:
        if self.is_finite and not is_gated(u):
            near = across_removable(u, acb(self.lower.union(self.upper))).real
            if near > 0 or near < 0:
                return 1 if near > 0 else -1
        return sign_of_tail(u, self.lower, 1) or sign_of_tail(u, self.upper, -1)

    @property
    def is_smooth(self) -> bool:
        return not is_gated(self.expr)

    @property
    def is_finite(self) -> bool:
        return self.width.is_finite()

    @property
    def end(self) -> tuple[arb, int]:
        """Of an infinite stretch: where it starts, and which way it runs."""
        return (self.lower, 1) if self.lower.is_finite() else (self.upper, -1)

    def point(self, share: arb = _UNEVEN[0]) -> arb:
        """An exact point inside."""
        with precision(self.prec):
            if self.is_finite:
                return (self.lower + share * (self.upper - self.lower)).mid()
            end, side = self.end
            return (end + side * (1 + abs(end))).mid() if end.is_finite() else ZERO

    def least_jumps(self) -> float:
        """Of a floor in f, on a finite stretch."""
        stairs = [switch.argument for switch in self.kinks if switch.level is None]
        with precision(self.prec):
            rises = [value_at(u, self.upper) - value_at(u, self.lower) for u in stairs]
        return max((float(rise.abs_lower()) for rise in rises if rise.is_finite()), default=0)

    def part(self, lower: arb, upper: arb, extra: int | None = None) -> "Stretch":
        return Stretch(self.expr, lower, upper, self.bits, self.extra if extra is None else extra)

    def within(self, lower: arb, upper: arb) -> "Stretch":
        """A part, for which nothing new is proved."""
        part = object.__new__(Stretch)
        vars(part).update(vars(self), lower=lower, upper=upper, width=(upper - lower).upper())
        return part

    def cut(self, *points: arb, extra: int | None = None) -> list["Stretch"]:
        ends = [self.lower, *(p for p in points if self.lower < p < self.upper), self.upper]
        return [self.part(a, b, extra) for a, b in pairwise(ends)]

    def middle(self) -> arb:
        """0 if that is inside, since so many kinks are there."""
        if self.lower < 0 < self.upper:
            return ZERO
        if not self.is_finite:
            end, side = self.end
            return power_of_two(2 * size(end)) * side if size(end) > 4 else self.point()
        near, far = sorted((size(self.lower), size(self.upper)))
        if near > -inf and far - near > 8:
            return power_of_two((near + far) // 2) * (1 if self.lower > 0 else -1)
        return self.point(arb(0.5))

    def split(self, at_edges: bool = False) -> list["Stretch"]:
        """At a kink if one shows, and otherwise in two."""
        doubts = self.kinks or (self.edges if at_edges else [])
        if not doubts or not self.is_finite or self.lower < 0 < self.upper:
            return self.cut(self.middle())
        switch = doubts[len(doubts) // 2]
        with precision(max(self.prec, self.lower.bits(), self.upper.bits()) + GUARD):
            crossing = self._crossing(switch) if not is_gated(switch.argument) else None
            lost = not crossing and any(self._is_tied(switch, share) for share in _UNEVEN)
        if crossing:
            return self.cut(*crossing)
        return self.cut(self.middle(), extra=raised(self.extra) if lost else None)

    def _is_tied(self, switch: Switch, share: arb) -> bool:
        """Whether more precision is needed even to place one value, as for tanh(500) and 1."""
        value = value_at(switch.argument, self.point(share))
        level = (value + 0.5).mid().floor() if switch.level is None else ball(switch.level)
        return good_bits(value - level) < 2 * GUARD

    def _crossing(self, switch: Switch) -> list[arb] | None:
        """The point at which the switch is crossed if that is exact, or else a sliver around it."""
        lower, upper = self.lower, self.upper
        first, last = (value_at(switch.argument, end) for end in (lower, upper))
        if switch.level is not None:
            level = ball(switch.level)
        elif first.is_finite() and last.is_finite():
            level = ((first + last + 1) / 2).mid().floor()
        else:
            return None

        def gap(point: arb) -> arb:
            return value_at(switch.argument, point) - level

        if not (first - level) * (last - level) < 0:
            return None
        margin = self.width * power_of_two(-self.bits - 8)
        root = _root(gap, (lower, (first - level).mid()), (upper, (last - level).mid()), margin)
        with precision(max(2, self.prec - self.extra - self.bits // 2)):
            short = (+root).mid()
        if lower < short < upper and gap(short).is_zero():
            return [short]
        return [(root - margin).mid(), (root + margin).mid()]


def raised(extra: int) -> int:
    return min(MOST_EXTRA_BITS, 2 * extra + 64)


def _root(
    gap: Callable[[arb], arb], old: tuple[arb, arb], new: tuple[arb, arb], margin: arb
) -> arb:
    """False position, Illinois style, with a bisection wherever it has been slow."""
    (a, at_a), (b, at_b) = old, new
    before = INFINITY
    for step in range(1, 400):
        guess = (b - at_b * (b - a) / (at_b - at_a)).mid()
        if step % 4 == 0:
            if not abs(at_b) < before / 16:
                guess = ((a + b) / 2).mid()
            before = abs(at_b)
        value = gap(guess)
        if not good_bits(value) > 0 or value.is_zero() or abs(b - a) < margin / 4:
            return guess
        a, at_a = (b, at_b) if value * at_b < 0 else (a, at_a / 2)
        b, at_b = guess, value.mid()
    return b


class Crowding:
    """Stops a search that keeps halving everything near one point, as it would for sin(1/x)."""

    def __init__(self, scale: arb) -> None:
        self._cell, self._counts = size(scale) - 7, Counter[tuple[int, float]]()

    def count(self, stretch: Stretch) -> None:
        if (width := size(stretch.width)) < self._cell:
            key = int((stretch.lower * power_of_two(-self._cell)).mid().floor().fmpz()), width
            self._counts[key] += 1
            if self._counts[key] > _MOST_CROWDED:
                raise PrecisionError(
                    f"f turns or jumps too often near x = {to_text(stretch.lower, 3)}, or cancels "
                    "there past all precision. Smooth or simplify it."
                )


def leaves(
    whole: Stretch, is_leaf: Callable[[Stretch], bool], most: int, at_edges: bool = False
) -> Iterator[Stretch]:
    """From left to right, the stretches that `is_leaf` accepts, in `most` steps at the most."""
    pending = [whole]
    while most > 0:
        if not pending:
            return
        stretch = pending.pop()
        most -= stretch.steps
        if is_leaf(stretch):
            yield stretch
        else:
            pending += stretch.split(at_edges)[::-1]
    raise PrecisionError(
        f"f has too many kinks, turns or narrow features near x = {to_text(stretch.point(), 3)} to "
        "be followed. Use a smaller variance, or simplify it."
    )
