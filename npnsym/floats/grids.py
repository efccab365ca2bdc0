"""The mean of a function under very many normals that overlap, from its means under a few.

A normal is a narrower one plus independent noise. The mean under the narrower one is so smooth in
its centre that the trapezoid rule adds the noise, from one grid of centres that all can share.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from npnsym.floats.hermite import density
from npnsym.inputs.matrices import Array

# From centres, one deviation and a size beside which rounding is let pass: means, and their errors.
Means = Callable[[Array, float, float], tuple[Array, Array]]

# The grid's deviation is two of its steps, and the noise's from 2 to 3.5. The rule is then exact
# to exp(-39), and this many steps on each side reach 9 deviations.
_REACH = 32
_STRETCH = 128  # steps, for which the means are found at once
_LEAST_SHARERS = 48  # of a stretch
_OFFSETS = np.arange(2 * _REACH + 2)
_ROUNDING = 2.0**-52
_BLOCK = 1 << 10  # normals


class Grids:
    def __init__(self, means: Means) -> None:
        self._means, self._stretch = means, cache(self._found)

    def _found(self, level: int, place: int, floor: float) -> tuple[Array, Array]:
        step = 2.0 ** (level / 2)
        centres = step * (place * _STRETCH + np.arange(-_REACH, _STRETCH + _REACH + 2))
        return self._means(centres, 2 * step, floor)

    def at(self, mean: Array, scale: Array, floors: Array) -> tuple[Array, Array]:
        """And their errors, which are infinite where too few share a grid."""
        values, errors = np.zeros(len(mean)), np.full(len(mean), np.inf)
        floor = float(16 ** np.floor(np.log2(floors.min()) / 4))
        levels = np.floor(2 * np.log2(scale)) - 3
        steps = 2.0 ** (levels / 2)
        keys = levels + 1j * np.floor(mean / steps / _STRETCH)
        shared, owners, counts = np.unique(keys, return_inverse=True, return_counts=True)
        for k in np.flatnonzero((counts >= _LEAST_SHARERS) & (abs(shared) < 2**40)):
            level, place, own = (
                int(shared[k].real),
                int(shared[k].imag),
                np.flatnonzero(owners == k),
            )
            grid = self._stretch(level, place, floor)
            for rows in np.array_split(own, 1 + len(own) // _BLOCK):
                position = mean[rows] / steps[rows] - place * _STRETCH
                noise = np.sqrt((scale[rows] / steps[rows]) ** 2 - 4)
                values[rows], errors[rows] = _summed(*grid, position, noise)
        return values, errors


def _summed(means: Array, errors: Array, position: Array, noise: Array) -> tuple[Array, Array]:
    """`position` and `noise` are in steps."""
    start = position.astype(int)
    weights = density((_OFFSETS - (_REACH + position - start)[:, None]) / noise[:, None])
    window = start[:, None] + _OFFSETS
    terms, doubts = weights * means[window], (errors + _ROUNDING * abs(means))[window]
    beyond = 4 * (abs(terms[:, 0]) + abs(terms[:, -1]))
    return terms.sum(axis=1) / noise, (np.einsum("nk,nk->n", weights, doubts) + beyond) / noise
