"""Hermite coefficients of a narrow variable, over which f changes by little beside its own size.

The differences of its values have then lost their digits, so its slope is expanded instead.
"""

from contextlib import suppress

import numpy as np
from scipy import special

from npnsym.analysis.switches import slope
from npnsym.analysis.transform import Transform
from npnsym.errors import NpnsymError
from npnsym.floats.hermite import Expansion, polynomials
from npnsym.floats.samplers import Described
from npnsym.inputs.matrices import Array

_ORDER = 12
_NODES, _WEIGHTS = special.roots_hermitenorm(_ORDER + 4)
_BASIS = np.array([*polynomials(_NODES, _WEIGHTS / _WEIGHTS.sum(), _ORDER - 1)]).T
_REACH = 20  # deviations, within which f must be smooth
_LEAST_DEVIATION = 1e-30  # beside which a kink past that reach counts for nothing
_EPS, _WORST_NOISE = 2.0**-52, 1e-13


def mend(found: Expansion, f: Transform, scale: Array, mean: Array) -> None:
    """Fill in those of the rows that are missing, or noisy, which this serves."""
    rows = np.flatnonzero(
        ~(found.noise.max(axis=1) + 0 * found.deviation < _WORST_NOISE / 10) & (scale < 0.1)
    )
    if not len(rows):
        return
    with suppress(NpnsymError, OverflowError):
        function, s, m = Described(f), scale[rows], mean[rows]
        places = function.cuts(s, m, _REACH).places
        first, last = (np.searchsorted(places, m + side * _REACH * s) for side in (-1, 1))
        points = m[:, None] + s[:, None] * _NODES
        steps = Described(Transform(slope(f.expr)))(points) * s[:, None]
        coefficients = steps @ _BASIS / np.sqrt(np.arange(1, _ORDER + 1))
        deviation = np.sqrt((coefficients**2).sum(axis=1))
        coefficients /= deviation[:, None]
        noise = _EPS * (2 + abs(m / s * coefficients[:, 1]))  # each point is rounded
        has_ended = abs(coefficients[:, -2:]).max(axis=1) < 10 * noise
        good = (first == last) & has_ended & (noise < _WORST_NOISE) & (deviation > _LEAST_DEVIATION)
        rows = rows[good]
        found.mean[rows], found.deviation[rows] = (
            function(points[good]) @ _BASIS[:, 0],
            deviation[good],
        )
        found.coefficients[rows], found.noise[rows] = 0, 0
        found.coefficients[rows, 1 : _ORDER + 1] = coefficients[good]
        found.noise[rows, 1 : _ORDER + 1] = noise[good, None]
