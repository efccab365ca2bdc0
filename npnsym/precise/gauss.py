"""Gauss-Legendre panels whose error is proved.

A bound on the integrand around a panel's Bernstein ellipse gives the error of every Gauss rule on
it in advance. The stretch that may hold the most mass is always taken next: it becomes a panel, or
is split. So no window is assumed, and what is left at the end is bounded by its mass.
"""

from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from itertools import count, pairwise
from math import ceil, inf, log2, sqrt
from operator import mul
from typing import NamedTuple

from flint import arb

from npnsym.analysis.existence import not_real
from npnsym.analysis.precision import (
    INFINITY,
    MOST_EXTRA_BITS,
    ONE,
    ZERO,
    good_bits,
    power_of_two,
    precision,
    size,
)
from npnsym.analysis.spelling import operations
from npnsym.analysis.stretches import Crowding, Stretch, raised
from npnsym.precise.charts import Logarithmic, Panel, Straight
from npnsym.precise.integrand import Integrand
from npnsym.precise.rules import Rule

_ELLIPSES = (2, 3, 5, 12, 64, 2048)  # the sum of the two half axes, in half widths of the panel
_FEW_NODES = 8  # a second ellipse costs more than it could save
_MANY_JUMPS, _JUMP_COST = 1000, 1000  # so that too fine a staircase is refused at once
_SPARE_BITS = 6  # for the number of panels


class Plan(NamedTuple):
    """A number of nodes, the error with them, and the bound on the integrand that it rests on."""

    degree: int
    error: arb
    largest: arb


class Planner:
    """Finds the fewest nodes for a panel, by Trefethen's bound for Gauss rules.

    It climbs from the ellipse that served last, since one panel is much like the next.
    """

    def __init__(self) -> None:
        self._start = 1

    def __call__(
        self, largest: Callable[[arb, arb], arb], half: arb, tolerance: arb, most: float
    ) -> Plan | None:
        """`largest(margin, height)` bounds the integrand on a box that much past the panel."""

        def tried(place: int) -> tuple[float, int, arb, arb]:
            ellipse = _ELLIPSES[place]
            bound = largest(
                half * (ellipse - 1) ** 2 / (2 * ellipse), half * (ellipse**2 - 1) / (2 * ellipse)
            )
            scale = bound * half * 64 / (15 * (ellipse**2 - 1))
            needed = 1 + (size(scale) - size(tolerance) + 1) / (2 * log2(ellipse))
            return needed if needed < inf else inf, place, scale, bound

        with precision(32):
            best = tried(self._start)
            for step in (1, -1) if best[0] < inf else (-1,):
                place = best[1] + step
                while 0 <= place < len(_ELLIPSES) and best[0] > _FEW_NODES:
                    if not (other := tried(place))[0] <= best[0]:
                        break
                    best, place = other, place + step
                if best[1] != self._start:
                    break
            needed, place, scale, bound = best
            if needed > most:
                return None
            self._start, n = place, _on_ladder(needed)
            return Plan(n, scale / arb(_ELLIPSES[place]) ** (2 * n - 2), bound)


def _on_ladder(n: float) -> int:
    """An even number of nodes from a sparse list, so that few rules are worked out."""
    step = 2 ** max(1, ceil(log2(max(n, 2))) - 3)
    return step * ceil(max(n, 2) / step)


def most_nodes(stretch: Stretch) -> float:
    return min(400, 12 + 0.45 * stretch.bits + 0.2 * stretch.extra) + stretch.bits / 10


def gauss_rule(
    integrand: Integrand,
    sharpness: arb = ZERO,
    stretches: Sequence[Stretch] | None = None,
    norm: arb = ZERO,
) -> Rule:
    """On the whole line; or on those stretches alone, with an error that is small beside `norm`."""
    search = _Search(integrand, sharpness, norm)
    if stretches is None:
        reach = sqrt(0.7 * integrand.bits / float(integrand.decay)) + 1
        ends = [-INFINITY, *(integrand.x(z * reach) for z in (-1, -0.4, 0, 0.4, 1)), INFINITY]
        stretches = [integrand.stretch(a, b) for a, b in pairwise(ends)]
    return search.run(stretches)


