"""One operation: `expect(goal)` is the graph of rule applications that gives a Gaussian moment.

The rules are tried in order. Those here break a goal up, and those in `rules/` solve one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, takewhile
from math import factorial

import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.lines import ridge_of
from npnsym.analysis.transform import Transform, transform_of
from npnsym.errors import DivergenceError, WorkLimit
from npnsym.special.sums import FiniteSum, fresh_index
from npnsym.symbolic.goals import Factor, Goal, Rule, goal_of
from npnsym.symbolic.normal_form import most_gates, normal_form
from npnsym.symbolic.parts import Kind, kinds_of, multiplied_out, only, parts_of
from npnsym.symbolic.rules import polynomials
from npnsym.symbolic.rules.family import LessMeans, gated_family
from npnsym.symbolic.rules.patterns import pattern
from npnsym.symbolic.rules.powers import powers
from npnsym.symbolic.rules.rational import rational
from npnsym.symbolic.rules.unsolved import Unevaluated, symmetric, unevaluated
from npnsym.symbols import x

_EXPANDED = {Kind.POLYNOMIAL, Kind.FAMILY}


@lru_cache(maxsize=1024)
def expect(goal: Goal) -> Rule:
    """Raises `DivergenceError` where the moment surely does not exist."""
    rule = next(found for attempt in _RULES if (found := attempt(goal)))
    _ = rule.conditions
    return rule


@dataclass(frozen=True, eq=False)
class Constant(Rule):
    """A variance of 0 leaves a constant."""

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        (factor,), mean = self.goal.factors, self.goal.normal.mean
        return Transform(factor.expr).derivative_at(int(factor.order), mean)


def _constant(goal: Goal) -> Rule | None:
    is_constant = goal.is_single and goal.normal.var == 0 and goal.factors[0].order.is_Integer
    return Constant(goal, ()) if is_constant else None


@dataclass(frozen=True, eq=False)
class Independence(Rule):
    """Uncorrelated Gaussians are independent."""

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        return sp.S.Zero if self.goal.centred else sp.Mul(*values)


def _independence(goal: Goal) -> Rule | None:
    if None in goal.places or len(goal.factors) < 2:
        return None
    groups: list[list[int]] = []
    for k, i in enumerate(goal.places):
        linked = [g for g in groups if any(goal.law.cov[i][goal.places[j]] != 0 for j in g)]
        groups = [*(g for g in groups if g not in linked), sorted(sum(linked, [k]))]
    if len(groups) == 1:
        return None
    return Independence(goal, tuple(expect(goal.only(*group)) for group in groups))


@dataclass(frozen=True, eq=False)
class Substitution(Rule):
    """At a correlation of 1 or -1, one variable is a function of the other."""

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        return values[0]


def _degenerate(goal: Goal) -> Rule | None:
    """The rules for a pair survive a correlation of 1, unless there are over two gates."""
    if not goal.is_pair or len(set(goal.places)) == 1:
        return None
    forms = [only(Kind.FAMILY, factor.expr) for factor in goal.factors]
    if None in forms or max(map(most_gates, forms)) < 2 or sign_of(goal.pair.determinant) != 0:
        return None
    law, (f, g) = goal.pair, goal.factors
    second = g.expr.xreplace({x: law.mean_j + law.cov / law.var_i * (x - law.mean_i)})
    exprs = (f.expr, second) if goal.centred else (f.expr * second,)
    smaller = Goal(tuple(Factor(expr, 0) for expr in exprs), goal.only(0).law, goal.centred)
    return Substitution(goal, (expect(smaller),))


def _less_means(goal: Goal) -> Rule | None:
    """Two functions of one variable, where their product can be solved; or of several."""
    if not goal.centred or len(set(goal.places)) > 1:
        return None
    first, second = (factor.expr for factor in goal.factors)
    if None in goal.places:
        return gated_family(goal) or LessMeans(goal, _expected(goal, (0, 1), (0,), (1,)))
    kinds = kinds_of(first) | kinds_of(second)
    if Kind.REST in kinds or kinds == {Kind.POLYNOMIAL}:
        return None
    if kinds <= _EXPANDED:
        return _family(goal)
    joint = expect(goal.only(0).of(first * second))
    if any(isinstance(rule, Unevaluated) for rule in (joint, *joint.children)):
        return None
    return LessMeans(goal, (joint, *_expected(goal, (0,), (1,))))


def _expected(goal: Goal, *choices: tuple[int, ...]) -> tuple[Rule, ...]:
    return tuple(expect(goal.only(*chosen)) for chosen in choices)


@dataclass(frozen=True, eq=False)
class Mehler(Rule):
    """Its children are E f^(k) and E g^(k) in turn, for each of the `orders`; then both means."""

    orders: Sequence[int]
    cov: sp.Expr
    stand_ins: Sequence[tuple[sp.Expr, sp.Expr]] = ()  # the children's symbols for linear forms

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        terms = []
        for k, a, b in zip(self.orders, values[::2], values[1::2]):
            if a != 0 and b != 0:
                (a_number, a_rest), (b_number, b_rest) = a.primitive(), b.primitive()
                number = a_number * b_number / factorial(k)
                terms.append(sp.Mul(number, a_rest, b_rest, self.cov**k))
        return sp.Add(*terms)


def series(goal: Goal, orders: range) -> Mehler:
    """Those terms of Mehler's series for a pair."""
    sides = [goal.only(0), goal.only(1)]
    for side in sides:
        for part in parts_of(side.factors[0].expr):
            if part.kind is Kind.POLYNOMIAL:
                polynomials.require_short(part.form, side.normal, orders)
    children = tuple(expect(side.differentiated(k)) for k in orders or [0] for side in sides)
    return Mehler(goal, children, orders, goal.pair.cov)


