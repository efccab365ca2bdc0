"""The two arithmetics of the nested rules: NumPy's floats, and arrays of Arb's numbers."""

from collections.abc import Mapping
from functools import lru_cache
from math import log
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import arb, ctx

from npnsym.analysis.balls import ball, method_of
from npnsym.analysis.precision import precision
from npnsym.elementary.arrays import OnArrays
from npnsym.elementary.table import Elementary
from npnsym.precise.work import cost

_ARB = np.frompyfunc(arb, 1, 1)


class _OnBalls(OnArrays):
    def number(self, expr: sp.Expr) -> Any:
        return np.array(arb.nan() if expr is sp.nan else ball(expr), dtype=object)

    def function(self, row: Elementary, *arguments: Any) -> Any:
        method = np.frompyfunc(method_of(row, arb), len(arguments), 1)
        return method(arguments[-1], *arguments[:-1])

    def floor(self, u: Any) -> Any:
        return np.frompyfunc(lambda value: value.mid().floor(), 1, 1)(u)


class Numbers(NamedTuple):
    """Floats, or else balls at the working precision."""

    in_floats: bool

    @property
    def bits(self) -> int:
        return 53 if self.in_floats else ctx.prec - 8

    @property
    def cost(self) -> float:
        """Of one operation on one entry."""
        return 0.004 if self.in_floats else 2.5 * cost(ctx.prec)

    def of(self, floats: Any) -> Any:
        return floats if self.in_floats else _ARB(floats)

    def constant(self, value: arb) -> Any:
        return float(value) if self.in_floats else np.array(value, dtype=object)

    def evaluator(self, point: Mapping[sp.Symbol, Any]) -> OnArrays:
        return (OnArrays if self.in_floats else _OnBalls)(point)


class PanelRule(NamedTuple):
    """On [-1, 1]. `probes` are further weights, from which its error is estimated."""

    nodes: Any
    weights: Any
    probes: Any


def _tabled(numbers: Numbers, *tables: Any) -> PanelRule:
    kind = float if numbers.in_floats else object
    return PanelRule(*(np.array(table, dtype=object).astype(kind) for table in tables))


@lru_cache(maxsize=256)
def legendre(order: int, numbers: Numbers, bits: int) -> PanelRule:
    """The probes give the middle two Legendre coefficients, and the top two."""
    with precision(bits + 32):
        nodes, weights = zip(*(arb.legendre_p_root(order, k, weight=True) for k in range(order)))
        degrees = (order // 2 - 1, order // 2, order - 2, order - 1)
        probes = [
            [(w * z.legendre_p(n) * arb(2 * n + 1).sqrt()).mid() for n in degrees]
            for z, w in zip(nodes, weights)
        ]
    return _tabled(numbers, nodes, weights, probes)


@lru_cache(maxsize=256)
def legendre_in_angle(order: int, numbers: Numbers, bits: int) -> PanelRule:
    """With z = sin(pi u / 2), a square root at either end is smooth."""
    plain = legendre(order, Numbers(False), bits)
    with precision(bits + 32):
        angles = plain.nodes * (arb.pi() / 2)
        slopes = np.cos(angles) * (arb.pi() / 2)
        return _tabled(
            numbers, np.sin(angles), plain.weights * slopes, plain.probes * slopes[:, None]
        )


@lru_cache(maxsize=256)
def tanh_sinh(order: int, numbers: Numbers, bits: int) -> PanelRule:
    """For a singularity at an end. The probes give the sum, and its change from twice the step."""
    with precision(bits + 32):
        step = (arb(bits * log(2)) / arb.pi()).asinh() / (order // 2)
        ks = range(-(order // 2), order // 2 + 1)
        turns = [arb.pi() / 2 * (k * step).sinh() for k in ks]
        weights = [
            arb.pi() / 2 * step * (k * step).cosh() / u.cosh() ** 2 for k, u in zip(ks, turns)
        ]
        probes = [[w, w * (2 * (k % 2) - 1)] for k, w in zip(ks, weights)]
        return _tabled(numbers, [u.tanh() for u in turns], weights, probes)
