"""The Hermite coefficients of one f at many variances and means, by one matrix product.

All variables share panels in z. Where a panel holds a kink, or f is too rough for it, f times
the density is integrated on finer pieces and replaced by its projection on polynomials. That
changes no coefficient: on so narrow a panel, each Hermite polynomial is one of low degree.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from math import ceil, exp, pi, sqrt
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from npnsym.errors import PrecisionError
from npnsym.floats import threads
from npnsym.floats.samplers import Cuts, Sampler
from npnsym.inputs.matrices import Array

_N = 32
_NODES, _WEIGHTS = legendre.leggauss(_N)
# From values at the nodes to the top two Legendre coefficients; and from Chebyshev moments to the
# values that have those moments.
_TAILS = legendre.legvander(_NODES, _N - 1).T[-2:] * _WEIGHTS * _N
_FROM_MOMENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _N - 1)) / _WEIGHTS

_EPS = 2.0**-52
_TOLERANCE = 1e-14  # of one panel, against the standard deviation of f
_WORST_NOISE = 1e-13
_RADII = (10, 13, 20, 28, 36)
_TYPICAL = np.array([0.0731, -0.5719, 0.8923])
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


def expand(f: Sampler, scale: Array, mean: Array, order: int, widest: float = np.inf) -> Expansion:
    """f(mean + scale z), for positive scales. Those past the `widest` are not tried."""
    count = len(scale)
    result = Expansion(
        np.full(count, np.nan),
        np.full(count, np.nan),
        np.full((count, order + 1), np.nan),
        np.zeros((count, order + 1)),
    )
    # What is proved of f is shared by the variables whose scales are alike.
    classes = np.floor(np.log2(scale / scale.max()) / -2)
    for own in np.unique(classes[scale <= widest]):
        with suppress(OverflowError, PrecisionError):  # floats overflow, or the cuts are too many
            _fill(result, f, scale, mean, np.flatnonzero(classes == own))
    return result


def _fill(result: Expansion, f: Sampler, scale: Array, mean: Array, pending: Array) -> None:
    """A variable whose mass lies beyond one radius is tried again at the next."""
    tails = f.tails(scale[pending], mean[pending])

    def job(basis: _Basis, cuts: Cuts, rows: Array) -> Array:
        found, beyond = _Chunk(f, scale[rows], mean[rows]).expansion(basis, cuts, tails)
        for whole, part in zip(result, found):
            whole[rows] = part
        return rows[beyond]

    for radius in (own for own in _RADII if exp(-own * own / 2) < f.negligible):
        cuts = f.cuts(scale[pending], mean[pending], radius)
        basis = _basis(result.coefficients.shape[1] - 1, radius)
        step = max(8, _CHUNK_VALUES // basis.nodes.size)
        chunks = [pending[start : start + step] for start in range(0, len(pending), step)]
        if not len(pending := np.concatenate(threads.each(partial(job, basis, cuts), chunks))):
            break


class _Chunk:
    def __init__(self, f: Sampler, scale: Array, mean: Array) -> None:
        self._function, self._scale, self._mean = f, scale, mean
        self._roughness = f.roughness
        typical = f(mean[:, None] + scale[:, None] * _TYPICAL)
        # A value is in doubt only if its error shows beside the change in f.
        self._centre, self._change = typical[:, 0], np.ptp(typical, axis=1)

    def _values(self, rows: Array | slice, z: Array) -> Array:
        points = self._scale[rows, None] * z
        points += self._mean[rows, None]
        return np.subtract(
            self._function(points, self._change[rows, None]), self._centre[rows, None], out=points
        )

    def expansion(
        self, basis: _Basis, cuts: Cuts, tails: Callable[..., Array]
    ) -> tuple[Expansion, Array]:
        flat = self._values(slice(None), basis.nodes.reshape(-1))
        values = flat.reshape(-1, *basis.nodes.shape)
        energy = np.einsum("vpn,pn->vp", values * values, basis.weights)
        lost = self._refine(values, energy, basis, cuts.places)
        total, sums = energy.sum(axis=1), flat @ basis.hermite
        shift = sums[:, 0].copy()
        sums[:, 0] = 0
        deviation = np.sqrt(total - shift**2)
        offset = _EPS * abs(self._centre) / deviation
        rounding = (_EPS * (2 * np.sqrt(total) + total / deviation) + lost) / deviation + offset
        rounding += self._misplaced(cuts, deviation)
        exposure = np.sqrt(energy * basis.masses) @ basis.largest / deviation[:, None]
        # Where f is far from 0, rounding falls on every node, not only on those that hold mass.
        noise = np.minimum(exposure, 1) * rounding[:, None] + offset[:, None]
        outside = tails(self._scale, self._mean, self._centre, basis.edges[-1])
        beyond = ~(outside <= self._function.negligible * total)
        deviation[beyond | ~(rounding < _WORST_NOISE) | ~(deviation > 1e-140)] = np.nan
        mean = self._centre + shift + 0 * deviation
        return Expansion(mean, deviation, sums / deviation[:, None], noise), beyond

    def _misplaced(self, cuts: Cuts, deviation: Array) -> Array:
        """What rounding the place of each jump may do, against the deviation of f."""
        places, jumps = (column[cuts.jumps > 0] for column in cuts)
        z = (places - self._mean[:, None]) / self._scale[:, None]
        shifts = _EPS * (abs(places) + abs(self._mean[:, None])) / self._scale[:, None]
        heights = jumps / deviation[:, None]
        return np.asarray((shifts * density(z) * heights * np.maximum(heights, 1)).sum(axis=1))

    def _excess(
        self, rows: Array | slice, values: Array, energy: Array, mass: Array, size: Array
    ) -> Array:
        """Each piece's error, from its top Legendre coefficients, less what rounding explains."""
        typical = np.sqrt(energy / (mass + 1e-320))
        centre = abs(self._centre[rows]).reshape(size.shape)
        tails = abs(_TAILS @ values.reshape(-1, _N).T)
        tails = (tails[0] + tails[1]).reshape(energy.shape) - self._roughness * (typical + centre)
        return np.maximum(tails, 0) * mass * np.maximum(1, typical / size)

    def _refine(self, values: Array, energy: Array, basis: _Basis, places: Array) -> Array:
        """Replace the rough panels' values and energies. Returns each variable's error."""
        size = np.sqrt(energy.sum(axis=1))
        excess = self._excess(slice(None), values, energy, basis.masses, size[:, None])
        rough = ~(excess <= _TOLERANCE * size[:, None])
        owners, cuts = self._cuts(places, basis.edges)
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
            np.add.at(moments, slot[done], _chebyshev_moments(local, (piece * masses)[done] / half))
            np.add.at(energies, slot[done], squares[done])
            if done.all():
                break
            middle = (lower + upper)[~done] / 2
            slot = np.tile(slot[~done], 2)
            lower, upper = (
                np.concatenate([lower[~done], middle]),
                np.concatenate([middle, upper[~done]]),
            )
        values[rows, panels] = moments @ _FROM_MOMENTS / density(basis.nodes[panels])
        energy[rows, panels] = energies
        return lost / 8

    def _cuts(self, places: Array, edges: Array) -> tuple[Array, Array]:
        """Each cut inside each variable's window: the variable, and its z."""
        first, last = (
            np.searchsorted(places, self._mean + end * self._scale) for end in edges[[0, -1]]
        )
        counts = last - first
        owners = np.repeat(np.arange(len(counts)), counts)
        chosen = places[
            np.arange(len(owners)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        ]
        cuts = (chosen - self._mean[owners]) / self._scale[owners]
        inside = (cuts != 0) & (abs(cuts) < edges[-1])
        return owners[inside], cuts[inside]


def _chebyshev_moments(points: Array, masses: Array) -> Array:
    """For each row, the sums of its masses times each Chebyshev polynomial at its points."""
    terms = np.empty((_N, *points.shape))
    terms[0], terms[1], twice = masses, masses * points, 2 * points
    for k in range(2, _N):
        np.subtract(twice * terms[k - 1], terms[k - 2], out=terms[k])
    return (terms @ np.ones(_N)).T
