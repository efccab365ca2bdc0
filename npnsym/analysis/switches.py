"""Where an expression may stop being smooth, read from its structure."""

from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import combinations
from typing import Any

import sympy as sp
from sympy.core.relational import Relational

from npnsym.analysis.program import SPELT_OUT
from npnsym.symbols import x

STAIRS = (sp.floor, sp.ceiling, sp.frac, sp.Mod)
GATES = (sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, sp.Piecewise, *STAIRS)
_JUMPING = (sp.sign, sp.Heaviside, sp.Piecewise, sp.atan2, *STAIRS)
# Smooth on the whole line. The first kind can turn a steep argument into a narrow feature.
SHAPING = (sp.exp, sp.sinh, sp.cosh, sp.tanh, sp.atan, sp.asinh, sp.erf, sp.erfc)
WAVES = (sp.sin, sp.cos, sp.sinc)


class Kind(IntEnum):
    FEATURE = 0  # smooth, but changing fast nearby
    KINK = 1  # smooth on either side, up to the point
    SINGULAR = 2


def is_gated(expr: sp.Basic) -> bool:
    """A gate on a parameter alone, such as |a|, is only a constant."""
    return any(gate.has_free(x) for gate in expr.atoms(*GATES))


def has_ordinary_derivative(expr: sp.Expr, symbol: sp.Symbol) -> bool:
    """Whether `symbol` moves no jump and no singularity, which `diff` would drop."""
    jumps = [own for part in expr.atoms(*_JUMPING) for own in _deciding(part) if part.has_free(x)]
    poles = [u for u, kind in switches(expr) if kind is Kind.SINGULAR and not u.is_positive]
    return not any(part.has_free(symbol) for part in (*jumps, *poles))


def _deciding(gate: sp.Expr) -> list[sp.Basic]:
    return [condition for _, condition in gate.args] if gate.is_Piecewise else [gate]


@lru_cache(maxsize=512)
def switches(expr: sp.Expr) -> dict[tuple[sp.Expr, Kind], None]:
    """Expressions whose zeros are kinks or singularities, and arguments that shape features."""
    if not expr.has_free(x):
        return {}
    if type(expr) in SPELT_OUT:
        return switches(SPELT_OUT[type(expr)](*expr.args))
    found = dict.fromkeys(own for own in _own_switches(expr) if own[0].has_free(x))
    for argument in expr.args:
        found.update(switches(argument))
    return found


def _own_switches(expr: Any) -> Iterator[tuple[sp.Expr, Kind]]:
    if isinstance(expr, Relational):
        yield expr.lhs - expr.rhs, Kind.KINK
    elif isinstance(expr, sp.Max | sp.Min):
        yield from ((a - b, Kind.KINK) for a, b in combinations(expr.args, 2))
    elif isinstance(expr, STAIRS):
        yield sp.sin(sp.pi * expr.args[0], evaluate=False), Kind.KINK
    elif isinstance(expr, sp.Abs | sp.sign | sp.Heaviside | sp.atan2):
        yield expr.args[0], Kind.KINK
    elif isinstance(expr, SHAPING):
        yield expr.args[0], Kind.FEATURE
    elif expr.is_Pow and not (expr.exp.is_Integer and expr.exp > 0):
        yield expr.base, Kind.SINGULAR
        if expr.exp.has_free(x):
            yield expr.exp * sp.log(sp.Abs(expr.base)), Kind.FEATURE
        elif not expr.base.is_Add or expr.base.has(*WAVES) or not expr.base.has(sp.exp):
            yield sp.log(expr.base**2, evaluate=False), Kind.FEATURE
    elif isinstance(expr, sp.asin | sp.acos | sp.acosh | sp.erfinv):
        yield from ((expr.args[0] + end, Kind.SINGULAR) for end in (-1, 1))
    elif isinstance(expr, sp.gamma | sp.loggamma | sp.polygamma | sp.factorial):
        if not expr.args[-1].is_positive:
            yield sp.sin(sp.pi * expr.args[-1], evaluate=False), Kind.SINGULAR
    elif isinstance(expr, sp.Function) and not isinstance(expr, (*GATES, *WAVES)):
        yield from ((u, Kind.SINGULAR) for u in expr.args if isinstance(u, sp.Expr))


def slope(u: sp.Expr) -> sp.Expr:
    """du/dx between the kinks."""
    flat = {
        part: sp.Dummy(real=True) for part in u.atoms(sp.floor, sp.ceiling, sp.sign, sp.Heaviside)
    }
    if not flat and u.has(*STAIRS):
        return slope(
            u.replace(lambda e: isinstance(e, STAIRS), lambda e: SPELT_OUT[type(e)](*e.args))
        )
    return u.xreplace(flat).diff(x).xreplace({v: k for k, v in flat.items()})
