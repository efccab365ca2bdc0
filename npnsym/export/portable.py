"""A closed form on the arrays of JAX or PyTorch, right on the diagonal and at a variance of 0.

Automatic differentiation would meet infinity less infinity at a correlation of 1. So each slope is
derived as a formula of its own, with those terms cancelled, and is evaluated in the same way.
"""

from collections.abc import Sequence
from functools import reduce
from math import pi, sqrt
from operator import add, and_, mul, or_
from typing import Any

import sympy as sp
from sympy.core.relational import Relational

from npnsym.elementary.arrays import RELATIONS
from npnsym.errors import InputError, brief
from npnsym.export import special
from npnsym.floats.bounded import complement
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.gram import GramRoot
from npnsym.special.normal import NormalCDF, NormalSpread
from npnsym.symbolic.algebra.equality import cancelled
from npnsym.symbolic.unevaluated.moment import is_closed_form
from npnsym.writing.formula import bare
from npnsym.writing.survey import Survey, in_plain_functions

_NAMES = "exp log sin cos tan sinh cosh tanh atan asinh atanh erf erfc erfinv sign floor atan2"
_FUNCTIONS = {getattr(sp, name): name for name in _NAMES.split()}
_FUNCTIONS |= {sp.Abs: "abs", sp.Max: "maximum", sp.Min: "minimum", sp.polygamma: "polygamma"}
_FOLDS = {sp.Add: add, sp.Mul: mul, sp.And: and_, sp.Or: or_}
_SPECIAL = NormalCDF, NormalSpread, BivariateNormalCDF, GramRoot
_OWN = *_SPECIAL, sp.asin, sp.acos, sp.Heaviside, sp.Piecewise, sp.gamma
_STEEP = sp.exp, sp.sinh, sp.cosh, NormalCDF, BivariateNormalCDF
_LARGE = 10**6
_ROUNDING = 64  # units in the last place, by which a correlation may be past 1


