"""The moments of Y in float64."""

from typing import Any

import numpy as np

from npnsym.errors import InputError, PrecisionError
from npnsym.floats import entries, products, tiles
from npnsym.floats.transforms import numeric_transforms
from npnsym.floats.validation import Checker
from npnsym.floats.variables import Variables
from npnsym.inputs.matrices import Array, InputMatrix, float_means

_LEAST_DEVIATION, _HUGE = 1e-308, 1e20
_LARGEST_UNTILED = 64
_LARGEST_FILLED = 5000  # a sparse matrix that the means fill in


def variables_of(f: Any, given: InputMatrix, mean: Any, power: int) -> Variables:
    """`power` is that of the highest moment which must exist."""
    checker, means = Checker(given), float_means(mean, given)
    return Variables(checker, *numeric_transforms(f, given, checker.var, means), means, power)


@np.errstate(all="ignore")
def means(f: Any, given: InputMatrix, mean: Any) -> Array:
    variables = variables_of(f, given, mean, 1)
    if given.is_sparse:
        variables.checker.pairs()
    else:
        tiles.validate(variables.checker)
    return variables.sharpened_expectation()


@np.errstate(all="ignore")
def slopes(f: Any, given: InputMatrix) -> Array:
    """E f' for each variable, from its first Hermite coefficient."""
    variables = variables_of(f, given, None, 2)
    table = variables.table(1, variables.checker.index)
    variables.sharpen(table, np.flatnonzero(np.isnan(table.coefficients[:, 1:3]).any(axis=1)))
    return (
        table.coefficients[variables.representative, 1]
        * variables.deviation
        / variables.checker.scale
    )


@np.errstate(all="ignore")
def moments(f: Any, given: InputMatrix, mean: Any, centred: bool) -> Any:
    variables = variables_of(f, given, mean, 2)
    _require_one_range(variables, centred)
    if given.size > _LARGEST_UNTILED and not given.is_sparse:
        result = tiles.covariance_matrix(variables)
    else:
        i, j, cov = variables.checker.pairs()
        values = entries.covariances(variables, i, j, cov)
        if given.is_sparse:
            return _sparse(variables, i, j, values, centred)
        result = np.diag(variables.variance)
        result[i, j] = result[j, i] = values
    return result if centred else _with_means(result, variables)


def _require_one_range(variables: Variables, centred: bool) -> None:
    """A deviation that has underflowed would spoil its product with a huge one."""
    lost = np.flatnonzero(variables.varying & (variables.deviation < _LEAST_DEVIATION))
    if len(lost):
        largest = max(variables.deviation.max(), 0 if centred else abs(variables.expectation).max())
        if largest > _HUGE:
            place = variables.given.place(lost[0], lost[0])
            raise PrecisionError(f"At {place}: the value is below the range of float64. Pass dps=.")


def _with_means(result: Array, variables: Variables) -> Array:
    expectation = variables.expectation
    if np.isinf(squares := expectation**2 + variables.variance).any():
        place = variables.given.place(*[int(np.argmax(squares))] * 2)
        raise PrecisionError(f"At {place}: the value is past the range of float64. Pass dps=.")
    index, cov = variables.checker.index, variables.given.dense()
    products.add_means(result, variables, index[:, None], index[None], cov, is_symmetric=True)
    return result


def _sparse(variables: Variables, i: Array, j: Array, values: Array, centred: bool) -> Any:
    from scipy import sparse

    source, index = variables.given.entries, np.arange(len(variables.var))
    places = np.concatenate([i, j, index]), np.concatenate([j, i, index])
    result = sparse.csr_array(
        (np.concatenate([values, values, variables.variance]), places), source.shape
    )
    if not centred and variables.expectation.any():
        if len(index) > _LARGEST_FILLED:
            raise InputError(
                f"The means of Y are not 0, so this matrix of size {len(index):,} would be full. "
                "Use transform_covariance and transform_mean."
            )
        result = sparse.csr_array(_with_means(result.toarray(), variables))
    result.eliminate_zeros()
    return type(source)(result)
