"""The mean of a product of three or four functions, each of one variable, by Mehler's series.

Kibble and Slepian's form of it sums, over a count k_ab for each pair, the product of
rho_ab^k_ab / k_ab! and of each function's Hermite coefficient at its own total count.
"""

from collections.abc import Sequence
from itertools import accumulate, product
from math import comb, inf, log, sqrt
from operator import mul

from flint import arb, arb_mat

from npnsym.analysis.precision import ONE, ZERO, precision, within
from npnsym.errors import PrecisionError
from npnsym.precise.hermite import Side, coefficients
from npnsym.precise.quadrature import Quadrature
from npnsym.precise.work import cost

_MOST_ORDER = 600


def series(sides: Sequence[Side], rho: list[list[arb]], quadrature: Quadrature) -> arb:
    """`rho` has 0 on its diagonal. The error is relative to the product of the functions' norms.

    The terms of degree N in the correlations are the inner product of the integrand with a
    polynomial, whose squared norm is at most (N + 1) radius^2N. So the tail is bounded.
    """
    bits, size = quadrature.bits, len(sides)
    radius = _spectral_bound(rho)
    order = _order(float(radius), bits)
    if order > _MOST_ORDER:
        raise PrecisionError("The correlations are too strong for Mehler's series.")
    tables = (order + 1) ** 2 if size == 3 else comb(order + 5, 5) * 2 + 8 * comb(order + 3, 3)
    quadrature.work.spend(12 * tables * cost(bits) + order**3 * 0.03)
    strength, top = sqrt(float(radius)), 2 * order
    with precision(bits + 32):
        roots = [n.sqrt() for n in accumulate(range(1, top + 1), mul, initial=ONE)]
        found = {
            side: coefficients(side, top, strength, quadrature) for side in dict.fromkeys(sides)
        }
        slopes = [list(map(mul, found[side], roots)) for side in sides]
        steps = [[_exponential_terms(r, order) for r in row] for row in rho]
        total = _triangles(slopes, steps, order) if size == 3 else _tetrahedra(slopes, steps, order)
        energy = ONE
        for side in sides:
            energy *= quadrature.mean(side.expr**2, side.normal).abs_upper()
        tail = (energy * (order + 2)).sqrt() * radius ** (order + 1) / (1 - radius * radius)
        return total + within(tail)


def _exponential_terms(r: arb, order: int) -> list[arb]:
    return list(accumulate((r / k for k in range(1, order + 1)), mul, initial=ONE))


def _spectral_bound(rho: list[list[arb]]) -> arb:
    """On the matrix of their sizes, from the trace of its 64th power."""
    with precision(64):
        power = arb_mat([[r.abs_upper() for r in row] for row in rho]) ** 64
        return (power.trace().abs_upper() ** (ONE / 64)).upper().max(arb(2) ** -200)


def _order(radius: float, bits: int) -> int:
    needed = (bits + 2) * log(2) / -log(radius) if radius < 0.99 else inf
    return int(min(needed, _MOST_ORDER + 1))


def _triangles(slopes: list[list[arb]], steps: list[list[list[arb]]], order: int) -> arb:
    """With each count up to `order`, the sum is the trace of a product of three matrices."""

    def hankel(own: list[arb], step: list[arb]) -> arb_mat:
        return arb_mat([[step[i] * a for a in own[i : i + order + 1]] for i in range(order + 1)])

    first, second, third = map(hankel, slopes, (steps[0][2], steps[0][1], steps[1][2]))
    return sum(map(mul, (first * second).entries(), third.transpose().entries()), ZERO)


def _tetrahedra(slopes: list[list[arb]], steps: list[list[list[arb]]], order: int) -> arb:
    """For each three counts with the last variable, the other three variables make a triangle."""
    total = ZERO
    for counts in product(range(order + 1), repeat=3):
        if (used := sum(counts)) <= order:
            weight = slopes[3][used]
            for step, k in zip(steps[3], counts):
                weight *= step[k]
            shifted = [own[k:] for own, k in zip(slopes, counts)]
            total += ZERO if weight.is_zero() else weight * _triangles(shifted, steps, order - used)
    return total
