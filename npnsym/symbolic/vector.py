"""The moments of a function of a Gaussian vector, as goals for the engine."""

from math import comb

import sympy as sp
from sympy.logic.boolalg import Boolean

from npnsym.analysis.balls import constant
from npnsym.analysis.joint import dependent_variables
from npnsym.analysis.transform import as_plain_function
from npnsym.errors import InputError, WorkLimit, brief
from npnsym.inputs.laws import MultiNormal
from npnsym.inputs.vocabulary import indicator
from npnsym.special.quotient import TinyQuotient
from npnsym.symbolic.algebra.writing import size
from npnsym.symbolic.engine import expect
from npnsym.symbolic.goals import Rule, goal_of, guarded, weakest_dropped
from npnsym.symbolic.unevaluated.joint import quotient
from npnsym.symbolic.unevaluated.moment import is_closed_form

_RARE = 1e-30
_MOST_EXPANDED = 3000  # parts in an expression that is worth multiplying out


def rule_for(law: MultiNormal, h: sp.Expr, k: sp.Expr | None = None) -> Rule:
    """E h, or Cov(h, k). Where the law is singular, they are first put in fewer variables."""
    exprs = [as_plain_function(expr) for expr in ([h] if k is None else [h, k])]
    if dependent := dependent_variables(law.seen_by(*exprs)):
        exprs = [expr.xreplace(dependent) for expr in exprs]
    return expect(goal_of(law, *exprs))


def expectation(law: MultiNormal, h: sp.Expr, given: Boolean = sp.true) -> sp.Expr:
    moments = _Moments(law, given)
    return moments.guarded(moments.mean(h))


def covariance(law: MultiNormal, h: sp.Expr, k: sp.Expr, given: Boolean = sp.true) -> sp.Expr:
    moments = _Moments(law, given)
    if given is sp.true:
        return moments.guarded(moments.value(h, k))
    return moments.guarded(_shortest(moments.mean(h * k) - moments.mean(h) * moments.mean(k)))


def cumulant(law: MultiNormal, h: sp.Expr, order: int) -> sp.Expr:
    if order == 2:
        return covariance(law, h, h)
    moments, cumulants = _Moments(law, sp.true), list[sp.Expr]()
    raw = [moments.mean(h**n) for n in range(order + 1)]
    for n in range(1, order + 1):
        lower = (comb(n - 1, m - 1) * cumulants[m - 1] * raw[n - m] for m in range(1, n))
        cumulants.append(_shortest(raw[n] - sp.Add(*lower)))
    return moments.guarded(cumulants[-1])


def probability(law: MultiNormal, event: Boolean, given: Boolean = sp.true) -> sp.Expr:
    return expectation(law, _indicators(event), given)


def _indicators(event: Boolean) -> sp.Expr:
    """One for each inequality that must hold, so that each may be a factor of its own."""
    return sp.Mul(*map(indicator, sp.And.make_args(event)))


def _shortest(expr: sp.Expr) -> sp.Expr:
    """Multiplied out, where that lets its terms cancel."""
    if size(expr) > _MOST_EXPANDED:
        return expr
    return min(
        sp.expand(expr, deep=expr.is_polynomial() is True, power_exp=False, log=False),
        expr,
        key=size,
    )


class _Moments:
    """Several moments under one law and one event, and the conditions of them all."""

    def __init__(self, law: MultiNormal, given: Boolean) -> None:
        self._law, self._given, self._conditions = law, given, dict[sp.Basic, None]()
        self._chance = self.value(_indicators(given))
        if self._chance == 0:
            raise InputError(
                f"The event {brief(given)} has probability 0, so nothing can be given it. "
                "Widen it to an inequality that can hold."
            )

    def value(self, h: sp.Expr, k: sp.Expr | None = None) -> sp.Expr:
        if h == 1 and k is None:
            return h
        rule = rule_for(self._law, h, k)
        self._conditions |= dict.fromkeys(rule.conditions)
        return rule.value

    def mean(self, h: sp.Expr) -> sp.Expr:
        try:
            inside = self.value(h * _indicators(self._given))
        except InputError as error:
            if self._given is sp.true or isinstance(error, WorkLimit):
                raise
            inside = self.value(sp.Piecewise((h, self._given), (0, True)))  # h is real only there
        if self._chance == 1:
            return inside
        is_plain = not (self._chance * inside).free_symbols and is_closed_form(
            self._chance * inside
        )
        if is_plain and inside != 0 and constant(self._chance, 4) < _RARE:
            return TinyQuotient(inside, self._chance)
        spread = sp.Add(*(quotient(term, self._chance) for term in sp.Add.make_args(inside)))
        return min(quotient(inside, self._chance), spread, key=size)

    def guarded(self, value: sp.Expr) -> sp.Expr:
        return guarded(value, weakest_dropped(self._conditions))
