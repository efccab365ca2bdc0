"""What a numerical method returns."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import accumulate
from typing import Any, NamedTuple

import mpmath
from flint import arb, ctx

from npnsym.analysis.precision import ZERO, to_mpf
from npnsym.precise.context import working


class Method(StrEnum):
    AUTO = "auto"
    CLOSED = "closed"
    MOMENTS = "moments"
    TAYLOR = "taylor"
    HERMITE = "hermite"
    QUADRATURE = "quadrature"
    # The last two are not the caller's to choose.
    SERIES = "series"  # the quickest of the three
    PANELS = "gauss-legendre"  # a second quadrature, which never takes the trapezoid rule


SERIES = (Method.MOMENTS, Method.TAYLOR, Method.HERMITE)


class Outcome(NamedTuple):
    """A ball that holds the true value; and for a series, the partial sum at each order.

    The ball's midpoint is then the last of them, and `rounding` is its error but for the tail.
    """

    ball: arb
    method: Method
    partial_sums: Sequence[Any] = ()
    rounding: arb = ZERO
    proved: bool = True

    @property
    def order(self) -> int | None:
        return len(self.partial_sums) - 1 if self.partial_sums else None


def partial_sums(terms: Sequence[arb]) -> list[Any]:
    """In mpmath. Whoever calls bounds the error of the one that they keep."""
    with working(ctx.prec) as context:
        sums = accumulate(context.make_mpf(to_mpf(term)._mpf_) for term in terms)
        return [mpmath.mp.make_mpf(total._mpf_) for total in sums]
