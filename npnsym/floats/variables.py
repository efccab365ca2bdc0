"""What depends on one variable alone: Y_i's mean, variance and Hermite coefficients."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from npnsym.analysis.balls import constant
from npnsym.analysis.precision import precision, to_float
from npnsym.analysis.problem import Problem
from npnsym.analysis.transform import Transform
from npnsym.digits import routes
from npnsym.digits.formula import from_float
from npnsym.display.progress import Progress
from npnsym.elementary.table import EVEN, ODD
from npnsym.errors import InputError, PrecisionError
from npnsym.floats import bounded, formulas, narrow
from npnsym.floats.hermite import Expansion, expand
from npnsym.floats.interpolation import Fits
from npnsym.floats.pairs import USUAL, Tolerance
from npnsym.floats.samplers import Described
from npnsym.floats.saturation import near_its_limit
from npnsym.floats.tabulated import Tabulated
from npnsym.floats.transforms import Numeric
from npnsym.floats.validation import Checker
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.inputs.matrices import Array, diagonal
from npnsym.inputs.quantity import Quantity
from npnsym.precise import backend
from npnsym.symbols import sigma_ii, x

ORDERS = (16, 64, 256, 1024, 4096)
FLOAT_DIGITS = 16
_FORMULA_TOLERANCE = 1e-13
_MANY = 5000  # variables, past which a fit is quicker than an integral for each
_QUIET = 5e-15  # of a coefficient
_FAINT_MEAN = 1e-4  # of the deviation


class Table(NamedTuple):
    """Each variable's standardised coefficients and their noise. Rows are filled on demand."""

    coefficients: Array
    noise: Array
    filled: Array

    @property
    def order(self) -> int:
        return int(self.coefficients.shape[1] - 1)


@lru_cache(maxsize=1024)
def _has_conditions(f: Transform, power: int) -> bool:
    return bool(f.require_moment(power, Normal(sigma_ii, sp.S.Zero)) is not sp.true)


def _expansion(f: Numeric, scale: Array, mean: Array, order: int) -> Expansion:
    if isinstance(f, Tabulated):
        return f.expansion(scale, mean, order)
    found = expand(Described(f), scale, mean, order, formulas.widest_for_series(f))
    is_noisy = ~(found.noise.max(axis=1) + 0 * found.deviation < _QUIET)
    for rows in (np.flatnonzero(is_noisy & (side * mean > scale)) for side in (-1, 1)):
        if len(rows) and (near := near_its_limit(f, mean[rows[0]])).limit:
            again = expand(Described(near.gap), scale[rows], mean[rows], order)
            is_found = ~np.isnan(again.deviation)
            for whole, part in zip(found, again._replace(mean=again.mean + near.limit)):
                whole[rows[is_found]] = part[is_found]
    narrow.mend(found, f, scale, mean)
    return found


