"""A quadrature rule with a proved error, and the sums that are taken over one."""

from collections.abc import Sequence
from itertools import accumulate, repeat
from math import isqrt
from operator import mul
from typing import NamedTuple

from flint import arb, arb_mat

from npnsym.analysis.precision import ONE, ZERO
from npnsym.analysis.stretches import Stretch


class Rule(NamedTuple):
    """F as masses at nodes in z, for use against kernels of one sharpness.

    If |K(z + iy)| <= exp(sharpness y^2), the integral of F K is the sum of the masses times K at
    the nodes, to within `error`. `norm` bounds the integral of |F|, and the same of the masses.
    """

    nodes: list[arb]
    masses: list[arb]
    error: arb
    norm: arb
    panels: Sequence[Stretch] = ()  # outside them, the integral of |F| is part of the error
    step: arb | None = None  # if the nodes are its multiples, from -n to n


def dot(u: Sequence[arb], v: Sequence[arb]) -> arb:
    return sum(map(mul, u, v), ZERO)


def power_sums(weights: list[arb], bases: list[arb], count: int) -> list[arb]:
    """For each k below `count`, the sum of the weights times the bases to the k.

    With k split into a large part and a small one, it is a product of two thin matrices.
    """
    stride = isqrt(count - 1) + 1
    small = [[ONE] * len(bases)]
    for _ in range(stride):
        small.append(list(map(mul, small[-1], bases)))
    giant, large = small.pop(), [weights]
    while len(large) * stride < count:
        large.append(list(map(mul, large[-1], giant)))
    return (arb_mat(large) * arb_mat(small).transpose()).entries()[:count]


def bell(rate: arb, count: int, top: arb = ONE) -> list[arb]:
    """top * exp(-rate k^2) for k from -count to count, by two products each."""
    first = (-rate).exp()
    ratios = accumulate(repeat(first * first, count), mul, initial=first)
    half = list(accumulate(ratios, mul, initial=top))[: count + 1]
    return half[:0:-1] + half
