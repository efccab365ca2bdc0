"""Functions of the table as balls and on complex boxes, where Arb's own method will not do.

A result on a box is finite only if the function is analytic there.
"""

from collections.abc import Callable
from math import prod
from typing import Any

from flint import acb, arb

NOT_ANALYTIC = acb(arb.nan())


def _disc(radius: arb) -> acb:
    return acb(arb(0, radius.abs_upper()), arb(0, radius.abs_upper()))


def _mills(z: acb) -> acb:
    """erfc(z) exp(z^2), where Re z > 0. One integration by parts bounds the remainder."""
    return (1 + _disc(1 / (2 * z.real.lower() ** 2))) * reciprocal(z) / arb.const_sqrt_pi()


def reciprocal(z: acb) -> acb:
    """On a wide box, the distance from 0 gives a better bound than Arb's division does."""
    inverse, largest = 1 / z, 1 / z.abs_lower()
    return inverse if inverse.rad() < largest else _disc(largest)


def erfc(u: Any) -> Any:
    """Far out, Arb's own bound on the slope is too large by many orders of magnitude."""
    if not u.real > 1000:
        return u.erfc()
    error = 2 * u.rad() * abs((-u * u).exp())
    return u.mid().erfc() + (_disc(error) if isinstance(u, acb) else _disc(error).real)


def erfc_box(z: acb) -> acb:
    if z.real < -3:
        return 2 - erfc_box(-z)
    return (-z * z).exp() * _mills(z) if z.real > 3 else z.erfc()


def erfcx(u: arb) -> arb:
    if u > 3:
        return acb(u * u).hypgeom_u(0.5, 0.5).real / arb.const_sqrt_pi()
    return (u * u).exp() * u.erfc()


def erfcx_fall(u: arb) -> arb:
    if u > 3:
        return acb(u * u).hypgeom_u(1, 0.5).real / arb.const_sqrt_pi()
    return 2 / arb.const_sqrt_pi() - 2 * u * erfcx(u)


def erfcx_fall_in_floats(lib: Any, u: Any) -> Any:
    """Where the difference would cancel, by Laplace's continued fraction."""
    far, tail = lib.maximum(u, 1.5), 0.0
    for n in range(120, 0, -1):
        tail = n / 2 / (far + tail)
    return lib.where(
        u > 1.5, 2 * tail * lib.erfcx(far), 2 / lib.sqrt(lib.pi) - 2 * u * lib.erfcx(u)
    )


def erfcx_fall_box(z: acb) -> acb:
    """It is a Laplace transform of a positive function."""
    if z.imag.is_zero():  # where it falls
        return acb(erfcx_fall(z.real.lower()).union(erfcx_fall(z.real.upper())))
    return _disc(erfcx_fall(z.real.lower()))


def erfcx_box(z: acb) -> acb:
    return _mills(z) if z.real > 1.5 else (z * z).exp() * erfc_box(z)


def erf_box(z: acb) -> acb:
    return 1 - erfc_box(z) if abs(z.real) > 3 else z.erf()


def log_phi(u: arb) -> arb:
    w = u / arb(2).sqrt()
    return (-erfc(w) / 2).log1p() if u > 0 else (erfc(-w) / 2).log()


def log_phi_box(z: acb) -> acb:
    w = -z / arb(2).sqrt()
    if w.real > 2:
        scaled = (1 + _disc(1 / (2 * w.real.lower() ** 2))).log(analytic=True)
        return scaled - w * w - (2 * arb.const_sqrt_pi() * w).log(analytic=True)
    return _log1p_box(-erfc_box(-w) / 2)


def _log1p_box(z: acb) -> acb:
    return z.log1p() if z.real > -1 or not z.imag.contains(0) else NOT_ANALYTIC


def softplus_box(z: acb) -> acb:
    """The singularities are the odd multiples of i pi."""
    value = z + _log1p_box((-z).exp()) if z.real > 0 else _log1p_box(z.exp())
    height = z.imag.abs_upper()
    if value.is_finite() or not height < arb.pi():
        return value
    least = height.max(arb.pi() / 2).sin().log()
    return acb(least.union(z.real.upper().max(0) + 1), arb(0, height))


def between_imaginary_cuts(method: Callable[[acb], acb]) -> Callable[[acb], acb]:
    """For an odd function with cuts along the imaginary axis, beyond i and -i."""

    def box(z: acb) -> acb:
        if z.real > 0:
            return -method(-z)  # Arb is tighter on that side
        return method(z) if z.real < 0 or z.imag.abs_upper() < 1 else NOT_ANALYTIC

    return box


def erfinv_box(z: acb) -> acb:
    """Interval Newton: a box that its own step maps into itself holds the one inverse."""
    centre = z.real.mid().erfinv().mid()
    gap = (z - centre.erf()) * arb.const_sqrt_pi() / 2
    guess = _disc(3 * gap.abs_upper() * (centre * centre).exp())
    growth = ((centre + guess) ** 2).exp()
    step = gap * growth
    return centre + step if growth.real > 0 and guess.contains_interior(step) else NOT_ANALYTIC


def ei_box(z: acb) -> acb:
    return z.ei() if z.real > 0 else -(-z).expint(1) if z.real < 0 else NOT_ANALYTIC


def bessel_box(method: Callable[[acb, acb], acb]) -> Callable[[acb, acb], acb]:
    """At a whole order it is entire."""
    return lambda z, n: method(z, n) if n.real.is_integer() or z.real > 0 else NOT_ANALYTIC


def airy(k: int) -> Callable[[Any], Any]:
    return lambda u: u.airy()[k]


def real_part(method: Callable[..., acb]) -> Callable[..., Any]:
    """For what Arb has only at complex arguments."""
    return lambda u, *rest: method(u, *rest) if isinstance(u, acb) else method(acb(u), *rest).real


def bessel_i_ball(u: arb, n: arb) -> arb:
    """Arb's own takes up to seconds on a wide ball."""
    power = (
        prod([u / 2] * int(n.fmpz()), start=arb(1)) if n.is_integer() and n >= 0 else (u / 2) ** n
    )
    return power * (u * u / 4).hypgeom_0f1(n + 1, regularized=True)


def whole_bessel_i_box(z: acb, n: acb) -> acb:
    """At a whole order, neither it nor its slope is larger than I_0(Re z)."""
    largest = z.real.abs_upper().bessel_i(0)
    return z.mid().bessel_i(n) + _disc(z.rad() * largest) if z.rad() < 1 else _disc(largest)
