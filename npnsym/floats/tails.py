"""One tail of a continuous SciPy distribution, far past where its own methods keep their digits."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from npnsym.errors import PrecisionError
from npnsym.floats import roots
from npnsym.floats.compiled import Array

_FAR = 1e-5
# The exp-sinh rule on (0, oo).
_STEPS = np.arange(-3.9, 3.5, 1 / 14)
_NODES = np.exp(np.pi / 2 * np.sinh(_STEPS))
_WEIGHTS = _NODES * np.pi / 2 * np.cosh(_STEPS) / 14
_RUNGS = np.concatenate([[-0.5], 2.0 ** np.arange(-2, 400)])


class Tail:
    """`side` is -1 or 1, and `end` is the support's end there.

    Far out, SciPy's quantile may be rounded, wrong or infinite, and its mass may be 1 less a
    rounded number. Its density holds up, so where those two disagree the density is integrated.
    """

    def __init__(
        self,
        side: int,
        end: float,
        quantile: Callable[[Any], Array],
        mass: Callable[[Array], Array],
        logpdf: Callable[[Array], Array],
    ) -> None:
        self._side, self._end = side, end
        self._quantile, self._mass, self._logpdf = quantile, mass, logpdf

    @cached_property
    def _landmarks(self) -> Array:
        """Where the far tail starts, and the quartile."""
        return self._quantile(np.array([_FAR, 0.25]))

    def quantiles(self, masses: Array) -> Array:
        values, far = self._quantile(masses), np.flatnonzero((masses < _FAR) & (masses > 0))
        if not len(far):
            return values
        if np.isfinite(self._end):  # little room is left there, so only a stray value matters
            start = self._landmarks[0]
            if len(far := far[~((values[far] - start) * (values[far] - self._end) <= 0)]):
                ends = [np.full(len(far), end) for end in (self._end, start)]
                values[far] = roots.solve(
                    lambda y, rows: (np.log(self._mass(y) / masses[far[rows]] + 1e-300), None),
                    ends[0],
                    ends[1],
                    (ends[0] + ends[1]) / 2,
                )
            return values
        for log_mass in (lambda y: np.log(self._mass(y)), self._log_integral):
            far = far[~(abs(log_mass(values[far]) - np.log(masses[far])) < 1e-9)]
            if not len(far):
                return values
        values[far] = self._solved(np.log(masses[far]))
        return values

    def _solved(self, wanted: Array) -> Array:
        start, inner = self._landmarks
        ladder = start + (start - inner) * _RUNGS
        levels = np.minimum.accumulate(np.nan_to_num(self._log_integral(ladder), nan=-np.inf))
        rung = np.searchsorted(-levels, -wanted).clip(1, len(ladder) - 1)
        near, beyond = ladder[rung - 1], ladder[rung]

        def residual(y: Array, rows: Array) -> tuple[Array, Array]:
            log_mass = np.fmax(self._log_integral(y), -1e300)
            return wanted[rows] - log_mass, self._side * np.exp(self._logpdf(y) - log_mass)

        found = roots.solve(residual, near, beyond, (near + beyond) / 2, 1e-13)
        missed = ~(abs(residual(found, np.arange(len(found)))[0]) < 1e-6)
        if (wanted[missed] > -70).any():  # past that, the mass counts for nothing
            raise PrecisionError("SciPy gives neither quantiles nor a density this far in a tail.")
        return found

    def scores(self, y: Array) -> Array:
        """The normal scores of values on this side of the median."""
        masses = self._mass(y)
        result, doubtful = (
            special.ndtri(masses),
            ~(masses > _FAR) & (self._side * (self._end - y) > 0),
        )
        if np.isfinite(self._end):
            doubtful &= masses * 2**53 % 1 == 0  # as a difference from 1 is
        if doubtful.any():
            result[doubtful] = special.ndtri_exp(self._log_integral(y[doubtful]))
        return -self._side * result

    def _log_integral(self, y: Array) -> Array:
        y, first = y[:, None], self._logpdf(y)[:, None]
        if np.isfinite(self._end):
            gaps = (self._end - y) * np.exp(-_NODES)
            points, stretch = self._end - gaps, abs(gaps)
        else:
            step = 1e-3 * (y - self._landmarks[1])
            length = step / (first - self._logpdf(y + step))  # over which the density falls by e
            points, stretch = y + length * _NODES, abs(length)
        terms = np.nan_to_num(np.exp(self._logpdf(points) - first) * stretch, posinf=0)
        return np.asarray(first[:, 0] + np.log(terms @ _WEIGHTS))
