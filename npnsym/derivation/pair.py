"""The derivation of a quantity of one transform or two."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from npnsym.analysis.balls import sign_of
from npnsym.analysis.problem import Problem, read_pair
from npnsym.derivation import ends, setting, staircases
from npnsym.derivation.by_rules import Narrator
from npnsym.derivation.by_series import PaperRoute
from npnsym.derivation.letters import Letters
from npnsym.derivation.means import Cov, Mean, applied, mean_derivative
from npnsym.derivation.smoothed import is_entire, is_hypergeometric
from npnsym.derivation.step import Line, Reason
from npnsym.derivation.worked import Derivation
from npnsym.display.layout import inline
from npnsym.errors import DivergenceError, InputError, brief
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.laws import STANDARD, X_I, X_J, NormalPair
from npnsym.inputs.quantity import Quantity
from npnsym.kinds import Function, Matrix, Number, Vector
from npnsym.locking import exclusive
from npnsym.symbolic import vector
from npnsym.symbolic.algebra.writing import size
from npnsym.symbolic.goals import weakest_dropped
from npnsym.symbolic.moments import closed_form, rules_for, variance
from npnsym.symbolic.rules.family import Terms
from npnsym.symbolic.rules.unsolved import Unevaluated
from npnsym.symbolic.unevaluated.moment import Moment
from npnsym.symbols import sigma_ii, sigma_ij, sigma_jj, x
from npnsym.verify.options import one_of, read_problem, read_quantity, require_meaning
from npnsym.writing.notation import Named
from npnsym.writing.staircases import DoubleSum

_ROUTES = "auto", "series", "rules"
_CONSTANTS = {
    Quantity.KAPPA: ("Unit variance", r"is the case $\sigma_{ii} = \sigma_{jj} = \sigma_{ij} = 1$"),
    Quantity.LAM: (
        "Slope",
        r"is the slope of $\tau_{ij}$ in $\sigma_{ij}$ at 0, with unit variances",
    ),
}


class PairDerivation(Derivation):
    """With no `quantity`, it derives tau, and then kappa and lambda."""

    def __init__(self, problem: Problem, quantity: Quantity | None, route: str) -> None:
        self._whole, self._asked, self._route = problem, quantity, route
        self._quantity = quantity or Quantity.TAU
        self._problem = own = problem.restricted(self._quantity)
        self._callers, self._rules = problem.callers, rules_for(self._quantity, own)
        is_of_pair = self._quantity.is_of_pair
        self._law = own.gaussian.as_vector() if is_of_pair else own.gaussian.first.as_vector()
        places = X_I, X_J if is_of_pair else X_I
        self._functions = [f.expr.xreplace({x: v}) for f, v in zip((own.f, own.g), places)]
        self._letters = Letters(own.f.expr, own.g.expr, *own.gaussian)
        named = (own.f.expr, "f"), (own.g.expr, "f" if own.f == own.g else "g")
        self._names = {f: self._letters.of_function(f, usual) for f, usual in named}
        if any(symbol.name == "x" for symbol in own.free_symbols):
            raise InputError(
                "In a derivation, x is f's argument. Give the x in cov or mean another name."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return PairDerivation, (self._whole, self._asked, self._route)

    @exclusive
    def _formula(self, quantity: Quantity) -> sp.Expr:
        return self._whole.restore(closed_form(quantity, self._whole))

    value = cached_property(lambda self: self._formula(self._quantity))
    tau = cached_property(lambda self: self._formula(Quantity.TAU))
    lam = cached_property(lambda self: self._formula(Quantity.LAM))
    kappa = cached_property(lambda self: self._formula(Quantity.KAPPA))
    expectation = cached_property(lambda self: self._formula(Quantity.EXPECTATION))
    variance = cached_property(lambda self: self._formula(Quantity.VARIANCE))

    def __repr__(self) -> str:
        return f"Derivation({self._quantity} = {brief(self.value, 200)})"

    @cached_property
    def _conditions(self) -> Sequence[sp.Basic]:
        """For tau, those under which both variances exist, if they can."""
        problem, rules = self._problem, self._rules
        with suppress(DivergenceError):
            sides = (problem.f, problem.gaussian.first), (problem.g, problem.gaussian.second)
            rules = [variance(*side) for side in sides] if self._quantity.is_of_pair else rules
        return weakest_dropped(c for rule in rules for c in rule.conditions)

    def _label(self, quantity: Quantity) -> tuple[Named, str]:
        """Its notation, and that defined."""
        problem = self._problem.restricted(quantity)
        f, g, pair = problem.f.expr, problem.g.expr, problem.gaussian
        law, one, other = pair.as_vector(), self._names[f], self._names[g]
        first, second = applied(one, f, X_I), applied(other, g, X_J)
        standard = "for a standard normal $Z$"
        if quantity is Quantity.TAU:
            meaning = rf"\operatorname{{Cov}}[{one}(X_i), {other}(X_j)]"
            return Named(r"\tau_{ij}", Cov.of(first, second, law)), rf"$\tau_{{ij}} = {meaning}$"
        if quantity is Quantity.LAM:
            name = self._letters.own(r"\lambda")
            slopes = sp.Mul(*(mean_derivative("", own, sp.S.One, STANDARD) for own in (f, g)))
            partner = "^2" if f == g else rf"\, \mathbb{{E}}[{other}'(Z)]"
            return Named(name, slopes), rf"${name} = \mathbb{{E}}[{one}'(Z)]{partner}$, {standard}"
        if quantity is Quantity.KAPPA:
            name = self._letters.own(r"\kappa")
            meaning = rf"${name} = \operatorname{{Var}}[{one}(Z)]$, {standard}"
            return Named(name, Cov.of(first, first, law)), meaning
        if quantity is Quantity.VARIANCE:
            label = Cov.of(first, first, law)
        else:
            label = Mean.of(first * second if quantity.is_of_pair else first, law)
        return label, inline(label)

    @property
    def _is_singular(self) -> bool:
        return self._quantity.is_of_pair and sign_of(self._problem.gaussian.determinant) == 0

    def _takes_series(self) -> bool:
        """By default, where the series has a known sum; or where no rule has an answer."""
        problem, (rule, *_) = self._problem, self._rules
        law, both = problem.gaussian, (problem.f, problem.g)
        if self._route != "auto":
            return self._route == "series" and 0 not in law[:2]
        if 0 in law[:3] or rule.value == 0 or (self._is_singular and not all(map(is_entire, both))):
            return False
        if any(isinstance(r, Unevaluated) and len(r.goal.law.variables) > 1 for r in rule.walk()):
            return True
        if any(map(is_abstract, self._functions)):
            return True
        is_power = (
            all(map(is_hypergeometric, both)) and law.cov.is_Symbol and self._quantity.is_of_pair
        )
        return not any(law.means) and (all(map(is_entire, both)) or is_power)

    def _lines(self) -> Iterator[Line]:
        problem, quantity, paper = self._problem, self._quantity, None
        label, value = self._label(quantity)[0], sp.Mul(*(rule.value for rule in self._rules))
        stairs = DoubleSum.of(problem.f.expr, problem.g.expr, problem.gaussian)
        if stairs and quantity is Quantity.TAU and self._route != "series":
            yield from self._opening()
            yield from staircases.lines(stairs, list(self._names.values()), label)
        elif self._takes_series():
            paper = PaperRoute(problem, self._names, quantity, label, value)
            yield from self._opening(paper)
            yield from paper.lines()
            is_closed = not value.has(Moment)
            reason = Reason("Result", paper.summing) if is_closed else ends.after(self._rules)
            last = ends.result(reason, label, value)
            if is_closed or last.right != value:  # else the series is all that is known
                yield last
        else:
            yield from self._opening(in_gates=True)
            yield from self._by_rules(label)
            yield ends.result(ends.after(self._rules), label, value)
        for constant in () if self._asked else (Quantity.KAPPA, Quantity.LAM):
            with suppress(DivergenceError):  # it is taken at unit variance, where it may not exist
                yield from self._constant(constant, paper)

    def _opening(self, paper: PaperRoute | None = None, in_gates: bool = False) -> Iterator[Line]:
        """The setting, with each function as it was given; and then in gates."""
        law, quantity = self._problem.gaussian, self._quantity
        reason = Reason(
            setting.SETTING,
            setting.of_pair(law) if quantity.is_of_pair else setting.of_single(law.first),
        )
        reason = reason.plus(setting.singular(self._law), f"We want {self._label(quantity)[1]}.")
        in_gates &= any(isinstance(own, Terms) for rule in self._rules for own in rule.walk())
        later = []
        for f, letter in self._names.items():
            name, gated = applied(letter, f, x), ends.in_gates(f)
            if paper and isinstance(f, AppliedUndef) and f.args == (x,):
                f = paper.taylor_series(f)
            elif f.has(sp.erf, sp.erfc) and size(gated) < size(f):  # x Phi(x) is how GELU is known
                f = gated
            yield Line(reason, name, f)
            later += [Line(ends.GATES, name, gated)] if in_gates and gated != f else []
        yield from later

    def _by_rules(self, label: sp.Expr) -> Iterator[Line]:
        problem, rules = self._problem, list(dict.fromkeys(self._rules))
        law = problem.gaussian
        is_even_handed = law.first == law.second or (law.var_i, law.var_j) == (sigma_ii, sigma_jj)
        is_even_handed &= law.mean_i == law.mean_j or all(mean.is_Symbol for mean in law.means)
        is_alike = problem.f == problem.g and self._quantity.is_of_pair and is_even_handed
        symmetries = list(setting.symmetries(self._law, is_alike))
        narrator = Narrator(self._law, self._letters, self._names, symmetries)
        if self._is_singular and problem.gaussian.cov != 0:
            first, second = self._functions
            parts = (first, second) if self._quantity is Quantity.TAU else (first * second,)
            rules = [vector.rule_for(self._law, *parts)]
        if self._quantity is Quantity.LAM:
            slopes = sp.Mul(*(narrator.mean(rule.goal) for rule in self._rules))
            yield Line(Reason("The slope", "Take $X_i$ for $Z$."), label, slopes)
        else:
            narrator.labels[rules[0].goal] = label
        for rule in rules:
            yield from () if isinstance(rule, Unevaluated) else narrator.lines(rule)

    def _constant(self, quantity: Quantity, paper: PaperRoute | None) -> Iterator[Line]:
        problem, law = self._problem, self._problem.gaussian
        rules, (label, meaning) = rules_for(quantity, problem), self._label(quantity)
        value = sp.Mul(*(rule.value for rule in rules))
        title, how = _CONSTANTS[quantity]
        is_general = law == NormalPair(sigma_ii, sigma_jj, sigma_ij, sp.S.Zero, sp.S.Zero)
        if not is_general or (quantity is Quantity.KAPPA and problem.f != problem.g):
            how = "follows from the rules for one variable"
        every = weakest_dropped(
            [*self._conditions, *(c for rule in rules for c in rule.conditions)]
        )
        needs = tuple(condition for condition in every if condition not in self._conditions)
        reason = Reason(title, f"The constant {meaning}, {how}.").plus(setting.assumed(needs))
        last = ends.result(reason, label, value)._replace(needs=needs)
        if paper and not any(law.means) and (quantity is Quantity.LAM or is_abstract(value)):
            yield last._replace(
                right=paper.slope() if quantity is Quantity.LAM else paper.unit_variance(label)
            )
            if value.has(Moment) and last.right == value:
                return
        yield last


@exclusive
def derive(
    f: Function,
    g: Function | None = None,
    *,
    cov: Matrix | None = None,
    mean: Number | Vector | None = None,
    quantity: str | None = None,
    route: str = "auto",
) -> PairDerivation:
    """The worked derivation of `tau`, `kappa` and `lam`. Jupyter typesets it.

    Parameters
    ----------
    f, g, cov, mean
        As for `tau`.
    quantity : "tau", "product_moment", "kappa", "lam", "expectation" or "variance"
        Derive that one alone.
    route : "auto", "series" or "rules"
        The paper's series in the covariance, or Stein's lemma and its kin.

    Examples
    --------
    >>> d = derive("exp(a x^2)")
    >>> d.conditions
    (4*a*sigma_ii < 1, 4*a*sigma_jj < 1)
    >>> derive("x^3").kappa
    15
    """
    route = one_of(route, _ROUTES, "route")
    if quantity is None:
        return PairDerivation(read_pair(f, g, cov, mean), None, route)
    asked = read_quantity(quantity)
    require_meaning(asked, g, cov, mean)
    return PairDerivation(read_problem(f, g, cov, mean, asked), asked, route)
