"""The defining integral at a correlation near 1, at a cost that does not grow as it closes in.

The kernel is then so narrow that, away from its kinks, g is nearly a polynomial across it, and a
few Gauss-Hermite nodes give the inner integral. Only the zones around kinks need the double sum.
"""

from bisect import bisect_right
from functools import lru_cache
from math import log, prod, sqrt
from operator import add, mul
from typing import Any, NamedTuple

from flint import arb, fmpz_poly

from npnsym.analysis.balls import balls
from npnsym.analysis.precision import ZERO, power_of_two, precision, within
from npnsym.analysis.spelling import operations
from npnsym.analysis.stretches import Stretch
from npnsym.precise import gauss, pairs
from npnsym.precise.charts import Straight
from npnsym.precise.integrand import Integrand
from npnsym.precise.rules import Rule, dot
from npnsym.precise.work import cost

_MOST_HERMITE_NODES = 120


class _Run(NamedTuple):
    """Neighbouring panels of g that lie on one smooth branch; its ends are in z."""

    lower: arb
    upper: arb
    panels: list[Stretch]


def product(f: Integrand, g: Integrand, sharpness: arb) -> arb:
    """The integral of F(z) G(z') exp(-sharpness (z - z')^2)."""
    first = gauss.gauss_rule(f)
    second = first if g is f else gauss.gauss_rule(g)
    inner = _Inner(f, g, sharpness, first, second)
    total, rough, pending = ZERO, [], list(first.panels)
    while pending:
        stretch = pending.pop()
        lower, upper = inner.neighbourhood(stretch)
        if not (runs := inner.runs_within(lower, upper)):
            continue
        inside = runs[0].lower < lower and upper < runs[0].upper
        if inside and (value := inner.integral(stretch, runs[0])) is not None:
            total += value
        elif upper - lower < 4 * inner.reach:
            rough.append(stretch)
        else:
            pending += stretch.cut(stretch.point(arb(0.5)))
    near_f = gauss.gauss_rule(f, sharpness, rough, first.norm)
    near_g = gauss.gauss_rule(g, sharpness, inner.beside(rough), second.norm)
    total += pairs.by_spreading(near_f, near_g, sharpness, f.bits, f.work)
    beyond = (-sharpness * inner.reach**2).exp() * first.norm * second.norm
    return total + within(first.error * second.norm + second.error * first.norm + beyond)


