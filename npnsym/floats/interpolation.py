"""A smooth function at very many points, from its values at few: Chebyshev fits on boxes.

A box is halved until the coefficients of its fit have fallen below the tolerance.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from math import prod

import numpy as np
from numpy.polynomial import chebyshev

from npnsym.floats import threads
from npnsym.inputs.matrices import Array

_MOST_NODES = 24  # along one axis
_ANCHORS = np.array([[0.0, 0.0, -1.0], [-1.0, 1.0, 0.3]])  # of the lines that choose the degrees
_POINTS_PER_NODE = 8  # below which a box is given up
_BLOCK, _LEAST_RUN = 1 << 13, 8  # points


@cache
def _rule(count: int) -> tuple[Array, Array]:
    """Nodes, and the matrix from values at them to coefficients."""
    nodes = chebyshev.chebpts1(count) if count > 1 else np.zeros(1)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, count - 1))


class Fits:
    """`sample` takes a row of coordinates for each axis, and gives NaN where it fails.

    `tolerance` gives the error allowed on a box, from the values sampled on it. The last axis may
    have a singularity at 0, toward which the boxes shrink. Along an axis, a change below its `blur`
    has no effect.
    """

    def __init__(
        self,
        sample: Callable[[Array], Array],
        tolerance: Callable[[Array], float],
        blur: Array | float = 0,
    ) -> None:
        self._sample, self._tolerance, self._blur = sample, tolerance, blur

    def at(self, points: Array) -> tuple[Array, Array]:
        """The values, and their errors. Those are infinite where no fit pays."""
        values, errors = np.zeros(points.shape[1]), np.full(points.shape[1], np.inf)
        pending = [np.arange(points.shape[1])]
        while pending:
            rows = pending.pop()
            own = points[:, rows]
            lower, upper = own.min(axis=1), own.max(axis=1)
            found = self._fit((lower + upper) / 2, (upper - lower) / 2, len(rows))
            if isinstance(found, tuple):
                unit = (own - (lower + upper)[:, None] / 2) / np.maximum(
                    (upper - lower)[:, None] / 2, 1e-300
                )
                values[rows], errors[rows] = _evaluated(found[0], unit), found[1]
            elif found is not None:
                low, high = lower[found], upper[found]
                is_graded = found == len(points) - 1 and 0 <= 4 * low < high
                is_below = own[found] < (high / 3 if is_graded else (low + high) / 2)
                pending += [rows[is_below], rows[~is_below]] if is_below.any() else []
        return values, errors

    def _fit(self, middle: Array, half: Array, count: int) -> tuple[Array, float] | int | None:
        """The coefficients and their error; or the axis to halve; or None to give up."""
        axes, (nodes, matrix) = np.flatnonzero(half > self._blur), _rule(_MOST_NODES)
        anchors = _ANCHORS[: 1 + (len(axes) > 1), -len(half) :]
        if count < _POINTS_PER_NODE * max(1, len(axes) * len(anchors) * _MOST_NODES):
            return None
        lines = np.tile(anchors[None, :, None, :], (len(axes), 1, _MOST_NODES, 1))
        for place, axis in enumerate(axes):
            lines[place, :, :, axis] = nodes
        sizes = np.ones(len(half), dtype=int)
        if len(axes):
            found = self._sample((middle + half * lines.reshape(-1, len(half))).T)
            if not np.isfinite(found).all():
                return None
            coefficients = found.reshape(lines.shape[:3]) @ matrix.T
            heights, allowed = abs(coefficients).max(axis=1), self._tolerance(found)
            if (tails := heights[:, -3:].max(axis=1)).max() > allowed / 6:
                return int(axes[np.argmax(tails)])
            sizes[axes] = [np.flatnonzero(row > allowed / 6).max(initial=0) + 3 for row in heights]
            if len(axes) == 1 and len(half) - 1 in axes:
                return coefficients[0, 0, : sizes.max()].reshape(sizes), allowed
        return self._tensor(middle, half, sizes) if 2 * prod(sizes) < count else None

    def _tensor(self, middle: Array, half: Array, sizes: Array) -> tuple[Array, float] | int | None:
        grid = np.array([*product(*(_rule(n)[0] for n in sizes))])
        found = self._sample((middle + half * grid).T)
        if not np.isfinite(found).all():
            return None
        coefficients, allowed = found.reshape(sizes), self._tolerance(found)
        for n in sizes:
            coefficients = np.tensordot(coefficients, _rule(n)[1], (0, 1))
        tails = [abs(coefficients.take(-1, axis)).max() * (n > 1) for axis, n in enumerate(sizes)]
        return (coefficients, allowed) if max(tails) <= allowed / 6 else int(np.argmax(tails))


def _evaluated(coefficients: Array, unit: Array) -> Array:
    blocks = [unit[:, start : start + _BLOCK] for start in range(0, unit.shape[1], _BLOCK)]
    return np.concatenate(threads.each(partial(_block, coefficients), blocks))


def _block(coefficients: Array, unit: Array) -> Array:
    """The last axis is one matrix product, and each other one a contraction."""
    *bases, last = (chebyshev.chebvander(row, n - 1).T for row, n in zip(unit, coefficients.shape))
    starts = np.flatnonzero(np.diff(unit[0], prepend=np.inf))
    if bases and _LEAST_RUN * len(starts) < unit.shape[1]:
        # Along a row of a matrix, the first axis is fixed.
        sections = np.tensordot(bases.pop(0)[:, starts], coefficients, (0, 0))
        total = np.hstack([*map(np.matmul, sections, np.split(last, starts[1:], axis=1))])
    else:
        total = np.tensordot(coefficients, last, 1)
    for basis in bases[::-1]:
        total = np.einsum("...kn,kn->...n", total, basis)
    return total
