"""The difference of two formulas, in a normal form in which equal ones cancel.

Each function is first written in a few: exp, erf, asin, gamma and Plackett's integral. The formula
is then a sum of rational functions, times square roots of irreducible polynomials, times one
exponential, times those functions at arguments in the same form. Every move is an identity wherever
the covariance is valid, so a difference of 0 is a proof. Any other difference proves nothing.
"""

from collections.abc import Callable, Mapping
from functools import cache, reduce

import sympy as sp
from flint import fmpq, fmpq_mpoly

from npnsym.errors import WorkLimit
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.gram import GramRoot
from npnsym.special.normal import NormalCDF, NormalSpread, density
from npnsym.symbolic.algebra.ratios import Field, Ratio, to_sympy
from npnsym.symbolic.algebra.sums import Product, Sum
from npnsym.symbolic.algebra.writing import SYMPY_WORK, Writer, collect
from npnsym.symbolic.unevaluated.moment import Moment

_HALF = sp.S.Half
_MOST_POWER = 400


class Plackett(sp.Function):
    """At (h^2 + k^2, h k, r): the density at (h, k), integrated over the correlation to r."""

    @classmethod
    def eval(cls, squares: sp.Expr, product: sp.Expr, r: sp.Expr) -> sp.Expr | None:
        if squares == 0:
            return sp.asin(r) / (2 * sp.pi)
        return -cls(squares, -product, -r) if r.could_extract_minus_sign() else None

    @classmethod
    def of(cls, integral: sp.Integral) -> sp.Expr:
        """The integral, if it is one of these."""
        if len(integral.limits) != 1 or len(integral.limits[0]) != 3:
            return integral
        t, lower, upper = integral.limits[0]
        scale, bell = (integral.function * sp.sqrt(1 - t**2)).as_independent(t, as_Add=False)
        line = sp.cancel(bell.args[0] * 2 * (1 - t**2)) if isinstance(bell, sp.exp) else t**2
        if not line.is_polynomial(t) or (slope := line.diff(t)).has(t):
            return integral
        ends = (cls(-line.subs(t, 0), slope / 2, end) if end != 0 else 0 for end in (upper, lower))
        return 2 * sp.pi * scale * (next(ends) - next(ends))


def _plackett(h: sp.Expr, k: sp.Expr, r: sp.Expr) -> sp.Expr:
    return _cdf(h, sp.S.One) * _cdf(k, sp.S.One) + Plackett(h**2 + k**2, h * k, r)


def _cdf(u: sp.Expr, v: sp.Expr) -> sp.Expr:
    return (1 + sp.erf(u / sp.sqrt(2 * v))) / 2


def _angle(y: sp.Expr, x: sp.Expr) -> sp.Expr:
    is_above = y.is_nonnegative or (y.is_Pow and y.exp == _HALF)
    return sp.pi / 2 - sp.asin(x / sp.sqrt(x**2 + y**2)) if is_above else sp.atan2(y, x)


_IN_FEWER: dict[type, Callable[..., sp.Expr]] = {
    GramRoot: lambda c, p: sp.sqrt(p - c**2),
    NormalCDF: _cdf,
    NormalSpread: lambda u, v: v * density(u, v),
    BivariateNormalCDF: _plackett,
    sp.erfc: lambda u: 1 - sp.erf(u),
    sp.acos: lambda u: sp.pi / 2 - sp.asin(u),
    sp.atan: lambda u: sp.asin(u / sp.sqrt(1 + u**2)),
    sp.atan2: _angle,
    sp.factorial: lambda n: sp.gamma(n + 1),
    sp.cosh: lambda u: (sp.exp(u) + sp.exp(-u)) / 2,
    sp.sinh: lambda u: (sp.exp(u) - sp.exp(-u)) / 2,
    sp.cos: lambda u: (sp.exp(sp.I * u) + sp.exp(-sp.I * u)) / 2,
    sp.sin: lambda u: (sp.exp(sp.I * u) - sp.exp(-sp.I * u)) / (2 * sp.I),
}


def _in_fewer(expr: sp.Basic) -> sp.Basic:
    if isinstance(expr, sp.Integral):
        return _in_fewer(found) if (found := Plackett.of(expr)) != expr else expr
    if expr.is_Atom or isinstance(expr, Moment | sp.Sum | sp.Piecewise):
        return expr
    arguments = tuple(map(_in_fewer, expr.args))
    if isinstance(expr, sp.gamma):
        return sp.expand_func(sp.gamma(sp.expand(*arguments)))
    value = _IN_FEWER.get(type(expr), expr.func)(*arguments)
    return _in_fewer(value) if type(expr) is sp.factorial else value


