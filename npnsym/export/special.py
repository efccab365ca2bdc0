"""The normal distribution functions, for any array library, with no branch on a value."""

from collections.abc import Sequence
from functools import reduce
from math import pi, sqrt
from typing import Any

from numpy.polynomial import legendre

_FAR = 2.5  # the distance of a wedge's corner from which it is integrated outward
_NATS, _NEVER = 38, 1e8
_NUDGE = -1e-18  # takes a limit off 0, to the side on which its formula is used


def _rule(count: int) -> tuple[Any, Any]:
    nodes, weights = legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


_OWEN, _OUTWARD = _rule(14), _rule(32)


def quotient(xp: Any, above: Any, below: Any) -> Any:
    """0/0 is 0, as for a threshold on the diagonal."""
    return xp.where(above == 0, 0 * above, above / below)


def cdf(xp: Any, z: Any) -> Any:
    return xp.erfc(-z / sqrt(2)) / 2


def bivariate(xp: Any, h: Any, k: Any, r: Any, sine: Any) -> tuple[Any, Any]:
    """m and l with the value m exp(l). `sine` is sqrt(1 - r^2).

    It is made of Owen's two wedges, each of which keeps its digits in a tail.
    """
    h, k = (xp.where(limit == 0, _NUDGE, limit).clip(-_NEVER, _NEVER) for limit in (h, k))
    side = xp.where(r < 0, -1 + 0 * r, 1 + 0 * r)
    slack = side * sine * sine / (1 + abs(r))  # side - r
    parts = [(1 + 0 * h, xp.where((h > 0) & (k > 0), 0 * h, -(_NEVER**2) * 4))]
    for p, q in ((h, k), (k, h)):
        y = quotient(xp, side * p - q - slack * p, sine)
        wedge, logarithm = _wedge(xp, abs(p), abs(y).clip(max=_NEVER))
        tail = xp.log_ndtr(-abs(p))
        rest = 1 - wedge * xp.exp(logarithm - tail)
        parts += [(-xp.sign(p) * xp.where(y < 0, rest, wedge), xp.where(y < 0, tail, logarithm))]
    return added(xp, parts)


def added(xp: Any, parts: Sequence[tuple[Any, Any]]) -> tuple[Any, Any]:
    """Of numbers m exp(l), each given as m and an array l."""
    top = reduce(xp.maximum, (logarithm for _, logarithm in parts)).clip(min=-1e30)
    return sum(mantissa * xp.exp(logarithm - top) for mantissa, logarithm in parts), top


def _wedge(xp: Any, h: Any, y: Any) -> tuple[Any, Any]:
    """P(X > h, Y > X y/h) for independent standard normals, where h > 0 and y >= 0. As m and l."""
    nodes, weights = (xp.like(own, h) for own in _OUTWARD)
    length = 2 * _NATS / (xp.sqrt(y * y + 2 * _NATS) + y)
    t, across, along = length[..., None] * nodes, h[..., None], y[..., None]
    terms = xp.exp(-t * (along + t / 2)) * across / (across**2 + (along + t) ** 2)
    outward = length * (terms * weights).sum(-1) / (2 * pi)
    is_flat, square = y <= h, h * h + y * y
    owen = _owen(xp, xp.where(is_flat, h, y), xp.where(is_flat, y / h, h / y))
    first, second = cdf(xp, -h), cdf(xp, -y)
    near = xp.where(is_flat, first / 2 - owen, owen - second * (0.5 - first))
    return xp.where(square > _FAR**2, outward, near), xp.where(square > _FAR**2, -square / 2, 0 * h)


def _owen(xp: Any, h: Any, a: Any) -> Any:
    """Owen's T, for a from 0 to 1."""
    nodes, weights = (xp.like(own, h) for own in _OWEN)
    spread = 1 + (a[..., None] * nodes) ** 2
    return a * (xp.exp(-(h[..., None] ** 2) * spread / 2) / spread * weights).sum(-1) / (2 * pi)
