"""The correlation of Y as a function of the Gaussian one, for many pairs at once."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from npnsym.analysis.monotone import course
from npnsym.analysis.precision import to_mpf
from npnsym.analysis.problem import Problem
from npnsym.digits import routes
from npnsym.errors import InputError, PrecisionError
from npnsym.floats import entries, roots, series, threads
from npnsym.floats.tabulated import Tabulated
from npnsym.floats.variables import ORDERS, Variables
from npnsym.inputs.forms import read_expression
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.inputs.matrices import Array
from npnsym.inputs.quantity import Quantity

_GRID = -np.cos(np.linspace(0, np.pi, 514))[1:-1]
_REACH = 12  # deviations, past which a turn in f cannot show in floats
_SERIES_TOLERANCE = 2e-13
_BLOCK = 8192
_MOST_SERIES_WORK = 1e8  # terms


@lru_cache(maxsize=256)
def _is_monotone(expr: sp.Expr, lower: float, upper: float) -> bool:
    """False where it is not proved."""
    with suppress(PrecisionError):
        return len(course(expr, lower, upper).directions) < 2
    return False


class FloatPairs:
    """A pair is two indices into `variables`."""

    one: Any = 1.0
    tolerance: Any = 2e-15  # of a root
    slack: Any = 2e-12  # within which a target is on a bound

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self._is_monotone = cache(self._monotone)

    def require_varying(self, rows: Array) -> None:
        variables = self.variables
        for i in rows[~(variables.deviation[rows] > 0)][:1]:
            raise InputError(
                f"Variable {variables.given.label(i)} is constant, or varies by less than floats "
                "can hold, so it has no correlation. Leave it out."
            )

    def correlation(self, i: Array, j: Array, rho: Array) -> Array:
        scale, deviation = self.variables.checker.scale, self.variables.deviation
        cov = entries.covariances(self.variables, i, j, rho * scale[i] * scale[j])
        values = cov / deviation[i] / deviation[j]
        return np.where(abs(values) > 1 - 4e-15, np.sign(values), values)

    def monotone(self, rows: Array) -> Array:
        """Two monotone transforms give a monotone map."""
        representatives, places = np.unique(
            self.variables.representative[rows], return_inverse=True
        )
        return np.array([self._is_monotone(i) for i in representatives.tolist()], dtype=bool)[
            places
        ]

    def _monotone(self, i: int) -> bool:
        variables = self.variables
        f = variables.transforms[variables.kinds[i]]
        if isinstance(f, Tabulated):
            return True
        reach = _REACH * variables.checker.scale[i]
        return _is_monotone(f.enclosable, -np.inf, np.inf) or _is_monotone(
            f.enclosable, variables.mean[i] - reach, variables.mean[i] + reach
        )

    def knots(self, i: int, j: int) -> Array:
        """-1, 0, 1 and the turning points, in order: the map is monotone between them."""
        pair, turns = np.array([i, j]), np.zeros(0)
        if not self.monotone(pair).all():
            for order in ORDERS[1:]:
                table = self.variables.table(order, pair)
                self.variables.sharpen(
                    table,
                    pair[
                        np.isnan(table.coefficients[self.variables.representative[pair]]).any(
                            axis=1
                        )
                    ],
                )
                a, b = table.coefficients[self.variables.representative[pair]]
                if (1 - a @ a) * (1 - b @ b) < 1e-12:
                    break
            turns = self._turns(i, j, np.polynomial.Polynomial(a * b).deriv())
        return np.array(sorted({-self.one, 0 * self.one, self.one, *turns}))

    def _turns(self, i: int, j: int, slope: Any) -> Array:
        values = slope(_GRID)
        # Where the series is lost in its own noise or tail, its sign means nothing.
        trusted = abs(values) > 1e-13 + 10 * abs(slope.coef[-8:]).max() * abs(_GRID) ** len(
            slope
        ) / (1 - abs(_GRID))
        points, rising = _GRID[trusted], values[trusted] > 0
        before = np.flatnonzero(rising[:-1] != rising[1:])
        below, above = points[before + rising[before]], points[before + ~rising[before]]
        bend = slope.deriv()
        turns = roots.solve(
            lambda rho, _: (slope(rho), bend(rho)), below, above, (below + above) / 2
        )
        return turns[abs(turns) > 1e-9]

    def by_series(self, i: Array, j: Array, targets: Array) -> Array:
        """Newton's method on the series of monotone pairs. NaN where its tail leaves any doubt."""
        variables, result = self.variables, np.full(len(targets), np.nan)
        pending = np.flatnonzero(self.monotone(i) & self.monotone(j) & (abs(targets) < 1))
        for order in ORDERS[1:4]:
            # Very many strong targets are better served by the interpolated map.
            if 0 < len(pending) * order < _MOST_SERIES_WORK or (
                order == ORDERS[1] and len(pending)
            ):
                first, second = (
                    variables.representative[i[pending]],
                    variables.representative[j[pending]],
                )
                table = variables.table(order, np.concatenate([first, second]))
                newton = _Series(
                    table.coefficients, variables.tabulated, first, second, targets[pending]
                )
                result[pending] = np.concatenate(threads.each(newton.solved, newton.blocks))[
                    newton.unsorted
                ]
                pending = pending[np.isnan(result[pending])]
        return result


