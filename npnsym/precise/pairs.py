"""The defining integral of a pair, at a correlation that is neither 0, 1 nor -1.

With each function under the weight exp(-z^2 / (2 + 2 rho)), what is left of the joint density is
the kernel exp(-sharpness (z - z')^2). The double sum over two rules is then a convolution: at once
for the trapezoid rule, and for panels after each is spread onto a uniform grid.
"""

from collections import defaultdict
from itertools import repeat
from math import ceil, log, pi, sqrt
from operator import add, mul, sub

from flint import arb, arb_poly, ctx

from npnsym.analysis.precision import ONE, ZERO, power_of_two, size, within
from npnsym.precise.rules import Rule, bell, dot, power_sums
from npnsym.precise.work import Work, cost


def rule_error(f: Rule, g: Rule, kernel_error: arb) -> arb:
    """Of the double sum: from each rule in turn, and from a kernel that is off by so much."""
    return within(f.error * g.norm + g.error * f.norm + kernel_error * f.norm * g.norm)


def by_convolution(f: Rule, g: Rule, sharpness: arb, bits: int, work: Work) -> arb:
    """The integral of F(z) G(z') times the kernel, from two trapezoid rules with the same step."""
    assert f.step is not None
    rate, (m, n) = sharpness * f.step * f.step, (len(f.masses) // 2, len(g.masses) // 2)
    band = min(m + n, ceil(sqrt(bits * log(2) / max(float(rate), 1e-300))))
    work.spend(40 * (m + n) * cost(ctx.prec))
    (masses, first), (half, second) = _fixed(g.masses, g.norm), _fixed(bell(rate, band)[band:], ONE)
    smoothed = (arb_poly(masses) * arb_poly(half[:0:-1] + half)).coeffs()
    shift = n + band - m
    total = dot(f.masses[max(-shift, 0) :], smoothed[max(shift, 0) :])
    cut_off = (-rate * band**2).exp() if band < m + n else ZERO
    return total + rule_error(f, g._replace(error=g.error + first), cut_off + 2 * second)


def _fixed(values: list[arb], largest: arb) -> tuple[list[arb], arb]:
    """As exact multiples of one unit, which Arb convolves faster; and the total error."""
    offset = power_of_two(max(size(largest), -1e18) + 2)
    shifted = list(map(add, values, repeat(offset)))
    return list(map(sub, map(arb.mid, shifted), repeat(offset))), sum(shifted, ZERO).rad()


def by_spreading(f: Rule, g: Rule, sharpness: arb, bits: int, work: Work) -> arb:
    """The same from any two rules.

    The kernel is the integral over u of two narrower ones, around z and around z'. The trapezoid
    rule in u is exact but for a relative error that is known.
    """
    nats = (bits + 4) * log(2)
    rate, reach = arb(pi**2 / (2 * nats)), ceil(sqrt(2) * nats / pi) + 1
    step = (rate / (2 * sharpness)).sqrt()
    work.require(sum(len(rule.nodes) for rule in (f, g)) * _spreading_cost(reach))
    first = _spread(f, step, rate, reach, work)
    second = first if g is f else _spread(g, step, rate, reach, work)
    total = sum((value * second[k] for k, value in first.items() if k in second), ZERO)
    aliasing, cut_off = (
        3 * (-(arb.pi() ** 2) / (2 * rate)).exp(),
        4 * reach * (-rate * reach**2).exp(),
    )
    return total * (2 * rate / arb.pi()).sqrt() + rule_error(f, g, aliasing + cut_off)


def _spreading_cost(reach: int) -> float:
    """For each node."""
    return (30 + 8 * sqrt(reach)) * cost(ctx.prec) + 3 * reach * (cost(ctx.prec) - 0.17)


def _spread(rule: Rule, step: arb, rate: arb, reach: int, work: Work) -> dict[int, arb]:
    """At each point k of the grid, the sum of the masses times exp(-rate (k - z/step)^2)."""
    cells: dict[int, list[tuple[arb, arb]]] = defaultdict(list)
    width = step * reach
    for z, mass in zip(rule.nodes, rule.masses):
        place = z / width
        cell = (place + 0.5).mid().floor()
        cells[int(cell.fmpz())].append(((place - cell) * reach, mass))
    half = reach + reach // 2 + 2
    weights, grid = bell(rate, half), defaultdict[int, arb](lambda: ZERO)
    for index, members in cells.items():
        work.spend((len(members) + 10) * _spreading_cost(reach))
        starts = [mass * (-rate * offset * (offset + 2 * half)).exp() for offset, mass in members]
        ratios = [(2 * rate * offset).exp() for offset, _ in members]
        sums = power_sums(starts, ratios, 2 * half + 1)
        for k, value in enumerate(map(mul, sums, weights), index * reach - half):
            grid[k] += value
    return grid
