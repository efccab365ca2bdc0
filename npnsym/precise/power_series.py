"""The Taylor coefficients of an entire f, and a measure of how fast it grows off the real line."""

from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple

import sympy as sp
from flint import arb, arb_series, ctx

from npnsym.analysis.balls import ball, whole_power
from npnsym.analysis.precision import ZERO, precision
from npnsym.analysis.spelling import spelt_out, varies
from npnsym.elementary.table import TABLE
from npnsym.errors import DivergenceError, InputError, brief
from npnsym.inputs.laws import Normal
from npnsym.symbols import x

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


class EntireGrowth(NamedTuple):
    """f grows as terms z^degree exp(a z^2 + b z) do, with a in `rates` and |b| <= `slope`."""

    rates: frozenset[complex] = frozenset({0j})
    slope: float = 0.0
    degree: int = 0

    @property
    def is_polynomial(self) -> bool:
        return self.rates == {0} and not self.slope


def diverges(expr: sp.Expr, reason: str) -> DivergenceError:
    return DivergenceError(
        f"The Taylor series of {brief(expr)} diverges under a Gaussian: {reason}. "
        "Use method='hermite', which finds the same coefficients by integration."
    )


class PowerSeries:
    """f(mean + deviation z), in powers of z."""

    def __init__(self, f: sp.Expr, normal: Normal) -> None:
        self.f, self.normal = f, normal
        expr = f.replace(sp.sinc, lambda u: sp.sin(u) / u)
        # A removable pole at 0, as in sin(x)/x, is divided out at the end.
        self._poles = int(
            sum(-p.exp for p in expr.atoms(sp.Pow) if p.base == x and p.exp.is_negative)
        )
        self._expr = sp.expand(expr * x**self._poles, power_exp=False) if self._poles else expr
        self.growth = self._growth(self._expr)

    def coefficients(self, degree: int) -> list[arb]:
        """At the working precision."""
        series = self._terms(self._expr, degree + 1 + self._poles)
        mean, deviation = self._terms(x, 2)
        for _ in range(self._poles):
            carry, quotient = ZERO, []
            for coefficient in series[:0:-1]:
                carry = (coefficient - mean * carry) / deviation
                quotient.append(carry)
            series = quotient[::-1]
        return series

    def _terms(self, expr: sp.Expr, count: int) -> list[arb]:
        before, ctx.cap = ctx.cap, count
        try:
            found: list[arb] = self._series(expr).coeffs()
        finally:
            ctx.cap = before
        return found + [ZERO] * (count - len(found))

    def _series(self, expr: sp.Expr) -> Any:
        if not varies(expr):
            return arb_series([ball(spelt_out(expr))])
        if expr == x:
            var, mean = (ball(spelt_out(entry)) for entry in self.normal)
            return arb_series([mean, var.sqrt()])
        if expr.is_Add or expr.is_Mul:
            return reduce(add if expr.is_Add else mul, map(self._series, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return whole_power(self._series(expr.base), int(expr.exp))
        kind, argument = _as_function(expr)
        return TABLE[kind].series(self._series(argument))  # type: ignore[misc]

    def _growth(self, expr: sp.Expr) -> EntireGrowth:
        if not varies(expr):
            return EntireGrowth()
        if expr == x:
            return EntireGrowth(degree=1)
        if expr.is_Add:
            rates, slopes, degrees = zip(*map(self._growth, expr.args))
            return EntireGrowth(frozenset().union(*rates), max(slopes), max(degrees))
        if expr.is_Mul:
            return reduce(_product_growth, map(self._growth, expr.args))
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
            return reduce(_product_growth, [self._growth(expr.base)] * int(expr.exp))
        kind, u = _as_function(expr)
        if kind in _OTHER_ENTIRE:
            raise InputError(f"There is no Taylor rule for {kind.__name__}. Use method='hermite'.")
        if kind not in _ROTATIONS and kind not in _ERROR_FUNCTIONS:
            raise diverges(self.f, f"{brief(expr)} has a kink or a complex singularity")
        inner = self._growth(u)
        if not inner.is_polynomial or inner.degree > (2 if kind in _ROTATIONS else 1):
            raise diverges(self.f, f"{brief(expr)} grows too fast off the real axis")
        with precision(64):
            c, b, a = map(float, self._terms(u, 3))
        if kind in _ROTATIONS:
            return EntireGrowth(frozenset(turn * a + 0j for turn in _ROTATIONS[kind]), abs(b))
        return EntireGrowth(frozenset({0j, _ERROR_FUNCTIONS[kind] * b * b + 0j}), abs(2 * b * c))


def _as_function(expr: sp.Expr) -> tuple[Any, sp.Expr]:
    if expr.is_Pow and not varies(expr.base):
        return sp.exp, expr.exp * sp.log(expr.base)
    return type(expr), expr.args[0]


def _product_growth(a: EntireGrowth, b: EntireGrowth) -> EntireGrowth:
    rates = frozenset(p + q for p in a.rates for q in b.rates)
    return EntireGrowth(rates, a.slope + b.slope, a.degree + b.degree)
