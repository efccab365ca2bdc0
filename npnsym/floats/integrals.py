"""One covariance by float quadrature, for a marginal, which the backend cannot take."""

from collections.abc import Callable

import numpy as np

from npnsym.floats.samplers import Described
from npnsym.floats.tabulated import Pieced, Tabulated
from npnsym.floats.variables import ORDERS, Variables
from npnsym.inputs.matrices import Array

_RADIUS = 14
_GRADING = np.array([0, *(side * 0.5**k for k in range(1, 45) for side in (-1, 1))])


def covariance(variables: Variables, i: int, j: int, rho: float) -> float | None:
    """None where this is no better than the series."""
    for own, other in ((i, j), (j, i)):
        f = variables.transforms[variables.kinds[own]]
        if isinstance(f, Pieced):
            function, kinks = _standardised(variables, other)
            cuts = [kinks, np.arange(-_RADIUS, _RADIUS, 0.125)]
            if not isinstance(variables.transforms[variables.kinds[other]], Pieced):
                if not len(kinks) and not _is_gentle(variables, other):
                    break
                cuts.append((kinks[:, None] + _GRADING).reshape(-1))
            law = variables.checker.scale[own], variables.mean[own]
            return (
                f.covariance(*law, function, np.concatenate(cuts), rho) * variables.deviation[other]
            )
    if abs(rho) < 1:
        return None
    # Both are functions of one normal, and the variance of their sum gives the covariance.
    (first, left), (second, right) = _standardised(variables, i), _standardised(variables, j)
    total = Tabulated(
        lambda z: first(z) + 2 * second(rho * z), "A marginal", np.union1d(left, rho * right)
    )
    (deviation,) = total.expansion(np.ones(1), np.zeros(1), 16).deviation
    return float((deviation**2 - 5) / 4 * variables.deviation[i] * variables.deviation[j])


def _is_gentle(variables: Variables, i: int) -> bool:
    """Whether a short series holds all of it, so that fixed panels resolve it."""
    coefficients = variables.table(ORDERS[2], np.array([i])).coefficients[
        variables.representative[i]
    ]
    return bool(1 - coefficients @ coefficients < 1e-12)


def _standardised(variables: Variables, i: int) -> tuple[Callable[[Array], Array], Array]:
    """Y_i at mean 0 and variance 1, as a function of a standard normal; and its kinks."""
    f, scale, mean = (
        variables.transforms[variables.kinds[i]],
        variables.checker.scale[i],
        variables.mean[i],
    )
    centre, deviation = variables.expectation[i], variables.deviation[i]
    if isinstance(f, Tabulated):
        function, kinks = f.function, f.kinks
        if f.offset:
            (centre,) = f.moved(0).expansion(np.array([scale]), np.array([mean]), 16).mean
    else:
        function = described = Described(f)
        kinks = described.cuts(np.array([scale]), np.array([mean]), _RADIUS).places
    return lambda z: (function(mean + scale * z) - centre) / deviation, (kinks - mean) / scale