def difference(
    first: sp.Expr, second: sp.Expr, bounds: Mapping[sp.Symbol, sp.Expr]
) -> sp.Expr | None:
    """None if it is too much work. `bounds` give, for some symbols, a number above their size."""
    if first == second:
        return sp.S.Zero
    if first.has(sp.I):  # its roots and powers have branches
        return None
    whole = _in_fewer(first) - _in_fewer(second)
    try:
        return _Normaliser(whole, bounds).normal(whole)
    except (WorkLimit, ZeroDivisionError):
        return None


def cancelled(expr: sp.Expr, bounds: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """In the normal form, but with its functions as they are. Poles that cancel are then gone."""
    plain = expr.replace(GramRoot, _IN_FEWER[GramRoot]).replace(
        NormalSpread, _IN_FEWER[NormalSpread]
    )
    try:
        return _Normaliser(plain, bounds, in_deviations=False).normal(plain)
    except (WorkLimit, ZeroDivisionError):
        return expr


class _Normaliser:
    def __init__(
        self, expr: sp.Expr, bounds: Mapping[sp.Symbol, sp.Expr], in_deviations: bool = True
    ) -> None:
        symbols = list(sp.ordered(expr.free_symbols))
        self._field = Field(
            [sp.pi, *(sp.sqrt(s) if s.is_positive and in_deviations else s for s in symbols)]
        )
        self._writer = Writer(self._field, ())
        # As u runs over the positive numbers, this runs over all that lies inside the bound.
        free = {symbol: sp.Dummy(positive=True) for symbol in bounds}
        self._inside = {s: bounds[s] * (1 - u) / (1 + u) for s, u in free.items()}
        self._terms, self._sign = cache(self._terms_of), cache(self._sign_of)

    def normal(self, expr: sp.Expr) -> sp.Expr:
        return self._written(self._terms(expr))

    def _written(self, terms: list[Product]) -> sp.Expr:
        monomials = []
        for term in terms:
            monomial = self._writer.monomial(term)
            factor = {sp.exp(self._writer.ratio(term.exponent)): sp.S.One} if term.exponent else {}
            monomials.append(monomial._replace(powers=monomial.powers | factor))
        return collect(sorted(monomials, key=lambda own: sp.default_sort_key(own.as_expr())))

    def _product(self, weight: Ratio | None = None, rest: sp.Expr = sp.S.One) -> list[Product]:
        return self._collected([Product(weight or self._field.one, self._field.zero, rest=rest)])

    def _collected(self, terms: list[Product]) -> list[Product]:
        """With i^2 = -1, and any rational part of `rest` moved into the weight."""
        field, total = self._field, Sum(self._field)
        field.spend(SYMPY_WORK * len(terms))
        for term in terms:
            total.add(term)
        unit = field(sp.I)
        parts = ((term, *term.weight.parts()) for term in total)
        return [term._replace(weight=re + unit * im) for term, re, im in parts if re or im]

    def _times(self, first: list[Product], second: list[Product]) -> list[Product]:
        self._field.spend(SYMPY_WORK * len(first) * len(second))
        return self._collected([a.times(b) for a in first for b in second])

    def _terms_of(self, expr: sp.Expr) -> list[Product]:
        if expr.is_Rational or expr.is_Symbol or expr in (sp.pi, sp.I):
            return self._product(self._field(expr)) if expr != 0 else []
        if expr.is_Add:
            return self._collected([term for part in expr.args for term in self._terms(part)])
        if expr.is_Mul:
            return reduce(self._times, map(self._terms, expr.args))
        if isinstance(expr, sp.exp) or expr is sp.E:
            return self._exponential(self._terms(expr.as_base_exp()[1]))
        if expr.is_Pow:
            return self._power(self._terms(expr.base), expr.exp)
        if isinstance(expr, NormalCDF):
            return self._product(rest=NormalCDF(self.normal(expr.args[0] / sp.sqrt(expr.args[1]))))
        if isinstance(expr, sp.hyper):
            lists = ([self.normal(a) for a in own] for own in (expr.ap, expr.bq))
            return self._product(rest=sp.hyper(*lists, self.normal(expr.argument)))
        if not expr.is_Function or not all(isinstance(a, sp.Expr) for a in expr.args):
            return self._product(rest=expr)
        value = expr.func(*map(self.normal, expr.args))
        is_call = value.as_coeff_Mul()[1].func == expr.func
        return self._product(rest=value) if is_call else self._terms(value)

    def _is_rational(self, term: Product) -> bool:
        return not (term.exponent or term.roots) and term.rest == 1

    def _exponential(self, terms: list[Product]) -> list[Product]:
        field = self._field
        exponent = sum((t.weight for t in terms if self._is_rational(t)), field.zero).reduced()
        others = (sp.exp(self._written([t])) for t in terms if not self._is_rational(t))
        return [Product(field.one, exponent, rest=sp.Mul(*others))]

    def _power(self, base: list[Product], n: sp.Expr) -> list[Product]:
        if n.is_Integer and 0 < n <= _MOST_POWER:
            return reduce(self._times, [base] * int(n))
        if not base and not n.is_positive:
            raise ZeroDivisionError
        if len(base) != 1 or (n.is_Integer and abs(n) > _MOST_POWER):
            return self._product(rest=self._written(base) ** n) if base else []
        (term,) = base
        content, powers = self._factorised(term.weight)
        powers |= {index: powers.get(index, 0) + _HALF for index in term.roots}
        signs = {index: self._sign(index) for index in powers}
        if not n.is_Integer and (
            0 in signs.values() or not term.rest.is_positive or term.exponent.parts()[1]
        ):
            return self._product(rest=self._written(base) ** n)
        content *= sp.prod(
            sign**power for index, power in powers.items() if (sign := signs[index]) < 0
        )
        if not (n.is_Integer or content.is_positive):
            return self._product(rest=self._written(base) ** n)
        factors = [self._product(rest=self._number_power(content * term.rest, n))]
        factors += [
            self._factor_power(index, signs[index] or 1, k * n) for index, k in powers.items()
        ]
        if term.exponent:
            factors.append(self._terms(sp.exp(self._writer.ratio(term.exponent) * n)))
        return reduce(self._times, factors)

    def _number_power(self, base: sp.Expr, n: sp.Expr) -> sp.Expr:
        """By primes, so that 4^p is 2^(2p)."""
        if n.is_Rational or not base.is_Rational:
            return base**n
        return sp.Mul(
            *(sp.expand(p ** (k * n)) for p, k in sp.factorrat(base, limit=10**4).items())
        )

    def _factor_power(self, index: int, sign: int, n: sp.Expr) -> list[Product]:
        """Of a factor times its sign. Whole powers go in the weight, and a half in the roots."""
        field = self._field
        number, free = sp.expand(n).as_coeff_Add(rational=True)
        whole, part = divmod(number, 1)
        factor = Ratio(field, field.factors[index] * sign, {})
        weight = reduce(
            Ratio.__mul__, [factor if whole > 0 else factor.inverse()] * abs(whole), field.one
        )
        if part == _HALF and free == 0 and sign > 0:
            return [Product(weight, field.zero, frozenset([index]))]
        return self._product(weight, field.as_expr(factor.above) ** (part + free))

    def _factorised(self, value: Ratio) -> tuple[sp.Rational, dict[int, sp.Rational]]:
        """As a number times powers of the field's factors, which are all irreducible."""
        value = value.reduced()
        content, factors = value.above.factor()
        powers = {index: sp.Integer(-n) for index, n in value.below.items()}
        for factor, n in factors:
            scale, index = self._registered(factor)
            content, powers[index] = content * scale**n, sp.Integer(n)
        return to_sympy(content), powers

    def _registered(self, factor: fmpq_mpoly) -> tuple[fmpq, int]:
        """A new factor is taken with the sign that makes it positive, where one does."""
        field = self._field
        is_new = not field.factorised(factor)[2].is_constant()
        side = -1 if is_new and self._sign_on_domain(field.as_expr(factor)) < 0 else 1
        scale, powers = field.powers_of(factor * side, {})
        return scale * side, next(iter(powers))

    def _sign_of(self, index: int) -> int:
        return self._sign_on_domain(self._field.as_expr(self._field.factors[index]))

    def _sign_on_domain(self, poly: sp.Expr) -> int:
        """0 unless every coefficient has one sign, once the bounded symbols are made positive."""
        if poly.has(*self._inside):
            poly = sp.expand(sp.fraction(sp.together(poly.xreplace(self._inside)))[0])
        return 1 if poly.is_positive else -1 if poly.is_negative else 0
