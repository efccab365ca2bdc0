"""A product of factors under a Gaussian weight, sampled as fixed-point integers."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from mpmath import libmp
from mpmath.libmp import mpf_exp, mpf_mul

from npnsym.arithmetic import balls
from npnsym.arithmetic.balls import EXACT, Ball, Raw
from npnsym.arithmetic.program import MOST_EXTRA_BITS
from npnsym.errors import PrecisionError
from npnsym.inputs import existence
from npnsym.inputs.marks import Kind, Mark, by_value
from npnsym.inputs.scan import Locator
from npnsym.precise import fixed
from npnsym.precise.budget import Budget, cost
from npnsym.precise.factor import Factor
from npnsym.precise.fixed import Fixed
from npnsym.precise.survey import survey

# Under HALF, f g is an inner product and Cauchy-Schwarz bounds every error; FULL is the density.
HALF, FULL = 0.25, 0.5
_GUARD = 24


class Cut(NamedTuple):
    z: Fixed
    kind: Kind = Kind.FEATURE
    locate: Locator | None = None


class Amplitude:
    """The product of `factors` and exp(-decay z^2), in units of 2**(top - bits).

    Positions are integers too, in units of 2**-place.
    """

    def __init__(self, factors: Sequence[Factor], decay: float, bits: int, budget: Budget) -> None:
        self.factors, self.decay, self.bits, self.budget = factors, decay, bits, budget
        self.parity = prod(factor.parity for factor in factors)
        found = survey(self._value, self._marks_in, decay, bits, bool(self.parity))
        self.lower, self.upper, self.top, self.peak, marks = found
        self.marks = [m for m in marks if self.lower <= libmp.to_float(m.place) <= self.upper]
        self.place = 2 * bits + 32 + self._closest_marks()

    @property
    def is_kinked(self) -> bool:
        return any(mark.kind is not Kind.FEATURE for mark in self.marks)

    def _value(self, z: Ball, prec: int) -> Ball:
        value = self.factors[0].evaluator(prec)(z)
        for factor in self.factors[1:]:
            value = balls.multiply(value, factor.evaluator(prec)(z), prec)
        return value

    def _marks_in(self, lower: float, upper: float) -> list[Mark]:
        power = 2 if self.decay == HALF else 1
        found = (m for factor in self.factors for m in factor.marks(lower, upper, power))
        return sorted(found, key=lambda mark: by_value(mark.place))

    def _closest_marks(self) -> int:
        """The bits needed to tell the closest two marks apart."""
        depth = 0.0
        for a, b in pairwise(self.marks):
            gap = balls.size(libmp.mpf_sub(a.place, b.place, 20))
            if gap < -100:
                apart = balls.subtract(a.locate(2048), b.locate(2048), 2048)
                gap = 0 if balls.good_bits(apart) < 8 or not apart[0][1] else balls.size(apart[0])
            depth = max(depth, -gap)
        return int(depth)

    def cuts(self, lower: Fixed, upper: Fixed) -> list[Cut]:
        """The two ends and the marks between them. Far out, the weight itself is steep."""
        found = [Cut(lower), Cut(upper)]
        for mark in self.marks:
            z = fixed.to_fixed(mark.locate(self.place)[0], self.place)
            found.append(Cut(z, mark.kind, mark.locate))
            if mark.kind is not Kind.FEATURE:
                steps = range(0, int(max(0, balls.size(mark.place) - 5)), 2)
                found += [Cut(z + (side << (self.place - k))) for k in steps for side in (-1, 1)]
        return [cut for cut in found if lower - 4 <= cut.z <= upper + 4]

    def window(self, folded: bool = False) -> tuple[Fixed, Fixed]:
        lower = 0 if folded else self.lower
        return fixed.from_float(lower, self.place), fixed.from_float(self.upper, self.place)

    def sample(self, zs: Sequence[Fixed]) -> list[Fixed]:
        return self.at([(fixed.to_raw(z, self.place), EXACT) for z in zs])

    def beside(self, anchor: Locator, offset: Raw) -> Fixed:
        """The value at an offset from a point, however small the offset."""
        prec = self.bits + _GUARD + 64 * (int(max(0, -balls.size(offset))) // 64 + 1)
        self.budget.spend(8 * self.factors[0].operations * cost(prec))
        return self._patiently(lambda p: balls.add(anchor(p), (offset, EXACT), p), prec, self.decay)

    def at(self, points: Sequence[Ball], weighted: bool = True) -> list[Fixed]:
        prec = self.bits + _GUARD
        operations = sum(factor.operations for factor in self.factors)
        self.budget.spend(1.5 * len(points) * (operations + 3) * cost(prec))
        decay = self.decay if weighted else 0
        evaluate = self.factors[0].evaluator if len(self.factors) == 1 else None
        values = []
        for z in points:
            try:
                ball = evaluate(prec)(z) if evaluate else self._value(z, prec)
                value = self._scaled(ball, z[0], decay)
            except ArithmeticError:
                value = None
            if value is None:
                value = self._patiently(lambda _, z=z: z, 2 * prec, decay)  # type: ignore[misc]
            values.append(value)
        return values

    def _scaled(self, ball: Ball, z: Raw, decay: float) -> Fixed | None:
        """None if rounding has spoilt the value."""
        value, error = ball
        spoilt = error > balls.size(value) - self.bits
        if decay:
            exponent = mpf_mul(mpf_mul(z, z), _MINUS[decay])
            weight = mpf_exp(exponent, self.bits + 8)
            value, error = mpf_mul(value, weight), error + balls.size(weight)
        if spoilt and error > self.top - self.bits:
            return None
        if balls.size(value) > self.top + 100 * MOST_EXTRA_BITS:
            raise PrecisionError("f is far larger between its samples than at them. Rescale x.")
        return fixed.to_fixed(value, self.bits - self.top)

    def _patiently(self, point: Locator, prec: int, decay: float) -> Fixed:
        limit = prec + MOST_EXTRA_BITS
        while prec < 2 * limit:
            self.budget.spend(4 * self.factors[0].operations * cost(prec))
            z = point(prec)
            try:
                if (value := self._scaled(self._value(z, prec), z[0], decay)) is not None:
                    return value
            except balls.Unresolved:
                pass
            except balls.Undefined:
                factor = self.factors[0]
                raise existence.not_real(factor.f.expr, factor.x(z)) from None
            prec *= 2
        raise PrecisionError(
            f"f cannot be evaluated {libmp.to_str(z[0], 4)} deviations from the mean: it "
            "overflows, or cancels past all precision. Rewrite it, or use a smaller variance."
        )


_MINUS = {decay: libmp.from_float(-decay) for decay in (HALF, FULL)}
