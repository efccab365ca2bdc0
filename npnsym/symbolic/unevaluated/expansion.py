"""The series of an unevaluated moment in one of its symbols, about 0.

It is found by differentiating under the integral. That fails where a variance vanishes at a kink,
or where the symbol moves a singularity, as in E log(a^2 + X^2). Wherever the symbol might do such a
thing, the remainder is measured, and must fall as fast as it claims to.
"""

from contextlib import suppress
from typing import Any

import sympy as sp

from npnsym.analysis.balls import ball
from npnsym.analysis.precision import Undefined, precision
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.transform import allowed_value
from npnsym.errors import InputError, NpnsymError
from npnsym.inputs.forms import is_abstract

_HALVINGS = 20, 30  # from 1, to the two steps at which the remainder is measured
_GUARD_BITS = 40
_MOST_GROWTH = 1.5  # of the remainder over its power, from one step to the other
_MOST_ZEROS = 6  # leading coefficients
_TRIALS = sp.Rational(9, 7), sp.Rational(3, 7)  # for a positive symbol, and for any other


def taylor_series(moment: Any, symbol: sp.Symbol, n: int, side: int) -> sp.Expr:
    """With its `Order`. `side` is -1 for a series from the left."""
    if any(p.base == symbol and (p.exp - sp.S.Half).is_Integer for p in moment.atoms(sp.Pow)):
        root = sp.Dummy(symbol.name, positive=True)
        terms = _terms(moment.xreplace({symbol: root**2}), root, 2 * n, side)
        return terms.xreplace({root: sp.sqrt(symbol)}) + sp.Order(symbol**n, symbol)
    return _terms(moment, symbol, n, side) + sp.Order(symbol**n, symbol)


def leading_term(moment: Any, symbol: sp.Symbol, side: int) -> sp.Expr:
    for n in range(1, _MOST_ZEROS):
        if (terms := taylor_series(moment, symbol, n, side).removeO()) != 0:
            return terms.as_leading_term(symbol)
    raise sp.PoleError("This unevaluated moment has no leading term.")


def _terms(moment: Any, symbol: sp.Symbol, n: int, side: int) -> sp.Expr:
    if moment.subs(symbol, 0).has(sp.zoo, sp.nan):
        raise sp.PoleError("An unevaluated moment has no series at infinity.")
    with suppress(NpnsymError, Undefined):
        slopes = (moment.diff(symbol, k).subs(symbol, 0).doit() for k in range(n))
        terms = sp.Add(*(slope * symbol**k / sp.factorial(k) for k, slope in enumerate(slopes)))
        is_sure = is_abstract(moment) or moment._is_smooth_at_zero(symbol)
        if is_sure or _falls(moment - terms, symbol, n, side or 1):
            return terms
    raise InputError(
        "The unevaluated moment shows no power series at this point, as where a variance vanishes "
        "on kinks of f, or f becomes singular. Expand about another point."
    )


def _falls(remainder: sp.Expr, symbol: sp.Symbol, n: int, side: int) -> bool:
    """Whether it is of order n, at one value of each other symbol."""
    others = sorted(remainder.free_symbols - {symbol}, key=sp.default_sort_key)
    point = {
        own: allowed_value(own, _TRIALS[not own.is_positive] + sp.Rational(k, 97))
        for k, own in enumerate(others)
    }
    sizes = []
    for halvings in _HALVINGS:
        step = sp.S.Half**halvings
        with precision(n * halvings + _GUARD_BITS):
            there = remainder.xreplace(point | {symbol: side * step})
            sizes.append(ball(spelt_out(there / step**n)))
    return bool(
        sizes[1].is_finite() and sizes[1].abs_lower() <= _MOST_GROWTH * sizes[0].abs_upper()
    )
