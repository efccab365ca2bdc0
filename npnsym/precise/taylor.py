"""The paper's two series, both from f's derivatives at the mean.

"moments" is the double series in Gaussian moments, summed by total degree. "taylor" is the series
in the covariance, with each F_k summed from the derivatives.
"""

from cmath import sqrt as complex_sqrt
from itertools import accumulate, count, islice
from math import ceil, lgamma, log
from operator import mul
from typing import Any

import sympy as sp
from mpmath import libmp
from mpmath.libmp import MPZ

from npnsym.analysis import balls
from npnsym.analysis.context import working
from npnsym.analysis.program import constant
from npnsym.precise import fixed
from npnsym.precise.budget import Budget, cost
from npnsym.precise.factor import Factor
from npnsym.precise.outcome import Outcome
from npnsym.precise.power_series import Growth, PowerSeries, Series, diverges

_SECOND_RUN_BITS = 24


def series(
    method: str,
    factors: tuple[Factor, Factor],
    rho: sp.Expr,
    centred: bool,
    bits: int,
    order: int | None,
    budget: Budget,
) -> Outcome:
    """The error is the change from a shorter, coarser run; and the tail, if cut at `order`."""
    expansions = [PowerSeries(factor, budget) for factor in factors]
    growths = [expansion.growth for expansion in expansions]
    strength = libmp.to_float(constant(rho, 53)[0])
    ratio = _ratio(method, factors, expansions, strength)
    # Terms rise to about exp(slope^2 / 2) before they fall, and the sum cancels by as much.
    hump = sum(growth.slope**2 for growth in growths) / 2
    budget.require(hump**2)
    runs = []
    for extra in (0, _SECOND_RUN_BITS):
        with working(bits + extra + ceil(1.5 * hump)) as ctx:
            kept, degree = _lengths(method, growths, abs(strength), ratio, ctx.prec)
            budget.require(_work(kept, degree, ctx.prec) * (1 if extra else 2))
            f, g = (expansion.coefficients(degree, ctx) for expansion in expansions)
            correlation = ctx.make_mpf(constant(rho, ctx.prec)[0])
            if method == "moments":
                terms = _by_degree(f, g, correlation, centred, ctx, budget)
            else:
                terms = _by_power(f, g, correlation, centred, kept, ctx, budget)
            runs.append([total._mpf_ for total in accumulate(terms)])
            lead = balls.size(correlation._mpf_) if centred else 0
            floor = lead + _norm(f, centred) + _norm(g, centred) + _SECOND_RUN_BITS - ctx.prec
    rough, sums = runs
    limit = sums[-1]
    error = max(balls.size(libmp.mpf_sub(limit, rough[-1], 20)), floor)
    gaps = [balls.size(libmp.mpf_sub(limit, total, 20)) for total in sums]
    if order is None:
        order = max((k + 1 for k, gap in enumerate(gaps) if gap > error), default=0)
    sums = (sums + [limit] * order)[: order + 1]
    return Outcome((sums[-1], max(error, gaps[min(order, len(gaps) - 1)]) + 1), method, sums, error)


def _ratio(
    method: str, factors: tuple[Factor, Factor], expansions: list[PowerSeries], rho: float
) -> float:
    """The factor by which terms shrink for each two degrees, far along the series."""
    rates = [expansion.growth.rates for expansion in expansions]
    ratios = [2 * max(map(abs, own)) for own in rates]
    for factor, ratio in zip(factors, ratios):
        if ratio >= 1 - 1e-12:
            limit = float(factor.normal.var) / ratio
            raise diverges(factor, f"it needs a variance below {limit:.6g}")
    if method == "moments":
        # The singularities of E f(tX) g(tY) are the roots of a determinant in t^2.
        for a, b in ((a, b) for a in rates[0] for b in rates[1]):
            root = complex_sqrt((a - b) ** 2 + 4 * a * b * rho**2)
            ratios += [abs(a + b + root), abs(a + b - root)]
        if max(ratios) >= 1 - 1e-12:
            raise diverges(factors[0], "the double series needs a smaller variance or correlation")
    return max(ratios)


def _steps(hump: float, ratio: float, bits: int) -> int:
    """An m by which hump^m / m! and ratio^m have both fallen below 2**-bits."""
    nats = fixed.nats(bits)
    tries = count(ceil(hump) + 1, 1 + int(hump / 20))
    m = next(m for m in tries if m * log(hump) - lgamma(m + 1) < -nats) if hump else 0
    return ceil(m / (1 - ratio) + (nats / -log(ratio) if ratio else 0)) + 1


