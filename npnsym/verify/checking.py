"""A formula, ours or the caller's, against numbers that were found without it.

The numerical side is given f, g and the entries of the law. It is told nothing of what the engine
concluded: not that a value is 0, nor a symmetry, nor the correlation.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import sympy as sp
from flint import arb

from npnsym import symbols
from npnsym.analysis.precision import (
    MOST_EXTRA_BITS,
    ZERO,
    Undefined,
    good_bits,
    precision,
    size,
    to_mpf,
)
from npnsym.analysis.problem import Problem
from npnsym.digits.formula import value_at
from npnsym.digits.routes import Options, by_closed_form
from npnsym.errors import DivergenceError, InputError, NpnsymError, PrecisionError, brief
from npnsym.inputs.forms import read_expression
from npnsym.inputs.laws import STANDARD, Normal
from npnsym.inputs.quantity import Quantity
from npnsym.locking import exclusive
from npnsym.precise.backend import compute
from npnsym.precise.outcome import Method, Outcome
from npnsym.special.names import SPECIAL
from npnsym.symbolic.closed_forms import closed_form
from npnsym.symbolic.unevaluated.expectation import Expectation
from npnsym.symbolic.unevaluated.moment import Body, Moment, is_closed_form
from npnsym.verify.options import read_options, read_problem, read_quantity
from npnsym.verify.points import Point, Points, Target
from npnsym.verify.report import Check, Status, Trial

_ENTRIES = (symbols.sigma_ii, symbols.sigma_jj, symbols.sigma_ij, symbols.mu_i, symbols.mu_j)
_TINY_BITS = -400  # a chosen point with a smaller value would be slow, and prove no more
_GUARD_BITS = 12
_LEAST_FLOAT_DIGITS = 10  # a decimal with this many was rounded, not meant
# Shares of the work budget: for a series that quadrature can replace, and for a far point.
_SERIES_SHARE, _FAR_SHARE = 0.004, 0.03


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
    if asked and asked.is_constant and not (cov is None and mean is None):
        raise InputError(
            f"cov and mean have no meaning for {asked}, which is taken at a standard normal. "
            "Leave them out, or ask for the variance or tau."
        )
    if asked and not asked.takes_g and g is not None:
        raise InputError(f"g has no meaning for {asked}, which is of f alone. Leave it out.")
    if mean is None and formula is not None and _mentions_means(formula):
        mean = [symbols.mu_i, symbols.mu_j]
    problem = read_problem(f, g, cov, mean, asked)
    trials: list[Trial] = []
    for own in [asked] if asked else [Quantity.TAU, Quantity.KAPPA, Quantity.LAM]:
        part = problem.restricted(own)
        try:
            expr = closed_form(own, part) if formula is None else _read_formula(formula, own, part)
            for trial in _Checker(own, part, expr, options, _rounded_number(formula)).trials():
                trials.append(trial)
                if trial.status == Status.FAILED:
                    return Check(trials, options.dps)
        except DivergenceError:
            # tau may exist at the given variances where kappa and lambda, at 1, do not.
            if not trials or asked:
                raise
    return Check(trials, options.dps)


def _mentions_means(formula: Any) -> bool:
    names = {symbol.name for symbol in read_expression(formula, SPECIAL, "formula").free_symbols}
    return bool(names & {"mu_i", "mu_j"})


def _entries(quantity: Quantity, problem: Problem) -> Point:
    """Our symbols for the entries of the law that the quantity depends on."""
    law = problem.gaussian
    if quantity.is_of_pair:
        return dict(zip(_ENTRIES, law))
    return {} if quantity.is_constant else {symbols.sigma_ii: law.var_i, symbols.mu_i: law.mean_i}


def _read_formula(formula: Any, quantity: Quantity, problem: Problem) -> sp.Expr:
    """The caller's formula, in the problem's own symbols. Names are what match."""
    meanings = {symbol.name: entry for symbol, entry in _entries(quantity, problem).items()}
    meanings |= {"rho": problem.gaussian.rho} if quantity.is_of_pair else {}
    own = {symbol.name: symbol for symbol in problem.free_symbols}
    meanings |= own
    expr = read_expression(formula, SPECIAL | own, "formula")
    if unknown := sorted({symbol.name for symbol in expr.free_symbols} - set(meanings)):
        raise InputError(
            f"The formula holds {brief(', '.join(unknown))}, which has no meaning for {quantity} "
            f"here. It may use {brief(', '.join(meanings), 200) or 'no symbol'}."
        )
    expr = expr.replace(lambda part: isinstance(part, sp.Sum), lambda total: total.doit())
    expr = expr.replace(
        lambda part: isinstance(part, sp.Integral), partial(_as_expectation, problem.gaussian.first)
    )
    return expr.xreplace({symbol: meanings[symbol.name] for symbol in expr.free_symbols})


def _as_expectation(normal: Normal, integral: sp.Integral) -> sp.Expr:
    """SymPy's own quadrature can take minutes over a kink, and proves nothing."""
    if len(integral.limits) != 1 or len(integral.limits[0]) != 3 or integral.function.has(Moment):
        raise InputError(
            f"The formula holds {brief(integral)}. Only a single, definite integral can be checked."
        )
    variable, lower, upper = integral.limits[0]
    inside = sp.Heaviside(symbols.x - lower) - sp.Heaviside(symbols.x - upper)
    var, mean = normal if integral.has(sp.oo, -sp.oo) and normal.var != 0 else STANDARD
    weight = sp.sqrt(2 * sp.pi * var) * sp.exp((symbols.x - mean) ** 2 / (2 * var))
    body = sp.powsimp(integral.function.xreplace({variable: symbols.x}) * weight) * inside
    return Expectation(Body.of(body), sp.S.Zero, var, mean)


