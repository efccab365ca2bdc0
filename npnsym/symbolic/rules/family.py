"""Moments in the gated family: the means of the terms of the normal form, summed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import product
from math import prod
from operator import add

import sympy as sp

from npnsym.inputs.laws import MultiNormal
from npnsym.symbolic.algebra.ratios import Field, Ratio
from npnsym.symbolic.algebra.sums import Sum
from npnsym.symbolic.algebra.tidy import tidy
from npnsym.symbolic.algebra.writing import Writer, size
from npnsym.symbolic.convergence import convergence
from npnsym.symbolic.gates import Outside
from npnsym.symbolic.goals import Factor, Goal, Rule
from npnsym.symbolic.normal_form import (
    MOST_GATES,
    PLAIN,
    Form,
    Kernel,
    Powers,
    exponent_sum,
    most_gates,
    normal_form,
    oriented,
    split_complex,
    terms,
)
from npnsym.symbolic.parts import Kind, only
from npnsym.symbolic.rules.smoothing import TiltedMehler
from npnsym.symbolic.rules.stein import Integrator, TermRule, weighted

Weights = dict[Powers, Ratio]

_STAND_INS = (sp.Dummy("s", positive=True), sp.Dummy("t", positive=True), sp.Dummy("c", real=True))
_FEW_TERMS = 8
_TERM_WORK = 300
_MOST_EXPANDED_DEGREE = 4  # of an ungated pair; past it, products of sums are far shorter
_MOST_PRODUCTS = 5000  # of kernels. A longer formula is of less use than the moment unevaluated.


@dataclass(frozen=True, eq=False)
class Terms(Rule):
    """The real part of a weighted sum of the terms' means."""

    coefficients: tuple[Ratio, ...]
    total: Sum
    solver: "_Solver"
    needs: Sequence[sp.Basic] = ()

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        weights = map(self.solver.integrator.written, self.coefficients)
        total = sp.Add(*map(sp.Mul, weights, values))
        return sp.re(total, evaluate=False) if total.has(sp.I) else total

    @cached_property
    def conditions(self) -> tuple[sp.Basic, ...]:
        return tuple(self.needs)

    @cached_property
    def value(self) -> sp.Expr:
        return self.solver.written(self.total)


@dataclass(frozen=True, eq=False)
class LessMeans(Rule):
    """The covariance is the product's mean, less the product of the means."""

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        joint, first, second = values
        return joint - first * second

    @cached_property
    def value(self) -> sp.Expr:
        """The product of the means is multiplied out only where its terms merge with the rest."""
        own = [child for child in self.children if isinstance(child, Terms)]
        if len(own) == 3 and own[0].solver is own[1].solver is own[2].solver:
            joint, first, second = (child.total for child in own)
            if len(first) * len(second) <= 4 * len(joint) + 4:
                merged = joint.less_product(first, second)
                if len(merged) <= len(joint) + len(first) + len(second):
                    return own[0].solver.written(merged)
        value = self.combined([child.value for child in self.children])
        return sp.expand(value) if value.has(sp.log) and not own else value


def gated_family(goal: Goal) -> Rule | None:
    """None outside the family, or where a gate may save a moment that the tilt finds infinite."""
    if (found := _forms(goal)) is None:
        return None
    joint, means = found
    if sum(map(most_gates, joint)) > MOST_GATES or prod(map(len, joint)) > _MOST_PRODUCTS:
        return None
    alone = [goal.only(k) for k in range(len(means))]
    needs = [
        convergence(own, forms, goal.law) for own, forms in zip([goal, *alone], [joint, *means])
    ]
    if None in needs:
        return None
    solver = _solver(goal._replace(factors=tuple(Factor(*f[:2]) for f in goal.factors)))
    solver.field.work = 0
    shifted = goal._replace(centred=False)
    if means and len(joint) > 1:
        shifted = shifted.of(*(f.expr - _constant(f, goal.law) for f in goal.factors))
    goals = [shifted, *map(shifted.only, range(len(means)))]
    try:
        rules = [
            solver.mean(own, forms, conditions or ())
            for own, forms, conditions in zip(goals, [joint, *means], needs)
        ]
    except Outside:
        return None
    return LessMeans(goal, tuple(rules)) if means else rules[0]


