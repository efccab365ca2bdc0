"""A spelt-out expression on NumPy arrays, with no bound on its error.

The arrays hold floats, or else balls.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from operator import add, eq, ge, gt, le, lt, mul, ne
from types import SimpleNamespace
from typing import Any

import numpy as np
import sympy as sp
from scipy import special
from sympy.core.relational import Relational

from npnsym.elementary.table import Elementary, row_of

_LIBRARY = SimpleNamespace(**{**vars(special), **vars(np)})
RELATIONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
_REDUCTIONS: dict[type, Any] = {
    sp.Add: add,
    sp.Mul: mul,
    sp.Max: np.maximum,
    sp.Min: np.minimum,
    sp.And: np.logical_and,
    sp.Or: np.logical_or,
}


def in_floats(row: Elementary) -> Callable[..., Any]:
    named = isinstance(row.floats, str)
    return getattr(_LIBRARY, row.floats) if named else partial(row.floats, _LIBRARY)


@lru_cache(maxsize=4096)
def as_float64(number: sp.Expr) -> Any:
    return np.float64(float(number))


class OnArrays:
    """In floats. What has no rule is NaN."""

    def __init__(self, point: Mapping[sp.Symbol, Any]) -> None:
        self._known = dict(point)

    def __call__(self, expr: Any) -> Any:
        if expr not in self._known:
            self._known[expr] = self._evaluated(expr)
        return self._known[expr]

    def number(self, expr: sp.Expr) -> Any:
        return as_float64(expr) if expr.is_number else np.nan

    def function(self, row: Elementary, *arguments: Any) -> Any:
        return in_floats(row)(*arguments) if row.floats else np.nan

    def floor(self, u: Any) -> Any:
        return np.floor(u)

    def _evaluated(self, expr: Any) -> Any:
        if not expr.args:
            return self.number(expr) if isinstance(expr, sp.Expr) else bool(expr)
        if isinstance(expr, sp.Piecewise):
            value = self.number(sp.nan)
            for branch, condition in reversed(expr.args):
                value = np.where(self(condition), self(branch), value)
            return value
        if isinstance(expr, Relational) and expr.has(sp.oo, -sp.oo):
            return RELATIONS[expr.rel_op](*(float(s) if s.is_infinite else 0 for s in expr.args))
        parts = [self(argument) for argument in expr.args]
        if expr.is_Pow:
            is_small = expr.exp in range(2, 9)  # NumPy's power is far slower than its product
            return reduce(mul, parts[:1] * int(expr.exp)) if is_small else parts[0] ** parts[1]
        if type(expr) in _REDUCTIONS:
            value = reduce(_REDUCTIONS[type(expr)], parts)
            for factor, part in zip(expr.args, parts) if expr.is_Mul else ():
                if isinstance(factor, sp.Heaviside | sp.Max | sp.Piecewise):
                    value = np.where(part == 0, part, value)  # the rest need not be real there
            return value
        row = row_of(expr)
        return self.function(row, *parts) if row else self._gate(expr, *parts)

    def _gate(self, expr: Any, u: Any, *others: Any) -> Any:
        if isinstance(expr, Relational):
            return RELATIONS[expr.rel_op](u, *others)
        if isinstance(expr, sp.sign | sp.Heaviside):
            least, middle, most = (self(expr.func(side, *expr.args[1:])) for side in (-1, 0, 1))
            return np.where(u > 0, most, np.where(u < 0, least, middle + 0 * u))
        rules: dict[type, Any] = {sp.Abs: abs, sp.floor: self.floor, sp.Not: np.logical_not}
        return rules[type(expr)](u) if type(expr) in rules else self.number(sp.nan)
