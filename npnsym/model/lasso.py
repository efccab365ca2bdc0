"""The graphical lasso of a correlation matrix S, and the unpenalised fit of a given graph.

Both sweep over the nodes, and regress each on the others under the current covariance W (Friedman,
Hastie and Tibshirani, 2008). Here each regression is solved exactly, on a small active set, so
strong correlations do not slow it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from npnsym.errors import PrecisionError
from npnsym.inputs.matrices import Array

TOLERANCE = 1e-8  # of the optimality conditions
_MOST_SWEEPS = 20_000
_MOST_ENTERING = 12  # an active set at once
_ROUNDING = 1e-13


class Fit(NamedTuple):
    """Row i of `weights` regresses node i on the others."""

    covariance: Array
    weights: Array
    alpha: float

    @classmethod
    def empty(cls, correlation: Array) -> "Fit":
        """At the least penalty that leaves no edge."""
        identity = np.eye(len(correlation))
        return cls(identity, 0 * identity, float(abs(correlation - identity).max()))

    @property
    def support(self) -> Array:
        return np.asarray((self.weights != 0) | (self.weights.T != 0))

    @property
    def precision(self) -> Array:
        residual = 1 - np.einsum("ij,ij->i", self.weights, self.covariance)
        rows = (np.eye(len(residual)) - self.weights) / residual[:, None]
        return np.asarray((rows + rows.T) / 2)


def _sweep(fit: Fit, regress: Callable[[int], Array]) -> float:
    """In place. Returns the largest change in the covariance."""
    covariance, before = fit.covariance, fit.covariance.copy()
    for i in range(len(covariance)):
        row = regress(i)
        row[i] = 1
        covariance[i] = covariance[:, i] = row
    return float(abs(covariance - before).max())


def _regression(fit: Fit, target: Array, i: int) -> Array:
    """The lasso of node i, from its last weights. Returns its new covariances."""
    covariance, weights, alpha = fit.covariance, fit.weights[i], fit.alpha
    active = weights.nonzero()[0]
    signs = np.sign(weights[active])
    for _ in range(10 * len(target)):
        rows = covariance[active]
        found = _with_signs(rows[:, active], target[active] - alpha * signs, signs)
        row = found @ rows
        gaps = target - row
        gaps[active] = gaps[i] = 0
        entering = (abs(gaps) > alpha + _ROUNDING).nonzero()[0]
        # A weight that was held at 0 may want the other sign.
        turning = (target[active] - row[active]) * signs < -alpha - _ROUNDING
        turning &= found == 0
        if not len(entering) and not turning.any():
            break
        if len(entering) > _MOST_ENTERING:
            entering = entering[np.argsort(abs(gaps[entering]))[-_MOST_ENTERING:]]
        kept, signs = (found != 0) | turning, np.where(turning, -signs, signs)
        active = np.concatenate([active[kept], entering])
        signs = np.concatenate([signs[kept], np.sign(gaps[entering])])
    else:
        raise np.linalg.LinAlgError
    weights[:], weights[active] = 0, found
    return np.asarray(row)


def _with_signs(gram: Array, moments: Array, signs: Array) -> Array:
    """Least squares, with each weight either 0 or of its sign."""
    if not len(signs):
        return signs
    factor, weights, failed = lapack.dposv(gram, moments)
    if failed:
        raise np.linalg.LinAlgError
    if (weights * signs).min() > 0:
        return np.asarray(weights)
    factor = np.triu(factor)
    return np.asarray(optimize.nnls(factor * signs, factor @ weights)[0] * signs)


def rough_lasso(correlation: Array, alpha: float, start: Fit, tolerance: float) -> Fit:
    """From the fit at a larger penalty, until a sweep changes the covariance by so little."""
    # This mixture is definite, and within alpha of the correlation, as the sweeps need.
    share = min(1, alpha / start.alpha) if start.alpha else 1
    covariance = correlation + share * (start.covariance - correlation)
    fit = Fit(covariance, start.weights.copy(), alpha)
    for _ in range(_MOST_SWEEPS):
        if _sweep(fit, lambda i: _regression(fit, correlation[i], i)) <= tolerance:
            return fit
    raise np.linalg.LinAlgError


def _violation(correlation: Array, precision: Array, alpha: float) -> float:
    """Of W - S = alpha sign(precision) on the edges, |W - S| <= alpha elsewhere, and W_ii = 1."""
    np.linalg.cholesky(precision)
    gaps = np.linalg.inv(precision) - correlation
    signs = np.sign(precision) - np.eye(len(precision))
    return float(np.where(precision == 0, abs(gaps) - alpha, abs(gaps - alpha * signs)).max())


def lasso(correlation: Array, alpha: float) -> Array:
    """The precision. Its diagonal has no penalty."""
    fit, change = Fit.empty(correlation), 1e-6
    try:
        while fit.alpha > 3 * alpha > 0:
            fit = rough_lasso(correlation, fit.alpha / 2, fit, fit.alpha / 10)
        while change > _ROUNDING / 100:
            fit = rough_lasso(correlation, alpha, fit, change)
            if _violation(correlation, fit.precision, alpha) <= TOLERANCE:
                return fit.precision
            change /= 10
    except np.linalg.LinAlgError:
        pass
    raise PrecisionError(
        f"The correlation is too near singular for the graphical lasso at alpha = {alpha}. "
        "Raise it, or leave it out."
    )


def refit(correlation: Array, support: Array, tolerance: float, start: Fit | None = None) -> Fit:
    """The likelihood's maximum among precisions with that support."""
    fit = start or Fit(correlation.copy(), np.zeros(correlation.shape), 0)
    neighbours = [row.nonzero()[0] for row in support]

    def regress(i: int) -> Array:
        if not len(near := neighbours[i]):
            return np.zeros(len(correlation))
        rows = fit.covariance[near]
        fit.weights[i, near] = weights = lapack.dposv(rows[:, near], correlation[i, near])[1]
        return np.asarray(weights @ rows)

    for _ in range(_MOST_SWEEPS):
        if not _sweep(fit, regress) > tolerance:
            break
    return fit