def existence(goal: Goal) -> Sequence[sp.Basic] | None:
    """The conditions that `gated_family` would give a mean."""
    found = _forms(goal._replace(centred=False))
    return found and convergence(goal, found[0], goal.law)


@lru_cache(maxsize=256)
def _forms(goal: Goal) -> tuple[list[Form], list[list[Form]]] | None:
    """The forms whose product is the integrand, no two in one variable; and those of the means."""
    own = [_form(factor, goal.law) for factor in goal.factors]
    forms = [form for form in own if form is not None]
    if len(forms) < len(own):
        return None
    if len(set(goal.places)) == len(forms):
        forms = list(map(_without_constant, forms)) if goal.centred else forms
        return forms, [[form] for form in forms if goal.centred]
    whole = _form(Factor(sp.Mul(*(f.expr for f in goal.factors)), goal.places[0]), goal.law)
    return None if whole is None else ([whole], [[form] for form in forms])


def _form(factor: Factor, law: MultiNormal) -> Form | None:
    if factor.place is None:
        form = normal_form(factor.expr, law.variables)
        return form and oriented(form)
    if (form := only(Kind.FAMILY, factor.expr)) is None:
        form = (form := normal_form(factor.expr)) and oriented(form)
    if form is None or len(law.variables) == 1:
        return form

    def placed(single: tuple, blank: object) -> tuple:
        return tuple(single[0] if k == factor.place else blank for k in range(len(law.variables)))

    return {
        Kernel(
            tuple((placed(n, 0), c) for n, c in kernel.exponent),
            tuple(gate._replace(slopes=placed(gate.slopes, sp.S.Zero)) for gate in kernel.gates),
        ): {placed(n, 0): weight for n, weight in poly.items()}
        for kernel, poly in form.items()
    }


def _constant(factor: Factor, law: MultiNormal) -> sp.Expr:
    plain = (_form(factor, law) or {}).get(PLAIN, {})
    return plain.get((0,) * len(law.variables), sp.S.Zero)


def _without_constant(form: Form) -> Form:
    plain = {n: weight for n, weight in form.get(PLAIN, {}).items() if any(n)}
    return {kernel: poly for kernel, poly in {**form, PLAIN: plain}.items() if poly}


@lru_cache(maxsize=32)
def _solver(goal: Goal) -> "_Solver":
    """The derivatives of one function share their work."""
    joint, means = _forms(goal) or ([], [])
    return _Solver([*joint, *(form for (form,) in means)], goal.law)


