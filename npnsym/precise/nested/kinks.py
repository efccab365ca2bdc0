"""Where each of the nested integrals is cut.

The innermost is cut where h has a kink or turns steeply. Its value is then smooth in the outer
variables, except where two such surfaces meet or one turns back: the next integral is cut there.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import combinations, product
from math import ceil, floor
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.relational import Relational

from npnsym.analysis.lines import line_of
from npnsym.analysis.spelling import GATES, rebuilt, spelt_out
from npnsym.elementary.table import row_of
from npnsym.errors import PrecisionError
from npnsym.precise.nested.numbers import Numbers
from npnsym.precise.nested.spray import Spray

_MOST_SURFACES = 300  # in one variable
_MOST_MEETING = 24  # past this, the adaptive rule is left to find where they meet
_MOST_BRANCHES = 64
_MOST_DEGREE = 4
_STEEP = 12  # the spread of a function's argument past which a rule could step over its features
_LEVELS = (-40, -8, -2, 0, 2, 8, 40)
_FLAT = 0.08  # a surface that leans less than this on a variable is a near jump in the others
_REACH = 9
_GRID = np.linspace(-1, 1, 161) + 1e-3 * np.sin(np.arange(161)) * np.hanning(161)


class Edge(IntEnum):
    """What the integrand may do at a cut."""

    KINK = 0  # or a jump
    ROOT = 1  # start as a square root, where a surface turns back
    SINGULAR = 2


def cuts_for(h: sp.Expr, spray: Spray) -> list["Cuts"]:
    """For each variable, from expressions in it and those before it at whose zeros to cut."""
    levels: list[dict[sp.Expr, Edge]] = [{} for _ in spray.variables]

    def add(u: sp.Expr, edge: Edge) -> None:
        for factor in _factors(u, spray.variables):
            last = max(k for k, y in enumerate(spray.variables) if factor.has_free(y))
            levels[last][factor] = max(edge, levels[last].get(factor, edge))

    for u, edge in _switches(h, spray):
        for branch in _branches(u):
            add(branch, edge)
    for k in reversed(range(len(levels))):
        if len(levels[k]) > _MOST_SURFACES:
            raise PrecisionError("h has too many kinks to be followed. Use smaller variances.")
        for u, edge in list(_shadows(levels[k], k, spray)) if k else ():
            add(u, edge)
    return list(map(Cuts, levels, spray.variables, spray.deviations))


def _switches(h: sp.Expr, spray: Spray) -> Iterator[tuple[sp.Expr, Edge]]:
    for part in dict.fromkeys(p for p in sp.preorder_traversal(h) if p.free_symbols and p.args):
        u = part.args[-1] if (row := row_of(part)) else part.args[0]
        if isinstance(part, Relational | sp.Max | sp.Min):
            yield from ((a - b, Edge.KINK) for a, b in combinations(part.args, 2))
        elif isinstance(part, sp.floor):
            values = spray.at(u, spray.within(_REACH))
            least, most = floor(np.nanmin(values)), ceil(np.nanmax(values))
            yield from (
                (u - n, Edge.KINK) for n in range(least, min(most, least + _MOST_SURFACES) + 1)
            )
        elif isinstance(part, sp.Abs | sp.sign | sp.Heaviside):
            yield u, Edge.KINK
        elif part.is_Pow and not (part.exp.is_Integer and part.exp > 0):
            yield u, Edge.SINGULAR
            yield from _steep(u, spray, u.as_coeff_Add()[0])
        elif row and not isinstance(part, sp.sin | sp.cos):
            yield from ((u - end, Edge.SINGULAR) for end in row.domain if end.is_finite)
            yield from _steep(u, spray, sp.S.One)


def _steep(u: sp.Expr, spray: Spray, unit: sp.Expr) -> Iterator[tuple[sp.Expr, Edge]]:
    values = spray.at(u, spray.typical)
    if unit != 0 and np.median(abs(values - np.median(values))) > _STEEP * abs(float(unit)):
        yield from ((u - level * unit, Edge.KINK) for level in _LEVELS)


def _branches(u: Any) -> list[sp.Expr]:
    """Smooth expressions, one of which equals `u` at each point. A floor is left as it is."""
    if not u.has(*GATES) or isinstance(u, sp.floor):
        return [u]
    if isinstance(u, sp.Max | sp.Min | sp.Piecewise):
        choices = [a.expr for a in u.args] if u.is_Piecewise else u.args
        return [branch for choice in choices for branch in _branches(choice)]
    if isinstance(u, sp.Abs):
        return [side * branch for branch in _branches(u.args[0]) for side in (1, -1)]
    if isinstance(u, sp.sign | sp.Heaviside):
        return [u.func(side) for side in (1, -1)]
    parts = [list(dict.fromkeys(_branches(part))) for part in u.args]
    if np.prod(list(map(len, parts)), dtype=float) > _MOST_BRANCHES:
        return [u]
    return [rebuilt(u, list(row)) for row in product(*parts)]


def _factors(u: sp.Expr, variables: tuple[sp.Symbol, ...]) -> Iterator[sp.Expr]:
    """Those that may vanish, each scaled so that like ones are equal."""
    if not u.has_free(*variables) or u.is_positive or u.has(sp.nan, sp.zoo, sp.oo, sp.I):
        return
    if line := line_of(u, variables):
        lead = next((slope for slope in line.slopes[::-1] if slope != 0), None)
        yield from () if lead is None else (sp.expand(u / lead),)
    elif u.is_Mul or u.is_Pow:
        for factor in u.args if u.is_Mul else u.args[:1]:
            yield from _factors(factor, variables)
    elif _is_small_polynomial(u, variables):
        for factor, _ in sp.Poly(u, *variables).factor_list()[1]:
            own = factor.as_expr()
            yield from _factors(own, variables) if factor.is_linear else (factor.monic().as_expr(),)
    else:
        yield u


def _is_small_polynomial(u: sp.Expr, variables: tuple[sp.Symbol, ...]) -> bool:
    is_rational = all(atom.is_Symbol or atom.is_Rational for atom in u.atoms())
    if not (is_rational and u.is_polynomial(*variables)) or u.atoms(sp.Function):
        return False
    return bool(sp.total_degree(u, *variables) <= _MOST_DEGREE)


def _root(u: sp.Expr, y: sp.Symbol) -> sp.Expr | None:
    """Where `u` is linear in y."""
    line = line_of(u, (y,))
    return -line.offset / line.slopes[0] if line and line.slopes[0] != 0 else None


def _roots(u: sp.Expr, y: sp.Symbol, near: float) -> list[sp.Expr]:
    """Where `u` is linear or quadratic in y. They need not be real.

    Complex ones that are `near` the line give the point beside them.
    """
    if (root := _root(u, y)) is not None:
        return [root]
    if u.has(*GATES) or (vertex := _root(slope := u.diff(y), y)) is None:
        return []
    square = -2 * u.xreplace({y: vertex}) / slope.diff(y)
    reach = sp.Pow(sp.expand(square), sp.S.Half, evaluate=False)
    roots = [
        sp.Add(vertex, sp.Mul(side, reach, evaluate=False), evaluate=False) for side in (1, -1)
    ]
    beside = sp.Piecewise((vertex, sp.Gt(square, -0.4 * near**2, evaluate=False)), evaluate=False)
    return ([] if square.is_nonpositive else roots) + ([beside] if near else [])


def _shadows(own: dict[sp.Expr, Edge], k: int, spray: Spray) -> Iterator[tuple[sp.Expr, Edge]]:
    """The places in the outer variables at which the integral over the k-th is not smooth."""
    y, variables = spray.variables[k], spray.variables
    few = len(own) <= _MOST_MEETING
    for u in own if few else ():
        moved = spray.typical.copy()
        moved[k] = moved[k, ::-1]
        values = spray.at(u, spray.typical)
        if np.median(abs(spray.at(u, moved) - values)) < _FLAT * np.median(
            abs(values - values[::-1])
        ):
            far = sp.Rational(_REACH * spray.deviations[k])
            yield from ((u.xreplace({y: side * far}), Edge.KINK) for side in (-1, 0, 1))
        if line := line_of(u, (y,)):
            yield line.slopes[0], Edge.SINGULAR
        elif _is_small_polynomial(u, variables):
            yield sp.discriminant(u, y), max(Edge.ROOT, own[u])
    for u, v in combinations(own, 2) if few else ():
        if (root := _root(u, y)) is not None or (root := _root(v, y)) is not None:
            met = (u + v).xreplace({y: root})
            yield sp.together(met) if root.has(sp.Pow) else met, max(own[u], own[v])
        elif _is_small_polynomial(u, variables) and _is_small_polynomial(v, variables):
            yield sp.resultant(u, v, y), max(own[u], own[v])


class Cuts:
    """The zeros of one level's surfaces, for many values of the outer variables at once."""

    def __init__(self, own: dict[sp.Expr, Edge], y: sp.Symbol, deviation: float) -> None:
        self._y, self._edges = y, own
        self._roots = {
            u: roots for u in own if (roots := _roots(u, y, deviation * (own[u] is Edge.SINGULAR)))
        }
        self._curved = [u for u in own if u not in self._roots]

    @property
    def cost(self) -> int:
        """In evaluations for each outer point."""
        return len(self._roots) + 300 * len(self._curved)

    def __call__(
        self, outer: dict[sp.Symbol, Any], reach: Any, numbers: Numbers
    ) -> Iterator[tuple[Any, Edge]]:
        """Columns of values of y, each with its kind. Past `reach` they mean nothing."""
        at = numbers.evaluator(outer)
        for u, roots in self._roots.items():
            yield from ((np.broadcast_to(at(r), reach.shape), self._edges[u]) for r in roots)
        for u in self._curved:
            # A singularity off the real line is nearest at a turning point.
            for own in (
                (u, u.diff(self._y))
                if self._edges[u] is Edge.SINGULAR and not u.has(*GATES)
                else (u,)
            ):
                columns = self._searched(spelt_out(own), outer, reach, numbers)
                yield from ((column, self._edges[u]) for column in columns)

    def _searched(
        self, u: sp.Expr, outer: dict[sp.Symbol, Any], reach: Any, numbers: Numbers
    ) -> list[Any]:
        """By changes of sign on a grid that includes each turning point, so that no pair hides."""
        rough = {symbol: values.astype(float) for symbol, values in outer.items()}

        def at(rows: Any, y: Any, own: dict = rough, arithmetic: Numbers = Numbers(True)) -> Any:  # noqa: B008
            point = {symbol: values[rows] for symbol, values in own.items()}
            return np.broadcast_to(arithmetic.evaluator(point | {self._y: y})(u), y.shape)

        every, grid = np.arange(len(reach))[:, None], reach[:, None] * _GRID
        rises = np.diff(at(every, grid)) > 0
        rows, places = np.nonzero(rises[:, 1:] != rises[:, :-1])
        step = 1e-7 * reach[rows]
        grid[rows, places + 1] = _bisected(
            lambda y: at(rows, y + step) > at(rows, y - step),
            grid[rows, places],
            grid[rows, places + 2],
            26,
        )
        grid.sort()
        above = at(every, grid) > 0
        rows, places = np.nonzero(above[:, 1:] != above[:, :-1])
        roots = _bisected(lambda y: at(rows, y) > 0, grid[rows, places], grid[rows, places + 1], 54)
        if not numbers.in_floats and len(rows):
            step = 1e-6 * reach[rows]
            slopes = numbers.of((at(rows, roots + step) - at(rows, roots - step)) / (2 * step))
            roots = numbers.of(roots)
            for _ in range(numbers.bits // 24):
                roots = roots - at(rows, roots, outer, numbers) / slopes
        ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
        table = numbers.of(np.full((ranks.max(initial=-1) + 1, len(reach)), np.inf))
        table[ranks, rows] = roots
        return list(table)


def _bisected(holds: Any, lower: Any, upper: Any, steps: int) -> Any:
    """Where `holds` changes."""
    start = holds(lower)
    for _ in range(steps if len(lower) else 0):
        middle = (lower + upper) / 2
        same = holds(middle) == start
        lower, upper = np.where(same, middle, lower), np.where(same, upper, middle)
    return (lower + upper) / 2
