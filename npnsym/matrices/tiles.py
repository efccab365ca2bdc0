"""A large dense tau, on tiles that fit the cache: one triangle, and each tile checked as it is read.

A tile takes the formula, if that is cheap and keeps its digits, or else the series. The few entries
that this leaves in doubt go to `entries.py`.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np
import sympy as sp

from npnsym.floats import bounded, threads
from npnsym.floats.compiled import Array, OnTiles
from npnsym.matrices import entries, formulas
from npnsym.matrices.entries import ABSOLUTE, RELATIVE, REMAINDER_NOISE
from npnsym.matrices.validation import Checker
from npnsym.matrices.variables import ORDERS, Variables
from npnsym.special.base import Special
from npnsym.special.gram import GramRoot
from npnsym.special.normal import NormalCDF, NormalSpread

_HEIGHT, _WIDTH = 100, 400  # no power of 2, which would make the transposes collide in the cache
_ABOVE = np.triu(np.ones((_HEIGHT, _HEIGHT), dtype=bool))
_NEAR_ONE = 0.999
_MOST_OPERATIONS = 70  # in a formula that beats the series
_FAINT = 1e-3  # a series this far below its first power of rho may have lost its ninth digit
_ENTRY_COST = 1200  # of an entry in doubt, in steps of the series
_BATCH = 1 << 18


class Tile:
    """A checked block of covariances, with 0 on the diagonal. `largest` bounds its correlations."""

    def __init__(self, checker: Checker, rows: slice, columns: slice) -> None:
        self.rows, self.columns, self._checker = rows, columns, checker
        self._places = i, j = checker.index[rows, None], checker.index[columns]
        source = checker.given.entries
        upper, lower = (
            np.ascontiguousarray(part, dtype=float)
            for part in (source[rows, columns], source[columns, rows].T)
        )
        self.cov = checker.symmetric(upper, lower, i, j)
        if rows.start == columns.start:
            self.cov = np.where(i == j, 0, self.cov)
        extreme = max(self.cov.max(), -self.cov.min())
        self.largest = extreme * checker.inverse[rows].max() * checker.inverse[columns].max()
        if not self.largest <= _NEAR_ONE:
            self.correlations()

    def correlations(self) -> Array:
        """They tighten `largest`."""
        if not hasattr(self, "_rho"):
            self._rho, self.largest = self._checker.correlation(self.cov, *self._places)
        return self._rho


# A tile's values, and where they are in doubt.
Kernel = Callable[[Tile], tuple[Array, Array | None]]


def stripe(checker: Checker, top: int) -> Iterator[Tile]:
    """Some rows, from the diagonal rightward."""
    rows = slice(top, top + _HEIGHT)
    yield Tile(checker, rows, rows)
    for left in range(top + _HEIGHT, len(checker.var), _WIDTH):
        yield Tile(checker, rows, slice(left, left + _WIDTH))


def validate(checker: Checker) -> None:
    threads.each(
        lambda top: sum(1 for _ in stripe(checker, top)), range(0, len(checker.var), _HEIGHT)
    )


def covariance_matrix(variables: Variables) -> Array:
    size, source = len(variables.var), variables.given.entries
    kernel = _by_formula(variables) or _by_series(variables, _sampled(source, variables))
    result = np.empty((size, size))

    def filled(tile: Tile) -> tuple[int, int, int, Array]:
        """Returns the tile's corner and width, and its entries in doubt."""
        (values, doubtful), (height, width) = kernel(tile), tile.cov.shape
        places = np.flatnonzero(doubtful if doubtful is not None else ())
        zero = tile.cov.reshape(-1)[places] == 0
        values.reshape(-1)[places[zero]] = 0
        if tile.rows == tile.columns:
            values = np.where(_ABOVE[:height, :width], values, values.T)
            zero |= places // width > places % width
        result[tile.rows, tile.columns], result[tile.columns, tile.rows] = values, values.T
        return tile.rows.start, tile.columns.start, width, places[~zero].astype(np.uint16)

    stripes = threads.each(
        lambda top: list(map(filled, stripe(variables.checker, top))), range(0, size, _HEIGHT)
    )
    for i, j in _batches(doubts for own in stripes for doubts in own):
        cov = (source[i, j].astype(float) + source[j, i]) / 2
        result[i, j] = result[j, i] = entries.covariances(variables, i, j, cov)
    np.fill_diagonal(result, variables.variance)
    return result


def _batches(doubts: Iterable[tuple[int, int, int, Array]]) -> Iterator[Array]:
    """Rows and columns, in batches that need little memory."""
    batch, count = [], 0
    for top, left, width, places in doubts:
        if len(places):
            batch.append(np.stack(np.divmod(places.astype(int), width)) + np.array([[top], [left]]))
            count += len(places)
        if count >= _BATCH:
            yield np.hstack(batch)
            batch, count = [], 0
    if batch:
        yield np.hstack(batch)


