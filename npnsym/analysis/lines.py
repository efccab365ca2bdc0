"""The linear forms through which a function of several variables depends on them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import sympy as sp
from sympy.core.relational import Relational
from sympy.polys.matrices import DomainMatrix

from npnsym.analysis.spelling import GATES, is_gated
from npnsym.symbols import x

Variables = tuple[sp.Symbol, ...]
Slopes = tuple[sp.Expr, ...]


class Line(NamedTuple):
    """slopes . X + offset."""

    slopes: Slopes
    offset: sp.Expr

    def at(self, variables: Sequence[sp.Expr]) -> sp.Expr:
        return sp.Add(*(a * v for a, v in zip(self.slopes, variables)), self.offset)


class Ridge(NamedTuple):
    """f(slopes . X), with f in `ns.x`."""

    f: sp.Expr
    slopes: Slopes


@lru_cache(maxsize=4096)
def line_of(expr: sp.Basic, variables: Variables) -> Line | None:
    if not isinstance(expr, sp.Expr):
        return None
    if expr in variables:
        return Line(tuple(sp.S(int(v == expr)) for v in variables), sp.S.Zero)
    if not expr.has_free(*variables):
        return Line((sp.S.Zero,) * len(variables), expr)
    if expr.is_Add:
        lines = [line for term in expr.args if (line := line_of(term, variables))]
        if len(lines) == len(expr.args):
            slopes = tuple(sp.Add(*column) for column in zip(*(line.slopes for line in lines)))
            return Line(slopes, sp.Add(*(line.offset for line in lines)))
    if expr.is_Mul:
        scale, rest = expr.as_independent(*variables)
        if not rest.is_Mul and (line := line_of(rest, variables)):
            return Line(tuple(scale * slope for slope in line.slopes), scale * line.offset)
    return None


def has_gate(expr: sp.Basic, variables: Variables) -> bool:
    if variables == (x,):
        return is_gated(expr)
    return any(gate.has_free(*variables) for gate in expr.atoms(*GATES))


def directions(expr: sp.Basic, variables: Variables) -> list[Slopes]:
    """The slopes of its largest linear parts, each with the first number scaled to 1."""
    return list(dict.fromkeys(map(_scaled, filter(any, _slopes_in(expr, variables)))))


def _slopes_in(expr: sp.Basic, variables: Variables) -> Iterator[Slopes]:
    if isinstance(expr, Relational):
        expr = expr.lhs - expr.rhs
    if line := line_of(expr, variables):
        yield line.slopes
        return
    parts = expr.args
    if expr.is_Add:  # its linear terms count as one form
        lines = [term for term in parts if line_of(term, variables)]
        parts = (sp.Add(*lines), *(term for term in parts if term not in lines))
    for part in parts:
        yield from _slopes_in(part, variables)


def _scaled(slopes: Slopes) -> Slopes:
    lead = next(slope for slope in slopes if slope != 0)
    number = lead.as_independent(*lead.free_symbols, as_Add=False)[0]
    return tuple(slope / number for slope in slopes)


@lru_cache(maxsize=1024)
def ridge_of(expr: sp.Expr, variables: Variables) -> Ridge | None:
    """As a function of one linear form, if it is one."""
    if variables == (x,):
        return Ridge(expr, (sp.S.One,))
    found = directions(expr, variables)
    if not found or any(dependence((found[0], other)) is None for other in found[1:]):
        return None
    slopes = min(found, key=lambda own: sum(len(slope.free_symbols) for slope in own))
    pivot = next(k for k, slope in enumerate(slopes) if slope != 0)
    point = {v: x / slopes[k] if k == pivot else sp.S.Zero for k, v in enumerate(variables)}
    return Ridge(expr.xreplace(point), slopes)


@lru_cache(maxsize=4096)
def dependence(rows: tuple[Slopes, ...]) -> list[sp.Expr] | None:
    """Weights that make a least set of the rows add up to 0. None if they are independent."""
    if all(sum(map(bool, column)) < 2 for column in zip(*rows)):
        return None
    columns = list(map(list, zip(*rows)))
    matrix = DomainMatrix.from_list_sympy(len(columns), len(rows), columns, extension=True)
    found = matrix.to_field().nullspace(divide_last=True).to_Matrix().tolist()
    return found[0] if found else None
