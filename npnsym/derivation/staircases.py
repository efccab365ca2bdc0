"""Two quantisers, as a double sum over their thresholds."""

from collections.abc import Iterator
from itertools import pairwise

import sympy as sp
from sympy.core.symbol import Str

from npnsym.analysis.pieces import Pieces, pieces
from npnsym.analysis.problem import Problem
from npnsym.analysis.transform import Transform
from npnsym.derivation import reasons
from npnsym.derivation.means import Cov, applied
from npnsym.derivation.step import Line, Reason
from npnsym.display.layout import inline
from npnsym.inputs.laws import X_I, X_J
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.normal import NormalCDF
from npnsym.special.sums import fresh_index
from npnsym.symbols import x
from npnsym.writing.notation import Listed, ShownSum

_FEWEST_THRESHOLDS = 3


def _stairs(f: Transform) -> Pieces | None:
    whole = pieces(f.expr)
    return whole if whole and whole.cuts and not sp.Tuple(*whole.values).has(x) else None


def are_quantisers(problem: Problem) -> bool:
    first, second = _stairs(problem.f), _stairs(problem.g)
    if not (first and second) or 0 in problem.gaussian[:3]:
        return False
    return max(len(first.cuts), len(second.cuts)) >= _FEWEST_THRESHOLDS


def lines(problem: Problem, tau: sp.Expr) -> Iterator[Line]:
    """The last one is the result."""
    law, is_alike = problem.gaussian, problem.f == problem.g
    indices = [fresh_index(letter, problem.f.expr, problem.g.expr, *law) for letter in "ab"]
    rows = zip((problem.f, problem.g), "fg", ("td", "td" if is_alike else "uw"), indices)
    cuts, heights, ranges = [], [], []
    for f, letter, (cut, height), index in rows:
        whole = _stairs(f) or Pieces((), ())
        steps = [after - before for before, after in pairwise(whole.values)]
        cuts.append(Listed(Str(cut), sp.Tuple(*whole.cuts), index))
        heights.append(Listed(Str(height), sp.Tuple(*steps), index))
        ranges.append((index, sp.S.One, sp.Integer(len(steps))))
        if letter == "f" or not is_alike:
            words = f"The thresholds ${cut}$ are {_listed(whole.cuts)}, and the heights ${height}$ "
            reason = Reason("Thresholds", words + f"of the steps are {_listed(steps)}.")
            total = ShownSum(heights[-1] * sp.Heaviside(x - cuts[-1]), *ranges[-1])
            yield Line(reason, applied(letter, f.expr, x), whole.values[0] + total)

    def double(term: sp.Expr) -> sp.Expr:
        return ShownSum(ShownSum(sp.Mul(*heights, term), *ranges[1]), *ranges[0])

    gates = (sp.Heaviside(variable - cut) for variable, cut in zip((X_I, X_J), cuts))
    pair = Cov.of(*gates, law.as_vector())
    yield Line(Reason("Linearity", "A covariance is linear in each factor."), tau, double(pair))
    h, k = ((mean - cut) / sp.sqrt(var) for mean, cut, var in zip(law.means, cuts, law[:2]))
    value = BivariateNormalCDF(h, k, law.rho, evaluate=False) - NormalCDF(h) * NormalCDF(k)
    yield Line(reasons.PROBABILITIES, pair, value)
    yield Line(Reason("Result", "Substitute this in the double sum."), tau, double(value), True)


def _listed(values: list[sp.Expr] | tuple[sp.Expr, ...]) -> str:
    gaps = {after - before for before, after in pairwise(values)}
    if gaps == {0}:
        return f"all {inline(values[0])}"
    if len(gaps) == 1 and len(values) > 5:
        return rf"{inline(values[0])}, {inline(values[1])}, $\ldots$, {inline(values[-1])}"
    return ", ".join(map(inline, values))
