"""Arb's working precision, and the loop that raises it until a result is accurate.

A *ball* is Arb's midpoint and radius. It holds the true value whatever the precision, so a
precision that is too low costs a second attempt, and never a digit.
"""

import threading
from collections.abc import Callable
from math import inf
from typing import Any

import mpmath
from flint import arb, ctx
from mpmath import libmp

from npnsym.errors import PrecisionError

MOST_EXTRA_BITS = 20_000
ZERO, ONE, INFINITY = arb(0), arb(1), arb.pos_inf()

_lock = threading.RLock()


class Undefined(ArithmeticError):
    """The value is not a real number."""


class precision:
    """Work at this many bits. The setting is global to the process, so threads take turns."""

    def __init__(self, bits: float) -> None:
        self._bits = int(bits)

    def __enter__(self) -> None:
        _lock.acquire()
        self._before, ctx.prec = ctx.prec, self._bits

    def __exit__(self, *_: object) -> None:
        ctx.prec = self._before
        _lock.release()


def good_bits(ball: arb) -> int:
    """How many leading bits of the midpoint are right."""
    return ball.rel_accuracy_bits()


def size(ball: arb) -> float:
    """The least integer n for which the whole ball is below 2**n in size."""
    if not ball.is_finite():
        return inf
    mantissa, exponent = ball.abs_upper().man_exp()
    if exponent.bit_length() > 1000:
        return 1e300 if exponent > 0 else -1e300
    return float(int(exponent) + mantissa.bit_length()) if mantissa else -inf


def power_of_two(exponent: float) -> arb:
    return arb((1, int(exponent)))


def within(error: arb) -> arb:
    """The ball around 0 of that radius."""
    return arb(0, error.abs_upper()) if error.is_finite() else arb(0, INFINITY)


def refined(attempt: Callable[[], arb], bits: int, most: int = MOST_EXTRA_BITS) -> arb:
    """Raise the precision of `attempt` until `bits` of it are right, or `most` more are spent."""
    extra = 24
    while True:
        with precision(bits + extra):
            ball = attempt()
        missing = bits - good_bits(ball)
        if missing <= 0 or extra >= most:
            return ball
        extra = min(most, extra + missing + 16 if missing < bits else 3 * extra + bits)


def to_mpf(ball: arb) -> Any:
    """The midpoint as an ordinary mpmath number, with all of its digits whatever `mp.dps` is."""
    mantissa, exponent = ball.mid().man_exp()
    return mpmath.mp.make_mpf(libmp.from_man_exp(int(mantissa), int(exponent)))


def from_mpf(value: Any) -> arb:
    negative, mantissa, exponent, _ = value._mpf_
    return arb((int(-mantissa if negative else mantissa), exponent))


def to_text(ball: arb, digits: int) -> str:
    return str(libmp.to_str(to_mpf(ball)._mpf_, digits))


def to_float(ball: arb, remedy: str = "Pass dps=.") -> float:
    if size(ball.mid()) > 1024:
        raise PrecisionError(f"The value {to_text(ball, 3)} is past the range of float64. {remedy}")
    return float(ball.mid())
