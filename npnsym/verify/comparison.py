"""A caller's formula against ours, by algebra. What that leaves shows where to look for a fault."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from math import inf
from typing import NamedTuple

import sympy as sp

from npnsym.analysis.precision import size
from npnsym.digits.formula import value_at
from npnsym.errors import NpnsymError
from npnsym.inputs.laws import MultiNormal
from npnsym.symbolic.algebra import equality
from npnsym.symbolic.algebra.writing import size as length
from npnsym.symbolic.unevaluated.moment import is_closed_form
from npnsym.verify.points import Point, Points, Target
from npnsym.writing.formula import bare

_MOST_LENGTH = 400  # operations in a difference that is worth searching with
_SUSPECTS = 3


class Comparison(NamedTuple):
    """`difference` is the caller's formula less `ours`, or None where the algebra gave up."""

    ours: sp.Expr
    difference: sp.Expr | None

    @classmethod
    def of(cls, theirs: sp.Expr, ours: sp.Expr, law: MultiNormal) -> "Comparison":
        """Ours is compared wherever the moment exists. Theirs may state the same conditions."""
        ours, conditions = bare(ours)
        theirs = bare(theirs)[0] if bare(theirs)[1] == conditions else theirs
        pairs = [law.pair(i, j) for i, j in combinations(range(len(law.cov)), 2)]
        bounds = {
            pair.cov: sp.sqrt(pair.var_i * pair.var_j)
            for pair in pairs
            if pair.cov.is_Symbol and not sp.Tuple(*(own[:2] for own in pairs)).has(pair.cov)
        }
        left = equality.difference(theirs, ours, bounds)
        if (
            left is None
            or left.has(sp.I, equality.Plackett)
            or length(theirs - ours) < length(left)
        ):
            left = left if left == 0 else theirs - ours
        return cls(ours, left)

    def suspects(self, points: Points, bits: int) -> Iterator[Target]:
        """Where the difference is largest beside our formula, if it shows in `bits`."""
        left = self.difference
        if (
            left is None
            or left == 0
            or length(left) > _MOST_LENGTH
            or not is_closed_form(left + self.ours)
        ):
            return
        scored = [(self._share(left, point), point) for point in points.far_and_wide(left)]
        visible = sorted(
            (row for row in scored if row[0] > -bits), key=lambda row: -min(row[0], -10)
        )
        yield from (Target(iter([point]), False) for _, point in visible[:_SUSPECTS])

    def _share(self, left: sp.Expr, point: Point) -> float:
        """Its binary logarithm."""
        with suppress(ArithmeticError, NpnsymError):
            gap, whole = (
                value_at(e, [*point], [*point.values()], 8, 200) for e in (left, self.ours)
            )
            if not gap.contains(0):
                return size(gap) - size(whole) if not whole.contains(0) else 0
        return -inf
