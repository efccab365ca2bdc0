"""Whether f is real on the whole line, and whether its moments are finite."""

from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import inf, log2
from typing import Any

import sympy as sp
from mpmath import libmp
from mpmath.libmp import mpf_add, mpf_shift

from npnsym.analysis import balls
from npnsym.analysis.balls import EXACT, Ball, Raw
from npnsym.analysis.marks import Mark, Window, by_value, marks, roots
from npnsym.analysis.program import Program, compiled, constant, refined
from npnsym.analysis.switches import GATES, SHAPING, WAVES, Kind, switches
from npnsym.analysis.zeros import linear, zeros
from npnsym.errors import DivergenceError, InputError, PrecisionError, brief
from npnsym.inputs.laws import Normal
from npnsym.symbols import x

_NEAR = Window(libmp.from_int(-21), libmp.from_int(23), libmp.fone)
_FAR = [libmp.from_man_exp(sign * 11, e) for e in (*range(2, 12), 20, 40, 60) for sign in (-1, 1)]
_CLOSE = 400  # a singularity is measured at distances of 2**-this and its square
_TAME = (sp.Add, sp.Mul, sp.Symbol, sp.Rational, sp.NumberSymbol, *SHAPING, *WAVES, *GATES)


@lru_cache(maxsize=512)
def is_tame(expr: Any) -> bool:
    """Real and locally bounded, on the face of it."""
    if isinstance(expr, sp.Piecewise):
        parts = [e for e, _ in expr.args]
        parts += [
            r.lhs - r.rhs for _, c in expr.args for r in c.atoms(sp.core.relational.Relational)
        ]
        return expr.args[-1].cond is sp.true and all(map(is_tame, parts))
    if expr.is_Pow:
        whole = expr.exp.is_integer and (expr.exp.is_nonnegative or not expr.base.has_free(x))
        safe = whole or expr.base.is_positive or (expr.base.is_nonnegative and expr.exp.is_positive)
    elif isinstance(expr, sp.log):
        safe = expr.args[0].is_positive
    else:
        safe = isinstance(expr, _TAME)
    return bool(safe) and all(map(is_tame, expr.args))


@lru_cache(maxsize=256)
def _landmarks(expr: sp.Expr) -> list[Mark]:
    """Kinks and singularities near 0, the exact ones anywhere, and sign changes far out."""
    found = []
    for u, kind in switches(expr):
        if kind is Kind.FEATURE:
            continue
        exact = zeros(u)
        if exact.lattices and not exact.unsolved:
            span = constant(4 * max(step for _, step in exact.lattices), 30)[0]
            found += roots(u, Window(libmp.mpf_neg(span), span, span), kind)
            continue
        found += roots(u, _NEAR, kind)
        if exact.unsolved and not u.has(*WAVES):
            ends = sorted([*_FAR[:20], *_NEAR[:2]], key=by_value)
            found += roots(u, Window(ends[0], ends[-1], _NEAR.scale), kind)
    return sorted(found, key=lambda mark: by_value(mark.place))


def require_real(expr: sp.Expr) -> None:
    if is_tame(expr):
        return
    places = [mark.place for mark in _landmarks(expr)]
    between = [
        mpf_add(a, libmp.mpf_mul(libmp.mpf_sub(b, a), libmp.from_float(0.4857)))
        for a, b in pairwise(places)
        if balls.size(libmp.mpf_sub(b, a, 30)) > balls.size(a) - 100
    ]
    beyond = [
        mpf_add(mpf_shift(p, 1), libmp.from_int(n))
        for p in places[:1] + places[-1:]
        for n in (-1, 1)
    ]
    program = compiled(expr, x)
    for point in (*map(libmp.from_float, (-0.73, 0.73)), *between, *beyond, *_FAR[:8]):
        if not _is_real_at(program, point) and not _is_real_at(program, _nudged(point)):
            raise not_real(expr, point)


def _nudged(point: Raw) -> Raw:
    return mpf_add(point, libmp.from_man_exp(3, int(max(balls.size(point), 0)) - 110))


def _is_real_at(program: Program, point: Raw) -> bool:
    try:
        refined(lambda prec: program(prec + point[3], (point, EXACT)), 8, 64)
    except PrecisionError:
        return True
    except balls.Undefined:
        return False
    return True


def not_real(expr: sp.Expr, point: Raw) -> InputError:
    remedy = "Use Abs(x), cbrt(x) or signed_power(x, a) for a root, power or logarithm of x < 0."
    if any(piece.args[-1].cond is not sp.true for piece in expr.atoms(sp.Piecewise)):
        remedy = "End the Piecewise with a default, such as (0, True)."
    return InputError(
        f"{brief(expr)} is not real at x = {libmp.to_str(point, 3)}, and a Gaussian takes every "
        f"real value. {remedy}"
    )


