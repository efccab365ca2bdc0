"""The mean, covariance and precision of Y. The container decides the arithmetic."""

from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from npnsym.digits.formula import from_float
from npnsym.errors import InputError, brief
from npnsym.floats.marginal import Marginal
from npnsym.floats.validation import Checker, symmetrised
from npnsym.inputs.matrices import Array, InputMatrix, float_means, read_matrix, spread
from npnsym.inputs.quantity import Quantity
from npnsym.kinds import Functions, Matrix, Number, Vector
from npnsym.locking import exclusive
from npnsym.matrices import definiteness, exact, in_floats

_GUARD_DIGITS = 15
_OR_SKIP = ", or pass validate=False"
# The condition numbers up to which floats keep 12 digits of a precision matrix, and 10.
_WELL_CONDITIONED, _ILL_CONDITIONED = 1e3, 1e5
_LARGEST_REDONE = 40  # variables, for which it is quick to work at a higher precision instead
_TRANSFORMED = "The covariance of Y"


@exclusive
def transform_mean(
    f: Functions,
    cov: Matrix,
    *,
    mean: Number | Vector | None = None,
    dps: int | None = None,
    validate: bool = True,
) -> Any:
    """The mean vector of Y. The arguments are those of `transform_covariance`.

    >>> transform_mean("x^2", [[1, 0], [0, 2]], mean=[0, 3])
    array([ 1., 11.])
    """
    return _moments(Quantity.EXPECTATION, f, read_matrix(cov, "cov", dps), mean, validate)


def _moments(quantity: Quantity, f: Any, given: InputMatrix, mean: Any, validate: bool) -> Any:
    if not isinstance(validate, bool | np.bool_):
        raise InputError(f"validate is {brief(repr(validate))}. Give True or False.")
    wrapped = given.matrix if quantity.is_of_pair else given.vector
    if not given.is_float:
        entries = exact.exact_entries(given)
        if validate:
            exact.require_valid_pairs(given, entries)
            definiteness.require_exactly_semidefinite(given, entries, _OR_SKIP)
        return wrapped(exact.moments(quantity, f, given, entries, mean, given.dps))
    if validate:
        with np.errstate(all="ignore"):
            definiteness.require_semidefinite(Checker(given), _OR_SKIP)
    if quantity.is_of_pair:
        return wrapped(in_floats.moments(f, given, mean, quantity is Quantity.TAU))
    return wrapped(in_floats.means(f, given, mean))


@exclusive
def transform_covariance(
    f: Functions,
    cov: Matrix,
    *,
    mean: Number | Vector | None = None,
    dps: int | None = None,
    validate: bool = True,
) -> Any:
    """The covariance matrix of Y, where Y_i = f_i(X_i).

    Parameters
    ----------
    f : one transform, or one for each variable
        A mapping by label will do for a DataFrame.
    cov : array, nested lists, DataFrame, SciPy sparse matrix or SymPy matrix
        The result is of the same kind: exact for SymPy, and float64 for the rest.
    mean : one number, or one for each variable
    dps : int, optional
        Return an mpmath matrix with this many correct digits.
    validate : bool
        Refuse an indefinite `cov`. False saves the factorisation, and keeps the checks on entries.

    Examples
    --------
    >>> transform_covariance(["x", "x^3"], [[1, 0.5], [0.5, 1]]).round(12)
    array([[ 1. ,  1.5],
           [ 1.5, 15. ]])
    """
    return _moments(Quantity.TAU, f, read_matrix(cov, "cov", dps), mean, validate)


@exclusive
def transform_product_moment(
    f: Functions,
    cov: Matrix,
    *,
    mean: Number | Vector | None = None,
    dps: int | None = None,
    validate: bool = True,
) -> Any:
    """The kernel matrix E[Y_i Y_j]. The arguments are those of `transform_covariance`.

    >>> transform_product_moment("step(x)", [[1, 0], [0, 1]]).round(12)
    array([[0.5 , 0.25],
           [0.25, 0.5 ]])
    """
    return _moments(Quantity.PRODUCT_MOMENT, f, read_matrix(cov, "cov", dps), mean, validate)


@exclusive
def transform_precision(
    f: Functions, precision: Matrix, *, mean: Number | Vector | None = None, dps: int | None = None
) -> Any:
    """The precision matrix of Y, from that of X. A sparse one gives a dense array.

    >>> import sympy as sp
    >>> transform_precision("2x", sp.Matrix([[4, 1], [1, 4]]))
    Matrix([
    [  1, 1/4],
    [1/4,   1]])
    """
    given = read_matrix(precision, "precision", dps)
    return given.matrix(four_matrices(f, given, mean)[3])


def four_matrices(f: Any, given: InputMatrix, mean: Any) -> tuple[Array, Array, Array, Array]:
    """The precision and covariance of X, and the covariance and precision of Y.

    At `dps` digits the first two are exact.
    """
    from npnsym.matrices import inversion

    if given.is_float:
        return _four_in_floats(f, given, mean)
    precision = exact.exact_entries(given)
    cov = inversion.exactly(precision, "precision", given)
    named = replace(given, name="cov")
    if given.dps is None:
        tau = exact.moments(Quantity.TAU, f, named, cov, mean, None)
        return precision, cov, tau, inversion.exactly(tau, _TRANSFORMED, given)
    guard = _GUARD_DIGITS
    while True:
        tau = exact.moments(Quantity.TAU, f, named, cov, mean, given.dps + guard)
        inverse, good = inversion.in_mpmath(
            tau, int(3.32 * (given.dps + guard)), _TRANSFORMED, given
        )
        if (missing := given.dps + _GUARD_DIGITS / 2 - good / 3.32) <= 0:
            return precision, cov, tau, inverse
        guard += ceil(min(missing, guard + given.dps)) + 3


def _four_in_floats(f: Any, given: InputMatrix, mean: Any) -> tuple[Array, Array, Array, Array]:
    from npnsym.matrices import inversion

    precision = symmetrised(given)
    cov, first = inversion.with_condition(precision, "precision", given)
    tau = in_floats.moments(f, replace(given, entries=cov, name="cov"), mean, True)
    inverse, second = inversion.with_condition(tau, _TRANSFORMED, given)
    exact_only = not any(
        isinstance(own, Marginal) and own.expr is None for own in spread(f, given, "f")
    )
    if max(first, second) > _WELL_CONDITIONED and given.size <= _LARGEST_REDONE and exact_only:
        binary = np.vectorize(from_float, otypes=[object])
        precise = replace(given, entries=binary(precision), dps=17)
        found = four_matrices(f, precise, list(binary(float_means(mean, given))))
        return precision, found[1].astype(float), found[2].astype(float), found[3].astype(float)
    inversion.require_condition(first, _ILL_CONDITIONED, "precision")
    inversion.require_condition(second, _ILL_CONDITIONED, _TRANSFORMED)
    return precision, cov, tau, inverse
