"""Fixed-point integers, which are several times faster than mpmath's numbers in a long sum."""

from collections.abc import Sequence
from math import log
from operator import mul
from typing import Any

from mpmath import libmp
from mpmath.libmp import MPZ

from npnsym.analysis.balls import Raw

Fixed = Any  # int, or gmpy2's mpz where mpmath found it


def nats(bits: float) -> float:
    return bits * log(2)


def to_fixed(value: Raw, bits: int) -> Fixed:
    negative, mantissa, exponent, length = value
    shift = exponent + bits
    if shift + length < 0:
        return MPZ(0)
    magnitude = mantissa << shift if shift >= 0 else mantissa >> -shift
    return -magnitude if negative else magnitude


def to_raw(value: Fixed, bits: int) -> Raw:
    raw: Raw = libmp.from_man_exp(value, -bits)
    return raw


def to_float(value: Fixed, bits: int) -> float:
    return float(libmp.to_float(to_raw(value, bits)))


def from_float(value: float, bits: int) -> Fixed:
    return to_fixed(libmp.from_float(value), bits)


def dot(u: Sequence[Fixed], v: Sequence[Fixed]) -> Fixed:
    return sum(map(mul, u, v))


def exp(value: Raw, bits: int) -> Fixed:
    return to_fixed(libmp.mpf_exp(value, bits + 4), bits)


def bell(rate: Raw, count: int, bits: int) -> list[Fixed]:
    """exp(-rate m^2) for m = 0, ..., count, by two products each."""
    guard = 2 * count.bit_length() + 2
    wide = bits + guard
    value, ratio = MPZ(1) << wide, exp(libmp.mpf_neg(rate), wide)
    square = ratio * ratio >> wide
    values = []
    for _ in range(count + 1):
        values.append(value >> guard)
        value = value * ratio >> wide
        ratio = ratio * square >> wide
    return values


def mirrored(values: list[Fixed], parity: int = 1) -> list[Fixed]:
    """The values at -n, ..., n of an even or odd function, from those at 0, ..., n."""
    left = values[:0:-1]
    return (left if parity > 0 else [-value for value in left]) + values


def convolve(u: Sequence[Fixed], v: Sequence[Fixed], start: int, count: int) -> list[int]:
    """Entries of the convolution, from one product of two very long integers (Kronecker)."""
    largest = max(map(abs, u)).bit_length() + max(map(abs, v)).bit_length()
    width = (largest + len(u).bit_length() + 10) // 8
    bias = 1 << (8 * width - 1)
    biased_zero = bias.to_bytes(width, "little")

    def biases(length: int) -> int:
        return int.from_bytes(biased_zero * length, "little")

    def packed(values: Sequence[Fixed]) -> Fixed:
        digits = b"".join([(int(value) + bias).to_bytes(width, "little") for value in values])
        return MPZ(int.from_bytes(digits, "little") - biases(len(values)))

    length = len(u) + len(v)
    product = (int(packed(u) * packed(v)) + biases(length)).to_bytes(length * width, "little")
    return [
        int.from_bytes(product[place : place + width], "little") - bias
        for place in range(start * width, (start + count) * width, width)
    ]
