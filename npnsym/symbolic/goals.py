"""What the engine is asked for, and the record of a rule that answers it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import sympy as sp

from npnsym.analysis.lines import Slopes, dependence, ridge_of
from npnsym.analysis.transform import transform_of
from npnsym.inputs.laws import MultiNormal, Normal, NormalPair
from npnsym.symbols import x

Conditions = tuple[sp.Basic, ...]


class Factor(NamedTuple):
    """The derivative of that `order` of a function of `ns.x`, at the variable in that `place`.

    With no place, it is an expression in the law's own variables.
    """

    expr: sp.Expr
    place: int | None
    order: sp.Expr = sp.S.Zero

    def at(self, variables: Sequence[sp.Expr]) -> sp.Expr:
        return self.expr if self.place is None else self.expr.xreplace({x: variables[self.place]})


class Goal(NamedTuple):
    """The mean of a product of factors; or, if `centred`, the covariance of two."""

    factors: tuple[Factor, ...]
    law: MultiNormal
    centred: bool = False

    @property
    def places(self) -> list[Any]:
        return [factor.place for factor in self.factors]

    @property
    def is_single(self) -> bool:
        """One function of one variable."""
        return len(self.factors) == 1 and None not in self.places

    @property
    def is_pair(self) -> bool:
        """Two functions, each of one variable. It may be the same one."""
        return len(self.factors) == 2 and None not in self.places

    @property
    def normal(self) -> Normal:
        return self.law.normal(*self.places)

    @property
    def pair(self) -> NormalPair:
        return self.law.pair(*self.places)

    @property
    def integrand(self) -> sp.Expr:
        return sp.Mul(*(factor.at(self.law.variables) for factor in self.factors))

    def of(self, *exprs: sp.Expr) -> "Goal":
        """The same, for other functions."""
        factors = (factor._replace(expr=expr) for factor, expr in zip(self.factors, exprs))
        return self._replace(factors=tuple(factors))

    def only(self, *chosen: int) -> "Goal":
        """The mean of some of the factors."""
        factors = [self.factors[k] for k in chosen]
        if factors[0].place is None:
            return goal_of(self.law, sp.Mul(*(factor.expr for factor in factors)))
        law = self.law.marginal([self.places[k] for k in chosen])
        return Goal(tuple(f._replace(place=k) for k, f in enumerate(factors)), law)

    def differentiated(self, order: Any) -> "Goal":
        return self._replace(factors=(self.factors[0]._replace(order=sp.S(order)),))


def goal_of(law: MultiNormal, h: sp.Expr, k: sp.Expr | None = None) -> Goal:
    """E h, or Cov(h, k). Where each factor sees one linear form, those become the variables."""
    whole = [h] if k is None else [h, k]
    law = law.seen_by(*whole)
    ridges = _ridges(whole, law)
    if k is None and ridges is None:
        ridges = _ridges(sp.Mul.make_args(_separated(h)), law)
    rows = list(dict.fromkeys(slopes for _, slopes in ridges or ()))
    if ridges is None or dependence(tuple(rows)):
        factors = (Factor(_separated(expr), None) for expr in whole)
        return Goal(tuple(factors), law, k is not None)
    if k is None:
        ridges = [(sp.Mul(*(f for f, slopes in ridges if slopes == row)), row) for row in rows]
    factors = (Factor(transform_of(f).expr, rows.index(slopes)) for f, slopes in ridges)
    return Goal(tuple(factors), law.along(rows), k is not None)


def _ridges(exprs: Sequence[sp.Expr], law: MultiNormal) -> list[tuple[sp.Expr, Slopes]] | None:
    """A constant goes with the first form."""
    moving = {e: ridge_of(e, law.variables) for e in exprs if e.has_free(*law.variables)}
    if None in moving.values():
        return None
    first = next((ridge.slopes for ridge in moving.values() if ridge), (sp.S.One,))
    return [moving.get(expr) or (expr, first) for expr in exprs]


def _separated(expr: sp.Expr) -> sp.Expr:
    """With |xy| as |x| |y|, and likewise its powers and sign(xy)."""

    def is_joined(part: sp.Expr) -> bool:
        core = part.base if part.is_Pow and isinstance(part.base, sp.Abs) else part
        return isinstance(core, sp.Abs | sp.sign) and core.args[0].is_Mul

    def apart(part: sp.Expr) -> sp.Expr:
        core, power = part.as_base_exp()
        return sp.Mul(*(core.func(factor) ** power for factor in core.args[0].args))

    if is_joined(expr):
        return apart(expr)
    is_outer = expr.is_Add or expr.is_Mul
    return expr.func(*map(_separated, expr.args)) if is_outer else expr


@dataclass(frozen=True, eq=False)
class Rule:
    """One application of a rule: it gives its `goal` in terms of its `children`.

    The formula, its conditions and the worked steps are three folds of the graph of these.
    """

    goal: Any
    children: tuple["Rule", ...]

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        """The goal, given an expression for each child."""
        raise NotImplementedError

    def requires(self) -> Sequence[sp.Basic]:
        """What must hold besides the children's conditions. Raises if it surely does not."""
        return ()

    @cached_property
    def value(self) -> sp.Expr:
        return self.combined([child.value for child in self.children])

    @cached_property
    def conditions(self) -> Conditions:
        found = (*(c for child in self.children for c in child.conditions), *self.requires())
        return weakest_dropped(found)

    def walk(self) -> Iterator["Rule"]:
        """Each application once, before its children."""
        seen, pending = set[Rule](), [self]
        while pending:
            if (rule := pending.pop()) not in seen:
                seen.add(rule)
                yield rule
                pending += rule.children[::-1]


def weakest_dropped(conditions: Iterable[sp.Basic]) -> Conditions:
    """Of several bounds on one expression, the strictest is enough."""
    strictest: dict[Any, tuple[sp.Expr, sp.Basic]] = {}
    for condition in (c for c in conditions if c is not sp.true):
        bound, rest = (condition.gts - condition.lts).as_coeff_Add()
        scale, rest = rest.primitive()
        if rest not in strictest or bound / scale < strictest[rest][0]:
            strictest[rest] = bound / scale, condition
    return tuple(condition for _, condition in strictest.values())


def guarded(value: sp.Expr, conditions: Conditions) -> sp.Expr:
    """With no value outside the conditions."""
    return sp.Piecewise((value, sp.And(*conditions)), evaluate=False) if conditions else value
