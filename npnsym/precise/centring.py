"""f less a typical value, as a short number.

A covariance ignores the constant, and without it few digits are lost to the product of means. Any
constant gives the right answer, so nothing here needs a proof.
"""

from fractions import Fraction
from functools import lru_cache, partial
from math import inf

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball, rational, value_at
from npnsym.analysis.precision import (
    ZERO,
    good_bits,
    power_of_two,
    precision,
    refined,
    size,
)
from npnsym.analysis.spelling import spelt_out, varies
from npnsym.analysis.stretches import Stretch
from npnsym.inputs.laws import Normal
from npnsym.precise.integrand import standardiser

_TYPICAL = (0.0731, -0.5719, 0.8923)  # values of z at which f is unlikely to jump
_MOST_CENTRE_BITS = 8192
_PLACE_BITS = 160


@lru_cache(maxsize=256)
def centred(expr: sp.Expr, normal: Normal) -> sp.Expr:
    mean, deviation = standardiser(normal, _PLACE_BITS)
    offset = int(max(0, size(mean) - size(deviation))) + 24
    with precision(offset):
        first, *others = ((mean + deviation * z).mid() for z in _TYPICAL)
    plain = spelt_out(expr)

    def spread() -> arb:
        middle = value_at(plain, first)
        return sum((abs(value_at(plain, point) - middle) for point in others), ZERO)

    if not (change := refined(spread, 4, 24)) > 0:
        if not varies(level := Stretch(plain, first, others[1], 8).expr):
            return expr - level
        change = refined(spread, 4, _MOST_CENTRE_BITS)
    unit = size(change) + 3 if change.is_finite() else inf
    value = refined(partial(value_at, plain, first), 4, 64)
    if not size(value) > unit or not value.is_finite():
        return expr
    with precision(min(size(value) - unit, _MOST_CENTRE_BITS) + offset + 64):
        value = value_at(plain, first)
        # A limit such as 1/3 is best taken off exactly.
        simple = (
            sp.Rational(Fraction(float(value)).limit_denominator(1000)) if size(value) < 30 else 0
        )
        if simple and size(value - ball(simple)) <= unit:
            return expr - simple
        if unit > -inf and good_bits(value) > 0:
            value = (value * power_of_two(-unit) + 0.5).mid().floor() * power_of_two(unit)
    return expr - rational(value.mid())
