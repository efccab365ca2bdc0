"""Gaussian moments of polynomials, by counting pairings. A degree may be a symbol."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import factorial

import sympy as sp

from npnsym.inputs import limits
from npnsym.inputs.laws import Normal
from npnsym.special.sums import FiniteSum, fresh_index
from npnsym.symbolic.forms import Monomial
from npnsym.symbolic.goals import Goal, Rule
from npnsym.symbolic.parts import Kind, only


@dataclass(frozen=True, eq=False)
class Pairings(Rule):
    """Isserlis' theorem counts the pairings."""

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        (factor,), normal = self.goal.factors, self.goal.normal
        if (poly := only(Kind.POLYNOMIAL, factor.expr)) is not None:
            return derivative(poly, normal, int(factor.order))
        return of_monomial(only(Kind.MONOMIAL, factor.expr), normal, factor.order)


def pairings(goal: Goal) -> Rule | None:
    kinds = Kind.POLYNOMIAL, Kind.MONOMIAL
    if goal.is_single and any(only(kind, goal.factors[0].expr) is not None for kind in kinds):
        return Pairings(goal, ())
    return None


def derivative(poly: dict[int, sp.Expr], normal: Normal, k: int) -> sp.Expr:
    """E P^(k)(X): of the n - k factors of x^n that are left, pairs give the variance."""
    var, mean = normal
    return sp.Add(
        *(
            sp.Mul(
                factorial(n) // (factorial(m) * factorial(pairs) << pairs), w, var**pairs, mean**m
            )
            for n, w in poly.items()
            for pairs in range(0 if mean != 0 else max(0, n - k) // 2, (n - k) // 2 + 1)
            if not (m := n - k - 2 * pairs) or mean != 0
        )
    )


def require_short(poly: dict[int, sp.Expr], normal: Normal, orders: range) -> None:
    if normal.var.free_symbols and normal.mean.free_symbols:
        count = sum((n - k) // 2 + 1 for k in orders for n in poly if n >= k)
        limits.require(count, limits.TERMS, "The number of terms in the formula")


def _paired(n: sp.Expr, var: sp.Expr, k: sp.Expr) -> sp.Expr:
    """E of the k-th derivative of X^n at a zero mean, where n - k is even.

    Past the degree a factorial is infinite.
    """
    half = sp.expand((n - k) / 2)
    return sp.factorial(n) * (var / 2) ** half / sp.factorial(half)


def pattern(poly: dict[int, sp.Expr], var: sp.Expr, k: sp.Expr) -> sp.Expr:
    """E P^(k)(X) at a zero mean, for a symbolic k."""
    sums = [
        sp.Add(*(weight * _paired(n, var, k) for n, weight in poly.items() if n % 2 == odd))
        for odd in (0, 1)
    ]
    return sp.Piecewise((sums[0], sp.Eq(sp.Mod(k, 2), 0)), (sums[1], True))


def of_monomial(form: Monomial, normal: Normal, k: sp.Expr) -> sp.Expr:
    """E of its k-th derivative."""
    n, scale = form.degree, form.weight * form.slope**k
    var, mean = form.slope**2 * normal.var, form.slope * normal.mean + form.offset
    if mean == 0:
        is_even = sp.expand(n - k).is_even
        share = (1 + (-1) ** (n - k)) / 2 if is_even is None else int(is_even)
        return scale * share * _paired(n, var, k)
    u = fresh_index("u", n, k, var, mean)
    ways = sp.factorial(n) / (sp.factorial(u) * sp.factorial(n - k - 2 * u))
    term = ways * (var / 2) ** u * mean ** (n - k - 2 * u)
    return scale * FiniteSum(term, (u, 0, sp.floor((n - k) / 2)))
