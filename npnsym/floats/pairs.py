"""A list of pairs of variables, and how closely their covariances are wanted."""

from typing import NamedTuple

import numpy as np

from npnsym.floats import bounded
from npnsym.inputs.matrices import Array
from npnsym.symbols import sigma_ii, sigma_ij, sigma_jj

_SINE_SQUARED = (sigma_ii * sigma_jj - sigma_ij**2) / (sigma_ii * sigma_jj)


class Tolerance(NamedTuple):
    """Of an entry's error: against the two deviations, and against the entry itself.

    If it `may_fail`, an entry that would need the slow routes is NaN.
    """

    absolute: float = 5e-13
    relative: float = 5e-10
    may_fail: bool = False

    def allowed(self, values: Array, scale: Array | float) -> Array:
        return np.asarray(
            np.fmin(self.absolute * scale, self.relative * abs(values) + bounded.NEGLIGIBLE)
        )


USUAL = Tolerance()


class Pairs(NamedTuple):
    """`sine` is sqrt(1 - rho^2), with all of its digits even where rho is near 1 or -1."""

    i: Array
    j: Array
    rho: Array
    sine: Array

    def where(self, chosen: Array) -> "Pairs":
        return Pairs(*(column[chosen] for column in self))


def sines(var_i: Array, var_j: Array, cov: Array) -> Array:
    """A power of 2 is taken out of each variable first, so that no product leaves the range."""
    left, right = (np.frexp(var)[1] // 2 for var in (var_i, var_j))
    scaled = np.ldexp(var_i, -2 * left), np.ldexp(var_j, -2 * right), np.ldexp(cov, -left - right)
    squares, _ = bounded.at(_SINE_SQUARED, (sigma_ii, sigma_jj, sigma_ij), scaled, careful=True)
    return np.asarray(np.sqrt(np.maximum(squares, 0)))
