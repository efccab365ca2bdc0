"""The worked derivation, for a notebook or a paper."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import sympy as sp

from npnsym.analysis.problem import Problem, read_pair
from npnsym.analysis.transform import Transform
from npnsym.display import layout
from npnsym.display.printer import Notation
from npnsym.errors import DivergenceError, brief
from npnsym.inputs.laws import MultiNormal
from npnsym.inputs.quantity import Quantity
from npnsym.locking import exclusive
from npnsym.symbolic import vector
from npnsym.symbolic.closed_forms import in_x, smoothed
from npnsym.symbolic.goals import Rule, weakest_dropped
from npnsym.symbolic.moments import closed_form, formula, rules_for, variance
from npnsym.symbolic.unevaluated.moment import is_closed_form
from npnsym.symbols import undummied


class Step:
    """A `title`, and an `equation` that is worked out when first asked for."""

    def __init__(self, title: str, build: Any) -> None:
        self.title, self._build = title, build

    @cached_property
    @exclusive
    def equation(self) -> sp.Basic:
        return self._build()

    def __repr__(self) -> str:
        equation = self.equation
        text = f"{equation.lhs} = {equation.rhs}" if isinstance(equation, sp.Eq) else equation
        return f"{self.title}\n    {text}"

    def _repr_latex_(self) -> str:
        return layout.aligned([(self.title, self.equation)])


class Mean(sp.Function):
    """E[...], for display."""

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\mathbb{{E}}\left[{printer._print(self.args[0])}\right]"

    def _sympystr(self, printer: Any) -> str:
        return f"E[{printer._print(self.args[0])}]"


def _mean(goal: Any) -> sp.Expr:
    """What a rule's goal is, for display."""
    if getattr(goal, "centred", False):
        first, second = (factor.at(goal.law.variables) for factor in goal.factors)
        return Mean(first * second) - Mean(first) * Mean(second)
    order = goal.factors[0].order if hasattr(goal, "factors") else 0
    variable = goal.law.variables[0]
    if order == 0 or not variable.is_Symbol:
        return Mean(goal.integrand)
    return Mean(sp.Derivative(goal.integrand, (variable, order), evaluate=False))


def _examples(root: Rule) -> Iterator[tuple[str, Any]]:
    """The first application of each rule."""

    def sides(rule: Rule) -> tuple[sp.Expr, sp.Expr]:
        right = rule.combined([_mean(child.goal) for child in rule.children])
        return undummied(_mean(rule.goal)), undummied(right)

    first: dict[str, Rule] = {}
    for rule in root.walk():
        first.setdefault(rule.title, rule)
    return ((title, partial(sides, rule)) for title, rule in first.items())


class _Worked:
    """What both kinds of derivation show."""

    conditions: tuple[sp.Basic, ...]
    _callers: Mapping[sp.Symbol, sp.Symbol]

    def _outline(self) -> Iterator[tuple[str, Any]]:
        raise NotImplementedError

    @cached_property
    @exclusive
    def steps(self) -> tuple[Step, ...]:
        equations = [
            Step(title, partial(self._equation, sides)) for title, sides in self._outline()
        ]
        if self.conditions:
            equations.append(Step("Conditions for existence", lambda: sp.And(*self.conditions)))
        return tuple(equations)

    def _equation(self, sides: Any) -> sp.Basic:
        return sp.Eq(*(side.xreplace(self._callers) for side in sides()), evaluate=False)

    @exclusive
    def latex(self, standalone: bool = False) -> str:
        """An `align` block (it needs amsmath and amssymb), or a whole document."""
        block = layout.aligned((step.title, step.equation) for step in self.steps)
        return layout.document(block) if standalone else block

    def _repr_latex_(self) -> str:
        return self.latex()

    def __str__(self) -> str:
        return "\n".join(map(repr, self.steps))


class JointDerivation(_Worked):
    """What `Gaussian.derive` returns."""

    def __init__(self, law: MultiNormal, h: sp.Expr, callers: Mapping) -> None:
        self._rule, self._callers = vector.rule_for(law, h), callers
        self.value = formula(self._rule).xreplace(callers)
        self.conditions = tuple(c.xreplace(callers) for c in self._rule.conditions)

    def _outline(self) -> Iterator[tuple[str, Any]]:
        yield from _examples(self._rule)
        yield "The mean", lambda: (undummied(_mean(self._rule.goal)), self._rule.value)

    def __repr__(self) -> str:
        return f"Derivation({brief(self.value, 200)})"


