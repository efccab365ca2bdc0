"""The paper's two series, both from f's derivatives at the mean.

"moments" is the double series in Gaussian moments, summed by total degree. "taylor" is the series
in the covariance, with each F_k summed from the derivatives.
"""

from cmath import sqrt as complex_sqrt
from itertools import accumulate, count
from math import ceil, lgamma, log, log2
from typing import Any

import sympy as sp
from mpmath import libmp
from mpmath.libmp import MPZ

from npnsym.arithmetic import balls
from npnsym.arithmetic.context import working
from npnsym.arithmetic.program import constant
from npnsym.precise import fixed
from npnsym.precise.budget import Budget, cost
from npnsym.precise.factor import Factor
from npnsym.precise.outcome import Outcome
from npnsym.precise.power_series import PowerSeries, Series, diverges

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
    """The error is the change from a shorter run at a lower precision, and the tail if cut short."""
    expansions = [PowerSeries(factor, budget) for factor in factors]
    ratio = _ratio(method, factors, expansions, libmp.to_float(constant(rho, 53)[0]))
    slopes = [expansion.growth.slope for expansion in expansions]
    # Terms rise to about exp(slope^2 / 2) before they fall, and the sum cancels by as much.
    hump = (sum(slopes) if method == "moments" else 1.5 * max(slopes)) ** 2 / 2
    budget.require(hump**2)
    degrees = [expansion.growth.degree for expansion in expansions]
    runs = []
    for extra in (0, _SECOND_RUN_BITS):
        degree = _degree(hump, ratio, bits + extra) + (sum if method == "moments" else max)(degrees)
        degree = (
            max(degree + extra // 4, order or 0) if method == "moments" else degree + extra // 4
        )
        with working(bits + extra + ceil(2 * hump)) as ctx:
            work = degree**2 * cost(ctx.prec + degree * (method == "moments")) / 16
            budget.require(work * (1 if extra else 2))
            f, g = (expansion.coefficients(degree, ctx) for expansion in expansions)
            correlation = ctx.make_mpf(constant(rho, ctx.prec)[0])
            if method == "moments":
                terms = _by_degree(f, g, correlation, centred, ctx, budget)
            else:
                kept = ceil(degree * (1 - ratio) / (2 if ratio else 1))
                terms = _by_power(f, g, correlation, centred, kept, ctx, budget)
            runs.append([total._mpf_ for total in accumulate(terms)])
            lead = abs(correlation) if centred else 1
            floor = (
                balls.size((lead * _norm(f, centred, ctx) * _norm(g, centred, ctx))._mpf_) - bits
            )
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


def _degree(hump: float, ratio: float, bits: int) -> int:
    """Where hump^m / m! and ratio^m have both fallen below 2**-bits; the degree is 2m."""
    nats = fixed.nats(bits) + hump
    steps = count(ceil(hump) + 1, 1 + int(hump / 20))
    m = next(m for m in steps if m * log(hump) - lgamma(m + 1) < -nats) if hump else 0
    return 2 * ceil((m + (nats / -log(ratio) if ratio else 0)) / (1 - ratio)) + 2


def _norm(series: Series, centred: bool, ctx: Any) -> Any:
    """The size of the largest term under the Gaussian."""
    sizes = [
        balls.size(c._mpf_) + lgamma(n + 1) / log(4)
        for n, c in enumerate(series)
        if n or not centred
    ]
    top = max(sizes)
    return ctx.ldexp(1, int(top)) if top > balls.EXACT else ctx.zero


def _integers(series: Series, centred: bool, extra: int, ctx: Any) -> tuple[list[Any], int]:
    fraction = ctx.prec + extra - int(max(balls.size(_norm(series, centred, ctx)._mpf_), -(2**40)))
    head = [ctx.zero if centred else series[0]]
    return [fixed.to_fixed(c._mpf_, fraction) for c in head + series[1:]], fraction


def _by_degree(
    f: Series, g: Series, rho: Any, centred: bool, ctx: Any, budget: Budget
) -> list[Any]:
    """Isserlis' theorem, as a recurrence from the moments of one total degree to the next."""
    degree = len(f) - 1
    extra = ceil(lgamma(degree + 1) / log(4)) + degree
    (a, a_bits), (b, b_bits) = (_integers(s, centred, extra, ctx) for s in (f, g))
    bits = ctx.prec + 2 * int(max(0, -balls.size(rho._mpf_)) if rho else 0)
    r = fixed.to_fixed(rho._mpf_, bits)
    single = [MPZ(1), 0]  # E Z^n
    row = [MPZ(1) << bits]  # E X^p Y^(n - p), for each p
    terms = []
    for n in range(0, degree + 1, 2):
        if n:
            single += [(n - 1) * single[n - 2], 0]
            padded = [0, *row, 0]
            steps = (
                (p - 1) * padded[p - 1] + ((n - p) * r * padded[p] >> bits) for p in range(1, n + 1)
            )
            row = [single[n] << bits, *steps]
        budget.spend(n * cost(ctx.prec + degree) / 4)
        total = sum(
            a[p] * b[n - p] * (row[p] - (single[p] * single[n - p] << bits if centred else 0))
            for p in range(n + 1)
            if a[p] and b[n - p]
        )
        terms += [
            ctx.make_mpf(libmp.from_man_exp(total, -a_bits - b_bits - bits, ctx.prec)),
            ctx.zero,
        ]
    return terms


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
    coefficients, fraction = _integers(f, centred, ceil(len(f) * log2(len(f))), ctx)
    factorials = accumulate(range(1, len(f)), lambda p, n: p * n, initial=MPZ(1))
    drop = ceil(len(f) * log2(len(f)))
    derivatives = [c * factorial >> drop for c, factorial in zip(coefficients, factorials)]
    totals: list[Any] = []
    for u in range((len(f) - 1) // 2, -1, -1):
        row = derivatives[2 * u : 2 * u + kept + 1]
        budget.spend(len(row) * cost(ctx.prec) / 8)
        totals = [d + t // (2 * u + 2) for d, t in zip(row, totals)] + row[len(totals) :]
    return [ctx.make_mpf(libmp.from_man_exp(total, drop - fraction, ctx.prec)) for total in totals]
