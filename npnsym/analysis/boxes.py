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
from npnsym.analysis.spelling import (
    derivative,
    operations,
    rebuilt,
    seen_from,
    spelt_out,
    through_logarithms,
    varies,
)
from npnsym.analysis.switches import singular_parts, singular_points
from npnsym.elementary.enclosures import NOT_ANALYTIC, reciprocal
from npnsym.elementary.table import Elementary, row_of
from npnsym.symbols import x

_MOST_DERIVATIVES = 8
_MOST_OPERATIONS = 200  # in a derivative that is worth enclosing
_LOG_X = sp.Dummy("w")


class _Quotient(sp.Function):
    """Of u and u^(k) / k!, where u has a zero of order k at 0: a bound on u / x^k.

    By Taylor's theorem, that lies in any convex set that holds the second all around 0.
    """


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

    The result is a bound on `expr`, and not equal to it.
    """
    if not varies(expr) or expr.is_Atom:
        return expr
    is_root = expr.is_Pow and not (expr.exp.is_Integer and expr.exp > 0) and not varies(expr.exp)
    if is_root or isinstance(expr, sp.log):
        order, quotient = _zero_of(expr.args[0])
        if order and is_root:
            return sp.exp(order * expr.exp * _LOG_X) * sp.Pow(quotient, expr.exp, evaluate=False)
        if order:
            return order * _LOG_X + sp.log(quotient, evaluate=False)
    return rebuilt(expr, [_unwound(argument) for argument in expr.args])


def _zero_of(u: sp.Expr) -> tuple[int, _Quotient]:
    """Its order at x = 0, and what is left of `u` without it."""
    order, rest = 0, u
    while order < _MOST_DERIVATIVES and rest.xreplace({x: sp.S.Zero}) == 0:
        order, rest = order + 1, derivative(rest) / (order + 1)
    return order, _Quotient(u, rest)


def across_removable(expr: sp.Expr, box: acb) -> acb:
    """The values on a box that holds, or is near, a point where `expr` is 0/0 but has a limit."""
    for point in singular_points(expr, box.real):
        if (filled := _filled(seen_from(expr, point, 1))).has(_Quotient):
            around = (box - ball(spelt_out(point))).union(acb(0))
            if (value := _enclosed(filled, {x: around})).is_finite():
                return value
    return NOT_ANALYTIC


@lru_cache(maxsize=1024)
def _filled(expr: sp.Expr) -> sp.Expr:
    """With the zeros at x = 0 cancelled between each numerator and its denominator."""
    if not _is_singular(expr):
        return expr
    if expr.is_Add:  # a term may have a limit alone, or only with the others
        terms = [_filled(term) for term in expr.args]
        alone = [term for term in terms if not _is_singular(term)]
        rest = sp.Add(*(own for own, term in zip(expr.args, terms) if _is_singular(term)))
        return sp.Add(*alone, _cancelled(rest))
    if expr.is_Mul and (whole := _cancelled(expr)) != expr:
        return whole
    return rebuilt(expr, [_filled(argument) for argument in expr.args])


def _is_singular(expr: sp.Expr) -> bool:
    plain = expr.xreplace({part: sp.Dummy() for part in expr.atoms(_Quotient)})
    return any(u.xreplace({x: sp.S.Zero}) == 0 for u in singular_parts(plain))


def _cancelled(expr: sp.Expr) -> sp.Expr:
    if operations(expr) > _MOST_OPERATIONS:
        return expr
    plain = expr.replace(sp.sinc, lambda u: sp.sin(u) / u)
    (n, above), (d, below) = map(_zero_of, sp.fraction(sp.together(plain)))
    return x ** (n - d) * above / below if 0 < d <= n else expr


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
        and not expr.has(_Quotient)
        and (tight := _by_slope(arguments[place], known)) is not parts[place]
    ):
        parts[place] = tight
        return _applied(expr, parts)
    return value


def _by_slope(u: sp.Expr, known: dict[sp.Expr, Any], depth: int = 0) -> Any:
    """The mean value form, where terms that cancel have made the plain box far too wide."""
    plain, box = _enclosed(u, known), known[x]
    if depth == _MOST_DERIVATIVES or operations(u) > _MOST_OPERATIONS or not plain.is_finite():
        return plain
    if not varies(slope := derivative(u)):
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
