"""The variable in which a Gauss rule runs over a stretch: z itself, or a logarithm.

Beside a branch point, f is a power or a logarithm of the distance from it. In the logarithm of that
distance it is smooth, so that a few panels do the work of one for each halving.
"""

from functools import lru_cache
from typing import NamedTuple, Self

import sympy as sp
from flint import acb, arb

from npnsym.analysis.balls import ball, balls
from npnsym.analysis.boxes import bound_in_logarithm
from npnsym.analysis.precision import ZERO, power_of_two, precision, size
from npnsym.analysis.singularities import exact_points
from npnsym.analysis.spelling import operations, seen_from, spelt_out
from npnsym.analysis.stretches import GUARD, Stretch
from npnsym.precise.integrand import Integrand
from npnsym.precise.work import cost

_NEAR = 1 / 8  # of a stretch's width: a branch point any further off does no harm


class Panel(NamedTuple):
    """A Gauss rule: its nodes in z, its weights, and the integrand in the chart's own variable."""

    nodes: list[arb]
    weights: list[arb]
    values: list[arb]


@lru_cache(maxsize=128)
def _legendre(n: int, bits: int) -> tuple[list[arb], list[arb]]:
    with precision(bits):
        half = [arb.legendre_p_root(n, k, weight=True) for k in range(n // 2)]
        return [side * t for t, _ in half for side in (1, -1)], [w for _, w in half for _ in "+-"]


class Straight:
    """`half` is the stretch's half width in the chart's variable."""

    def __init__(self, integrand: Integrand, stretch: Stretch, sharpness: arb) -> None:
        self.integrand, self.stretch, self.sharpness = integrand, stretch, sharpness
        self.half = (stretch.width / integrand.deviation / 2).upper()

    def largest(self, margin: arb, height: arb) -> arb:
        """Of the integrand times a kernel, on a box that much wider than the stretch."""
        kernel = (self.sharpness * height * height).exp()
        return self.integrand.largest(self.stretch, margin, height) * kernel

    def _rule(self, degree: int) -> tuple[list[arb], list[arb]]:
        stretch = self.stretch
        self.integrand.work.spend(degree * (25 + 8 * operations(stretch.expr)) * cost(stretch.prec))
        return _legendre(degree, 64 * ((stretch.bits + stretch.extra) // 64 + 2))

    def panel(self, degree: int) -> Panel:
        """At the working precision."""
        integrand, stretch, (roots, weights) = self.integrand, self.stretch, self._rule(degree)
        middle, half = (stretch.lower + stretch.upper) / 2, (stretch.upper - stretch.lower) / 2
        centre, scale = integrand.z(middle), half / integrand.deviation
        nodes = [centre + scale * t for t in roots]
        values = integrand.weighted(balls(stretch.expr, [middle + half * t for t in roots]), nodes)
        return Panel(nodes, [scale * w for w in weights], values)


class Logarithmic(Straight):
    """In w, where x = point + side exp(w). If the stretch reaches the point, `half` is infinite."""

    def __init__(self, straight: Straight, point: sp.Expr) -> None:
        super().__init__(straight.integrand, straight.stretch, straight.sharpness)
        stretch = self.stretch
        self._prec = stretch.prec + max(stretch.lower.bits(), stretch.upper.bits()) + GUARD
        with precision(self._prec):
            self._point = ball(spelt_out(point))
            self._side = 1 if stretch.point(arb(0.5)) > self._point else -1
            ends = (stretch.lower, stretch.upper)[:: self._side]
            self._near, self._far = (self._side * (end - self._point) for end in ends)
            self._centre = self.integrand.z(self._point)
        with precision(stretch.prec + GUARD):
            self._start, self._end = self._near.log(), self._far.log()
            self.half = ((self._end - self._start) / 2).upper()
        self._expr = seen_from(stretch.expr, point, self._side)

    @classmethod
    def beside_branch_point(cls, straight: Straight) -> Self | None:
        points = exact_points(straight.stretch, _NEAR) if straight.half < _NEAR else []
        return cls(straight, points[0]) if points else None

    def largest(self, margin: arb, height: arb) -> arb:
        integrand = self.integrand
        with precision(self.stretch.prec):
            box = acb(self._start.union(self._end) + arb(0, margin.upper()), arb(0, height.upper()))
            reach = (box.real.upper().exp() / integrand.deviation).upper()
            near = (abs(self._centre) - reach).max(ZERO).lower()
            weight = (
                (integrand.decay + self.sharpness) * reach**2 - integrand.decay * near**2
            ).exp()
            return (bound_in_logarithm(self._expr, box) * weight / integrand.deviation).upper()

    def panel(self, degree: int) -> Panel:
        roots, weights = self._rule(degree)
        middle, half = (self._start + self._end) / 2, (self._end - self._start) / 2
        distances = [(middle + half * t).exp() for t in roots]
        slopes = [distance / self.integrand.deviation for distance in distances]
        nodes = [self._centre + self._side * slope for slope in slopes]
        values = [value * slope for value, slope in zip(balls(self._expr, distances), slopes)]
        return Panel(nodes, [half * w for w in weights], self.integrand.weighted(values, nodes))

    def split(self) -> list[Stretch]:
        """Halfway in w; or, from the point itself, at twice as many halvings of a deviation."""
        stretch, unit = self.stretch, size(self.integrand.deviation)
        if self._near < 0:  # the point is inside
            with precision(self._prec + stretch.bits):
                margin = stretch.width * power_of_two(-stretch.bits)
                exact = self._point.is_exact()
                sliver = (self._point + side * margin for side in ((0,) if exact else (-1, 1)))
                return stretch.cut(*(end.mid() for end in sliver))
        depth = max(unit - size(self._far), 2)
        if self._near > 0:
            depth = min(depth, max(1, (size(self._far) - size(self._near)) // 2))
        with precision(self._prec + depth):
            return stretch.cut((self._point + self._side * self._far * power_of_two(-depth)).mid())
