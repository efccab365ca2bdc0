"""The derivations that callers ask for: of a pair's quantities, and of a mean in several variables."""

from sympy.core.function import AppliedUndef
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.joint import dependent_variables
from npnsym.analysis.problem import Problem, read_pair
from npnsym.analysis.transform import as_plain_function
from npnsym.derivation import setting, staircases
from npnsym.derivation.by_rules import Narrator
from npnsym.derivation.by_series import PaperRoute, is_entire, is_hypergeometric
from npnsym.derivation.means import Cov, Mean, applied, mean_derivative
from npnsym.derivation.step import Line, Reason
from npnsym.derivation.worked import Derivation
from npnsym.display.layout import inline
from npnsym.errors import DivergenceError, brief
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.laws import STANDARD, X_I, X_J, MultiNormal
from npnsym.inputs.quantity import Quantity
from npnsym.locking import exclusive
from npnsym.symbolic import vector
from npnsym.symbolic.goals import Rule, weakest_dropped
from npnsym.symbolic.moments import closed_form, formula, rules_for, variance
from npnsym.symbolic.normal_form import as_expr, most_gates, normal_form, oriented
from npnsym.symbolic.rules.family import Terms
from npnsym.symbolic.rules.unsolved import Unevaluated
from npnsym.symbolic.unevaluated.joint import Estimated
from npnsym.symbolic.unevaluated.moment import Moment
from npnsym.symbols import x
from npnsym.verify.options import one_of, read_problem, read_quantity, require_meaning
from npnsym.writing.notation import Named, rounded

_ROUTES = "auto", "series", "rules"
_COLLECTED = "Substitute from the steps above, and collect like terms."
_GATES = Reason(setting.NORMAL_FORM, "Write it as a sum of smooth terms, each times its gates.")
_MOST_TERMS_SHOWN = 40


def _result(words: str, label: sp.Expr, value: sp.Expr, title: str = "Result") -> Iterator[Line]:
    """An integral that is left is given as a number, where it is one."""
    reason, is_number = Reason(title, words), not (value.free_symbols or is_abstract(value))
    if is_number and value.has(Moment) and not value.has(Estimated):
        yield Line(reason.plus("Quadrature gives the number."), label, rounded(value), True)
    else:
        yield Line(reason, label, value, True)


def _normal_form(label: sp.Expr, h: sp.Expr, variables: tuple[sp.Expr, ...]) -> Iterator[Line]:
    form = normal_form(h, variables)
    if form and most_gates(form) and len(form) <= _MOST_TERMS_SHOWN:
        if (gated := as_expr(oriented(form), variables)) != h:
            yield Line(_GATES, label, gated)


def _substituted(law: MultiNormal) -> str:
    pairs = (f"{inline(old)} $=$ {inline(new)}" for old, new in dependent_variables(law).items())
    return f"The law is singular, with {setting.listed(found)}." if (found := list(pairs)) else ""