class _Solver:
    """One derivation's field.

    A pair's covariance is symbolic in it, so that nothing divides by 0 at a correlation of 1.
    """

    def __init__(self, forms: list[Form], law: MultiNormal) -> None:
        parts = [*law.mean]
        for kernel, _, weight in (term for form in forms for term in terms(form)):
            parts += [weight, *(c for _, c in kernel.exponent)]
            parts += [part for gate in kernel.gates for part in (*gate.slopes, *gate[1:])]
        self._inside, entries = _with_stand_ins(law, set().union(*(p.free_symbols for p in parts)))
        diagonal = [row[k] for k, row in enumerate(self._inside.cov)]
        self.field = Field([*diagonal, *self._inside.covariances, *parts])
        self._writer = Writer(self.field, self._inside.cov)
        self.integrator = Integrator(law, self._inside, self._writer, entries)
        self._hermite_rows: dict[Kernel, list[Weights]] = {}

    def written(self, total: Sum) -> sp.Expr:
        result = tidy(total, self._writer, self._inside.covariances, self._inside.mean)
        result = result.xreplace(self.integrator.entries)
        # Numbers merge once they are multiplied out.
        short = len(total) <= _FEW_TERMS and result.is_number
        return min(sp.expand_mul(result), result, key=size) if short else result

    def mean(self, goal: Goal, forms: list[Form], needs: Sequence[sp.Basic]) -> Terms:
        self.field.spend(_TERM_WORK * prod(map(len, forms)))
        total, children, coefficients = Sum(self.field), list[Rule](), list[Ratio]()
        columns = [list(self._weighted(form, first=not k)) for k, form in enumerate(forms)]
        for row in product(*columns):
            kernels, polys = zip(*row)
            exponent = reduce(exponent_sum, (kernel.exponent for kernel in kernels))
            kernel = Kernel(exponent, sum((kernel.gates for kernel in kernels), ()))
            degree = sum(max(map(sum, poly)) for poly in polys)
            is_plain = not kernel.gates and not any(own.coefficient(2).has(sp.I) for own in kernels)
            if (
                len(row) == len(self._inside.mean) == 2
                and degree > _MOST_EXPANDED_DEGREE
                and is_plain
            ):
                rule = TiltedMehler.of(self.integrator, kernel, polys)
                rule.add_to(total)
                children, coefficients = [*children, rule], [*coefficients, self.field.one]
                continue
            poly = self._differentiated(kernel, reduce(_product, polys), int(goal.factors[0].order))
            rules: list[TermRule] = [self.integrator.moment(n, kernel) for n in sorted(poly)]
            weights = [poly[n] for n in sorted(poly)]
            for orthant, weight in weighted(weights, rules).items():
                orthant.add_to(total, weight, self._own_angles(kernels))
            children += rules
            coefficients += weights
        return Terms(goal, tuple(children), tuple(coefficients), total, self, needs)

    def _weighted(self, form: Form, first: bool) -> Iterator[tuple[Kernel, Weights]]:
        """The result is real, so a term of the first form stands for its conjugate too."""
        for kernel, poly in form.items():
            frequency = kernel.frequency if first else sp.S.Zero
            if not frequency.could_extract_minus_sign():
                scale = 1 if frequency == 0 else 2
                yield kernel, {n: self.field(weight) * scale for n, weight in poly.items()}

    def _differentiated(self, kernel: Kernel, poly: Weights, order: int) -> Weights:
        """By Stein's rule, E f^(k)(X) is the mean of f times a Hermite polynomial."""
        if not order:
            return poly
        rows, zero = self._hermite_rows.setdefault(kernel, [{}, poly]), self.field.zero
        mean, var = self.field(self._inside.mean[0]), self.field(self._inside.cov[0][0])
        precision = var.inverse()
        for k in range(len(rows) - 2, order):
            below, row = rows[-2:]
            weights = {
                (n,): row.get((n - 1,), zero)
                - row.get((n,), zero) * mean
                - below.get((n,), zero) * k
                for n in range(max(row)[0] + 2)
            }
            rows.append({n: weight * precision for n, weight in weights.items() if weight})
        return rows[order + 1]

    def _own_angles(self, kernels: Sequence[Kernel]) -> list[sp.Expr]:
        """Plain waves keep a phase each, as their means do."""
        coefficients = [(n, c) for kernel in kernels for n, c in kernel.exponent if any(n)]
        if any(kernel.gates for kernel in kernels) or not all(
            sum(n) == 1 and split_complex(c)[0] == 0 for n, c in coefficients
        ):
            return []
        phases = (self.integrator.tilt(kernel).phase for kernel in kernels)
        return [self._writer.ratio(phase) for phase in phases]


def _product(first: Weights, second: Weights) -> Weights:
    """Of polynomials in different variables."""
    return {tuple(map(add, m, n)): u * v for m, u in first.items() for n, v in second.items()}


def _with_stand_ins(law: MultiNormal, taken: set[sp.Symbol]) -> tuple[MultiNormal, dict]:
    """A law of one or two variables in bare symbols, and what each new symbol stands for."""
    if len(law.variables) > 2:
        return law, {}
    given = [law.cov[0][0], *([law.cov[1][1], law.cov[0][1]] if law.covariances else [])]
    symbols, entries = [], dict[sp.Symbol, sp.Expr]()
    for entry, stand_in in zip(given, _STAND_INS):
        fits = (
            entry.is_Symbol
            and entry not in taken
            and (entry.is_positive or not stand_in.is_positive)
        )
        taken.add(entry)
        symbols.append(entry if fits else stand_in)
        entries |= {} if fits else {stand_in: entry}
    s, t, c = (*symbols, None, None)[:3]
    return law._replace(cov=((s, c), (c, t)) if law.covariances else ((s,),)), entries
