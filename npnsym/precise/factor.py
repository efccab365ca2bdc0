"""f as a function of a standard normal z."""

from collections.abc import Callable
from functools import cached_property, partial

import sympy as sp
from mpmath import libmp

from npnsym.analysis import balls, existence
from npnsym.analysis.balls import EXACT, ZERO, Ball, Raw
from npnsym.analysis.marks import Mark, Window, by_value
from npnsym.analysis.program import compiled
from npnsym.analysis.symmetry import EVEN, NEITHER, ODD
from npnsym.analysis.transform import Transform
from npnsym.inputs.laws import Normal

# An ordinary z, at which f is unlikely to jump or be singular.
_TYPICAL: Ball = (libmp.from_float(0.0731), EXACT)


class Factor:
    """f(mean + side sqrt(var) z), less a typical value if `centred`.

    A covariance ignores the constant, and without it no digits are lost to the product of means.
    """

    def __init__(self, f: Transform, normal: Normal, centred: bool, side: int = 1) -> None:
        self.f, self.normal, self.centred = f, normal, centred
        self.deviation = side * sp.sqrt(normal.var)
        self._inverse = compiled(1 / self.deviation)
        self.operations = f.program.operations + 3
        self._evaluators: dict[int, Callable[[Ball], Ball]] = {}

    @cached_property
    def parity(self) -> int:
        parity, centre = self.f.symmetry(self.normal.mean)
        return parity if parity == EVEN or self.centred or centre == 0 else NEITHER

    def _line(self, prec: int) -> tuple[Ball, Ball]:
        return compiled(self.normal.mean)(prec), compiled(self.deviation)(prec)

    def x(self, z: Ball) -> Raw:
        mean, deviation = self._line(200)
        return balls.add(mean, balls.multiply(deviation, z, 200), 200)[0]

    def evaluator(self, prec: int) -> Callable[[Ball], Ball]:
        if prec not in self._evaluators:
            self._evaluators[prec] = self._build(prec)
        return self._evaluators[prec]

    def _build(self, prec: int) -> Callable[[Ball], Ball]:
        mean, deviation = self._line(prec)
        program, add, multiply = self.f.program, balls.add, balls.multiply

        def value(z: Ball) -> Ball:
            return program(prec, add(mean, multiply(deviation, z, prec), prec))

        def value_at_zero_mean(z: Ball) -> Ball:
            return program(prec, multiply(deviation, z, prec))

        plain = value_at_zero_mean if mean == ZERO else value
        if not self.centred:
            return plain
        odd = self.parity == ODD
        centre = (
            compiled(self.f.symmetry(self.normal.mean).centre)(prec) if odd else plain(_TYPICAL)
        )
        lowered = balls.negate(centre)
        return plain if centre == ZERO else lambda z: add(plain(z), lowered, prec)

    def marks(self, lower: float, upper: float, power: int) -> list[Mark]:
        """f's marks, as values of z."""
        ends = sorted((self.x((libmp.from_float(z), EXACT)) for z in (lower, upper)), key=by_value)
        window = Window(ends[0], ends[1], libmp.mpf_abs(self._line(200)[1][0], 20))
        existence.require_integrable(self.f.expr, power, window)
        found = []
        for mark in self.f.marks(window):
            locate = partial(self._standardised, mark.locate)
            found.append(Mark(locate(128)[0], locate, mark.kind))
        return found

    def _standardised(self, locate: Callable[[int], Ball], bits: int) -> Ball:
        """A point in z, to within 2**-bits."""
        prec = bits + 16
        while True:
            z = balls.subtract(locate(prec), compiled(self.normal.mean)(prec), prec)
            z = balls.multiply(z, self._inverse(prec), prec)
            if z[1] <= -bits or prec > 4 * bits + balls.TIE_BITS:
                return z
            prec += int(z[1]) + bits + 16
