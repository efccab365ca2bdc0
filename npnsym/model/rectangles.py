"""A Gaussian vector held to a box, for many boxes at once.

Following Genz (1992), each variable in turn is drawn between its bounds, given those before it. The
product of the chances is a smooth weight on the unit cube, whose mean is the box's probability.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from npnsym.errors import PrecisionError
from npnsym.inputs.matrices import Array

_MOST_FOR_PRODUCT_RULE = 3  # variables
_LEVELS = 7
_BLOCK = 1 << 18  # values


def draws(factor: Array, lower: Array, upper: Array, uniforms: Array) -> tuple[Array, Array]:
    """Standard normals that `factor` takes into each box, and the logarithms of their weights.

    A box is a row of `lower` and `upper`. A variable with no column of `uniforms` is only weighed.
    """
    normals = np.zeros((len(factor), len(lower), len(uniforms)))
    weights = np.zeros(normals.shape[1:])
    for k, row in enumerate(factor):
        centre = np.tensordot(row[:k], normals[:k], 1)
        a, b = ((bound[:, k, None] - centre) / row[k] for bound in (lower, upper))
        # In the lower tail the masses keep their digits.
        side = np.where(a > -b, -1, 1)
        near, far = (
            special.log_ndtr(pick(side * a, side * b)) for pick in (np.maximum, np.minimum)
        )
        share = -np.expm1(far - near)
        weights += near + np.log(share)
        if k < uniforms.shape[1]:
            u = np.where(side > 0, uniforms[:, k], 1 - uniforms[:, k])
            normals[k] = side * special.ndtri_exp(near + np.log(1 - share + share * u))
    return normals, weights


def sobol(dimensions: int, power: int, seed: int = 0) -> Array:
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(dimensions, rng=seed).random_base2(power) + 2.0**-31)


@lru_cache(maxsize=16)
def _rule(size: int, level: int) -> tuple[Array, Array]:
    """Nodes and the logarithms of their weights: tanh-sinh on each axis, or Sobol's points."""
    if size > _MOST_FOR_PRODUCT_RULE:
        nodes = sobol(size - 1, 11 + level, level)
        return nodes, np.full(len(nodes), -np.log(len(nodes)))
    t = np.linspace(-3.1, 3.1, 1 + 20 * 2**level)
    u = special.expit(np.pi * np.sinh(t))
    weights = np.log(np.cosh(t) * u * u[::-1])
    places = np.indices((len(t),) * (size - 1)).reshape(size - 1, len(t) ** (size - 1)).T
    return u[places], (weights - special.logsumexp(weights))[places].sum(axis=1)


def log_probabilities(cov: Array, lower: Array, upper: Array) -> Array:
    """Of boxes about the mean. The rule is refined until two in a row agree."""
    result, size = np.where((lower < upper).all(axis=1), np.nan, -np.inf), len(cov)
    tolerance = 1e-8 if size <= _MOST_FOR_PRODUCT_RULE else 1e-4 if size < 8 else 2e-3
    pending = np.flatnonzero(np.isnan(result))
    # The tightest bounds go first, which makes the weights more even.
    scale = np.sqrt(cov.diagonal())
    order = np.argsort((special.ndtr(upper / scale) - special.ndtr(lower / scale)).sum(axis=0))
    factor = np.linalg.cholesky(cov[np.ix_(order, order)] + np.diag(1e-15 * scale[order] ** 2))
    for level in range(_LEVELS):
        (nodes, weights), before = _rule(size, level), result[pending]
        step = max(1, _BLOCK // (size * len(nodes)))
        for rows in (pending[start : start + step] for start in range(0, len(pending), step)):
            _, found = draws(factor, lower[rows][:, order], upper[rows][:, order], nodes)
            result[rows] = special.logsumexp(found + weights, axis=1)
        after = result[pending]
        pending = pending[
            ~(abs(after - before) <= tolerance * (1 + abs(after))) & (after > -np.inf)
        ]
        if not len(pending):
            return result
    raise PrecisionError(
        f"A probability in {size} variables did not converge. Take the marginal of fewer, or leave "
        "out one that the others nearly fix."
    )
