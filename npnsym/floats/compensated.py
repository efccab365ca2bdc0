"""Polynomials in exact floats, summed with twice their digits.

A determinant near a correlation of 1 cancels, but its inputs are exact, so nothing need be lost.
"""

from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp

Double = tuple[Any, Any]  # a float, and what rounding left of the value

_SPLITTER = 2.0**27 + 1  # Dekker's
_MOST_TERMS = 12
_EPS = 2.0**-53
_UNDERFLOW = 1e-318


@lru_cache(maxsize=1024)
def terms_of(expr: sp.Expr) -> list[tuple[Double, list[sp.Symbol]]] | None:
    """Each term's weight and factors. None but for a short rational polynomial."""
    symbols = list(sp.ordered(expr.free_symbols))
    if not symbols or not all(
        p.is_Add or p.is_Mul or p.is_Rational or p.is_Symbol or _is_power(p)
        for p in sp.preorder_traversal(expr)
    ):
        return None
    if len(found := sp.Poly(expr, *symbols).terms()) > _MOST_TERMS:
        return None
    return [
        (_double(weight), [s for s, n in zip(symbols, powers) for _ in range(n)])
        for powers, weight in found
    ]


def _is_power(expr: sp.Expr) -> bool:
    return bool(expr.is_Pow and expr.exp in (2, 3, 4))


def _double(number: sp.Rational) -> Double:
    high = float(number)
    return high, float(number - sp.Rational(*high.as_integer_ratio())) if np.isfinite(
        high
    ) else high


def value_of(expr: sp.Expr, point: Mapping[sp.Symbol, Any]) -> tuple[Any, Any]:
    """And a bound on its error."""
    products = [
        reduce(_times, (point[symbol] for symbol in factors), weight)
        for weight, factors in terms_of(expr) or []
    ]
    high, low = reduce(_plus, products)
    value, size = high + low, sum(abs(own) for own, _ in products)
    return value, _EPS * abs(value) + 16 * _EPS**2 * size + _UNDERFLOW


def _halves(a: Any) -> Double:
    big = a * _SPLITTER
    high = big - (big - a)
    return high, a - high


def _times(a: Double, b: Any) -> Double:
    (p, q), (r, s), high = _halves(a[0]), _halves(b), a[0] * b
    return high, (p * r - high) + p * s + q * r + q * s + a[1] * b


def _plus(a: Double, b: Double) -> Double:
    high = a[0] + b[0]
    share = high - a[0]
    return high, (a[0] - (high - share)) + (b[0] - share) + a[1] + b[1]
