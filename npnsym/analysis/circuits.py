"""A product of steps whose linear forms are dependent, as a sum of products of fewer steps."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.zeros import decided_sign


def without_circuit(
    weights: Mapping[int, sp.Expr], offsets: Sequence[sp.Expr]
) -> Iterator[tuple[sp.Expr, tuple[int, ...]]]:
    """The weight of each shorter product, and the steps that it drops.

    With these `weights`, the steps' arguments add up to a constant. So they cannot all have the
    sign that opposes it: the product with 1 - H in place of each of the `shut` steps is 0. That
    product's longest term is the one sought.
    """
    level = sp.expand(sp.Add(*(weight * offsets[k] for k, weight in weights.items())))
    sides = {side: [k for k in weights if decided_sign(weights[k]) == side] for side in (1, -1)}
    if (sign := sign_of(level)) is None:
        cases = [(sp.Heaviside(side * level), shut) for side, shut in sides.items()]
    else:
        cases = [(sp.S.One, sides[sign] if sign else min(sides.values(), key=len))]
    for share, shut in cases:
        for count in range(1, len(shut) + 1):
            yield from (
                (-((-1) ** count) * share, dropped) for dropped in combinations(shut, count)
            )
