"""Mehler's series, with the Hermite coefficients found by integration.

Parseval's identity bounds the tail by the part of each function's norm that is not yet summed.
"""

from itertools import accumulate
from math import ceil, inf, log2, sqrt
from typing import Any, NamedTuple

import sympy as sp
from mpmath import libmp

from npnsym.analysis import balls
from npnsym.analysis.context import working
from npnsym.analysis.program import constant
from npnsym.analysis.symmetry import EVEN, ODD
from npnsym.errors import PrecisionError
from npnsym.precise import fixed
from npnsym.precise.amplitude import Amplitude
from npnsym.precise.budget import cost
from npnsym.precise.mesh import Kernel, Mesh, most_nodes, widest
from npnsym.precise.outcome import Outcome

_RESCALE_EVERY = 16


class Expansion(NamedTuple):
    """In units of 2**top: the orthonormal coefficients, the squared norm, and their error."""

    coefficients: list[Any]
    energy: Any
    error: Any

    def remainders(self) -> list[Any]:
        slack = 4 * self.error * (1 + self.energy) * len(self.coefficients) ** 0.5
        used = accumulate(c * c for c in self.coefficients)
        return [max(self.energy - total, 0) + slack for total in used]


def geometric_order(rho: sp.Expr, bits: int) -> float:
    """The order by which the powers of rho alone have ended the series."""
    fall = -libmp.to_float(libmp.mpf_log(constant(abs(rho), 200)[0], 53))
    return 2 + fixed.nats(bits - 16) / fall if fall > 1e-15 else inf


