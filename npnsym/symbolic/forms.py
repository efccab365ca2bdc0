"""The families of one variable besides the gated one, each read from an expression in `ns.x`."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.pieces import pieces
from npnsym.analysis.zeros import linear
from npnsym.symbols import x

_R = sp.Dummy("r", positive=True)
_MOST_POLES = 8


class Power(NamedTuple):
    """sign(u)^odd |u|^p log|u|^logs."""

    odd: int
    p: sp.Expr
    logs: int = 0


class PowerForm(NamedTuple):
    """A weighted sum of powers of u = x - centre."""

    centre: sp.Expr
    weights: dict[Power, sp.Expr]

    @property
    def has_pole(self) -> bool:
        """One at which it is not square integrable."""
        return any((2 * power.p + 1).is_nonpositive for power in self.weights)

    def plus(self, *others: "PowerForm") -> "PowerForm":
        items = (item for form in (self, *others) for item in form.weights.items())
        return PowerForm(self.centre, _summed(items))


def _summed(parts: Iterable[tuple[Power, sp.Expr]]) -> dict[Power, sp.Expr]:
    total: dict[Power, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for power, weight in parts:
        total[power] += weight
    return {power: weight for power, weight in total.items() if weight != 0}


@lru_cache(maxsize=512)
def power_form(expr: sp.Expr) -> PowerForm | None:
    whole = pieces(expr)
    if whole is None or len(whole.cuts) > 1:
        return None
    centre, parts = whole.cuts[0] if whole.cuts else sp.S.Zero, []
    for side, value in ((-1, whole.values[0]), (1, whole.values[-1])):
        if any(not isinstance(c, sp.log) for c in value.atoms(sp.Function) if c.has_free(x)):
            return None
        value = value.replace(lambda e: e.is_Pow and e.base == 0, lambda _: sp.S.Zero)
        value = sp.expand(value.xreplace({x: centre + side * _R}), power_exp=False)
        for term in sp.Add.make_args(value) if value != 0 else ():
            weight, rest = term.as_independent(_R, as_Add=False)
            p, logs = sp.S.Zero, sp.S.Zero
            for base, exponent in (factor.as_base_exp() for factor in sp.Mul.make_args(rest)):
                if base == _R and not exponent.has(_R):
                    p += exponent
                elif base == sp.log(_R) and exponent.is_Integer and exponent > 0:
                    logs += exponent
                elif base != 1:
                    return None
            parts += [(Power(odd, p, int(logs)), side**odd * weight / 2) for odd in (0, 1)]
    return PowerForm(centre, _summed(parts))


class Monomial(NamedTuple):
    """weight (slope x + offset)^degree, where the degree is a symbolic whole number."""

    weight: sp.Expr
    slope: sp.Expr
    offset: sp.Expr
    degree: sp.Expr


def monomial_form(expr: sp.Expr) -> Monomial | None:
    weight, rest = expr.as_independent(x, as_Add=False)
    bases, powers = zip(*(factor.as_base_exp() for factor in sp.Mul.make_args(rest)))
    degree = sp.Add(*powers)
    if degree.is_integer and degree.is_nonnegative and len(set(bases)) == 1:
        line = linear(bases[0])
        return Monomial(weight, *line, degree) if line and not degree.has(x) else None
    return None


class PolePair(NamedTuple):
    """The poles at centre + i sqrt(height_squared) and its conjugate."""

    centre: sp.Expr
    height_squared: sp.Expr
    multiplicity: int


class RationalForm(NamedTuple):
    """polynomial + numerator / the product of ((x - centre)^2 + height^2)^multiplicity."""

    polynomial: dict[int, sp.Expr]
    numerator: sp.Expr
    poles: tuple[PolePair, ...]


def rational_form(expr: sp.Expr) -> RationalForm | None:
    """None if it has a real pole, or one with no formula."""
    if not expr.is_rational_function(x):
        return None
    above, below = (sp.Poly(part, x) for part in sp.fraction(sp.together(expr)))
    if not 0 < below.degree() <= _MOST_POLES:
        return None
    poles = []
    for factor, multiplicity in below.factor_list()[1]:
        if not (found := _conjugate_roots(factor)):
            return None
        poles += [PolePair(*root, multiplicity) for root in found]
    quotient, remainder = above.div(below)
    polynomial = {n: weight for (n,), weight in quotient.terms() if weight != 0}
    return RationalForm(polynomial, remainder.as_expr() / below.LC(), tuple(poles))


def _conjugate_roots(factor: sp.Poly) -> list[tuple[sp.Expr, sp.Expr]]:
    """The centre and the squared height of each pair; nothing if a root is real or unknown."""
    if factor.degree() == 2:
        a, b, c = factor.all_coeffs()
        found = [(-b / (2 * a), sp.factor((4 * a * c - b**2) / (4 * a**2)))]
    elif factor.free_symbols == {x} and factor.degree() % 2 == 0:
        roots = sp.roots(factor, cubics=False, quartics=False, trig=True)
        parts = [sp.expand_complex(root).as_real_imag() for root in roots]
        found = [(real, height**2) for real, height in parts if sign_of(height) == 1]
    else:
        return []
    is_complex = all(sign_of(height) not in (-1, 0) for _, height in found)
    return found if is_complex and 2 * len(found) == factor.degree() else []
