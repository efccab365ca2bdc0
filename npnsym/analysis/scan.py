"""A numerical search for the sign changes of a function that has no exact zeros."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import log2

from mpmath import libmp
from mpmath.libmp import mpf_add, mpf_mul, mpf_shift, mpf_sub

from npnsym.analysis import balls
from npnsym.analysis.balls import EXACT, Ball, Raw
from npnsym.analysis.program import Program, refined
from npnsym.errors import PrecisionError

Locator = Callable[[int], Ball]  # a point, to as many bits as are asked for
Sample = tuple[Raw, Raw]  # x and u(x); the value is 0 where it has no sign

_MOST_SAMPLES = 200_000
_NARROWEST = 60  # splits of one interval
# Uneven, so that no period of u can hide between the samples.
_FRACTIONS = (0.2371, 0.4857, 0.7613)
_INSET = libmp.from_float(2.0**-70)


def value_at(program: Program, point: Ball, bits: int = 12, most: int = 300) -> Raw:
    """u(point), or 0 where it has no value or cannot be told from 0."""
    try:
        ball = refined(lambda prec: program(prec + point[0][3], point), bits, most)
    except (balls.Undefined, PrecisionError):
        return libmp.fzero
    return libmp.fzero if balls.may_be_zero(ball) else ball[0]


def sign_changes(program: Program, ends: Sequence[Raw]) -> list[Locator]:
    """The zeros at which u changes sign. u is smooth between neighbouring `ends`."""
    roots: list[Locator] = []
    spent = 0
    for lower, upper in pairwise(ends):
        inset = mpf_mul(mpf_sub(upper, lower, 30), _INSET)
        samples = [_sample(program, mpf_add(lower, inset))]
        pending = [(_sample(program, mpf_sub(upper, inset)), 0)]
        while pending:
            (a, u_a), (right, depth) = samples[-1], pending.pop()
            width = mpf_sub(right[0], a, 30)
            inner = [
                _sample(program, mpf_add(a, mpf_mul(width, libmp.from_float(t), 30)))
                for t in _FRACTIONS
            ]
            if depth > _NARROWEST or _is_resolved([u_a, *(u for _, u in inner), right[1]]):
                samples += [*inner, right]
            else:
                pending += [(right, depth + 1), (inner[1], depth + 1)]
            spent += len(inner)
            if spent > _MOST_SAMPLES:
                raise PrecisionError("f turns too often for its breakpoints to be found.")
        signed = [sample for sample in samples if sample[1][1]]
        roots += [_Root(program, p, q) for p, q in pairwise(signed) if p[1][0] != q[1][0]]
    return roots


def _sample(program: Program, point: Raw) -> Sample:
    return point, value_at(program, (point, EXACT))


def _is_resolved(values: Sequence[Raw]) -> bool:
    """Whether a parabola fits the five values, or, if they share a sign, their logarithms."""
    top = max(map(balls.size, values))
    if top == EXACT:
        return True
    scaled = [libmp.to_float(mpf_shift(value, -int(top))) for value in values]
    if _misfit(scaled) <= 0.01 * max(max(scaled) - min(scaled), min(map(abs, scaled))):
        return True
    if not all(value[1] and value[0] == values[0][0] for value in values):
        return False
    logs = [log2(int(value[1])) + value[2] for value in values]
    return _misfit(logs) <= 0.02 + 0.001 * (max(logs) - min(logs))


def _misfit(values: Sequence[float]) -> float:
    first, left, middle, right, last = values
    centre = _FRACTIONS[1]
    bend = (middle - first - centre * (last - first)) / (centre * (1 - centre))
    return max(
        abs(first + t * (last - first) + bend * t * (1 - t) - value)
        for t, value in ((_FRACTIONS[0], left), (_FRACTIONS[2], right))
    )


class _Root:
    """A bracketed zero, narrowed on demand by secant steps with bisection as the safeguard."""

    def __init__(self, program: Program, lower: Sample, upper: Sample) -> None:
        self._program, self._bracket = program, (lower, upper)
        self._scale = int(max(balls.size(lower[0]), balls.size(upper[0])))

    def __call__(self, prec: int) -> Ball:
        lower, upper = self._bracket
        goal = self._scale - prec
        steps = 0
        while (width := balls.size(gap := mpf_sub(upper[0], lower[0]))) > goal:
            wp = prec + 20
            share = libmp.mpf_div(lower[1], mpf_sub(lower[1], upper[1], wp), wp)
            guess = mpf_add(lower[0], mpf_mul(gap, share, wp), wp)
            # Straddle the guess by about its error, so that both ends of the bracket move.
            margin = libmp.from_man_exp(1, int(max(2 * width - self._scale + steps, goal - 2)))
            steps += 1
            for point in (mpf_sub(guess, margin), mpf_add(guess, margin), None):
                point = point or mpf_shift(mpf_add(lower[0], upper[0]), -1)
                if libmp.mpf_lt(lower[0], point) and libmp.mpf_lt(point, upper[0]):
                    bits = int(self._scale - width) + 20
                    value = value_at(self._program, (point, EXACT), bits, 8 * prec)
                    if not value[1]:
                        return point, goal
                    sample = (point, value)
                    lower, upper = (sample, upper) if value[0] == lower[1][0] else (lower, sample)
        self._bracket = lower, upper
        return lower[0], goal