class JointDerivation(Derivation):
    def __init__(self, law: MultiNormal, h: sp.Expr, callers: Mapping) -> None:
        self._law, self._functions, self._callers = law.seen_by(h), [as_plain_function(h)], callers
        self._h, self._rule = h, vector.rule_for(law, h)

    def __reduce__(self) -> tuple[Any, ...]:
        return JointDerivation, (self._law, self._h, self._callers)

    @cached_property
    @exclusive
    def value(self) -> sp.Expr:
        return formula(self._rule).xreplace(self._callers)

    @property
    def _conditions(self) -> Sequence[sp.Basic]:
        return self._rule.conditions

    def _lines(self) -> Iterator[Line]:
        law, rule, h = self._law, self._rule, Named("h", self._h)
        words = f"{setting.of_vector(law)} {_substituted(law)} We want the mean of $h$."
        yield Line(Reason(setting.SETTING, words), h, self._h)
        narrator = Narrator(law, {}, list(setting.symmetries(law, False)))
        label = narrator.labels[rule.goal] = Named(r"\mathbb{E}[h]", Mean.of(self._h, law))
        if isinstance(rule, Terms) and not dependent_variables(law):
            yield from _normal_form(h, self._functions[0], law.variables)
        if not isinstance(rule, Unevaluated):
            yield from narrator.lines(rule)
        is_solved = not isinstance(rule, Unevaluated)
        yield from _result(_COLLECTED if is_solved else "No rule applies.", label, rule.value)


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
        self._letters = {own.g.expr: "g", own.f.expr: "f"}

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
        law, other = pair.as_vector(), "f" if f == g else "g"
        first, second = applied("f", f, X_I), applied(other, g, X_J)
        if quantity is Quantity.TAU:
            meaning = rf"\operatorname{{Cov}}[f(X_i), {other}(X_j)]"
            return Named(r"\tau_{ij}", Cov.of(first, second, law)), rf"$\tau_{{ij}} = {meaning}$"
        if quantity is Quantity.LAM:
            slopes = sp.Mul(*(mean_derivative("", own, sp.S.One, STANDARD) for own in (f, g)))
            meaning = r"\lambda = \mathbb{E}[f'(Z)]" + ("^2" if f == g else r"\, \mathbb{E}[g'(Z)]")
            return Named(r"\lambda", slopes), f"${meaning}$, for a standard normal $Z$"
        if quantity is Quantity.KAPPA:
            meaning = r"$\kappa = \operatorname{Var}[f(Z)]$, for a standard normal $Z$"
            return Named(r"\kappa", Cov.of(first, first, law)), meaning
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
        if self._route != "auto":
            return self._route == "series"
        problem, (rule, *_) = self._problem, self._rules
        law, both = problem.gaussian, (problem.f, problem.g)
        if 0 in law[:3] or rule.value == 0 or (self._is_singular and not all(map(is_entire, both))):
            return False
        if any(isinstance(r, Unevaluated) and len(r.goal.law.variables) > 1 for r in rule.walk()):
            return True
        if any(map(is_abstract, self._functions)):
            return True
        is_power = all(map(is_hypergeometric, both)) and law.cov.is_Symbol and self._quantity.is_of_pair
        return not any(law.means) and (all(map(is_entire, both)) or is_power)

    def _lines(self) -> Iterator[Line]:
        problem, quantity = self._problem, self._quantity
        label, meaning = self._label(quantity)
        law = setting.of_pair(problem.gaussian) if quantity.is_of_pair else setting.of_single(problem.gaussian.first)
        opening = Reason(setting.SETTING, law).plus(_substituted(self._law), f"We want {meaning}.")
        named = [(f, applied(letter, f, x)) for f, letter in reversed(self._letters.items())]
        value = sp.Mul(*(rule.value for rule in self._rules))
        is_staircase = quantity is Quantity.TAU and self._route != "series" and staircases.are_quantisers(problem)
        paper = PaperRoute(problem, quantity, label, value) if not is_staircase and self._takes_series() else None
        for f, name in named:
            is_bare = paper and isinstance(f, AppliedUndef) and f.args == (x,)
            yield Line(opening, name, paper.taylor_series(f) if paper and is_bare else f)
        if is_staircase:
            yield from staircases.lines(problem, label)
        elif paper:
            yield from paper.lines()
            if not value.has(Moment):
                yield from _result(paper.summing, label, value)
            elif not value.free_symbols and not is_abstract(value):
                yield from _result("No closed form is known.", label, value)
        else:
            if any(isinstance(r, Terms) for rule in self._rules for r in rule.walk()):
                yield from (line for f, name in named for line in _normal_form(name, f, (x,)))
            yield from self._by_rules(label)
            is_solved = not all(isinstance(rule, Unevaluated) for rule in self._rules)
            yield from _result(_COLLECTED if is_solved else "No rule applies.", label, value)
        if not self._asked:
            yield from self._constants(paper)

    def _by_rules(self, label: sp.Expr) -> Iterator[Line]:
        problem, rules = self._problem, list(dict.fromkeys(self._rules))
        is_alike = problem.f == problem.g and self._quantity.is_of_pair
        narrator = Narrator(self._law, self._letters, list(setting.symmetries(self._law, is_alike)))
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

    def _constants(self, paper: PaperRoute | None) -> Iterator[Line]:
        """Both are taken at unit variance, where they may not exist."""
        problem = self._problem
        law = problem.gaussian
        is_general = len(law.free_symbols) == 3 and all(e.is_Symbol for e in law[:3]) and not any(law.means)
        for quantity in (Quantity.KAPPA, Quantity.LAM):
            try:
                rules = rules_for(quantity, problem)
            except DivergenceError:
                continue
            (label, meaning), value = self._label(quantity), sp.Mul(*(rule.value for rule in rules))
            if quantity is Quantity.LAM:
                title, words = "Slope", f"The constant {meaning}, "
                words += r"is the slope of $\tau_{ij}$ in $\sigma_{ij}$ at 0, with unit variances." if is_general else "follows in the same way."
            else:
                title, words = "Unit variance", f"The constant {meaning}, "
                is_case = is_general and problem.f == problem.g
                words += r"is the case $\sigma_{ii} = \sigma_{jj} = \sigma_{ij} = 1$." if is_case else "follows in the same way."
            extra = [c for c in weakest_dropped([*self._conditions, *(c for r in rules for c in r.conditions)]) if c not in self._conditions]
            words = Reason(title, words).plus(setting.assumed(extra)).words
            lines = [line._replace(needs=tuple(extra)) for line in _result(words, label, value, title)]
            is_known = not lines[0].right.has(Moment) or lines[0].right != value
            if paper and not any(law.means) and (quantity is Quantity.LAM or is_abstract(value)):
                in_F = paper.slope() if quantity is Quantity.LAM else paper.unit_variance(label)
                lines = [lines[0]._replace(right=in_F), *lines[:is_known]]
            yield from lines


@exclusive
def derive(
    f: Any,
    g: Any = None,
    *,
    cov: Any = None,
    mean: Any = None,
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
