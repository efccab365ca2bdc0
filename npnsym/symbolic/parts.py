"""f, split into the parts that each family can solve and a rest that none can."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from npnsym.analysis import existence
from npnsym.analysis.balls import sign_of
from npnsym.analysis.transform import Transform
from npnsym.errors import DivergenceError, brief
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.laws import Normal
from npnsym.symbolic.normal_form import (
    PLAIN,
    Form,
    Polynomial,
    collected,
    normal_form,
    oriented,
    reaches_infinity,
    terms,
)
from npnsym.symbolic.powers import Powers, power_form, summed
from npnsym.symbols import x


class Parts(NamedTuple):
    """f = polynomial + family + powers + rest. The two `_expr` fields are those parts, as given."""

    expr: sp.Expr
    polynomial: Polynomial
    family: Form
    family_expr: sp.Expr
    powers: Powers
    powers_expr: sp.Expr
    rest: sp.Expr

    def conditions(self, power: int, normal: Normal) -> list[sp.Basic]:
        """What must hold of the symbols for E|f|**power to be finite. Numbers are held to it."""
        if normal.var == 0:
            return []
        found = [Transform(self.rest).require_moment(power, normal)]
        for rate in dict.fromkeys(shape.a for shape in self.family if shape.a != 0):
            room = sign_of(1 - 2 * power * rate * normal.var)
            if room is not None and room <= 0:
                raise existence.too_fast(self.expr, power, normal, rate)
            found.append(sp.true if room else 2 * power * rate * normal.var < 1)
        found += [p.base > 0 for p in self.expr.atoms(sp.Pow) if _needs_positive_base(p)]
        powers = self if self.rest == 0 else parts_of(self.expr, True)
        # max(x, 0)^p is infinite on a half-line unless p > 0.
        half_line = any(
            p.base.has(sp.Max, sp.Min) and p.exp.free_symbols
            for p in powers.powers_expr.atoms(sp.Pow)
        )
        least = 0 if half_line else -sp.Rational(1, power)
        for p in dict.fromkeys(term.p for term in powers.powers):
            found.append(p > (least if p.free_symbols else -sp.Rational(1, power)))
            if found[-1] is sp.false:
                raise DivergenceError(
                    f"{brief(self.expr)} has no {existence.moment_name(power)}: |x|^p needs "
                    f"p > {least}, and p is {brief(p)}. Soften or clip it."
                )
        return [condition for condition in found if condition is not sp.true]


def _needs_positive_base(power: sp.Pow) -> bool:
    return bool(power.exp.has_free(x) and power.base.free_symbols and not power.base.has_free(x))


@lru_cache(maxsize=512)
def parts_of(expr: sp.Expr, zero_mean: bool) -> Parts:
    family, powers, rest = {}, {}, []
    for term in _summands(expr):
        if (form := normal_form(term)) is not None:
            family[term] = form
        elif zero_mean and not is_abstract(term) and (found := power_form(term)) is not None:
            powers[term] = found
        else:
            rest.append(term)
    # A growing Gaussian that a gate cuts off has moments where the tilt has none.
    whole = collected(t for part in family.values() for t in terms(part))
    cut_off = {
        s.bare for s in whole if not s.a.is_nonpositive and not reaches_infinity(whole, s.bare)
    }
    dropped = [
        term for term, form in family.items() if any(shape.bare in cut_off for shape in form)
    ]
    rest += [sp.factor_terms(sp.Add(*dropped))] if dropped else []
    family = {term: form for term, form in family.items() if term not in dropped}
    if rest:
        # A pole may cancel against the rest, as in 1/x^2 - cos(x)/x^2.
        poles = [
            t for t, found in powers.items() if any((2 * p.p + 1).is_nonpositive for p in found)
        ]
        rest += poles
        powers = {term: found for term, found in powers.items() if term not in poles}
    form = oriented(collected(t for part in family.values() for t in terms(part)))
    polynomial = {} if any(shape.gate for shape in form) else form.pop(PLAIN, {})
    plain = sp.Add(*(weight * x**n for n, weight in polynomial.items()))
    merged = summed(item for part in powers.values() for item in part.items())
    family_expr = sp.Add(*family) - plain if form else sp.S.Zero
    return Parts(expr, polynomial, form, family_expr, merged, sp.Add(*powers), sp.Add(*rest))


def _summands(expr: sp.Expr) -> Iterator[sp.Expr]:
    """A product is multiplied out where that frees a part to be solved."""
    merged = []
    for term in sp.Add.make_args(expr):
        spread = [term]
        if normal_form(term) is None and (term.is_Mul or term.is_Pow) and _is_small(term):
            spread = list(sp.Add.make_args(sp.expand(term, deep=False, power_exp=False, log=False)))
        solved = [part for part in spread if len(spread) > 1 and _is_bounded(normal_form(part))]
        merged += spread if solved else [term]
    yield from sp.Add.make_args(sp.Add(*merged))


def _is_small(term: sp.Expr) -> bool:
    sums = (factor.as_base_exp() for factor in sp.Mul.make_args(term))
    return sum(len(b.args) * abs(n) for b, n in sums if b.is_Add and n.is_Integer) <= 12


def _is_bounded(form: Form | None) -> bool:
    return form is not None and all(shape.a.is_nonpositive for shape in form)
