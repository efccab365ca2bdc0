"""Any result as a broadcasting callable whose digits can be trusted."""

from collections.abc import Callable, Sequence
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from flint import arb
from mpmath import libmp

from npnsym.analysis.precision import ZERO, Undefined, good_bits, size, to_float, to_mpf
from npnsym.digits.formula import from_float, value_at
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.export import edges
from npnsym.floats import bounded
from npnsym.inputs.forms import read_expression, require_unmasked
from npnsym.locking import exclusive
from npnsym.special.names import SPECIAL
from npnsym.symbolic.unevaluated.joint import Estimated

_ROUNDING = sp.S(2) ** -49  # by which a float may be past the edge of the formula's domain
_TOLERANCE, _ESTIMATED_BITS = 1e-10, 36
_FINER_TOLERANCE, _FEW = 1e-13, 64  # a few entries cost nothing to polish


@exclusive
def lambdify(args: Any, expr: Any, backend: str = "numpy") -> Callable[..., Any]:
    """`expr` as a function of `args`, on "numpy" (float64) or "mpmath" (at the caller's `mp.dps`).

    Entries that cancel or overflow in floats are found again at high precision.

    >>> import npnsym as ns
    >>> tau = lambdify([ns.sigma_ii, ns.sigma_jj, ns.sigma_ij], ns.tau("exp(x)"))
    >>> tau(1, 1, [0.1, 1e-20])
    array([2.85884195e-01, 2.71828183e-20])
    """
    if backend not in ("numpy", "mpmath"):
        raise InputError(f"backend is {brief(repr(backend))}. Choose 'numpy' or 'mpmath'.")
    formula = read_expression(expr, SPECIAL, "expr")
    if formula.has(sp.Derivative):
        raise InputError("expr holds a derivative that SymPy could not take. Use a difference.")
    free = {symbol.name: symbol for symbol in formula.free_symbols}
    listed = [args] if isinstance(args, sp.Basic | str) and not isinstance(args, sp.Tuple) else args
    symbols = [read_expression(argument, free, "An argument") for argument in listed]
    if not all(symbol.is_Symbol for symbol in symbols) or len(set(symbols)) < len(symbols):
        raise InputError(f"args is {brief(symbols)}. List distinct symbols.")
    symbols = [s if s in formula.free_symbols else free.get(s.name, s) for s in symbols]
    if missing := formula.free_symbols - set(symbols):
        names = brief(", ".join(sorted(symbol.name for symbol in missing)))
        raise InputError(f"expr holds {names}, which args does not list. Add it, or substitute it.")
    return (_Floats if backend == "numpy" else _Precise)(formula, symbols)


def _require_whole(symbol: sp.Symbol, values: Any) -> None:
    for value in values:
        if value % 1 != 0 or (value < 0 and symbol.is_nonnegative):
            raise InputError(f"{symbol} was declared a whole number, and is {value}.")


class _Callable:
    def __init__(self, expr: sp.Expr, symbols: Sequence[sp.Symbol]) -> None:
        self._expr, self._symbols = expr, symbols

    def _require_all(self, values: Sequence[Any]) -> None:
        for value in values:
            require_unmasked(value, "A value")
        if len(values) != len(self._symbols):
            raise InputError(
                f"Got {len(values)} values. Give one for each of {brief(self._symbols)}."
            )

    def _place(self, values: Sequence[Any]) -> str:
        return brief(", ".join(f"{s} = {v}" for s, v in zip(self._symbols, values)), 200)

    def _undefined(self, values: Sequence[Any]) -> InputError:
        if guards := [p.args[0].cond for p in self._expr.atoms(sp.Piecewise) if len(p.args) == 1]:
            return InputError(
                f"The formula has no value at {self._place(values)}. The moment needs a valid "
                f"covariance, and {brief(sp.And(*guards), 200)}."
            )
        return InputError(
            f"The formula has no real value at {self._place(values)}. Variances must be positive, "
            "and no covariance larger than the product of the deviations. If the formula is 0/0 "
            "there, derive it again with those numbers."
        )

    @exclusive
    def _value(self, values: Sequence[sp.Expr], bits: int, slack: sp.Expr, shown: Any) -> arb:
        """Where the formula is 0/0 or past its domain by `slack`, it is the limit from inside."""
        try:
            value = value_at(self._expr, self._symbols, values, bits)
        except (Undefined, InputError):
            limit = edges.limit(self._expr, self._symbols, values, bits, slack)
            if limit is None:
                raise self._undefined(shown) from None
            value = limit
        if good_bits(value) < bits - 2 and size(value) > -1100 - bits:
            raise PrecisionError(
                f"The formula cancels past all precision, or is infinite, at {self._place(shown)}."
            )
        return ZERO if value.contains(0) else value


