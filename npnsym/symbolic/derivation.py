"""The worked derivation, for a notebook or a paper."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import sympy as sp

from npnsym.analysis.problem import Problem, read_pair
from npnsym.analysis.transform import Transform
from npnsym.display import layout
from npnsym.display.printer import Notation
from npnsym.errors import DivergenceError, brief
from npnsym.inputs.laws import STANDARD
from npnsym.inputs.quantity import Quantity
from npnsym.locking import exclusive
from npnsym.symbolic import steps
from npnsym.symbolic.closed_forms import closed_form, smoothed
from npnsym.symbolic.moments import checked_parts
from npnsym.symbolic.unevaluated.moment import is_closed_form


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


class Derivation:
    """What `derive` returns. Each field is worked out when first asked for."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        gaussian = problem.gaussian
        self._sides = (problem.f, gaussian.first), (problem.g, gaussian.second)
        self._parts = [checked_parts(f, 2, normal) for f, normal in self._sides]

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
    def conditions(self) -> tuple[sp.Basic, ...]:
        """What the symbols must satisfy for tau to exist."""
        found = (
            c
            for parts, (_, normal) in zip(self._parts, self._sides)
            for c in parts.conditions(2, normal)
        )
        return tuple(map(self._problem.restore, dict.fromkeys(found)))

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
        return sp.Eq(*map(self._problem.restore, sides()), evaluate=False)

    def _outline(self) -> Iterator[tuple[str, Any]]:
        problem = self._problem
        named = {"f": 0} if problem.f == problem.g else {"f": 0, "g": 1}
        for name, index in named.items():
            left, parts = Notation(f"{name}(x)", f"{name}(x)"), self._parts[index]
            written = steps.written_out(parts)
            if written != parts.expr:
                yield "The transform", partial(tuple, (left, parts.expr))
            yield "Normal form", partial(tuple, (left, written))
        yield from steps.rules(problem, *self._parts)
        for name, index in named.items():
            f, parts = self._sides[index][0], self._parts[index]
            yield "Smoothed derivatives", partial(_smoothed_derivatives, f, parts.rest == 0, name)
        yield "Covariance", lambda: (steps.TAU, closed_form(Quantity.TAU, problem))
        # Both constants are taken at unit variance, where they may not exist.
        with suppress(DivergenceError):
            checked_parts(problem.f, 2, STANDARD)
            yield (
                "Variance at unit variance",
                lambda: (Notation(r"\kappa", "kappa"), closed_form(Quantity.KAPPA, problem)),
            )
        with suppress(DivergenceError):
            checked_parts(problem.f, 1, STANDARD)
            checked_parts(problem.g, 1, STANDARD)
            yield (
                "Slope at weak correlation",
                lambda: (Notation(r"\lambda", "lambda"), closed_form(Quantity.LAM, problem)),
            )

    @exclusive
    def latex(self, standalone: bool = False) -> str:
        """An `align` block (it needs amsmath and amssymb), or a whole document."""
        block = layout.aligned((step.title, step.equation) for step in self.steps)
        return layout.document(block) if standalone else block

    def _repr_latex_(self) -> str:
        return self.latex()

    def __repr__(self) -> str:
        return f"Derivation(tau = {brief(self.tau, 200)})"

    def __str__(self) -> str:
        return "\n".join(map(repr, self.steps))


def _smoothed_derivatives(f: Transform, solved: bool, name: str) -> tuple[sp.Expr, sp.Expr]:
    """F_k; or F_1, where each has a closed form but their pattern is unknown."""
    letter = "n" if any(symbol.name == "k" for symbol in f.parameters) else "k"
    value = smoothed(f, sp.Symbol(letter, integer=True, nonnegative=True))
    if solved and not is_closed_form(value):
        letter, value = "1", smoothed(f, sp.S.One)
    mark = "" if name == "f" else "g"
    return Notation(f"F{mark and '^g'}_{letter}(x)", f"F{mark}_{letter}(x)"), value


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
