"""A collected sum, set as a mathematician would write it. All by structure: no `simplify`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import sympy as sp

from npnsym.special.normal import NormalCDF
from npnsym.symbolic.algebra.ratios import HALF, Ratio
from npnsym.symbolic.algebra.sums import Product, Sum
from npnsym.symbolic.algebra.writing import Monomial, Writer, collect


def tidy(
    total: Sum, writer: Writer, covariances: Sequence[sp.Expr], means: Sequence[sp.Expr]
) -> sp.Expr:
    terms = list(_with_complements(total))
    generators = writer.field.generators
    links, centres = (
        [generators.index(s) for s in dict.fromkeys(symbols) if s.is_Symbol and s in generators]
        for symbols in (covariances, means)
    )
    for indices in (*([link] for link in links), centres):
        if indices and any(term.exponent for term in terms):
            terms = list(_hyperbolic(terms, writer, indices, centres))
    monomials = []
    for term in terms:
        number, powers = writer.monomial(term)
        # The part free of the covariance is shared with the product of the means.
        parts = [term.exponent]
        if links and not term.exponent.below:
            parts = list(term.exponent.split(lambda m: any(m[k] for k in links)))
        for part in filter(None, parts):
            factor = sp.exp(writer.ratio(part))
            powers[factor] = powers.get(factor, 0) + 1
        monomials.append(Monomial(number, powers))
    return collect(monomials, 1)


def _is_odd_in(indices: list[int], monomial: tuple[int, ...]) -> int:
    return sum(monomial[k] for k in indices) % 2


def _hyperbolic(
    terms: list[Product], writer: Writer, indices: list[int], centres: list[int]
) -> Iterator[Product]:
    """a exp(u + v) + b exp(u - v) as exp(u) times cosh v and sinh v, where that is no longer.

    v is odd in those generators. Two bells in a mean stay apart: in floats they would be 0 * oo.
    """
    is_odd = partial(_is_odd_in, indices)

    def is_bell(even: Ratio) -> bool:
        return indices is centres and bool(even.split(lambda m: any(m[k] for k in centres))[0])

    groups: dict[Any, list[tuple[Product, Ratio, Ratio]]] = defaultdict(list)
    for term in terms:
        odd, even = term.exponent.split(is_odd)
        pair = frozenset((odd.key(), (-odd).key()))
        groups[even.key(), pair, term.roots, term.rest].append((term, odd, even))
    for group in groups.values():
        if len(group) == 2 and not is_bell(group[0][2]):
            (first, odd, even), (second, _, _) = group
            weights = [
                (first.weight + second.weight).reduced(),
                (first.weight - second.weight).reduced(),
            ]
            if sum(len(w.above) for w in weights) < len(first.weight.above) + len(
                second.weight.above
            ):
                angle = writer.ratio(odd)
                for weight, function in zip(weights, (sp.cosh, sp.sinh)):
                    if weight:
                        yield Product(weight, even, first.roots, first.rest * function(angle))
                continue
        yield from (term for term, _, _ in group)


def _with_complements(total: Sum) -> Sum:
    """1 - Phi(u), 2 Phi(u) - 1 and pi/2 + asin(r) have names of their own."""
    claims: dict[Any, list[tuple[Product, Product, sp.Expr, Any]]] = defaultdict(list)
    for term in total:
        for factor in sp.Mul.make_args(term.rest):
            for partner, share, whole in _complements(factor):
                others = term.rest / factor
                other = total.like(term._replace(rest=others * partner))
                if not other.weight - term.weight * share:
                    claims[other.key()].append((term, other, others, whole))
    # A constant that suits both variables alike is left, to keep the formula symmetric.
    for term, other, others, whole in (claim[0] for claim in claims.values() if len(claim) == 1):
        if (
            not total.like(term).weight - term.weight
            and not total.like(other).weight - other.weight
        ):
            total.add(term._replace(weight=-term.weight))
            total.add(other._replace(weight=-other.weight))
            total.add(term._replace(rest=others * whole()))
    return total


def _complements(factor: sp.Expr) -> Iterator[tuple[sp.Expr, Any, Callable[[], sp.Expr]]]:
    """Triples for which factor + share * partner = whole()."""
    if isinstance(factor, sp.asin):
        r = factor.args[0]
        yield sp.pi, HALF, lambda: sp.acos(-r)
        yield sp.pi, -HALF, lambda: -sp.acos(r)
    if isinstance(factor, NormalCDF):
        u, v = factor.args
        opposite = NormalCDF(-u, v)
        yield opposite, 1, lambda: sp.S.One
        yield sp.S.One, -1, lambda: -opposite
        if v.is_positive:
            yield sp.S.One, -HALF, lambda: sp.erf(u / sp.sqrt(2 * v)) / 2
            yield opposite, -1, lambda: sp.erf(u / sp.sqrt(2 * v))