def series(
    f: Amplitude, g: Amplitude, rho: sp.Expr, centred: bool, order: int | None, most: float = inf
) -> Outcome:
    """Sum to `order`, or until the tail is no larger than the rounding error.

    `most` is the work past which the caller would sooner use another method.
    """
    limit = geometric_order(rho, f.bits) if rho != 0 else 0
    terms = order if order is not None else ceil(min(limit, 16 + f.bits // 5))
    with working(f.bits + 16) as ctx:
        correlation = ctx.make_mpf(constant(rho, f.bits + 16)[0])
        first = 0 if not centred else 2 if EVEN in (f.parity, g.parity) else 1
        while True:
            if (work := _work(f, terms) + (g is not f) * _work(g, terms)) > most:
                raise _too_slow(rho)
            f.budget.require(work)
            a = expand(f, terms, ctx)
            b = a if g is f else expand(g, terms, ctx)
            powers = list(
                accumulate([correlation] * (terms + 1), lambda p, r: p * r, initial=ctx.one)
            )
            products = zip(a.coefficients, b.coefficients, powers)
            sums = list(
                accumulate(
                    c * d * p if k >= first else ctx.zero for k, (c, d, p) in enumerate(products)
                )
            )
            tails = [
                abs(p) * ctx.sqrt(r * s)
                for p, r, s in zip(powers[1:], a.remainders(), b.remainders())
            ]
            noise = a.error * (1 + b.energy) + b.error * (1 + a.energy)
            noise *= 8 * ctx.sqrt(terms + 1) * abs(correlation) ** first
            if order is not None or tails[-1] <= 2 * noise or terms >= limit:
                break
            terms = _next_order(terms, limit, tails, noise, f.is_kinked or g.is_kinked, rho)
        if order is None:
            del sums[next((k for k, tail in enumerate(tails) if tail <= 2 * noise), terms) + 1 :]
        scale = f.top + g.top
        error = balls.size((tails[len(sums) - 1] + noise)._mpf_) + scale
        raws = [libmp.mpf_shift(total._mpf_, scale) for total in sums]
    return Outcome((raws[-1], error), "hermite", raws, balls.size(noise._mpf_) + scale)


def _next_order(
    terms: int, limit: float, tails: list[Any], noise: Any, kinked: bool, rho: sp.Expr
) -> int:
    if kinked:  # the remainders fall only as a power of the order
        if limit == inf:
            raise _too_slow(rho)
        return ceil(limit)
    fallen, left = (
        balls.size((a / b)._mpf_) for a, b in ((tails[terms // 2], tails[-1]), (tails[-1], noise))
    )
    return ceil(min(limit, 4 * terms, 1.25 * terms * (1 + left / (2 * max(fallen, 1)))))


def _too_slow(rho: sp.Expr) -> PrecisionError:
    correlation = libmp.to_str(constant(rho, 53)[0], 12)
    return PrecisionError(
        f"The Hermite series converges too slowly at correlation {correlation}. "
        "Use method='quadrature'."
    )


def _kernel(terms: int) -> Kernel:
    return Kernel(sqrt(2), sqrt(terms + 0.5))


def _work(f: Amplitude, terms: int) -> float:
    n = most_nodes(f.bits)
    panels = (f.upper - f.lower) / widest(n, _kernel(terms), f.bits) + len(f.marks) / 3
    return panels * n * terms * 0.3 * cost(f.bits) / (4 if f.parity else 1)


def expand(f: Amplitude, terms: int, ctx: Any) -> Expansion:
    folded = bool(f.parity)
    mesh = Mesh(f, f.cuts(*f.window(folded)), _kernel(terms), squared=True)
    # A node far out starts tiny and grows with the order, so it needs bits below the last place.
    far = max(-f.lower, f.upper)
    fraction = f.bits + 16 + ceil(min(0.37 * far**2, terms * log2(far + 1)))
    zs, values = [], []
    for z, mass in zip(mesh.nodes, mesh.masses):
        if abs(mass) >> (mesh.place - f.bits - 8):
            point = fixed.to_raw(z, mesh.place)
            weight = libmp.mpf_exp(
                libmp.mpf_neg(libmp.mpf_shift(libmp.mpf_mul(point, point), -2)), f.bits
            )
            zs.append(z >> (mesh.place - f.bits - 16))
            values.append(
                fixed.to_fixed(libmp.mpf_mul(fixed.to_raw(mass, mesh.place), weight), fraction)
            )
    norm = (1 + folded) / ctx.sqrt(2 * ctx.pi)
    coefficients = [ctx.zero] * (terms + 1)
    for k, total, shift in _recurrence(f, zs, values, terms):
        coefficients[k] = (
            ctx.ldexp(int(total), shift - fraction) * norm / ctx.sqrt(ctx.factorial(k))
        )
    energy = ctx.ldexp(int(mesh.energy), -mesh.place) * norm
    return Expansion(coefficients, energy, ctx.ldexp(1, max(mesh.error_bits, 8) + 1 - f.bits))


def _recurrence(f: Amplitude, zs: list[Any], values: list[Any], terms: int) -> Any:
    """Yield k, the sum of values times He_k(z), and the power of 2 taken out of it."""
    bits, stride = f.bits + 16, 2 if f.parity else 1
    if f.parity == ODD:
        values = [z * value >> bits for z, value in zip(zs, values)]
    if f.parity:
        zs = [z * z >> bits for z in zs]
    below, shift, growth = [0] * len(zs), 0, 0.0
    for step, k in enumerate(range(f.parity == ODD, terms + 1, stride)):
        yield k, sum(values), shift
        f.budget.spend(len(zs) * 0.3 * cost(f.bits))
        if f.parity:
            a, b = 2 * k + 1, k * (k - 1)
            above = [(z * u >> bits) - a * u - b * v for z, u, v in zip(zs, values, below)]
        else:
            above = [(z * u >> bits) - k * v for z, u, v in zip(zs, values, below)]
        below, values = values, above
        growth += stride * log2(k + 1) / 2
        if step % _RESCALE_EVERY == _RESCALE_EVERY - 1:
            drop = int(growth) - shift
            below, values = [u >> drop for u in below], [u >> drop for u in values]
            shift += drop
