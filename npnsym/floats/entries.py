"""Any list of entries of tau in floats. Each takes the first route that proves accurate enough."""

from collections.abc import Callable
from functools import partial

import numpy as np
import sympy as sp

from npnsym.analysis.transform import Transform
from npnsym.display.progress import Progress
from npnsym.elementary.table import ODD
from npnsym.errors import PrecisionError
from npnsym.floats import bounded, families, formulas, integrals, quadrature, series, threads
from npnsym.floats.pairs import USUAL, Pairs, Tolerance, sines
from npnsym.floats.smoothing import is_spline
from npnsym.floats.variables import ORDERS, Table, Variables
from npnsym.inputs.matrices import Array
from npnsym.inputs.quantity import Quantity

_TINY, _MANY_VARIABLES = 1e-3, 64  # where a short exact series saves finding the coefficients
_NEAR_ONE = 0.99  # past which a formula is evaluated with care from the start
_LAST_RESORT = 5e-11
_BLOCK = 1 << 16  # values in one step, so that they stay in the cache
_TABLED_PAIRS = 1 << 13  # whose tables are in memory at once
_ENTRIES_PER_VARIABLE = 3  # past which precise coefficients are cheaper than precise entries
_FEW_ENTRIES, _MANY_ENTRIES, _COUNTLESS = 30, 1000, 500_000
_OF_NODES = Tolerance(1e-13, np.inf)


def covariances(variables: Variables, i: Array, j: Array, cov: Array) -> Array:
    checker = variables.checker
    rho = cov * checker.inverse[i] * checker.inverse[j]
    return _Entries(variables, i, j, rho, cov).solved()


