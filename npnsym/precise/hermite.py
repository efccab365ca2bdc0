"""Mehler's series, with the Hermite coefficients found by integration.

Parseval's identity bounds the tail by the part of each function's norm that is not yet summed.
"""

from itertools import accumulate
from math import ceil, inf, log, sqrt
from operator import mul, sub
from typing import NamedTuple

import sympy as sp
from flint import arb, arb_poly

from npnsym.analysis.precision import ONE, ZERO, from_mpf, precision, size, to_text, within
from npnsym.errors import PrecisionError
from npnsym.inputs.laws import Normal
from npnsym.precise.integrand import Integrand
from npnsym.precise.outcome import Method, Outcome, partial_sums
from npnsym.precise.quadrature import Quadrature
from npnsym.precise.rules import power_sums
from npnsym.precise.work import cost

_QUARTER = arb(0.25)
_GROWTH_BITS = 12  # that the bound on the last Hermite function may cost
_CHUNK = 512  # nodes in one matrix product


class Side(NamedTuple):
    """One function, and the law of its variable."""

    expr: sp.Expr
    normal: Normal


def coefficients(side: Side, order: int, strength: float, quadrature: Quadrature) -> list[arb]:
    """The orthonormal ones. The error of the k-th may grow as strength**-k, which a series bears.

    With h_k the Hermite functions, Mehler's formula gives, for any r below 1,
    |h_k(z + iy)|^2 <= r^-k (1 - r^2)^(-1/2) exp(y^2 (1 + r) / (2 - 2r)).
    """
    bits, work = quadrature.bits + _GROWTH_BITS, quadrature.work
    with precision(bits + 24):
        r = arb(max(0.1, strength**2 * 2 ** (-2 * _GROWTH_BITS / (order + 1))))
        rule = quadrature.rule(Integrand(*side, _QUARTER, bits, work), (1 + r) / (4 - 4 * r))
        # From here on the nodes and masses are exact, since the sums below cancel.
        slope = arb(order + 1).sqrt()
        rounding = sum((m.rad() + abs(m) * z.rad() * slope for z, m in zip(*rule[:2])), ZERO) * 1.09
        far = max((float(abs(z)) for z in rule.nodes), default=0)
    with precision(prec := bits + 32 + 1.45 * min(order, far * sqrt(order))):
        work.spend(len(rule.nodes) * (6 * sqrt(order) * cost(prec) + order * (cost(prec) - 0.17)))
        nodes = [z.mid() for z in rule.nodes]
        masses = [m.mid() * (-z * z / 4).exp() for z, m in zip(nodes, rule.masses)]
        moments = [ZERO] * (order + 1)
        for start in range(0, len(nodes), _CHUNK):
            part = power_sums(
                masses[start : start + _CHUNK], nodes[start : start + _CHUNK], order + 1
            )
            moments = [a + b for a, b in zip(moments, part)]
        # The generating function of the Hermite polynomials is exp(z t) exp(-t^2 / 2).
        factorials = list(accumulate(range(1, order + 1), mul, initial=ONE))
        bell = [
            ZERO if k % 2 else (-_QUARTER * 2) ** (k // 2) / factorials[k // 2]
            for k in range(order + 1)
        ]
        product = arb_poly([m / n for m, n in zip(moments, factorials)]) * arb_poly(bell)
        errors = accumulate([r.rsqrt()] * order, mul, initial=rule.error * (1 - r * r) ** -0.25)
        density = (2 * arb.pi()).rsqrt()
        return [
            (product[k] * n.sqrt() + within(error + rounding)) * density
            for k, (n, error) in enumerate(zip(factorials, errors))
        ]


def geometric_order(rho: arb, bits: int) -> float:
    """The order by which the powers of rho alone have ended the series."""
    with precision(64):
        fall = -float(abs(rho).log())
    return 2 + bits * log(2) / fall if fall > 1e-15 else inf


def _work(order: int, bits: int) -> float:
    return (
        (300 + 5 * bits + 0.5 * bits * sqrt(order)) * order * (cost(bits + 25 * sqrt(order)) - 0.17)
    )


def series(
    sides: list[Side], rho: arb, first: int, order: int | None, quadrature: Quadrature
) -> Outcome:
    """From the term `first` to `order`, or until the tail is no larger than the other errors."""
    bits, sides = quadrature.bits, list(dict.fromkeys(sides))
    limit = geometric_order(rho, bits)
    terms = order if order is not None else ceil(min(limit, 24 + bits // 2))
    energies = [quadrature.mean(side.expr**2, side.normal) for side in sides]
    with precision(bits + 24):
        while True:
            quadrature.work.require(_work(terms, bits) * len(sides))
            found = [coefficients(side, terms, abs(float(rho)), quadrature) for side in sides]
            powers = list(accumulate([rho] * (terms + 1), mul, initial=ONE))
            products = [a * b * power for a, b, power in zip(found[0], found[-1], powers)]
            products[:first] = [ZERO] * min(first, terms + 1)
            left = [_remainders(energy, own) for energy, own in zip(energies, found)]
            tails = [
                (abs(p) * (a * b).sqrt()).upper() for p, a, b in zip(powers[1:], left[0], left[-1])
            ]
            goal = size((left[0][0] * left[-1][0]).sqrt() * abs(powers[first])) - bits + 8
            if order is not None or size(tails[-1]) <= goal or terms >= limit:
                break
            terms = _next_order(tails, goal, limit, rho)
        last = (
            order
            if order is not None
            else next((k for k, t in enumerate(tails) if size(t) <= goal), terms)
        )
        sums = partial_sums(products[: last + 1])
        value = from_mpf(sums[-1])
        rounding = (sum(products[: last + 1], ZERO) - value).abs_upper()
        return Outcome(arb(value, (rounding + tails[last]).upper()), Method.HERMITE, sums, rounding)


def _remainders(energy: arb, found: list[arb]) -> list[arb]:
    """Bounds on the squares of the coefficients past each order, added up."""
    left = accumulate((c.abs_lower() ** 2 for c in found), sub, initial=energy)
    return [remainder.abs_upper() for remainder in left][1:]


def _next_order(tails: list[arb], goal: float, limit: float, rho: arb) -> int:
    """By the rate at which the tail has fallen lately. Past a kink, only rho brings it down."""
    terms = len(tails) - 1
    fallen = size(tails[terms // 2]) - size(tails[-1])
    if fallen < 3 and limit > 1e5:
        raise PrecisionError(
            f"The Hermite series converges too slowly at correlation {to_text(rho, 12)}. "
            "Use method='quadrature'."
        )
    return ceil(min(limit, 1.1 * terms * (1 + (size(tails[-1]) - goal) / (1.6 * max(fallen, 1)))))
