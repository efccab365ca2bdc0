"""Each moment of a transform, as the sum of what the families give for its parts."""

from contextlib import suppress
from functools import lru_cache

import sympy as sp

from npnsym.analysis.symmetry import symmetry
from npnsym.analysis.transform import Transform
from npnsym.elementary.table import EVEN, ODD
from npnsym.errors import DivergenceError, InputError
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.symbolic import family, polynomials, powers
from npnsym.symbolic.normal_form import PLAIN, normal_form, oriented
from npnsym.symbolic.parts import Parts, parts_of
from npnsym.symbolic.patterns import pattern
from npnsym.symbolic.unevaluated.covariance import covariance_of
from npnsym.symbolic.unevaluated.expectation import expectation_of

_ZERO = sp.S.Zero
_MOST_CASES = 7  # the degree up to which a polynomial's derivatives are listed one by one


def checked_parts(f: Transform, power: int, normal: Normal) -> Parts:
    parts = parts_of(f.expr, normal.mean == 0)
    try:
        parts.conditions(power, normal)
    except DivergenceError:
        if f.parameters or normal.var.free_symbols or normal.mean.free_symbols:
            raise
        # Where the rules break down, the mean alone may still make the moment finite.
        f.require_moment(power, normal)
        return Parts(f.expr, {}, {}, _ZERO, {}, _ZERO, f.expr)
    return parts


@lru_cache(maxsize=256)
def derivatives(f: Transform, normal: Normal, orders: range) -> list[sp.Expr]:
    """E f^(k)(X) for each k in `orders`."""
    if normal.var != 0:
        return _derivatives(checked_parts(f, 1, normal), normal, orders)
    return [f.derivative_at(k, normal.mean) for k in orders]


def _derivatives(parts: Parts, normal: Normal, orders: range) -> list[sp.Expr]:
    columns = [polynomials.derivatives(parts.polynomial, normal, orders)]
    if parts.family:
        columns.append(_family_derivatives(parts, normal, orders))
    if parts.powers:
        columns.append([powers.derivative(parts.powers, normal.var, sp.Integer(k)) for k in orders])
    if parts.rest != 0:
        columns.append([expectation_of(parts.rest, sp.Integer(k), normal) for k in orders])
    return [sp.Add(*row) for row in zip(*columns)]


def _family_derivatives(parts: Parts, normal: Normal, orders: range) -> list[sp.Expr]:
    """Gated terms need not visibly cancel where symmetry settles the result."""
    values = family.derivatives(parts.family, normal, orders)
    if any(shape.gate for shape in parts.family) and not normal.mean.free_symbols:
        parity, centre = symmetry(parts.family_expr, normal.mean)
        for place, k in enumerate(orders):
            if parity == (EVEN if k % 2 else ODD):
                values[place] = _ZERO if k else centre
    return values


def derivative(f: Transform, normal: Normal, k: sp.Expr) -> sp.Expr:
    """E f^(k)(X), where k may be a symbol."""
    if k.is_Integer:
        return derivatives(f, normal, range(k, k + 1))[0]
    parts = checked_parts(f, 1, normal)
    by_parity = normal.mean == 0 and max(parts.polynomial, default=0) > _MOST_CASES
    listed = {PLAIN: parts.polynomial} if parts.polynomial and not by_parity else {}
    found = pattern(parts.family | listed, normal, k)
    if found is None or any(power.logs for power in parts.powers):
        return expectation_of(f.expr, k, normal)
    general, start = found
    general += polynomials.pattern(parts.polynomial, normal.var, k) if by_parity else 0
    general += powers.derivative(parts.powers, normal.var, k) + expectation_of(
        parts.rest, k, normal
    )
    first = derivatives(f, normal, range(start)) if start else []
    cases = [(value, sp.Eq(k, n)) for n, value in enumerate(first) if not value == general == 0]
    return sp.Piecewise(*cases, (general, True))


def expectation(f: Transform, normal: Normal) -> sp.Expr:
    return derivative(f, normal, _ZERO)


