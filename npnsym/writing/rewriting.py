"""An expression rearranged to be short, in whatever abbreviations have been chosen.

It is taken apart into monomials, with a covariance as its correlation times both deviations. They
are put together again with their common scale in front. Only structure is used, so any expression
may be given, and its value never changes.
"""

from functools import cache, reduce
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from npnsym.display.printer import is_negative
from npnsym.special.normal import NormalCDF
from npnsym.symbolic.algebra.writing import Monomial, collect, size
from npnsym.symbolic.unevaluated.moment import Moment
from npnsym.writing import terms as flat
from npnsym.writing.abbreviations import Abbreviations
from npnsym.writing.notation import Bell, Notation
from npnsym.writing.survey import (
    Pair,
    in_plain_functions,
    is_opaque,
    limits_and_correlations,
    unsigned,
)
from npnsym.writing.symmetry import mirrored
from npnsym.writing.terms import ONE, Terms, atom

_HALF = sp.S.Half
_MOST_EXPANDED = 60  # operations in a polynomial
_ROOT_OF_TWO_PI = Monomial(sp.S.One, {sp.Integer(2): _HALF, sp.pi: _HALF})


class Scale(NamedTuple):
    """The product of two variances."""

    symbol: sp.Symbol
    variances: list[sp.Expr]


class Angle(NamedTuple):
    symbol: sp.Symbol
    cosine: sp.Expr


