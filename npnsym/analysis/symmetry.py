"""Whether a function is even or odd. A claim here makes results exactly zero, so it is proved."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball, value_at
from npnsym.analysis.pieces import pieces
from npnsym.analysis.precision import precision
from npnsym.analysis.spelling import COMBINATIONS, GATES, is_gated, spelt_out
from npnsym.analysis.switches import singular_parts
from npnsym.elementary.table import EVEN, NEITHER, ODD, row_of
from npnsym.errors import InputError
from npnsym.symbols import x

_PARITIES = {sp.tan: ODD, sp.sign: ODD, sp.Abs: EVEN, sp.sech: EVEN}  # of what the table lacks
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
    return row.parity if (row := row_of(expr)) else _PARITIES.get(type(expr), NEITHER)


def _plausible(expr: sp.Expr, about: sp.Expr) -> list[int]:
    """The parities that four sample values do not rule out; a proof costs far more."""
    others = sorted((expr.free_symbols | about.free_symbols) - {x}, key=sp.default_sort_key)
    with precision(96):
        point = {symbol: arb(7 + 3 * k) / 11 for k, symbol in enumerate(others)}
        try:
            centre, plain = ball(spelt_out(about), point), spelt_out(expr)
            a, b, c, d = (
                ball(plain, {**point, x: centre + arb(n) / 97}) for n in (61, -61, 173, -173)
            )
        except (ArithmeticError, InputError):
            return []
        holds = {EVEN: a.overlaps(b) and c.overlaps(d), ODD: (a + b).overlaps(c + d)}
    return [parity for parity in holds if holds[parity]]


def _constant_value(expr: sp.Expr) -> sp.Expr | None:
    """The value of `expr`, if it is provably the same for almost every x."""
    for stairs in (sp.ceiling, sp.frac, sp.Mod):
        expr = expr.replace(stairs, COMBINATIONS[stairs])
    expr = expr.replace(sp.floor, _rising_floor)
    try:
        whole = pieces(expr)
    except InputError:
        return None
    values = {_simplified(value) for value in (whole.values if whole else [expr])}
    value = values.pop()
    return None if values or value.has_free(x) else value


def _rising_floor(u: sp.Expr) -> sp.Expr:
    """floor(-u) is -1 - floor(u) unless u is whole, as it may be all along a flat part."""
    falling = u.as_independent(x, as_Add=True)[1].could_extract_minus_sign() and _is_never_flat(u)
    offset, rest = (-u if falling else u).as_coeff_Add()
    rising = sp.floor(rest + offset % 1) + sp.floor(offset)
    return -1 - rising if falling else rising


def _is_never_flat(u: sp.Expr) -> bool:
    """An analytic function that takes two values is constant on no interval."""
    if is_gated(u) or u.free_symbols != {x} or any(not v.is_positive for v in singular_parts(u)):
        return False
    with precision(96):
        first, second = (value_at(spelt_out(u), arb(n) / 97) for n in (61, 173))
    return not first.overlaps(second)


def _simplified(expr: sp.Expr) -> sp.Expr:
    """Identities among exponentials and their logarithms are rational ones in exp(x)."""
    if not expr.has_free(x) or sp.count_ops(expr) > _MOST_OPERATIONS:
        return expr
    masks = {gate: sp.Dummy() for gate in expr.atoms(*GATES) if gate.has_free(x)}
    exponential = (
        expr.xreplace(masks).rewrite([sp.sinh, sp.cosh, sp.tanh], sp.exp).rewrite(sp.erfc, sp.erf)
    )
    if any(abs(n) > 50 for n in exponential.atoms(sp.Rational)):
        return expr
    y = sp.Dummy(positive=True)
    rational = sp.expand(exponential.xreplace({x: sp.log(y)}))
    rational = rational.replace(sp.log, lambda u: sp.expand_log(sp.log(sp.factor(u)), deep=False))
    value = sp.cancel(rational)
    return expr if value.has(y, *masks.values()) else value
