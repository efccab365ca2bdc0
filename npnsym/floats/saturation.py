"""f as seen from a far mean, where its values round to a limit, and their gap from it counts."""

from typing import NamedTuple

import sympy as sp

from npnsym.analysis.pieces import pieces
from npnsym.analysis.transform import Transform
from npnsym.symbols import x


class Saturated(NamedTuple):
    limit: float
    gap: Transform


def near_its_limit(f: Transform, point: float) -> Saturated:
    """The same f: from its flat part at that point, or each sigmoid's limit on that side."""

    def rewritten(sigmoid: sp.Expr) -> sp.Expr:
        inner = (sigmoid.base - 1).exp if sigmoid.is_Pow else sigmoid.args[0]
        side = 1 if inner.subs(x, point).is_positive else -1
        if sigmoid.is_Pow:
            return sigmoid if side > 0 else 1 - 1 / (1 + sp.exp(-inner))
        if isinstance(sigmoid, sp.tanh):
            return side - side * 2 / (1 + sp.exp(2 * side * inner))
        return side - side * sp.erfc(side * inner, evaluate=False)

    if (whole := pieces(f.expr)) and whole.cuts:
        level = whole.values[sum(float(cut) < point for cut in whole.cuts)]
        if level.is_Rational:
            return Saturated(float(level), Transform(f.expr - level))
    if (expr := f.expr.replace(_is_sigmoid, rewritten)) == f.expr:
        return Saturated(0, f)
    limit, gap = sp.expand_mul(expr, deep=False).as_independent(x, as_Add=True)
    return Saturated(float(limit), Transform(gap))


def _is_sigmoid(part: sp.Basic) -> bool:
    if part.is_Pow and part.exp == -1:
        return isinstance(part.base - 1, sp.exp)
    return isinstance(part, sp.erf | sp.tanh)
