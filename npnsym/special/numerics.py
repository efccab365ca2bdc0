"""The bivariate normal distribution function in mpmath, at real or complex limits."""

from itertools import count
from math import ceil, sqrt
from typing import Any

from npnsym.errors import PrecisionError

Number = Any  # an mpf or mpc of the context that comes with it

_MOST_LOST_BITS = 200
_MOST_WORK = 3e8  # terms times bits


def cdf(ctx: Any, z: Number) -> Number:
    """Phi(z), by erfc so that the lower tail keeps its digits."""
    with ctx.extraprec(2 * max(0, ctx.mag(z)) + 4 if z else 0):
        return ctx.erfc(-z / ctx.sqrt(2)) / 2


def bivariate(ctx: Any, h: Number, k: Number, r: Number) -> tuple[Number, Number]:
    """Phi2(h, k; r) and a bound on its error, which is near the last place of the value."""
    value, scale = _reduced(ctx, h, k, r)
    if abs(r) < 1 and ctx.mag(scale) > ctx.mag(value) + 12:
        a, b, start, level = _exponent(ctx, h, k, r)
        peak = _peak(ctx, a, b, start) if a.real >= 0 else start
        size = ctx.exp(-(level + a * ctx.exp(2 * peak) + b * ctx.exp(-2 * peak)).real)
        lost = ctx.mag(scale) - ctx.mag(max(size, abs(_at_minus_one(ctx, h, k)[0]))) + 30
        if lost > _MOST_LOST_BITS and a.real >= 0 and b.real >= 0:
            return _from_minus_one(ctx, h, k, r)
        with ctx.extraprec(min(max(lost, 0), 10 * _MOST_LOST_BITS)):
            value, scale = _reduced(ctx, h, k, r)
            return value, scale * ctx.eps
    return value, scale * ctx.eps


def _reduced(ctx: Any, h: Number, k: Number, r: Number) -> tuple[Number, Number]:
    """The value, and the size of what was added up to reach it."""
    if r == 1:
        value = cdf(ctx, min(h, k, key=ctx.re))
        return value, abs(value)
    if r == -1:
        return _at_minus_one(ctx, h, k)
    if abs(r) <= 0.5:
        return _tetrachoric(ctx, h, k, r)
    if r < 0:
        h, k = sorted((h, k), key=ctx.re)
        whole, (rest, scale) = cdf(ctx, h), _reduced(ctx, h, -k, -r)
        return whole - rest, abs(whole) + scale
    # Cut the quadrant along X - Y = h - k: each half is a quadrant at a weak correlation.
    weak = ctx.sqrt((1 - r) / 2)
    w = (h - k) / (2 * weak)
    (a, a_scale), (b, b_scale) = _tetrachoric(ctx, w, k, -weak), _tetrachoric(ctx, -w, h, -weak)
    return a + b, a_scale + b_scale


def _at_minus_one(ctx: Any, h: Number, k: Number) -> tuple[Number, Number]:
    if (h + k).real <= 0:
        return ctx.zero, ctx.zero
    h, k = sorted((h, k), key=ctx.re)
    upper, lower = cdf(ctx, h), cdf(ctx, -k)
    return upper - lower, abs(upper) + abs(lower)


def _tetrachoric(ctx: Any, h: Number, k: Number, r: Number) -> tuple[Number, Number]:
    """Phi(h) Phi(k) + phi(h) phi(k) sum of He_n(h) He_n(k) r^(n+1) / (n+1)!, for |r| <= 1/2."""
    product = cdf(ctx, h) * cdf(ctx, k)
    if not r:
        return product, abs(product)
    lean = float(abs(h.imag) + abs(k.imag))
    # Cramer's bound on the Hermite functions, widened for complex limits.
    bound = abs(r) * ctx.exp((3 * (h.imag**2 + k.imag**2) - h.real**2 - k.real**2) / 4)
    scale = max(abs(product), bound)
    fall, needed = float(-ctx.log(abs(r))), 0.7 * (ctx.prec + ctx.mag(bound) - ctx.mag(scale) + 4)
    # The least n with n fall - lean sqrt(2n) > needed.
    terms = ceil(((lean + sqrt(lean**2 + 2 * fall * max(needed, 0))) / fall) ** 2 / 2)
    if terms * ctx.prec > _MOST_WORK:
        raise PrecisionError(
            f"BivariateNormalCDF is out of reach at {ctx.nstr(h, 3)}, {ctx.nstr(k, 3)}. "
            "Use a smaller variance or frequency."
        )
    with ctx.extraprec(2 * max(0, ctx.mag(abs(h) + abs(k) + 1)) + 12):
        weight = r * ctx.exp(-(h * h + k * k) / 2) / (2 * ctx.pi)
        a, a_below, b, b_below, series = ctx.one, ctx.zero, ctx.one, ctx.zero, []
        for n in range(terms):
            series.append(a * b * weight)
            a, a_below, b, b_below = h * a - n * a_below, a, k * b - n * b_below, b
            weight = weight * r / (n + 2)
        if lean:
            scale = max(scale, ctx.fsum(series, absolute=True))
        return product + ctx.fsum(series), 8 * scale


def _exponent(ctx: Any, h: Number, k: Number, r: Number) -> tuple[Number, ...]:
    """At correlation -tanh(t), the density is exp(-level - a e^(2t) - b e^(-2t)) cosh(t) / 2pi."""
    return (h + k) ** 2 / 8, (h - k) ** 2 / 8, -ctx.atanh(r), (h * h + k * k) / 4


def _peak(ctx: Any, a: Number, b: Number, start: Number) -> Number:
    """Near the t, past `start`, at which the integrand is largest."""
    return max(start, ctx.log((abs(b.real) + 0.25) / (a.real + 0.25)) / 4)


def _from_minus_one(ctx: Any, h: Number, k: Number, r: Number) -> tuple[Number, Number]:
    """Plackett's integral over the correlation. For real limits nothing in it cancels."""
    tolerance, depth = ctx.eps, 0.7 * ctx.prec + 10
    with ctx.extraprec(max(0, ctx.mag((abs(h) + abs(k)) ** 2 / (1 - abs(r)))) + 10):
        a, b, start, level = _exponent(ctx, h, k, r)
        peak = _peak(ctx, a, b, start)

        def exponent(t: Number) -> Number:
            grown = ctx.exp(2 * t)
            return -a * grown - b / grown - ctx.log(ctx.cosh(t))

        top = exponent(peak).real
        rising, falling = a.real * ctx.exp(2 * peak), b.real * ctx.exp(-2 * peak)
        width = 1 / (1 + 2 * abs(rising - falling) + 2 * ctx.sqrt(rising + falling))
        points = [ctx.zero]
        for side in (1, -1):
            for power in count(1):
                points.append(max(side * 4**power, (start - peak) / width))
                t = peak + width * points[-1]
                if points[-1] != side * 4**power or exponent(t).real < top - depth:
                    break
        area, error = ctx.quad(
            lambda u: ctx.exp(exponent(peak + width * u) - top), sorted(set(points)), error=True
        )
        unit = width * ctx.exp(top - level) / (2 * ctx.pi)
        base, scale = _at_minus_one(ctx, h, k)
        return base + unit * area, abs(unit) * (error + 8 * tolerance) + scale * tolerance
