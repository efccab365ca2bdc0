"""A sum that is symmetric in i and j, said once."""

from collections.abc import Mapping

import sympy as sp

from npnsym.symbolic.algebra.writing import Monomial, collect, size
from npnsym.writing import terms as flat
from npnsym.writing.notation import Mirrored
from npnsym.writing.terms import ONE, Terms, atom

_WORTH_MIRRORING = 7  # operations


def mirrored(terms: Terms, exchange: Mapping[sp.Symbol, sp.Expr]) -> Terms:
    """Those that `exchange` takes to one another are joined in one term."""
    exprs = {term.as_expr(): term for term in terms}
    images = {expr: expr.xreplace(exchange) for expr in exprs}
    paired = [expr for expr, image in images.items() if image != expr and image in exprs]
    first = [expr for expr in paired if _leaning(expr) > _leaning(images[expr])]
    if sum(map(size, first)) < _WORTH_MIRRORING or 2 * len(first) != len(paired):
        return terms
    shared = Monomial(sp.S.One, flat.common_factor(terms))
    if shared.as_expr().xreplace(exchange) != shared.as_expr():
        shared = ONE
    half = collect(flat.product([flat.inverse(shared)], [exprs[expr] for expr in first]), 1)
    both = shared.times(atom(Mirrored(half, half.xreplace(exchange)))[0])
    return [*(term for expr, term in exprs.items() if expr not in paired), both]


def _leaning(expr: sp.Expr) -> tuple[int, str]:
    """Of two mirror images, the one that is shown has more of i than of j."""
    text = sp.srepr(expr)
    ends = [text.count(f"{letter}'") - text.count("ij'") * (letter == "j") for letter in "ij"]
    return ends[0] - ends[1], text.translate(str.maketrans("ij", "ji"))
