"""The Gaussian vector X behind a nonparanormal one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from npnsym.errors import InputError
from npnsym.inputs.matrices import Array

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Latent:
    mean: Array
    cov: Array

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """Of the correlation matrix, so that the variables' scales do not matter."""
        scale = np.sqrt(self.cov.diagonal())
        safe = np.where(scale > 0, scale, 1)
        return scale, *np.linalg.eigh(self.cov / np.outer(safe, safe))

    @cached_property
    def colouring(self) -> Array:
        """Takes independent standard normals, in a column, to X less its mean."""
        scale, values, vectors = self._spectrum
        # The symmetric root is unique, so a seed gives the same sample on every machine.
        return scale[:, None] * (
            vectors * np.sqrt(np.where(values > _ROUNDING, values, 0)) @ vectors.T
        )

    @cached_property
    def whitening(self) -> tuple[Array, float]:
        """The inverse of that, and the logarithm of the density's constant."""
        scale, values, vectors = self._spectrum
        if not values[0] > _ROUNDING:
            raise InputError(
                "The latent covariance is singular, so these variables have no joint density. "
                "Leave out one that the others fix."
            )
        constant = -np.log(2 * np.pi * values).sum() / 2 - np.log(scale).sum()
        return (vectors / np.sqrt(values)).T / scale, float(constant)

    def part(self, rows: Array) -> "Latent":
        return Latent(self.mean[rows], self.cov[np.ix_(rows, rows)])

    def log_density(self, points: Array) -> Array:
        """At a column for each point."""
        whitening, constant = self.whitening
        white = whitening @ (points - self.mean[:, None])
        return np.asarray(constant - np.einsum("in,in->n", white, white) / 2)

    def regression(self, known: Array, rest: Array) -> tuple["Latent", Array]:
        """The rest when the known variables are at their means; and the gain on those."""
        if not len(known):
            return self.part(rest), np.zeros((len(rest), 0))
        whitening = self.part(known).whitening[0]
        explained = whitening @ self.cov[np.ix_(known, rest)]
        cov = self.part(rest).cov - explained.T @ explained
        fixed = cov.diagonal() <= _ROUNDING * self.cov.diagonal()[rest]
        cov[fixed] = cov[:, fixed] = 0
        limit = np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))
        cov = np.clip((cov + cov.T) / 2, -limit, limit)
        return Latent(self.mean[rest], cov), explained.T @ whitening

    def given(self, known: Array, values: Array, rest: Array) -> "Latent":
        centred, gain = self.regression(known, rest)
        return Latent(centred.mean + gain @ (values - self.mean[known]), centred.cov)
