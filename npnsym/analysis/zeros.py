"""The real zeros of an expression in x, found exactly from its structure where that is possible."""

from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.lines import line_of
from npnsym.analysis.solving import INVERSES
from npnsym.elementary.table import Expm1, Log1p
from npnsym.errors import InputError, brief
from npnsym.symbols import x

SIGN_PRESERVING = (sp.Abs, sp.sign, sp.sinh, sp.tanh, sp.atan, sp.asinh, sp.erf, Expm1, Log1p)


class Zeros(NamedTuple):
    points: tuple[sp.Expr, ...] = ()
    lattices: tuple[tuple[sp.Expr, sp.Expr], ...] = ()  # start + k step, for every integer k
    unsolved: tuple[sp.Expr, ...] = ()  # factors whose zeros must be searched for


def decided_sign(expr: sp.Expr) -> int:
    """The sign of `expr`, or an error that names the assumption that would decide it."""
    sign = sign_of(expr)
    if sign is None:
        sign = sign_of(sp.expand(expr))
    if sign is None:
        sign = sign_of(sp.factor(expr))
    if sign is not None:
        return sign
    core = sp.expand(expr).as_content_primitive()[1]
    core = -core if core.could_extract_minus_sign() else core
    text = brief(core)
    if core.is_Symbol:
        remedy = f"Declare it: parse(text, positive=['{text}']) or Symbol('{text}', positive=True)."
    else:
        remedy = f"Assume {text} > 0 (or < 0) by writing f with a positive symbol for it."
    raise InputError(f"The pieces of f depend on the sign of {text}, which is unknown. {remedy}")


def linear(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """The slope and intercept of `expr`, if it is a line."""
    line = line_of(expr, (x,))
    return line and (line.slopes[0], line.offset)


@lru_cache(maxsize=1024)
def zeros(u: sp.Expr) -> Zeros:
    if line := linear(u):
        return Zeros((-line[1] / line[0],) if line[0] != 0 else ())
    if u.is_Mul:
        return union(*map(zeros, u.args))
    if u.is_Pow:
        return Zeros() if u.exp.is_negative else zeros(u.base)
    if isinstance(u, SIGN_PRESERVING):
        return zeros(u.args[0])
    if u.is_positive or u.is_negative or isinstance(u, sp.exp | sp.cosh | sp.erfc):
        return Zeros()
    offset, rest = u.as_independent(x, as_Add=True)
    scale, core = rest.as_independent(x, as_Add=False)
    found = _level_set(core, -offset / scale)
    if found is None and u.is_polynomial(x):
        found = _polynomial_zeros(u)
    if found is None and u.is_Add and len(u.args) == 2 and u.has(sp.exp):
        # A shared exponential has no zeros, so it may be divided out.
        first, second = u.args
        quotient = sp.powsimp(first / second)
        if second.as_independent(x)[1].func is quotient.as_independent(x)[1].func is sp.exp:
            return zeros(quotient + 1)
    return Zeros(unsolved=(u,)) if found is None else found


def bounds(u: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """The range of a number plus a multiple of tanh, erf or atan."""
    offset, rest = u.as_independent(x, as_Add=True)
    scale, core = rest.as_independent(x, as_Add=False)
    ends = INVERSES[type(core)].range if type(core) in INVERSES else (sp.oo,)
    if not all(end.is_finite for end in ends) or u.free_symbols - {x}:
        return None
    least, most = sorted(offset + scale * end for end in ends)
    return least, most


def union(*parts: Zeros) -> Zeros:
    return Zeros(*(sum(field, ()) for field in zip(*parts)))


def _level_set(core: sp.Expr, level: sp.Expr) -> Zeros | None:
    """Where `core` equals `level`."""
    if core.is_Pow and core.base.is_positive and not core.base.has_free(x):
        return _level_set(sp.exp(core.exp * sp.log(core.base), evaluate=False), level)
    if isinstance(core, sp.Max | sp.Min):  # a point too many is only a needless cut
        return union(*(zeros(branch - level) for branch in core.args))
    if isinstance(core, sp.cosh):
        return (
            Zeros() if decided_sign(level - 1) < 0 else zeros(abs(core.args[0]) - sp.acosh(level))
        )
    if isinstance(core, sp.tan) and (line := linear(core.args[0])):
        return Zeros(lattices=(((sp.atan(level) - line[1]) / line[0], sp.pi / abs(line[0])),))
    if type(core) in INVERSES and not isinstance(
        core, sp.asin | sp.acos
    ):  # whose ranges are closed
        row = INVERSES[type(core)]
        ends = ((end, side) for end, side in zip(row.range, (1, -1)) if end.is_finite)
        if any(side * decided_sign(level - end) <= 0 for end, side in ends):
            return Zeros()
        return zeros(core.args[0] - row.inverse(level))
    if isinstance(core, sp.sin | sp.cos) and (line := linear(core.args[0])):
        if decided_sign(1 - level**2) < 0:
            return Zeros()
        turn = sp.pi / 2 if isinstance(core, sp.sin) else 0
        angles = [turn + sp.acos(level), turn - sp.acos(level)]
        period = sp.pi if level == 0 else 2 * sp.pi
        starts = [(a - line[1]) / line[0] for a in angles[: 1 if level**2 in (0, 1) else 2]]
        return Zeros(lattices=tuple((start, period / abs(line[0])) for start in starts))
    base, exponent = (core.args[0], sp.S.One) if isinstance(core, sp.Abs) else core.as_base_exp()
    if core.is_Add or not exponent.is_Rational or base == core:
        return None
    side = decided_sign(level)
    if side == 0:
        return zeros(core)
    root = (side * level) ** (1 / exponent)
    if exponent.is_odd and not isinstance(core, sp.Abs):
        return zeros(base - side * root)
    if side < 0:
        return Zeros()
    return union(zeros(base - root), zeros(base + root) if exponent.is_Integer else Zeros())


def _polynomial_zeros(u: sp.Expr) -> Zeros | None:
    poly = sp.Poly(u, x)
    if poly.degree() < 2:
        return zeros(poly.as_expr())
    if poly.degree() == 2:
        a, b, c = poly.all_coeffs()
        if c == 0:
            return Zeros((c, -b / a))
        discriminant = sp.factor(b**2 - 4 * a * c)
        sides = {-1: (), 0: (0,), 1: (-1, 1)}[decided_sign(discriminant)]
        return Zeros(tuple((side * sp.sqrt(discriminant) - b) / (2 * a) for side in sides))
    if poly.domain.is_ZZ or poly.domain.is_QQ:
        return Zeros(tuple(root for root, _ in poly.replace(x, sp.Dummy()).real_roots(False)))
    return None