class Rewriter:
    """`Writer` fills its tables. Where `prefers_cdf`, erf is written in Phi."""

    def __init__(
        self, abbreviations: Abbreviations, pairs: dict[sp.Symbol, Pair], prefers_cdf: bool
    ) -> None:
        self.abbreviations, self._pairs, self._prefers_cdf = abbreviations, pairs, prefers_cdf
        self._terms, self._call = cache(self._terms_of), cache(self._call_of)
        self._rhos: dict[sp.Symbol, sp.Symbol] = {}  # by the covariance
        self._deviations: dict[sp.Expr, sp.Symbol] = {}  # by the variance
        self._names: dict[sp.Expr, sp.Symbol] = {}  # of radicands and other correlations
        self._scale: Scale | None = None
        self._angle: Angle | None = None
        self._thresholds: dict[sp.Symbol, Terms] = {}

    def written(self, expr: sp.Basic) -> sp.Basic:
        is_polynomial = not any(not n.exp.is_Integer or n.exp < 0 for n in expr.atoms(sp.Pow))
        if is_polynomial and not expr.has(sp.Function, Notation):
            return expr
        return self._written(in_plain_functions(expr), mirror=True)

    # Taking apart.

    def _is_transcendental(self, total: sp.Expr) -> bool:
        roots = (power for power in total.atoms(sp.Pow) if not power.exp.is_Integer)
        return (
            total.has(sp.Function, Notation, Moment)
            or any(power.base.is_Add or power.base.is_number for power in roots)
            or any(power.exp.is_negative and power.base.is_Add for power in total.atoms(sp.Pow))
        )

    def _terms_of(self, expr: sp.Expr) -> Terms:
        """A product is multiplied out over one sum of functions, but never over two."""
        if expr.is_Rational:
            return flat.scaled([ONE], expr) if expr else []
        if expr.is_Add:
            return flat.merged(term for part in expr.args for term in self._terms(part))
        if expr in self._rhos:
            roots = dict.fromkeys(self._pairs[expr].variances, _HALF)
            return [Monomial(sp.S.One, {self._rhos[expr]: sp.S.One, **roots})]
        if expr.is_Mul and len(powers := [f for f in expr.args if isinstance(f, sp.exp)]) > 1:
            whole = sp.exp(sp.Add(*(power.args[0] for power in powers)))
            return self._terms(sp.Mul(whole, *(f for f in expr.args if f not in powers)))
        if expr.is_Mul:
            sums = [f for f in expr.args if f.is_Add and self._is_transcendental(f)]
            spread = sums if len(sums) == 1 else []
            parts = (
                self._terms(f) if f in spread or not f.is_Add else self._power(f, sp.S.One)
                for f in expr.args
            )
            return reduce(flat.product, parts)
        if expr.is_Pow and expr.exp.is_Rational:
            return self._power(*expr.args)
        return atom(expr) if expr.is_Atom or expr.is_Pow or is_opaque(expr) else self._call(expr)

    def _power(self, base: sp.Expr, n: sp.Rational) -> Terms:
        if base in self._names:
            return atom(self._names[base], n)
        if not base.is_Add and not n.is_Integer:
            return [ONE.times(atom(base if base.is_Atom else self._plainly(base), n)[0])]
        scale, rest = self._factor(base, n)
        powers = {own: power * n for own, power in scale.powers.items()}
        if self._angle and rest == 1 - self._angle.cosine**2:
            powers[sp.sin(self._angle.symbol)] = 2 * n
        elif rest != 1:
            powers[rest] = powers.get(rest, 0) + n
        return [ONE.times(Monomial(scale.number**n, powers))]

    def _factor(self, base: sp.Expr, n: sp.Rational) -> tuple[Monomial, sp.Expr]:
        """As a monomial that may be raised to the power n, times the rest."""
        is_scaled = (
            base.has(*self._rhos) and size(base) < _MOST_EXPANDED and not base.has(*self._names)
        )
        terms = self._terms(base)
        if is_scaled and not self._is_transcendental(base):
            expanded = self._expanded(base)
            terms = (
                expanded
                if expanded and len(flat.common_factor(expanded)) > len(flat.common_factor(terms))
                else terms
            )
        if not terms:
            return ONE, sp.S.Zero
        if len(terms) == 1 and n.is_Integer:
            return terms[0], sp.S.One
        shared = {
            b: k for b, k in flat.common_factor(terms).items() if n.is_Integer or b.is_positive
        }
        scale = Monomial(sp.S.One, shared)
        rest = self._sum(flat.product([flat.inverse(scale)], terms))
        is_reversed = any(rest == rho**2 - 1 for rho in self._rhos.values())
        if n.is_Integer and rest.is_Add and (is_reversed or all(map(is_negative, rest.args))):
            return scale._replace(number=sp.S.NegativeOne), -rest
        return scale, rest

    def _expanded(self, expr: sp.Expr) -> Terms:
        """With every polynomial above the line multiplied out."""
        if expr in self._names or size(expr) > 4 * _MOST_EXPANDED:
            return self._power(expr, sp.S.One)
        if expr.is_Add:
            return flat.merged(term for part in expr.args for term in self._expanded(part))
        if expr.is_Mul or (expr.is_Pow and expr.exp == 2):
            factors = expr.args if expr.is_Mul else [expr.base] * 2
            return reduce(flat.product, map(self._expanded, factors))
        return self._terms(expr)

    def _call_of(self, call: sp.Expr) -> Terms:
        if isinstance(call, sp.exp):
            return self._exponential(call.args[0])
        if isinstance(call, sp.erf | sp.erfc) and self._prefers_cdf:
            cdf = NormalCDF(-sp.sqrt(2) * call.args[0])
            return self._terms(2 * cdf if isinstance(call, sp.erfc) else 1 - 2 * cdf)
        if isinstance(call, sp.asin | sp.acos) and self._angle and call.free_symbols:
            sign, _ = unsigned(call.args[0])
            sine = sign * (sp.pi / 2 - self._angle.symbol)
            return self._terms(sine if isinstance(call, sp.asin) else sp.pi / 2 - sine)
        limits, correlations = limits_and_correlations(call)

        def argument(value: sp.Basic) -> sp.Basic:
            if value in correlations and unsigned(value)[1] in self._names:
                return unsigned(value)[0] * self._names[unsigned(value)[1]]
            return self._limit(value) if value in limits else self._written(value)

        if isinstance(call, sp.hyper):
            return atom(sp.hyper(call.ap, call.bq, self._written(call.argument)))
        if isinstance(call, sp.Piecewise):
            cases = ((self._written(value, True), condition) for value, condition in call.args)
            return atom(sp.Piecewise(*cases, evaluate=False))
        arguments = tuple(map(argument, call.args))
        rebuilt = call if arguments == call.args else call.func(*arguments)
        sign, rebuilt = rebuilt.as_coeff_Mul(rational=True)
        return flat.scaled(atom(rebuilt), sign)

    def _limit(self, limit: sp.Expr) -> sp.Expr:
        terms: Terms = []
        for group in flat.by_denominator(self._expanded(limit)).values():
            named = (
                [q.times(atom(symbol)[0])]
                for symbol, own in self._thresholds.items()
                if (q := flat.multiple(group, own))
            )
            terms += next(named, group)
        return min(self._sum(terms), self._plainly(limit), key=size)

    def _exponential(self, exponent: sp.Expr) -> Terms:
        """The square of a threshold in it makes a normal density."""
        left, bells = self._expanded(exponent) if self._thresholds else [], [ONE]
        for pair in combinations(self._thresholds.values(), 2) if len(left) < 8 else ():
            apart = flat.scaled(flat.merged(t for h in pair for t in flat.product(h, h)), -_HALF)
            if (
                flat.denominators(apart) == flat.denominators(left)
                and len(flat.by_denominator(left)) == 1
            ):
                left = apart if sp.cancel(flat.as_expr(left) - flat.as_expr(apart)) == 0 else left
        for symbol, threshold in self._thresholds.items():
            if (fewer := flat.less_square(left, threshold)) is not None:
                left, bells = (
                    fewer,
                    flat.product(bells, [_ROOT_OF_TWO_PI.times(atom(Bell(symbol))[0])]),
                )
        value = self._plainly(exponent) if bells == [ONE] else self._sum(left)
        return flat.product(bells, atom(sp.exp(value, evaluate=False))) if value != 0 else bells

    # Putting together.

    def _plainly(self, expr: sp.Expr) -> sp.Expr:
        return self._sum(self._terms(expr))

    def _written(self, expr: sp.Basic, mirror: bool = False) -> sp.Basic:
        if not isinstance(expr, sp.Expr) or expr.is_Atom:
            return expr
        terms = self._terms(expr)
        is_linear = any(getattr(base, "is_call", False) for term in terms for base in term.powers)
        value = self._sum(terms, mirror and not is_linear, drawn_out=not is_linear)
        if mirror and self._angle and self._angle.cosine.is_Symbol:
            return value.xreplace({self._angle.cosine: sp.cos(self._angle.symbol)})
        return value

    def _sum(self, terms: Terms, mirror: bool = False, drawn_out: bool = True) -> sp.Expr:
        terms = self._with_supplements(terms) if self._angle else terms
        shared = flat.common_factor(terms) if len(terms) > 1 and drawn_out else {}
        kept = {c for c, pair in self._pairs.items() if set(pair.variances) <= set(shared)}
        terms = flat.merged(self._finished(term, kept) for term in terms)
        if not drawn_out:
            return flat.as_expr(terms)
        return collect(mirrored(terms, self.abbreviations.exchange()) if mirror else terms, 1)

    def _finished(self, term: Monomial, kept: set[sp.Symbol]) -> Monomial:
        """A correlation times both deviations is a covariance again, unless it is to be `kept`."""
        powers = dict(term.powers)
        for cov, rho in self._rhos.items():
            variances, n = self._pairs[cov].variances, powers.get(rho, 0)
            left = {var: powers.get(var, 0) - n * _HALF for var in variances}
            if (
                n > 0
                and cov not in kept
                and all(k >= 0 and (2 * k).is_Integer for k in left.values())
            ):
                powers |= {rho: 0, cov: n, **left}
        for var, deviation in self._deviations.items():
            if (twice := 2 * powers.get(var, sp.S.Zero)).is_odd:
                powers |= {var: 0, deviation: twice}
        if (
            self._scale
            and len(both := {powers.get(base, 0) for base in self._scale.variances}) == 1
        ):
            powers |= {
                **dict.fromkeys(self._scale.variances, 0),
                self._scale.symbol: powers.get(self._scale.symbol, 0) + both.pop(),
            }
        return Monomial(term.number, {base: n for base, n in powers.items() if n})

    def _with_supplements(self, terms: Terms) -> Terms:
        """pi - theta, as one factor."""
        theta = self._angle.symbol if self._angle else None
        for term in [term for term in terms if term.powers.get(theta) == 1]:
            partner = term.times(Monomial(sp.S.NegativeOne, {theta: -1, sp.pi: 1}))
            if partner in terms:
                whole = partner.times(Monomial(sp.S.One, {sp.pi: -1, sp.pi - theta: 1}))
                terms = [*(own for own in terms if own not in (term, partner)), whole]
        return terms
