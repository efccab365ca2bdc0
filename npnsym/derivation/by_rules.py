"""The engine's graph of rule applications, as lines: like ones grouped, mirrored ones left out."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import sympy as sp

from npnsym.derivation import reasons
from npnsym.derivation.letters import Letters
from npnsym.derivation.means import Cov, Mean, applied, mean_derivative, primed
from npnsym.derivation.step import Line, Reason
from npnsym.display.printer import bracketed, latex
from npnsym.inputs.laws import MultiNormal
from npnsym.symbolic.engine import Mehler
from npnsym.symbolic.gates import Gate
from npnsym.symbolic.goals import Factor, Goal, Rule
from npnsym.symbolic.rules.family import LessMeans, Terms
from npnsym.symbolic.rules.patterns import Pattern
from npnsym.symbolic.rules.smoothing import TiltedMehler
from npnsym.symbolic.rules.stein import Orthant, Stein, TermGoal, TermRule, weighted
from npnsym.symbolic.rules.unsolved import Unevaluated
from npnsym.symbols import x
from npnsym.writing.notation import HOLE, Bell, Named, Notation, RealPart
from npnsym.writing.survey import unsigned

_MOST_STEIN_LINES = 8  # past it, each line applies the lemma until no power is left
_MOST_LIKE_LINES = 10
_MOST_TERMS_LISTED = 36


class Symmetry(NamedTuple):
    """A substitution that leaves the problem as it is, and the words for it."""

    images: Mapping[sp.Expr, sp.Expr]
    words: str


class Narrator:
    """`functions` gives the letter of each of the caller's, and `labels` name some of the goals."""

    def __init__(
        self,
        law: MultiNormal,
        letters: Letters,
        functions: Mapping[sp.Expr, str],
        symmetries: Sequence[Symmetry],
    ) -> None:
        self._law, self._letters, self._symmetries = law, letters, symmetries
        self._functions = functions
        self.labels: dict[Goal, sp.Expr] = {}
        self._stand_ins: dict[sp.Expr, sp.Expr] = {}
        self._shown: set[sp.Expr] = set()
        self._said: set[str] = set()
        self._mirrored: dict[str, None] = {}
        self._term_mean = cache(self._mean_of_term)

    # How a goal is shown.

    def mean(self, goal: Any) -> sp.Expr:
        if isinstance(goal, TermGoal):
            return self._term_mean(goal)
        if not isinstance(goal, Goal):
            return self._mean(goal.integrand)
        if goal in self.labels:
            return self.labels[goal]
        if goal.factors[0].order != 0:
            return self._mean_derivative(goal)
        factors = [
            self._factor(factor, goal.law).xreplace(self._stand_ins) for factor in goal.factors
        ]
        return (
            Cov.of(factors[0], factors[1], self._law)
            if goal.centred
            else self._mean(sp.Mul(*factors))
        )

    def _mean(self, h: sp.Expr) -> sp.Expr:
        return Mean.of(h.xreplace(self._stand_ins), self._law)

    def _factor(self, factor: Factor, law: MultiNormal) -> sp.Expr:
        for f, letter in self._functions.items():
            if factor.place is not None and not (shift := factor.expr - f).has(x):
                return applied(letter, f, law.variables[factor.place]) + shift
        return factor.at(law.variables)

    def _mean_derivative(self, goal: Goal) -> sp.Expr:
        (f, _, k), variable = goal.factors[0], goal.law.variables[0].xreplace(self._stand_ins)
        if f in self._functions:
            inside = primed(self._functions[f], k) + bracketed(latex(variable))
        else:
            inside = primed(bracketed(latex(f.xreplace({x: variable}))), k)
        return mean_derivative(rf"\mathbb{{E}}\left[{inside}\right]", f, k, goal.normal)

    def _mean_of_term(self, goal: TermGoal) -> sp.Expr:
        h = _integrand(goal)
        if self._letters.has_delta:
            h = h.replace(sp.DiracDelta, lambda u: Named(f"H'({HOLE})", sp.DiracDelta(u), u))
        return self._mean(h)

    # Which lines are shown.

    def _is_new(self, h: sp.Expr) -> bool:
        """False for a function whose mean, or that of a mirror image, has its line."""
        if (key := _unsigned(h)) in self._shown:
            return False
        for symmetry in self._symmetries:
            if _unsigned(h.xreplace(symmetry.images)) in self._shown:
                self._mirrored[symmetry.words] = None
                return False
        self._shown.add(key)
        return True

    def _once(self, *sentences: str) -> str:
        new = [sentence for sentence in sentences if sentence and sentence not in self._said]
        self._said.update(new)
        return " ".join(new)

    def _group(self, reason: Reason, sides: Sequence[tuple[sp.Expr, sp.Expr]]) -> list[Line]:
        if sides and self._mirrored:
            ways = ", or by ".join(sorted(self._mirrored, key=len)[:2])
            ways += ", or both" if len(self._mirrored) > 2 else ""
            reason = reason.plus(self._once(f"The others follow by {ways}."))
            self._mirrored = {}
        if (more := len(sides) - _MOST_LIKE_LINES) > 1:
            reason, sides = reason.plus(f"Another {more} go the same way."), sides[:-more]
        return [Line(reason, *pair) for pair in sides]

    # The lines.

    def lines(self, rule: Rule) -> Iterator[Line]:
        """They lead up to the rule's value, but do not state it unless the rule is a leaf."""
        for line in self._lines(rule):
            words = self._letters.reworded(line.reason.words)
            yield line._replace(reason=line.reason._replace(words=words))

    def _lines(self, rule: Rule) -> Iterator[Line]:
        if isinstance(rule, Terms):
            yield from self._terms(rule)
            return
        if isinstance(rule, Mehler):
            self._stand_ins |= {new: form for new, form in rule.stand_ins if new != form}
        if _is_leaf(rule):
            yield Line(reasons.of(rule), self.mean(rule.goal), rule.value)
            return
        keeps_zeros = isinstance(rule, LessMeans)
        means = [
            self.mean(c.goal) if keeps_zeros or c.value != 0 else c.value for c in rule.children
        ]
        right, reason = rule.combined(means), reasons.of(rule)
        if any(mean == 0 for mean in means):
            reason = reason.plus(reasons.ZERO_TERMS)
        if keeps_zeros and rule.children[0].goal.integrand != rule.goal.integrand:
            reason = reason.plus(reasons.CONSTANTS)
        yield Line(reason, self.mean(rule.goal), right)
        used = [
            child
            for child, mean in zip(rule.children, means)
            if not isinstance(child, Unevaluated) and _stands_in(mean, right)
        ]
        yield from self._children(rule, used)

    def _children(self, rule: Rule, children: list[Rule]) -> Iterator[Line]:
        """Of several means in one variable, only the first is worked out."""
        brief: list[tuple[Reason, Rule]] = []
        is_worked = False
        for child in filter(self._is_new_goal, children):
            if _is_leaf(child):
                brief.append((reasons.of(child), child))
            elif child.goal.is_single and is_worked:
                brief.append((reasons.MEANS, child))
            else:
                is_worked = True
                yield from self._lines(child)
                if not isinstance(rule, LessMeans):
                    yield Line(reasons.COLLECTING, self.mean(child.goal), child.value)
        for reason, own in groupby(sorted(brief, key=lambda row: row[0]), lambda row: row[0]):
            yield from self._group(reason, [(self.mean(c.goal), c.value) for _, c in own])

    def _is_new_goal(self, rule: Rule) -> bool:
        goal = rule.goal
        marks = sp.Function("goal")(goal.factors[0].order, int(goal.centred), goal.integrand)
        return self._is_new(marks)

    def _terms(self, rule: Terms) -> Iterator[Line]:
        reason = reasons.of(rule).plus(reasons.BY_PARTS if rule.goal.factors[0].order else "")
        roots = [child for child in rule.children if isinstance(child, TermRule)]
        before, mirrored = set(self._shown), dict(self._mirrored)
        shown = self._walk(roots, most=_MOST_STEIN_LINES)
        if is_repeated := shown is None:
            self._shown, self._mirrored = before, mirrored
            total, steins, shown = self._by_kernel(rule)
        else:
            assert shown is not None
            total = rule.combined([self._child_mean(child) for child in rule.children])
            steins = [(r, self.mean(r.goal), self._stein(r)) for r in shown if isinstance(r, Stein)]
        total = RealPart(total.args[0]) if isinstance(total, sp.re) else total
        reason = reason.plus(reasons.CONJUGATES if isinstance(total, RealPart) else "")
        if (count := len(total.atoms(Mean))) > _MOST_TERMS_LISTED:
            lead = f"Multiplied out, the product has {count} terms."
        else:
            lead = ""
            if total != self.mean(rule.goal):
                yield Line(reason, self.mean(rule.goal), total)
        if steins:
            reason = reasons.STEIN._replace(
                words=self._once(lead, reasons.STEIN.words) or "As above."
            )
            self._said.add(reasons.MOMENTS_OF_X)
            goals = [own.goal for own, _, _ in steins]
            is_cut = any(
                not c.weights for own, _, _ in steins for c in own.children if c.goal.given
            )
            laws = self._once(*_laws(goals))
            reason = reason.plus(reasons.REPEATED * is_repeated, laws, laws and reasons.CHANGED_LAW)
            reason = reason.plus(self._once(reasons.VANISHING * is_cut))
            yield from self._group(reason, [sides for _, *sides in steins])
        series = [c for c in rule.children if isinstance(c, TiltedMehler)]
        series = [own for own in series if self._is_new(own.goal.integrand)]
        if series:
            sides = [
                (self.mean(r.goal), r.combined([self.mean(r.children[0].goal)])) for r in series
            ]
            yield from self._group(reasons.of(series[0]), sides)
            shown += self._walk([own.goal.orthant for own in series]) or []
        yield from self._orthants([own for own in shown if isinstance(own, Orthant)])

    def _child_mean(self, rule: Rule) -> sp.Expr:
        return (
            sp.S.Zero
            if isinstance(rule, Stein) and rule.goal.given and not rule.weights
            else self.mean(rule.goal)
        )

    def _stein(self, rule: Stein) -> sp.Expr:
        return rule.combined(list(map(self._child_mean, rule.children)))

    def _walk(self, roots: Sequence[TermRule], most: float = float("inf")) -> list[TermRule] | None:
        """The rules that get a line, parents first. None if over `most` apply Stein's lemma."""
        shown, pending = list[TermRule](), list(roots)
        for rule in pending:
            if not self._child_mean(rule).is_Number and self._is_new(_integrand(rule.goal)):
                shown.append(rule)
                pending += rule.children if isinstance(rule, Stein) else ()
                most -= isinstance(rule, Stein)
            if most < 0:
                return None
        return shown

    def _by_kernel(self, rule: Terms) -> tuple[sp.Expr, list, list[TermRule]]:
        """The terms with one kernel go together, as a polynomial times it."""
        integrator, kernels = rule.solver.integrator, dict[Any, list]()
        total, steins, orthants = list[sp.Expr](), [], list[TermRule]()
        for weight, child in zip(rule.coefficients, rule.children):
            if isinstance(child, TermRule):
                kernels.setdefault(child.goal.kernel, []).append((weight, child))
            else:
                total.append(self.mean(child.goal))
        for kernel, rows in kernels.items():
            first, variables = rows[0][1], integrator.law.variables
            monomials = (
                sp.Mul(integrator.written(w), *map(pow, variables, c.goal.powers)) for w, c in rows
            )
            h = sp.factor(sp.Add(*monomials)) * kernel.as_expr(variables)
            total.append(self._mean(h))
            if len(rows) == 1 and isinstance(first, Orthant):
                orthants.append(first)
            elif self._is_new(h):
                weights = weighted(*zip(*rows))
                terms = (integrator.written(w) * self.mean(o.goal) for o, w in weights.items())
                scale, mean = self._mean(h).as_coeff_Mul()
                steins.append((first, mean, sp.Add(*(term / scale for term in terms))))
                orthants += weights if len(steins) <= _MOST_LIKE_LINES + 1 else ()
        whole = sp.Add(*total)
        return RealPart(whole) if whole.has(sp.I) else whole, steins, self._walk(orthants) or []

    def _orthants(self, rules: list[Orthant]) -> Iterator[Line]:
        def kind(rule: Orthant) -> int:
            return 2 if rule.goal.given else 1 if rule.goal.kernel.exponent else 0

        for key, group in groupby(sorted(rules, key=kind), kind):
            own = list(group)
            goals, values = [r.goal for r in own], [r.combined([]) for r in own]
            gates = [gate for goal in goals for gate in goal.kernel.gates]
            arcs = {len(g.kernel.gates) for g, value in zip(goals, values) if value.has(sp.asin)}
            reason = (reasons.PROBABILITIES, reasons.TILTS, reasons.DENSITIES)[key]
            laws = self._once(*_laws(goals))
            reason = reason.plus(laws, laws and self._once(reasons.MOMENTS_OF_X)).plus(
                reasons.GATES_LEFT * bool(key and gates),
                self._once(
                    reasons.SMOOTH_GATE * any(not gate.is_step for gate in gates),
                    reasons.SHEPPARD * (2 in arcs),
                    reasons.THREE_GATES * (3 in arcs),
                ),
            )
            yield from self._group(reason, [*zip(map(self.mean, goals), values)])


