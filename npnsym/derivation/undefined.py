"""The moments of an undefined f, which are equations (5), (6) and (8) of the paper."""

from collections.abc import Iterator

import sympy as sp

from npnsym.analysis.transform import Transform
from npnsym.derivation.means import Mean
from npnsym.derivation.smoothed import Side
from npnsym.derivation.step import Line, Reason
from npnsym.inputs.laws import X_I, X_J, NormalPair
from npnsym.special.sums import fresh_index
from npnsym.symbols import x
from npnsym.writing.notation import Series, ShownSum


def lines(first: Side, second: Side, law: NormalPair, is_of_pair: bool) -> Iterator[Line]:
    vector = law.as_vector()
    k, n, p, q, u = (fresh_index(letter, first.f.expr, second.f.expr, *law) for letter in "knpqu")
    reason = Reason(
        "Moments",
        "Expand in Taylor's series, and take the mean of each power by Isserlis' theorem. "
        "The sums converge if the derivatives grow at most geometrically.",
    )
    square = Side(f"({first.letter}^2)", Transform(first.f.expr**2), first.mean, "")
    for side in (first, square):
        mean = Mean.of(side.f.expr.xreplace({x: X_I}), vector)
        term = side.taylor(2 * u) * (law.var_i / 2) ** u / sp.factorial(u)
        yield Line(reason, mean, Series(term, u, sp.S.Zero, sp.oo, mean))
    if is_of_pair:

        def moment(p: sp.Expr, q: sp.Expr) -> sp.Expr:
            return Mean.of((X_I - law.mean_i) ** p * (X_J - law.mean_j) ** q, vector)

        weight = first.taylor(p) * second.taylor(n - p) / sp.factorial(p) / sp.factorial(n - p)
        mean = Mean.of(first.f.expr.xreplace({x: X_I}) * second.f.expr.xreplace({x: X_J}), vector)
        inner = ShownSum(weight * moment(p, n - p), p, sp.S.Zero, n)
        yield Line(reason, mean, Series(inner, n, sp.S.Zero, sp.oo, mean))
        ways = sp.factorial(k) * sp.binomial(p, k) * sp.binomial(q, k) * law.cov**k
        term = ways * moment(p - k, sp.S.Zero) * moment(sp.S.Zero, q - k)
        yield Line(reason, moment(p, q), ShownSum(term, k, sp.S.Zero, sp.Min(p, q)))
