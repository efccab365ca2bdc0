"""A validated function of one variable: the form in which both engines see f."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import sympy as sp

from npnsym.analysis import existence
from npnsym.analysis.balls import constant, rational, sign_of, truth
from npnsym.analysis.spelling import COMBINATIONS, STAIRS, enclosable, is_gated
from npnsym.analysis.symmetry import Symmetry, symmetry
from npnsym.errors import DivergenceError, InputError, brief
from npnsym.inputs import limits
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.laws import Normal
from npnsym.symbols import sigma_ii, x

_PLAIN_SPELLINGS: dict[type, Callable[[Any], sp.Basic]] = {
    sp.Derivative: lambda part: part.doit(),
    sp.SingularityFunction: lambda part: part.rewrite(sp.Heaviside),
    sp.Contains: lambda part: part.args[1].as_relational(part.args[0]),
    sp.arg: lambda part: sp.atan2(*part.args[0].as_real_imag()[::-1]),
    sp.Sum: lambda part: (
        part.doit()
        if part.has_finite_limits and not part.limits[0].free_symbols - {part.variables[0]}
        else part
    ),
    sp.Rem: lambda part: sp.sign(part.args[0]) * sp.Mod(*map(abs, part.args)),
    sp.jn: sp.expand_func,
    sp.yn: sp.expand_func,
}
_TRIAL_VALUES = tuple(sp.Rational(n, 7) for n in (9, 2, 163, -2, -9, -163))


@dataclass(frozen=True)
class Transform:
    """f, in `ns.x` and real parameters. Build one with `transform_of`."""

    expr: sp.Expr

    @cached_property
    def parameters(self) -> set[sp.Symbol]:
        return set(self.expr.free_symbols - {x})

    @property
    def enclosable(self) -> sp.Expr:
        return enclosable(self.expr)

    def at(self, point: dict[sp.Symbol, sp.Expr]) -> "Transform":
        return transform_of(self.expr.xreplace(point)) if self.parameters else self

    def value(self, point: sp.Expr) -> sp.Expr:
        value = _substituted(self.expr, point)
        if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
            raise DivergenceError(
                f"{brief(self.expr)} has no value at x = {brief(point)}, where a variance of 0 "
                "puts all the weight. Use a positive variance or another mean."
            )
        return value

    def derivative_at(self, k: int, point: sp.Expr) -> sp.Expr:
        if k and is_gated(self.expr):
            raise InputError(
                f"{brief(self.expr)} has kinks, so its derivatives need a variance above 0."
            )
        return Transform(self.expr.diff(x, k)).value(point)

    def symmetry(self, about: sp.Expr) -> Symmetry:
        return symmetry(self.expr, about)

    def require_moment(self, power: int, normal: Normal) -> sp.Basic:
        """Refuse an infinite E|f|**power. Returns the condition left on a symbolic variance."""
        if normal.var == 0 or is_abstract(self.expr):
            return sp.true
        if not self.parameters:
            existence.require_integrable(self.expr, power)
            return existence.growth_condition(self.expr, power, normal)
        if not existence.is_tame(self.expr):
            self.for_some_parameters(lambda expr: existence.require_integrable(expr, power))
        if existence.may_grow_fast(self.expr):
            any_variance = Normal(sigma_ii, sp.S.Zero)
            self.for_some_parameters(
                lambda expr: existence.growth_condition(expr, power, any_variance)
            )
        return sp.true

    def for_some_parameters(self, test: Callable[[sp.Expr], object]) -> None:
        """Raise what `test` raises, if it does so whatever the parameters are."""
        ordered = sorted(self.parameters, key=sp.default_sort_key)
        failure: Exception | None = None
        for trial in _TRIAL_VALUES if ordered else _TRIAL_VALUES[:1]:
            point = {s: allowed_value(s, trial + sp.Rational(k, 31)) for k, s in enumerate(ordered)}
            try:
                test(self.expr.xreplace(point))
                return
            except (InputError, DivergenceError) as error:
                where = ", ".join(f"{brief(s.name)} = {v}" for s, v in point.items())
                failure = failure or (
                    type(error)(f"{error} (Shown at {where}.)") if point else error
                )
        assert failure is not None
        raise failure


def _substituted(expr: Any, point: sp.Expr) -> sp.Expr:
    """With each gate decided by proof. SymPy takes the floor of erf(900) for 1."""
    if not is_gated(expr) or expr.free_symbols != {x} or point.free_symbols:
        return expr.subs(x, point)
    if isinstance(expr, sp.Piecewise):
        cases = (value for value, case in expr.args if truth(case, partial(_sign_at, point)))
        return _substituted(next(cases, sp.nan), point)
    if isinstance(expr, STAIRS) and not isinstance(expr, sp.floor):
        return _substituted(COMBINATIONS[type(expr)](*expr.args), point)
    parts = [_substituted(argument, point) for argument in expr.args]
    if any(part.has(sp.nan, sp.zoo, sp.I) for part in parts):
        return expr.subs(x, point)
    if isinstance(expr, sp.floor):
        return rational(constant(sp.floor(parts[0], evaluate=False), 10_000))
    if isinstance(expr, sp.sign | sp.Heaviside):
        return expr.func(sign_of(parts[0]), *parts[1:])
    return expr.func(*parts)


def _sign_at(point: sp.Expr, u: sp.Expr) -> set[int]:
    return {sign_of(_substituted(u, point)) or 0}


def allowed_value(symbol: sp.Symbol, near: sp.Rational) -> sp.Rational:
    """A number close to `near` that meets the symbol's assumptions."""
    value = abs(near) if symbol.is_nonnegative else -abs(near) if symbol.is_nonpositive else near
    if symbol.is_integer:
        value = sp.sign(value) * sp.ceiling(abs(value))
        if (symbol.is_even and value.is_odd) or (symbol.is_odd and value.is_even):
            value += sp.sign(value)
    return value


