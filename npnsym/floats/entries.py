"""Any list of entries of tau in floats. Each takes the first route that proves accurate enough."""

from functools import partial
from math import log

import numpy as np
import sympy as sp

from npnsym.analysis.precision import to_float
from npnsym.analysis.problem import Problem
from npnsym.digits import routes
from npnsym.digits.formula import from_float
from npnsym.display.progress import Progress
from npnsym.elementary.table import ODD
from npnsym.errors import PrecisionError
from npnsym.floats import bounded, formulas, integrals, threads
from npnsym.floats.variables import FLOAT_DIGITS, ORDERS, Table, Variables
from npnsym.inputs.laws import NormalPair
from npnsym.inputs.matrices import Array
from npnsym.inputs.quantity import Quantity

# Of an entry's error: against the two deviations, and against the entry itself.
ABSOLUTE, RELATIVE = 5e-13, 5e-10
REMAINDER_NOISE = 1e-14
_TINY, _MANY_VARIABLES = 1e-3, 64  # where a short exact series saves finding the coefficients
_LAST_RESORT = 5e-11
_BLOCK = 1 << 16  # values in one step, so that they stay in the cache
_ENTRIES_PER_VARIABLE = 3  # past which precise coefficients are cheaper than precise entries


def order_for(rho: float, most: int) -> int:
    """An order at which the series has converged for any f."""
    return min(most, 3 + int(log(0.1 * ABSOLUTE) / log(min(max(rho, 1e-20), 0.999))))


def remainders(coefficients: Array, tabulated: Array) -> Array:
    """For each row and order, the squares of the coefficients past it, added up.

    Parseval's identity gives that only down to rounding. Below, a marginal's own tail is trusted.
    """
    squares = coefficients**2
    left = np.maximum(1 - np.cumsum(squares, axis=1), 0) + REMAINDER_NOISE
    tails = np.cumsum(squares[:, ::-1], axis=1)[:, ::-1] + 10 * squares[:, -4:].sum(axis=1)[:, None]
    return np.where(
        (tabulated & (left[:, -1] < 10 * REMAINDER_NOISE))[:, None], np.minimum(left, tails), left
    )


def covariances(variables: Variables, i: Array, j: Array, cov: Array) -> Array:
    return _Entries(variables, i, j, cov).solved()