class _Precise(_Callable):
    def __call__(self, *values: Any) -> Any:
        self._require_all(values)
        if not values:
            return self._one()
        arrays = [np.asarray(value, dtype=object) for value in values]
        return np.frompyfunc(self._one, len(values), 1)(*arrays)

    def _one(self, *values: Any) -> Any:
        prec = mpmath.mp.prec
        exact = [read_expression(value, {}, "A value") for value in values]
        for symbol, own in zip(self._symbols, exact):
            _require_whole(symbol, [own] if symbol.is_integer else [])
        value = to_mpf(self._value(exact, prec + 4, sp.S.Zero, values))
        return mpmath.mp.make_mpf(libmp.mpf_pos(value._mpf_, prec, "n"))


class _Floats(_Callable):
    def __call__(self, *values: Any) -> Any:
        self._require_all(values)
        try:
            if any(map(np.iscomplexobj, values)):
                raise TypeError("one is complex.")
            arrays = [np.asarray(value, dtype=float) for value in values]
            shape = np.broadcast_shapes(*(array.shape for array in arrays))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The values must be real arrays that broadcast: {brief(error)}"
            ) from None
        for symbol, array in zip(self._symbols, arrays):
            if symbol.is_positive and (array < 0).any():
                raise InputError(f"{symbol} must be positive, and is {array.min()}.")
            if symbol.is_integer:
                _require_whole(symbol, np.unique(array))
        value, bound = bounded.at(self._expr, self._symbols, arrays)
        result = np.array(value, dtype=float)
        doubtful = ~(bound <= _FINER_TOLERANCE * abs(result) + bounded.NEGLIGIBLE)
        if np.count_nonzero(doubtful) > _FEW:
            doubtful = ~(bound <= _TOLERANCE * abs(result) + bounded.NEGLIGIBLE)
        if doubtful.any():
            rows = np.stack(
                [np.broadcast_to(a, shape)[doubtful] for a in [*arrays, np.zeros(())]], axis=-1
            )
            result[doubtful] = self._again(rows[:, :-1], result[doubtful])
        return result[()]

    def _again(self, rows: Any, rough: Any) -> Any:
        """Each distinct row at high precision, but for those where a zero argument gives 0."""
        if not np.isfinite(rows).all():
            raise self._undefined(rows[~np.isfinite(rows).all(axis=1)][0])
        open_rows = np.ones(len(rows), dtype=bool)
        for symbol, column in zip(self._symbols, rows.T):
            zero = (column == 0) & np.isfinite(rough)
            if zero.sum() > _FEW and sp.expand(self._expr.xreplace({symbol: sp.S.Zero})) == 0:
                open_rows &= ~zero
        distinct, inverse = np.unique(rows[open_rows], axis=0, return_inverse=True)
        values = [self._one(row) for row in distinct]
        result = np.zeros(len(rows))
        result[open_rows] = np.array(values)[inverse.reshape(-1)]
        return result

    def _one(self, row: Any) -> float:
        bits = _ESTIMATED_BITS if self._expr.has(Estimated) else 55
        value = self._value([from_float(v) for v in row], bits, _ROUNDING, row)
        return to_float(value, f"Use backend='mpmath' at {self._place(row)}.")
