"""A function of several variables with kinks, as smooth pieces on polyhedra.

A maximum has a cell for each argument that can be the largest. Every boundary must be a plane.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import sympy as sp
from sympy.core.relational import Relational

from npnsym.analysis.balls import HOLDS
from npnsym.analysis.lines import Line, Variables, has_gate, line_of, ridge_of
from npnsym.analysis.pieces import intervals, pieces
from npnsym.analysis.spelling import STAIRS
from npnsym.analysis.zeros import SIGN_PRESERVING, decided_sign
from npnsym.elementary.table import row_of
from npnsym.inputs import limits
from npnsym.symbolic.gates import Gate, Gates, Outside, in_order, independent
from npnsym.symbols import x

_MOST_FACES = 10


class Cell(NamedTuple):
    """Where all of the steps are open, the function is `value`."""

    steps: Gates
    value: Any


class Cells:
    """Each method divides one cell, so that what cannot happen there is never looked at."""

    def __init__(self, variables: Variables) -> None:
        self._variables, self._count = variables, 0

    def of(self, expr: Any, steps: Gates = ()) -> Iterator[Cell]:
        if isinstance(expr, Relational):
            for cell, side in self._signs(expr.lhs - expr.rhs, steps):
                yield Cell(cell.steps, sp.S(side in HOLDS[expr.rel_op]))
        elif isinstance(expr, sp.And | sp.Or):
            settled = sp.S(isinstance(expr, sp.Or))
            cases = [(settled, part if settled else ~part) for part in expr.args]
            yield from self._first_that_holds([*cases, (~settled, sp.true)], steps)
        elif isinstance(expr, sp.Expr) and not has_gate(expr, self._variables):
            yield Cell(steps, expr)
        elif isinstance(expr, sp.Expr) and ridge_of(expr, self._variables):
            yield from self._along_ridge(expr, steps)
        elif isinstance(expr, sp.Abs | sp.sign | sp.Heaviside):
            for cell, side in self._signs(expr.args[0], steps):
                is_size = isinstance(expr, sp.Abs)
                value = side * cell.value if is_size else expr.func(side, *expr.args[1:])
                yield Cell(cell.steps, value)
        elif isinstance(expr, sp.Piecewise):
            yield from self._first_that_holds(list(expr.args), steps)
        elif isinstance(expr, sp.Max | sp.Min):
            for cell in self._each(list(map(partial(partial, self.of), expr.args)), steps):
                yield from self._extreme(cell, 1 if isinstance(expr, sp.Max) else -1)
        elif isinstance(expr, STAIRS):
            raise Outside
        else:
            for cell in self._each(list(map(partial(partial, self.of), expr.args)), steps):
                yield Cell(cell.steps, expr.func(*cell.value) if expr.args else expr)

    def _each(self, parts: list[Callable[[Gates], Iterable[Cell]]], steps: Gates) -> Iterator[Cell]:
        """The cells that the parts leave together, with the values of them all."""
        if not parts:
            yield Cell(steps, ())
        for first in parts[0](steps) if parts else ():
            for rest in self._each(parts[1:], first.steps):
                yield Cell(rest.steps, (first.value, *rest.value))

    def _first_that_holds(self, cases: list[Any], steps: Gates) -> Iterator[Cell]:
        if not cases:
            raise Outside
        for cell in self.of(cases[0][1], steps):
            if cell.value:
                yield from self.of(cases[0][0], cell.steps)
            else:
                yield from self._first_that_holds(cases[1:], cell.steps)

    def _extreme(self, cell: Cell, wanted: int) -> Iterator[Cell]:
        for place, value in enumerate(cell.value):
            found = [cell.steps]
            for other, rival in enumerate(cell.value):
                wins = {wanted, 0} if other >= place else {wanted}  # a tie goes to the first
                sides = (own for steps in found for own in self._sides(value - rival, steps))
                found = [own.steps for own in sides if own.value in wins]
            yield from (Cell(steps, value) for steps in found)

    def _along_ridge(self, expr: sp.Expr, steps: Gates) -> Iterator[Cell]:
        ridge = ridge_of(expr, self._variables)
        if ridge is None or (whole := pieces(ridge.f)) is None:
            raise Outside
        form = Line(ridge.slopes, sp.S.Zero).at(self._variables)
        for lower, upper, value in intervals(whole):
            above = [Gate.of(Line(ridge.slopes, -lower))] if lower is not -sp.oo else []
            below = [Gate.of(Line(ridge.slopes, -upper)).flipped()] if upper is not sp.oo else []
            yield from self._cut(steps, [*above, *below], value.xreplace({x: form}))

    def _cut(self, steps: Gates, more: list[Gate], value: Any) -> Iterator[Cell]:
        """Nothing, if the cell is empty."""
        self._count += 1
        limits.require(self._count, limits.CELLS, "The number of pieces of h")
        if len(faces := in_order(dict.fromkeys((*steps, *more)))) > _MOST_FACES:
            raise Outside
        if found := independent(faces):
            yield Cell(next(iter(found)) if list(found.values()) == [1] else faces, value)

    def _signs(self, u: sp.Expr, steps: Gates) -> Iterator[tuple[Cell, int]]:
        """The cells on which `u` is smooth and has one sign; and that sign."""
        for smooth in self.of(u, steps):
            for cell in self._sides(smooth.value, smooth.steps):
                yield Cell(cell.steps, smooth.value), int(cell.value)

    def _sides(self, u: sp.Expr, steps: Gates) -> Iterator[Cell]:
        """For a `u` with no gate, with its sign as the value."""
        line = line_of(u, self._variables)
        if line and not any(line.slopes):
            yield Cell(steps, decided_sign(line.offset))
        elif line:
            yield from self._cut(steps, [Gate.of(line)], 1)
            yield from self._cut(steps, [Gate.of(line).flipped()], -1)
        elif u.is_positive or isinstance(u, sp.exp):
            yield Cell(steps, 1)
        elif u.is_Mul or (u.is_Pow and u.exp.is_Integer):
            bases, powers = zip(*(_whole_power(factor) for factor in sp.Mul.make_args(u)))
            for cell in self._each([partial(self._sides, base) for base in bases], steps):
                yield Cell(cell.steps, sp.prod(s ** abs(n) for s, n in zip(cell.value, powers)))
        elif ridge_of(u, self._variables):
            yield from self._along_ridge(sp.sign(u, evaluate=False), steps)
        else:
            yield from self._sides(self._of_like_sign(u), steps)

    def _of_like_sign(self, u: sp.Expr) -> sp.Expr:
        """A simpler function with the sign of `u`."""
        if isinstance(u, SIGN_PRESERVING):
            return u.args[0]
        groups = sp.collect(u, list(u.atoms(sp.exp)), evaluate=False) if u.is_Add else {}
        terms = [a * b for a, b in groups.items()] if len(groups) == 2 else u.args
        if u.is_Add and len(terms) == 2:
            (a, first), (b, second) = (
                t.as_independent(*self._variables, as_Add=False) for t in terms
            )
            exponents = [_exponent(first), _exponent(second)]
            if None not in exponents:
                if (side := decided_sign(a)) == decided_sign(b):
                    return sp.S(side)
                gap = sp.log(side * a) - sp.log(-side * b)
                return side * (gap + sp.expand(exponents[0] - exponents[1]))
            row = row_of(first)
            if a == -b and first.func == second.func and row and row.trend and row.inverse:
                return a * row.trend * (first.args[0] - second.args[0])
        rest = (factored := sp.factor(u)).as_coeff_Mul()[1]
        if factored != u and (rest.is_Mul or rest.is_Pow):
            return factored
        raise Outside


def _whole_power(factor: sp.Expr) -> tuple[sp.Expr, int]:
    is_whole = factor.is_Pow and factor.exp.is_Integer
    return (factor.base, int(factor.exp)) if is_whole else (factor, 1)


def _exponent(term: sp.Expr) -> Any:
    """The logarithm of a product of exponentials, or else None."""
    factors = [factor.as_base_exp() for factor in sp.Mul.make_args(term)]
    if all(base.is_positive and not base.is_Add and base.is_Atom for base, _ in factors):
        return sp.Add(*(exponent * sp.log(base) for base, exponent in factors))
    return None