def require_integrable(expr: sp.Expr, power: int, window: Window | None = None) -> None:
    """Refuse a singularity at which |f|**power has no integral."""
    if is_tame(expr):
        return
    for mark in _landmarks(expr) if window is None else marks(expr, window):
        if mark.kind is Kind.SINGULAR and power * _order(expr, mark) <= -1 + 1e-9:
            place = libmp.to_str(mark.place, 6)
            raise DivergenceError(
                f"{brief(expr)} has no {moment_name(power)}: near x = {place} it "
                f"must grow more slowly than |x - t|^(-{Fraction(1, power)}). Soften or clip it."
            )


@lru_cache(maxsize=1024)
def _order(expr: sp.Expr, mark: Mark) -> float:
    """p, where f behaves as |x - t|**p on the worse side of the mark t."""
    program = compiled(expr, x)

    def level(side: int, depth: int) -> float:
        def attempt(prec: int) -> Ball:
            prec += depth
            step = libmp.from_man_exp(side, -depth), EXACT
            return program(prec, balls.add(mark.locate(prec), step, prec))

        ball = refined(attempt, 40, 8 * depth)
        return balls.reach(ball) if balls.may_be_zero(ball) else ball[0][2] + log2(int(ball[0][1]))

    orders = []
    for side in (-1, 1):
        try:
            near, nearer = level(side, _CLOSE), level(side, 2 * _CLOSE)
        except PrecisionError:
            return -inf
        except balls.Undefined:
            raise not_real(expr, mark.place) from None
        orders.append((near - nearer) / _CLOSE if nearer > EXACT else inf)
    return min(orders)


def moment_name(power: int) -> str:
    return "mean" if power == 1 else "variance, and so no covariance"


@lru_cache(maxsize=512)
def may_grow_fast(expr: sp.Expr) -> bool:
    """Faster than every exp(b x)."""
    if not expr.has_free(x) or isinstance(expr, (sp.tanh, sp.atan, sp.erf, *WAVES)):
        return False
    if isinstance(expr, sp.exp | sp.sinh | sp.cosh):
        return linear(expr.args[0]) is None
    if expr.is_Pow and expr.exp.has_free(x):
        return linear(expr.exp) is None or expr.base.has_free(x)
    if expr.is_Pow and expr.exp.is_negative:
        return any(may_grow_fast(part) for part in expr.base.atoms(sp.Function)) or expr.has(
            sp.erf, sp.erfc
        )
    unknown = isinstance(expr, sp.Function) and not isinstance(expr, (*_TAME, sp.log))
    return (unknown and not isinstance(expr, sp.erfc)) or any(map(may_grow_fast, expr.args))


def _log_size(expr: sp.Expr, point: int) -> sp.Rational:
    program = compiled(expr, x)
    ball = refined(lambda prec: program(prec, balls.integer(point)), 8, 400)
    value = libmp.fone if balls.may_be_zero(ball) else libmp.mpf_abs(ball[0])
    return sp.Rational(*map(int, libmp.to_rational(libmp.mpf_log(value, 400))))


@lru_cache(maxsize=256)
def _tail(expr: sp.Expr, side: int) -> tuple[sp.Expr, int, sp.Expr]:
    """The a for which f grows as exp(a x^2) on one side; a far point; and log|f| there."""
    for point in (side * 11 * 2**bits for bits in (64, 14, 3, 1)):
        try:
            level, halfway = _log_size(expr, point), _log_size(expr, point // 2)
        except (PrecisionError, balls.Undefined):
            continue
        if level < abs(point) or level < sp.Rational(399, 100) * halfway:
            return sp.S.Zero, point, sp.S.Zero
        if level > sp.Rational(401, 100) * halfway:
            return sp.oo, point, sp.oo
        return sp.nsimplify((level / point**2).evalf(15), rational=True), point, level
    return sp.S.Zero, point, sp.S.Zero  # unknown: the backend looks for itself


def growth_condition(expr: sp.Expr, power: int, normal: Normal) -> sp.Basic:
    """What a symbolic variance must satisfy for E|f|**power to exist. A number is held to it."""
    tails = [_tail(expr, side) for side in (-1, 1)] if may_grow_fast(expr) else []
    rate = max((tail[0] for tail in tails), default=sp.S.Zero)
    if rate == 0:
        return sp.true
    if normal.var.free_symbols and rate.is_finite:
        return 2 * power * rate * normal.var < 1
    mean = 0 if normal.mean.free_symbols else normal.mean
    if rate.is_infinite or any(
        (power * level + sp.log(abs(point))) * 2 * normal.var >= (point - mean) ** 2
        for _, point, level in tails
    ):
        raise too_fast(expr, power, normal, rate)
    return sp.true


def too_fast(expr: sp.Expr, power: int, normal: Normal, rate: sp.Expr) -> DivergenceError:
    if rate.is_infinite:
        reason = "it grows faster than any exp(a x^2). Clip it."
    else:
        limit = brief(1 / (2 * power * rate))
        reason = f"it grows as exp({brief(rate * x**2)}). Use a variance below {limit}."
    return DivergenceError(
        f"{brief(expr)} has no {moment_name(power)} at variance {brief(normal.var)}: {reason}"
    )
