"""A product of factors under a Gaussian weight, sampled as fixed-point integers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import prod
from typing import NamedTuple

from mpmath import libmp
from mpmath.libmp import mpf_exp, mpf_mul

from npnsym.analysis import balls, existence
from npnsym.analysis.balls import EXACT, Ball, Raw
from npnsym.analysis.marks import Mark, by_value, exactly
from npnsym.analysis.program import MOST_EXTRA_BITS
from npnsym.analysis.scan import Locator
from npnsym.analysis.switches import Kind
from npnsym.errors import PrecisionError
from npnsym.precise import fixed
from npnsym.precise.budget import Budget, cost
from npnsym.precise.factor import Factor
from npnsym.precise.fixed import Fixed
from npnsym.precise.survey import separation, survey

# Under HALF, f g is an inner product and Cauchy-Schwarz bounds every error; FULL is the density.
HALF, FULL = 0.25, 0.5
_GUARD = 24


class Cut(NamedTuple):
    z: Fixed
    kind: Kind = Kind.FEATURE
    locate: Locator | None = None


class Amplitude:
    """The product of one or two `factors` and exp(-decay z^2), in units of 2**(top - bits).

    Positions are integers too, in units of 2**-place.
    """

    def __init__(self, factors: Sequence[Factor], decay: float, bits: int, budget: Budget) -> None:
        self.factors, self.decay, self.bits, self.budget = factors, decay, bits, budget
        self.parity = prod(factor.parity for factor in factors)
        self._operations = 3 + sum(factor.operations for factor in factors)
        found = survey(self._value, self._marks_in, decay, bits, bool(self.parity))
        self.lower, self.upper, self.top, self.peak, marks = found
        self.marks = [m for m in marks if self.lower <= libmp.to_float(m.place) <= self.upper]
        self.place = 2 * bits + 32 + self._closest_marks()

    @property
    def is_kinked(self) -> bool:
        return any(mark.kind is not Kind.FEATURE for mark in self.marks)

    def _evaluator(self, prec: int) -> Callable[[Ball], Ball]:
        first, *others = (factor.evaluator(prec) for factor in self.factors)
        if not others:
            return first
        return lambda z: balls.multiply(first(z), others[0](z), prec)

    def _value(self, z: Ball, prec: int) -> Ball:
        return self._evaluator(prec)(z)

    def _marks_in(self, lower: float, upper: float) -> list[Mark]:
        power = 2 if self.decay == HALF else 1
        found = (m for factor in self.factors for m in factor.marks(lower, upper, power))
        return sorted(found, key=lambda mark: by_value(mark.place))

    def _closest_marks(self) -> int:
        """The bits needed to tell the closest two marks apart."""
        gaps = (separation(a, b)[1] for a, b in pairwise(self.marks))
        return int(max([0, *(-balls.size(gap) for gap in gaps if gap[1])]))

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
        return self.at([fixed.to_raw(z, self.place) for z in zs])

    def beside(self, anchor: Locator, offset: Raw) -> Fixed:
        """The value at an offset from a point, however small the offset."""
        prec = self.bits + _GUARD + 64 * (int(max(0, -balls.size(offset))) // 64 + 1)
        return self._patiently(
            lambda p: balls.add(anchor(p), (offset, EXACT), p), prec, self.decay
        )[0]

    def at(self, points: Sequence[Raw], weighted: bool = True) -> list[Fixed]:
        """The precision that one point needed is kept for its neighbours."""
        prec, decay, values = self.bits + _GUARD, self.decay if weighted else 0, []
        evaluate = self._evaluator(prec)
        for z in points:
            try:
                value = self._scaled(evaluate((z, EXACT)), z, decay)
            except ArithmeticError:
                value = None
            if value is None:
                value, prec = self._patiently(partial(exactly, z), 2 * prec, decay)
                evaluate = self._evaluator(prec)
            values.append(value)
        self.budget.spend(1.5 * len(points) * self._operations * cost(prec))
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

    def _patiently(self, point: Locator, prec: int, decay: float) -> tuple[Fixed, int]:
        limit = prec + MOST_EXTRA_BITS
        while prec < 2 * limit:
            self.budget.spend(4 * self._operations * cost(prec))
            z = point(prec)
            try:
                if (value := self._scaled(self._value(z, prec), z[0], decay)) is not None:
                    return value, prec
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
