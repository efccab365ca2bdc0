"""A large dense tau, on tiles that fit the cache: one triangle, each tile checked as it is read.

The few entries that a tile's kernel leaves in doubt go to `entries.py`.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from npnsym.floats import entries, threads
from npnsym.floats.kernels import ByFormula, BySeries
from npnsym.floats.validation import Checker, Tile
from npnsym.floats.variables import Variables
from npnsym.inputs.matrices import Array

_SIDE = 250  # no power of 2, which would make the transposes collide in the cache
_ABOVE = np.triu(np.ones((_SIDE, _SIDE), dtype=bool))
_BATCH = 1 << 21
_BLOCK = 1 << 15

# A tile's corner, its width, and a bit for each entry: is it in doubt?
Doubts = tuple[int, int, int, Array | None]


def stripe(checker: Checker, top: int) -> Iterator[Tile]:
    """Some rows, from the diagonal rightward."""
    for left in range(top, len(checker.var), _SIDE):
        yield Tile.of_matrix(checker, slice(top, top + _SIDE), slice(left, left + _SIDE))


def validate(checker: Checker) -> None:
    threads.each(
        lambda top: sum(1 for _ in stripe(checker, top)), range(0, len(checker.var), _SIDE)
    )


def _kernel(variables: Variables, i: Array, j: Array, cov: Array) -> ByFormula | BySeries:
    return ByFormula.if_accurate(variables) or BySeries(
        variables, _sampled(variables.checker, i, j, cov)
    )


def _sampled(checker: Checker, i: Array, j: Array, cov: Array) -> Array:
    """The sizes of some of the correlations, in order."""
    generator = np.random.default_rng(0)
    places = tuple(generator.integers(n, size=4000) for n in cov.shape)
    first, second = (np.broadcast_to(own, cov.shape)[places] for own in (i, j))
    rho = cov[places] * checker.inverse[first] * checker.inverse[second]
    return np.sort(np.fmin(abs(rho), 1)[first != second])


def covariance_array(variables: Variables, i: Array, j: Array, cov: Array) -> Array:
    """For covariances of any shape. The variables have as many axes, and broadcast against them."""
    kernel, result = _kernel(variables, i, j, cov), np.empty(cov.shape)
    axis = int(np.argmax(cov.shape)) if cov[0].size > _BLOCK else 0
    step, doubtful = max(1, _BLOCK * cov.shape[axis] // cov.size), np.zeros(cov.shape, dtype=bool)

    def fill(start: int) -> None:
        block = (*[slice(None)] * axis, slice(start, start + step))
        first, second = (own[block] if own.shape[axis] > 1 else own for own in (i, j))
        values, doubts = kernel(
            Tile(variables.checker, first, second, np.ascontiguousarray(cov[block]))
        )
        is_zero = cov[block] == 0
        result[block] = np.where(is_zero, 0, values)
        doubtful[block] = False if doubts is None else doubts & ~is_zero

    threads.each(fill, range(0, cov.shape[axis], step))
    if len((places := np.nonzero(doubtful))[0]):
        first, second = (np.broadcast_to(own, cov.shape)[places] for own in (i, j))
        result[places] = entries.covariances(variables, first, second, cov[places])
    return result


def covariance_matrix(variables: Variables) -> Array:
    size, source = len(variables.var), variables.given.entries
    kernel = _kernel(variables, variables.checker.index[:, None], variables.checker.index, source)
    result = np.empty((size, size))

    def filled(tile: Tile) -> Doubts:
        (values, doubtful), (height, width) = kernel(tile), tile.cov.shape
        top, left, bits = int(tile.i[0, 0]), int(tile.j[0]), None
        rows, columns = slice(top, top + height), slice(left, left + width)
        if doubtful is not None and len(places := np.flatnonzero(doubtful)):
            settled = tile.cov.reshape(-1)[places] == 0
            values.reshape(-1)[places[settled]] = 0
            if top == left:
                settled |= places // width > places % width
            doubtful.reshape(-1)[places[settled]] = False
            bits = None if settled.all() else np.packbits(doubtful)
        if top == left:
            values = np.where(_ABOVE[:height, :width], values, values.T)
        result[rows, columns], result[columns, rows] = values, values.T
        return top, left, width, bits

    stripes = threads.each(
        lambda top: list(map(filled, stripe(variables.checker, top))), range(0, size, _SIDE)
    )
    for i, j in _batches(doubts for own in stripes for doubts in own):
        cov = (source[i, j].astype(float) + source[j, i]) / 2
        result[i, j] = result[j, i] = entries.covariances(variables, i, j, cov)
    np.fill_diagonal(result, variables.variance)
    return result


def _batches(doubts: Iterable[Doubts]) -> Iterator[Array]:
    """Rows and columns, in batches that need little memory."""
    batch, count = [], 0
    for top, left, width, bits in doubts:
        if bits is not None:
            i, j = np.divmod(np.flatnonzero(np.unpackbits(bits).view(bool)), width)
            batch.append(np.stack([i + top, j + left]))
            count += len(i)
        if count >= _BATCH:
            yield np.hstack(batch)
            batch, count = [], 0
    if batch:
        yield np.hstack(batch)
