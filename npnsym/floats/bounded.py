"""A formula on NumPy arrays, with a running bound on each entry's rounding error.

What has no rule here comes back as NaN, and the caller finds it at high precision.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.gram import GramRoot
from npnsym.special.normal import NormalCDF, NormalSpread

Bounded = tuple[Any, Any]  # values, and bounds on their errors

_EPS = 2.0**-53
_TINY = 2.0**-1022
# Each function, and a bound on its slope from its argument and its value.
_UNARY: dict[type, tuple[Any, Callable[[Any, Any], Any]]] = {
    sp.exp: (np.exp, lambda _, v: v),
    sp.log: (np.log, lambda u, _: 1 / u),
    sp.sin: (np.sin, lambda *_: 1),
    sp.cos: (np.cos, lambda *_: 1),
    sp.sinh: (np.sinh, lambda _, v: 1 + abs(v)),
    sp.cosh: (np.cosh, lambda _, v: v),
    sp.tanh: (np.tanh, lambda *_: 1),
    sp.atan: (np.arctan, lambda *_: 1),
    sp.Abs: (np.abs, lambda *_: 1),
    sp.erf: (special.erf, lambda u, _: 1.2 * np.exp(-u * u)),
    sp.erfc: (special.erfc, lambda u, _: 1.2 * np.exp(-u * u)),
    sp.erfi: (special.erfi, lambda u, _: 1.2 * np.exp(u * u)),
    sp.gamma: (special.gamma, lambda u, v: abs(v * special.digamma(u))),
}


def at(expr: sp.Expr, symbols: Sequence[sp.Symbol], arrays: Sequence[Any]) -> Bounded:
    """Values and bounds, in the arrays' common shape. A value that is not finite has bound NaN."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    with np.errstate(all="ignore"):
        value, bound = _known(expr, {s: (array, 0.0) for s, array in zip(symbols, arrays)})
        return np.broadcast_to(value, shape), np.broadcast_to(bound + 0 * value, shape)


def _known(expr: sp.Expr, known: dict[sp.Expr, Bounded]) -> Bounded:
    if expr not in known:
        known[expr] = _evaluated(expr, known)
    return known[expr]


def _evaluated(expr: sp.Expr, known: dict[sp.Expr, Bounded]) -> Bounded:
    kind = type(expr)
    if expr.is_Atom and expr.is_real:
        value = _float(expr)
        return value, 0.0 if expr.is_Integer and abs(value) < 2**53 else _rounding(value)
    if kind is sp.hyper and (len(expr.ap), len(expr.bq)) == (2, 1):
        return _hypergeometric(*(_known(u, known) for u in (*expr.ap, *expr.bq, expr.argument)))
    if kind not in _UNARY and kind not in _RULES:
        return np.float64(np.nan), np.inf
    arguments = [_known(argument, known) for argument in expr.args]
    if kind in _RULES:
        return _RULES[kind](*arguments)
    (function, slope), (u, error) = _UNARY[kind], arguments[0]
    value = function(u)
    return value, slope(u, value) * (error + _EPS * abs(u)) + 2 * _rounding(value)


@lru_cache(maxsize=4096)
def _float(number: sp.Expr) -> Any:
    return np.float64(float(number))


def _rounding(value: Any) -> Any:
    return _EPS * abs(value) + _EPS * _TINY * 4


def _sum(*terms: Bounded) -> Bounded:
    return sum(u for u, _ in terms), sum(error + _EPS * abs(u) for u, error in terms)


def _times(a: Bounded, b: Bounded) -> Bounded:
    value = a[0] * b[0]
    return value, abs(a[0]) * b[1] + (abs(b[0]) + b[1]) * a[1] + _rounding(value)


