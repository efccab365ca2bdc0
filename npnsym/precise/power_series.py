"""The Taylor coefficients of an entire f, and a measure of how fast it grows."""

from collections.abc import Callable
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import sympy as sp

from npnsym.analysis.context import working
from npnsym.analysis.program import constant
from npnsym.errors import DivergenceError, InputError, brief
from npnsym.precise.budget import Budget, cost
from npnsym.precise.factor import Factor
from npnsym.symbols import x

Series = list[Any]  # coefficients in z; those past the end are 0

# f(u) = sum of multiples of exp(rotation u).
_ROTATIONS = {
    sp.exp: (1,),
    sp.sinh: (1, -1),
    sp.cosh: (1, -1),
    sp.sin: (1j, -1j),
    sp.cos: (1j, -1j),
}
_ERROR_FUNCTIONS = {sp.erf: -1, sp.erfc: -1, sp.erfi: 1}
_OTHER_ENTIRE = (sp.besselj, sp.besseli, sp.Si, sp.Shi, sp.airyai, sp.fresnels, sp.fresnelc)


class Growth(NamedTuple):
    """f grows as terms z^degree exp(a z^2 + b z) do, with a in `rates` and |b| <= `slope`."""

    rates: frozenset[complex] = frozenset({0j})
    slope: float = 0.0
    degree: int = 0


def diverges(factor: Factor, reason: str) -> DivergenceError:
    return DivergenceError(
        f"The Taylor series of {brief(factor.f.expr)} diverges under a Gaussian: {reason}. "
        "Use method='hermite', which finds the same coefficients by integration."
    )


class PowerSeries:
    def __init__(self, factor: Factor, budget: Budget) -> None:
        self._factor, self._budget = factor, budget
        expr = factor.f.expr.replace(sp.sinc, lambda u: sp.sin(u) / u)
        # A removable pole at 0, as in sin(x)/x, is divided out at the end.
        self._poles = int(
            sum(-p.exp for p in expr.atoms(sp.Pow) if p.base == x and p.exp.is_negative)
        )
        self._expr = sp.expand(expr * x**self._poles, power_exp=False) if self._poles else expr
        self.growth = self._growth(self._expr)

    def coefficients(self, degree: int, ctx: Any) -> Series:
        series = self._series(self._expr, degree + self._poles, ctx)
        mean, deviation = self._series(x, 1, ctx)
        for _ in range(self._poles):
            carry, quotient = ctx.zero, []
            for coefficient in series[:0:-1]:
                carry = (coefficient - mean * carry) / deviation
                quotient.append(carry)
            series = quotient[::-1]
        return series + [ctx.zero] * (degree + 1 - len(series))

    def _growth(self, expr: sp.Expr) -> Growth:
        if not expr.has_free(x):
            return Growth()
        if expr == x:
            return Growth(degree=1)
        if expr.is_Add:
            rates, slopes, degrees = zip(*map(self._growth, expr.args))
            return Growth(frozenset().union(*rates), max(slopes), max(degrees))
        if expr.is_Mul:
            return reduce(_product_growth, map(self._growth, expr.args))
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
            return reduce(_product_growth, [self._growth(expr.base)] * int(expr.exp))
        kind, u = _as_function(expr)
        if kind in _OTHER_ENTIRE:
            raise InputError(f"There is no Taylor rule for {kind.__name__}. Use method='hermite'.")
        if kind not in _ROTATIONS and kind not in _ERROR_FUNCTIONS:
            raise diverges(self._factor, f"{brief(expr)} has a kink or a complex singularity")
        inner = self._growth(u)
        if inner[:2] != Growth()[:2] or inner.degree > (2 if kind in _ROTATIONS else 1):
            raise diverges(self._factor, f"{brief(expr)} grows too fast off the real axis")
        with working(53) as ctx:
            c, b, a = (*map(float, self._series(u, 2, ctx)), 0.0, 0.0)[:3]
        if kind in _ROTATIONS:
            return Growth(frozenset(turn * a + 0j for turn in _ROTATIONS[kind]), abs(b))
        return Growth(frozenset({0j, _ERROR_FUNCTIONS[kind] * b * b + 0j}), abs(2 * b * c))

    def _series(self, expr: sp.Expr, n: int, ctx: Any) -> Series:
        if not expr.has_free(x):
            return [ctx.make_mpf(constant(expr, ctx.prec)[0])]
        if expr == x:
            line = (self._factor.normal.mean, self._factor.deviation)
            return [self._series(number, n, ctx)[0] for number in line]

        def times(u: Series, v: Series) -> Series:
            self._budget.spend(len(u) * len(v) * cost(ctx.prec) / 3)
            return [_term(u, v, k, ctx) for k in range(min(n + 1, len(u) + len(v) - 1))]

        if expr.is_Add:
            parts = [self._series(term, n, ctx) for term in expr.args]
            return [ctx.fsum(column) for column in zip_longest(*parts, fillvalue=0)]
        if expr.is_Mul:
            return reduce(times, (self._series(factor, n, ctx) for factor in expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return _raised(self._series(expr.base, n, ctx), int(expr.exp), times)
        kind, argument = _as_function(expr)
        u = self._series(argument, n, ctx)
        self._budget.spend(10 * n * cost(ctx.prec))
        if kind in _ROTATIONS:
            return _rotating(kind, u, n, ctx)
        bell = _rotating(sp.exp, [_ERROR_FUNCTIONS[kind] * c for c in times(u, u)], n, ctx)
        scale = (-2 if kind is sp.erfc else 2) * u[1] / ctx.sqrt(ctx.pi)
        return [
            getattr(ctx, kind.__name__)(u[0]),
            *(scale * c / k for k, c in enumerate(bell[:n], 1)),
        ]


def _as_function(expr: sp.Expr) -> tuple[Any, sp.Expr]:
    if expr.is_Pow and not expr.base.has_free(x):
        return sp.exp, expr.exp * sp.log(expr.base)
    return type(expr), expr.args[0]


def _product_growth(a: Growth, b: Growth) -> Growth:
    rates = frozenset(p + q for p in a.rates for q in b.rates)
    return Growth(rates, a.slope + b.slope, a.degree + b.degree)


def _term(u: Series, v: Series, k: int, ctx: Any) -> Any:
    indices = range(max(0, k - len(v) + 1), min(k + 1, len(u)))
    return ctx.fdot((u[j], v[k - j]) for j in indices)


def _raised(u: Series, exponent: int, times: Callable[[Series, Series], Series]) -> Series:
    if exponent == 1:
        return u
    square = _raised(times(u, u), exponent // 2, times)
    return times(square, u) if exponent % 2 else square


def _rotating(kind: Any, u: Series, n: int, ctx: Any) -> Series:
    """f(u) and f'(u) are each other's derivatives, up to a sign and the factor u'."""
    name = kind.__name__
    partner = {"exp": "exp", "sin": "cos", "cos": "sin", "sinh": "cosh", "cosh": "sinh"}[name]
    own, other = [getattr(ctx, name)(u[0])], [getattr(ctx, partner)(u[0])]
    signs = {"sin": (1, -1), "cos": (-1, 1)}.get(name, (1, 1))
    slope = [k * c for k, c in enumerate(u)][1:]
    for k in range(n):
        steps = _term(slope, other, k, ctx), _term(slope, own, k, ctx)
        own.append(steps[0] / (signs[0] * (k + 1)))
        other.append(steps[1] / (signs[1] * (k + 1)))
    return own