class Derivation(_Worked):
    """What `derive` returns. Each field is worked out when first asked for."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._callers = problem, problem.callers
        (self._rule,) = rules_for(Quantity.TAU, problem)

    def __reduce__(self) -> tuple[Any, ...]:
        return Derivation, (self._problem,)

    @exclusive
    def _quantity(self, name: Quantity) -> sp.Expr:
        return self._problem.restore(closed_form(name, self._problem))

    @cached_property
    def tau(self) -> sp.Expr:
        return self._quantity(Quantity.TAU)

    @cached_property
    def lam(self) -> sp.Expr:
        return self._quantity(Quantity.LAM)

    @cached_property
    def kappa(self) -> sp.Expr:
        return self._quantity(Quantity.KAPPA)

    @cached_property
    def expectation(self) -> sp.Expr:
        return self._quantity(Quantity.EXPECTATION)

    @cached_property
    def variance(self) -> sp.Expr:
        return self._quantity(Quantity.VARIANCE)

    @property
    def is_closed_form(self) -> bool:
        return is_closed_form(self.tau)

    @cached_property
    @exclusive
    def conditions(self) -> tuple[sp.Basic, ...]:  # type: ignore[override]
        """Under which both variances exist, and so tau; or else those of tau alone."""
        problem, rules = self._problem, [self._rule]
        with suppress(DivergenceError):
            sides = (problem.f, problem.gaussian.first), (problem.g, problem.gaussian.second)
            rules = [variance(*side) for side in sides]
        found = weakest_dropped(c for rule in rules for c in rule.conditions)
        return tuple(map(problem.restore, found))

    def _outline(self) -> Iterator[tuple[str, Any]]:
        problem = self._problem
        named = {"f": problem.f} if problem.f == problem.g else {"f": problem.f, "g": problem.g}
        for name, f in named.items():
            yield "The transform", partial(tuple, (Notation(f"{name}(x)", f"{name}(x)"), f.expr))
        yield from _examples(self._rule)
        for name, f in named.items():
            yield "Smoothed derivatives", partial(_smoothed_derivatives, f, name)
        yield "Covariance", lambda: (Notation(r"\tau_{ij}", "tau_ij"), self._rule.value)
        constants = {
            Quantity.KAPPA: ("Variance at unit variance", Notation(r"\kappa", "kappa")),
            Quantity.LAM: ("Slope at weak correlation", Notation(r"\lambda", "lambda")),
        }
        # Both are taken at unit variance, where they may not exist.
        for quantity, (title, symbol) in constants.items():
            with suppress(DivergenceError):
                value = sp.Mul(*(rule.value for rule in rules_for(quantity, problem)))
                yield title, partial(tuple, (symbol, value))

    def __repr__(self) -> str:
        return f"Derivation(tau = {brief(self.tau, 200)})"


def _smoothed_derivatives(f: Transform, name: str) -> tuple[sp.Expr, sp.Expr]:
    """F_k; or F_1, where each has a closed form but their pattern is unknown."""
    letter = "n" if any(symbol.name == "k" for symbol in f.parameters) else "k"
    value = smoothed(f, sp.Symbol(letter, integer=True, nonnegative=True)).value
    if not is_closed_form(value) and is_closed_form(first := smoothed(f, sp.S.One).value):
        letter, value = "1", first
    mark = "" if name == "f" else "g"
    return Notation(f"F{mark and '^g'}_{letter}(x)", f"F{mark}_{letter}(x)"), in_x(value)


@exclusive
def derive(f: Any, g: Any = None, *, cov: Any = None, mean: Any = None) -> Derivation:
    """The worked derivation of `tau`, with the same arguments. Jupyter typesets it.

    >>> d = derive("exp(a x^2)")
    >>> d.conditions
    (4*a*sigma_ii < 1, 4*a*sigma_jj < 1)
    >>> derive("x^3").kappa
    15
    """
    return Derivation(read_pair(f, g, cov, mean))
