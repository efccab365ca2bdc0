"""Each step of a derivation at a few points, with every mean in it found by the backend."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import count, islice
from typing import NamedTuple

import mpmath
import sympy as sp
from flint import arb

from npnsym.analysis.balls import constant
from npnsym.analysis.joint import validated_vector
from npnsym.analysis.precision import to_mpf
from npnsym.analysis.transform import as_plain_function
from npnsym.derivation.means import Mean
from npnsym.errors import DivergenceError, InputError, PrecisionError
from npnsym.inputs.laws import MultiNormal
from npnsym.precise.joint import joint_mean
from npnsym.symbolic.unevaluated.expectation import Expectation
from npnsym.symbolic.unevaluated.joint import JointExpectation
from npnsym.symbolic.unevaluated.moment import Moment
from npnsym.verify.points import ORDINARY, Point, Points, Regime
from npnsym.verify.report import Status, Trial
from npnsym.writing.notation import Notation, RealPart, Series

_WEAK = Regime(1.25, 0.6, 0.021), Regime(0.4, 2.3, -0.013)  # where a series is soon added up
_FLOAT_DIGITS, _FLOAT_BITS = 10, 40
_GUARD_DIGITS = 8
_MOST_TERMS = 400
_MOST_INTEGRATED_TERMS = 80
_QUIET_TERMS = 6  # in a row, after which a series has ended
_INDICES, _ARGUMENTS = (1, 2), (sp.Rational(7, 10), sp.Rational(-13, 10))


class _Value(NamedTuple):
    """SymPy floats. The value may be complex."""

    value: sp.Expr
    error: sp.Expr


def points(
    law: MultiNormal, functions: Sequence[sp.Expr], conditions: Sequence[sp.Basic], weak: bool
) -> Iterator[Point]:
    """Where the conditions hold, for the symbols of the law and the parameters."""
    parameters = sp.Tuple(*functions).free_symbols - set(law.variables)
    is_large = len(law.variables) > 2
    targets = Points(law, parameters, []).targets(
        sp.S.Zero, _WEAK if weak or is_large else ORDINARY
    )
    for target in islice(targets, 1 if is_large else 2):
        for point in target.points:
            with suppress(InputError, TypeError):
                validated_vector(law.at(point))
                if all(condition.xreplace(point) for condition in conditions):
                    yield point
                    break


class StepChecker:
    """A series may start with as many zeros as the `degree` of the functions."""

    def __init__(self, dps: int, degree: int) -> None:
        self._dps, self._degree = dps, degree
        self._digits, self._bits = dps + _GUARD_DIGITS, int(3.33 * (dps + 3))
        self._in_floats: set[sp.Expr] = set()
        self._number, self._integral = cache(self._number_of), cache(self._integral_of)

    def trials(self, name: str, equation: sp.Eq, point: Point) -> Iterator[Trial]:
        """An index or an argument that is left is tried at two values."""
        sides = sp.Tuple(*equation.args).xreplace(point)
        free = sorted(sides.free_symbols, key=str)
        for index, argument in zip(_INDICES, _ARGUMENTS if free else _ARGUMENTS[:1]):
            argument = abs(argument) if sides.has(Moment) and not sides.has(Mean) else argument
            own = {
                s: sp.Integer(index) if s.is_integer else argument + sp.Rational(n, 3) * (-1) ** n
                for n, s in enumerate(free)
            }
            try:
                yield self._trial(name, sides.subs(own), point | own)
            except (PrecisionError, DivergenceError) as error:
                yield Trial(name, point | own, Status.INCONCLUSIVE, note=str(error))

    def _trial(self, name: str, sides: sp.Tuple, point: Point) -> Trial:
        left, right = map(self._value, sides)
        if not all(side.value.is_finite for side in (left, right)):
            return Trial(name, point, Status.FAILED, note="a side has no finite value")
        digits = min(self._dps, _FLOAT_DIGITS) if sides.has(*self._in_floats) else self._dps
        size, error = max(abs(left.value), abs(right.value)), 2 * (left.error + right.error)
        allowed = sp.Float(10) ** -digits
        if abs(left.value - right.value) > allowed * size + error:
            status = Status.FAILED
        else:
            status = Status.PASSED if error <= allowed * max(size, 1) else Status.INCONCLUSIVE
        shown = (
            sp.S.Zero if size <= error else sp.Add(*side.value.as_real_imag())
            for side in (right, left)
        )
        expected, found = (mpmath.mp.make_mpf(sp.Float(v, self._digits)._mpf_) for v in shown)
        return Trial(name, point, status, expected, "backend", found)

    def _value(self, expr: sp.Expr) -> _Value:
        """The error of each mean is carried through to first order."""
        holes: dict[sp.Expr, sp.Dummy] = {}

        def hollowed(part: sp.Expr) -> sp.Expr:
            if isinstance(part, Mean | Series | RealPart | JointExpectation | Expectation):
                return holes.setdefault(part, sp.Dummy())
            if isinstance(part, Notation):
                return hollowed(part.meaning())
            has_parts = part.has(Notation, Moment) and not isinstance(part, Moment)
            return part.func(*map(hollowed, part.args)) if has_parts else part

        form = hollowed(expr).evalf(self._digits)
        found = {hole: self._number(part) for part, hole in holes.items()}
        values = {hole: own.value for hole, own in found.items()}
        errors = (
            abs(form.diff(hole).xreplace(values).evalf(5)) * own.error
            for hole, own in found.items()
        )
        value = sp.expand_complex(form.xreplace(values)).evalf(self._digits)
        return _Value(value, sp.Add(*errors) + sp.Float(10) ** (-3 * self._digits))

    def _number_of(self, part: sp.Expr) -> _Value:
        if isinstance(part, Series):
            return self._added_up(part)
        if isinstance(part, RealPart):
            value, error = self._value(part.args[0])
            return _Value(sp.re(value), error)
        if isinstance(part, Expectation):
            return self._of_ball(constant(part, self._bits, most=0))
        total, error = sp.S.Zero, sp.S.Zero
        for weight, h, law in (part if isinstance(part, Mean) else Mean(part)).ordinary_parts():
            scale, h = h.as_coeff_Mul()
            ball, in_floats = (
                self._integral(as_plain_function(h), law) if h != 1 else (arb(1), False)
            )
            own, weight = self._of_ball(ball), (weight * scale).evalf(self._digits)
            self._in_floats |= {part} if in_floats else set()
            total, error = total + weight * own.value, error + abs(weight) * own.error
        return _Value(total, error)

    def _of_ball(self, ball: arb) -> _Value:
        middle, radius = (sp.Float(to_mpf(own), self._digits) for own in (ball, ball.rad()))
        return _Value(middle, radius + abs(middle) * sp.Float(10) ** -self._digits)

    def _integral_of(self, h: sp.Expr, law: MultiNormal) -> tuple[arb, bool]:
        """And whether only floats could afford it."""
        from npnsym.precise.nested.integral import dimension  # it needs NumPy

        try:
            return joint_mean(h, law, self._bits).ball, False
        except PrecisionError:
            if dimension(h, law) < 3:
                raise
        return joint_mean(h, law, _FLOAT_BITS).ball, True

    def _added_up(self, series: Series) -> _Value:
        total, error, quiet = sp.S.Zero, sp.S.Zero, 0
        small = sp.Float(10) ** -(self._dps + 3)
        is_integrated = (
            series.args[0].has(Expectation) and series.args[0].atoms(Expectation).pop().args[2] != 0
        )
        most = self._degree + (_MOST_INTEGRATED_TERMS if is_integrated else _MOST_TERMS)
        for place, n in enumerate(count(int(series.args[2]))):
            value, own = self._value(series.term(n))
            total, error = total + value, error + own
            quiet = quiet + 1 if abs(value) <= small * abs(total) + own else 0
            if quiet >= _QUIET_TERMS and place > self._degree:
                break
            if place > most or (
                place == most // 3
                and abs(value) ** 3 > small * abs(total) ** 3 > 0
                and is_integrated
            ):
                raise PrecisionError(
                    "The series is too slow to add up here. Use a weaker correlation."
                )
        return _Value(total, error + 10 * small * abs(total))