def _in_plain_functions(expr: sp.Expr) -> sp.Expr:
    """Some functions hide their kinks; and SymPy's `jn` and `yn` have the wrong sign for x < 0."""
    for kind, plain in _PLAIN_SPELLINGS.items():
        expr = (
            expr.replace(lambda part, kind=kind: isinstance(part, kind), plain)
            if expr.has(kind)
            else expr
        )
    return expr.replace(lambda part: hasattr(part, "in_erfc"), lambda part: part.in_erfc())


@lru_cache(maxsize=512)
def as_plain_function(expr: sp.Expr) -> sp.Expr:
    """In the functions that the rules know, and with no imaginary unit."""
    limits.require(limits.degree(expr), limits.DEGREE, "The degree of f")
    expr = _in_plain_functions(expr)
    if expr.has(sp.I):
        # Euler's formula comes first, so that the root in |1 + exp(i x)| is seen to be real.
        waves = {e: sp.expand_complex(e) for e in expr.atoms(sp.exp) if e.has(sp.I)}
        expr = expr.xreplace(waves)
    if expr.has(sp.I):
        real, imaginary = sp.expand_complex(expr).as_real_imag()
        if sp.expand(imaginary) != 0:
            raise InputError(f"{brief(expr)} is not real. Take its real or imaginary part.")
        expr = real
    if expr.has(sp.DiracDelta):
        raise DivergenceError(
            f"{brief(expr)} has no variance: DiracDelta is no function. Smooth it."
        )
    if expr.has(sp.nan, sp.zoo) or (expr.has(sp.oo, -sp.oo) and expr.is_infinite):
        raise InputError(f"{brief(expr)} is not a finite real function. Give one.")
    return expr


@lru_cache(maxsize=512)
def transform_of(expr: sp.Expr) -> Transform:
    transform = Transform(expr := as_plain_function(expr))
    if not existence.is_tame(expr) and not is_abstract(expr):
        transform.for_some_parameters(existence.require_real)
    return transform