def unshared_covariances(variables: Variables, i: Array, j: Array, cov: Array) -> Array:
    """For very many pairs that seldom share a variable, so that a table for each would not pay."""
    checker = variables.checker
    values = _Entries(
        variables, i, j, cov * checker.inverse[i] * checker.inverse[j], cov
    ).untabled()
    for rows in _blocks(np.flatnonzero(np.isnan(values)), _BLOCK // _TABLED_PAIRS):
        like, places = np.unique([i[rows], j[rows]], return_inverse=True)
        own = variables.rescaled(like, np.ones(len(like)), variables.tolerance)
        first, second = places.reshape(2, -1)
        values[rows] = covariances(own, first, second, cov[rows])
    return values


def _correlations(variables: Variables, pairs: Pairs) -> Array:
    (i, j, rho, sine), scale = pairs, variables.checker.scale
    found = _Entries(variables, i, j, rho, rho * scale[i] * scale[j], sine).solved()
    return np.asarray(found / variables.deviation[i] / variables.deviation[j])


class _Entries:
    """The nodes of an interpolation have their `sine` given, and no exact `cov`."""

    def __init__(
        self,
        variables: Variables,
        i: Array,
        j: Array,
        rho: Array,
        cov: Array,
        sine: Array | None = None,
    ) -> None:
        self._variables, self._cov, self._sine, self._named = variables, cov, sine, (i, j)
        self._i, self._j = variables.representative[i], variables.representative[j]
        is_end = abs(rho) >= 1 - variables.checker.slack / 2 if sine is None else sine == 0
        self._end = np.where(is_end, np.sign(rho), 0).astype(int)
        self._rho = np.where(self._end, self._end, rho)
        self._values = np.zeros(len(cov))
        zero = (cov == 0) | ~variables.varying[i] | ~variables.varying[j]
        self._open = ~zero & (variables.parity[i] * variables.parity[j] != ODD)

    def solved(self) -> Array:
        routes: list[Callable[[], object]] = [
            self._by_short_formula,
            self._by_quick_series,
            self._plain,
            self._by_interpolation_if_narrow,
            self._by_formulas,
            *self._in_order_of_cost(),
            partial(self._by_quadrature, of_splines=True),
            partial(self._by_long_series, ORDERS[3], if_sure=True),
            self._by_longest_series_if_many,
            self._by_quadrature,
        ]
        slow_routes: list[Callable[[], object]] = [
            self._precisely_if_few,
            self._by_precise_coefficients,
            self._by_integration,
            *(partial(self._by_long_series, order) for order in ORDERS[3:]),
            self._precisely,
        ]
        return self._through(routes if self._variables.tolerance.may_fail else routes + slow_routes)

    def untabled(self) -> Array:
        """NaN where the routes that need no Hermite coefficients fail."""
        return self._through(
            [self._by_interpolation_if_narrow, self._by_formulas, self._by_interpolation]
        )

    def _through(self, routes: list[Callable[[], object]]) -> Array:
        for route in routes:
            if self._open.any():
                route()
        self._values[self._open] = np.nan
        return self._values

    def _in_order_of_cost(self) -> list[Callable[[], object]]:
        """A fit has a large fixed cost, and then a smaller one for each entry."""
        summed, fitted = partial(self._by_long_series, ORDERS[2]), self._by_interpolation
        return [fitted, summed] if len(self._open) > _COUNTLESS else [summed, fitted]

    def _pairs(self, rows: Array) -> Pairs:
        i, j, var = self._i[rows], self._j[rows], self._variables.var
        sine = sines(var[i], var[j], self._cov[rows]) if self._sine is None else self._sine[rows]
        return Pairs(i, j, self._rho[rows], np.where(self._end[rows], 0, sine))

    def _by_short_formula(self) -> None:
        variables = self._variables
        if len(variables.transforms) == 1 and len(variables.var) > _MANY_VARIABLES:
            self._by_formula(self._open & (abs(self._rho) < _TINY), truncated=True)

    def _by_quick_series(self) -> None:
        """Many entries try it only where it is likely to converge."""
        variables, sizes = self._variables, abs(self._rho)
        closed = any(formulas.is_solvable(f, variables.shifted) for f in variables.transforms)
        order = series.order_for(sizes[self._open].max(), ORDERS[1 if closed else 2])
        hopeful = sizes < (0.62 if len(sizes) > _MANY_ENTRIES else 2)
        self._by_series(
            min(order, ORDERS[1]) if len(sizes) > _MANY_ENTRIES else order, self._open & hopeful
        )

    def _by_long_series(self, order: int, if_sure: bool = False) -> None:
        hopeful = abs(self._rho) ** order < 1e-6
        if not (if_sure or hopeful[self._open].all()):
            hopeful |= self._is_smooth(order)
        self._by_series(order, self._open & hopeful)

    def _by_longest_series_if_many(self) -> None:
        """Its table costs as much as some dozens of nested integrals."""
        sizes = abs(self._rho)
        hopeful = self._open & (sizes ** ORDERS[-1] < 1e-5) & (sizes ** ORDERS[-2] > 1e-20)
        if np.count_nonzero(hopeful) > _FEW_ENTRIES:
            self._by_series(ORDERS[-1], hopeful)

    def _by_precise_coefficients(self) -> None:
        for order in ORDERS[1:3]:
            self._sharpen(order, self._by_series(order, self._open))

    def _by_formulas(self) -> None:
        if self._sine is None and not self._formulas_cancel():
            self._by_formula(self._open & (abs(self._rho) < _NEAR_ONE))
            self._by_formula(self._open, careful=True)
            self._by_formula(self._open, careful=True, spread=True)

    def _formulas_cancel(self) -> bool:
        """Whether they fail at nearly all of a sample, of entries so many that a fit can serve."""
        rows = np.flatnonzero(self._open)
        if len(rows) < _COUNTLESS or not families.may_pay(self._variables, len(rows)):
            return False
        sample = np.zeros(len(self._open), dtype=bool)
        sample[np.random.default_rng(0).choice(rows, _MANY_ENTRIES)] = True
        self._by_formula(sample, careful=True)
        self._by_formula(sample & self._open, careful=True, spread=True)
        return bool(self._open[sample].mean() > 0.9)

    def _precisely_if_few(self) -> None:
        """A long table of coefficients costs as much as some dozens of entries."""
        if np.count_nonzero(self._open) <= _FEW_ENTRIES and not self._variables.tabulated.any():
            self._precisely()

    def _by_quadrature(self, of_splines: bool = False) -> None:
        """The inner integral of a spline is exact, which makes it far quicker."""
        variables, deviation = self._variables, self._variables.deviation
        splines = np.array(
            [isinstance(f, Transform) and is_spline(f) for f in variables.transforms]
        )
        chosen = self._open & (splines[variables.kinds[self._j]] == of_splines)
        rows = np.flatnonzero(
            chosen & ~variables.tabulated[self._i] & ~variables.tabulated[self._j]
        )
        if len(rows):
            pairs = self._pairs(rows)
            values, errors = quadrature.covariances(self._variables, pairs)
            good = self._accept(rows, values, errors, deviation[pairs.i] * deviation[pairs.j])
            self._values[rows[good]] = values[good]

    def _by_interpolation_if_narrow(self) -> None:
        variables = self._variables
        f, *others = variables.transforms
        if (
            families.may_pay(variables, int(self._open.sum()))
            and families.are_narrow(variables)
            and (others or not formulas.is_elementary(f, variables.shifted))
        ):
            self._by_interpolation()

    def _by_interpolation(self) -> None:
        variables, rows = self._variables, np.flatnonzero(self._open)
        if self._sine is not None or not families.may_pay(variables, len(rows)):
            return
        deviation = variables.deviation
        pairs = self._pairs(rows)
        values, errors = families.interpolated(variables, pairs, _correlations, _OF_NODES)
        good = self._accept(rows, values, errors, 1.0)
        self._values[rows[good]] = (values * deviation[pairs.i] * deviation[pairs.j])[good]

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
        good = errors <= self._variables.tolerance.allowed(values, scale)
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
        if len(noisy) > _ENTRIES_PER_VARIABLE * len(blamed):
            self._variables.sharpen(self._variables.table(order, blamed), blamed)
            self._by_series(order, np.isin(np.arange(len(self._open)), noisy))

    def _sum(self, table: Table, order: int, deviation: Array, rows: Array) -> Array:
        i, j, rho = self._i[rows], self._j[rows], self._rho[rows]
        tabulated = self._variables.tabulated
        values, tail, noise = series.summed(table, order, tabulated, i, j, rho)
        loose, absolute = tabulated[i] | tabulated[j], USUAL.absolute
        good = self._accept(rows, values, tail + noise, 1.0)
        # A marginal has no precise route to fall back on.
        good |= loose & (
            tail + noise <= (absolute if order < ORDERS[-1] else _LAST_RESORT) * abs(rho)
        )
        self._open[rows[good]] = False
        self._values[rows[good]] = (values * deviation[i] * deviation[j])[good]
        return rows[~good & ~(noise < tail)]

    def _by_formula(
        self, chosen: Array, truncated: bool = False, careful: bool = False, spread: bool = False
    ) -> None:
        variables, rows = self._variables, np.flatnonzero(chosen)
        kinds = variables.kinds[self._i[rows]], variables.kinds[self._j[rows]]
        codes = (kinds[0] * len(variables.transforms) + kinds[1]) * 3 + self._end[rows] + 1
        for code in np.unique(codes).tolist():
            pair = [variables.transforms[k] for k in divmod(code // 3, len(variables.transforms))]
            if truncated:
                formula = formulas.short_series(*pair, variables.shifted)
            else:
                formula = formulas.covariance(*pair, variables.shifted, code % 3 - 1)
            formula = formulas.in_exponentials(formula) if spread else formula
            if formula is not None:
                job = partial(self._evaluate, formula, variables.deviation, truncated, careful)
                threads.each(job, _blocks(rows[codes == code], 4))

    def _evaluate(
        self, formula: sp.Expr, deviation: Array, truncated: bool, careful: bool, rows: Array
    ) -> None:
        i, j, var, mean = self._i[rows], self._j[rows], self._variables.var, self._variables.mean
        values, errors = bounded.at(
            formula, formulas.PAIR, (var[i], var[j], self._cov[rows], mean[i], mean[j]), careful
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
                sine = None if self._sine is None else self._sine[row]
                key = (min(i, j), max(i, j), end, 0 if end else self._cov[row], sine)
                if key not in known:
                    with self._variables.given.naming(self._named[0][row], self._named[1][row]):
                        known[key] = self._one(i, j, end, self._cov[row], sine)
                self._values[row], self._open[row] = known[key], False
                progress.advance(1)

    def _one(self, i: int, j: int, end: int, cov: float, sine: float | None) -> float:
        variables = self._variables
        if variables.tabulated[[i, j]].any():
            raise PrecisionError(
                "A marginal is too rough for a correlation this strong. Weaken it."
            )
        return variables.pair_precisely(Quantity.TAU, i, j, cov, end, sine)


def _blocks(rows: Array, width: int) -> list[Array]:
    step = _BLOCK // width
    return [rows[start : start + step] for start in range(0, len(rows), step)]
