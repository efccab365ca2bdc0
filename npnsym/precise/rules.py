"""Quadrature rules on one interval."""

from functools import lru_cache
from math import cos, pi
from typing import NamedTuple

from mpmath.libmp import MPZ

from npnsym.analysis.balls import Raw
from npnsym.analysis.context import working
from npnsym.precise import fixed
from npnsym.precise.fixed import Fixed


class Legendre(NamedTuple):
    """Gauss-Legendre on [-1, 1]. Each row of `tails` gives one of the top two coefficients."""

    nodes: list[Fixed]
    weights: list[Fixed]
    tails: tuple[list[Fixed], list[Fixed]]
    end: list[Fixed]  # from the values at the nodes to the value at 1


@lru_cache(maxsize=64)
def legendre(n: int, bits: int) -> Legendre:
    """The rule with an even number n of nodes, by Halley's method at a precision that triples."""
    guard = 3 * n.bit_length() + 8
    wide = bits + guard
    ladder = [wide]
    while ladder[-1] > 30 + guard:
        ladder.append(max(ladder[-1] // 3 + guard, 30 + guard) if ladder[-1] > 2 * guard else 0)
    prec = 30 + guard
    shrink = 1 - (n - 1) / (8 * n**3)
    guesses = (shrink * cos(pi * (4 * k + 3) / (4 * n + 2)) for k in range(n // 2))
    nodes = [fixed.from_float(guess, prec) for guess in guesses]
    for target in (prec, *(step for step in reversed(ladder) if step)):
        nodes = [node << (target - prec) for node in nodes]
        prec = target
        nodes = [_halley(n, *row, prec) for row in zip(nodes, *_top_two(n, nodes, prec))]
    below = _top_two(n, nodes, wide)[1]
    one = MPZ(1) << wide
    weights = [(2 * (one * one - t * t) << wide) // (n * p) ** 2 for t, p in zip(nodes, below)]
    odd = [n * w * p >> wide for w, p in zip(weights, below)]
    even = [2 * value * t >> wide for value, t in zip(odd, nodes)]

    def whole(half: list[Fixed], parity: int) -> list[Fixed]:
        half = [value >> guard for value in half]
        return [parity * value for value in half] + half[::-1]

    left, right = (
        [((t + side * one) << wide) // (n * p) for t, p in zip(nodes, below)] for side in (-1, 1)
    )
    end = [value >> guard for value in left + right[::-1]]
    return Legendre(whole(nodes, -1), whole(weights, 1), (whole(odd, -1), whole(even, 1)), end)


def _top_two(n: int, nodes: list[Fixed], prec: int) -> tuple[list[Fixed], list[Fixed]]:
    """P_n and P_(n-1) at the nodes."""
    below, top = [MPZ(1) << prec] * len(nodes), nodes
    for k in range(1, n):
        a, b = 2 * k + 1, k + 1
        below, top = top, [(a * (t * p >> prec) - k * q) // b for t, p, q in zip(nodes, top, below)]
    return top, below


def _halley(n: int, t: Fixed, top: Fixed, below: Fixed, prec: int) -> Fixed:
    gap = (MPZ(1) << prec) - (t * t >> prec)
    newton = top * gap // (n * (below - (t * top >> prec)))
    # Legendre's equation gives the second derivative from the first two.
    bend = (2 * t - n * (n + 1) * newton) * newton // (2 * gap)
    return t - (newton << prec) // ((MPZ(1) << prec) - bend)


@lru_cache(maxsize=1 << 16)
def tanh_sinh(t: float, bits: int) -> tuple[Raw, Raw]:
    """The node at t >= 0 on [0, 1], as its distance from an end, and its weight for a step of 1."""
    with working(bits + 20) as ctx:
        grown = ctx.exp(t)
        odds = ctx.exp(ctx.pi * (grown - 1 / grown) / 2)
        distance = 1 / (1 + odds)
        return distance._mpf_, (ctx.pi * (grown + 1 / grown) / 2 * odds * distance**2)._mpf_


@lru_cache(maxsize=64)
def gauss_hermite(n: int, bits: int) -> tuple[list[Fixed], list[Fixed]]:
    """Nodes and weights for the standard normal density."""
    with working(bits + 20) as ctx:
        nodes, weights = ctx.gauss_quadrature(n, "hermite")
        return (
            [fixed.to_fixed((node * ctx.sqrt(2))._mpf_, bits) for node in nodes],
            [fixed.to_fixed((weight / ctx.sqrt(ctx.pi))._mpf_, bits) for weight in weights],
        )
