"""A function as a discrete measure, accurate against every kernel of a given bandwidth.

Each panel is halved until the function's top Legendre coefficients vanish. The rule on it then
integrates the function times any polynomial of the rule's degree, and a panel is never wider
than such a polynomial can follow the kernel. Next to a singularity, tanh-sinh takes over.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import count, pairwise
from math import ceil, log, sqrt
from typing import NamedTuple, Protocol

from mpmath import libmp

from npnsym.analysis.balls import Raw, size
from npnsym.analysis.marks import exactly
from npnsym.analysis.scan import Locator
from npnsym.analysis.switches import Kind
from npnsym.errors import PrecisionError
from npnsym.precise import fixed, rules
from npnsym.precise.amplitude import Cut
from npnsym.precise.budget import Budget, cost
from npnsym.precise.fixed import Fixed

TOLERANCE_BITS = 11  # a panel's error, above the last place
_RULE_GUARD = 16
_LARGEST_T = 11  # at which a tanh-sinh node is 2**-135,000 from its end


class Sampled(Protocol):
    bits: int
    place: int
    budget: Budget

    def sample(self, zs: Sequence[Fixed]) -> list[Fixed]: ...

    def beside(self, anchor: Locator, offset: Raw) -> Fixed: ...


class Kernel(NamedTuple):
    """Functions that grow off the real axis no faster than exp(frequency y + (y / width)^2 / 2)."""

    width: float
    frequency: float = 0.0


class Panel(NamedTuple):
    lower: Fixed
    upper: Fixed
    degree: int  # of a polynomial that follows the function here; 0 under tanh-sinh


def most_nodes(bits: int) -> int:
    return 8 * ceil(0.075 * bits)


@lru_cache(maxsize=1024)
def widest(n: int, kernel: Kernel, bits: int) -> float:
    """The widest panel on which degree n follows the kernel, by Bernstein's bound."""
    best = 0.0
    for radius in (2.0 ** (bits / n + extra) for extra in (0.4, 0.7, 1.0, 1.4)):
        room, drift = n * log(radius) - fixed.nats(bits), kernel.frequency * kernel.width
        height = kernel.width * 2 * room / (sqrt(drift**2 + 2 * room) + drift)
        best = max(best, 4 * height / (radius - 1 / radius))
    return best


