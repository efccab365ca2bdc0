"""An expression in the functions of the table, with the cancellations that it shows taken out."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import sympy as sp
from sympy.functions.special.bessel import BesselBase

from npnsym.elementary.table import Erfc, Erfcx, Expm1, Log1p, LogPhi, Rgamma, Softplus, row_of
from npnsym.errors import InputError, brief
from npnsym.symbols import x

_COSTLY = 40  # operations, for a Bessel function and its like

STAIRS = (sp.floor, sp.ceiling, sp.frac, sp.Mod)
GATES = (sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, sp.Piecewise, *STAIRS)


def _remainder(u: sp.Expr, v: sp.Expr = sp.S.One) -> sp.Expr:
    return u - v * sp.floor(u / v, evaluate=False)


def _triangle(u: sp.Expr) -> sp.Expr:
    return sp.Abs(_remainder(u, 2 * sp.pi) - sp.pi, evaluate=False)


def _angle(y: sp.Expr, u: sp.Expr) -> sp.Expr:
    """atan2, by the quotient that is at most 1 in size."""
    turn = sp.pi * (2 * sp.Heaviside(y, 1) - 1)
    level = sp.atan(y / u) + turn * sp.Heaviside(-u)
    return sp.Piecewise((level, u**2 > y**2), (turn / 2 - sp.atan(u / y), True), evaluate=False)


def _over(function: Any) -> Callable[[sp.Expr], sp.Expr]:
    return lambda u: 1 / function(u, evaluate=False)


COMBINATIONS: dict[type, Callable[..., sp.Expr]] = {
    sp.tan: lambda u: sp.sin(u) / sp.cos(u),
    sp.cot: lambda u: sp.cos(u) / sp.sin(u),
    sp.sec: _over(sp.cos),
    sp.csc: _over(sp.sin),
    sp.sech: _over(sp.cosh),
    sp.csch: _over(sp.sinh),
    sp.coth: _over(sp.tanh),
    sp.acot: lambda u: sp.atan(1 / u),
    sp.asec: lambda u: sp.acos(1 / u),
    sp.acsc: lambda u: sp.asin(1 / u),
    sp.acoth: lambda u: sp.atanh(1 / u),
    sp.asech: lambda u: sp.acosh(1 / u),
    sp.acsch: lambda u: sp.asinh(1 / u),
    sp.atan2: _angle,
    sp.ceiling: lambda u: -sp.floor(-u, evaluate=False),
    sp.frac: _remainder,
    sp.Mod: _remainder,
    sp.factorial: lambda u: sp.gamma(u + 1),
    sp.binomial: lambda n, k: sp.gamma(n + 1) / (sp.gamma(k + 1) * sp.gamma(n - k + 1)),
    sp.beta: lambda a, b: sp.gamma(a) * sp.gamma(b) / sp.gamma(a + b),
    sp.erf2: lambda a, b: sp.erf(b) - sp.erf(a),
    sp.erfc: Erfc,
}
# A function of its own inverse, as triangle and sawtooth waves are often written.
_FOLDED: dict[tuple[type, type], Callable[[sp.Expr], sp.Expr]] = {
    (sp.asin, sp.sin): lambda u: _triangle(u - sp.pi / 2) - sp.pi / 2,
    (sp.acos, sp.cos): lambda u: sp.pi - _triangle(u),
    (sp.atan, sp.tan): lambda u: _remainder(u + sp.pi / 2, sp.pi) - sp.pi / 2,
    (sp.acosh, sp.cosh): sp.Abs,
}


@lru_cache(maxsize=8192)
def varies(expr: sp.Basic) -> bool:
    """Whether it depends on x."""
    return expr is x or expr == x or any(map(varies, expr.args))


@lru_cache(maxsize=8192)
def is_gated(expr: sp.Basic) -> bool:
    """A gate on a parameter alone, such as |a|, is only a constant."""
    return (isinstance(expr, GATES) and varies(expr)) or any(map(is_gated, expr.args))


def rebuilt(expr: Any, arguments: list[Any]) -> sp.Expr:
    """With new arguments. SymPy is slow to simplify a gate, and need not."""
    if all(new is old for new, old in zip(arguments, expr.args)):
        return expr
    # It would also take a factor that is not real out of besselj(1/2, -x).
    is_bessel = isinstance(expr, BesselBase) and varies(arguments[-1])
    if is_bessel or isinstance(expr, (*GATES, sp.core.relational.Relational)):
        return expr.func(*arguments, evaluate=False)
    return expr.func(*arguments)


@lru_cache(maxsize=1024)
def enclosable(expr: Any) -> sp.Expr:
    """f in functions that Arb can bound. One that it cannot is refused by name."""
    if expr.is_Atom or not varies(expr):
        return expr
    if hasattr(expr, "_ball") or isinstance(expr, sp.Sum | sp.Product | sp.Integral):
        plain = expr.rewrite(sp.erfc).rewrite(sp.exp) if hasattr(expr, "_ball") else expr
        if (plain := plain.doit()).func != expr.func:
            return enclosable(plain)
    elif row_of(expr) or isinstance(expr, sp.hyper):
        if not any(map(varies, expr.args[:-1])):
            return rebuilt(expr, [*expr.args[:-1], enclosable(expr.args[-1])])
    elif (
        type(expr) in COMBINATIONS
        or isinstance(expr, GATES)
        or not isinstance(expr, sp.Expr)
        or expr.is_Add
        or expr.is_Mul
        or expr.is_Pow
    ):
        return rebuilt(expr, [enclosable(argument) for argument in expr.args])
    raise InputError(
        f"No digit of {brief(expr)} could be proved: there is no way to bound "
        f"{brief(type(expr).__name__)} on an interval. Write f in other functions."
    )


@lru_cache(maxsize=4096)
def spelt_out(expr: Any) -> sp.Expr:
    """The same function, in a form that every evaluator knows."""
    if expr.is_Atom or not expr.args or hasattr(expr, "_ball"):
        return expr
    if (folded := _FOLDED.get((type(expr), type(expr.args[0])))) is not None:
        return spelt_out(folded(expr.args[0].args[0]))
    if isinstance(expr, sp.log):
        return _logarithm(spelt_out(expr.args[0]), far=False)
    expr = rebuilt(expr, [spelt_out(argument) for argument in expr.args])
    if type(expr) in COMBINATIONS:
        return spelt_out(COMBINATIONS[type(expr)](*expr.args))
    if isinstance(expr, sp.cos) and isinstance(core := expr.args[0] * 2 / sp.pi, sp.erf | sp.tanh):
        return sp.sin(sp.pi / 2 * spelt_out(1 - core.func(abs(core.args[0]))))  # Cauchy's tails
    if expr.is_Pow and varies(expr):
        base, exponent = expr.args
        if isinstance(base, sp.gamma) and exponent.is_negative:
            return Rgamma(base.args[0]) ** -exponent
        if not varies(base) and base.is_negative and exponent.is_integer:
            return (-base) ** exponent * (1 - 2 * _remainder(exponent, sp.S(2)))
    if expr.is_Mul and varies(expr):
        return _with_mills_ratio(expr)
    return _with_complement(expr) if expr.is_Add else expr


def _with_mills_ratio(product: sp.Mul) -> sp.Expr:
    """A normal tail and a bell whose quadratics cancel, as in phi(x)/Phi(x), as one function."""
    bells = [factor for factor in product.args if isinstance(factor, sp.exp)]
    for factor in product.args if bells else ():
        tail, power = factor.as_base_exp()
        for bell in bells if isinstance(tail, Erfc) else ():
            if not varies(rest := sp.expand(bell.args[0] - power * tail.args[0] ** 2)):
                return product / (factor * bell) * sp.exp(rest) * Erfcx(tail.args[0]) ** power
    return product


def _with_complement(total: sp.Add) -> sp.Expr:
    """A number and a function that tends to its negative, as one function that tends to 0."""
    offset, rest = total.as_coeff_Add()
    for term in sp.Add.make_args(rest) if offset else ():
        scale, core = term.as_coeff_Mul()
        for share, whole in _complements(core):
            if offset == share * scale:
                return rest - term + scale * whole()
    return total


def _complements(core: sp.Expr) -> Iterator[tuple[int, Callable[[], sp.Expr]]]:
    """Pairs for which core + share = whole()."""
    u = core.args[0] if core.args else core
    if isinstance(core, sp.exp):
        yield -1, lambda: Expm1(u)
    elif isinstance(core, sp.erf):
        yield from ((1, lambda: Erfc(-u)), (-1, lambda: -Erfc(u)))
    elif isinstance(core, Erfc):
        yield -2, lambda: -Erfc(-u)
    elif isinstance(core, sp.tanh):
        yield from ((1, lambda: 2 / (1 + sp.exp(-2 * u))), (-1, lambda: -2 / (1 + sp.exp(2 * u))))
    elif core.is_Pow and core.exp == -1 and isinstance(u - 1, sp.exp):
        yield -1, lambda: -1 / (1 + 1 / (u - 1))


def is_evidently_positive(expr: sp.Expr) -> bool:
    """By its structure alone, which is far quicker than SymPy's assumptions."""
    if expr.is_Add or expr.is_Mul:
        return all(map(is_evidently_positive, expr.args))
    if expr.is_Pow:
        return is_evidently_positive(expr.base)
    return isinstance(expr, sp.exp | sp.cosh | Erfc | Erfcx) or bool(
        expr.is_Atom and expr.is_positive
    )


