"""Two ways to fill a tile of tau: the formula, if it is cheap and keeps its digits; or a series."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import sympy as sp

from npnsym.floats import bounded, formulas
from npnsym.floats.compiled import OnTiles
from npnsym.floats.series import REMAINDER_NOISE, order_for
from npnsym.floats.validation import NEAR_ONE, Tile
from npnsym.floats.variables import ORDERS, Variables
from npnsym.inputs.matrices import Array
from npnsym.special.base import Special
from npnsym.special.gram import GramRoot
from npnsym.special.normal import NormalCDF, NormalSpread
from npnsym.symbols import mu_i, mu_j, sigma_ii, sigma_ij, sigma_jj

_MOST_OPERATIONS = 70  # in a formula that beats the series
_ENTRY_COST = 1200  # of an entry in doubt, in steps of the series


_LEVELS = np.array([NEAR_ONE, 1 - 2.0**-20, 1 - 2.0**-30, 1 - 2.0**-40, 1.0])  # of |rho|
_ARGUMENTS = (sigma_ii, sigma_jj, formulas.CORRELATION, mu_i, mu_j)


class _Compiled(NamedTuple):
    correlation: OnTiles  # of the formula, from the covariance
    formula: OnTiles


@lru_cache(maxsize=64)
def _on_tiles(formula: sp.Expr) -> _Compiled | None:
    quick = all(isinstance(s, NormalCDF | NormalSpread | GramRoot) for s in formula.atoms(Special))
    if not quick or formula.has(sp.hyper) or sp.count_ops(formula) > _MOST_OPERATIONS:
        return None
    own, sides = formulas.in_its_correlation(formula), ((sigma_ii, mu_i), (sigma_jj, mu_j))
    return _Compiled(
        OnTiles(sigma_ij * own.scale, sigma_ij, *sides),
        OnTiles(own.formula, formulas.CORRELATION, *sides),
    )


class ByFormula:
    """In doubt are correlations past its `reach`, and entries below the product of two `floors`."""

    def __init__(
        self,
        formula: sp.Expr,
        compiled: _Compiled,
        variables: Variables,
        reach: float,
        floors: Array | None,
    ) -> None:
        self._reach, self._floors = reach, floors
        self._is_bounded = formulas.in_its_correlation(formula).scale != 1
        self._stages = [(own.tile, own.sides(variables.var, variables.mean)) for own in compiled]

    @classmethod
    def if_accurate(cls, variables: Variables) -> Self | None:
        f, is_alike = variables.transforms[0], len(variables.transforms) == 1
        if not (is_alike and variables.varying.all()):
            return None
        plain = formulas.covariance(f, f, variables.shifted)
        return cls._of(plain, variables) or cls._of(formulas.in_exponentials(plain), variables)

    @classmethod
    def _of(cls, formula: sp.Expr | None, variables: Variables) -> Self | None:
        """The rounding is measured at each variable, with itself and with its opposite in size."""
        if formula is None or (compiled := _on_tiles(formula)) is None:
            return None
        var, mean = variables.var, variables.mean
        i = np.argsort(var)
        levels = _LEVELS[:, None]
        rho = np.vstack([[1e-13], [1e-3], levels, -levels])
        j = np.where(rho > 0, i, i[::-1])
        values, errors = _probed(formula, var[i], var[j], rho, mean[i], mean[j])
        # The bound is for a form that guards against cancellation, which the compiled one may not.
        cov = rho * variables.checker.scale[i] * variables.checker.scale[j]
        plain = cls(formula, compiled, variables, np.inf, None)._values(cov, i, j, is_near=True)
        errors, tolerance = np.maximum(errors, 2 * abs(plain - values)), variables.tolerance
        allowed = tolerance.absolute * variables.deviation[i] * variables.deviation[j]
        is_good = np.asarray((errors <= allowed).all(axis=1))
        count = int(np.cumprod(is_good[2:].reshape(2, -1).all(axis=0)).sum())
        if not (count and is_good[:2].all()):
            return None
        floors = np.empty(len(i))
        floors[i] = np.sqrt(errors[:2].max(axis=0) / tolerance.relative)
        cancels = (errors[:3] > tolerance.relative * abs(values[:3]) + bounded.NEGLIGIBLE).any()
        reach = _LEVELS[count - 1] if count < len(_LEVELS) else np.inf
        return cls(formula, compiled, variables, reach, floors if cancels else None)

    def _values(self, cov: Array, i: Array, j: Array, is_near: bool) -> Array:
        values = cov
        for stage, (function, (rows, columns)) in enumerate(self._stages):
            if stage and self._is_bounded and is_near:
                np.clip(values, -1, 1, out=values)
            values = function(values, *(v[i] for v in rows), *(v[j] for v in columns))
        return values if values is not cov and np.shape(values) == cov.shape else values + 0 * cov

    def __call__(self, tile: Tile) -> tuple[Array, Array | None]:
        """The values, and where they are in doubt."""
        values, doubtful = self._values(tile.cov, tile.i, tile.j, tile.largest > _LEVELS[-2]), None
        if self._floors is not None:
            doubtful = abs(values) <= self._floors[tile.i].max() * self._floors[tile.j].max()
            if doubtful.any():
                doubtful &= abs(values) <= self._floors[tile.i] * self._floors[tile.j]
        if tile.largest > self._reach:
            near = abs(tile.correlations()) > self._reach
            doubtful = near if doubtful is None else near | doubtful
        return values, doubtful


def _probed(
    formula: sp.Expr, var_i: Array, var_j: Array, rho: Array, *means: Array
) -> tuple[Array, Array]:
    """The values, and their errors: from the arithmetic, and from rounding the correlation."""
    own, cov = formulas.in_its_correlation(formula), rho * np.sqrt(var_i) * np.sqrt(var_j)
    r, _ = bounded.at(sigma_ij * own.scale, formulas.PAIR, (var_i, var_j, cov, *means))
    if own.scale == 1:
        return bounded.at(own.formula, _ARGUMENTS, (var_i, var_j, r, *means))
    r = np.clip(r, -1, 1) * np.array([1, 1 - 2.0**-51])[:, None, None]
    values, errors = bounded.at(own.formula, _ARGUMENTS, (var_i, var_j, r, *means))
    return values[0], errors[0] + abs(values[1] - values[0])


class BySeries:
    """Horner's rule in rho, to the order past which a term costs more than the entries it saves."""

    def __init__(self, variables: Variables, sample: Array) -> None:
        """`sample` holds the sizes of some of the correlations, in order."""
        self._tolerance = variables.tolerance
        closed = all(formulas.is_solvable(f, variables.shifted) for f in variables.transforms)
        order = order_for(sample[-1] * 1.2, ORDERS[1 if closed else 2])
        # Where even the longest series would miss most entries, a longer one is wasted.
        is_hopeless = sample[len(sample) // 2] > (0.97 if closed else 0.995)
        longest = order if is_hopeless else ORDERS[2 if closed else 3]
        while self._plan(variables, order, sample) > 0.2 and order < longest:
            order = next(k for k in ORDERS if k > order)
        self._deviation = variables.deviation

    def _plan(self, variables: Variables, order: int, sample: Array) -> float:
        """Choose the terms to sum. Returns the share of the entries that they will miss."""
        table = variables.table(order, variables.checker.index)
        coefficients, noise = table.coefficients[variables.representative], table.noise.max(axis=1)
        # A variable with no usable row gets zeros, which puts all of its entries in doubt.
        usable = ~np.isnan(coefficients[:, 1:3]).any(axis=1) & (
            noise[variables.representative] < 0.1 * self._tolerance.absolute
        )
        coefficients[~usable] = 0
        summed = np.cumsum(coefficients[usable & variables.varying] ** 2, axis=1)
        remainders = 1 - summed.min(axis=0, initial=2).clip(max=1) + REMAINDER_NOISE
        present = np.flatnonzero(coefficients.any(axis=0)).tolist() or [1]
        self._first, self._stride = present[0], 2 if len({k % 2 for k in present}) == 1 else 1
        orders = np.arange(self._first, table.order + 1, self._stride)
        # The largest correlation that each order serves, with its tail small beside the first term.
        reach = (0.4 * self._tolerance.absolute / remainders[orders]) ** (
            1 / (orders + self._stride - self._first)
        )
        missed = 1 - np.searchsorted(sample, reach) / len(sample)
        unseen = 2e-3 * np.maximum(0, 1 - reach)
        last = int(np.argmin(np.arange(len(orders)) + _ENTRY_COST * (missed + unseen)))
        self._reach, self._terms = reach[: last + 1], coefficients[:, orders[: last + 1]].T.copy()
        return float(missed[last])

    def __call__(self, tile: Tile) -> tuple[Array, Array | None]:
        rho, i, j = tile.correlations(), tile.i, tile.j
        last = min(len(self._reach) - 1, int(np.searchsorted(self._reach, tile.largest)))
        base = rho * rho if self._stride == 2 else rho
        left, right = (self._terms[: last + 1].take(own, axis=1)[::-1] for own in (i, j))
        total = left[0] * right[0] * np.ones(rho.shape)
        term = np.empty(np.broadcast_shapes(i.shape, j.shape))
        for a, b in zip(left[1:], right[1:]):
            total *= base
            total += np.multiply(a, b, out=term)
        # A series this far below its first power of rho may have lost its own digits.
        doubtful = abs(total) < self._tolerance.absolute / self._tolerance.relative
        if tile.largest > self._reach[last]:
            doubtful |= abs(rho) > self._reach[last]
        for factor in (*[rho] * self._first, self._deviation[i], self._deviation[j]):
            total *= factor
        return total, doubtful
