"""The numbers of a nonparanormal distribution: samples, densities, probabilities and moments.

A value with a mass of its own, such as a level of a discrete column, holds its X to an interval
where any other value fixes it. Once such a value is given, that X stays on, hidden.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from npnsym.errors import InputError
from npnsym.floats import threads
from npnsym.inputs.matrices import Array
from npnsym.model import rectangles
from npnsym.model.empirical import ByData
from npnsym.model.latent import Latent
from npnsym.model.links import Link

_BLOCK = 1 << 16  # values in one step, so that they stay in the cache
_MOMENT_POINTS = 17  # as a power of 2
_MOST_DRAWS = 3e8


class Bounds(NamedTuple):
    """On X, with a row for each variable. Where the two are equal, X is known."""

    lower: Array
    upper: Array


_NONE = Bounds(np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Law:
    """`latent` has a variable for each link, and then those held to the `hidden` bounds."""

    links: Sequence[Link]
    latent: Latent
    hidden: Bounds = _NONE

    @property
    def is_restricted(self) -> bool:
        return len(self.hidden.lower) > 0

    @property
    def _hidden_rows(self) -> Array:
        return np.arange(len(self.links), len(self.latent.mean))

    def _groups(self) -> list[tuple[Link, Any]]:
        """Each link with its variables, so that it is called once for all of them."""
        rows: dict[Link, list[int]] = {}
        for i, link in enumerate(self.links):
            rows.setdefault(link, []).append(i)
        return [(link, own if len(rows) > 1 else slice(None)) for link, own in rows.items()]

    def _in_blocks(self, job: Callable[[slice], None], count: int) -> None:
        """The first block runs alone, and compiles what the threads then only use."""
        step = max(1, _BLOCK // len(self.links))
        blocks = [slice(start, start + step) for start in range(0, count, step)]
        threads.each(job, blocks[:1])
        threads.each(job, blocks[1:])

    def _forward(self, points: Array) -> Array:
        for link, own in self._groups():
            points[own] = link.forward(points[own])
        return points.T

    def _regression(self) -> tuple[Latent, Latent, Array]:
        """The hidden variables; the others when those are at their means; and the gain on them."""
        hidden, shown = self._hidden_rows, np.arange(len(self.links))
        return self.latent.part(hidden), *self.latent.regression(hidden, shown)

    def sample(self, count: int, generator: np.random.Generator) -> Array:
        result = generator.standard_normal((count, len(self.links)))
        rest, shifts = self.latent, np.zeros((1, count))
        if self.is_restricted:
            hidden, rest, gain = self._regression()
            shifts = gain @ self._hidden_sample(hidden, count, generator)
        colouring = rest.colouring

        def fill(rows: slice) -> None:
            points = colouring @ result[rows].T + rest.mean[:, None]
            result[rows] = self._forward(points + shifts[:, rows] if self.is_restricted else points)

        self._in_blocks(fill, count)
        return result

    def _hidden_sample(self, hidden: Latent, count: int, generator: np.random.Generator) -> Array:
        """About their means. A weighted draw is kept in proportion to its weight."""
        lower, upper = (bound[None] - hidden.mean for bound in self.hidden)
        factor, size = np.linalg.cholesky(hidden.cov), len(hidden.mean)
        batch, tried = max(_BLOCK, count), 0
        normals, keys, most = np.zeros((size, 0)), np.zeros(0), -np.inf
        while len(keys) < count:
            if (tried := tried + batch * size) > _MOST_DRAWS * max(1, count / 1e6):
                raise InputError("The values given are too rare to sample under. Give fewer.")
            found, weights = rectangles.draws(factor, lower, upper, generator.random((batch, size)))
            most = max(most, weights.max())
            keys = np.concatenate([keys, weights[0] + generator.exponential(size=batch)])
            normals, keys = np.hstack([normals, found[:, 0]])[:, keys >= most], keys[keys >= most]
        return np.asarray(factor @ normals[:, :count])

    def restricted_moments(self) -> tuple[Array, Array]:
        """The mean and the covariance, from weighted quasi-random points."""
        hidden, rest, gain = self._regression()
        size, factor = len(hidden.mean), np.linalg.cholesky(hidden.cov)
        uniforms = rectangles.sobol(size + len(self.links), _MOMENT_POINTS)
        lower, upper = (bound[None] - hidden.mean for bound in self.hidden)
        normals, weights = rectangles.draws(factor, lower, upper, uniforms[:, :size])
        noise = rest.colouring @ special.ndtri(uniforms[:, size:]).T
        values = self._forward(rest.mean[:, None] + gain @ factor @ normals[:, 0] + noise)
        shares = special.softmax(weights[0])
        return shares @ values, np.atleast_2d(np.cov(values.T, aweights=shares, ddof=0))

    def bounds(self, y: Array) -> tuple[Bounds, Array]:
        """For a column of values at each point; and log|dX/dY|, summed over each X that is known.

        A value outside the support gives NaN.
        """
        lower, upper, stretch = np.empty(y.shape), np.empty(y.shape), np.zeros(y.shape[1])
        for link, own in self._groups():
            lower[own], slopes = link.backward(y[own])
            upper[own] = lower[own]
            if isinstance(link, ByData):
                first, last = link.between(y[own])
                is_missing = np.isnan(y[own])
                is_wide = (first < last) | is_missing
                lower[own] = np.where(is_wide, np.where(is_missing, -np.inf, first), lower[own])
                upper[own] = np.where(is_wide, np.where(is_missing, np.inf, last), upper[own])
                slopes = np.where(is_wide, 0, slopes)
            stretch += slopes.sum(axis=0)
        return Bounds(lower, upper), stretch

    def log_density(self, points: Array) -> Array:
        result = np.empty(len(points))
        may_lack = np.array([isinstance(link, ByData) for link in self.links])

        def fill(rows: slice) -> None:
            bounds, stretch = self.bounds(y := points[rows].T.copy())
            if may_lack.any():
                total = self._log_mass(bounds) + stretch
            else:
                total = self.latent.log_density(bounds.lower) + stretch
            is_missing = np.isnan(y[~may_lack]).any(axis=0)
            result[rows] = np.where(np.isnan(total) & ~is_missing, -np.inf, total)

        self._in_blocks(fill, len(points))
        return result - self._log_evidence()

    def cdf(self, points: Array) -> Array:
        y, size = np.nan_to_num(points.T, posinf=np.inf, neginf=-np.inf), len(self.links)
        mean, scale = (
            self.latent.mean[:size, None],
            np.sqrt(self.latent.cov.diagonal())[:size, None],
        )
        lower, upper = np.empty(y.shape), np.empty(y.shape)
        for link, own in self._groups():
            lower[own], upper[own] = link.below(y[own], mean[own], scale[own])
        # A variable with no variance is inside its bounds or is not.
        is_fixed = np.broadcast_to(scale == 0, y.shape)
        is_possible = np.where(is_fixed, (lower <= mean) & (mean <= upper), lower < upper).all(
            axis=0
        )
        lower[is_fixed], upper[is_fixed] = -np.inf, np.inf
        result = np.zeros(len(points))
        masses = self._log_mass(Bounds(lower[:, is_possible], upper[:, is_possible]))
        result[is_possible] = np.exp(masses - self._log_evidence()).clip(max=1)
        return np.where(np.isnan(points).any(axis=1), np.nan, result)

    def _log_evidence(self) -> float:
        free = np.full((len(self.links), 1), np.inf)
        return float(self._log_mass(Bounds(-free, free))[0]) if self.is_restricted else 0.0

    def _log_mass(self, bounds: Bounds) -> Array:
        """The density of each X that is known, times the chance that the others are in bounds."""
        count = bounds.lower.shape[1]
        lower, upper = (
            np.vstack([own, np.repeat(hidden[:, None], count, axis=1)])
            for own, hidden in zip(bounds, self.hidden)
        )
        result = np.full(count, np.nan)
        for columns, known, bounded in _patterns(lower, upper):
            values = lower[np.ix_(known, columns)]
            result[columns] = self.latent.part(known).log_density(values) if len(known) else 0
            if len(bounded):
                rest, gain = self.latent.regression(known, bounded)
                centres = rest.mean[:, None] + gain @ (values - self.latent.mean[known, None])
                box = ((own[np.ix_(bounded, columns)] - centres).T for own in (lower, upper))
                result[columns] += rectangles.log_probabilities(rest.cov, *box)
        return result

    def part(self, rows: Array) -> "Law":
        latent = self.latent.part(np.concatenate([rows, self._hidden_rows]))
        return Law([self.links[i] for i in rows], latent, self.hidden)

    def given(self, rows: Array, bounds: Bounds) -> "Law":
        """The law of the other variables."""
        rest = np.setdiff1d(np.arange(len(self.links)), rows)
        is_known = bounds.lower == bounds.upper
        is_held = ~is_known & np.isfinite(bounds).any(axis=0)
        kept = np.concatenate([rest, self._hidden_rows, rows[is_held]])
        latent = self.latent.given(rows[is_known], bounds.lower[is_known], kept)
        hidden = (np.concatenate([old, new[is_held]]) for old, new in zip(self.hidden, bounds))
        return Law([self.links[i] for i in rest], latent, Bounds(*hidden))


def _patterns(lower: Array, upper: Array) -> Iterator[tuple[Array, Array, Array]]:
    """The points that have the same variables known and the same ones bounded; and those two."""
    is_known, is_bounded = (
        lower == upper,
        (lower < upper) & (np.isfinite(lower) | np.isfinite(upper)),
    )
    valid = np.flatnonzero(~np.isnan(lower).any(axis=0))
    codes = np.packbits(np.vstack([is_known, is_bounded])[:, valid], axis=0).T.copy()
    _, kinds, counts = np.unique(
        codes.view(f"V{codes.shape[1]}").ravel(), return_inverse=True, return_counts=True
    )
    for columns in np.split(valid[np.argsort(kinds)], np.cumsum(counts))[:-1]:
        first = columns[0]
        yield columns, np.flatnonzero(is_known[:, first]), np.flatnonzero(is_bounded[:, first])
