"""Whether a matrix is positive semidefinite, but for rounding."""

from contextlib import suppress
from typing import Any

import numpy as np
from flint import arb

from npnsym.analysis.balls import constant
from npnsym.analysis.precision import power_of_two, precision
from npnsym.errors import InputError, PrecisionError
from npnsym.floats.validation import Checker
from npnsym.inputs.matrices import Array, InputMatrix

# Each correlation may be off by this much, as in a matrix that one of our own calls returned.
_ROUNDING = 1e-12
_MOST_SPARSE_WORK = 3e10  # of a factorisation within the band
_MOST_RESTARTS = 300
_EXACT_BITS = 400


def allowance(given: InputMatrix) -> float:
    """How far below 0 rounding can put an eigenvalue of the correlation matrix."""
    return given.size * max(_ROUNDING, given.epsilon)


def require_semidefinite(checker: Checker, remedy: str = "") -> None:
    """Of a float matrix. The checks on single entries come first, since they name the entry."""
    given, scale = checker.given, np.where(checker.scale > 0, checker.inverse, 0)
    test = _sparse_failure if given.is_sparse else _dense_failure
    if given.size > 2 and (failure := test(given, scale)):
        checker.pairs()
        raise _indefinite(given, failure, remedy)


def _indefinite(given: InputMatrix, failure: str, remedy: str) -> InputError:
    return InputError(
        f"{given.name} is indefinite, not positive semidefinite: {failure}, although each pair is "
        f"valid. No Gaussian has that covariance. Weaken its correlations{remedy}."
    )


def _among_first(given: InputMatrix, last: int) -> str:
    return f"some sum of the variables up to {given.label(last)} would have a negative variance"


def _dense_failure(given: InputMatrix, scale: Array) -> str | None:
    from scipy.linalg import lapack

    scaled = np.multiply(given.entries, scale[:, None], dtype=float, order="C")
    scaled *= scale
    np.fill_diagonal(scaled, 1 + allowance(given))
    failed_at = lapack.dpotrf(scaled.T, lower=True, clean=False, overwrite_a=True)[1]
    return _among_first(given, failed_at - 1) if failed_at else None


def _sparse_failure(given: InputMatrix, scale: Array) -> str | None:
    """By Gershgorin's discs; or a factorisation, if it stays sparse; or else by Lanczos' method."""
    from scipy import sparse
    from scipy.sparse import csgraph, linalg

    links = sparse.csr_array(sparse.triu(given.entries, 1), dtype=float) * scale[:, None] * scale
    links = sparse.csr_array(links + links.T)
    if not abs(links).sum(axis=1).max() > 1:
        return None
    matrix = links + sparse.eye_array(given.size) * (1 + allowance(given))
    order = csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)
    banded = sparse.csr_array(matrix[order][:, order])
    widths = np.arange(given.size) - np.minimum.reduceat(banded.indices, banded.indptr[:-1])
    failure = "some sum of the variables would have a negative variance"
    if widths @ widths.astype(float) < _MOST_SPARSE_WORK:
        with suppress(RuntimeError):  # a pivot is exactly 0
            factors = linalg.splu(
                matrix.tocsc(),
                "MMD_AT_PLUS_A",
                diag_pivot_thresh=0,
                options={"SymmetricMode": True},
            )
            if (factors.perm_r == factors.perm_c).all() and (factors.U.diagonal() > 0).all():
                return None
        return failure
    return failure if _least_eigenvalue(matrix, given.name) < 0 else None


def _least_eigenvalue(matrix: Any, name: str) -> float:
    from scipy.sparse import linalg

    start = np.random.default_rng(0).normal(size=matrix.shape[0])
    try:
        return float(
            linalg.eigsh(matrix, 1, which="SA", v0=start, tol=1e-2, maxiter=_MOST_RESTARTS)[0][0]
        )
    except linalg.ArpackNoConvergence:
        raise PrecisionError(
            f"{name} is too large, and too near singular, to be shown positive semidefinite. "
            "If you know that it is, pass validate=False."
        ) from None


def require_exactly_semidefinite(given: InputMatrix, entries: Array, remedy: str) -> None:
    """Of SymPy entries, among the variables whose rows hold no symbol."""
    kept: list[int] = []
    for i in range(given.size):
        if entries[i, i] != 0 and not any(entries[i, j].free_symbols for j in (*kept, i)):
            kept.append(i)
    rounded = given.entries.dtype.kind == "f" or any(
        isinstance(value, float)
        or (hasattr(value, "_mpf_") and not getattr(value, "is_Rational", False))
        for value in given.dense().flat
    )
    rows = [[constant(entries[i, j], _EXACT_BITS) for j in kept] for i in kept]
    with precision(_EXACT_BITS):
        shift = arb(allowance(given)) if rounded else power_of_two(-_EXACT_BITS // 2)
        for k, row in enumerate(rows):
            row[k] *= 1 + shift
        place = first_bad_pivot(rows, arb(0))
    if place is not None:
        raise _indefinite(given, _among_first(given, kept[place]), remedy)


def first_bad_pivot(matrix: list[list[arb]], least: arb) -> int | None:
    """Where Cholesky's pivot is first no more than that share of its diagonal entry."""
    rows = [[value.mid() for value in row[: k + 1]] for k, row in enumerate(matrix)]
    for k in range(len(rows)):
        if not (pivot := rows[k][k]) > least * abs(matrix[k][k].mid()):
            return k
        column = [row[k] for row in rows[k + 1 :]]
        for row, entry in zip(rows[k + 1 :], column):
            share = entry / pivot
            row[k + 1 :] = [(a - share * b).mid() for a, b in zip(row[k + 1 :], column)]
    return None
