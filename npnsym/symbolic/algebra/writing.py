"""Ratios and products as short SymPy expressions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from math import gcd, prod
from typing import NamedTuple

import sympy as sp
from flint import fmpq, fmpq_mpoly

from npnsym.special.gram import GramRoot
from npnsym.symbolic.algebra.ratios import Field, Ratio, to_sympy
from npnsym.symbolic.algebra.sums import Product

_MOST_NESTED_TERMS = 40
_MOST_FACTORED_TERMS = 6
SYMPY_WORK = 60  # of one SymPy product


class Monomial(NamedTuple):
    """A rational number times powers of expressions."""

    number: sp.Rational
    powers: dict[sp.Expr, sp.Rational]

    def times(self, other: "Monomial") -> "Monomial":
        """Whole powers of an integer go into the number."""
        number, powers = self.number * other.number, dict(self.powers)
        for base, n in other.powers.items():
            powers[base] = n = powers.get(base, 0) + n
            if base.is_Integer and not 0 <= n < 1:
                number, powers[base] = number * base ** (n // 1), n % 1
        return Monomial(number, {base: n for base, n in powers.items() if n})

    def as_expr(self) -> sp.Expr:
        exponent = sp.Add(*(b.args[0] * n for b, n in self.powers.items() if isinstance(b, sp.exp)))
        others = (base**n for base, n in self.powers.items() if not isinstance(base, sp.exp))
        return sp.Mul(self.number, *others, *([sp.exp(exponent)] if exponent != 0 else []))


def size(expr: sp.Basic) -> int:
    """A quick stand-in for `count_ops`."""
    if expr.is_Rational:
        return int(expr.q != 1)
    return sum(map(size, expr.args)) + (
        len(expr.args) - 1 if expr.is_Add or expr.is_Mul else bool(expr.args)
    )


def collect(terms: Sequence[Monomial], worthwhile: int = 0) -> sp.Expr:
    """The sum, with shared factors drawn out, those that save most first.

    A factor that only some terms share is drawn out if that saves more than `worthwhile`.
    """
    if len(terms) < 2:
        return sp.Add(*(term.as_expr() for term in terms))
    shared = _shared(terms)
    if shared:
        number = _shared_number(terms)
        inner = [Monomial(t.number / number, _without(t.powers, shared)) for t in terms]
        return Monomial(number, shared).as_expr() * collect(inner, worthwhile)
    parts: list[sp.Expr] = []
    while terms:
        counts = Counter((base, n > 0) for term in terms for base, n in term.powers.items())
        saving, base, rising = max(
            (
                ((count - 1) * (size(b) + 1), b, up)
                for (b, up), count in counts.items()
                if count > 1
            ),
            key=lambda choice: choice[0],
            default=(0, None, True),
        )
        if saving <= worthwhile:
            return sp.Add(*parts, *(term.as_expr() for term in terms))
        has = [base in term.powers and (term.powers[base] > 0) == rising for term in terms]
        parts.append(collect([term for term, holds in zip(terms, has) if holds], worthwhile))
        terms = [term for term, holds in zip(terms, has) if not holds]
    return sp.Add(*parts)


def _shared(terms: Sequence[Monomial]) -> dict[sp.Expr, sp.Rational]:
    shared = {}
    for base in terms[0].powers:
        powers = [term.powers.get(base, 0) for term in terms]
        if all(powers) and len({n > 0 for n in powers}) == 1:
            shared[base] = min(powers, key=abs)
    return shared


def _shared_number(terms: Sequence[Monomial]) -> sp.Rational:
    above, below = (reduce(gcd, parts) for parts in zip(*((t.number.p, t.number.q) for t in terms)))
    return sp.Rational(-abs(above) if all(t.number.p < 0 for t in terms) else abs(above), below)


def _without(powers: dict[sp.Expr, sp.Rational], shared: dict[sp.Expr, sp.Rational]) -> dict:
    return {base: left for base, n in powers.items() if (left := n - shared.get(base, 0))}


@lru_cache(maxsize=1024)
def _factor(expr: sp.Expr) -> sp.Expr:
    return sp.factor(expr) if expr.free_symbols and expr.is_polynomial() else expr


class Writer:
    """Writes the values of one field. `cov` is the law's matrix, in the field's own symbols."""

    def __init__(self, field: Field, cov: Sequence[Sequence[sp.Expr]]) -> None:
        self.field = field
        self._gram = {}
        is_linked = len(cov) == 2 and cov[0][1] in field.generators
        self._link = field.generators.index(cov[0][1]) if is_linked else None
        if len(cov) == 2:
            variances = cov[0][0] * cov[1][1]
            self._gram[variances - cov[0][1] ** 2] = cov[0][1], variances
        entries = [entry for k, row in enumerate(cov) for entry in row[k:]]
        is_general = all(entry.is_Symbol for entry in entries) and len(set(entries)) == len(entries)
        self._general = set(entries) if is_general else set()
        self._polynomials: dict[str, sp.Expr] = {}

    def polynomial(self, poly: fmpq_mpoly) -> sp.Expr:
        if (key := str(poly)) not in self._polynomials:
            generators = self.field.generators
            self.field.spend(SYMPY_WORK * len(poly))
            terms = [
                Monomial(to_sympy(weight), {g: int(n) for g, n in zip(generators, powers) if n})
                for powers, weight in poly.terms()
            ]
            nested = 2 < len(terms) <= _MOST_NESTED_TERMS
            plain = collect(terms, 1) if nested else sp.Add(*(t.as_expr() for t in terms))
            shorter = (
                self._with_determinant(poly, self._link)
                if nested and self._link is not None
                else []
            )
            self._polynomials[key] = min([*shorter, plain], key=size)
        return self._polynomials[key]

    def _with_determinant(self, poly: fmpq_mpoly, link: int) -> Iterator[sp.Expr]:
        """As (1 + a)(1 + b) - c^2, and not its five terms; or as a multiple of that, and a rest."""
        field, apart = self.field, poly.subs({link: 0})
        if len(poly - apart) == 1 and 3 < len(poly) <= _MOST_FACTORED_TERMS:
            content, factors = apart.factor()
            signs = [-1 if factor.coeffs()[-1] < 0 else 1 for factor, _ in factors]
            sums = (field.as_expr(f * sign) ** int(n) for (f, n), sign in zip(factors, signs))
            number = to_sympy(content) * prod(sign**n for (_, n), sign in zip(factors, signs))
            yield sp.Mul(number, *sums) + field.as_expr(poly - apart)
        for factor in field.factors[len(field.generators) :]:
            if 3 < len(factor) < len(poly) and factor.degrees()[link]:
                quotient, rest = divmod(poly, factor)
                if quotient and len(quotient) + len(rest) < len(poly) / 2:
                    yield field.as_expr(quotient) * self.polynomial(factor) + field.as_expr(rest)

    def _factored(self, poly: fmpq_mpoly) -> sp.Expr:
        """Parameters and means often leave a small square, such as (1 - a)^2."""
        plain = self.polynomial(poly)
        if 2 < len(poly) <= _MOST_FACTORED_TERMS and not plain.free_symbols & self._general:
            return min(plain, _factor(plain), key=size)
        return plain

    def monomial(self, term: Product) -> Monomial:
        """The term, but for its exponential."""
        field, weight = self.field, term.weight.reduced()
        content, above, rest = field.factorised(weight.above)
        powers: dict[sp.Expr, sp.Rational] = defaultdict(int)
        for index in {*above, *weight.below, *term.roots}:
            factor = field.factors[index]
            power = above.get(index, 0) - weight.below.get(index, 0)
            # The determinants of a patterned covariance are not prime.
            while power < 0 and not self._general and len(shared := rest.gcd(factor)) > 1:
                content, rest, cofactor = _cancelled(content, rest / shared, factor / shared)
                powers[self.polynomial(cofactor)] -= 1
                power += 1
            base = self.polynomial(factor)
            if index in term.roots and base in self._gram and power >= 0:
                powers[GramRoot(*self._gram[base])] = 1
            elif index in term.roots:
                power += sp.S.Half
            powers[base] += power
        negative = _is_mostly_negative(rest)
        if len(rest) > 1:
            powers[self._factored(-rest if negative else rest)] += 1
        scale, others = term.rest.as_coeff_mul()
        for factor in others:
            base, power = factor.args if factor.is_Pow and factor.exp.is_Rational else (factor, 1)
            powers[base] += power
        number = to_sympy(-content if negative else content) * scale
        whole = Monomial(number, {})
        for base, n in powers.items():  # a weight such as sqrt(2) is a generator of its own
            is_root = base.is_Pow and base.exp.is_Rational and base.base.is_positive
            whole = whole.times(
                Monomial(sp.S.One, {base.base: base.exp * n} if is_root else {base: n})
            )
        return whole

    def ratio(self, value: Ratio, factor: Product | None = None) -> sp.Expr:
        """`value`, times a `factor` that has no exponential."""
        if not value:
            return sp.S.Zero
        if factor is None and not value.below and len(value.above) < 4:
            return self.field.as_expr(value.above)
        term = Product(value, self.field.zero)
        return self.monomial(term.times(factor) if factor else term).as_expr()


def _is_mostly_negative(poly: fmpq_mpoly) -> bool:
    votes = [1 if weight < 0 else -1 for weight in poly.coeffs()]
    return sum(votes) + votes[0] / 2 > 0


def _cancelled(
    content: fmpq, above: fmpq_mpoly, below: fmpq_mpoly
) -> tuple[fmpq, fmpq_mpoly, fmpq_mpoly]:
    """The same quotient, with both polynomials primitive and the lower one mostly positive."""
    first, second = (abs(reduce(fmpq.gcd, poly.coeffs())) for poly in (above, below))
    sign = -1 if _is_mostly_negative(below) else 1
    return content * first / second, above * sign / first, below * sign / second