class Variables:
    def __init__(
        self,
        checker: Checker,
        transforms: Sequence[Numeric],
        kinds: Array,
        mean: Array,
        power: int,
        tolerance: Tolerance = USUAL,
    ) -> None:
        self.tolerance = tolerance
        self.checker, self.transforms, self.kinds, self.mean = checker, transforms, kinds, mean
        self.given, self.var = checker.given, checker.var
        self.shifted = bool(mean.any())
        self._tables: dict[int, Table] = {}
        # The mean and the standard deviation of each Y_i; NaN until known.
        self._known = np.full((2, len(mean)), np.nan)
        self.tabulated = np.array([isinstance(f, Tabulated) for f in transforms])[kinds]
        moving = [isinstance(f, Tabulated) or f.expr.has_free(x) for f in transforms]
        self.varying = (self.var > 0) & np.array(moving)[kinds]
        self._known[1, ~self.varying] = 0
        for f, rows in self.by_transform(np.flatnonzero(self.varying & ~self.tabulated)):
            widest = int(rows[np.argmax(self.var[rows])])
            with self.given.naming(widest, widest):
                if _has_conditions(f, power):
                    f.require_moment(power, self.normal(widest))

    def rescaled(self, like: Array, factors: Array, tolerance: Tolerance) -> "Variables":
        """Others like these, with their variances times the factors."""
        checker = Checker(diagonal(self.var[like] * factors, self.given.name))
        return Variables(checker, self.transforms, self.kinds[like], self.mean[like], 2, tolerance)

    def expression(self, i: int) -> Transform:
        f = self.transforms[self.kinds[i]]
        if not isinstance(f, Tabulated):
            return f
        if f.exact is None:
            raise InputError(f"{f.name} is float64 only, so it has no more digits. Leave out dps.")
        return f.exact

    def normal(self, i: int) -> Normal:
        return Normal(from_float(self.var[i]), from_float(self.mean[i]))

    def by_transform(self, rows: Array) -> Iterator[tuple[Any, Array]]:
        if len(self.transforms) == 1:
            yield from [(self.transforms[0], rows)] if len(rows) else []
            return
        rows = rows[np.argsort(self.kinds[rows], kind="stable")]
        kinds, starts = np.unique(self.kinds[rows], return_index=True)
        yield from zip((self.transforms[kind] for kind in kinds), np.split(rows, starts[1:]))

    @cached_property
    def parity(self) -> Array:
        parities = np.array(
            [
                0 if isinstance(f, Tabulated) else f.symmetry(sp.S.Zero).parity
                for f in self.transforms
            ]
        )
        return np.where(self.mean == 0, parities[self.kinds], 0)

    @cached_property
    def representative(self) -> Array:
        """For each variable, the first with the same transform, variance and mean."""
        order = np.lexsort((self.kinds, self.mean, self.var))
        keys = np.stack([self.kinds[order], self.mean[order], self.var[order]])
        starts = np.concatenate([[True], (keys[:, 1:] != keys[:, :-1]).any(axis=0)])
        representative = np.empty_like(order)
        representative[order] = order[starts][np.cumsum(starts) - 1]
        return representative

    @cached_property
    def family(self) -> Array:
        """A number that the variables with one transform and one mean share."""
        means = np.unique(self.mean, return_inverse=True)[1]
        return np.asarray(
            np.unique(means * len(self.transforms) + self.kinds, return_inverse=True)[1]
        )

    def table(self, order: int, rows: Array) -> Table:
        """Coefficients up to `order` or beyond, in the rows of these variables' representatives."""
        representatives = self.representative[rows]
        for table in (self._tables[k] for k in sorted(self._tables) if k >= order):
            if table.filled[representatives].all():
                return table
        order = next(k for k in ORDERS if k >= order)
        if order not in self._tables:
            shape = len(self.var), order + 1
            self._tables[order] = Table(np.zeros(shape), np.zeros(shape), ~self.varying)
        table = self._tables[order]
        wanted = np.zeros(len(self.var), dtype=bool)
        wanted[representatives] = True
        for f, own in self.by_transform(np.flatnonzero(wanted & ~table.filled)):
            found = _expansion(f, self.checker.scale[own], self.mean[own], order)
            self._fill(table, own, found.coefficients, found.noise)
            self._known[:, own] = np.where(
                np.isnan(self._known[:, own]), found[:2], self._known[:, own]
            )
        return table

    def _fill(self, table: Table, rows: Array, coefficients: Array, noise: Array) -> None:
        for column in (coefficients, noise) if self.parity[rows].any() else ():
            column[self.parity[rows] == ODD, 0::2] = 0
            column[self.parity[rows] == EVEN, 1::2] = 0
        table.coefficients[rows], table.noise[rows], table.filled[rows] = coefficients, noise, True

    def sharpen(self, table: Table, rows: Array) -> None:
        """Find these variables' coefficients at high precision, where floats fell short."""
        with Progress(len(rows), "variables") as progress:
            for i in self.representative[rows[~self.tabulated[rows]]]:
                f = self.expression(i)
                try:
                    values = backend.standardised_coefficients(f, self.normal(i), table.order)
                except PrecisionError:
                    continue
                found = np.array([float(value) for value in values])
                noise = abs(found) * 2e-16 + [float(value.rad()) for value in values]
                keep = table.noise[i] + 0 * table.coefficients[i] < noise
                found[keep], noise[keep] = table.coefficients[i, keep], table.noise[i, keep]
                self._fill(table, np.array([i]), found[None], noise[None])
                progress.advance(1)

    @cached_property
    def deviation(self) -> Array:
        return self._statistic(1)

    @cached_property
    def variance(self) -> Array:
        with np.errstate(over="ignore"):
            squares = self.deviation**2
        if np.isinf(squares).any():
            with self.given.naming(*[int(np.argmax(squares))] * 2):
                to_float(arb(self.deviation.max()) ** 2)
        return squares

    @cached_property
    def expectation(self) -> Array:
        for f, rows in self.by_transform(np.flatnonzero((self.parity == ODD) & self.varying)):
            self._known[0, rows] = float(f.symmetry(sp.S.Zero).centre)
        return self._statistic(0)

    def sharpened_expectation(self) -> Array:
        """Float quadrature is right beside the deviation, which leaves a tiny mean few digits."""
        values = self.expectation.copy()
        faint = abs(values) < _FAINT_MEAN * self._known[1, self.representative]
        for i in np.unique(self.representative[faint & ~self.tabulated & (self.parity != ODD)]):
            with suppress(PrecisionError):  # it is 0, or as good as
                values[self.representative == i] = self._precisely(i, 0)
        return values

    def _statistic(self, which: int) -> Array:
        """By the formula if its rounding allows; else by float quadrature; else by the backend."""
        values, firsts = (
            self._known[which],
            np.flatnonzero(self.representative == np.arange(len(self.representative))),
        )
        for f, rows in self.by_transform(firsts[np.isnan(values[firsts]) & self.varying[firsts]]):
            for formula in formulas.statistics(f, self.shifted, is_variance=bool(which)):
                arrays = self.var[rows], self.mean[rows]
                found, bound = bounded.at(formula, formulas.SINGLE, arrays, careful=True)
                good = bound <= _FORMULA_TOLERANCE * abs(found) + bounded.NEGLIGIBLE * (not which)
                values[rows[good]] = np.sqrt(found[good]) if which else found[good]
                if not len(rows := rows[~good]):
                    break
        missing = firsts[np.isnan(values[firsts])]
        if len(missing) > _MANY:
            for family in np.flatnonzero(np.bincount(self.family[missing]) > _MANY):
                rows = missing[self.family[missing] == family]
                values[rows] = self._fitted(rows, which)
            missing = missing[np.isnan(values[missing])]
        if len(missing):
            self.table(ORDERS[int(self.tabulated.any())], missing)
            missing = missing[np.isnan(values[missing])]
        with Progress(len(missing), "variables") as progress:
            for i in missing:
                values[i] = self._precisely(i, which)
                progress.advance(1)
        return values[self.representative]

    def _fitted(self, rows: Array, which: int) -> Array:
        """Of variables that differ in variance alone. NaN where no fit serves."""

        def sample(nodes: Array) -> Array:
            own = self.rescaled(np.full(nodes.shape[1], rows[0]), np.exp(nodes[0]), self.tolerance)
            return own.deviation if which else own.expectation

        fits = Fits(sample, lambda found: _FORMULA_TOLERANCE * abs(found).min())
        values, errors = fits.at(np.log(self.var[None, rows] / self.var[rows[0]]))
        return np.where(np.isinf(errors), np.nan, values)

    def pair_precisely(
        self, quantity: Quantity, i: int, j: int, cov: float, end: int, sine: float | None = None
    ) -> float:
        """By the backend. `end` is the correlation if that is 1 or -1; a `sine` fixes it nearby."""
        (var_i, mean_i), (var_j, mean_j) = self.normal(i), self.normal(j)
        exact = end * sp.sqrt(var_i * var_j) if end else from_float(cov)
        if sine and sine < 0.5:
            square = (1 - from_float(sine) ** 2) * var_i * var_j
            exact = int(np.sign(cov)) * sp.sqrt(square, evaluate=False)
        law = NormalPair(var_i, var_j, exact, mean_i, mean_j)
        problem = Problem(self.expression(i), self.expression(j), law, {})
        return to_float(routes.value(quantity, problem, FLOAT_DIGITS))

    def _precisely(self, i: int, which: int) -> float:
        f = self.transforms[self.kinds[i]]
        if isinstance(f, Tabulated):  # of a constant
            return float(f(self.mean[i : i + 1])[0])
        problem = Problem(f, f, NormalPair.twice(self.normal(i)), {})
        with self.given.naming(i, i):
            if not self.varying[i]:
                return to_float(constant(f.value(problem.gaussian.mean_i), 60))
            quantity = Quantity.VARIANCE if which else Quantity.EXPECTATION
            to_float(value := routes.value(quantity, problem, FLOAT_DIGITS))
            with precision(60):
                return to_float(value.sqrt() if which else value)
