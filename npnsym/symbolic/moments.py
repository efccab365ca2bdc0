"""The moments of one transform or two, as goals for the engine."""

import sympy as sp

from npnsym.analysis.problem import Problem
from npnsym.analysis.transform import Transform
from npnsym.inputs.laws import STANDARD, Normal, NormalPair
from npnsym.inputs.quantity import Quantity
from npnsym.symbolic.engine import expect
from npnsym.symbolic.goals import Factor, Goal, Rule, guarded, weakest_dropped


def derivative(f: Transform, normal: Normal, k: sp.Expr = sp.S.Zero) -> Rule:
    """E f^(k)(X), where k may be a symbol."""
    return expect(Goal((Factor(f.expr, 0, k),), normal.as_vector()))


def variance(f: Transform, normal: Normal) -> Rule:
    return expect(Goal((Factor(f.expr, 0),) * 2, normal.as_vector(), centred=True))


def pair_goal(f: Transform, g: Transform, law: NormalPair, centred: bool = True) -> Goal:
    """E f(X_i) g(X_j), less the product of the means if `centred`."""
    return Goal((Factor(f.expr, 0), Factor(g.expr, 1)), law.as_vector(), centred)


def rules_for(quantity: Quantity, problem: Problem) -> list[Rule]:
    """The quantity is the product of their values."""
    f, g, law = problem.f, problem.g, problem.gaussian
    if quantity is Quantity.LAM:
        return [derivative(own, STANDARD, sp.S.One) for own in (f, g)]
    if quantity is Quantity.EXPECTATION:
        return [derivative(f, law.first)]
    if quantity in (Quantity.KAPPA, Quantity.VARIANCE):
        return [variance(f, STANDARD if quantity is Quantity.KAPPA else law.first)]
    return [expect(pair_goal(f, g, law, quantity is Quantity.TAU))]


def formula(*rules: Rule) -> sp.Expr:
    """The product of their values, with its conditions."""
    conditions = weakest_dropped(c for rule in rules for c in rule.conditions)
    return guarded(sp.Mul(*(rule.value for rule in rules)), conditions)


def closed_form(quantity: Quantity, problem: Problem) -> sp.Expr:
    """One of the quantities that `evaluate` names, in the problem's private symbols."""
    return formula(*rules_for(quantity, problem))
