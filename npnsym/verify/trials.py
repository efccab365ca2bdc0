"""A formula tried at one point after another, against numbers that were found without it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import sympy as sp
from flint import arb

from npnsym.analysis.precision import (
    MOST_EXTRA_BITS,
    ZERO,
    Undefined,
    good_bits,
    precision,
    size,
    to_mpf,
)
from npnsym.digits.formula import value_at
from npnsym.digits.routes import Options
from npnsym.errors import DivergenceError, InputError, NpnsymError, PrecisionError
from npnsym.precise.outcome import Outcome
from npnsym.symbolic.unevaluated.joint import Estimated
from npnsym.verify.comparison import Comparison
from npnsym.verify.formulas import digits_in
from npnsym.verify.points import Point, Points, Regime, Target
from npnsym.verify.report import Status, Trial

_GUARD_BITS = 12
_FAR_SHARE = 0.03  # of the work budget, for a point that may be given up


@dataclass(frozen=True)
class Checker:
    """`rounded` is a float in the formula, which limits what can agree."""

    formula: sp.Expr
    options: Options
    rounded: str | None
    comparison: Comparison | None

    def _points(self) -> tuple[Points, Sequence[Regime]]:
        raise NotImplementedError

    def _targets(self) -> Iterator[Target]:
        points, regimes = self._points()
        yield from points.targets(self.formula, regimes)
        if self.comparison:
            yield from self.comparison.suspects(points, self.options.bits)

    def _at(self, point: Point) -> Any:
        """The problem with numbers for its symbols."""
        raise NotImplementedError

    def _heading(self, there: Any, point: Point) -> tuple[str, Point]:
        """The quantity's name, and the point as the caller should see it."""
        raise NotImplementedError

    def _numbers(self, there: Any, share: float, quick: bool = False) -> Outcome:
        """If `quick`, a value that may be 0 is not pursued."""
        raise NotImplementedError

    def _deeper(
        self, there: Any, expected: arb, share: float, first: bool, chosen: bool
    ) -> Outcome | None:
        """A closer look at a value that is lost in cancellation."""
        return None

    def until_failure(self) -> list[Trial]:
        trials = []
        for trial in self._trials():
            trials.append(trial)
            if trial.status == Status.FAILED:
                break
        return trials

    def _trials(self) -> Iterator[Trial]:
        seen: list[Point] = []
        failure: NpnsymError | None = None
        for target in self._targets():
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
        there, bits = self._at(point), self.options.bits
        trial = partial(Trial, *self._heading(there, point))
        expect = partial(value_at, self.formula, tuple(point), tuple(point.values()))
        share = 1 if required else _FAR_SHARE
        try:
            # One pass shows whether the formula is far off, and whether the point is within reach.
            outcome = self._numbers(there, share, quick=True)
            guard = 0 if self.formula.has(Estimated) else _GUARD_BITS
            expected = expect(bits + guard, MOST_EXTRA_BITS if required else bits)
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
        return _agree(expected, found, int(3.32 * (digits_in(self.rounded or "") - 5)))


def _agree(expected: arb, found: arb, bits: int) -> bool:
    """Unless they surely differ within that many bits."""
    with precision(bits + 64):
        return not (expected - found).abs_lower() > found.abs_upper() * arb((1, -bits))
