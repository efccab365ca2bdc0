"""A formula, ours or the caller's, against numbers that were found without it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import sympy as sp

from npnsym import symbols
from npnsym.analysis import balls
from npnsym.analysis.balls import Ball
from npnsym.analysis.problem import Problem
from npnsym.digits.formula import value_at
from npnsym.digits.routes import Options
from npnsym.errors import DivergenceError, InputError, PrecisionError, brief
from npnsym.inputs.forms import read_expression
from npnsym.inputs.quantity import Quantity
from npnsym.locking import exclusive
from npnsym.precise.backend import compute
from npnsym.precise.outcome import Outcome
from npnsym.special.names import SPECIAL
from npnsym.symbolic.closed_forms import closed_form
from npnsym.symbolic.unevaluated.moment import is_closed_form
from npnsym.verify.options import read_options, read_problem, read_quantity
from npnsym.verify.points import Point, points
from npnsym.verify.report import Check, Trial

_ENTRIES = (symbols.sigma_ii, symbols.sigma_jj, symbols.sigma_ij, symbols.mu_i, symbols.mu_j)
_TINY_BITS = -400  # a chosen point with a smaller value would be slow, and prove no more
_HOPELESS_BITS = -5000
_GUARD_BITS = 12


@exclusive
def check(
    f: Any,
    g: Any = None,
    *,
    quantity: str | None = None,
    formula: Any = None,
    cov: Any = None,
    mean: Any = None,
    dps: int = 50,
    method: str = "auto",
    order: int | None = None,
) -> Check:
    """Set a formula beside the series, digit by digit.

    By default the formulas are ours, for tau, kappa and lambda. With `formula` it is the caller's,
    and `rho` in it is the correlation. Symbols in `cov`, `mean` and f are tried at five points.
    The other arguments are those of `evaluate`.

    >>> check("sinh(x)", dps=100)
    Check(passed, digits=100)
    >>> check("sign(x)", formula="2/pi * asin(rho)").ok
    True
    >>> check("sign(x)", formula="2/pi * asin(sigma_ij)").status
    'failed'
    """
    options = read_options(dps, method, order)
    asked = read_quantity(quantity) if quantity is not None else None if formula is None else "tau"
    if options.method == "closed" and formula is None:
        raise InputError("method='closed' would check a formula against itself. Choose another.")
    if mean is None and formula is not None and _mentions_means(formula):
        mean = list(_ENTRIES[3:])
    problem = read_problem(f, g, cov, mean, asked)
    trials: list[Trial] = []
    for name in [asked] if asked else ["tau", "kappa", "lam"]:
        part = problem.restricted(Quantity(name))
        try:
            expr = (
                closed_form(Quantity(name), part)
                if formula is None
                else _read_formula(formula, part)
            )
            for trial in _trials(name, part, expr, options, ours=formula is None):
                trials.append(trial)
                if trial.status == "failed":
                    return Check(trials, options.dps)
        except DivergenceError:
            # tau may exist at the given variances where kappa and lambda, at 1, do not.
            if not trials or asked:
                raise
    return Check(trials, options.dps)


def _mentions_means(formula: Any) -> bool:
    names = {symbol.name for symbol in read_expression(formula, SPECIAL, "formula").free_symbols}
    return bool(names & {"mu_i", "mu_j"})


def _read_formula(formula: Any, problem: Problem) -> sp.Expr:
    """The caller's formula, in the problem's own symbols. Names are what match."""
    meanings = {symbol.name: entry for symbol, entry in zip(_ENTRIES, problem.gaussian)}
    meanings["rho"] = problem.gaussian.rho
    own = {symbol.name: symbol for symbol in problem.free_symbols}
    meanings |= own
    expr = read_expression(formula, SPECIAL | own, "formula")
    if unknown := sorted({symbol.name for symbol in expr.free_symbols} - set(meanings)):
        raise InputError(
            f"The formula holds {brief(', '.join(unknown))}, which is not in f, g, cov or mean. "
            f"It may use {brief(', '.join(meanings), 200)}."
        )
    return expr.xreplace({symbol: meanings[symbol.name] for symbol in expr.free_symbols})


def _trials(
    name: str, problem: Problem, expr: sp.Expr, options: Options, ours: bool
) -> Iterator[Trial]:
    power, closed = 1 if name in ("expectation", "lam") else 2, is_closed_form(expr)

    def is_fit(there: Problem, point: Point) -> bool:
        there.f.require_moment(power, there.gaussian.first)
        there.g.require_moment(power, there.gaussian.second)
        try:
            rough = value_at(expr, tuple(point), tuple(point.values()), 8) if closed else balls.ZERO
        except (balls.Undefined, PrecisionError):
            return True
        return balls.may_be_zero(rough) or balls.size(rough[0]) > _TINY_BITS

    for point, there in points(problem, is_fit):
        where = _described(name, problem, there, point)
        try:
            expected = value_at(
                expr, tuple(point), tuple(point.values()), options.bits + _GUARD_BITS
            )
            # Digits are not sought where there are none, or none within reach.
            surely_zero = ours if expected == balls.ZERO else balls.reach(expected) < _HOPELESS_BITS
            outcome = _second_opinion(name, there, options, closed, surely_zero)
        except balls.Undefined:
            yield Trial(name, where, "failed", note="the formula has no real value")
        except PrecisionError as error:
            yield Trial(name, where, "inconclusive", note=str(error))
        else:
            status = _status(expected, outcome.ball, options)
            yield Trial(
                name,
                where,
                status,
                balls.ZERO[0] if balls.may_be_zero(expected) else expected[0],
                outcome,
            )


def _described(name: str, problem: Problem, there: Problem, point: Point) -> Point:
    """The point in the caller's symbols and in ours."""
    shown = (0, 1, 2, 3, 4) if name in ("tau", "product_moment") else (0, 3)
    entries = {_ENTRIES[k]: there.gaussian[k] for k in shown if k < 3 or problem.gaussian[k] != 0}
    return entries | {problem.restore(symbol): value for symbol, value in point.items()}


def _second_opinion(
    name: str, problem: Problem, options: Options, closed: bool, surely_zero: bool
) -> Outcome:
    """An unevaluated moment in the formula is found by quadrature, so this side must not be."""
    if options.method == "closed":
        formula = closed_form(Quantity(name), problem)
        if not is_closed_form(formula):
            raise InputError(f"No closed form is known for {brief(formula)}. Use method='auto'.")
        return Outcome(value_at(formula, (), (), options.bits), "closed")
    quadrature = "quadrature" if closed else "tanh-sinh"
    method = {"auto": "series", "quadrature": quadrature}.get(options.method, options.method)
    if not closed and name in ("expectation", "lam") and method in ("series", "hermite"):
        method = quadrature

    run = partial(compute, name, problem, options.bits, is_zero=lambda: surely_zero)
    try:
        order = None if method == quadrature else options.order
        return run(method, order, patient=order is not None)
    except PrecisionError:
        if method not in ("series", "hermite") or options.order is not None:
            raise
    return run(quadrature)


def _status(expected: Ball, found: Ball, options: Options) -> str:
    gap = balls.subtract(expected, found, options.bits + 64)
    allowed = balls.size(found[0]) - options.bits + 2
    if not balls.may_be_zero(gap) and balls.size(gap[0]) > allowed:
        return "failed"
    if min(balls.good_bits(expected), balls.good_bits(found)) >= options.bits - 2:
        return "passed"
    both_zero = balls.may_be_zero(expected) and balls.may_be_zero(found)
    return (
        "passed"
        if both_zero and (options.order is None or found[1] < -options.bits)
        else "inconclusive"
    )
