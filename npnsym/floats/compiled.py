"""An expression as a plain NumPy function, with no check on its rounding."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
from sympy.printing.numpy import SciPyPrinter

from npnsym.inputs.matrices import Array
from npnsym.special.gram import GramRoot
from npnsym.special.normal import NormalCDF, NormalSpread

_MOST_MULTIPLIED = 8


class _Printer(SciPyPrinter):
    def _print_Pow(self, expr: sp.Pow, rational: bool = False) -> str:
        """NumPy's power is many times slower than its product."""
        base, twice = self._print(expr.base), 2 * expr.exp
        if not (twice.is_Integer and 2 < twice <= 2 * _MOST_MULTIPLIED) or twice == 4:
            return str(super()._print_Pow(expr, rational))
        factors = ["b"] * int(twice // 2) + [self._module_format("numpy.sqrt") + "(b)"] * int(
            twice % 2
        )
        return f"(lambda b: {'*'.join(factors)})({base})"

    def _as_ordered_terms(self, expr: sp.Add, order: str | None = None) -> list[sp.Expr]:
        """A leading minus sign costs a pass over the array."""
        return sorted(expr.args, key=lambda term: term.could_extract_minus_sign())

    def _print_Integer(self, expr: sp.Integer) -> str:
        return str(expr) if abs(expr) < 2**53 else self._print_Rational(expr)

    def _print_Rational(self, expr: sp.Rational) -> str:
        return f"({expr.p}/{expr.q})"


@lru_cache(maxsize=512)
def on_arrays(expr: Any, *symbols: sp.Symbol) -> Callable[..., Any]:
    """The source that SymPy generates holds numbers and known functions, and no caller's name."""
    printer = _Printer({"fully_qualified_modules": False, "inline": True, "strict": True})
    body = list(expr) if isinstance(expr, tuple) else expr
    try:
        return sp.lambdify(symbols, body, ["scipy", "numpy"], printer, dummify=True, cse=True)
    except NotImplementedError:  # SciPy lacks a function, so floats can say nothing
        return lambda *values: np.full(np.shape(values[0]), np.nan)


class OnTiles:
    """A formula in an entry, its row's symbols and its column's.

    What depends on the row alone, or on the column alone, is worked out once for each variable.
    """

    def __init__(
        self,
        expr: sp.Expr,
        entry: sp.Symbol,
        rows: Sequence[sp.Symbol],
        columns: Sequence[sp.Symbol],
    ) -> None:
        self._sides = set(rows), set(columns)
        self._hoisted: tuple[dict[sp.Expr, sp.Symbol], ...] = ({}, {})
        plain = expr.replace(GramRoot, lambda c, p: sp.sqrt(p - c**2))
        body = self._hoist(plain.rewrite(NormalCDF, sp.erfc).rewrite(NormalSpread, sp.exp))
        names = [name for side in self._hoisted for name in side.values()]
        self.tile = on_arrays(body, entry, *names)
        self._parts = [
            on_arrays(tuple(side), *own) for side, own in zip(self._hoisted, (rows, columns))
        ]

    def sides(self, *values: Array) -> list[list[Array]]:
        """The hoisted values of every variable: as a row, and as a column."""
        return [
            [np.broadcast_to(v, values[0].shape) for v in part(*values)] for part in self._parts
        ]

    def _hoist(self, expr: sp.Expr) -> sp.Expr:
        if expr.is_Rational:
            return expr
        for side, hoisted in zip(self._sides, self._hoisted):
            if expr.free_symbols <= side:
                return hoisted.setdefault(expr, sp.Dummy())
        if expr.is_Add or expr.is_Mul:
            groups: list[list[sp.Expr]] = [[], []]
            mixed: list[sp.Expr] = []
            for part in expr.args:
                place = next(
                    (k for k, side in enumerate(self._sides) if part.free_symbols <= side), None
                )
                (mixed if place is None else groups[place]).append(part)
            parts = [expr.func(*group) for group in groups if group] + mixed
            return expr.func(*map(self._hoist, parts))
        return expr.func(*map(self._hoist, expr.args)) if expr.args else expr
