"""The correlation matrix nearest to a symmetric one."""

import numpy as np

from npnsym.inputs.matrices import Array

_LEAST_EIGENVALUE = 1e-10  # so that Cholesky's factorisation accepts the result


def semidefinite_part(matrix: Array, least: float = 0) -> Array:
    """With every eigenvalue raised to at least `least`."""
    values, vectors = np.linalg.eigh(matrix)
    factor = vectors * np.sqrt(np.maximum(values, least))
    return factor @ factor.T


def with_unit_diagonal(matrix: Array) -> Array:
    scale = np.sqrt(matrix.diagonal())
    result = np.clip((matrix + matrix.T) / 2 / np.outer(scale, scale), -1, 1)
    np.fill_diagonal(result, 1)
    return result


def nearest_correlation(matrix: Array) -> Array:
    """In the Frobenius norm, by minimising the dual over one multiplier for each diagonal entry."""
    from scipy.optimize import minimize

    def dual(shifts: Array) -> tuple[float, Array]:
        part = semidefinite_part(matrix + np.diag(shifts))
        return (part**2).sum() / 2 - shifts.sum(), part.diagonal() - 1

    best = minimize(
        dual, np.zeros(len(matrix)), jac=True, method="L-BFGS-B", options={"gtol": 1e-11, "ftol": 0}
    )
    return with_unit_diagonal(semidefinite_part(matrix + np.diag(best.x), _LEAST_EIGENVALUE))
