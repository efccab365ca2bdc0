"""A smooth expression on a box in the complex plane, around a stretch of the real line.

A finite result proves that the expression is analytic on the box, and bounds it there. That is all
that the error of a quadrature rule or of a polynomial fit depends on.
"""

from functools import lru_cache, reduce
from operator import add, mul
from typing import Any

import sympy as sp
from flint import acb, arb

from npnsym.analysis.balls import ball, hypergeometric, method_of, value_at, whole_power
from npnsym.analysis.precision import INFINITY
from npnsym.analysis.spelling import derivative, rebuilt, through_logarithms, varies
from npnsym.elementary import NOT_ANALYTIC, Elementary, reciprocal, row_of
from npnsym.symbols import x

_MOST_DERIVATIVES = 8
_LOG_X = sp.Dummy("w")


class _Quotient(sp.Function):
    """Of a part and its derivative: a bound on that part over its zero, if the part is analytic."""


def bound_on(expr: sp.Expr, box: acb, wanted: arb = INFINITY) -> arb:
    """The largest size of `expr` on a box that meets the real line; infinite if not analytic.

    More is tried for a bound that is larger than `wanted`.
    """
    value = _enclosed(expr, known := {x: box})
    if value.is_finite() and value.abs_upper() > wanted:
        value = _by_slope(expr, known)
    if not value.is_finite() and (other := through_logarithms(expr)) is not expr:
        value = _enclosed(other, {x: box})
    return value.abs_upper() if value.is_finite() else INFINITY


def bound_in_logarithm(expr: sp.Expr, box: acb) -> arb:
    """The same for x times `expr` at x = exp(w), on a box of w. x = 0 may be a branch point."""
    radius = box.real.upper().exp().upper()
    known = {x: acb(arb(0, radius), arb(0, radius)), _LOG_X: box}
    value = _enclosed(_in_logarithm(expr), known)
    return value.abs_upper() if value.is_finite() else INFINITY


@lru_cache(maxsize=256)
def _in_logarithm(expr: sp.Expr) -> sp.Expr:
    """Term by term, so that the powers of x in each are merged before they are bounded."""
    terms = sp.Add.make_args(_unwound(expr))
    return sp.Add(*(term * sp.exp(_LOG_X) for term in terms))


def _unwound(expr: sp.Expr) -> sp.Expr:
    """With the zero at x = 0 taken out of each part that is under a root, a logarithm or a line.

    By Taylor's theorem, u / x^k lies in any convex set that holds u^(k) / k! all around 0. So the
    result is a bound on `expr`, and not equal to it.
    """
    if not varies(expr) or expr.is_Atom:
        return expr
    is_root = expr.is_Pow and not (expr.exp.is_Integer and expr.exp > 0) and not varies(expr.exp)
    if is_root or isinstance(expr, sp.log):
        u, order = expr.args[0], 0
        while order < _MOST_DERIVATIVES and u.xreplace({x: sp.S.Zero}) == 0:
            u, order = derivative(u) / (order + 1), order + 1
        if order and is_root:
            return sp.exp(order * expr.exp * _LOG_X) * sp.Pow(
                _Quotient(expr.base, u), expr.exp, evaluate=False
            )
        if order:
            return order * _LOG_X + sp.log(_Quotient(expr.args[0], u), evaluate=False)
    return rebuilt(expr, [_unwound(argument) for argument in expr.args])


def _enclosed(expr: Any, known: dict[sp.Expr, Any]) -> Any:
    if (value := known.get(expr)) is None:
        value = known[expr] = _evaluated(expr, known) if _moves(expr) else acb(ball(expr))
    return value


@lru_cache(maxsize=4096)
def _moves(expr: sp.Expr) -> bool:
    return varies(expr) or expr.has(_LOG_X)


def _evaluated(expr: Any, known: dict[sp.Expr, Any]) -> Any:
    arguments = (expr.argument, *expr.ap, *expr.bq) if isinstance(expr, sp.hyper) else expr.args
    parts = [_enclosed(argument, known) for argument in arguments]
    if not all(map(acb.is_finite, parts)):
        return NOT_ANALYTIC
    if expr.is_Add or expr.is_Mul:
        return reduce(add if expr.is_Add else mul, parts)
    if isinstance(expr, _Quotient):
        return parts[1]
    value = _applied(expr, parts)
    place = -1 if row_of(expr) else 0
    if (
        not value.is_finite()
        and _LOG_X not in known
        and (tight := _by_slope(arguments[place], known)) is not parts[place]
    ):
        parts[place] = tight
        return _applied(expr, parts)
    return value


def _by_slope(u: sp.Expr, known: dict[sp.Expr, Any], depth: int = 0) -> Any:
    """The mean value form, where terms that cancel have made the plain box far too wide."""
    plain, slope, box = _enclosed(u, known), derivative(u), known[x]
    if depth == _MOST_DERIVATIVES or not varies(slope) or not plain.is_finite():
        return plain
    centre = box.real.mid()
    if not plain.rad() > 8 * abs(value_at(slope, centre)) * box.rad():
        return plain
    tight = value_at(u, centre) + _by_slope(slope, known, depth + 1) * (box - centre)
    return tight if tight.rad() < plain.rad() else plain


def _applied(expr: Any, parts: list[acb]) -> Any:
    if expr.is_Pow and expr.exp.is_Integer:
        return whole_power(parts[0] if expr.exp > 0 else reciprocal(parts[0]), abs(int(expr.exp)))
    if expr.is_Pow:
        return (parts[0].log(analytic=True) * parts[1]).exp()
    if row := row_of(expr):
        *parameters, z = parts
        method = row.box or method_of(row, acb)
        return method(z, *parameters) if _is_off_cuts(row, z) else NOT_ANALYTIC
    # What is left is a hypergeometric function, which is cut from 1 onward unless it is entire.
    entire = len(expr.ap) <= len(expr.bq)
    return hypergeometric(expr, *parts) if entire or parts[0].real < 1 else NOT_ANALYTIC


def _is_off_cuts(row: Elementary, z: acb) -> bool:
    """The real line outside the domain is a branch cut."""
    least, most = row.domain
    return (least is sp.S.NegativeInfinity or z.real > ball(least)) and (
        most is sp.S.Infinity or z.real < ball(most)
    )
