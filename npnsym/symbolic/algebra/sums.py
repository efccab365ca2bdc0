"""A sum of rational coefficients times transcendental factors, with like terms collected."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import sympy as sp
from flint import fmpq

from npnsym.symbolic.algebra.ratios import Field, Ratio, to_sympy


class Product(NamedTuple):
    """weight * exp(exponent) * the square roots of the field's factors in `roots` * rest."""

    weight: Ratio
    exponent: Ratio
    roots: frozenset[int] = frozenset()
    rest: sp.Expr = sp.S.One

    def key(self) -> tuple[Any, ...]:
        return self.exponent.key(), self.roots, self.rest

    def times(self, other: "Product") -> "Product":
        field, weight = self.weight.field, self.weight * other.weight
        for index in self.roots & other.roots:
            weight *= Ratio(field, field.factors[index], {})
        exponent = (self.exponent + other.exponent).reduced()
        return Product(weight, exponent, self.roots ^ other.roots, self.rest * other.rest)


def square_root(value: Ratio) -> Product:
    """Of a positive ratio."""
    field = value.field
    content, powers = field.powers_of(value.above, value.below)
    for index, power in value.below.items():
        powers[index] = powers.get(index, 0) - power
    weight, roots, rest = field.one, set(), sp.sqrt(to_sympy(abs(content)))
    for index, power in powers.items():
        factor = field.factors[index]
        if field.is_signed(index):
            rest *= abs(field.as_expr(factor)) ** sp.Rational(power, 2)
            continue
        whole, half = divmod(power, 2)
        weight *= Ratio(field, factor ** max(whole, 0), {index: -whole} if whole < 0 else {})
        roots |= {index} if half else set()
    return Product(weight, field.zero, frozenset(roots), rest)


class Sum:
    def __init__(self, field: Field) -> None:
        self.field = field
        self._terms: dict[tuple[Any, ...], Product] = {}

    def add(self, term: Product) -> None:
        """A `rest` that is itself a sum is spread out, so that its parts can be collected."""
        for part in sp.Add.make_args(term.rest):
            number, rest = part.as_coeff_Mul(rational=True)
            like = self.like(term._replace(rest=rest))
            weight = like.weight + term.weight * fmpq(number.p, number.q)
            self._terms[like.key()] = like._replace(weight=weight)

    def like(self, term: Product) -> Product:
        """The term that differs from this one in weight alone."""
        return self._terms.get(term.key()) or term._replace(weight=self.field.zero)

    def __iter__(self) -> Iterator[Product]:
        return (term for term in self._terms.values() if term.weight)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def less_product(self, first: "Sum", second: "Sum") -> "Sum":
        total = Sum(self.field)
        total._terms = dict(self._terms)
        for a in first:
            for b in second:
                term = a.times(b)
                total.add(term._replace(weight=-term.weight))
        return total