class _Series:
    """Pairs go in blocks of like targets, since a weak one needs few terms."""

    def __init__(
        self, coefficients: Array, tabulated: Array, i: Array, j: Array, targets: Array
    ) -> None:
        self._terms, self._i, self._j, self._targets = (
            np.ascontiguousarray(coefficients.T),
            i,
            j,
            targets,
        )
        self._left = np.sqrt(series.remainders(coefficients, tabulated)).T
        self._worst = np.nan_to_num(self._left[:, np.unique([i, j])]).max(axis=1) ** 2
        self._linear = targets / (self._terms[1, i] * self._terms[1, j])
        by_size = np.argsort(abs(self._linear))
        self.blocks = [by_size[start : start + _BLOCK] for start in range(0, len(i), _BLOCK)]
        self.unsorted = np.argsort(by_size)

    def solved(self, rows: Array) -> Array:
        i, j, targets = self._i[rows], self._j[rows], self._targets[rows]
        start = np.clip(np.nan_to_num(self._linear[rows]), -1, 1)
        reach = min(1, 1.3 * abs(start).max()) ** np.arange(len(self._worst)) * self._worst
        order = max(1, int(np.argmax(reach < _SERIES_TOLERANCE / 4)) or len(reach) - 1)
        products = self._terms[1 : order + 1].take(i, axis=1) * self._terms[1 : order + 1].take(
            j, axis=1
        )

        def residual(rho: Array, own: Array) -> tuple[Array, Array]:
            terms = products if len(own) == len(rows) else products[:, own]
            if len(own) < 256:
                powers = rho ** np.arange(order)[:, None]
                return (terms * powers).sum(axis=0) * rho - targets[own], np.arange(
                    1, order + 1
                ) @ (terms * powers)
            value, slope = terms[-1].copy(), np.zeros(len(own))
            for term in terms[-2::-1]:
                slope *= rho
                slope += value
                value *= rho
                value += term
            return value * rho - targets[own], value + slope * rho

        top = np.where(products[0] < 0, -1.0, 1.0)
        rho = roots.solve(residual, -top, top, start, 1e-9)
        tail = abs(rho) ** (order + 1) * self._left[order, i] * self._left[order, j]
        error = abs(residual(rho, np.arange(len(rows)))[0]) + tail
        return np.where(error <= _SERIES_TOLERANCE * abs(rho), rho, np.nan)


class PrecisePairs(FloatPairs):
    """The same map through the backend. Floats still find the turning points, to be refined."""

    def __init__(self, variables: Variables, normals: Sequence[Normal], dps: int, ctx: Any) -> None:
        super().__init__(variables)
        self._normals, self._ctx = normals, ctx
        self.one, self.tolerance, self.slack = (
            ctx.one,
            ctx.mpf(10) ** -(dps + 3),
            ctx.mpf(10) ** -dps,
        )
        self._deviation = cache(lambda i: ctx.sqrt(self._moment(Quantity.VARIANCE, i, i, sp.S.One)))

    def _moment(self, quantity: Quantity, i: int, j: int, rho: sp.Expr) -> Any:
        f, g = (self.variables.expression(k) for k in (i, j))
        (var_i, mean_i), (var_j, mean_j) = self._normals[i], self._normals[j]
        problem = Problem(
            f, g, NormalPair(var_i, var_j, rho * sp.sqrt(var_i * var_j), mean_i, mean_j), {}
        )
        return self._ctx.make_mpf(to_mpf(routes.value(quantity, problem, self._ctx.dps))._mpf_)

    def _at(self, i: int, j: int, rho: Any) -> Any:
        cov = self._moment(Quantity.TAU, i, j, read_expression(self._ctx.convert(rho), {}, "rho"))
        return cov / self._deviation(i) / self._deviation(j)

    def correlation(self, i: Array, j: Array, rho: Array) -> Array:
        return np.array(
            [self._at(*pair) for pair in zip(i.tolist(), j.tolist(), rho)], dtype=object
        )

    def _turns(self, i: int, j: int, slope: Any) -> Array:
        """Half of the digits in a turning point give all of them in the extreme."""
        step = self._ctx.mpf(10) ** -(self._ctx.dps // 3)

        def rise(rho: Any) -> Any:
            return (self._at(i, j, rho + step) - self._at(i, j, rho - step)) / step

        rough = map(self._ctx.mpf, super()._turns(i, j, slope))
        return np.array(
            [self._ctx.findroot(rise, (t, t + 1e-12), tol=step**2, verify=False) for t in rough]
        )

    def by_series(self, i: Array, j: Array, targets: Array) -> Array:
        return np.full(len(targets), np.nan)
