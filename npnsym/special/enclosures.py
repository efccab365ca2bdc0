"""The normal distribution functions as balls, at real or complex limits."""

from collections.abc import Callable

from flint import acb, arb, ctx

from npnsym.analysis.balls import whole_power
from npnsym.analysis.precision import ONE, ZERO, Undefined, power_of_two, within
from npnsym.elementary.enclosures import NOT_ANALYTIC, erfc


def cdf(z: acb) -> acb:
    """Phi(z), by erfc so that each tail keeps its digits."""
    return 1 - cdf(-z) if z.real > 0 else erfc(-z / arb(2).sqrt()) / 2


def deviation(variance: arb) -> arb:
    if variance < 0:
        raise Undefined
    return variance.sqrt()


def bivariate(h: acb, k: acb, r: arb) -> acb:
    """Phi2(h, k; r), by Plackett's integral of the density over the correlation."""
    if abs(r) > 1:
        raise Undefined
    is_real = h.imag.is_zero() and k.imag.is_zero()
    if not abs(r) < 1:
        if not (r > 0 or r < 0) or not (is_real or r.is_exact()):
            return NOT_ANALYTIC
        # In the angle acos(r), the density is at most 1/(2 pi).
        return _at_end(h, k, r > 0) + within(r.abs_lower().min(ONE).acos())
    if h.is_zero() and k.is_zero():
        return acb((-r).acos() / (2 * arb.pi()))
    if is_real and r < 0 and (h + k).real.contains(0) and not (h + k).is_zero():
        # Near r = -1 the integrand magnifies the rounding in h + k, so that is taken out.
        both = h.real.union(-k.real)
        slack = 4 * both.rad() * (-(both.abs_lower() ** 2) / 2).exp()
        return bivariate(acb(both.mid()), acb(-both.mid()), r) + within(slack)
    density = _Density(h, k)
    if r < 0 and (is_real or ((h + k) ** 2).real > ((h + k) ** 2).imag.abs_upper()):
        return _at_end(h, k, False) + density.integral_up_to(r.atanh())  # nothing in this cancels
    return cdf(h) * cdf(k) + density.integral(ZERO, r.atanh())


def integral(f: Callable[[acb, bool], acb], start: arb, end: arb, share: arb, error: arb) -> acb:
    """By Arb, to within that `share` of itself or that absolute `error`."""
    try:
        return acb.integral(f, start, end, rel_tol=share, abs_tol=error, use_heap=True)
    except SystemError as failure:  # how python-flint reports Ctrl-C in a callback
        cause: BaseException = failure
        while cause.__cause__:
            cause = cause.__cause__
        raise cause from None


def _at_end(h: acb, k: acb, positive: bool) -> acb:
    """At a correlation of 1 or -1."""
    if positive:
        gap, first, second = (h - k).real, cdf(k), cdf(h)
    else:
        low, high = (h, k) if h.real < k.real else (k, h)
        gap, first, second = (h + k).real, cdf(low) - cdf(-high), acb(0)
    return first if gap > 0 else second if gap <= 0 else first.union(second)


class _Density:
    """At the correlation tanh(t), it is scale exp(-(p e^-t - q e^t)^2) / cosh(t) in t."""

    def __init__(self, h: acb, k: acb) -> None:
        self._p, self._q = ((-u if u.real < 0 else u) / arb(8).sqrt() for u in (h + k, h - k))
        self._scale = (-(h * h + k * k) / 4 - 2 * self._p * self._q).exp() / (2 * arb.pi())

    def _gap(self, t: acb) -> acb:
        return self._p * (-t).exp() - self._q * t.exp()

    def _at(self, t: acb, level: arb = ZERO) -> acb:
        gap = self._gap(t)
        return (level - gap * gap).exp() * t.sech()

    def _peak(self, start: arb, end: arb) -> arb:
        """Near where it is largest."""
        p, q = (u.abs_upper() + 0.25 for u in (self._p, self._q))
        return ((p / q).log() / 2).max(start.min(end)).min(start.max(end)).mid()

    def integral(self, start: arb, end: arb) -> acb:
        peak = self._peak(start, end)
        steepness = 1 + self._p.abs_upper() * (-peak).exp() + self._q.abs_upper() * peak.exp()
        # Arb bounds an exponential to 30 bits of its argument, so the peak's is taken out.
        level = whole_power(self._gap(acb(peak)), 2).real.mid() if steepness > 1000 else ZERO
        # A large exponent magnifies rounding, and Arb would search in vain for the lost digits.
        share = (power_of_two(-ctx.prec) * steepness**2 * 16).upper()
        height = self._at(acb(peak), level).abs_upper()
        tolerance = (height * abs(end - start).min(steepness**-2) * share).upper()
        value = integral(lambda t, _: self._at(t, level), start, end, share, tolerance)
        return self._scale * (-level).exp() * value

    def integral_up_to(self, end: arb) -> acb:
        """From a correlation of -1, where p^2 has no negative real part."""
        p, q = self._p, self._q
        start = self._peak(end - 1000, end)

        def rest(t: arb) -> arb:
            far = q.abs_upper() * t.exp()
            least = (p * p).real.max(0) * (-2 * t).exp() - 2 * abs(p * q) - far * far
            return (2 * (t - least).exp()).upper()

        tolerance = self._at(acb(start)).abs_lower() * power_of_two(-ctx.prec - 40)
        for _ in range(ctx.prec):
            start = (start - 1).mid()
            if rest(start) < tolerance:
                break
        left_out = within(rest(start))
        return self.integral(start, end) + self._scale * acb(left_out, left_out)
