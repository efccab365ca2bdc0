"""A formula, ours or the caller's, against numbers that were found without it.

The numerical side is given f, g and the entries of the law. It is told nothing of what the engine
concluded: not that a value is 0, nor a symmetry, nor the correlation.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import sympy as sp
from flint import arb

from npnsym import symbols
from npnsym.analysis.precision import (
    precision,
    size,
)
from npnsym.analysis.problem import Problem
from npnsym.digits.routes import by_closed_form
from npnsym.errors import DivergenceError, InputError, PrecisionError
from npnsym.inputs.forms import read_expression
from npnsym.inputs.quantity import Quantity
from npnsym.kinds import Function, Matrix, Number, Vector
from npnsym.locking import exclusive
from npnsym.precise.backend import compute
from npnsym.precise.joint import joint_mean
from npnsym.precise.outcome import Method, Outcome
from npnsym.special.names import SPECIAL
from npnsym.symbolic.moments import closed_form
from npnsym.symbolic.unevaluated.moment import is_closed_form
from npnsym.verify.comparison import Comparison
from npnsym.verify.formulas import Claim, read_formula, rounded_number
from npnsym.verify.options import read_options, read_problem, read_quantity, require_meaning
from npnsym.verify.points import ORDINARY, WIDE, Point, Points, Regime
from npnsym.verify.report import Check, Status, Trial
from npnsym.verify.trials import Checker

_ENTRIES = (symbols.sigma_ii, symbols.sigma_jj, symbols.sigma_ij, symbols.mu_i, symbols.mu_j)
_TINY_BITS = -400  # a chosen point with a smaller value would be slow, and prove no more
_SERIES_SHARE = 0.004  # of the work budget, for a series that quadrature can replace


@exclusive
def check(
    f: Function,
    g: Function | None = None,
    *,
    quantity: str | None = None,
    formula: Number | None = None,
    cov: Matrix | Number | None = None,
    mean: Number | Vector | None = None,
    dps: int = 50,
    method: str = "auto",
    order: int | None = None,
) -> Check:
    """Set a formula beside the series, digit by digit.

    By default the formulas are ours, for tau, kappa and lambda. With `formula` it is the caller's,
    and `rho` in it is the correlation. Symbols in `cov`, `mean` and f are tried at a wide
    range of points, and on each branch. The other arguments are those of `evaluate`.

    >>> check("sinh(x)", dps=100)
    Check(passed, digits=100)
    >>> check("sign(x)", formula="2/pi * asin(rho)").ok
    True
    >>> check("sign(x)", formula="2/pi * asin(sigma_ij)").status
    'failed'
    """
    options = read_options(dps, method, order)
    asked = None if quantity is None else read_quantity(quantity)
    asked = asked or (None if formula is None else Quantity.TAU)
    if options.method is Method.CLOSED and formula is None:
        raise InputError("method='closed' would check a formula against itself. Choose another.")
    if asked:
        require_meaning(asked, g, cov, mean)
    if mean is None and formula is not None and _mentions_means(formula):
        mean = [symbols.mu_i, symbols.mu_j]
    problem = read_problem(f, g, cov, mean, asked)
    trials, comparison = list[Trial](), None
    for own in [asked] if asked else [Quantity.TAU, Quantity.KAPPA, Quantity.LAM]:
        part = problem.restricted(own)
        try:
            if formula is None:
                expr = closed_form(own, part)
            else:
                written, expr = _read_formula(formula, own, part)
                comparison = _compared(written, own, part)
            checker = _PairChecker(expr, options, rounded_number(formula), comparison, own, part)
            trials += checker.until_failure()
            if trials[-1].status == Status.FAILED:
                break
        except DivergenceError:
            # tau may exist at the given variances where kappa and lambda, at 1, do not.
            if not trials or asked:
                raise
    difference = comparison and comparison.difference
    return Check(trials, options.dps, None if difference is None else problem.restore(difference))


def _compared(formula: sp.Expr, quantity: Quantity, problem: Problem) -> Comparison | None:
    with suppress(InputError):  # the numbers can do without a closed form
        return Comparison.of(formula, closed_form(quantity, problem), problem.gaussian.as_vector())
    return None


def _mentions_means(formula: Any) -> bool:
    names = {symbol.name for symbol in read_expression(formula, SPECIAL, "formula").free_symbols}
    return bool(names & {"mu_i", "mu_j"})


def _entries(quantity: Quantity, problem: Problem) -> Point:
    """Our symbols for the entries of the law that the quantity depends on."""
    law = problem.gaussian
    if quantity.is_of_pair:
        return dict(zip(_ENTRIES, law))
    return {} if quantity.is_constant else {symbols.sigma_ii: law.var_i, symbols.mu_i: law.mean_i}


def _read_formula(formula: Any, quantity: Quantity, problem: Problem) -> Claim:
    meanings = {symbol.name: entry for symbol, entry in _entries(quantity, problem).items()}
    meanings |= {"rho": problem.gaussian.rho} if quantity.is_of_pair else {}
    meanings |= {symbol.name: symbol for symbol in problem.free_symbols}
    return read_formula(formula, meanings, str(quantity), problem.gaussian.first)


@dataclass(frozen=True)
class _PairChecker(Checker):
    quantity: Quantity
    problem: Problem

    def _points(self) -> tuple[Points, Sequence[Regime]]:
        functions = [f.expr for f in (self.problem.f, self.problem.g) if f.parameters]
        points = Points(self.problem.gaussian.as_vector(), self.problem.free_symbols, functions)
        return points, ORDINARY + WIDE

    def _at(self, point: Point) -> Problem:
        there = self.problem.at(point)
        if point:  # where a variance is infinite, a milder point stands in
            there.f.require_moment(self.quantity.power, there.gaussian.first)
            there.g.require_moment(self.quantity.power, there.gaussian.second)
        return there

    def _deeper(
        self, there: Problem, expected: arb, share: float, first: bool, chosen: bool
    ) -> Outcome | None:
        """The value is lost in cancellation. A claim of 0 is pursued as far as that is cheap."""
        if not expected.contains(0):
            return None if chosen and size(expected) < _TINY_BITS else self._numbers(there, share)
        with suppress(PrecisionError):
            if first and self.options.order is None:
                found = compute(
                    self.quantity,
                    there,
                    self.options.bits,
                    Method.QUADRATURE,
                    share=2 * _SERIES_SHARE,
                )
                return None if found.ball.contains(0) else found
        return None

    def _numbers(self, there: Problem, share: float, quick: bool = False) -> Outcome:
        try:
            return self._by_backend(there, share, quick)
        except DivergenceError:
            if self.options.method is not Method.AUTO or not self.quantity.is_of_pair:
                raise
        # The moment may exist where a variance, by which the backend bounds its error, does not.
        law = there.gaussian.as_vector()
        f, g = (
            own.expr.xreplace({symbols.x: v}) for own, v in zip((there.f, there.g), law.variables)
        )
        bits = self.options.bits + 16
        joint, first, second = (joint_mean(h, law, bits, share) for h in (f * g, f, g))
        with precision(bits):
            means = first.ball * second.ball if self.quantity is Quantity.TAU else 0
            return joint._replace(ball=joint.ball - means)

    def _by_backend(self, there: Problem, share: float, quick: bool) -> Outcome:
        """An unevaluated moment in the formula is found by quadrature, so this side must not be."""
        method, order, bits = self.options.method, self.options.order, self.options.bits
        if method is Method.CLOSED:
            return by_closed_form(self.quantity, there, bits)
        run = partial(compute, self.quantity, there, bits, is_zero=lambda: quick)
        closed = is_closed_form(self.formula)
        quadrature = Method.QUADRATURE if closed else Method.PANELS
        # For a mean, the Hermite series is the same integral.
        flexible = method in (Method.AUTO, Method.HERMITE) and order is None
        if method is Method.QUADRATURE or (flexible and not closed and self.quantity.power == 1):
            return run(quadrature, share=share)
        quick = _SERIES_SHARE * max(1, bits / 200) ** 1.5
        if not flexible or (method is Method.HERMITE and share < 1):
            return run(method, order, share=1 if share == 1 else quick)
        with suppress(PrecisionError):
            if method is Method.HERMITE:
                return run(method, share=20 * quick)
            return run(Method.SERIES, share=quick)
        return run(quadrature, share=share)

    def _heading(self, there: Problem, point: Point) -> tuple[str, Point]:
        """The point in the caller's symbols and in ours."""
        entries, given = _entries(self.quantity, there), _entries(self.quantity, self.problem)
        shown = {s: v for s, v in entries.items() if s not in _ENTRIES[3:] or given[s] != 0}
        shown = shown or {symbols.sigma_ii: sp.S.One}
        given = {self.problem.restore(symbol): value for symbol, value in point.items()}
        return str(self.quantity), shown | given
