"""The value of a formula at a point, to a given number of bits."""

from collections.abc import Sequence
from contextlib import suppress

import sympy as sp
from flint import arb

from npnsym.analysis.balls import NeedsNumbers, ball, constant
from npnsym.analysis.precision import MOST_EXTRA_BITS, ZERO, Undefined, good_bits, refined
from npnsym.analysis.spelling import spelt_out
from npnsym.errors import PrecisionError
from npnsym.precise.backend import MOST_CANCELLED_BITS
from npnsym.special.base import Special
from npnsym.special.multivariate import MultivariateNormalCDF
from npnsym.symbolic.unevaluated.joint import Estimated
from npnsym.symbolic.unevaluated.moment import Moment

_SLOW_BITS = 400  # of cancellation that is made up for, where each attempt takes seconds


def value_of(expr: sp.Expr, bits: int, most: int = MOST_EXTRA_BITS) -> arb:
    """A formula with no symbols. Where it cannot be told from 0, the ball holds 0."""
    if expr.has(sp.nan, sp.zoo):
        raise Undefined
    if expr.has(sp.I):
        expr, imaginary = expr.as_real_imag()
        if not constant(imaginary, 8, most=2 * bits).contains(0):
            raise Undefined
    value = refined(lambda: ball(spelt_out(expr)), bits, 0 if expr.has(Estimated) else 64)
    if good_bits(value) >= bits:
        return value
    if value.contains(0) and sp.count_ops(expr) < 500 and sp.expand(expr) == 0:
        return ZERO
    if expr.has(Moment, Special, sp.hyper):
        most = min(most, MOST_CANCELLED_BITS * (1 if expr.has(Moment) else 3))
    if expr.has(Estimated, MultivariateNormalCDF):
        most = min(most, _SLOW_BITS // (4 if expr.has(Estimated) else 1))
    return constant(expr, bits, most)


def value_at(
    expr: sp.Expr,
    symbols: Sequence[sp.Symbol],
    values: Sequence[sp.Expr],
    bits: int,
    most: int = MOST_EXTRA_BITS,
) -> arb:
    """Rounded arguments are quick. A tie, as at a correlation of 1, needs them exact."""

    def attempt() -> arb:
        return ball(spelt_out(expr), {s: ball(spelt_out(v)) for s, v in zip(symbols, values)})

    if not expr.has(Moment):
        with suppress(Undefined, NeedsNumbers, PrecisionError):
            if good_bits(value := refined(attempt, bits, 2 * bits + 96)) >= bits:
                return value
    try:
        there = expr.xreplace(dict(zip(symbols, values)))
    except TypeError:  # SymPy compared a 0/0
        raise Undefined from None
    return value_of(there, bits, most)


def from_float(value: float) -> sp.Rational:
    """Its binary value, not the decimal that it prints as."""
    return sp.Rational(*float(value).as_integer_ratio())
