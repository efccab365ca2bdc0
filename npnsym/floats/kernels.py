"""Two ways to fill a tile of tau: the formula, if it is cheap and keeps its digits; or a series."""

from functools import lru_cache
from typing import Self

import numpy as np
import sympy as sp

from npnsym.floats import bounded, entries, formulas
from npnsym.floats.compiled import OnTiles
from npnsym.floats.entries import ABSOLUTE, RELATIVE, REMAINDER_NOISE
from npnsym.floats.validation import NEAR_ONE, Tile
from npnsym.floats.variables import ORDERS, Variables
from npnsym.inputs.matrices import Array
from npnsym.special.base import Special
from npnsym.special.gram import GramRoot
from npnsym.special.normal import NormalCDF, NormalSpread

_MOST_OPERATIONS = 70  # in a formula that beats the series
_FAINT = 1e-3  # a series this far below its first power of rho may have lost its ninth digit
_ENTRY_COST = 1200  # of an entry in doubt, in steps of the series


@lru_cache(maxsize=64)
def _on_tiles(formula: sp.Expr) -> OnTiles | None:
    quick = all(isinstance(s, NormalCDF | NormalSpread | GramRoot) for s in formula.atoms(Special))
    if not quick or formula.has(sp.hyper) or sp.count_ops(formula) > _MOST_OPERATIONS:
        return None
    var_i, var_j, cov, mean_i, mean_j = formulas.PAIR
    return OnTiles(formula, cov, (var_i, mean_i), (var_j, mean_j))


class ByFormula:
    """Entries below the product of two variables' `floors` have cancelled, and are in doubt."""

    def __init__(self, compiled: OnTiles, variables: Variables, floors: Array | None) -> None:
        self._function, self._floors = compiled.tile, floors
        self._as_rows, self._as_columns = compiled.sides(variables.var, variables.mean)

    @classmethod
    def if_accurate(cls, variables: Variables) -> Self | None:
        """The rounding is measured at each variable, with itself and with its opposite in size."""
        f, var, mean = variables.transforms[0], variables.var, variables.mean
        alike = len(variables.transforms) == 1 and variables.varying.all()
        formula = formulas.covariance(f, f, variables.shifted) if alike else None
        if formula is None or (compiled := _on_tiles(formula)) is None:
            return None
        own = np.argsort(var)
        i, j = np.tile(own, 3), np.concatenate([own, own, own[::-1]])
        cov = np.repeat([1e-13, NEAR_ONE, -NEAR_ONE], len(own)) * np.sqrt(var[i] * var[j])
        values, errors = bounded.at(formula, formulas.PAIR, (var[i], var[j], cov, mean[i], mean[j]))
        if not (errors <= ABSOLUTE * variables.deviation[i] * variables.deviation[j]).all():
            return None
        floors = np.empty(len(own))
        floors[own] = np.sqrt(errors[: len(own)] / RELATIVE)
        return cls(
            compiled, variables, None if (errors <= RELATIVE * abs(values)).all() else floors
        )

    def __call__(self, tile: Tile) -> tuple[Array, Array | None]:
        """The values, and where they are in doubt."""
        rows, columns, doubtful = tile.rows, tile.columns, None
        sides = [v[rows, None] for v in self._as_rows] + [v[columns] for v in self._as_columns]
        values = self._function(tile.cov, *sides)
        if self._floors is not None:
            doubtful = abs(values) <= self._floors[rows].max() * self._floors[columns].max()
        if tile.largest > NEAR_ONE:
            near = abs(tile.correlations()) > NEAR_ONE
            doubtful = near if doubtful is None else near | doubtful
        return values, doubtful


class BySeries:
    """Horner's rule in rho, to the order past which a term costs more than the entries it saves."""

    def __init__(self, variables: Variables) -> None:
        sample = _sampled_correlations(variables)
        closed = all(formulas.is_solvable(f, variables.shifted) for f in variables.transforms)
        order = entries.order_for(sample[-1] * 1.2, ORDERS[1 if closed else 2])
        # Where even the longest series would miss most entries, a longer one is wasted.
        longest = order if sample[len(sample) // 2] > 0.998 else ORDERS[2 if closed else -1]
        while self._plan(variables, order, sample) > 0.2 and order < longest:
            order = next(k for k in ORDERS if k > order)
        self._deviation = variables.deviation

    def _plan(self, variables: Variables, order: int, sample: Array) -> float:
        """Choose the terms to sum. Returns the share of the entries that they will miss."""
        table = variables.table(order, variables.checker.index)
        coefficients, noise = table.coefficients[variables.representative], table.noise.max(axis=1)
        # A variable with no usable row gets zeros, which puts all of its entries in doubt.
        usable = ~np.isnan(coefficients[:, 1:3]).any(axis=1) & (
            noise[variables.representative] < 0.1 * ABSOLUTE
        )
        coefficients[~usable] = 0
        summed = np.cumsum(coefficients[usable & variables.varying] ** 2, axis=1)
        remainders = 1 - summed.min(axis=0, initial=2).clip(max=1) + REMAINDER_NOISE
        present = np.flatnonzero(coefficients.any(axis=0)).tolist() or [1]
        self._first, self._stride = present[0], 2 if len({k % 2 for k in present}) == 1 else 1
        orders = np.arange(self._first, table.order + 1, self._stride)
        # The largest correlation that each order serves, with its tail small beside the first term.
        reach = (0.4 * ABSOLUTE / remainders[orders]) ** (1 / (orders + self._stride - self._first))
        missed = 1 - np.searchsorted(sample, reach) / len(sample)
        unseen = 2e-3 * np.maximum(0, 1 - reach)
        last = int(np.argmin(np.arange(len(orders)) + _ENTRY_COST * (missed + unseen)))
        self._reach, self._terms = reach[: last + 1], coefficients[:, orders[: last + 1]].T.copy()
        return float(missed[last])

    def __call__(self, tile: Tile) -> tuple[Array, Array | None]:
        rho, rows, columns = tile.correlations(), tile.rows, tile.columns
        last = min(len(self._reach) - 1, int(np.searchsorted(self._reach, tile.largest)))
        base = rho * rho if self._stride == 2 else rho
        total, term = self._terms[last, rows, None] * self._terms[last, columns], np.empty_like(rho)
        for own in self._terms[:last][::-1]:
            total *= base
            total += np.multiply(own[rows, None], own[columns], out=term)
        doubtful = abs(total) < _FAINT
        if tile.largest > self._reach[last]:
            doubtful |= abs(rho) > self._reach[last]
        for factor in (*[rho] * self._first, self._deviation[rows, None], self._deviation[columns]):
            total *= factor
        return total, doubtful


def _sampled_correlations(variables: Variables) -> Array:
    """Their sizes, in order."""
    source, inverse = variables.given.entries, variables.checker.inverse
    i, j = np.random.default_rng(0).integers(len(source), size=(2, 4000))
    return np.sort(np.fmin(abs(source[i, j] * inverse[i] * inverse[j]), 1)[i != j])
