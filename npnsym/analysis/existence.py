"""Whether f is real on the whole line, and whether its moments are finite.

These checks refuse early, with a message that names the cause. No digit rests on them: the backend
proves for itself that what it integrates is real and bounded.
"""

from fractions import Fraction
from functools import lru_cache
from heapq import heappop, heappush
from itertools import count
from typing import Any

import sympy as sp
from flint import arb

from npnsym.analysis.balls import sign_of, value_at
from npnsym.analysis.growth import Growth, Rate, growth_at_infinity
from npnsym.analysis.precision import INFINITY, ZERO, precision, size, to_text
from npnsym.analysis.singularities import PowerLaw, power_law
from npnsym.analysis.spelling import GATES, enclosable, is_evidently_positive, spelt_out
from npnsym.analysis.stretches import Stretch
from npnsym.analysis.zeros import linear
from npnsym.errors import DivergenceError, InputError, brief
from npnsym.inputs.laws import Normal
from npnsym.symbols import x

_WAVES = (sp.sin, sp.cos, sp.sinc)
_SMOOTH = (sp.exp, sp.sinh, sp.cosh, sp.tanh, sp.atan, sp.asinh, sp.erf, sp.erfc, *_WAVES)
_TAME = (sp.Add, sp.Mul, sp.Symbol, sp.Rational, sp.NumberSymbol, *_SMOOTH, *GATES)
_FIRST_REACH = arb(23.37)
_MOST_STEPS, _MOST_SINGULARITIES = 400, 6
_FAR = 40  # growth is judged past 2**this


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
        safe = (
            whole or _is_positive(expr.base) or (expr.base.is_nonnegative and expr.exp.is_positive)
        )
    elif isinstance(expr, sp.log):
        safe = _is_positive(expr.args[0])
    else:
        safe = isinstance(expr, _TAME)
    return bool(safe) and all(map(is_tame, expr.args))


def _is_positive(expr: sp.Expr) -> bool:
    return is_evidently_positive(expr) or bool(expr.is_positive)


@lru_cache(maxsize=256)
def _singularities(expr: sp.Expr) -> list[PowerLaw]:
    """Those nearest 0. The search also refuses a stretch on which f is not real."""
    whole, order = spelt_out(enclosable(expr)), count()
    pending: list[tuple[arb, int, Stretch]] = []
    found: list[PowerLaw] = []
    parts = Stretch(whole, -INFINITY, INFINITY, 40).cut(-_FIRST_REACH, ZERO, _FIRST_REACH)
    for _ in range(_MOST_STEPS):
        for part in parts:
            if not part.is_real:
                raise not_real(expr, part.point())
            if _is_suspect(part) and not any(law.covers(part) for law in found):
                heappush(
                    pending, (min(abs(part.lower), abs(part.upper)).upper(), next(order), part)
                )
        if not pending or len(found) >= _MOST_SINGULARITIES:
            break
        stretch = heappop(pending)[2]
        far = max(size(stretch.lower), size(stretch.upper))
        depth, parts = max(far, 0) - size(stretch.width), []
        if not stretch.is_finite:
            end, side = stretch.end
            parts = stretch.cut((side * end * end).mid()) if size(end) < 100 else []
        elif depth > 12 and not stretch.values.is_finite and (law := power_law(whole, stretch)):
            found.append(law)
        elif depth < 100:
            parts = stretch.split(at_edges=True)
    return found


def _is_suspect(stretch: Stretch) -> bool:
    unbounded = stretch.is_finite and not stretch.values.is_finite
    return bool(stretch.edges) or (unbounded and _has_value(stretch))


def _has_value(stretch: Stretch) -> bool:
    """An overflow is no singularity."""
    with precision(stretch.prec):
        return value_at(stretch.expr, stretch.point()).is_finite()


def require_real(expr: sp.Expr) -> None:
    if not is_tame(expr):
        _singularities(expr)


def not_real(expr: sp.Expr, point: arb) -> InputError:
    remedy = "Use Abs(x), cbrt(x) or signed_power(x, a) for a root, power or logarithm of x < 0."
    if any(piece.args[-1].cond is not sp.true for piece in expr.atoms(sp.Piecewise)):
        remedy = "End the Piecewise with a default, such as (0, True)."
    return InputError(
        f"{brief(expr)} is not real at x = {to_text(point, 3)}, and a Gaussian takes every "
        f"real value. {remedy}"
    )


def require_integrable(expr: sp.Expr, power: int) -> None:
    """Refuse a singularity at which |f|**power has no integral."""
    for law in () if is_tame(expr) else _singularities(expr):
        if power * float(law.exponent) <= -1 + 1e-9:
            with precision(64):
                place = to_text(law.point(), 6)
            raise DivergenceError(
                f"{brief(expr)} has no {moment_name(power)}: near x = {place} it "
                f"must grow more slowly than |x - t|^(-{Fraction(1, power)}). Soften or clip it."
            )


def moment_name(power: int) -> str:
    return "mean, and so no variance" if power == 1 else "variance"


@lru_cache(maxsize=512)
def may_grow_fast(expr: sp.Expr) -> bool:
    """Faster than every exp(b x)."""
    if not expr.has_free(x) or isinstance(expr, (sp.tanh, sp.atan, sp.erf, *_WAVES)):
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


def growth_condition(expr: sp.Expr, power: int, normal: Normal) -> sp.Basic:
    """What a symbolic variance must satisfy for E|f|**power to exist. A number is held to it."""
    if not may_grow_fast(expr):
        return sp.true
    tails = {side: growth_at_infinity(spelt_out(enclosable(expr)), side, _FAR) for side in (-1, 1)}
    if any(tail.explodes and not tail.factor.is_finite for tail in tails.values()):
        raise too_fast(expr, power, normal, sp.oo)
    rate = max((tail.rate.quadratic for tail in tails.values()), key=float)
    rate = (
        sp.nsimplify(rate.evalf(12), rational=True) if rate.is_Rational and rate.q > 2**64 else rate
    )
    if sign_of(rate) != 1:
        return sp.true
    if normal.var.free_symbols:
        return 2 * power * rate * normal.var < 1
    if any(_diverges(tail, side, power, normal) for side, tail in tails.items()):
        raise too_fast(expr, power, normal, rate)
    return sp.true


def _diverges(tail: Growth, side: int, power: int, normal: Normal) -> bool:
    mean = sp.S.Zero if normal.mean.free_symbols else normal.mean
    density = Rate(-1 / (2 * normal.var), side * mean / normal.var, sp.S.One)
    return tail.rate.raised(sp.S(power)).times(density).trend >= 0


def too_fast(expr: sp.Expr, power: int, normal: Normal, rate: sp.Expr) -> DivergenceError:
    if rate.is_infinite:
        reason = "it grows faster than any exp(a x^2). Clip it."
    else:
        limit = brief(1 / (2 * power * rate))
        reason = f"it grows as exp({brief(rate * x**2)}). Use a variance below {limit}."
    return DivergenceError(
        f"{brief(expr)} at variance {brief(normal.var)} has no {moment_name(power)}: {reason}"
    )
