"""The value of a formula at a point, to a given number of bits."""

from collections.abc import Sequence
from contextlib import suppress

import sympy as sp
from mpmath import libmp

from npnsym.analysis import balls
from npnsym.analysis.balls import Ball
from npnsym.analysis.program import compiled, constant, refined
from npnsym.errors import PrecisionError
from npnsym.precise.backend import MOST_CANCELLED_BITS
from npnsym.special.base import Special
from npnsym.symbolic.unevaluated.moment import Moment


def value_of(expr: sp.Expr, bits: int) -> Ball:
    """A formula with no symbols. Where it cannot be told from 0, the ball holds 0."""
    if expr.has(sp.nan, sp.zoo):
        raise balls.Undefined
    if expr.has(sp.I):
        expr, imaginary = expr.as_real_imag()
        if not balls.may_be_zero(constant(imaginary, 8, most=2 * bits)):
            raise balls.Undefined
    ball = constant(expr, bits, most=64)
    if balls.good_bits(ball) >= bits:
        return ball
    if balls.may_be_zero(ball) and sp.count_ops(expr) < 500 and sp.expand(expr) == 0:
        return balls.ZERO
    if expr.has(Moment, Special, sp.hyper):
        return constant(expr, bits, most=MOST_CANCELLED_BITS * (1 if expr.has(Moment) else 3))
    return constant(expr, bits)


def value_at(
    expr: sp.Expr, symbols: Sequence[sp.Symbol], values: Sequence[sp.Expr], bits: int
) -> Ball:
    """Rounded arguments are quick. A tie, as at a correlation of 1, needs them exact."""
    if not expr.has(Moment):
        program = compiled(expr, *symbols)
        with suppress(balls.Undefined, PrecisionError):
            ball = refined(
                lambda prec: program(prec, *(constant(v, prec) for v in values)),
                bits,
                2 * bits + 96,
            )
            if balls.good_bits(ball) >= bits:
                return ball
    try:
        there = expr.xreplace(dict(zip(symbols, values)))
    except TypeError:  # SymPy compared a 0/0
        raise balls.Undefined from None
    return value_of(there, bits)


def from_float(value: float) -> sp.Rational:
    """Its binary value, not the decimal that it prints as."""
    return sp.Rational(*float(value).as_integer_ratio())


def to_float(value: balls.Raw, remedy: str = "Pass dps=.") -> float:
    if balls.size(value) > 1024:
        raise PrecisionError(
            f"The value {libmp.to_str(value, 3)} is past the range of float64. {remedy}"
        )
    return float(libmp.to_float(value, rnd="n"))