def _logarithm(u: sp.Expr, far: bool) -> sp.Expr:
    if u.free_symbols and is_evidently_positive(u):
        if isinstance(u, sp.exp):
            return u.args[0]
        if u.is_Mul:
            return sp.Add(*(_logarithm(factor, far) for factor in u.args))
        if u.is_Pow:
            return u.exp * _logarithm(u.base, far)
        if isinstance(u, Erfc):
            return LogPhi(-sp.sqrt(2) * u.args[0]) + sp.log(2)
        if isinstance(u, Erfcx) and far:
            return u.args[0] ** 2 + _logarithm(Erfc(u.args[0]), far)
        if isinstance(u, sp.cosh) and far:
            return u.args[0] + Softplus(-2 * u.args[0]) - sp.log(2)
        if u.is_Add and u.has(sp.exp):
            first, rest = (_logarithm(part, far) for part in u.as_two_terms())
            return first + Softplus(rest - first)
    if u.is_Add and (angle := _as_asinh(u)) is not None:
        return angle
    offset, rest = u.as_coeff_Add()
    return Log1p(rest) if offset == 1 and rest != 0 else sp.log(u, evaluate=not u.free_symbols)


def _as_asinh(u: sp.Add) -> sp.Expr | None:
    """log(v + sqrt(v^2 + c)), which cancels where v is negative."""
    for root in (term for term in u.args if term.is_Pow and term.exp == sp.S.Half):
        c = sp.expand(root.base - (u - root) ** 2)
        if c.is_number and c.is_positive:
            return sp.asinh((u - root) / sp.sqrt(c)) + sp.log(c) / 2
    return None


