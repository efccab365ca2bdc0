"""Whether a function is even or odd. A claim here makes results exactly zero, so it is proved."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import sympy as sp

from npnsym.analysis import balls
from npnsym.analysis.pieces import pieces
from npnsym.analysis.program import compiled
from npnsym.errors import InputError
from npnsym.symbols import x

EVEN, NEITHER, ODD = 1, 0, -1

_ODD = (sp.sin, sp.sinh, sp.tan, sp.tanh, sp.atan, sp.asin, sp.asinh, sp.erf, sp.sign)
_EVEN = (sp.cos, sp.cosh, sp.Abs)
_MOST_OPERATIONS = 150


class Symmetry(NamedTuple):
    """f(-x) - centre = parity (f(x) - centre), almost everywhere."""

    parity: int
    centre: sp.Expr = sp.S.Zero


@lru_cache(maxsize=512)
def symmetry(expr: sp.Expr, about: sp.Expr = sp.S.Zero) -> Symmetry:
    """The symmetry of `expr` around x = `about`."""
    if about == 0:
        offset, rest = expr.as_independent(x, as_Add=True)
        if parity := _evident(rest):
            return Symmetry(parity, offset)
    for parity in _plausible(expr, about):
        mirrored = expr.xreplace({x: about + x}) - parity * expr.xreplace({x: about - x})
        if (value := _constant_value(mirrored)) is not None:
            return Symmetry(parity, value / 2)
    return Symmetry(NEITHER)


def _evident(expr: sp.Expr) -> int:
    if expr == x:
        return ODD
    parities = [_evident(argument) for argument in expr.args]
    if expr.is_Mul:
        return prod(parities)
    if NEITHER in parities:
        return NEITHER
    if ODD not in parities:
        return EVEN
    if expr.is_Add:
        return NEITHER if EVEN in parities else ODD
    if isinstance(expr, sp.atan2):
        return ODD if parities == [ODD, EVEN] else NEITHER
    if expr.is_Pow and expr.exp.is_Integer:
        return ODD if expr.exp.is_odd else EVEN
    return ODD if isinstance(expr, _ODD) else EVEN if isinstance(expr, _EVEN) else NEITHER


def _plausible(expr: sp.Expr, about: sp.Expr) -> list[int]:
    """The parities that four sample values do not rule out; a proof costs far more."""
    others = sorted((expr.free_symbols | about.free_symbols) - {x}, key=sp.default_sort_key)
    prec = 96
    values = [balls.rational(7 + 3 * k, 11, prec) for k in range(len(others))]
    try:
        program, centre = compiled(expr, x, *others), compiled(about, *others)(prec, *values)
        a, b, c, d = (
            program(prec, balls.add(centre, balls.rational(n, 97, prec), prec), *values)
            for n in (61, -61, 173, -173)
        )
    except (ArithmeticError, InputError):
        return []
    gaps = {
        EVEN: [(a, b), (c, d)],
        ODD: [(balls.add(a, b, prec), balls.add(c, d, prec))],
    }
    return [
        parity
        for parity, pairs in gaps.items()
        if all(balls.may_be_zero(balls.subtract(u, v, prec)) for u, v in pairs)
    ]


def _constant_value(expr: sp.Expr) -> sp.Expr | None:
    """The value of `expr`, if it is provably the same for almost every x."""
    expr = expr.replace(sp.ceiling, lambda u: sp.floor(u) + 1).replace(sp.floor, _rising_floor)
    try:
        whole = pieces(expr)
    except InputError:
        return None
    values = {_simplified(value) for value in (whole.values if whole else [expr])}
    value = values.pop()
    return None if values or value.has_free(x) else value


def _rising_floor(u: sp.Expr) -> sp.Expr:
    falling = u.as_independent(x, as_Add=True)[1].could_extract_minus_sign()
    offset, rest = (-u if falling else u).as_coeff_Add()
    rising = sp.floor(rest + offset % 1) + sp.floor(offset)
    return -1 - rising if falling else rising


def _simplified(expr: sp.Expr) -> sp.Expr:
    """Identities among exponentials and their logarithms are rational ones in exp(x)."""
    if not expr.has_free(x) or sp.count_ops(expr) > _MOST_OPERATIONS:
        return expr
    exponential = expr.rewrite([sp.sinh, sp.cosh, sp.tanh], sp.exp).rewrite(sp.erfc, sp.erf)
    if any(abs(n) > 50 for n in exponential.atoms(sp.Rational)):
        return expr
    y = sp.Dummy(positive=True)
    rational = sp.expand(exponential.xreplace({x: sp.log(y)}))
    rational = rational.replace(sp.log, lambda u: sp.expand_log(sp.log(sp.factor(u)), deep=False))
    value = sp.cancel(rational)
    return expr if value.has(y) else value
