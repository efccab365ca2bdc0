"""Every accepted form of a number or an expression, as an exact SymPy expression."""

import numbers
import sys
from decimal import Decimal
from fractions import Fraction
from typing import Any

import sympy as sp
from mpmath import libmp
from sympy.core.function import AppliedUndef
from sympy.logic.boolalg import Boolean

from npnsym.errors import InputError, brief
from npnsym.inputs import limits, vocabulary
from npnsym.inputs.parser import read_text
from npnsym.inputs.scope import Names
from npnsym.inputs.vocabulary import decimal

_LARGEST_TYPED_DENOMINATOR = 1000


def read_expression(value: Any, known: Names, name: str) -> sp.Expr:
    """A number, text or a SymPy expression. Text takes its symbols from `known`."""
    if isinstance(value, str):
        return read_text(value, known)
    if isinstance(value, sp.Poly):
        value = value.as_expr()
    if isinstance(value, sp.Expr) and not value.is_Matrix and not isinstance(value, sp.Lambda):
        limits.require_small(value)
        _require_no_random_variable(value, name)
        return without_floats(value)
    require_unmasked(value, name)
    if getattr(value, "shape", None) == () and hasattr(value, "ndim"):
        value = value[()]
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        return vocabulary.checked(sp.Rational(int(value.numerator), int(value.denominator)))
    if hasattr(value, "_mpf_"):
        if not value._mpf_[1] and value._mpf_ != libmp.fzero:
            raise InputError(f"{name} is {value}, which is not finite. Give a finite number.")
        limits.require(abs(value._mpf_[2]) * 0.3, 4 * limits.DPS, f"The exponent of {name}")
        return sp.Rational(*map(int, libmp.to_rational(value._mpf_)))
    if isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool):
        return decimal(Decimal(str(value)))
    raise InputError(
        f"{name} is {brief(repr(value))}. Give a real number, text or a SymPy expression."
    )


def read_condition(condition: Boolean, name: str) -> Boolean:
    limits.require_small(condition)
    _require_no_random_variable(condition, name)
    return without_floats(condition)


def _require_no_random_variable(expr: sp.Expr, name: str) -> None:
    """One from `sympy.stats` would pass for a plain symbol, and its law would be lost."""
    if (variables := sys.modules.get("sympy.stats.rv")) and expr.has(variables.RandomSymbol):
        raise InputError(
            f"{name} holds a random variable of sympy.stats. Write it in a plain symbol, and give "
            "the law as var= or cov=, and mean=."
        )


def require_unmasked(value: Any, name: str) -> None:
    """NumPy would read what lies under a mask."""
    masks = sys.modules.get("numpy.ma")
    for part in value if masks and isinstance(value, list | tuple) else ():
        if not isinstance(part, float | int):
            require_unmasked(part, name)
    if masks and isinstance(value, masks.MaskedArray) and masks.is_masked(value):
        raise InputError(f"{name} has masked entries. Fill them in, or leave them out.")


def read_integer(value: Any, name: str, least: int, most: int) -> int:
    number = read_expression(value, {}, name)
    if not number.is_Integer or number < least:
        raise InputError(f"{name} is {brief(number)}. Give a whole number, {least} or more.")
    limits.require(number, most, f"{name} = {brief(number, 20)}")
    return int(number)


def without_floats(expr: sp.Basic, in_exponent: bool = False) -> sp.Basic:
    """A float is the decimal that it prints as, but the exponent 0.333... was typed as 1/3."""
    if expr.is_Float:
        double = expr._prec == 53 and abs(expr._mpf_[2]) < 1000
        if double and in_exponent:
            typed = Fraction(float(expr)).limit_denominator(_LARGEST_TYPED_DENOMINATOR)
            if float(typed) == float(expr):
                return sp.Rational(typed.numerator, typed.denominator)
        return decimal(Decimal(repr(float(expr)) if double else str(expr)))
    if not expr.has(sp.Float):
        return expr
    if expr.is_Pow:
        return vocabulary.power(without_floats(expr.base), without_floats(expr.exp, True))
    return expr.func(*map(without_floats, expr.args))


def variable_of(expr: sp.Expr, name: str) -> sp.Symbol | None:
    """The symbol named x, or else the only one."""
    free = expr.free_symbols
    candidates = [s for s in free if s.name == "x"] or list(free)
    if len(candidates) > 1:
        listed = brief(", ".join(sorted(s.name for s in candidates)))
        raise InputError(f"{name} has the symbols {listed}. Name exactly one x, or use a Lambda.")
    return candidates[0] if candidates else None


def is_abstract(expr: sp.Expr) -> bool:
    """Whether `expr` holds an undefined `sympy.Function`."""
    return bool(expr.has(AppliedUndef))
