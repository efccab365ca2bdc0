"""What symmetry settles, and what no rule solves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.joint import is_moderate
from npnsym.analysis.symmetry import symmetry
from npnsym.analysis.transform import Transform
from npnsym.elementary.table import EVEN, ODD
from npnsym.errors import DivergenceError
from npnsym.inputs.forms import is_abstract
from npnsym.symbolic.goals import Goal, Rule
from npnsym.symbolic.normal_form import most_gates
from npnsym.symbolic.parts import Kind, only
from npnsym.symbolic.rules.family import LessMeans, existence
from npnsym.symbolic.unevaluated.covariance import covariance_of
from npnsym.symbolic.unevaluated.expectation import expectation_of
from npnsym.symbolic.unevaluated.joint import JointExpectation
from npnsym.symbolic.unevaluated.moment import Moment

Engine = Callable[[Goal], Rule]


@dataclass(frozen=True, eq=False)
class _Settled(Rule):
    """`result`, plus the product of the children where they are the two means of a product."""

    result: sp.Expr
    needs: Sequence[sp.Basic]

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        return self.result + (sp.Mul(*values) if values and not self.goal.centred else 0)

    def requires(self) -> Sequence[sp.Basic]:
        return self.needs


class Symmetric(_Settled):
    """An odd function has mean 0."""


class Unevaluated(_Settled):
    """No closed form is known."""

    @property
    def is_proved(self) -> bool:
        """Whether its digits will be."""
        return not self.result.has(JointExpectation)


def symmetric(goal: Goal, expect: Engine) -> Rule | None:
    """The terms of a gated function need not visibly cancel where symmetry settles the result."""
    if not (goal.is_single or goal.is_pair):
        return None
    forms = [only(Kind.FAMILY, factor.expr) for factor in goal.factors]
    if None in forms or not any(map(most_gates, forms)):
        return None
    f, g = goal.factors[0], goal.factors[-1]
    if goal.is_single and not goal.normal.mean.free_symbols:
        parity, centre = symmetry(f.expr, goal.normal.mean)
        if parity == (EVEN if f.order % 2 else ODD) and (needs := existence(goal)) is not None:
            return Symmetric(goal, (), sp.S.Zero if f.order else centre, needs)
    elif goal.is_pair and f.expr != g.expr:
        first, second = map(symmetry, (f.expr, g.expr), goal.pair.means)
        if first.parity * second.parity == ODD and (needs := existence(goal)) is not None:
            return Symmetric(goal, (expect(goal.only(0)), expect(goal.only(1))), sp.S.Zero, needs)
    return None


def unevaluated(goal: Goal, expect: Engine) -> Rule:
    means: tuple[Rule, ...] = ()
    exprs = [factor.expr for factor in goal.factors]
    if goal.is_single:
        needs = [Transform(exprs[0]).require_moment(1, goal.normal)]
        result = expectation_of(exprs[0], goal.factors[0].order, goal.normal)
    elif goal.is_pair:
        normals = goal.pair.first, goal.pair.second
        try:
            needs = [Transform(f).require_moment(2, normal) for f, normal in zip(exprs, normals)]
        except DivergenceError:
            if sign_of(goal.pair.determinant) == 0:
                raise
            return _without_variances(goal, expect)
        result = covariance_of(exprs[0], exprs[1], goal.pair)
        means = () if goal.centred else (expect(goal.only(0)), expect(goal.only(1)))
    else:
        needs, result = [], _joint(goal)
    return (Unevaluated if result.has(Moment) else Symmetric)(goal, means, result, needs)


def _without_variances(goal: Goal, expect: Engine) -> Rule:
    """The backend bounds a pair's error by both variances. The moment may exist without them."""
    means = expect(goal.only(0)), expect(goal.only(1))
    product = goal._replace(centred=False)
    joint = Unevaluated(product, (), _joint(product), ())
    return LessMeans(goal, (joint, *means)) if goal.centred else joint


def _joint(goal: Goal) -> sp.Expr:
    law = goal.law
    if not all(v.is_Symbol for v in law.variables):
        law = law._replace(variables=sp.symbols(f"U1:{len(law.mean) + 1}", cls=sp.Dummy, real=True))
    h = goal._replace(law=law).integrand
    moderate = is_moderate(h, law.variables)
    mirrored = h.xreplace({v: 2 * mean - v for v, mean in zip(law.variables, law.mean)})
    if moderate and (h + mirrored == 0 or _is_odd(goal)):
        return sp.S.Zero
    scale, h = h.as_independent(*law.variables, as_Add=False)
    node = JointExpectation.of(h, law)
    if not (moderate or node.free_symbols or is_abstract(h)):
        node.require_finite()
    return scale * node


def _is_odd(goal: Goal) -> bool:
    if None in goal.places:
        return False
    found = [symmetry(f.expr, goal.law.mean[k]) for f, k in zip(goal.factors, goal.places)]
    return bool(sp.prod(p if p == EVEN or centre == 0 else 0 for p, centre in found) == ODD)
