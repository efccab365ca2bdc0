"""A caller's formula, read so that it can be checked."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import sympy as sp

from npnsym import symbols
from npnsym.errors import InputError, brief
from npnsym.inputs.forms import read_expression
from npnsym.inputs.laws import STANDARD, Normal
from npnsym.special.names import SPECIAL
from npnsym.symbolic.unevaluated.expectation import Expectation
from npnsym.symbolic.unevaluated.moment import Body, Moment

_LEAST_FLOAT_DIGITS = 10  # a decimal with this many was rounded, not meant


class Claim(NamedTuple):
    """A caller's formula as it was written, and in a form that the backend can evaluate."""

    written: sp.Expr
    evaluable: sp.Expr


def read_formula(
    formula: Any, meanings: Mapping[str, sp.Expr], quantity: str, normal: Normal = STANDARD
) -> Claim:
    """With each name given its meaning. An integral over the line is taken against `normal`."""
    own = {name: value for name, value in meanings.items() if getattr(value, "name", "") == name}
    expr = read_expression(formula, SPECIAL | own, "formula")
    if unknown := sorted({symbol.name for symbol in expr.free_symbols} - set(meanings)):
        raise InputError(
            f"The formula holds {brief(', '.join(unknown))}, which has no meaning for {quantity} "
            f"here. It may use {brief(', '.join(meanings), 200) or 'no symbol'}."
        )
    expr = expr.replace(lambda part: isinstance(part, sp.Sum), lambda total: total.doit())
    evaluable = expr.replace(
        lambda part: isinstance(part, sp.Integral), partial(_as_expectation, normal)
    )
    meant = {symbol: meanings[symbol.name] for symbol in expr.free_symbols}
    return Claim(expr.xreplace(meant), evaluable.xreplace(meant))


def _as_expectation(normal: Normal, integral: sp.Integral) -> sp.Expr:
    """SymPy's own quadrature can take minutes over a kink, and proves nothing."""
    if len(integral.limits) != 1 or len(integral.limits[0]) != 3 or integral.function.has(Moment):
        raise InputError(
            f"The formula holds {brief(integral)}. Only a single, definite integral can be checked."
        )
    variable, lower, upper = integral.limits[0]
    inside = sp.Heaviside(symbols.x - lower) - sp.Heaviside(symbols.x - upper)
    var, mean = normal if integral.has(sp.oo, -sp.oo) and normal.var != 0 else STANDARD
    weight = sp.sqrt(2 * sp.pi * var) * sp.exp((symbols.x - mean) ** 2 / (2 * var))
    body = sp.powsimp(integral.function.xreplace({variable: symbols.x}) * weight) * inside
    return Expectation(Body.of(body), sp.S.Zero, var, mean)


def rounded_number(formula: Any) -> str | None:
    """The shortest decimal in the formula that is so long that it must have been rounded."""
    if isinstance(formula, sp.Basic):
        formula = " ".join(
            repr(float(n)) if n._prec == 53 else str(n) for n in formula.atoms(sp.Float)
        )
    decimals = re.findall(r"\d*\.\d+", str(formula))
    return min(
        (d for d in decimals if digits_in(d) >= _LEAST_FLOAT_DIGITS), key=digits_in, default=None
    )


def digits_in(decimal: str) -> int:
    return len(decimal.replace(".", "").strip("0"))