def _stands_in(mean: sp.Expr, expr: sp.Expr) -> bool:
    """A finite sum holds its means at each index, so then they count as used."""
    core = mean.as_independent(Notation, as_Add=False)[1]
    is_indexed = any(symbol.is_integer for symbol in core.free_symbols)
    return core != 1 and expr != 0 and (is_indexed or expr.has(core))


def _is_leaf(rule: Rule) -> bool:
    return (
        not rule.children
        or isinstance(rule, Pattern | Unevaluated)
        or (rule.value == 0 and rule.goal.centred)
    )


def _laws(goals: Sequence[TermGoal]) -> Iterator[str]:
    """How the factors in these goals change the law."""
    given = {gate.is_step for goal in goals for gate in goal.given}
    degrees = {sum(n) for goal in goals for n, _ in goal.kernel.exponent}
    yield reasons.CONDITIONED * (True in given)
    yield reasons.BLURRED * (False in given)
    yield reasons.SQUEEZED * (2 in degrees)
    yield reasons.SHIFTED * (1 in degrees)


def _integrand(goal: TermGoal) -> sp.Expr:
    variables = goal.law.variables

    def slope(gate: Gate) -> sp.Expr:
        u, width = gate.argument(variables), sp.sqrt(gate.noise)
        return sp.DiracDelta(unsigned(u)[1]) if gate.is_step else Bell(u / width) / width

    powers = map(pow, variables, goal.powers)
    return sp.Mul(*powers, goal.kernel.as_expr(variables), *map(slope, goal.given))


def _unsigned(h: sp.Expr) -> frozenset:
    """Equal for constant multiples."""
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(h) if factor.free_symbols)
    return frozenset((-b if b.is_Add and b.could_extract_minus_sign() else b, n) for b, n in powers)
