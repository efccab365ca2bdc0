"""An expression with kinks and jumps as smooth pieces between exact thresholds."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cmp_to_key, lru_cache, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import sympy as sp
from sympy.core.relational import Relational

from npnsym.analysis.balls import HOLDS, sign_of
from npnsym.analysis.precision import Undefined
from npnsym.analysis.spelling import COMBINATIONS, STAIRS, is_gated
from npnsym.analysis.switches import singular_parts
from npnsym.analysis.zeros import SIGN_PRESERVING, bounds, decided_sign, linear, union, zeros
from npnsym.symbols import x

_MOST_STAIRS = 1024


@cmp_to_key
def _in_order(a: sp.Expr, b: sp.Expr) -> int:
    return 0 if a == b else decided_sign(a - b)


class Pieces(NamedTuple):
    """values[k] holds between cuts[k - 1] and cuts[k]."""

    cuts: tuple[sp.Expr, ...]
    values: tuple[Any, ...]


class _NotFinite(Exception):
    """The thresholds are infinitely many, or have no exact form."""


@lru_cache(maxsize=512)
def pieces(expr: sp.Expr) -> Pieces | None:
    try:
        return _pieces(expr, -sp.oo, sp.oo)
    except (_NotFinite, Undefined):
        return None


def _pieces(expr: Any, least: sp.Expr = -sp.oo, most: sp.Expr = sp.oo) -> Pieces:
    """The caller clips the value to [least, most], so stairs outside that range may be left out."""
    if isinstance(expr, sp.Expr) and not is_gated(expr):
        return Pieces((), (expr,))
    if isinstance(expr, Relational):
        holds = HOLDS[expr.rel_op]
        return _split(_pieces(expr.lhs - expr.rhs), lambda _, side: sp.S(side in holds))
    if isinstance(expr, sp.Abs):
        return _split(_pieces(expr.args[0]), lambda u, side: side * u)
    if isinstance(expr, sp.sign | sp.Heaviside):
        return _split(_pieces(expr.args[0], -1, 1), lambda _, s: expr.func(s, *expr.args[1:]))
    if isinstance(expr, sp.Max | sp.Min):
        fixed = [a for a in expr.args if a.is_number]
        if fixed:
            least, most = (fixed[0], most) if isinstance(expr, sp.Max) else (least, fixed[0])
        side = 1 if isinstance(expr, sp.Max) else -1
        parts = [_pieces(argument, least, most) for argument in expr.args]
        return reduce(lambda a, b: _extreme(a, b, side), parts)
    if isinstance(expr, sp.Piecewise):
        parts = [_pieces(part) for pair in expr.args for part in pair]
        return _mapped(parts, lambda *flat: _first_that_holds(flat))
    if isinstance(expr, sp.floor):
        return _stairs(_pieces(expr.args[0]), least, most)
    if isinstance(expr, sp.ceiling):
        return _mapped([_stairs(_pieces(-expr.args[0]), -most, -least)], lambda u: -u)
    if isinstance(expr, STAIRS):
        return _pieces(COMBINATIONS[type(expr)](*expr.args))
    if expr.has(*STAIRS) and (expr.is_Add or expr.is_Mul):
        fixed, rest = expr.as_independent(x)
        if fixed.is_number and rest != expr:
            ends = [end - fixed if expr.is_Add else end / fixed for end in (least, most)]
            return _mapped([_pieces(rest, *sorted(ends))], lambda u: expr.func(fixed, u))
    if not expr.args:
        return Pieces((), (expr,))
    return _mapped([_pieces(argument) for argument in expr.args], expr.func)


def _first_that_holds(flat: Sequence[Any]) -> sp.Expr:
    pairs = list(zip(flat[::2], flat[1::2]))
    value, condition = next((p for p in pairs if p[1] is not sp.false), (sp.nan, sp.true))
    return value if condition is sp.true else sp.Piecewise(*pairs)


def _mapped(parts: Sequence[Pieces], combine: Callable[..., Any]) -> Pieces:
    """`combine` of the parts' values, on each interval that their cuts leave."""
    cuts: list[sp.Expr] = []
    for cut in dict.fromkeys(cut for part in parts for cut in part.cuts):
        place = _place(cuts, cut)
        if place == len(cuts) or _in_order(cuts[place]) != _in_order(cut):
            cuts.insert(place, cut)
    columns = []
    for part in parts:
        ends = [0, *(_place(cuts, cut) + 1 for cut in part.cuts), len(cuts) + 1]
        columns.append([v for v, (a, b) in zip(part.values, pairwise(ends)) for _ in range(a, b)])
    return _joined(zip([-sp.oo, *cuts], (combine(*row) for row in zip(*columns))))