@lru_cache(maxsize=256)
def pair_moment(f: Transform, g: Transform, gaussian: NormalPair, centred: bool) -> sp.Expr:
    """E f(X_i) g(X_j), less the product of the means if `centred`."""
    p, q = checked_parts(f, 2, gaussian.first), checked_parts(g, 2, gaussian.second)
    if gaussian.cov == 0:
        return (
            _ZERO if centred else expectation(f, gaussian.first) * expectation(g, gaussian.second)
        )
    start = int(centred)
    # Against a polynomial, Mehler's series ends.
    terms = [
        _finite_series(p._replace(family={}, powers={}, rest=_ZERO), q, gaussian, start),
        _finite_series(
            p._replace(polynomial={}), q._replace(family={}, powers={}, rest=_ZERO), gaussian, start
        ),
    ]
    unsolved = []
    for first, second in ((a, b) for a in _others(p) for b in _others(q)):
        value = None
        if first[0] == second[0] == "family":
            value = _family_moment(p, q, gaussian, centred)
        elif "rest" not in (first[0], second[0]) and gaussian.means == (0, 0):
            forms = powers.power_form(first[1]), powers.power_form(second[1])
            if forms[0] is not None and forms[1] is not None:
                value = powers.pair_moment(forms[0], forms[1], gaussian, centred)
        if value is None:
            unsolved.append((first[1], second[1]))
        else:
            terms.append(value)
    for left in dict.fromkeys(a for a, _ in unsolved):
        right = sp.Add(*(b for a, b in unsolved if a == left))
        terms.append(covariance_of(left, right, gaussian))
        if not centred:
            terms.append(
                expectation(Transform(left), gaussian.first)
                * expectation(Transform(right), gaussian.second)
            )
    return sp.Add(*terms)


def _family_moment(p: Parts, q: Parts, gaussian: NormalPair, centred: bool) -> sp.Expr:
    if p is not q and any(shape.gate for shape in (*p.family, *q.family)):
        first, second = (
            symmetry(p.family_expr, gaussian.mean_i),
            symmetry(q.family_expr, gaussian.mean_j),
        )
        if first.parity * second.parity == ODD:
            sides = ((p, gaussian.first), (q, gaussian.second))
            means = (_family_derivatives(*side, range(1))[0] for side in sides)
            return _ZERO if centred else sp.Mul(*means)
    return family.pair_moment(p.family, q.family, gaussian, centred)


def _others(parts: Parts) -> list[tuple[str, sp.Expr]]:
    named = (("family", parts.family_expr), ("powers", parts.powers_expr), ("rest", parts.rest))
    return [(name, expr) for name, expr in named if expr != 0]


def _finite_series(p: Parts, q: Parts, gaussian: NormalPair, start: int) -> sp.Expr:
    degrees = [
        max(s.polynomial, default=-1) for s in (p, q) if not (s.family or s.powers or s.rest != 0)
    ]
    orders = range(start, min(degrees) + 1)
    if not orders:
        return _ZERO
    first, second = (
        _derivatives(p, gaussian.first, orders),
        _derivatives(q, gaussian.second, orders),
    )
    return polynomials.mehler(first, second, gaussian.cov, start)


@lru_cache(maxsize=256)
def variance(f: Transform, normal: Normal) -> sp.Expr:
    """From the mean of f^2 where that can be solved, which gives the shorter formula."""
    parts = checked_parts(f, 2, normal)
    # The square needs the thresholds in order, and the pair rules do not.
    with suppress(InputError):
        if normal.var != 0 and parts.rest == 0 and parts.powers:
            if parts_of(f.expr**2, True).rest == 0:
                value = expectation(Transform(f.expr**2), normal) - expectation(f, normal) ** 2
                return sp.expand(value) if value.has(sp.log) else value
        elif normal.var != 0 and parts.rest == 0 and parts.family:
            whole, square = normal_form(f.expr), normal_form(f.expr**2)
            if whole is not None and square is not None:
                return family.variance(oriented(whole), oriented(square), normal)
    return pair_moment(f, f, NormalPair.twice(normal), True)


def series(f: Transform, g: Transform, gaussian: NormalPair, order: int) -> sp.Expr:
    checked_parts(f, 2, gaussian.first)
    checked_parts(g, 2, gaussian.second)
    orders = range(1, order + 1)
    if not orders or gaussian.cov == 0:
        return _ZERO
    first, second = derivatives(f, gaussian.first, orders), derivatives(g, gaussian.second, orders)
    return polynomials.mehler(first, second, gaussian.cov)
