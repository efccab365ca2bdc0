"""The lines for two quantisers. Every pair of their steps goes the same way."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import sympy as sp

from npnsym.derivation import reasons
from npnsym.derivation.means import Cov, applied
from npnsym.derivation.step import Line, Reason
from npnsym.display.layout import inline
from npnsym.inputs.laws import X_I, X_J
from npnsym.symbols import x
from npnsym.writing.staircases import DoubleSum

_MOST_WRITTEN_OUT = 5


def lines(total: DoubleSum, letters: Sequence[str], tau: sp.Expr) -> Iterator[Line]:
    """The last one is the result."""
    for letter, side in zip(letters, total.distinct):
        reason = Reason(
            "Thresholds",
            f"The thresholds {inline(side.threshold)} are {_listed(side.stairs.thresholds)}, and "
            f"the heights {inline(side.height)} of the steps are {_listed(side.stairs.heights)}.",
        )
        steps = side.summed(side.height * sp.Heaviside(x - side.threshold))
        yield Line(reason, applied(letter, side.stairs.expr, x), side.stairs.base + steps)
    first, second = (sp.Heaviside(v - side.threshold) for v, side in zip((X_I, X_J), total.sides))
    pair = Cov.of(first, second, total.law.as_vector())
    yield Line(
        Reason("Linearity", "A covariance is linear in each factor."), tau, total.summed(pair)
    )
    yield Line(reasons.PROBABILITIES, pair, total.term)
    yield Line(Reason("Result", "Substitute this in the sum."), tau, total.summed(total.term), True)


def _listed(values: Sequence[sp.Expr]) -> str:
    gaps = {after - before for before, after in pairwise(values)}
    if gaps == {0}:
        return f"all {inline(values[0])}"
    if len(gaps) == 1 and len(values) > _MOST_WRITTEN_OUT:
        return rf"{inline(values[0])}, {inline(values[1])}, $\ldots$, {inline(values[-1])}"
    return ", ".join(map(inline, values))
