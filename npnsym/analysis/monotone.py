"""Whether f rises or falls: the sign of its slope on each branch, and of its jumps between them.

Only what happens within a sliver of 2**-100 of a point's size goes unseen.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import groupby, pairwise
from math import inf, sinh
from typing import NamedTuple

import sympy as sp
from flint import arb
from sympy.simplify.fu import TR8

from npnsym.analysis.balls import value_at
from npnsym.analysis.intervals import EVERYTHING
from npnsym.analysis.precision import power_of_two, precision, refined, size
from npnsym.analysis.spelling import derivative, operations, spelt_out, varies
from npnsym.analysis.stretches import Stretch, leaves
from npnsym.errors import PrecisionError

_BITS = 100
_MOST_STEPS = 4000
_WITNESSES = [arb(sinh(k / 3.1 + 0.07)) for k in range(-9, 10)]
_LARGEST_FLOAT = 1024  # in bits; nothing past it matters to a float


class Course(NamedTuple):
    """How f runs over `domain`: the least interval that holds every place where it is real."""

    directions: frozenset[int]  # 1 if it rises somewhere, and -1 if it falls
    has_flat_part: bool
    has_hole: bool  # a stretch inside the domain on which it is not real
    skipped: float | None  # a value that it jumps over
    domain: tuple[float, float]
    limits: tuple[float, float]  # at the two ends of the domain


@lru_cache(maxsize=256)
def course(expr: sp.Expr, lower: float = -inf, upper: float = inf) -> Course:
    """Raises `PrecisionError` where that is not settled in a few thousand steps."""
    whole = Stretch(spelt_out(expr), arb(lower), arb(upper), _BITS + 20)
    found = [s for s in _pieces(whole, at_edges=True) if not _is_negligible(s)]
    reals = [real for real, _ in groupby(stretch.is_real for stretch in found)]
    branches = [stretch for stretch in found if stretch.is_real]
    if not branches:
        return Course(frozenset(), False, True, None, (0, 0), (0, 0))
    directions, skipped = _witnessed(whole), None
    for before, after in pairwise(branches):
        direction, middle = _across(before, after)
        directions |= {direction}
        skipped = middle if skipped is None else skipped
    for branch in branches:
        slopes = _slopes(branch) if varies(branch.expr) else iter(())
        while not {-1, 1} <= directions and (direction := next(slopes, 0)):
            directions.add(direction)
    return Course(
        frozenset(directions - {0}),
        not all(varies(branch.expr) for branch in branches),
        reals.count(True) > 1,
        skipped,
        (_end(branches[0].lower), _end(branches[-1].upper)),
        (_limit(branches[0], branches[0].lower, 1), _limit(branches[-1], branches[-1].upper, -1)),
    )


def _witnessed(whole: Stretch) -> set[int]:
    """The directions that a few values prove. If they are both, no slope need be followed."""
    with precision(whole.prec):
        points = [point for point in _WITNESSES if whole.lower < point < whole.upper]
        values = [value_at(whole.expr, point) for point in points]
    return {int(b > a) - int(b < a) for a, b in pairwise(values)}


def _pieces(whole: Stretch, at_edges: bool) -> Iterator[Stretch]:
    def is_leaf(stretch: Stretch) -> bool:
        settled = stretch.is_smooth and not (at_edges and stretch.edges)
        return settled or not stretch.is_real or _is_negligible(stretch)

    return leaves(whole, is_leaf, _MOST_STEPS // (1 if whole.is_finite else 4), at_edges)


def _is_negligible(stretch: Stretch) -> bool:
    near, far = sorted((size(stretch.lower), size(stretch.upper)))
    if not stretch.is_finite:
        if _LARGEST_FLOAT < near < inf and stretch.is_smooth and stretch.edges:
            raise PrecisionError("f may have singularities without end. Simplify it.")
        return _LARGEST_FLOAT < near < inf and not stretch.is_smooth
    return size(stretch.width) < max(far - _BITS, -_LARGEST_FLOAT if near == -inf else -4 * _BITS)


def _slopes(branch: Stretch) -> Iterator[int]:
    """The slope's signs along a branch: each shows in the branch that its positive part takes."""
    slope = derivative(branch.expr)
    if slope.has(sp.sin) and slope.has(sp.cos):  # 1 + 2 sin cos touches 0 for ever
        slope = min(slope, TR8(slope), key=operations)
    whole = Stretch(sp.Max(slope, 0, evaluate=False), branch.lower, branch.upper, branch.bits)
    if not varies(slope):
        yield int(sp.sign(slope))
    for part in _pieces(whole, at_edges=False) if varies(slope) else ():
        if part.is_smooth:
            yield -1 if part.expr == 0 else 1


def _beside(branch: Stretch, end: arb, side: int, depth: int = _BITS) -> arb:
    """A point just inside one end of a branch."""
    with precision(branch.prec + end.bits() + 2 * _BITS):
        return (end + side * min(branch.width, abs(end).upper() + 1) * power_of_two(-depth)).mid()


def _across(before: Stretch, after: Stretch) -> tuple[int, float | None]:
    """The direction in which f passes from one branch to the next, and a value that it skips."""
    left, right = _beside(before, before.upper, -1), _beside(after, after.lower, 1)
    change = refined(
        lambda: value_at(after.expr, right) - value_at(before.expr, left), 4, 16 * _BITS
    )
    first, second = (Stretch(own.expr, left, right, _BITS).values for own in (before, after))
    apart = first.upper < second.lower or second.upper < first.lower
    middle = float((first.as_ball() + second.as_ball()) / 2) if apart else None
    return int(change > 0) - int(change < 0), middle


def _end(end: arb) -> float:
    return float(end) if end.is_finite() else inf if end > 0 else -inf


def _limit(branch: Stretch, end: arb, side: int) -> float:
    """At one end of a monotone branch; `side` points inward."""
    if end.is_finite():
        inner, outer = _beside(branch, end, side), _beside(branch, end, -side)
        values = Stretch(branch.expr, min(inner, outer), max(inner, outer), _BITS).values
        points = _beside(branch, end, side, _BITS - 20), inner
    else:
        inner = -side * power_of_two(_LARGEST_FLOAT)
        values, points = EVERYTHING, (inner, inner * abs(inner))
    if not values.is_finite:
        near, far = (refined(partial(value_at, branch.expr, p), 60, 8192) for p in points)
        if near.is_finite() and far.is_finite():
            settled = abs(near - far) < 1e-15 * (1 + abs(far))
            return float(far) if settled else inf if far > near else -inf
        if not end.is_finite():
            values = branch.cut(inner)[0 if side > 0 else -1].values
    if values.is_finite:
        return float(values.as_ball()) if abs(values.as_ball()) > 0 else 0.0
    if not (values.lower.is_finite() or values.upper.is_finite()):
        raise PrecisionError(f"The limit of f at x = {_end(end)} cannot be found. Simplify it.")
    return inf if values.lower.is_finite() else -inf
