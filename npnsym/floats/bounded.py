"""A formula on NumPy arrays, with a running bound on each entry's rounding error.

What has no rule here comes back as NaN, and the caller finds it at high precision.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import sympy as sp
from scipy import special
from sympy.core.relational import Relational

from npnsym.analysis.balls import HOLDS
from npnsym.analysis.spelling import derivative, spelt_out
from npnsym.elementary.arrays import OnArrays, as_float64, in_floats
from npnsym.elementary.table import TABLE, Elementary, row_of
from npnsym.floats import compensated
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.gram import GramRoot
from npnsym.special.normal import NormalCDF, NormalSpread
from npnsym.symbols import x

Bounded = tuple[Any, Any]  # values, and bounds on their errors

NEGLIGIBLE = 1e-300  # an absolute error that no result need beat

_EPS = 2.0**-53
_TINY = 2.0**-1022
_UNDERFLOW = _TINY / 16  # what a value may have lost by rounding to 0; SciPy does so early
_UNKNOWN: Bounded = np.float64(np.nan), np.inf
_CONNECTIVES: dict[type, Callable[[Any], Any]] = {
    sp.And: partial(reduce, np.logical_and),
    sp.Or: partial(reduce, np.logical_or),
    sp.Not: lambda parts: np.logical_not(parts[0]),
}


class _Known(dict[sp.Expr, Bounded]):
    """What has been evaluated. Polynomials in the exact arrays, `inputs`, are compensated."""

    inputs: dict[sp.Symbol, Any] | None = None


def at(
    expr: sp.Expr,
    symbols: Sequence[sp.Symbol],
    arrays: Sequence[Any],
    careful: bool = False,
    given: dict[sp.Expr, Bounded] | None = None,
) -> Bounded:
    """Values and bounds, in the arrays' common shape. A value that is not finite has bound NaN.

    If `careful`, a determinant keeps its digits near a correlation of 1, at some cost. The parts
    that are `given` are not evaluated.
    """
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    known = _Known({symbol: (array, 0.0) for symbol, array in zip(symbols, arrays)} | (given or {}))
    known.inputs = dict(zip(symbols, arrays)) if careful else None
    with np.errstate(all="ignore"):
        value, bound = _known(spelt_out(expr), known)
        return np.broadcast_to(value, shape), np.broadcast_to(bound + 0 * value, shape)


@np.errstate(all="ignore")
def of(expr: sp.Expr, point: dict[sp.Symbol, Any]) -> Bounded:
    """Of a spelt-out expression. Either result may be one number that serves every entry."""
    return _known(expr, _Known({symbol: (array, 0.0) for symbol, array in point.items()}))


def _known(expr: sp.Expr, known: _Known) -> Bounded:
    if expr not in known:
        known[expr] = _evaluated(expr, known)
    return known[expr]


@lru_cache(maxsize=256)
def complement(r: sp.Expr) -> sp.Expr:
    """1 - r^2 over one denominator, so that what cancels is a polynomial."""
    above, below = sp.fraction(sp.together(r**2))
    return (below - above) / below


def _evaluated(expr: sp.Expr, known: _Known) -> Bounded:
    kind = type(expr)
    if expr.is_Atom and expr.is_real:
        value = as_float64(expr)
        exact = expr.is_Rational and expr.q & (expr.q - 1) == 0 and abs(expr.p) < 2**53
        return value, 0.0 if (exact and abs(value) > _TINY) or expr == 0 else _rounding(value)
    if (
        known.inputs
        and expr.is_Add
        and compensated.terms_of(expr)
        and expr.free_symbols <= set(known.inputs)
    ):
        return compensated.value_of(expr, known.inputs)
    if known.inputs and kind is GramRoot:
        return _root(_known(spelt_out(expr.args[1] - expr.args[0] ** 2), known))
    if known.inputs and kind in _WITH_SINE:
        sine = _root(_known(spelt_out(complement(expr.args[-1])), known))
        return _WITH_SINE[kind](*(_known(spelt_out(u), known) for u in expr.args), sine)
    if kind is sp.hyper and (len(expr.ap), len(expr.bq)) == (2, 1):
        return _hypergeometric(*(_known(u, known) for u in (*expr.ap, *expr.bq, expr.argument)))
    if expr.is_Add and (call := _reflected(expr)):
        value, error = _known(spelt_out(call.args[0]), known)
        return _elementary(call, TABLE[sp.erfc], [(-value, error)])
    if kind is sp.Piecewise:
        return _branches(expr, known)
    row = row_of(expr)
    if kind not in _RULES and not (row and row.floats):
        return _UNKNOWN
    arguments = [_known(spelt_out(argument), known) for argument in expr.args]
    if kind is sp.log and sp.S.One in sp.Add.make_args(expr.args[0]):
        found = _log1p(_known(spelt_out(expr.args[0] - 1), known))
    elif kind in _RULES or not row:
        found = _RULES[kind](*arguments)
    else:
        found = _elementary(expr, row, arguments)
    if kind in (sp.Pow, sp.log) and (terms := _exponentials(expr.args[0])):
        overflows = np.isinf(arguments[0][0])
        if overflows.any():
            logarithm = _logarithm_of_sum([_known(spelt_out(term), known) for term in terms])
            again = logarithm if kind is sp.log else _exp(_times(arguments[1], logarithm))
            return np.where(overflows, again[0], found[0]), np.where(overflows, again[1], found[1])
    return found


@lru_cache(maxsize=1024)
def _reflected(total: sp.Expr) -> sp.Expr | None:
    """SymPy writes erfc(-u) as 2 - erfc(u), which cancels. This is that erfc(u)."""
    return 2 - total if isinstance(2 - total, sp.erfc) else None


def _log1p(a: Bounded) -> Bounded:
    value = np.log1p(a[0])
    return value, a[1] / np.maximum(1 + a[0] - a[1], 0) + 2 * _rounding(value)


@lru_cache(maxsize=1024)
def _exponentials(total: sp.Expr) -> list[sp.Expr]:
    """The logarithm of each term, if all are positive multiples of exponentials, as in 1 + e^x."""
    logarithms = []
    for term in sp.Add.make_args(total.replace(sp.cosh, lambda u: (sp.exp(u) + sp.exp(-u)) / 2)):
        weight, rest = term.as_coeff_Mul()
        if not (weight > 0 and (rest == 1 or isinstance(rest, sp.exp))):
            return []
        logarithms.append(sp.log(weight) + (0 if rest == 1 else rest.exp))
    return logarithms


def _logarithm_of_sum(logarithms: list[Bounded]) -> Bounded:
    value = reduce(np.logaddexp, (own for own, _ in logarithms))
    return value, sum(error for _, error in logarithms) + len(logarithms) * _rounding(value)


def _exp(a: Bounded) -> Bounded:
    value = np.exp(a[0])
    return value, np.exp(a[0] + a[1]) * a[1] + 2 * _rounding(value)


def _elementary(expr: sp.Expr, row: Elementary, arguments: list[Bounded]) -> Bounded:
    """NumPy's functions are right to their last place or two, and SciPy's at a nearby argument."""
    *parameters, (u, error) = arguments
    if any(np.ndim(value) for value, _ in parameters):
        return _UNKNOWN
    value = in_floats(row)(*(value for value, _ in parameters), u)
    rounding = 2 * _rounding(value, (u, error))
    if not hasattr(np, str(row.floats)):
        error = error + _EPS * abs(u)
    elif _is_exact(error):
        return value, rounding
    slope = value if row.function is sp.exp else plain(_slope(expr.func, expr.args[:-1]), u)
    # A first-order bound says nothing where the argument has lost its digits.
    carried = np.where(error < 1e-6 * (1 + abs(u)), abs(slope) * error, np.inf)
    return value, carried + rounding


def _is_exact(error: Any) -> bool:
    return np.ndim(error) == 0 and error == 0


@lru_cache(maxsize=256)
def _slope(function: type, parameters: tuple[sp.Expr, ...]) -> sp.Expr:
    return derivative(function(*parameters, x, evaluate=False))


def plain(expr: sp.Expr, u: Any) -> Any:
    """An expression in x, with no bound."""
    return OnArrays({x: u})(expr)


@lru_cache(maxsize=1024)
def never_cancels(expr: sp.Expr) -> bool:
    """Whether `plain` keeps its digits, unless it leaves the range of floats on the way."""
    if expr.is_Mul or isinstance(expr, sp.Abs | sp.sign) or (expr.is_Pow and expr.exp.is_Rational):
        return all(map(never_cancels, expr.args))
    if expr.is_Add:  # odd powers of x have its sign, and even ones are positive
        terms = [term.as_coeff_exponent(x) for term in expr.args]
        kinds = {(c > 0, n % 2) if c.is_Rational and n.is_Integer else None for c, n in terms}
        return len(kinds) == 1 and None not in kinds
    row = row_of(expr)
    return expr.is_Atom or bool(row and hasattr(np, str(row.floats)) and expr.args == (x,))


def _stepwise(function: Callable[[Any], Any], u: Bounded) -> Bounded:
    """Exact, unless the argument is too near a step to say on which side it is."""
    value = function(u[0])
    if _is_exact(u[1]):
        return value, 0.0
    margin = u[1] + _EPS * 2 * abs(u[0])
    return value, np.where(function(u[0] - margin) == function(u[0] + margin), 0.0, np.inf)


def _extreme(function: Any) -> Callable[..., Bounded]:
    def pair(a: Bounded, b: Bounded) -> Bounded:
        value, error = function(a[0], b[0]), np.maximum(a[1], b[1])
        if _is_exact(error):
            return value, 0.0
        return value, np.where(
            abs(a[0] - b[0]) > a[1] + b[1], np.where(value == a[0], a[1], b[1]), error
        )

    return lambda *parts: reduce(pair, parts)


def _branches(expr: sp.Piecewise, known: _Known) -> Bounded:
    value, error = _UNKNOWN
    for branch, condition in reversed(expr.args):
        (own, own_error), (holds, doubt) = _known(branch, known), _condition(condition, known)
        value, error = np.where(holds, own, value), np.where(holds, own_error, error) + doubt
    return value, error


def _condition(condition: Any, known: _Known) -> Bounded:
    """Where it holds; and infinity where that is in doubt."""
    if isinstance(condition, Relational):
        (a, first), (b, second) = (_known(side, known) for side in condition.args)
        signs, doubt = _stepwise(np.sign, (a - b, first + second))
        return np.isin(signs, list(HOLDS[condition.rel_op])), doubt
    if not condition.args:
        return bool(condition), 0.0
    if type(condition) not in _CONNECTIVES:
        return False, np.inf
    holds, doubts = zip(*(_condition(part, known) for part in condition.args))
    return _CONNECTIVES[type(condition)](holds), sum(doubts)


def _rounding(value: Any, *sources: Bounded) -> Any:
    """A value that is 0 because a source is exactly 0 has not underflowed."""
    error = _EPS * abs(value)
    if not (lost := error < _UNDERFLOW).any():
        return error
    for source, source_error in sources:
        lost = lost & ((source != 0) | (source_error != 0))
    return error + _UNDERFLOW * lost


def _sum(*terms: Bounded) -> Bounded:
    value, error = terms[0]
    for u, own in terms[1:]:
        value = value + u
        error = error + own + _EPS * abs(value)
    return value, error


def _times(a: Bounded, b: Bounded) -> Bounded:
    if _is_exact(a[1]) and np.ndim(a[0]) == 0 and a[0] == -1:
        return -b[0], b[1]
    value = a[0] * b[0]
    error = _rounding(value, a, b)
    error = error if _is_exact(b[1]) else error + abs(a[0]) * b[1]
    return value, error if _is_exact(a[1]) else error + (abs(b[0]) + b[1]) * a[1]


def _power(a: Bounded, b: Bounded) -> Bounded:
    (base, error), (exponent, exponent_error) = a, b
    if np.ndim(exponent) == 0 and exponent == 0.5:
        value = np.sqrt(np.where((base < 0) & (-base <= error), 0, base))
        return value, error / (value + np.sqrt(error) + _TINY) * 2 + _EPS * value
    if np.ndim(exponent) == 0 and exponent in range(2, 9):  # NumPy's power is far slower
        return reduce(_times, [a] * int(exponent))
    value = base**exponent
    relative = abs(exponent) * error / (abs(base) + _TINY)
    if np.ndim(exponent) or exponent not in (-0.5, -1, 1.5, 2):
        relative = relative + exponent_error * abs(np.log(abs(base) + _TINY))
    return value, np.where(relative < 0.1, abs(value) * relative, np.inf) + 2 * _rounding(value, a)


def _arc(function: Any) -> Callable[[Bounded], Bounded]:
    def rule(a: Bounded) -> Bounded:
        u, error = _correlation(a)
        value = function(u)
        return value, error / np.sqrt(1 - u * u + error / 4 + _TINY) + 2 * _EPS * abs(value)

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


def _angle(y: Bounded, x: Bounded) -> Bounded:
    """Of a point on the unit circle."""
    value = np.arctan2(y[0], x[0])
    return value, abs(x[0]) * y[1] + abs(y[0]) * x[1] + 2 * _EPS * abs(value)


def _bivariate(a: Bounded, b: Bounded, c: Bounded, sine: Bounded | None = None) -> Bounded:
    """By Owen's T, whose accuracy is absolute. `sine` is sqrt(1 - r^2), if known better."""
    h, k, (r, r_error) = a[0] + 0.0, b[0] + 0.0, _correlation(c)
    gap = np.sqrt((1 - r) * (1 + r)) if sine is None else sine[0]
    # The error in the angle acos(r). Near a correlation of 0, the sine tells little about it.
    turn = (
        (r_error + _EPS) / gap
        if sine is None
        else (sine[1] + 4 * _EPS * gap) * 2 + 2 * r_error * gap
    )
    is_near = sine is not None and abs(r) > 0.5
    side = np.copysign(1, r)
    slack = side * gap * gap / (1 + abs(r))  # side - r
    halves = [special.ndtr(h) / 2, special.ndtr(k) / 2]
    leads = [np.where(is_near, q - side * p + slack * p, q - r * p) for p, q in ((h, k), (k, h))]
    wedges = [special.owens_t(p, lead / (p * gap)) for p, lead in zip((h, k), leads)]
    apart = np.where((h * k > 0) | ((h * k == 0) & (h + k >= 0)), 0, 0.5)
    ends = np.where(r > 0, 2 * np.minimum(*halves), np.maximum(2 * sum(halves) - 1, 0))
    value = np.where(gap > 0, sum(halves) - sum(wedges) - apart, ends)
    carried = _density(h) * a[1] + _density(k) * b[1] + _density(h) * turn
    return value, carried + 16 * _rounding(sum(halves) + apart)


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
    sp.Abs: lambda a: (abs(a[0]), a[1]),
    sp.Max: _extreme(np.maximum),
    sp.Min: _extreme(np.minimum),
    sp.sign: partial(_stepwise, np.sign),
    sp.floor: partial(_stepwise, np.floor),
    sp.Heaviside: lambda a, middle: _stepwise(lambda u: np.heaviside(u, middle[0]), a),
    sp.asin: _arc(np.arcsin),
    sp.acos: _arc(np.arccos),
    NormalCDF: _normal_cdf,
    NormalSpread: _normal_spread,
    BivariateNormalCDF: _bivariate,
    GramRoot: _gram_root,
}
_WITH_SINE: dict[type, Callable[..., Bounded]] = {
    sp.asin: _angle,
    sp.acos: lambda cosine, sine: _angle(sine, cosine),
    BivariateNormalCDF: _bivariate,
}
