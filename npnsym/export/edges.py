"""A formula's limit at the edge of its domain, as at a correlation of 1.

A slope is often 0/0 there, and rounding can put a float just outside.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball
from npnsym.analysis.precision import ZERO, Undefined, good_bits, precision, size, within
from npnsym.analysis.spelling import spelt_out
from npnsym.digits.formula import value_at
from npnsym.errors import InputError, PrecisionError
from npnsym.special.normal import NormalCDF, NormalSpread

_MOST_DEPTH = 700  # bits of distance from the edge, or nine times those asked for
_VANISHED = 200  # bits by which steadily falling values must fall, besides those asked for


def limit(
    expr: sp.Expr,
    symbols: Sequence[sp.Symbol],
    values: Sequence[sp.Expr],
    bits: int,
    slack: sp.Expr,
) -> arb | None:
    """As one value shrinks to the edge, which must be within `slack` of it. None if there is none.

    The ball's radius is the change between the last two approaches, so it is wide at a pole.
    """
    margins = list(dict.fromkeys(map(spelt_out, _margins(expr))))

    def shrunk(k: int, share: sp.Expr) -> list[sp.Expr]:
        return [value * (1 - share) if n == k else value for n, value in enumerate(values)]

    def is_inside(point: Sequence[sp.Expr], depth: int) -> bool:
        with suppress(ArithmeticError), precision(depth + 64):
            balls = {symbol: ball(spelt_out(value)) for symbol, value in zip(symbols, point)}
            return all(not ball(margin, balls) <= 0 for margin in margins)
        return False

    inner = max(slack, sp.S.Half ** (fine := 2 * bits + 16))
    k = next((k for k in range(len(values)) if is_inside(shrunk(k, inner), fine)), None)
    outer, before, value, depth, fall = sp.S.Zero, None, None, 20, 0.0
    while k is not None and (fall or depth < max(_MOST_DEPTH, 9 * bits)):
        while inner - outer > sp.S.Half**depth:
            middle = (inner + outer) / 2
            inner, outer = (
                (middle, outer) if is_inside(shrunk(k, middle), depth) else (inner, middle)
            )
        try:
            found = value_at(expr, symbols, shrunk(k, inner + sp.S.Half**depth), bits + 4)
        except (Undefined, InputError):
            return None
        with precision(bits + 16):
            value = found + within(found - before) if before is not None else None
        if value is not None and good_bits(value) >= bits:
            break
        drop = size(before) - size(found) if before is not None else 0
        fall = fall + drop if drop > depth / 16 else 0
        if fall > _VANISHED + bits:
            return ZERO
        before, depth = found, 2 * depth
    return value


def at_zero_variance(
    expr: sp.Expr, symbols: Sequence[sp.Symbol], values: Sequence[sp.Expr], bits: int
) -> arb | None:
    """As each value that is 0, and stands under a root or a line, comes down to it."""
    below = sp.Tuple(*(p.base for p in expr.atoms(sp.Pow) if not (p.exp.is_Integer and p.exp > 0)))
    below += tuple(part._margin for part in expr.atoms(NormalCDF, NormalSpread))
    moving = [
        value == 0 and s in below.free_symbols and _is_variance(s, expr)
        for s, value in zip(symbols, values)
    ]
    if not any(moving):
        return None
    found = []
    for depth in (4 * bits + 400, 6 * bits + 600):
        near = [sp.S.Half**depth if moves else value for moves, value in zip(moving, values)]
        try:
            found.append(value_at(expr, symbols, near, bits + 4, most=3 * depth))
        except (Undefined, InputError, PrecisionError):
            return None
    if size(found[1]) < min(size(found[0]), 0) - bits // 2 or all(own.contains(0) for own in found):
        return ZERO
    with precision(bits + 16):
        return found[1] + within(found[1] - found[0])


def _is_variance(symbol: sp.Symbol, expr: sp.Expr) -> bool:
    roots = (p.base for p in expr.atoms(sp.Pow) if not p.exp.is_Integer)
    return bool(symbol.is_positive or symbol in roots)


def _margins(expr: sp.Basic) -> Iterator[sp.Expr]:
    """What must be positive for the formula to be real and smooth."""
    for part in expr.atoms(sp.Expr):
        if part.is_Pow and not part.exp.is_Integer:
            found = [part.base]
        elif isinstance(part, sp.asin | sp.acos):
            found = [1 - part.args[0] ** 2]
        elif isinstance(part, sp.hyper):
            found = [1 - part.argument]
        else:
            found = [part._margin] if hasattr(part, "_margin") else []
        yield from (u for u in found if u.free_symbols and u.free_symbols <= expr.free_symbols)
