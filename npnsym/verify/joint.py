"""Digits of E h for a Gaussian vector, and a formula for it against numbers found without it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from npnsym.analysis.joint import is_moderate, validated_vector
from npnsym.analysis.precision import good_bits, to_mpf, to_text
from npnsym.analysis.problem import require_numbers
from npnsym.analysis.transform import as_plain_function
from npnsym.digits.formula import value_of
from npnsym.errors import InputError, PrecisionError
from npnsym.inputs.laws import MultiNormal
from npnsym.precise.joint import beyond_floats, joint_mean, products
from npnsym.precise.outcome import Method, Outcome
from npnsym.symbolic import vector
from npnsym.symbolic.rules.unsolved import Unevaluated
from npnsym.symbolic.unevaluated.joint import Estimated, is_float_bound
from npnsym.symbolic.unevaluated.moment import Moment
from npnsym.symbols import x
from npnsym.verify.comparison import Comparison
from npnsym.verify.evaluation import Estimate
from npnsym.verify.formulas import read_formula, rounded_number
from npnsym.verify.options import read_options
from npnsym.verify.points import ORDINARY, WEAK, WIDE, Point, Points, Regime
from npnsym.verify.report import Check, Status, Trial
from npnsym.verify.trials import Checker

_SERIES_DIGITS, _QUADRATURE_DIGITS, _FLOAT_DIGITS = 30, 10, 14


def estimate(law: MultiNormal, h: sp.Expr, dps: Any) -> Estimate:
    options, law = read_options(dps, "auto", None), law.seen_by(h)
    require_numbers(*(law.free_symbols | h.free_symbols) - set(law.variables))
    rule = vector.rule_for(law, h)
    formula = rule.value
    is_estimated = formula.has(Estimated)
    if is_estimated and options.dps > _FLOAT_DIGITS and is_float_bound(formula):
        if not products(h, law):
            raise beyond_floats()
        found = joint_mean(as_plain_function(h), law, options.bits)
    else:
        unsolved = (own.goal for own in rule.walk() if isinstance(own, Unevaluated))
        is_tame = all(is_moderate(f.expr, (x,)) for goal in unsolved for f in goal.factors)
        method = Method.QUADRATURE if formula.has(Moment) else Method.CLOSED
        value = value_of(formula, options.bits)
        found = Outcome(value, method, proved=is_tame and not is_estimated)
    if (bits := good_bits(found.ball)) < options.bits - 2:
        if bits > 8:
            raise PrecisionError(
                f"Only {int(0.3 * bits) - 1} digits could be reached. Ask for fewer."
            )
        raise PrecisionError(
            f"The mean cancels to below {to_text(found.ball.abs_upper(), 2)}, and may be 0."
        )
    value, error = to_mpf(found.ball), to_mpf(found.ball.rad())
    return Estimate(value, error, str(found.method), None, options.dps, found.proved)


def checked(
    law: MultiNormal, h: sp.Expr, callers: Mapping[sp.Symbol, sp.Symbol], formula: Any, dps: Any
) -> Check:
    h, comparison = as_plain_function(h), None
    if formula is None:
        expr, law = vector.expectation(law, h), law.seen_by(h)
    else:
        own = {s.name: s for s in (law.free_symbols | h.free_symbols) - set(law.variables)}
        written, expr = read_formula(formula, own, "E h")
        with suppress(InputError):  # the numbers can do without a closed form
            comparison = Comparison.of(written, vector.expectation(law, h), law)
        law = (
            law
            if expr.free_symbols - law.seen_by(h).free_symbols - h.free_symbols
            else law.seen_by(h)
        )
    terms, size = products(h, law), len(law.seen_by(h).variables)

    def run(digits: Any, regimes: Sequence[Regime]) -> Check:
        options = read_options(digits, "auto", None)
        checker = _JointChecker(
            expr, options, rounded_number(formula), comparison, law, h, callers, regimes
        )
        difference = comparison and comparison.difference
        shown = None if difference is None else difference.xreplace(callers)
        return Check(checker.until_failure(), options.dps, shown)

    # Each integral in three or four dimensions takes a while.
    wide = ORDINARY + WIDE if size < 3 else (*ORDINARY[:2], ORDINARY[-1])
    if not terms:
        return run(_QUADRATURE_DIGITS if dps is None else dps, wide)
    is_series = max(map(len, terms)) > 2
    result = run(_SERIES_DIGITS if dps is None else dps, WEAK if is_series else ORDINARY + WIDE)
    if result.status == Status.INCONCLUSIVE and dps is None:
        return run(_QUADRATURE_DIGITS, wide)
    if result and is_series and any(entry.free_symbols for entry in law.covariances):
        strong = run(min(_QUADRATURE_DIGITS, result.dps), wide[1:])
        return replace(
            result,
            trials=[*result.trials, *(t for t in strong.trials if t.status == Status.FAILED)],
        )
    return result


@dataclass(frozen=True)
class _JointChecker(Checker):
    law: MultiNormal
    h: sp.Expr
    callers: Mapping[sp.Symbol, sp.Symbol]
    regimes: Sequence[Regime]

    def _points(self) -> tuple[Points, Sequence[Regime]]:
        parameters = self.h.free_symbols - set(self.law.variables)
        return Points(self.law, parameters, [self.h]), self.regimes

    def _at(self, point: Point) -> tuple[sp.Expr, MultiNormal]:
        return self.h.xreplace(point), validated_vector(self.law.at(point))

    def _heading(self, there: Any, point: Point) -> tuple[str, Point]:
        return "mean", {self.callers.get(symbol, symbol): value for symbol, value in point.items()}

    def _numbers(self, there: Any, share: float, quick: bool = False) -> Outcome:
        h, law = there
        return joint_mean(h, law, self.options.bits, share)

    def _trial(self, point: Point, required: bool, first: bool) -> tuple[Trial, bool]:
        is_fine = self.options.dps > _FLOAT_DIGITS and self.formula.has(Estimated)
        if is_fine and is_float_bound(self.formula.xreplace(point)):
            heading = self._heading(None, point)
            return Trial(*heading, Status.INCONCLUSIVE, note=str(beyond_floats())), True
        return super()._trial(point, required, first)
