"""h at a fixed spray of points: how far out it matters, and how large it is."""

from functools import lru_cache
from itertools import product
from math import gamma, log, pi
from typing import Any

import numpy as np
import sympy as sp

from npnsym.elementary.arrays import OnArrays
from npnsym.errors import DivergenceError, InputError, PrecisionError
from npnsym.precise.nested.whitening import Whitened

_RADII = np.arange(0.25, 38, 0.5)  # past these the density is no float
_RAYS = 300  # for each dimension past the first
_LIKELY = 5  # deviations


class Spray:
    """Along rays from the mean, which include the axes and the diagonals."""

    @np.errstate(all="ignore")
    def __init__(self, integrand: Whitened) -> None:
        self.variables, size = integrand.variables, len(integrand.variables)
        self.deviations = [float(sp.sqrt(var, evaluate=False)) for var in integrand.variances]
        lattice = np.array([signs for signs in product((-1, 0, 1), repeat=size) if any(signs)])
        noise = np.random.default_rng(0).normal(size=(_RAYS * (size - 1) + len(lattice), size))
        rays = np.vstack([lattice + 1e-4 * noise[: len(lattice)], noise[len(lattice) :]])
        self._rays = rays / np.linalg.norm(rays, axis=1)[:, None]
        self.typical = np.random.default_rng(1).normal(size=(size, 400))
        sizes = abs(self.at(integrand.h, self.within(_RADII[-1])))
        if np.isnan(sizes[:, _RADII < _LIKELY]).any():
            raise InputError(
                "h is not real everywhere, and a Gaussian takes every value. Use Abs, or Piecewise."
            )
        # The logarithms of the radial density, and of the largest |h| at each radius.
        sphere = log(2 * pi ** (size / 2) / gamma(size / 2) / (2 * pi) ** (size / 2))
        self._density = sphere + (size - 1) * np.log(_RADII) - _RADII**2 / 2
        self._largest = np.log(np.fmax.reduce(sizes, axis=0))
        shells = np.nanmean(sizes, axis=0) * np.exp(self._density) / 2
        self.mass = float(shells[np.isfinite(shells)].sum())

    def within(self, reach: float) -> Any:
        """The points up to that radius: by coordinate, ray and radius."""
        return self._rays.T[:, :, None] * _RADII[reach >= _RADII]

    @np.errstate(all="ignore")
    def at(self, expr: sp.Expr, z: Any) -> Any:
        point = {y: s * own for y, s, own in zip(self.variables, self.deviations, z)}
        return np.broadcast_to(OnArrays(point)(expr), z[0].shape)

    def require_decay(self) -> None:
        """Far out, and up to any overflow, h must have fallen behind the density."""
        last = int(np.append(self._largest < np.inf, False).argmin())
        far = (self._largest + self._density)[max(0, last - 4) : last]
        if not len(far) or (np.isfinite(far).all() and (np.diff(far) > 0).all()):
            if last < len(_RADII) and len(far) and (np.diff(far, 2) < -1e-3).all():
                raise PrecisionError("h is past the range of float64 where it matters. Scale it.")
            raise DivergenceError(
                "h has no mean: it grows faster than the density falls. Clip it, or use smaller "
                "variances."
            )

    def reach(self, tolerance: float) -> float:
        """The radius past which the integral is below that. A gate may hide h from every ray."""
        known = self._largest[np.isfinite(self._largest)]
        sizes = np.fmax(self._largest, known[0] if len(known) else 0) + self._density
        overflow = np.maximum.accumulate(~(sizes < np.inf))
        if not len(above := np.flatnonzero((sizes > log(tolerance)) & ~overflow)):
            return _LIKELY
        if above[-1] + 1 == len(_RADII) or overflow[above[-1] + 1]:
            raise PrecisionError("h matters over 37 deviations out, or past the range of float64.")
        return float(_RADII[above[-1] + 1])


spray = lru_cache(maxsize=64)(Spray)
