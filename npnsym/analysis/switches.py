"""Where an expression with parameters may stop being smooth, read from its structure."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball
from npnsym.analysis.spelling import COMBINATIONS, STAIRS, spelt_out, varies
from npnsym.analysis.zeros import Zeros, union, zeros
from npnsym.elementary.table import row_of
from npnsym.errors import InputError
from npnsym.symbols import x

_JUMPING = (sp.sign, sp.Heaviside, sp.Piecewise, sp.atan2, *STAIRS)


def has_ordinary_derivative(expr: sp.Expr, symbol: sp.Symbol) -> bool:
    """Whether `symbol` moves no jump and no singularity, which `diff` would drop."""
    jumps = [own for part in expr.atoms(*_JUMPING) for own in _deciding(part) if part.has_free(x)]
    poles = [u for u in singular_parts(expr) if not u.is_positive]
    return not any(part.has_free(symbol) for part in (*jumps, *poles))


def _deciding(gate: sp.Expr) -> list[sp.Basic]:
    return [condition for _, condition in gate.args] if gate.is_Piecewise else [gate]


def singular_parts(expr: Any) -> Iterator[sp.Expr]:
    """Expressions at whose zeros `expr` may have a pole or a branch point."""
    if not varies(expr):
        return
    if type(expr) in COMBINATIONS:
        yield from singular_parts(COMBINATIONS[type(expr)](*expr.args))
        return
    if expr.is_Pow and varies(expr.base) and not (expr.exp.is_Integer and expr.exp > 0):
        yield expr.base
    elif isinstance(expr, sp.gamma | sp.polygamma) and not expr.args[-1].is_positive:
        yield sp.sin(sp.pi * expr.args[-1], evaluate=False)
    elif isinstance(expr, sp.Ei):
        yield expr.args[0]
    elif row := row_of(expr):
        yield from (expr.args[-1] - end for end in row.domain if end.is_finite)
    for argument in expr.args:
        yield from singular_parts(argument)


def singular_points(expr: sp.Expr, near: arb) -> list[sp.Expr]:
    """Exact places where a part may be singular; of those that recur, the nearest.

    They are only hints. One that SymPy cannot solve for may still be at 0.
    """
    points, lattices, unsolved = _singular_zeros(expr)
    found = [*points, *([sp.S.Zero] if unsolved else [])]
    for start, step in lattices:
        steps = (near - ball(spelt_out(start))) / ball(spelt_out(step))
        found.append(start + step * int((steps + 0.5).mid().floor().fmpz()))
    return list(dict.fromkeys(found))


@lru_cache(maxsize=1024)
def _singular_zeros(expr: sp.Expr) -> Zeros:
    found = [Zeros()]
    for part in singular_parts(expr):
        with suppress(InputError):
            found.append(zeros(part))
    return union(*found)


def slope(u: sp.Expr) -> sp.Expr:
    """du/dx between the kinks."""
    flat = {
        part: sp.Dummy(real=True) for part in u.atoms(sp.floor, sp.ceiling, sp.sign, sp.Heaviside)
    }
    if not flat and u.has(*STAIRS):
        return slope(
            u.replace(lambda e: isinstance(e, STAIRS), lambda e: COMBINATIONS[type(e)](*e.args))
        )
    return u.xreplace(flat).diff(x).xreplace({v: k for k, v in flat.items()})
