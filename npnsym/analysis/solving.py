"""Solving expr = level where the unknown stands once, by undoing one function at a time."""

import sympy as sp

from npnsym.elementary.table import TABLE
from npnsym.inputs import named

# Each monotone function with an inverse.
INVERSES = {function: row for function, row in TABLE.items() if row.inverse}


def solved_for(
    expr: sp.Expr, unknown: sp.Symbol, level: sp.Expr, even: bool = False
) -> sp.Expr | None:
    """The solution, if `level` is in range. With `even`, an even function's positive root."""
    while expr != unknown:
        fixed, rest = expr.as_independent(unknown) if expr.is_Add or expr.is_Mul else (0, expr)
        if rest != expr:
            scale, core = rest.as_independent(unknown, as_Add=False)
            if expr.is_Add and isinstance(core, sp.erf) and abs(scale) == abs(fixed):
                # Through erfc, the tail in which the two cancel keeps its digits.
                expr, level = core.args[0], -scale / fixed * sp.erfcinv(level / fixed)
            else:
                expr, level = rest, level - fixed if expr.is_Add else level / fixed
        elif type(expr) in INVERSES:
            expr, level = expr.args[0], INVERSES[type(expr)].inverse(level)
        elif even and isinstance(expr, sp.cosh):
            expr, level = expr.args[0], sp.acosh(level)
        elif power := _signed_power(expr):
            expr, level = power[0], named.signed_power(level, 1 / power[1])
        elif expr.is_Pow and not expr.base.has(unknown):
            expr, level = expr.exp, sp.log(level) / sp.log(expr.base)
        elif (
            expr.is_Pow
            and not expr.exp.has(unknown)
            and (even or not expr.exp.is_even or expr.base.is_positive)
        ):
            odd = expr.exp.is_odd and expr.exp != -1
            root = named.signed_power(level, 1 / expr.exp) if odd else level ** (1 / expr.exp)
            expr, level = expr.base, root
        elif expr.is_rational_function(unknown) and (split := sp.apart(expr, unknown)).count(
            unknown
        ) == 1 < expr.count(unknown):
            expr = split
        else:
            return None
    return level


def _signed_power(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """u and p, if `expr` is sign(u) |u|^p."""
    for sign, size in (expr.args, expr.args[::-1]) if expr.is_Mul and len(expr.args) == 2 else ():
        base, exponent = size.as_base_exp()
        if isinstance(base, sp.Abs) and sign in (sp.sign(base.args[0]), base.args[0]):
            return base.args[0], exponent + int(sign == base.args[0])
    return None
