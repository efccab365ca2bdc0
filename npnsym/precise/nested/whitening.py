"""h in as few independent normal variables as it needs."""

from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple

import sympy as sp

from npnsym.analysis.balls import constant, rational
from npnsym.analysis.lines import Line, Slopes, directions, line_of
from npnsym.analysis.spelling import GATES, rebuilt, spelt_out
from npnsym.inputs.laws import MultiNormal

_BITS = 480  # to which an irrational slope or entry is kept
_NEGLIGIBLE = sp.S.Half ** (_BITS - 60)  # a share of a variance that only this rounding leaves


class Whitened(NamedTuple):
    """A spelt-out function of independent normal variables with zero means."""

    h: sp.Expr
    variables: tuple[sp.Symbol, ...]
    variances: tuple[sp.Rational, ...]


@lru_cache(maxsize=64)
def whitened(h: sp.Expr, law: MultiNormal, backward: bool = False) -> Whitened:
    """The k-th linear form in h depends on the first k variables alone.

    The forms are only a hint: any variable that h needs beyond them stays in the result. One in
    which h is a polynomial is averaged out.
    """
    basis = _Basis(law, _forms(h, law, backward))
    result = basis.changed(h)
    for y, var in basis.variances.items():
        if (coefficients := _coefficients(result, y)) is not None:
            moments = (prod(range(1, 2 * k, 2)) * var**k for k in range(len(coefficients)))
            result = sp.Add(*map(sp.Mul, coefficients[::2], moments))
    used = {y: var for y, var in basis.variances.items() if result.has_free(y)}
    return Whitened(spelt_out(result), tuple(used), tuple(used.values()))


def _is_ring(expr: Any) -> bool:
    return bool(
        expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and expr.exp > 0)
    )


def _forms(h: sp.Expr, law: MultiNormal, backward: bool) -> Iterator[Slopes]:
    """Those in gates, then those in other functions, and then any."""
    curved = [part for part in sp.preorder_traversal(h) if part.args and not _is_ring(part)]
    for group in ([part for part in curved if isinstance(part, GATES)], curved, law.variables):
        found = [slopes for part in group for slopes in directions(part, law.variables)]
        yield from found[::-1] if backward else found


def _exact(number: sp.Expr) -> sp.Rational:
    return number if number.is_Rational else rational(constant(number, _BITS).mid())


class _Basis:
    """Each variable is what one form adds to those before it, by Gram and Schmidt's process."""

    def __init__(self, law: MultiNormal, forms: Iterator[Slopes]) -> None:
        self._law, self.variances = law, dict[sp.Symbol, sp.Rational]()
        self._loadings: dict[sp.Symbol, list[sp.Rational]] = {}
        left = cov = sp.Matrix(law.cov).applyfunc(_exact)
        for slopes in dict.fromkeys(forms):
            row = sp.Matrix([list(map(_exact, slopes))])
            gains = left * row.T
            if (var := (row * gains)[0]) > _NEGLIGIBLE * (row * cov * row.T)[0]:
                left = left - gains * gains.T / var
                y = sp.Dummy(f"y{len(self.variances)}", real=True)
                self.variances[y], self._loadings[y] = var, list(gains / var)

    def changed(self, expr: Any) -> Any:
        variables = self._law.variables
        if not expr.has_free(*variables):
            return expr
        if line := line_of(expr, variables):
            return self._moved(line)
        if expr.is_Relational:
            return expr.func(self.changed(expr.lhs - expr.rhs), 0, evaluate=False)
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*(tuple(map(self.changed, c)) for c in expr.args), evaluate=False)
        lines = [term for term in expr.args if expr.is_Add and line_of(term, variables)]
        if len(lines) > 1:
            others = (term for term in expr.args if term not in lines)
            return sp.Add(self.changed(sp.Add(*lines)), *map(self.changed, others))
        return rebuilt(expr, list(map(self.changed, expr.args)))

    def _moved(self, line: Line) -> sp.Expr:
        scale = next((slope for slope in line.slopes if slope != 0), sp.S.One)
        exact = [_exact(slope / scale) for slope in line.slopes]
        weights = {y: sp.Add(*map(sp.Mul, exact, own)) for y, own in self._loadings.items()}
        shares = {y: weight**2 * self.variances[y] for y, weight in weights.items()}
        kept = (y for y, share in shares.items() if share > _NEGLIGIBLE * sum(shares.values()))
        return sp.Add(*(scale * weights[y] * y for y in kept), line.at(self._law.mean))


def _coefficients(expr: Any, y: sp.Symbol) -> Any:
    """Of each power of y; or None if it is no polynomial in y."""
    if expr == y or not expr.has_free(y):
        return [sp.S.Zero, sp.S.One] if expr == y else [expr]
    if not _is_ring(expr):
        return None
    parts = [
        _coefficients(a, y) for a in ([expr.base] * int(expr.exp) if expr.is_Pow else expr.args)
    ]
    if None in parts:
        return None
    if expr.is_Add:
        return [sp.Add(*column) for column in zip_longest(*parts, fillvalue=0)]
    return reduce(_convolved, parts)


def _convolved(a: list[sp.Expr], b: list[sp.Expr]) -> list[sp.Expr]:
    places = range(len(a) + len(b) - 1)
    return [sp.Add(*(u * b[n - k] for k, u in enumerate(a) if 0 <= n - k < len(b))) for n in places]
