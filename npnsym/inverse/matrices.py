"""The Gaussian correlation or covariance matrix that gives a target for Y."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from npnsym.errors import InputError, RepairWarning, UnattainableError, brief
from npnsym.floats.validation import symmetrised
from npnsym.inputs.matrices import Array, InputMatrix, read_matrix, spread
from npnsym.inverse.correlation import Arithmetic, numbers_at
from npnsym.inverse.formula import inverse_tau
from npnsym.inverse.repair import nearest_correlation, with_unit_diagonal
from npnsym.inverse.variances import latent_variances
from npnsym.kinds import Functions, Matrix
from npnsym.locking import exclusive
from npnsym.matrices import in_floats
from npnsym.matrices.exact import exact_entries
from npnsym.symbolic.closed_forms import kappa

_ROUNDING = 1e-12  # below which, times the size, a negative eigenvalue is 0


@exclusive
def latent_correlation(
    f: Functions, target: Matrix, *, repair: bool = False, dps: int | None = None
) -> Any:
    """The Gaussian correlation matrix at which Y has the Pearson correlation matrix `target`.

    If that is not positive semidefinite it is an `UnattainableError`. With `repair`, the nearest
    correlation matrix is returned instead, with a `RepairWarning` that holds what it `.achieved`.

    >>> latent_correlation("sign(x)", [[1, 1 / 3], [1 / 3, 1]]).round(12)
    array([[1. , 0.5],
           [0.5, 1. ]])
    """
    given = read_matrix(target, "target", dps)
    if given.exact:
        return _as_formulas(f, given)
    with numbers_at(given.dps) as numbers:
        matrix = _read(given, numbers)
        for i in np.flatnonzero(abs(matrix.diagonal() - 1) > given.slack)[:1]:
            raise InputError(
                f"{given.place(i, i)} is {float(matrix[i, i])}, not 1. "
                "For a covariance, use latent_covariance."
            )
        return _latent(f, given, numbers, matrix, matrix.diagonal() * 0 + 1, repair, False)


@exclusive
def latent_covariance(
    f: Functions, target: Matrix, *, repair: bool = False, dps: int | None = None
) -> Any:
    """The inverse of `transform_covariance` at zero means, variances included.

    >>> latent_covariance("2x", [[4, 2], [2, 16]]).round(12)
    array([[1. , 0.5],
           [0.5, 4. ]])
    """
    given = read_matrix(target, "target", dps)
    if given.exact:
        raise InputError("latent_covariance gives numbers, not formulas. Pass dps=, or an array.")
    with numbers_at(given.dps) as numbers:
        matrix = _read(given, numbers)
        var = latent_variances(f, given, matrix.diagonal(), numbers)
        scale = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1) ** 0.5
        return _latent(f, given, numbers, matrix / np.outer(scale, scale), var, repair, True)


def _read(given: InputMatrix, numbers: Arithmetic) -> Array:
    if not given.is_float:
        matrix = numbers.read(exact_entries(given), "target")
        given = replace(given, entries=matrix.astype(float))
    floats = symmetrised(given)
    return floats if numbers.dps is None else matrix


def _latent(
    f: Any,
    given: InputMatrix,
    numbers: Arithmetic,
    target: Array,
    var: Array,
    repair: bool,
    scaled: bool,
) -> Any:
    i, j = np.nonzero(np.triu(target != 0, 1))
    solver = numbers.solver(f, given, var, np.zeros(given.size, dtype=int), given.place)
    latent = target * 0 + np.eye(given.size, dtype=int)
    latent[i, j] = latent[j, i] = solver.latent(i, j, target[i, j])
    least = _negative_eigenvalue(latent, numbers)
    if least is not None and not (repair and numbers.dps is None):
        remedy = (
            "Repair works in floats: leave out dps."
            if repair
            else "Weaken the target, or pass repair=True."
        )
        raise UnattainableError(
            "Each pair can be met, but the latent matrix is not positive semidefinite: its least "
            f"eigenvalue is {least:.6g}. {remedy}",
            eigenvalue=least,
        )
    latent = latent if least is None else nearest_correlation(latent)
    if scaled:
        latent = latent * np.outer(var**0.5, var**0.5)
        np.fill_diagonal(latent, var)
    if least is not None:
        achieved = in_floats.moments(f, replace(given, entries=latent), None, True)
        message = (
            f"The latent matrix had the eigenvalue {least:.6g}, and was repaired. "
            "See .achieved for what it gives."
        )
        warnings.warn(
            RepairWarning(
                message, _wrapped(achieved if scaled else with_unit_diagonal(achieved), given)
            ),
            stacklevel=4,
        )
    return _wrapped(latent, given)


def _wrapped(matrix: Array, given: InputMatrix) -> Any:
    return (
        type(given.entries)(matrix) if given.is_sparse and given.is_float else given.matrix(matrix)
    )


def _negative_eigenvalue(matrix: Array, numbers: Arithmetic) -> float | None:
    floats, slack = matrix.astype(float), _ROUNDING * len(matrix)
    try:
        np.linalg.cholesky(floats + (-slack if numbers.dps else slack) * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        if numbers.dps is None:
            return float(np.linalg.eigvalsh(floats)[0])
        least = min(numbers.ctx.eigsy(numbers.ctx.matrix(matrix.tolist()), eigvals_only=True))
        return float(least) if least < -len(matrix) * numbers.ctx.mpf(10) ** -numbers.dps else None
    return None


def _as_formulas(f: Any, given: InputMatrix) -> sp.Matrix:
    each, target, latent = spread(f, given, "f"), exact_entries(given), sp.eye(given.size)
    if any(entry != 1 for entry in target.diagonal()):
        raise InputError(
            f"The diagonal of target is {brief(list(target.diagonal()))}. It must be 1."
        )
    for i, j in zip(*np.nonzero(np.triu(target != 0, 1))):
        with given.naming(i, j):
            cov = target[i, j] * sp.sqrt(kappa(each[i]) * kappa(each[j]))
            latent[i, j] = latent[j, i] = inverse_tau(each[i], each[j], target=cov)
    if not latent.free_symbols:
        latent_correlation(f, np.array(target, dtype=float))
    return latent
