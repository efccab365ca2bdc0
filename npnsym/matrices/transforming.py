"""The mean, covariance and precision of Y. The container decides the arithmetic."""

from dataclasses import replace
from math import ceil
from typing import Any

from npnsym.floats.validation import symmetrised
from npnsym.inputs.matrices import Array, InputMatrix, read_matrix
from npnsym.inputs.quantity import Quantity
from npnsym.locking import exclusive
from npnsym.matrices import exact, in_floats

_GUARD_DIGITS = 15
_TRANSFORMED = "The covariance of Y"


@exclusive
def transform_mean(f: Any, cov: Any, *, mean: Any = None, dps: int | None = None) -> Any:
    """The mean vector of Y. The arguments are those of `transform_covariance`.

    >>> transform_mean("x^2", [[1, 0], [0, 2]], mean=[0, 3])
    array([ 1., 11.])
    """
    given = read_matrix(cov, "cov", dps)
    if given.is_float:
        return given.vector(in_floats.means(f, given, mean))
    return given.vector(
        exact.moments(Quantity.EXPECTATION, f, given, exact.exact_entries(given), mean, given.dps)
    )


def _moments(quantity: Quantity, f: Any, cov: Any, mean: Any, dps: int | None) -> Any:
    given = read_matrix(cov, "cov", dps)
    if given.is_float:
        return given.matrix(in_floats.moments(f, given, mean, quantity is Quantity.TAU))
    return given.matrix(
        exact.moments(quantity, f, given, exact.exact_entries(given), mean, given.dps)
    )


@exclusive
def transform_covariance(f: Any, cov: Any, *, mean: Any = None, dps: int | None = None) -> Any:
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

    Examples
    --------
    >>> transform_covariance(["x", "x^3"], [[1, 0.5], [0.5, 1]]).round(12)
    array([[ 1. ,  1.5],
           [ 1.5, 15. ]])
    """
    return _moments(Quantity.TAU, f, cov, mean, dps)


@exclusive
def transform_product_moment(f: Any, cov: Any, *, mean: Any = None, dps: int | None = None) -> Any:
    """The kernel matrix E[Y_i Y_j]. The arguments are those of `transform_covariance`.

    >>> transform_product_moment("step(x)", [[1, 0], [0, 1]]).round(12)
    array([[0.5 , 0.25],
           [0.25, 0.5 ]])
    """
    return _moments(Quantity.PRODUCT_MOMENT, f, cov, mean, dps)


@exclusive
def transform_precision(f: Any, precision: Any, *, mean: Any = None, dps: int | None = None) -> Any:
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
        precision = symmetrised(given)
        cov = inversion.in_floats(precision, "precision", given)
        tau = in_floats.moments(f, replace(given, entries=cov, name="cov"), mean, True)
        return precision, cov, tau, inversion.in_floats(tau, _TRANSFORMED, given)
    precision = exact.exact_entries(given)
    cov = inversion.exactly(precision, "precision", given)
    named = replace(given, name="cov")
    if given.dps is None:
        tau = exact.moments(Quantity.TAU, f, named, cov, mean, None)
        return precision, cov, tau, inversion.exactly(tau, _TRANSFORMED, given)
    guard = _GUARD_DIGITS
    while True:
        tau = exact.moments(Quantity.TAU, f, named, cov, mean, given.dps + guard)
        prec = ceil(3.33 * (given.dps + guard))
        inverse, lost = inversion.in_mpmath(
            [[v._mpf_ for v in row] for row in tau], prec, _TRANSFORMED, given
        )
        if lost < 3 * guard - 10:
            return precision, cov, tau, inverse
        guard += lost // 3
