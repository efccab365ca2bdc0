"""Mehler's series on a table of Hermite coefficients, with Parseval's bound on its tail."""

from math import log

import numpy as np

from npnsym.floats.variables import Table
from npnsym.inputs.matrices import Array

REMAINDER_NOISE = 1e-14
_CONVERGED = 5e-14


def order_for(rho: float, most: int) -> int:
    """An order at which the series has converged for any f."""
    return min(most, 3 + int(log(_CONVERGED) / log(min(max(rho, 1e-20), 0.999))))


def remainders(coefficients: Array, tabulated: Array) -> Array:
    """For each row and order, the squares of the coefficients past it, added up.

    Parseval's identity gives that only down to rounding. Below, a marginal's own tail is trusted.
    """
    squares = coefficients**2
    left = np.maximum(1 - np.cumsum(squares, axis=1), 0) + REMAINDER_NOISE
    tails = np.cumsum(squares[:, ::-1], axis=1)[:, ::-1] + 10 * squares[:, -4:].sum(axis=1)[:, None]
    return np.where(
        (tabulated & (left[:, -1] < 10 * REMAINDER_NOISE))[:, None], np.minimum(left, tails), left
    )


def summed(
    table: Table, order: int, tabulated: Array, i: Array, j: Array, rho: Array
) -> tuple[Array, Array, Array]:
    """Each pair's correlation; a bound on the tail; and the effect of the table's noise."""
    a, b = table.coefficients[i, 1 : order + 1], table.coefficients[j, 1 : order + 1]
    powers = np.empty_like(a)
    powers[:] = rho[:, None]
    np.multiply.accumulate(powers, axis=1, out=powers)
    if tabulated[i].any() or tabulated[j].any():
        left = [remainders(c, tabulated[k])[:, -1] for c, k in ((a, i), (b, j))]
    else:
        left = [np.maximum(1 - np.einsum("ek,ek->e", c, c), 0) + REMAINDER_NOISE for c in (a, b)]
    noises = table.noise[i, 1 : order + 1], table.noise[j, 1 : order + 1]
    spread = abs(a) * noises[1] + (abs(b) + noises[1]) * noises[0]
    return (
        np.einsum("ek,ek,ek->e", a, b, powers),
        abs(powers[:, -1] * rho) * np.sqrt(left[0] * left[1]),
        np.einsum("ek,ek->e", spread, abs(powers)),
    )