@lru_cache(maxsize=64)
def _on_tiles(formula: sp.Expr) -> OnTiles | None:
    slow = (
        s for s in formula.atoms(Special) if not isinstance(s, NormalCDF | NormalSpread | GramRoot)
    )
    if any(slow) or formula.has(sp.hyper) or sp.count_ops(formula) > _MOST_OPERATIONS:
        return None
    var_i, var_j, cov, mean_i, mean_j = formulas.PAIR
    return OnTiles(formula, cov, (var_i, mean_i), (var_j, mean_j))


def _by_formula(variables: Variables) -> Kernel | None:
    """The formula's rounding is measured at each variable, with itself and with its opposite."""
    f, var, mean = variables.transforms[0], variables.var, variables.mean
    alike = len(variables.transforms) == 1 and variables.varying.all()
    formula = formulas.covariance(f, f, variables.shifted) if alike else None
    if formula is None or (compiled := _on_tiles(formula)) is None:
        return None
    deviation, own = variables.deviation, np.argsort(var)
    i, j = np.tile(own, 3), np.concatenate([own, own, own[::-1]])
    rho = np.repeat([1e-13, _NEAR_ONE, -_NEAR_ONE], len(own))
    cov = rho * variables.checker.scale[i] * variables.checker.scale[j]
    values, errors = bounded.at(formula, formulas.PAIR, (var[i], var[j], cov, mean[i], mean[j]))
    if not (errors <= ABSOLUTE * deviation[i] * deviation[j]).all():
        return None
    cancels = not (errors <= RELATIVE * abs(values)).all()
    floor = np.empty(len(own))
    floor[own] = np.sqrt(errors[: len(own)] / RELATIVE)
    as_rows, as_columns = compiled.sides(var, mean)

    def kernel(tile: Tile) -> tuple[Array, Array | None]:
        rows, columns = tile.rows, tile.columns
        values = compiled.tile(
            tile.cov, *(v[rows, None] for v in as_rows), *(v[columns] for v in as_columns)
        )
        doubtful = abs(values) <= floor[rows].max() * floor[columns].max() if cancels else None
        if tile.largest > _NEAR_ONE:
            doubtful = (abs(tile.correlations()) > _NEAR_ONE) | (
                False if doubtful is None else doubtful
            )
        return values, doubtful

    return kernel


def _sampled(source: Array, variables: Variables) -> Array:
    """The sizes of some correlations, in order."""
    i, j = np.random.default_rng(0).integers(len(source), size=(2, 4000))
    inverse = variables.checker.inverse
    with np.errstate(all="ignore"):
        return np.sort(np.fmin(abs(source[i, j] * inverse[i] * inverse[j]), 1)[i != j])


def _by_series(variables: Variables, sample: Array) -> Kernel:
    """Horner's rule in rho, to the order at which more terms cost more than the entries they save."""
    every = np.arange(len(variables.var))
    closed = all(formulas.is_solvable(f, variables.shifted) for f in variables.transforms)
    order = entries.order_for(sample[-1] * 1.2, ORDERS[1 if closed else 2])
    while True:
        table = variables.table(order, every)
        coefficients = table.coefficients[variables.twin]
        usable = ~np.isnan(coefficients).any(axis=1) & (
            table.noise[variables.twin].max(axis=1) < 0.1 * ABSOLUTE
        )
        coefficients[~usable] = 0
        live = usable & variables.varying
        left = (1 - np.cumsum(coefficients[live] ** 2, axis=1)).max(
            axis=0, initial=0
        ) + REMAINDER_NOISE
        steps = np.flatnonzero(coefficients.any(axis=0))
        steps = steps if len(steps) else np.array([1])
        stride = 2 if len(set(steps % 2)) == 1 else 1
        orders = np.arange(steps[0], table.order + 1, stride)
        # The largest correlation that each order serves, with the tail small beside rho^steps[0].
        reach = np.minimum((0.4 * ABSOLUTE / left[orders]) ** (1 / (orders + stride - steps[0])), 2)
        missed = 1 - np.searchsorted(sample, reach) / len(sample)
        last = int(
            np.argmin(
                np.arange(len(orders)) + _ENTRY_COST * (missed + 2e-3 * np.maximum(0, 1 - reach))
            )
        )
        if (
            missed[last] < 0.2
            or table.order == ORDERS[-1]
            or sample[len(sample) // 2] > 0.998
            or (closed and table.order > ORDERS[1])
        ):
            break
        order = table.order + 1
    terms = np.ascontiguousarray(coefficients[:, orders[: last + 1]].T)
    deviation = variables.deviation

    def kernel(tile: Tile) -> tuple[Array, Array | None]:
        rho, rows, columns, largest = tile.correlations(), tile.rows, tile.columns, tile.largest
        count = min(last, int(np.searchsorted(reach, largest))) + 1
        base = rho * rho if stride == 2 else rho
        total, term = terms[count - 1, rows, None] * terms[count - 1, columns], np.empty_like(rho)
        for own in terms[: count - 1][::-1]:
            total *= base
            total += np.multiply(own[rows, None], own[columns], out=term)
        doubtful = abs(total) < _FAINT
        if largest > reach[count - 1]:
            doubtful |= abs(rho) > reach[count - 1]
        for _step in range(steps[0]):
            total *= rho
        total *= deviation[rows, None]
        total *= deviation[columns]
        return total, doubtful

    return kernel
