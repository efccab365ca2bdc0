"""Many means over a standard normal at once, by Gauss rules on panels halved as needed."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from npnsym.floats.hermite import density
from npnsym.inputs.matrices import Array

# From the owners, the points and the error allowed at each: the values, and bounds on their errors.
Integrand = Callable[[Array, Array, Array], tuple[Array, Array]]

REACH = 38.0  # past which the density underflows
WIDTH = 6.0  # of those that hold the mass
_EDGES = np.array([-REACH, -22, -14, -8.4, -2.8, 2.8, 8.4, 14, 22, REACH])
_SIZE = 24
_NODES, _WEIGHTS = legendre.leggauss(_SIZE)
_DEGREES = np.array([10, 11, 22, 23])
_SUMS = np.column_stack(
    [
        _WEIGHTS,
        legendre.legvander(_NODES, _SIZE)[:, _DEGREES] * _WEIGHTS[:, None] * (_DEGREES + 0.5),
    ]
)
_PROBES = np.array([-0.998, 0.137, 0.998])
_EPS = 2.0**-53
_DEEPEST, _MOST_PANELS = 50, 400  # besides those that the cuts make


def means(
    function: Integrand, cuts: Array, tolerance: Array, reach: Array | float = REACH
) -> tuple[Array, Array]:
    """And estimates of their errors. Each integrand is smooth between its row of `cuts`."""
    count, limit = len(tolerance), np.reshape(reach, (-1, 1))
    edges = np.sort(
        np.clip(np.hstack([cuts, np.broadcast_to(_EDGES, (count, len(_EDGES)))]), -limit, limit)
    )
    owner, place = np.nonzero(edges[:, 1:] > edges[:, :-1])
    share = tolerance / (4 + np.bincount(owner, minlength=count))
    middle = (edges[owner, place] + edges[owner, place + 1]) / 2
    half = (edges[owner, place + 1] - edges[owner, place]) / 2

    # A panel far out is left out if the function is small there, even at the greatest density.
    height = density(np.maximum(abs(middle) - half, 0)) * 2 * half
    probes = middle[:, None] + half[:, None] * _PROBES
    values, doubts = function(owner, probes, (share[owner] / height / 100)[:, None])
    kept = ~((abs(values) + doubts).max(axis=1) * height < share[owner] / 30)
    owner, middle, half = owner[kept], middle[kept], half[kept]

    total, error = np.zeros(count), np.zeros(count)
    for depth in range(_DEEPEST):
        z = middle[:, None] + half[:, None] * _NODES
        weights = density(z) * half[:, None]
        values, doubts = function(owner, z, share[owner, None] / 8 / weights)
        terms = values * weights
        sums = terms @ _SUMS
        low, high = (abs(sums[:, k]) + abs(sums[:, k + 1]) for k in (1, 3))
        estimate = 2 * high * np.fmin(1, high / low) ** 1.5
        noise = (abs(terms) * _EPS * (3 + z * z / 2) + doubts * weights) @ _WEIGHTS
        is_last = (np.bincount(owner)[owner] > _MOST_PANELS + cuts.shape[1]) | (
            depth == _DEEPEST - 1
        )
        done = ~(estimate > np.maximum(share[owner] / 2, 2 * noise)) | is_last
        total += np.bincount(owner[done], sums[done, 0], count)
        error += np.bincount(owner[done], (estimate + noise)[done], count)
        if done.all():
            break
        owner, middle, half = (np.repeat(column[~done], 2) for column in (owner, middle, half / 2))
        middle += half * np.tile([-1, 1], len(half) // 2)
    return total, error + tolerance / 30
