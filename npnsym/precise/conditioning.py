"""The defining integral of any pair, by conditioning on the first variable.

With each function under half the Gaussian weight, the density that is left is, in y, a normal
one of mean a x and variance v, times exp(-v x^2 / 8).
"""

from collections.abc import Sequence

import sympy as sp
from mpmath import libmp

from npnsym.analysis import balls
from npnsym.analysis.balls import Ball, Raw
from npnsym.analysis.program import constant
from npnsym.analysis.scan import Locator
from npnsym.analysis.symmetry import EVEN
from npnsym.errors import PrecisionError
from npnsym.precise import fixed
from npnsym.precise.amplitude import Amplitude, Cut
from npnsym.precise.fixed import Fixed
from npnsym.precise.mesh import Kernel, Mesh, evenly, most_nodes, widest
from npnsym.precise.smoothing import Smoothed

_NARROWEST_BITS = 400


def product(f: Amplitude, g: Amplitude, rho: sp.Expr, tanh_sinh: bool) -> Ball:
    """E f g at a correlation in (0, 1)."""
    deviation = constant(sp.sqrt(2 * (1 - rho**2) / (1 + rho**2)), f.bits + 30)[0]
    narrowness = int(max(0, -balls.size(deviation)))
    if narrowness > _NARROWEST_BITS:
        raise PrecisionError("The correlation is within 1e-240 of 1 in size. Give exactly 1 or -1.")
    f.place = g.place = max(f.place, g.place) + 2 * narrowness
    slope = fixed.to_fixed(constant(2 * rho / (1 + rho**2), f.place + 64)[0], f.place + 64)
    outer = _Conditioned(f, Smoothed(g, deviation), slope, deviation)
    folded = f.parity * g.parity == EVEN
    mesh = Mesh(outer, outer.cuts(*f.window(folded)), Kernel(1.0), tanh_sinh_only=tanh_sinh)
    top = f.top + g.top + folded
    # An error in the inner integral is carried by f, wherever f is largest.
    inner = outer.smoothed.error_bits + max(0, outer.largest.bit_length() - f.bits)
    error = max(mesh.error_bits, inner) + 3 + top - f.bits
    total = fixed.to_raw(sum(mesh.masses), mesh.place - top), error
    return balls.multiply(total, constant(1 / sp.sqrt(sp.pi * (1 + rho**2)), f.bits), f.bits)


class _Conditioned:
    """f(x) times the integral over y."""

    def __init__(self, f: Amplitude, smoothed: Smoothed, slope: Fixed, deviation: Raw) -> None:
        self._f, self.smoothed, self._slope = f, smoothed, slope
        self.bits, self.place, self.budget = f.bits, f.place, f.budget
        self._decay = libmp.mpf_neg(libmp.mpf_shift(libmp.mpf_mul(deviation, deviation), -3))
        self.largest: Fixed = 0

    def cuts(self, lower: Fixed, upper: Fixed) -> list[Cut]:
        """f's own, and the places where the conditional mean meets a feature of g."""

        def back(y: Fixed) -> Fixed:
            return min(max((y << self.place + 64) // max(self._slope, 1), lower), upper)

        step = widest(most_nodes(self.bits), Kernel(self.smoothed.width), self.bits)
        width = (fixed.from_float(step, self.place) << self.place + 64) // max(self._slope, 1)
        places = [back(end) for panel in self.smoothed.slow for end in panel[:2]]
        for start, end in self.smoothed.zones:
            places += evenly(back(start), back(end), width)
        return [*self._f.cuts(lower, upper), *map(Cut, places)]

    def _times_inner(self, z: Fixed, value: Fixed) -> Fixed:
        if not value:
            return value
        point = fixed.to_raw(z, self.place)
        weight = fixed.exp(libmp.mpf_mul(libmp.mpf_mul(point, point), self._decay), self.bits)
        return value * weight * self.smoothed(self._slope * z >> self.place + 64) >> 2 * self.bits

    def sample(self, zs: Sequence[Fixed]) -> list[Fixed]:
        values = self._f.sample(zs)
        self.largest = max(self.largest, *map(abs, values))
        return [self._times_inner(z, value) for z, value in zip(zs, values)]

    def beside(self, anchor: Locator, offset: Raw) -> Fixed:
        z = fixed.to_fixed(anchor(self.place)[0], self.place) + fixed.to_fixed(offset, self.place)
        return self._times_inner(z, self._f.beside(anchor, offset))
