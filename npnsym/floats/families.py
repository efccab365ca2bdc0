"""Very many pairs by interpolation, where their variables differ in variance alone.

A standardised moment is smooth in both log deviations and in the angle acos|rho|.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from npnsym.analysis.transform import Transform
from npnsym.elementary.table import ODD
from npnsym.errors import PrecisionError
from npnsym.floats import formulas
from npnsym.floats.interpolation import Fits
from npnsym.floats.pairs import Pairs, Tolerance
from npnsym.floats.variables import Variables
from npnsym.inputs.matrices import Array

Moment = Callable[[Variables, Pairs], Array]

_LEAST_PAIRS = 250
_MOST_FAMILIES = 6
_NARROW = 1e-3  # a range of log deviations
_BLUR = np.array([2e-15, 2e-15, 0])  # of two log deviations and an angle


def _log_scales(variables: Variables) -> Array:
    is_scale_free = not variables.shifted and all(
        isinstance(f, Transform) and formulas.is_homogeneous(f) for f in variables.transforms
    )
    return np.zeros(len(variables.var)) if is_scale_free else np.log(variables.checker.scale)


def may_pay(variables: Variables, count: int) -> bool:
    return count >= _LEAST_PAIRS and variables.family.max() < _MOST_FAMILIES


def are_narrow(variables: Variables) -> bool:
    """Then the angle is the only axis."""
    family, logs = variables.family, _log_scales(variables)
    return len(logs) <= 2 or all(np.ptp(logs[family == k]) <= _NARROW for k in np.unique(family))


def interpolated(
    variables: Variables, pairs: Pairs, moment: Moment, of_nodes: Tolerance, is_centred: bool = True
) -> tuple[Array, Array]:
    """The covariance, or the product moment's logarithm. Errors are infinite where no fit pays."""
    allowed = variables.tolerance.absolute if is_centred else variables.tolerance.relative
    family, logs = variables.family, _log_scales(variables)
    # With an odd or even f, a negative correlation gives the same covariance, or its opposite.
    parity, is_negative = variables.parity[pairs.i] * is_centred, pairs.rho < 0
    codes = (family[pairs.i] * _MOST_FAMILIES + family[pairs.j]) * 2 + (is_negative & (parity == 0))
    values, errors = np.zeros((2, len(codes)))
    for code in np.flatnonzero(np.bincount(codes)):
        i, j, rho, sine = pairs.where(own := codes == code)
        sample = partial(_at_nodes, variables, moment, of_nodes, i[0], j[0], -1 if code % 2 else 1)
        points = [logs[i] - logs[i[0]], logs[j] - logs[j[0]], np.arctan2(sine, abs(rho))]
        values[own], errors[own] = Fits(sample, lambda _: allowed, _BLUR).at(np.array(points))
    return np.where(is_negative & (parity == ODD), -values, values), errors


def _at_nodes(
    variables: Variables,
    moment: Moment,
    tolerance: Tolerance,
    i: int,
    j: int,
    side: int,
    nodes: Array,
) -> Array:
    """For variables like those two, whose log deviations are offset."""
    (left, a), (right, b) = (np.unique(row, return_inverse=True) for row in nodes[:2])
    like, offsets = np.repeat([i, j], [len(left), len(right)]), np.concatenate([left, right])
    with suppress(PrecisionError):
        own = variables.rescaled(like, np.exp(2 * offsets), tolerance)
        return moment(own, Pairs(a, b + len(left), side * np.cos(nodes[2]), np.sin(nodes[2])))
    return np.full(len(a), np.nan)
