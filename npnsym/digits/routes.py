"""One quantity to a given number of digits, by its closed form or by the backend."""

from contextlib import suppress
from functools import cache
from math import ceil, log2, prod
from typing import Any, NamedTuple

import mpmath
from mpmath import libmp

from npnsym.analysis import balls
from npnsym.analysis.balls import Raw
from npnsym.analysis.problem import Problem
from npnsym.digits.formula import value_of
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.inputs.quantity import Quantity
from npnsym.precise.backend import compute
from npnsym.precise.outcome import Outcome
from npnsym.symbolic.closed_forms import closed_form
from npnsym.symbolic.parts import parts_of
from npnsym.symbolic.unevaluated.moment import is_closed_form

_MOST_QUICK_TERMS = 40  # pairs of terms, past which quadrature is quicker than the closed form


class Options(NamedTuple):
    dps: int
    method: str
    order: int | None

    @property
    def bits(self) -> int:
        return ceil(self.dps * log2(10)) + 3


def as_mpf(value: Raw) -> Any:
    """An ordinary mpmath number, with all of its digits whatever `mp.dps` is."""
    return mpmath.mp.make_mpf(value)


def radius(error: float) -> Raw:
    raw: Raw = libmp.fzero if error == balls.EXACT else libmp.from_man_exp(1, -int(-error // 1))
    return raw


def solve(quantity: Quantity, problem: Problem, options: Options) -> Outcome:
    outcome = _closed(quantity, problem, options) or _numerical(quantity, problem, options)
    if options.order is None and balls.good_bits(outcome.ball) < options.bits - 2:
        bound = libmp.to_str(radius(balls.reach(outcome.ball) + 1), 2)
        raise PrecisionError(
            f"{quantity} cancels to below {bound}, "
            "and cannot be told from 0. If it has a closed form, use method='closed'."
        )
    return outcome


def value(quantity: Quantity, problem: Problem, dps: int) -> Any:
    """As an mpf, by the quickest route."""
    return as_mpf(solve(quantity, problem, Options(dps, "auto", None)).ball[0])


def _closed(quantity: Quantity, problem: Problem, options: Options) -> Outcome | None:
    if options.method == "closed":
        formula = closed_form(quantity, problem)
        if not is_closed_form(formula):
            raise InputError(f"No closed form is known for {brief(formula)}. Use method='auto'.")
        return Outcome(value_of(formula, options.bits), "closed")
    if options.method == "auto":
        with suppress(InputError, PrecisionError):
            if _is_quick(problem) and is_closed_form(formula := closed_form(quantity, problem)):
                ball = value_of(formula, options.bits)
                return Outcome(ball, "closed") if balls.good_bits(ball) >= options.bits else None
    return None


def _is_quick(problem: Problem) -> bool:
    sides = (problem.f, problem.gaussian.mean_i), (problem.g, problem.gaussian.mean_j)
    parts = [parts_of(f.expr, mean == 0) for f, mean in sides]
    sizes = (sum(max(poly) + 1 for shape, poly in p.family.items() if shape.gate) for p in parts)
    return all(p.rest == 0 for p in parts) and prod(sizes) <= _MOST_QUICK_TERMS


def _numerical(quantity: Quantity, problem: Problem, options: Options) -> Outcome:
    @cache
    def is_zero() -> bool:
        with suppress(InputError):
            return options.order is None and closed_form(quantity, problem) == 0
        return False

    outcome = compute(quantity, problem, options.bits, *options[1:], is_zero=is_zero)
    proved = balls.may_be_zero(outcome.ball) and is_zero()
    return outcome._replace(ball=balls.ZERO) if proved else outcome
