"""Where a weighted function has its mass, and how large it is there.

The mass of exp(240 z), or of a step at z = 20, lies far from 0, so no window is assumed.
"""

from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from math import inf, log, sqrt
from typing import NamedTuple

from mpmath import libmp

from npnsym.analysis import balls
from npnsym.analysis.balls import EXACT, Ball, Raw
from npnsym.analysis.marks import Mark
from npnsym.analysis.program import MOST_EXTRA_BITS
from npnsym.errors import PrecisionError

_LADDER = (0.61, 1.7, 3.3, 5.9, 9.7, 14.3, 21.1, 33.7, 70.3, 257.1, 4099.3, 1e6 + 0.3, 1e9 + 0.3)
_MOST_ROUNDS = 200
_FEW_MARKS = 200
_COINCIDENT_BITS = 7000  # finer than any number that may be typed
_OFF_CENTRE = 0.485716  # f is all too often 0 at a round number

Value = Callable[[Ball, int], Ball]


class Survey(NamedTuple):
    """Outside [lower, upper] the weighted function is below 2**(top - bits)."""

    lower: float
    upper: float
    top: int
    peak: float  # log2 of the largest unweighted value in the window
    marks: list[Mark]


class Vanishing(PrecisionError):
    """The function could not be told from 0 anywhere; `level` is log2 of its bound."""

    def __init__(self, level: float) -> None:
        super().__init__("f cannot be told from a constant wherever it was sampled. Simplify it.")
        self.level = level


def separation(a: Mark, b: Mark) -> tuple[Raw, Raw]:
    """Where one mark is, and how far on the next is: 0 if they coincide."""
    gap = libmp.mpf_sub(b.place, a.place, 20)
    if balls.size(gap) > -100:
        return a.place, gap
    start = a.locate(_COINCIDENT_BITS)
    apart = balls.subtract(b.locate(_COINCIDENT_BITS), start, 20)
    return start[0], apart[0] if balls.size(apart[0]) > 16 - _COINCIDENT_BITS else libmp.fzero


def survey(
    value: Value,
    marks_in: Callable[[float, float], list[Mark]],
    decay: float,
    bits: int,
    symmetric: bool,
) -> Survey:
    """Survey value(z) exp(-decay z^2)."""
    radius = sqrt(bits * log(2) / decay) + 5
    lower, upper = -radius, radius
    while True:
        marks = marks_in(lower, upper)
        prec = 96
        while not (found := (probes := _Probes(value, decay, prec, symmetric)).run(marks, bits)):
            if prec > MOST_EXTRA_BITS or probes.level == -inf:
                raise probes.failure()
            prec *= 4
        if lower <= found.lower and found.upper <= upper:
            return found
        lower, upper = min(lower, found.lower - 5), max(upper, found.upper + 5)


class _Probes:
    """Sizes of the unweighted function. Between two probes it is taken to be no larger."""

    def __init__(self, value: Value, decay: float, prec: int, symmetric: bool) -> None:
        self._value, self._prec, self._symmetric = value, prec, symmetric
        self._fall = decay / log(2)
        self._sizes: dict[float, float] = {}
        self._failed = False
        self._top = -inf  # the largest weighted size that is known to be no rounding noise
        self.level = -inf  # and the largest that may be

    def _probe(self, point: Raw) -> None:
        z = float(libmp.to_float(point))
        try:
            ball = self._value((point, EXACT), self._prec + point[3])
        except ArithmeticError:
            self._failed |= abs(z) < _LADDER[5]
            return
        for place in (z, -z) if self._symmetric else (z,):
            self._sizes[place] = max(balls.reach(ball), self._sizes.get(place, -inf))
        self.level = max(self.level, balls.reach(ball) - self._fall * z * z)
        if not balls.may_be_zero(ball):
            self._top = max(self._top, balls.size(ball[0]) - self._fall * z * z)

    def failure(self) -> PrecisionError:
        if self._top == -inf and not self._failed:
            return Vanishing(self.level + 8)
        return PrecisionError("f overflows, or has too many peaks to be surveyed. Rescale x.")

    def run(self, marks: list[Mark], bits: int) -> Survey | None:
        """None if more precision is needed."""
        for point in chain(map(libmp.from_float, _LADDER), self._around(marks)):
            if not (self._symmetric and point[0]):
                self._probe(point)
        for z in () if self._symmetric else _LADDER:
            self._probe(libmp.from_float(-z))
        for _ in range(_MOST_ROUNDS):
            if self._top == -inf or self.level > self._top + 8:
                return None
            stretches = pairwise(sorted(self._sizes))
            live = [(a, b) for a, b in stretches if self._bound(a, b) > self._top - bits]
            coarse = [(a, b) for a, b in live if self._is_coarse(a, b)]
            if not coarse:
                return self._summary(live, marks, bits)
            for a, b in sorted(coarse, key=lambda ends: -self._bound(*ends))[:8]:
                self._probe(libmp.from_float(a + _OFF_CENTRE * (b - a)))
        raise self.failure()

    def _around(self, marks: list[Mark]) -> Iterator[Raw]:
        """A point between each two marks, and beside each where they are few."""
        for a, b in pairwise(marks):
            start, gap = separation(a, b)
            if gap[1]:
                yield libmp.mpf_add(start, libmp.mpf_mul(gap, libmp.from_float(_OFF_CENTRE), 30))
        for place, _, _ in marks if len(marks) < _FEW_MARKS else (marks[0], marks[-1]):
            if balls.size(place) < 40:
                step = libmp.from_man_exp(377, -11 - int(max(balls.size(place), 0)))
                yield libmp.mpf_add(place, step, 100)
                yield libmp.mpf_sub(place, step, 100)

    def _size(self, a: float, b: float) -> float:
        return max(self._sizes[a], self._sizes[b])

    def _bound(self, a: float, b: float) -> float:
        return self._size(a, b) - self._fall * (min(a * a, b * b) if a * b > 0 else 0)

    def _is_coarse(self, a: float, b: float) -> bool:
        """Whether the stretch may hide a higher peak, or make the window needlessly wide."""
        if self._fall * abs(a * a - b * b) <= 24 or b - a < 1e-15 * abs(a):
            return False
        level = abs(self._sizes[a] - self._sizes[b]) < 12
        return self._bound(a, b) > self._top + 24 or (b - a > 2 and not level)

    def _summary(self, live: list[tuple[float, float]], marks: list[Mark], bits: int) -> Survey:
        def outer(a: float, b: float) -> float:
            """The weight alone ends the window, at the latest where it outweighs the bound."""
            return sqrt((self._size(a, b) + bits - self._top) / self._fall)

        lower = min(max(a, -outer(a, b)) for a, b in live)
        upper = max(min(b, outer(a, b)) for a, b in live)
        if max(-lower, upper) >= _LADDER[-1]:
            raise PrecisionError("The mass of f lies over 1e9 deviations from the mean.")
        peak = max(self._size(a, b) for a, b in live)
        return Survey(lower, upper, int(self._top), peak, marks)