class _Inner:
    """G against the kernel, which is cut off at `reach`."""

    def __init__(
        self, f: Integrand, g: Integrand, sharpness: arb, first: Rule, second: Rule
    ) -> None:
        self._f, self._g, self._plan = f, g, gauss.Planner()
        self._width = (2 * sharpness).rsqrt()
        self._nats = (f.bits + 8) * log(2)
        self.reach = (self._width * sqrt(2 * self._nats)).upper()
        self._area = self._width * (2 * arb.pi()).sqrt()
        self._tolerance = (
            first.norm * second.norm * power_of_two(-f.bits - 6) / self._area
        ).upper()
        self._runs: list[_Run] = []
        for panel in sorted(second.panels, key=lambda panel: panel.lower):
            last = self._runs[-1].panels if self._runs else None
            if last and last[-1].upper == panel.lower and last[-1].expr == panel.expr:
                self._runs[-1] = _Run(
                    self._runs[-1].lower, g.z(panel.upper).lower(), [*last, panel]
                )
            else:
                self._runs.append(_Run(g.z(panel.lower).upper(), g.z(panel.upper).lower(), [panel]))
        self._starts = [run.lower for run in self._runs]

    def neighbourhood(self, stretch: Stretch) -> tuple[arb, arb]:
        """The z that the kernel reaches from a stretch of f, and a little more for rounding."""
        margin = self.reach * 1.001
        return (self._f.z(stretch.lower) - margin).lower(), (
            self._f.z(stretch.upper) + margin
        ).upper()

    def runs_within(self, lower: arb, upper: arb) -> list[_Run]:
        first, last = (bisect_right(self._starts, end) for end in (lower, upper))
        return [run for run in self._runs[max(first - 1, 0) : last] if run.upper > lower]

    def _in_g(self, z: arb) -> arb:
        return self._g.mean + self._g.deviation * z

    def beside(self, rough: list[Stretch]) -> list[Stretch]:
        """The parts of g's panels that the kernel reaches from those stretches of f."""
        zones: list[tuple[arb, arb]] = []
        for lower, upper in sorted(map(self.neighbourhood, rough)):
            joined = zones and lower <= zones[-1][1]
            zones[len(zones) - bool(joined) :] = [(zones[-1][0] if joined else lower, upper)]
        parts = []
        for lower, upper in zones:
            start, end = self._in_g(lower).lower(), self._in_g(upper).upper()
            for panel in (p for run in self.runs_within(lower, upper) for p in run.panels):
                if panel.lower < end and start < panel.upper:
                    parts.append(panel.part(max(start, panel.lower), min(end, panel.upper)))
        return parts

    def integral(self, stretch: Stretch, run: _Run) -> arb | None:
        """Over a stretch of f, all along which the kernel stays within the run."""
        f, g = self._f, self._g
        ends = [self._in_g(f.z(end)) for end in (stretch.lower, stretch.upper)]
        extra = max(panel.extra for panel in run.panels)
        beside = Stretch(run.panels[0].expr, ends[0].lower(), ends[1].upper(), g.bits, extra)
        chart = Straight(f, stretch, ZERO)
        f.work.spend(300 + 60 * operations(stretch.expr) + 60 * operations(beside.expr))

        def largest(margin: arb, height: arb) -> arb:
            return f.largest(stretch, margin, height) * g.largest(
                beside, margin + self.reach, height
            )

        chosen = self._plan(largest, chart.half, self._tolerance, gauss.most_nodes(stretch))
        mass = f.mass(stretch)
        if not chosen or not (inner := self._hermite_plan(beside, self._tolerance / mass)):
            return None
        with precision(max(stretch.prec, beside.prec)):
            panel = chart.panel(chosen.degree)
            means = [ZERO] * chosen.degree
            for node, weight in _hermite(inner.degree, 64 * ((g.bits + extra) // 64 + 2)):
                g.work.spend(chosen.degree * (20 + 8 * operations(beside.expr)) * cost(beside.prec))
                shift = node * self._width
                zs = [z + shift for z in panel.nodes]
                values = g.weighted(balls(beside.expr, list(map(self._in_g, zs))), zs)
                means = list(map(add, means, (weight * value for value in values)))
            total = dot(list(map(mul, panel.weights, panel.values)), means)
        return (total + within(chosen.error + inner.error * mass)) * self._area

    def _hermite_plan(self, stretch: Stretch, tolerance: arb) -> gauss.Plan | None:
        """The rule is exact for G's Taylor polynomial, and Cauchy's estimate bounds the rest."""
        best, radius = None, 2 * self.reach
        most = min(_MOST_HERMITE_NODES, self._nats / 2.1)
        with precision(32):
            while radius < 2:
                bound, ratio = self._g.largest(stretch, radius, radius), (self._width / radius) ** 2
                error, n = 4 * bound, 0
                while (n < 2 or not error < tolerance) and n + 2 <= most:
                    error, n = error * ratio**2 * (2 * n + 1) * (2 * n + 3), n + 2
                if not error < tolerance or (best and n >= best.degree):
                    break
                # The rule is exact on the whole line, and the kernel is cut off.
                best = gauss.Plan(n, error + 2 * bound * arb(-self._nats).exp() * 1.01, bound)
                radius = max(8 * radius, (radius / 4).sqrt().upper())
        return best


@lru_cache(maxsize=64)
def _hermite(n: int, bits: int) -> list[tuple[arb, arb]]:
    """Gauss-Hermite nodes and weights for the standard normal density."""
    below, top = fmpz_poly([1]), fmpz_poly([0, 1])
    for k in range(1, n):
        below, top = top, top.left_shift(1) - k * below
    with precision(bits + 2 * n):
        roots: Any = top.complex_roots()
        nodes = [root.real for root, _ in roots]
        return [(t, prod(range(1, n)) / (n * below(t) ** 2)) for t in nodes]
