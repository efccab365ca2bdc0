"""The means that stand in a step, such as E[X_j delta(X_i) H(X_j)]."""

from collections.abc import Iterator
from typing import Any

import sympy as sp

from npnsym.display.printer import is_negative, latex, ordered_terms
from npnsym.inputs.forms import read_expression
from npnsym.inputs.laws import MultiNormal, Normal
from npnsym.special.normal import density
from npnsym.symbolic import vector
from npnsym.symbolic.algebra.complex import turn
from npnsym.symbolic.normal_form import split_complex
from npnsym.symbolic.unevaluated.expectation import Expectation
from npnsym.symbolic.unevaluated.joint import JointExpectation
from npnsym.symbolic.unevaluated.moment import Body
from npnsym.symbols import x
from npnsym.writing.notation import HOLE, Named, Notation, unfolded


class Mean(Notation):
    """At an unevaluated moment, whose law the text has given. `evalf` derives it."""

    is_call = True

    @classmethod
    def of(cls, h: sp.Expr, law: MultiNormal) -> sp.Expr:
        """With constant factors in front."""
        scale, h = h.as_independent(*law.variables, as_Add=False)
        return scale * (h if h == 1 else cls(JointExpectation.of(h, law)))

    @property
    def h(self) -> sp.Expr:
        return self.args[0].h

    def meaning(self) -> sp.Expr:
        return sp.Add(*(w * vector.expectation(law, h) for w, h, law in self.ordinary_parts()))

    def ordinary_parts(self) -> Iterator[tuple[sp.Expr, sp.Expr, MultiNormal]]:
        """Weights, real functions with no delta, and their laws, which add up to this mean."""
        moment = self.args[0]
        exact = {
            number: read_expression(number, {}, "A number") for number in moment.atoms(sp.Float)
        }
        moment = moment.xreplace(exact)
        weight, h, law = sp.S.One, unfolded(moment.h), moment.law
        while deltas := [f for f in sp.Mul.make_args(h) if isinstance(f, sp.DiracDelta)]:
            height, law, fixed = _given(deltas[0].args[0], law)
            weight, h = weight * height, (h / deltas[0]).xreplace(fixed)
        if not h.has_free(*law.variables):
            yield weight * h, sp.S.One, moment.law
        elif not h.has(sp.I):
            yield weight, h.replace(sp.exp, _separated), law
        else:
            spread = sp.expand_mul(h.replace(sp.exp, _separated), deep=False)
            for unit, part in zip((1, sp.I), split_complex(spread)):
                yield from (
                    (unit * weight, term, law) for term in sp.Add.make_args(part) if term != 0
                )

    def _events(self) -> list[str]:
        steps = sp.Mul.make_args(self.h)
        if not all(isinstance(step, sp.Heaviside) for step in steps):
            return []
        return sorted(_event(step.args[0], self.args[0].law) for step in steps)

    def _latex(self, printer: Any) -> str:
        if events := self._events():
            return rf"\mathbb{{P}}\left({', '.join(events)}\right)"
        return rf"\mathbb{{E}}\left[{printer._print(self.h)}\right]"

    def _operator(self, _: Any) -> tuple[str, list[sp.Expr]]:
        return r"\mathbb{E}", [self.h]


def _event(u: sp.Expr, law: MultiNormal) -> str:
    offset, form = u.as_independent(*law.variables, as_Add=True)
    if is_negative(ordered_terms(form)[0]):
        return f"{latex(-form)} < {latex(offset)}"
    return f"{latex(form)} > {latex(-offset)}"


def _given(u: sp.Expr, law: MultiNormal) -> tuple[sp.Expr, MultiNormal, dict]:
    """The density of a linear form at 0; the law there; and one variable in terms of the others."""
    variables, cov, mean = law.variables, sp.Matrix(law.cov), sp.Matrix(law.mean)
    slopes = sp.Matrix([u.diff(v) for v in variables])
    gains, centre = cov * slopes, u.xreplace(dict(zip(variables, law.mean)))
    var = gains.dot(slopes)
    rows = tuple(map(tuple, (cov - gains * gains.T / var).tolist()))
    whole = MultiNormal(variables, rows, tuple(mean - gains * centre / var))
    k = next(k for k, slope in enumerate(slopes) if slope != 0)
    others = [place for place in range(len(variables)) if place != k]
    fixed = {variables[k]: sp.expand_mul(variables[k] - u / slopes[k])}
    return density(centre, var), whole.marginal(others), fixed


def _separated(exponent: sp.Expr) -> sp.Expr:
    """An exponential as real factors, each in as few variables as can be."""
    real, imaginary = split_complex(sp.expand(exponent))
    cosine, sine = turn(*_by_variables(imaginary))
    return sp.Mul(*map(sp.exp, _by_variables(real))) * (cosine + sp.expand_mul(sp.I * sine))


def _by_variables(total: sp.Expr) -> list[sp.Expr]:
    groups: dict[frozenset, sp.Expr] = {}
    for term in sp.Add.make_args(total):
        key = frozenset(term.atoms(sp.Dummy))
        groups[key] = groups.get(key, 0) + term
    return list(groups.values())


class Cov(Notation):
    """At the means of a product and of its two factors."""

    is_call = True

    @classmethod
    def of(cls, first: sp.Expr, second: sp.Expr, law: MultiNormal) -> "Cov":
        return cls(*(Mean(JointExpectation.of(h, law)) for h in (first * second, first, second)))

    def meaning(self) -> sp.Expr:
        return self.args[0] - self.args[1] * self.args[2]

    def _operator(self, _: Any) -> tuple[str, list[sp.Expr]]:
        factors = [self.args[1].h] + [self.args[2].h] * (self.args[1] != self.args[2])
        return rf"\operatorname{{{'Cov' if factors[1:] else 'Var'}}}", factors

    def _latex(self, printer: Any) -> str:
        name, factors = self._operator(printer)
        return rf"{name}\left[{', '.join(map(printer._print, factors))}\right]"


def primed(letter: str, k: sp.Expr) -> str:
    """The k-th derivative's name."""
    return letter + "'" * int(k) if k in (0, 1, 2) else f"{letter}^{{({latex(k, slashed=True)})}}"


def applied(letter: str, f: sp.Expr, point: sp.Expr) -> Named:
    return Named(rf"{letter}\left({HOLE}\right)", f.xreplace({x: point}), point)


def mean_derivative(label: str, f: sp.Expr, k: sp.Expr, normal: Normal) -> Named:
    """E f^(k)(X), under that LaTeX."""
    return Named(label, Expectation(Body.of(f), k, *normal))
