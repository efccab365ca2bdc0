"""The Hermite coefficients of one f at many variances and means, by one matrix product.

All variables share panels in z. Where a panel holds a kink, or f is too rough for it, f is
integrated on finer pieces and replaced by its projection on polynomials. That changes no
coefficient, because the panels are narrow enough for the Hermite functions to be polynomials.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from math import ceil, log2, pi, sqrt
from typing import NamedTuple

import numpy as np
from mpmath import libmp
from numpy.polynomial import chebyshev, legendre

from npnsym.analysis.marks import Window
from npnsym.analysis.transform import Transform
from npnsym.errors import PrecisionError
from npnsym.floats import threads
from npnsym.floats.compiled import on_arrays
from npnsym.inputs.matrices import Array
from npnsym.symbols import x

_N = 32
_NODES, _WEIGHTS = legendre.leggauss(_N)
# From values at the nodes to the top two Legendre coefficients; and from Chebyshev moments to the
# values that have those moments.
_TAILS = legendre.legvander(_NODES, _N - 1).T[-2:] * _WEIGHTS * _N
_FROM_MOMENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _N - 1)) / _WEIGHTS

_EPS = 2.0**-52
_TOLERANCE = 1e-14  # of one panel, against the standard deviation of f
_WORST_NOISE = 1e-13
_RADII = (10, 14, 20, 28, 36)
_FAR = np.array([side * z for z in (9, 10, 12, 14, 17, 20, 24, 28, 32, 36) for side in (-1, 1)])
_DEEPEST, _MOST_PIECES = 400, 3000
_CHUNK_VALUES = 1 << 16


class Expansion(NamedTuple):
    """One row for each variable. A row that floats cannot resolve is NaN.

    `coefficients` are those of f standardised, so that their squares add up to 1, and `noise`
    estimates the error of each.
    """

    mean: Array
    deviation: Array
    coefficients: Array
    noise: Array


class Sampler(NamedTuple):
    """A function; its marks, from scales, means and a radius; and the noise in its values."""

    function: Callable[[Array], Array]
    marks: Callable[[Array, Array, int], Array]
    roughness: float = 60 * _EPS

    @classmethod
    def of(cls, f: Transform) -> "Sampler":
        return cls(on_arrays(f.expr, x), partial(_marks_near, f))


class _Basis(NamedTuple):
    edges: Array
    nodes: Array  # for each panel
    weights: Array  # with the density
    masses: Array  # of each panel
    hermite: Array  # weights times each normalised Hermite polynomial
    largest: Array  # of each polynomial on each panel


def density(z: Array) -> Array:
    return np.exp(-z * z / 2) / sqrt(2 * pi)


def polynomials(z: Array, weights: Array, order: int) -> Iterator[Array]:
    """The weights times He_k(z) / sqrt(k!), for k up to `order`."""
    below, current = 0 * weights, weights
    for k in range(order + 1):
        yield current
        below, current = current, (z * current - sqrt(k) * below) / sqrt(k + 1)


@lru_cache(maxsize=16)
def _basis(order: int, radius: int) -> _Basis:
    panels = 2 * ceil(radius / min(2, 16 / sqrt(order + 1) * 1.01))
    edges = np.linspace(-radius, radius, panels + 1)
    edges[panels // 2] = 0
    half = radius / panels
    nodes = (edges[:-1, None] + edges[1:, None]) / 2 + half * _NODES
    values = np.array([*polynomials(nodes, np.ones(nodes.shape), order)])
    weights = half * _WEIGHTS * density(nodes)
    hermite = np.ascontiguousarray((values * weights).reshape(order + 1, -1).T)
    return _Basis(edges, nodes, weights, weights.sum(axis=1), hermite, abs(values).max(axis=2).T)


def expand(f: Sampler, scale: Array, mean: Array, order: int) -> Expansion:
    """f(mean + scale z), for positive scales."""
    count = len(scale)
    result = Expansion(
        np.full(count, np.nan),
        np.full(count, np.nan),
        np.full((count, order + 1), np.nan),
        np.zeros((count, order + 1), np.float32),
    )
    pending = np.arange(count)
    # A number may overflow, or the breakpoints may be too many.
    with suppress(OverflowError, TypeError, PrecisionError):
        for radius in _RADII:
            marks = f.marks(scale[pending], mean[pending], radius)
            basis = _basis(order, radius)
            step = max(8, _CHUNK_VALUES // basis.nodes.size)
            chunks = [pending[start : start + step] for start in range(0, len(pending), step)]
            job = partial(_fill, result, f, scale, mean, basis, marks)
            if not len(pending := np.concatenate(threads.each(job, chunks))):
                break
    return result


def _fill(
    result: Expansion,
    f: Sampler,
    scale: Array,
    mean: Array,
    basis: _Basis,
    marks: Array,
    rows: Array,
) -> Array:
    """Returns the rows whose mass lies beyond the basis."""
    found, beyond = _Chunk(f, scale[rows], mean[rows]).expansion(basis, marks)
    for whole, part in zip(result, found):
        whole[rows] = part
    return rows[beyond]


def _marks_near(f: Transform, scale: Array, mean: Array, radius: int) -> Array:
    """In a window that is rounded, so that like calls share it."""
    unit, lowest, highest = 2.0 ** ceil(log2(scale.max())), mean.min(), mean.max()
    reach = radius + ceil((highest - lowest) / 2 / unit) + 1
    return _marks(f, unit * round((lowest + highest) / 2 / unit), unit * reach, unit)


@lru_cache(maxsize=256)
def _marks(f: Transform, centre: float, reach: float, scale: float) -> Array:
    window = Window(*map(libmp.from_float, (centre - reach, centre + reach, scale)))
    return np.unique([libmp.to_float(mark.place, rnd="n") for mark in f.marks(window)])


class _Chunk:
    def __init__(self, f: Sampler, scale: Array, mean: Array) -> None:
        self._function, self._scale, self._mean = f.function, scale, mean
        self._roughness = f.roughness
        self._centre = np.real(f.function(mean + 0.0731 * scale))

    def _values(self, rows: Array | slice, z: Array) -> Array:
        points = self._scale[rows, None] * z
        points += self._mean[rows, None]
        return np.subtract(np.real(self._function(points)), self._centre[rows, None], out=points)

    def expansion(self, basis: _Basis, marks: Array) -> tuple[Expansion, Array]:
        flat = self._values(slice(None), basis.nodes.reshape(-1))
        values = flat.reshape(-1, *basis.nodes.shape)
        energy = np.einsum("vpn,pn->vp", values * values, basis.weights)
        lost = self._refine(values, energy, basis, marks)
        total, sums = energy.sum(axis=1), flat @ basis.hermite
        shift = sums[:, 0].copy()
        sums[:, 0] = 0
        deviation = np.sqrt(total - shift**2)
        offset = _EPS * abs(self._centre) / deviation
        rounding = (_EPS * (2 * np.sqrt(total) + total / deviation) + lost) / deviation + offset
        exposure = np.sqrt(energy * basis.masses) @ basis.largest / deviation[:, None]
        # Where f is far from 0, rounding falls on every node, not only on those that hold mass.
        noise = np.minimum(exposure, 1) * rounding[:, None] + offset[:, None]
        beyond = self._beyond(basis.edges[-1], marks) > 1e-17 * total
        deviation[beyond | ~(rounding < _WORST_NOISE) | ~(deviation > 1e-140)] = np.nan
        mean = self._centre + shift + 0 * deviation
        return Expansion(mean, deviation, sums / deviation[:, None], noise), beyond

    def _beyond(self, radius: float, marks: Array) -> Array:
        """About the largest energy outside the window, from far probes and beside the marks."""
        z = np.broadcast_to(_FAR, (len(self._scale), len(_FAR)))
        if 0 < len(marks) <= 64:
            near = (marks - self._mean[:, None]) / self._scale[:, None]
            z = np.hstack(
                [z, np.clip(near + 0.03 * np.sign(near), -36, 36), np.clip(near, -36, 36)]
            )
        energies = (self._values(slice(None), z) * np.exp(-z * z / 4)) ** 2
        return np.where(abs(z) >= radius - 1, np.nan_to_num(energies, nan=0), 0).max(axis=1)

    def _excess(
        self, rows: Array | slice, values: Array, energy: Array, mass: Array, size: Array
    ) -> Array:
        """Each piece's error, from its top Legendre coefficients, less what rounding explains."""
        typical = np.sqrt(energy / (mass + 1e-320))
        centre = abs(self._centre[rows]).reshape(size.shape)
        tails = abs(_TAILS @ values.reshape(-1, _N).T)
        tails = (tails[0] + tails[1]).reshape(energy.shape) - self._roughness * (typical + centre)
        return np.maximum(tails, 0) * mass * np.maximum(1, typical / size)

    def _refine(self, values: Array, energy: Array, basis: _Basis, marks: Array) -> Array:
        """Replace the rough panels' values and energies. Returns each variable's error."""
        size = np.sqrt(energy.sum(axis=1))
        excess = self._excess(slice(None), values, energy, basis.masses, size[:, None])
        rough = ~(excess <= _TOLERANCE * size[:, None])
        owners, cuts = self._cuts(marks, basis.edges)
        homes = np.searchsorted(basis.edges, cuts) - 1
        rough[owners, homes] = True
        lost = np.where(rough, 0, excess).sum(axis=1)
        rows, panels = np.nonzero(rough)
        if not len(rows):
            return lost / 8
        slots = np.cumsum(rough).reshape(rough.shape) - 1
        slot = np.concatenate([np.arange(len(rows)), np.arange(len(rows)), slots[owners, homes]])
        ends = np.concatenate([basis.edges[panels], basis.edges[panels + 1], cuts])
        by_place = np.lexsort((ends, slot))
        slot, ends = slot[by_place], ends[by_place]
        inside = slot[1:] == slot[:-1]
        slot, lower, upper = slot[1:][inside], ends[:-1][inside], ends[1:][inside]

        half = (basis.edges[1] - basis.edges[0]) / 2
        moments, energies = np.zeros((len(rows), _N)), np.zeros(len(rows))
        for depth in range(_DEEPEST):
            owner = rows[slot]
            z = ((lower + upper)[:, None] + (upper - lower)[:, None] * _NODES) / 2
            weights = (upper - lower)[:, None] / 2 * _WEIGHTS
            piece, masses = self._values(owner, z), weights * density(z)
            squares = (piece * piece * masses).sum(axis=1)
            np.fmax.at(size, owner, np.sqrt(squares))
            error = self._excess(owner, piece, squares, masses.sum(axis=1), size[owner])
            hopeless = (
                ~np.isfinite(error)
                | (np.bincount(owner)[owner] > _MOST_PIECES)
                | (depth == _DEEPEST - 1)
            )
            done = (error <= _TOLERANCE * size[owner]) | hopeless
            np.add.at(
                lost, owner[done], np.where(error <= _TOLERANCE * size[owner], error, np.inf)[done]
            )
            local = (z[done] - basis.edges[panels[slot[done]], None]) / half - 1
            np.add.at(
                moments, slot[done], _chebyshev_moments(local, (piece * weights)[done] / half)
            )
            np.add.at(energies, slot[done], squares[done])
            if done.all():
                break
            middle = (lower + upper)[~done] / 2
            slot = np.tile(slot[~done], 2)
            lower, upper = (
                np.concatenate([lower[~done], middle]),
                np.concatenate([middle, upper[~done]]),
            )
        values[rows, panels], energy[rows, panels] = moments @ _FROM_MOMENTS, energies
        return lost / 8

    def _cuts(self, marks: Array, edges: Array) -> tuple[Array, Array]:
        """Each mark inside each variable's window: the variable, and its z."""
        first, last = (
            np.searchsorted(marks, self._mean + end * self._scale) for end in edges[[0, -1]]
        )
        counts = last - first
        owners = np.repeat(np.arange(len(counts)), counts)
        places = marks[
            np.arange(len(owners)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        ]
        cuts = (places - self._mean[owners]) / self._scale[owners]
        inside = (cuts != 0) & (abs(cuts) < edges[-1])
        return owners[inside], cuts[inside]


def _chebyshev_moments(points: Array, masses: Array) -> Array:
    """For each row, the sums of its masses times each Chebyshev polynomial at its points."""
    terms = np.empty((_N, *points.shape))
    terms[0], terms[1], twice = masses, masses * points, 2 * points
    for k in range(2, _N):
        np.subtract(twice * terms[k - 1], terms[k - 2], out=terms[k])
    return (terms @ np.ones(_N)).T
