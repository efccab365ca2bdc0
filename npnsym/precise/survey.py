"""Where a weighted function has its mass, and how large it is there.

The mass of exp(240 z), or of a step at z = 20, lies far from 0, so no window is assumed.
"""

from collections.abc import Callable
from itertools import pairwise
from math import inf, log, sqrt
from typing import NamedTuple

from mpmath import libmp

from npnsym.arithmetic import balls
from npnsym.arithmetic.balls import EXACT, Ball, Raw
from npnsym.arithmetic.program import MOST_EXTRA_BITS
from npnsym.errors import PrecisionError
from npnsym.inputs.marks import Kind, Mark

_LADDER = (0.61, 1.7, 3.3, 5.9, 9.7, 14.3, 21.1, 33.7, 70.3, 257.1, 4099.3, 1e6 + 0.3, 1e9 + 0.3)
_MOST_PROBES = 4000
_MOST_MARKS_PROBED = 200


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


def survey(
    value: Callable[[Ball, int], Ball],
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
            if prec > MOST_EXTRA_BITS or probes.level() == -inf:
                raise probes.failure()
            prec *= 4
        if lower <= found.lower and found.upper <= upper:
            return found
        lower, upper = min(lower, found.lower - 5), max(upper, found.upper + 5)


class _Probes:
    def __init__(
        self, value: Callable[[Ball, int], Ball], decay: float, prec: int, symmetric: bool
    ) -> None:
        self._value, self._fall, self._prec, self._symmetric = (
            value,
            decay / log(2),
            prec,
            symmetric,
        )
        self._sizes: dict[float, float] = {}
        self._failed = False
        self._top = -inf  # over the values that are known to be no rounding noise

    def _probe(self, point: Raw) -> None:
        z = float(libmp.to_float(point))
        if self._symmetric and z < 0:
            return
        try:
            ball = self._value((point, EXACT), self._prec + point[3])
        except ArithmeticError:
            self._failed |= abs(z) < _LADDER[5]
            return
        self._sizes[z] = max(balls.reach(ball), self._sizes.get(z, -inf))
        if not balls.may_be_zero(ball):
            self._top = max(self._top, balls.size(ball[0]) - self._fall * z * z)

    def level(self) -> float:
        return (
            inf
            if self._failed
            else max((s - self._fall * z * z for z, s in self._sizes.items()), default=inf)
        )

    def failure(self) -> PrecisionError:
        if self._top == -inf and self.level() < inf:
            return Vanishing(self.level() + 8)
        return PrecisionError("f overflows, or has too many peaks to be surveyed. Rescale x.")

    def run(self, marks: list[Mark], bits: int) -> Survey | None:
        for z in _LADDER:
            self._probe(libmp.from_float(z))
            self._probe(libmp.from_float(-z))
        self._probe_marks(marks)
        while self._top > -inf and len(self._sizes) < _MOST_PROBES:
            live = [
                (a, b) for a, b in pairwise(self._places()) if self._bound(a, b) > self._top - bits
            ]
            coarse = [(a, b) for a, b in live if self._is_coarse(a, b)]
            if not coarse:
                return self._summary(live, marks, bits)
            for a, b in sorted(coarse, key=lambda ends: -self._bound(*ends))[:8]:
                before = len(self._sizes)
                self._probe(libmp.from_float(0.4857 * a + 0.5143 * b))
                if len(self._sizes) == before:
                    return None
        return None

    def _probe_marks(self, marks: list[Mark]) -> None:
        """Between neighbouring marks, and just to either side of each."""
        stride = 1 + len(marks) // _MOST_MARKS_PROBED
        for a, b in list(pairwise(marks))[::stride]:
            ends = (a.place, b.place)
            if balls.size(libmp.mpf_sub(*ends, 20)) < -100:
                ends = (a.locate(self._prec)[0], b.locate(self._prec)[0])
            if balls.size(libmp.mpf_sub(*ends, 20)) > 8 - max(self._prec, 128):
                self._probe(libmp.mpf_shift(libmp.mpf_add(*ends), -1))
        for place, _, kind in marks[::stride]:
            if kind is not Kind.FEATURE and balls.size(place) < 40:
                step = libmp.from_man_exp(3, -4 - int(max(balls.size(place), 0)))
                self._probe(libmp.mpf_add(place, step, 100))
                self._probe(libmp.mpf_sub(place, step, 100))

    def _places(self) -> list[float]:
        return sorted({0.0, *self._sizes})

    def _size(self, a: float, b: float) -> float:
        return max(self._sizes.get(a, -inf), self._sizes.get(b, -inf))

    def _bound(self, a: float, b: float) -> float:
        return self._size(a, b) - self._fall * min(a * a, b * b)

    def _is_coarse(self, a: float, b: float) -> bool:
        """Whether the stretch may hide a higher peak, or make the window needlessly wide."""
        slack = self._fall * abs(a * a - b * b)
        rise = abs(self._sizes.get(a, 0) - self._sizes.get(b, 0))
        return (
            slack > 24
            and b - a > 1e-15 * abs(a)
            and (self._bound(a, b) > self._top + 24 or (b - a > 2 and not rise < 12))
        )

    def _summary(self, live: list[tuple[float, float]], marks: list[Mark], bits: int) -> Survey:
        def outer(a: float, b: float) -> float:
            """The weight alone ends the window, at the latest where it outweighs the bound."""
            return sqrt((self._size(a, b) + bits - self._top) / self._fall)

        lower = min(max(a, -outer(a, b)) for a, b in live)
        upper = max(min(b, outer(a, b)) for a, b in live)
        if max(-lower, upper) >= _LADDER[-1]:
            raise PrecisionError("The mass of f lies over 1e9 deviations from the mean.")
        peak = max(self._size(a, b) for a, b in live)
        return Survey(-upper if self._symmetric else lower, upper, int(self._top), peak, marks)
