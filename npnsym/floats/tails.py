"""One tail of a continuous SciPy distribution, far past where its own methods keep their digits."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from npnsym.errors import PrecisionError
from npnsym.floats import roots
from npnsym.inputs.matrices import Array

_FAR, _REMOTE = 1e-5, 20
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
        self._side, self._declared_end = side, end
        self._quantile, self._mass, self._logpdf = quantile, mass, logpdf

    @cached_property
    def _landmarks(self) -> Array:
        """Where the far tail starts, and the quartile."""
        return self._quantile(np.array([_FAR, 0.25]))

    @cached_property
    def _end(self) -> float:
        """The declared end, or where the density stops short of it, as Pearson III's does.

        An end that lies far beyond all of the mass counts as none.
        """
        start, inner = self._landmarks[:, None]
        if np.isfinite(self._declared_end):
            is_remote = abs(self._declared_end - start[0]) > _REMOTE * abs(start - inner)[0]
            is_remote = is_remote and self._logpdf(start + _REMOTE * (start - inner))[0] < -120
            return self._side * np.inf if is_remote else self._declared_end
        beyond = start + (start - inner) / 4
        if self._logpdf(beyond)[0] > -np.inf:
            return self._declared_end
        return float(
            roots.solve(
                lambda y, _: (np.isinf(self._logpdf(y)) - 0.5, None), start, beyond, beyond
            )[0]
        )

    def quantiles(self, masses: Array) -> Array:
        try:
            values = self._quantile(masses)
        except ValueError:  # SciPy's general solver gave up far out
            values = self._quantile(np.maximum(masses, _FAR))
        far = np.flatnonzero((masses < _FAR) & (masses > 0))
        if len(far) and (np.isinf(self._declared_end) or np.isinf(self._end)):
            far = far[~(abs(self._mass(values[far]) / masses[far] - 1) < 1e-9)]
        if not len(far):
            return values
        if np.isfinite(self._end):  # little room is left there, so only a stray value matters
            far = far[~((values[far] - self._landmarks[0]) * (values[far] - self._end) <= 0)]
            values[far] = self._solved_near_end(masses[far])
        elif len(far := far[~(abs(self._log_integral(values[far]) - np.log(masses[far])) < 1e-9)]):
            values[far] = self._solved(np.log(masses[far]))
        return values

    def _solved_near_end(self, masses: Array) -> Array:
        end, start = (np.full(len(masses), y) for y in (self._end, self._landmarks[0]))

        def residual(y: Array, rows: Array) -> tuple[Array, None]:
            return np.log(self._mass(y) / masses[rows] + 1e-300), None

        return roots.solve(residual, end, start, (end + start) / 2)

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