@lru_cache(maxsize=1024)
def through_logarithms(expr: sp.Expr) -> sp.Expr:
    """With each logarithm, root and reciprocal of an exponentially large part taken apart.

    On a wide box such a part winds around 0, although its logarithm is nearly a polynomial.
    """
    if not varies(expr) or expr.is_Atom:
        return expr
    if isinstance(expr, sp.log | Log1p):
        inside = expr.args[0] + int(isinstance(expr, Log1p))
        if is_evidently_positive(inside):
            return _logarithm(inside, far=True)
    if (
        expr.is_Pow
        and is_evidently_positive(expr.base)
        and not (expr.exp.is_Integer and expr.exp > 0)
    ):
        return sp.exp(expr.exp * _logarithm(expr.base, far=True))
    return rebuilt(expr, [through_logarithms(argument) for argument in expr.args])


@lru_cache(maxsize=256)
def seen_from(expr: sp.Expr, point: sp.Expr, side: int) -> sp.Expr:
    """At point + side * x, and multiplied out so that what vanishes at x = 0 is seen to."""
    moved = expr.xreplace({x: point + side * x})
    return spelt_out(moved.replace(lambda part: part.is_Add and part.is_polynomial(x), sp.expand))


@lru_cache(maxsize=4096)
def derivative(expr: sp.Expr) -> sp.Expr:
    """In x, of a spelt-out expression, between its kinks. Far quicker than SymPy's `diff`."""
    if not varies(expr) or isinstance(expr, sp.sign | sp.Heaviside | sp.floor):
        return sp.S.Zero
    if expr == x:
        return sp.S.One
    parts = expr.args
    if expr.is_Add:
        return sp.Add(*map(derivative, parts))
    if expr.is_Mul:
        return sp.Add(
            *(sp.Mul(derivative(u), *parts[:k], *parts[k + 1 :]) for k, u in enumerate(parts))
        )
    if expr.is_Pow and varies(expr.exp):
        return expr * derivative(expr.exp * sp.log(expr.base))
    if expr.is_Pow:
        return sp.Mul(expr.exp, expr.base ** (expr.exp - 1), derivative(expr.base))
    if isinstance(expr, sp.Abs):
        return sp.sign(parts[0], evaluate=False) * derivative(parts[0])
    if isinstance(expr, sp.Max | sp.Min):
        wins = sp.Ge if isinstance(expr, sp.Max) else sp.Le
        rest = expr.func(*parts[1:], evaluate=False) if len(parts) > 2 else parts[1]
        parts = (parts[0], wins(parts[0], rest, evaluate=False)), (rest, sp.true)
    if isinstance(expr, GATES):
        return sp.Piecewise(*((derivative(value), case) for value, case in parts), evaluate=False)
    if (row := row_of(expr)) and row.parameters:
        outer = _composed(row.slope(x, *parts[:-1]), parts[-1])
    else:
        outer = row.slope(parts[-1]) if row else expr.fdiff(len(parts))
    return spelt_out(outer) * derivative(parts[-1])


def _composed(outer: sp.Expr, inner: sp.Expr) -> sp.Expr:
    return inner if outer == x else rebuilt(outer, [_composed(u, inner) for u in outer.args])


@lru_cache(maxsize=4096)
def operations(expr: sp.Basic) -> int:
    """About how many it takes to evaluate the part that depends on x."""
    if not (expr.args and varies(expr)):
        return 0
    is_costly = isinstance(expr, sp.hyper) or bool((row := row_of(expr)) and row.parameters)
    own = _COSTLY if is_costly else max(1, len(expr.args) - 1)
    return own + sum(map(operations, expr.args))
