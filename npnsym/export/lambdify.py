"""Any result as a broadcasting callable whose digits can be trusted."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import prod
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from flint import arb
from mpmath import libmp

from npnsym.analysis.precision import ZERO, Undefined, good_bits, size, to_float, to_mpf
from npnsym.analysis.spelling import GATES
from npnsym.digits.formula import from_float, value_at
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.export import edges, moments
from npnsym.export.backends import on_jax, on_torch
from npnsym.export.reading import RESULTS
from npnsym.floats import bounded
from npnsym.floats.interpolation import Fits
from npnsym.inputs.forms import read_expression, require_unmasked
from npnsym.inputs.matrices import Array
from npnsym.kinds import Number
from npnsym.locking import exclusive
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.symbolic.unevaluated.joint import Estimated
from npnsym.symbolic.unevaluated.moment import Moment

_ROUNDING = sp.S(2) ** -49  # by which a float may be past the edge of the formula's domain
_TOLERANCE, _ESTIMATED_BITS = 1e-10, 36
_FINER_TOLERANCE, _FEW = 1e-13, 64  # a few entries cost nothing to polish
_MANY, _FEW_CDFS = 2000, 3


@exclusive
def lambdify(
    args: sp.Symbol | str | Iterable[sp.Symbol | str], expr: Number, backend: str = "numpy"
) -> Callable[..., Any]:
    """`expr` as a function of `args`, on "numpy" (float64) or "mpmath" (at the caller's `mp.dps`).

    Entries that cancel or overflow in floats are found again at high precision. A closed form also
    goes to "jax" and "torch", where it can be differentiated.

    >>> import npnsym as ns
    >>> tau = lambdify([ns.sigma_ii, ns.sigma_jj, ns.sigma_ij], ns.tau("exp(x)"))
    >>> tau(1, 1, [0.1, 1e-20])
    array([2.85884195e-01, 2.71828183e-20])
    """
    kinds: dict[str, Any] = {"numpy": _Floats, "mpmath": _Precise, "jax": on_jax, "torch": on_torch}
    if not isinstance(backend, str) or backend not in kinds:
        raise InputError(f"backend is {brief(repr(backend))}. Choose one of {', '.join(kinds)}.")
    formula = read_expression(expr, RESULTS, "expr")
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
    function: Callable[..., Any] = kinds[backend](formula, symbols)
    return function


def _require_whole(symbol: sp.Symbol, values: Any) -> None:
    for value in values:
        if value % 1 != 0 or (value < 0 and symbol.is_nonnegative):
            raise InputError(f"{symbol} was declared a whole number, and is {value}.")


def _in_doubt(values: Array, bound: Array, tolerance: float) -> Array:
    return np.asarray(~(bound <= tolerance * abs(values) + bounded.NEGLIGIBLE))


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
                limit = edges.at_zero_variance(self._expr, self._symbols, values, bits)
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
        with np.errstate(all="ignore"):
            varying = [k for k, array in enumerate(arrays) if array.size > 1]
            if len(varying) == 1 and arrays[varying[0]].size > _MANY and self._is_slow_and_smooth:
                return self._interpolated(arrays, varying[0]).reshape(shape)
            return self._directly(arrays, shape)[()]

    @property
    def _is_slow_and_smooth(self) -> bool:
        """As a quantiser's formula is. It is analytic inside its domain."""
        is_gated = self._expr.has(*GATES, sp.Piecewise, Moment)
        return not is_gated and len(self._expr.atoms(BivariateNormalCDF)) > _FEW_CDFS

    def _interpolated(self, arrays: list[Array], k: int) -> Array:
        """On each side of 0, less the power at which it starts, so small values keep digits."""

        def direct(points: Array, polish: bool = False) -> Array:
            own = [points if n == k else array.reshape(()) for n, array in enumerate(arrays)]
            return self._directly(own, points.shape, polish)

        def sample(side: float, power: int, nodes: Array) -> Array:
            return np.asarray(direct(side * nodes[0], polish=True) / nodes[0] ** power)

        points = arrays[k].ravel()
        result = np.full(len(points), np.nan)
        for side in (-1.0, 1.0):
            if len(rows := np.flatnonzero(side * points > 0)) > _MANY // 2:
                sizes = side * points[rows]
                least = max(sizes.min(), sizes.max() * 1e-6)
                first, second = direct(side * least * np.array([1, 1.001]))
                power = int(np.clip(np.nan_to_num(np.round(np.log(second / first) / 0.001)), 0, 4))
                fits = Fits(
                    partial(sample, side, power), lambda found: _TOLERANCE / 2 * abs(found).min()
                )
                values, errors = fits.at(sizes[None])
                result[rows] = np.where(np.isfinite(errors), values * sizes**power, np.nan)
        left = np.isnan(result)
        result[left] = direct(points[left])
        return result

    def _directly(self, arrays: list[Array], shape: tuple[int, ...], polish: bool = False) -> Array:
        """In floats; then with care for what cancels; and what is still in doubt, in balls."""
        is_many = prod(shape) > _FEW
        given = dict(moments.on_arrays(self._expr, self._symbols, arrays)) if is_many else {}
        value, bound = bounded.at(self._expr, self._symbols, arrays, given=given)
        result = np.array(value, dtype=float)
        doubtful = _in_doubt(result, bound, _FINER_TOLERANCE)
        if np.count_nonzero(doubtful) > _FEW or polish:
            doubtful = _in_doubt(result, bound, _TOLERANCE / (30 if polish else 1))
        if doubtful.any():
            columns = [np.broadcast_to(array, shape)[doubtful] for array in arrays]
            rough, bound = bounded.at(self._expr, self._symbols, columns, careful=True)
            rough = np.array(np.broadcast_to(rough, int(np.count_nonzero(doubtful))), dtype=float)
            is_few = len(rough) <= _FEW
            if np.count_nonzero(left := _in_doubt(rough, bound, _TOLERANCE)) > _FEW:
                bound, own = np.array(bound), [column[left] for column in columns]
                if found := moments.by_origin(self._expr, self._symbols, own):
                    rough[left], bound[left] = found
            left = _in_doubt(rough, bound, _FINER_TOLERANCE if is_few else _TOLERANCE)
            rows = np.stack([*columns, np.zeros(len(rough))], axis=-1)[left, :-1]
            rough[left] = self._again(rows, rough[left])
            result[doubtful] = rough
        return result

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
