"""Where a quadrature in floats must cut f, so that nothing can hide between its nodes.

Between the cuts, f is proved analytic and of moderate size on a box around each panel, unless that
panel is wide. A narrow bump, however small, is huge just off the real line.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from flint import acb, arb

from npnsym.analysis.balls import value_at
from npnsym.analysis.boxes import across_removable, bound_on
from npnsym.analysis.intervals import Interval
from npnsym.analysis.precision import INFINITY, ZERO, good_bits, precision, size
from npnsym.analysis.stretches import Stretch, leaves, raised

_BITS = 64
_MOST_STEPS = 20_000
_MOST_EXTRA_BITS = 1000
_GROWTH = 2**12  # of f from a panel to its box
_UNDERFLOW = -1100  # in bits
_FINEST = 54  # bits of a point's size, past which floats cannot follow


class Cut(NamedTuple):
    place: float
    jump: float  # a bound on the change in f there


def cuts(expr: sp.Expr, lower: float, upper: float, wide: float) -> list[Cut]:
    """For a spelt-out f: its kinks, and the ends of each panel that is narrower than `wide`."""
    whole = Stretch(expr, arb(lower), arb(upper), _BITS)
    while whole.extra < _MOST_EXTRA_BITS and _cancels(whole):
        (whole,) = whole.cut(extra=raised(whole.extra))
    with precision(whole.prec):
        typical = max(_size_at(whole, arb(share)) for share in (0.47, 0.5231))
        scale = min(whole.values.largest, typical * 2**16 if typical > 0 else INFINITY)
        scale = scale if scale.is_finite() else ZERO

    def is_sliver(stretch: Stretch) -> bool:
        return size(stretch.width) < max(size(stretch.lower), size(arb(wide))) - _FINEST

    def is_leaf(stretch: Stretch) -> bool:
        if is_sliver(stretch):
            return True
        underflows = size(stretch.values.largest) < _UNDERFLOW
        return stretch.is_smooth and (underflows or _is_resolved(stretch, scale, wide))

    panels = list(leaves(whole, is_leaf, _MOST_STEPS, at_edges=True))
    found = [Cut(float(s.lower), _spread(s.values)) for s in panels if is_sliver(s)]
    return sorted([*found, *_between(panels, wide)])


def _between(panels: list[Stretch], wide: float) -> Iterator[Cut]:
    for before, after in pairwise(panels):
        if before.expr != after.expr and before.is_smooth and after.is_smooth:
            with precision(before.prec):
                jump = value_at(after.expr, after.lower) - value_at(before.expr, after.lower)
            yield Cut(float(after.lower), float(abs(jump)) if jump.is_finite() else 0)
        elif min(before.width, after.width) < wide:
            yield Cut(float(after.lower), 0)


def _spread(values: Interval) -> float:
    """Beside a singularity, the float quadrature judges for itself."""
    return float(values.width) if values.is_finite else 0


def _cancels(stretch: Stretch) -> bool:
    with precision(stretch.prec):
        return good_bits(value_at(stretch.expr, stretch.point())) < _BITS // 2


def _size_at(stretch: Stretch, share: arb) -> arb:
    value = value_at(stretch.expr, stretch.point(share))
    return value.abs_upper() if value.is_finite() else ZERO


def _is_resolved(stretch: Stretch, scale: arb, wide: float) -> bool:
    with precision(stretch.prec):
        half = stretch.width / 2
        box = acb((stretch.lower + half) + arb(0, half * 1.25), arb(0, half * 0.75))
        wanted = _GROWTH * max(scale, _size_at(stretch, arb(0.5)))
        if abs(across_removable(stretch.expr, box)) <= wanted:
            return True
        # Halving a wide stretch makes no cut, and is cheaper than a sharper bound.
        return bound_on(stretch.expr, box, wanted if half < wide else INFINITY) <= wanted
