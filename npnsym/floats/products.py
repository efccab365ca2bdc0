"""Product moments, where adding the product of the means to a covariance would cancel.

That happens where f and g are seldom both far from 0, as for two gates at a negative correlation.
An f that takes both signs is left alone: its moment crosses 0, so its logarithm cannot be fitted.
"""

from functools import lru_cache

import numpy as np

from npnsym.analysis.precision import INFINITY, ZERO
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.stretches import Stretch
from npnsym.analysis.transform import Transform
from npnsym.errors import PrecisionError
from npnsym.floats import families, quadrature
from npnsym.floats.pairs import Pairs, Tolerance, sines
from npnsym.floats.transforms import Numeric
from npnsym.floats.variables import Variables
from npnsym.inputs.matrices import Array
from npnsym.inputs.quantity import Quantity

_BLOCK = 1 << 15
_OF_NODES = Tolerance(1e-13, 3e-11)


@lru_cache(maxsize=256)
def _has_one_sign(f: Numeric) -> bool:
    if not isinstance(f, Transform):
        return False
    expr = spelt_out(f.enclosable)
    halves = [Stretch(expr, *ends, 53).values for ends in ((-INFINITY, ZERO), (ZERO, INFINITY))]
    return all(own.lower >= 0 for own in halves) or all(own.upper <= 0 for own in halves)


def add_means(
    values: Array, variables: Variables, i: Array, j: Array, cov: Array, is_symmetric: bool = False
) -> None:
    """In place, to the covariances of Y. The variables `i` and `j` broadcast against them."""
    mean, deviation, tolerance = variables.expectation, variables.deviation, variables.tolerance
    if not mean.any():
        return
    # The error of a covariance is small beside its own size, and beside the two deviations.
    floors = np.minimum(
        abs(mean) / 2**0.5, deviation * (tolerance.absolute / tolerance.relative) ** 0.5
    )
    floors *= np.array([_has_one_sign(f) for f in variables.transforms])[variables.kinds]
    lost, step = np.zeros(values.shape, dtype=bool), max(1, _BLOCK * len(values) // values.size)
    for rows in (slice(top, top + step) for top in range(0, len(values), step)):
        first, second = (own[rows] if len(own) > 1 else own for own in (i, j))
        values[rows] += mean[first] * mean[second]
        if (sizes := abs(values[rows])).min() < floors[first].max() * floors[second].max():
            lost[rows] = sizes < floors[first] * floors[second]
    if lost.any():
        lost = np.triu(lost) if is_symmetric else lost
        first, second, own = (np.broadcast_to(own, lost.shape)[lost] for own in (i, j, cov))
        values[lost] = _directly(variables, first, second, own.astype(float), values[lost])
        if is_symmetric:
            values[second, first] = values[lost]


def _logarithms(variables: Variables, pairs: Pairs) -> Array:
    """Of the standardised product moment's size. NaN where it is in doubt."""
    values, errors = quadrature.covariances(variables, pairs, centred=False)
    scale = variables.deviation[pairs.i] * variables.deviation[pairs.j]
    return np.where(
        errors <= 2 * _OF_NODES.relative * abs(values), np.log(abs(values) / scale), np.nan
    )


def _directly(variables: Variables, i: Array, j: Array, cov: Array, rough: Array) -> Array:
    checker, var = variables.checker, variables.var
    rho = cov * checker.inverse[i] * checker.inverse[j]
    is_end = abs(rho) >= 1 - checker.slack / 2
    sine = np.where(is_end, 0, sines(var[i], var[j], cov))
    pairs = Pairs(i, j, np.where(is_end, np.sign(rho), rho), sine)
    scale, left = variables.deviation[i] * variables.deviation[j], np.ones(len(i), dtype=bool)
    values = np.zeros(len(i))
    if families.may_pay(variables, len(i)):
        logs, errors = families.interpolated(variables, pairs, _logarithms, _OF_NODES, False)
        values, left = np.exp(logs) * scale, np.isinf(errors)
        values *= np.sign(variables.expectation[i] * variables.expectation[j])
    values[left], errors = quadrature.covariances(variables, pairs.where(left), centred=False)
    is_doubtful = ~(errors <= 2 * variables.tolerance.allowed(values[left], scale[left]))
    for k in np.flatnonzero(left)[is_doubtful]:
        end = int(pairs.rho[k]) if is_end[k] else 0
        try:
            values[k] = variables.pair_precisely(Quantity.PRODUCT_MOMENT, i[k], j[k], cov[k], end)
        except PrecisionError:  # it is 0, or as good as
            values[k] = rough[k]
    return values