def _place(cuts: list[sp.Expr], cut: sp.Expr) -> int:
    return bisect_left(cuts, _in_order(cut), key=_in_order)


def _joined(starts: Any) -> Pieces:
    """From (start, value) pairs, leaving out the cuts across which nothing changes."""
    kept: list[tuple[sp.Expr, Any]] = []
    for start, value in starts:
        if not kept or kept[-1][1] != value:
            kept.append((start, value))
    return Pieces(tuple(start for start, _ in kept[1:]), tuple(value for _, value in kept))


def intervals(whole: Pieces) -> Iterator[tuple[sp.Expr, sp.Expr, Any]]:
    return zip([-sp.oo, *whole.cuts], [*whole.cuts, sp.oo], whole.values)


def _signs(u: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> Iterator[tuple[sp.Expr, int]]:
    """Where each stretch of one sign starts within (lower, upper), and that sign."""
    # The sign may also change at a pole.
    found = union(zeros(u), *map(zeros, singular_parts(u)))
    if found.lattices or found.unsolved:
        raise _NotFinite
    inside = [
        point
        for point in dict.fromkeys(found.points)
        if (lower is -sp.oo or _in_order(lower) < _in_order(point))
        and (upper is sp.oo or _in_order(point) < _in_order(upper))
    ]
    if len(found.points) == len(inside) == 1 and u.free_symbols - {x} and (trend := _trend(u)):
        yield from ((lower, -trend), (inside[0], trend))
        return
    for a, b in pairwise([lower, *sorted(inside, key=_in_order), upper]):
        if a is -sp.oo:
            within = sp.S.One / 7 if b is sp.oo else b - 1
        else:
            within = a + 1 if b is sp.oo else (a + b) / 2
        side = sign_of(u) if u.free_symbols - {x} else None
        yield a, decided_sign(u.xreplace({x: within})) if side is None else side


def _trend(u: sp.Expr) -> int | None:
    """1 if it rises along the whole line, and -1 if it falls, as far as its symbols show."""
    if isinstance(u, SIGN_PRESERVING) and not isinstance(u, sp.Abs):
        return _trend(u.args[0])
    if line := linear(u):
        return decided_sign(line[0])
    return None if list(singular_parts(u)) else sign_of(u.diff(x))


def _split(whole: Pieces, branch: Callable[[sp.Expr, int], Any]) -> Pieces:
    return _joined(
        (start, branch(u, side))
        for lower, upper, u in intervals(whole)
        for start, side in _signs(u, lower, upper)
    )


def _extreme(a: Pieces, b: Pieces, wanted: int) -> Pieces:
    return _joined(
        (start, u if side == wanted else v)
        for lower, upper, (u, v) in intervals(_mapped([a, b], lambda *pair: pair))
        for start, side in _signs(u - v, lower, upper)
    )


def _stairs(whole: Pieces, least: sp.Expr, most: sp.Expr) -> Pieces:
    """The floor of a piecewise linear function."""
    starts = []
    for lower, upper, u in intervals(whole):
        line = linear(u)
        if line is None and (ends := bounds(u)):
            starts += _bounded_stairs(u, lower, upper, *ends)
            continue
        if line is None or sp.Tuple(*line, lower, upper).free_symbols:
            raise _NotFinite
        slope, intercept = line
        if slope == 0:
            starts.append((lower, sp.floor(u)))
            continue
        bottom, top = sorted(slope * end + intercept for end in (lower, upper))
        first = sp.floor(min(max(bottom, least), top - 1 if top - 1 > bottom else bottom))
        last = max(first, sp.ceiling(min(top, most + 1)) - 1)
        if not last - first < _MOST_STAIRS:
            raise _NotFinite
        levels = [sp.Integer(n) for n in range(first, last + 1)]
        cuts = [(n - intercept) / slope for n in levels[1:]]
        order = 1 if slope > 0 else -1
        starts += zip([lower, *cuts[::order]], levels[::order])
    return _joined(starts)


def _bounded_stairs(
    u: sp.Expr, lower: sp.Expr, upper: sp.Expr, least: sp.Expr, most: sp.Expr
) -> list[tuple[sp.Expr, sp.Expr]]:
    """The floor of a function with values in (least, most), as a sum of steps."""
    if not most - least < _MOST_STAIRS:
        raise _NotFinite
    first = sp.floor(least)
    steps = [
        _joined((start, int(side > 0)) for start, side in _signs(u - n, lower, upper))
        for n in range(first + 1, sp.ceiling(most))
    ]
    whole = _mapped([Pieces((), (first,)), *steps], sp.Add)
    return list(zip([lower, *whole.cuts], whole.values))
