"""Gaussian moments of polynomials, by counting pairings."""

from math import factorial

import sympy as sp

from npnsym.inputs import limits
from npnsym.inputs.laws import Normal
from npnsym.symbolic.normal_form import Polynomial


def derivatives(poly: Polynomial, normal: Normal, orders: range) -> list[sp.Expr]:
    """E P^(k)(X) for each k: of the n - k factors of x^n that are left, pairs give the variance."""
    var, mean = normal
    if var.free_symbols and mean.free_symbols:
        count = sum((n - k) // 2 + 1 for k in orders for n in poly if n >= k)
        limits.require(count, limits.TERMS, "The number of terms in the formula")
    means = [mean**m for m in range(max(poly, default=0) + 1)]
    return [
        sp.Add(
            *(
                sp.Mul(
                    factorial(n) // (factorial(m) * factorial(pairs) << pairs),
                    weight,
                    var**pairs,
                    means[m],
                )
                for n, weight in poly.items()
                for pairs in range((n - k) // 2 + 1)
                if means[m := n - k - 2 * pairs] != 0
            )
        )
        for k in orders
    ]


def pattern(poly: Polynomial, var: sp.Expr, k: sp.Expr) -> sp.Expr:
    """E P^(k)(X) at a zero mean, for a symbolic k. Past the degree a factorial is infinite."""
    sums = [
        sp.Add(
            *(
                weight * factorial(n) * (var / 2) ** ((n - k) / 2) / sp.factorial((n - k) / 2)
                for n, weight in poly.items()
                if n % 2 == odd
            )
        )
        for odd in (0, 1)
    ]
    return sp.Piecewise((sums[0], sp.Eq(sp.Mod(k, 2), 0)), (sums[1], True))


def mehler(first: list[sp.Expr], second: list[sp.Expr], cov: sp.Expr, start: int = 1) -> sp.Expr:
    """The sum of E f^(k) E g^(k) cov^k / k!, from the two lists that begin at k = `start`."""
    terms = []
    for k, (a, b) in enumerate(zip(first, second), start):
        if a != 0 and b != 0:
            (a_number, a_rest), (b_number, b_rest) = a.primitive(), b.primitive()
            terms.append(sp.Mul(a_number * b_number / factorial(k), a_rest, b_rest, cov**k))
    return sp.Add(*terms)