def _mehler(goal: Goal) -> Rule | None:
    polys = [only(Kind.POLYNOMIAL, factor.expr) for factor in goal.factors] if goal.is_pair else []
    degrees = [max(poly, default=0) for poly in polys if poly is not None]
    return series(goal, range(int(goal.centred), min(degrees) + 1)) if degrees else None


@dataclass(frozen=True, eq=False)
class SymbolicMehler(Rule):
    """Mehler's series, which ends for a power."""

    limits: tuple[sp.Expr, ...]

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        k = self.children[0].goal.factors[0].order
        term = sp.Mul(*values, self.goal.pair.cov**k / sp.factorial(k))
        scale, term = term.as_independent(self.limits[0], as_Add=False)
        return scale * FiniteSum(term, self.limits) if term != 0 and scale != 0 else sp.S.Zero


def _symbolic_mehler(goal: Goal) -> Rule | None:
    forms = [only(Kind.MONOMIAL, factor.expr) for factor in goal.factors] if goal.is_pair else []
    if not any(forms):
        return None
    index = fresh_index("k", *(factor.expr for factor in goal.factors), *goal.pair)
    order, first, last = index, int(goal.centred), sp.Min(*(f.degree for f in forms if f))
    for form, mean in zip(forms, goal.pair.means):
        if form and form.slope * mean + form.offset == 0 and form.degree.is_odd is not None:
            odd = int(form.degree.is_odd)  # only the orders of its own parity are left
            order, first, last = (
                2 * index + odd,
                int(goal.centred and not odd),
                (form.degree - odd) / 2,
            )
    children = tuple(expect(goal.only(k).differentiated(order)) for k in (0, 1))
    return SymbolicMehler(goal, children, (index, first, last))


@dataclass(frozen=True, eq=False)
class Linearity(Rule):
    """The mean of a sum is the sum of the means."""

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        return sp.Add(*values)


def _linearity(goal: Goal) -> Rule | None:
    """Over the parts of one function or two. Those that no rule solves are left together."""
    if not (goal.is_single or goal.is_pair):
        return None
    sides = [parts_of(factor.expr) for factor in goal.factors]
    if all(len(parts) == 1 for parts in sides):
        return None
    if goal.is_single:
        return _sum(goal, [expect(goal.of(part.expr)) for part in sides[0]])
    plain = [sp.Add(*(p.expr for p in parts if p.kind is Kind.POLYNOMIAL)) for parts in sides]
    left, right = ([p.expr for p in parts if p.kind is not Kind.POLYNOMIAL] for parts in sides)
    pairs = [(plain[0], goal.factors[1].expr), (sp.Add(*left), plain[1])]
    pairs += [(f, g) for f in left for g in right]
    return _sum(goal, [expect(goal.of(f, g)) for f, g in pairs if f != 0 and g != 0])


