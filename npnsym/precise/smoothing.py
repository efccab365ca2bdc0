"""An amplitude convolved with a Gaussian, at a cost that does not grow as the Gaussian narrows.

Where the function is slow beside the Gaussian, a few samples give the convolution. Near its
kinks, its mesh is spread once onto a uniform grid with half the variance, and the other half
gathers from that grid.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from math import ceil, lgamma, log, pi, sqrt

from mpmath import libmp

from npnsym.analysis.balls import Raw
from npnsym.precise import fixed, rules
from npnsym.precise.amplitude import Amplitude
from npnsym.precise.budget import cost
from npnsym.precise.fixed import Fixed
from npnsym.precise.mesh import Kernel, Mesh, Panel, most_nodes

_SLOW = 3  # the most radians that a slow function turns in one deviation of the Gaussian
_GAUSS_HERMITE_SIZES = (2, 4, 8, 12, 16, 24)


class Smoothed:
    """y -> the mean of g(y + deviation Z). `zones` are where it varies on that scale."""

    def __init__(self, g: Amplitude, deviation: Raw) -> None:
        self._g, self._bits, self._place = g, g.bits, g.place
        self.width = float(libmp.to_float(deviation))
        self._deviation = fixed.to_fixed(deviation, g.place)
        nats = fixed.nats(g.bits)
        self._reach = fixed.from_float(self.width * sqrt(2 * nats), g.place)
        self._step = fixed.from_float(pi * self.width / sqrt(2 * nats), g.place)
        self._count = ceil(sqrt(2) * nats / pi) + 1
        ratio = libmp.mpf_div(fixed.to_raw(self._step, g.place), deviation, g.bits + 20)
        self._rate = libmp.mpf_mul(ratio, ratio)
        self._bell = fixed.mirrored(fixed.bell(self._rate, self._count, g.bits))
        # The two normal densities' constants, and the grid's step.
        self._scale = libmp.mpf_div(
            ratio, libmp.mpf_mul(deviation, libmp.mpf_pi(g.bits + 20)), g.bits + 20
        )
        self._grid: dict[int, Fixed] = defaultdict(int)
        self._rows: dict[int, list[Fixed]] = {}
        self.error_bits = 0
        self.slow: list[Panel] = []
        self.zones = _joined(self._rough_stretches(), self._reach)
        self._starts = [lower for lower, _ in self.zones]
        self._slow_starts = [panel.lower for panel in self.slow]
        for lower, upper in _joined(self.zones, self._reach):
            self._spread(lower, upper)

    def _rough_stretches(self) -> Iterator[tuple[Fixed, Fixed]]:
        g = self._g
        if self.width * most_nodes(g.bits) > _SLOW:
            yield g.window()
            return
        cuts = g.cuts(*g.window())
        yield from ((cut.z, cut.z) for cut in cuts if cut.kind)
        for panel in Mesh(g, cuts, Kernel(sqrt(2)), singular_width=self.width).panels:
            if panel.degree and self._turn(panel) <= _SLOW:
                self.slow.append(panel)
            else:
                yield panel.lower, panel.upper

    def _turn(self, panel: Panel) -> float:
        return (
            2 * panel.degree * self.width / fixed.to_float(panel.upper - panel.lower, self._place)
        )

    def _powers(self, z: Fixed, scale: Fixed) -> tuple[int, list[Fixed]]:
        """The nearest grid point, and the factors by which the bell there must lean toward z."""
        bits = self._bits
        centre = (z + (self._step >> 1)) // self._step
        offset = fixed.to_raw((z - centre * self._step << bits) // self._step, bits)
        lean = libmp.mpf_mul(self._rate, offset, bits + 8)
        ratio = fixed.exp(libmp.mpf_shift(lean, 1), bits)
        first = libmp.mpf_mul(lean, libmp.mpf_add(offset, libmp.from_int(2 * self._count)))
        value = scale * fixed.exp(libmp.mpf_neg(first), bits) >> bits
        return int(centre), [value, *[value := value * ratio >> bits for _ in self._bell[1:]]]

    def _spread(self, lower: Fixed, upper: Fixed) -> None:
        g = self._g
        ends = max(lower, g.window()[0]), min(upper, g.window()[1])
        mesh = Mesh(g, g.cuts(*ends), Kernel(self.width / sqrt(2)))
        self.error_bits = max(self.error_bits, mesh.error_bits) + (not self.error_bits)
        g.budget.require(len(mesh.nodes) * self._unit())
        cells: dict[int, list[Fixed]] = {}
        for z, mass in zip(mesh.nodes, mesh.masses):
            if mass:
                g.budget.spend(self._unit())
                centre, row = self._powers(z, mass)
                cells[centre] = (
                    [a + b for a, b in zip(cells[centre], row)] if centre in cells else row
                )
        for centre, row in cells.items():
            for index, (value, weight) in enumerate(zip(row, self._bell), centre - self._count):
                self._grid[index] += value * weight >> self._bits

    def _unit(self) -> float:
        return (10 + 0.2 * len(self._bell)) * cost(self._bits)

    def __call__(self, y: Fixed) -> Fixed:
        zone = bisect_right(self._starts, y) - 1
        if zone >= 0 and y <= self.zones[zone][1]:
            return self._gathered(y)
        panel = bisect_right(self._slow_starts, y) - 1
        if panel < 0 or y > self.slow[panel].upper:
            return 0
        turn = max(map(self._turn, self.slow[max(panel - 1, 0) : panel + 2]))
        nodes, weights = _normal_rule(_nodes_needed(turn, self._bits), self._bits)
        zs = [y + (self._deviation * node >> self._bits) for node in nodes]
        return fixed.dot(weights, self._g.sample(zs)) >> self._bits

    def _gathered(self, y: Fixed) -> Fixed:
        self._g.budget.spend(self._unit())
        centre, powers = self._powers(y, 1 << self._bits)
        if centre not in self._rows:
            self._rows[centre] = [
                self._grid.get(index, 0) * weight >> self._bits
                for index, weight in enumerate(self._bell, centre - self._count)
            ]
        total = fixed.to_raw(fixed.dot(self._rows[centre], powers), self._place)
        return fixed.to_fixed(libmp.mpf_mul(total, self._scale), 0)


def _joined(
    stretches: Iterator[tuple[Fixed, Fixed]] | list[tuple[Fixed, Fixed]], margin: Fixed
) -> list[tuple[Fixed, Fixed]]:
    joined: list[tuple[Fixed, Fixed]] = []
    for lower, upper in sorted(stretches):
        if joined and lower - margin <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], upper + margin)
        else:
            joined.append((lower - margin, upper + margin))
    return joined


def _nodes_needed(turn: float, bits: int) -> int | None:
    """Gauss-Hermite with n nodes is off by about turn^(2n) / (2^n n!)."""
    for n in _GAUSS_HERMITE_SIZES:
        if n * (2 * log(turn) - log(2)) - lgamma(n + 1) < -fixed.nats(bits):
            return n
    return None


@lru_cache(maxsize=64)
def _normal_rule(n: int | None, bits: int) -> tuple[list[Fixed], list[Fixed]]:
    """Gauss-Hermite, or past its sizes the trapezoid rule, whose nodes cost nothing."""
    if n:
        return rules.gauss_hermite(n, bits)
    reach = sqrt(2 * fixed.nats(bits))
    step = libmp.from_float(2 * pi / (reach + 2 * _SLOW))
    count = ceil(reach / libmp.to_float(step))
    weights = fixed.mirrored(
        fixed.bell(libmp.mpf_shift(libmp.mpf_mul(step, step), -1), count, bits)
    )
    total = sum(weights)
    nodes = [m * fixed.to_fixed(step, bits) for m in range(-count, count + 1)]
    return nodes, [(weight << bits) // total for weight in weights]