class _Search:
    def __init__(self, integrand: Integrand, sharpness: arb, norm: arb) -> None:
        self._integrand, self._sharpness = integrand, sharpness
        self._unit = power_of_two(-integrand.bits - _SPARE_BITS)
        self._tolerance = (norm * self._unit).upper()  # it grows as mass is found
        self._pending: list[tuple[arb, int, Stretch]] = []
        self._order, self._crowding = count(), Crowding(integrand.deviation)
        self._plan = Planner()
        self._nodes: list[arb] = []
        self._masses: list[arb] = []
        self._panels: list[Stretch] = []
        self._error = self._norm = ZERO

    def run(self, stretches: Sequence[Stretch]) -> Rule:
        with precision(32):
            self._push(stretches)
            while self._pending:
                negative, _, stretch = heappop(self._pending)
                mass = -negative
                exhausted = stretch.prec - stretch.extra > self._integrand.bits + MOST_EXTRA_BITS
                if mass <= self._tolerance or exhausted:
                    self._error += mass
                    self._norm += mass
                else:
                    self._crowding.count(stretch)
                    self._push(self._settled(stretch, mass))
            return Rule(self._nodes, self._masses, self._error, self._norm, self._panels)

    def _push(self, stretches: Sequence[Stretch]) -> None:
        for stretch in stretches:
            if not stretch.is_real:
                raise not_real(self._integrand.expr, stretch.point())
            mass = self._integrand.mass(stretch).upper()
            heappush(self._pending, (-mass, next(self._order), stretch))

    def _settled(self, stretch: Stretch, mass: arb) -> list[Stretch]:
        """Make the stretch a panel, or else return what is to be tried in its place."""
        integrand = self._integrand
        jumps = stretch.least_jumps() if stretch.is_finite else 0
        if jumps > _MANY_JUMPS and abs(integrand.sample(stretch)) > (mass * self._unit).max(
            self._tolerance
        ):
            integrand.work.require(jumps * _JUMP_COST)
        if not (stretch.is_smooth and stretch.is_finite):
            return integrand.split(stretch)
        sample = integrand.sample(stretch)
        if good_bits(sample) > 4:
            self._tolerance = max(self._tolerance, (abs(sample) * self._unit).upper())
        elif not sample.rad() <= self._tolerance:
            # Where f saturates its bound is rounding too, and any precision may be needed.
            saturated = mass < sample.rad() * 2**40 or not sample.is_finite()
            if stretch.extra < (MOST_EXTRA_BITS if saturated else 2 * stretch.bits):
                return stretch.cut(extra=raised(stretch.extra))
            self._tolerance = sample.rad() if sample.is_finite() else self._tolerance
        integrand.work.spend(60 + 25 * operations(stretch.expr))
        chart, most = Straight(integrand, stretch, self._sharpness), most_nodes(stretch)
        if chosen := self._plan(chart.largest, chart.half, self._tolerance, most):
            return self._kept(chart, chosen)
        if not (beside := Logarithmic.beside_branch_point(chart)):
            return integrand.split(stretch)
        if beside.half.is_finite() and (
            chosen := self._plan(beside.largest, beside.half, self._tolerance, most)
        ):
            return self._kept(beside, chosen)
        return beside.split()

    def _is_f_blurred(self, total: arb, panel: Panel, stretch: Stretch) -> bool:
        """Far out it may be the weight that has lost its digits, which `extra` cannot mend."""
        with precision(stretch.prec):
            (weight,) = self._integrand.weighted([ONE], panel.nodes[:1])
        return good_bits(total) < good_bits(weight) - 16 or not stretch.extra

    def _kept(self, chart: Straight, chosen: Plan) -> list[Stretch]:
        with precision((stretch := chart.stretch).prec):
            panel = chart.panel(chosen.degree)
            masses = list(map(mul, panel.weights, panel.values))
            total = sum(masses, ZERO)
        lost = (
            size(total.rad()) - size(self._tolerance) if total.is_finite() else stretch.extra + 64
        )
        if (
            lost > 4
            and stretch.extra < MOST_EXTRA_BITS
            and self._is_f_blurred(total, panel, stretch)
        ):
            return stretch.cut(extra=int(min(MOST_EXTRA_BITS, stretch.extra + lost + 16)))
        self._nodes += panel.nodes
        self._masses += masses
        self._panels.append(stretch)
        self._error += chosen.error
        # By Cauchy and Schwarz, from the same rule applied to F^2.
        energy = sum(map(mul, masses, panel.values), chosen.largest * chosen.error)
        self._norm += (2 * chart.half * energy.abs_upper()).sqrt()
        return []
