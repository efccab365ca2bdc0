"""The normal distribution functions, for any array library, with no branch on a value."""

from math import pi, sqrt
from typing import Any

from numpy.polynomial import legendre

_FAR = 2.5  # the distance of a wedge's corner from which it is integrated outward
_NATS = 38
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


def bivariate(xp: Any, h: Any, k: Any, r: Any, sine: Any) -> Any:
    """By Owen's two wedges, each of which keeps its digits in a tail. `sine` is sqrt(1 - r^2)."""
    h, k = (xp.where(limit == 0, _NUDGE, limit) for limit in (h, k))
    side = xp.where(r < 0, -1 + 0 * r, 1 + 0 * r)
    slack = side * sine * sine / (1 + abs(r))  # side - r
    total = xp.where((h > 0) & (k > 0), 1 + 0 * h, 0 * h)
    for p, q in ((h, k), (k, h)):
        y = quotient(xp, side * p - q - slack * p, sine)
        wedge = _wedge(xp, abs(p), abs(y).clip(max=100))
        total = total - xp.sign(p) * xp.where(y < 0, cdf(xp, -abs(p)) - wedge, wedge)
    return total


def _wedge(xp: Any, h: Any, y: Any) -> Any:
    """P(X > h, Y > X y/h) for independent standard normals, where h > 0 and y >= 0."""
    nodes, weights = (xp.like(own, h) for own in _OUTWARD)
    length = xp.sqrt(y * y + 2 * _NATS) - y
    t, across, along = length[..., None] * nodes, h[..., None], y[..., None]
    terms = xp.exp(-t * (along + t / 2)) * across / (across**2 + (along + t) ** 2)
    outward = xp.exp(-(h * h + y * y) / 2) * length * (terms * weights).sum(-1) / (2 * pi)
    is_flat = y <= h
    owen = _owen(xp, xp.where(is_flat, h, y), xp.where(is_flat, y / h, h / y))
    first, second = cdf(xp, -h), cdf(xp, -y)
    near = xp.where(is_flat, first / 2 - owen, owen - second * (0.5 - first))
    return xp.where(h * h + y * y > _FAR**2, outward, near)


def _owen(xp: Any, h: Any, a: Any) -> Any:
    """Owen's T, for a from 0 to 1."""
    nodes, weights = (xp.like(own, h) for own in _OWEN)
    spread = 1 + (a[..., None] * nodes) ** 2
    return a * (xp.exp(-(h[..., None] ** 2) * spread / 2) / spread * weights).sum(-1) / (2 * pi)