def _lengths(
    method: str, growths: list[Growth], rho: float, ratio: float, bits: int
) -> tuple[int, int]:
    """The last order of the series, and the last Taylor coefficient that it needs."""
    (a, b), degrees = (growth.slope for growth in growths), [growth.degree for growth in growths]
    if method == "moments":
        degree = 2 * _steps((a * a + b * b) / 2 + rho * a * b, ratio, bits) + sum(degrees)
        return degree, degree
    kept = _steps(rho * a * b, ratio and max(ratio * rho, 0.01), bits) + max(degrees)
    inner = 2 * _steps(max(a, b) ** 2 / 2, ratio, bits) + max(degrees)
    # Under a Gaussian factor the sum for F_k peaks the later, the larger k is.
    return kept, ceil(kept * (1 + ratio) / (1 - ratio)) + inner


def _work(kept: int, degree: int, prec: int) -> float:
    if kept == degree:
        return degree**2 * cost(prec + degree) / 3
    return kept * (degree - kept) * (1 + (prec + degree) / 3000) / 4


def _norm(series: Series, centred: bool) -> float:
    """log2 of the largest term under the Gaussian."""
    sizes = (balls.size(c._mpf_) + lgamma(n + 1) / log(4) for n, c in enumerate(series))
    return max(islice(sizes, centred, None)) + 1


def _by_degree(
    f: Series, g: Series, rho: Any, centred: bool, ctx: Any, budget: Budget
) -> list[Any]:
    """Isserlis' theorem, as a recurrence from the moments of one total degree to the next."""
    degree = len(f) - 1
    bits = ctx.prec + degree + 2 * int(max(0, -balls.size(rho._mpf_)) if rho else 0)
    r = fixed.to_fixed(rho._mpf_, bits)
    # E X^p Y^(n - p) for each p, over (n - 1)!!: at this correlation, and at none.
    joint = apart = [MPZ(1) << bits]
    terms, scale = [], ctx.one
    for n in range(0, degree + 1, 2):
        if n:
            joint, apart = (
                _next_moments(row, weight, bits) for row, weight in ((joint, r), (apart, 0))
            )
            scale *= n - 1
        budget.spend(n * cost(bits))
        pairs = [libmp.mpf_mul(a._mpf_, b._mpf_) for a, b in zip(f, g[n::-1])]
        shift = bits - int(max([-(2**40), *map(balls.size, pairs[centred : n + 1 - centred])]))
        moments = [u - v for u, v in zip(joint, apart)] if centred else joint
        total = sum(fixed.to_fixed(p, shift) * m for p, m in zip(pairs, moments) if m and p[1])
        terms += [
            scale * ctx.make_mpf(libmp.from_man_exp(total, -shift - bits, ctx.prec)),
            ctx.zero,
        ]
    return terms


def _next_moments(row: list[Any], rho: Any, bits: int) -> list[Any]:
    n, padded = len(row) + 1, [0, *row, 0]
    steps = ((p - 1) * padded[p - 1] + ((n - p) * rho * padded[p] >> bits) for p in range(1, n + 1))
    return [row[0], *(step // (n - 1) for step in steps)]


def _by_power(
    f: Series, g: Series, rho: Any, centred: bool, kept: int, ctx: Any, budget: Budget
) -> list[Any]:
    first = _smoothed_derivatives(f, centred, kept, ctx, budget)
    second = first if g == f else _smoothed_derivatives(g, centred, kept, ctx, budget)
    weights = accumulate(range(1, kept + 1), lambda w, k: w * rho / k, initial=ctx.one)
    terms = [a * b * weight for a, b, weight in zip(first, second, weights)]
    return [ctx.zero, *terms[1:]] if centred else terms


def _smoothed_derivatives(
    f: Series, centred: bool, kept: int, ctx: Any, budget: Budget
) -> list[Any]:
    """F_k = sum over u of f^(k + 2u) / (2^u u!), by Horner's rule for every k at once."""
    fraction = ctx.prec + 8 - int(max(_norm(f, centred), -(2**40)))
    factorials = accumulate(range(1, len(f)), mul, initial=ctx.one)
    series = [ctx.zero if centred else f[0], *f[1:]]
    derivatives = [fixed.to_fixed((c * n)._mpf_, fraction) for c, n in zip(series, factorials)]
    totals = [0] * (kept + 1)
    for u in range((len(f) - 1 - kept) // 2, -1, -1):
        budget.spend(_work(kept, kept + 1, ctx.prec + len(f)))
        totals = [d + t // (2 * u + 2) for d, t in zip(derivatives[2 * u :], totals)]
    return [ctx.make_mpf(libmp.from_man_exp(total, -fraction, ctx.prec)) for total in totals]