def _bounds(expr: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
    """On each covariance, from a correlation that is a multiple of it."""
    survey = Survey([in_plain_functions(expr)])
    bounds = {}
    for r in survey.correlations:
        free = [s for s in r.free_symbols if not s.is_positive]
        if len(free) == 1 and not (bound := free[0] / r).has(free[0]):
            bounds[free[0]] = abs(bound)
    return bounds | {c: sp.sqrt(sp.Mul(*pair.variances)) for c, pair in survey.pairs.items()}


def _balanced(product: sp.Expr) -> sp.Expr:
    """With no weight in a sum that is too large for float32, as SELU's long constants leave."""
    factors = []
    for factor in product.args:
        base, power = factor.as_base_exp()
        size = max(abs(term.as_coeff_Mul()[0]) for term in sp.Add.make_args(base))
        is_huge = base.is_Add and size > _LARGE
        factors += [size**power, (base / size) ** power] if is_huge else [factor]
    return sp.Mul(*factors) if len(factors) > len(product.args) else product


class Formula:
    def __init__(self, expr: sp.Expr, symbols: Sequence[sp.Symbol], is_slope: bool = False) -> None:
        self._is_slope = is_slope
        calls = (call for call in expr.atoms(sp.Function) if call.free_symbols)
        foreign = [call.func.__name__ for call in calls if type(call) not in (*_FUNCTIONS, *_OWN)]
        if foreign or not is_closed_form(expr):
            what = f"holds {brief(min(foreign))}" if is_closed_form(expr) else "is no closed form"
            raise InputError(f"expr {what}, which this backend cannot evaluate. Use 'numpy'.")
        roots = {
            power.base for power in expr.atoms(sp.Pow) if power.exp.is_Rational and power.exp.q > 1
        }
        # Whatever stands alone under a root is a variance.
        self.symbols = [
            sp.Dummy(positive=True) if s in roots or s.is_positive else sp.Dummy(real=True)
            for s in symbols
        ]
        self.expr = expr.xreplace(dict(zip(symbols, self.symbols))).replace(
            lambda part: part.is_Mul, _balanced
        )
        self._slopes: dict[int, Formula] = {}
        self._bounds = _bounds(self.expr)

    def slope(self, place: int) -> "Formula":
        if place not in self._slopes:
            value, conditions = bare(self.expr)
            slope = value.diff(self.symbols[place]).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
            slope = cancelled(slope, self._bounds) if self._bounds else slope
            slope = sp.Piecewise((slope, *conditions)) if conditions else slope
            self._slopes[place] = Formula(slope, self.symbols, is_slope=True)
        return self._slopes[place]

    def at(self, xp: Any, arrays: Sequence[Any]) -> Any:
        """The arrays have one shape and one type."""
        # A tiny variance stands in for 0. In a slope, terms in its inverse root may have to cancel.
        numbers = xp.finfo(arrays[0].dtype)
        tiny = float(numbers.eps) if self._is_slope else float(numbers.tiny) ** 0.3
        variances = [array for symbol, array in zip(self.symbols, arrays) if symbol.is_positive]
        point = {
            s: xp.where(a == 0, tiny, a) if s.is_positive else a
            for s, a in zip(self.symbols, arrays)
        }
        for cov, bound in self._bounds.items():  # rounding may have put it just past its bound
            own = _Evaluation(xp, point)
            ratio = abs(point[cov]) / own(bound)
            is_past = (
                (ratio >= 1) & (ratio < 1 + _ROUNDING * numbers.eps) & (own(bound**2 - cov**2) != 0)
            )
            point[cov] = xp.where(
                is_past, point[cov] / ratio * (1 - 2 * float(numbers.eps)), point[cov]
            )
        value = _Evaluation(xp, point).array(self.expr)
        for var in variances:
            value = xp.where((var == 0) & (abs(value) < 10 * sqrt(tiny)), 0 * value, value)
        return value


class _Evaluation:
    def __init__(self, xp: Any, point: dict[sp.Symbol, Any]) -> None:
        self._xp, self._known = xp, dict[sp.Basic, Any](point)
        self._first = next(iter(point.values()))
        self._eps = float(xp.finfo(self._first.dtype).eps)

    def __call__(self, expr: Any) -> Any:
        """A constant stays a Python number."""
        if expr not in self._known:
            self._known[expr] = self._evaluated(expr) if expr.free_symbols else float(expr)
        return self._known[expr]

    def array(self, expr: sp.Expr) -> Any:
        return self(expr) if expr.free_symbols else self._xp.full_like(self._first, float(expr))

    def _evaluated(self, expr: Any) -> Any:
        xp, kind = self._xp, type(expr)
        if expr.is_Add and (determinant := self._determinant(expr)) is not None:
            return determinant
        if expr.is_Mul and any(f.func in (sp.exp, sp.Add) and f.has(sp.exp) for f in expr.args):
            mantissa, logarithm = self._scaled(expr)
            size = xp.exp(logarithm + 0 * self._first)
            return xp.where(size == 0, size, mantissa * size)
        weight, rest = expr.as_coeff_Mul() if expr.is_Mul else (1, expr)
        if expr.is_Mul and (below := sp.fraction(rest, exact=True))[1].free_symbols:
            return float(weight) * special.quotient(xp, self.array(below[0]), self(below[1]))
        if kind in _FOLDS:
            return reduce(_FOLDS[kind], map(self, expr.args))
        if expr.is_Pow:
            return self(expr.base) ** (int(expr.exp) if expr.exp.is_Integer else self(expr.exp))
        if isinstance(expr, Relational):
            return RELATIONS[expr.rel_op](*map(self, expr.args))
        if kind is sp.Piecewise:
            value = self._first * float("nan")
            for branch, holds in reversed(expr.args):
                value = (
                    self.array(branch)
                    if holds is sp.true
                    else xp.where(self(holds), self(branch), value)
                )
            return value
        if kind is sp.polygamma:
            return xp.polygamma(int(expr.args[0]), self(expr.args[1]))
        if kind in (sp.Max, sp.Min):
            return reduce(getattr(xp, _FUNCTIONS[kind]), map(self.array, expr.args))
        if kind in _FUNCTIONS:
            return getattr(xp, _FUNCTIONS[kind])(*map(self.array, expr.args))
        return self._special(expr)

    def _scaled(self, expr: Any) -> tuple[Any, Any]:
        """m and l with expr = m exp(l), since a factor may overflow where the product does not."""
        xp = self._xp
        if isinstance(expr, sp.exp):
            return 1.0, self.array(expr.exp)
        if isinstance(expr, sp.sinh | sp.cosh):
            u = self.array(expr.args[0])
            drop = xp.expm1(-2 * abs(u)) / 2
            return -xp.sign(u) * drop if isinstance(expr, sp.sinh) else 1 + drop, abs(u)
        if isinstance(expr, NormalCDF):
            z = special.quotient(xp, self.array(expr.args[0]), xp.sqrt(self.array(expr.args[1])))
            return 1.0, xp.log_ndtr(z.clip(min=-1e15))
        if isinstance(expr, BivariateNormalCDF):
            h, k, r = map(self.array, expr.args)
            return special.bivariate(xp, h, k, r, self._sine(expr))
        if expr.is_Mul and expr.has(*_STEEP):
            steep, plain = sp.sift(expr.args, lambda factor: factor.has(*_STEEP), binary=True)
            mantissas, logarithms = zip(*map(self._scaled, steep))
            return reduce(mul, mantissas, self(sp.Mul(*plain))), sum(logarithms)
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0 and expr.has(*_STEEP):
            mantissa, logarithm = self._scaled(expr.base)
            return mantissa ** int(expr.exp), logarithm * int(expr.exp)
        if expr.is_Add and expr.has(*_STEEP):
            parts = map(self._scaled, expr.args)
            return special.added(xp, [(own, size + 0 * self._first) for own, size in parts])
        return self(expr), 0.0

    def _sine(self, call: sp.Expr) -> Any:
        return self._xp.sqrt(self.array(complement(call.args[-1])))

    def _special(self, call: sp.Expr) -> Any:
        xp, first = self._xp, self.array(call.args[0])
        if isinstance(call, GramRoot):
            return xp.sqrt(self.array(call.args[1] - call.args[0] ** 2))
        if isinstance(call, NormalCDF | NormalSpread):
            deviation = xp.sqrt(self.array(call.args[1]))
            z = special.quotient(xp, first, deviation)
            is_cdf = isinstance(call, NormalCDF)
            return special.cdf(xp, z) if is_cdf else deviation * xp.exp(-z * z / 2) / sqrt(2 * pi)
        if isinstance(call, sp.Heaviside):
            return xp.where(first == 0, self(call.args[1]), (1 + xp.sign(first)) / 2)
        if isinstance(call, sp.gamma):
            return xp.exp(xp.gammaln(first)) * xp.where(
                first > 0, 1 + 0 * first, xp.sign(xp.sin(pi * first))
            )
        if isinstance(call, BivariateNormalCDF):
            mantissa, logarithm = self._scaled(call)
            return mantissa * xp.exp(logarithm)
        r, sine = first, self._sine(call)
        return xp.atan2(r, sine) if isinstance(call, sp.asin) else xp.atan2(sine, r)

    def _determinant(self, total: sp.Expr) -> Any:
        """a b - c^2, from the gaps between c and each variance, exact near the diagonal."""
        for square, rest in (total.args, total.args[::-1]) if len(total.args) == 2 else ():
            (weight, power), (scale, variances) = square.as_coeff_Mul(), rest.as_coeff_Mul()
            factors = [f for f in sp.Mul.make_args(variances) if f != 1]
            if (
                weight < 0 < scale
                and power.is_Pow
                and power.exp == 2
                and len(factors) <= 2
                and all(f.is_positive for f in factors)
            ):
                a, b = (*factors, sp.S.One, sp.S.One)[:2]
                a, b, c = self(a * scale / -weight), self(b), abs(self(power.base))
                value = (a - c) * (b - c) + c * ((a - c) + (b - c))
                noise = _ROUNDING * self._eps * c * (a + b)
                return float(-weight) * self._xp.where(value > -noise, abs(value), value)
        return None