class _Entries:
    def __init__(self, variables: Variables, i: Array, j: Array, cov: Array) -> None:
        self._variables, self._cov = variables, cov
        self._i, self._j = variables.representative[i], variables.representative[j]
        self._named = i, j
        checker = variables.checker
        rho = cov * checker.inverse[i] * checker.inverse[j]
        self._end = np.where(abs(rho) >= 1 - checker.slack / 2, np.sign(rho), 0).astype(int)
        self._rho = np.where(self._end, self._end, rho)
        self._values = np.zeros(len(cov))
        zero = (cov == 0) | ~variables.varying[i] | ~variables.varying[j]
        self._open = ~zero & (variables.parity[i] * variables.parity[j] != ODD)

    def solved(self) -> Array:
        variables, sizes = self._variables, abs(self._rho)
        if len(variables.transforms) == 1 and len(variables.var) > _MANY_VARIABLES:
            self._by_formula(self._open & (sizes < _TINY), truncated=True)
        if not self._open.any():
            return self._values
        closed = any(formulas.is_solvable(f, variables.shifted) for f in variables.transforms)
        first = order_for(sizes[self._open].max(), ORDERS[1 if closed else 2])
        # Where a formula waits, many entries try the series only if it is sure to converge.
        hopeful = sizes < (0.62 if closed and len(sizes) > _BLOCK // 64 else 2)
        self._by_series(first, self._open & hopeful)
        if not self._open.any():
            return self._values
        self._plain()
        self._by_formula(self._open)
        for order in ORDERS[1:]:
            if order == ORDERS[3]:
                self._by_integration()
            if self._open.any():
                hopeful = (
                    self._open
                    if order <= ORDERS[2]
                    else (sizes**order < 1e-6) | self._is_smooth(order)
                )
                self._sharpen(order, self._by_series(order, self._open & hopeful))
        self._precisely()
        return self._values

    def _is_smooth(self, order: int) -> Array:
        """Whether both remainders are falling fast enough for this order to be worth trying."""
        rows = np.unique([self._i[self._open], self._j[self._open]])
        small = np.zeros(len(self._variables.var), dtype=bool)
        table = self._variables.table(ORDERS[2], rows)
        small[rows] = (
            1 - (table.coefficients[rows] ** 2).sum(axis=1) < 1e-3 * (order / ORDERS[-1]) ** 4
        )
        return small[self._i] & small[self._j]

    def _accept(self, rows: Array, values: Array, errors: Array, scale: Array | float) -> Array:
        good = errors <= np.minimum(ABSOLUTE * scale, RELATIVE * abs(values) + bounded.NEGLIGIBLE)
        self._open[rows[good]] = False
        return good

    def _plain(self) -> None:
        """A variable with a copy of itself; and entries that must underflow."""
        rows = np.flatnonzero(self._open & (self._end == 1) & (self._i == self._j))
        self._values[rows], self._open[rows] = self._variables.variance[self._i[rows]], False
        rows = np.flatnonzero(self._open)
        first, second = (self._variables.deviation[own[rows]] for own in (self._i, self._j))
        self._open[rows] = first * second * abs(self._rho[rows]) > 0

    def _by_series(self, order: int, chosen: Array) -> Array:
        """Returns the entries that failed for the coefficients' noise."""
        rows = np.flatnonzero(chosen)
        if not len(rows):
            return rows
        table = self._variables.table(order, np.concatenate([self._i[rows], self._j[rows]]))
        job = partial(self._sum, table, order, self._variables.deviation)
        return np.concatenate(threads.each(job, _blocks(rows, order)))

    def _sharpen(self, order: int, noisy: Array) -> None:
        blamed = np.unique([self._i[noisy], self._j[noisy]])
        if len(noisy) > _ENTRIES_PER_VARIABLE * len(blamed) and order <= ORDERS[2]:
            self._variables.sharpen(self._variables.table(order, blamed), blamed)
            self._by_series(order, np.isin(np.arange(len(self._open)), noisy))

    def _sum(self, table: Table, order: int, deviation: Array, rows: Array) -> Array:
        i, j, rho = self._i[rows], self._j[rows], self._rho[rows]
        a, b = table.coefficients[i, 1 : order + 1], table.coefficients[j, 1 : order + 1]
        powers = np.empty_like(a)
        powers[:] = rho[:, None]
        np.multiply.accumulate(powers, axis=1, out=powers)
        values = np.einsum("ek,ek,ek->e", a, b, powers)
        left = [np.maximum(1 - np.einsum("ek,ek->e", c, c), 0) + REMAINDER_NOISE for c in (a, b)]
        loose = self._variables.tabulated[i] | self._variables.tabulated[j]
        if loose.any():
            left = [remainders(c, self._variables.tabulated[k])[:, -1] for c, k in ((a, i), (b, j))]
        tail = abs(powers[:, -1] * rho) * np.sqrt(left[0] * left[1])
        noises = table.noise[i, 1 : order + 1], table.noise[j, 1 : order + 1]
        spread = abs(a) * noises[1] + (abs(b) + noises[1]) * noises[0]
        noise = np.einsum("ek,ek->e", spread, abs(powers))
        good = self._accept(rows, values, tail + noise, 1.0)
        # A marginal has no precise route to fall back on.
        good |= loose & (
            tail + noise <= (ABSOLUTE if order < ORDERS[-1] else _LAST_RESORT) * abs(rho)
        )
        self._open[rows[good]] = False
        self._values[rows[good]] = (values * deviation[i] * deviation[j])[good]
        return rows[~good & ~(noise < tail)]

    def _by_formula(self, chosen: Array, truncated: bool = False) -> None:
        variables, rows = self._variables, np.flatnonzero(chosen)
        kinds = variables.kinds[self._i[rows]], variables.kinds[self._j[rows]]
        codes = (kinds[0] * len(variables.transforms) + kinds[1]) * 3 + self._end[rows] + 1
        for code in np.unique(codes).tolist():
            pair = [variables.transforms[k] for k in divmod(code // 3, len(variables.transforms))]
            if truncated:
                formula = formulas.short_series(*pair, variables.shifted)
            else:
                formula = formulas.covariance(*pair, variables.shifted, code % 3 - 1)
            if formula is not None:
                job = partial(self._evaluate, formula, variables.deviation, truncated)
                threads.each(job, _blocks(rows[codes == code], 4))

    def _evaluate(self, formula: sp.Expr, deviation: Array, truncated: bool, rows: Array) -> None:
        i, j, var, mean = self._i[rows], self._j[rows], self._variables.var, self._variables.mean
        values, errors = bounded.at(
            formula, formulas.PAIR, (var[i], var[j], self._cov[rows], mean[i], mean[j])
        )
        scale = deviation[i] * deviation[j]
        if truncated:
            errors = errors + scale * abs(self._rho[rows]) ** (formulas.SHORT_ORDER + 1)
        good = self._accept(rows, values, errors, scale)
        self._values[rows[good]] = values[good]

    def _by_integration(self) -> None:
        """Near its bounds, a discrete marginal's series is useless and a rough one's slow."""
        for row in np.flatnonzero(
            self._open & (self._variables.tabulated[self._i] | self._variables.tabulated[self._j])
        ):
            value = integrals.covariance(
                self._variables, self._i[row], self._j[row], self._rho[row]
            )
            if value is not None:
                self._values[row], self._open[row] = value, False

    def _precisely(self) -> None:
        rows, known = np.flatnonzero(self._open), {}
        with Progress(len(rows), "entries") as progress:
            for row in rows:
                i, j, end = self._i[row], self._j[row], int(self._end[row])
                key = (min(i, j), max(i, j), end, 0 if end else self._cov[row])
                if key not in known:
                    with self._variables.given.naming(self._named[0][row], self._named[1][row]):
                        known[key] = self._one(i, j, end, self._cov[row])
                self._values[row] = known[key]
                progress.advance(1)

    def _one(self, i: int, j: int, end: int, cov: float) -> float:
        variables = self._variables
        if variables.tabulated[[i, j]].any():
            raise PrecisionError(
                "A marginal is too rough for a correlation this strong. Weaken it."
            )
        f, g = variables.expression(i), variables.expression(j)
        (var_i, mean_i), (var_j, mean_j) = variables.normal(i), variables.normal(j)
        exact = end * sp.sqrt(var_i * var_j) if end else from_float(cov)
        problem = Problem(f, g, NormalPair(var_i, var_j, exact, mean_i, mean_j), {})
        return to_float(routes.value(Quantity.TAU, problem, FLOAT_DIGITS))


def _blocks(rows: Array, width: int) -> list[Array]:
    step = _BLOCK // width
    return [rows[start : start + step] for start in range(0, len(rows), step)]
