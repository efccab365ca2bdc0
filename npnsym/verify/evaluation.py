"""One quantity, to a given number of digits."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import Any

import mpmath
from mpmath import libmp

from npnsym.arithmetic import balls
from npnsym.arithmetic.balls import Raw
from npnsym.arithmetic.context import exclusive
from npnsym.codegen.digits import to_float, value_of
from npnsym.display.printer import number
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.inputs.gaussian import STANDARD, Gaussian
from npnsym.inputs.problem import Problem
from npnsym.precise.backend import compute
from npnsym.precise.outcome import Outcome
from npnsym.symbolic.closed_forms import closed_form
from npnsym.symbolic.parts import parts_of
from npnsym.symbolic.unevaluated.moment import is_closed_form
from npnsym.verify.options import Options, read_options, read_problem, read_quantity

_MOST_QUICK_TERMS = 40  # pairs of terms, past which quadrature is quicker than the closed form


@dataclass(frozen=True)
class Estimate:
    """A `value`, a bound on its absolute `error`, and the `method` and `order` that gave it."""

    value: Any
    error: Any
    method: str
    order: int | None
    dps: int = field(default=15, compare=False)

    def _texts(self) -> tuple[str, str]:
        return libmp.to_str(self.value._mpf_, self.dps), libmp.to_str(self.error._mpf_, 2)

    def __float__(self) -> float:
        return to_float(self.value._mpf_, "Use .value.")

    def __repr__(self) -> str:
        value, error = self._texts()
        return f"Estimate({value}, error={error}, method={self.method!r}, order={self.order})"

    def _repr_latex_(self) -> str:
        return "${} \\pm {}$".format(*map(number, self._texts()))


def as_mpf(value: Raw) -> Any:
    """An ordinary mpmath number, with all of its digits whatever `mp.dps` is."""
    return mpmath.mp.make_mpf(value)


def radius(error: float) -> Raw:
    raw: Raw = libmp.fzero if error == balls.EXACT else libmp.from_man_exp(1, -int(-error // 1))
    return raw


def restricted(problem: Problem, quantity: str) -> Problem:
    """The problem without what the quantity does not depend on."""
    if quantity in ("tau", "product_moment"):
        return problem
    normal = STANDARD if quantity in ("kappa", "lam") else problem.gaussian.first
    g = problem.g if quantity == "lam" else problem.f
    return Problem(problem.f, g, Gaussian.twice(normal), problem.callers)


@exclusive
def evaluate(
    f: Any,
    g: Any = None,
    *,
    quantity: str = "tau",
    cov: Any = None,
    mean: Any = None,
    dps: int = 30,
    method: str = "auto",
    order: int | None = None,
) -> Estimate:
    """A quantity to `dps` correct significant digits, or a `PrecisionError`.

    Parameters
    ----------
    quantity : "tau", "product_moment", "kappa", "lam", "expectation" or "variance"
    cov, mean : numbers
        Needed for all but kappa and lam.
    method : "auto", "closed", "moments", "taylor", "hermite" or "quadrature"
    order : int, optional
        Cut a series there. The error then covers its tail.

    Examples
    --------
    >>> print(evaluate("tanh(x)", cov=[[1, 0.5], [0.5, 1]]).value)
    0.186324413203448
    >>> evaluate("x^3", cov=[[1, 0.5], [0.5, 1]], method="taylor", order=1, dps=5)
    Estimate(4.5, error=2.0, method='taylor', order=1)
    """
    quantity, options = read_quantity(quantity), read_options(dps, method, order)
    problem = restricted(read_problem(f, g, cov, mean, quantity), quantity)
    require_numbers(problem)
    return estimate(quantity, problem, options)


def require_numbers(problem: Problem) -> None:
    if problem.free_symbols:
        names = brief(", ".join(sorted(symbol.name for symbol in problem.free_symbols)))
        raise InputError(
            f"Digits need a number for {names}. Give a numeric cov, and substitute "
            "any parameters of f."
        )


def estimate(quantity: str, problem: Problem, options: Options) -> Estimate:
    outcome = _closed(quantity, problem, options) or _numerical(quantity, problem, options)
    value, error = outcome.ball
    if options.order is None and balls.good_bits(outcome.ball) < options.bits - 2:
        bound = libmp.to_str(radius(balls.reach(outcome.ball) + 1), 2)
        raise PrecisionError(
            f"{quantity} cancels to below {bound}, "
            "and cannot be told from 0. If it has a closed form, use method='closed'."
        )
    return Estimate(
        as_mpf(value), as_mpf(radius(error)), outcome.method, outcome.order, options.dps
    )


def _closed(quantity: str, problem: Problem, options: Options) -> Outcome | None:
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


def _numerical(quantity: str, problem: Problem, options: Options) -> Outcome:
    @cache
    def is_zero() -> bool:
        with suppress(InputError):
            return options.order is None and closed_form(quantity, problem) == 0
        return False

    outcome = compute(quantity, problem, options.bits, *options[1:], is_zero=is_zero)
    proved = balls.may_be_zero(outcome.ball) and is_zero()
    return outcome._replace(ball=balls.ZERO) if proved else outcome
