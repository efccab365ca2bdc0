"""Real numbers that carry a first-order bound on their rounding error.

A ball is a raw mpmath number and the base-2 logarithm of its radius. Every operation takes its
precision as an argument, so nothing here reads or sets a global.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from mpmath import libmp
from mpmath.libmp import fone, fzero, mpf_add, mpf_mul

Raw = tuple[int, Any, int, int]
Ball = tuple[Raw, float]
Operation = Callable[[Ball, int], Ball]

EXACT = -inf
ZERO: Ball = (fzero, EXACT)
ONE: Ball = (fone, EXACT)

# Two numbers that still agree at this many bits are taken to be equal.
TIE_BITS = 4096
# exp of a number with more bits than this before the point is out of range.
_EXPONENT_BITS = 200


class Unresolved(ArithmeticError):
    """The working precision is too low to say anything of the result."""


class Undefined(ArithmeticError):
    """The result is not a real number."""


def size(value: Raw) -> float:
    """The least integer n with |value| < 2**n."""
    return value[2] + value[3] if value[1] else -inf


def reach(ball: Ball) -> float:
    """The base-2 logarithm of a bound on the ball's largest magnitude."""
    return max(size(ball[0]), ball[1])


def good_bits(ball: Ball) -> float:
    """How many leading bits of the value are right."""
    return inf if ball[1] == EXACT else size(ball[0]) - ball[1] - 1


def may_be_zero(ball: Ball) -> bool:
    return size(ball[0]) <= ball[1] + 1


def rational(p: int, q: int, prec: int) -> Ball:
    if q & (q - 1) == 0:
        return libmp.from_man_exp(p, 1 - q.bit_length()), EXACT
    value = libmp.from_rational(p, q, prec)
    return value, size(value) - prec + 1


def negate(a: Ball) -> Ball:
    return libmp.mpf_neg(a[0]), a[1]


def add(a: Ball, b: Ball, prec: int) -> Ball:
    (u, u_error), (v, v_error) = a, b
    if u_error == v_error == EXACT and abs(u[2] - v[2]) < prec:
        return mpf_add(u, v), EXACT
    total = mpf_add(u, v, prec)
    return total, max(u_error, v_error, size(total) - prec) + 2


def subtract(a: Ball, b: Ball, prec: int) -> Ball:
    return add(a, negate(b), prec)


def multiply(a: Ball, b: Ball, prec: int) -> Ball:
    (u, u_error), (v, v_error) = a, b
    if u_error == v_error == EXACT and u[3] + v[3] <= prec:
        return mpf_mul(u, v), EXACT
    u_size, v_size = size(u), size(v)
    carried = max(u_error + v_size, v_error + u_size, u_error + v_error)
    return mpf_mul(u, v, prec), max(carried, u_size + v_size - prec) + 2


def sign(a: Ball, prec: int) -> int:
    if good_bits(a) > 0:
        return int(libmp.mpf_sign(a[0]))
    if prec < TIE_BITS:
        raise Unresolved
    return 0


def integer(n: int) -> Ball:
    return libmp.from_int(n), EXACT


def floor(a: Ball, prec: int) -> Ball:
    if a[1] > -2:
        return a[0], a[1] + 3
    nearest = libmp.mpf_nint(a[0])
    below = sign((libmp.mpf_sub(a[0], nearest, prec), a[1]), prec) < 0
    return (libmp.mpf_sub(nearest, fone) if below else nearest), EXACT


def maximum(a: Ball, b: Ball, prec: int) -> Ball:
    gap = subtract(a, b, prec)
    larger = b if gap[0][0] else a
    return larger if good_bits(gap) > 0 else (larger[0], gap[1])


def power(a: Ball, b: Ball, prec: int) -> Ball:
    (base, base_error), (exponent, exponent_error) = a, b
    whole = exponent_error == EXACT and exponent[2] >= 0
    if not base[1] or good_bits(a) < 3:
        return _power_near_zero(a, exponent, prec)
    if base[0] and not whole:
        raise Undefined
    magnitude = size(base)
    log_size = int(abs(magnitude) + 1).bit_length()
    if size(exponent) + log_size > _EXPONENT_BITS:
        raise Unresolved
    if whole and base_error == EXACT and not exponent[0] and size(exponent) < 8:
        n = libmp.to_int(exponent)
        if n * base[3] <= prec:
            return libmp.mpf_pow_int(base, n, prec), EXACT
    # mpmath takes exp(exponent * log(base)) with no allowance for a large product.
    extra = 0 if whole else int(max(0, size(exponent))) + log_size
    value = libmp.mpf_pow(base, exponent, prec + extra)
    relative = max(base_error - magnitude + size(exponent), exponent_error + log_size, -prec) + 3
    if relative > 0:
        raise Unresolved
    return value, size(value) + relative