def _power(a: Bounded, b: Bounded) -> Bounded:
    (base, error), (exponent, exponent_error) = a, b
    if np.ndim(exponent) == 0 and exponent == 0.5:
        value = np.sqrt(np.where((base < 0) & (-base <= error), 0, base))
        return value, error / (value + np.sqrt(error) + _TINY) * 2 + _rounding(value)
    value = base**exponent
    relative = abs(exponent) * error / (abs(base) + _TINY)
    if np.ndim(exponent) or exponent not in (-0.5, -1, 1.5, 2):
        relative = relative + exponent_error * abs(np.log(abs(base) + _TINY))
    return value, np.where(relative < 0.1, abs(value) * relative, np.inf) + 2 * _rounding(value)


def _arc(function: Any) -> Callable[[Bounded], Bounded]:
    def rule(a: Bounded) -> Bounded:
        u, error = _correlation(a)
        value = function(u)
        return value, error / np.sqrt(1 - u * u + error / 4 + _TINY) + 2 * _rounding(value)

    return rule


def _correlation(a: Bounded) -> Bounded:
    """A value that is past 1 by no more than rounding is 1."""
    u, error = a
    return np.where(abs(u) <= 1 + error + 4 * _EPS, np.clip(u, -1, 1), np.nan), error


def _root(a: Bounded) -> Bounded:
    return _power(a, (np.float64(0.5), 0.0))


def _standardised(u: Bounded, v: Bounded) -> Bounded:
    return _times(u, _power(_root(v), (np.float64(-1), 0.0)))


def _density(z: Any) -> Any:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def _normal_cdf(u: Bounded, v: Bounded) -> Bounded:
    z, error = _standardised(u, v)
    value = np.where(u[0] == 0, 0.5, special.ndtr(z))
    return value, _density(z) * (error + _EPS * abs(z)) + 4 * _rounding(value)


def _normal_spread(u: Bounded, v: Bounded) -> Bounded:
    z, error = _standardised(u, v)
    bell = np.where(u[0] == 0, _density(0.0), _density(z))
    return _times(_root(v), (bell, bell * abs(z) * (error + _EPS * abs(z)) + 4 * _rounding(bell)))


def _bivariate(a: Bounded, b: Bounded, c: Bounded) -> Bounded:
    """By Owen's T, whose accuracy is absolute: the bound sends the tails to high precision."""
    h, k, (r, r_error) = a[0] + 0.0, b[0] + 0.0, _correlation(c)
    gap = np.sqrt((1 - r) * (1 + r))
    halves = [special.ndtr(h) / 2, special.ndtr(k) / 2]
    wedges = [special.owens_t(p, (q - r * p) / (p * gap)) for p, q in ((h, k), (k, h))]
    apart = np.where((h * k > 0) | ((h * k == 0) & (h + k >= 0)), 0, 0.5)
    ends = np.where(r > 0, 2 * np.minimum(*halves), np.maximum(2 * sum(halves) - 1, 0))
    value = np.where(gap > 0, sum(halves) - sum(wedges) - apart, ends)
    carried = _density(h) * a[1] + _density(k) * b[1] + _density(h) * (r_error + _EPS) / gap
    return value, carried + 16 * _EPS * (sum(halves) + apart)


def _hypergeometric(a: Bounded, b: Bounded, c: Bounded, z: Bounded) -> Bounded:
    """SciPy's loses digits near 1, so only the rest of the range is trusted."""
    value = special.hyp2f1(a[0], b[0], c[0], _correlation(z)[0])
    trusted = (z[0] < 0.9) & (abs(a[0]) + abs(b[0]) < 8)
    return value, np.where(trusted, 100 * (z[1] + _EPS) * (1 + abs(value)), np.inf)


def _gram_root(c: Bounded, p: Bounded) -> Bounded:
    square, error = _times(c, c)
    return _root(_sum(p, (-square, error + 8 * _EPS * square)))


_RULES: dict[type, Callable[..., Bounded]] = {
    sp.Add: _sum,
    sp.Mul: lambda *factors: reduce(_times, factors),
    sp.Pow: _power,
    sp.asin: _arc(np.arcsin),
    sp.acos: _arc(np.arccos),
    NormalCDF: _normal_cdf,
    NormalSpread: _normal_spread,
    BivariateNormalCDF: _bivariate,
    GramRoot: _gram_root,
}
