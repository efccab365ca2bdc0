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
_BATCH = 1 << 18

# A tile's corner, its width, and a bit for each entry: is it in doubt?
Doubts = tuple[int, int, int, Array | None]


def stripe(checker: Checker, top: int) -> Iterator[Tile]:
    """Some rows, from the diagonal rightward."""
    for left in range(top, len(checker.var), _SIDE):
        yield Tile(checker, slice(top, top + _SIDE), slice(left, left + _SIDE))


def validate(checker: Checker) -> None:
    threads.each(
        lambda top: sum(1 for _ in stripe(checker, top)), range(0, len(checker.var), _SIDE)
    )


def covariance_matrix(variables: Variables) -> Array:
    size, source = len(variables.var), variables.given.entries
    kernel = ByFormula.if_accurate(variables) or BySeries(variables)
    result = np.empty((size, size))

    def filled(tile: Tile) -> Doubts:
        (values, doubtful), (height, width) = kernel(tile), tile.cov.shape
        bits = None
        if doubtful is not None and len(places := np.flatnonzero(doubtful)):
            settled = tile.cov.reshape(-1)[places] == 0
            values.reshape(-1)[places[settled]] = 0
            if tile.rows == tile.columns:
                settled |= places // width > places % width
            doubtful.reshape(-1)[places[settled]] = False
            bits = None if settled.all() else np.packbits(doubtful)
        if tile.rows == tile.columns:
            values = np.where(_ABOVE[:height, :width], values, values.T)
        result[tile.rows, tile.columns], result[tile.columns, tile.rows] = values, values.T
        return tile.rows.start, tile.columns.start, width, bits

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