def _power_near_zero(a: Ball, exponent: Raw, prec: int) -> Ball:
    if not exponent[1]:
        return ONE
    if exponent[0]:
        raise Undefined if a[1] == EXACT or prec >= TIE_BITS else Unresolved
    return fzero, (reach(a) + 1) * libmp.to_float(exponent) + 1


def exp(a: Ball, prec: int) -> Ball:
    u, error = a
    magnitude = size(u)
    if error > -2 or magnitude > _EXPONENT_BITS:
        if u[0] and good_bits(a) > 2:
            return fzero, -(2.0 ** min(magnitude - 2, _EXPONENT_BITS))
        raise Unresolved
    if magnitude == error == EXACT:
        return ONE
    value = libmp.mpf_exp(u, prec)
    return value, value[2] + value[3] + max(error, -prec) + 2


def log(a: Ball, prec: int) -> Ball:
    u, error = a
    relative = error - size(u) + 1 if u[1] else inf
    if relative > -3 and error != EXACT and prec < TIE_BITS:
        raise Unresolved
    if u[0] or relative > -3:
        raise Undefined
    value = libmp.mpf_log(u, prec)
    return value, max(relative, size(value) - prec) + 2


def wave(function: Callable[[Raw, int], Raw]) -> Operation:
    """sin or cos: the slope is at most 1, and so is the value."""

    def operation(a: Ball, prec: int) -> Ball:
        if a[1] > 0 or size(a[0]) > 8 * prec + TIE_BITS:
            return fzero, 1
        value = function(a[0], prec)
        return value, max(a[1], size(value) - prec) + 2

    return operation


def saturating(function: Callable[[Raw, int], Raw]) -> Operation:
    """A function such as tanh, whose slope is at most 2 and at most 2/|u|."""

    def operation(a: Ball, prec: int) -> Ball:
        u, error = a
        magnitude = size(u)
        if magnitude > 0 and magnitude > error + 2:
            error -= magnitude - 2
            if magnitude > _EXPONENT_BITS + prec and function is not libmp.mpf_asinh:
                u = (u[0], fone[1], prec, 1)
        value = function(u, prec)
        return value, max(error, size(value) - prec) + 2

    return operation


def growing(function: Callable[[Raw, int], Raw]) -> Operation:
    """sinh or cosh: the slope is at most 1 + |value|."""

    def operation(a: Ball, prec: int) -> Ball:
        if a[1] > -2 or size(a[0]) > _EXPONENT_BITS:
            raise Unresolved
        value = function(a[0], prec)
        return value, max(a[1] + max(size(value), 0) + 1, size(value) - prec) + 2

    return operation


def erfc(a: Ball, prec: int) -> Ball:
    u, error = a
    if u[0] or size(u) < 1:
        return add(ONE, negate(saturating(libmp.mpf_erf)(a, prec)), prec)
    if error + size(u) > -4 or 2 * size(u) > _EXPONENT_BITS:
        return exp(negate(multiply(a, a, prec)), prec)
    value = libmp.mpf_erfc(u, prec)
    return value, size(value) + max(error + size(u) + 2, -prec) + 2


def arc(function: Callable[[Raw, int], Raw]) -> Operation:
    """asin or acos, which turn vertical at 1 and -1."""

    def operation(a: Ball, prec: int) -> Ball:
        u, error = a
        gap = subtract(ONE, (libmp.mpf_abs(u), error), prec)
        if good_bits(gap) < 3 or not gap[0][1]:
            u, error = (u[0], fone[1], 0, 1), reach(gap) / 2 + 2
        elif gap[0][0]:
            raise Undefined
        else:
            error += 1 - size(gap[0]) / 2
        value = function(u, prec + int(min(prec, max(0, -size(gap[0])))))
        return value, max(error, size(value) - prec) + 2

    return operation


def by_perturbation(
    function: Callable[[Sequence[Raw], int], Raw], arguments: Sequence[Ball], prec: int
) -> Ball:
    """Any other function. Its slopes are measured, by moving each argument across its ball."""
    centres = [centre for centre, _ in arguments]
    value = function(centres, prec + 10)
    error = size(value) - prec
    for index, (centre, radius) in enumerate(arguments):
        if radius > -4:
            raise Unresolved
        if radius != EXACT:
            step = libmp.from_man_exp(1, int(max(radius, size(centre) - prec)))
            # Toward zero, because a hypergeometric series ends at 1.
            moved = (libmp.mpf_add if centre[0] else libmp.mpf_sub)(centre, step)
            other = function([*centres[:index], moved, *centres[index + 1 :]], prec + 10)
            error = max(error, size(libmp.mpf_sub(other, value, 30)))
    return value, error + 3