def _rounded_number(formula: Any) -> str | None:
    """The shortest decimal in the formula that is so long that it must have been rounded."""
    if isinstance(formula, sp.Basic):
        formula = " ".join(
            repr(float(n)) if n._prec == 53 else str(n) for n in formula.atoms(sp.Float)
        )
    decimals = re.findall(r"\d*\.\d+", str(formula))
    return min(
        (d for d in decimals if _digits_in(d) >= _LEAST_FLOAT_DIGITS), key=_digits_in, default=None
    )


def _digits_in(decimal: str) -> int:
    return len(decimal.replace(".", "").strip("0"))


@dataclass(frozen=True)
class _Checker:
    """One formula for one quantity. `rounded` is a float in it, which limits what can agree."""

    quantity: Quantity
    problem: Problem
    formula: sp.Expr
    options: Options
    rounded: str | None

    def trials(self) -> Iterator[Trial]:
        seen: list[Point] = []
        failure: NpnsymError | None = None
        for target in Points(self.problem).targets(self.formula):
            try:
                yield from self._try(target, seen)
            except (InputError, DivergenceError) as error:
                failure = failure or error
        if failure and not seen:
            raise failure

    def _try(self, target: Target, seen: list[Point]) -> Iterator[Trial]:
        """The first of its points that gives a verdict. A required target always gives one."""
        unsettled: list[Trial] = []
        errors: list[NpnsymError] = []
        for point in target.points:
            if point in seen:
                return
            try:
                trial, is_final = self._trial(point, target.required, first=not seen)
            except (InputError, DivergenceError) as error:
                errors.append(error)
                continue
            if is_final:
                seen.append(point)
                yield trial
                return
            unsettled.append(trial)
        if errors and not unsettled:
            raise errors[0]
        yield from unsettled[:1] if target.required else ()

    def _trial(self, point: Point, required: bool, first: bool) -> tuple[Trial, bool]:
        """And whether a milder point would be no better."""
        there, bits = self.problem.at(point), self.options.bits
        there.f.require_moment(self.quantity.power, there.gaussian.first)
        there.g.require_moment(self.quantity.power, there.gaussian.second)
        trial = partial(Trial, str(self.quantity), self._described(there, point))
        expect = partial(value_at, self.formula, tuple(point), tuple(point.values()))
        share = 1 if required else _FAR_SHARE
        try:
            # One pass shows whether the formula is far off, and whether the point is within reach.
            outcome = self._numbers(there, share, lambda: True)
            expected = expect(bits + _GUARD_BITS, MOST_EXTRA_BITS if required else bits)
            if (
                outcome.ball.contains(0)
                and not outcome.ball.is_zero()
                and outcome.ball.overlaps(expected)
            ):
                outcome = self._deeper(there, expected, share, first, bool(point)) or outcome
        except Undefined:
            return trial(Status.FAILED, note="the formula has no real value"), True
        except PrecisionError as error:
            return trial(Status.INCONCLUSIVE, note=str(error)), required
        status, note = self._status(expected, outcome.ball), ""
        is_final = status != Status.INCONCLUSIVE or self.options.order is not None
        if (
            status == Status.FAILED
            and self.rounded
            and self._within_rounding(expected, outcome.ball)
        ):
            status = Status.INCONCLUSIVE
            note = (
                f"the formula holds the float {self.rounded}, and agrees as far as that can. "
                "Write the number exactly, as with sympy.pi, or ask for fewer digits."
            )
        shown = to_mpf(ZERO if expected.contains(0) else expected)
        sums = list(outcome.partial_sums)
        return trial(status, shown, str(outcome.method), to_mpf(outcome.ball), sums, note), is_final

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

    def _numbers(self, there: Problem, share: float, is_zero: Any = lambda: False) -> Outcome:
        """An unevaluated moment in the formula is found by quadrature, so this side must not be."""
        method, order, bits = self.options.method, self.options.order, self.options.bits
        if method is Method.CLOSED:
            return by_closed_form(self.quantity, there, bits)
        run = partial(compute, self.quantity, there, bits, is_zero=is_zero)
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

    def _described(self, there: Problem, point: Point) -> Point:
        """The point in the caller's symbols and in ours."""
        entries, given = _entries(self.quantity, there), _entries(self.quantity, self.problem)
        shown = {s: v for s, v in entries.items() if s not in _ENTRIES[3:] or given[s] != 0}
        shown = shown or {symbols.sigma_ii: sp.S.One}
        return shown | {self.problem.restore(symbol): value for symbol, value in point.items()}

    def _status(self, expected: arb, found: arb) -> Status:
        bits = self.options.bits
        if not _agree(expected, found, bits - 2):
            return Status.FAILED
        if min(good_bits(expected), good_bits(found)) >= bits - 2:
            return Status.PASSED
        both_zero = expected.contains(0) and found.contains(0) and found.is_finite()
        is_small = self.options.order is None or size(found) < -bits
        return Status.PASSED if both_zero and is_small else Status.INCONCLUSIVE

    def _within_rounding(self, expected: arb, found: arb) -> bool:
        """A formula may magnify the rounding of a float by a few digits."""
        return _agree(expected, found, int(3.32 * (_digits_in(self.rounded or "") - 5)))


def _agree(expected: arb, found: arb, bits: int) -> bool:
    """Unless they surely differ within that many bits."""
    with precision(bits + 64):
        return not (expected - found).abs_lower() > found.abs_upper() * arb((1, -bits))
