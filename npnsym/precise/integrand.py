"""f under a Gaussian weight: its values, and bounds on it along the line and beside it."""

from functools import lru_cache
from itertools import pairwise

import sympy as sp
from flint import acb, arb

from npnsym.analysis.balls import ball, constant, value_at
from npnsym.analysis.boxes import bound_on
from npnsym.analysis.growth import Growth, Rate, growth_at_infinity
from npnsym.analysis.precision import (
    INFINITY,
    ZERO,
    precision,
    size,
)
from npnsym.analysis.singularities import PowerLaw, power_law
from npnsym.analysis.spelling import operations, spelt_out
from npnsym.analysis.stretches import Stretch
from npnsym.errors import PrecisionError
from npnsym.inputs.laws import Normal
from npnsym.precise.work import Work, cost

_BOUND_BITS = 160
_FARTHEST = 2.0**40  # deviations from the mean
_NARROW = 2.0**-10  # of a deviation: a stretch with no bound is then taken to hold a singularity


class Integrand:
    """F(z) = expr(mean + deviation z) exp(-decay z^2), to be integrated over z to `bits` bits.

    Stretches are in x, where kinks and singularities have their exact places.
    """

    def __init__(self, expr: sp.Expr, normal: Normal, decay: arb, bits: int, work: Work) -> None:
        self.expr, self.normal, self.decay = spelt_out(expr), normal, decay
        self.bits, self.work = bits, work
        self.mean, self.deviation = standardiser(normal, bits + _BOUND_BITS)
        self._offset = int(max(0, size(self.mean) - size(self.deviation)))
        self._singularities: list[PowerLaw] = []

    def x(self, z: float) -> arb:
        """A short exact number near that z."""
        with precision(self._offset + 24):
            return (self.mean + self.deviation * z).mid()

    def z(self, point: arb) -> arb:
        return (point - self.mean) / self.deviation

    def stretch(self, lower: arb, upper: arb) -> Stretch:
        self.work.spend(30 + 10 * operations(self.expr))
        return Stretch(self.expr, lower, upper, self.bits)

    def split(self, stretch: Stretch) -> list[Stretch]:
        self.work.spend((100 + 20 * operations(stretch.expr)) * (0.8 + cost(stretch.prec)))
        if stretch.is_finite:
            return stretch.split()
        end, side = stretch.end
        with precision(_BOUND_BITS):
            z = float(self.z(end))
        if abs(z) > _FARTHEST and side * end >= 1:
            raise PrecisionError(
                "The tail of f has no bound that can be proved, or its mass lies over 1e12 "
                "deviations from the mean. Simplify it, or clip it."
            )
        further = self.x(2 * z)
        # A growth envelope starts at 1, however small the variance is.
        return stretch.cut(further if stretch.values.is_finite or side * further > 1 else arb(side))

    def weighted(self, values: list[arb], zs: list[arb]) -> list[arb]:
        """F from f, at the working precision."""
        minus = -self.decay
        return [value * (minus * z * z).exp() for value, z in zip(values, zs)]

    def sample(self, stretch: Stretch) -> arb:
        """F at one point, times a width over which it is likely to stay as large."""
        point = stretch.point()
        with precision(stretch.prec):
            z = self.z(point)
            width = (stretch.width / self.deviation).min(1 / (1 + abs(z)))
            return value_at(stretch.expr, point) * (-self.decay * z * z).exp() * width

    def largest(self, stretch: Stretch, margin: arb, height: arb, below: bool = True) -> arb:
        """Of |F| on a box around the stretch: `margin` wider at each end, and `height` high, in z.

        It is infinite unless F is analytic there. As F is real, the upper half says it all.
        """
        with precision(stretch.prec):
            reach, top = stretch.width / 2 + margin * self.deviation, height * self.deviation
            real = (stretch.lower + stretch.upper) / 2 + arb(0, reach.upper())
            imaginary = arb(0, top.upper()) if below else top.union(ZERO)
            value = bound_on(stretch.expr, acb(real, imaginary))
        if not value.is_finite():
            return INFINITY
        with precision(_BOUND_BITS):
            near = (self.nearest(stretch) - margin).max(0).lower()
            return (value * (self.decay * (height * height - near * near)).exp()).upper()

    def nearest(self, stretch: Stretch) -> arb:
        """The least size of z there."""
        if stretch.lower > self.mean:
            return self.z(stretch.lower).abs_lower()
        return self.z(stretch.upper).abs_lower() if stretch.upper < self.mean else ZERO

    def mass(self, stretch: Stretch) -> arb:
        """A bound on the integral of |F| over the stretch."""
        with precision(_BOUND_BITS):
            near = self.nearest(stretch)
            weight = (-self.decay * near * near).exp()
            length = 1 / (2 * self.decay * near) if near > 1 else (arb.pi() / self.decay).sqrt()
            width = (stretch.width / self.deviation).upper() if stretch.is_finite else INFINITY
            total = INFINITY
            if stretch.values.is_finite:
                total = (stretch.values.largest * min(length.upper(), width) * weight).upper()
            elif not stretch.is_finite:
                return self._by_growth(stretch)
            if total > 0 and width < _NARROW:
                total = min(total, self._beside_singularity(stretch, weight))
            return total

    def tail(self, lower: arb, upper: arb) -> arb:
        """The mass of an infinite stretch, which is split once if it has no bound as a whole."""
        mass = self.mass(stretch := self.stretch(lower, upper))
        return mass if mass.is_finite() else sum(map(self.mass, self.split(stretch)), ZERO)

    def _beside_singularity(self, stretch: Stretch, weight: arb) -> arb:
        least = min((law.integral(stretch) for law in self._singularities), default=INFINITY)
        is_new = not (least.is_finite() or stretch.values.is_finite) and stretch.is_real
        if is_new and (law := power_law(self.expr, stretch)):
            self.work.spend(20_000)
            self._singularities.append(law)
            self.work.proved &= law.proved
            least = law.integral(stretch)
        return (least * weight / self.deviation).upper() if least.is_finite() else INFINITY

    def _by_growth(self, stretch: Stretch) -> arb:
        end, side = stretch.end
        if not side * end >= 1:
            return INFINITY
        start = abs(end).lower()
        growth = growth_at_infinity(self.expr, side, (int(size(start)) - 1) // 2 * 2)
        if not growth.factor.is_finite:
            return self._estimated_tail(stretch, growth)
        if growth.rate.quadratic == 0:
            return self._under_weight(growth, end, side)
        # The two quadratics may cancel, so the numbers must be exact.
        var, mean = self.normal
        sharpness = sp.Rational(int((self.decay * 256).lower().floor().fmpz()), 256) / var
        weight = Rate(-sharpness, 2 * side * sharpness * mean)
        whole = growth._replace(rate=growth.rate.times(weight)).integral(start)
        with precision(_BOUND_BITS + 2 * self._offset):
            level = whole.rate.at(start) * (-ball(spelt_out(sharpness * mean**2))).exp()
            total = whole.factor.largest * level / self.deviation
        return total.upper() if total.is_finite() else INFINITY

    def _under_weight(self, growth: Growth, end: arb, side: int) -> arb:
        """The logarithm of |F| has a concave bound, which stays below its tangent at the end."""
        start, z = abs(end), side * self.z(end)
        _, linear, power = map(ball, growth.rate)
        fall = 2 * self.decay * z - (linear + power.max(0) / start) * self.deviation
        total = growth.factor.largest * growth.rate.at(start) * (-self.decay * z * z).exp() / fall
        return total.upper() if fall > 0 and total.is_finite() else INFINITY

    def _estimated_tail(self, stretch: Stretch, growth: Growth) -> arb:
        """Where singularities recur for ever, as in log|sin x|, no envelope holds."""
        recurring = any(u.has(sp.sin, sp.cos, sp.floor) for u, _ in stretch.edges)
        if growth.explodes or not (recurring and self.nearest(stretch) > 4):
            return INFINITY
        self.work.proved = False
        end, side = stretch.end
        ends = [end, *((end + side * self.deviation * 2**k / 8).mid() for k in range(8))]
        steps = (stretch.part(a, b) for a, b in pairwise(sorted(ends)))
        total = sum((abs(self.sample(step)) for step in steps), ZERO) * 2**24
        return total.upper() if total.is_finite() else INFINITY


@lru_cache(maxsize=256)
def standardiser(normal: Normal, bits: int) -> tuple[arb, arb]:
    """The mean and the deviation, so that z is good to `bits` bits."""
    var = constant(normal.var, bits)
    offset = size(constant(normal.mean, 8)) - size(var) / 2
    mean = constant(normal.mean, bits + int(max(0, offset)) + 4)
    with precision(bits + 8):
        return mean, var.sqrt()
