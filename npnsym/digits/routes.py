"""One quantity to a given number of digits, by its closed form or by the backend."""

from contextlib import suppress
from functools import cache
from math import ceil, log2, prod
from typing import NamedTuple

from flint import arb

from npnsym.analysis.precision import ZERO, good_bits, to_text
from npnsym.analysis.problem import Problem
from npnsym.digits.formula import value_of
from npnsym.errors import DivergenceError, InputError, PrecisionError, brief
from npnsym.inputs.quantity import Quantity
from npnsym.precise.backend import compute
from npnsym.precise.outcome import Method, Outcome
from npnsym.symbolic.moments import closed_form
from npnsym.symbolic.parts import Kind, has_quick_formula, only
from npnsym.symbolic.unevaluated.moment import is_closed_form

_MOST_QUICK_TERMS = 12  # pairs of terms, past which quadrature is quicker than the closed form


class Options(NamedTuple):
    dps: int
    method: Method = Method.AUTO
    order: int | None = None

    @property
    def bits(self) -> int:
        return ceil(self.dps * log2(10)) + 3


def solve(quantity: Quantity, problem: Problem, options: Options) -> Outcome:
    outcome = _closed(quantity, problem, options) or _numerical(quantity, problem, options)
    if options.order is None and good_bits(outcome.ball) < options.bits - 2:
        if not outcome.ball.is_finite():
            raise PrecisionError(f"{quantity} has no bound that can be proved. Simplify f.")
        raise PrecisionError(
            f"{quantity} cancels to below {to_text(outcome.ball.abs_upper(), 2)}, "
            "and cannot be told from 0. If it has a closed form, use method='closed'."
        )
    return outcome


def value(quantity: Quantity, problem: Problem, dps: int) -> arb:
    """By the quickest route."""
    return solve(quantity, problem, Options(dps)).ball


def by_closed_form(quantity: Quantity, problem: Problem, bits: int) -> Outcome:
    formula = closed_form(quantity, problem)
    if not is_closed_form(formula):
        raise InputError(f"No closed form is known for {brief(formula)}. Use method='auto'.")
    return Outcome(value_of(formula, bits), Method.CLOSED)


def _closed(quantity: Quantity, problem: Problem, options: Options) -> Outcome | None:
    if options.method is Method.CLOSED:
        return by_closed_form(quantity, problem, options.bits)
    with suppress(InputError, PrecisionError):
        if options.method is Method.AUTO and _pairs_of_terms(problem) <= _MOST_QUICK_TERMS:
            outcome = by_closed_form(quantity, problem, options.bits)
            return outcome if good_bits(outcome.ball) >= options.bits else None
    return None


def _pairs_of_terms(problem: Problem) -> float:
    """Of those with a gate. It is infinite where no closed form is quick."""
    sides = (problem.f, problem.gaussian.mean_i), (problem.g, problem.gaussian.mean_j)
    if not all(has_quick_formula(f.expr, mean == 0) for f, mean in sides):
        return float("inf")
    forms = (only(Kind.FAMILY, f.expr) or {} for f, _ in sides)
    return prod(sum(max(p)[0] + 1 for kernel, p in form.items() if kernel.gates) for form in forms)


def _numerical(quantity: Quantity, problem: Problem, options: Options) -> Outcome:
    @cache
    def is_zero() -> bool:
        with suppress(InputError):
            return options.order is None and closed_form(quantity, problem) == 0
        return False

    try:
        outcome = compute(quantity, problem, options.bits, *options[1:], is_zero=is_zero)
    except (PrecisionError, DivergenceError):
        # A long closed form is better than none, and may hold where a variance is infinite.
        with suppress(InputError):
            if options.method is Method.AUTO:
                return by_closed_form(quantity, problem, options.bits)
        raise
    return outcome._replace(ball=ZERO) if outcome.ball.contains(0) and is_zero() else outcome
