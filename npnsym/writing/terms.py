"""A sum of monomials in any expressions, which is the form in which the writer rearranges."""

from collections import defaultdict
from collections.abc import Iterable

import sympy as sp

from npnsym.symbolic.algebra.writing import Monomial

Terms = list[Monomial]
Powers = dict[sp.Expr, sp.Rational]

ONE = Monomial(sp.S.One, {})


def atom(base: sp.Expr, power: sp.Rational = sp.S.One) -> Terms:
    return [Monomial(sp.S.One, {base: power})]


def merged(terms: Iterable[Monomial]) -> Terms:
    numbers: dict[frozenset, sp.Rational] = defaultdict(lambda: sp.S.Zero)
    for term in terms:
        numbers[frozenset(term.powers.items())] += term.number
    return [Monomial(number, dict(key)) for key, number in numbers.items() if number]


def product(first: Terms, second: Terms) -> Terms:
    terms = [a.times(b) for a in first for b in second]
    return merged(terms) if len(first) > 1 < len(second) else terms


def scaled(terms: Terms, number: sp.Rational) -> Terms:
    return [term._replace(number=term.number * number) for term in terms]


def inverse(term: Monomial) -> Monomial:
    return ONE.times(Monomial(1 / term.number, {base: -n for base, n in term.powers.items()}))


def quotient(above: Terms, below: Terms) -> Monomial | None:
    """Where the one is a monomial times the other."""
    candidates = (term.times(inverse(below[0])) for term in above if len(above) == len(below))
    return next(
        (q for q in candidates if not merged(above + product(scaled([q], -1), below))), None
    )


def common_factor(terms: Terms) -> Powers:
    """The least power of each base, where that is positive or all of the terms hold it."""
    least = {base: min(term.powers.get(base, 0) for term in terms) for base in terms[0].powers}
    return {
        base: n for base, n in least.items() if all(base in term.powers for term in terms) and n
    }


def as_expr(terms: Terms) -> sp.Expr:
    return sp.Add(*(term.as_expr() for term in terms))


def by_denominator(terms: Iterable[Monomial]) -> dict[frozenset, Terms]:
    groups: dict[frozenset, Terms] = {}
    for term in terms:
        below = frozenset(b for b, n in term.powers.items() if n < 0 and b.free_symbols)
        groups.setdefault(below, []).append(term)
    return groups


def denominators(terms: Terms) -> frozenset:
    return frozenset().union(*by_denominator(terms))


def multiple(group: Terms, threshold: Terms) -> Monomial | None:
    """The factor, if it has nothing to do with the threshold."""
    q = quotient(group, threshold)
    own = {base for term in threshold for base in term.powers if base.free_symbols}
    return q if q and not own & set(q.powers) else None


def less_square(exponent: Terms, threshold: Terms) -> Terms | None:
    """The exponent less -h^2/2, where that shortens it."""
    square = scaled(product(threshold, threshold), sp.S.Half)
    left = merged(exponent + square)
    return left if len(left) <= len(exponent) - len(square) else None