def _sum(goal: Goal, rules: list[Rule]) -> Rule:
    solved = [rule for rule in rules if not isinstance(rule, Unevaluated)]
    rows: dict[sp.Expr, sp.Expr] = {}
    for first, *second in ([f.expr for f in r.goal.factors] for r in rules if r not in solved):
        rows[first] = sp.Add(rows.get(first, 0), *second)
    for second in dict.fromkeys(rows.values()):
        first = sp.Add(*(f for f, g in rows.items() if g == second))
        solved.append(unevaluated(goal.of(first, second), expect))
    return solved[0] if len(solved) == 1 and rows else Linearity(goal, tuple(solved))


def _family(goal: Goal) -> Rule | None:
    if None not in goal.places and not all(kinds_of(f.expr) <= _EXPANDED for f in goal.factors):
        return None
    try:
        if rule := gated_family(goal):
            _ = rule.value
    except WorkLimit:
        if len(goal.law.variables) > 2:
            raise
        return None
    return rule


def _summands(goal: Goal) -> Rule | None:
    """A function of several variables, term by term."""
    law = goal.law
    if goal.is_single or goal.is_pair or not all(v.is_Symbol for v in law.variables):
        return None
    terms = [part for term in sp.Add.make_args(goal.integrand) for part in _freed(term, goal)]
    if len(terms) == 1:
        return None
    inside = [term for term in terms if normal_form(term, law.variables) is not None]
    if 1 < len(inside) < len(terms):
        terms = [sp.Add(*inside), *(term for term in terms if term not in inside)]
    try:
        rules = {term: expect(goal_of(law, term)) for term in terms}
    except DivergenceError:
        if len(terms) - bool(inside) < 2:
            raise
        return None  # the terms of (1 - cos(x y))/y^2, say, have no means of their own
    left = [t for t, r in rules.items() if isinstance(r, Unevaluated) and not r.is_proved]
    solved = [rule for term, rule in rules.items() if term not in left]
    if not solved:
        return None
    rest = [unevaluated(goal_of(law, sp.Add(*left)), expect)] if left else []
    return Linearity(goal, (*solved, *rest))


def _freed(term: sp.Expr, goal: Goal) -> list[sp.Expr]:
    """A product is multiplied out, unless it is in the family as it stands."""
    return multiplied_out(term) if normal_form(term, goal.law.variables) is None else [term]


def _regression(goal: Goal) -> Rule | None:
    """A polynomial times a function of one form Y. It is Mehler's series along Cov(X, Y)."""
    variables = goal.law.variables
    if goal.is_single or goal.is_pair:
        return None
    if None not in goal.places:
        variables = tuple(v if v.is_Symbol else sp.Dummy(real=True) for v in variables)
    law = goal.law._replace(variables=variables)
    factors = sp.Mul.make_args(goal._replace(law=law).integrand)
    poly = sp.Mul(*(factor for factor in factors if factor.is_polynomial(*variables)))
    rest = sp.Mul(*(factor for factor in factors if not factor.is_polynomial(*variables)))
    if not rest.has_free(*variables) or not (ridge := ridge_of(rest, variables)):
        return None
    gains = [sp.Add(*map(sp.Mul, row, ridge.slopes)) for row in law.cov]
    single = Goal((Factor(transform_of(ridge.f).expr, 0),), law.along([ridge.slopes]))

    def slopes() -> Iterator[sp.Expr]:
        own = poly
        for _ in count():
            yield own
            own = sp.expand(sp.Add(*(gain * own.diff(v) for gain, v in zip(gains, variables))))

    rows = list(takewhile(lambda own: own != 0, slopes()))
    sides = ((goal_of(law, own), single.differentiated(k)) for k, own in enumerate(rows))
    children = tuple(expect(side) for pair in sides for side in pair)
    return Mehler(goal, children, range(len(rows)), sp.S.One, [*zip(variables, goal.law.variables)])


_RULES: tuple[Callable[[Goal], Rule | None], ...] = (
    _constant,
    lambda goal: pattern(goal, expect),
    polynomials.pairings,
    _independence,
    _degenerate,
    _less_means,
    _mehler,
    _linearity,
    _symbolic_mehler,
    lambda goal: symmetric(goal, expect),
    _family,
    powers,
    rational,
    _regression,
    _summands,
    lambda goal: unevaluated(goal, expect),
)
