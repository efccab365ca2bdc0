"""The defining integral of a smooth pair, by the trapezoid rule on a square grid.

The density is w(x) w(y) t(x - y), so the double sum is one convolution: the cost is that of
sampling f and g along a line.
"""

from math import ceil, pi, sqrt

import sympy as sp
from mpmath import libmp

from npnsym.analysis import balls
from npnsym.analysis.balls import Ball, Raw
from npnsym.analysis.program import compiled
from npnsym.analysis.symmetry import ODD
from npnsym.precise import fixed
from npnsym.precise.amplitude import Amplitude
from npnsym.precise.budget import cost
from npnsym.precise.fixed import Fixed

_MOST_NODES_PER_BIT = 40  # past this, adaptive panels are cheaper
_SLACK_BITS = 26
_RHO = sp.Dummy("rho", real=True)
_WEIGHTS = (1 / (2 + 2 * _RHO), _RHO / (2 - 2 * _RHO**2), 1 / sp.sqrt(1 - _RHO**2), 1 / (2 * sp.pi))


def product(f: Amplitude, g: Amplitude, rho: sp.Expr, centred: bool) -> Ball | None:
    """E f g at a correlation in (0, 1), less the means if `centred`. None if a grid is unfit."""
    growth = int(max(0, f.peak - f.top) + max(0, g.peak - g.top))
    if f.marks or g.marks or growth > f.bits:
        return None
    bits = f.bits + growth
    correlation = compiled(rho)(2 * bits)
    gap = libmp.to_float(balls.subtract(balls.ONE, correlation, 53)[0])
    goal = f.bits - _SLACK_BITS
    radius = sqrt(2 * fixed.nats(goal + growth + 6))
    step = 2 * pi * sqrt(min(0.5, gap) / fixed.nats(goal + 8))
    if radius > step * _MOST_NODES_PER_BIT * bits:
        return None
    weights = [compiled(weight, _RHO)(2 * bits, correlation)[0] for weight in _WEIGHTS]
    scale = f.top + g.top

    def total(h: float) -> Raw:
        return _sum(f, g, h, ceil(radius / h), weights, bits, centred)

    # Steps in no simple ratio, so that no frequency of f can alias alike on both grids.
    # The finer grid is so much the better that the two cannot agree by having like errors.
    least = 1.007 + 14 / goal
    coarse, value, ratio = step, total(step), least
    while radius * ratio / step < _MOST_NODES_PER_BIT * bits:
        step /= ratio
        before, value = value, total(step)
        agreed = -balls.size(libmp.mpf_sub(value, before, 20))
        if agreed >= goal:
            return libmp.mpf_shift(value, scale), scale + 3 - goal
        # The error of the coarser grid falls as exp(-c / step): aim at the goal.
        needed = coarse * max(agreed, 1) / (goal + 2)
        coarse, ratio = step, min(max(step / needed, least), 12.7)
    return None


def _sum(
    f: Amplitude, g: Amplitude, step: float, n: int, weights: list[Raw], bits: int, centred: bool
) -> Raw:
    h = libmp.mpf_pos(libmp.from_float(step), 24)
    along, across, stretch, density = weights
    square = libmp.mpf_mul(h, h)

    def bell(rate: Raw, count: int) -> list[Fixed]:
        return fixed.mirrored(fixed.bell(libmp.mpf_mul(square, rate), count, bits))

    first = _samples(f, h, n)
    second = first if g is f else _samples(g, h, n)
    envelope = bell(along, n)
    u, v = ([a * w >> bits for a, w in zip(values, envelope)] for values in (first, second))
    rate = libmp.to_float(libmp.mpf_mul(square, across))
    band = 2 * n if rate * 4 * n * n < fixed.nats(bits) else ceil(sqrt(fixed.nats(bits) / rate))
    f.budget.spend(8 * n * cost(bits))
    pairs = fixed.dot(u, fixed.convolve(v, bell(across, band), band, len(u)))
    total = libmp.mpf_mul(fixed.to_raw(pairs, 2 * f.bits + bits), stretch, 2 * bits)
    if centred and ODD not in (f.parity, g.parity):
        normal = bell(libmp.fhalf, n)
        means = fixed.dot(first, normal) * fixed.dot(second, normal)
        total = libmp.mpf_sub(total, fixed.to_raw(means, 2 * (f.bits + bits)), 2 * bits)
    raw: Raw = libmp.mpf_mul(total, libmp.mpf_mul(square, density), bits)
    return raw


def _samples(f: Amplitude, h: Raw, n: int) -> list[Fixed]:
    indices = range(0 if f.parity else -n, n + 1)
    points = [libmp.from_man_exp(j * h[1], h[2]) for j in indices]
    values = f.at(points, weighted=False)
    return fixed.mirrored(values, f.parity) if f.parity else values
