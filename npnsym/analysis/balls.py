"""A SymPy expression as a ball, at one point or at many. No source text is generated or executed.

A SymPy class of ours joins in by defining `_ball(*arguments)`, and optionally `_ball_arguments`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from itertools import repeat
from operator import add, mul
from typing import Any

import sympy as sp
from flint import arb, ctx
from sympy.core.evalf import PrecisionExhausted
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from npnsym.analysis.precision import MOST_EXTRA_BITS, ONE, ZERO, Undefined, from_mpf, refined
from npnsym.analysis.spelling import spelt_out
from npnsym.elementary.table import Elementary, Stable, row_of
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.symbols import x

# The signs of lhs - rhs at which each relation holds.
HOLDS = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}, "==": {0}, "!=": {-1, 1}}
UNKNOWN = arb.nan()

_CONSTANTS = {
    sp.pi: arb.pi,
    sp.E: arb.const_e,
    sp.EulerGamma: arb.const_euler,
    sp.Catalan: arb.const_catalan,
}
_SIGN_BITS = 8192


class NeedsNumbers(ArithmeticError):
    """Arb lacks a function. SymPy may still evaluate it, once its arguments are exact numbers."""


def ball(expr: sp.Expr, point: Mapping[sp.Symbol, arb] | None = None) -> arb:
    """Of a spelt-out expression. It is not finite where the working precision is too low."""
    if expr.is_Rational:
        return arb(expr.p) / expr.q
    value: arb = _Evaluation(point or {})(expr)
    return value


def balls(expr: sp.Expr, points: list[arb]) -> list[arb]:
    """At many values of x, for a spelt-out expression with no gate."""
    values = _Evaluation({x: points})(expr)
    return values if isinstance(values, list) else [values] * len(points)


def value_at(expr: sp.Expr, point: arb) -> arb:
    """Not finite where there is no value."""
    try:
        return ball(expr, {x: point}) if point.is_finite() else arb.nan()
    except Undefined:
        return arb.nan()


def rational(value: arb) -> sp.Rational:
    """An exact ball as a SymPy number."""
    mantissa, exponent = map(int, value.man_exp())
    return sp.Rational(mantissa << max(exponent, 0), 1 << max(-exponent, 0))


def constant(expr: sp.Expr, bits: int, most: int = MOST_EXTRA_BITS) -> arb:
    """The value of a SymPy number, to `bits` bits unless it cannot be told from zero."""
    value = refined(partial(ball, spelt_out(expr)), bits, most)
    if not value.is_finite():
        raise PrecisionError(
            f"{brief(expr)} is too large, or too near a singularity, to be evaluated."
        )
    return value


@lru_cache(maxsize=4096)
def sign_of(expr: sp.Expr) -> int | None:
    """-1, 0 or 1, or None where the assumptions on its symbols leave the sign open."""
    if expr.is_Rational:
        return int(expr.p > 0) - int(expr.p < 0)
    if expr.free_symbols:
        return 1 if expr.is_positive else -1 if expr.is_negative else 0 if expr.is_zero else None
    value = constant(expr, 8, _SIGN_BITS)
    if value.is_zero() or not value.contains(0):
        return int(value > 0) - int(value < 0)
    plain = expr.replace(lambda part: isinstance(part, Stable), lambda s: s.written_out(*s.args))
    if (
        sp.expand(plain) == 0
        or sp.simplify(plain.rewrite(sp.exp)) == 0
        or _is_algebraic_zero(plain)
    ):
        return 0
    raise PrecisionError(f"{brief(expr)} can be neither told from 0 nor proved 0. Simplify it.")


def _is_algebraic_zero(number: sp.Expr) -> bool:
    return bool(number.is_algebraic and sp.minimal_polynomial(number).is_Symbol)


def method_of(row: Elementary, kind: type) -> Callable[..., Any]:
    """For `arb` or for `acb`."""
    method: Callable[..., Any] = getattr(kind, row.ball) if isinstance(row.ball, str) else row.ball
    return method


def whole_power(u: Any, n: int) -> Any:
    """Arb's own power gives up on a ball that holds 0."""
    if n < 2:
        return u if n == 1 else 1 / whole_power(u, -n) if n else ONE
    square = whole_power(u * u, n // 2)
    return square * u if n % 2 else square


def _each(function: Callable[..., arb], *operands: Any) -> Any:
    """An operand is a list with a ball for each point, or one ball for them all."""
    if not any(type(operand) is list for operand in operands):
        return function(*operands)
    return list(map(function, *(u if type(u) is list else repeat(u) for u in operands)))


class _Evaluation:
    def __init__(self, point: Mapping[sp.Symbol, Any]) -> None:
        self._known: dict[sp.Basic, Any] = dict(point)

    def __call__(self, expr: Any) -> Any:
        if (value := self._known.get(expr)) is None:
            value = self._known[expr] = self._evaluated(expr)
        return value

    def _evaluated(self, expr: Any) -> Any:
        if expr.is_Rational:
            return arb(expr.p) / expr.q if expr.q > 1 else arb(expr.p)
        if expr.is_Add:
            return reduce(partial(_each, add), map(self, expr.args))
        if expr.is_Mul:
            return self._product(expr)
        if expr.is_Pow:
            if expr.exp.is_Integer:
                return _each(partial(_power, int(expr.exp)), self(expr.base))
            return _each(_real_power, self(expr.base), self(expr.exp))
        if row := row_of(expr):
            *parameters, u = map(self, expr.args)
            value = _each(method_of(row, arb), u, *parameters)
            return (
                value if type(value) is list or value.is_finite() else _at_edge(row, u, parameters)
            )
        if hasattr(expr, "_ball"):
            arguments = getattr(expr, "_ball_arguments", expr.args)
            return expr._ball(*(self(spelt_out(argument)) for argument in arguments))
        if isinstance(expr, sp.hyper):
            return _each(
                partial(hypergeometric, expr), *map(self, (expr.argument, *expr.ap, *expr.bq))
            )
        gate = self._gate(expr)
        return _other(expr) if gate is None else gate

    def _product(self, expr: sp.Mul) -> Any:
        """Where a gate is shut the rest is not looked at: it may overflow there, or not be real."""
        for factor in expr.args:
            if isinstance(factor, sp.Heaviside | sp.Max) and self(factor).is_zero():
                return ZERO
        return reduce(partial(_each, mul), map(self, expr.args))

    def _gate(self, expr: Any) -> arb | None:
        if isinstance(expr, sp.Abs):
            return abs(self(expr.args[0]))
        if isinstance(expr, sp.Max | sp.Min):
            return reduce(arb.max if isinstance(expr, sp.Max) else arb.min, map(self, expr.args))
        if isinstance(expr, sp.sign | sp.Heaviside):
            side = self._sign(expr.args[0])
            return arb(0, 1) if side is None else self(expr.func(side, *expr.args[1:]))
        if isinstance(expr, sp.floor):
            level = self(expr.args[0]).floor()
            if level.is_exact() or expr.free_symbols or not level.rad() < 1:
                return level
            nearest = (self(expr.args[0]) + 0.5).mid().floor()
            return nearest - int(self._sign(expr.args[0] - int(nearest.fmpz())) == -1)
        if isinstance(expr, sp.Piecewise):
            for value, condition in expr.args:
                if (holds := truth(condition, self._signs)) is not False:
                    return self(value) if holds else UNKNOWN
            raise Undefined
        return None

    def _sign(self, u: sp.Expr) -> int | None:
        value = self(u)
        if value > 0 or value < 0 or value.is_zero():
            return int(value > 0) - int(value < 0)
        return None if u.free_symbols else sign_of(u)

    def _signs(self, u: sp.Expr) -> set[int]:
        side = self._sign(u)
        return {-1, 0, 1} if side is None else {side}


@lru_cache(maxsize=4096)
def _difference(relation: Relational) -> sp.Expr:
    return spelt_out(relation.lhs - relation.rhs)


def truth(condition: Any, signs: Callable[[sp.Expr], set[int]]) -> bool | None:
    """Whether a condition holds, from the signs that each difference in it may take."""
    if isinstance(condition, Relational):
        if infinite := [side for side in condition.args if side in (sp.oo, -sp.oo)]:
            return bool(condition.func(*(s if s in infinite else 0 for s in condition.args)))
        possible, holds = signs(_difference(condition)), HOLDS[condition.rel_op]
        return True if possible <= holds else None if possible & holds else False
    if not condition.args:
        return bool(condition)
    parts = [truth(part, signs) for part in condition.args]
    outcome = condition.func(*(sp.Dummy() if part is None else part for part in parts))
    return bool(outcome) if outcome in (sp.true, sp.false) else None


def _power(n: int, u: arb) -> arb:
    if n < 0 and u.is_zero():
        raise Undefined
    value: arb = whole_power(u, n)
    return value


def _real_power(u: arb, exponent: arb) -> arb:
    """A ball that straddles 0 stands for its part at which the power is real."""
    if u > 0:
        return u.sqrt() if exponent == 0.5 else u**exponent
    if exponent.is_integer():
        return _power(int(exponent.fmpz()), u)
    if (u < 0 and not exponent.contains_integer()) or (u.is_zero() and exponent < 0):
        raise Undefined
    return (u.abs_upper() ** exponent).union(ZERO) if exponent > 0 and not u < 0 else UNKNOWN


def _at_edge(row: Elementary, u: arb, parameters: Sequence[arb]) -> arb:
    """Arb gave up. The argument may be outside the domain, or straddle its end."""
    least, most = (ball(end) if end.is_finite else arb(float(end)) for end in row.domain)
    if u <= least or u >= most:
        raise Undefined
    if not (row.trend and u.is_finite()):
        return UNKNOWN
    method = method_of(row, arb)
    lower = least if u.lower() < least else u.lower()
    upper = most if u.upper() > most else u.upper()
    value: arb = method(lower, *parameters).union(method(upper, *parameters))
    return value


def hypergeometric(expr: sp.hyper, z: Any, *parameters: Any) -> Any:
    upper, lower = list(parameters[: len(expr.ap)]), list(parameters[len(expr.ap) :])
    if len(upper) > len(lower) and isinstance(z, arb) and z > 1:
        raise Undefined
    if (len(upper), len(lower)) != (2, 1):
        return z.hypgeom(upper, lower)
    # Arb must be told of a whole difference between parameters that it holds only as balls.
    (a, b), (c,) = expr.ap, expr.bq
    differences = {"ab": a - b, "ac": a - c, "bc": b - c, "abc": a + b - c}
    whole = {name: bool(value.is_Integer) for name, value in differences.items()}
    value = z.hypgeom_2f1(*upper, *lower, **whole)
    if z == 1 and not value.is_finite() and lower[0] <= upper[0] + upper[1]:
        raise Undefined
    return value


def _other(expr: Any) -> arb:
    if expr in _CONSTANTS:
        return _CONSTANTS[expr]()
    if expr.is_Float:
        return from_mpf(expr)
    if expr.is_Symbol or isinstance(expr, AppliedUndef | sp.DiracDelta | sp.Derivative):
        raise InputError(f"{brief(expr)} has no numerical value. Substitute one for it.")
    if expr in (sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I) or isinstance(expr, sp.AccumBounds):
        raise Undefined
    if expr.free_symbols:
        raise NeedsNumbers
    return _by_sympy(expr, 64 * (ctx.prec // 64 + 1))


@lru_cache(maxsize=1024)
def _by_sympy(number: sp.Expr, bits: int) -> arb:
    """A constant that Arb lacks, such as a polynomial's root, with ten digits to spare."""
    plain = number.replace(lambda part: isinstance(part, Stable), lambda s: s.written_out(*s.args))
    try:
        value = plain.evalf(bits * 3 // 10 + 12, strict=True)
    except PrecisionExhausted:
        return UNKNOWN
    except ValueError:  # a sum that diverges
        raise Undefined from None
    if not all(part.is_Number for part in value.as_real_imag()):
        raise InputError(f"SymPy has no numerical value for {brief(number)}. Rewrite it.")
    if not value.is_Number or not value.is_finite:
        raise Undefined
    return ball(value) * arb(1, (1, -bits))