def evenly(lower: Fixed, upper: Fixed, width: Fixed) -> list[Fixed]:
    parts = int((upper - lower) // width) + 1
    return [lower + (upper - lower) * k // parts for k in range(parts + 1)]


class Mesh:
    """Nodes and masses, in units of 2**-place; `energy` is the integral of the square."""

    def __init__(
        self,
        function: Sampled,
        cuts: Iterable[Cut],
        kernel: Kernel,
        *,
        squared: bool = False,
        singular_width: float | None = None,
        tanh_sinh_only: bool = False,
    ) -> None:
        self._function, self._kernel = function, kernel
        self._squared, self._tanh_sinh_only = squared, tanh_sinh_only
        self._bits, self.place = function.bits, function.place
        self.nodes: list[Fixed] = []
        self.masses: list[Fixed] = []
        self.panels: list[Panel] = []
        self.energy: Fixed = 0
        self._error: Fixed = 0
        self._most = most_nodes(self._bits)
        first = singular_width or min(kernel.width, 2 / (1 + kernel.frequency))
        pending = list(self._intervals(cuts, fixed.from_float(first, self.place)))[::-1]
        while pending:
            left, right = pending.pop()
            if not self._add_panel(left, right):
                if right.z - left.z < 1 << 16:
                    raise PrecisionError("f is too rough to integrate. Smooth it, or clip it.")
                middle = Cut((left.z + right.z) >> 1)
                pending += [(middle, right), (left, middle)]

    @property
    def error_bits(self) -> int:
        """log2 of the error against a kernel of size 1, in the function's units."""
        return int(self._error).bit_length() + 1

    def _intervals(self, cuts: Iterable[Cut], first: Fixed) -> Iterator[tuple[Cut, Cut]]:
        merged: list[Cut] = []
        for cut in sorted(cuts, key=lambda cut: cut.z):
            if merged and cut.z - merged[-1].z < 256:
                merged[-1] = max(merged[-1], cut, key=lambda cut: cut.kind)
            else:
                merged.append(cut)
        width = fixed.from_float(widest(self._most, self._kernel, self._bits), self.place)
        self._function.budget.spend(self._most**2 * cost(self._bits) / 4)
        self._function.budget.require(
            10 * self._most * float((merged[-1].z - merged[0].z) // width)
        )
        for left, right in pairwise(merged):
            inner = {left.z, right.z}
            for end, side in ((left, 1), (right, -1)):
                step = min(first, (right.z - left.z) // 2)
                while end.kind is Kind.SINGULAR and step <= min(width, (right.z - left.z) // 2):
                    inner.add(end.z + side * step)
                    step *= 3
            places = sorted({z for a, b in pairwise(sorted(inner)) for z in evenly(a, b, width)})
            yield from pairwise([left, *map(Cut, places[1:-1]), right])

    def _add_panel(self, left: Cut, right: Cut) -> bool:
        if right.kind is Kind.SINGULAR:
            return self._add_tanh_sinh(right, left.z - right.z)
        if left.kind is Kind.SINGULAR or self._tanh_sinh_only:
            return self._add_tanh_sinh(left, right.z - left.z)
        width = fixed.to_float(right.z - left.z, self.place)
        # The weight counts as part of the kernel when guessing how few nodes will do.
        guess = Kernel(min(self._kernel.width, 1), self._kernel.frequency + 8)
        fewer = [n for n in (8, 16, 24, 32, 48, 64, 128, 256) if self._bits / 500 < n < self._most]
        enough = [n for n in fewer if width < widest(n, guess, self._bits)]
        return any(self._add_legendre(left, right, n) for n in (*enough[:1], self._most))

    def _add_legendre(self, left: Cut, right: Cut, n: int) -> bool:
        lower, upper = left.z, right.z
        bits, fine = self._bits, self._bits + _RULE_GUARD
        rule = rules.legendre(n, fine)
        middle, half = (lower + upper) >> 1, (upper - lower) >> 1
        zs = [middle + (half * node >> fine) for node in rule.nodes]
        values = self._function.sample(zs)
        tail = sum(abs(fixed.dot(row, values)) for row in rule.tails) >> fine
        # An unmarked kink can hide between the last node and the end.
        for end, inward, row in ((left, 1, rule.end[::-1]), (right, -1, rule.end)):
            if end.kind is Kind.FEATURE:
                (value,) = self._function.sample([end.z + inward * (half >> fine + 16)])
                tail = max(tail, abs(value - (fixed.dot(row, values) >> fine)) >> 4)
        noise = 1 + (max(map(abs, values)) >> bits)
        if (
            tail * tail * min(2 * half, 1 << self.place) >> self.place
            > noise**2 << 2 * TOLERANCE_BITS
        ):
            return False
        masses = [
            half * weight * value >> (fine + bits) for weight, value in zip(rule.weights, values)
        ]
        # The first term bounds the error's integral, the second its root mean square.
        error = (tail + noise) * (2 * half + libmp.isqrt(2 * half << self.place)) >> self.place
        self._keep(Panel(lower, upper, n), zs, masses, fixed.dot(masses, values) >> bits, error + 1)
        return True

    def _add_tanh_sinh(self, end: Cut, span: Fixed) -> bool:
        """Halve the step until nothing changes. The finer rule has digits left for the kernel."""
        anchor = end.locate or partial(exactly, fixed.to_raw(end.z, self.place))
        rows: list[tuple[Fixed, Fixed, Fixed]] = []
        before = None
        for level in range(1, self._bits.bit_length() + 2):
            for outward in (False, True):
                start = 2.0**-level if level > 1 or outward else 0.0
                steps = count(start, 2.0 ** -(level - (level > 1)))
                rows += self._tanh_sinh_side(anchor, end.z, span, steps, outward)
            zs, masses, energies = zip(*rows)
            sums = [sum(masses) >> level, sum(energies) >> level]
            if before:
                change = max(abs(a - b) for a, b in zip(sums, before)) >> (self.place - self._bits)
                noise = 1 + (max(map(abs, sums)) >> self.place)
                if change <= noise << TOLERANCE_BITS:
                    panel = Panel(min(end.z, end.z + span), max(end.z, end.z + span), 0)
                    self._keep(
                        panel, zs, [m >> level for m in masses], sums[1], change + 16 * noise
                    )
                    return True
            before = sums
        return False

    def _tanh_sinh_side(
        self, anchor: Locator, origin: Fixed, span: Fixed, steps: Iterable[float], outward: bool
    ) -> Iterator[tuple[Fixed, Fixed, Fixed]]:
        length = fixed.to_raw(span, self.place)
        for t in steps:
            if t > _LARGEST_T:
                raise PrecisionError("A singularity of f is too near to divergence. Soften it.")
            distance, weight = rules.tanh_sinh(t, self._bits)
            if outward:
                distance = libmp.mpf_sub(libmp.fone, distance, self._bits + 20)
            offset = libmp.mpf_mul(length, distance, self._bits + 20)
            value = fixed.to_raw(self._function.beside(anchor, offset), self._bits)
            mass = libmp.mpf_mul(libmp.mpf_mul(libmp.mpf_abs(length), weight), value)
            energy = libmp.mpf_mul(mass, value) if self._squared else libmp.fzero
            z, *sums = (fixed.to_fixed(raw, self.place) for raw in (offset, mass, energy))
            yield origin + z, sums[0], sums[1]
            if max(size(weight), size(mass), size(energy)) < -self._bits:
                return

    def _keep(
        self,
        panel: Panel,
        zs: Sequence[Fixed],
        masses: Sequence[Fixed],
        energy: Fixed,
        error: Fixed,
    ) -> None:
        self.panels.append(panel)
        self.nodes += zs
        self.masses += masses
        self.energy += energy
        self._error += error
